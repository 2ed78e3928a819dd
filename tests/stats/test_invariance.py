"""No result depends on threads, budget, storage or the order of genes."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import fastexpr as fx
from tests.stats.cases import AB, two_groups
from tests.support import assert_peak_below

METHODS = {
    "describe": lambda data: fx.stats.describe(data, "group"),
    "fold_change": lambda data: fx.stats.fold_change(data, AB, method="intensity"),
    "t_test": lambda data: fx.stats.t_test(data, AB),
    "paired_t": lambda data: fx.stats.t_test(data, AB, pairs="pair"),
    "wilcoxon": lambda data: fx.stats.wilcoxon(data, AB),
    "signed_rank": lambda data: fx.stats.wilcoxon(data, against=8.0),
    "kruskal_wallis": lambda data: fx.stats.kruskal_wallis(data, "group"),
    "one_way_anova": lambda data: fx.stats.one_way_anova(data, "group"),
    "anova": lambda data: fx.stats.anova(data, "~ pair + group")["group"],
    "max_t": lambda data: fx.stats.permutation_test(data, AB, permutations=300),
    "sam": lambda data: fx.stats.sam(data, AB, permutations=60).table,
}


@pytest.fixture(scope="module")
def data():
    return two_groups(15, 15, 700, missing=0.002)


@pytest.fixture(scope="module")
def stored(data, tmp_path_factory):
    path = tmp_path_factory.mktemp("stats") / "data.zarr"
    data.write(path)
    return fx.read(path)


@pytest.mark.parametrize("name", METHODS)
def test_same_answer_every_way(name, data, stored):
    method, before = METHODS[name], data.to_numpy()
    with fx.configure(threads=1):
        expected = method(data)
    with fx.configure(threads=3, memory="1MiB"):
        from_store = method(stored)
    shuffled = data.select(genes=np.random.default_rng(0).permutation(data.shape[0]))
    for table in (from_store, method(shuffled).loc[data.genes.index]):
        pd.testing.assert_frame_equal(table, expected, rtol=1e-9, check_index_type=False)
    np.testing.assert_array_equal(data.to_numpy(), before)


@pytest.mark.parametrize(
    "name", ["t_test", "wilcoxon", "kruskal_wallis", "one_way_anova", "anova", "max_t"]
)
def test_general_statistics_warn_about_raw_counts(name, data):
    counts = fx.Dataset(np.round(2 ** data.to_numpy()), data.samples)
    with pytest.warns(fx.FastexprWarning, match="look like raw counts"):
        assert METHODS[name](counts)["p_value"].notna().any()


def test_importing_the_package_loads_no_test():
    code = "import sys, fastexpr.stats; assert not {'scipy', 'numba'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.fixture(scope="module")
def large_store(tmp_path_factory):
    path = tmp_path_factory.mktemp("stats") / "large.zarr"
    with fx.configure(threads=2, memory="16MiB"):
        two_groups(500, 500, 8000).write(path)
    return fx.read(path)


@pytest.mark.parametrize("name", ["t_test", "wilcoxon", "kruskal_wallis", "max_t", "sam"])
def test_memory_follows_the_budget(name, data, large_store):
    METHODS[name](data)
    with fx.configure(threads=2, memory="16MiB"):
        assert_peak_below(24 * 2**20, lambda: METHODS[name](large_store))  # The matrix is 61 MiB.
