"""The decoder: a robust negative binomial regression of each gene on the latent positions."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastexpr import engine
from fastexpr.outliers.autoencoder.cells import (
    Cells,
    Decoder,
    Placed,
    log_means,
    map_samples,
    offsets,
    take,
)
from fastexpr.outliers.autoencoder.encoder import Encoder
from fastexpr.stats.lowess import lowess
from fastexpr_kernels import nb_robust
from fastexpr_kernels.jit import Floats

_BLOCK_CELLS = 2**16
# Turns at the means and then the dispersion, in each pass. Fixed numbers of steps keep a gene's
# result independent of the genes that share its block.
_TURNS = (2, 1, 2)
_MEAN_STEPS, _DISPERSION_STEPS, _NOISE_STEPS = 3, 2, 4
# Keeps the slopes of a gene finite where a group of samples has only zeros.
_RIDGE = 0.1
_DISPERSIONS, NOISE = (1e-4, 100.0), (0.5, 1e3)
_PRIOR_INFORMATION, _NOISE_INFORMATION = (0.5, 10.0), 5.0
_LARGEST_STEP = 4.0
_LEAST_SPREAD, _LEAST_REST = 0.01, 0.01


class _Prior(NamedTuple):
    """An inverse gamma distribution for each factor of a dispersion."""

    centres: Floats
    information: float


def fit_decoder(
    counts: engine.Matrix, encoder: Encoder, samples: Placed
) -> tuple[Decoder, Floats, Floats]:
    """The decoder, the noise of each sample, and the matrix that gives a position its error."""
    poisson = np.exp(-encoder.loadings[:, 0])
    start = np.maximum(encoder.spreads**2 - poisson, encoder.spreads**2 / 4).clip(*_DISPERSIONS)
    ones = np.ones(len(start))
    decoder = Decoder(encoder.loadings, start, ones, ones, ones, ones)
    prior = _Prior(_prior(decoder, 0.0).centres, _PRIOR_INFORMATION[0])
    for number, turns in enumerate(_TURNS, 1):
        weighted = samples.positions / samples.noise[:, None]
        gram = weighted.T @ samples.positions
        covariance: Any = np.linalg.inv(gram + 1e-9 * np.eye(len(gram)))
        samples = samples._replace(errors=sample_errors(covariance, samples))
        last = number == len(_TURNS)
        work = partial(_fit_genes, encoder, decoder, samples, prior, turns, last)
        decoder = engine.map_genes(
            work,
            counts,
            label="Fitting genes",
            block_cells=_BLOCK_CELLS,
            min_rows=8 + len(gram) // 2,
            extra_cells=counts.shape[1],
        )
        if last:
            break
        by_sample = partial(_fit_samples, encoder, decoder, samples)
        noise = map_samples(by_sample, counts, len(gram) - 1, "Sample noise")
        typical = np.median(noise)
        samples = samples._replace(noise=noise / typical)
        decoder = decoder._replace(dispersions=decoder.dispersions * typical)
        prior = _prior(decoder, prior.information)
        if number < len(_TURNS) - 1:  # The next estimate of the prior needs unshrunk values too.
            prior = prior._replace(information=_PRIOR_INFORMATION[0])
    return decoder, samples.noise, covariance


def sample_errors(covariance: Floats, samples: Placed) -> Floats:
    """How uncertain the other samples leave a fit at each sample's position."""
    errors = np.einsum("ij,ij->i", samples.positions @ covariance, samples.positions)
    return errors / np.maximum(1 - samples.inside * errors / samples.noise, _LEAST_REST)


def sample_noise(
    encoder: Encoder, decoder: Decoder, samples: Placed, counts: Floats, steps: int
) -> Floats:
    """Each sample's factor on the dispersions. All are inside the fitted cohort, or none is."""
    fitted, inside = log_means(encoder, decoder, samples, counts), float(samples.inside[0])
    noise, prior = samples.noise, _Prior(np.ones(len(counts)), _NOISE_INFORMATION)
    slopes = partial(nb_robust.dispersion_slopes, counts, fitted)
    rest = decoder.dispersions, samples.errors, decoder.errors, inside
    return _scoring(lambda at: slopes(at, *rest), noise, prior, steps, NOISE)[0]


def noise_information(decoder: Decoder, samples: Placed) -> Floats:
    """About how much the genes tell of each sample's log noise."""
    odds = np.exp(decoder.coefficients[:, 0]) * decoder.dispersions
    odds = np.outer(samples.size_factors * samples.noise, odds)
    shares = odds / (1 + odds)
    return _dots(shares, shares) / 2 + _NOISE_INFORMATION


