"""Writes tables and datasets in the format that the extension names."""

import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import IO, Any

import numpy as np
import orjson
import pandas as pd
from numpy.typing import NDArray

from fastexpr import engine
from fastexpr.dataset import Dataset
from fastexpr.errors import InputError, own_warning_filters
from fastexpr.files import PathLike, atomic_file, check_folder, s3_address
from fastexpr.io import cells
from fastexpr.io.request import Parsed, optional
from fastexpr.io.sources import stands_for
from fastexpr.io.spool import Spool
from fastexpr.io.text import suffix_of, without_compression

_DELIMITERS = {".tsv": "\t", ".txt": "\t", ".csv": ","}
_LIBRARIES = {
    ".parquet": ("pyarrow", "tables"),
    ".xlsx": ("openpyxl", "tables"),
    ".h5ad": ("anndata", "anndata"),
}
_TEXT_CELLS = 2**15
_STRIP_CELLS = 2**23
_needs_quotes = re.compile(r'[",;\t\r\n]').search


def check_output(
    path: PathLike,
    *,
    matrix: bool = False,
    overwrite: bool = True,
    inputs: Iterable[PathLike | None] = (),
) -> None:
    """Refuse, before any long work, an output that could not be written.

    Parameters
    ----------
    matrix
        Whether a dataset will be written, which may also be a ``.gct`` or a ``.zarr`` store.
    overwrite
        Whether an existing file may be replaced.
    inputs
        Files, folders or patterns whose files the output must not replace.

    Examples
    --------
    >>> check_output("result.tsv.gz")
    """
    file = Path(path).expanduser()
    suffix = suffix_of(file)
    if matrix and file.suffix.lower() == ".zarr":
        from fastexpr import store

        return store.check_output(path, overwrite, inputs)
    if s3_address(path):
        raise InputError(f"Cannot write {path}: only a matrix, as a .zarr store, can go to S3.")
    text = [*_DELIMITERS, *[".gct"] * matrix]
    compressed = without_compression(file.name) != file.name
    if suffix not in (text if compressed else [*text, *_LIBRARIES]):
        raise InputError(
            f"Cannot tell the format of {path}. End it in {', '.join(text)} (any of which may be "
            f"followed by .gz), {', '.join([*_LIBRARIES, *['.zarr'] * matrix])}."
        )
    if suffix in _LIBRARIES:
        optional(*_LIBRARIES[suffix], f"Writing {suffix}")
    return check_file(path, overwrite, inputs)


def check_file(path: PathLike, overwrite: bool, inputs: Iterable[PathLike | None]) -> None:
    """``check_output`` for a file of any format."""
    file = Path(path).expanduser()
    check_folder(file)
    if file.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder.")
    if not file.exists():
        return
    if any(stands_for(source, file) for source in inputs if source is not None):
        raise InputError(f"Cannot write {path}: it would replace the input.")
    if not overwrite:
        raise FileExistsError(
            f"{path} already exists. Choose another path, or pass overwrite=True."
        )


def write_table(frame: pd.DataFrame, path: PathLike, *, overwrite: bool = True) -> None:
    """Save a table of results, atomically, as TSV, CSV, Parquet, xlsx or h5ad.

    The index is the first column, unless it only numbers the rows. Numbers keep every digit.
    In TSV and CSV, missing values are ``NA``, and text that a spreadsheet would run as a formula
    gets an apostrophe in front, which our readers remove. In h5ad the table is ``var``.

    Examples
    --------
    >>> write_table(pd.DataFrame({"p": [0.5, None]}, index=["g1", "=2+3"]), "result.csv")
    >>> print(open("result.csv").read())
    id,p
    g1,0.5
    '=2+3,NA
    """
    write_parts([frame], path, frame.shape, overwrite=overwrite)


