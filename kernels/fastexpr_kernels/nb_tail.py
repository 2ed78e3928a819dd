"""Tail probabilities of the negative binomial distribution, for many values at once.

A distribution has a ``mean`` and a ``size``, the inverse of its dispersion.
"""

import numpy as np

from fastexpr_kernels.jit import Floats, inline, kernel
from fastexpr_kernels.vecmath import HALF_LOG_2PI, lgamma, log, log1p, stirling_remainder

_CHUNK = 64
_MOST_STEPS = 20_000
_TOLERANCE = 1e-13


@inline
def log_ratio(top: float, bottom: float, difference: float) -> float:
    """log(top / bottom), accurate both near 1 and near 0, given ``top - bottom``."""
    size = log1p(abs(difference) / min(top, bottom))
    return size if difference > 0.0 else -size


@inline
def half_deviance(count: float, mean: float, size: float) -> float:
    """How much the log likelihood of a count would rise if it were the mean."""
    gap = count - mean
    own = count * log_ratio(count * (mean + size), mean * (count + size), size * gap)
    return (own if count > 0.0 else 0.0) - size * log_ratio(count + size, mean + size, gap)


@inline
def _remainder(x: float) -> float:
    direct = lgamma(x) - ((x - 0.5) * log(x) - x + HALF_LOG_2PI)
    return direct if x < 8.0 else stirling_remainder(x)


@kernel
def log_mid_tails(counts: Floats, means: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """The log probability of the tail in which each count lies, and its side, -1 or 1.

    A tail holds half of the count's own probability, so the two tails add up to one. Near the
    centre either may be given. All arrays are one-dimensional; means and sizes are positive.
    """
    logs, sides = np.empty(len(counts)), np.empty(len(counts))
    scratch = np.empty((5, _CHUNK))
    for start in range(0, len(counts), _CHUNK):
        part = slice(start, start + _CHUNK)
        _tails_over_mass(counts[part], means[part], sizes[part], scratch, logs[part], sides[part])
    for i in range(len(counts)):
        count, size = counts[i], sizes[i]
        peak = _remainder(count + size) - _remainder(size) - _remainder(count) - HALF_LOG_2PI
        peak = peak + 0.5 * log(size / (count * (count + size))) if count > 0.0 else 0.0
        logs[i] = log(logs[i]) + peak - half_deviance(count, means[i], size)
    return logs, sides


@kernel
def _tails_over_mass(
    counts: Floats, means: Floats, sizes: Floats, scratch: Floats, ratios: Floats, sides: Floats
) -> None:
    """The incomplete beta function's continued fraction, a step at a time for the whole chunk."""
    n = len(counts)
    # The earlier of the last two convergents. The later is ``ratios`` over a denominator of one.
    a, b, x, tops, bottoms = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    for i in range(n):
        size, above, total = sizes[i], counts[i] + 1.0, sizes[i] + means[i]
        lower = size * (size + above + 2.0) < (size + 1.0) * total
        a[i], b[i] = (size if lower else above), (above if lower else size)
        x[i], sides[i] = (size if lower else means[i]) / total, (-1.0 if lower else 1.0)
        ratios[i] = tops[i] = bottoms[i] = 1.0 / (1.0 - (size + above) * x[i] / (a[i] + 1.0))
    for step in range(1, _MOST_STEPS):
        moving = 0
        for i in range(n):
            level, old = a[i] + 2.0 * step, ratios[i]
            scale = x[i] / ((level - 1.0) * level * (level + 1.0))
            even = step * (b[i] - step) * (level + 1.0) * scale
            odd = -(a[i] + step) * (a[i] + b[i] + step) * (level - 1.0) * scale
            top, bottom = old + even * tops[i], 1.0 + even * bottoms[i]
            inverse = 1.0 / (bottom + odd)
            tops[i], bottoms[i] = top * inverse, bottom * inverse
            ratios[i] = new = (top + odd * old) * inverse
            moving += abs(new - old) > _TOLERANCE * abs(new) * (1.0 + 0.01 * abs(inverse))
        if not moving:
            break
    for i in range(n):
        front = means[i] * (sizes[i] + counts[i]) / ((sizes[i] + means[i]) * a[i])
        ratios[i] = front * ratios[i] + 0.5 * sides[i]
