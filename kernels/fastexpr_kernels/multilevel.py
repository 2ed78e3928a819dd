"""Far tails of the enrichment score, by adaptive multilevel splitting (Korotkevich et al. 2021).

A sample of random sets is repeatedly cut at its median peak, refilled from the better half and
stirred. Stirring must keep the sets uniform among those whose peak is above the level. Finding the
peak after every swap of a gene would cost a walk along the set, so each round instead picks one of
the n cuts of the ranking at which the running sum is above the level, and makes many swaps that
keep it so there, each checked in constant time. Accepting the outcome with probability
n(before) / n(after) makes the round an exact Metropolis-Hastings step. A few swaps that are
checked by a whole walk follow, since only those let the peak leap from one cut to another.

Where stirring is slow, some sets keep leaving more descendants than others, and the estimate is
less sure than independent draws would make it. The spread of family sizes measures by how much.
"""

import math

import numpy as np

from fastexpr_kernels.jit import Bools, Floats, Ints, inline, kernel
from fastexpr_kernels.running_sums import (
    ROUNDING,
    below,
    drain_in_order,
    draw_set,
    empty_bitmap,
    flip,
    is_taken,
    next_random,
)

# Each set's peak gets a random part of this, so that even tied peaks have a median to cut at.
_JITTER = 1e-8
_ROUNDS, _SWAPS_PER_GENE, _FEWEST_SWAPS = 4, 0.5, 16
# The members walked past in checking single swaps. Small sets, which need them most, get most.
_WALKED, _MOST_WALKS = 1000, 80
# Families are founded anew after this many levels, before only a few of them are left.
_GENERATIONS = 16


