"""voom and limma beside the R package and its Python port."""

import numpy as np
import pytest

import fastexpr as fx
from benchmarks import peers
from benchmarks.cohorts import COMPARISON, R_JOBS, SHAPES, cohort
from tests.support import assert_agrees

GOALS = {"medium": 50, "small": 15, "cohort": 50, "wide": 20, "large": 50}
LARGE = (20_000, 1_000, 10)
SETUP = "suppressMessages(library(edgeR)); values <- as.matrix(values)"
TABLE = 'topTable(eBayes(fit), "grouptreated", number = Inf, sort.by = "none")'


def pylimma_t(values, design):
    from pylimma import e_bayes, lm_fit, top_table

    return top_table(e_bayes(lm_fit(values, design)), 1, 10**9, sort_by="none")["t"]


def pylimma_voom(counts, design):
    import pyedger
    import pylimma

    kept = counts[pyedger.filterByExpr(counts, design).to_numpy()]
    sizes = pyedger.calcNormFactors(kept.to_numpy()) * kept.sum().to_numpy()
    return pylimma_t(pylimma.voom(kept, design, lib_size=np.asarray(sizes)), design)


@pytest.mark.parametrize("shape", GOALS)
def test_voom(race, toy, shape):
    counts, samples, formula = cohort(*SHAPES.get(shape, LARGE), toy)
    ours = race.ours(lambda: fx.de.voom(fx.Dataset(counts, samples), formula).test(COMPARISON))
    package, setup, job = R_JOBS["voom"]
    # pylimma takes minutes on the larger shapes, so there it only stands in for R.
    if peers.installed("pylimma", "pyedger") and (shape == "small" or peers.missing_from_r(setup)):
        design = fx.design.make_design(samples, formula).matrix
        theirs = race.peer("pylimma", lambda: pylimma_voom(counts, design))
        assert_agrees(ours["stat"].dropna(), theirs, 1e-3)
    if not race.can_do_without(setup):
        job = job.format(formula=formula, term="grouptreated")
        theirs = race.r_peer(package, job, setup, values=counts, samples=samples)
        assert_agrees(ours["stat"].dropna(), theirs["t"], 1e-6)
    race.finish(GOALS[shape])


def test_limma(race, toy):
    counts, samples, formula = cohort(*LARGE, toy)
    values = np.log2(counts + 0.5)
    ours = race.ours(lambda: fx.de.limma(fx.Dataset(values, samples), formula).test(COMPARISON))
    if peers.installed("pylimma"):
        design = fx.design.make_design(samples, formula).matrix
        assert_agrees(ours["stat"], race.peer("pylimma", lambda: pylimma_t(values, design)), 1e-6)
    if not race.can_do_without(SETUP):
        job = f"fit <- lmFit(values, model.matrix({formula}, samples)); {TABLE}"
        theirs = race.r_peer("limma", job, SETUP, values=values, samples=samples)
        assert_agrees(ours["stat"], theirs["t"], 1e-8)
    race.finish(25)


@pytest.mark.long
def test_voom_with_donors(race, toy):
    counts, samples, formula = cohort(2_000, 500, 4, toy)
    donor = np.arange(len(samples)) // 5
    effects = np.random.default_rng(0).lognormal(0, 0.3, (len(counts), donor[-1] + 1))
    counts, samples = (counts * effects[:, donor]).round(), samples.assign(donor=donor)

    def fit():
        return fx.de.voom(fx.Dataset(counts, samples), formula, block="donor").test(COMPARISON)

    ours = race.ours(fit)
    job = f"""
        design <- model.matrix({formula}, samples)
        y <- DGEList(values)
        y <- calcNormFactors(y[filterByExpr(y, design), , keep.lib.sizes = FALSE])
        v <- voom(y, design, adaptive.span = TRUE)
        rho <- duplicateCorrelation(v, design, block = samples$donor)$consensus
        v <- voom(y, design, adaptive.span = TRUE, block = samples$donor, correlation = rho)
        rho <- duplicateCorrelation(v, design, block = samples$donor)$consensus
        fit <- lmFit(v, design, block = samples$donor, correlation = rho)
        {TABLE}"""
    theirs = race.r_peer("limma", job, SETUP, values=counts, samples=samples)
    assert_agrees(ours["stat"].dropna(), theirs["t"], 1e-3)
    race.finish(200)
