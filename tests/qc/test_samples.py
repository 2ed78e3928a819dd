import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp, rankdata

import fastexpr as fx
from fastexpr_kernels.sample_checks import hoeffding
from tests.qc import definitions


def arrays(n_genes=400, sizes=(7, 9), seed=0):
    """Log values of groups that differ strongly."""
    rng = np.random.default_rng(seed)
    codes = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    levels = rng.normal(8, 2, (n_genes, 1)) + rng.normal(0, 1, (n_genes, len(sizes)))
    values = levels[:, codes] + rng.normal(0, 0.2, (n_genes, len(codes)))
    return values, {"tissue": [f"t{code}" for code in codes]}


@pytest.mark.parametrize("decimals", [0, 1, 12])
def test_hoeffding_follows_its_definition_with_and_without_ties(decimals):
    rng = np.random.default_rng(decimals)
    x = rng.normal(size=150).round(decimals)
    y = (x**2 + rng.normal(size=150)).round(decimals)
    ours = hoeffding(rankdata(x), rankdata(y), 150)
    assert ours == pytest.approx(definitions.hoeffding(x, y), abs=1e-12)


def test_hoeffding_is_one_for_a_monotone_relation():
    ranks = np.arange(1.0, 51)
    assert hoeffding(ranks, ranks, 50) == pytest.approx(1)
    assert hoeffding(ranks, ranks[::-1].copy(), 50) == pytest.approx(1)


@pytest.mark.parametrize("decimals", [1, 12])
def test_statistics_follow_their_definitions_within_each_group(decimals):
    values, samples = arrays(sizes=(3, 8, 101))
    values = values.round(decimals)
    table = fx.qc.outlier_samples(fx.Dataset(values, samples), "tissue")
    described = [values.mean(0), values.std(0), *np.quantile(values, [0.05, 0.25, 0.5], axis=0)]
    np.testing.assert_allclose(table[["mean", "sd", "p5", "q1", "median"]].T, described)
    for name in set(samples["tissue"]):
        members = np.array(samples["tissue"]) == name
        part, ours = values[:, members], table[members]
        np.testing.assert_allclose(ours["distance"], definitions.mean_distances(part))
        np.testing.assert_allclose(ours["correlation"], definitions.mean_correlations(part))
        usual = np.median(part, axis=1)
        expected = [definitions.hoeffding(x + usual, x - usual) for x in part.T[:3]]
        np.testing.assert_allclose(ours["ma"][:3], expected, atol=1e-4)


def test_distribution_is_the_kolmogorov_smirnov_distance():
    rng = np.random.default_rng(0)
    usual, odd = rng.normal(8, 2, 3000), rng.normal(8.5, 3, 3000)
    values = np.column_stack([odd, *(rng.permutation(usual) for _ in range(4))])
    expected = [ks_2samp(odd, usual).statistic, 0, 0, 0, 0]
    np.testing.assert_allclose(fx.qc.outlier_samples(values)["distribution"], expected, atol=0.004)


def test_missing_values_are_skipped_and_many_are_flagged():
    values, _ = arrays(sizes=(6,))
    values[:200, 0], values[5, 1] = np.nan, -np.inf
    table = fx.qc.outlier_samples(values)
    values[5, 1] = np.nan
    differences = np.abs(values[:, [1]] - np.delete(values, 1, axis=1))
    expected = np.nanmean(np.delete(differences, 5, axis=0), axis=1).mean()
    assert table["distance"].iloc[1] == pytest.approx(expected)
    assert table["flags"].tolist() == ["detected", *[""] * 5]


@pytest.mark.parametrize(
    ("spoil", "flag"),
    [
        (lambda x, rng: x + rng.normal(0, 0.4, len(x)), "distance"),
        (lambda x, rng: x + 1.5, "distribution"),
        (lambda x, rng: 8 + 0.75 * (x - 8), "ma"),
    ],
)
def test_each_kind_of_fault_is_named(spoil, flag):
    values, samples = arrays(2000)
    values[:, 3] = spoil(values[:, 3], np.random.default_rng(1))
    result = fx.qc.check(fx.Dataset(values, samples), "tissue")
    assert result.flagged.index.tolist() == ["3"]
    assert flag in result.flagged["flags"].iloc[0]
    assert result.samples["rank"].iloc[3] == 1
    assert result.findings[0].endswith("within the groups of 'tissue': '3'.")


def test_a_small_tissue_is_not_a_failure():
    data = fx.Dataset(*arrays(sizes=(30, 3, 2, 1)))
    result = fx.qc.check(data, "tissue")
    assert result.flagged.empty
    assert result.samples["score"].isna().sum() == 3
    assert any(text.startswith("3 samples were not compared") for text in result.findings)
    assert len(fx.qc.check(data).flagged) == 6


