"""The first pass of every count method: checks each value and adds up the rows and columns."""

from typing import Any, NamedTuple

import numpy as np

from fastexpr import engine
from fastexpr.dataset import Dataset
from fastexpr.errors import InputError, listing
from fastexpr_kernels.counts import count_totals
from fastexpr_kernels.jit import Bools, Floats, Ints


class CountSummary(NamedTuple):
    """Totals of a valid count matrix."""

    library_sizes: Floats
    gene_totals: Floats
    #: Per gene, the number of samples with a count of zero.
    zeros: Ints
    #: Per gene, whether any count is not a whole number.
    fractional: Bools


def summarise_counts(data: Dataset, method: str) -> CountSummary:
    """Read the counts once. Refuse another scale, a negative or missing count, an empty sample."""
    data.require_scale("counts", method)
    found = engine.map_genes(_summarise, data.matrix, label="Checking counts", light=True)
    return _checked(data, method, *found)


def rate_totals(data: Dataset, lengths: engine.Matrix, method: str) -> Floats:
    """Each sample's sum of counts over their lengths, with the checks of ``summarise_counts``."""
    data.require_scale("counts", method)
    found, totals = engine.map_genes(
        _add_rates, data.matrix, lengths, label="Adding rates", light=True
    )
    _checked(data, method, *found)
    return totals


def _checked(data: Dataset, method: str, invalid: Bools, summary: CountSummary) -> CountSummary:
    if invalid.any():
        gene = int(invalid.argmax())
        row = data.matrix.read(slice(gene, gene + 1))[0]
        sample = int(np.argmin(np.isfinite(row) & (row >= 0)))
        value = "missing" if np.isnan(row[sample]) else f"{row[sample]:g}"
        raise InputError(
            f"Counts must be finite and not negative, but gene {data.genes.index[gene]!r} in "
            f"sample {data.samples.index[sample]!r} is {value} (row {gene + 1}, column "
            f"{sample + 1}; {invalid.sum():,} genes are affected)."
        )
    refuse_empty_samples(data, summary.library_sizes)
    per_million = summary.fractional.any() and np.allclose(summary.library_sizes, 1e6, rtol=1e-3)
    if per_million and not data.declared_scale:
        raise InputError(
            f"{method} needs raw counts, but every sample adds up to a million, as TPM and CPM do. "
            "Give the counts, or use fx.de.limma on fx.normalize.log2(data, offset=1). If they "
            "really are counts, pass scale='counts'."
        )
    return summary


def refuse_empty_samples(data: Dataset, library_sizes: Floats, among: str = "") -> None:
    """Refuse samples that have no reads, which no factor can scale."""
    if (empty := library_sizes == 0).any():
        raise InputError(
            f"Sample {listing(data.samples.index[empty])} has no counts{among}. "
            "Leave it out with data.select(samples=...)."
        )


def _summarise(genes: slice, block: Floats) -> tuple[Bools, CountSummary]:
    library_sizes, totals, zeros, fractional, invalid = count_totals(block)
    return invalid, CountSummary(engine.Total(library_sizes), totals, zeros, fractional)  # type: ignore[arg-type]


def _add_rates(genes: slice, block: Floats, lengths: Floats) -> tuple[Any, engine.Total]:
    with np.errstate(invalid="ignore"):  # Infinite counts are refused after the pass.
        per_gene = lengths.shape[1] == 1
        totals = (1 / lengths[:, 0]) @ block if per_gene else (block / lengths).sum(axis=0)
    return _summarise(genes, block), engine.Total(totals)
