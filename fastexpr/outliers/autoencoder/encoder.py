"""The linear encoder: principal components of log counts whose outliers have been clipped."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastexpr import engine
from fastexpr.normalize.eigen import TOLERANCE, Eigenvectors, Rows, leading_eigenvectors
from fastexpr_kernels.jit import Floats
from fastexpr_kernels.nb_robust import clip_residuals, clipped_spreads, log_counts

MOST_DIMENSIONS = 256
_FIRST_TRY = 32
_ROUNDS, _ENCODING_STEPS = 3, 4
# Enough for choosing the dimension.
_ROUGH = 3e-2
_LEAST_SPREAD, _LEAST_SAMPLE_SPREAD = 0.01, 0.7
# A gene's weight also counts this share of its explained variance, so that none takes over.
_EXPLAINED_SHARE = 0.02
_MOST_LEVERAGE = 0.8


class Encoder(NamedTuple):
    """log(1 + count / size factor) is about ``loadings @ position``. Each field is by gene.

    A position is a 1, for the intercept, and then the latent coordinates.
    """

    loadings: Floats
    #: The standard deviation of the residuals.
    spreads: Floats
    #: From residuals to the change of the latent coordinates, (genes, dimension).
    weights: Floats
    #: The share of its own clipped residual by which a gene moves its reconstruction.
    echoes: Floats

    def encode(self, counts: Floats, size_factors: Floats) -> tuple[Floats, Floats]:
        """The position of each sample, a row of ``counts``, and the spread of its residuals."""
        logs = log_counts(counts, 1 / size_factors, np.ones(counts.shape[1]))
        positions = np.zeros((len(logs), self.loadings.shape[1]))
        positions[:, 0] = 1
        for _ in range(_ENCODING_STEPS):
            residuals = logs - positions @ self.loadings.T
            spreads = clipped_spreads(residuals, self.spreads)
            clip_residuals(residuals, spreads, self.spreads)
            positions[:, 1:] += residuals @ self.weights
        return positions, spreads


@dataclass(frozen=True)
class _Cleaner:
    """Turns counts into what is decomposed: clipped about the fit so far, centred and weighted."""

    inverse_sizes: Floats
    #: (1 + dimension, samples).
    design: Floats
    sample_spreads: Floats
    loadings: Floats
    gene_spreads: Floats
    #: What each gene is divided by.
    scales: Floats

    def residuals(self, genes: slice, counts: Floats) -> tuple[Floats, Floats]:
        fitted = self.loadings[genes] @ self.design
        logs = log_counts(counts, np.ones(len(counts)), self.inverse_sizes)
        logs -= fitted
        return logs, fitted

    def __call__(self, genes: slice, block: Floats) -> tuple[Floats, engine.Total]:
        """The centre of each gene, and the sum of squares of each sample."""
        residuals, fitted = self.residuals(genes, block)
        clip_residuals(residuals, self.gene_spreads[genes], self.sample_spreads)
        np.add(fitted, residuals, out=block)
        weights = self.sample_spreads**-2
        centres = block @ (weights / weights.sum())
        block -= centres[:, None]
        block *= 1 / self.scales[genes, None]
        block *= 1 / self.sample_spreads
        return centres, engine.Total(np.einsum("ij,ij->j", block, block))


def most_dimensions(n_genes: int, n_samples: int) -> int:
    """The largest dimension that leaves enough samples and genes to judge a count by."""
    return min(n_samples // 2, n_genes // 4, MOST_DIMENSIONS)


def fit_encoder(counts: engine.Matrix, size_factors: Floats, dimension: int | None) -> Encoder:
    """Alternate between the components, and the noise of each gene and sample about them."""
    n_samples = counts.shape[1]
    inverse_sizes, ones = 1 / size_factors, np.ones(n_samples)
    centres, spreads = engine.map_genes(partial(_medians, inverse_sizes), counts, label="Centring")
    cleaner = _Cleaner(inverse_sizes, ones[None], ones, centres[:, None], spreads, spreads)
    chosen = 0
    for round_ in range(_ROUNDS):
        rows = Rows(counts, engine.GENES, cleaner)
        if dimension is None and round_ < _ROUNDS - 1:
            found, chosen = _choose_dimension(rows, max(_FIRST_TRY, chosen * 3 // 2))
        else:
            chosen = chosen if dimension is None else dimension
            found = leading_eigenvectors(rows, max(chosen, 1), TOLERANCE)
            if dimension is None:
                chosen = min(chosen, _above_noise(found, counts.shape))
        centres, squares = found.details
        vectors, projections = found.vectors[:, :chosen], found.projections[:, :chosen]
        lengths = np.maximum(np.einsum("ij,ij->j", projections, projections), 1e-300)
        scales, root = cleaner.scales[:, None], math.sqrt(n_samples)
        cleaner = replace(
            cleaner,
            design=np.vstack([ones, vectors.T * (root * cleaner.sample_spreads)]),
            loadings=np.column_stack([centres, projections * (scales / root)]),
            sample_spreads=_sample_spreads(cleaner.sample_spreads, vectors, lengths, squares),
        )
        spreads = engine.map_genes(partial(_gene_spreads, cleaner), counts, label="Gene noise")
        leverages = np.minimum(projections**2 @ (1 / lengths), _MOST_LEVERAGE)
        # By its own residuals, a gene that leads a component would gain ever more weight.
        predicted = (spreads / (1 - leverages)) ** 2
        weighed = np.sqrt(predicted + _EXPLAINED_SHARE * (cleaner.loadings[:, 1:] ** 2).sum(axis=1))
        cleaner = replace(cleaner, gene_spreads=spreads, scales=weighed)
    weights = projections * (root / lengths) / scales
    return Encoder(cleaner.loadings, spreads, weights, leverages / (1 - leverages))


def _choose_dimension(rows: Rows, wanted: int) -> tuple[Eigenvectors, int]:
    n_genes, n_samples = rows.matrix.shape
    most = min(most_dimensions(n_genes, n_samples), n_samples // 3)
    while True:
        found = leading_eigenvectors(rows, min(wanted, most), _ROUGH)
        chosen = _above_noise(found, rows.matrix.shape)
        if chosen < wanted or wanted >= most:
            return found, chosen
        wanted *= 3


def _above_noise(found: Eigenvectors, shape: tuple[int, int]) -> int:
    """How many components pass the hard threshold of Gavish and Donoho (2014).

    Beyond it, a component adds more noise to the reconstruction than it takes away. The noise is
    what the components up to the one in question leave.
    """
    squares = np.einsum("ij,ij->j", found.projections, found.projections)
    total, taken = found.details[1].sum(), np.arange(1, len(squares) + 1)
    noise = (total - squares.cumsum()) / ((shape[0] - taken) * (shape[1] - 1 - taken))
    ratio = min(shape) / max(shape)
    factor = 2 * (ratio + 1) + 8 * ratio / (ratio + 1 + math.sqrt(ratio**2 + 14 * ratio + 1))
    # With far more samples than genes, the noisiest genes would pass, each as a component that
    # explains only itself. A gene's noise has about unit variance, so ask for that of two.
    passes = squares > np.maximum(factor * max(shape) * noise, max(1e-9 * total, 2 * shape[1]))
    return int(np.append(passes, False).argmin())


def _sample_spreads(before: Floats, vectors: Floats, lengths: Floats, squares: Floats) -> Floats:
    """How badly the other samples predict each one, relative to the median.

    Residuals alone would not do: a noisy sample gets a component to itself, which leaves none.
    """
    shares = vectors**2
    rest = np.maximum(1 - shares.sum(axis=1) - before**-2 / (before**-2).sum(), 1e-6)
    residual = np.maximum(squares - shares @ lengths, 1e-9 * squares.mean() + 1e-100)
    spreads = before / np.sqrt(shares @ (1 / lengths) + rest**2 / residual)
    return np.maximum(spreads / np.median(spreads), _LEAST_SAMPLE_SPREAD)


def _medians(inverse_sizes: Floats, genes: slice, counts: Floats) -> tuple[Floats, Floats]:
    logs = log_counts(counts, np.ones(len(counts)), inverse_sizes)
    logs.partition(logs.shape[1] // 2, axis=1)
    centres = logs[:, logs.shape[1] // 2].copy()
    logs -= centres[:, None]
    return centres, np.maximum(clipped_spreads(logs, np.ones(logs.shape[1])), _LEAST_SPREAD)


def _gene_spreads(cleaner: _Cleaner, genes: slice, counts: Floats) -> Floats:
    n_columns, n_samples = cleaner.design.shape
    spreads = clipped_spreads(cleaner.residuals(genes, counts)[0], cleaner.sample_spreads)
    return np.maximum(spreads * math.sqrt(n_samples / (n_samples - n_columns)), _LEAST_SPREAD)
