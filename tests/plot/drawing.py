"""Makes Axes without pyplot, and reads back what was drawn on them."""

import io

import numpy as np
from matplotlib.collections import PathCollection
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.text import Text


def new_axes():
    return Figure(layout="constrained", dpi=60).add_subplot()


def drawn(plot, *arguments, **options):
    """The Axes of a plot, after its figure has been rendered."""
    ax = new_axes()
    assert plot(*arguments, ax=ax, **options) is ax
    ax.figure.savefig(io.BytesIO(), format="raw")
    return ax


def dots(ax, color=None):
    """The filled points, all or those of one colour, as a (points, 2) array."""
    found = [np.empty((0, 2))]
    for scatter in ax.collections:
        if isinstance(scatter, PathCollection) and len(scatter.get_facecolor()):
            places = np.ma.filled(scatter.get_offsets(), np.nan)
            colors = np.resize([to_hex(c) for c in scatter.get_facecolor()], len(places))
            found.append(places if color is None else places[colors == to_hex(color)])
    return np.concatenate(found)


def ticks(ax, axis="x"):
    return [label.get_text() for label in getattr(ax, f"get_{axis}ticklabels")()]


def entries(ax):
    return [entry.get_text() for entry in ax.get_legend().get_texts()]


def notes(ax):
    """What is written on the plot, and the place that each text is about."""
    return {note.get_text(): getattr(note, "xy", None) for note in ax.texts if note.get_visible()}


def assert_apart(texts):
    boxes = [Text.get_window_extent(text).shrunk(0.9, 0.75) for text in texts]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
