"""Statistics of each sample, and the samples that they set apart from their peers."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from fastexpr import engine
from fastexpr.dataset import DataLike
from fastexpr.qc.cohort import Cohort, members_of, prepare
from fastexpr.stats.groups import Groups
from fastexpr_kernels.jit import Bools, Floats, Ints
from fastexpr_kernels.moments import centre
from fastexpr_kernels.sample_checks import compare_with_peers, compare_with_reference
from fastexpr_kernels.selection import row_quantiles

EMPTY = "empty"
#: Robust standard deviations beyond which a sample is unusual (Iglewicz and Hoaglin).
UNUSUAL = 3.5
MAD_TO_SD = 1.4826
_QUANTILES = {"p5": 0.05, "q1": 0.25, "median": 0.5, "q3": 0.75, "p95": 0.95}
_GRID_POINTS = 512
# Over the root of the number of genes: on a small panel, one gene moves the distribution a lot.
_KS_AT_5_PERCENT = 1.36


class Check(NamedTuple):
    """How one statistic is judged against the median of a sample's peers."""

    #: +1 if high values are bad, -1 if low ones are.
    sign: int
    #: Whether it is judged by its ratio to the median, not its difference.
    ratio: bool
    #: The least that matters. In a uniform cohort, trifles would otherwise be unusual.
    least: float


CHECKS = {
    "depth": Check(-1, True, 5.0),
    "detected": Check(-1, True, 1.25),
    # What a sample reaches with about twice the variance of its peers.
    "distance": Check(1, True, 1.25),
    "distribution": Check(1, False, 0.1),
    "ma": Check(1, False, 0.15),
}


def summary(data: DataLike, group: str | None = None) -> pd.DataFrame:
    """Depth, detection rate and distribution of each sample.

    Parameters
    ----------
    data
        Counts or normalised values, (genes, samples).
    group
        A sample column. It only decides which genes of a count matrix have enough reads.

    Returns
    -------
    One row per sample. ``depth``, for counts only, is their total. ``detected`` is the share of
    all genes with a value other than zero or, on the log scale, with any finite value. ``mean``,
    ``sd``, ``p5``, ``q1``, ``median``, ``q3`` and ``p95`` describe the ``log_values``.

    Examples
    --------
    >>> import fastexpr as fx
    >>> data = fx.simulate.counts(500, 6)
    >>> summary(data)["depth"].tolist() == data.to_frame().sum().tolist()
    True
    """
    return summarise(prepare(data, group))


def outlier_samples(data: DataLike, group: str | None = None) -> pd.DataFrame:
    """Find samples unlike their peers, in the manner of arrayQualityMetrics.

    Parameters
    ----------
    data
        Counts or normalised values, (genes, samples). Missing values are skipped.
    group
        A sample column, such as tissue. A sample's peers are then its own group, which needs at
        least three samples. If no group has three, or without a column, they are all samples.

    Returns
    -------
    The ``summary`` of each sample, and then its mean ``correlation`` with its peers; its
    ``distance``, the mean absolute difference from them; ``distribution``, the Kolmogorov-Smirnov
    distance from their median distribution; and ``ma``, Hoeffding's D between M and A against
    their median. ``score`` is the worst of the checks, as a multiple of its limit, and ``flags``
    names those that reach 1. A sample without any data has an infinite score.

    Notes
    -----
    A limit lies 3.5 robust standard deviations from the peers' median, but never closer than a
    difference that matters. Depth is judged against all samples. Time is linear in the samples.
    Kauffmann, Gentleman and Huber (2009), Bioinformatics 25, 415-416.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> values = rng.normal(8, 2, (500, 1)) + rng.normal(0, 0.2, (500, 6))
    >>> values[:, 4] += rng.normal(0, 0.4, 500)
    >>> outlier_samples(values)["flags"].tolist()
    ['', '', '', '', 'distance', '']
    """
    return find_outliers(prepare(data, group))


def summarise(cohort: Cohort) -> pd.DataFrame:
    """``summary`` of a prepared cohort."""
    found = engine.map_samples(_describe, cohort.values.matrix, label="Describing samples")
    table = pd.DataFrame(found, cohort.values.samples.index, ["mean", "sd", *_QUANTILES])
    return cohort.totals.join(table)


