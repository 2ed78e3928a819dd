"""One interface to genes x samples numbers, wherever they are kept."""

import sys
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from typing import Any, Final, Literal, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastexpr.errors import InputError

Axis: TypeAlias = Literal[0, 1]
GENES: Final = 0
SAMPLES: Final = 1

Positions: TypeAlias = slice | NDArray[np.intp]
ALL = slice(None)


class Matrix(ABC):
    """Read-only numbers, (genes, samples). Reading is safe from many threads at once."""

    shape: tuple[int, int]
    dtype: np.dtype[Any]
    #: An on-disk matrix may exceed memory: cluster workers read it, and results go to a store.
    on_disk = False
    #: The axis along which ``read_sparse`` reads, if the values are kept sparse.
    sparse_axis: Axis | None = None
    #: The axis along which strips are whole stretches of memory, where that is known.
    major_axis: Axis = GENES

    @abstractmethod
    def read(self, genes: Positions = ALL, samples: Positions = ALL) -> NDArray[Any]:
        """The values at these rows and columns, in any layout. Callers must not modify them."""

    def read_sparse(self, span: slice) -> Any:
        """Consecutive genes or samples, as ``sparse_axis`` says, as the rows of a CSR array."""
        raise TypeError("This matrix is not sparse.")

    def edges(self, axis: Axis) -> NDArray[np.intp] | None:
        """Where tiles start along an axis, then its length. None if any cut is as cheap."""
        return None

    def select(self, genes: Positions = ALL, samples: Positions = ALL) -> "Matrix":
        """A view of some rows and columns. Nothing is read or copied."""
        selection = _Selection(self, genes, samples)
        return self if selection.is_whole else selection


class Target(Protocol):
    """Where a pass writes a matrix."""

    on_disk: bool

    def edges(self, axis: Axis) -> NDArray[np.intp] | None:
        """As for ``Matrix``. A pass cuts only there, so that each tile has one writer."""

    def strip(self, axis: Axis, span: slice) -> AbstractContextManager[NDArray[Any]]:
        """An array to fill, with the walked axis first. It is saved when the block ends."""


def regular_edges(length: int, step: int) -> NDArray[np.intp]:
    """The edges of equal tiles."""
    return np.append(np.arange(0, length, step), length)


def as_matrix(values: Any) -> Matrix:
    """Wrap a NumPy, SciPy sparse, Zarr or Dask array, (genes, samples), without copying it."""
    if isinstance(values, Matrix):
        return values
    if is_instance(values, "dask.array", "Array"):
        return _DaskMatrix(values)
    if is_instance(values, "zarr", "Array"):
        return _ZarrMatrix(values)
    if is_instance(values, "scipy.sparse", "sparray", "spmatrix"):
        return _SparseMatrix(values if values.format in ("csr", "csc") else values.tocsr())
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(np.float64), np.nan)
    return _ArrayMatrix(np.asarray(values))


def is_instance(value: Any, module: str, *names: str) -> bool:
    """``isinstance`` without importing: nothing is of a class that was never loaded."""
    loaded = sys.modules.get(module)
    return any(isinstance(value, getattr(loaded, name, ())) for name in names)


class _ArrayMatrix(Matrix):
    def __init__(self, array: Any) -> None:
        if array.ndim != 2:
            raise InputError(f"The matrix must be genes x samples, but its shape is {array.shape}.")
        if np.dtype(array.dtype).kind not in "iuf":
            raise InputError(f"The matrix must hold numbers, not {array.dtype}.")
        self.array, self.shape, self.dtype = array, array.shape, np.dtype(array.dtype)
        if isinstance(array, np.ndarray) and np.isfortran(array):
            self.major_axis = SAMPLES

    def read(self, genes: Positions = ALL, samples: Positions = ALL) -> NDArray[Any]:
        if self.major_axis == SAMPLES:
            return _cut(self.array.T, samples, genes).T
        return _cut(self.array, genes, samples)


