"""Applies a rule to every gene, within classes of samples, and gathers the hits."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastexpr import design, engine
from fastexpr.dataset import Dataset
from fastexpr.errors import listing, warn
from fastexpr.tables import gene_table
from fastexpr_kernels.jit import Bools, Floats, Ints
from fastexpr_kernels.outlier_scans import keep_finite, tally

_BLOCK_CELLS = 2**17
_MOST_BLOCK_CELLS = 2**20
# What a hit takes at its peak, while the blocks' arrays are joined and labelled.
_BYTES_PER_HIT = 64


@dataclass(frozen=True)
class Rule:
    """How outliers are found among the values of a gene."""

    name: str
    #: From a block and the number of values in each row, to what the scan kernels return.
    find: Callable[[Floats, Ints], tuple[Ints, Floats, Bools]]
    #: With fewer values than this, none can reach the cutoff.
    fewest: int
    #: What is zero in a gene that cannot be scored.
    spread: str
    settings: dict[str, Any]
    #: With fewer values than this, chance alone gives many hits, for the reason in ``caveat``.
    fewest_reliable: int
    caveat: str


class _Hits(NamedTuple):
    #: Gene times the number of samples, plus sample.
    cells: Ints
    values: Floats
    scores: Floats


@dataclass(frozen=True, repr=False)
class Outliers:
    """The result of a scan.

    Attributes
    ----------
    hits
        One row per outlier, by gene and then by sample: ``gene``, ``sample``, ``value`` and
        ``score``, which is negative for a low value.
    genes
        Per gene: its ``outliers``, of them ``high`` and ``low``, how many values were ``scored``,
        and a ``status`` that says why any were not.
    samples
        Per sample: its ``outliers``, ``high`` and ``low``.
    """

    genes: pd.DataFrame
    samples: pd.DataFrame
    _kept: _Hits | None = field(repr=False)
    _rescan: Callable[[slice], _Hits] = field(repr=False)

    @property
    def n_unscorable(self) -> int:
        """The number of genes that could not be scored in some class, or at all."""
        return int((self.genes["status"] != "ok").sum())

    @cached_property
    def hits(self) -> pd.DataFrame:
        return self._table(self._kept or self._rescan(slice(0, len(self.genes))))

    def iter_hits(self) -> Iterator[pd.DataFrame]:
        """``hits`` in consecutive parts that fit the memory budget. There is always one."""
        if self._kept is not None:
            yield self.hits
            return
        counts = self.genes["outliers"].to_numpy()
        rows = np.flatnonzero(counts)
        _, firsts = np.unique(counts[rows].cumsum() // _most_hits(), return_index=True)
        edges = [*rows[firsts], len(counts)]
        for start, stop in pairwise(edges):
            yield self._table(self._rescan(slice(int(start), int(stop))), int(counts[:start].sum()))

    def _table(self, hits: _Hits, first: int = 0) -> pd.DataFrame:
        genes = hits.cells // len(self.samples)
        columns = {
            "gene": self.genes.index.take(genes),
            "sample": self.samples.index.take(hits.cells - genes * len(self.samples)),
            "value": hits.values,
            "score": hits.scores,
        }
        table = pd.DataFrame(columns, copy=False)
        table.index += first
        table.attrs = self.genes.attrs
        return table

    def __repr__(self) -> str:
        counts = self.genes["outliers"]
        return (
            f"<Outliers by {self.genes.attrs['method']}: {counts.sum():,} in "
            f"{(counts > 0).sum():,} of {len(counts):,} genes; {self.n_unscorable:,} unscorable>"
        )


def scan(data: Dataset, rule: Rule, within: str | None) -> Outliers:
    """Read the data once. Hits beyond the memory budget are counted, and found again on demand."""
    data.require_scale("log2", f"The outlier scan ({rule.name})")
    classes = _classes(data, rule, within)
    n_genes, n_samples = data.shape
    share = _most_hits() / (n_genes * n_samples) if data.matrix.on_disk else 1.0
    per_gene, per_sample, hits = _run(data.matrix, rule, classes, share, slice(0, n_genes))
    high, low, scored, sparse, flat = per_gene.T
    reasons = {"too few values": sparse > 0, f"{rule.spread} is zero": flat > 0}
    status = {reason: holds & (scored == 0) for reason, holds in reasons.items()}
    status |= {f"{reason} in some classes": holds for reason, holds in reasons.items()}
    record = {"method": rule.name, **rule.settings, "within": within}
    genes = gene_table(data.genes.index, _counts(high, low) | {"scored": scored}, status, record)
    result = Outliers(
        genes,
        pd.DataFrame(_counts(*per_sample), data.samples.index),
        hits if len(hits.cells) == high.sum() + low.sum() else None,
        partial(_all_hits, data.matrix, rule, classes),
    )
    if any(holds.any() for holds in reasons.values()):
        counts = genes["status"].value_counts(sort=False).drop("ok")
        warn(
            f"{result.n_unscorable:,} of {n_genes:,} genes could not be scored "
            f"({'; '.join(f'{reason}: {n:,}' for reason, n in counts.items())}). "
            "The status column of the gene table marks them."
        )
    return result


def _most_hits() -> int:
    return engine.current_settings().memory // 2 // _BYTES_PER_HIT


def _counts(high: Ints, low: Ints) -> dict[str, Ints]:
    return {"outliers": high + low, "high": high, "low": low}


def _classes(data: Dataset, rule: Rule, within: str | None) -> list[Ints]:
    """The samples of each class, after a warning about any that is too small."""
    if within is None:
        members = {"": np.arange(data.shape[1])}
    else:
        labels = design.factor(data.samples, within)
        members = {
            name: np.flatnonzero(labels.codes == i) for i, name in enumerate(labels.categories)
        }

    def subject(names: list[str]) -> str:
        return f"Class {listing(names)} of {within!r} has" if within else "The data have"

    if tiny := [name for name in members if len(members[name]) < rule.fewest]:
        warn(
            f"{subject(tiny)} fewer than {rule.fewest} samples, so the cutoff of {rule.name} is "
            "out of reach: no value there can be an outlier."
        )
    if few := [n for n in members if rule.fewest <= len(members[n]) < rule.fewest_reliable]:
        warn(f"{subject(few)} fewer than {rule.fewest_reliable} samples, where {rule.caveat}.")
    return list(members.values())


def _all_hits(matrix: engine.Matrix, rule: Rule, classes: list[Ints], genes: slice) -> _Hits:
    return _run(matrix, rule, classes, 1.0, genes)[2]


def _run(
    matrix: engine.Matrix, rule: Rule, classes: list[Ints], share: float, genes: slice
) -> tuple[Ints, Ints, _Hits]:
    work = partial(_scan_block, rule, classes, share, genes.start)
    cells = min(_BLOCK_CELLS * len(classes), _MOST_BLOCK_CELLS)
    return engine.map_genes(work, matrix.select(genes), label="Finding outliers", block_cells=cells)


def _scan_block(
    rule: Rule, classes: list[Ints], share: float, first_gene: int, genes: slice, block: Floats
) -> tuple[Ints, engine.Total, _Hits]:
    """Counts per gene and per sample, and the hits unless they exceed ``share`` of the block."""
    n_genes, n_samples = block.shape
    per_gene, per_sample = np.zeros((n_genes, 5), np.int64), np.zeros((2, n_samples), np.int64)
    found = []
    for members in classes:
        part = block if len(classes) == 1 else block.take(members, axis=1)
        counts = keep_finite(part)
        positions, scores, varied = rule.find(part, counts)
        tally(positions, scores, counts, varied, members, rule.fewest, per_gene, per_sample)
        found.append((positions, scores))
    cells, scores = found[0]
    if len(classes) > 1:
        cells, scores = map(np.concatenate, zip(*found, strict=True))
        order = np.argsort(cells)
        cells, scores = cells[order], scores[order]
    if len(cells) > share * block.size:
        cells, scores = np.empty(0, np.int64), np.empty(0)
    hits = _Hits(cells + (first_gene + genes.start) * n_samples, block.take(cells), scores)
    return per_gene, engine.Total(per_sample), hits
