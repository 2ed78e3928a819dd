"""P-values of enrichment scores against random sets of the same size."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import gammaln

from fastexpr import engine
from fastexpr.enrich.ranking import Ranking, SetsByGene, Standing, enrichment_scores
from fastexpr_kernels.jit import Bools, Floats, Ints
from fastexpr_kernels.multilevel import log_tails
from fastexpr_kernels.running_sums import ROUNDING, random_extremes

_DRAWS_PER_TASK = 125
_LEAST_DRAWS_EACH, _MOST_DRAWS = 32, 100_000


@dataclass(frozen=True)
class RandomSets:
    """The settings of the sampling. A set's p-value does not depend on the other sets."""

    side: float
    permutations: int
    sample_size: int
    eps: float
    seed: int

    def test(self, ranking: Ranking, sets: SetsByGene, scores: Floats) -> dict[str, Floats]:
        """The columns ``nes``, ``p_value`` and ``log2_error``."""
        exact = ranking.with_exact_sums()
        targets = exact.scores(sets, self.side)
        up = targets > 0 if not self.side else np.full(len(targets), self.side > 0)
        standing = self._standing(exact, sets.sizes, targets, up)
        reached, alike = standing.n_as_extreme + 1.0, standing.n_same_sign + 1.0
        p_values, variances = reached / alike, 1 / reached - 1 / (alike + 1)
        # Splitting takes over where its error, of about one over the sample size for each halving
        # of the probability, is the smaller.
        halvings = np.log2((self.permutations + 1) / reached)
        far = (halvings / self.sample_size < variances) & (halvings > 1)
        far |= standing.n_as_extreme == 0
        share = alike[far] / (self.permutations + 1)
        tails, spread = self._log_tails(
            exact, sets.sizes[far], np.abs(targets[far]), up[far], share
        )
        p_values[far] = np.exp(tails) / share
        variances[far] = spread + (1 - share) / alike[far]
        errors = np.where(p_values < self.eps, np.nan, np.sqrt(variances) / math.log(2))
        p_values = np.maximum(p_values, self.eps)
        return {"nes": standing.normalised(scores), "p_value": p_values, "log2_error": errors}

    def _standing(self, ranking: Ranking, sizes: Ints, scores: Floats, up: Bools) -> Standing:
        distinct, columns = np.unique(-sizes, return_inverse=True)
        seeds = self._seeds(self.permutations)
        # The batches do not depend on the threads, so neither does the rounding of their sum.
        step = max(_DRAWS_PER_TASK, math.ceil(self.permutations / 64))
        work = partial(self._compare, ranking, -distinct, columns, scores, up)
        batches = [seeds[start : start + step] for start in range(0, len(seeds), step)]
        parts = engine.map_items(work, batches, label="Random sets")
        return Standing(*(np.sum(field, axis=0) for field in zip(*parts, strict=True)))

    def _compare(
        self, ranking: Ranking, sizes: Ints, columns: Ints, scores: Floats, up: Bools, seeds: Ints
    ) -> Standing:
        reached, alike = np.zeros((2, len(scores)), np.int64)
        total, signs = np.zeros(len(scores)), np.where(up, 1.0, -1.0)
        for start in range(0, len(seeds), _DRAWS_PER_TASK):
            extremes = random_extremes(*ranking.arrays, sizes, seeds[start:][:_DRAWS_PER_TASK])
            null = enrichment_scores(*extremes, self.side)
            positive = null > 0 if not self.side else np.full(null.shape, self.side > 0)
            reached += (null[:, columns] * signs >= np.abs(scores) - ROUNDING).sum(axis=0)
            for sets, draws in ((up, positive), (~up, ~positive)):
                alike[sets] += draws.sum(axis=0)[columns[sets]]
                total[sets] += np.abs(null * draws).sum(axis=0)[columns[sets]]
        return Standing(reached, alike, total)

    def _log_tails(
        self, ranking: Ranking, sizes: Ints, targets: Floats, up: Bools, shares: Floats
    ) -> Floats:
        """Log tails and their variances. One run serves all the sets of one size and sign."""
        order = np.lexsort([targets, up, -sizes])
        runs = np.split(order, np.flatnonzero(np.diff((2 * sizes + up)[order])) + 1)

        def run(sets: Ints) -> Floats:
            size, is_up = int(sizes[sets[0]]), bool(up[sets[0]])
            # An exact draw between the peak and the trough goes to the trough.
            margin = -np.inf if self.side else ROUNDING if is_up else -ROUNDING
            facing = ranking if is_up else ranking.reversed
            tails, variances = log_tails(
                *facing.arrays,
                size,
                targets[sets],
                margin,
                self.sample_size,
                _first_draws(facing.weights, size, self.sample_size),
                math.log(self.eps * shares[sets[0]]),
                int(self._seeds(1, size, is_up)[0]),
            )
            return np.array([np.maximum(tails, _log_least(facing, size, targets[sets])), variances])

        found = np.empty((2, len(sizes)))
        if len(sizes):
            found[:, order] = np.hstack(engine.map_items(run, runs, label="Small p-values"))
        return found

    def _seeds(self, count: int, *key: int) -> Ints:
        sequence = np.random.SeedSequence(self.seed, spawn_key=tuple(map(int, key)))
        return sequence.generate_state(count, np.uint64).view(np.int64)


def _first_draws(weights: Floats, size: int, sample_size: int) -> int:
    """How many independent sets to take the first sample from.

    If a few genes far outweigh the rest, as in a ranking by log p, the tail is made of the sets
    that hold them. Stirring finds those too seldom, so the first sample must have many already.
    """
    per_kept = min(4 * weights.max() / weights.mean(), 8 * len(weights) / size)
    return max(_LEAST_DRAWS_EACH * sample_size, min(int(per_kept * sample_size), _MOST_DRAWS))


def _log_least(ranking: Ranking, size: int, targets: Floats) -> Floats:
    """A bound for each tail: the chance of a set so wholly at the top that no weight matters.

    Sampling can lose sight of those sets among the many with a member of almost no weight.
    """
    n_genes = len(ranking.order)
    top = np.floor(size + (1 - targets + ROUNDING) * (n_genes - size)).astype(np.int64)
    top = np.append(ranking.starts, n_genes)[top.clip(size, n_genes)]
    ways = gammaln(top + 1) - gammaln((top - size + 1).clip(0))
    # Below a half, the trough of such a set could be deeper than its peak is high.
    return np.where(
        targets > 0.5, ways - gammaln(n_genes + 1) + gammaln(n_genes - size + 1), -np.inf
    )