def _cut(array: Any, rows: Positions, columns: Positions) -> Any:
    if isinstance(columns, slice):
        return array[rows, columns]
    height, width = array.shape
    n_rows = len(range(height)[rows] if isinstance(rows, slice) else rows)
    # Narrow the more selective axis first, so that the intermediate is the smaller one.
    if n_rows * width >= len(columns) * height:
        return array[rows, columns] if isinstance(rows, slice) else array[:, columns][rows, :]
    part = array[rows, :]
    if isinstance(part, np.ndarray):  # Indexing would walk down each column in turn.
        return part.take(np.arange(width)[columns], axis=1)
    return part[:, columns]


class _SparseMatrix(_ArrayMatrix):
    def __init__(self, array: Any) -> None:
        super().__init__(array)
        self.sparse_axis = GENES if array.format == "csr" else SAMPLES

    def read_sparse(self, span: slice) -> Any:
        return self.array[span, :] if self.sparse_axis == GENES else self.array[:, span].T

    def read(self, genes: Positions = ALL, samples: Positions = ALL) -> NDArray[Any]:
        return _cut(self.array, genes, samples).toarray()


class _ZarrMatrix(_ArrayMatrix):
    on_disk = True

    def read(self, genes: Positions = ALL, samples: Positions = ALL) -> NDArray[Any]:
        return self.array.oindex[genes, samples]

    def edges(self, axis: Axis) -> NDArray[np.intp]:
        return regular_edges(self.shape[axis], self.array.chunks[axis])


class _DaskMatrix(_ArrayMatrix):
    on_disk = True

    def __init__(self, array: Any) -> None:
        if np.isnan(array.shape).any():
            raise InputError("The Dask array has unknown chunk sizes: call compute_chunk_sizes().")
        super().__init__(array)
        distributed = sys.modules.get("distributed")
        self._is_persisted = bool(distributed and distributed.futures_of(array))

    def read(self, genes: Positions = ALL, samples: Positions = ALL) -> NDArray[Any]:
        part = _cut(self.array, genes, samples)
        if self._is_persisted:
            return as_matrix(_compute_on_cluster(part)).read()
        # This already runs inside a task, so it must not start more threads.
        return as_matrix(part.compute(scheduler="synchronous")).read()

    def edges(self, axis: Axis) -> NDArray[np.intp]:
        return np.unique(np.cumsum([0, *self.array.chunks[axis]]))


def _compute_on_cluster(array: Any) -> Any:
    """Fetch part of a persisted array from the workers that hold it."""
    import distributed

    try:
        distributed.get_worker()
    except ValueError:
        return array.compute()
    with distributed.worker_client() as client:
        return client.gather(client.compute(array), direct=True)


class _Selection(Matrix):
    def __init__(self, parent: Matrix, genes: Positions, samples: Positions) -> None:
        self.parent, self.dtype, self.on_disk = parent, parent.dtype, parent.on_disk
        rows, columns = np.arange(parent.shape[0])[genes], np.arange(parent.shape[1])[samples]
        self.shape = (len(rows), len(columns))
        self._chosen, self.major_axis = (rows, columns), parent.major_axis

    @property
    def is_whole(self) -> bool:
        runs = (isinstance(_as_slice(chosen), slice) for chosen in self._chosen)
        return self.shape == self.parent.shape and all(runs)

    def read(self, genes: Positions = ALL, samples: Positions = ALL) -> NDArray[Any]:
        rows, columns = self._chosen
        return self.parent.read(_as_slice(rows[genes]), _as_slice(columns[samples]))

    def edges(self, axis: Axis) -> NDArray[np.intp] | None:
        edges, chosen = self.parent.edges(axis), self._chosen[axis]
        if edges is None:
            return None
        if (np.diff(chosen) < 0).any():
            # Any strip may touch every tile, so the fewer strips the better.
            return np.array([0, len(chosen)])
        return np.unique(np.searchsorted(chosen, edges))


def _as_slice(positions: NDArray[np.intp]) -> Positions:
    """A run of neighbours as a slice, which every kind of array reads faster."""
    if len(positions) and (np.diff(positions) == 1).all():
        return slice(int(positions[0]), int(positions[-1]) + 1)
    return positions
