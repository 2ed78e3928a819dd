"""Distances, clusters and networks beside R, SciPy, scikit-learn and NumPy."""

import numpy as np
import pytest

import fastexpr as fx
from benchmarks import survey
from benchmarks.matrices import AS_MATRIX, SHAPES, log_values
from benchmarks.survey import Job
from tests.support import assert_agrees

# R's dist compares rows. The transposition is left off its clock.
R_JOBS = {
    "correlation": (fx.explore.correlation, "cor(values)"),
    "euclidean": (fx.explore.distances, "as.matrix(dist(by_samples))"),
}


@pytest.mark.long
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


def by_samples(data):
    return np.ascontiguousarray(data.logs.to_numpy().T)


def strongest_correlations(data, _):
    values = np.abs(np.corrcoef(data.logs.to_numpy()))
    np.fill_diagonal(values, 0)
    return np.sort(np.partition(values, -5, axis=1)[:, -5:], axis=1)[:, ::-1]


def shared_information(data, metrics):
    bins = (4 * (data.logs.iloc[:, :24].rank() - 0.5) // len(data.logs)).to_numpy(int).T
    shares = np.eye(len(bins))
    for i, j in zip(*np.triu_indices(len(bins), 1), strict=True):
        shares[i, j] = shares[j, i] = metrics.normalized_mutual_info_score(
            bins[i], bins[j], average_method="max"
        )
    return 1 - shares


def merit(data, cluster):
    values, total = by_samples(data), np.zeros(3)
    for fold in range(5):
        left_out = np.arange(values.shape[1]) % 5 == fold
        rest, held = values[:, ~left_out], values[:, left_out]
        for k in 1, 2, 3:
            labels = cluster.KMeans(k, n_init=3 if k > 1 else 1, random_state=0).fit_predict(rest)
            means = np.array([held[labels == label].mean(axis=0) for label in range(k)])
            total[k - 1] += np.sqrt(((held - means[labels]) ** 2).mean(axis=0)).sum()
    return total


# Clusters from random starts differ, so only their quality is compared.
JOBS = {
    "manhattan": Job(
        lambda data: fx.explore.distances(data.logs, "manhattan"),
        python={
            "scipy.spatial.distance": lambda data, distance: distance.squareform(
                distance.pdist(by_samples(data), "cityblock")
            )
        },
    ),
    "spearman": Job(
        lambda data: fx.explore.correlation(data.logs, "spearman"),
        python={"scipy.stats": lambda data, stats: stats.spearmanr(data.logs).statistic},
    ),
    "mutual_information": Job(
        lambda data: fx.explore.distances(data.logs.iloc[:, :24], "mutual_information", bins=4),
        python={"sklearn.metrics": shared_information},
    ),
    "silhouette": Job(
        lambda data: fx.explore.silhouette(data.logs, data.treated)["width"],
        python={
            "sklearn.metrics": lambda data, metrics: metrics.silhouette_samples(
                data.logs.to_numpy().T, data.treated
            )
        },
    ),
    "kmeans": Job(
        lambda data: fx.explore.kmeans(data.logs, 4).within,
        python={
            "sklearn.cluster": lambda data, cluster: (
                cluster.KMeans(4, n_init=10, random_state=0).fit(by_samples(data)).inertia_
            )
        },
        pick=np.asarray,
        tolerance=0.05,
    ),
    "figure_of_merit": Job(
        lambda data: fx.explore.figure_of_merit(data.logs, 3, folds=5)["fom"],
        python={"sklearn.cluster": merit},
        tolerance=0.05,
    ),
    "som": Job(
        lambda data: fx.explore.som(data.logs, (2, 2), radius=0.1).within,
        r=(
            "class",
            "set.seed(0); x <- t(values); "
            "codes <- batchSOM(x, somgrid(2, 2), seq(1, 0.1, length.out = 30))$codes; "
            "sum((x - codes[as.integer(knn1(codes, x, 1:4)), ])^2)",
        ),
        pick=np.asarray,
        tolerance=0.15,
    ),
}


@pytest.mark.parametrize("name", JOBS)
@pytest.mark.parametrize("shape", survey.SHAPES)
def test_survey(race, toy, shape, name):
    survey.run(race, JOBS[name], survey.cohort(shape, toy))


@pytest.mark.parametrize("shape", survey.SHAPES)
def test_coexpression(race, toy, shape):
    job = Job(
        lambda data: fx.explore.coexpression(data.logs, 5)["correlation"],
        python={"numpy": strongest_correlations},
        pick=lambda found: found.abs().to_numpy().reshape(-1, 5),
    )
    survey.run(race, job, survey.cohort(shape, toy, n_genes=8_000))
