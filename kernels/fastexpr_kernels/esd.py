"""Rosner's generalised ESD test on each row of a block. NaN is skipped.

A row's ladder holds its smallest and largest values in rising order, so the next candidate is
always at one of its ends. A team of rows takes each step together, so that it vectorises.
"""

import numpy as np
from numpy.typing import NDArray

from fastexpr_kernels.jit import Bools, Floats, Ints, inline, kernel, vector_kernel
from fastexpr_kernels.outlier_scans import ROUNDING
from fastexpr_kernels.selection import LONGEST_NETWORK, quantile_scratch, sort_short_rows
from fastexpr_kernels.simd import LANES, trailing_zeros

# Rows of the moments. The mean is CENTRE + SHIFT, which keeps it accurate far from zero.
COUNT, CENTRE, SHIFT, SQUARES = range(4)
_TEAM = 4 * LANES
# Where each of a team's quantities starts in one flat array, which lets the compiler see that they
# do not overlap. The first four are the moments. SIDE is 1 for the high end and -1 for the low.
_COUNT, _CENTRE, _SHIFT, _SQUARES, _FLOOR, _LEFT, _LOW, _HIGH, _SIDE, _SCORE, _END = range(
    0, 11 * _TEAM, _TEAM
)
# Updating a sum of squares loses digits as it shrinks, so below this share it is summed afresh.
_FRESH_SUM = 1e-3
_MASK_BITS = 64


