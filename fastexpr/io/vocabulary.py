"""The names by which ids, annotation, summaries and samples' files are recognised."""

import re
from collections.abc import Sequence
from pathlib import PureWindowsPath

import pandas as pd

from fastexpr.errors import listing, warn
from fastexpr.io.text import canonical, without_compression
from fastexpr.labels import folded, is_id_heading

_ANNOTATION = re.compile(
    r"(gene|transcript|tx|exon|feature|probe|eff|effective|merged|union|exonic|coding|cds)*"
    r"(length|len|width|start|end|stop|strand|description|biotype|type|title|version)(position)?"
    r"(bp|kb)?|remarks?|notes?|comments?|(chr|chrom|chromosome|seqnames?|seqid|contig)(name)?"
    r"|(gene)?gc(content|percent|percentage|pct|fraction|frac|ratio)|(percent|pct)gc"
    r"|(gene|transcript)?(bio)?type(code|id)|(n|num)(exons|transcripts)|(exon|transcript)count"
    r"|percentagegenegccontent|(row|grand)?(totals?|sums?|means?)|average|gweight|taxid"
    r"|basemean|log2?(fc|foldchange|cpm)|lfcse|stat|pvalue|padj|fdr|significance"
)
# Over numbers, these headings of ids are more likely the names of samples.
_ALSO_SAMPLES = re.compile(r"(sample|run|library).*|tx|protein|mirna|target|stable|external")
_HTSEQ_SUMMARIES = "no_feature ambiguous too_low_aQual not_aligned alignment_not_unique".split()  # noqa: SIM905
STAR_SUMMARIES = ("N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous")
#: Rows in which a read counter tallies the reads that it gave to no gene.
COUNTER_SUMMARIES = frozenset(
    [*_HTSEQ_SUMMARIES, *(f"__{name}" for name in _HTSEQ_SUMMARIES), *STAR_SUMMARIES]
)
TOTALS = frozenset(
    spell(name)
    for name in ("total", "totals", "sum", "grand total", "total reads", "total counts")
    for spell in (str.lower, str.upper, str.title, str.capitalize)
)

_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
# These start with a line end, which is found much faster than "^".
_DATE = re.compile(
    rf"\n(?=[\dADFJMNOS])"
    rf"(\d\d?[-. ]+{_MONTH}(?:[- ]\d+)?|{_MONTH}[- ]\d\d|\d{{4}}-\d\d-\d\d(?:[ T][\d:]+)?"
    r"|\d\d?[/.]\d\d?[/.](?:\d\d|\d{4})|\d\.\d\dE\+\d\d)(?=\n)"
)
_DAY_NUMBER = re.compile(r"\n((?:3[6-9]|4\d)\d{3})(?=\n)")
_FILE_ENDING = re.compile(
    r"([._-]?(ReadsPerGene\.out\.tab|Aligned(\.\w+)?\.out)|\.(genes|isoforms)\.results"
    r"|[._](bam|sam|cram|txt|tsv|csv|tab|out|sf|gct|gbgout|sorted|htseq|htseq-count|quant"
    r"|rna_seq\.augmented_star_gene_counts|abundance|gene_reads|counts?|featurecounts))+$",
    re.IGNORECASE,
)
_GENERIC_FILE = re.compile(r"|quant(\.genes)?|abundance|counts?|htseq|rsem|accepted_hits")


def is_annotation(column: str) -> bool:
    """Whether a column's name says that it describes genes, even if it holds numbers."""
    name = folded(column)
    gene_ids = is_id_heading(column) and not _ALSO_SAMPLES.fullmatch(name)
    return gene_ids or (len(name) < 40 and _ANNOTATION.fullmatch(name) is not None)


def report_dates(names: Sequence[str], source: str) -> None:
    """Warn of gene names, such as SEPT2 and MARCH1, that a spreadsheet has taken for dates."""
    joined = "\n".join(["", *names, ""])
    dates = _DATE.findall(joined)
    days = _DAY_NUMBER.findall(joined)
    if days and 20 * sum(map(str.isdecimal, names)) < len(names):
        dates += days
    if dates:
        warn(
            f"{source} has gene names that a spreadsheet turned into dates or numbers: "
            f"{listing(dates)}. They are kept as they are. Export the table again from its source."
        )


def names_of_files(paths: Sequence[str]) -> list[pd.Index]:
    """The ways to name samples after their files that tell them apart, the best first."""
    files = [PureWindowsPath(canonical(path)) for path in paths]
    names = [file.name for file in files]
    stems = [_FILE_ENDING.sub("", without_compression(name)) for name in names]
    folders = [file.parent.name for file in files]
    best = [
        folder if _GENERIC_FILE.fullmatch(stem) and len(files) > 1 else stem or folder
        for stem, folder in zip(stems, folders, strict=True)
    ]
    if len(files) == 1 and stems[0] in ("quant", "abundance"):
        best = folders
    spellings = [
        best,
        folders,
        [file.parent.parent.name for file in files],
        names,
        [without_compression(name).rpartition(".")[0] for name in names],
        [name.partition(".")[0] for name in names],
        # GEO starts the name of each supplementary file with the sample's accession.
        [re.sub(r"^(GSM\d+).*", r"\1", stem) for stem in stems],
    ]
    distinct = [pd.Index(ids) for ids in spellings if all(ids) and len(set(ids)) == len(ids)]
    return [*distinct, pd.Index(paths)]
