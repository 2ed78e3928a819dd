"""GSEA and over-representation beside GSEApy and pyfgsea, a Rust port of fgsea."""

import os

import numpy as np
import pandas as pd
import pytest

import fastexpr as fx
from tests.support import assert_agrees

PERMUTATIONS, SAMPLE_SIZE, EPS = 1000, 101, 1e-50
SMALLEST, LARGEST = 15, 500

pytestmark = pytest.mark.filterwarnings("ignore")


def study(toy, enriched_share=0.1):
    """Scores, and sets of log-uniform size of which some lean to one end, weakly or strongly."""
    n_genes, n_sets = (2000, 20) if toy else (15_000, 2500)
    rng = np.random.default_rng(0)
    genes = np.array([f"G{i}" for i in range(n_genes)], object)
    scores = 1.5 * rng.standard_t(5, n_genes)
    sizes = np.exp(rng.uniform(np.log(SMALLEST), np.log(60 if toy else LARGEST), n_sets))
    leans = rng.normal(0, 0.6, n_sets) * (rng.random(n_sets) < enriched_share)
    sets = {}
    for i, (size, lean) in enumerate(zip(sizes.astype(int), leans, strict=True)):
        keys = lean * scores.clip(-4, 4) / 2 + rng.gumbel(size=n_genes)
        sets[f"set{i}"] = genes[np.argpartition(-keys, size)[:size]].tolist()
    return pd.Series(scores, genes).sort_values(ascending=False), sets


def our_gsea(race, ranking, sets):
    settings = {"permutations": PERMUTATIONS, "sample_size": SAMPLE_SIZE, "eps": EPS}
    return race.ours(lambda: fx.enrich.gsea(ranking, sets, **settings))


def prerank(ranking, sets, **options):
    gseapy = pytest.importorskip("gseapy")
    result = gseapy.prerank(
        ranking, sets, permutation_num=PERMUTATIONS, threads=os.cpu_count(), no_plot=True, **options
    )
    return result.res2d.set_index("Term")


def test_gsea_beside_permutations(race, toy):
    ranking, sets = study(toy)
    ours = our_gsea(race, ranking, sets)
    theirs = race.peer("GSEApy", lambda: prerank(ranking, sets)).loc[ours.index]
    assert_agrees(ours["es"], theirs["ES"], 1e-9)
    assert_agrees(ours["nes"], theirs["NES"], 0.15)
    assert_agrees(ours["p_value"], theirs["NOM p-val"], 0.2)
    race.finish(10)


@pytest.mark.parametrize("enriched_share", [0, 0.1])
def test_gsea_beside_multilevel(race, toy, enriched_share):
    pyfgsea = pytest.importorskip("pyfgsea")
    ranking, sets = study(toy, enriched_share)
    ours = our_gsea(race, ranking, sets)
    settings = {"sample_size": SAMPLE_SIZE, "eps": EPS}
    port = race.peer(
        "pyfgsea", lambda: pyfgsea.run_gsea(ranking, sets, nperm_simple=PERMUTATIONS, **settings)
    )
    other = race.peer(
        "GSEApy multilevel", lambda: prerank(ranking, sets, method="multilevel", **settings)
    )
    allowed = 7 * ours["log2_error"].fillna(2) + 0.1
    for es, p_values in (
        port.set_index("Pathway").loc[ours.index, ["ES", "P-value"]].T.to_numpy(float),
        other.loc[ours.index, ["ES", "NOM p-val"]].T.to_numpy(float),
    ):
        assert_agrees(ours["es"], es, 1e-5)
        assert (np.abs(np.log2(ours["p_value"] / p_values.clip(EPS))) < allowed).all()
    race.finish(2)


def test_ora(race, toy):
    gseapy = pytest.importorskip("gseapy")
    ranking, sets = study(toy)
    universe = ranking.index.tolist()
    genes = universe[: len(universe) // 15]
    ours = race.ours(lambda: fx.enrich.ora(genes, sets, universe=universe))
    theirs = race.peer(
        "GSEApy", lambda: gseapy.enrich(genes, sets, background=universe, no_plot=True).results
    )
    assert_agrees(np.log(ours.loc[theirs["Term"], "p_value"]), np.log(theirs["P-value"]), 1e-8)
    race.finish(20)
