"""What every plot shares: its Axes, colours, marker sizes, tick labels and legends."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

try:
    import matplotlib as mpl
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "Plots need matplotlib. Install it with: pip install 'fastexpr[plot]'", name=error.name
    ) from error
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.legend import Legend
from matplotlib.ticker import FuncFormatter, Locator
from numpy.typing import ArrayLike

# Okabe and Ito's colours stay apart under the common kinds of colour blindness.
BLUE, RED, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
PALETTE = (BLUE, ORANGE, GREEN, RED, "#56B4E9", "#CC79A7", "#332288", "#F0E442")
GREY, INK = "#A8A8A8", "#222222"
MARKERS = ("o", "^", "s", "D", "v", "P", "X", "*", "<", ">", "p")
SEQUENTIAL, DIVERGING = "viridis", "RdBu_r"

#: Font sizes in points: of names and legends, and the least that is still legible.
SMALL, SMALLEST = 8.0, 6.0
#: Beyond this many shapes, a vector file holds them as one picture.
MOST_VECTOR_SHAPES = 2000
#: The mean width of a letter, as a share of the font size.
LETTER_WIDTH = 0.64
_SHORTEST_NAME, _LONGEST_NAME = 20, 40
_LINE_SPACING = 1.15


def axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.4)) -> Axes:
    """``ax``, or those of a new pyplot figure of ``size`` inches, without top and right spines."""
    if ax is None:
        # Imported only here, so that callers with figures of their own never start pyplot.
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=size, layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def colors(n: int) -> list[str]:
    """A colour for each of ``n`` groups. They repeat after eight: add ``markers`` or names."""
    return [PALETTE[i % len(PALETTE)] for i in range(n)]


def markers(n: int) -> list[str]:
    """A marker for each of ``n`` groups. With ``colors``, 88 groups all look different."""
    return [MARKERS[i // len(PALETTE) % len(MARKERS)] for i in range(n)]


def marker_size(n: int) -> float:
    """The area in square points of each of ``n`` markers: 48 for a few, 3 for many thousands."""
    return float(np.clip(450 / math.sqrt(max(n, 1)), 3, 48))


def points(
    ax: Axes, x: ArrayLike, y: ArrayLike, among: int | None = None, **options: Any
) -> PathCollection:
    """A scatter whose size, opacity and rasterising suit its ``among`` points in all."""
    n = np.size(x) if among is None else among
    suited: dict[str, Any] = {
        "s": marker_size(n),
        "alpha": 0.9 if n <= 500 else 0.65,
        "linewidths": 0,
        "rasterized": n > MOST_VECTOR_SHAPES,
    }
    return ax.scatter(x, y, **(suited | options))


def text(name: object, longest: int = _LONGEST_NAME) -> str:
    """A user's name for matplotlib: one line, never a formula, shortened in the middle if long."""
    plain = "".join(letter if letter.isprintable() else " " for letter in str(name))
    if len(plain) > longest:
        plain = f"{plain[: longest // 2]}…{plain[-((longest - 1) // 2) :]}"
    return plain.replace("$", r"\$") if mpl.rcParams["text.parse_math"] else plain


def extent(ax: Axes, axis: Literal["x", "y"]) -> float:
    """The width or height of the Axes in points, before any layout engine adjusts it."""
    return float(ax.bbox.width if axis == "x" else ax.bbox.height) * 72 / ax.figure.dpi