def write_parts(
    parts: Iterable[pd.DataFrame], path: PathLike, shape: tuple[int, int], *, overwrite: bool = True
) -> None:
    """``write_table`` for a table of this ``shape`` that comes a run of rows at a time."""
    check_output(path, overwrite=overwrite)
    suffix = suffix_of(Path(path))
    with atomic_file(path) as draft:
        if suffix == ".h5ad":
            from fastexpr.io.h5ad import write_h5ad_table

            write_h5ad_table(pd.concat(parts), draft)
        else:
            _write_frames((_with_ids(part, "id") for part in parts), draft, suffix, shape)


def write_dataset(data: Dataset, path: PathLike, overwrite: bool) -> None:
    """Save a dataset, strip by strip."""
    from fastexpr.store.location import source_of

    suffix = suffix_of(Path(path))
    sources = [source.root for source in map(source_of, (data.matrix, data.lengths)) if source]
    check_output(path, matrix=True, overwrite=overwrite, inputs=sources)
    if suffix == ".zarr":
        everything = Parsed(
            data.matrix, data.genes, data.samples, data.declared_scale, data.lengths
        )
        write_store(everything, path, overwrite)
        return
    with atomic_file(path) as draft:
        if suffix == ".h5ad":
            from fastexpr.io.h5ad import write_h5ad

            write_h5ad(data, draft)
        elif suffix == ".gct":
            _write_gct(data, draft)
        else:
            frames = (_with_ids(frame, "gene") for frame in _strips(data))
            _write_frames(frames, draft, suffix, data.shape)


def write_store(parsed: Parsed, path: PathLike, overwrite: bool) -> Parsed:
    """Copy everything into a store, and return its contents."""
    from fastexpr.store import create

    def filling(matrix: engine.Matrix) -> Any:
        axis: Any = getattr(matrix, "axis", engine.GENES)
        if isinstance(matrix, Spool):
            return matrix.dtype, lambda tiles: tiles.copy_from(matrix, axis)
        return matrix.dtype, partial(engine.copy, matrix, label="Writing", axis=axis)

    stored = create(
        path,
        filling(parsed.matrix),
        parsed.samples,
        parsed.genes,
        scale=parsed.scale,
        lengths=filling(parsed.lengths) if parsed.lengths else None,
        overwrite=overwrite,
    )
    return Parsed(stored.matrix, stored.genes, stored.samples, stored.scale, stored.lengths)


