import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform
from scipy.stats import rankdata

import fastexpr as fx
from fastexpr.errors import FastexprWarning, InputError
from tests.explore.examples import patchy, profiles
from tests.support import assert_agrees

METRICS = ["euclidean", "manhattan", "pearson", "spearman", "mutual_information"]


def expected_distances(items, metric):
    if metric == "spearman":
        return expected_distances(rankdata(items, axis=1), "pearson")
    name = {"manhattan": "cityblock", "pearson": "correlation"}.get(metric, metric)
    return squareform(pdist(items, name))


@pytest.mark.parametrize("metric", METRICS[:4])
@pytest.mark.parametrize("between", ["samples", "genes"])
@pytest.mark.parametrize("memory", ["1MiB", "1GiB"])
def test_distances_are_scipys(metric, between, memory):
    values = profiles(131, 77).round(1)
    items = values.T if between == "samples" else values
    with fx.configure(memory=memory):
        found = fx.explore.distances(values, metric, between)
    assert found.index.equals(items.index)
    assert found.columns.equals(items.index)
    assert found.equals(found.T)
    assert_agrees(found, expected_distances(items, metric), 1e-13)


@pytest.mark.parametrize("gaps", [False, True])
def test_near_duplicates_keep_their_digits(gaps):
    values = profiles(700, 120).to_numpy() + 1e4
    for sample, size in zip([1, 2, 3, 119], [0, 1e-9, 1e-4, 1e-7], strict=True):
        values[:, sample] = values[:, 0] + size * np.random.default_rng(0).normal(size=700)
    expected = squareform(pdist(values.T)) * np.sqrt((700 + gaps) / 700)
    values = np.vstack([values, np.full((int(gaps), 120), np.nan)])
    with fx.configure(memory="2MiB"):
        np.testing.assert_allclose(fx.explore.distances(values), expected, rtol=1e-11)


@pytest.mark.parametrize("method", ["pearson", "spearman"])
@pytest.mark.parametrize("between", ["samples", "genes"])
@pytest.mark.filterwarnings("ignore:.*do not vary")
def test_correlations_use_the_values_that_a_pair_shares(method, between):
    values = patchy(90, 60)
    values.iloc[0, 3:] = values.iloc[1, :2] = np.nan
    values.iloc[2, :3] = 5
    values.iloc[-1] = values.iloc[:, -1] = np.nan
    with fx.configure(memory="1MiB"):
        found = fx.explore.correlation(values, method, between)
    assert_agrees(found, (values if between == "samples" else values.T).corr(method), 1e-12)


@pytest.mark.parametrize(("metric", "power"), [("euclidean", 2), ("manhattan", 1)])
def test_sums_over_shared_values_are_scaled_up(metric, power):
    values = patchy(90, 20).to_numpy(copy=True)
    values[45:, 0] = values[:45, 1] = np.nan
    steps = np.ma.masked_invalid(np.abs(values[:, :, None] - values[:, None]) ** power)
    expected = (90 * steps.mean(axis=0)).filled(np.nan) ** (1 / power)
    assert np.isnan(expected[0, 1])
    assert_agrees(fx.explore.distances(values, metric), expected, 1e-13)


def test_mutual_information_is_scikit_learns():
    metrics = pytest.importorskip("sklearn.metrics")
    values = patchy(125, 6)
    values.iloc[:, 1] = (values.iloc[:, 0] - values.iloc[:, 0].median()) ** 2
    bins = ((values.rank() - 0.5) * 5 // values.count()).to_numpy()
    found = fx.explore.distances(values, "mutual_information").to_numpy()
    for i, j in np.ndindex(6, 6):
        pair = bins[:, [i, j]][~np.isnan(bins[:, i] + bins[:, j])].T.astype(int)
        share = metrics.normalized_mutual_info_score(*pair, average_method="max")
        assert found[i, j] == pytest.approx(1 - share, abs=1e-12)


@pytest.mark.parametrize("metric", METRICS[2:])
def test_constant_items_have_no_similarity(metric):
    values = profiles(20, 30)
    values.iloc[3] = 0.1
    with pytest.warns(FastexprWarning, match="1 of 20 genes do not vary.*'g3'"):
        found = fx.explore.distances(values, metric, "genes")
    assert found["g3"].drop("g3").isna().all()
    assert found.isna().sum().sum() == 2 * 19


@pytest.mark.parametrize("metric", METRICS)
def test_stores_threads_and_budget_change_nothing(metric, tmp_path):
    values = patchy(150, 40)
    expected = fx.explore.distances(values, metric, "genes")
    with fx.configure(threads=3, memory="1MiB"):
        fx.Dataset(values).write(tmp_path / "in.zarr")
        stored = fx.read(tmp_path / "in.zarr")
        assert_agrees(fx.explore.distances(stored, metric, "genes"), expected, 1e-12)
        written = fx.explore.distances(stored, metric, "genes", store=tmp_path / "out.zarr")
    assert_agrees(written.to_frame(), expected, 1e-12)
    assert fx.read(tmp_path / "out.zarr").samples.index.equals(values.index)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
@pytest.mark.parametrize("metric", METRICS[:4])
def test_narrow_types_are_widened(metric, dtype):
    values = profiles(50, 9).to_numpy().clip(0).astype(dtype)
    expected = expected_distances(values.T.astype(float), metric)
    assert_agrees(fx.explore.distances(values, metric), expected, 1e-13)


def test_a_matrix_beyond_the_budget_is_refused_with_its_size():
    values = np.broadcast_to(1.5, (56_200, 5_000))
    with pytest.raises(
        InputError, match=r"56,200 genes would take 23.53 GiB.*coexpression.*store="
    ):
        fx.explore.distances(values, between="genes")


def test_counts_are_only_ranked():
    counts = pd.DataFrame(np.random.default_rng(0).poisson(90, (60, 4)))
    assert_agrees(fx.explore.correlation(counts, "spearman"), counts.corr("spearman"), 1e-13)
    with pytest.raises(InputError, match="log_cpm"):
        fx.explore.correlation(counts)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "cosine"}, "metric must be one of"),
        ({"between": "rows"}, "between must be one of"),
        ({"bins": 4}, "only to the metric"),
        ({"metric": "mutual_information", "bins": 1}, "bins must be"),
        ({"data": [[1.0, 2.0], [3.0, -np.inf]]}, "-inf of gene '1' in sample '1'"),
    ],
)
def test_bad_requests(options, message):
    with pytest.raises(InputError, match=message):
        fx.explore.distances(**{"data": profiles(9, 4)} | options)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "pearson"])
def test_threads_may_share_the_genes_of_one_tile(metric):
    values = np.random.default_rng(0).normal(size=(5003, 60))
    with fx.configure(threads=3):
        found = fx.explore.distances(fx.Dataset(values, scale="log2"), metric)
    name = {"manhattan": "cityblock", "pearson": "correlation"}.get(metric, metric)
    assert_agrees(found, squareform(pdist(values.T, name)), 1e-12)
