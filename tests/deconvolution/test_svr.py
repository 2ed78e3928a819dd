from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fastexpr as fx
from tests.deconvolution import cases
from tests.deconvolution.libsvm import with_libsvm
from tests.support import assert_agrees

svr = fx.deconvolution.svr


def test_agrees_with_e1071():
    expected = pd.read_csv(Path(__file__).parent / "reference/svr.csv", index_col=0)
    result = svr(*cases.mixtures())
    assert_agrees(result.fractions.join(result.samples)[expected.columns], expected, 1e-4)
    assert result.samples["nu"].nunique() > 1


@pytest.mark.parametrize(
    ("n_genes", "n_types", "noise"), [(547, 22, 0.3), (100, 5, 0), (64, 3, 1.5), (7, 4, 0.2)]
)
def test_agrees_with_scikit_learn(n_genes, n_types, noise):
    inputs = cases.mixtures(n_genes, n_types, 1 if n_genes > 500 else 4, noise=noise)
    assert_agrees(svr(*inputs).fractions, with_libsvm(*inputs, tolerance=1e-6), 2e-3)


def test_units_order_threads_and_a_store_change_nothing(tmp_path):
    mixtures, signature = cases.mixtures(n_samples=200)
    expected = svr(mixtures, signature, permutations=40)
    with fx.configure(threads=3, memory="1MiB"):
        fx.Dataset(mixtures * np.arange(1, 201)).write(tmp_path / "x.zarr")
        result = svr(fx.read(tmp_path / "x.zarr"), 7 * signature.iloc[::-1, ::-1], permutations=40)
    assert_agrees(result.fractions[signature.columns], expected.fractions, 1e-6)
    assert_agrees(result.samples["p_value"], expected.samples["p_value"], 0)


def test_gaps_and_samples_without_a_signal():
    mixtures, signature = cases.mixtures()
    mixtures.iloc[:30, 0], mixtures["s1"], mixtures["s2"] = np.nan, 0.0, 100.1
    with pytest.warns(fx.FastexprWarning) as caught:
        result = svr(mixtures, signature, permutations=19)
    assert "'s0' has no p-value" in str(caught[-1].message)
    assert_agrees(result.fractions[:1], svr(mixtures["s0"][30:], signature[30:]).fractions, 1e-6)
    assert result.fractions[1:3].isna().all(axis=None)
    assert result.samples["p_value"].isna().tolist() == [True] * 3 + [False] * 9


def test_p_values_are_uniform_without_a_signal_and_least_with_one():
    mixtures, signature = cases.mixtures(60, 5, 303)
    values = mixtures.to_numpy(copy=True)
    values[:, 3:] = np.random.default_rng(5).permuted(values[:, 3:], axis=0)
    p_values = svr(values, signature, permutations=1999).samples["p_value"]
    assert p_values[:3].max() <= 0.002
    assert p_values.min() >= 1 / 2000
    assert stats.kstest(p_values[3:], "uniform").pvalue > 0.01


@pytest.mark.filterwarnings("ignore:Sample.*no cell type fits")
def test_a_few_samples_with_heavy_tails_are_not_flattered_by_the_others_null():
    rng, signature = np.random.default_rng(0), cases.mixtures(60, 5)[1].to_numpy()
    spreads = np.repeat([0.2, 3], [4000, 500])
    result = svr(rng.lognormal(8, spreads, (60, 4500)), signature, permutations=1999)
    # One null for all would reject about 6% of them.
    assert (result.samples["p_value"][spreads == 3] <= 0.01).mean() < 0.025


def test_quantile_normalisation_uses_all_genes_and_is_off_by_default():
    mixtures, signature = cases.mixtures(300)
    signature = signature[::3]
    result = svr(mixtures, signature, quantile_normalize=True).fractions
    assert_agrees(result, svr(fx.normalize.quantile(mixtures), signature).fractions, 1e-6)
    assert (result - svr(mixtures, signature).fractions).abs().max(axis=None) > 1e-3
    with pytest.warns(fx.FastexprWarning, match="'s0' has NaN fractions: no expression"):
        svr(mixtures.assign(s0=0.0), signature, quantile_normalize=True)
