import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import fastexpr as fx
from fastexpr.plot import style
from tests.plot.drawing import assert_apart, dots, drawn, entries, notes


@pytest.fixture
def table():
    columns = {
        "mean": [5, 6, 7, 8, np.nan, 9],
        "log2fc": [2, -3, 0.1, 4, np.nan, 0.5],
        "p_value": [1e-4, 1e-6, 0.5, 0, np.nan, 1e-3],
        "p_adj": [1e-3, 1e-5, 0.5, 0, np.nan, 1e-2],
    }
    return pd.DataFrame(columns, ["up", "down", "flat", "zero", "untested", "slight"])


@pytest.fixture(scope="module")
def counts():
    return fx.simulate.counts(400, 6)


def test_volcano_colours_by_direction_and_keeps_a_p_value_of_zero_on_top(table):
    before = table.copy()
    ax = drawn(fx.plot.volcano, table, min_effect=1)
    assert_allclose(dots(ax, style.RED), [[2, 4], [4, 6.3]])
    assert_allclose(dots(ax, style.BLUE), [[-3, 6]])
    assert_allclose(dots(ax, style.GREY), [[0.1, np.log10(2)], [0.5, 3]])
    assert entries(ax)[:3] == ["Other (2)", "Down (1)", "Up (2)"]
    assert list(notes(ax)) == ["zero", "down", "up"]
    assert "p = 0" in ax.get_ylabel()
    pd.testing.assert_frame_equal(table, before)


def test_chosen_genes_are_named_by_their_symbols(table):
    options = {"label": ["flat", "up", "untested"], "names": pd.Series({"up": "TP53"})}
    assert notes(drawn(fx.plot.ma, table, **options)) == {"flat": (7, 0.1), "TP53": (5, 2)}


def test_names_do_not_overlap_however_crowded():
    rng = np.random.default_rng(0)
    columns = {"effect": rng.normal(0, 1, 500), "p_value": 0.0, "p_adj": 0.0}
    ax = drawn(fx.plot.volcano, pd.DataFrame(columns).rename("gene{}".format), label=40)
    shown = [note for note in ax.texts if note.get_visible()]
    assert len(shown) >= 8
    assert_apart(shown)


def test_an_infinite_effect_is_drawn_at_the_edge(table):
    table.loc["down", "log2fc"] = -np.inf
    assert_allclose(dots(drawn(fx.plot.volcano, table), style.BLUE), [[-4.2, 6]])


def test_ma_has_a_log_axis_only_for_means_that_are_not_logs(counts):
    voom, deseq2 = (fit(counts, "~ group").test("group") for fit in (fx.de.voom, fx.de.deseq2))
    deseq2.attrs = {}
    for table, scale in ((voom, "linear"), (deseq2, "log")):
        ax = drawn(fx.plot.ma, table)
        assert ax.get_xscale() == scale
        expected = table.dropna(subset="p_value")[["mean", "log2fc"]].to_numpy()
        assert sorted(map(tuple, dots(ax))) == sorted(map(tuple, expected))


def test_ma_colours_fold_changes_by_their_cut_off():
    data = fx.Dataset([[5, 5, 8, 8], [6, 6, 6.5, 6.5]], {"group": list("aabb")}, scale="log2")
    ax = drawn(fx.plot.ma, fx.stats.fold_change(data, ("group", "b", "a")))
    assert_allclose(dots(ax, style.RED), [[6.5, 3]])
    assert_allclose(dots(ax, style.GREY), [[6.25, 0.5]])
    assert ax.get_ylabel() == "log2 fold change"


@pytest.fixture
def mostly_silent():
    values = np.zeros((2, 80))
    values[0, :18], values[1, -18:] = np.arange(1, 19), np.arange(1, 19)
    return fx.Dataset(values, {"group": np.repeat(["a", "b"], 40)}, scale="log2")


@pytest.mark.parametrize("test", [fx.stats.one_way_anova, fx.stats.kruskal_wallis])
def test_a_test_without_a_direction_calls_no_gene_up(mostly_silent, test):
    ax = drawn(fx.plot.volcano, test(mostly_silent, "group"))
    assert entries(ax)[:2] == ["Other (0)", "Differs (2)"]
    assert (ax.get_xlabel(), ax.get_xlim()[0]) == ("Share of variance explained", 0)


def test_ranks_give_the_direction_where_medians_are_equal(mostly_silent):
    ax = drawn(fx.plot.volcano, fx.stats.wilcoxon(mostly_silent, ("group", "b", "a")))
    assert entries(ax)[:3] == ["Other (0)", "Down (1)", "Up (1)"]