def name_ticks(
    ax: Axes,
    axis: Literal["x", "y"],
    names: Iterable[object],
    positions: ArrayLike | None = None,
    *,
    thin: bool = True,
    priority: ArrayLike | None = None,
) -> None:
    """Label ascending ``positions`` (0, 1, ...) with names, as many as can be read.

    Call it once the limits are set. If not all fit, those of the lowest ``priority`` are skipped,
    or all with ``thin=False``. Zooming in brings them back.
    """
    names = list(names)
    at = np.arange(len(names), dtype=float) if positions is None else np.asarray(positions, float)
    gap = np.diff(at).min(initial=np.inf) * _points_per_unit(ax, axis)
    size = float(np.clip(gap / _LINE_SPACING, SMALLEST, SMALL))
    order = np.arange(len(at)) if priority is None else np.argsort(-np.asarray(priority))
    side = ax.xaxis if axis == "x" else ax.yaxis
    side.set_major_locator(_Legible(ax, axis, at, order, size * _LINE_SPACING, thin))
    # One long name must not push the plot itself out of the figure.
    room = 0.55 * extent(ax, "y" if axis == "x" else "x") / (LETTER_WIDTH * size)
    longest = max((len(str(name)) for name in names), default=0)
    longest = min(longest, int(np.clip(room, _SHORTEST_NAME, _LONGEST_NAME)))
    side.set_major_formatter(FuncFormatter(partial(_nearest_name, at, names, longest)))
    # With room to spare, since a legend may yet take some of the width.
    crowded = axis == "x" and LETTER_WIDTH * size * (longest + 1) > 0.85 * gap
    ax.tick_params(axis, labelsize=size, labelrotation=90 if crowded else 0, length=2)


def names_fit(ax: Axes, axis: Literal["x", "y"]) -> bool:
    """Whether there is room for a name at every whole number within the limits."""
    return _points_per_unit(ax, axis) >= SMALLEST * _LINE_SPACING


def _points_per_unit(ax: Axes, axis: Literal["x", "y"]) -> float:
    low, high = ax.get_xlim() if axis == "x" else ax.get_ylim()
    return extent(ax, axis) / abs(high - low)


def _nearest_name(
    at: np.ndarray, names: list[object], longest: int, value: float, _: object
) -> str:
    return text(names[np.abs(at - value).argmin()], longest) if names else ""


@dataclass(eq=False)
class _Legible(Locator):
    """Chooses the ticks when they are drawn, since only then is the size of the Axes known."""

    ax: Axes
    side: Literal["x", "y"]
    at: np.ndarray
    order: np.ndarray
    spacing: float
    thin: bool

    def __call__(self) -> list[float]:
        low, high = sorted(self.ax.get_xlim() if self.side == "x" else self.ax.get_ylim())
        # A little slack, so that names that only just fitted survive the layout engine.
        least = 0.87 * self.spacing / _points_per_unit(self.ax, self.side)
        left = self.at[self.order]
        left = left[(left >= low) & (left <= high)]
        if not self.thin and np.diff(np.sort(left)).min(initial=np.inf) < least:
            return []
        shown = []
        while len(left):
            shown.append(float(left[0]))
            left = left[np.abs(left - left[0]) >= least]
        return sorted(shown)


def legend(
    ax: Axes,
    handles: Sequence[Artist],
    names: Iterable[object],
    title: object = None,
    **options: Any,
) -> Legend:
    """A legend of users' names: beside the Axes, in columns if long, unless ``loc`` is given."""
    size = SMALL if len(handles) <= 16 else SMALLEST
    rows = max(8, int(extent(ax, "y") / (size * 1.3)))
    beside: dict[str, Any] = {
        "loc": "upper left",
        "bbox_to_anchor": (1.01, 1),
        "borderaxespad": 0,
        "ncols": max(1, math.ceil(len(handles) / rows)),
        "frameon": False,
    }
    suited: dict[str, Any] = {
        "title": None if title is None else text(title),
        "fontsize": size,
        "title_fontsize": SMALL,
        "alignment": "left",
        "edgecolor": "none",
        "labelspacing": 0.25,
        "handlelength": 1.3,
        "handletextpad": 0.4,
        "columnspacing": 0.8,
    }
    # The names go in afterwards, because matplotlib hides those that start with an underscore.
    made = ax.legend(
        handles, ["-"] * len(handles), **(suited | ({} if "loc" in options else beside) | options)
    )
    for entry, name in zip(made.get_texts(), names, strict=True):
        entry.set_text(text(name))
    for handle in made.legend_handles:
        if isinstance(handle, PathCollection):
            handle.set(sizes=[3.5 * size], alpha=1)
    return made
