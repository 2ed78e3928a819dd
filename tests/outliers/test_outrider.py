"""The statistics of OUTRIDER: calibration, power and what the numbers mean."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fastexpr as fx
from tests.outliers.cohorts import (
    best_pca_precision,
    hidden_factor_counts,
    plant,
    precision,
    real_counts,
)

outrider = fx.outliers.outrider


def modelled(result, matrix):
    return np.asarray(matrix)[result.genes["status"] == "ok"]


def assert_near_uniform(p_values):
    assert stats.kstest(p_values.ravel(), "uniform").statistic < 0.025
    assert 0.04 < np.mean(p_values < 0.05) < 0.056


@pytest.mark.parametrize(
    ("n_genes", "n_samples", "n_factors"), [(5000, 30, 5), (3000, 50, 0), (2000, 100, 15)]
)
def test_clean_cohorts_and_new_samples_are_calibrated(n_genes, n_samples, n_factors):
    counts = hidden_factor_counts(n_genes, 2 * n_samples, n_factors)
    fitted = outrider(counts.iloc[:, :n_samples])
    assert fitted.dimension == n_factors
    for result in (fitted, fitted.model.score(counts.iloc[:, n_samples:])):
        p_values = modelled(result, result.p_values.to_numpy())
        assert_near_uniform(p_values)
        assert 0.5e-3 < np.mean(p_values < 1e-3) < 1.2e-3
        assert np.sum(p_values < 1e-5) <= stats.poisson.ppf(0.99, p_values.size * 1e-5)
        assert len(result.hits) <= 2


def test_too_many_factors_give_no_false_hits():
    result = outrider(hidden_factor_counts(2000, 40, 2), dimension=20)
    assert_near_uniform(modelled(result, result.p_values.to_numpy()))
    assert result.hits.empty


def test_a_small_panel_of_genes_is_calibrated():
    result = outrider(hidden_factor_counts(60, 1000, 3))
    p_values = modelled(result, result.p_values.to_numpy())
    assert_near_uniform(p_values)
    assert np.mean(p_values < 1e-3) < 1.2e-3


def test_single_genes_do_not_become_factors_among_many_samples():
    with fx.configure(memory="8MiB"):  # Too little for samples x samples, as in a huge cohort.
        assert outrider(hidden_factor_counts(60, 3000, 5)).dimension == 5


def test_a_large_cohort_recovers_the_true_distributions():
    rng = np.random.default_rng(1)
    means = rng.lognormal(6, 1, (400, 1)) * np.exp(
        rng.normal(0, 0.4, (400, 1)) * np.arange(-1, 1, 0.002)
    )
    dispersions = 0.05 * rng.lognormal(0, 0.5, (400, 1))
    law = stats.nbinom(1 / dispersions, 1 / (1 + dispersions * means))
    counts = law.rvs(random_state=rng)
    result = outrider(counts)
    assert np.abs(np.log(result.expected.to_numpy() / means)).mean() < 0.03
    errors = np.log(result.genes["dispersion"] / dispersions[:, 0])
    assert abs(errors.mean()) < 0.05
    assert errors.std() < 0.08
    below = law.cdf(counts) - law.pmf(counts) / 2
    ours, true = stats.norm.ppf([result.p_values.to_numpy() / 2, np.minimum(below, 1 - below)])
    assert np.abs(ours - true).mean() < 0.1


@pytest.mark.filterwarnings("ignore:With only")
@pytest.mark.parametrize("n_samples", [15, 30, 80])
def test_an_outlier_cannot_move_its_own_fit(n_samples):
    counts = hidden_factor_counts(300, n_samples, 3)
    gene = counts.median(axis=1).idxmax()
    clean, earlier = outrider(counts, 3), 1
    expected = clean.expected.to_frame().loc[gene, "s4"]
    for factor in (0, 8, 100, 1e6):
        changed = counts.copy()
        changed.loc[gene, "s4"] = int(factor * expected)
        result = outrider(changed, 3)
        hit = result.hits.iloc[0]
        assert (hit["gene"], hit["sample"]) == (gene, "s4")
        assert hit["expected"] == pytest.approx(expected, rel=0.15)
        assert result.genes["dispersion"][gene] < 1.5 * clean.genes["dispersion"][gene]
        if factor:
            assert hit["p_value"] < earlier
            earlier = hit["p_value"]


@pytest.mark.parametrize(("n_genes", "n_samples"), [(1, 3), (60, 1), (20, 2)])
def test_outliers_do_not_hide_each_other(n_genes, n_samples):
    counts = hidden_factor_counts(1500, 60, 4)
    quiet = counts[counts.median(axis=1) > 300].index[:n_genes]
    counts.loc[quiet, counts.columns[:n_samples]] //= 30
    result = outrider(counts)
    found = result.hits["gene"].isin(quiet) & result.hits["sample"].isin(counts.columns[:n_samples])
    assert result.dimension == 4
    assert found.sum() >= 0.9 * n_genes * n_samples
    assert (~found).sum() <= 1


def test_a_noisy_sample_is_reported_and_gets_no_flood_of_hits():
    counts = hidden_factor_counts(2000, 50, 3, noise=np.where(np.arange(50) == 7, 8, 1))
    with pytest.warns(fx.FastexprWarning, match="Sample 's7' is over 4 times as dispersed"):
        result = outrider(counts)
    assert result.samples["noise"]["s7"] == pytest.approx(8, rel=0.15)
    assert result.dimension == 3
    assert len(result.hits) <= 1


def test_matrices_tables_and_hits_agree():
    counts = plant(hidden_factor_counts(500, 40, 2), 0.005, 0)[0]
    counts.iloc[:3] = [[0], [4], [5]]
    result = outrider(counts, alpha=0.1)
    names = ["p_values", "p_adj", "expected", "log2fc", "z_scores", "normalized"]
    frames = {name: getattr(result, name).to_frame() for name in names}
    ok = result.genes["status"] == "ok"
    assert result.genes["status"].iloc[:3].tolist() == ["low counts", "low counts", "ok"]
    assert all(frame.notna().eq(ok, axis=0).all(axis=None) for frame in frames.values())
    p_values, p_adj, expected, log2fc, z_scores, normalized = (f[ok] for f in frames.values())
    np.testing.assert_allclose(p_adj, stats.false_discovery_control(p_values, method="by"))
    np.testing.assert_allclose(log2fc, np.log2((counts[ok] + 1) / (expected + 1)), atol=1e-12)
    np.testing.assert_allclose(normalized, (counts[ok] / expected).mul(result.genes["mean"][ok], 0))
    assert z_scores.std(axis=1).median() == pytest.approx(1, abs=0.1)
    hits = result.hits.set_index(["gene", "sample"])
    assert len(hits) == (p_adj < 0.1).to_numpy().sum() > 20
    assert hits["p_value"].is_monotonic_increasing
    columns = [counts, expected, log2fc, z_scores, p_values, p_adj]
    at_hits = pd.concat([frame.stack()[hits.index] for frame in columns], axis=1)
    np.testing.assert_allclose(hits, at_hits, rtol=1e-8)
    called = p_adj < 0.1
    assert result.samples["high"].tolist() == (called & (log2fc > 0)).sum().tolist()
    assert result.genes["outliers"][ok].tolist() == called.sum(axis=1).tolist()


@pytest.mark.parametrize("counts", [np.full((40, 30), 50), np.tile(np.arange(5, 45), (30, 1)).T])
def test_identical_samples_have_no_hits(counts):
    result = outrider(counts)
    assert (result.dimension, len(result.hits)) == (0, 0)
    assert result.p_values.to_numpy().min() > 0.8


@pytest.mark.filterwarnings("ignore:Sample .* as dispersed")
@pytest.mark.parametrize(
    ("name", "from_mean"),
    [("kremer_small", True), ("kremer_small", False), ("montgomery_pickrell", True)],
)
def test_planted_outliers_in_real_studies(name, from_mean):
    counts, planted = plant(real_counts(name), 0.002, 0, from_mean)
    result = outrider(counts)
    p_values, planted = modelled(result, result.p_values.to_numpy()), modelled(result, planted)
    rival = best_pca_precision(modelled(result, counts), planted)
    assert precision(planted, -p_values) > rival + 0.03
    assert_near_uniform(p_values[~planted])
