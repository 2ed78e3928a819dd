"""Corrections for testing many genes."""

from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from fastexpr.errors import InputError, require_choice

Adjustment = Literal["bh", "by", "holm", "bonferroni"]


def adjust(p_values: ArrayLike, method: Adjustment | str = "bh") -> Any:
    """Adjust p-values for multiple testing, as R's ``p.adjust`` does.

    Parameters
    ----------
    p_values
        One family of p-values, of any shape. NaN stays NaN and is not counted as a test.
    method
        ``"bh"`` (Benjamini-Hochberg) or ``"by"`` (Benjamini-Yekutieli) control the false discovery
        rate, ``"holm"`` or ``"bonferroni"`` the family-wise error rate. Case does not matter.

    Returns
    -------
    An array of the same shape, or a Series or DataFrame with the same labels.

    Examples
    --------
    >>> adjust([0.01, np.nan, 0.04, 0.03]).tolist()
    [0.03, nan, 0.04, 0.04]
    """
    method = str(method).lower()
    require_choice("method", method, get_args(Adjustment))
    values = checked_p_values(p_values)
    return labelled_like(p_values, adjusted(values, *rising(values), method))


def checked_p_values(p_values: ArrayLike) -> NDArray[np.float64]:
    """A contiguous array, refused unless every value is NaN or a probability."""
    try:
        if isinstance(p_values, pd.Series | pd.DataFrame):
            p_values = p_values.to_numpy(np.float64, na_value=np.nan)
        values = np.ma.asarray(p_values, np.float64).filled(np.nan)
    except (TypeError, ValueError) as error:
        raise InputError("P-values must be numbers, such as table['p_value'].") from error
    if (outside := (values < 0) | (values > 1)).any():
        raise InputError(f"P-values lie between 0 and 1, but one is {values[outside][0]:g}.")
    return np.require(values, requirements=("C", "A", "W"))


def rising(values: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Checked p-values in rising order, without NaN, and their flat positions."""
    from fastexpr_kernels.adjustments import keys_to_order, sort_keys

    flat, position_bits = values.ravel(), values.size.bit_length()
    order = sort_keys(flat, position_bits)
    order.sort()
    ordered = np.empty(len(order))
    if keys_to_order(flat, order, position_bits, ordered):
        return ordered, order
    again = np.argsort(ordered)
    return ordered[again], order[again]


def adjusted(
    values: NDArray[np.float64], ordered: NDArray[np.float64], order: NDArray[np.int64], method: str
) -> NDArray[np.float64]:
    """Checked p-values, adjusted, given what ``rising`` returns for them."""
    from fastexpr_kernels.adjustments import step_up

    n, result = len(order), np.full(values.size, np.nan)
    if method in ("bh", "by"):
        factor = n * (np.sum(1 / np.arange(1.0, n + 1)) if method == "by" else 1.0)
        step_up(ordered, order, factor, result)
    else:
        tests = np.arange(n, 0, -1) if method == "holm" else n
        result[order] = np.maximum.accumulate(tests * ordered).clip(max=1)
    return result.reshape(values.shape)


def labelled_like(given: ArrayLike, values: NDArray[np.float64]) -> Any:
    """The values, with the labels of a Series or DataFrame that they stand for."""
    if isinstance(given, pd.Series):
        return pd.Series(values, given.index, name=given.name)
    if isinstance(given, pd.DataFrame):
        return pd.DataFrame(values, given.index, given.columns)
    return values
