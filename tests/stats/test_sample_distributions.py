import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import fastexpr as fx
from fastexpr_kernels.histograms import grid_counts


@pytest.fixture
def values():
    values = np.random.default_rng(0).normal(8, 1, (3000, 5)).round(2)
    values[:3, 0] = np.nan, np.inf, -np.inf
    return values


def finite(values):
    return [column[np.isfinite(column)] for column in values.T]


def test_quantiles_and_histograms_are_numpys_in_memory_and_on_disk(values, tmp_path):
    fx.Dataset(values).write(tmp_path / "data.zarr")
    shares, edges = [0, 0.123, 0.5, 1], [6, 7.5, 8, 9]
    for data in (values, fx.read(tmp_path / "data.zarr")):
        quantiles = [np.quantile(column, shares) for column in finite(values)]
        assert_allclose(fx.stats.sample_quantiles(data, shares), quantiles)
        counts = [np.histogram(column, edges)[0] for column in finite(values)]
        assert_allclose(fx.stats.sample_histograms(data, edges), counts)


@pytest.mark.parametrize("log", [False, True])
def test_densities_are_close_to_scipys(values, log):
    unlogged = np.where(np.isfinite(values), 2**values - 1, values)
    table = fx.stats.sample_densities(unlogged if log else values, log=log)
    expected = [stats.gaussian_kde(c, 0.9 * 3000**-0.2)(table.columns) for c in finite(values)]
    assert_allclose(table, expected, atol=0.006)


@pytest.mark.parametrize("log", [False, True])
def test_the_grid_counts_only_finite_values_within_it(log):
    values = np.array([np.nan, np.inf, -np.inf, -5, 0.5, 2.5, 2.6, 2000])
    assert grid_counts(values[None], log, 0.0, 1.0, 1000)[0, :3].tolist() == (
        [1, 2, 0] if log else [1, 0, 2]
    )
    assert grid_counts(values[None], log, -2000.0, 1.0, 3500).sum() == 4


def test_constant_and_empty_samples():
    table = fx.stats.sample_densities([[5.0, np.nan]] * 10)
    assert np.trapezoid(table.iloc[0], table.columns) == pytest.approx(1, abs=0.01)
    assert table.iloc[1].isna().all()


def test_bad_arguments_are_refused(values):
    with pytest.raises(fx.InputError, match="from 0 to 1"):
        fx.stats.sample_quantiles(values, [50])
    with pytest.raises(fx.InputError, match="increasing"):
        fx.stats.sample_histograms(values, 10)
    with pytest.raises(fx.InputError, match="no log2"):
        fx.stats.sample_densities(-values, log=True)
