"""What is tested for enrichment: a ranking, a list of genes, or a saved table of results."""

import string

import numpy as np
import pandas as pd

from fastexpr.errors import InputError, require_choice
from fastexpr.files import PathLike
from fastexpr.io import cells
from fastexpr.io.genesets.rows import is_gene_heading, open_lines, table_rows
from fastexpr.io.grid import Grid
from fastexpr.io.reading import read_table
from fastexpr.io.sources import existing
from fastexpr.io.tables import with_users_types
from fastexpr.labels import folded, own_ids

_RESULT_COLUMNS = ("mean", "log2fc", "effect", "se", "stat", "df", "auc", "p_value", "p_adj")
_PLAIN_BYTES = f"\0{string.ascii_letters}{string.digits}._-:".encode()


def read_rnk(path: PathLike, *, decimal: str | None = None) -> pd.Series:
    """Read a ranking: a gene and its score on each line, with or without a header.

    A missing score is NaN. ``decimal`` settles numbers such as ``1,200``, if no other does.

    Examples
    --------
    >>> _ = open("genes.rnk", "w").write("ID\\tt\\n7157\\t2.5\\n1956\\t-1\\n")
    >>> read_rnk("genes.rnk").to_dict()
    {'7157': 2.5, '1956': -1.0}
    """
    require_choice("decimal", decimal, [".", ",", None])
    with open_lines(path) as text:
        delimiter, rows = table_rows(text)
    last = rows.row(0)[-1]
    rows = rows.take(slice(int(not (cells.is_number(last) or cells.is_missing(last))), None))
    if not (rows.widths > 1).any():
        raise text.error("there are no lines with a gene and its score.")
    genes, scores, wrong = rows.column(0), rows.packed(1), rows.widths > 2
    if decimal == "," or (values := cells.plain_numbers(scores)) is None:
        column = cells.unpacked(scores)
        try:
            mark = decimal or cells.find_decimal(set(column), delimiter) or "."
        except cells.AmbiguousNumberError as error:
            raise text.error(f"{str(error)!r} {cells.AMBIGUOUS}") from error
        values = np.array([cells.to_number(cell, mark) for cell in column], object)
        wrong |= [value is None for value in values]
    for at in np.flatnonzero(wrong | (rows.widths == 1)).tolist():
        if wrong[at] or not _is_one_word(genes[at]):
            line = " ".join(rows.row(at))
            raise text.error(f"{line[:60]!r} is not a gene and one score.", rows.numbers[at])
    index = pd.Index(np.fromiter(genes, object, len(genes)), dtype=object, name="gene")
    return pd.Series(values.astype(float), index, name="score")


def read_gene_list(path: PathLike) -> list[str]:
    """Read genes, one a line, with or without a heading.

    Examples
    --------
    >>> _ = open("genes.txt", "w").write("gene\\nTP53\\nEGFR\\n")
    >>> read_gene_list("genes.txt")
    ['TP53', 'EGFR']
    """
    with open_lines(path) as text:
        rows = Grid.of_lines(text.rest(), "\t", 1).trimmed()
    rows = rows.take(rows.filled())
    if len(rows) and is_gene_heading(rows.row(0)[0]):
        rows = rows.take(slice(1, None))
    if not len(rows):
        raise text.error("there are no genes.")
    genes = cells.unpacked(column := rows.packed(0))
    # Only other characters could part two genes, or be marks to drop.
    if (rows.widths > 1).any() or column.translate(None, _PLAIN_BYTES):
        genes = [gene.rstrip(",;") for gene in genes]
        for at, (gene, width) in enumerate(zip(genes, rows.widths.tolist(), strict=True)):
            if width > 1 or not _is_one_word(gene):
                line = " ".join(rows.row(at))
                problem = f"{line[:60]!r} is not one gene. Put one on a line."
                raise text.error(problem, rows.numbers[at])
        return cells.restored(genes)
    return genes


def read_results(path: PathLike) -> pd.DataFrame:
    """Read a table of tested genes, such as ``fastexpr de`` writes. The ids become its index.

    Examples
    --------
    >>> _ = open("result.csv", "w").write("gene,stat,p_value\\n007,2.5,0.01\\n")
    >>> read_results("result.csv").to_dict("index")
    {'007': {'stat': 2.5, 'p_value': 0.01}}
    """
    table, is_text = read_table(existing(path), None, amounts=True)
    spellings = {folded(name): name for name in _RESULT_COLUMNS if name not in table}
    table.columns = pd.Index([spellings.pop(folded(str(name)), name) for name in table])
    if own_ids(table.index) is None:
        others = [name for name in table if name not in _RESULT_COLUMNS]
        if not others:
            raise InputError(f"{path} has no column of gene ids.")
        headed = (name for name in others if is_gene_heading(str(name)))
        is_first = others[0] == table.columns[0]
        table = table.set_index(others[0] if is_first else next(headed, others[0]))
    return with_users_types(table, path, table.attrs["semicolons"], None) if is_text else table


def _is_one_word(cell: str) -> bool:
    # A comma alone is no sign of two cells: the yeast gene ARG5,6 has one.
    return len(cell.replace(";", " ").split()) == 1 and cell.count(",") <= 1
