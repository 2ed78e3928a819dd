"""Parses regular text, delimited or aligned by blanks. What is irregular is left to the caller."""

import numpy as np
from numpy.typing import NDArray

from fastexpr_kernels.jit import Bools, Floats, inline, kernel

_NEWLINE, _QUOTE, _SPACE, _PLUS, _MINUS, _ZERO, _POINT, _E, _N, _A = b'\n" +-0.eNA'
_LOWER_CASE = 32
# Every power of ten that a float holds exactly.
_POWERS = np.array([float(10**exponent) for exponent in range(23)])
_MOST_DIGITS = 18
# With no more digits than this, one division rounds correctly.
_EXACT_DIGITS = 15
_SPLITTER = 2.0**27 + 1


@kernel
def parse_rows(
    text: NDArray[np.uint8],
    delimiter: int,
    decimal: int,
    is_label: Bools,
    values: Floats,
    labels: NDArray[np.uint8],
) -> int:
    """Split lines into correctly rounded numbers and labels.

    ``text`` ends in a newline, and has a line for each row of ``values``, which has a column for
    each False in ``is_label``. Empty cells and ``NA`` become NaN. ``labels``, as long as
    ``text``, receives each label and a newline. Returns its length, or -1 for any other text.
    """
    at, n_bytes, last = 0, 0, len(is_label) - 1
    for row in range(len(values)):
        column = 0
        for field in range(last + 1):
            if is_label[field]:
                at, n_bytes = _copy_label(text, at, delimiter, labels, n_bytes)
            else:
                start = at
                whole, at = _digits(text, at, 0)
                value = float(whole)
                following = _byte(text, at)
                if not (0 < at - start <= _MOST_DIGITS and _ends_cell(following, delimiter)):
                    value, at = _number(text, start, delimiter, decimal)
                values[row, column] = value
                column += 1
            if at < 0 or _byte(text, at) != (_NEWLINE if field == last else delimiter):
                return -1
            at += 1
    return n_bytes


@kernel
def parse_decimals(text: NDArray[np.uint8], values: Floats) -> bool:
    """Fill ``values`` from lines of plain decimals between blanks. False for any other text.

    ``text`` must end in ``[``, as a section of a CEL file does, at which every scan stops.
    """
    at = 0
    for row in range(len(values)):
        for column in range(values.shape[1]):
            start = _after_blanks(text, at)
            mantissa, at = _digits(text, start, 0)
            n_whole, decimals = at - start, 0
            if _byte(text, at) == _POINT:
                mantissa, at = _digits(text, at + 1, mantissa)
                decimals = at - start - n_whole - 1
            if not 0 < n_whole + decimals <= _EXACT_DIGITS or _byte(text, at) > _SPACE:
                return False
            values[row, column] = mantissa / _POWERS[decimals] if decimals else mantissa
        at = _after_blanks(text, at)
        if _byte(text, at) != _NEWLINE:
            return False
        at += 1
    while _byte(text, at) <= _SPACE:
        at += 1
    return at == len(text) - 1


@inline
def _after_blanks(text: NDArray[np.uint8], at: int) -> int:
    while (_byte(text, at) <= _SPACE) & (_byte(text, at) != _NEWLINE):
        at += 1
    return at


@inline
def _digits(text: NDArray[np.uint8], at: int, whole: int) -> tuple[int, int]:
    """``whole`` with a run of digits appended, and where that ends."""
    byte = _byte(text, at)
    while (byte >= _ZERO) & (byte <= _ZERO + 9):
        whole, at = 10 * whole + byte - _ZERO, at + 1
        byte = _byte(text, at)
    return whole, at


@inline
def _byte(text: NDArray[np.uint8], at: int) -> int:
    # An unsigned index spares the check for negative ones.
    return np.int64(text[np.uint64(at)])  # type: ignore[return-value]


@inline
def _ends_cell(byte: int, delimiter: int) -> bool:
    return (byte == delimiter) | (byte == _NEWLINE)


@inline
def _is_sign(byte: int) -> bool:
    return (byte == _PLUS) | (byte == _MINUS)


@kernel
def _copy_label(
    text: NDArray[np.uint8], at: int, delimiter: int, labels: NDArray[np.uint8], n_bytes: int
) -> tuple[int, int]:
    quoted = _byte(text, at) == _QUOTE
    end = _QUOTE if quoted else delimiter
    at += quoted
    while _byte(text, at) != end and _byte(text, at) != _NEWLINE:
        labels[n_bytes] = text[at]
        at, n_bytes = at + 1, n_bytes + 1
    labels[n_bytes] = _NEWLINE
    return -1 if quoted and _byte(text, at) != _QUOTE else at + quoted, n_bytes + 1


@kernel
def _number(text: NDArray[np.uint8], at: int, delimiter: int, decimal: int) -> tuple[float, int]:
    """A cell's value and where it ends, or -1."""
    while _byte(text, at) == _SPACE:
        at += 1
    first = _byte(text, at)
    if _ends_cell(first, delimiter):
        return np.nan, at
    if first == _N and _byte(text, at + 1) == _A:
        return np.nan, at + 2
    at += _is_sign(first)
    start = at
    mantissa, at = _digits(text, at, 0)
    digits, exponent = at - start, 0
    if _byte(text, at) == decimal:
        point = at + 1
        mantissa, at = _digits(text, point, mantissa)
        digits, exponent = digits + at - point, point - at
    significant = digits
    while significant > _MOST_DIGITS and _byte(text, start) in (_ZERO, decimal):
        significant, start = significant - (_byte(text, start) == _ZERO), start + 1
    if _byte(text, at) | _LOWER_CASE == _E:
        sign = _byte(text, at + 1)
        at += 1 + _is_sign(sign)
        start = at
        power, at = _digits(text, at, 0)
        if not 0 < at - start <= 3:
            return np.nan, -1
        exponent += -power if sign == _MINUS else power
    if digits == 0 or significant > _MOST_DIGITS or abs(exponent) >= len(_POWERS):
        return np.nan, -1
    value = _scaled(mantissa, exponent)
    return -value if first == _MINUS else value, -1 if np.isnan(value) else at


@kernel
def _scaled(mantissa: int, exponent: int) -> float:
    """The float nearest to mantissa x 10**exponent, or NaN if that is too close to call."""
    high, power = float(mantissa), _POWERS[abs(exponent)]
    if mantissa <= 2**53:
        return high * power if exponent > 0 else high / power
    if exponent > 0:
        return np.nan
    # The mantissa needs two floats, so the quotient is corrected by its exact remainder.
    quotient = high / power
    product, (q1, q2), (p1, p2) = quotient * power, _halves(quotient), _halves(power)
    product_error = ((q1 * p1 - product) + q1 * p2 + q2 * p1) + q2 * p2
    correction = ((high - product) - product_error + (mantissa - int(high))) / power
    doubt = quotient * 2.0**-90
    value = quotient + (correction + doubt)
    return value if value == quotient + (correction - doubt) else np.nan


@kernel
def _halves(value: float) -> tuple[float, float]:
    """Veltkamp's split into parts whose products are exact."""
    scaled = _SPLITTER * value
    high = scaled - (scaled - value)
    return high, value - high
