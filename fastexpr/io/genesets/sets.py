"""GMT files, and tables with a row for each gene of each set."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from fastexpr.errors import InputError, listing
from fastexpr.files import PathLike
from fastexpr.io import cells
from fastexpr.io.genesets.collection import GeneSets
from fastexpr.io.genesets.rows import is_gene_heading, open_lines, table_rows
from fastexpr.io.grid import Grid, runs
from fastexpr.io.text import Text, suffix_of
from fastexpr.labels import folded

_SET_ID = re.compile(r"path:\w+|md:\w+|R-[A-Z]{3}-\d+|GO:\d{7}|WP\d+|[a-z]{2,4}\d{5}")
_SET_HEADING = re.compile(
    r"(gene|go|kegg|reactome)?(set|term|pathway|gs|go|category|signature|module)s?"
    r"(id|name|accession)?"
)
_KEGG_GENE = re.compile(r"^[a-z]{3,4}:")
_REACTOME_COLUMNS, _REACTOME_LINK, _REACTOME_NAME = 6, 2, 3
_JUDGED_ROWS = 200


def read_gene_sets(path: PathLike) -> GeneSets:
    """Read a file ending in ``.gmt`` with ``read_gmt``, and any other with ``read_set_table``.

    Examples
    --------
    >>> _ = open("sets.csv", "w").write("pathway,gene\\nglycolysis,HK1\\n")
    >>> dict(read_gene_sets("sets.csv"))
    {'glycolysis': ['HK1']}
    """
    file = Path(path)
    if suffix_of(file) in (".gaf", ".obo"):
        raise InputError(
            f"{path} is half of the Gene Ontology. Give an OBO and a GAF file to "
            "fx.enrich.go_sets, or to the command as --obo and --gaf."
        )
    # Browsers and editors add an extension of their own, as in sets.gmt.txt.
    return read_gmt(path) if ".gmt" in map(str.lower, file.suffixes) else read_set_table(path)


def read_gmt(path: PathLike) -> GeneSets:
    """Read gene sets, one a line: a name, a description and the genes, separated by tabs.

    Examples
    --------
    >>> _ = open("sets.gmt", "w").write("glycolysis\\tsugar to pyruvate\\tHK1\\tPFKM\\n")
    >>> dict(read_gmt("sets.gmt"))
    {'glycolysis': ['HK1', 'PFKM']}
    """
    with open_lines(path) as text:
        delimiter = _gmt_delimiter(text)
        rows = Grid.of_lines(text.rest(), delimiter, 1)
    rows = rows.take(rows.filled())
    # Rows of one cell above the first set are titles.
    rows = rows.take(np.logical_or.accumulate(rows.trimmed().widths > 1))
    names, row_of = rows.column(0), dict[str, int]()
    for at, (name, width) in enumerate(zip(names, rows.widths.tolist(), strict=True)):
        if width < 2 or not name:
            line = delimiter.join(rows.row(at)).strip()
            problem = f"{line[:60]!r} is not a name, a description and genes, separated by tabs."
            raise text.error(problem, rows.numbers[at])
        if name in row_of and {"", *rows.row(row_of[name])[2:]} != {"", *rows.row(at)[2:]}:
            problem = f"{name!r} is also the name of another set. Rename one."
            raise text.error(problem, rows.numbers[at])
        row_of[name] = at
    rows = rows.take(np.array(list(row_of.values()), int))
    codes, genes = rows.coded(rows.starts.take(runs(rows.firsts + 2, rows.widths - 2)))
    if not any(genes):
        raise text.error("no line has a name, a description and genes, separated by tabs.")
    result = GeneSets.of_codes(list(row_of), np.append(0, np.cumsum(rows.widths - 2)), codes, genes)
    if not all(map(cells.is_missing, descriptions := rows.column(1))):
        result.info["description"] = descriptions
    return result


def read_set_table(
    path: PathLike, *, set_column: str | int | None = None, gene_column: str | int | None = None
) -> GeneSets:
    """Read gene sets from a table with a row for each gene of each set.

    KEGG's ``link`` output and Reactome's ``NCBI2Reactome.txt`` and its kin are read as they come.
    KEGG's prefixes, as in ``path:hsa00010`` and ``hsa:10327``, are dropped.

    Parameters
    ----------
    set_column, gene_column
        Headings, or positions from zero. By default they are told by headings such as ``pathway``
        and ``gene``, or by the look of pathway ids. Failing that, the set comes first.

    Examples
    --------
    >>> _ = open("kegg.txt", "w").write("hsa:10327\\tpath:hsa00010\\nhsa:124\\tpath:hsa00010\\n")
    >>> dict(read_set_table("kegg.txt"))
    {'hsa00010': ['10327', '124']}
    """
    with open_lines(path) as text:
        rows = table_rows(text)[1]
    first = rows.row(0)
    named = isinstance(set_column, str) or isinstance(gene_column, str)
    headed = named or any(_is_set_heading(cell) or is_gene_heading(cell) for cell in first)
    header, rows = (first, rows.take(slice(1, None))) if headed else ([], rows)
    if not (rows.widths > 1).any():
        raise text.error("there must be a column of sets and a column of genes.")
    sets, genes = _choose_columns(text, header, rows, set_column, gene_column)
    if not header:
        for at in np.flatnonzero((rows.widths > len(first)) | (rows.widths == 1)).tolist():
            if len(row := rows.row(at)) > len(first) or " " in row[0]:
                raise text.error(
                    f"{row[0][:60]!r} has {len(row)} cells, but the first row has {len(first)}. "
                    "Separate the cells by tabs. A GMT file must end in .gmt.",
                    rows.numbers[at],
                )
    rows = rows.take(rows.places(genes)[1] > 0)
    codes, names = rows.coded(rows.places(sets)[0])
    # Exports keep a row for each gene that is in no set.
    if any(missing := list(map(cells.is_missing, names))):
        rows = rows.take(~np.array(missing)[codes])
        codes, names = rows.coded(rows.places(sets)[0])
    if not len(rows):
        raise text.error("no row has both a set and a gene.")
    descriptions = None
    if _is_reactome(rows):
        descriptions = dict(zip(rows.column(sets), rows.column(_REACTOME_NAME), strict=True))
    if from_kegg := all(name.startswith(("path:", "md:")) for name in names):
        merged, bare = pd.factorize(np.array([name.partition(":")[2] for name in names], object))
        codes, names = merged[codes], bare.tolist()
    members, ids = rows.coded(rows.places(genes)[0][np.argsort(codes, kind="stable")])
    if from_kegg:
        numbers, bare = pd.factorize(np.array([_KEGG_GENE.sub("", id_) for id_ in ids], object))
        members, ids = numbers[members], bare.tolist()
    result = GeneSets.of_codes(names, np.append(0, np.bincount(codes).cumsum()), members, ids)
    if descriptions:
        result.info["description"] = pd.Series(descriptions)
    return result


def _gmt_delimiter(text: Text) -> str:
    """A tab, unless a spreadsheet has saved the file as CSV."""
    head = text.peek(_JUDGED_ROWS)
    if any("\t" in line for line in head):
        return "\t"
    delimiter = cells.find_delimiter(head)
    return "\t" if delimiter == cells.SPACES else delimiter


def _is_set_heading(cell: str) -> bool:
    # SET is a gene.
    return cell not in ("SET", "Set") and _SET_HEADING.fullmatch(folded(cell[:40])) is not None


def _is_reactome(rows: Grid) -> bool:
    if (rows.widths != _REACTOME_COLUMNS).any():
        return False
    return all("reactome" in link for link in rows.coded(rows.places(_REACTOME_LINK)[0])[1])


def _choose_columns(
    text: Text,
    header: list[str],
    rows: Grid,
    set_column: str | int | None,
    gene_column: str | int | None,
) -> tuple[int, int]:
    width = len(first := header or rows.row(0))

    def given(column: str | int | None) -> list[int]:
        if column is not None and column not in [*header, *range(width)]:
            raise text.error(f"there is no column {column!r} in {listing(first, 10)}.")
        if isinstance(column, str):
            return [header.index(column)]
        return [] if column is None else [column]

    def holds_set_ids(at: int) -> bool:
        filled = list(filter(None, rows.take(slice(_JUDGED_ROWS)).column(at)))
        return bool(filled) and all(map(_SET_ID.fullmatch, filled))

    genes = given(gene_column)
    others = [at for at in range(width) if at not in genes]
    by_heading = [at for at in others if header and _is_set_heading(header[at].lower())]
    sets = given(set_column) or by_heading or [at for at in others if holds_set_ids(at)]
    headed = [at for at in others if header and at not in sets and is_gene_heading(header[at])]
    genes = genes or [at for at in headed if folded(header[at]) not in ("id", "name")] or headed
    if not genes and _is_reactome(rows):
        genes = [0]
    if width > 2 and not (sets and genes):
        raise text.error(
            f"cannot tell the sets and the genes among {listing(first, 10)}. Head "
            "their columns 'pathway' and 'gene'. A GMT file must end in .gmt."
        )
    at = sets[0] if sets else int(genes == [0])
    if genes[:1] == [at]:
        raise text.error("the sets and the genes must be in different columns.")
    return at, genes[0] if genes else 1 - at
