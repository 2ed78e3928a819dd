"""DESeq2's answer does not depend on how the work is divided or the data are kept."""

import numpy as np
import pandas as pd
import pytest

import fastexpr as fx
from tests.support import assert_agrees, assert_peak_below

pytestmark = pytest.mark.filterwarnings("ignore::fastexpr.errors.FastexprWarning")

GROUPS = ("group", "treated", "control")


@pytest.fixture(scope="module")
def cohort():
    data = fx.simulate.counts(900, 60, covariates=1, seed=5)
    rng = np.random.default_rng(0)
    counts = data.to_frame() * np.where(rng.random(data.shape) < 0.003, 100, 1)
    counts.iloc[::7] = 0
    return fx.Dataset(counts, data.samples.assign(site=list("uvw") * 20))


def tables(data, design):
    fit = fx.de.deseq2(data, design)
    return pd.concat([fit.test(GROUPS), fit.test("site")], axis=1)


@pytest.mark.parametrize("design", ["~ site + group", "~ site + group + x1"])
@pytest.mark.parametrize("with_lengths", [False, True])
def test_threads_budget_and_store(cohort, tmp_path, design, with_lengths):
    if with_lengths:
        lengths = np.random.default_rng(1).uniform(800, 1200, cohort.shape)
        cohort = fx.Dataset(cohort, lengths=lengths)
    with fx.configure(threads=1):
        expected = tables(cohort, design)
    assert expected["outlier_sample"].count().min() > 20
    with fx.configure(threads=3, memory="1MiB"):
        cohort.write(tmp_path / "data.zarr")
        for data in (cohort, fx.read(tmp_path / "data.zarr")):
            pd.testing.assert_frame_equal(tables(data, design), expected, rtol=1e-8, atol=1e-10)


def test_order_of_genes_and_samples(cohort):
    rng = np.random.default_rng(1)
    shuffled = cohort.select(rng.permutation(900), rng.permutation(60))
    ours, expected = (tables(data, "~ site + group").sort_index() for data in (shuffled, cohort))
    assert_agrees(ours["stat"], expected["stat"], 1e-6)
    assert ours["outlier_sample"].astype(str).equals(expected["outlier_sample"].astype(str))


def test_memory_follows_the_budget():
    data = fx.simulate.counts(4000, 500)
    fx.de.deseq2(data.select(genes=slice(200)), "~ group").test(GROUPS)
    with fx.configure(threads=2, memory="4MiB"):
        assert_peak_below(4 * 2**20, lambda: fx.de.deseq2(data, "~ group").test(GROUPS))
