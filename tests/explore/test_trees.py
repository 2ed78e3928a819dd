import numpy as np
import pandas as pd
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

import fastexpr as fx
from fastexpr.errors import FastexprWarning, InputError
from tests.explore.examples import patchy, profiles
from tests.support import assert_agrees

LINKAGES = ["single", "average", "complete"]


@pytest.mark.parametrize("linkage", LINKAGES)
@pytest.mark.parametrize("memory", ["1GiB", "1MiB"], ids=["in memory", "from a file"])
def test_trees_are_scipys(linkage, memory):
    values = profiles(400, 12)
    expected = hierarchy.linkage(pdist(values, "correlation"), linkage)
    with fx.configure(memory=memory):
        tree = fx.explore.hierarchical(values, "pearson", linkage, "genes")
    assert_agrees(tree.linkage, expected, 1e-12)
    assert tree.labels.equals(values.index)
    assert tree.order.tolist() == hierarchy.leaves_list(expected).tolist()


@pytest.mark.parametrize("linkage", LINKAGES)
def test_tied_distances_from_a_file_give_a_true_tree(linkage):
    values = np.random.default_rng(0).integers(0, 4, (330, 3)) / 10
    with fx.configure(memory="1MiB"):
        tree = fx.explore.hierarchical(values, "manhattan", linkage, "genes")
    assert hierarchy.is_valid_linkage(tree.linkage)
    square = squareform(pdist(values, "cityblock"))
    summary = {"single": np.min, "average": np.mean, "complete": np.max}[linkage]
    for left, right, height, _ in tree.merges.itertuples(index=False):
        sides = np.ix_(tree.members(left).astype(int), tree.members(right).astype(int))
        assert summary(square[sides]) == pytest.approx(height, abs=1e-12)


def test_cuts():
    tree = fx.explore.hierarchical([[10.0, 0.0, 1.0, 12.0, 30.0]], linkage="single")
    assert tree.cut(3).tolist() == tree.cut(height=2).tolist() == [1, 2, 2, 1, 3]
    assert tree.cut(height=1.9).tolist() == [1, 2, 2, 3, 4]
    assert tree.cut(5).tolist() == tree.cut(height=0).tolist() == [1, 2, 3, 4, 5]
    assert tree.cut(1).tolist() == [1] * 5
    for options in [{}, {"k": 2, "height": 1}, {"k": 6}, {"k": 1.5}, {"height": np.nan}]:
        with pytest.raises(InputError):
            tree.cut(**options)


def test_distances_are_recognised_and_checked():
    values = profiles(50, 40)
    square, expected = fx.explore.distances(values), fx.explore.hierarchical(values).linkage
    for given in [square, square.to_numpy()]:
        assert_agrees(fx.explore.hierarchical(given).linkage, expected, 1e-13)
    with pytest.raises(InputError, match="distances of distances"):
        fx.explore.hierarchical(square, "pearson")
    lopsided = square.copy()
    lopsided.iloc[38, 39] += 1
    for bad in [lopsided, fx.explore.correlation(values), -square, values, square.add_prefix("x")]:
        with pytest.raises(InputError, match="Precomputed distances must be"):
            fx.explore.hierarchical(bad, "precomputed")


@pytest.mark.parametrize("metric", ["euclidean", "spearman"])
def test_support_is_the_share_of_resampled_trees(metric):
    def clades(tree):
        return [frozenset(tree.members(node)) for node in tree.merges.index]

    values = profiles(40, 9)
    tree = fx.explore.hierarchical(values, metric, bootstrap=12, seed=4)
    draws = [np.random.default_rng([4, i]).integers(40, size=40) for i in range(12)]
    again = [values.iloc[drawn].reset_index(drop=True) for drawn in draws]
    others = [clades(fx.explore.hierarchical(resample, metric)) for resample in again]
    expected = [np.mean([clade in other for other in others]) for clade in clades(tree)]
    assert tree.support.tolist() == expected
    assert min(expected) < 1
    with fx.configure(threads=1):
        alone = fx.explore.hierarchical(values, metric, bootstrap=12, seed=4)
    assert alone.support.tolist() == expected


