import math

import numpy as np
import pytest
from scipy import stats

import fastexpr as fx
from tests.stats.cases import AB, factorial, rows, split, two_groups
from tests.support import assert_agrees

NAN, INF = np.nan, np.inf
ALTERNATIVES = ["two-sided", "greater", "less"]


def by_gene(test, *groups, **options):
    """SciPy chooses its method once for a whole matrix, so it gets one gene at a time."""
    results = [
        test(*(x[~np.isnan(x)] for x in gene), **options) for gene in zip(*groups, strict=True)
    ]
    return np.array(results).T


@pytest.mark.parametrize("alternative", ALTERNATIVES)
@pytest.mark.parametrize("sizes", [(1, 5), (4, 4), (8, 31), (10, 9), (70, 45)])
@pytest.mark.parametrize("options", [{}, {"decimals": 1}, {"missing": 0.05, "decimals": 2}])
def test_rank_sum_matches_scipy(sizes, options, alternative):
    data = two_groups(*sizes, 15, **options)
    data = data.select(genes=~np.isnan(split(data)[0]).all(axis=1))
    first, second = split(data)
    table = fx.stats.wilcoxon(data, AB, alternative=alternative)
    stat, p_values = by_gene(stats.mannwhitneyu, first, second, alternative=alternative)
    assert table["stat"].tolist() == stat.tolist()
    np.testing.assert_allclose(table["p_value"], p_values, rtol=1e-11)
    assert_agrees(table["effect"], np.nanmedian(first, 1) - np.nanmedian(second, 1), 1e-14)
    assert_agrees(table["mean"], np.nanmean(data.to_numpy(), axis=1), 1e-13)


@pytest.mark.parametrize("alternative", ALTERNATIVES)
@pytest.mark.parametrize("n", [6, 16, 50, 51])
@pytest.mark.parametrize("options", [{}, {"decimals": 1}, {"missing": 0.02}])
def test_signed_rank_matches_scipy(n, options, alternative):
    data = two_groups(n, n, 8, **options)
    differences = np.subtract(*split(data))
    table = fx.stats.wilcoxon(data, AB, pairs="pair", alternative=alternative)
    _, p_values = by_gene(stats.wilcoxon, differences, alternative=alternative)
    np.testing.assert_allclose(table["p_value"], p_values, rtol=1e-10, atol=1e-15)
    stat, _ = by_gene(stats.wilcoxon, differences, alternative="greater", method="asymptotic")
    assert table["stat"].tolist() == stat.tolist()
    assert_agrees(table["effect"], np.nanmedian(differences, axis=1), 1e-14)
    one_sample = fx.stats.wilcoxon(differences, against=0, alternative=alternative)
    assert_agrees(one_sample["p_value"], table["p_value"], 0)


def test_methods_can_be_chosen():
    data = two_groups(12, 12, 10)
    first, second = split(data)
    exact = stats.mannwhitneyu(first, second, axis=1, method="exact")
    assert_agrees(fx.stats.wilcoxon(data, AB, exact=True)["p_value"], exact.pvalue, 1e-13)
    plain = fx.stats.wilcoxon(data, AB, exact=False, continuity=False)
    assert_agrees(plain["p_value"], stats.ranksums(first, second, axis=1).pvalue, 1e-13)
    corrected = fx.stats.wilcoxon(data, AB, pairs="pair", exact=False, continuity=True)
    expected = stats.wilcoxon(first, second, axis=1, method="asymptotic", correction=True)
    assert_agrees(corrected["p_value"], expected.pvalue, 1e-13)
    with pytest.raises(fx.InputError, match="up to 100"):
        fx.stats.wilcoxon(two_groups(101, 101), AB, exact=True)


@pytest.mark.parametrize(("m", "n"), [(100, 100), (100, 130), (8, 2000)])
def test_largest_exact_tests_match_integer_arithmetic(m, n):
    ways = [1] + [0] * (m * n)
    for i in range(1, m + 1):
        ways[n + i :] = [a - b for a, b in zip(ways[n + i :], ways, strict=False)]
        for u in range(i, len(ways)):
            ways[u] += ways[u - i]
    data = two_groups(m, n, 30)
    table = fx.stats.wilcoxon(data, AB, exact=True, alternative="less")
    expected = [sum(ways[: int(u) + 1]) / math.comb(m + n, m) for u in table["stat"]]
    np.testing.assert_allclose(table["p_value"], expected, rtol=1e-10)


