"""A matrix with its gene and sample tables and its scale."""

import copy
import os
import sys
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from fastexpr import engine
from fastexpr.engine import Axis, Matrix, Positions, Target
from fastexpr.errors import InputError, listing, require_choice, warn
from fastexpr.files import PathLike
from fastexpr.labels import align_table, as_ids, locate, own_ids, refuse_shuffled_numbers
from fastexpr.scale import SCALES, Scale, check_scale, infer_scale

#: Whatever ``Dataset(...)`` takes.
DataLike: TypeAlias = Any


class _Table:
    """The gene or sample table, kept in the matrix's order when it is replaced or sorted."""

    def __init__(self, kind: str) -> None:
        self.kind, self.slot = kind, f"_{kind}_table"

    def __get__(self, data: "Dataset", owner: type | None = None) -> pd.DataFrame:
        if data is None:
            return self
        table, ids = vars(data)[self.slot]
        if table.index is ids:
            return table
        new = own_ids(table.index)
        if new is None and not table.index.astype(str).equals(ids) and ids.name not in table:
            raise InputError(f"The {self.kind} table has lost its ids. Assign one that has them.")
        if new is not None and len(new) == len(ids) and not ids.isin(new).all():
            table.index = new  # Other names in the same rows: the user renamed them.
            return self.hold(data, table)
        self.__set__(data, table)
        return self.__get__(data)

    def __set__(self, data: "Dataset", table: Any) -> None:
        ids = vars(data)[self.slot][1]
        self.hold(data, align_table(table, ids, len(ids), self.kind))

    def hold(self, data: "Dataset", table: pd.DataFrame) -> pd.DataFrame:
        """Take a table that is known to be in the matrix's order."""
        if self.kind == "sample":
            _require_unique_samples(table.index)
        vars(data)[self.slot] = table, table.index
        return table


_GENES, _SAMPLES = _Table("gene"), _Table("sample")


