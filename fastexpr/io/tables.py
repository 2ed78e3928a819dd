"""Sample and gene tables as people save them."""

import csv
import io
import re
from collections.abc import Sequence
from statistics import mode
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fastexpr.errors import InputError, listing
from fastexpr.io import cells
from fastexpr.io.grid import Grid
from fastexpr.io.header import peek_rows
from fastexpr.io.text import Text
from fastexpr.labels import is_id_heading

_PREAMBLE_ROWS = 30
# Zeros in front, or more digits than a float keeps, make a code and not a quantity.
_CODE = re.compile(r"0\d+|\d{16,}")
# Fewer than for numbers: "null" is a genotype, and "Na" a treatment.
_NO_LABEL = frozenset({"", "NA", "na", "N/A", "n/a", "#N/A", "NaN", "nan", "<NA>"})


def read_cells(text: Text, delimiter: str | None = None, *, amounts: bool = False) -> pd.DataFrame:
    """A table under its header, with every cell as text and the rows numbered.

    With ``amounts``, later columns of plain decimals come as floats, unless headed as ids.
    """
    delimiter, rows = split_records(text, delimiter)
    filled = rows.filled()
    at = _find_header(rows, np.flatnonzero(filled))
    names, header_line = cells.trimmed(rows.row(at)), int(rows.numbers[at])
    names[0] = names[0].removeprefix("#").strip()
    filled[: at + 1] = False
    body = rows.take(filled & ((rows.widths >= len(names)) | ~rows.opens_with("#"))).restored()
    if not len(body):
        raise text.error("there are no rows under the header.", header_line)
    widths = body.trimmed().widths
    if 2 * np.count_nonzero(widths == len(names) + 1) > len(body):
        # R leaves out the name of the first column, but people also forget that of the last.
        if is_id_heading(names[0]) and not _has_row_names(body):
            raise text.error(
                f"the header has {len(names)} cells, but the rows under it have "
                f"{len(names) + 1}. Give the first or the last column a name.",
                header_line,
            )
        names = ["", *names]
    for i in np.flatnonzero((body.widths < len(names)) | (widths > len(names)))[:1].tolist():
        raise text.error(
            f"{body.row(i)[0][:60]!r} has {widths[i]} cells, but the header has "
            f"{len(names)}. Give every row a cell for each column, and put quotes round "
            "any cell that contains the separator.",
            body.numbers[i],
        )
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise text.error(f"the column {listing(set(repeated))} repeats.", header_line)
    columns: dict[str, NDArray[Any]] = {}
    for i, name in enumerate(names):
        if len(column := body.packed(i)) == len(body) and not name:
            continue
        decimals = amounts and bool(columns) and b"." in column and not is_id_heading(name)
        if not decimals or (values := cells.plain_numbers(column)) is None:
            values = np.fromiter(cells.unpacked(column), object, len(body))
        columns[name or (f"column{i + 1}" if i else "")] = values
    table = pd.DataFrame(columns, copy=False)
    table.attrs["semicolons"] = delimiter == ";"
    return table


def split_records(text: Text, delimiter: str | None = None) -> tuple[str, Grid]:
    """The delimiter and the remaining rows. A quoted cell may span lines."""
    named, head = peek_rows(text, delimiter)
    delimiter = named
    if delimiter == cells.SPACES and len({len(row) for row in head if any(row)}) > 2:
        delimiter = "\t"
    text.skip(not any(head[0]))
    first, content = text.line_number, text.rest()
    if (grid := Grid.split(content, delimiter, first)) is not None:
        return named, grid
    if delimiter == cells.SPACES or not any(line.count('"') % 2 for line in content.split("\n")):
        return named, Grid.by_line(content, delimiter, first)
    reader = csv.reader(io.StringIO(content), delimiter=delimiter, strict=True)
    numbers, rows = [], []
    try:
        for row in reader:
            numbers.append(first + reader.line_num - 1)
            rows.append([cell.strip() for cell in row] or [""])
    except csv.Error as error:
        raise text.error("a quote is not closed.", first + reader.line_num - 1) from error
    return named, Grid.of_rows(rows, numbers)


def typed(column: Sequence[str], delimiter: str = "\t", fallback: str = "") -> NDArray[Any]:
    """Numbers if every cell that is not missing is one, and otherwise text.

    ``fallback`` is the decimal mark if the cells are ambiguous. Without it they stay text.
    """
    if _starts_with_label(column):
        return as_text(column)
    values = cells.plain_numbers(cells.packed(column))
    if values is not None and len(values) == len(column):
        return values
    present = [cell for cell in dict.fromkeys(column) if not cells.is_missing(cell)]
    if all(cells.is_number(cell) and not _CODE.fullmatch(cell) for cell in present):
        try:
            decimal = cells.find_decimal(present, delimiter) or "."
        except cells.AmbiguousNumberError:
            decimal = fallback
        value_of = {cell: cells.to_number(cell, decimal) if decimal else None for cell in present}
        if None not in value_of.values():
            values = np.array([value_of.get(cell, np.nan) for cell in column], float)
            whole = all(cell.lstrip("+-").isdecimal() for cell in present)
            return values.astype(np.int64) if whole and not np.isnan(values).any() else values
    return as_text(column)


