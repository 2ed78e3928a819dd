import numpy as np
import pytest
from scipy import stats

from fastexpr_kernels.nb_tail import half_deviance, log_mid_tails


def scipy_tails(counts, means, sizes, sides):
    law = stats.nbinom(sizes, sizes / (sizes + means))
    return np.where(sides < 0, law.cdf(counts - 1), law.sf(counts)) + law.pmf(counts) / 2


@pytest.mark.parametrize("distance", [0.01, 1, 5, 20])
def test_tails_match_scipy(distance):
    rng = np.random.default_rng(0)
    means, sizes = 10 ** rng.uniform(-2, 6, 5000), 10 ** rng.uniform(-2, 4.5, 5000)
    shifts = distance * rng.normal(size=5000) * np.sqrt(1 / means + 1 / sizes)
    counts = np.rint(means * np.exp(shifts.clip(-12, 5)))
    logs, sides = log_mid_tails(counts, means, sizes)
    expected = scipy_tails(counts, means, sizes, sides)
    held = expected > 1e-250
    assert held.mean() > 0.7
    np.testing.assert_allclose(np.exp(logs[held]), expected[held], rtol=1e-7)
    assert (logs[~held] < np.log(1e-249)).all()


def test_small_counts_match_scipy():
    grid = np.meshgrid(np.arange(20.0), [1e-3, 0.5, 3, 12, 80], [0.05, 1, 2, 7.5, 8, 300])
    counts, means, sizes = (values.ravel() for values in grid)
    chance = sizes / (sizes + means)
    means = sizes * (1 - chance) / chance  # The means that SciPy's rounded parameter stands for.
    logs, sides = log_mid_tails(counts, means, sizes)
    np.testing.assert_allclose(np.exp(logs), scipy_tails(counts, means, sizes, sides), rtol=1e-10)


def test_tails_beyond_floating_point_match_the_geometric_distribution():
    counts, means = np.array([1e5, 1e9, 1e15]), np.array([10.0, 3.0, 1e6])
    logs, sides = log_mid_tails(counts, means, np.ones(3))
    expected = -counts * np.log1p(1 / means) + np.log1p(-0.5 / (1 + means))
    np.testing.assert_allclose(logs, expected, rtol=1e-10)
    assert (sides == 1).all()


@pytest.mark.parametrize("count", [0.0, 1.0, 40.0, 5000.0])
def test_half_deviance_is_the_rise_of_the_log_likelihood(count):
    at_count, at_mean = stats.nbinom.logpmf(count, 7, 7 / (7 + np.array([count, 33.0])))
    assert half_deviance(count, 33.0, 7.0) == pytest.approx(at_count - at_mean)
