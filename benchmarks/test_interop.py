"""PyDESeq2 on our backend beside its default one, and transformers, and AnnData in and out."""

import os

import numpy as np
import pytest

import fastexpr as fx
from benchmarks import survey
from benchmarks.cohorts import COMPARISON, SHAPES, cohort
from tests.interop.deseq_runs import agreeing, analyse
from tests.support import assert_agrees

pytest.importorskip("pydeseq2")
from pydeseq2.default_inference import DefaultInference
from pydeseq2.preprocessing import deseq2_norm_fit, deseq2_norm_transform

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.long
def test_pydeseq2_backend(race, toy):
    counts, samples, formula = cohort(*SHAPES["medium"], toy)
    job = counts[: 100 if toy else None], samples, formula, list(COMPARISON)
    ours = race.ours(lambda: analyse(*job, fx.interop.PyDESeq2Inference()))
    default = DefaultInference(n_cpus=1 if toy else os.cpu_count())
    theirs = race.peer("PyDESeq2", lambda: analyse(*job, default))
    # Where its optimiser gives up, the default backend drops the prior.
    converged = theirs.dds.var["_MAP_converged"].fillna(True).to_numpy(bool)
    assert agreeing(ours.results_df, theirs.results_df)[converged].mean() >= 0.999
    race.finish(5)


def test_frozen_size_factors(race, toy):
    X = cohort(*SHAPES["medium"], toy)[0].to_numpy().T.copy()
    ours = race.ours(lambda: fx.interop.SizeFactorNormalizer().fit_transform(X))
    theirs = race.peer("PyDESeq2", lambda: deseq2_norm_transform(X, *deseq2_norm_fit(X))[0])
    assert_agrees(ours, theirs, 1e-10)
    race.finish(2)


@pytest.mark.parametrize("name", ["QuantileNormalizer", "LogCPM", "VST", "ExpressionFilter"])
def test_transformers(race, toy, name):
    """Their methods race their peers as functions of ``fx.normalize``."""
    X = cohort(*SHAPES["medium"], toy)[0].to_numpy().T.copy()
    X = np.log2(X + 1) if name == "QuantileNormalizer" else X
    found = race.ours(lambda: getattr(fx.interop, name)().fit_transform(X, np.arange(len(X)) % 2))
    assert len(found) == len(X)
    assert np.isfinite(found).all()
    race.one_pass(X)


@pytest.mark.parametrize("name", ["to_anndata", "from_anndata", "annotate"])
def test_anndata(race, toy, name):
    """These only hand the work to AnnData and pandas."""
    data = survey.cohort("large", toy).log_data()
    adata, means = fx.interop.to_anndata(data), data.to_frame().mean(axis=1)[::-1]
    jobs = {
        "to_anndata": lambda: fx.interop.to_anndata(data).X.T,
        "from_anndata": lambda: fx.interop.from_anndata(adata).to_numpy(),
        "annotate": lambda: (
            fx.interop.annotate(adata, var={"mean": means}, layers={"logs": data})
            or adata.layers["logs"].T
        ),
    }
    np.testing.assert_array_equal(race.ours(jobs[name]), data.to_numpy())
    race.one_pass(adata.X)