class Dataset:
    """Expression values, (genes, samples), in memory or on disk.

    Parameters
    ----------
    matrix
        A DataFrame, a NumPy, SciPy sparse, Zarr or Dask array, or a ``Dataset``, all genes x
        samples; or an AnnData, which is samples x genes. It is neither copied nor changed.
    samples, genes
        Tables with a row per sample or gene. They are matched to the matrix by name whenever
        both have names, and may have further rows.
    scale
        ``"counts"``, ``"linear"``, ``"log2"`` or ``"unknown"``, which every method accepts.
        By default it is inferred where the values make it evident.
    lengths
        For counts estimated from transcripts: the average transcript length of each gene in each
        sample, (genes, samples). Count methods then correct for its changes between samples.

    Examples
    --------
    >>> counts = pd.DataFrame({"a": [0, 7], "b": [3, 9]}, index=["g1", "g2"])
    >>> data = Dataset(counts, samples=pd.DataFrame({"dose": [5, 0]}, index=["b", "a"]))
    >>> data.samples["dose"].tolist()
    [0, 5]
    >>> data.select(genes=["g2"]).to_frame()
        a  b
    g2  7  9
    """

    matrix: Matrix
    genes = _GENES
    samples = _SAMPLES
    lengths: Matrix | None
    declared_scale: Scale | None

    def __init__(
        self,
        matrix: DataLike,
        samples: Any = None,
        genes: Any = None,
        *,
        scale: Scale | None = None,
        lengths: DataLike = None,
    ) -> None:
        if scale is not None:
            require_choice("scale", scale, SCALES)
        gene_ids = sample_ids = None
        self.lengths, self.declared_scale = None, scale
        if isinstance(matrix, str | os.PathLike):
            raise InputError(f"Use fx.read({str(matrix)!r}) to read a file.")
        if "anndata" in sys.modules and isinstance(matrix, sys.modules["anndata"].AnnData):
            from fastexpr.io.annotated import from_anndata

            matrix = from_anndata(matrix, scale=scale)
        if isinstance(matrix, Dataset):
            gene_ids, sample_ids = matrix.genes.index, matrix.samples.index
            genes = matrix.genes if genes is None else genes
            samples = matrix.samples if samples is None else samples
            self.lengths, self.declared_scale = matrix.lengths, scale or matrix.declared_scale
            matrix = matrix.matrix
        elif isinstance(matrix, pd.DataFrame):
            gene_ids, sample_ids = own_ids(matrix.index), own_ids(matrix.columns)
            for kind, ids, table in (("gene", gene_ids, genes), ("sample", sample_ids, samples)):
                if ids is None and isinstance(table, pd.DataFrame | pd.Series):
                    refuse_shuffled_numbers(table.index, kind)
            matrix = _frame_values(matrix)
        self.matrix = engine.as_matrix(matrix)
        if 0 in self.shape:
            raise InputError(
                f"The matrix is empty: {self.shape[0]} genes x {self.shape[1]} samples."
            )
        _GENES.hold(self, align_table(genes, gene_ids, self.shape[0], "gene", sample_ids))
        _SAMPLES.hold(self, align_table(samples, sample_ids, self.shape[1], "sample", gene_ids))
        if genes is not None or gene_ids is not None:
            self._check_ids()
        if lengths is not None:
            self.lengths = self.aligned(lengths, "lengths")

    @property
    def shape(self) -> tuple[int, int]:
        """(genes, samples)."""
        return self.matrix.shape

    @cached_property
    def scale(self) -> Scale:
        """``"counts"``, ``"linear"``, ``"log2"`` or ``"unknown"``, as declared or inferred."""
        return self.declared_scale or infer_scale(self.matrix)

    def select(self, genes: Any = None, samples: Any = None) -> "Dataset":
        """A view of some genes and samples, chosen by ids, a boolean mask or a slice.

        Integers are positions. A boolean Series is matched by name.
        """
        rows = chosen_positions(genes, self.genes.index, "gene")
        columns = chosen_positions(samples, self.samples.index, "sample")
        view = copy.copy(self)
        view.scale = self.scale
        view.matrix = self.matrix.select(rows, columns)
        view.lengths = self.lengths and self.lengths.select(rows, columns)
        _GENES.hold(view, self.genes.iloc[rows].copy())
        _SAMPLES.hold(view, self.samples.iloc[columns].copy())
        if 0 in view.shape:
            raise InputError(f"The selection leaves no {'samples' if view.shape[0] else 'genes'}.")
        return view

    def to_numpy(self) -> np.ndarray:
        """A copy of the whole matrix in memory, (genes, samples)."""
        return self._loaded(engine.GENES)

    def to_frame(self) -> pd.DataFrame:
        """A copy of the whole matrix in memory, labelled with the gene and sample ids."""
        values = self._loaded(self.matrix.major_axis)
        return pd.DataFrame(values, self.genes.index, self.samples.index, copy=False)

    def require_scale(self, needed: Scale, method: str) -> None:
        """Refuse, naming the fix, if ``method`` would give wrong answers on this scale."""
        check_scale(self.scale, self.declared_scale is not None, needed, method)

    def aligned(self, other: DataLike, name: str) -> Matrix:
        """A second matrix, such as weights, in this one's order: by name if it has names."""
        if isinstance(other, pd.DataFrame):
            names = own_ids(other.index), own_ids(other.columns)
            matrix = engine.as_matrix(_frame_values(other))
        elif isinstance(other, Dataset):
            names, matrix = (other.genes.index, other.samples.index), other.matrix
        else:
            names, matrix = (None, None), engine.as_matrix(other)
        tables = {"gene": self.genes, "sample": self.samples}
        matrix = matrix.select(
            *(
                slice(None) if ids is None else locate(ids, table.index, kind, f"The {name} matrix")
                for ids, (kind, table) in zip(names, tables.items(), strict=True)
            )
        )
        if matrix.shape != self.shape:
            raise InputError(f"{name} has shape {matrix.shape}, but the data have {self.shape}.")
        return matrix

    def derive(
        self,
        fill: Callable[[Target], object],
        *,
        scale: Scale | None,
        axis: Axis = engine.GENES,
        store: PathLike | None = None,
        genes: pd.DataFrame | None = None,
        samples: pd.DataFrame | None = None,
        dtype: DTypeLike = np.float64,
        overwrite: bool = False,
        lengths: Callable[[Target], object] | None = None,
    ) -> "Dataset":
        """A new dataset whose matrix ``fill`` writes, in a pass along ``axis``.

        It goes to ``store`` if one is given. Otherwise it is kept as this one is: in memory, or
        in a temporary store that lasts as long as the result. ``lengths`` fills the result's
        transcript lengths in the same way.
        """
        genes = self.genes if genes is None else genes
        samples = self.samples if samples is None else samples
        shape = (len(genes), len(samples))
        if store is None and lengths is not None:
            derive = partial(self.derive, scale=scale, axis=axis, genes=genes, samples=samples)
            return Dataset(derive(fill, dtype=dtype), lengths=derive(lengths).matrix)
        if store is None and not self.matrix.on_disk:
            target = engine.ArrayTarget(shape, dtype, axis)
            fill(target)
            return Dataset(target.array, samples, genes, scale=scale)
        from fastexpr.store import create, temporary

        if store is None:
            matrix = temporary(shape, (dtype, fill), self.matrix)
            return Dataset(matrix, samples, genes, scale=scale)
        self.check_store(store, overwrite)
        second = None if lengths is None else (np.float64, lengths)
        stored = create(
            store, (dtype, fill), samples, genes, scale=scale, lengths=second, overwrite=overwrite
        )
        return Dataset(stored.matrix, samples, genes, scale=scale, lengths=stored.lengths)

    def check_store(self, store: PathLike | None, overwrite: bool = False) -> None:
        """Refuse at once a ``store`` that ``derive`` would refuse after earlier passes."""
        if store is not None:
            from fastexpr.store import check_output

            check_output(store, overwrite, [self.matrix, self.lengths])

    def write(self, path: PathLike, overwrite: bool = False) -> None:
        """Save the dataset, atomically, in the format that the extension names.

        ``.zarr`` (a store) and ``.h5ad`` keep everything. ``.gct`` keeps the matrix and both
        tables. ``.tsv``, ``.csv``, ``.parquet`` and ``.xlsx`` keep the labelled matrix. Text
        may be compressed, as in ``.tsv.gz``. Nothing is replaced unless ``overwrite`` is set.
        """
        from fastexpr.io.output import write_dataset

        write_dataset(self, path, overwrite)

    def __repr__(self) -> str:
        place = "on disk" if self.matrix.on_disk else "in memory"
        columns = listing(self.samples.columns, 10) or "none"
        size = f"{self.shape[0]:,} genes x {self.shape[1]:,} samples"
        return f"<Dataset: {size}, scale {self.scale}, {place}; sample columns: {columns}>"

    def _loaded(self, axis: Axis) -> np.ndarray:
        target = engine.ArrayTarget(self.shape, self.matrix.dtype, axis)
        engine.copy(self.matrix, target, label="Loading", axis=axis)
        return target.array

    def _check_ids(self) -> None:
        if self.genes.index.has_duplicates:
            repeated = self.genes.index[self.genes.index.duplicated()].unique()
            warn(f"Gene ids repeat: {listing(repeated)}. Every row is kept, in input order.")


