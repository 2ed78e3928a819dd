"""What is tested for enrichment: a ranking, a list of genes, or a saved table of results."""

import numpy as np
import pandas as pd

from fastexpr.errors import InputError, require_choice
from fastexpr.files import PathLike
from fastexpr.io import cells
from fastexpr.io.genesets.rows import is_gene_heading, open_lines, table_rows
from fastexpr.io.reading import read_table
from fastexpr.io.sources import existing
from fastexpr.io.tables import with_users_types
from fastexpr.labels import folded, own_ids

_RESULT_COLUMNS = ("mean", "log2fc", "effect", "se", "stat", "df", "auc", "p_value", "p_adj")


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
        table = table_rows(text)
    last = table.rows[0][-1]
    table = table.below(not (cells.is_number(last) or cells.is_missing(last)))
    if (widths := set(map(len, table.rows))) <= {1}:
        raise text.error("there are no lines with a gene and its score.")
    scores = table.column(1)
    try:
        values = _scores(scores, decimal, table.delimiter)
    except cells.AmbiguousNumberError as error:
        raise text.error(f"{str(error)!r} {cells.AMBIGUOUS}") from error
    if widths != {2} or None in values:
        for number, row, value in zip(table.numbers, table.rows, values, strict=True):
            if value is None or len(row) > 2 or (len(row) == 1 and not _is_one_word(row[0])):
                raise text.error(f"{' '.join(row)[:60]!r} is not a gene and one score.", number)
    genes = pd.Index(table.column(0), dtype=object, name="gene")
    return pd.Series(np.array(values, float), genes, name="score")


def _scores(column: list[str], decimal: str | None, delimiter: str) -> list[float | None]:
    if decimal != "," and (plain := cells.plain_numbers(column)) is not None:
        return plain.tolist()
    mark = decimal or cells.find_decimal(set(column), delimiter) or "."
    return [cells.to_number(cell, mark) for cell in column]


def read_gene_list(path: PathLike) -> list[str]:
    """Read genes, one a line, with or without a heading.

    Examples
    --------
    >>> _ = open("genes.txt", "w").write("gene\\nTP53\\nEGFR\\n")
    >>> read_gene_list("genes.txt")
    ['TP53', 'EGFR']
    """
    with open_lines(path) as text:
        rows = cells.split_all("".join(block.text for block in text.blocks()), "\t")
    filled = cells.filled(rows)
    filled = filled[bool(filled) and is_gene_heading(rows[filled[0]][0]) :]
    genes = [rows[at][0].rstrip(",;") for at in filled]
    for at, gene in zip(filled, genes, strict=True):
        if any(rows[at][1:]) or not (gene.isalnum() or _is_one_word(gene)):
            line = " ".join(cells.trimmed(rows[at]))
            raise text.error(f"{line[:60]!r} is not one gene. Put one on a line.", at + 1)
    if not genes:
        raise text.error("there are no genes.")
    return cells.restored(genes)


def read_results(path: PathLike) -> pd.DataFrame:
    """Read a table of tested genes, such as ``fastexpr de`` writes. The ids become its index.

    Examples
    --------
    >>> _ = open("result.csv", "w").write("gene,stat,p_value\\n007,2.5,0.01\\n")
    >>> read_results("result.csv").to_dict("index")
    {'007': {'stat': 2.5, 'p_value': 0.01}}
    """
    table, is_text = read_table(existing(path), None)
    spellings = {folded(name): name for name in _RESULT_COLUMNS if name not in table}
    table = table.rename(columns=lambda name: spellings.pop(folded(str(name)), name))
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
