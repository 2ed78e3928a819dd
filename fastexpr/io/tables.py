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
from fastexpr.io.header import peek_rows
from fastexpr.io.text import Text
from fastexpr.labels import is_id_heading

_PREAMBLE_ROWS = 30
# Zeros in front, or more digits than a float keeps, make a code and not a quantity.
_CODE = re.compile(r"0\d+|\d{16,}")
# Fewer than for numbers: "null" is a genotype, and "Na" a treatment.
_NO_LABEL = frozenset({"", "NA", "na", "N/A", "n/a", "#N/A", "NaN", "nan", "<NA>"})


def read_cells(text: Text, delimiter: str | None = None) -> pd.DataFrame:
    """A table under its header, with every cell as text and the rows numbered."""
    delimiter = delimiter or peek_rows(text)[0]
    numbers, rows = split_records(text, delimiter)
    filled = cells.filled(rows)
    at = _find_header(rows, filled)
    names = cells.trimmed(rows[at])
    names[0] = names[0].removeprefix("#").strip()
    below = [i for i in filled if i > at and (len(rows[i]) >= len(names) or rows[i][0][:1] != "#")]
    if not (body := [rows[i] for i in below]):
        raise text.error("there are no rows under the header.", numbers[at])
    uneven = [i for i in below if len(rows[i]) != len(names)]
    if 2 * sum(len(cells.trimmed(rows[i])) == len(names) + 1 for i in uneven) > len(body):
        # R leaves out the name of the first column, but people also forget that of the last.
        if is_id_heading(names[0]) and not _has_row_names(body):
            raise text.error(
                f"the header has {len(names)} cells, but the rows under it have "
                f"{len(names) + 1}. Give the first or the last column a name.",
                numbers[at],
            )
        names, uneven = ["", *names], below
    for i in uneven:
        if len(row := rows[i]) < len(names) or any(row[len(names) :]):
            raise text.error(
                f"{row[0][:60]!r} has {len(cells.trimmed(row))} cells, but the header has "
                f"{len(names)}. Give every row a cell for each column, and put quotes round "
                "any cell that contains the separator.",
                numbers[i],
            )
    columns = [(name, [row[i] for row in body]) for i, name in enumerate(names)]
    kept = [
        (name or (f"column{i + 1}" if i else ""), column)
        for i, (name, column) in enumerate(columns)
        if name or any(column)
    ]
    if repeated := [name for name, _ in kept if names.count(name) > 1 and name]:
        raise text.error(f"the column {listing(set(repeated))} repeats.", numbers[at])
    table = pd.DataFrame(
        {name: np.fromiter(cells.restored(column), object) for name, column in kept}, copy=False
    )
    table.attrs["semicolons"] = delimiter == ";"
    return table


def read_records(text: Text, delimiter: str | None = None) -> list[tuple[int, list[str]]]:
    """Each remaining row with its line number. A quoted cell may span lines."""
    return [
        (number, list(row)) for number, row in zip(*split_records(text, delimiter), strict=True)
    ]


def split_records(text: Text, delimiter: str | None) -> tuple[Sequence[int], list[Sequence[str]]]:
    delimiter, head = peek_rows(text, delimiter)
    if delimiter == cells.SPACES and len({len(row) for row in head if any(row)}) > 2:
        delimiter = "\t"
    text.skip(not any(head[0]))
    first, content = text.line_number, "".join(block.text for block in text.blocks())
    quoted = delimiter != cells.SPACES and '"' in content
    if not (quoted and any(line.count('"') % 2 for line in content.split("\n"))):
        rows = cells.split_all(content, delimiter)
        return range(first, first + len(rows)), rows
    reader = csv.reader(io.StringIO(content), delimiter=delimiter, strict=True)
    numbers, rows = [], []
    try:
        for row in reader:
            numbers.append(first + reader.line_num - 1)
            rows.append([cell.strip() for cell in row] or [""])
    except csv.Error as error:
        raise text.error("a quote is not closed.", first + reader.line_num - 1) from error
    return numbers, rows


def typed(column: Sequence[str], delimiter: str = "\t", fallback: str = "") -> NDArray[Any]:
    """Numbers if every cell that is not missing is one, and otherwise text.

    ``fallback`` is the decimal mark if the cells are ambiguous. Without it they stay text.
    """
    if (values := cells.plain_numbers(column)) is not None:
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
    return np.array([np.nan if cell in _NO_LABEL else cell for cell in column], object)


def with_types(table: pd.DataFrame, semicolons: bool = False, fallback: str = "") -> pd.DataFrame:
    """A table of text cells with numbers as numbers. Columns of ids stay text."""
    columns = {}
    for name, column in table.items():
        values = typed(column.tolist(), ";" if semicolons else ",", fallback)
        ids = (
            is_id_heading(str(name))
            and values.dtype.kind != "O"
            and not np.any(np.modf(values)[0] > 0)
        )
        columns[name] = as_text(column.tolist()) if ids else values
    return pd.DataFrame(columns, index=table.index)


def with_users_types(
    table: pd.DataFrame, source: object, semicolons: bool, decimal: str | None
) -> pd.DataFrame:
    """``with_types``, except that amounts such as 1,200 are never left to pass for labels."""
    marks, ambiguous = set(), []
    for name, column in table.items():
        if is_id_heading(str(name)):
            continue
        if cells.plain_numbers(found := column.tolist()) is not None:
            marks.add("." if any("." in cell for cell in found) else "")
            continue
        present = {cell for cell in set(found) if not cells.is_missing(cell)}
        if all(map(cells.is_number, present)):
            try:
                marks.add(cells.find_decimal(present, ";" if semicolons else ","))
            except cells.AmbiguousNumberError as error:
                ambiguous.append(f"{str(error)!r} in column {name!r}")
    marks = {decimal} if decimal else marks - {""}
    if ambiguous and len(marks) != 1:
        raise InputError(f"{source}: {ambiguous[0]} {cells.AMBIGUOUS}")
    return with_types(table, semicolons, min(marks, default=""))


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


def _has_row_names(rows: list[Sequence[str]]) -> bool:
    """Whether the second column could be ids, so that a heading of ids belongs above it."""
    first, second = zip(*(row[:2] for row in rows if len(row) > 1), strict=True)
    like_ids = not all(map(cells.is_number, second)) or all(map(str.isdecimal, first + second))
    return like_ids and len(set(second)) == len(second)


def _find_header(rows: list[Sequence[str]], every_filled: list[int]) -> int:
    if not every_filled:
        return 0
    later = every_filled[len(every_filled) // 2 :][:100]
    width = mode(len(cells.trimmed(rows[at])) for at in later)
    filled = every_filled[: _PREAMBLE_ROWS + 1]
    wide = [
        at
        for at in filled
        if at < _PREAMBLE_ROWS + filled[0] and sum(map(bool, rows[at])) >= width - 1
    ]
    for at in wide:
        if is_id_heading(rows[at][0]) and len(cells.trimmed(rows[at])) >= width:
            # A label such as "Tx" also reads as a heading, but has the true header above it.
            run = [above for above in wide if all(i in filled for i in range(above, at))]
            headed = (i for i in run if all(rows[i][:width]) and any(map(is_id_heading, rows[i])))
            return min(at, next(headed, at))
    plausible = (at for at in wide if at + 1 in filled and not rows[at][0].startswith("# "))
    return next(plausible, min(filled))