def test_resamples_without_distances_do_not_count():
    values = profiles(6, 8)
    values.iloc[0] = [1.0] + [0.0] * 7
    with pytest.warns(FastexprWarning, match="of 30 resamples"):
        tree = fx.explore.hierarchical(values, "pearson", between="genes", bootstrap=30)
    assert tree.support[-1] == 1


def test_refusals():
    values = profiles(10, 6)
    values.iloc[2] = 3.0
    with pytest.raises(InputError, match=r"do not vary: 'g2'.*filter_by_variance"):
        fx.explore.hierarchical(values, "pearson", between="genes")
    values.iloc[:5, 0] = values.iloc[5:, 4] = np.nan
    with pytest.raises(InputError, match="between 's0' and 's4'"):
        fx.explore.hierarchical(values)
    with fx.configure(threads=2), pytest.raises(InputError, match=r"23.53 GiB.*kmeans"):
        fx.explore.hierarchical(np.broadcast_to(1.5, (56_200, 500)), between="genes")
    with pytest.raises(InputError, match="at least two samples"):
        fx.explore.hierarchical(values.iloc[:, :1])


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "pearson", "spearman"])
@pytest.mark.parametrize("make", [profiles, patchy])
def test_silhouettes_are_scikit_learns(metric, make):
    metrics = pytest.importorskip("sklearn.metrics")
    values, labels = make(60, 110), np.arange(110) % 4
    labels[7] = 9
    square = fx.explore.distances(values, metric)
    expected = metrics.silhouette_samples(square, labels, metric="precomputed")
    means = square.groupby(labels).mean().T
    neighbors = means.mask(means.columns.to_numpy() == labels[:, None]).idxmin(axis=1)
    with fx.configure(memory="1MiB"):
        tables = [
            fx.explore.silhouette(values, labels, metric),
            fx.explore.silhouette(square, labels),
        ]
    for table in tables:
        assert_agrees(table["width"], expected, 1e-12)
        assert table["neighbor"].tolist() == neighbors.tolist()


def test_silhouette_labels_are_matched_by_name():
    values = profiles(30, 9)
    labels = pd.Series(list("abc") * 3, values.columns, name="tissue")
    expected = fx.explore.silhouette(values, labels.tolist())
    data = fx.Dataset(values, labels.to_frame())
    for given in [labels[::-1], dict(labels[::-1]), "tissue"]:
        pd.testing.assert_frame_equal(fx.explore.silhouette(data, given), expected)
    bad = {"tisue": "Did you mean", (1,) * 9: "two clusters", (1, 2): "2 cluster labels"}
    for given, message in [*bad.items(), (labels.mask(labels == "b"), "no cluster: 's1'")]:
        with pytest.raises(InputError, match=message):
            fx.explore.silhouette(data, given)


def test_identical_items_have_no_width():
    values = np.tile(profiles(30, 1), 6)
    for metric in ["euclidean", "pearson"]:
        assert not fx.explore.silhouette(values, [1, 2] * 3, metric)["width"].any()


@pytest.mark.parametrize("metric", [None, "precomputed"])
def test_a_table_of_distances_is_known_however_it_is_labelled(metric):
    values = profiles(50, 12)
    square, expected = fx.explore.distances(values), fx.explore.hierarchical(values)
    for table in square[::-1], square.reset_index(drop=True), square.reset_index(drop=True).T:
        tree = fx.explore.hierarchical(table, metric)
        np.testing.assert_allclose(tree.linkage, expected.linkage)
        assert tree.labels.equals(expected.labels)
    with pytest.raises(InputError, match="1 - r"):
        fx.explore.hierarchical(values.corr(), metric)
