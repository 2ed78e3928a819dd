"""GSEA and over-representation beside GSEApy and pyfgsea, and camera beside limma."""

import os
import time
from functools import cache

import numpy as np
import pandas as pd
import pytest

import fastexpr as fx
from tests.support import assert_agrees

PERMUTATIONS, SAMPLE_SIZE, EPS = 1000, 101, 1e-50
SMALLEST, LARGEST = 15, 500
COMPARISON = ("group", "b", "a")

pytestmark = pytest.mark.filterwarnings("ignore")


@cache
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


def slow_peer(race, name, job):
    """Time a rival once: it takes so long that warming up is no part of its time."""
    start = time.perf_counter()
    answer = job()
    race.peers[name] = time.perf_counter() - start
    return answer


def prerank(ranking, sets, **options):
    gseapy = pytest.importorskip("gseapy")
    result = gseapy.prerank(
        ranking, sets, permutation_num=PERMUTATIONS, threads=os.cpu_count(), no_plot=True, **options
    )
    return result.res2d.set_index("Term")


@pytest.mark.long
def test_gsea_beside_permutations(race, toy):
    ranking, sets = study(toy)
    ours = our_gsea(race, ranking, sets)
    theirs = slow_peer(race, "GSEApy", lambda: prerank(ranking, sets)).loc[ours.index]
    assert_agrees(ours["es"], theirs["ES"], 1e-9)
    assert_agrees(ours["nes"], theirs["NES"], 0.15)
    assert_agrees(ours["p_value"], theirs["NOM p-val"], 0.2)
    race.finish(10)


@pytest.mark.long
@pytest.mark.parametrize("enriched_share", [0, 0.1])
def test_gsea_beside_multilevel(race, toy, enriched_share):
    pyfgsea = pytest.importorskip("pyfgsea")
    ranking, sets = study(toy, enriched_share)
    ours = our_gsea(race, ranking, sets)
    settings = {"sample_size": SAMPLE_SIZE, "eps": EPS}
    port = slow_peer(
        race,
        "pyfgsea",
        lambda: pyfgsea.run_gsea(ranking, sets, nperm_simple=PERMUTATIONS, **settings),
    )
    other = slow_peer(
        race, "GSEApy multilevel", lambda: prerank(ranking, sets, method="multilevel", **settings)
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


def expression(toy):
    """Log expression of the study's genes in two groups of twelve, and its sets."""
    ranking, sets = study(toy)
    values = np.random.default_rng(1).normal(8, 1, (len(ranking), 24))
    values[:, :12] += ranking.to_numpy()[:, None] / 5
    frame = pd.DataFrame(values, ranking.index).add_prefix("s")
    samples = pd.DataFrame({"group": np.repeat(["b", "a"], 12)}, frame.columns)
    return fx.Dataset(frame, samples, scale="log2"), sets


@pytest.mark.long
def test_gsea_by_shuffling_labels(race, toy):
    gseapy = pytest.importorskip("gseapy")
    data, sets = expression(toy)
    frame, labels = data.to_frame(), list(data.samples["group"])
    count = 20 if toy else PERMUTATIONS
    ours = race.ours(lambda: fx.enrich.gsea(data, sets, COMPARISON, permutations=count))
    options = {"permutation_num": count, "threads": os.cpu_count(), "no_plot": True}
    theirs = slow_peer(race, "GSEApy", lambda: gseapy.gsea(frame, sets, labels, **options).res2d)
    assert_agrees(ours.loc[theirs["Term"], "es"], theirs["ES"], 1e-8)
    race.finish()


@pytest.mark.parametrize("correlation", [0.01, "estimate"])
def test_camera(race, toy, correlation):
    data, sets = expression(toy)
    ours = race.ours(
        lambda: fx.enrich.camera(
            fx.de.limma(data, "~ group"), sets, COMPARISON, correlation=correlation
        )
    )
    theirs = race.r_peer(
        "limma",
        "camera(values, ids2indices(sets, rownames(values)), design, 2, inter.gene.cor = "
        f"{'NA' if correlation == 'estimate' else correlation})",
        "library(limma); values <- as.matrix(values); design <- model.matrix(~ group, samples);"
        "sets <- split(as.character(pairs$gene), pairs$set)",
        values=data.to_frame(),
        samples=data.samples,
        pairs=pd.Series(sets).explode().rename_axis("set").reset_index(name="gene"),
    )
    assert_agrees(np.log(ours["p_value"]), np.log(theirs.loc[ours.index, "PValue"]), 1e-8)
    race.finish()
