"""Plots of cell-type fractions."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.patches import Patch, StepPatch

from fastexpr.errors import InputError, listing, require_flag, warn
from fastexpr.labels import as_ids
from fastexpr.plot import style

_MOST_SEPARATE_BARS, _MOST_BARS = 60, 1000
# Measured shares can add up to a little over 1, or list a type twice, but percentages are larger.
_LARGEST_FRACTION = 1.5


def fractions(result: Any, *, sort: bool | None = None, ax: Axes | None = None) -> Axes:
    """Stacked bars of each sample's cell types.

    Parameters
    ----------
    result
        A ``Deconvolution``, or a table of fractions, (samples, cell types).
    sort
        Group the samples by their largest type, and order them by its share. By default that is
        done to more than 60 samples. Beyond 1,000, each bar is the mean of some neighbours.

    Examples
    --------
    >>> shares = pd.DataFrame({"T": [0.7, 0.4], "B": [0.3, 0.6]}, ["x", "y"])
    >>> fractions(shares).get_ylabel()
    'Fraction'
    """
    table = _table(result, "The fractions")
    n, many = len(table), len(table) > _MOST_SEPARATE_BARS
    sort = many if sort is None else sort
    require_flag("sort", sort)
    if sort:
        shares = table.fillna(0).to_numpy()
        rank = np.argsort(np.argsort(-shares.sum(axis=0), kind="stable"))
        order = np.lexsort((-shares.max(axis=1), rank[shares.argmax(axis=1)], ~shares.any(axis=1)))
        table = table.iloc[order]
    edges = np.linspace(0, n, min(n, _MOST_BARS) + 1).round().astype(int)
    bars = table.groupby(np.repeat(np.arange(len(edges) - 1), np.diff(edges))).mean()
    heights = bars.fillna(0).to_numpy().T
    tops, colors = heights.cumsum(axis=0), _colors(table.columns)
    ax = style.axes(ax, (7.5 if n > 12 else 6, 4.4))
    for top, height, color in zip(tops, heights, colors, strict=True):
        if many:
            # Axes.stairs would spend most of its time finding limits that are known.
            band = StepPatch(top, edges - 0.5, baseline=top - height, facecolor=color, linewidth=0)
            band.set_antialiased(False)
            ax.add_artist(band)
        else:
            ax.bar(range(n), height, 0.85, top - height, color=color, edgecolor="w", linewidth=0.3)
    ax.set(xlim=(-0.5, n - 0.5), ylim=(0, max(1, tops.max())), ylabel="Fraction")
    if many:
        ax.set_xlabel(f"{n:,} samples" + (", by their largest cell type" if sort else ""))
    else:
        style.name_ticks(ax, "x", table.index)
        for position in np.flatnonzero(table.isna().all(axis=1)).tolist():
            ax.text(
                position, 0.5, "no fit", rotation=90, ha="center", va="center", size=style.SMALL
            )
    style.legend(ax, [Patch(color=color) for color in colors[::-1]], table.columns[::-1])
    return ax


def fractions_against_truth(result: Any, truth: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Estimated against known fractions, with the RMSE and correlation over all points.

    Parameters
    ----------
    result
        A ``Deconvolution``, or a table of fractions, (samples, cell types).
    truth
        Known fractions from 0 to 1, in the same layout. Samples and types are matched by name,
        and it may have further ones.

    Examples
    --------
    >>> shares = pd.DataFrame({"T": [0.7, 0.4], "B": [0.3, 0.6]}, ["x", "y"])
    >>> known = pd.DataFrame({"B": [0.5, 0.2], "T": [0.5, 0.8]}, ["y", "x"])
    >>> fractions_against_truth(shares, known).get_title()
    'RMSE 0.100, r = 0.89'
    """
    estimates, known = _matched(_table(result, "The fractions"), _table(truth, "The truth"))
    x, y = known.to_numpy(), estimates.to_numpy()
    if not (both := ~np.isnan(x + y)).any():
        raise InputError("No fraction is both estimated and known.")
    ax = style.axes(ax, (6.2, 4.6))
    limit = 1.04 * max(x[both].max(), y[both].max(), 0.01)
    ax.plot([0, limit], [0, limit], color=style.INK, linewidth=0.7, zorder=3)
    looks = zip(style.colors(x.shape[1]), style.markers(x.shape[1]), strict=True)
    handles = [
        style.points(ax, x[:, i], y[:, i], x.size, color=color, marker=marker, zorder=2)
        for i, (color, marker) in enumerate(looks)
    ]
    # Types with a narrow range go on top, where those that cover it cannot hide them.
    for place, i in enumerate(np.argsort(-known.std().fillna(0).to_numpy())):
        handles[i].set_zorder(2 + place / len(handles))
    title = f"RMSE {np.sqrt(np.mean((x - y)[both] ** 2)):.3f}"
    if np.ptp(x[both]) > 0 and np.ptp(y[both]) > 0:
        title += f", r = {np.corrcoef(x[both], y[both])[0, 1]:.2f}"
    span = (-0.02 * limit, limit)
    ax.set(xlim=span, ylim=span, xlabel="True fraction", ylabel="Estimated fraction", title=title)
    style.legend(ax, handles, estimates.columns)
    return ax


def _table(result: Any, name: str) -> pd.DataFrame:
    table = result if isinstance(result, pd.DataFrame) else getattr(result, "fractions", None)
    if table is None or table.empty or any(dtype.kind not in "iuf" for dtype in table.dtypes):
        raise InputError(f"{name} must be a table of numbers, samples x cell types.")
    values = table.to_numpy(np.float64, na_value=np.nan)
    if (outside := (values < 0) | (values > _LARGEST_FRACTION)).any():
        raise InputError(
            f"{name} must lie between 0 and 1, but one value is {values[outside][0]:g}. Divide "
            "percentages by 100."
        )
    return pd.DataFrame(values, as_ids(table.index), as_ids(table.columns))


def _matched(estimates: pd.DataFrame, known: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    shared = []
    for kind, ours, theirs in zip(("sample", "cell type"), estimates.axes, known.axes, strict=True):
        for ids in (ours, theirs):
            if ids.has_duplicates:
                raise InputError(f"The {kind} {listing(ids[ids.duplicated()].unique())} repeats.")
        if not (found := ours.isin(theirs)).any():
            raise InputError(
                f"The truth has no {kind} {listing(ours, 3)}, but {listing(theirs, 3)}. It must be "
                "samples x cell types, with the same names."
            )
        if not found.all():
            warn(f"The truth has no {kind} {listing(ours[~found])}, so the plot leaves that out.")
        shared.append(ours[found])
    return estimates.loc[shared[0], shared[1]], known.loc[shared[0], shared[1]]


def _colors(types: pd.Index) -> list[str]:
    """Bars cannot differ by marker, so many types need more colours than the shared eight."""
    palette = list(style.PALETTE)
    if len(types) - ("other" in types) > len(palette):
        dark, light = range(0, 20, 2), range(1, 20, 2)
        palette = [to_hex(colormaps["tab20"](i)) for i in (*dark, *light) if i not in (14, 15)]
        palette += [to_hex(colormaps["tab20b"](i)) for i in (*range(0, 20, 4), *range(2, 20, 4))]
    return [
        style.GREY if name == "other" else palette[i % len(palette)] for i, name in enumerate(types)
    ]
