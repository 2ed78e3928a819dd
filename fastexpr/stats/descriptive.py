"""Summaries by group, and fold changes."""

from functools import partial
from typing import Literal

import numpy as np
import pandas as pd

from fastexpr.dataset import DataLike, Dataset, as_dataset
from fastexpr.errors import InputError, require_choice
from fastexpr.limits import require_at_least, require_whole
from fastexpr.stats.groups import Comparison, Groups, by_levels, compare
from fastexpr.stats.t_tests import TOO_FEW, map_moments
from fastexpr.tables import gene_table
from fastexpr_kernels.jit import Floats
from fastexpr_kernels.moments import group_moments

_FEWEST_NEIGHBOURS, _MOST_NEIGHBOURS = 10, 10**9
_STATISTICS = ["n", "mean", "sd", "sem", "cv"]


def describe(data: DataLike, by: str | None = None) -> pd.DataFrame:
    """Count, mean, standard deviation, standard error and coefficient of variation of each gene.

    Parameters
    ----------
    data
        Values on any scale, (genes, samples). NaN and infinities are left out, gene by gene.
    by
        A sample column, whose levels are summarised separately.

    Returns
    -------
    One row per gene: ``n``, ``mean``, ``sd`` (with n - 1), ``sem`` and ``cv``, which is
    ``sd / mean`` on the scale given, and NaN for a mean of zero. With ``by``, the columns are
    (statistic, level), so ``table["mean"]`` is genes x levels.

    Examples
    --------
    >>> data = Dataset([[1.0, 2.0, 3.0, 4.0, 6.0, 8.0]], samples={"group": list("aaabbb")})
    >>> describe(data, "group")["sd"]
    group    a    b
    0      1.0  2.0
    """
    data = as_dataset(data)
    groups, columns = Groups.of(np.arange(data.shape[1])), pd.Index(_STATISTICS)
    if by is not None:
        groups, levels = by_levels(data, by)
        codes = np.indices((len(columns), len(levels))).reshape(2, -1).tolist()
        columns = pd.MultiIndex([_STATISTICS, levels.tolist()], codes, names=[None, by])
    counts, means, sds = _summarise(data, groups)
    rest = np.vstack([means, sds, sds / np.sqrt(counts), sds / np.where(means == 0, np.nan, means)])
    parts = (pd.DataFrame(values.T, copy=False) for values in (counts.astype(np.int64), rest))
    table = pd.concat(parts, axis=1)
    table.index, table.columns = data.genes.index.view(), columns
    return table


