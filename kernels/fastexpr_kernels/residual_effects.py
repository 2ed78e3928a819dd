"""Residuals of weighted fits, rotated so that they are independent and equally variable."""

import math

import numpy as np

from fastexpr_kernels.jit import Floats, kernel, vector_kernel


@kernel
def residual_effects(values: Floats, weights: Floats, design: Floats) -> None:
    """Replace each gene's values by Q'y of its weighted design, with zeros for the fitted part.

    ``design`` is (columns, samples). Q is that of Householder reflections without pivoting.
    """
    n_columns, n_samples = design.shape
    columns, roots = np.empty((n_columns, n_samples)), np.empty(n_samples)
    for gene in range(len(values)):
        y = values[gene]
        for i in range(n_samples):
            roots[i] = math.sqrt(weights[gene, i])
            y[i] *= roots[i]
        for j in range(n_columns):
            for i in range(n_samples):
                columns[j, i] = design[j, i] * roots[i]
        for j in range(n_columns):
            mirror = columns[j, j:]
            length = math.sqrt(_dot(mirror, mirror))
            if length > 0.0:
                scale = 1.0 / (length * (length + abs(mirror[0])))
                mirror[0] += length if mirror[0] >= 0.0 else -length
                for later in range(j + 1, n_columns):
                    _reflect(columns[later, j:], mirror, scale)
                _reflect(y[j:], mirror, scale)
            y[j] = 0.0


@vector_kernel
def _dot(first: Floats, second: Floats) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@vector_kernel
def _reflect(vector: Floats, mirror: Floats, scale: float) -> None:
    along = _dot(vector, mirror) * scale
    for i in range(len(vector)):
        vector[i] -= along * mirror[i]
