"""Row-wise tests beside genefilter, SciPy, illico and multtest."""

import os
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fastexpr as fx
from benchmarks import peers
from benchmarks.cohorts import COMPARISON
from tests.support import assert_agrees

SHAPES = {"standard": (20_000, 1_000), "few_samples": (20_000, 12), "many_samples": (1_200, 17_000)}
PERMUTATIONS = 1000


def expression(shape, toy, treated_share=0.5):
    """Log values and their sample table. A tenth of the genes differ between the groups."""
    n_genes, n_samples = (300, min(SHAPES[shape][1], 40)) if toy else SHAPES[shape]
    rng = np.random.default_rng(n_samples)
    treated = rng.permutation(n_samples) < treated_share * n_samples
    values = rng.normal(rng.normal(7, 2, (n_genes, 1)), 0.5, (n_genes, n_samples))
    values[::10] += 2 / np.sqrt(n_samples) * treated
    frame = pd.DataFrame(values).add_prefix("sample").add_prefix("gene", axis=0)
    return frame, pd.DataFrame({"group": np.where(treated, "treated", "control")}, frame.columns)


@pytest.mark.parametrize("shape", SHAPES)
def test_t_test(race, toy, shape):
    values, samples = expression(shape, toy)
    ours = race.ours(
        lambda: fx.stats.t_test(fx.Dataset(values, samples), COMPARISON, equal_variance=True)
    )
    job = """
        table <- rowttests(values, samples$group)
        cbind(table, bh = p.adjust(table$p.value, "BH"))"""
    setup = "suppressMessages(library(genefilter)); values <- as.matrix(values)"
    theirs = race.r_peer("genefilter", job, setup, values=values, samples=samples)
    assert_agrees(-ours["stat"], theirs["statistic"], 1e-9)
    assert_agrees(ours["p_adj"], theirs["bh"], 1e-9)
    race.finish(4)


@pytest.mark.parametrize("shape", SHAPES)
def test_wilcoxon(race, toy, shape):
    values, samples = expression(shape, toy)
    ours = race.ours(lambda: fx.stats.wilcoxon(fx.Dataset(values, samples), COMPARISON))

    def scipy_table():
        matrix, treated = values.to_numpy(), (samples["group"] == "treated").to_numpy()
        stat, p_values = stats.mannwhitneyu(matrix[:, treated], matrix[:, ~treated], axis=1)
        adjusted = stats.false_discovery_control(p_values)
        return pd.DataFrame({"stat": stat, "p_value": p_values, "p_adj": adjusted}, values.index)

    theirs = race.peer("SciPy", scipy_table)
    assert_agrees(ours[theirs.columns], theirs, 1e-9)
    # illico has no exact test, which is the job when samples are few.
    if peers.installed("illico") and shape != "few_samples":
        from anndata import AnnData
        from illico import asymptotic_wilcoxon

        cells = AnnData(np.ascontiguousarray(values.T), samples, values[[]])
        job = partial(asymptotic_wilcoxon, cells, True, "group", "control", os.cpu_count())
        assert_agrees(ours["stat"], race.peer("illico", job).loc["treated", "statistic"], 0)
    race.finish(10)


@pytest.mark.parametrize("shape", SHAPES)
def test_max_t(race, toy, shape):
    # Unequal groups are our slower case: Welch's statistic then needs sums of squares too.
    values, samples = expression(shape, toy, treated_share=0.4)
    ours = race.ours(
        lambda: fx.stats.permutation_test(
            fx.Dataset(values, samples), COMPARISON, permutations=PERMUTATIONS
        )
    )
    job = f"""
        treated <- as.integer(samples$group == "treated")
        capture.output(table <- mt.maxT(values, treated, B = {PERMUTATIONS}))
        table[order(table$index), ]"""
    setup = "suppressMessages(library(multtest)); values <- as.matrix(values)"
    theirs = race.r_peer("multtest", job, setup, values=values, samples=samples)
    assert_agrees(ours["stat"], theirs["teststat"], 1e-9)
    # Five standard errors of the difference between two estimates of a probability of a half.
    tolerance = 1e-9 if ours.attrs["exact"] else 5 * np.sqrt(0.5 / PERMUTATIONS)
    assert_agrees(ours[["p_value", "p_adj"]], theirs[["rawp", "adjp"]], tolerance)
    race.finish(30)
