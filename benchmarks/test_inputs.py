"""The same job on every kind of input: number types, memory orders, a store, designs, studies."""

import timeit

import numpy as np
import pandas as pd
import pytest

import fastexpr as fx
from benchmarks.cohorts import COMPARISON, R_JOBS, assert_same_test
from benchmarks.survey import SHAPES, cohort
from tests.support import assert_agrees, study

pytestmark = pytest.mark.filterwarnings("ignore")


def stat(method):
    return lambda data: method(data, "~ group + x1").test(COMPARISON)["stat"]


#: The scale of the input, and the job.
JOBS = {
    "voom": ("counts", stat(fx.de.voom)),
    "deseq2": ("counts", stat(fx.de.deseq2)),
    "edger": ("counts", stat(fx.de.edger)),
    "log_cpm": ("counts", fx.normalize.log_cpm),
    "limma": ("log2", stat(fx.de.limma)),
    "quantile": ("log2", fx.normalize.quantile),
    "combat": ("log2", lambda data: fx.normalize.combat(data, "site")),
    "t_test": ("log2", lambda data: fx.stats.t_test(data, COMPARISON)["stat"]),
    "wilcoxon": ("log2", lambda data: fx.stats.wilcoxon(data, COMPARISON)["stat"]),
    "mad": ("log2", lambda data: fx.outliers.mad(data).hits["score"]),
    "pca": ("log2", lambda data: fx.explore.pca(data, 2).variance_explained),
}
#: The study or the simulated shape, its formula, and the comparison.
STUDIES = {
    "airway": ("~ cell + dex", ("dex", "untrt", "trt")),
    "pasilla": ("~ type + condition", ("condition", "untreated", "treated")),
    "large": ("~ site + group", COMPARISON),
}


@pytest.mark.long
@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("shape", SHAPES)
def test_forms(report, toy, tmp_path, shape, job):
    (scale, method), d = JOBS[job], cohort(shape, toy)
    values = d.counts.to_numpy() if scale == "counts" else d.logs.to_numpy(np.float32)
    forms = {
        f"{dtype} {order}": fx.Dataset(values.astype(dtype, order), scale=scale)
        for dtype in ("float64", "float32", *["int32"] * (scale == "counts"))
        for order in "CF"
    }
    samples = d.samples.reset_index(drop=True).rename(index=str)
    forms = {name: fx.Dataset(data, samples) for name, data in forms.items()}
    fx.Dataset(values, samples, scale=scale).write(tmp_path / "values.zarr")
    forms["store"] = fx.read(tmp_path / "values.zarr")
    expected = method(forms["float64 C"]).to_numpy()
    row = {"job": job, "input": "{:,} x {:,}".format(*values.shape)}
    for name, data in forms.items():
        assert_agrees(method(data).to_numpy(), expected, 1e-5)
        row[name] = min(timeit.repeat(lambda data=data: method(data), number=1, repeat=2 - toy))
    report("Seconds by the form of the input", row)


@pytest.mark.long
@pytest.mark.parametrize("method", R_JOBS)
@pytest.mark.parametrize("shape", STUDIES)
def test_factor_designs(race, toy, shape, method):
    formula, comparison = STUDIES[shape]
    data = cohort(shape, toy, 4000).count_data() if shape in SHAPES else study(shape)
    counts, samples = data.to_frame()[: 1500 if toy else None], pd.DataFrame(data.samples)
    fit = getattr(fx.de, method)
    ours = race.ours(lambda: fit(fx.Dataset(counts, samples), formula).test(comparison))
    package, setup, job = R_JOBS[method]
    job = job.format(formula=formula, comparison=comparison, term="".join(comparison[:2]))
    assert_same_test(ours, race.r_peer(package, job, setup, values=counts, samples=samples))
    race.finish()
