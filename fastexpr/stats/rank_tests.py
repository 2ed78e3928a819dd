"""Wilcoxon's rank-sum and signed-rank tests, and the Kruskal-Wallis test."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtr

from fastexpr import engine
from fastexpr.dataset import DataLike, Dataset, as_dataset
from fastexpr.errors import InputError, require_choice
from fastexpr.stats.distributions import on_threads
from fastexpr.stats.f_tests import replicated_groups
from fastexpr.stats.groups import (
    Alternative,
    Comparison,
    Groups,
    Layout,
    compare,
    side_of,
    warn_if_counts,
)
from fastexpr.stats.multiple_testing import adjust
from fastexpr.stats.t_tests import CONSTANT, TOO_FEW, map_moments
from fastexpr.tables import gene_table
from fastexpr_kernels.bucket_ranks import average_ranks
from fastexpr_kernels.jit import Bools, Floats
from fastexpr_kernels.moments import gather, one_way_squares
from fastexpr_kernels.rank_keys import LONGEST_ROW, rank_keys, rank_sums_of_keys
from fastexpr_kernels.rank_tests import (
    STATISTIC,
    finite_means,
    look_up_tails,
    rank_sums,
    rank_sums_by_counting,
    signed_ranks,
)

# SciPy's limits for exact p-values: the smaller group, the pairs, and the pairs if there are ties.
_EXACT_GROUP, _EXACT_PAIRS, _EXACT_TIED_PAIRS = 8, 50, 13
# The most that exact=True accepts. The rank-sum recurrence loses digits with larger groups.
_MOST_EXACT = 100
# With more samples, sorting is faster than comparing every two.
_MOST_TO_COUNT = 24
_PROBED_GENES, _PROBED_SAMPLES = 3, 512
_map_ranks = partial(engine.map_genes, label="Ranking", min_rows=16)


class _Ranked(NamedTuple):
    """A rank statistic that runs from 0 to ``top``, symmetrically if there is no effect."""

    mean: Floats
    effect: Floats
    stat: Floats
    top: Floats
    variance: Floats
    too_few: Bools
    #: Exact P(statistic <= stat) and P(statistic >= stat), (genes, 2), where they are known.
    tails: Floats


def wilcoxon(
    data: DataLike,
    comparison: Comparison | None = None,
    *,
    pairs: str | None = None,
    against: float | None = None,
    alternative: Alternative = "two-sided",
    exact: bool | None = None,
    continuity: bool | None = None,
) -> pd.DataFrame:
    """Wilcoxon's rank-sum (Mann-Whitney) test or, with ``pairs`` or ``against``, signed-rank test.

    Parameters
    ----------
    data
        Values on any scale, (genes, samples). NaN is left out, gene by gene; infinities are
        ranked; ties share their average rank; differences of zero are dropped.
    comparison, pairs, against, alternative
        As for ``t_test``.
    exact
        By default, as in SciPy, a gene without ties gets an exact p-value if one group has at
        most 8 values or there are at most 50 pairs, and so does any gene with at most 13 pairs.
        The rest get the normal approximation, corrected for ties. True raises the first two
        limits to 100, and False always approximates.
    continuity
        Whether the approximation has a continuity correction. By default, as in SciPy, the
        rank-sum test has one and the signed-rank test does not.

    Returns
    -------
    One row per gene: ``mean``, ``effect`` (the difference of medians, or the median difference),
    ``se`` (NaN), ``stat`` (the numerator's U, or the sum of the positive ranks), ``auc`` (``stat``
    as a share of its maximum: above 0.5 if the numerator ranks higher), ``p_value``, ``p_adj``
    and ``status``. A gene whose values are all equal is not tested.

    Examples
    --------
    >>> data = Dataset([[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]], samples={"group": list("aaabbb")})
    >>> wilcoxon(data, ("group", "b", "a"))[["effect", "stat", "auc", "p_value"]]
       effect  stat  auc  p_value
    0     3.0   9.0  1.0      0.1
    """
    side = side_of(alternative)
    require_choice("exact", exact, (None, True, False))
    data, layout, record = compare(data, comparison, pairs, against)
    if exact and (size := layout.groups.sizes.min()) > _MOST_EXACT:
        raise InputError(
            f"Exact p-values are for up to {_MOST_EXACT} pairs or samples in the smaller group, "
            f"not {size:,}. Leave exact= out: the approximation is close at this size."
        )
    warn_if_counts(data)
    found = (_rank_sum if layout.independent else _signed_rank)(data, layout, exact)
    corrected = layout.independent if continuity is None else continuity
    p_values = _p_values(found, side, 0.5 if corrected else 0.0)
    stat = np.where(np.isnan(p_values), np.nan, found.stat)
    columns = {"mean": found.mean, "effect": found.effect, "se": np.full(len(stat), np.nan)}
    columns |= {"stat": stat, "auc": stat / found.top, "p_value": p_values}
    name = "Wilcoxon rank-sum test" if layout.independent else "Wilcoxon signed-rank test"
    return gene_table(
        data.genes.index,
        columns | {"p_adj": adjust(p_values)},
        {TOO_FEW: found.too_few, CONSTANT: np.isnan(p_values)},
        {"method": name, "alternative": alternative} | record,
    )


def kruskal_wallis(data: DataLike, column: str) -> pd.DataFrame:
    """Test by ranks whether the levels of a sample column differ.

    Parameters
    ----------
    data
        Values on any scale, (genes, samples). NaN is left out, gene by gene, and so is a level
        left without values; infinities are ranked.
    column
        The sample column that names the groups.

    Returns
    -------
    One row per gene: ``mean``, ``effect`` (the share of the ranks' variance that the groups
    explain), ``se`` (NaN), ``stat`` (H, corrected for ties), ``df``, ``p_value`` (chi-squared),
    ``p_adj`` and ``status``.

    Examples
    --------
    >>> data = Dataset([[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]], samples={"group": list("aabbcc")})
    >>> kruskal_wallis(data, "group")[["stat", "df", "p_value"]].round(4)
         stat   df  p_value
    0  4.5714  2.0   0.1017
    """
    data = as_dataset(data)
    groups = replicated_groups(data, column)
    warn_if_counts(data)
    work = partial(_rank_squares, groups)
    mean, counts, n_groups, _, between, within = _map_ranks(work, data.matrix)
    too_few, total = (n_groups < 2) | (counts == n_groups), between + within
    effect = between / np.where(too_few | (total == 0), np.nan, total)
    stat, df = effect * (counts - 1), np.where(too_few, np.nan, n_groups - 1)
    p_values = on_threads(chdtrc, df, stat)
    columns = {"mean": mean, "effect": effect, "se": np.full(len(stat), np.nan), "stat": stat}
    return gene_table(
        data.genes.index,
        columns | {"df": df, "p_value": p_values, "p_adj": adjust(p_values)},
        {TOO_FEW: too_few, CONSTANT: total == 0},
        {"method": "Kruskal-Wallis test", "comparison": f"levels of {column}", "column": column},
    )


def _rank_squares(groups: Groups, span: slice, block: Floats) -> tuple[Floats, ...]:
    means = finite_means(block, block[:0])
    average_ranks(block)
    return means, *one_way_squares(block, groups.order, groups.bounds)


def _rank_sum(data: Dataset, layout: Layout, exact: bool | None) -> _Ranked:
    work = partial(_rank_sum_block, layout.samples)
    # Counting is so quick that smaller tasks would cost more to start than to run.
    walk = map_moments if len(layout.samples.order) <= _MOST_TO_COUNT else _map_ranks
    mean, results = walk(work, data.matrix, label="Ranking")
    m, n, stat, ties, effect = np.ascontiguousarray(results.T)
    total, top, smaller = m + n, m * n, np.minimum(m, n)
    variance = top * ((total * total - 1) * total - ties) / np.maximum(12 * total * (total - 1), 1)
    limit = {None: _EXACT_GROUP, True: _MOST_EXACT, False: 0}[exact]
    tails = np.full((len(stat), 2), np.nan)
    wanted = (ties == 0) & (smaller > 0) & (smaller <= limit)
    _fill_exact(tails, stat, wanted, _rank_sum_chances, smaller, total - smaller)
    return _Ranked(mean, effect, stat, top, variance, smaller == 0, tails)


def _rank_sum_block(groups: Groups, span: slice, block: Floats) -> tuple[Floats, Floats]:
    if len(groups.order) <= _MOST_TO_COUNT:
        return rank_sums_by_counting(block, groups.order, len(groups[0]))
    # Keys cannot settle gaps or many ties, and a few genes show whether those are the rule.
    probe = np.sort(block[:: len(block) // _PROBED_GENES + 1, :_PROBED_SAMPLES])
    if len(groups.order) > LONGEST_ROW or not (probe[:, 1:] > probe[:, :-1]).all(axis=1).any():
        return _rank_sums_by_sorting(groups, block)
    means, results = _rank_sums_by_keys(groups, block)
    if len(rest := np.flatnonzero(np.isnan(results[:, STATISTIC]))):
        means[rest], results[rest] = _rank_sums_by_sorting(groups, block[rest])
    return means, results


def _rank_sums_by_keys(groups: Groups, block: Floats) -> tuple[Floats, Floats]:
    members = groups[0]
    if len(groups.order) < block.shape[1]:
        block, members = gather(block, groups.order), np.arange(len(members))
    is_first = np.zeros(block.shape[1], np.int32)
    is_first[members] = 1
    means, scales, keys = rank_keys(block, is_first)
    keys.sort()
    return means, rank_sums_of_keys(block, is_first, scales, keys)


def _rank_sums_by_sorting(groups: Groups, block: Floats) -> tuple[Floats, Floats]:
    first, second = gather(block, groups[0]), gather(block, groups[1])
    first.sort()
    second.sort()
    return finite_means(first, second), rank_sums(first, second)


def _signed_rank(data: Dataset, layout: Layout, exact: bool | None) -> _Ranked:
    work = partial(_signed_rank_block, layout, 0 if exact is False else _EXACT_TIED_PAIRS)
    mean, results, tails = _map_ranks(work, data.matrix)
    n, zeros, stat, ties, effect = np.ascontiguousarray(results.T)
    top = n * (n + 1) / 2
    limit = {None: _EXACT_PAIRS, True: _MOST_EXACT, False: 0}[exact]
    wanted = (ties == 0) & (zeros == 0) & (n > 0) & (n <= limit)
    _fill_exact(tails, stat, wanted, _signed_rank_chances, n, n)
    variance = top * (2 * n + 1) / 12 - ties / 48
    return _Ranked(mean, effect, stat, top, variance, n + zeros == 0, tails)


def _signed_rank_block(
    layout: Layout, most_exact: int, span: slice, block: Floats
) -> tuple[Floats, Floats, Floats]:
    differences, means = layout.values(block)
    if means is None:
        means = finite_means(differences, differences[:0]) + (layout.against or 0.0)
    differences.sort()
    return means, *signed_ranks(differences, most_exact)


def _p_values(found: _Ranked, side: float, correction: float) -> Floats:
    lower, upper = found.tails.T
    p_values = 2 * np.minimum(lower, upper) if side == 0 else (upper if side > 0 else lower).copy()
    testable = found.variance > 0
    rest = np.flatnonzero(np.isnan(p_values) & testable)
    excess = (found.stat - found.top / 2)[rest]
    z = ((side * excess if side else np.abs(excess)) - correction) / np.sqrt(found.variance[rest])
    p_values[rest] = ndtr(-z) * (1 if side else 2)
    return np.where(testable, np.minimum(p_values, 1.0), np.nan)


def _fill_exact(
    tails: Floats,
    stat: Floats,
    wanted: Bools,
    chances: Callable[[int, int], Floats],
    m: Floats,
    n: Floats,
) -> None:
    """Look the wanted genes up in the null distribution for their sizes, using up ``wanted``."""
    # Each round serves every gene of the same sizes as the first that is still wanted.
    while wanted.any():
        gene = int(wanted.argmax())
        cumulative = np.cumsum(chances(int(n[gene]), int(m[gene])))
        look_up_tails(cumulative, stat, m, n, gene, wanted, tails)


def _rank_sum_chances(larger: int, smaller: int) -> Floats:
    """The distribution of U: the coefficients of a Gaussian binomial, one factor at a time."""
    chances = np.ones(1)
    for i in range(1, smaller + 1):
        top = i * larger
        half = np.zeros((top // 2 // i + 1) * i)
        half[: len(chances)] = chances[: len(half)]
        half[larger + i :] -= half[: max(len(half) - larger - i, 0)].copy()
        half = np.cumsum(half.reshape(-1, i), axis=0).ravel() * (i / (larger + i))
        # The upper half would come from cancelling sums, so mirror the lower one.
        chances = np.concatenate([half[: top // 2 + 1], half[: (top + 1) // 2][::-1]])
    return chances


def _signed_rank_chances(n: int, _: int) -> Floats:
    chances = np.zeros(n * (n + 1) // 2 + 1)
    chances[0] = 0.5**n
    for rank in range(1, n + 1):
        chances[rank:] += chances[:-rank].copy()
    return chances
