"""Count models, when one level of a factor has a much larger dispersion than the others."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import fastexpr as fx

METHODS = {"deseq2": fx.de.deseq2, "ql": fx.de.edger, "lrt": partial(fx.de.edger, test="lrt")}
each_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)


def null_counts(size, times, n_genes=2000):
    """Equal means, with ``times`` the dispersion in level a."""
    rng, tissue = np.random.default_rng(0), np.repeat(list("abcd"), size)
    means = np.exp(rng.normal(5, 1.5, (n_genes, 1)))
    dispersions = rng.lognormal(-3.5, 0.5, (n_genes, 1)) * np.where(tissue == "a", times, 1)
    counts = rng.poisson(means * rng.gamma(1 / dispersions, dispersions))
    return fx.Dataset(counts, pd.DataFrame({"tissue": tissue}))


def error_rate(table):
    return (table["p_value"].dropna() < 0.05).mean()


@each_method
@pytest.mark.parametrize(("size", "times"), [(4, 1), (4, 9), (30, 9)])
def test_against_the_rest_keeps_its_error_rate(method, size, times):
    data = null_counts(size, times)
    fit = method(data, "~ tissue", offsets=np.zeros(data.shape))
    for _, table in fit.against_rest("tissue"):
        assert table.attrs["variance"] == "each level"
        assert 0.03 < error_rate(table) < 0.075
    assert (error_rate(fit.test([0, 1, 1, 1])) > 0.15) == (times > 1)


@each_method
def test_two_noisy_levels_get_the_pooled_answer_and_a_warning(method):
    fit = method(null_counts(6, 9), "~ tissue")
    fit.test(("tissue", "c", "b"))
    with pytest.warns(fx.FastexprWarning, match=r"'tissue: b vs a' are too small.*data\.select"):
        table = fit.test(("tissue", "b", "a"))
    np.testing.assert_allclose(
        table["p_value"], fit.test([0, 1, 0, 0])["p_value"].mask(table["p_value"].isna())
    )


@each_method
def test_markers_are_found_beside_a_single_sample_and_levels_without_reads(method):
    data = null_counts(5, 1, 300).select(samples=np.arange(16))
    counts = data.to_numpy().copy()
    counts[:10, :5] += 500
    counts[:10, 5:] = 0
    _, table = next(method(fx.Dataset(counts, data.samples), "~ tissue").against_rest("tissue"))
    assert (table["p_adj"].iloc[:10] < 0.01).all()
