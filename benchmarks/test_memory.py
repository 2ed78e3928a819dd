"""Peak memory of whole processes that work on stores."""

import shutil

import numpy as np
import pandas as pd
import pytest

import fastexpr as fx
from benchmarks.cohorts import COMPARISON
from benchmarks.processes import measure_process, needs_linux
from benchmarks.test_affymetrix import repeated

pytestmark = [
    needs_linux,
    pytest.mark.long,
    pytest.mark.filterwarnings("ignore"),
]

COHORT, TALL = (56_200, 5_000), (1_300_000, 300)
FORMULA = "~ group + x1 + x2"
LOGGED = "fx.normalize.log_cpm(data)"
# The shape of the store, the job, and its cap in GiB.
JOBS = {
    "voom": (COHORT, f"fx.de.voom(data, {FORMULA!r}).test({COMPARISON})", 1.5),
    "deseq2": (COHORT, f"fx.de.deseq2(data, {FORMULA!r}).test({COMPARISON})", 1.5),
    "quantile, t": (COHORT, f"fx.stats.t_test(fx.normalize.quantile(data), {COMPARISON})", 1.5),
    "log-CPM, PCA": (COHORT, f"fx.explore.pca({LOGGED}, 5).scores", 2),
    "QC": (COHORT, "fx.qc.check(data, 'group').samples", 2),
    "OUTRIDER": ((6_000, 17_382), "fx.outliers.outrider(data).samples", 1.5),
    "voom, camera": (
        COHORT,
        f"fx.enrich.camera(fx.de.voom(data, {FORMULA!r}), "
        f"{{i: data.genes.index[i::250] for i in range(250)}}, {COMPARISON}, "
        "correlation='estimate')",
        1.5,
    ),
    "voom, by genes and by samples": (
        TALL,
        f"fx.de.voom(data, {FORMULA!r}).test({COMPARISON})",
        1.5,
    ),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    yield (path := tmp_path_factory.mktemp("large"))
    shutil.rmtree(path)


@pytest.fixture
def measure(report):
    """Run a job in a new process, and require its peak to stay below a cap in GiB."""

    def run(name, shape, cap, job, *arguments):
        _, peak = measure_process(job, *arguments)
        row = {
            "job": name,
            "input": "{:,} x {:,}".format(*shape),
            "peak": round(peak, 2),
            "cap": cap,
        }
        report("Peak GiB of a whole process on two threads", row)
        assert peak < cap

    return run


def counts_store(folder, shape, toy):
    path = folder / f"{shape[0]}.zarr"
    if not path.exists():
        fx.simulate.counts(*((300, 40) if toy else shape), covariates=2, store=path)
    return path


@pytest.mark.parametrize("name", JOBS)
def test_methods_on_a_store(folder, measure, toy, name):
    shape, job, cap = JOBS[name]
    path, answer = counts_store(folder, shape, toy), folder / "answer.pickle"
    stored = fx.read(path)
    in_memory = fx.Dataset(stored.to_numpy(), stored.samples, stored.genes)
    expected = eval(job, {"fx": fx, "data": in_memory})
    program = f"data = fx.read(sys.argv[1]); ({job}).to_pickle(sys.argv[2])"
    measure(name, stored.shape, cap, program, path, answer)
    pd.testing.assert_frame_equal(pd.read_pickle(answer), expected, rtol=1e-5, atol=1e-7)


def test_coexpression(folder, measure, toy):
    """A second run in memory would take minutes, so NumPy checks the partners of 50 genes."""
    path, answer = counts_store(folder, COHORT, toy), folder / "answer.pickle"
    stored = fx.read(path)
    program = (
        f"data = fx.read(sys.argv[1]); fx.explore.coexpression({LOGGED}, 5).to_pickle(sys.argv[2])"
    )
    measure("log-CPM, co-expression", stored.shape, 2, program, path, answer)
    edges, ids = pd.read_pickle(answer).set_index("gene"), stored.genes.index
    assert len(edges) == 5 * len(ids)
    units = np.require(fx.normalize.log_cpm(stored).to_numpy(), np.float64, "W")
    units -= units.mean(axis=1, keepdims=True)
    units /= np.sqrt(np.einsum("ij,ij->i", units, units))[:, None]
    genes = np.linspace(0, len(ids) - 1, 50, dtype=int)
    for gene, correlations in zip(genes, units[genes] @ units.T, strict=True):
        correlations[gene] = 0
        best, found = np.argsort(-np.abs(correlations))[:5], edges.loc[ids[gene]]
        assert found["partner"].tolist() == ids[best].tolist()
        np.testing.assert_allclose(found["correlation"], correlations[best], atol=1e-12)


def test_rma(folder, measure, toy):
    n_arrays, side = (16, 100) if toy else (2000, 1164)
    files, table = fx.microarray.simulate_cel_files(folder, 8, side=side)
    table.to_csv(folder / "probes.csv", index=False)
    repeated(files, n_arrays, folder / "arrays")
    paths = [folder / name for name in ("arrays", "probes.csv", "rma.zarr")]
    program = "fx.microarray.rma(sys.argv[1], sys.argv[2], store=sys.argv[3])"
    measure("RMA", (side * side, n_arrays), 2, program, *paths)
    # Repeating every array equally often changes no quantile and no median.
    last = fx.read(paths[2]).select(samples=slice(-8, None)).to_numpy()
    np.testing.assert_allclose(last, fx.microarray.rma(files, table).to_numpy(), atol=1e-9)
