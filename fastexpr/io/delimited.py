"""A matrix with genes in rows, as CSV, TSV or the like, featureCounts included."""

from collections.abc import Iterable, Sequence
from itertools import compress

import numpy as np
import pandas as pd

from fastexpr.engine import GENES
from fastexpr.errors import InputError, listing, warn
from fastexpr.io import cells
from fastexpr.io.header import Columns
from fastexpr.io.request import Parsed, Request
from fastexpr.io.rows import Rows
from fastexpr.io.tables import typed
from fastexpr.io.vocabulary import COUNTER_SUMMARIES, TOTALS, names_of_files, report_dates
from fastexpr.labels import is_id_heading

_SUMMARIES = COUNTER_SUMMARIES | TOTALS
_ALIGNMENTS = (".bam", ".sam", ".cram")


def collect(
    source: str, columns: Columns, blocks: Iterable[Rows], request: Request
) -> tuple[Parsed, int]:
    """Spool the blocks of a table. Also returns how many rows it had, summaries included."""
    samples = _sample_table(source, columns.value_names, request)
    spool, n_rows = request.spool(GENES), 0
    summaries: set[str] = set()
    labels: list[list[str]] = [[] for _ in columns.labels]
    for rows in blocks:
        if not n_rows:
            request.check_names(samples.index, rows.labels[0])
        _refuse_second_header(source, columns, rows)
        n_rows += len(rows.values)
        summaries |= _SUMMARIES.intersection(rows.labels[0])
        rows = without_summaries(rows)
        spool.add(rows.values)
        for column, more in zip(labels, rows.labels, strict=True):
            column += more
    if not labels[0]:
        raise InputError(f"{source} has a header but no genes.")
    if totals := summaries & TOTALS:
        warn(f"{source}: the row {listing(totals)} is not a gene, and was left out.")
    counted = bool(summaries & COUNTER_SUMMARIES) or "file" in samples
    scale = "counts" if spool.finish().dtype.kind == "i" and counted else None
    return Parsed(spool, gene_table(source, columns, labels), samples, scale), n_rows  # type: ignore[arg-type]


def _refuse_second_header(source: str, columns: Columns, rows: Rows) -> None:
    """A header of words is no row of numbers, but one of numbers would pass for a gene."""
    heading = columns.names[columns.labels[0]]
    if heading in rows.labels[0]:
        values = rows.values[rows.labels[0].index(heading)].tolist()
        if values == [cells.to_number(name, ".") for name in columns.value_names]:
            raise InputError(f"{source} repeats its header, {heading!r}, among the genes.")


def without_summaries(rows: Rows) -> Rows:
    """Rows without those that tally reads instead of describing a gene."""
    if _SUMMARIES.isdisjoint(rows.labels[0]):
        return rows
    keep = [name not in _SUMMARIES for name in rows.labels[0]]
    return Rows(
        [list(compress(column, keep)) for column in rows.labels], rows.values[np.array(keep)]
    )


def gene_table(source: str, columns: Columns, labels: Sequence[list[str]]) -> pd.DataFrame:
    """The ids and annotation of a table. Further ids, such as symbols, stay text as they are."""
    ids = pd.Index(np.fromiter(cells.restored(labels[0]), object, len(labels[0])))
    ids.name = (columns.has_header and columns.names[columns.labels[0]]) or None
    report_dates(labels[0], source)
    annotation = {}
    for column, values in zip(columns.labels[1:], labels[1:], strict=True):
        name = columns.names[column]
        if column in columns.counters or not (name or any(values)):
            continue
        name = name if name and name not in annotation else f"{name or 'column'}{column + 1}"
        if is_id_heading(name) or name.lower() == "description":
            report_dates(values, f"Column {name!r} of {source}")
            annotation[name] = np.array([value or None for value in cells.restored(values)], object)
        else:
            annotation[name] = typed(cells.restored(values), columns.delimiter)
    return pd.DataFrame(annotation, index=ids)


def _sample_table(source: str, names: list[str], request: Request) -> pd.DataFrame:
    ids = pd.Index(names)
    if ids.has_duplicates and not request.transpose:
        repeated = ids[ids.duplicated()].unique()
        raise InputError(f"{source}: sample ids repeat in the header: {listing(repeated)}.")
    if all(name.lower().endswith(_ALIGNMENTS) for name in names):
        return pd.DataFrame({"file": names}, index=request.choose(names_of_files(names)))
    return pd.DataFrame(index=ids)
