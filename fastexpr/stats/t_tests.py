"""One-sample, paired, Student and Welch t-tests."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from fastexpr import engine
from fastexpr.dataset import DataLike, Dataset
from fastexpr.stats.distributions import t_two_sided
from fastexpr.stats.groups import (
    Alternative,
    Comparison,
    Groups,
    Layout,
    compare,
    require_replicates,
    side_of,
    warn_if_counts,
)
from fastexpr.stats.multiple_testing import adjust
from fastexpr.tables import gene_table
from fastexpr_kernels.jit import Bools, Floats
from fastexpr_kernels.moments import mean_differences

TOO_FEW = "too few values"
CONSTANT = "constant"
NO_VARIANCE = "no residual variance"
#: Values that differ by this share of their size count as equal.
ROUNDING = 2 * np.finfo(np.float64).eps

#: A pass that does so little per value that only large blocks hide the cost of fetching them.
map_moments = partial(engine.map_genes, block_cells=2**18, min_rows=64, light=True)


class Estimates(NamedTuple):
    """A difference of means per gene. What the gene has too few values for is NaN."""

    mean: Floats
    effect: Floats
    se: Floats
    df: Floats

    @property
    def problems(self) -> dict[str, Bools]:
        """The genes without an effect and standard error, or with both zero."""
        return {TOO_FEW: np.isnan(self.se), CONSTANT: (self.se == 0) & (self.effect == 0)}


def t_test(
    data: DataLike,
    comparison: Comparison | None = None,
    *,
    pairs: str | None = None,
    against: float | None = None,
    equal_variance: bool = False,
    alternative: Alternative = "two-sided",
) -> pd.DataFrame:
    """Compare means gene by gene, by default with Welch's t-test.

    Parameters
    ----------
    data
        Values on any scale, (genes, samples). NaN and infinities are left out, gene by gene.
    comparison
        (column, numerator, denominator). Samples of other levels are not used.
    pairs
        For a paired test: the sample column, such as the patient, that matches the samples.
    against
        For a one-sample test, in place of ``comparison``: the value to test the mean against.
    equal_variance
        Pool the two variances, as Student's test does.
    alternative
        ``"two-sided"``, or whether the numerator is ``"greater"`` or ``"less"``.

    Returns
    -------
    One row per gene: ``mean``, ``effect`` (the difference of means), ``se``, ``stat``, ``df``,
    ``p_value``, ``p_adj`` (Benjamini-Hochberg) and ``status``. A gene with too few values or no
    variance within its groups is not tested.

    Examples
    --------
    >>> data = Dataset([[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]], samples={"group": list("aaabbb")})
    >>> t_test(data, ("group", "b", "a"))[["effect", "stat", "p_value"]].round(4)
       effect    stat  p_value
    0     3.0  3.6742   0.0213
    """
    side = side_of(alternative)
    data, layout, record = compare(data, comparison, pairs, against)
    require_replicates(layout, record, in_each=not equal_variance)
    warn_if_counts(data)
    found = estimate(data, layout, equal_variance)
    stat = found.effect / np.where(found.se > 0, found.se, np.nan)
    p_values = t_two_sided(stat, found.df)
    if side:
        p_values = np.where(side * stat > 0, p_values / 2, 1 - p_values / 2)
    columns = {"mean": found.mean, "effect": found.effect, "se": found.se, "stat": stat}
    columns |= {"df": found.df, "p_value": p_values, "p_adj": adjust(p_values)}
    method = {
        "method": f"{statistic_name(layout, equal_variance)}-test",
        "alternative": alternative,
    }
    status = found.problems | {NO_VARIANCE: found.se == 0}
    return gene_table(data.genes.index, columns, status, method | record)


def statistic_name(layout: Layout, equal_variance: bool) -> str:
    """What the t statistic of this layout is called."""
    if layout.independent:
        return "Student t" if equal_variance else "Welch t"
    return "paired t" if layout.paired else "one-sample t"


def estimate(data: Dataset, layout: Layout, equal_variance: bool) -> Estimates:
    """Each gene's effect with its standard error, in one pass."""
    work = partial(_estimate_block, layout, layout.groups, equal_variance)
    return map_moments(work, data.matrix, label="Comparing means")


def _estimate_block(
    layout: Layout, groups: Groups, equal_variance: bool, span: slice, block: Floats
) -> Estimates:
    values, pair_means = layout.values(block)
    mean, effect, se, df = mean_differences(values, groups.order, groups.bounds, equal_variance)
    if pair_means is not None:
        mean = pair_means
    elif layout.against:
        mean += layout.against
    # A standard deviation within the values' last bits is rounding, which must not be tested.
    rounding = ROUNDING * (np.abs(mean) + np.abs(effect))
    if (flat := se * np.sqrt(df) <= rounding).any():
        se[flat] = 0.0
        effect[flat & (np.abs(effect) <= 2 * rounding)] = 0.0
    return Estimates(mean, effect, se, df)