def find_outliers(cohort: Cohort) -> pd.DataFrame:
    """``outlier_samples`` of a prepared cohort."""
    table = summarise(cohort)
    table = table.join(_compare(cohort, table[cohort.present]))
    peers = np.full(len(table), -1)
    peers[cohort.present] = cohort.peer_codes
    everyone = np.where(cohort.present, 0, -1)
    by_chance = _KS_AT_5_PERCENT / np.sqrt(cohort.values.shape[0])
    checks = {**CHECKS}
    if by_chance > checks["distribution"].least:
        checks["distribution"] = checks["distribution"]._replace(least=by_chance)
    scores = pd.DataFrame(
        {
            name: _score(table[name], everyone if name == "depth" else peers, check)
            for name, check in checks.items()
            if name in table
        }
    )
    flags = [", ".join(scores.columns[row]) if row.any() else "" for row in scores.to_numpy() >= 1]
    return table.assign(
        score=scores.max(axis=1).where(cohort.present, np.inf),
        flags=np.where(cohort.present, np.array(flags, object), EMPTY),
    )


def _score(values: pd.Series, peers: Ints, check: Check) -> pd.Series:
    """How far each value lies from its peers' median towards the limit, which is at 1."""
    values = values.where(peers >= 0)
    if check.ratio:
        # Rounding can leave the distance between copies of a sample just below zero.
        values = pd.Series(np.log(values.clip(lower=1e-9)))
    excess = check.sign * (values - values.groupby(peers).transform("median"))
    unusual = UNUSUAL * MAD_TO_SD * excess.abs().groupby(peers).transform("median")
    return excess / unusual.clip(lower=np.log(check.least) if check.ratio else check.least)


def _compare(cohort: Cohort, described: pd.DataFrame) -> pd.DataFrame:
    matrix, codes, typical = cohort.values.matrix, cohort.peer_codes, cohort.typical_genes
    groups = members_of(codes)
    means, sds = np.array(described["mean"]), described["sd"].to_numpy()
    scales = 1 / np.where(sds > 0, sds, np.inf)
    work = partial(_with_peers, groups, means, scales, cohort.floor, typical)
    medians, sums = engine.map_genes(work, matrix, label="Comparing samples", min_rows=16)

    low, high = described["p5"].median(), described["p95"].median()
    width = high - low or 1.0
    grid = low - width / 2, 2 * width / _GRID_POINTS, _GRID_POINTS
    against = partial(_with_reference, np.ascontiguousarray(medians.T), codes, grid)
    chosen = matrix.select(np.flatnonzero(typical))
    shares, dependence = engine.map_samples(against, chosen, label="Comparing distributions")
    gaps, measured = np.full(len(codes), np.nan), ~np.isnan(shares[:, 0])
    for code in np.unique(codes[measured]):
        rows = groups[code][measured[groups[code]]]
        gaps[rows] = np.abs(shares[rows] - np.median(shares[rows], axis=0)).max(axis=1)

    distance, correlation = sums[::2] / np.where(sums[1::2] > 0, sums[1::2], np.nan)
    columns = {
        "correlation": np.where(sds > 0, correlation.clip(-1, 1), np.nan),
        "distance": distance.clip(0),
        "distribution": gaps,
        "ma": dependence,
    }
    return pd.DataFrame(columns, described.index)


def _describe(samples: slice, block: Floats) -> Floats:
    quantiles = [row_quantiles(block, probability) for probability in _QUANTILES.values()]
    means, squares, counts = centre(block)
    return np.column_stack([means, np.sqrt(squares / np.where(counts, counts, np.nan)), *quantiles])


def _with_peers(
    groups: Groups,
    means: Floats,
    scales: Floats,
    floor: float,
    typical: Bools,
    genes: slice,
    block: Floats,
) -> tuple[Floats, engine.Total]:
    medians, sums = compare_with_peers(block, groups.order, groups.bounds, means, scales, floor)
    return medians[typical[genes]], engine.Total(sums)


def _with_reference(
    medians: Floats, codes: Ints, grid: tuple[float, float, int], samples: slice, block: Floats
) -> tuple[Floats, Floats]:
    return compare_with_reference(block, medians, codes[samples], *grid)
