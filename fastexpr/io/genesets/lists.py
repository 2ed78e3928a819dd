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
        delimiter, rows = table_rows(text)
    last = rows[0][1][-1]
    if not (cells.is_number(last) or cells.is_missing(last)):
        rows = rows[1:]
    if not any(len(row) > 1 for _, row in rows):
        raise text.error("there are no lines with a gene and its score.")
    scores = [row[1] if len(row) > 1 else "" for _, row in rows]
    try:
        mark = decimal or cells.find_decimal(set(scores), delimiter) or "."
    except cells.AmbiguousNumberError as error:
        raise text.error(f"{str(error)!r} {cells.AMBIGUOUS}") from error
    values = [cells.to_number(score, mark) for score in scores]
    for (number, row), value in zip(rows, values, strict=True):
        if value is None or len(row) > 2 or (len(row) == 1 and not _is_one_word(row[0])):
            raise text.error(f"{' '.join(row)[:60]!r} is not a gene and one score.", number)
    genes = pd.Index([row[0] for _, row in rows], dtype=object, name="gene")
    return pd.Series(np.array(values, float), genes, name="score")


def read_gene_list(path: PathLike) -> list[str]:
    """Read genes, one a line, with or without a heading.

    Examples
    --------
    >>> _ = open("genes.txt", "w").write("gene\\nTP53\\nEGFR\\n")
    >>> read_gene_list("genes.txt")
    ['TP53', 'EGFR']
    """
    with open_lines(path) as text:
        rows = [(n, cells.split(line, "\t")) for n, line in enumerate(text.lines(), 1)]
    rows = [(n, cells.trimmed(row)) for n, row in rows if not cells.is_filler(row)]
    rows = rows[bool(rows) and is_gene_heading(rows[0][1][0]) :]
    genes = [row[0].rstrip(",;") for _, row in rows]
    for (number, row), gene in zip(rows, genes, strict=True):
        if len(row) > 1 or not _is_one_word(gene):
            raise text.error(f"{' '.join(row)[:60]!r} is not one gene. Put one on a line.", number)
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
