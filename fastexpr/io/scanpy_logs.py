"""Brings the logarithms that scanpy's ``log1p`` took, by default natural ones, to base 2."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastexpr.engine.matrix import ALL, Axis, Matrix, Positions
from fastexpr.errors import InputError
from fastexpr.scale import Scale, infer_scale

_PROBED_SAMPLES = 8


def in_base_two(matrix: Matrix, mark: Any, layer: str | None) -> tuple[Matrix, Scale | None]:
    """An AnnData's matrix, converted if ``mark``, its ``uns["log1p"]``, applies, and its scale.

    The mark does not say which matrix was logged. By convention it is ``X``, and ``raw`` a copy.
    """
    # Older versions of AnnData drop a base of None when they save it.
    base = mark.get("base") if isinstance(mark, Mapping) else None
    if base == 2 or infer_scale(matrix) in ("counts", "linear"):
        return matrix, None
    values = matrix.read(samples=slice(0, _PROBED_SAMPLES))
    if np.array_equal(values, np.round(values), equal_nan=True):
        return matrix, None
    base = math.e if base is None else base
    is_known = isinstance(base, Real) and float(base) > 1
    if is_known and layer in (None, "X", "raw") and not (values < 0).any():
        return _Multiplied(matrix, math.log2(base)), "log2"
    raise InputError(
        f"uns['log1p'] says that logarithms to base {'e' if base == math.e else base} were taken, "
        f"but {layer or 'X'!r} may have been made or rescaled otherwise, so the base of its fold "
        "changes is unknown. Take the counts, or use fx.interop.from_anndata(adata, layer, "
        "scale=...): 'log2' once the values are in base 2, or 'unknown' to use them as they are."
    )


class _Multiplied(Matrix):
    def __init__(self, parent: Matrix, factor: float) -> None:
        self.parent, self.factor = parent, np.float64(factor)
        self.shape, self.dtype = parent.shape, np.dtype(np.float64)
        self.on_disk, self.sparse_axis = parent.on_disk, parent.sparse_axis

    def read(self, genes: Positions = ALL, samples: Positions = ALL) -> NDArray[Any]:
        return np.multiply(self.parent.read(genes, samples), self.factor, dtype=self.dtype)

    def read_sparse(self, span: slice) -> Any:
        return self.parent.read_sparse(span).astype(self.dtype) * self.factor

    def edges(self, axis: Axis) -> NDArray[np.intp] | None:
        return self.parent.edges(axis)
