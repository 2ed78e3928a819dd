"""Plots of a clustering: its tree, and how well each sample sits in its cluster."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.ticker import MaxNLocator

import fastexpr as fx
from fastexpr.dataset import as_dataset
from fastexpr.errors import InputError
from fastexpr.plot import groups, naming, style
from fastexpr.plot.distributions import bars
from fastexpr.plot.groups import Coloring, Column
from fastexpr_kernels.jit import Floats

_MAIN_BRANCHES = 150
_MOST_SUPPORTS = 30
_MOST_MISFITS = 10


def dendrogram(
    tree: Any, *, color: Column = None, highlight: Any = None, ax: Axes | None = None
) -> Axes:
    """A tree of samples or genes, with any bootstrap support in per cent at its upper branches.

    Parameters
    ----------
    tree
        From ``fx.explore.hierarchical``, or normalised data to run that on.
    color
        A value per leaf or, with data, the name of a sample column: a band below the leaves.
    highlight
        The ids of leaves to mark and name.

    Examples
    --------
    >>> data = fx.normalize.log_cpm(fx.simulate.counts(500, 6))
    >>> len(dendrogram(fx.explore.hierarchical(data), color=data.samples["group"]).get_xticks())
    6
    """
    data = None if isinstance(tree, fx.explore.Tree) else as_dataset(tree)
    samples = pd.DataFrame(index=tree.labels) if data is None else data.samples
    coloring = Coloring.of(color, samples)
    marked = groups.chosen(highlight, samples.index)
    tree = tree if data is None else fx.explore.hierarchical(data)
    n, ids, lines = len(samples), samples.index[tree.order], branches(tree)
    top, coloring = lines[..., 1].max() or 1.0, coloring.take(tree.order)

    ax = style.axes(ax, (6.4 if n <= 40 else 9, 4.8))
    draw_branches(ax, lines)
    floor = -0.06 * top * (color is not None)
    if color is not None:
        coloring.strip(ax, floor, 0.1 * floor)
    if tree.support is not None:
        for merge in range(n - 2)[-_MOST_SUPPORTS:]:
            where, support = tuple(lines[merge, 1:3].mean(axis=0)), 100 * tree.support[merge]
            offset = {"xytext": (2, 2), "textcoords": "offset points"}
            ax.annotate(f"{support:.0f}", where, fontsize=7, color=style.BLUE, **offset)  # type: ignore[arg-type]
    if len(marked):
        places = np.argsort(tree.order)[marked]
        naming.ring(ax, places, np.full(len(places), 0.04 * top), ids[places])
    ax.set(xlim=(-0.5, n - 0.5), ylim=(floor, 1.04 * top), ylabel="Distance")
    ticks = np.asarray(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(0, top))
    ax.set_yticks(ticks[(ticks >= 0) & (ticks <= 1.04 * top)])
    ax.spines["bottom"].set_visible(False)
    coloring.label_axis(ax, "x", ids)
    coloring.key(ax)
    return ax


def branches(tree: "fx.explore.Tree") -> Floats:
    """The four corners of each merge, (merges, 4, 2), with the leaves at 0, 1, ..."""
    # SciPy's own layout recurses, and so fails on the deep trees of large cohorts.
    places, children = np.argsort(tree.order).tolist(), tree.linkage[:, :2].astype(np.intp)
    for left, right in children.tolist():
        places.append((places[left] + places[right]) / 2)
    heights = np.concatenate([np.zeros(len(tree.labels)), tree.linkage[:, 2]])
    x, y = np.array(places)[children], heights[children]
    tops = tree.linkage[:, 2]
    return np.stack([x[:, [0, 0, 1, 1]], np.column_stack([y[:, 0], tops, tops, y[:, 1]])], axis=-1)


def draw_branches(ax: Axes, lines: Floats) -> None:
    """Draw a tree. In a large one the twigs are pale, so that the main branches stand out."""
    main = np.arange(len(lines)) >= len(lines) - _MAIN_BRANCHES
    drawn = LineCollection(
        list(lines),
        colors=to_rgba_array([style.GREY, style.INK])[main.astype(np.intp)],
        linewidths=np.where(main, 1 if len(lines) < 40 else 0.6, 0.4),
        rasterized=len(lines) > style.MOST_VECTOR_SHAPES,
    )
    ax.add_collection(drawn, autolim=False)


def silhouette(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """A bar per sample, by cluster. One below zero is nearer to another cluster, which is named.

    ``table`` is from ``fx.explore.silhouette``, or the ``samples`` of ``fx.qc.check`` with a group.

    Examples
    --------
    >>> table = fx.explore.silhouette([[0.0, 1.0, 4.0, 5.0]], ["a", "a", "b", "b"])
    >>> silhouette(table).get_ylabel()
    'Silhouette width (mean 0.75)'
    """
    label = "cluster" if "cluster" in getattr(table, "columns", ()) else "group"
    if not (isinstance(table, pd.DataFrame) and {label, "neighbor", "width"} <= set(table)):
        raise InputError(
            "Give the table of fx.explore.silhouette or fx.qc.check(data, group).samples."
        )
    table = table.dropna(subset="width").sort_values("width", ascending=False, kind="stable")
    if table.empty:
        raise InputError("No sample has a silhouette width.")
    coloring = Coloring.of(label, table, as_groups=True)
    table, coloring = table.iloc[coloring.order], coloring.take(coloring.order)
    n, widths = len(table), table["width"].to_numpy(np.float64)

    ax = style.axes(ax, (6.4 if n <= 40 else 9, 4.4))
    bars(ax, np.arange(n), np.zeros(n), widths, 0.42 if n <= 60 else 0.5, facecolors=coloring.rgba)
    ax.axhline(0, color=style.INK, linewidth=0.6)
    ax.axhline(widths.mean(), color=style.INK, linewidth=0.8, linestyle="--")
    misfits = np.argsort(widths)[: (widths < 0).sum()]
    ax.set(xlim=(-0.6, n - 0.4), xlabel=f"{n:,} samples")
    rows = table[["neighbor", "width"]].itertuples()
    names = pd.Index([f"{name} → {near}" if width < 0 else name for name, near, width in rows])
    if len(misfits) and not style.names_fit(ax, "x"):
        # In a large cohort their bars are thinner than a pixel.
        style.points(ax, misfits, widths[misfits], n, color=style.INK, s=6)
        worst = misfits[:_MOST_MISFITS]
        naming.name_points(ax, worst, widths[worst], names[worst])
    ax.set_ylabel(f"Silhouette width (mean {widths.mean():.2f})")
    ax.set_ymargin(0.08)
    coloring.label_axis(ax, "x", names)
    coloring.key(ax)
    return ax
