"""The Numba kernels of fastexpr: arrays in, arrays out, with no labels, I/O or threads.

Import a kernel from its module, as in ``from fastexpr_kernels.selection import row_quantiles``,
and call it from Python or from your own ``@numba.njit`` code. No module imports pandas, Dask or
``fastexpr``. The manual's page ``docs/engine.md`` has a tutorial and lists the public kernels.

Kernels release the GIL, compile on first use and do not check bounds, so the caller validates
shapes. Unless a docstring says otherwise, matrices are C-contiguous float64 and positions are
int64. A row that cannot be computed gets NaN, not an exception.
"""