def as_text(column: Sequence[str]) -> NDArray[Any]:
    """Cells as they are, or NaN where they are missing."""
    if not _NO_LABEL.isdisjoint(column):
        column = [np.nan if cell in _NO_LABEL else cell for cell in column]  # type: ignore[misc]
    return np.fromiter(column, object, len(column))


def with_types(table: pd.DataFrame, semicolons: bool = False) -> pd.DataFrame:
    """A table of text cells with numbers as numbers. Columns of ids stay text."""
    delimiter = ";" if semicolons else ","
    columns = {name: _column(name, column.tolist(), delimiter) for name, column in table.items()}
    return pd.DataFrame(columns, index=table.index)


def with_users_types(
    table: pd.DataFrame, source: object, semicolons: bool, decimal: str | None
) -> pd.DataFrame:
    """``with_types``, except that amounts such as 1,200 are never left to pass for labels."""
    delimiter, marks, ambiguous = ";" if semicolons else ",", set(), []
    columns: dict[Any, Any] = dict.fromkeys(table.columns)
    for name, column in table.items():
        if column.dtype.kind == "f":
            columns[name] = column.to_numpy()
            marks.add(".")
        elif not is_id_heading(str(name)):
            if _starts_with_label(found := column.tolist()):
                columns[name] = as_text(found)
                continue
            columns[name] = cells.plain_numbers(packed := cells.packed(found))
            if columns[name] is not None:
                marks.add("." if b"." in packed else "")
                continue
            present = {cell for cell in set(found) if not cells.is_missing(cell)}
            if all(map(cells.is_number, present)):
                try:
                    marks.add(cells.find_decimal(present, delimiter))
                except cells.AmbiguousNumberError as error:
                    ambiguous.append(f"{str(error)!r} in column {name!r}")
    marks = {decimal} if decimal else marks - {""}
    if ambiguous and len(marks) != 1:
        raise InputError(f"{source}: {ambiguous[0]} {cells.AMBIGUOUS}")
    for name, values in columns.items():
        if values is None:
            columns[name] = _column(name, table[name].tolist(), delimiter, min(marks, default=""))
    return pd.DataFrame(columns, index=table.index)


def _column(name: object, column: list[str], delimiter: str, fallback: str = "") -> NDArray[Any]:
    values = typed(column, delimiter, fallback)
    ids = is_id_heading(str(name)) and values.dtype.kind != "O"
    return as_text(column) if ids and not np.any(np.modf(values)[0] > 0) else values


def with_id_index(table: pd.DataFrame) -> pd.DataFrame:
    """A table of text cells, indexed by the first column that can be its ids, if one can."""
    for name, column in table.items():
        ids = column.tolist()
        numbering = not name and ids in ([str(i + n) for i in range(len(ids))] for n in (0, 1))
        textual = not name or is_id_heading(str(name)) or typed(ids).dtype.kind == "O"
        if numbering and len(table.columns) > 1:
            table = table.drop(columns=name)
        elif column.is_unique and all(ids) and textual:
            return table.set_index(name).rename_axis(str(name) or None)
    return table


def _starts_with_label(column: Sequence[str]) -> bool:
    return any(not (cells.is_number(cell) or cells.is_missing(cell)) for cell in column[:1])


def _has_row_names(rows: Grid) -> bool:
    """Whether the second column could be ids, so that a heading of ids belongs above it."""
    rows = rows.take(rows.widths > 1)
    first, second = rows.column(0), rows.column(1)
    like_ids = not all(map(cells.is_number, second)) or all(map(str.isdecimal, first + second))
    return like_ids and len(set(second)) == len(second)


def _find_header(grid: Grid, every_filled: NDArray[np.intp]) -> int:
    if not len(every_filled):
        return 0
    later = grid.take(every_filled[len(every_filled) // 2 :][:100])
    width = mode(later.trimmed().widths.tolist())
    filled = every_filled[: _PREAMBLE_ROWS + 1].tolist()
    rows, wide = {}, []
    for at in filled:
        rows[at] = row = grid.row(at)
        if at >= _PREAMBLE_ROWS + filled[0] or sum(map(bool, row)) < width - 1:
            continue
        wide.append(at)
        if is_id_heading(row[0]) and len(cells.trimmed(row)) >= width:
            # A label such as "Tx" also reads as a heading, but has the true header above it.
            run = [above for above in wide if all(i in filled for i in range(above, at))]
            whole = (i for i in run if all(rows[i][:width]))
            return next((i for i in whole if any(map(is_id_heading, rows[i]))), at)
    plausible = (at for at in wide if at + 1 in filled and not rows[at][0].startswith("# "))
    return next(plausible, min(filled))