def as_dataset(data: DataLike) -> Dataset:
    """``data`` itself if it is a ``Dataset``, else ``Dataset(data)``."""
    return data if isinstance(data, Dataset) else Dataset(data)


def _require_unique_samples(ids: pd.Index) -> None:
    if ids.has_duplicates:
        raise InputError(f"Sample ids repeat: {listing(ids[ids.duplicated()].unique())}.")


def _frame_values(frame: pd.DataFrame) -> np.ndarray:
    dtypes = set(frame.dtypes.tolist())
    if any(dtype.kind not in "iuf" for dtype in dtypes):
        frame = frame.infer_objects()
        text = frame.columns[[dtype.kind not in "iuf" for dtype in frame.dtypes]]
        if len(text):
            raise InputError(
                f"The matrix must hold only numbers, but column {listing(text)} does not. "
                "Make gene ids the index, and pass annotation as genes=."
            )
    if all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return frame.to_numpy()
    return frame.to_numpy(np.float64, na_value=np.nan)


def chosen_positions(chosen: Any, ids: pd.Index, kind: str) -> Positions:
    if chosen is None or isinstance(chosen, slice):
        return chosen or slice(None)
    if isinstance(chosen, set | frozenset):
        return np.sort(np.asarray(chosen_positions(list(chosen), ids, kind)))
    values = np.atleast_1d(np.asarray(chosen))
    if values.dtype.kind == "b":
        if isinstance(chosen, pd.Series) and (names := own_ids(chosen.index)) is not None:
            values = values[locate(names, ids, kind, "The mask")]
        if values.shape != ids.shape:
            raise InputError(f"The mask has {len(values):,} values for {len(ids):,} {kind}s.")
        return np.flatnonzero(values)
    if values.dtype.kind in "iu":
        if ((values < -len(ids)) | (values >= len(ids))).any():
            raise InputError(
                f"There are {len(ids):,} {kind}s. Integers are positions; ids are text."
            )
        positions = values.astype(np.intp) % len(ids)
        if not isinstance(chosen, np.ndarray | range):
            names = as_ids(values)
            if names.isin(ids).all() and not names.equals(ids[positions]):
                raise InputError(
                    f"{listing(names)} could be positions or {kind} ids. Give ids as text, or "
                    "positions as a NumPy array."
                )
        return positions
    return locate(ids, as_ids(values), kind, "The dataset")
