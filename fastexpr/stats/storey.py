"""Storey's q-values."""

from functools import cache
from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastexpr.errors import InputError, require_choice, warn
from fastexpr.stats.multiple_testing import adjusted, checked_p_values, labelled_like, rising

# Built as R builds it, because p-values from permutations fall exactly on these points.
_THRESHOLDS = np.minimum(0.05 + 0.05 * np.arange(19), 0.95)
# The penalty at which R's smooth.spline ends its search for 3 degrees of freedom on that grid.
_PENALTY = 0.021551197660724108
# R integrates the squared curvature with this in place of a third.
_THIRD = 0.333


def q_values(p_values: ArrayLike, *, pi0: float | None = None) -> Any:
    """Storey's q-values: Benjamini-Hochberg's, times the share of tests without an effect.

    Parameters
    ----------
    p_values
        One family of p-values, of any shape. NaN stays NaN and is not counted as a test.
    pi0
        That share. By default it is ``null_proportion(p_values)``.

    Returns
    -------
    An array of the same shape, or a Series or DataFrame with the same labels.

    Examples
    --------
    >>> q_values([0.01, 0.04, 0.03], pi0=0.5).tolist()
    [0.015, 0.02, 0.02]
    """
    values = checked_p_values(p_values)
    ordered, order = rising(values)
    if pi0 is None:
        pi0 = _null_proportion(ordered, "smoother")
    elif not (isinstance(pi0, Real) and 0 < pi0 <= 1):
        raise InputError(f"pi0 must be above 0 and at most 1, not {pi0!r}.")
    return labelled_like(p_values, pi0 * adjusted(values, ordered, order, "bh"))


def null_proportion(
    p_values: ArrayLike, method: Literal["smoother", "bootstrap"] = "smoother"
) -> float:
    """Estimate the share of tests without an effect, as ``qvalue::pi0est`` does.

    The density of p-values above each of 0.05, 0.10, ..., 0.95 is an estimate. ``"smoother"``
    follows their trend to the last, and ``"bootstrap"`` takes the one with the least error.
    Where too few large p-values leave no estimate, the result is 1, with a warning.

    Examples
    --------
    >>> p_values = np.concatenate([np.zeros(300), np.linspace(0, 1, 700)])
    >>> round(null_proportion(p_values), 2)
    0.7
    """
    require_choice("method", method, ("smoother", "bootstrap"))
    values = np.sort(checked_p_values(p_values), axis=None)
    return _null_proportion(values[: values.searchsorted(np.nan)], method)


def _null_proportion(values: NDArray[np.float64], method: str) -> float:
    """From rising p-values without NaN."""
    if not len(values):
        return 1.0
    shares = (len(values) - values.searchsorted(_THRESHOLDS)) / len(values)
    estimates = shares / (1 - _THRESHOLDS)
    if method == "smoother":
        pi0 = _smoother_weights() @ estimates
    else:
        variances = shares * (1 - shares) / (len(values) * (1 - _THRESHOLDS) ** 2)
        pi0 = estimates[np.argmin(variances + (estimates - np.quantile(estimates, 0.1)) ** 2)]
    if pi0 <= 0 or shares[-1] == 0:
        warn(
            "Too few p-values are near 1 to estimate the share of tests without an effect. It is "
            "taken as 1, which makes q-values those of Benjamini and Hochberg."
        )
        return 1.0
    return min(float(pi0), 1.0)


@cache
def _smoother_weights() -> NDArray[np.float64]:
    """What each estimate adds to the value of a cubic smoothing spline at the last threshold."""
    from scipy.interpolate import BSpline

    x = np.linspace(0, 1, len(_THRESHOLDS))
    splines = BSpline(np.pad(x, 3, "edge"), np.eye(len(x) + 2), 3)
    basis, curvature = splines(x), splines(x, nu=2)
    start, rise = curvature[:-1], np.diff(curvature, axis=0)
    roughness = start.T @ start + (start.T @ rise + rise.T @ start) / 2 + _THIRD * rise.T @ rise
    return basis[-1] @ np.linalg.solve(basis.T @ basis + _PENALTY * x[1] * roughness, basis.T)