@kernel
def log_tails(
    weights: Floats,
    starts: Ints,
    ends: Ints,
    size: int,
    targets: Floats,
    margin: float,
    sample_size: int,
    n_draws: int,
    log_floor: float,
    seed: int,
) -> tuple[Floats, Floats]:
    """The log chance that a random set's peak reaches each ascending target, and its variance.

    The first sample is the best of ``n_draws`` sets. Only sets whose peak plus trough exceeds
    ``margin`` count. The search ends at ``log_floor``. The weights must be whole numbers whose sum
    is exact.
    """
    state, taken = np.uint64(seed), empty_bitmap(len(weights))
    occupied = np.empty(len(taken) + 1, np.int64)
    sample, scratch = np.empty((sample_size, size), np.int64), np.empty((3, size), np.int64)
    # The cuts lie between runs of ties, and so many of them lie before each position.
    cuts, earlier = np.empty_like(ends), np.zeros(len(weights) + 2, np.int64)
    for rank in range(len(weights)):
        cuts[earlier[rank + 1]] = ends[rank]
        earlier[rank + 2] = earlier[rank + 1] + (ends[rank] == rank + 1)
    states, jitters = np.empty(n_draws, np.uint64), np.empty(n_draws)
    scores, counted = np.empty(n_draws), np.empty(n_draws, np.bool_)
    tails, variances = np.empty(len(targets)), np.empty(len(targets))
    founders, generation = np.arange(n_draws), -1
    done, log_share, variance, level = 0, 0.0, 0.0, -1.0
    while True:
        n, is_first = len(founders), generation < 0
        for i in range(n):
            members = sample[0 if is_first else i]
            if is_first:
                states[i], state = state, draw_set(state, len(weights), taken, members)
                drain_in_order(taken, occupied, members)
            peak, trough = _extremes(weights, starts, ends, members)
            state, jitters[i] = _jitter(state, peak, level)
            scores[i], counted[i] = peak + jitters[i], peak + trough > margin
        level = np.sort(scores[:n])[n - sample_size - 1 if is_first else n // 2]
        while done < len(targets) and targets[done] - ROUNDING <= level:
            reached = _reaching(targets[done] - ROUNDING, scores, counted, founders)
            tails[done] = log_share + math.log(max(len(reached), 0.5) / n)
            least = max(generation, 0) / n + 1 / max(len(reached), 1) - 1 / n
            variances[done] = variance + max(_family_variance(reached, n), least)
            done += 1
        better = np.flatnonzero(scores[:n] > level)
        if done == len(targets) or log_share < log_floor or len(better) == 0:
            tails[done:], variances[done:] = log_share, variance + max(generation, 1) / n
            return tails, variances
        # The expected log of the share of all sets that lies above this order statistic.
        for count in range(len(better) + 1, n + 1):
            log_share -= 1 / count
        turn = 0
        for i in range(sample_size):
            if is_first:
                draw_set(states[better[i % len(better)]], len(weights), taken, sample[i])
                drain_in_order(taken, occupied, sample[i])
            elif scores[i] <= level:
                source, turn = better[turn % len(better)], turn + 1
                jitters[i], founders[i] = jitters[source], founders[source]
                for at in range(size):
                    sample[i, at] = sample[source, at]
        generation += 1
        if is_first or generation == _GENERATIONS:
            # The measured variance is noisy, and cannot truly be below that of independent draws.
            variance += max(_family_variance(founders, n), max(generation, 1) / sample_size)
            founders, generation = np.arange(sample_size), 0
        for i in range(0 if is_first else sample_size):
            members, bar = sample[i], level - jitters[i]
            state = _stir(
                state, weights, ends, cuts, earlier, members, bar, taken, occupied, scratch
            )
            state = _leap(state, weights, starts, ends, members, level, scratch[0])


@inline
def _reaching(target: float, scores: Floats, counted: Bools, founders: Ints) -> Ints:
    """The founder of each counted set that reaches the target."""
    found, n_found = np.empty(len(founders), np.int64), 0
    for i in range(len(founders)):
        found[n_found] = founders[i]
        n_found += counted[i] and scores[i] >= target
    return found[:n_found]


@kernel
def _family_variance(founders: Ints, n_founded: int) -> float:
    """The variance that the log estimate has gained since these sets' families were founded."""
    counts, related = np.zeros(n_founded), 0.0
    for founder in founders:
        related += 2 * counts[founder] + 1
        counts[founder] += 1
    # The chance that two sets are unrelated falls by the factor exp(-variance).
    unrelated = max(1 - related / max(len(founders), 1) ** 2, 1 / n_founded)
    return math.log((1 - 1 / n_founded) / unrelated)


@kernel
def _leap(
    state: np.uint64,
    weights: Floats,
    starts: Ints,
    ends: Ints,
    members: Ints,
    level: float,
    trial: Ints,
) -> np.uint64:
    """Try single swaps in a sorted set, and keep those that leave its peak above the level."""
    n_genes, size = len(weights), len(members)
    n_scales = int(math.log2(n_genes / size)) + 1
    peak = _extremes(weights, starts, ends, members)[0]
    for _ in range(min(_WALKED // size, _MOST_WALKS)):
        state, bits = next_random(state)
        at, scale = np.int64(below(bits, size)), np.int64(below(bits << np.uint64(32), n_scales))
        state, bits = next_random(state)
        # A member stays within a random top part of the ranking, or else swaps with any gene.
        reach = n_genes >> scale if bits & np.uint64(1) else n_genes
        new, repeated = np.int64(below(bits, reach)), False
        if members[at] >= reach:
            continue
        for i in range(size):
            trial[i] = members[i]
            repeated |= members[i] == new
        while at > 0 and trial[at - 1] > new:
            trial[at], at = trial[at - 1], at - 1
        while at < size - 1 and trial[at + 1] < new:
            trial[at], at = trial[at + 1], at + 1
        trial[at] = new
        # A fresh jitter lets a set that has just left a tie with the level stay out of it.
        state, jitter = _jitter(state, peak, level)
        trial_peak = _extremes(weights, starts, ends, trial)[0]
        if not repeated and trial_peak + jitter > level:
            peak = trial_peak
            for i in range(size):
                members[i] = trial[i]
    return state


@kernel
def _stir(
    state: np.uint64,
    weights: Floats,
    ends: Ints,
    cuts: Ints,
    earlier: Ints,
    members: Ints,
    level: float,
    taken: Ints,
    occupied: Ints,
    scratch: Ints,
) -> np.uint64:
    """Move a sorted set at random among those whose peak is above the level."""
    n_genes, size = len(weights), len(members)
    trial, counts, trial_counts = scratch[0], scratch[1], scratch[2]
    total = 0.0
    for rank in members:
        total += weights[np.uint64(rank)]
    n_cuts = _count_cuts(weights, ends, earlier, members, total, level, counts)
    for _ in range(_ROUNDS if n_cuts else 0):
        state, bits = next_random(state)
        chosen, hits, ahead = np.int64(below(bits, n_cuts)), 0, 0.0
        while hits == 0 or counts[hits - 1] <= chosen:
            ahead += weights[np.uint64(members[hits])]
            hits += 1
        chosen -= counts[hits - 2] if hits > 1 else 0
        cut = cuts[earlier[ends[members[hits - 1]]] + chosen]
        for i in range(size):
            trial[i] = members[i]
            flip(taken, np.uint64(members[i]), 1)
        allowance = level * (n_genes - size) + cut
        state, trial_total = _swap(state, weights, trial, taken, cut, allowance, hits, ahead, total)
        drain_in_order(taken, occupied, trial)
        n_trial_cuts = _count_cuts(weights, ends, earlier, trial, trial_total, level, trial_counts)
        state, bits = next_random(state)
        if n_trial_cuts > 0 and _fraction(bits) * n_trial_cuts < n_cuts:
            for i in range(size):
                members[i] = trial[i]
            counts, trial_counts = trial_counts, counts
            n_cuts, total = n_trial_cuts, trial_total
    return state


@inline
def _swap(
    state: np.uint64,
    weights: Floats,
    members: Ints,
    taken: Ints,
    edge: int,
    allowance: float,
    hits: int,
    ahead: float,
    total: float,
) -> tuple[np.uint64, float]:
    """Swap genes while the running sum stays above the level after the ranks before ``edge``.

    ``hits`` members, of weight ``ahead``, are among those ranks. Returns the new total weight.
    """
    n_genes, size = len(weights), len(members)
    n_misses = float(n_genes - size)
    for _ in range(max(int(_SWAPS_PER_GENE * size), _FEWEST_SWAPS)):
        state, bits = next_random(state)
        slot = below(bits << np.uint64(36), size)
        old = members[slot]
        was_ahead = np.int64(old < edge)
        # Half the swaps stay on their side of the cut: far out, few others are accepted.
        local = np.int64(bits >> np.uint64(30)) & 1
        first = edge * (local & (1 - was_ahead))
        stop = n_genes - (n_genes - edge) * (local & was_ahead)
        new = first + np.int64(below(bits, stop - first))
        is_ahead = np.int64(new < edge)
        lost, gained = weights[np.uint64(old)], weights[np.uint64(new)]
        new_hits = hits + (is_ahead - was_ahead)
        shift, change = gained * is_ahead - lost * was_ahead, gained - lost
        new_ahead, new_total = ahead + shift, total + change
        keep = np.int64(new_ahead * n_misses > new_total * (allowance - new_hits))
        keep &= 1 - is_taken(taken, np.uint64(new))
        # Arithmetic in place of a branch, which would be mispredicted half the time.
        flip(taken, np.uint64(old), keep)
        flip(taken, np.uint64(new), keep)
        members[slot] = old + keep * (new - old)
        hits += int(keep * (is_ahead - was_ahead))
        ahead, total = ahead + keep * shift, total + keep * change
    return state, total


@inline
def _count_cuts(
    weights: Floats,
    ends: Ints,
    earlier: Ints,
    members: Ints,
    total: float,
    level: float,
    counts: Ints,
) -> int:
    """How many cuts have a running sum above the level. ``counts`` gets the tally by member."""
    size, n_misses = len(members), len(weights) - len(members)
    scale, allowance = n_misses / total, level * n_misses
    count, ahead = 0, 0.0
    for i in range(size):
        rank = np.uint64(members[i])
        ahead += weights[rank]
        # Where the running sum would fall to the level, were there no further member.
        limit = ahead * scale - allowance + (i + 1)
        if limit > members[i] + 1:
            following = ends[members[i + 1]] if i + 1 < size else len(weights) + 1
            count += max(earlier[min(following, math.ceil(limit))] - earlier[ends[rank]], 0)
        counts[i] = count
    return count


@inline
def _extremes(weights: Floats, starts: Ints, ends: Ints, members: Ints) -> tuple[float, float]:
    total = 0.0
    for rank in members:
        total += weights[np.uint64(rank)]
    hit, miss = 1.0 / total, 1.0 / (len(weights) - len(members))
    ahead, peak, trough = 0.0, 0.0, 0.0
    for i in range(len(members)):
        at = np.uint64(members[i])
        trough = min(trough, ahead * hit - (starts[at] - i) * miss)
        ahead += weights[at]
        peak = max(peak, ahead * hit - (ends[at] - i - 1) * miss)
    return peak, trough


@inline
def _jitter(state: np.uint64, peak: float, level: float) -> tuple[np.uint64, float]:
    """A random jitter among those that lift a peak above the level."""
    least = min(max(level - peak, 0.0), _JITTER)
    state, bits = next_random(state)
    return state, least + (_JITTER - least) * _fraction(bits)


@inline
def _fraction(bits: np.uint64) -> float:
    return float(np.int64(bits >> np.uint64(11))) * 2.0**-53
