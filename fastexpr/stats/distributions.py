"""Tail probabilities for many genes at once."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastexpr import engine

# About a millisecond of work, which is what starting the threads costs.
_VALUES_PER_TASK, _KERNEL_VALUES_PER_TASK = 4096, 32768


def t_two_sided(statistic: ArrayLike, df: ArrayLike) -> NDArray[np.float64]:
    """P(|T| >= |statistic|) under Student's t. ``df`` may be infinite; NaN gives NaN."""
    return on_threads(_t_two_sided, statistic, df, values_per_task=_KERNEL_VALUES_PER_TASK)


def f_upper(statistic: ArrayLike, df1: ArrayLike, df2: ArrayLike) -> NDArray[np.float64]:
    """P(F >= statistic). ``df2`` may be infinite; NaN gives NaN."""
    if np.all(np.equal(df1, 1)):  # Then F is the square of t, whose kernel is far quicker.
        with np.errstate(invalid="ignore"):
            return t_two_sided(np.sqrt(statistic), df2)
    return on_threads(_f_upper, statistic, df1, df2)


def on_threads(
    function: Callable[..., Any], *arguments: ArrayLike, values_per_task: int = _VALUES_PER_TASK
) -> NDArray[np.float64]:
    """An elementwise function of one-dimensional arrays and scalars, split among the threads."""
    arrays = np.broadcast_arrays(*(np.atleast_1d(np.asarray(a, np.float64)) for a in arguments))
    n_tasks = min(engine.current_settings().threads, len(arrays[0]) // values_per_task + 1)
    parts = zip(*(np.array_split(array, n_tasks) for array in arrays), strict=True)
    return np.concatenate(engine.map_items(lambda part: function(*part), parts))


def _t_two_sided(statistic: Any, df: Any) -> NDArray[np.float64]:
    from fastexpr_kernels.student import FEWEST_DF, LARGEST_STATISTIC, MOST_DF, two_sided_t

    p_values = two_sided_t(np.array(statistic), np.array(df))
    size = np.abs(statistic)
    rare = ((df < FEWEST_DF) | (df > MOST_DF) | (size > LARGEST_STATISTIC)) & ~np.isnan(size)
    if rare.any():
        from scipy.special import stdtr

        p_values[rare] = 2 * stdtr(df[rare], -size[rare])
    return p_values


def _f_upper(statistic: Any, df1: Any, df2: Any) -> NDArray[np.float64]:
    from scipy.special import chdtrc, fdtrc

    p_values, limit = fdtrc(df1, df2, statistic), np.isinf(df2)
    p_values[limit] = chdtrc(df1[limit], (df1 * statistic)[limit])
    return p_values
