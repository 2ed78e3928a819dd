"""The statistics of outlier samples, beside SciPy's comparison of all pairs.

The peer leaves out Hoeffding's D, which SciPy lacks, so it has less to do.
"""

import numpy as np
import pytest
from scipy.stats import ks_2samp

import fastexpr as fx
from benchmarks.matrices import log_values
from tests.qc.definitions import mean_correlations, mean_distances

SHAPES = {"cohort": (20_000, 1_000), "small": (20_000, 12), "medium": (20_000, 200)}


def with_scipy(values):
    ordered = np.sort(values, axis=0)
    usual = np.median(ordered, axis=1)
    gaps = [ks_2samp(sample, usual, method="asymp").statistic for sample in ordered.T]
    quantiles = np.quantile(ordered, [0.05, 0.25, 0.5, 0.75, 0.95], axis=0)
    return mean_distances(np.asfortranarray(values)), mean_correlations(values), gaps, quantiles


@pytest.mark.parametrize("shape", SHAPES)
def test_outlier_samples(race, toy, shape):
    values = log_values(*SHAPES[shape], toy)
    ours = race.ours(lambda: fx.qc.outlier_samples(values))
    distances, correlations, gaps, quantiles = race.peer(
        "SciPy", lambda: with_scipy(values.to_numpy())
    )
    np.testing.assert_allclose(ours["distance"], distances)
    np.testing.assert_allclose(ours["correlation"], correlations)
    np.testing.assert_allclose(ours.loc[:, "p5":"p95"].T, quantiles)
    np.testing.assert_allclose(ours["distribution"], gaps, atol=0.02)
    race.finish(5 if shape == "cohort" else 1)
