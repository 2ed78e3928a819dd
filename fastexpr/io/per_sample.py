"""One file for each sample: HTSeq, STAR, salmon, kallisto, RSEM, or any table with one sample."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fastexpr import engine
from fastexpr.errors import InputError, listing, require_choice, warn
from fastexpr.io import gct
from fastexpr.io.delimited import gene_table, without_summaries
from fastexpr.io.header import Columns, read_header
from fastexpr.io.request import Parsed, Request
from fastexpr.io.rows import Rows, all_rows, narrowed, report_open_end
from fastexpr.io.text import Text, open_text
from fastexpr.io.transcripts import GeneMap, fill_lengths
from fastexpr.io.vocabulary import COUNTER_SUMMARIES, STAR_SUMMARIES, names_of_files
from fastexpr.labels import folded

STRANDS = ("unstranded", "forward", "reverse")
# The Genomic Data Commons adds a header, symbols and TPM to STAR's file.
_GDC_STRANDS = ("unstranded", "stranded_first", "stranded_second")
# The columns of counts, effective lengths and abundances.
_QUANTIFIERS = {
    "salmon": ("numreads", "effectivelength", "tpm"),
    "kallisto": ("estcounts", "efflength", "tpm"),
    "RSEM": ("expectedcount", "effectivelength", "tpm"),
}
_BYTES_WORTH_COMPILING = 2**23
_FEWEST_READS = 100


class _File(NamedTuple):
    path: Path
    program: str
    columns: Columns
    rows: Rows
    has_summaries: bool


def program_of(text: Text, columns: Columns) -> str | None:
    """The program whose output for one sample stands next in ``text``, if it is such output."""
    for program, names in _QUANTIFIERS.items():
        if set(names) <= set(map(folded, columns.names)):
            return program
    if set(_GDC_STRANDS) <= set(columns.names):
        return "STAR"
    if columns.has_header:
        return (
            "table" if list(map(folded, columns.value_names)) in (["count"], ["counts"]) else None
        )
    if len(columns.names) == 4 and "".join(text.peek(1)).lstrip('" ').startswith(STAR_SUMMARIES):
        return "STAR"
    # HTSeq may put attributes, even numeric ones, between the id and the count.
    return "HTSeq" if len(columns.names) - 1 in columns.values[:3][-1:] else None


def read_per_sample(paths: Sequence[Path], names: Sequence[str] | None, request: Request) -> Parsed:
    """Join files that list the same genes, in any order."""
    if len({path.resolve() for path in paths}) < len(paths):
        twice = pd.Index(map(str, paths))[pd.Index([p.resolve() for p in paths]).duplicated()]
        raise InputError(f"The file {listing(twice)} is given more than once.")
    spellings = names_of_files([str(path.absolute()) for path in paths])
    ids = (
        request.choose([*spellings, pd.Index(map(str, paths))])
        if names is None
        else pd.Index(names)
    )
    compiled = sum(path.stat().st_size for path in paths) > _BYTES_WORTH_COMPILING
    first = _read_file(paths[0], request, compiled)
    request.check_names(ids)
    samples = pd.DataFrame(index=ids)
    genes = gene_table(str(first.path), first.columns, first.rows.labels)
    quantified = first.program in _QUANTIFIERS
    gene_map = _gene_map(first, genes, request) if quantified else None
    chosen = request.take("strand") if first.program == "STAR" else None
    strand = chosen or (_evident_strand(first) if first.program == "STAR" else None)
    if first.program == "STAR":
        require_choice("strand", strand, STRANDS)
        samples["strand"] = strand
    counts, lengths = request.spool(engine.SAMPLES), request.spool(engine.SAMPLES)

    def add(position: int) -> bool:
        file = _read_file(paths[position], request, compiled) if position else first
        values = _in_order_of(first, file)
        if quantified:
            count, length, abundance = values.T.astype(float)
            if gene_map:
                count, length = gene_map.total(count), gene_map.lengths(length, abundance)
            lengths.add(length[None].copy(), position)
        else:
            count = values[:, STRANDS.index(strand) if strand else 0]
        counts.add(narrowed(count[None].copy()), position)
        if strand and not chosen and (own := _evident_strand(file)) != strand:
            raise InputError(
                f"{first.path} looks {strand}, but {file.path} looks {own}. Read each kind of "
                "library on its own, or pass strand='unstranded', which suits all."
            )
        return strand not in (None, "unstranded") and _strand_of(file) not in (strand, None)

    contrary = engine.map_items(add, range(len(paths)), label="Reading")
    if any(contrary):
        warn(f"strand={strand!r} loses half or more of the reads of {listing(ids[contrary])}.")
    counts.finish()
    counted = first.program != "table" or first.has_summaries
    whole = quantified or counts.dtype.kind == "i"
    return Parsed(
        counts,
        pd.DataFrame(index=gene_map.ids) if gene_map else genes,
        samples,
        "counts" if counted and whole else None,
        fill_lengths(lengths.finish(), request.spool(engine.SAMPLES)) if quantified else None,
    )


def _read_file(path: Path, request: Request, compiled: bool) -> _File:
    """A file's genes, with the columns that its program's reader needs as the values."""
    with open_text(path) as text:
        declared = None
        if gct.is_gct(text):
            columns, declared, _ = gct.read_gct_header(text, request.decimal)
        else:
            columns = read_header(
                text,
                samples=request.expected,
                annotation=request.annotation,
                decimal=request.decimal,
            )
        program = program_of(text, columns) or "table"
        used = columns.values
        if program in _QUANTIFIERS:
            used = [list(map(folded, columns.names)).index(name) for name in _QUANTIFIERS[program]]
            # Their other numbers, even RSEM's lengths, differ between samples.
            columns.labels = [i for i in columns.labels if "length" not in columns.names[i].lower()]
        elif program == "STAR" and columns.has_header:
            used = [columns.names.index(name) for name in _GDC_STRANDS]
        elif program == "HTSeq":
            columns.labels = list(range(len(columns.names) - 1))
        elif program == "table" and len(used) > 1:
            raise text.error(
                f"each of several files must hold one sample, but this has the columns "
                f"{listing(columns.value_names)}. Name those to ignore in annotation=, or choose "
                "the files with a pattern such as 'folder/*.counts'."
            )
        rows = all_rows(text, columns, compiled=compiled)
        if text.ends_abruptly and program in (*_QUANTIFIERS, "STAR"):
            raise text.error(
                f"it is truncated: {program} ends every line, but this one has no end. Copy the "
                "file again or, if it is whole, add a line end.",
                text.line_number - 1,
            )
        report_open_end(text, columns)
        if declared is not None:
            gct.check_row_count(text, declared, len(rows.values))
        has_summaries = not COUNTER_SUMMARIES.isdisjoint(rows.labels[0][-8:])
        if program == "HTSeq" and len(used) > 1:
            # Attributes are blank in the summary rows, unlike the counts of further samples.
            if not has_summaries or any(column[-1] for column in rows.labels[1:]):
                raise no_header(text)
            used = used[-1:]
        rows = without_summaries(rows)
        if not len(rows.values):
            raise text.error("there are no genes.")
    values = rows.values[:, [columns.values.index(column) for column in used]]
    if program in (*_QUANTIFIERS, "STAR") and not np.isfinite(values).all():
        gene = rows.labels[0][int(np.argmin(np.isfinite(values).all(axis=1)))]
        raise text.error(f"a value of {gene!r} is missing. The file may be truncated.")
    return _File(path, program, columns, Rows(rows.labels, values), has_summaries)


def no_header(text: Text) -> InputError:
    """The error for several columns of numbers with no names above them."""
    return text.error(
        "there seems to be no header with the samples' names. Add one or, if the first row is "
        "the header and its names are numbers, call its first column 'gene'."
    )


def _in_order_of(first: _File, file: _File) -> NDArray[Any]:
    if {file.program, first.program} not in ({first.program}, {"HTSeq", "table"}):
        raise InputError(
            f"{first.path} is {first.program} output, but {file.path} is not. Choose the files "
            "with a pattern or a list."
        )
    if file.rows.labels[0] == first.rows.labels[0]:
        return file.rows.values
    wanted, ids = pd.Index(first.rows.labels[0]), pd.Index(file.rows.labels[0])
    for holder, lacker, absent in (
        (first, file, wanted.difference(ids, sort=False)),
        (file, first, ids.difference(wanted, sort=False)),
    ):
        if len(absent):
            raise InputError(
                f"{lacker.path} lacks {listing(absent, 3)}, which {holder.path} has. It is "
                f"truncated after {len(lacker.rows.values):,} rows, or has another annotation."
            )
    if ids.has_duplicates or wanted.has_duplicates:
        raise InputError(f"{file.path} and {first.path} repeat ids, and differ in their order.")
    return file.rows.values[ids.get_indexer(wanted)]


def _gene_map(first: _File, genes: pd.DataFrame, request: Request) -> GeneMap | None:
    if first.columns.names[0] == "gene_id" or first.path.name.startswith("quant.genes"):
        request.take("tx2gene")
        return None
    tx2gene = request.take("tx2gene")
    if tx2gene is None and "gene_id" in genes:
        tx2gene = genes["gene_id"]
    if tx2gene is None:
        warn("The rows are transcripts. To sum them to genes, pass tx2gene=.")
        return None
    return GeneMap(first.rows.labels[0], tx2gene)


def _strand_of(file: _File) -> str | None:
    """The library's kind, if the share of reads on the genes' own strand leaves no doubt."""
    _, forward, reverse = file.rows.values.sum(axis=0, dtype=float)
    if forward + reverse < _FEWEST_READS:
        return None
    share = forward / (forward + reverse)
    if 0.4 <= share <= 0.6:
        return "unstranded"
    return "forward" if share >= 0.8 else "reverse" if share <= 0.2 else None


def _evident_strand(file: _File) -> str:
    if (strand := _strand_of(file)) is None:
        _, forward, reverse = file.rows.values.sum(axis=0, dtype=float)
        raise InputError(
            f"{file.path} has {forward:,.0f} reads on the forward strand and {reverse:,.0f} on the "
            f"reverse, which does not show the kind of library. Pass strand= as one "
            f"of {listing(STRANDS)}."
        )
    return strand
