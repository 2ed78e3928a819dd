from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fastexpr as fx
from tests.support import assert_agrees, data_path

COMPARISON = ("group", "b", "a")


def by_definition(scores, member, weight=1, side=0):
    """The score of each row of ``member``, for descending scores, reading the sum between ties."""
    hits = member * np.abs(scores) ** weight
    steps = hits / hits.sum(-1, keepdims=True) - ~member / (~member).sum(-1, keepdims=True)
    sums = steps.cumsum(-1)[..., np.append(np.diff(scores) != 0, True)]
    peak, trough = sums.max(-1), sums.min(-1)
    return peak if side else np.where(peak + trough > 1e-11, peak, trough)


def example(n_genes=600, n_sets=30, decimals=12):
    rng = np.random.default_rng(0)
    scores = np.sort(rng.standard_t(4, n_genes).round(decimals))[::-1]
    ranking = pd.Series(scores, [f"g{i}" for i in range(n_genes)])
    sets = {f"s{i}": rng.choice(ranking.index, rng.integers(15, 60), False) for i in range(n_sets)}
    return ranking, sets | {"top": ranking.index[:90:4], "bottom": ranking.index[-90::3]}


@pytest.mark.parametrize(("weight", "decimals"), [(0, 12), (1, 12), (2, 12), (1, 1)])
def test_scores_follow_the_definition(weight, decimals):
    ranking, sets = example(decimals=decimals)
    table = fx.enrich.gsea(ranking, sets, weight=weight)
    member = np.array([ranking.index.isin(sets[name]) for name in table.index])
    assert_agrees(table["es"], by_definition(ranking.to_numpy(), member, weight), 1e-12)
    walk = fx.enrich.running_score(ranking, sets["s1"], weight=weight)
    assert walk["running"].iloc[walk.attrs["rank"] - 1] == pytest.approx(table.loc["s1", "es"])


def test_scores_and_leading_edges_equal_gseapy():
    gseapy = pytest.importorskip("gseapy")
    ranking, sets = example()
    lists = {name: list(genes) for name, genes in sets.items()}
    theirs = gseapy.prerank(ranking, lists, permutation_num=10, threads=1).res2d.set_index("Term")
    ours = fx.enrich.gsea(ranking, sets).loc[theirs.index]
    assert_agrees(ours["es"], theirs["ES"], 1e-12)
    assert ours["leading_edge"].tolist() == theirs["Lead_genes"].tolist()


@pytest.mark.parametrize(
    ("weight", "decimals", "alternative"),
    [(1, 9, "two-sided"), (0, 9, "two-sided"), (1, 0, "two-sided"), (1, 9, "greater")],
)
def test_tails_equal_exact_enumeration(weight, decimals, alternative):
    scores = np.sort(np.random.default_rng(1).normal(0.3, 2, 30).round(decimals) + 0.25)[::-1]
    member = np.zeros((142_506, 30), bool)
    np.put_along_axis(member, np.array(list(combinations(range(30), 5))), True, axis=1)
    null = by_definition(scores, member, weight, alternative == "greater")
    places = [-1, -8, -60, -400] + [0, 10, 200] * (alternative == "two-sided")
    chosen = np.argsort(null)[places]
    sets = {str(i): np.flatnonzero(member[i]) for i in chosen}
    exact = []
    for es in null[chosen]:
        alike = null if alternative == "greater" else np.abs(null[(null > 0) == (es > 0)])
        exact.append(np.mean(alike >= abs(es) - 1e-11))
    options = {"weight": weight, "alternative": alternative}
    runs = [fx.enrich.gsea(pd.Series(scores), sets, seed=seed, **options) for seed in range(20)]
    errors = np.log2([run.loc[list(sets), "p_value"] / exact for run in runs])
    claimed = np.mean([run.loc[list(sets), "log2_error"] for run in runs], axis=0)
    assert (np.abs(errors.mean(axis=0)) < 4 * claimed / np.sqrt(len(runs))).all()
    assert (errors.std(axis=0) < 1.5 * claimed).all()


def test_the_error_is_honest_when_a_few_genes_outweigh_the_rest():
    """Only a set with both of the heavy genes can reach this score."""
    scores = pd.Series([1e4, 1e4, *np.tile([1.0, -1.0], 2499)])
    sets = {"set": [0, 1, *range(3, 79, 2)]}
    options = {"alternative": "greater", "permutations": 10}
    runs = pd.concat(fx.enrich.gsea(scores, sets, seed=seed, **options) for seed in range(12))
    errors = np.log2(runs["p_value"] / (40 * 39 / (5000 * 4999)))
    assert runs["log2_error"].mean() < 0.7
    assert np.sqrt(np.mean(errors**2)) < 1.5 * runs["log2_error"].mean()


