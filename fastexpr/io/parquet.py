"""Parquet files with a row for each gene."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fastexpr.errors import InputError, listing
from fastexpr.io.delimited import collect
from fastexpr.io.doubtful_columns import checked
from fastexpr.io.header import Columns
from fastexpr.io.request import Parsed, Request, optional
from fastexpr.io.rows import Rows, narrowed
from fastexpr.io.sources import seekable, unreadable
from fastexpr.io.vocabulary import is_annotation
from fastexpr.labels import is_id_heading

_BATCH_CELLS = 2**23


def read_parquet(path: Path, request: Request) -> Parsed:
    """The numeric columns as samples, and the rest as ids and annotation."""
    parquet = optional("pyarrow.parquet", "tables", "Reading Parquet")
    with (
        seekable(path) as plain,
        unreadable(path, "Parquet"),
        parquet.ParquetFile(plain, buffer_size=2**14, pre_buffer=False) as file,
    ):
        columns = _columns(path, file.schema_arrow, request)
        blocks = checked(str(path), columns, _blocks(file, columns), request)
        return collect(str(path), columns, blocks, request)[0]


def read_parquet_table(path: Path) -> pd.DataFrame:
    """A sample or gene table, with the types that it was saved with."""
    optional("pyarrow", "tables", "Reading Parquet")
    with seekable(path) as plain, unreadable(path, "Parquet"):
        return pd.read_parquet(plain)


def write_parquet(frames: Iterable[pd.DataFrame], path: Path) -> None:
    """Write frames under one another."""
    import pyarrow
    from pyarrow import parquet

    with ExitStack() as stack:
        writer = None
        for frame in frames:
            frame = frame.copy(deep=False)
            frame.attrs = {}
            table = pyarrow.Table.from_pandas(frame, preserve_index=False, nthreads=1)
            if writer is None:
                # Floats seldom repeat, and finding that out takes longer than all the rest.
                coded = [f.name for f in table.schema if not pyarrow.types.is_floating(f.type)]
                writer = parquet.ParquetWriter(path, table.schema, use_dictionary=coded)
                stack.enter_context(writer)
            writer.write_table(table)


def _columns(path: Path, schema: Any, request: Request) -> Columns:
    from pyarrow import types

    index = (schema.pandas_metadata or {}).get("index_columns", [])
    numeric = (types.is_integer, types.is_floating, types.is_decimal)
    text = [i for i, field in enumerate(schema) if not any(test(field.type) for test in numeric)]
    names = schema.names
    if absent := [name for name in request.annotation if name not in names]:
        raise InputError(f"{path} has no column {listing(absent)} to take as annotation.")
    if spoilt := [names[i] for i in text if names[i] in request.expected]:
        raise InputError(f"{path}: the sample {listing(spoilt)} holds text, not numbers.")
    free = [i for i, name in enumerate(names) if name not in request.expected]
    indexed = [i for i in free if names[i] in index]
    headed = [i for i in free if is_id_heading(names[i])]
    # An unnamed index of integers is what is left of row numbers after filtering.
    counters = [i for i in indexed if names[i].startswith("__") and i not in text]
    ids = [i for i in indexed if i not in counters] + sorted({*headed, *text}) + counters
    if not ids:
        raise InputError(f"{path} has no column of gene ids. Its columns are {listing(names)}.")
    others = [i for i in free if is_annotation(names[i]) or names[i] in request.annotation]
    names = ["" if name.startswith("__index_level_") else name for name in names]
    columns = Columns("\t", names, [ids[0], *sorted({*ids, *others} - {ids[0]})])
    columns.counters = counters
    if not columns.values:
        raise InputError(f"{path} has no column of numbers. Its columns are {listing(names)}.")
    return columns


def _blocks(file: Any, columns: Columns) -> Iterator[Rows]:
    samples = columns.values
    for batch in file.iter_batches(max(1, _BATCH_CELLS // len(columns.names))):
        values = np.empty((len(samples), batch.num_rows))
        for row, column in zip(values, samples, strict=True):
            row[:] = batch.column(column).to_numpy(zero_copy_only=False)
        labels = [_labels(batch.column(column)) for column in columns.labels]
        yield Rows(labels, narrowed(values.T))


def _labels(column: Any) -> list[str]:
    from pyarrow import types

    if types.is_string(column.type) or types.is_large_string(column.type):
        return list(map(str.strip, column.fill_null("").to_numpy(zero_copy_only=False).tolist()))
    return ["" if label is None else str(label).strip() for label in column.to_pylist()]
