"""Genes in order of score, and the running sums of sets along them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastexpr.enrich.matching import Ids, Matched, text_order
from fastexpr_kernels.jit import Floats, Ints
from fastexpr_kernels.running_sums import ROUNDING, leading_edges, set_extremes

# So that a set whose scores are all zero has equal weights, not none.
_LEAST_WEIGHT = 1e-100


class SetsByGene(NamedTuple):
    """Gene g is in ``sets[bounds[g] : bounds[g + 1]]``."""

    bounds: Ints
    sets: Ints
    sizes: Ints

    @classmethod
    def of(cls, matched: Matched) -> "SetsByGene":
        by_gene = matched.members.tocsc()
        return cls(by_gene.indptr.astype(np.int64), by_gene.indices.astype(np.int64), matched.sizes)


@dataclass(frozen=True)
class Ranking:
    """By rank: the gene, its weight, and the first and past-the-last ranks with its score."""

    order: Ints
    weights: Floats
    starts: Ints
    ends: Ints

    @classmethod
    def of(cls, scores: Floats, weight: float, kind: Any = "stable") -> "Ranking":
        """From the highest score to the lowest, with weights ``|score| ** weight``."""
        order = np.argsort(-scores, kind=kind)
        ordered = scores[order]
        edges = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1], [True]]))
        lengths, sizes = np.diff(edges), np.abs(ordered)
        weights = np.maximum((sizes / (sizes.max() or 1.0)) ** weight, _LEAST_WEIGHT)
        return cls(order, weights, edges[:-1].repeat(lengths), edges[1:].repeat(lengths))

    @property
    def arrays(self) -> tuple[Floats, Ints, Ints]:
        """What the kernels know as a ranking."""
        return self.weights, self.starts, self.ends

    @cached_property
    def reversed(self) -> "Ranking":
        """From the other end, which turns troughs into peaks."""
        n, order, weights = len(self.order), self.order[::-1].copy(), self.weights[::-1].copy()
        return Ranking(order, weights, n - self.ends[::-1], n - self.starts[::-1])

    def with_ties_by(self, labels: Ids) -> "Ranking":
        """With genes of equal score in the order of their labels."""
        order, tied = self.order.copy(), np.flatnonzero(self.ends - self.starts > 1)
        by_label = tied[text_order(labels[order[tied]])]
        order[tied] = order[by_label[np.argsort(self.starts[by_label], kind="stable")]]
        return replace(self, order=order)

    def with_exact_sums(self) -> "Ranking":
        """With weights rounded to whole numbers so large that sums of them only just stay exact."""
        whole = np.round(self.weights * (2.0**52 / self.weights.sum()))
        return replace(self, weights=np.maximum(whole, 1.0))

    def scores(self, sets: SetsByGene, side: float) -> Floats:
        """The enrichment score of each set."""
        return enrichment_scores(*set_extremes(self.order, *self.arrays, *sets), side)

    def leading_edges(self, matched: Matched, scores: Floats) -> Ids:
        """The genes of each set from its end of the ranking to where its score is reached."""
        by_rank = matched.members.tocsc()[:, self.order].tocsr()
        bounds, ranks = by_rank.indptr.astype(np.int64), by_rank.indices.astype(np.int64)
        ranks, bounds = leading_edges(*self.arrays, bounds, ranks, scores)
        return matched.joined(self.order[ranks], bounds)


def enrichment_scores(peaks: Floats, troughs: Floats, side: float) -> Floats:
    """The extreme on one side, or with a ``side`` of zero the larger of the two."""
    if side:
        return peaks if side > 0 else troughs
    return np.where(peaks + troughs > ROUNDING, peaks, troughs)


class Standing(NamedTuple):
    """How scores compare with the null scores of the same sign."""

    n_as_extreme: Ints
    n_same_sign: Ints
    total: Floats

    def normalised(self, scores: Floats) -> Floats:
        """Scores over the mean size of those null scores, or NaN if there are none."""
        return scores * self.n_same_sign / np.where(self.total > 0, self.total, np.nan)
