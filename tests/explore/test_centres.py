import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist, pdist
from scipy.stats import spearmanr, zscore

import fastexpr as fx
from fastexpr.errors import FastexprWarning, InputError
from tests.explore.examples import profiles
from tests.support import assert_agrees

cluster = pytest.importorskip("sklearn.cluster")


@pytest.mark.parametrize("metric", ["euclidean", "pearson"])
@pytest.mark.parametrize("n_genes", [20, 300], ids=["as given", "condensed"])
@pytest.mark.parametrize("between", ["samples", "genes"])
def test_kmeans_is_scikit_learns(metric, n_genes, between):
    values = profiles(n_genes, 30)
    points = (values if metric == "euclidean" else zscore(values, ddof=1)).T
    expected = cluster.KMeans(3, n_init=10, random_state=0).fit(points)
    found = fx.explore.kmeans(values if between == "samples" else values.T, 3, metric, between)
    assert found.clusters.tolist() == [1, 2, 3] * 10
    assert found.within == pytest.approx(expected.inertia_, rel=1e-10)
    assert found.centers.index.equals(values.index)
    assert_agrees(found.centers, expected.cluster_centers_[expected.labels_[:3]].T, 1e-12)


def test_missing_values_count_as_the_genes_mean():
    values = profiles(40, 12)
    values.iloc[3, 4] = values.iloc[9, :2] = np.nan
    with pytest.warns(FastexprWarning, match="3 missing values"):
        found = fx.explore.kmeans(values, 3)
    expected = fx.explore.kmeans(values.T.fillna(values.mean(axis=1)).T, 3)
    assert_agrees(found.centers, expected.centers, 1e-12)


@pytest.mark.parametrize(("n_genes", "folds"), [(25, 30), (200, 4)])
def test_figure_of_merit_follows_its_definition(n_genes, folds):
    values = profiles(n_genes, 30).T
    found = fx.explore.figure_of_merit(values, 4, between="genes", folds=folds)
    # With three clusters, every fold finds the true groups.
    within = values - values.groupby(np.arange(30) % 3).transform("mean")
    expected = np.array([values.std(ddof=0).sum(), np.sqrt((within**2).mean()).sum()])
    assert_agrees(found.loc[[1, 3], "fom"], expected, 1e-12)
    assert_agrees(found.loc[[1, 3], "adjusted"], expected / np.sqrt([29 / 30, 27 / 30]), 1e-12)
    falls = -found["adjusted"].diff()
    assert falls[3] > 10 * falls[4]


@pytest.mark.parametrize("n_genes", [10, 200], ids=["as given", "condensed"])
def test_a_map_is_a_fixed_point_of_the_batch_rule(n_genes):
    values = profiles(n_genes, 60, groups=6)
    found = fx.explore.som(values, (2, 3), radius=0.6)
    squares = cdist(values.T, found.centers.T, "sqeuclidean")
    assert found.clusters.tolist() == (squares.argmin(axis=1) + 1).tolist()
    assert found.within == pytest.approx(squares.min(axis=1).sum())
    places = found.nodes[["row", "column"]]
    weights = np.exp(-cdist(places.loc[found.clusters], places, "sqeuclidean") / (2 * 0.6**2))
    assert_agrees(found.centers, values.to_numpy() @ weights / weights.sum(axis=0), 1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_a_map_unfolds_over_a_sheet(seed):
    sheet = np.random.default_rng(0).random((1500, 2)) * [6, 4]
    found = fx.explore.som(sheet, (6, 4), between="genes", seed=seed)
    assert spearmanr(pdist(found.centers.T), pdist(found.nodes[["row", "column"]]))[0] > 0.95
    assert found.nodes["size"].min() > 30


def test_a_map_may_have_more_nodes_than_items():
    found = fx.explore.som(profiles(20, 3), (1, 60))
    assert found.clusters.nunique() == 3
    assert np.isfinite(found.centers).all(axis=None)


@pytest.mark.parametrize("between", ["samples", "genes"])
def test_stores_and_threads_change_nothing(between, tmp_path):
    values = profiles(400, 21)
    jobs = [(fx.explore.kmeans, 3), (fx.explore.som, (2, 2))]
    expected = [job(values, size, "pearson", between) for job, size in jobs]
    with fx.configure(threads=3, memory="1MiB"):
        fx.Dataset(values).write(tmp_path / "values.zarr")
        for (job, size), wanted in zip(jobs, expected, strict=True):
            found = job(fx.read(tmp_path / "values.zarr"), size, "pearson", between)
            pd.testing.assert_series_equal(found.clusters, wanted.clusters)
            assert_agrees(found.centers, wanted.centers, 1e-12)


def test_refusals(tmp_path):
    values = profiles(300, 300)
    fx.Dataset(values).write(tmp_path / "values.zarr")
    with fx.configure(memory="1MiB"), pytest.raises(InputError, match=r"1.4 MiB.*fewer genes"):
        fx.explore.kmeans(fx.read(tmp_path / "values.zarr"), 3)
    with pytest.raises(InputError, match="Only 1 of the samples differ"):
        fx.explore.kmeans(np.tile(profiles(30, 1), 4), 2)
    with pytest.raises(InputError, match="k must be"):
        fx.explore.figure_of_merit(values, [2, 300])
    with pytest.raises(InputError, match="rows and columns"):
        fx.explore.som(values, 9)
    with pytest.raises(InputError, match="1,000,000 nodes would take"):
        fx.explore.som(values, (1000, 1000))
