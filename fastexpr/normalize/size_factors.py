"""Size factors by the median of ratios (Anders and Huber 2010, Genome Biology 11, R106)."""

from functools import partial
from typing import Literal, TypeAlias, get_args

import numpy as np

from fastexpr import engine
from fastexpr.dataset import Dataset
from fastexpr.errors import InputError, require_choice, warn
from fastexpr.normalize.counts import CountSummary
from fastexpr_kernels.jit import Bools, Floats, Ints
from fastexpr_kernels.nb_size_factors import geometric_means

RatioMethod: TypeAlias = Literal["auto", "ratio", "positive"]

_FEW_GENES = 10
_walk = partial(engine.walk, label="Size factors")


def median_of_ratios(
    data: Dataset,
    summary: CountSummary,
    method: str = "auto",
    relative: engine.Matrix | None = None,
) -> Floats:
    """Each sample's median ratio to the genes' geometric means, as DESeq2 gives it.

    ``"ratio"`` uses the genes that have no zero. ``"positive"`` uses every positive count, and
    scales the factors to a geometric mean of 1. ``"auto"`` takes the first if there is such a
    gene, and otherwise the second, with a warning.

    Given ``relative`` factors for each count, these are the ones to multiply them by, and have a
    geometric mean of 1.
    """
    genes, references, positive = ratio_reference(data, summary, method)
    matrices = [m.select(genes) for m in (data.matrix, relative) if m is not None]
    factors = _walk(engine.SAMPLES, partial(median_ratios, positive, references), *matrices)
    if positive or relative is not None:
        factors /= np.exp(np.log(factors).mean())
    return factors


def ratio_reference(data: Dataset, summary: CountSummary, method: str) -> tuple[Ints, Floats, bool]:
    """The genes that the method uses, their geometric means, and whether they may have zeros."""
    require_choice("The size factor method", method, get_args(RatioMethod))
    complete = summary.zeros == 0
    positive = _uses_positive_counts(method, complete)
    genes = np.flatnonzero(summary.gene_totals > 0 if positive else complete)
    return genes, _walk(engine.GENES, _references, data.matrix.select(genes), light=True), positive


def _uses_positive_counts(method: str, complete: Bools) -> bool:
    n_complete = int(complete.sum())
    if method == "ratio" and not n_complete:
        raise InputError(
            "Every gene has a zero in some sample, so the plain median of ratios does not exist. "
            "Use 'positive' in place of 'ratio'."
        )
    if method == "auto" and not n_complete:
        warn("Every gene has a zero in some sample, so size factors come from the positive counts.")
    elif method == "auto" and n_complete < min(_FEW_GENES, len(complete) / 2):
        warn(
            f"The size factors rest on the {n_complete} of {len(complete):,} genes that have no "
            "zero. The method 'positive' uses them all."
        )
    return method == "positive" or not n_complete


def _references(genes: slice, counts: Floats) -> Floats:
    return geometric_means(counts)


def median_ratios(
    positive: bool,
    references: Floats,
    samples: slice,
    block: Floats,
    relative: Floats | None = None,
) -> Floats:
    """Medians on the log scale, where the two middle ratios meet in their geometric mean."""
    block /= references if relative is None else references * relative
    n_genes = block.shape[1]
    if positive:
        block.sort(axis=1)
        rows, ends = np.arange(len(block)), 2 * n_genes - np.count_nonzero(block, axis=1)
        upper = np.minimum(ends // 2, n_genes - 1)  # A sample with zeros only gets zero.
        return np.sqrt(block[rows, (ends - 1) // 2] * block[rows, upper])
    block.partition(n_genes // 2, axis=1)
    return np.sqrt(block[:, : (n_genes + 1) // 2].max(axis=1) * block[:, n_genes // 2])
