"""Plots of how each sample's values are distributed."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

import fastexpr as fx
from fastexpr.dataset import DataLike, as_dataset
from fastexpr.errors import InputError, require_flag
from fastexpr.plot import groups, naming, style
from fastexpr.plot.groups import Coloring, Column

_SHARES = (0.05, 0.25, 0.5, 0.75, 0.95)
_MOST_BOXES = 150
_MOST_CURVES = 300


def box(
    data: DataLike,
    *,
    color: Column = None,
    highlight: Any = None,
    log: bool | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A box per sample: its median and quartiles, with whiskers to the 5th and 95th percentiles.

    Beyond 150 samples the boxes merge into a band, in which every median is still a point.

    Parameters
    ----------
    data
        Values on any scale, (genes, samples), in memory or on disk.
    color
        A sample column, or a value per sample, by which to order and colour the samples.
    highlight
        The ids of samples to mark and name.
    log
        Show log2(value + 1). By default that is done for counts and other unlogged values.

    Examples
    --------
    >>> box(fx.simulate.counts(500, 6), color="group").get_ylabel()
    'log2(count + 1)'
    """
    data = as_dataset(data)
    coloring, (log, title) = Coloring.of(color, data.samples), _axis(data, log)
    ids, order = data.samples.index[coloring.order], coloring.order
    marked, coloring, n = groups.chosen(highlight, ids), coloring.take(order), len(ids)
    quantiles = fx.stats.sample_quantiles(data, _SHARES).to_numpy()[order]
    if log:
        if (quantiles <= -1).any():
            raise InputError("Negative values have no logarithm. Pass log=False.")
        quantiles = np.log2(quantiles + 1)
    low, first, median, third, high = quantiles.T
    ax, x = style.axes(ax, (6.4 if n <= 40 else 9, 4.4)), np.arange(n)
    if n <= _MOST_BOXES:
        ax.vlines(x, low, high, color=style.INK, linewidth=0.7, zorder=0.5)
        bars(ax, x, first, third, 0.36, facecolors=coloring.rgba)
        ax.hlines(median, x - 0.36, x + 0.36, color=style.INK, linewidth=1.3)
    else:
        for bottom, top, strength in ((low, high, 0.25), (first, third, 0.7)):
            bars(ax, x, bottom, top, 0.5, facecolors=1 - strength * (1 - coloring.rgba))
        style.points(ax, x, median, color=style.INK, s=style.marker_size(n) / 3)
    if len(marked):
        naming.ring(ax, x[marked], median[marked], ids[marked])
    ax.set(xlim=(-0.6, n - 0.4), ylabel=title, xlabel=f"{n:,} samples")
    coloring.label_axis(ax, "x", ids)
    coloring.key(ax)
    return ax


def density(
    data: DataLike,
    *,
    color: Column = None,
    highlight: Any = None,
    log: bool | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A density curve per sample. The arguments are those of ``box``.

    Of more than 300 samples, 300 are drawn, over a band that covers the curves of all.

    Examples
    --------
    >>> density(fx.simulate.counts(500, 6), color="group").get_xlabel()
    'log2(count + 1)'
    """
    data = as_dataset(data)
    if color is None and data.shape[1] <= len(style.PALETTE):
        color = pd.Categorical(data.samples.index, data.samples.index)
    coloring, (log, title) = Coloring.of(color, data.samples), _axis(data, log)
    marked, n = groups.chosen(highlight, data.samples.index), data.shape[1]
    table = fx.stats.sample_densities(data, log=log)
    x, heights = table.columns.to_numpy(np.float64), table.to_numpy()
    ax, drawn = style.axes(ax), np.random.default_rng(0).permutation(coloring.spread(_MOST_CURVES))

    def curves(rows: Any, **options: Any) -> None:
        lines = np.stack(np.broadcast_arrays(x, heights[rows]), axis=-1)
        ax.add_collection(LineCollection(list(lines), **options))

    if len(drawn) < n:
        ax.fill_between(x, table.min(), table.max(), color="0.87", linewidth=0)
        band, line = Patch(color="0.87"), Line2D([], [], color=style.BLUE, linewidth=0.6)
        names = [f"Range of all {n:,} samples", f"{len(drawn)} of them"]
        ax.add_artist(style.legend(ax, [band, line], names, loc="upper right"))
    few = n <= 24
    weight = {"linewidths": 1.2 if few else 0.6, "alpha": 0.9 if few else 0.5}
    curves(drawn, colors=coloring.rgba[drawn], rasterized=n > 100, **weight)
    if len(marked):
        curves(marked[:_MOST_CURVES], colors=style.INK, linewidths=1)
        apart = np.nan_to_num(np.abs(heights[marked] - table.median().to_numpy())).argmax(axis=1)
        naming.name_points(ax, x[apart], heights[marked, apart], table.index[marked])
    ax.autoscale_view()
    ax.set(xlabel=title, ylabel="Density", xlim=(x[0], x[-1]), ylim=(0, None))
    coloring.key(ax)
    return ax


def uses_log(data: "fx.Dataset", log: bool | None) -> bool:
    """Whether to draw on a log scale: as asked, or else for values that are not logs yet."""
    log = data.scale in ("counts", "linear") if log is None else log
    require_flag("log", log)
    return log


def _axis(data: "fx.Dataset", log: bool | None) -> tuple[bool, str]:
    if uses_log(data, log):
        return True, f"log2({'count' if data.scale == 'counts' else 'value'} + 1)"
    return False, value_title(data)


def value_title(data: "fx.Dataset") -> str:
    """What to call a dataset's values on an axis."""
    return {"counts": "Count", "log2": "log2 expression", "linear": "Expression"}.get(
        data.scale, "Value"
    )


def bars(ax: Axes, x: Any, bottom: Any, top: Any, half: float, **options: Any) -> None:
    """Draw a rectangle at each x, all as one artist."""
    sides = np.column_stack([x - half, x - half, x + half, x + half])
    corners = np.stack([sides, np.column_stack([bottom, top, top, bottom])], axis=-1)
    # Bars thinner than a pixel would fade away if their edges were smoothed.
    merged = len(x) > _MOST_BOXES
    suited: dict[str, Any] = {"linewidths": 0, "antialiased": not merged, "rasterized": merged}
    ax.add_collection(PolyCollection(corners, **(suited | options)))  # type: ignore[arg-type]
    ax.autoscale_view()
