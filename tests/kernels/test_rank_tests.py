import numpy as np
import pytest
from scipy.stats import mannwhitneyu

from fastexpr_kernels.rank_tests import (
    STATISTIC,
    TIES,
    finite_means,
    rank_sums,
    rank_sums_by_counting,
)


@pytest.mark.parametrize(("m", "n"), [(1, 1), (2, 5), (4, 4), (13, 10)])
def test_counting_and_sorting_agree_on_awkward_values(m, n):
    rng = np.random.default_rng(0)
    block = rng.choice([np.nan, -np.inf, np.inf, -0.0, 0.0, 1.0, 2.5, 4.0, 7.0], (300, m + n))
    order = rng.permutation(m + n)
    first, second = (np.sort(block[:, part].copy()) for part in np.split(order, [m]))
    means, results = rank_sums_by_counting(block, order, m)
    np.testing.assert_array_equal(results, rank_sums(first, second))
    np.testing.assert_array_equal(means, finite_means(first, second))


@pytest.mark.parametrize(("m", "n"), [(1, 30), (7, 9), (8, 16), (17, 8), (41, 67)])
def test_groups_without_repeats_of_their_own_match_scipy(m, n):
    rng = np.random.default_rng(0)
    first = rng.normal(rng.normal(0, 2, (200, 1)), 1, (200, m))
    second = rng.normal(size=(200, n))
    first[:5, 0], second[5:10, 0] = np.inf, -np.inf
    first[100:, 0] = second[100:, 0]
    results = rank_sums(np.sort(first), np.sort(second))
    expected = mannwhitneyu(first, second, axis=1, method="asymptotic").statistic
    np.testing.assert_array_equal(results[:, STATISTIC], expected)
    assert results[:, TIES].tolist() == [0] * 100 + [2**3 - 2] * 100
