"""Quality control, beside SciPy and pandas.

The peer for outlier samples leaves out Hoeffding's D, which SciPy lacks, so it has less to do.
"""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform
from scipy.stats import chi2_contingency, f_oneway, ks_2samp

import fastexpr as fx
from benchmarks import survey
from benchmarks.matrices import log_values
from tests.qc.definitions import mean_correlations, mean_distances

SHAPES = {"cohort": (20_000, 1_000), "small": (20_000, 12), "medium": (20_000, 200)}


def with_scipy(values):
    ordered = np.sort(values, axis=0)
    usual = np.median(ordered, axis=1)
    gaps = [ks_2samp(sample, usual, method="asymp").statistic for sample in ordered.T]
    quantiles = np.quantile(ordered, [0.05, 0.25, 0.5, 0.75, 0.95], axis=0)
    return mean_distances(np.asfortranarray(values)), mean_correlations(values), gaps, quantiles


@pytest.mark.parametrize("shape", SHAPES)
def test_outlier_samples(race, toy, shape):
    values = log_values(*SHAPES[shape], toy)
    ours = race.ours(lambda: fx.qc.outlier_samples(values))
    distances, correlations, gaps, quantiles = race.peer(
        "SciPy", lambda: with_scipy(values.to_numpy())
    )
    np.testing.assert_allclose(ours["distance"], distances)
    np.testing.assert_allclose(ours["correlation"], correlations)
    np.testing.assert_allclose(ours.loc[:, "p5":"p95"].T, quantiles)
    np.testing.assert_allclose(ours["distribution"], gaps, atol=0.02)
    race.finish(5 if shape == "cohort" else 1)


@pytest.mark.parametrize("shape", ["cohort", "small"])
def test_summary(race, toy, shape):
    values = log_values(*SHAPES[shape], toy)

    def with_numpy(x):
        quantiles = np.quantile(x, [0.05, 0.25, 0.5, 0.75, 0.95], axis=0)
        return np.vstack([np.isfinite(x).mean(axis=0), x.mean(axis=0), x.std(axis=0), quantiles])

    ours = race.ours(lambda: fx.qc.summary(values))
    np.testing.assert_allclose(ours.T, race.peer("NumPy", lambda: with_numpy(values.to_numpy())))
    race.finish(2 if shape == "cohort" else 1)


@pytest.mark.parametrize("shape", ["cohort", "small"])
def test_replicate_cv(race, toy, shape):
    values = log_values(*SHAPES[shape], toy)
    groups = np.arange(values.shape[1]) % 2

    def with_pandas():
        by_group = (2**values).T.groupby(groups)
        return (by_group.std() / by_group.mean()).T

    ours = race.ours(lambda: fx.qc.replicate_cv(fx.Dataset(values, {"group": groups}), "group"))
    np.testing.assert_allclose(ours, race.peer("pandas", with_pandas))
    race.finish(2 if shape == "cohort" else 1)


@pytest.mark.parametrize("shape", survey.SHAPES)
def test_label_check(race, toy, shape):
    metrics, data = pytest.importorskip("sklearn.metrics"), survey.cohort(shape, toy)

    def with_scikit_learn():
        values = data.logs.to_numpy()
        variable = values[np.argsort(-values.var(axis=1))[:2000]].T
        distances = metrics.pairwise_distances(variable, metric="correlation")
        linkage(squareform(distances, checks=False), "average")
        return metrics.silhouette_samples(distances, data.treated, metric="precomputed")

    ours = race.ours(lambda: fx.qc.label_check(data.log_data(), "group"))
    np.testing.assert_allclose(ours["width"], race.peer("scikit-learn", with_scikit_learn))
    race.finish(2 if shape == "large" else 1)


@pytest.mark.parametrize("name", ["log_values", "check"])
@pytest.mark.parametrize("shape", survey.SHAPES)
def test_from_counts(race, toy, shape, name):
    """No peer does either job."""
    data = survey.cohort(shape, toy)
    found = race.ours(lambda: getattr(fx.qc, name)(data.count_data(), "group"))
    assert found.samples.index.equals(data.samples.index)
    race.one_pass(data.counts)


def rankings(toy, count):
    rng, n_genes = np.random.default_rng(0), 300 if toy else 56_200
    shared = pd.Series(rng.normal(size=n_genes)).add_prefix("gene")
    return [(shared + rng.normal(size=n_genes)).sort_values() for _ in range(count)]


def test_overlap(race, toy):
    lists = {f"site{i}": s.index[: len(s) // 10] for i, s in enumerate(rankings(toy, 12))}

    def with_sets():
        return [len(a & b) for a, b in combinations(map(set, lists.values()), 2)]

    ours = race.ours(lambda: fx.qc.overlap(lists))
    assert ours["shared"].tolist() == race.peer("Python", with_sets)
    race.finish(2)


def test_concordance(race, toy):
    first, second = rankings(toy, 2)

    def with_pandas():
        both = pd.concat([first, second], axis=1, join="inner")
        enters = both.abs().rank(ascending=False).max(axis=1).astype(int)[both.prod(axis=1) > 0]
        return np.bincount(enters, minlength=len(both) + 1)[1:].cumsum() / np.arange(
            1, len(both) + 1
        )

    ours = race.ours(lambda: fx.qc.concordance(first, second))
    np.testing.assert_allclose(ours, race.peer("pandas", with_pandas))
    race.finish(2)


def factors(toy):
    codes = np.random.default_rng(0).integers(0, 5, (100, 4) if toy else (17_000, 20))
    return pd.DataFrame(np.array(list("abcde"))[codes]).add_prefix("column")


def test_confounding(race, toy):
    table = factors(toy)
    pairs = list(combinations(table, 2))
    ours = race.ours(lambda: fx.qc.confounding(table)).set_index(["first", "second"])
    theirs = race.peer(
        "SciPy", lambda: [chi2_contingency(pd.crosstab(table[a], table[b]))[1] for a, b in pairs]
    )
    np.testing.assert_allclose(ours["p_value"][pairs], theirs, atol=0.03)
    race.finish(2)


def test_associations(race, toy):
    table = factors(toy)
    scores = pd.DataFrame(np.random.default_rng(1).normal(size=(len(table), 5)))
    ours = race.ours(lambda: fx.qc.associations(scores, table))
    theirs = race.peer(
        "SciPy",
        lambda: [f_oneway(*(part for _, part in scores.groupby(table[name])))[1] for name in table],
    )
    np.testing.assert_allclose(ours["p_value"], np.transpose(theirs).ravel(), rtol=1e-6)
    race.finish(2)
