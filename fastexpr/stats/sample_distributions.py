"""How the values of each sample are distributed."""

from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fastexpr import engine
from fastexpr.dataset import DataLike, as_dataset
from fastexpr.errors import InputError, require_flag
from fastexpr_kernels.histograms import grid_counts
from fastexpr_kernels.jit import Floats, Ints
from fastexpr_kernels.selection import row_quantiles

_BINS = 256
_NORMAL_IQR = 1.349


def sample_quantiles(
    data: DataLike, probabilities: ArrayLike = (0, 0.25, 0.5, 0.75, 1)
) -> pd.DataFrame:
    """Quantiles of each sample's finite values, (samples, probabilities), as NumPy's.

    Examples
    --------
    >>> sample_quantiles([[1.0, 10.0], [2.0, np.nan], [6.0, 30.0]], [0.5, 1])
        0.5   1.0
    0   2.0   6.0
    1  20.0  30.0
    """
    data, shares = as_dataset(data), np.atleast_1d(np.asarray(probabilities, float))
    if shares.ndim != 1 or not len(shares) or not ((shares >= 0) & (shares <= 1)).all():
        raise InputError(f"probabilities must be numbers from 0 to 1, not {probabilities!r}.")
    values = engine.map_samples(partial(_quantiles, shares), data.matrix, label="Summarising")
    return pd.DataFrame(values, data.samples.index, shares)


def sample_histograms(data: DataLike, edges: ArrayLike) -> pd.DataFrame:
    """How many of each sample's values lie between ``edges``, (samples, bins), as by NumPy.

    The columns are the bins' lower edges. Only the last bin includes its upper edge.

    Examples
    --------
    >>> sample_histograms([[0.1, 0.7], [0.2, np.nan], [1.0, 0.5]], [0, 0.5, 1])
       0.0  0.5
    0    2    1
    1    0    2
    """
    data, cuts = as_dataset(data), np.asarray(edges, float)
    if cuts.ndim != 1 or len(cuts) < 2 or not (np.diff(cuts) > 0).all():
        raise InputError("edges must be two or more increasing numbers.")
    counts = engine.map_samples(partial(_histograms, cuts), data.matrix, label="Counting")
    return pd.DataFrame(counts, data.samples.index, cuts[:-1])


def sample_densities(data: DataLike, *, log: bool = False) -> pd.DataFrame:
    """A Gaussian kernel density of each sample's finite values, (samples, grid points).

    All samples share the grid, and a bandwidth from Silverman's rule for the typical sample.
    With ``log``, the densities are those of log2(value + 1). The data are read twice.

    Examples
    --------
    >>> densities = sample_densities(np.random.default_rng(0).normal(8, 1, (5000, 2)))
    >>> densities.idxmax(axis=1).round().tolist()
    [8.0, 8.0]
    """
    from scipy.ndimage import gaussian_filter1d

    require_flag("log", log)
    data = as_dataset(data)
    spans = sample_quantiles(data, (0, 0.25, 0.75, 1)).dropna().to_numpy()
    if not len(spans):
        raise InputError("The data have no finite values.")
    if log:
        if spans.min() <= -1:
            raise InputError(f"The value {spans.min():g} has no log2(value + 1).")
        spans = np.log2(spans + 1)
    low, high = spans.min(), spans.max()
    reach = high - low or 1.0
    spread = np.median(spans[:, 2] - spans[:, 1]) / _NORMAL_IQR or reach / 6
    bandwidth = max(0.9 * spread * data.shape[0] ** -0.2, reach / _BINS)
    edges, step = np.linspace(low - 3 * bandwidth, high + 3 * bandwidth, _BINS + 1, retstep=True)
    count = partial(_on_grid, bool(log), float(edges[0]), float(step))
    counts = engine.map_samples(count, data.matrix, label="Counting")
    totals = counts.sum(axis=1, keepdims=True)
    smooth = gaussian_filter1d(counts, bandwidth / step, axis=1, mode="constant")
    smooth /= np.where(totals > 0, totals * step, np.nan)
    return pd.DataFrame(smooth, data.samples.index, edges[:-1] + step / 2, copy=False)


def _quantiles(shares: Floats, samples: slice, block: Floats) -> Floats:
    block[np.isinf(block)] = np.nan
    ends = {0: np.fmin, 1: np.fmax}
    return np.column_stack(
        [ends[p].reduce(block, axis=1) if p in ends else row_quantiles(block, p) for p in shares]
    )


def _on_grid(log: bool, low: float, step: float, samples: slice, block: Floats) -> Floats:
    return grid_counts(block, log, low, step, _BINS)


def _histograms(edges: Floats, samples: slice, block: Floats) -> Ints:
    block.sort()
    below = np.array([row.searchsorted(edges) for row in block])
    below[:, -1] = [row.searchsorted(edges[-1], "right") for row in block]
    return np.diff(below)