def fold_change(
    data: DataLike,
    comparison: Comparison,
    *,
    cutoff: float = 2.0,
    method: Literal["fixed", "intensity"] = "fixed",
    window: int = 501,
    pseudocount: float = 0.0,
) -> pd.DataFrame:
    """The fold change of each gene, and whether it reaches a cut-off in either direction.

    Parameters
    ----------
    data
        Normalised values, (genes, samples). On a linear scale the fold change is the ratio of the
        means, and on the log2 scale two to the power of their difference. Raw counts and values
        of unknown scale are refused. NaN and infinities are left out, gene by gene.
    comparison
        (column, numerator, denominator).
    cutoff
        A fold change for the ``"fixed"`` method, a number of standard deviations for the other.
    method
        ``"intensity"`` judges each log ratio by the mean and standard deviation of those of the
        ``window`` genes nearest in intensity, because weak signals scatter more.
    pseudocount
        Added to both means of linear values, to tame ratios of values near zero.

    Returns
    -------
    One row per gene: ``mean``, ``effect`` (the log2 fold change), its ``se``, ``fold_change``,
    the ``lower`` and ``upper`` cut-offs for ``effect``, ``changed`` and ``status``.

    Examples
    --------
    >>> values = [[10.0, 14.0, 44.0, 52.0], [8.0, 12.0, 14.0, 16.0]]
    >>> data = Dataset(values, samples={"group": list("aabb")}, scale="linear")
    >>> fold_change(data, ("group", "b", "a"))[["fold_change", "changed"]]
       fold_change  changed
    0          4.0     True
    1          1.5    False
    """
    require_choice("method", method, ("fixed", "intensity"))
    require_at_least("cutoff", cutoff, 1 if method == "fixed" else 0)
    require_at_least("pseudocount", pseudocount, 0)
    require_whole("window", window, _FEWEST_NEIGHBOURS, _MOST_NEIGHBOURS)
    data, layout, record = compare(data, comparison)
    _require_ratio_scale(data, pseudocount)
    counts, means, sds = _summarise(data, layout.samples)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        mean = np.where(counts > 0, counts * means, 0).sum(axis=0) / counts.sum(axis=0)
        logs, errors = means, sds / np.sqrt(counts)
        effect = means[0] - means[1]
        if data.scale == "linear":
            means = means + pseudocount
            logs, errors = np.log2(means), errors / (np.log(2) * means)
            # The log of the ratio, so that an exact doubling reaches a cut-off of two.
            effect = np.where((means < 0).any(axis=0), np.nan, np.log2(means[0] / means[1]))
        ratio, se = np.exp2(effect), np.sqrt(np.square(errors).sum(axis=0))
        intensity = logs.mean(axis=0)
    if method == "fixed":
        centre, reach = np.zeros(len(effect)), np.log2(cutoff)
    else:
        centre, spread = _local_scatter(effect, intensity, window)
        reach = cutoff * spread
    columns = {
        "mean": mean,
        "effect": effect,
        "se": np.where(np.isfinite(effect), se, np.nan),
        "fold_change": ratio,
        "lower": centre - reach,
        "upper": centre + reach,
        "changed": (np.abs(effect - centre) >= reach * (1 - 1e-12)) & (effect != centre),
    }
    status = {
        TOO_FEW: (counts == 0).any(axis=0),
        "mean not positive": np.isnan(effect),
        "zero in one group": np.isinf(effect),
    }
    record = {
        "method": f"fold change, {method} cut-off",
        "cutoff": cutoff,
        "scale": data.scale,
    } | record
    return gene_table(data.genes.index, columns, status, record)


def _require_ratio_scale(data: Dataset, pseudocount: float) -> None:
    if data.scale == "counts":
        raise InputError(
            "Fold changes of raw counts mostly show sequencing depth. Use fx.normalize.cpm(data) "
            "first or, if these values are normalised, fx.Dataset(data, scale='linear')."
        )
    if data.scale == "unknown":
        raise InputError(
            "A fold change is a ratio of linear values but a difference of log values, and the "
            "scale of these is unknown. Use fx.Dataset(data, scale='linear') or scale='log2'."
        )
    if data.scale == "log2" and pseudocount:
        raise InputError("A pseudocount is for linear values, but these are log2 values.")


def _summarise(data: Dataset, groups: Groups) -> tuple[Floats, Floats, Floats]:
    """Counts, means and standard deviations, each (groups, genes)."""
    work = partial(_moments, groups)
    origins, moments = map_moments(work, data.matrix, label="Summarising")
    counts, means, squares = np.ascontiguousarray(moments.T)
    means = np.where(counts > 0, origins + means, np.nan)
    return counts, means, np.sqrt(squares / np.where(counts > 1, counts - 1, np.nan))


def _moments(groups: Groups, span: slice, block: Floats) -> tuple[Floats, Floats]:
    return group_moments(block, groups.order, groups.bounds)


def _local_scatter(effect: Floats, intensity: Floats, window: int) -> tuple[Floats, Floats]:
    """The mean and standard deviation of the effects of each gene's neighbours in intensity."""
    usable = np.flatnonzero(np.isfinite(effect))
    if len(usable) < _FEWEST_NEIGHBOURS:
        raise InputError(
            f"An intensity-dependent cut-off needs at least {_FEWEST_NEIGHBOURS} genes with a "
            f"finite fold change, but there are {len(usable)}. Use method='fixed'."
        )
    # Equal intensities are ordered by effect and share a window, so row order cannot matter.
    usable = usable[np.lexsort((effect[usable], intensity[usable]))]
    window, ladder = min(window, len(usable)), intensity[usable]
    middle = (ladder.searchsorted(intensity) + ladder.searchsorted(intensity, "right") - 1) // 2
    ends = np.clip(middle + window // 2, window - 1, len(usable) - 1)
    rolling = pd.Series(effect[usable]).rolling(window)
    blank = np.where(np.isnan(effect), np.nan, 0.0)
    return rolling.mean().to_numpy()[ends] + blank, rolling.std().to_numpy()[ends] + blank
