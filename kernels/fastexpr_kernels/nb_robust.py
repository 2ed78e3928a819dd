"""Negative binomial fits in which no count has more than a bounded say, and how to undo that say.

A block is genes x samples or samples x genes. The dispersion of a count is a factor of its row
times a factor of its column, and so is its ``error``: the variance of its log mean, as the other
samples estimate that. ``inside`` is 1 for a count that took part in the fit, else 0.
"""

import math

import numpy as np

from fastexpr_kernels.jit import Floats, inline, kernel, vector_kernel
from fastexpr_kernels.nb_tail import half_deviance, log_ratio
from fastexpr_kernels.vecmath import exp, log_normal

#: In standard deviations: where a residual stops pulling a mean or a spread any harder.
REACH = 2.5
# The variance of a standard normal value that is clipped there.
_CLIPPED_VARIANCE = 0.97756
# The same for a dispersion, squared; from where the pull fades; and the variance that this loses.
_SQUARED_REACH, _FADING, _LOST_VARIANCE = 9.0, 16.0, 0.005
_LARGEST_LOG_MEAN = 45.0
_LEAST_LEFT = 0.25
_SPREAD_STEPS, _ERROR_STEPS, _REFIT_STEPS = 5, 3, 4


@inline
def _clip(value: float, low: float, high: float) -> float:
    value = low if value < low else value
    return high if value > high else value


@inline
def _mean(log_mean: float) -> float:
    return exp(_clip(log_mean, -_LARGEST_LOG_MEAN, _LARGEST_LOG_MEAN))


@vector_kernel
def log_counts(counts: Floats, rows: Floats, columns: Floats) -> Floats:
    """log(1 + count x the factor of its row x the factor of its column)."""
    logs = np.empty(counts.shape)
    for i in range(len(rows)):
        for j in range(len(columns)):
            logs[i, j] = log_normal(1.0 + counts[i, j] * rows[i] * columns[j])
    return logs


@vector_kernel
def clipped_spreads(residuals: Floats, units: Floats) -> Floats:
    """Each row's standard deviation about zero, in the columns' units, by Huber's proposal 2."""
    spreads, n = np.empty(len(residuals)), len(units)
    sizes, inverses = np.empty(n), 1.0 / units
    for i in range(len(residuals)):
        total = 0.0
        for j in range(n):
            sizes[j] = abs(residuals[i, j]) * inverses[j]
            total += sizes[j]
        spread = total / n
        for _ in range(_SPREAD_STEPS):
            total, limit = 0.0, REACH * spread
            for j in range(n):
                total += (sizes[j] if sizes[j] < limit else limit) ** 2
            spread = math.sqrt(total / (n * _CLIPPED_VARIANCE))
        spreads[i] = spread
    return spreads


@vector_kernel
def clip_residuals(residuals: Floats, rows: Floats, columns: Floats) -> None:
    """Clip at ``REACH`` times the spread of the row times that of the column."""
    for i in range(len(rows)):
        for j in range(len(columns)):
            limit = REACH * rows[i] * columns[j]
            residuals[i, j] = _clip(residuals[i, j], -limit, limit)


@inline
def _pull(count: float, mean: float, dispersion: float) -> tuple[float, float]:
    """The clipped slope of the log likelihood over the log mean, and its curvature."""
    excess = 1.0 + dispersion * mean
    reach = REACH * math.sqrt(mean * excess)
    # The upper limit allows for the skew.
    gap, inverse = _clip(count - mean, -reach, reach + 2.0 * excess - 1.0), 1.0 / excess
    return gap * inverse, mean * (excess + dispersion * gap) * inverse * inverse


@vector_kernel
def mean_slopes(
    counts: Floats, log_means: Floats, rows: Floats, columns: Floats, slopes: Floats, bends: Floats
) -> None:
    """Fill in the clipped slope and the curvature of each count, at these dispersion factors."""
    for i in range(len(rows)):
        row = rows[i]
        for j in range(len(columns)):
            slopes[i, j], bends[i, j] = _pull(
                counts[i, j], _mean(log_means[i, j]), row * columns[j]
            )


@vector_kernel
def newton_steps(
    log_means: Floats, moves: Floats, bends: Floats, rises: Floats, penalties: Floats
) -> Floats:
    """Move each row along ``moves`` to the top of its parabola, but no value by much more than 1.

    ``rises`` are the slopes along the moves, and ``penalties`` add to the curvatures.
    """
    steps = np.empty(len(rises))
    for i in range(len(rises)):
        bend, size = penalties[i] + 1e-300, 0.0
        for j in range(moves.shape[1]):
            square = moves[i, j] ** 2
            bend += bends[i, j] * square
            size += square * square
        longest = 2.0 / (size**0.25 + 1e-300)
        steps[i] = step = _clip(rises[i] / bend, -longest, longest)
        for j in range(moves.shape[1]):
            log_means[i, j] += step * moves[i, j]
    return steps


@vector_kernel
def error_factors(
    log_means: Floats, rows: Floats, columns: Floats, column_errors: Floats, n_coefficients: int
) -> Floats:
    """Each gene's error factor: the one at which its leverages add up to its coefficients."""
    factors, odds = np.empty(len(rows)), np.empty(len(columns))
    for i in range(len(rows)):
        row, total = rows[i], 0.0
        for j in range(len(columns)):
            mean = _mean(log_means[i, j])
            odds[j] = column_errors[j] * mean / (1.0 + row * columns[j] * mean)
            total += odds[j]
        factor = n_coefficients / total
        for _ in range(_ERROR_STEPS):
            total = slope = 0.0
            for j in range(len(columns)):
                rest = 1.0 / (1.0 + factor * odds[j])
                total += 1.0 - rest
                slope += odds[j] * rest * rest
            factor += (n_coefficients - total) / slope
        factors[i] = factor
    return factors


