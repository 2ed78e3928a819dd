"""DESeq2 beside the R package and PyDESeq2."""

import os

import numpy as np
import pytest

import fastexpr as fx
from benchmarks import peers
from benchmarks.cohorts import COMPARISON, SHAPES, cohort
from tests.support import relative_error

pytestmark = pytest.mark.filterwarnings("ignore")

GOALS = {"small": 20, "medium": 40, "cohort": 20, "wide": 10}
SETUP = "suppressMessages(library(DESeq2)); counts <- as.matrix(counts)"


def pydeseq2(counts, samples, formula, n_cpus):
    from pydeseq2.dds import DeseqDataSet
    from pydeseq2.default_inference import DefaultInference
    from pydeseq2.ds import DeseqStats

    options = {"inference": DefaultInference(n_cpus=n_cpus), "quiet": True}
    fit = DeseqDataSet(counts=counts.T, metadata=samples, design=formula, **options)
    fit.deseq2()
    test = DeseqStats(fit, contrast=list(COMPARISON), alpha=0.05, **options)
    test.summary()
    return test.results_df


@pytest.mark.parametrize("shape", SHAPES)
def test_deseq2(race, toy, shape):
    counts, samples, formula = cohort(*SHAPES[shape], toy)
    ours = race.ours(lambda: fx.de.deseq2(fx.Dataset(counts, samples), formula).test(COMPARISON))
    cores = 1 if toy else os.cpu_count()
    if peers.installed("pydeseq2"):
        theirs = race.peer("PyDESeq2", lambda: pydeseq2(counts, samples, formula, cores))
        assert np.median(relative_error(ours["stat"], theirs["stat"])) <= 0.01
    if race.can_do_without(SETUP):
        return race.finish(GOALS[shape])
    # Forking does not pay on a small study, so there R runs both ways.
    for workers in sorted({1, cores} if shape == "small" else {cores}):
        name = "DESeq2" if workers == 1 else "DESeq2, forked"
        job = f"""
            fit <- DESeq(
              DESeqDataSetFromMatrix(counts, samples, {formula}), quiet = TRUE,
              parallel = {workers} > 1, BPPARAM = BiocParallel::MulticoreParam({workers}))
            results(fit, contrast = c{COMPARISON}, alpha = 0.05)"""
        theirs = race.r_peer(name, job, SETUP, counts=counts, samples=samples)
        assert np.quantile(relative_error(ours["stat"], theirs["stat"]), 0.99) <= 1e-3
        called = theirs["padj"].to_numpy() < 0.05
        assert np.sum((ours["p_adj"] < 0.05) != called) <= 0.005 * called.sum()
    race.finish(GOALS[shape])
