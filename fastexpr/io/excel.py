"""xlsx workbooks. A sheet is read as text, so that it gets all the care that text gets."""

import datetime
import warnings
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fastexpr.errors import InputError, listing, own_warning_filters, warn
from fastexpr.io import cells
from fastexpr.io.request import optional
from fastexpr.io.sources import seekable, unreadable
from fastexpr.io.text import Text

_MOST_ROWS, _MOST_COLUMNS = 2**20, 2**14


@contextmanager
def open_sheet(path: Path, sheet: str | None) -> Iterator[Text]:
    """The named sheet, or the first that shows a table, as lines of tab-separated cells."""
    openpyxl = optional("openpyxl", "tables", "Reading xlsx")
    with seekable(path) as plain, plain.open("rb") as file, own_warning_filters():
        # Its complaints are about styles and the like, which do not touch the values.
        warnings.filterwarnings("ignore", module="openpyxl")
        with unreadable(path, "an xlsx workbook"):
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        with closing(book):
            with unreadable(path, "an xlsx workbook"):
                chosen = _choose(book, path, sheet)
            yield Text(f"{path} (sheet {chosen.title!r})", _pieces(chosen, path))


def write_xlsx(frames: Iterable[pd.DataFrame], path: Path, shape: tuple[int, int]) -> None:
    """Write frames under one another, with all text typed as text."""
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    if shape[0] >= _MOST_ROWS or shape[1] >= _MOST_COLUMNS:
        raise InputError(
            f"A sheet holds {_MOST_ROWS - 1:,} rows and {_MOST_COLUMNS - 1:,} columns, not "
            f"{shape[0]:,} and {shape[1]:,}. Write .tsv or .parquet instead."
        )
    book = Workbook(write_only=True)
    sheet = book.create_sheet("fastexpr")
    sheet.freeze_panes = "B2"

    def cell(value: Any) -> Any:
        if value is None or value is pd.NA or value != value:
            return None
        if isinstance(value, int | float | np.number) and abs(value) != np.inf:
            return value
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", str(value)))
        text.data_type = "s"
        return text

    for position, frame in enumerate(frames):
        if position == 0:
            sheet.append(list(map(cell, frame.columns)))
        for row in frame.itertuples(index=False, name=None):
            sheet.append(list(map(cell, row)))
    book.save(path)


def _choose(book: Any, path: Path, name: str | None) -> Any:
    for sheet in book.worksheets:
        # The declared size can be wrong, or absurd.
        sheet.reset_dimensions()
    if name is not None:
        if name not in book.sheetnames:
            raise InputError(f"{path} has no sheet {name!r}, only {listing(book.sheetnames)}.")
        return book[name]
    used = [
        sheet for sheet in book.worksheets if sheet.sheet_state == "visible" and _is_table(sheet)
    ]
    if len(used) > 1:
        others = listing([sheet.title for sheet in used[1:]])
        warn(f"Reading sheet {used[0].title!r} of {path}. Pass sheet= for {others}.")
    return (used or book.worksheets)[0]


def _is_table(sheet: Any) -> bool:
    return sum(len(row) - row.count(None) > 1 for row in islice(sheet.values, 100)) > 1


def _pieces(sheet: Any, path: Path) -> Iterator[str]:
    width = 0
    rows = sheet.iter_rows()
    with unreadable(path, "an xlsx workbook"):
        while batch := [cells.trimmed(list(map(_as_text, row))) for row in islice(rows, 256)]:
            width = max(width, *map(len, batch))
            lines = ("\t".join(row + [""] * (width - len(row))) if row else "" for row in batch)
            yield "\n".join(lines) + "\n"


def _as_text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, int) and set(cell.number_format) == {"0"}:
        return str(value).zfill(len(cell.number_format))
    if isinstance(value, str):
        text = " ".join(value.split())
        return '"' + text.replace('"', '""') + '"' if '"' in text else text
    return str(value)