def _strips(data: Dataset) -> Iterator[pd.DataFrame]:
    step = max(1, _STRIP_CELLS // data.shape[1])
    for start in range(0, data.shape[0], step):
        span = slice(start, start + step)
        ids = data.genes.index[span]
        values = np.asarray(data.matrix.read(span), data.matrix.dtype.newbyteorder("="))
        yield pd.DataFrame(values, ids, data.samples.index, copy=False)


def _with_ids(frame: pd.DataFrame, default: str) -> pd.DataFrame:
    """A frame with text for headings, and its index among the columns."""
    frame, index = frame.copy(deep=False), frame.index
    frame.columns = pd.Index(list(map(str, frame.columns)))
    if index.names == [None] and index.dtype.kind == "i":
        return frame
    names = [default if name is None else str(name) for name in index.names]
    names = [f"{name}_id" if name in frame.columns else name for name in names]
    # With reset_index, pandas 2 would copy the values.
    with own_warning_filters():
        warnings.simplefilter("ignore", pd.errors.PerformanceWarning)  # Of a fragmented frame.
        for level, name in enumerate(names):
            frame.insert(level, name, index.get_level_values(level), allow_duplicates=True)
    return frame


def _write_frames(
    frames: Iterable[pd.DataFrame], draft: Path, suffix: str, shape: tuple[int, int]
) -> None:
    if suffix == ".parquet":
        from fastexpr.io.parquet import write_parquet

        write_parquet(frames, draft)
    elif suffix == ".xlsx":
        from fastexpr.io.excel import write_xlsx

        write_xlsx(frames, draft, shape)
    else:
        with _open(draft) as file:
            for position, frame in enumerate(frames):
                if position == 0:
                    _write_rows(file, [_text(frame.columns)], _DELIMITERS[suffix])
                _write_body(file, frame, _DELIMITERS[suffix])


def _write_gct(data: Dataset, draft: Path) -> None:
    """GCT 1.2 if it can hold the tables, since more programs read it, and otherwise 1.3."""
    genes, samples = data.genes, data.samples
    if old := samples.columns.empty and list(genes.columns) in ([], ["Description"]):
        genes = genes if len(genes.columns) else genes.assign(Description="na")
    sizes = data.shape if old else (*data.shape, len(genes.columns), len(samples.columns))
    head = [["#1.2" if old else "#1.3"], list(map(str, sizes))]
    head.append(_text(pd.Index(["Name" if old else "id", *genes.columns, *samples.index])))
    for name, column in samples.items():
        head.append([*_text(pd.Index([name])), *["na"] * len(genes.columns), *_text(column)])
    with _open(draft) as file:
        _write_rows(file, head, "\t")
        start = 0
        for strip in _strips(data):
            labels = genes.iloc[start : start + len(strip)].rename_axis(None)
            parts = [labels.reset_index(allow_duplicates=True), strip.reset_index(drop=True)]
            _write_body(file, pd.concat(parts, axis=1), "\t")
            start += len(strip)


def _open(draft: Path) -> IO[str]:
    from xopen import xopen

    return xopen(draft, "wt", threads=0, encoding="utf-8", newline="")


def _write_body(file: IO[str], frame: pd.DataFrame, delimiter: str) -> None:
    if frame.empty:
        return
    # Neighbouring columns of one type are converted together, which matters for wide matrices.
    dtypes = frame.dtypes.tolist()
    plain = [isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in dtypes]
    cuts = [i for i in range(1, len(dtypes)) if not plain[i] or dtypes[i] != dtypes[i - 1]]
    runs: list[Any] = [
        frame.iloc[:, first:stop].to_numpy()
        if plain[first]
        else frame.iloc[:, first].reset_index(drop=True)
        for first, stop in pairwise([0, *cuts, len(dtypes)])
    ]
    step = max(1, _TEXT_CELLS // len(dtypes))
    for start in range(0, len(frame), step):
        parts = [run[start : start + step] for run in runs]
        texts = [_numbers(part, delimiter) if part.ndim == 2 else _text(part) for part in parts]
        _write_rows(file, zip(*texts, strict=True), delimiter)


def _write_rows(file: IO[str], rows: Iterable[Sequence[str]], delimiter: str) -> None:
    file.write("\n".join([*map(delimiter.join, rows), ""]))


def _numbers(values: NDArray[Any], delimiter: str) -> list[str]:
    """Each row of some numeric columns as the shortest text that reads back the same."""
    # Readers parse to float64, which the short digits of a float32 would not give back.
    values = np.ascontiguousarray(values, f"{values.dtype.kind}8")
    text = orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY).decode()
    # JSON has one word for all that is not finite.
    if len(odd := values[~np.isfinite(values)]):
        words = np.select([odd > 0, odd < 0], ["Inf", "-Inf"], "NA").tolist()
        text = text.replace("null", "%s") % tuple(words)
    return [row[2:] for row in text.replace(",", delimiter).split("]")[:-2]]


def _text(values: pd.Series | pd.Index) -> list[str]:
    """Cells that stay one cell, and stay text, in any spreadsheet."""
    labels = list(map(str, values.tolist()))
    for position in np.flatnonzero(values.isna()).tolist():
        labels[position] = "NA"
    if values.dtype.kind in "iufb":
        return labels
    labels = cells.defused(labels)
    if not _needs_quotes("".join(labels)):
        return labels
    return ['"' + cell.replace('"', '""') + '"' if _needs_quotes(cell) else cell for cell in labels]
