"""Plots of the quality of Affymetrix arrays."""

import os
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator

import fastexpr as fx
from fastexpr.errors import InputError
from fastexpr.plot import groups, naming, style
from fastexpr.plot.groups import Coloring, Column

_MOST_NAMED = 16
# Residuals are mostly noise. A scratch or bubble shows once a few neighbours share a pixel.
_RESIDUAL_PIXELS = 240


def chip(source: Any, sample: str | int | None = None, *, ax: Axes | None = None) -> Axes:
    """One array as it lay in the scanner, to show scratches, bubbles and gradients.

    Parameters
    ----------
    source, sample
        A scan from ``fx.microarray.read_cel``, or its path, gives log2 intensities. The result of
        ``fx.microarray.affy_quality`` and a sample give that array's residuals, averaged over
        neighbouring cells, in which faults stand out far better.

    Examples
    --------
    >>> files, layout = fx.microarray.simulate_cel_files("scans", n_arrays=4)
    >>> chip(fx.microarray.affy_quality(files, layout), "array1").get_title()
    'array1'
    """
    if isinstance(source, fx.microarray.AffyQuality):
        if sample is None:
            raise InputError(f"Say which array to draw, such as {source.arrays.index[0]!r}.")
        cells = source.residual_image(sample)
        step = -(-max(cells.shape) // _RESIDUAL_PIXELS)
        image = _coarser(_coarser(cells.to_numpy(), step).T, step).T
        # The same limits for every array, so that a poor one looks worse than a good one.
        norm, palette, title = Normalize(-0.5, 0.5), style.DIVERGING, "Residual (log2)"
        name = sample if isinstance(sample, str) else source.arrays.index[sample]
    else:
        is_scan = isinstance(source, fx.microarray.Cel)
        if not (is_scan or isinstance(source, str | os.PathLike)):
            raise InputError("Give a CEL file, or the result of fx.microarray.affy_quality.")
        cel = source if is_scan else fx.microarray.read_cel(source)
        image, step = np.log2(np.maximum(cel.intensity, 1), dtype=np.float32), 1
        norm = Normalize(*np.percentile(image, [1, 99]))
        palette, title = "gray", "log2 intensity"
        name = sample or (cel.header.chip_type if is_scan else Path(source).name)
    ax = style.axes(ax, (6, 5))
    frame = (-0.5, step * image.shape[1] - 0.5, step * image.shape[0] - 0.5, -0.5)
    drawn = ax.imshow(image, mpl.colormaps[palette].with_extremes(bad="0.85"), norm, extent=frame)
    groups.color_bar(ax, drawn, title, extend="both")
    ax.set_title(style.text(name), fontsize="medium")
    ax.set(xlabel="x", ylabel="y")
    return ax


def degradation(
    quality: "fx.microarray.AffyQuality",
    *,
    color: Column = None,
    highlight: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Each array's mean intensity along its probe sets. Degraded RNA rises more steeply.

    Parameters
    ----------
    quality
        From ``fx.microarray.affy_quality``.
    color
        A sample column, or a value per array.
    highlight
        The arrays to name. By default all of up to 16, or else the three steepest.

    Examples
    --------
    >>> files, layout = fx.microarray.simulate_cel_files("scans", n_arrays=4)
    >>> len(degradation(fx.microarray.affy_quality(files, layout)).texts)
    4
    """
    if not isinstance(quality, fx.microarray.AffyQuality):
        raise InputError("Give the result of fx.microarray.affy_quality.")
    table, coloring = quality.degradation, Coloring.of(color, quality.rle.samples)
    x, rises = table.columns.to_numpy(np.float64), table.sub(table.iloc[:, 0], axis=0).to_numpy()
    few = len(table) <= _MOST_NAMED
    named = groups.chosen(highlight, table.index)
    if highlight is None:
        named = np.argsort(-rises[:, -1])[: None if few else 3]
    ax, lines = style.axes(ax), np.stack(np.broadcast_arrays(x, rises), axis=-1)
    weight: dict[str, Any] = {"linewidths": 1.2} if few else {"linewidths": 0.5, "alpha": 0.4}
    many = len(lines) > style.MOST_VECTOR_SHAPES
    ax.add_collection(LineCollection(list(lines), colors=coloring.rgba, rasterized=many, **weight))
    if highlight is not None or not few:
        ax.add_collection(LineCollection(list(lines[named]), colors=style.INK, linewidths=1.2))
    ends = np.full(len(named), x[-1]), rises[named, -1]
    naming.name_points(ax, *ends, table.index[named], sides=(1,))
    ax.autoscale_view()
    ax.set_xticks([at for at in MaxNLocator(integer=True).tick_values(x[0], x[-1]) if at in x])
    longest = min(max(map(len, table.index[named]), default=0), naming.LONGEST)
    share = min((16 + naming.SIZE * style.LETTER_WIDTH * longest) / style.extent(ax, "x"), 0.5)
    ax.set_xlim(x[0] - 0.2, x[-1] + 1.2 * len(x) * share / (1 - share))
    ax.set(xlabel="Probe position, from 5' to 3'", ylabel="Mean log2 intensity, less the first")
    coloring.key(ax)
    return ax


def _coarser(image: np.ndarray, step: int) -> np.ndarray:
    return pd.DataFrame(image).groupby(np.arange(len(image)) // step).mean().to_numpy()
