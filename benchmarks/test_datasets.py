"""Datasets beside pandas, and designs beside formulaic, to which we hand the formula."""

import numpy as np
import pandas as pd
import pytest

import fastexpr as fx
from benchmarks import cohorts
from benchmarks.cohorts import COMPARISON
from benchmarks.survey import SHAPES, Job, cohort, run
from tests.support import assert_agrees


def gene_table(d):
    return pd.DataFrame({"length": d.lengths}, d.logs.index)[::-1]


def with_pandas(ours, theirs):
    return Job(ours, python={"pandas": lambda d, _: theirs(d)}, pick=np.asarray, tolerance=0)


JOBS = {
    "Dataset, matching a table": with_pandas(
        lambda d: fx.Dataset(d.logs, genes=gene_table(d)).genes,
        lambda d: gene_table(d).loc[d.logs.index],
    ),
    "select, to_frame": with_pandas(
        lambda d: d.log_data().select(d.logs.index[::-2], d.treated).to_frame(),
        lambda d: d.logs.loc[d.logs.index[::-2], d.treated],
    ),
    "to_numpy": with_pandas(
        lambda d: d.log_data().to_numpy(), lambda d: d.logs.to_numpy(copy=True)
    ),
}


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("shape", SHAPES)
def test_dataset(race, toy, shape, job):
    run(race, JOBS[job], cohort(shape, toy))


@pytest.mark.parametrize("shape", ["small", "wide"])
def test_design(race, toy, shape):
    """``prepare`` (and so ``make_design``) and ``make_contrast``."""
    import formulaic

    counts, samples, formula = cohorts.cohort(10, *cohorts.SHAPES[shape][1:], toy)
    data = fx.Dataset(counts, samples)

    def ours():
        design = fx.design.prepare(data, formula)[1]
        return design.matrix, fx.design.make_contrast(design, COMPARISON).matrix

    matrix, contrast = race.ours(ours)
    theirs = race.peer("formulaic", lambda: formulaic.model_matrix(formula, samples))
    assert_agrees(matrix, theirs, 1e-12)
    assert_agrees(contrast[0], 1.0 * (theirs.columns == "group[T.treated]"), 1e-12)
    race.finish()


def test_groups(race, toy):
    """``comparison_groups``, and so ``factor``."""
    samples = cohort("large", toy).samples
    ours = race.ours(lambda: fx.design.comparison_groups(samples, COMPARISON))
    theirs = race.peer("pandas", lambda: [samples["group"] == level for level in COMPARISON[1:]])
    np.testing.assert_array_equal(ours, theirs)
    race.finish()