@pytest.mark.parametrize("form", [np.ravel, fx.Dataset])
def test_histogram_counts_every_p_value_once(form):
    values = np.random.default_rng(0).random((50, 8))
    values[0, :3] = 0, 1, np.nan
    ax = drawn(fx.plot.p_values, form(values), bins=10)
    expected = np.histogram(values[~np.isnan(values)], 10, (0, 1))[0]
    assert [bar.get_height() for bar in ax.patches] == expected.tolist()


def test_qq_pairs_each_rank_with_its_uniform_quantile_and_band():
    ax = drawn(fx.plot.qq, [0.5, np.nan, 0.001, 0.9, 0.1])
    assert_allclose(10 ** -dots(ax), [[1 / 8, 0.001], [3 / 8, 0.1], [5 / 8, 0.5], [7 / 8, 0.9]])
    band = ax.collections[0].get_paths()[0].vertices
    assert band[:, 1].max() == pytest.approx(-np.log10(stats.beta.ppf(0.025, 1, 4)))


@pytest.mark.parametrize("form", [np.ravel, fx.Dataset])
def test_qq_of_many_p_values_draws_few_points_on_the_same_curve(form):
    values = np.random.default_rng(0).random((2000, 100)) ** 2
    expected, observed = dots(drawn(fx.plot.qq, form(values))).T
    ranks = (10**-expected * values.size + 0.5).round().astype(int)
    assert len(ranks) < 3000
    assert ranks.min() <= 2
    assert_allclose(observed, -np.log10(np.sort(values, None)[ranks - 1]), 0.015, 0.001)


def test_tables_that_cannot_be_drawn_say_why(table):
    with pytest.raises(fx.InputError, match="Test two levels"):
        fx.plot.volcano(table.assign(log2fc=np.nan))
    with pytest.raises(fx.InputError, match="no column 'p_value'"):
        fx.plot.qq(table.drop(columns="p_value"))
    with pytest.raises(fx.InputError, match="no gene was tested"):
        fx.plot.p_values([np.nan])
    for values in ([0.5, 3.0], fx.Dataset([[0.5, -1.0]])):
        with pytest.raises(fx.InputError, match="not p-values"):
            fx.plot.p_values(values)


def test_mean_variance_of_limma_shows_the_pooled_sd():
    values = np.random.default_rng(0).normal(8, 1, (200, 6))
    fit = fx.de.limma(fx.Dataset(values, {"group": list("aaabbb")}), "~ group")
    ax = drawn(fx.plot.mean_variance, fit)
    variances = values.reshape(-1, 2, 3).var(axis=2, ddof=1).mean(axis=1)
    assert_allclose(dots(ax), np.column_stack([values.mean(axis=1), variances**0.25]))
    assert_allclose(ax.lines[0].get_ydata(), fit.prior.variance**0.25)


def test_mean_variance_of_voom_shows_the_points_that_its_trend_was_fitted_to(counts):
    fit = fx.de.voom(counts, "~ group", normalize="none")
    ax = drawn(fx.plot.mean_variance, fit)
    kept = counts.to_frame()[fit.mean_variance["sd"].notna()]
    sizes = kept.sum() + 1
    logs = np.log2((kept + 0.5) / sizes)
    variances = logs.T.groupby(counts.samples["group"], observed=True).var().mean()
    means = logs.mean(axis=1) + np.log2(sizes).mean()
    assert_allclose(dots(ax), np.column_stack([means, variances**0.25]))
    x, y = ax.lines[0].get_data()
    assert_allclose(y, np.interp(x, fit.trend.x, fit.trend.y))


@pytest.mark.parametrize(
    ("method", "options", "final", "trend"),
    [
        ("deseq2", {}, "final", "trend"),
        ("edger", {}, "quasi_final", "quasi_trend"),
        ("edger", {"test": "lrt"}, "tagwise", "trended"),
    ],
)
def test_dispersion_shows_the_shrunken_estimates_and_trend(counts, method, options, final, trend):
    fit = getattr(fx.de, method)(counts, "~ group", **options)
    ax, table = drawn(fx.plot.dispersion, fit), fit.dispersions.dropna()
    assert_allclose(dots(ax, style.BLUE), table[["mean", final]])
    assert_allclose(ax.lines[0].get_ydata(), table.sort_values("mean")[trend], 1e-6)
    with pytest.raises(fx.InputError, match=r"use fx\.plot\.dispersion"):
        fx.plot.mean_variance(fit)
