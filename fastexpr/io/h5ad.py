"""AnnData on disk, as h5ad or Zarr, dense or sparse. The matrix is read only as it is needed."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fastexpr.dataset import Dataset
from fastexpr.engine.matrix import ALL, GENES, SAMPLES, Axis, Matrix, Positions, regular_edges
from fastexpr.errors import InputError, listing, own_warning_filters
from fastexpr.io.hdf5 import create_hdf5
from fastexpr.io.request import Parsed, Request, optional
from fastexpr.io.scanpy_logs import in_base_two
from fastexpr.io.sources import unreadable
from fastexpr.labels import as_ids
from fastexpr.scale import SCALES
from fastexpr.store.location import Location

_BATCH_CELLS = 2**22
_LENGTHS = "layers/lengths"


def read_anndata(path: Path, request: Request) -> Parsed:
    """``X``, a layer, or ``raw``, with ``var`` and ``obs`` as the tables."""
    layer = request.take("layer")
    with unreadable(path, "AnnData"), _opened(path) as root:
        keys = {"X": "X"} if "X" in root else {}
        keys |= {name: f"layers/{name}" for name in root.get("layers", ())}
        if "raw/X" in root or "raw.X" in root:
            keys.setdefault("raw", "raw/X" if "raw/X" in root else "raw.X")
        if "obs" not in root or not keys:
            raise InputError(f"{path} is not AnnData: it has no X and obs.")
        if (key := keys.get(layer or "X")) is None:
            raise InputError(
                f"{path} has no {layer or 'X'!r}. Pass one of {listing(keys, 20)} as layer=."
            )
        samples, genes = _tables(path, root, raw=key.startswith("raw"))
        matrix: Matrix = OnDisk(path, key, root[key])
        if matrix.shape != (len(genes), len(samples)):
            raise InputError(
                f"{path} is damaged: its matrix is {matrix.shape[0]:,} genes x "
                f"{matrix.shape[1]:,} samples, its tables {len(genes):,} x {len(samples):,}."
            )
        scale = root.attrs.get("fastexpr-scale") if key == "X" else None
        ours = key == "X" and _LENGTHS in root and (scale is not None or "uns/fastexpr" in root)
        lengths = OnDisk(path, _LENGTHS, root[_LENGTHS]) if ours else None
        if "uns/log1p" in root:
            from anndata.io import read_elem

            matrix, scale = in_base_two(matrix, read_elem(root["uns/log1p"]), layer)
    return Parsed(matrix, genes, samples, scale if scale in SCALES else None, lengths)


def write_h5ad(data: Dataset, path: Path) -> None:
    """Write a dataset, strip by strip."""
    from anndata.io import write_elem

    with create_hdf5(path) as (root, check):
        _write_tables(root, data.samples, data.genes)
        root.attrs["fastexpr-scale"] = data.declared_scale or ""
        write_elem(root, "layers", {})
        for key, matrix in (("X", data.matrix), (_LENGTHS, data.lengths)):
            if matrix is None:
                continue
            chunks = tuple(min(side, 256) for side in matrix.shape[::-1])
            array = root.create_dataset(key, matrix.shape[::-1], matrix.dtype, chunks=chunks)
            array.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
            step = 256 * max(1, 2 * _BATCH_CELLS // 256 // matrix.shape[1])
            for start in range(0, matrix.shape[0], step):
                array[:, start : start + step] = matrix.read(slice(start, start + step)).T
                check()


def write_h5ad_table(table: pd.DataFrame, path: Path) -> None:
    """Write a table as the ``var`` of an AnnData that has no samples."""
    with create_hdf5(path) as (root, _):
        _write_tables(root, pd.DataFrame(), table)


def read_obs(path: Path) -> pd.DataFrame:
    """The sample table alone."""
    with unreadable(path, "AnnData"), _opened(path) as root:
        return _tables(path, root, raw=False)[0]


def _write_tables(root: Any, samples: pd.DataFrame, genes: pd.DataFrame) -> None:
    from anndata.io import write_elem

    root.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
    for key, table in (("obs", samples), ("var", genes)):
        columns = {}
        for name, column in table.items():
            # AnnData has no dates, and only a categorical can hold both text and gaps.
            if column.dtype.kind not in "iufb" and column.dtype != "category":
                text = column.map(str, na_action="ignore").to_numpy(object)
                column = pd.Series(text, dtype=object)
                column = column.astype("category") if column.hasnans else column
            columns[str(name).replace("/", "_")] = column.reset_index(drop=True)
        name = table.index.name
        ids = pd.Index(as_ids(table.index), dtype=object, name=None if name in columns else name)
        write_elem(root, key, pd.DataFrame(columns, pd.RangeIndex(len(ids))).set_axis(ids))


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    if path.is_dir():
        import zarr

        yield zarr.open_group(path, mode="r")
    else:
        with optional("h5py", "anndata", "Reading h5ad").File(path, "r") as root:
            yield root


def _tables(path: Path, root: Any, raw: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
    anndata = optional("anndata", "anndata", "Reading AnnData")
    with own_warning_filters():
        # It warns of old layouts and repeated names; we accept the first and report the second.
        warnings.filterwarnings("ignore", category=anndata.OldFormatWarning)
        warnings.filterwarnings("ignore", ".* names are not unique|Moving element")
        if "encoding-type" in root.attrs:
            tables = [
                anndata.io.read_elem(root[key]) for key in ("obs", "raw/var" if raw else "var")
            ]
        else:
            old = anndata.read_zarr(path) if path.is_dir() else anndata.read_h5ad(path, backed="r")
            tables = [old.obs, old.raw.var if raw else old.var]
            old.file.close()
    samples, genes = (table.set_axis(as_ids(table.index)) for table in tables)
    return samples, genes


class OnDisk(Matrix):
    """A samples x genes element, opened anew for each read so that it can go to a cluster."""

    on_disk = True

    def __init__(self, path: Path, key: str, element: Any) -> None:
        self.location, self.key = Location.of(path), key
        self._stamp = self._version()
        attributes: Any = dict(element.attrs)
        self.sparse = not hasattr(element, "dtype")
        #: The axis along which the values lie together.
        self.axis: Axis = SAMPLES
        if self.sparse:
            kind = str(attributes.get("encoding-type", attributes.get("h5sparse_format")))
            if kind[:3] not in ("csr", "csc"):
                raise InputError(f"{path}: {key} has the unknown encoding {kind!r}.")
            self.sparse_axis = self.axis = SAMPLES if kind.startswith("csr") else GENES
            shape = attributes.get("shape", attributes.get("h5sparse_shape"))
            self.dtype, self._chunks = np.dtype(element["data"].dtype), None
        else:
            shape, self.dtype, self._chunks = element.shape, np.dtype(element.dtype), element.chunks
        n_samples, n_genes = map(int, shape)
        self.shape = (n_genes, n_samples)
        if self.dtype.kind not in "iuf":
            raise InputError(f"{path}: {key} holds {self.dtype}, not numbers.")

    def edges(self, axis: Axis) -> NDArray[np.intp] | None:
        if self._chunks:
            return regular_edges(self.shape[axis], self._chunks[1 - axis])
        # Across the grain every strip reads everything, so the fewer the better.
        return np.array([0, self.shape[axis]]) if self.sparse and axis != self.axis else None

    def read(self, genes: Positions = ALL, samples: Positions = ALL) -> NDArray[Any]:
        runs = all(isinstance(at, slice) and at.step is None for at in (genes, samples))
        with unreadable(self.location, "AnnData"), _opened(self.location.root) as root:
            if runs and not self.sparse:
                values = root[self.key][samples, genes].T
            else:
                values = self._gather(root[self.key], genes, samples)
        self._require_unchanged()
        return values

    def read_sparse(self, span: slice) -> Any:
        with unreadable(self.location, "AnnData"), _opened(self.location.root) as root:
            rows = self._sparse_rows(root[self.key], span.start, span.stop)
        self._require_unchanged()
        return rows

    def _gather(self, element: Any, genes: Positions, samples: Positions) -> NDArray[Any]:
        wanted = np.arange(self.shape[0])[genes], np.arange(self.shape[1])[samples]
        along, across = wanted[self.axis], wanted[1 - self.axis]
        values = np.empty((len(along), len(across)), self.dtype)
        low, high = (across.min(), across.max() + 1) if values.size else (0, 1)
        step = max(1, _BATCH_CELLS // (self.shape[1 - self.axis] if self.sparse else high - low))
        for batch in np.unique(along // step) if values.size else ():
            places = np.flatnonzero(along // step == batch)
            start, stop = int(along[places].min()), int(along[places].max()) + 1
            if self.sparse:
                part = self._sparse_rows(element, start, stop)[:, low:high].toarray()
            else:
                part = element[start:stop, int(low) : int(high)]
            values[places] = part[along[places] - start].take(across - low, axis=1)
        return values if self.axis == GENES else values.T

    def _require_unchanged(self) -> None:
        if self._version() != self._stamp:
            raise OSError(f"{self.location} changed after it was opened. Read it again.")

    def _version(self) -> int:
        return self.location.root.stat().st_mtime_ns if self.location.root.is_file() else 0

    def _sparse_rows(self, element: Any, start: int, stop: int) -> Any:
        from scipy.sparse import csr_array

        pointers = element["indptr"][start : stop + 1].astype(np.int64)
        span = slice(int(pointers[0]), int(pointers[-1]))
        parts = element["data"][span], element["indices"][span], pointers - pointers[0]
        rows = csr_array(parts, shape=(stop - start, self.shape[1 - self.axis]))
        rows.check_format()
        return rows
