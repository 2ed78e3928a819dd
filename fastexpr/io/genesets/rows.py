"""The rows of a narrow table that may lack a header."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import mode

from fastexpr.errors import InputError
from fastexpr.files import PathLike
from fastexpr.io import cells
from fastexpr.io.excel import open_sheet
from fastexpr.io.header import peek_rows
from fastexpr.io.sources import existing, kind_of
from fastexpr.io.tables import read_records
from fastexpr.io.text import Text, open_text
from fastexpr.labels import folded, is_id_heading

Row = tuple[int, list[str]]

_GENE_HEADING = re.compile(r"(\w*gene(id|symbol|name|stableid|stableidversion)?s?|uniprot\w*)")


@contextmanager
def open_lines(path: PathLike) -> Iterator[Text]:
    """The lines of a text file or of a workbook's sheet."""
    kind = kind_of(file := existing(path))
    if kind not in ("text", "xlsx"):
        raise InputError(f"{path} is a {kind}, not a text file. Give the text file itself.")
    with open_sheet(file, None) if kind == "xlsx" else open_text(file) as text:
        yield text


def table_rows(text: Text) -> tuple[str, list[Row]]:
    """The delimiter, and the numbered rows without remarks, blank rows and titles."""
    delimiter = peek_rows(text)[0]
    records = read_records(text, delimiter)
    rows = [
        (number, cells.restored(cells.trimmed(row)))
        for number, row in records
        if any(row) and not row[0].startswith(("#", "```"))
    ]
    if not rows:
        raise text.error("the file is empty.")
    # Only a row of a single cell can pass for a title, so that no row of data is lost.
    if mode(len(row) for _, row in rows) > 1:
        rows = rows[next(at for at, (_, row) in enumerate(rows) if len(row) > 1) :]
    return delimiter, rows


def is_gene_heading(cell: str) -> bool:
    """Whether a cell is the heading of a column of genes. The symbols IDS and Ids are not."""
    if (cell.isupper() or cell == "Ids") and cell not in (
        "ID",
        "GENE",
        "NAME",
        "SYMBOL",
        "ENSEMBL",
        "ENTREZID",
    ):
        return "GENE" in cell and is_id_heading(cell)
    return is_id_heading(cell) or _GENE_HEADING.fullmatch(folded(cell[:40])) is not None
