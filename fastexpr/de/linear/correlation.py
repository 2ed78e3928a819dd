"""How much correlation between the genes of a set inflates the variance of their mean."""

from functools import partial
from typing import Any

import numpy as np

from fastexpr import engine
from fastexpr.dataset import Dataset
from fastexpr.de.linear.least_squares import LeastSquares, Model
from fastexpr.engine.matrix import ALL
from fastexpr.errors import InputError
from fastexpr_kernels.jit import Floats, Ints
from fastexpr_kernels.residual_effects import residual_effects

_LEAST_VARIANCE = 1e-8


def variance_inflation(
    fit: LeastSquares, design: Floats, genes: Ints, members: Any, data: Dataset
) -> Floats:
    """The factor of each set, from the residuals of the fit's ``genes`` (Wu and Smyth 2012).

    ``members`` is sparse, (sets, genes), and ``data`` the same genes. The scaled residuals are
    kept as ``data`` is, in memory or in a temporary store, and then read by sample.
    """
    if fit.response.blocks:
        raise InputError(
            "The correlation between genes cannot be estimated from a fit with blocks. Fix it at "
            "a number, or put the blocks in the design."
        )
    model = Model(fit.response.select(genes, ALL), fit.basis)
    df = len(design) - design.shape[1]
    # With weights of their own, genes share no residual space, and each needs its own rotation.
    own = np.ascontiguousarray(design.T) if fit.estimates.own_covariance.any() else None

    def fill(into: engine.Target) -> None:
        work = partial(_scaled_residuals, model, own, df)
        engine.map_genes(work, *model.response.matrices, label="Residuals", into=into)

    residuals = data.derive(fill, scale="unknown")
    squares = engine.map_samples(
        partial(_squared_sums, members.astype(np.float64)),
        residuals.matrix,
        label="Correlation between genes",
        extra_cells=members.shape[0],
    )
    return squares / (df * np.diff(members.indptr))


def _scaled_residuals(
    model: Model, design: Floats | None, df: int, genes: slice, *blocks: Floats
) -> None:
    values, weights = model.response(genes, *blocks[:-1])
    if design is None:
        values -= values @ model.weighted.T @ model.orthonormal
        values *= np.sqrt(model.weights)
    else:
        values, weights = model.masked(values, weights)
        residual_effects(values, weights, design)
    variances = np.einsum("ij,ij->i", values, values) / df
    blocks[-1][...] = values / np.sqrt(np.maximum(variances, _LEAST_VARIANCE))[:, None]


def _squared_sums(members: Any, samples: slice, block: Floats) -> engine.Total:
    sums = members @ block.T
    return engine.Total(np.einsum("ij,ij->i", sums, sums))
