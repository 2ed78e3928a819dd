"""Deconvolution beside SciPy, quadprog and libsvm, and interaction tests beside statsmodels."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse, stats

import fastexpr as fx
from tests.deconvolution import cases
from tests.deconvolution.libsvm import with_libsvm
from tests.support import assert_agrees

#: Signature genes, cell types and samples.
SHAPES = {"standard": (547, 22, 5_000), "few": (547, 22, 500), "many": (1_296, 17, 17_000)}
SVR_SHAPES = {"standard": (547, 22, 64), "small": (170, 10, 400)}
#: Genes, cell types, samples, and whether they are sparse single cells.
REFERENCES = {"cells": (10_000, 12, 12_000, True), "pure samples": (20_000, 22, 1_100, False)}
QUADPROG = """
gram <- crossprod(signature); size <- max(gram); n <- ncol(gram)
inverse <- solve(chol(gram / size)); bounds <- cbind(1, diag(n)); limits <- c(1, rep(0, n))
t(apply(crossprod(signature, mixtures) / size, 2, function(d)
  solve.QP(inverse, d, bounds, limits, meq = 1, factorized = TRUE)$solution))
"""
#: Samples, genes, variants, pairs, covariates, and the share of missing dosages.
COHORTS = {
    "tissue": (670, 100, 2_000, 4_000, 60, 0),
    "tissue, missing calls": (670, 100, 2_000, 4_000, 60, 0.02),
    "few covariates": (500, 300, 6_000, 12_000, 10, 0),
    "few covariates, missing calls": (500, 300, 6_000, 12_000, 10, 0.02),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_nnls(race, toy, shape):
    n_genes, n_types, n_samples = SHAPES[shape]
    mixtures, signature = cases.mixtures(n_genes, n_types, 30 if toy else n_samples, n_samples)
    profiles, values = np.ascontiguousarray(signature), np.ascontiguousarray(mixtures)

    def with_scipy():
        weights = np.array([optimize.nnls(profiles, mixture)[0] for mixture in values.T])
        return weights / weights.sum(axis=1, keepdims=True)

    ours = race.ours(lambda: fx.deconvolution.nnls(mixtures, signature).fractions)
    assert_agrees(ours, race.peer("SciPy", with_scipy), 1e-9)
    race.finish(8)


@pytest.mark.parametrize("shape", SHAPES)
def test_ols(race, toy, shape):
    n_genes, n_types, n_samples = SHAPES[shape]
    mixtures, signature = cases.mixtures(n_genes, n_types, 30 if toy else n_samples)
    ours = race.ours(lambda: fx.deconvolution.ols(mixtures, signature).coefficients)
    assert_agrees(ours, race.peer("NumPy", lambda: np.linalg.lstsq(signature, mixtures)[0].T), 1e-9)
    race.finish()


def test_qp(race, toy):
    n_genes, n_types, n_samples = SHAPES["standard"]
    mixtures, signature = cases.mixtures(n_genes, n_types, 30 if toy else n_samples, noise=0.1)
    ours = race.ours(lambda: fx.deconvolution.qp(mixtures, signature).fractions)
    setup = "library(quadprog); signature <- as.matrix(signature); mixtures <- as.matrix(mixtures)"
    theirs = race.r_peer("quadprog", QUADPROG, setup, mixtures=mixtures, signature=signature)
    assert_agrees(ours, theirs, 1e-7)
    race.finish()


@pytest.mark.parametrize("shape", REFERENCES)
def test_signature(race, toy, shape):
    *sizes, is_sparse = REFERENCES[shape]
    n_genes, n_types, n_samples = (600, 3, 90) if toy else sizes
    profiles = cases.mixtures(n_genes, n_types, 1)[1].to_numpy() / (2000 if is_sparse else 1)
    labels, rng = np.arange(n_samples) % n_types, np.random.default_rng(0)
    counts = np.array([rng.poisson(profiles[:, label]) for label in labels], np.int32)
    counts = sparse.csr_array(counts) if is_sparse else counts

    def with_scipy():
        """Only the means and the test against the runner-up: no markers are chosen."""
        scaled = counts * (1e6 / counts.sum(axis=1))[:, None]
        members = sparse.csr_array(labels == np.arange(n_types)[:, None]).astype(float)
        sums, squares = (members @ part for part in (scaled, scaled * scaled))
        sums, squares = (sums.toarray(), squares.toarray()) if is_sparse else (sums, squares)
        n = np.broadcast_to(np.bincount(labels)[:, None], sums.shape)
        means, sds = sums / n, np.sqrt((squares - sums**2 / n) / (n - 1))
        leaders = np.argsort(-means, axis=0)[:2]
        sides = [part[types, range(n_genes)] for types in leaders for part in (means, sds, n)]
        stats.ttest_ind_from_stats(*sides, equal_var=False)
        return pd.DataFrame(means.T).rename(index=str)

    reference = fx.Dataset(counts.T, {"type": labels})
    ours = race.ours(lambda: fx.deconvolution.signature(reference, "type"))
    assert_agrees(ours, race.peer("SciPy", with_scipy).loc[ours.index].to_numpy(), 1e-9)
    race.finish()


@pytest.mark.parametrize("shape", SVR_SHAPES)
def test_svr(race, toy, shape):
    mixtures, signature = cases.mixtures(*((60, 4, 4) if toy else SVR_SHAPES[shape]))
    ours = race.ours(lambda: fx.deconvolution.svr(mixtures, signature).fractions)
    # The peer is timed at its default tolerance, and compared at a tight one.
    race.peer("scikit-learn", lambda: with_libsvm(mixtures, signature, jobs=-1))
    assert_agrees(ours[:8], with_libsvm(mixtures.iloc[:, :8], signature, 1e-6, jobs=-1), 2e-3)
    race.finish(50)


@pytest.mark.parametrize("shape", COHORTS)
def test_interactions(race, toy, shape):
    sm = pytest.importorskip("statsmodels.api")
    n_samples, *sizes, n_covariates, gaps = COHORTS[shape]
    cohort = cases.cohort(n_samples, *((5, 20, 10) if toy else sizes), n_covariates, gaps)

    def with_statsmodels():
        values, dosages = np.ascontiguousarray(cohort.data), np.ascontiguousarray(cohort.dosages)
        genes = cohort.data.index.get_indexer(cohort.pairs["gene"])
        variants = cohort.dosages.index.get_indexer(cohort.pairs["variant"])
        f = cohort.fraction.to_numpy()
        shared = np.column_stack([np.ones(n_samples), cohort.covariates, f])
        rows = []
        for gene, variant in zip(genes, variants, strict=True):
            design = np.column_stack([shared, dosages[variant], dosages[variant] * f])
            fit = sm.OLS(values[gene], design, missing="drop" if gaps else "none").fit()
            rows.append((fit.params[-1], fit.bse[-1], fit.pvalues[-1]))
        return np.array(rows)

    ours = race.ours(lambda: fx.deconvolution.interactions(*cohort))
    theirs = race.peer("statsmodels", with_statsmodels)
    assert_agrees(ours[["effect", "se", "p_value"]], theirs, 1e-8)
    race.finish(100)
