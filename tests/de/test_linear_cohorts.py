"""Repeated measures, sample weights and factors with many levels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import fastexpr as fx
from fastexpr.de.linear import sample_effects
from fastexpr.de.linear.least_squares import LeastSquares
from tests.support import assert_agrees


@pytest.fixture(scope="module")
def donors():
    """Log values of 40 donors in 4 tissues, with a correlation of 0.5 and some samples absent."""
    rng = np.random.default_rng(0)
    donor, tissue = np.divmod(rng.permutation(160)[:150], 4)
    values = 8 + rng.normal(size=(600, 40))[:, donor] + rng.normal(size=(600, 150))
    columns = {"donor": donor, "tissue": np.array(list("abcd"))[tissue], "x": rng.normal(size=150)}
    return fx.Dataset(values, pd.DataFrame(columns))


def test_the_planted_correlation_is_found(donors):
    assert fx.de.limma(donors, "~ tissue", block="donor").correlation == pytest.approx(
        0.5, abs=0.02
    )


def test_blocks_give_generalised_least_squares(donors):
    weights = np.random.default_rng(1).uniform(0.5, 2, donors.shape)
    fit = fx.de.limma(donors, "~ tissue + x", weights=weights, block="donor", correlation=0.3)
    donor = donors.samples["donor"].to_numpy()
    correlations = 0.3 * (donor[:, None] == donor) + 0.7 * np.eye(150)
    covariance = correlations / np.sqrt(np.outer(weights[0], weights[0]))
    expected = sm.GLS(donors.to_numpy()[0], fit.design.matrix, covariance).fit()
    assert_agrees(fit.coefficients.iloc[0], expected.params, 1e-10)


@pytest.mark.parametrize("options", [{"block": "donor"}, {"sample_weights": True}])
def test_threads_and_budget_do_not_matter(donors, options):
    gaps = np.random.default_rng(0).random(donors.shape) < 0.02
    data = fx.Dataset(np.where(gaps, np.nan, donors.to_numpy()), donors.samples)
    expected = fx.de.limma(data, "~ tissue + x", **options).test(("tissue", "b", "a"))
    with fx.configure(threads=3, memory="1MiB"):
        table = fx.de.limma(data, "~ tissue + x", **options).test(("tissue", "b", "a"))
    pd.testing.assert_frame_equal(table, expected, rtol=1e-6)


def test_weights_of_many_samples_need_no_square_matrix(monkeypatch):
    data = fx.simulate.counts(500, 260, covariates=3)
    approximate = fx.de.voom(data, "~ group + x1 + x2 + x3", sample_weights=True).sample_weights
    monkeypatch.setattr(sample_effects, "_MOST_COUPLED_SAMPLES", 260)
    exact = fx.de.voom(data, "~ group + x1 + x2 + x3", sample_weights=True).sample_weights
    assert_agrees(approximate, exact, 1e-5)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("~ C(donor) + tissue", {"block": "donor"}, "already has a mean for each 'donor'"),
        ("~ tissue", {"block": "Donor"}, "Did you mean 'donor'"),
        ("~ tissue", {"correlation": 0.2}, "needs block="),
        ("~ tissue", {"block": "donor", "correlation": "0.2"}, "must be a number"),
        ("~ tissue", {"block": np.arange(150) // 2}, "name of a column"),
        ("~ tissue", {"trend": np.arange(600.0)}, "no other covariate"),
        ("~ tissue", {"robust": "no"}, "True or False"),
        ("~ tissue", {"sample_weights": np.ones(150)}, "weights="),
        ("~ tissue", {"block": "donor", "correlation": -0.5}, "cannot have a correlation"),
    ],
)
def test_refused_options(donors, formula, options, message):
    with pytest.raises(fx.InputError, match=message):
        fx.de.limma(donors, formula, **options)


@pytest.mark.parametrize("method", ["voom", "deseq2"])
def test_a_fixed_factor_of_hundreds_of_levels_points_to_block(method):
    data = fx.simulate.counts(20, 800)
    data = fx.Dataset(data, data.samples.assign(donor=[f"d{i // 2}" for i in range(800)]))
    with pytest.raises(fx.InputError, match="block='donor'"):
        getattr(fx.de, method)(data, "~ donor + group")


def test_pairwise_tables_are_those_of_single_tests_and_share_a_pass(monkeypatch):
    data = fx.simulate.counts(400, 80, covariates=1)
    data = fx.Dataset(data, data.samples.assign(tissue=np.repeat(list("abcd"), [30, 30, 12, 8])))
    fit = fx.de.voom(data, "~ tissue + x1")
    passes, original = [], LeastSquares.residuals_within
    monkeypatch.setattr(
        LeastSquares, "residuals_within", lambda *a: passes.append(1) or original(*a)
    )
    tables = dict(fit.pairwise("tissue"))
    assert len(passes) == 1
    assert ["".join(pair) for pair in tables] == ["ba", "ca", "da", "cb", "db", "dc"]
    assert [t.attrs["variance"] for t in tables.values()] == ["compared levels"] * 5 + ["pooled"]
    for pair, table in tables.items():
        pd.testing.assert_frame_equal(table, fit.test(("tissue", *pair)))


def test_one_level_against_the_rest(donors):
    tables = dict(fx.de.limma(donors, "~ tissue").against_rest("tissue"))
    means = donors.to_frame().T.groupby(donors.samples["tissue"]).mean().T
    assert_agrees(tables["c"]["log2fc"], means["c"] - means[["a", "b", "d"]].mean(axis=1), 1e-12)
    assert tables["c"].attrs["comparison"] == "tissue: c vs the rest"


def test_heavy_tails_without_an_effect():
    rng = np.random.default_rng(0)
    data = fx.simulate.counts(600, 120, covariates=1, de_fraction=0)
    raised = data.to_frame() * np.where(rng.random(data.shape) < 0.01, 30, 1)
    data = fx.Dataset(raised, data.samples.assign(group=["a"] * 90 + ["b"] * 30))
    comparison = ("group", "b", "a")
    with pytest.warns(fx.FastexprWarning, match="One count sways"):
        deseq2 = fx.de.deseq2(data, "~ group + x1").test(comparison)
    assert deseq2.attrs["method"] == "deseq2"
    assert (deseq2["p_adj"] < 0.05).sum() > 50
    assert (fx.de.voom(data, "~ group + x1").test(comparison)["p_adj"] < 0.05).sum() == 0
    logged = fx.normalize.log_cpm(data, "tmm")
    assert (fx.stats.wilcoxon(logged, comparison)["p_adj"] < 0.05).sum() == 0


def one_noisy_level(sizes, n_genes=2000):
    """No differences in the mean, and three times the SD in level a."""
    rng = np.random.default_rng(0)
    tissue = np.repeat(list("abcdef")[: len(sizes)], sizes)
    noise = rng.normal(size=(n_genes, len(tissue))) * np.where(tissue == "a", 3, 1)
    values = 8 + noise * np.sqrt(0.5 / rng.chisquare(5, (n_genes, 1)))
    columns = {"tissue": tissue, "donor": [f"d{i}" for size in sizes for i in range(size)]}
    return fx.Dataset(values, pd.DataFrame(columns | {"sex": np.arange(len(tissue)) % 2 == 0}))


@pytest.mark.parametrize(
    ("sizes", "formula", "at"),
    [
        ([40] * 6, "~ tissue", None),
        ([4] * 4, "~ tissue", None),
        ([5, 60, 60, 60, 1, 20], "~ tissue", None),
        ([40, 40, 30], "~ donor + tissue", None),
        ([40] * 4, "~ tissue * sex", {"sex": True}),
    ],
)
def test_a_noisy_level_against_the_rest_keeps_its_error_rate(sizes, formula, at):
    fit = fx.de.limma(one_noisy_level(sizes), formula)
    for (_, table), size in zip(fit.against_rest("tissue", at=at), sizes, strict=True):
        assert table.attrs["variance"] == "each level"
        assert (0.025 if size > 1 else 0) < (table["p_value"] < 0.05).mean() < 0.07
    _, pooled = next(fit.against_rest("tissue", at=at, variance="pooled"))
    assert (pooled["p_value"] < 0.05).mean() > 0.1


def test_without_a_prior_a_level_against_the_rest_is_welch_or_paired():
    data = one_noisy_level([20] * 3, n_genes=2)
    values, weights = data.to_numpy().reshape(2, 3, 20), np.array([1, -0.5, -0.5])
    _, table = next(fx.de.limma(data, "~ tissue").against_rest("tissue"))
    parts = values.var(axis=2, ddof=1) * weights**2 / 20
    assert_agrees(table["se"], np.sqrt(parts.sum(axis=1)), 1e-10)
    assert_agrees(table["df"], 19 * parts.sum(axis=1) ** 2 / (parts**2).sum(axis=1), 1e-10)
    data = one_noisy_level([30] * 3, n_genes=2)
    _, table = next(fx.de.limma(data, "~ donor + tissue").against_rest("tissue"))
    paired = stats.ttest_1samp(weights @ data.to_numpy().reshape(2, 3, 30), 0, axis=1)
    assert_agrees(table["stat"], paired.statistic, 1e-8)


@pytest.mark.parametrize("block", ["donor", "litter"])
@pytest.mark.parametrize("size", [4, 30])
def test_a_noisy_level_keeps_its_error_rate_among_correlated_samples(size, block):
    data = one_noisy_level([size] * 4)
    samples = data.samples.assign(litter=[f"l{i // 2}" for i in range(4 * size)])
    shared = np.random.default_rng(1).normal(0, 0.6, data.shape)[:, samples[block].factorize()[0]]
    fit = fx.de.limma(fx.Dataset(data.to_numpy() + shared, samples), "~ tissue", block=block)
    assert 0.035 < (next(fit.against_rest("tissue"))[1]["p_value"] < 0.05).mean() < 0.07


def test_with_complete_blocks_and_no_prior_a_level_against_the_rest_is_paired():
    data = one_noisy_level([10] * 3, n_genes=2)
    fit = fx.de.limma(data, "~ tissue", block="donor", correlation=0.4)
    _, table = next(fit.against_rest("tissue"))
    paired = stats.ttest_1samp([1, -0.5, -0.5] @ data.to_numpy().reshape(2, 3, 10), 0, axis=1)
    assert table.attrs["variance"] == "each block"
    assert_agrees(table["p_value"], paired.pvalue, 1e-8)


def test_small_noisy_levels_are_pooled_with_a_warning():
    fit = fx.de.limma(one_noisy_level([5] * 4), "~ tissue")
    fit.test(("tissue", "c", "b"))
    fit.test(("tissue", "a", "b"), variance="pooled")
    with pytest.warns(fx.FastexprWarning, match="'tissue: a vs b' are too small"):
        table = fit.test(("tissue", "a", "b"))
    assert table.attrs["variance"] == "pooled"