def test_infinities_are_ranked_and_untestable_genes_say_why():
    data = rows([-INF, -INF, 1, 2, INF, NAN], [0.1] * 6, [NAN, NAN, NAN, 1, 2, 3], [NAN] * 6)
    table, several = fx.stats.wilcoxon(data, AB), fx.stats.kruskal_wallis(data, "group")
    assert table["p_value"].iloc[0] == pytest.approx(stats.mannwhitneyu([0, 0, 1], [2, 3])[1])
    assert several["p_value"].iloc[0] == pytest.approx(stats.kruskal([0, 0, 1], [2, 3])[1])
    for found in (table, several):
        assert found["status"].tolist() == ["ok", "constant", "too few values", "too few values"]
        assert found["p_value"].iloc[1:].isna().all()
    signed = fx.stats.wilcoxon(data, against=0.1)
    assert signed["status"].tolist() == ["ok", "constant", "ok", "too few values"]


@pytest.mark.parametrize("decimals", [0, 8])
def test_kruskal_wallis_matches_scipy(decimals):
    data = factorial()
    data = fx.Dataset(data.to_numpy().round(decimals), data.samples)
    table = fx.stats.kruskal_wallis(data, "a")
    present = lambda *groups: stats.kruskal(*(x for x in groups if len(x)))  # noqa: E731
    stat, p_values = by_gene(present, *split(data, "a", "xyz"))
    assert_agrees(table["stat"], stat, 1e-12)
    assert_agrees(table["p_value"], p_values, 1e-12)


@pytest.mark.parametrize("sizes", [(13, 14), (200, 131), (33_000, 32_536), (33_000, 32_537)])
def test_rank_sum_tells_ties_from_values_that_differ_in_the_last_bit(sizes):
    n_genes, rng = (200 if sum(sizes) < 1000 else 6), np.random.default_rng(1)
    data = two_groups(*sizes, n_genes)
    values = np.sort(data.to_numpy())
    for gene, row in enumerate(values[1:]):
        # Most are near the median, and some make runs of three.
        for place in len(row) // 2 + rng.integers(-12, 12, gene % 11):
            row[place + 1] = rng.choice([row[place], np.nextafter(row[place], INF)])
    data = fx.Dataset(rng.permuted(values, axis=1), data.samples[["group"]], scale="log2")
    first, second = split(data)
    table = fx.stats.wilcoxon(data, AB)
    stat, p_values = stats.mannwhitneyu(first, second, axis=1)
    assert table["stat"].tolist() == stat.tolist()
    np.testing.assert_allclose(table["p_value"], p_values, rtol=1e-12)
    assert table["effect"].tolist() == (np.median(first, 1) - np.median(second, 1)).tolist()


def test_rank_sum_of_many_samples_takes_odd_genes_and_skips_other_levels():
    rng = np.random.default_rng(2)
    values, labels = rng.normal(size=(9, 90)), "abc" * 30
    values[1, 0], values[2, 4], values[3, 7], values[4, 3:5] = NAN, INF, 1e300, (1e308, -1e308)
    values[5] *= 1e-305
    values[6, ::2], values[7, 2] = 0, NAN
    data = rows(*values, labels=labels)
    first, second = split(data)
    table = fx.stats.wilcoxon(data, AB)
    stat, p_values = by_gene(stats.mannwhitneyu, first, second)
    assert table["stat"].tolist() == stat.tolist()
    np.testing.assert_allclose(table["p_value"], p_values, rtol=1e-12)
    assert_agrees(table["effect"], np.nanmedian(first, 1) - np.nanmedian(second, 1), 1e-14)
    assert_agrees(table["mean"].iloc[7], np.mean([first[7], second[7]]), 1e-14)
