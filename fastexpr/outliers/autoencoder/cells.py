"""What a fitted model says about single counts. Blocks here are samples x genes."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastexpr import engine
from fastexpr.engine import Positions
from fastexpr.outliers.autoencoder.encoder import Encoder
from fastexpr_kernels import nb_robust, student
from fastexpr_kernels.jit import Floats
from fastexpr_kernels.nb_tail import log_mid_tails

Table = TypeVar("Table", bound=tuple[Any, ...])


class Decoder(NamedTuple):
    """A count is negative binomial about size factor x exp(``coefficients @ position``)."""

    coefficients: Floats
    dispersions: Floats
    #: Times a sample's, the variance of the log of an expected count.
    errors: Floats
    #: About the log dispersion, with that of the prior: half its degrees of freedom.
    information: Floats
    #: Of the log2 fold changes in the fitted cohort.
    centres: Floats
    spreads: Floats


class Placed(NamedTuple):
    """What is known about each sample."""

    size_factors: Floats
    positions: Floats
    #: Of the encoder's residuals, relative to the genes' spreads.
    spreads: Floats
    #: Times a gene's dispersion, that of a count.
    noise: Floats
    errors: Floats
    #: 1 if the model was fitted to this sample, else 0.
    inside: Floats
    #: About the log of the noise.
    information: Floats


def take(table: Table, rows: Positions) -> Table:
    """Some rows of each field of a named tuple."""
    return type(table)(*(field[rows] for field in table))


def map_samples(work: Callable[..., Any], counts: engine.Matrix, dimension: int, label: str) -> Any:
    """A pass whose blocks repay reading every gene's coefficients, with room for many copies."""
    rows, scratch = 4 + dimension // 2, 4 * counts.shape[0]
    return engine.map_samples(work, counts, label=label, min_rows=rows, extra_cells=scratch)


def offsets(encoder: Encoder, samples: Placed, counts: Floats) -> Floats:
    """Log size factors, less what each count adds to its own mean by moving its sample."""
    residuals = nb_robust.log_counts(counts, 1 / samples.size_factors, np.ones(counts.shape[1]))
    residuals -= samples.positions @ encoder.loadings.T
    nb_robust.clip_residuals(residuals, samples.spreads, encoder.spreads)
    residuals *= -encoder.echoes
    residuals += np.log(samples.size_factors)[:, None]
    return residuals


def log_means(encoder: Encoder, decoder: Decoder, samples: Placed, counts: Floats) -> Floats:
    """The fit, in which a count of the fitted cohort still has a say through its gene."""
    return offsets(encoder, samples, counts) + samples.positions @ decoder.coefficients.T


class Cells:
    """Each count of a block beside what all other counts lead one to expect of it."""

    def __init__(self, encoder: Encoder, decoder: Decoder, samples: Placed, counts: Floats) -> None:
        self.decoder, self.samples, self.counts = decoder, samples, counts
        self._fit = (
            counts.ravel(),
            log_means(encoder, decoder, samples, counts).ravel(),
            np.outer(samples.noise, decoder.dispersions).ravel(),
            np.outer(samples.errors, decoder.errors).ravel(),
            samples.inside.repeat(counts.shape[1]),
        )
        self._expected = nb_robust.means_without(*self._fit).reshape(counts.shape)

    def expected(self) -> Floats:
        return self._expected

    def normalized(self) -> Floats:
        return self.counts / self._expected * np.exp(self.decoder.coefficients[:, 0])

    def log2fc(self) -> Floats:
        return np.log2((self.counts + 1) / (self._expected + 1))

    def z_scores(self) -> Floats:
        return (self.log2fc() - self.decoder.centres) / self.decoder.spreads

    def p_values(self) -> Floats:
        """Two-sided, allowing for the errors of both the mean and the dispersion."""
        from scipy.special import ndtri_exp

        counts, fitted, dispersions, errors, inside = self._fit
        dispersions, errors = dispersions.copy(), errors.copy()
        information = np.tile(self.decoder.information, len(self.counts))
        of_samples = self.samples.information.repeat(self.counts.shape[1])
        nb_robust.dispersions_without(counts, fitted, dispersions, errors, inside, information)
        sizes = 1 / dispersions
        means, widening = nb_robust.concede_errors(counts, self._expected.ravel(), sizes, errors)
        scores = ndtri_exp(np.minimum(log_mid_tails(counts, means, sizes)[0], -1e-16)) * widening
        # Only the part of the variance that is not Poisson's had to be estimated.
        between = (2 * means + counts) / 3
        df = 2 / (1 / information + 1 / of_samples) * (1 + sizes / between) ** 2
        p_values = student.two_sided_t(scores, df.clip(student.FEWEST_DF, student.MOST_DF))
        return np.maximum(p_values, np.finfo(float).tiny).reshape(self.counts.shape)
