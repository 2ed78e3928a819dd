"""Puts p-values in order, and adjusts them for multiple testing.

Sorting integers is four times as fast as ``argsort``. The bits of a probability rise with it, so
each one's key is those bits with the last few replaced by its position.
"""

import numpy as np

from fastexpr_kernels.jit import Floats, Ints, kernel


@kernel
def sort_keys(p_values: Floats, position_bits: int) -> Ints:
    """The keys of the values that are not NaN."""
    keys, n = np.empty(len(p_values), np.int64), 0
    for i in range(len(p_values)):
        bits = np.float64(abs(p_values[i])).view(np.int64)
        keys[np.uint64(n)] = bits >> position_bits << position_bits | i
        n += p_values[i] == p_values[i]
    return keys[:n]


@kernel
def keys_to_order(p_values: Floats, keys: Ints, position_bits: int, ordered: Floats) -> bool:
    """Turn sorted keys into positions, fill ``ordered``, and say whether those values rise.

    Values that differ only in the replaced bits are put right, unless that takes too many moves.
    """
    for i in range(len(keys)):
        keys[i] &= (1 << position_bits) - 1
        ordered[i] = p_values[np.uint64(keys[i])]
    moves = 0
    for i in range(1, len(keys)):
        at = i
        while at and ordered[at - 1] > ordered[at]:
            ordered[at - 1], ordered[at] = ordered[at], ordered[at - 1]
            keys[at - 1], keys[at] = keys[at], keys[at - 1]
            at, moves = at - 1, moves + 1
        if moves > len(keys):
            return False
    return True


@kernel
def step_up(ordered: Floats, order: Ints, factor: float, out: Floats) -> None:
    """Give each p-value the least ``factor * p / rank`` of itself and all larger ones, or 1."""
    lowest = 1.0
    for rank in range(len(order), 0, -1):
        lowest = min(lowest, factor / rank * ordered[np.uint64(rank - 1)])
        out[np.uint64(order[np.uint64(rank - 1)])] = lowest
