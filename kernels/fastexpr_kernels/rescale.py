"""Base-2 logarithms, powers and quotients of whole blocks. Powers of two come out exact."""

import numpy as np

from fastexpr_kernels.jit import Floats, kernel
from fastexpr_kernels.vecmath import LN2, exp, log2

#: 2 to any higher power is taken as too large.
LARGEST_EXPONENT = 1023.0
# Closer to a whole number than this, a result differs from it only by rounding.
_ROUNDING = 4e-16
# Short rows are joined into runs of about this many values, which fill the vector registers.
_RUN = 512


@kernel
def log2_rows(block: Floats, factors: Floats, offset: float) -> int:
    """``log2(value * factor + offset)`` in place, a factor per column. Counts values with none."""
    repeated = np.empty((_RUN // max(len(factors), 1) + 1, len(factors)))
    for row in range(len(repeated)):
        for column in range(len(factors)):
            repeated[row, column] = factors[column]
    along, n_invalid = repeated.reshape(-1), 0
    for start in range(0, len(block), len(repeated)):
        values = block[start : start + len(repeated)].reshape(-1)
        for at in range(len(values)):
            value = values[at] * along[at] + offset
            n_invalid += value <= 0.0
            result = log2(value)
            whole = np.rint(result)
            values[at] = whole if abs(result - whole) < _ROUNDING * abs(whole) else result
    return n_invalid


@kernel
def power_rows(block: Floats, offset: float) -> int:
    """``2 ** value - offset`` in place. Counts the values above ``LARGEST_EXPONENT``."""
    values, n_huge = block.reshape(-1), 0
    for at in range(len(values)):
        value = values[at]
        n_huge += value > LARGEST_EXPONENT
        whole = min(max(np.rint(value), -1022.0), LARGEST_EXPONENT)
        exponent = np.int64(np.int32(whole if value == value else 0.0)) + 1023
        power = np.int64(exponent << 52).view(np.float64)
        values[at] = exp((value - whole) * LN2) * power - offset
    return n_huge


@kernel
def divide_rows(block: Floats, lengths: Floats, divisors: Floats, out: Floats) -> None:
    """``value / (length * divisor)``, with a divisor per column. ``lengths`` may be one column."""
    for row in range(len(block)):
        if lengths.shape[1] == 1:
            length = lengths[row, 0]
            for column in range(len(divisors)):
                out[row, column] = block[row, column] / (length * divisors[column])
        else:
            for column in range(len(divisors)):
                out[row, column] = block[row, column] / (lengths[row, column] * divisors[column])
