"""No result depends on threads, strips, the order of samples, or where the data are kept."""

import numpy as np
import pandas as pd
import pytest

import fastexpr as fx
from fastexpr import normalize
from tests.support import assert_agrees, assert_peak_below


def polished(data, groups):
    fit = normalize.median_polish(normalize.log_cpm(data), groups)
    return fit.residuals()


TRANSFORMS = {
    "quantile": normalize.quantile,
    "log_cpm": lambda data: normalize.log_cpm(data, "tmm"),
    "tpm": lambda data: normalize.tpm(data, "length"),
    "uq_pgq2": normalize.uq_pgq2,
    "rank_normal": lambda data: normalize.rank_normal(normalize.cpm(data)),
    "winsorize": normalize.winsorize,
    "variance": lambda data: normalize.filter_by_variance(normalize.log_cpm(data), 100),
    "polish": lambda data: polished(data, None),
    "polish_adjacent": lambda data: polished(data, "adjacent"),
    "polish_scattered": lambda data: polished(data, "scattered"),
}


@pytest.fixture(scope="module")
def counts():
    rng = np.random.default_rng(4)
    sets = rng.integers(150, size=1500)
    genes = {"length": rng.integers(100, 5000, 1500), "scattered": sets, "adjacent": np.sort(sets)}
    values = 1 + rng.poisson(rng.lognormal(3, 2, (1500, 1)) * rng.gamma(3, 1, (1500, 45)))
    return fx.Dataset(values, genes=pd.DataFrame(genes))


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_shuffled_store_in_small_strips_gives_the_same_answer(counts, name, tmp_path):
    before = counts.to_numpy()
    with fx.configure(threads=1):
        expected = TRANSFORMS[name](counts).to_frame()
    with fx.configure(threads=3, memory="1MiB"):
        counts.select(samples=np.random.default_rng(0).permutation(45)).write(tmp_path / "x.zarr")
        result = TRANSFORMS[name](fx.read(tmp_path / "x.zarr"))
    assert result.matrix.on_disk
    assert_agrees(result.to_frame()[expected.columns], expected, 1e-11)
    assert (counts.to_numpy() == before).all()


@pytest.mark.parametrize(
    "job",
    [
        normalize.quantile,
        normalize.median_polish,
        lambda data: normalize.median_polish(data, np.arange(4000) % 400),
    ],
)
def test_memory_follows_the_budget(job, tmp_path):
    values = np.random.default_rng(0).normal(size=(4000, 500))
    with fx.configure(threads=2, memory="4MiB"):
        fx.Dataset(values).write(tmp_path / "x.zarr")
        data = fx.read(tmp_path / "x.zarr")
        job(data.select(samples=slice(3)))
        assert_peak_below(5 * 2**20, lambda: job(data))
    assert values.nbytes > 3 * 5 * 2**20
