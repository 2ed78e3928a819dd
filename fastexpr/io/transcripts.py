"""Sums transcripts to genes, with the average lengths that count methods use as offsets.

The method is that of tximport: Soneson, Love and Robinson (2015), F1000Research 4, 1521.
"""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fastexpr.errors import InputError, listing, warn
from fastexpr.io.sources import existing
from fastexpr.io.spool import Spool
from fastexpr.io.tables import split_records
from fastexpr.io.text import open_text

_SPELLINGS: list[Callable[[str], str]] = [
    str,
    # GENCODE's FASTA headers go on after the id.
    lambda name: name.partition("|")[0],
    lambda name: re.sub(r"\.\d+(?=$|_PAR_Y$)", "", name.partition("|")[0]),
]


class GeneMap:
    """Which gene each transcript of a quantification belongs to."""

    def __init__(self, transcripts: Sequence[str], tx2gene: Any) -> None:
        genes = _genes_of(transcripts, _pairs(tx2gene))
        codes, ids = pd.factorize(np.array(genes, object), sort=True)
        self.ids, self._known = pd.Index(ids.tolist()), codes >= 0
        self._codes = codes[self._known]
        if unknown := [name for name, gene in zip(transcripts, genes, strict=True) if gene is None]:
            warn(
                f"{len(unknown):,} of {len(transcripts):,} transcripts are not in tx2gene and were "
                f"left out: {listing(unknown, 3)}."
            )
        self._sizes = self.total(np.ones(len(transcripts)))

    def total(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """The sum over each gene's transcripts."""
        return np.bincount(self._codes, values[self._known], len(self.ids)).astype(float)

    def lengths(self, lengths: NDArray[Any], abundances: NDArray[Any]) -> NDArray[np.float64]:
        """Lengths averaged by abundance or, without any abundance, minus their plain average."""
        weights = self.total(abundances)
        plain = -self.total(lengths) / self._sizes
        return np.divide(self.total(lengths * abundances), weights, plain, where=weights > 0)


def fill_lengths(lengths: Spool, filled: Spool) -> Spool:
    """Give every gene a positive length in the samples that could not measure one.

    That is the geometric mean of the samples that could or, if none could, the plain average.
    """
    n_genes, n_samples = lengths.shape
    log_sum, measured, plain_sum = np.zeros((3, n_genes))
    for column in (lengths.read(samples=slice(i, i + 1))[:, 0] for i in range(n_samples)):
        known = column > 0
        log_sum[known] += np.log(column[known])
        measured += known
        plain_sum -= np.where(known, 0, column)
    plain = np.where(plain_sum > 0, plain_sum / n_samples, 1)
    typical = np.where(measured > 0, np.exp(log_sum / np.maximum(measured, 1)), plain)
    for column in (lengths.read(samples=slice(i, i + 1))[:, 0] for i in range(n_samples)):
        filled.add(np.where(column > 0, column, typical)[None])
    return filled.finish()


def _pairs(tx2gene: Any) -> list[tuple[str, str]]:
    """The first two columns. A header is harmless: it maps a transcript that does not exist."""
    if isinstance(tx2gene, str | os.PathLike):
        with open_text(existing(tx2gene)) as text:
            rows = split_records(text)[1]
        rows = rows.take(rows.widths > 1)
        # R's write.table and write.csv put row numbers first.
        numbered = int(rows.take(slice(1, 4)).column(0) == ["1", "2", "3"] and rows.widths[1] > 2)
        rows = rows.take(slice(numbered, None))
        pairs: list[Any] = list(zip(rows.column(numbered), rows.column(numbered + 1), strict=True))
    elif isinstance(tx2gene, Mapping | pd.Series):
        pairs = [[str(name), gene] for name, gene in tx2gene.items()]
    else:
        table = pd.DataFrame(tx2gene)
        pairs = (
            (table.reset_index() if table.shape[1] == 1 else table).iloc[:, :2].to_numpy().tolist()
        )
    return [
        (str(pair[0]), str(pair[1]))
        for pair in pairs
        if len(pair) == 2 and pair[1] != "" and not pd.isna(pair[1])
    ]


def _genes_of(transcripts: Sequence[str], pairs: list[tuple[str, str]]) -> list[str | None]:
    """The gene of each transcript, ignoring versions only if most ids match no other way."""
    best: list[str | None] = [None] * len(transcripts)
    best_pairs, wanted = pairs, set()
    for candidates in (pairs, [(second, first) for first, second in pairs]):
        for spell in _SPELLINGS:
            if 2 * best.count(None) < len(best):
                break
            spelt = [(spell(name), gene) for name, gene in candidates]
            names, gene_of = list(map(spell, transcripts)), dict(spelt)
            genes = list(map(gene_of.get, names))
            if genes.count(None) < best.count(None):
                best, best_pairs, wanted = genes, spelt, set(names)
    if best.count(None) == len(best):
        raise InputError(
            f"tx2gene has none of the transcripts. They are called {listing(transcripts, 2)}, but "
            f"it has {listing([name for name, _ in pairs], 2) or 'no pair of ids'}. "
            "Use the same annotation."
        )
    gene_of = dict(best_pairs)
    if split := {name for name, gene in best_pairs if gene_of[name] != gene} & wanted:
        raise InputError(f"tx2gene gives more than one gene for {listing(sorted(split))}.")
    return best