def _fit_samples(
    encoder: Encoder, decoder: Decoder, samples: Placed, span: slice, counts: Floats
) -> Floats:
    return sample_noise(encoder, decoder, take(samples, span), counts, _NOISE_STEPS)


def _prior(decoder: Decoder, used: float) -> _Prior:
    """The trend of dispersion with expression, and how closely genes follow it."""
    levels, logs = decoder.coefficients[:, 0], np.log(decoder.dispersions)
    trend = lowess(levels, logs, max(0.3, min(1.0, 50 / len(logs))))(levels)
    trend = trend.clip(logs.min(), logs.max())
    # Genes whose counts say little about their dispersion would only echo the earlier prior.
    telling = decoder.information >= np.median(decoder.information)
    sampling = np.mean(1 / np.maximum(decoder.information[telling] - used, 0.5))
    scatter = np.mean((logs - trend)[telling] ** 2) - sampling
    low, high = _PRIOR_INFORMATION
    return _Prior(np.exp(trend), max(1 / max(float(scatter), 1 / high), low))


def _fit_genes(
    encoder: Encoder,
    start: Decoder,
    samples: Placed,
    prior: _Prior,
    turns: int,
    last: bool,
    genes: slice,
    counts: Floats,
) -> Decoder:
    encoder, start = take(encoder, genes), take(start, genes)
    prior = prior._replace(centres=prior.centres[genes])
    coefficients, dispersions = start.coefficients.copy(), start.dispersions
    by_samples = np.ascontiguousarray(counts.T)
    fitted = coefficients @ samples.positions.T
    fitted += offsets(encoder, samples, by_samples).T

    def errors_at(at: Floats) -> Floats:
        n_columns = coefficients.shape[1]
        return nb_robust.error_factors(fitted, at, samples.noise, samples.errors, n_columns)

    def slopes_at(at: Floats) -> tuple[Floats, Floats]:
        errors = errors_at(at), samples.errors
        return nb_robust.dispersion_slopes(counts, fitted, at, samples.noise, *errors, 1.0)

    for _ in range(turns):
        _improve_means(counts, fitted, coefficients, dispersions, samples)
        dispersions, known = _scoring(
            slopes_at, dispersions, prior, _DISPERSION_STEPS, _DISPERSIONS
        )
    decoder = Decoder(coefficients, dispersions, errors_at(dispersions), known, *start[-2:])
    if not last:
        return decoder
    changes = np.ascontiguousarray(Cells(encoder, decoder, samples, by_samples).log2fc().T)
    changes.partition(changes.shape[1] // 2, axis=1)
    centres = changes[:, changes.shape[1] // 2].copy()
    spreads = nb_robust.clipped_spreads(changes - centres[:, None], np.ones(changes.shape[1]))
    return decoder._replace(centres=centres, spreads=np.maximum(spreads, _LEAST_SPREAD))


def _improve_means(
    counts: Floats, fitted: Floats, coefficients: Floats, dispersions: Floats, samples: Placed
) -> None:
    """Conjugate gradient steps, in place. The positions are nearly orthogonal, so few are needed.

    Unlike Newton's method, this costs the dimension per count, not its square.
    """
    ridge = np.full(coefficients.shape[1], _RIDGE)
    ridge[0] = 0
    slopes, bends = np.empty_like(fitted), np.empty_like(fitted)
    direction = before = np.zeros_like(coefficients)
    for _ in range(_MEAN_STEPS):
        nb_robust.mean_slopes(counts, fitted, dispersions, samples.noise, slopes, bends)
        gradient = slopes @ samples.positions - ridge * coefficients
        memory = _dots(gradient, gradient - before) / (_dots(before, before) + 1e-100)
        direction, before = gradient + memory.clip(0, 1)[:, None] * direction, gradient
        moves = np.matmul(direction, samples.positions.T, out=slopes)
        rises, penalties = _dots(gradient, direction), direction**2 @ ridge
        coefficients += (
            nb_robust.newton_steps(fitted, moves, bends, rises, penalties)[:, None] * direction
        )


def _scoring(
    slopes_at: Callable[[Floats], tuple[Floats, Floats]],
    values: Floats,
    prior: _Prior,
    steps: int,
    limits: tuple[float, float],
) -> tuple[Floats, Floats]:
    """Fisher scoring for factors of the dispersion: their new values, and the information."""
    for _ in range(steps):
        slopes, information = slopes_at(values)
        information += prior.information
        slopes += prior.information * (prior.centres / values - 1)
        factors = (1 + slopes / information).clip(1 / _LARGEST_STEP, _LARGEST_STEP)
        values = (values * factors).clip(*limits)
    return values, information


def _dots(first: Floats, second: Floats) -> Floats:
    return np.einsum("ij,ij->i", first, second)
