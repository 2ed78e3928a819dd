"""The rows of a narrow table that may lack a header."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from statistics import mode
from typing import NamedTuple

from fastexpr.errors import InputError
from fastexpr.files import PathLike
from fastexpr.io import cells
from fastexpr.io.excel import open_sheet
from fastexpr.io.header import peek_rows
from fastexpr.io.sources import existing, kind_of
from fastexpr.io.tables import split_records
from fastexpr.io.text import Text, open_text
from fastexpr.labels import folded, is_id_heading

_GENE_HEADING = re.compile(r"(\w*gene(id|symbol|name|stableid|stableidversion)?s?|uniprot\w*)")


class Table(NamedTuple):
    """Rows without their empty last cells, and the line on which each stands."""

    delimiter: str
    numbers: list[int]
    rows: list[Sequence[str]]

    def below(self, n_rows: int) -> "Table":
        return Table(self.delimiter, self.numbers[n_rows:], self.rows[n_rows:])

    def column(self, at: int) -> list[str]:
        return [row[at] if len(row) > at else "" for row in self.rows]


@contextmanager
def open_lines(path: PathLike) -> Iterator[Text]:
    """The lines of a text file or of a workbook's sheet."""
    kind = kind_of(file := existing(path))
    if kind not in ("text", "xlsx"):
        raise InputError(f"{path} is a {kind}, not a text file. Give the text file itself.")
    with open_sheet(file, None) if kind == "xlsx" else open_text(file) as text:
        yield text


def table_rows(text: Text) -> Table:
    """The rows without remarks, blank rows and titles."""
    delimiter = peek_rows(text)[0]
    numbers, rows = split_records(text, delimiter)
    kept = [at for at, row in enumerate(rows) if row[0][:1] not in "#`" or _has_data(row)]
    if not kept:
        raise text.error("the file is empty.")
    rows = [row if row[-1] else cells.trimmed(row) for row in map(rows.__getitem__, kept)]
    if "'" in "".join(chain.from_iterable(rows)):
        rows = list(map(cells.restored, rows))
    table = Table(delimiter, list(map(numbers.__getitem__, kept)), rows)
    # Only a row of a single cell can pass for a title, so that no row of data is lost.
    if len(rows[0]) == 1 and mode(map(len, rows)) > 1:
        return table.below(next(at for at, row in enumerate(rows) if len(row) > 1))
    return table


def _has_data(row: Sequence[str]) -> bool:
    return any(row) and not row[0].startswith(("#", "```"))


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