def log_smirnov_tail(n_genes, size, target):
    """The exact one-sided tail, by counting the lattice paths that stay below the target."""
    misses = np.arange(n_genes - size + 1)
    below, above = np.ones(len(misses)), np.zeros(len(misses))
    for hits in range(1, size + 1):
        crossed = hits / size - misses / misses[-1] >= target - 1e-11
        below, above = np.cumsum(below * ~crossed), np.cumsum(above + below * crossed)
    return np.log2(above[-1] / (above[-1] + below[-1]))


def test_far_tails_equal_the_exact_smirnov_tail():
    ranking, sets = pd.Series(-np.arange(3000.0)), {"set": range(0, 1600, 20)}
    options = {"weight": 0, "alternative": "greater", "permutations": 10}
    runs = pd.concat(fx.enrich.gsea(ranking, sets, seed=seed, **options) for seed in range(8))
    errors = np.log2(runs["p_value"]) - log_smirnov_tail(3000, 80, runs["es"].iloc[0])
    assert runs["p_value"].max() < 1e-12
    assert np.sqrt(np.mean(errors**2)) < 1.6 * runs["log2_error"].mean()


@pytest.mark.parametrize(
    ("top", "size", "overlap"), [(1000, 100, 55), (40, 20, 12), (2000, 15, 15)]
)
def test_far_tails_equal_the_hypergeometric(top, size, overlap):
    """With two levels of score and no weights, the peak only counts the members in the upper."""
    ranking = pd.Series(np.arange(10_000) < top, dtype=float)
    sets = {"set": [*range(overlap), *range(top, top + size - overlap)]}
    options = {"weight": 0, "alternative": "greater"}
    runs = pd.concat(fx.enrich.gsea(ranking, sets, seed=seed, **options) for seed in range(8))
    error = np.log2(runs["p_value"] / stats.hypergeom.sf(overlap - 1, 10_000, top, size))
    assert abs(error.mean()) < 1.5 * runs["log2_error"].mean()


def test_random_sets_give_uniform_p_values():
    ranking, sets = example(3000, 2000)
    table = fx.enrich.gsea(ranking, sets, permutations=10_000).drop(["top", "bottom"])
    assert stats.kstest(table["p_value"], "uniform").pvalue > 0.01
    assert table["nes"].abs().mean() == pytest.approx(1, abs=0.02)


def test_p_values_are_never_zero():
    ranking, _ = example(2000)
    sets = {"top": ranking.index[:40]}
    assert fx.enrich.gsea(ranking, sets)["p_value"].tolist() == [1e-50]
    assert 0 < fx.enrich.gsea(ranking, sets, eps=0)["p_value"].iloc[0] < 1e-70


def test_rankings_without_an_order_are_refused():
    ranking, sets = example()
    with pytest.raises(fx.InputError, match="no ranking"):
        fx.enrich.gsea(ranking * 0 + 1, sets)
    with pytest.raises(fx.InputError, match="'g0' is infinite"):
        fx.enrich.gsea(ranking.mask(ranking.index == "g0", np.inf), sets)


def test_ties_order_threads_and_other_sets_do_not_matter():
    ranking, sets = example(decimals=0)
    sets["zeros"] = ranking.index[ranking == 0][:20]
    expected = fx.enrich.gsea(ranking, sets)
    with fx.configure(threads=1):
        table = fx.enrich.gsea(ranking.sample(frac=1, random_state=0), dict(reversed(sets.items())))
    pd.testing.assert_frame_equal(table, expected, check_exact=True)
    alone = fx.enrich.gsea(ranking, {name: sets[name] for name in ("top", "s3")})
    assert alone["p_value"].equals(expected.loc[alone.index, "p_value"])


def cohort(n_each=4):
    rng = np.random.default_rng(2)
    values = pd.DataFrame(rng.normal(rng.normal(2, 2, (150, 1)), 1, (150, 2 * n_each)))
    values.iloc[:15, n_each:] += 2
    samples = {
        "group": ["a"] * n_each + ["b"] * n_each,
        "donor": [f"d{i}" for i in range(n_each)] * 2,
    }
    sets = {"raised": [str(i) for i in range(15)], "plain": [str(i) for i in range(40, 70)]}
    return fx.Dataset(values.to_numpy(), pd.DataFrame(samples), scale="log2"), sets


def test_every_kind_of_table_is_ranked_sensibly():
    data, sets = cohort(8)
    fit = fx.de.limma(data, "~ group")
    signed = fit.test(("group", "a", "b"))
    squared = signed.assign(stat=signed["stat"] ** 2)
    expected = fx.enrich.gsea(signed["stat"], sets)["es"]
    assert_agrees(fx.enrich.gsea(squared, sets)["es"], expected, 1e-12)
    for table in (fx.stats.wilcoxon(data, ("group", "a", "b")), fx.de.treat(signed, 0.5)):
        assert fx.enrich.gsea(table, sets).loc["raised", "es"] < -0.8
    for table in (squared.assign(log2fc=np.nan), fx.stats.kruskal_wallis(data, "group")):
        found = fx.enrich.gsea(table, sets)
        assert found.attrs["alternative"] == "greater"
        assert found.loc["raised", "p_value"] < 1e-6 < 0.1 < found.loc["plain", "p_value"]


