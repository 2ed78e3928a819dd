"""Histograms with equal bins, which need no sorting."""

import math

import numpy as np

from fastexpr_kernels.jit import Floats, kernel
from fastexpr_kernels.vecmath import log


@kernel
def grid_counts(block: Floats, logs: bool, low: float, step: float, n_bins: int) -> Floats:
    """Each row's values, or their log2(value + 1), counted in bins. The rest are left out."""
    counts = np.zeros((len(block), n_bins + 1))
    bins, scale = np.empty(block.shape[1], np.uint32), 1.0 / step
    for row in range(len(block)):
        for i in range(len(bins)):
            value = block[row, i]
            place = ((log(value + 1.0) * (1.0 / math.log(2.0)) if logs else value) - low) * scale
            bins[i] = np.int32(place if (place >= 0.0) & (place < n_bins) else float(n_bins))
        for i in range(len(bins)):
            counts[row, bins[i]] += 1.0
    return counts[:, :n_bins].copy()
