import numpy as np
import pandas as pd
import pytest
from scipy.stats import variation

import fastexpr as fx


def test_cv_is_of_the_normalised_linear_values():
    data = fx.simulate.counts(500, 8)
    ours = fx.qc.replicate_cv(data, "group")["treated"].dropna()
    cpm = fx.normalize.cpm(data, "tmm").select(ours.index, data.samples["group"] == "treated")
    assert len(ours) > 100
    np.testing.assert_allclose(ours, variation(cpm.to_numpy(), axis=1, ddof=1))
    summary = fx.qc.check(data, "group").replicates.loc["treated"]
    assert (summary["samples"], summary["cv"]) == (4, pytest.approx(ours.median()))


def test_overlap_counts_each_gene_once():
    table = fx.qc.overlap({"a": pd.Index(["1", "2", "2", "3"]), "b": [2, 3, 4, 5], "c": []})
    assert table.iloc[0].tolist() == ["a", "b", 3, 4, 2, 2 / 3, 0.5, 0.4]
    assert table["shared"].tolist() == [2, 0, 0]


def test_concordance_breaks_ties_by_id():
    rng, ids = np.random.default_rng(0), np.array([f"g{i}" for i in range(60)])
    both = [pd.Series(rng.choice([-2, -1, 1, 2, 3], 60), rng.permutation(ids)) for _ in range(2)]
    a, b = ([(g, s[g] > 0) for _, g in sorted(zip(-s.abs(), s.index, strict=True))] for s in both)
    expected = [len(set(a[:size]) & set(b[:size])) / size for size in range(1, 61)]
    assert fx.qc.concordance(*both).tolist() == expected


def test_concordance_follows_its_definition():
    rng = np.random.default_rng(0)
    first = pd.Series(rng.normal(size=80), [f"g{i}" for i in range(80)])
    second = first + rng.normal(size=80)
    ours = fx.qc.concordance(first, pd.concat([second[::-1], pd.Series({"other": 9.0})]))
    for size in (1, 10, 80):
        a, b = ({(g, s[g] > 0) for g in s.abs().nlargest(size).index} for s in (first, second))
        assert ours[size] == len(a & b) / size


@pytest.mark.parametrize("wrong", ["TP53", pd.Series({"a": True}), pd.DataFrame({"a": [1]})])
def test_a_list_must_hold_ids(wrong):
    with pytest.raises(fx.InputError, match="must hold gene ids"):
        fx.qc.overlap({"a": ["x"], "b": wrong})
