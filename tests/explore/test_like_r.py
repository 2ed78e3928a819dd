"""dist, cor, hclust, cutree and cluster::silhouette."""

import pandas as pd
import pytest

import fastexpr as fx
from tests.explore.reference.make_clusters import FILE, from_r, simulated
from tests.support import assert_agrees, run_r, study


def assert_like_r(values, answers):
    for metric in ["euclidean", "manhattan", "pearson", "spearman"]:
        theirs = answers.loc[metric]
        assert_agrees(fx.explore.distances(values, metric), theirs[values.columns], 1e-12)
        for linkage in ["single", "average", "complete"]:
            tree = fx.explore.hierarchical(values, metric, linkage)
            ours = fx.explore.silhouette(values, tree.cut(4), metric)
            ours = ours.assign(height=[0, *tree.linkage[:, 2]], order=tree.order + 1)
            assert_agrees(ours, theirs[[f"{linkage} {column}" for column in ours]], 1e-11)


def test_values_with_gaps():
    assert_like_r(simulated(), pd.read_csv(FILE, index_col=[0, 1], comment="#"))


@pytest.mark.parametrize("name", ["golub", "bladderbatch"])
def test_real_studies(name):
    values = study(name).to_frame()
    assert_like_r(values, from_r(values))


def test_the_genes_of_golub():
    values = study("golub").to_frame()
    code = """
    r <- cor(t(values)); tree <- hclust(as.dist(1 - r), "average"); diag(r) <- 0
    emit("genes", cbind(c(0, tree$height), cutree(tree, 20), max.col(abs(r), "first")))
    """
    heights, clusters, partners = run_r(code, values=values)["genes"].to_numpy().T
    with fx.configure(memory="32MiB"):
        tree = fx.explore.hierarchical(values, "pearson", between="genes")
        edges = fx.explore.coexpression(values, 1)
    assert_agrees([0, *tree.linkage[:, 2]], heights, 1e-12)
    assert tree.cut(20).tolist() == clusters.tolist()
    assert edges["partner"].tolist() == values.index[partners.astype(int) - 1].tolist()
