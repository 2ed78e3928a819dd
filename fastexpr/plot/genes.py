"""Plots of a single gene."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator

import fastexpr as fx
from fastexpr.dataset import DataLike, as_dataset
from fastexpr.errors import InputError
from fastexpr.plot import groups, naming, style
from fastexpr.plot.distributions import bars, uses_log, value_title
from fastexpr.plot.groups import Coloring, Column
from fastexpr_kernels.jit import Floats

_FEWEST_FOR_BOX = 8


def gene(
    data: DataLike,
    gene: Any,
    by: Column,
    *,
    color: Column = None,
    highlight: Any = None,
    log: bool | None = None,
    ax: Axes | None = None,
) -> Axes:
    """One gene in every sample, by group, with each group's median and, from 8 on, quartiles.

    Parameters
    ----------
    data
        Values, (genes, samples). Counts are drawn as they are, so normalise them first.
    gene
        Its id. Only this row is read.
    by
        A sample column, or a value per sample. An amount, such as age, gives a scatter plot.
    color
        A second property of the samples, to colour them by.
    highlight
        The ids of samples to mark and name.
    log
        Use a log axis that also holds zero. By default that is done for unlogged values.

    Examples
    --------
    >>> data = fx.normalize.log_cpm(fx.simulate.counts(500, 6))
    >>> gene(data, "gene007", "group").get_title()
    'gene007'
    """
    data = as_dataset(data)
    values, ids, log = _row(data, gene), data.samples.index, uses_log(data, log)
    grouping, marked = Coloring.of(by, data.samples), groups.chosen(highlight, ids)
    coloring = grouping if color is None else Coloring.of(color, data.samples)
    n_groups = len(grouping.levels)
    ax = style.axes(ax, (6.4 if n_groups <= 20 else 9, 4.4))
    if grouping.scale is None:
        x = grouping.codes + _offsets(grouping.codes, values)
        _summaries(ax, grouping, values)
        ax.set_xlim(-0.6, max(n_groups, 1) - 0.4)
        style.name_ticks(ax, "x", grouping.levels)
    else:
        x = groups.sample_values(by, data.samples).to_numpy(np.float64, na_value=np.nan)
    if color is None:
        style.points(ax, x, values, c=grouping.rgba if n_groups else style.BLUE)
    else:
        coloring.scatter(ax, x, values)
    if len(marked):
        naming.ring(ax, x[marked], values[marked], ids[marked])
    ax.set_xlabel("" if grouping.title is None else style.text(grouping.title))
    _finish(ax, data, gene, values, log)
    return ax


def expression_rank(
    data: Any,
    gene: Any,
    *,
    hits: pd.DataFrame | None = None,
    highlight: Any = None,
    log: bool | None = None,
    ax: Axes | None = None,
) -> Axes:
    """One gene's values from lowest to highest, with its outliers marked and named.

    Parameters
    ----------
    data
        The result of ``fx.outliers.outrider``, whose normalised counts and hits are drawn; or
        values, (genes, samples).
    gene, highlight, log
        As for ``gene``.
    hits
        A table with the ``gene`` and ``sample`` of outliers, such as a scan's ``hits``.

    Examples
    --------
    >>> values = np.random.default_rng(0).normal(8, 0.3, (5, 40))
    >>> values[2, 7] = 2
    >>> ax = expression_rank(values, "2", hits=fx.outliers.mad(values, 5).hits)
    >>> [name.get_text() for name in ax.texts]
    ['7']
    """
    if isinstance(data, fx.outliers.Outliers):
        raise InputError("A scan keeps no values. Give its data, and hits=scan.hits.")
    if is_outrider := isinstance(data, fx.outliers.Outrider):
        data, hits = data.normalized, data.hits if hits is None else hits
    data = as_dataset(data)
    values, ids, log = _row(data, gene), data.samples.index, uses_log(data, log)
    found: Any = [] if hits is None else hits["sample"][hits["gene"].astype(str) == str(gene)]
    outliers, marked = groups.chosen(found, ids), groups.chosen(highlight, ids)
    ranks, n = pd.Series(values).rank(method="first").to_numpy(), int(np.isfinite(values).sum())
    median = np.nanmedian(values)

    ax, rest = style.axes(ax), np.setdiff1d(np.arange(len(ids)), outliers)
    drawn: dict[str, Any] = {"Median": ax.axhline(median, color=style.INK, lw=0.7, ls="--")}
    style.points(ax, ranks[rest], values[rest], n, color=style.GREY)
    if len(outliers):
        look: dict[str, Any] = {"color": style.RED, "marker": "D", "s": 30, "alpha": 1}
        drawn["Outlier"] = style.points(ax, ranks[outliers], values[outliers], **look)
    if len(marked):
        naming.ring(ax, ranks[marked], values[marked], ids[marked])
    named = np.setdiff1d(outliers, marked)
    named = named[np.argsort(-np.abs(values[named] - median))][:20]
    naming.name_points(ax, ranks[named], values[named], ids[named])
    style.legend(ax, list(drawn.values()), drawn, loc="lower right")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    ax.set_xlabel(f"Rank among {n:,} samples")
    _finish(ax, data, gene, values, log)
    if is_outrider:
        ax.set_ylabel("Normalised count")
    return ax


def _row(data: "fx.Dataset", gene: Any) -> Floats:
    if not pd.api.types.is_scalar(gene) or gene is None:
        raise InputError("Give the id of one gene. For several, use fx.plot.heatmap.")
    values = data.select(genes=[str(gene)]).to_numpy()[0].astype(np.float64)
    if not np.isfinite(values).any():
        raise InputError(f"Gene {str(gene)!r} has no values: it is missing, or was not modelled.")
    return np.where(np.isfinite(values), values, np.nan)


def _offsets(codes: np.ndarray, values: Floats) -> Floats:
    """Sideways shifts that put neighbours in value far apart, and are the same every time."""
    by_group = pd.Series(values).groupby(codes)
    ranks, sizes = by_group.rank(method="first").to_numpy(), by_group.transform("count").to_numpy()
    golden = (np.sqrt(5) - 1) / 2
    return (((ranks - 1) * golden + 0.5) % 1 - 0.5) * np.where(sizes < _FEWEST_FOR_BOX, 0.35, 0.65)


def _summaries(ax: Axes, grouping: Coloring, values: Floats) -> None:
    by_group = pd.Series(values).groupby(grouping.codes)
    first, median, third = (by_group.quantile(share) for share in (0.25, 0.5, 0.75))
    x, boxed = median.index.to_numpy(), (by_group.count() >= _FEWEST_FOR_BOX).to_numpy()
    outline = {"facecolors": "none", "edgecolors": style.INK, "linewidths": 0.6, "zorder": 2}
    if boxed.any():
        bars(ax, x[boxed], first[boxed], third[boxed], 0.38, **outline)
    half = np.where(boxed, 0.38, 0.25)
    ax.hlines(median, x - half, x + half, color=style.INK, linewidth=1.4, zorder=2)


def _finish(ax: Axes, data: "fx.Dataset", gene: Any, values: Floats, log: bool) -> None:
    ax.set_title(style.text(gene), fontsize="medium")
    ax.set_ylabel(value_title(data))
    low, high = np.nanmin(values), np.nanmax(values)
    # Within a factor of ten, a log axis would have hardly a tick and show nothing more.
    if log and low > 0 and high > 10 * low:
        ax.set_yscale("log")
    elif log and low == 0 and high > 10 * (least := values[values > 0].min(initial=np.inf)):
        ax.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(least)), linscale=0.4)
    else:
        return
    if 0 < high < 300 * low:
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.yaxis.set_major_formatter("{x:,.10g}")
    ax.yaxis.set_minor_formatter("")
    ax.autoscale_view()