@pytest.mark.parametrize("metric", ["signal_to_noise", "t"])
def test_shuffled_labels_equal_enumeration(metric):
    data, sets = cohort()
    values, null = data.to_numpy(), []
    for chosen in reversed(list(combinations(range(8), 4))):
        groups = values[:, chosen], np.delete(values, chosen, axis=1)
        noise = sum(np.maximum(g.std(1, ddof=1), 0.2 * np.abs(g.mean(1))) for g in groups)
        scores = (groups[0].mean(1) - groups[1].mean(1)) / noise
        scores = stats.ttest_ind(*groups, axis=1, equal_var=False)[0] if metric == "t" else scores
        order = np.argsort(-scores)
        member = np.array([data.genes.index[order].isin(genes) for genes in sets.values()])
        null.append(by_definition(scores[order], member))
    with pytest.warns(fx.FastexprWarning, match="only 70 ways"):
        table = fx.enrich.gsea(data, sets, COMPARISON, metric=metric).loc[list(sets)]
    null = np.array(null)
    alike = np.where((null > 0) == (null[0] > 0), np.abs(null), np.nan)
    assert_agrees(table["es"], null[0], 1e-9)
    assert_agrees(table["nes"], null[0] / np.nanmean(alike, axis=0), 1e-9)
    assert_agrees(table["p_value"], (alike >= alike[0]).sum(0) / np.isfinite(alike).sum(0), 1e-12)
    assert 0 < table.loc["raised", "fdr"] < 0.1 < table.loc["plain", "fdr"]


def test_shuffled_labels_equal_gseapy():
    gseapy = pytest.importorskip("gseapy")
    data, sets = cohort(8)
    frame = data.to_frame().add_prefix("g", axis=0).iloc[:, ::-1]
    named = {name: [f"g{gene}" for gene in genes] for name, genes in sets.items()}
    theirs = gseapy.gsea(frame, named, list("b" * 8 + "a" * 8), permutation_num=10, threads=1).res2d
    assert_agrees(
        fx.enrich.gsea(data, sets, COMPARISON).loc[theirs["Term"], "es"], theirs["ES"], 1e-9
    )


def test_shuffled_pairs_on_disk_and_in_any_order(tmp_path):
    data, sets = cohort(8)
    expected = fx.enrich.gsea(data, sets, COMPARISON, pairs="donor")
    ranked = fx.enrich.gsea(fx.stats.t_test(data, COMPARISON, pairs="donor"), sets)
    assert_agrees(expected["es"], ranked["es"], 1e-9)
    assert expected.attrs["permutations"] == 256
    data.select(genes=np.arange(150)[::-1]).write(tmp_path / "data.zarr")
    with fx.configure(threads=1):
        table = fx.enrich.gsea(fx.read(tmp_path / "data.zarr"), sets, COMPARISON, pairs="donor")
    pd.testing.assert_frame_equal(table, expected, rtol=1e-9)


def test_th1_agrees_with_fgsea():
    folder = data_path("genesets/fgsea_th1")
    files = folder / "naive.vs.th1.rnk", folder / "mouse.reactome.gmt.gz"
    ours = fx.enrich.gsea(*files, min_size=15, max_size=500).set_index("description")
    theirs = pd.read_csv(folder / "fgsea_res.tsv", sep="\t", index_col=0).rename(index=str)
    assert sorted(ours.index) == sorted(theirs.index)
    ours = ours.loc[theirs.index]
    assert_agrees(ours["es"], theirs["ES"], 1e-12)
    assert_agrees(ours["nes"], theirs["NES"], 0.05)
    errors = np.hypot(ours["log2_error"], 1 / np.log(2) / np.sqrt(theirs["nMoreExtreme"] + 1))
    z = np.log2(ours["p_value"] / theirs["pval"]) / errors
    # The stored p-values end where their permutations do.
    assert z.max() < 4
    assert z[theirs["nMoreExtreme"] > 5].abs().max() < 4
    assert z[theirs["nMoreExtreme"] > 5].std() < 1.3


def test_a_walk_lists_tied_genes_by_name():
    scores = {"e": 1, "z": 3, "b": -2, "d": 1, "c": 1, "a": -2, "m": 0}
    walk = fx.enrich.running_score(scores, ["z", "d"])
    assert walk.index.tolist() == list("zcdemab")
    # 3/4 after z; the tie adds 1/4 and takes 2/5, in three equal steps.
    np.testing.assert_allclose(walk["running"], [0.75, 0.7, 0.65, 0.6, 0.4, 0.2, 0], atol=1e-12)
