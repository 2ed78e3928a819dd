"""Awkward input to edgeR, offsets and the VST, and answers that must not depend on the route."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

import fastexpr as fx
from fastexpr.cli import main
from fastexpr.errors import FastexprWarning, InputError
from tests.support import assert_agrees, assert_peak_below

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

GROUPS = ("group", "treated", "control")
TESTS = ["ql", "lrt", "exact"]
COUNT_METHODS = [fx.de.voom, fx.de.deseq2, fx.de.edger]
quietly = pytest.mark.filterwarnings("ignore::fastexpr.errors.FastexprWarning")


@pytest.fixture(scope="module")
def data():
    return fx.simulate.counts(600, 12, covariates=1, seed=3)


@pytest.fixture
def counts(data):
    return data.to_frame().astype(float)


@pytest.fixture
def offsets(counts):
    noise = np.random.default_rng(0).normal(0, 0.2, counts.shape)
    return pd.DataFrame(noise, counts.index, counts.columns) + np.log(counts.sum())


def table_of(counts, samples, design="~ group", **options):
    return fx.de.edger(fx.Dataset(counts, samples), design, **options).test(GROUPS)


@pytest.mark.parametrize("filter", [True, False])
@pytest.mark.parametrize(
    ("test", "design"), [*((test, "~ group") for test in TESTS), ("ql", "~ group + x1")]
)
def test_genes_without_reads(data, counts, test, design, filter):
    counts.iloc[0] = 0
    counts.iloc[1] = np.where(data.samples["group"] == "treated", 500, 0)
    table = table_of(counts, data.samples, design, test=test, filter=filter)
    assert table["status"].iloc[:2].tolist() == ["all_zero", "zero_in_one_group"]
    assert table.iloc[0].drop("status").isna().all()
    assert 10 < table["log2fc"].iloc[1] < 14
    assert table["p_value"].iloc[1] < 1e-5
    assert 0 < table["se"].iloc[1] < 5


def test_mostly_empty_genes_and_a_zero_in_every_gene(data, counts):
    counts = counts.mask(np.arange(600)[:, None] % 12 == np.arange(12), 0)
    padded = pd.concat([counts, pd.DataFrame(0, map(str, range(3000)), counts.columns)])
    ours, plain = (table_of(c, data.samples, filter=False) for c in (padded, counts))
    assert ours["stat"].corr(plain["stat"]) > 0.99


@pytest.mark.parametrize(
    ("value", "message"), [(-1, "gene.*sample03.*-1"), (np.nan, "gene.*sample03.*missing")]
)
def test_invalid_counts(data, counts, value, message):
    counts.iloc[4, 2] = value
    with pytest.raises(InputError, match=message):
        fx.de.edger(fx.Dataset(counts, data.samples, scale="counts"), "~ group")


@pytest.mark.parametrize(
    ("design", "options", "message"),
    [
        ("~ group + copy", {}, "confounded"),
        ("~ name", {}, "no residual"),
        ("~ group + gap", {}, "gap"),
        ("~ group + code", {}, r"C\(code\)"),
        ("~ group + x1", {"test": "exact"}, "covariates"),
        ("~ group", {"test": "wald"}, "test must be"),
        ("~ group", {"dispersion": "tagwise"}, "own variance"),
        ("~ group", {"dispersion": -1}, "one number"),
        ("~ group", {"dispersion": np.ones(600)}, "one number"),
    ],
)
def test_refused_designs_and_options(data, design, options, message):
    samples = data.samples.assign(
        copy=data.samples["group"],
        name=data.samples.index,
        gap=[np.nan, *np.linspace(0, 1, 11)],
        code=[1, 2, 3] * 4,
    )
    with pytest.raises(InputError, match=message):
        fx.de.edger(fx.Dataset(data, samples), design, **options)


@pytest.mark.parametrize("method", [fx.de.edger, fx.de.vst])
def test_an_empty_sample_and_log_values(data, counts, method):
    with pytest.raises(InputError, match="log2"):
        method(fx.normalize.log_cpm(data), "~ group")
    with pytest.raises(InputError, match="sample02"):
        method(fx.Dataset(counts.assign(sample02=0), data.samples), "~ group")


@pytest.mark.parametrize("test", TESTS)
def test_one_residual_degree_of_freedom(data, test):
    few = data.select(samples=data.samples.groupby("group", observed=True).head(2).index[:3])
    with pytest.warns(FastexprWarning, match="only 1 residual"):
        first, second = (fx.de.edger(few, "~ group", test=test).test(GROUPS) for _ in range(2))
    pd.testing.assert_frame_equal(first, second)
    assert first["p_value"].count() > 400


@pytest.mark.parametrize("test", TESTS)
def test_huge_constant_and_repeated_genes(data, counts, test):
    expected = table_of(counts * 1e3, data.samples, test=test, filter=False)
    huge = table_of((counts * 1e6).astype(np.int64), data.samples, test=test, filter=False)
    assert (counts * 1e6).max(axis=None) > 2**31
    assert huge["stat"].corr(expected["stat"]) > 0.99
    counts.iloc[0] = 100
    with pytest.warns(FastexprWarning, match="repeat"):
        table = table_of(
            counts.rename(index={counts.index[1]: counts.index[0]}), data.samples, test=test
        )
    assert len(table) == 600
    assert 0 < table["p_value"].iloc[0] <= 1


@pytest.mark.parametrize("test", TESTS)
@pytest.mark.parametrize("n_genes", [2, 3, 10])
def test_a_handful_of_genes(data, test, n_genes):
    few = data.select(genes=np.argsort(data.to_numpy().sum(axis=1))[-n_genes:])
    assert fx.de.edger(few, "~ group", test=test).test(GROUPS)["p_value"].between(0, 1).all()


def test_a_covariate_on_a_huge_scale(data):
    samples = data.samples.assign(reads=5e7 + 1e6 * data.samples["x1"])
    fit = partial(fx.de.edger, fx.Dataset(data, samples))
    large, small = fit("~ group + reads").test("reads"), fit("~ group + x1").test("x1")
    assert_agrees(large["stat"], small["stat"], 1e-3)
    assert_agrees(large[["log2fc", "se"]] * 1e6, small[["log2fc", "se"]], 1e-3)


def test_the_coding_of_the_design_does_not_matter(data):
    fit = fx.de.edger(data, "~ 0 + group + x1")
    expected = fx.de.edger(data, "~ group + x1")
    assert_agrees(fit.test(GROUPS)["stat"], expected.test(GROUPS)["stat"], 1e-3)
    assert_agrees(expected.coefficients.iloc[:, 1], expected.test(GROUPS)["log2fc"], 1e-12)
    assert (fit.test(np.eye(3))["p_value"].dropna() < 1e-6).all()


@pytest.mark.parametrize("test", TESTS)
def test_standard_errors_give_intervals_that_cover(test):
    data = fx.simulate.counts(2000, 20, seed=1)
    table = fx.de.confidence_intervals(fx.de.edger(data, "~ group", test=test).test(GROUPS))
    unchanged = table[~data.genes["is_de"]].dropna()
    assert 0.93 < ((unchanged["ci_low"] < 0) & (unchanged["ci_high"] > 0)).mean() < 0.97
    assert (table["log2fc"] / table["se"]).corr(table["stat"]) > 0.99


@quietly
def test_genes_of_other_tissues_are_left_out_and_families_work():
    data = fx.simulate.counts(400, 30, seed=2)
    samples = pd.DataFrame({"tissue": list("abc") * 10}, data.samples.index)
    counts = data.to_frame()
    counts.iloc[:50] = np.where(samples["tissue"] == "c", 300, 0)
    for method in (fx.de.deseq2, partial(fx.de.edger, test="exact"), fx.de.edger):
        fit = method(fx.Dataset(counts, samples), "~ tissue")
        tables = dict(fit.pairwise("tissue"))
        pd.testing.assert_frame_equal(tables["c", "a"], fit.test(("tissue", "c", "a")))
    assert (tables["b", "a"]["status"].iloc[:50] == "low_in_comparison").all()
    assert tables["b", "a"]["p_adj"].iloc[:50].isna().all()
    assert (dict(fit.against_rest("tissue"))["c"]["p_adj"].iloc[:50] < 1e-6).all()
    with pytest.raises(InputError, match="two groups"):
        fx.de.edger(fx.Dataset(counts, samples), "~ tissue", test="exact").test("tissue")


def test_one_wild_count_is_reported_as_edger_reports_it(data, counts):
    counts.iloc[0] = 100
    counts.loc[counts.index[0], data.samples["group"].eq("treated").idxmax()] = 1e6
    table = table_of(counts, data.samples)
    assert table.attrs["method"] == "edger"
    assert table["log2fc"].iloc[0] > 9


@quietly
def test_heavy_tails_mislead_edger_but_no_method_is_swapped():
    rng = np.random.default_rng(0)
    counts = rng.negative_binomial(10, 10 / (10 + rng.lognormal(5, 1, (600, 1))), (600, 120))
    counts *= np.where(rng.random(counts.shape) < 0.01, 30, 1)
    groups = np.repeat(["control", "treated"], [90, 30])
    data = fx.Dataset(counts, pd.DataFrame({"group": groups, "x": rng.normal(size=120)}))
    found = {}
    for method in (fx.de.edger, fx.de.voom):
        table = method(data, "~ group + x").test(GROUPS)
        found[table.attrs["method"]] = (table["p_adj"] < 0.05).sum()
    assert found["edger"] > 50 > 2 > found["voom"]


def test_the_poisson_model_and_its_diagnostic(data):
    rng = np.random.default_rng(0)
    poisson = fx.Dataset(rng.poisson(rng.uniform(30, 900, (2000, 1)), (2000, 12)), data.samples)
    fit = fx.de.edger(poisson, "~ group", test="lrt", dispersion="poisson")
    for table in (fit.test(GROUPS), fit.overdispersion()):
        assert stats.kstest(table["p_value"], "uniform").pvalue > 0.001
    assert fx.de.edger(poisson, "~ group").dispersions["dispersion"].max() < 1e-3
    with pytest.warns(FastexprWarning, match="vary more than the Poisson"):
        fx.de.edger(data, "~ group", test="lrt", dispersion="poisson")


@quietly
def test_the_exact_poisson_test_is_binomial():
    counts = np.array([[3, 9, 4, 10], [97, 91, 96, 90], [0, 5, 0, 5], [50, 45, 50, 45]])
    samples = pd.DataFrame({"group": ["control", "treated"] * 2})
    options = {"test": "exact", "dispersion": 0, "filter": False, "normalize": "none"}
    expected = [stats.binomtest(row[::2].sum(), row.sum()).pvalue for row in counts]
    assert np.allclose(table_of(counts, samples, **options)["p_value"], expected, rtol=1e-4)


@quietly
@pytest.mark.parametrize("method", COUNT_METHODS)
def test_offsets_are_relative_and_follow_their_samples(data, offsets, method):
    samples = data.samples.assign(x1=data.samples["x1"].mask(np.arange(12) == 2))
    shifted = offsets.to_numpy() + np.arange(600)[:, None] / 100
    fit = method(fx.Dataset(data, samples), "~ group + x1", offsets=shifted, drop_missing=True)
    rest = data.select(samples=np.arange(12) != 2)
    expected = method(rest, "~ group + x1", offsets=offsets.iloc[::-1, ::-1])
    assert_agrees(fit.test(GROUPS)["stat"], expected.test(GROUPS)["stat"], 1e-6)


@pytest.mark.parametrize("method", [*COUNT_METHODS, fx.de.vst])
def test_bad_offsets(data, counts, offsets, method):
    gap = offsets.copy()
    gap.loc[counts.sum(axis=1).idxmax(), "sample05"] = np.nan
    cases = {"sample05": gap, "logarithms": np.exp(offsets), "sample01": offsets.iloc[:, 1:]}
    for message, bad in cases.items():
        with pytest.raises(InputError, match=message):
            method(data, "~ group", offsets=bad)
    with pytest.warns(FastexprWarning, match="do not follow the library sizes"):
        method(data, "~ group", offsets=offsets - offsets.mean())


def test_offsets_exclude_size_factors(data, offsets):
    with pytest.raises(InputError, match="offsets or size_factors"):
        fx.de.deseq2(data, "~ group", offsets=offsets, size_factors=np.ones(12))


@pytest.mark.parametrize(
    ("test", "design"), [("ql", "~ group + x1"), ("lrt", "~ group + x1"), ("exact", "~ group")]
)
def test_threads_budget_store_and_order(data, offsets, tmp_path, test, design):
    def table(data, offsets):
        return fx.de.edger(data, design, test=test, offsets=offsets).test(GROUPS).sort_index()

    with fx.configure(threads=1):
        expected = table(data, offsets)
    rng = np.random.default_rng(0)
    data.select(rng.permutation(600), rng.permutation(12)).write(tmp_path / "data.zarr")
    fx.Dataset(offsets).write(tmp_path / "offsets.zarr")
    with fx.configure(threads=3, memory="1MiB"):
        ours = table(fx.read(tmp_path / "data.zarr"), fx.read(tmp_path / "offsets.zarr"))
    pd.testing.assert_frame_equal(ours, expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("trend", ["parametric", "local"])
def test_the_transform_out_of_core(data, tmp_path, trend):
    data.write(tmp_path / "data.zarr")
    with fx.configure(threads=3, memory="1MiB"):
        fx.de.vst(fx.read(tmp_path / "data.zarr"), trend=trend, store=tmp_path / "vst.zarr")
    stored = fx.read(tmp_path / "vst.zarr")
    assert stored.scale == "log2"
    assert_agrees(stored.to_numpy(), fx.de.vst(data, trend=trend).to_numpy(), 1e-9)


def test_memory_follows_the_budget():
    data = fx.simulate.counts(4000, 500, covariates=1)
    fx.de.edger(data.select(genes=slice(200)), "~ group + x1").test(GROUPS)
    with fx.configure(threads=2, memory="4MiB"):
        assert_peak_below(4 * 2**20, lambda: fx.de.edger(data, "~ group + x1").test(GROUPS))


def test_the_command_line(data, offsets, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data.write("counts.zarr")
    offsets.to_csv("offsets.csv")
    command = "de counts.zarr --design ~group --term group -o out.csv --method edger --test lrt"
    result = CliRunner().invoke(main, f"{command} --dispersion 0.1 --offsets offsets.csv")
    assert "likelihood ratio" in result.stderr
    fit = fx.de.edger(data, "~ group", test="lrt", dispersion=0.1, offsets=offsets)
    assert_agrees(pd.read_csv("out.csv")["stat"], fit.test("group")["stat"], 1e-9)


@pytest.mark.parametrize(
    ("method", "option"),
    [(m, o) for m in ("voom", "edger") for o in ("filter", "robust", "drop_missing")]
    + [("deseq2", "filter_outliers"), ("deseq2", "replace_outliers"), ("vst", "round_counts")],
)
@pytest.mark.parametrize("value", ["no", np.ones(3, bool)])
def test_a_flag_is_true_or_false(data, method, option, value):
    with pytest.raises(fx.InputError, match=f"{option} must be True or False"):
        getattr(fx.de, method)(data, "~ group", **{option: value})


@pytest.mark.parametrize("method", ["voom", "edger", "deseq2", "vst"])
def test_unlogged_factors_and_vectors_are_not_offsets(data, offsets, method):
    factors = np.exp(offsets.sub(offsets.mean(axis=1), axis=0))
    with pytest.raises(fx.InputError, match="geometric mean of 1"):
        getattr(fx.de, method)(data, "~ group", offsets=factors.round(4))
    with pytest.raises(fx.InputError, match="one value per sample"):
        getattr(fx.de, method)(data, "~ group", offsets=offsets.iloc[0])


def test_the_likelihood_ratio_is_exact_at_a_tiny_dispersion(data):
    from scipy.stats import nbinom

    counts = np.random.default_rng(0).poisson(50_000, (20, data.shape[1]))
    counts[-1] += counts.sum(axis=0).max() - counts.sum(axis=0)
    data, size = fx.Dataset(counts, data.samples), 1 / 9e-5
    fit = fx.de.edger(data, "~ group", test="lrt", dispersion=1 / size, normalize="none")

    def likelihood(y):
        return nbinom.logpmf(y, size, size / (size + y.mean(axis=1, keepdims=True))).sum(axis=1)

    treated = (data.samples["group"] == "treated").to_numpy()
    ratios = likelihood(counts[:, treated]) + likelihood(counts[:, ~treated]) - likelihood(counts)
    np.testing.assert_allclose(fit.test("group")["stat"], 2 * ratios, atol=1e-5)
