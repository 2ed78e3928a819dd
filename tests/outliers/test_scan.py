import numpy as np
import pandas as pd
import pytest

import fastexpr as fx
from tests.support import assert_peak_below

RULES = [fx.outliers.mad, fx.outliers.boxplot, fx.outliers.grubbs, fx.outliers.gesd]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    tissue = rng.choice(["blood", "brain", "skin"], 90)
    values = rng.standard_t(3, (1200, 90)) + 10 * (tissue == "brain")
    return fx.Dataset(values, pd.DataFrame({"tissue": tissue}))


def in_order(hits):
    return hits.sort_values(["gene", "sample"], key=lambda ids: ids.astype(int), ignore_index=True)


@pytest.mark.parametrize("rule", RULES)
def test_classes_are_scanned_alone_and_the_counts_add_up(data, rule):
    result = rule(data, within="tissue")
    classes = data.samples.groupby("tissue").groups.values()
    hits = in_order(pd.concat(rule(data.select(samples=ids)).hits for ids in classes))
    pd.testing.assert_frame_equal(result.hits, hits)
    for kind, table in {"gene": result.genes, "sample": result.samples}.items():
        parts = {"outliers": hits, "high": hits.query("score > 0"), "low": hits.query("score < 0")}
        for column, part in parts.items():
            assert (
                table[column].loc[lambda n: n > 0].to_dict() == part[kind].value_counts().to_dict()
            )
    assert (result.genes["scored"] == 90).all()


@pytest.mark.parametrize("rule", RULES)
def test_a_store_in_small_strips_gives_the_same_hits(data, rule, tmp_path):
    expected = rule(data, within="tissue")
    with fx.configure(threads=3, memory="1MiB"):
        data.write(tmp_path / "x.zarr")
        result = rule(fx.read(tmp_path / "x.zarr"), within="tissue")
        pd.testing.assert_frame_equal(result.hits, expected.hits)
    pd.testing.assert_frame_equal(result.genes, expected.genes)
    pd.testing.assert_frame_equal(result.samples, expected.samples)


def test_hits_beyond_the_budget_are_counted_and_come_in_parts(tmp_path):
    values = np.random.default_rng(0).normal(size=(4000, 300))
    expected = fx.outliers.mad(values, 0.5).hits
    with fx.configure(threads=2, memory="4MiB"):
        fx.Dataset(values).write(tmp_path / "x.zarr")

        def scan():
            result = fx.outliers.mad(fx.read(tmp_path / "x.zarr"), 0.5)
            return result, [len(part) for part in result.iter_hits()]

        result, sizes = assert_peak_below(8 * 2**20, scan)
        pd.testing.assert_frame_equal(pd.concat(result.iter_hits()), expected)
    assert expected.memory_usage().sum() > 2 * 8 * 2**20
    assert sum(sizes) == result.samples["outliers"].sum() == len(expected)
    pd.testing.assert_frame_equal(result.hits, expected)


def test_genes_without_spread_or_values_are_marked_and_counted():
    rounded = [0.1 + 0.2, 0.3] * 5
    values = [[0] * 10 + [500], [*rounded, 9], [1, 2] + [np.nan] * 9, [*range(10), 99]]
    with pytest.warns(fx.FastexprWarning, match="3 of 4 genes.*few values: 1; MAD is zero: 2"):
        result = fx.outliers.mad(values)
    assert result.genes["status"].tolist() == ["MAD is zero", "MAD is zero", "too few values", "ok"]
    assert result.genes["scored"].tolist() == [0, 0, 0, 11]
    assert (result.n_unscorable, result.hits["gene"].tolist()) == (3, ["3"])


def test_a_gene_that_is_constant_in_one_class_is_scored_in_the_other():
    data = fx.Dataset([[0, 0, 0, 0, 1, 2, 1, 2, 90]], pd.DataFrame({"sex": list("ffffmmmmm")}))
    with pytest.warns(fx.FastexprWarning, match="SD is zero in some classes: 1"):
        result = fx.outliers.grubbs(data, within="sex")
    assert (result.hits["sample"].tolist(), result.genes["scored"].tolist()) == (["8"], [5])


@pytest.mark.parametrize(
    ("rule", "arguments", "fewest"),
    [
        ("mad", (), 3),
        ("grubbs", (), 3),
        ("gesd", (50,), 3),
        ("boxplot", (0.9,), 3),
        ("boxplot", (1.5,), 4),
        ("boxplot", (3,), 5),
    ],
)
@pytest.mark.filterwarnings("ignore::fastexpr.FastexprWarning")
def test_a_cutoff_out_of_reach_is_reported(rule, arguments, fewest):
    values = np.array([[1e6, 0, 1, 2, 3]])
    scan = getattr(fx.outliers, rule)
    assert scan(values[:, :fewest], *arguments).hits["value"].tolist() == [1e6]
    with pytest.warns(fx.FastexprWarning, match=f"fewer than {fewest} samples.*out of reach"):
        result = scan(values[:, : fewest - 1], *arguments)
    assert result.hits.empty
    assert result.genes["status"].tolist() == ["too few values"]


def test_a_small_class_is_named(data):
    labels = pd.DataFrame({"site": ["big"] * 84 + ["small"] * 6})
    with pytest.warns(fx.FastexprWarning, match="Class 'small' of 'site' has fewer than 10"):
        fx.outliers.mad(fx.Dataset(data.to_numpy(), labels), within="site")


@pytest.mark.parametrize("rule", RULES)
def test_raw_counts_are_refused_with_the_fix(rule):
    with pytest.raises(fx.InputError, match=r"raw counts\. Use fx.normalize.log_cpm"):
        rule(fx.simulate.counts(200, 12).to_frame())