@kernel
def esd_scan(block: Floats, candidates: Ints, critical: Floats) -> tuple[Ints, Floats, Bools]:
    """A scan like those of ``outlier_scans``, for up to ``candidates[row]`` outliers in a row.

    The value furthest from the mean is set aside, again and again. The hits are those up to the
    last whose distance in standard deviations exceeds ``critical[values left, itself included]``.
    """
    n_rows, length = block.shape
    most = max(candidates.max(), 1)
    positions, scores = np.empty(n_rows * most, np.int64), np.empty(n_rows * most)
    stride = len(quantile_scratch(2 * most * LANES))
    ladders, ends = np.empty(stride * _TEAM // LANES), np.empty((2, _TEAM), np.uint64)
    taken, signed_squares = np.empty((most, _TEAM)), np.empty((most, _TEAM))
    found, rest, marks = np.empty(_TEAM, np.int64), np.empty(length), np.empty(most, np.int64)
    moments, varied, n_hits = _row_moments(block), np.zeros(n_rows, np.bool_), 0
    team, limits = np.zeros(_END), critical**2
    for first in range(0, n_rows, _TEAM):
        used = min(_TEAM, n_rows - first)
        for part in range(0, used, LANES):
            start = part // LANES * stride
            _build_ladders(block, first + part, candidates, moments, ladders, start, ends[:, part:])
        _form_team(team, moments, candidates, first, used, ladders, ends)
        found[:] = 0
        for step in range(most):
            if _choose_sides(team):
                _choose_with_care(block[first : first + used], taken[:step], team)
            _take_step(team, taken, signed_squares, step)
            _move_ends(team, ladders, ends, limits, step, found)
            for row in range(used if step == 0 else 0):
                varied[first + row] = team[_SIDE + row] != 0
        for lane in range(used):
            if found[lane]:
                _set_aside(block[first + lane], taken[: found[lane], lane], rest, marks)
            for hit in range(found[lane]):
                position, place = (first + lane) * length + marks[hit], n_hits
                while place and positions[place - 1] > position:
                    positions[place], scores[place] = positions[place - 1], scores[place - 1]
                    place -= 1
                score = signed_squares[hit, lane]
                positions[place], scores[place] = position, np.copysign(np.sqrt(abs(score)), score)
                n_hits += 1
    return positions[:n_hits].copy(), scores[:n_hits].copy(), varied


@inline
def _form_team(
    team: Floats,
    moments: Floats,
    candidates: Ints,
    first: int,
    used: int,
    ladders: Floats,
    ends: NDArray[np.uint64],
) -> None:
    team[_LEFT : _LEFT + _TEAM] = 0
    for kind in range(len(moments)):
        for lane in range(used):
            team[np.uint64(kind * _TEAM + lane)] = moments[kind, np.uint64(first + lane)]
    for lane in range(used):
        team[_FLOOR + lane] = _FRESH_SUM * team[_SQUARES + lane]
        team[_LEFT + lane] = candidates[np.uint64(first + lane)]
        team[_LOW + lane], team[_HIGH + lane] = ladders[ends[0, lane]], ladders[ends[1, lane]]


@inline
def _move_ends(
    team: Floats, ladders: Floats, ends: NDArray[np.uint64], limits: Floats, step: int, found: Ints
) -> None:
    """Note the rows whose score is beyond its limit, and move the ends that were taken inwards."""
    for lane in range(_TEAM):
        if team[_SIDE + lane]:
            if team[_SCORE + lane] > limits[np.uint64(np.int64(team[_COUNT + lane]) + 1)]:
                found[lane] = step + 1
            # By look-up, because which end goes next cannot be predicted.
            end = np.uint64(team[_SIDE + lane] > 0)
            rung = ends[end, lane] = ends[end, lane] + np.uint64(LANES) - np.uint64(2 * LANES) * end
            team[np.uint64(_LOW + lane) + np.uint64(_TEAM) * end] = ladders[rung]


@inline
def _choose_sides(team: Floats) -> bool:
    """Pick each row's further end, or 0 if it is done, and say whether any row needs care."""
    doubtful = False
    for lane in range(_TEAM):
        low, high = team[_LOW + lane], team[_HIGH + lane]
        active = (team[_LEFT + lane] > 0) & (high - low > ROUNDING * abs(high))
        lean = _lean(team, lane)
        team[_SIDE + lane] = (1.0 if lean > 0 else -1.0) if active else 0.0
        stale = team[_SQUARES + lane] < team[_FLOOR + lane]
        doubtful |= active & (stale | (abs(lean) <= ROUNDING * (high - low)))
    return doubtful


@inline
def _lean(team: Floats, lane: int) -> float:
    """How much further the high end is from the mean than the low end."""
    centre, shift = team[_CENTRE + lane], team[_SHIFT + lane]
    return (team[_HIGH + lane] - centre - shift) + (team[_LOW + lane] - centre - shift)


@kernel
def _choose_with_care(rows: Floats, taken: Floats, team: Floats) -> None:
    """Renew moments that have lost digits, and of two equally far ends take the earlier."""
    for lane in range(len(rows)):
        if not team[_SIDE + lane]:
            continue
        if team[_SQUARES + lane] < team[_FLOOR + lane]:
            fresh = _row_moments(_remaining(rows[lane], taken[:, lane]).reshape(1, -1))
            for kind in range(len(fresh)):
                team[kind * _TEAM + lane] = fresh[kind, 0]
            team[_FLOOR + lane] = _FRESH_SUM * fresh[SQUARES, 0]
        low, high, lean = team[_LOW + lane], team[_HIGH + lane], _lean(team, lane)
        if abs(lean) <= ROUNDING * (high - low):
            rest = _remaining(rows[lane], taken[:, lane])
            lean = _first(rest, low) - _first(rest, high)
        team[_SIDE + lane] = 1.0 if lean > 0 else -1.0


@inline
def _take_step(team: Floats, taken: Floats, signed_squares: Floats, step: int) -> None:
    """Score the chosen ends and take them out of the moments, which mean nothing once done."""
    for lane in range(_TEAM):
        side, n, shift = team[_SIDE + lane], team[_COUNT + lane] - 1, team[_SHIFT + lane]
        low, high = team[_LOW + lane], team[_HIGH + lane]
        value = taken[step, lane] = high if side > 0 else low
        deviation, share = value - team[_CENTRE + lane] - shift, 1 / n
        score = deviation * abs(deviation) / (team[_SQUARES + lane] * share)
        signed_squares[step, lane], team[_SCORE + lane] = score, abs(score)
        team[_SQUARES + lane] -= deviation * deviation * (1 + share)
        team[_COUNT + lane], team[_SHIFT + lane] = n, shift - deviation * share
        team[_LEFT + lane] -= 1


@vector_kernel
def _row_moments(block: Floats) -> Floats:
    """Each row's count, mean in two parts, and sum of squares about the mean: (4, rows)."""
    moments = np.empty((4, len(block)))
    for row in range(len(block)):
        n, total = 0, 0.0
        for i in range(block.shape[1]):
            value = block[row, i]
            n += value == value
            total += value if value == value else 0.0
        moments[COUNT, row], moments[CENTRE, row] = n, total / n
        centre, total, squares = total / n, 0.0, 0.0
        for i in range(block.shape[1]):
            deviation = block[row, i] - centre
            deviation = deviation if deviation == deviation else 0.0
            total += deviation
            squares += deviation * deviation
        moments[SHIFT, row], moments[SQUARES, row] = total / n, squares - total * total / n
    return moments


@inline
def _remaining(values: Floats, taken: Floats) -> Floats:
    rest = np.empty(len(values))
    _set_aside(values, taken, rest, np.empty(len(taken), np.int64))
    return rest


@kernel
def _set_aside(values: Floats, taken: Floats, rest: Floats, places: Ints) -> None:
    """Copy the values to ``rest`` without those taken, the earliest of ties, and note where."""
    for i in range(len(values)):
        rest[i] = values[i]
    for step in range(len(taken)):
        places[step] = _first(rest, taken[step])
        rest[places[step]] = np.nan


@inline
def _first(values: Floats, wanted: float) -> int:
    # A minimum vectorises, unlike a search that stops.
    place = len(values) - 1
    for i in range(len(values)):
        place = min(place, i if values[i] == wanted else len(values))
    return place


@kernel
def _build_ladders(
    block: Floats,
    first: int,
    candidates: Ints,
    moments: Floats,
    all_ladders: Floats,
    start: int,
    ends: NDArray[np.uint64],
) -> None:
    """Rung i of row ``first + lane`` goes to ``start + i * LANES + lane``; ``ends`` get both."""
    length, ladders = block.shape[1], all_ladders[start:]
    if length <= LONGEST_NETWORK:
        sort_short_rows(block, first, ladders)
    for lane in range(min(LANES, len(block) - first)):
        row = first + lane
        rungs, wanted = int(moments[COUNT, row]), candidates[row]
        if length > LONGEST_NETWORK:
            mean, sd = moments[CENTRE, row], np.sqrt(moments[SQUARES, row] / rungs)
            rungs = 2 * wanted
            if wanted > 0:
                _find_extremes(block[row], mean, sd, wanted, ladders, lane)
        ends[0, lane], ends[1, lane] = start + lane, start + max(rungs - 1, 0) * LANES + lane


@kernel
def _find_extremes(
    values: Floats, mean: float, sd: float, wanted: int, ladders: Floats, lane: int
) -> None:
    """Put the ``wanted`` smallest values on a lane's ladder, and as many of the largest."""
    # Starting from where a normal tail would hold a few times enough values saves most insertions.
    reach = sd * (np.sqrt(2 * np.log(max(len(values) / wanted, 1.0))) - 1.0)
    leaders = np.empty(wanted)
    for side in range(2):
        sign = 2.0 * side - 1
        start = sign * mean + reach
        _keep_largest(values, sign, start, leaders)
        if not leaders[-1] > start:
            _keep_largest(values, sign, -np.inf, leaders)
        for i in range(wanted):
            ladders[(2 * wanted - 1 - i if side else i) * LANES + lane] = sign * leaders[i]


@inline
def _keep_largest(values: Floats, sign: float, floor: float, leaders: Floats) -> None:
    leaders[:] = floor
    for start in range(0, len(values), _MASK_BITS):
        # Testing a run at once vectorises, and most runs have nothing to insert.
        mask = 0
        for i in range(min(_MASK_BITS, len(values) - start)):
            mask |= (sign * values[np.uint64(start + i)] > floor) << i
        while mask:
            value = sign * values[np.uint64(start + trailing_zeros(mask))]
            mask &= mask - 1
            for place in range(len(leaders)):
                held = leaders[place]
                leaders[place] = value if value > held else held
                value = value if value < held else held
        floor = leaders[-1]