@inline
def _digamma_gap(x: float) -> float:
    """log(x) - digamma(x) to about 1%, and exactly at both ends."""
    return (3.0 * x + 1.0) / (x * (6.0 * x + 1.0))


@inline
def _dispersion_pull(
    count: float, mean: float, dispersion: float, error: float, inside: float
) -> tuple[float, float]:
    """The clipped slope over the log dispersion, and the information about it."""
    size = 1.0 / dispersion
    inverse = 1.0 / (mean + size)
    share, ratio = mean * inverse, (count + size) * inverse
    # A fit shrinks its own residuals, and widens those of other samples by its error.
    widening = 1.0 + share * size * error
    kept = 1.0 / widening if inside > 0.0 else widening
    gaps = _digamma_gap(count + size) - _digamma_gap(size)
    slope = size * (ratio - 1.0 - log_normal(ratio) + gaps) + 0.5 * share * (1.0 - kept)
    heavy = 1.0 + 1.0 / (1.0 + 3.0 * size)
    unit = 0.5 * share * kept * heavy
    limit, fading = (_SQUARED_REACH - 1.0) * unit, (_FADING - 1.0) * unit
    slope = _clip(slope, -math.inf, limit) * fading / (slope if slope > fading else fading)
    return slope + _LOST_VARIANCE * unit, unit * share


@vector_kernel
def dispersion_slopes(
    counts: Floats,
    log_means: Floats,
    rows: Floats,
    columns: Floats,
    row_errors: Floats,
    column_errors: Floats,
    inside: float,
) -> tuple[Floats, Floats]:
    """For each row, the slope over the log of its dispersion factor, and the information."""
    slopes, information = np.empty(len(rows)), np.empty(len(rows))
    for i in range(len(rows)):
        row, row_error, slope, known = rows[i], row_errors[i], 0.0, 0.0
        for j in range(len(columns)):
            error = row_error * column_errors[j]
            terms = _dispersion_pull(
                counts[i, j], _mean(log_means[i, j]), row * columns[j], error, inside
            )
            slope += terms[0]
            known += terms[1]
        slopes[i], information[i] = slope, known
    return slopes, information


@vector_kernel
def means_without(
    counts: Floats, log_means: Floats, dispersions: Floats, errors: Floats, inside: Floats
) -> Floats:
    """The mean of each count, had it taken no part in the fit. Arguments are per count, flat."""
    means = np.empty(len(counts))
    for i in range(len(counts)):
        slope = _pull(counts[i], _mean(log_means[i]), dispersions[i])[0]
        means[i] = _mean(log_means[i] - inside[i] * errors[i] * slope)
    return means


@vector_kernel
def dispersions_without(
    counts: Floats,
    log_means: Floats,
    dispersions: Floats,
    errors: Floats,
    inside: Floats,
    information: Floats,
) -> None:
    """Take each count out of its dispersion, error and information, in place. All are flat."""
    for i in range(len(counts)):
        mean, dispersion = _mean(log_means[i]), dispersions[i]
        slope, known = _dispersion_pull(counts[i], mean, dispersion, errors[i], 1.0)
        information[i] = left = _clip(information[i] - inside[i] * known, 0.5, math.inf)
        dispersions[i] = new = dispersion * _clip(1.0 - inside[i] * slope / left, _LEAST_LEFT, 4.0)
        errors[i] *= (1.0 + new * mean) / (1.0 + dispersion * mean)


@kernel
def concede_errors(
    counts: Floats, means: Floats, sizes: Floats, errors: Floats
) -> tuple[Floats, Floats]:
    """The means that best explain the counts, given that their logs are uncertain by ``errors``.

    Also the factors by which the cost of moving the means there widens a normal score, as in a
    likelihood ratio test. All arrays are flat.
    """
    n = len(counts)
    shifts, moved, factors = np.empty(n), np.empty(n), np.empty(n)
    for i in range(n):
        # Newton's method starts between no shift and the count itself, as a linear model would.
        count, mean, size = counts[i] + 0.5, means[i] + 0.5, sizes[i]
        odds = errors[i] * means[i] * size / (means[i] + size)
        shifts[i] = log_ratio(count, mean, count - mean) * odds / (1.0 + odds)
    for _ in range(_REFIT_STEPS):
        for i in range(n):
            mean, size = means[i] * exp(shifts[i]), sizes[i]
            scale = size / (size + mean)
            slope = errors[i] * (counts[i] - mean) * scale - shifts[i]
            bend = 1.0 + errors[i] * mean * (size + counts[i]) * scale * scale / size
            shifts[i] += _clip(slope / bend, -2.0, 2.0)
    for i in range(n):
        moved[i] = mean = means[i] * exp(shifts[i])
        size = sizes[i]
        deviance = 2.0 * half_deviance(counts[i], mean, size)
        slope = (counts[i] - mean) * size / (size + mean)
        weight = slope * slope / deviance if deviance > 1e-8 else mean * size / (size + mean)
        factors[i] = math.sqrt(1.0 + errors[i] * weight)
    return moved, factors
