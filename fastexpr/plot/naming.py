"""Writes names beside points, without letting them run into each other."""

from collections.abc import Iterable

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.text import Annotation
from matplotlib.transforms import Bbox
from numpy.typing import ArrayLike

from fastexpr.plot import style

#: More names than this cannot be read on one plot.
MOST_NAMES = 100
_SIZE = 7.0
# Where a name may go, nearest first: to which side of its point, and how many lines up.
_PLACES = [(side, up) for up in (0, 0.8, -0.8, 1.8, -1.8, 2.8, -2.8) for side in (1, -1)]


def name_points(ax: Axes, x: ArrayLike, y: ArrayLike, names: Iterable[object]) -> None:
    """Name points, most important first. A name for which there is no room is left out."""
    backing = {"boxstyle": "square,pad=0.05", "color": "white", "alpha": 0.6, "linewidth": 0}
    leader = {"arrowstyle": "-", "linewidth": 0.4, "shrinkA": 0, "shrinkB": 1.5}
    places = np.column_stack([np.asarray(x, float), np.asarray(y, float)])[:MOST_NAMES]
    notes = [
        ax.annotate(
            style.text(name, 28),
            tuple(place),
            (0, 0),
            textcoords="offset points",
            fontsize=_SIZE,
            va="center",
            bbox=backing,
            arrowprops=leader,
            in_layout=False,
        )
        for place, name in zip(places, names, strict=False)
        if np.isfinite(place).all()
    ]
    if notes:
        ax.add_artist(_Arranger(ax, notes))


class _Arranger(Artist):
    """Places the names just before they are drawn, when the size of the Axes is known."""

    zorder = 0

    def __init__(self, ax: Axes, notes: list[Annotation]) -> None:
        super().__init__()
        self.set_in_layout(False)
        self.ax, self.notes = ax, notes

    def draw(self, renderer: RendererBase) -> None:
        pixels = self.ax.figure.dpi / 72
        points = self.ax.transData.transform([note.xy for note in self.notes])
        frame, height = self.ax.bbox.padded(pixels), 1.15 * _SIZE * pixels
        # Named points keep clear of other names, so that no name hides what it stands for.
        taken = [Bbox([point, point]).padded(pixels) for point in points]
        for note, (x, y) in zip(self.notes, points, strict=True):
            font = note.get_fontproperties()
            width = renderer.get_text_width_height_descent(note.get_text(), font, False)[0]
            note.set_visible(False)
            for side, up in _PLACES:
                dx, dy = side * (5 + 2 * abs(up)) * pixels, up * height
                left = x + dx - width * (side < 0)
                box = Bbox.from_bounds(left, y + dy - height / 2, width, height)
                inside = frame.contains(*box.min) and frame.contains(*box.max)
                if inside and not box.count_overlaps(taken):
                    note.set(visible=True, ha="left" if side > 0 else "right")
                    note.xyann = dx / pixels, dy / pixels
                    taken.append(box)
                    break
