"""Principal components of the samples, once a design's effects are taken out of every gene."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastexpr import engine
from fastexpr.dataset import Dataset
from fastexpr.design import Design
from fastexpr.design.basis import independent_columns
from fastexpr.errors import InputError, listing, warn
from fastexpr.normalize.eigen import TOLERANCE, Rows, leading_eigenvectors
from fastexpr_kernels.components import centre_complete, shuffle_rows
from fastexpr_kernels.jit import Floats

#: With fewer, no p-value could reach ``SIGNIFICANCE``.
FEWEST_PERMUTATIONS, MOST_PERMUTATIONS = 19, 10_000
SIGNIFICANCE = 0.05
SCALE_HINT = (
    " It says whether genes get unit variance. "
    "The scale of the values is declared with fx.Dataset(data, scale=...)."
)
# Shares of a sum of squares below which what is left of it is rounding error.
_EXACT_FIT, _NO_VARIANCE = 1e-24, 1e-15
# A component this much shorter than the first is still accurate to about 1e-5.
_RESOLVED = 1e-6
# Variances are accurate to the square of this, which is plenty for permuted data.
_ROUGH = 1e-2


class GeneFits(NamedTuple):
    """Of each gene, after any scaling."""

    #: The residual sum of squares. NaN for a gene with missing values, which takes no part.
    squares: Floats
    #: On the rows of ``Residuals.effects``.
    coefficients: Floats


@dataclass(frozen=True)
class Residuals:
    """Turns a block of genes into what is decomposed."""

    #: Orthonormal rows of mean zero, (columns, samples), that span the design with an intercept.
    effects: Floats
    unit_variance: bool = False
    #: For permuted data, each gene's random key.
    keys: np.ndarray | None = None

    @classmethod
    def of(cls, design: Design | None, n_samples: int, unit_variance: bool) -> "Residuals":
        if design is None:
            return cls(np.empty((0, n_samples)), unit_variance)
        columns = np.column_stack([np.ones(n_samples), design.matrix])
        basis = np.linalg.qr(columns[:, independent_columns(columns)])[0]
        return cls(np.ascontiguousarray(basis.T[1:]), unit_variance)

    @property
    def df(self) -> int:
        return self.effects.shape[1] - len(self.effects) - 1

    def __call__(self, genes: slice, block: Floats) -> GeneFits:
        squares, coefficients = self._remove_effects(block, centre_complete(block))
        if self.keys is not None:
            shuffle_rows(block, self.keys[genes])
            squares, coefficients = self._remove_effects(block, squares)
        if self.unit_variance:
            factors = np.sqrt(self.df / np.where(squares > 0, squares, np.inf))[:, None]
            block *= factors
            return GeneFits(squares * factors[:, 0] ** 2, coefficients * factors)
        return GeneFits(squares, coefficients)

    def _remove_effects(self, block: Floats, totals: Floats) -> tuple[Floats, Floats]:
        if not len(self.effects):
            return totals, np.empty((len(block), 0))
        coefficients = block @ self.effects.T
        block -= coefficients @ self.effects
        squares = np.einsum("ij,ij->i", block, block)
        varies = squares > _EXACT_FIT * totals
        block[~varies] = 0
        return np.where(varies, squares, 0 * totals), coefficients


class Components(NamedTuple):
    """Residuals ~ ``(loadings * lengths) @ directions.T``, with both of unit length."""

    directions: Floats
    loadings: Floats
    lengths: Floats
    genes: GeneFits

    @property
    def shares(self) -> Floats:
        """Of the whole residual variance."""
        return self.lengths**2 / np.nansum(self.genes.squares)

    def first(self, count: int) -> "Components":
        directions, loadings = self.directions[:, :count], self.loadings[:, :count]
        return Components(directions, loadings, self.lengths[:count], self.genes)


def decompose(data: Dataset, residuals: Residuals, wanted: int) -> Components:
    """The leading components, each signed so that its largest loading is positive."""
    found = _components(data, residuals, wanted, TOLERANCE)
    incomplete = np.isnan(found.genes.squares)
    if not found.lengths.any():
        raise InputError(
            "No gene both varies and has a value in every sample, so there are no components. "
            "Fill in missing values, or leave out the samples that have most of them."
        )
    if incomplete.any():
        warn(
            f"{incomplete.sum():,} of {len(incomplete):,} genes have missing or infinite values, "
            f"and are left out of the components: {listing(data.genes.index[incomplete])}."
        )
    if (faint := (found.lengths > 0) & (found.lengths < _RESOLVED * found.lengths[0])).any():
        gene = data.genes.index[int(np.nanargmax(found.genes.squares))]
        warn(
            f"The components from number {faint.argmax() + 1} on are so much smaller than the "
            f"first that rounding distorts them. Look for a wild value in {gene!r}, or take logs."
        )
    sizes = np.abs(found.loadings.T, order="C")
    # Of loadings that tie but for rounding, the first decides.
    largest = (sizes >= (1 - 1e-5) * sizes.max(axis=1, keepdims=True)).argmax(axis=1)
    signs = np.sign(found.loadings[largest, np.arange(wanted)])
    loadings = found.loadings * signs
    loadings[incomplete] = np.nan
    return found._replace(directions=found.directions * signs, loadings=loadings)


def permutation_test(
    data: Dataset, residuals: Residuals, shares: Floats, permutations: int, seed: int
) -> tuple[Floats, Floats]:
    """Each component's mean share once every gene is shuffled on its own, and its p-value."""
    rng = np.random.default_rng(seed)
    chance = np.empty((permutations, len(shares)))
    for row in chance:
        keys = rng.integers(2**64, size=data.shape[0], dtype=np.uint64)
        row[:] = _components(data, replace(residuals, keys=keys), len(shares), _ROUGH).shares
    p_values = (1 + (chance >= shares * (1 - 1e-9)).sum(axis=0)) / (1 + permutations)
    # A component cannot stand out if a larger one does not.
    return chance.mean(axis=0), np.maximum.accumulate(p_values)


def _components(data: Dataset, residuals: Residuals, wanted: int, tolerance: float) -> Components:
    by_genes = data.shape[0] >= data.shape[1]
    if by_genes:
        rows = Rows(data.matrix, engine.GENES, residuals)
    else:
        # The genes x genes problem is the smaller, but a block of samples cannot centre a gene.
        fits: list[GeneFits] = []

        def fill(target: engine.Target) -> None:
            work = partial(_write, residuals)
            fits.append(engine.map_genes(work, data.matrix, label="Centring", into=target))

        rows = Rows(data.derive(fill, scale="unknown").matrix, engine.SAMPLES, _as_it_is)
    vectors, projections, details = leading_eigenvectors(rows, wanted, tolerance)
    squares = np.einsum("ij,ij->j", projections, projections)
    lengths = np.sqrt(np.where(squares > _NO_VARIANCE * squares[0], squares, 0))
    projections /= np.where(lengths > 0, lengths, np.inf)
    if by_genes:
        return Components(vectors, projections, lengths, details)
    return Components(projections, vectors * (lengths > 0), lengths, fits[0])


def _write(residuals: Residuals, genes: slice, block: Floats, out: Floats) -> GeneFits:
    fits = residuals(genes, block)
    out[...] = block
    return fits


def _as_it_is(samples: slice, block: Floats) -> None:
    """The stored residuals need no preparing."""
