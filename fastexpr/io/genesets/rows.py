"""The rows of a narrow table that may lack a header."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from fastexpr.errors import InputError
from fastexpr.files import PathLike
from fastexpr.io import cells
from fastexpr.io.excel import open_sheet
from fastexpr.io.grid import Grid
from fastexpr.io.sources import existing, kind_of
from fastexpr.io.tables import split_records
from fastexpr.io.text import Text, open_text
from fastexpr.labels import folded, is_id_heading

_GENE_HEADING = re.compile(r"(\w*gene(id|symbol|name|stableid|stableidversion)?s?|uniprot\w*)")


@contextmanager
def open_lines(path: PathLike) -> Iterator[Text]:
    """The lines of a text file or of a workbook's sheet."""
    kind = kind_of(file := existing(path))
    if kind not in ("text", "xlsx"):
        raise InputError(f"{path} is a {kind}, not a text file. Give the text file itself.")
    with open_sheet(file, None) if kind == "xlsx" else open_text(file) as text:
        yield text


def table_rows(text: Text) -> tuple[str, Grid]:
    """The delimiter, and the rows without remarks, blank rows, titles and empty last cells."""
    delimiter, rows = split_records(text)
    rows = rows.trimmed()
    rows = rows.take((rows.widths > 0) & ~rows.opens_with(*cells.REMARKS)).restored()
    if not len(rows):
        raise text.error("the file is empty.")
    # Only a row of a single cell can pass for a title, so that no row of data is lost.
    if rows.widths[0] == 1 and np.bincount(rows.widths).argmax() > 1:
        rows = rows.take(slice((rows.widths > 1).argmax(), None))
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
