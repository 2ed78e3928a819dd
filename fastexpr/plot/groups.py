"""Shows a property of the samples, such as their tissue or age, by colour and by name."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgba_array
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from fastexpr.design.columns import get_column, is_missing, is_number
from fastexpr.errors import InputError
from fastexpr.labels import as_ids, locate, own_ids
from fastexpr.plot import naming, style

#: The name of a sample column, a Series that is matched by name, or one value per sample.
Column: TypeAlias = Any

MISSING = "(missing)"
_MOST_NUMBERED_GROUPS = 12
_MOST_IN_LEGEND = len(style.PALETTE) * len(style.MARKERS)


def sample_values(column: Column, samples: pd.DataFrame) -> pd.Series:
    """A value for each row of ``samples``."""
    if pd.api.types.is_scalar(column):
        if samples.columns.empty:
            raise InputError(
                f"There is no sample table here to hold {column!r}. Give the values themselves, "
                f"as in data.samples[{column!r}]."
            )
        return get_column(samples, column)
    if isinstance(column, pd.DataFrame) or getattr(column, "ndim", 1) > 1:
        raise InputError("Give one sample column, or one value per sample, not a table.")
    values = column if isinstance(column, pd.Series) else pd.Series(column)
    if (ids := own_ids(values.index)) is not None:
        return values.iloc[locate(ids, as_ids(samples.index), "sample", "The Series")]
    if len(values) != len(samples):
        raise InputError(f"There are {len(values):,} values for {len(samples):,} samples.")
    return values


def chosen(names: Any, ids: pd.Index, kind: str = "sample") -> NDArray[np.intp]:
    """The positions of one id, of several, or of none."""
    if names is None:
        return np.empty(0, np.intp)
    wanted = [names] if pd.api.types.is_scalar(names) else list(names)
    return locate(as_ids(ids), as_ids(wanted).unique(), kind, "The plot")


def evenly(length: int, most: int) -> NDArray[np.intp]:
    """At most so many evenly spaced positions."""
    shown = min(length, most)
    return (2 * np.arange(shown) + 1) * length // (2 * shown)


@dataclass(frozen=True)
class Coloring:
    """The colour of each sample. Amounts have a ``scale``; groups have ``levels``."""

    title: object
    #: The group of each sample or, for amounts, its rank. Sorting by it gathers like samples.
    codes: NDArray[np.intp]
    rgba: NDArray[np.float64]
    levels: list[object]
    scale: ScalarMappable | None = None

    @classmethod
    def of(cls, column: Column, samples: pd.DataFrame, *, as_groups: bool = False) -> "Coloring":
        """Numbers are amounts unless they are a few whole ones. None gives one colour."""
        if column is None:
            codes = np.zeros(len(samples), np.intp)
            return cls(None, codes, to_rgba_array(style.BLUE)[codes], [])
        values = sample_values(column, samples)
        missing = is_missing(values)
        if is_number(values) and not as_groups:
            numbers = np.where(missing, np.nan, values.to_numpy(np.float64, na_value=np.nan))
            distinct = np.unique(numbers[~missing])
            if len(distinct) > _MOST_NUMBERED_GROUPS or (distinct % 1).any():
                scale = ScalarMappable(Normalize(distinct[0], distinct[-1]), style.SEQUENTIAL)
                rgba = np.where(missing[:, None], to_rgba_array(style.GREY), scale.to_rgba(numbers))
                return cls(values.name, distinct.searchsorted(numbers), rgba, [], scale)
        groups = pd.Categorical(values.mask(missing) if missing.any() else values)
        groups = groups.remove_unused_categories()
        levels = [f"{x:.12g}" if isinstance(x, float) else x for x in groups.categories]
        palette = to_rgba_array([*style.colors(len(levels)), style.GREY])
        codes = np.where(missing, len(levels), groups.codes.astype(np.intp))
        return cls(values.name, codes, palette[codes], levels + [MISSING] * int(missing.any()))

    @property
    def repeats(self) -> bool:
        """Whether there are more groups than colours."""
        return len(self.levels) - (MISSING in self.levels) > len(style.PALETTE)

    @property
    def order(self) -> NDArray[np.intp]:
        """The samples by group, and otherwise as they came."""
        return np.argsort(self.codes, kind="stable")

    def take(self, positions: NDArray[np.intp]) -> "Coloring":
        """That of some samples, in a new order."""
        codes, rgba = self.codes[positions], self.rgba[positions]
        return Coloring(self.title, codes, rgba, self.levels, self.scale)

    def spread(self, most: int) -> NDArray[np.intp]:
        """The positions of at most so many samples, by group and taken evenly from each."""
        return self.order[evenly(len(self.codes), most)]

    def scatter(self, ax: Axes, x: NDArray[Any], y: NDArray[Any]) -> None:
        """Draw a point per sample, with a key. Shapes tell groups of one colour apart."""
        if not self.repeats or len(self.levels) > _MOST_IN_LEGEND:
            # Shuffled, so that the last group does not bury the rest.
            order = np.random.default_rng(0).permutation(len(x)) if len(x) > 500 else slice(None)
            style.points(ax, x[order], y[order], c=self.rgba[order])
            self.key(ax, marker="o")
            return
        shapes = np.array(style.markers(len(self.levels)))
        for shape in pd.unique(shapes):
            own = shapes[self.codes] == shape
            style.points(ax, x[own], y[own], len(x), c=self.rgba[own], marker=shape)
        self._legend(ax, list(shapes))

    def name_clouds(self, ax: Axes, x: NDArray[Any], y: NDArray[Any]) -> None:
        """Write the names of the groups that lie furthest out, each at its middle."""
        middles = pd.DataFrame({"x": x, "y": y}).groupby(self.codes).median()
        reach = (middles["x"] / (np.ptp(x) or 1)) ** 2 + (middles["y"] / (np.ptp(y) or 1)) ** 2
        outer = middles.loc[reach.nlargest(12).index]
        naming.name_points(ax, outer["x"], outer["y"], [self.levels[i] for i in outer.index])

    def key(self, ax: Axes, marker: str = "s") -> None:
        """Explain the colours beside the Axes, unless they repeat and so could not be told."""
        if self.scale is not None:
            title = "" if self.title is None else style.text(self.title)
            color_bar(ax, self.scale, title)
        elif self.levels and not self.repeats:
            self._legend(ax, [marker] * len(self.levels))

    def label_axis(self, ax: Axes, axis: Literal["x", "y"], ids: pd.Index) -> None:
        """Name the samples at 0, 1, ... if they fit, else the longest stretch of each group."""
        if style.names_fit(ax, axis) or not self.levels:
            names = list(ids)
            if self.repeats:
                names = [f"{n} ({self.levels[c]})" for n, c in zip(ids, self.codes, strict=True)]
            style.name_ticks(ax, axis, names, thin=False)
            return
        starts = np.flatnonzero(np.diff(self.codes, prepend=-1))
        lengths = np.diff(starts, append=len(ids))
        longest = np.sort(pd.Series(lengths).groupby(self.codes[starts]).idxmax().to_numpy())
        # A stretch with a small part of its group would pass for the place of the whole.
        sizes = np.bincount(self.codes)[self.codes[starts[longest]]]
        longest = longest[3 * lengths[longest] >= sizes]
        starts, lengths = starts[longest], lengths[longest]
        names = [self.levels[code] for code in self.codes[starts]]
        style.name_ticks(ax, axis, names, starts + (lengths - 1) / 2, priority=lengths)

    def strip(self, ax: Axes, bottom: float, top: float) -> None:
        """Draw a band with the colour of the sample at each of x = 0, 1, ..."""
        edges = (-0.5, len(self.codes) - 0.5, bottom, top)
        ax.imshow(self.rgba[None], extent=edges, aspect="auto", interpolation="nearest")
        if self.repeats:
            alike = (self.rgba[1:] == self.rgba[:-1]).all(axis=1) & (np.diff(self.codes) != 0)
            # Neighbours of one colour would pass for one group, unless the band is a blur anyway.
            if alike.sum() <= len(self.levels):
                ax.vlines(np.flatnonzero(alike) + 0.5, bottom, top, color="white", linewidth=0.8)

    def _legend(self, ax: Axes, shapes: list[str]) -> None:
        present, firsts = np.unique(self.codes, return_index=True)
        handles = [
            Line2D([], [], color=tuple(color), marker=shapes[code], linestyle="", markersize=5)
            for code, color in zip(present, self.rgba[firsts], strict=True)
        ]
        style.legend(ax, handles, [self.levels[code] for code in present], self.title)


def color_bar(
    ax: Axes, scale: ScalarMappable, title: str, bottom: float = 0.55, **options: Any
) -> None:
    """Explain a colour scale in a bar that belongs to the Axes, so that it moves with them."""
    slot = ax.inset_axes((1.02, bottom, 0.025, 0.45))
    bar = ax.figure.colorbar(scale, cax=slot, **options)
    bar.set_label(title, fontsize=style.SMALL)
    slot.tick_params(labelsize=style.SMALL)
