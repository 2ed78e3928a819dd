"""P-values of enrichment scores against shuffled sample labels (Subramanian et al. 2005)."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Literal

import numpy as np

from fastexpr import engine
from fastexpr.enrich.ranking import Ranking, SetsByGene, Standing
from fastexpr.stats.groups import Layout
from fastexpr.stats.relabelling import Relabellings, map_relabelled, relabelled_sums
from fastexpr_kernels.jit import Floats, Ints
from fastexpr_kernels.moments import gather
from fastexpr_kernels.permutations import moderated_statistics
from fastexpr_kernels.running_sums import ROUNDING
from fastexpr_kernels.subset_sums import Subsets, subset_sums

Metric = Literal["signal_to_noise", "t"]

# GSEA takes a standard deviation to be at least this share of the mean.
_LEAST_NOISE = 0.2
# Groups without any variance would otherwise have an infinite t.
_LEAST_ERROR = 1e-12
_RANKINGS_PER_TASK = 16


def gene_summaries(layout: Layout, span: slice, block: Floats) -> tuple[Floats, Floats]:
    """Each gene's mean and range in the compared samples. Not finite if a value is missing."""
    values = gather(block, layout.samples.order)
    with np.errstate(invalid="ignore"):
        return values.mean(axis=1), np.ptp(values, axis=1)


def gene_scores(
    matrix: engine.Matrix, rows: Ints, null: Relabellings, metric: Metric
) -> Iterator[Floats]:
    """The scores of some rows, (relabellings, rows), in batches. The real labels come first."""
    # Stores are read fastest in their own order.
    chosen, back = matrix.select(np.sort(rows)), np.argsort(np.argsort(rows))
    for subsets in null.batches(cells_each=len(rows)):
        work = partial(_t if metric == "t" else _signal_to_noise, null.layout, subsets)
        yield map_relabelled(work, chosen, extra_cells=4 * subsets.shape[1]).T[:, back]


def set_scores(scores: Floats, sets: SetsByGene, weight: float, side: float) -> Floats:
    """Enrichment scores, (relabellings, sets)."""

    def score(batch: Floats) -> Floats:
        return np.array([Ranking.of(row, weight, None).scores(sets, side) for row in batch])

    batches = np.split(scores, range(_RANKINGS_PER_TASK, len(scores), _RANKINGS_PER_TASK))
    return np.concatenate(engine.map_items(score, batches, label="Scoring sets"))


def significance(null: Floats, side: float) -> dict[str, Any]:
    """``nes``, ``p_value`` and ``fdr`` of the first row of scores. ``null`` is overwritten."""
    observed = null[0].copy()
    positive = null > 0 if not side else np.broadcast_to(side > 0, null.shape)
    sizes = np.abs(null, out=null)
    alike = positive == positive[0]
    reached = (alike & (sizes >= sizes[0] - ROUNDING)).sum(axis=0)
    standing = Standing(reached, alike.sum(axis=0), sizes.sum(axis=0, where=alike))
    fdr = np.ones(len(observed))
    for tail in (positive, ~positive):
        means = sizes.sum(axis=0, where=tail) / tail.sum(axis=0).clip(1)
        np.divide(sizes, means, out=sizes, where=tail & (means > 0))
        if tail[0].any():
            fdr[tail[0]] = _pooled_fdr(sizes[0, tail[0]], sizes[tail])
    p_values = reached / standing.n_same_sign
    return {"nes": standing.normalised(observed), "p_value": p_values, "fdr": fdr}


def _pooled_fdr(observed: Floats, null: Floats) -> Floats:
    """The share of null NES at least as large, over that of observed ones, made monotone."""
    null.sort()
    order = np.argsort(observed)
    ascending = observed[order]
    beyond = [1 - s.searchsorted(ascending - ROUNDING) / len(s) for s in (null, ascending)]
    fdr = np.empty(len(order))
    fdr[order] = np.minimum.accumulate(beyond[0] / beyond[1]).clip(max=1)
    return fdr


def _t(layout: Layout, subsets: Subsets, span: slice, block: Floats) -> Floats:
    return moderated_statistics(*relabelled_sums(layout, False, subsets, block), _LEAST_ERROR)


def _signal_to_noise(layout: Layout, subsets: Subsets, span: slice, block: Floats) -> Floats:
    values = gather(block, layout.samples.order)
    centres = values.mean(axis=1, keepdims=True)
    values -= centres
    sums = subset_sums(values, subsets)
    squares = subset_sums(np.square(values, out=values), subsets)
    first, second = layout.samples.sizes
    groups = (first, sums, squares), (second, -sums, values.sum(axis=1, keepdims=True) - squares)
    noise = np.zeros_like(sums)
    for size, total, total_squares in groups:
        shift = total / size
        variance = (total_squares - total * shift) / (size - 1)
        deviation = np.maximum(np.sqrt(variance.clip(0)), _LEAST_NOISE * np.abs(centres + shift))
        # A group of zeros has only the rounding of the other group's values left.
        noise += np.where(deviation > 1e-6 * np.abs(centres), deviation, _LEAST_NOISE)
    return sums * (1 / first + 1 / second) / noise
