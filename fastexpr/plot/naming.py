"""Writes names beside points, without letting them run into each other."""

from collections.abc import Iterable
from itertools import product
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.patheffects import withStroke
from matplotlib.text import Annotation
from matplotlib.transforms import Bbox
from numpy.typing import ArrayLike

from fastexpr.plot import style

#: More names than this cannot be read on one plot.
MOST_NAMES = 100
#: The size of a name in points, and its greatest length.
SIZE, LONGEST = 7.0, 28
# How many lines above its point a name may go, nearest first.
_LIFTS = (0, 0.8, -0.8, 1.8, -1.8, 2.8, -2.8)


def name_points(
    ax: Axes, x: ArrayLike, y: ArrayLike, names: Iterable[object], sides: tuple[int, ...] = (1, -1)
) -> None:
    """Name points, most important first, to their right (1) or left (-1), if there is room."""
    backing = {"boxstyle": "square,pad=0.05", "color": "white", "alpha": 0.75, "linewidth": 0}
    leader = {"arrowstyle": "-", "linewidth": 0.4, "shrinkA": 0, "shrinkB": 1.5}
    places = np.column_stack([np.asarray(x, float), np.asarray(y, float)])[:MOST_NAMES]
    notes = [
        ax.annotate(
            style.text(name, LONGEST),
            tuple(place),
            (0, 0),
            textcoords="offset points",
            fontsize=SIZE,
            va="center",
            bbox=backing,
            arrowprops=leader,
            in_layout=False,
        )
        for place, name in zip(places, names, strict=False)
        if np.isfinite(place).all()
    ]
    if notes:
        ax.add_artist(_Arranger(ax, notes, sides))


def ring(ax: Axes, x: ArrayLike, y: ArrayLike, names: Iterable[object]) -> None:
    """Circle some points, visibly on any background, and name them."""
    halo = [withStroke(linewidth=2.4, foreground="white")]
    look: dict[str, Any] = {"facecolors": "none", "edgecolors": style.INK, "linewidths": 0.9}
    ax.scatter(x, y, s=55, zorder=2.5, path_effects=halo, **look)
    name_points(ax, x, y, names)


class _Arranger(Artist):
    """Places the names just before they are drawn, when the size of the Axes is known."""

    zorder = 0

    def __init__(self, ax: Axes, notes: list[Annotation], sides: tuple[int, ...]) -> None:
        super().__init__()
        self.set_in_layout(False)
        self.ax, self.notes, self.sides = ax, notes, sides

    def draw(self, renderer: RendererBase) -> None:
        pixels = self.ax.figure.dpi / 72
        points = self.ax.transData.transform([note.xy for note in self.notes])
        frame, height = self.ax.bbox.padded(pixels), 1.15 * SIZE * pixels
        # Named points keep clear of other names, so that no name hides what it stands for.
        taken = [Bbox([point, point]).padded(pixels) for point in points]
        for note, (x, y) in zip(self.notes, points, strict=True):
            font = note.get_fontproperties()
            width = renderer.get_text_width_height_descent(note.get_text(), font, False)[0]
            note.set_visible(False)
            for up, side in product(_LIFTS, self.sides):
                dx, dy = side * (5 + 2 * abs(up)) * pixels, up * height
                left = x + dx - width * (side < 0)
                box = Bbox.from_bounds(left, y + dy - height / 2, width, height)
                inside = frame.contains(*box.min) and frame.contains(*box.max)
                if inside and not box.count_overlaps(taken):
                    note.set(visible=True, ha="left" if side > 0 else "right")
                    note.xyann = dx / pixels, dy / pixels
                    taken.append(box)
                    break
