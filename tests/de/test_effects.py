import numpy as np
import pandas as pd
import pytest

import fastexpr as fx
from fastexpr.de.effects import _NULL_GENES, _mixing_proportions
from tests.support import assert_agrees, run_r

TREATED = ("group", "treated", "control")


@pytest.mark.parametrize("method", ["voom", "deseq2"])
@pytest.mark.parametrize("de_fraction", [0.02, 0.9])
def test_shrinkage_lowers_the_error_and_keeps_every_sign(method, de_fraction):
    data = fx.simulate.counts(3000, 8, de_fraction=de_fraction, seed=2)
    table = fx.de.shrink(getattr(fx.de, method)(data, "~ group").test(TREATED))
    table = table.dropna(subset="log2fc")
    errors = table[["log2fc", "log2fc_shrunk"]].sub(data.genes["log2fc"], axis=0).pow(2).mean()
    assert errors["log2fc_shrunk"] < errors["log2fc"]
    assert (table["log2fc_shrunk"] / table["log2fc"]).between(0, 1).all()


def test_the_shrinkage_prior_is_the_most_likely_even_if_scales_are_alike():
    rng = np.random.default_rng(0)
    se = rng.lognormal(-1, 0.5, 5000)
    sds = np.hypot(np.geomspace(0.005, 10, 23)[:, None], se)
    densities = np.exp(-0.5 * (rng.normal(0, se) / sds) ** 2) / sds
    shares = _mixing_proportions(densities)
    # At the maximum, no scale gains more from a further share than the whole mixture does.
    gains = densities @ (1 / (shares @ densities))
    gains[0] += _NULL_GENES / shares[0]
    assert shares.min() >= 0
    assert shares.sum() == pytest.approx(1, abs=1e-4)
    assert gains.max() / (len(se) + _NULL_GENES) == pytest.approx(1, abs=1e-4)


def test_shrinkage_finds_a_normal_prior_and_spares_a_huge_effect():
    rng = np.random.default_rng(0)
    se = rng.uniform(0.2, 2, 20_000)
    observed = rng.normal(0, np.sqrt(1 + se**2))
    observed[0], se[0] = 40, 1
    table = fx.de.shrink(pd.DataFrame({"log2fc": observed, "se": se}))
    assert np.abs(table["log2fc_shrunk"] - observed / (1 + se**2)).median() < 0.02
    assert np.abs(table["se_shrunk"] - se / np.sqrt(1 + se**2)).median() < 0.02
    assert table["log2fc_shrunk"][0] > 39


def test_a_threshold_on_deseq2_is_that_of_r():
    data = fx.simulate.counts(1500, 10, de_fraction=0.3, log2fc=1.5, seed=1)
    code = """
    suppressMessages(library(DESeq2))
    fit <- DESeq(DESeqDataSetFromMatrix(counts, samples, ~ group), quiet = TRUE)
    emit("table", results(fit, lfcThreshold = 0.5, alpha = 0.05))
    """
    expected = run_r(code, counts=data.to_frame(), samples=data.samples)["table"]
    table = fx.de.treat(fx.de.deseq2(data, "~ group").test(TREATED), 0.5)
    assert_agrees(table[["stat", "p_value", "p_adj"]], expected[["stat", "pvalue", "padj"]], 1e-4)


@pytest.mark.parametrize("function", [fx.de.treat, fx.de.shrink, fx.de.confidence_intervals])
def test_a_table_without_fold_changes_is_refused(function):
    table = fx.de.voom(fx.simulate.counts(200, covariates=1), "~ group + x1").test(np.eye(3)[:, 1:])
    with pytest.raises(fx.InputError, match="no fold changes"):
        function(table)


@pytest.mark.parametrize("filtering", [True, False])
def test_the_filter_follows_the_new_p_values_only_if_it_is_on(filtering):
    fit = fx.de.deseq2(fx.simulate.counts(1500, 10, de_fraction=0.3, seed=1), "~ group")
    table = fit.test(TREATED, independent_filtering=filtering)
    table.attrs["filter_threshold"] = 0.0  # As when the first p-values called for no filtering.
    table["se"] = np.where(table["mean"] < table["mean"].median(), 100, table["se"])
    assert (fx.de.treat(table, 0.3)["status"] == "low_expression").any() == filtering


@pytest.mark.parametrize("function", [fx.de.treat, fx.de.confidence_intervals])
@pytest.mark.parametrize("value", ["1", -1, np.nan])
def test_a_bad_threshold_or_level_is_refused(function, value):
    with pytest.raises(fx.InputError, match="must be a number"):
        function(pd.DataFrame({"log2fc": [1.0], "se": [1.0]}), value)


def test_a_gene_released_from_the_filter_has_its_flag():
    data = fx.simulate.counts(1500, 10, de_fraction=0.3, seed=1)
    counts = data.to_frame()
    counts.iloc[:600] = np.random.default_rng(0).poisson(0.3, (600, 10)).astype(np.int32)
    fit = fx.de.deseq2(fx.Dataset(counts, data.samples), "~ group")
    table = fit.test(TREATED)[::-1]
    one_sided = (counts.T.groupby(data.samples["group"]).sum() == 0).sum() == 1
    hidden = one_sided & (table["status"] == "low_expression")
    assert hidden.sum() > 50
    # No gene passes this threshold, so nothing is gained by filtering.
    released = fx.de.treat(table, 50)
    assert (released["status"][hidden] == "zero_in_one_group").mean() > 0.9
    unfiltered = fit.test(TREATED, independent_filtering=False)["status"][::-1].astype(str)
    kept = released["p_adj"].notna()
    assert released["status"][kept].tolist() == unfiltered[kept].tolist()
