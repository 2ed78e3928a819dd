"""The residuals of a linear fit by level, block or sample, for when these differ in noise.

Leverages and influences are those of the design and the sample weights, which all genes share.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from fastexpr import engine
from fastexpr.de.levels import FEWEST_DF, Levels, SampleNoise, probe_genes, relative_squares
from fastexpr.de.linear.least_squares import LeastSquares, Model
from fastexpr.de.linear.response import Blocks
from fastexpr.engine.matrix import ALL
from fastexpr_kernels.jit import Bools, Floats


def orthonormal(model: Model) -> Floats:
    """The weighted design with orthonormal rows, (columns, samples)."""
    return model.orthonormal * np.sqrt(model.weights)


def on_orthonormal(model: Model, contrast: Floats) -> Floats:
    """Weights on the design columns as weights on those rows."""
    return contrast @ model.basis.to_design @ model.whitener.T


def level_residuals(fit: LeastSquares, levels: Levels) -> tuple[Floats, Floats]:
    """Weighted sums of squares and their df, both (genes, levels), from one pass."""
    work = partial(_level_sums, levels, fit.estimates.coefficients)
    return fit.model.walk(work, "Variance of each level")


def block_residuals(
    fit: LeastSquares, blocks: Blocks, contrasts: Sequence[Floats]
) -> tuple[tuple[Floats, Floats], ...]:
    """For each contrast, a sum of squares and df from what each block's residuals add to it.

    This assumes nothing about variances or correlations within a block. With a complete set of
    donors it leads to the paired t-test. The df are those of Bell and McCaffrey (2002).
    """
    (order, starts), sizes, rho = blocks.members, blocks.sizes, blocks.correlation
    q = orthonormal(fit.model)[:, order]

    def sums(values: Floats) -> Floats:
        return np.add.reduceat(values, starts[:-1], axis=-1)

    # The design times the inverse of the correlation matrix.
    solved = (q - np.repeat(sums(q) * rho / (1 - rho + sizes * rho), sizes, axis=1)) / (1 - rho)
    root = np.linalg.inv(np.linalg.cholesky(solved @ q.T))
    parts = []
    for contrast in contrasts:
        influence = on_orthonormal(fit.model, contrast) @ root.T @ root @ solved
        own = (1 - rho) * sums(influence**2) + rho * sums(influence) ** 2
        # The blocks' contributions have the covariance diag(own) - fitted' fitted.
        fitted = root @ sums(q * influence)
        lost = np.square(fitted).sum(axis=0)
        trace = (own - lost).sum()
        norm = own @ (own - 2 * lost) + np.square(fitted @ fitted.T).sum()
        df = trace**2 / norm if trace > 1e-6 * own.sum() else 0.0
        parts.append((influence * np.sqrt(df / trace if df else 0), df))
    work = partial(_block_sums, blocks, parts, fit.estimates.coefficients)
    return fit.model.walk(work, "Variance between blocks")


def sample_noise(fit: LeastSquares) -> SampleNoise:
    """How noisy each sample is."""
    genes = probe_genes(len(fit.estimates.df))
    model = Model(fit.response.select(genes, ALL), fit.basis)
    df = 1 - np.square(orthonormal(model)).sum(axis=0)
    work = partial(_sample_sums, df, fit.estimates.coefficients[genes])
    return SampleNoise(*model.walk(work, "Noise of each sample"))


def _residuals(
    coefficients: Floats, model: Model, genes: slice, values: Floats, weights: Floats | None
) -> tuple[Floats, Bools]:
    """Weighted residuals, and which values are present."""
    values, weights = model.masked(values, weights)
    values -= coefficients[genes] @ model.basis.vectors
    values *= np.sqrt(weights)
    return values, weights > 0


def _level_sums(levels: Levels, *block: Any) -> tuple[Floats, Floats]:
    residuals, present = _residuals(*block)
    return levels.sums(residuals**2), levels.residual_df(levels.sums(present))


def _block_sums(
    blocks: Blocks, parts: list[tuple[Floats, float]], *block: Any
) -> tuple[tuple[Floats, Floats], ...]:
    order, starts = blocks.members
    residuals, present = (values.take(order, 1) for values in _residuals(*block))
    results, present = [], present.astype(float)
    for influence, df in parts:
        squares = np.square(np.add.reduceat(residuals * influence, starts[:-1], axis=1)).sum(axis=1)
        left = (df + 1) * (present @ influence**2) / (influence @ influence or 1) - 1
        results.append((squares, np.where(left >= FEWEST_DF, left, 0)))
    return tuple(results)


def _sample_sums(df: Floats, *block: Any) -> engine.Total:
    residuals, present = _residuals(*block)
    return engine.Total(relative_squares(np.nan_to_num(residuals**2), present * df))
