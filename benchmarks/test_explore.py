"""Distances between samples beside R, and trees of genes beside SciPy."""

import pytest

import fastexpr as fx
from benchmarks.matrices import AS_MATRIX, SHAPES, log_values
from tests.support import assert_agrees

# R's dist compares rows. The transposition is left off its clock.
R_JOBS = {
    "correlation": (fx.explore.correlation, "cor(values)"),
    "euclidean": (fx.explore.distances, "as.matrix(dist(by_samples))"),
}


@pytest.mark.parametrize("name", R_JOBS)
def test_between_samples(race, toy, name):
    values, (ours, job) = log_values(*SHAPES["standard"], toy), R_JOBS[name]
    found = race.ours(lambda: ours(values))
    theirs = race.r_peer("R", job, f"{AS_MATRIX}; by_samples <- t(values)", values=values)
    assert_agrees(found, theirs, 1e-11)
    race.finish(20)


def test_tree_of_genes(race, toy):
    from scipy.cluster.hierarchy import linkage

    values = log_values(5_000, 500, toy)
    tree = race.ours(lambda: fx.explore.hierarchical(values, "pearson", between="genes"))
    rows = values.to_numpy().copy()
    theirs = race.peer("SciPy", lambda: linkage(rows, "average", "correlation"))
    assert_agrees(tree.linkage, theirs, 1e-11)
    race.finish(3)
