"""To and from the log2 scale."""

from functools import partial

import numpy as np

from fastexpr import engine
from fastexpr.dataset import DataLike, Dataset, PathLike, as_dataset
from fastexpr.errors import InputError
from fastexpr.limits import require_between
from fastexpr.normalize.checks import genes_with, refuse_values
from fastexpr_kernels.jit import Bools, Floats
from fastexpr_kernels.rescale import LARGEST_EXPONENT, log2_rows, power_rows


def log2(
    data: DataLike, offset: float = 0.0, *, store: PathLike | None = None, overwrite: bool = False
) -> Dataset:
    """``log2(value + offset)``, for intensities, TPM and other linear values.

    NaN stays NaN. A value without a logarithm is refused: data with zeros need an ``offset``,
    usually 1. For raw counts use ``log_cpm``, which also corrects for depth.

    Examples
    --------
    >>> log2([[0, 1, 7]], offset=1).to_numpy()
    array([[0., 1., 3.]])
    """
    data = as_dataset(data)
    data.require_scale("linear", "log2")
    require_between("offset", offset)

    def fill(target: engine.Target) -> None:
        work, is_bad = partial(_log2, float(offset)), partial(_has_no_log, float(offset))
        if engine.map_genes(work, data.matrix, label="Taking logs", into=target, light=True):
            way_out = "Give an offset that makes every value positive, such as offset=1 for zeros."
            invalid = genes_with(is_bad, data.matrix)
            refuse_values(data, engine.GENES, invalid, is_bad, "log2", way_out)

    return data.derive(fill, scale="log2", store=store, overwrite=overwrite)


def unlog(
    data: DataLike, offset: float = 0.0, *, store: PathLike | None = None, overwrite: bool = False
) -> Dataset:
    """``2 ** value - offset``, the inverse of ``log2``. NaN stays NaN.

    Examples
    --------
    >>> unlog([[0, 1, 3]], offset=1).to_numpy()
    array([[0., 1., 7.]])
    """
    data = as_dataset(data)
    if data.scale in ("counts", "linear"):
        raise InputError(
            f"unlog needs log2 values, but the scale of these is {data.scale!r}, so they need no "
            "unlogging. If they really are log2 values, pass scale='log2'."
        )
    require_between("offset", offset)

    def fill(target: engine.Target) -> None:
        work = partial(_unlog, float(offset))
        if engine.map_genes(work, data.matrix, label="Unlogging", into=target, light=True):
            way_out = "It is too large to be a log2 value."
            huge = genes_with(_overflows, data.matrix)
            refuse_values(data, engine.GENES, huge, _overflows, "unlog", way_out)

    return data.derive(fill, scale="linear", store=store, overwrite=overwrite)


def _has_no_log(offset: float, values: Floats) -> Bools:
    return values + offset <= 0


def _overflows(values: Floats) -> Bools:
    return values > LARGEST_EXPONENT


def _log2(offset: float, genes: slice, block: Floats, out: Floats) -> engine.Total:
    n_invalid = log2_rows(block, np.ones(block.shape[1]), offset)
    out[...] = block
    return engine.Total(n_invalid)


def _unlog(offset: float, genes: slice, block: Floats, out: Floats) -> engine.Total:
    n_huge = power_rows(block, offset)
    out[...] = block
    return engine.Total(n_huge)
