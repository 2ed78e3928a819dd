"""Plots of what gene lists share."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import Circle

from fastexpr.errors import InputError
from fastexpr.limits import require_whole
from fastexpr.plot import style

_MOST_LISTS = 60
# For circles of radius 1: their centres, their names, and the middle of each region, whose key has
# bit i set if it lies in list i.
_VENN: dict[int, Any] = {
    2: (
        [(-0.55, 0), (0.55, 0)],
        [(-0.7, 1.2), (0.7, -1.2)],
        {1: (-1, 0), 2: (1, 0), 3: (0, 0)},
    ),
    3: (
        [(-0.55, 0.32), (0.55, 0.32), (0, -0.64)],
        [(-1.0, 1.5), (1.0, 1.5), (0, -1.85)],
        {1: (-1, 0.55), 2: (1, 0.55), 4: (0, -1.15), 3: (0, 0.72), 5: (-0.62, -0.36)}
        | {6: (0.62, -0.36), 7: (0, 0)},
    ),
}


def overlap(lists: Mapping[Any, Iterable[Any]], *, top: int = 20, ax: Axes | None = None) -> Axes:
    """How many genes lie in each combination of lists, and in no other list.

    Two or three lists give a Venn diagram. More give a bar for each of the ``top`` largest
    combinations, over dots that say which lists it holds.

    Examples
    --------
    >>> ax = overlap({"voom": ["a", "b", "c"], "deseq2": ["b", "c"]})
    >>> [words.get_text() for words in ax.texts]
    ['voom (3)', 'deseq2 (2)', '1', '0', '2']
    """
    if not (isinstance(lists, Mapping) and 2 <= len(lists) <= _MOST_LISTS):
        raise InputError(f"Give a mapping from 2 to {_MOST_LISTS} names to their lists of genes.")
    require_whole("top", top, 1, 100)
    memberships: Counter[str] = Counter()
    names = []
    for i, (name, genes) in enumerate(lists.items()):
        ids = _ids(name, genes)
        memberships.update(dict.fromkeys(ids, 1 << i))
        names.append(f"{name} ({len(ids):,})")
    regions = Counter(memberships.values())
    if len(names) in _VENN:
        return _venn(style.axes(ax, (5.2, 4.4)), names, regions)
    return _combinations(style.axes(ax, (7, 4 + 0.15 * len(names))), names, regions, top)


def _ids(name: object, genes: Any) -> set[str]:
    values = np.asarray(genes)
    if isinstance(genes, str | pd.DataFrame) or (values.size and values.dtype.kind in "fb"):
        raise InputError(f"{name!r} must list gene ids, as in table.index[table['p_adj'] < 0.05].")
    return {str(gene) for gene in genes}


def _venn(ax: Axes, names: list[str], regions: Counter[int]) -> Axes:
    centres, corners, middles = _VENN[len(names)]
    centred: dict[str, Any] = {"ha": "center", "va": "center"}
    for name, centre, corner, color in zip(names, centres, corners, style.PALETTE, strict=False):
        ax.add_patch(Circle(centre, 1, facecolor=to_rgba(color, 0.22), edgecolor=color))
        ax.text(corner[0], corner[1], style.text(name, 26), fontsize=9, **centred)
    for region, (x, y) in middles.items():
        ax.text(x, y, f"{regions[region]:,}", **centred)
    ax.set(xlim=(-2, 2), ylim=(-1.4, 1.4) if len(names) == 2 else (-2, 1.7), aspect="equal")
    ax.set_axis_off()
    return ax


def _combinations(ax: Axes, names: list[str], regions: Counter[int], top: int) -> Axes:
    """The bars rise from 0 to 1, and the rows of dots lie below them."""
    largest = sorted(regions, key=lambda region: (-regions[region], region))[:top]
    if not largest:
        raise InputError("All the lists are empty.")
    x, counts = np.arange(len(largest)), np.array([regions[region] for region in largest])
    rows = -(np.arange(len(names)) + 0.8) * 0.09
    inside = np.array([[region >> i & 1 for region in largest] for i in range(len(names))], bool)
    drawn = ax.bar(x, counts / counts[0], 0.7, color=style.BLUE)
    upright = len(x) * len(f"{counts[0]:,} ") * 7 * style.LETTER_WIDTH > style.extent(ax, "x")
    ax.bar_label(drawn, [f"{n:,}" for n in counts], fontsize=7, rotation=90 * upright, padding=2)
    size = min(40, (0.06 * style.extent(ax, "y") / (1.2 - rows[-1])) ** 2)
    columns, heights = np.meshgrid(x, rows)
    ax.scatter(columns, heights, size, np.where(inside.ravel(), style.INK, "#DDDDDD"), linewidths=0)
    ends = np.where(inside, heights, np.nan)
    ax.vlines(x, np.nanmin(ends, axis=0), np.nanmax(ends, axis=0), color=style.INK, linewidth=1)
    part = f"The {len(x)} largest of {len(regions):,}" if len(x) < len(regions) else "All"
    ax.set(xlim=(-0.6, len(x) - 0.4), ylim=(rows[-1] - 0.06, 1.2), xticks=[])
    ax.set_xlabel(f"{part} combinations: genes in just these lists")
    style.name_ticks(ax, "y", names[::-1], rows[::-1])
    ax.spines[:].set_visible(False)
    return ax
