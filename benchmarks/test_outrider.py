"""OUTRIDER, with its choice of dimension, beside our own DESeq2 fit and on four times the genes."""

import timeit

import pytest

import fastexpr as fx
from benchmarks.cohorts import cohort
from tests.outliers.cohorts import hidden_factor_counts

MOST_DESEQ2_FITS = 20


@pytest.mark.parametrize("n_factors", [5, 50])
def test_outrider(race, toy, n_factors):
    counts, samples, formula = cohort(15_000, 1000, 6, toy)
    if n_factors > 5:  # The simulated cohort has as many factors as its design has terms.
        counts[:] = hidden_factor_counts(*counts.shape, n_factors).to_numpy("int32")
    data = fx.Dataset(counts, samples=samples)
    result = race.ours(lambda: fx.outliers.outrider(data))
    fx.de.deseq2(data, formula)
    race.peer("fx.de.deseq2", lambda: fx.de.deseq2(data, formula))
    assert toy or result.dimension == n_factors
    assert (result.samples["outliers"] > 0).mean() < result.alpha
    race.finish(1 / MOST_DESEQ2_FITS)


def test_cost_is_linear_in_genes(report, toy):
    counts = hidden_factor_counts(*((800, 40) if toy else (40_000, 200)), 10)
    for part in (counts[: len(counts) // 4], counts[: len(counts) // 2], counts):
        seconds = min(timeit.repeat(lambda x=part: fx.outliers.outrider(x), number=1, repeat=2))
        row = {"genes": len(part), "seconds": seconds, "ns per count": 1e9 * seconds / part.size}
        report(f"OUTRIDER on {counts.shape[1]} samples", row)