def test_pairs_are_compared_with_everyone():
    data = fx.Dataset(*arrays(sizes=(2, 2, 2)))
    result = fx.qc.check(data, "tissue")
    assert result.samples["distance"].equals(fx.qc.outlier_samples(data)["distance"])
    assert "each sample was compared with all others" in result.findings[1]


def test_counts_are_normalised_as_by_log_cpm():
    data = fx.simulate.counts(800, 8)
    lengths = np.random.default_rng(0).uniform(500, 900, data.shape)
    for counts in (data, fx.Dataset(data, lengths=lengths)):
        ours = fx.qc.log_values(counts, "group").to_frame()
        assert 100 < len(ours) < 800
        expected = fx.normalize.log_cpm(counts, "tmm").to_frame().loc[ours.index]
        pd.testing.assert_frame_equal(ours, expected)
    assert fx.qc.summary(data)["detected"].tolist() == (data.to_frame() > 0).mean().tolist()


def test_failed_libraries_are_reported_and_never_refused_or_dropped():
    data = fx.simulate.counts(2000, 12)
    counts = data.to_frame().astype(np.int64)
    counts.iloc[:, 0] = 0
    counts.iloc[:, 1] = np.random.default_rng(0).binomial(counts.iloc[:, 1], 0.01)
    counts.iloc[:, 2] = 1 * (np.arange(2000) == 7)
    before = counts.copy()
    result = fx.qc.check(fx.Dataset(counts, data.samples), "group")
    assert result.samples.index.equals(counts.columns)
    assert result.samples["group"].tolist() == data.samples["group"].tolist()
    assert set(result.flagged.index) == set(counts.columns[:3])
    assert result.flagged["flags"].iloc[0] == "empty"
    assert result.flagged["flags"].iloc[1:].str.startswith("depth, detected").all()
    assert counts.equals(before)


@pytest.mark.parametrize("n_samples", [6, 12, 60, 400])
def test_clean_cohorts_raise_almost_no_flags(n_samples):
    flagged = total = 0
    for seed in range(max(2, 120 // n_samples)):
        data = fx.simulate.counts(1500, n_samples, de_fraction=seed % 2 / 10, seed=seed)
        flagged += len(fx.qc.check(data, "group").flagged)
        total += n_samples
    assert flagged <= total / 100


def test_the_answer_depends_on_neither_order_threads_nor_store(tmp_path):
    data = fx.simulate.counts(700, 30, covariates=1)
    expected = fx.qc.check(data, "group")
    rng = np.random.default_rng(0)
    with fx.configure(threads=2, memory="1MiB"):
        data.select(rng.permutation(700), rng.permutation(30)).write(tmp_path / "data.zarr")
        result = fx.qc.check(fx.read(tmp_path / "data.zarr"), "group")
    ours = result.samples.loc[data.samples.index]
    pd.testing.assert_frame_equal(ours, expected.samples, atol=1e-6)
    pd.testing.assert_frame_equal(result.replicates, expected.replicates)
    assert result.findings == expected.findings


@pytest.mark.parametrize(
    ("values", "group", "message"),
    [
        (np.arange(20.0).reshape(10, 2), None, "at least 3 with data"),
        (np.full((50, 4), 7.5), None, "Only 0 genes vary"),
        (fx.Dataset(np.eye(6), {"id": list("abcdef")}), "id", "makes no groups"),
        (fx.Dataset(np.eye(6), {"tissue": list("aaabbb")}), "tisue", "Did you mean 'tissue'"),
        (fx.Dataset(np.eye(6) - 2, scale="counts"), None, "not negative"),
    ],
)
def test_refusals(values, group, message):
    with pytest.raises(fx.InputError, match=message):
        fx.qc.check(values, group)


def test_a_small_panel_is_not_flagged_for_its_coarse_distribution():
    flags = [fx.qc.outlier_samples(arrays(12, (8,), seed)[0])["flags"] for seed in range(5)]
    assert not pd.concat(flags).str.contains("distribution").any()


def test_a_constant_sample_is_flagged_but_not_clustered():
    values, samples = arrays()
    values[:, 0] = 5
    result = fx.qc.check(fx.Dataset(values, samples), "tissue")
    assert result.flagged.index.tolist() == ["0"]
    assert result.representatives(100).tolist() == result.samples.index[1:].tolist()


def test_estimated_counts_are_scaled_and_the_guess_is_stated():
    counts = fx.simulate.counts(500, 6).to_frame() * 1.1
    with pytest.warns(fx.FastexprWarning, match="taken for estimated counts"):
        assert fx.qc.check(counts).normalisation == "TMM-scaled log2 CPM"
    assert fx.qc.check(fx.Dataset(counts, scale="linear")).normalisation == "log2(value + 1)"
