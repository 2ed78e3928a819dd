"""Fisher's exact test for many sets against one list of genes."""

import math

import numpy as np

from fastexpr_kernels.jit import Floats, Ints, inline, kernel

# Tables whose probabilities differ by less than this are equally likely.
_SAME = 1 + 1e-7
_NEGLIGIBLE, _NEGLIGIBLE_MOMENT = 1e-16, 1e-11
# Newton's method squares the error, so a step this small leaves almost none.
_CONVERGED, _MOST_STEPS = 1e-5, 100


@kernel
def fisher_tests(
    overlaps: Ints, sizes: Ints, listed: int, universe: int, side: float
) -> tuple[Floats, Floats]:
    """P-values and conditional maximum-likelihood odds ratios. ``side`` is 1, -1, or 0 for both."""
    p_values, odds = np.empty(len(sizes)), np.empty(len(sizes))
    terms = np.empty(listed + 1)
    for i in range(len(sizes)):
        seen, size = overlaps[i], sizes[i]
        low, high = max(0, size + listed - universe), min(size, listed)
        # From the mode outwards, probabilities only fall, so they cannot overflow.
        mode = min(max((size + 1) * (listed + 1) // (universe + 2), low), high)
        terms[seen], terms[mode] = 0.0, 1.0
        first = last = mode
        while last < high and (last < seen or terms[last] > _NEGLIGIBLE * terms[seen]):
            terms[last + 1] = terms[last] * _ratio(last, size, listed, universe)
            last += 1
        while first > low and (first > seen or terms[first] > _NEGLIGIBLE * terms[seen]):
            terms[first - 1] = terms[first] * (1 / _ratio(first - 1, size, listed, universe))
            first -= 1
        total, tail = 0.0, 0.0
        for x in range(first, last + 1):
            total += terms[x]
            if side * (x - seen) >= 0 if side else terms[x] <= terms[seen] * _SAME:
                tail += terms[x]
        p_values[i] = tail / total
        if low < seen < high:
            odds[i] = _odds_ratio(seen, size, listed, universe, low, high)
        else:
            odds[i] = 0.0 if seen == low else math.inf
    return p_values, odds


@inline
def _ratio(x: int, size: int, listed: int, universe: int) -> float:
    """The probability of an overlap of x + 1 over that of x."""
    return (float(size - x) * (listed - x)) / (float(x + 1) * (universe - size - listed + x + 1))


@kernel
def _odds_ratio(seen: int, size: int, listed: int, universe: int, low: int, high: int) -> float:
    """The odds ratio that makes the expected overlap the observed one, by Newton's method."""
    odds = (_ratio(seen - 1, size, listed, universe) * _ratio(seen, size, listed, universe)) ** -0.5
    for _ in range(_MOST_STEPS):
        total, first, second = 1.0, 0.0, 0.0
        term, x = 1.0, seen
        while x < high and term > _NEGLIGIBLE_MOMENT:
            term *= odds * _ratio(x, size, listed, universe)
            x += 1
            total, first = total + term, first + term * (x - seen)
            second += term * ((x - seen) * (x - seen))
        term, x = 1.0, seen
        while x > low and term > _NEGLIGIBLE_MOMENT:
            x -= 1
            term *= 1 / (odds * _ratio(x, size, listed, universe))
            total, first = total + term, first + term * (x - seen)
            second += term * ((x - seen) * (x - seen))
        excess = first / total
        step = excess / (second / total - excess**2)
        odds *= math.exp(-min(max(step, -1.0), 1.0))
        if abs(step) < _CONVERGED:
            break
    return odds
