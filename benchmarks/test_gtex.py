"""A whole analysis of a simulated cohort of GTEx's size, each step in a process of its own.

It runs at a tenth of the samples and then at all of them. ``--gtex-scale`` shrinks both runs.
"""

import shutil

import numpy as np
import pandas as pd
import pytest

import fastexpr as fx
from benchmarks.processes import measure_process, needs_linux

pytestmark = [needs_linux, pytest.mark.long]

CAP_GIB = 2
#: The in-memory fits take every fifth gene, so that they too fit a laptop.
STRIDE = 5
FORMULA = "'~ tissue + sex + age + rin + ischemic_time'"
TEST = ".test(('sex', 'male', 'female'))"
COUNTS, LOGS = "counts = fx.read('counts.zarr')", "logs = fx.read('logs.zarr')"
IN_MEMORY = f"""
part = fx.read('counts.zarr').select(genes=slice(None, None, {STRIDE}))
counts = fx.Dataset(part.to_numpy(), part.samples, part.genes)
"""
#: What is loaded before the clock starts, and the job. Its ``answer`` is checked afterwards.
STEPS = {
    "simulation": ("", "answer = fx.simulate.tissues({size}, store='counts.zarr').samples"),
    "filter": (COUNTS, "answer = fx.normalize.filter_by_expression(counts, '~ tissue').genes"),
    "TMM and log-CPM": (
        f"{COUNTS}; kept = counts.select(genes=pd.read_pickle('filter.pickle').index)",
        "answer = fx.normalize.log_cpm(kept, 'tmm', store='logs.zarr').genes",
    ),
    "PCA": (LOGS, "answer = fx.explore.pca(logs, 20).scores"),
    "QC": (COUNTS, "answer = fx.qc.check(counts, 'tissue').flagged"),
    "MAD scan": (LOGS, "answer = fx.outliers.mad(logs, within='tissue').hits['score']"),
    "deconvolution": (
        f"{COUNTS}; types = counts.samples['tissue'].value_counts().index[:22]",
        "pure = counts.select(samples=counts.samples['tissue'].isin(types))\n"
        "signature = fx.deconvolution.signature(pure, 'tissue', markers=25)\n"
        "answer = fx.deconvolution.svr(counts, signature).fractions",
    ),
    "voom": (COUNTS, f"answer = fx.de.voom(counts, {FORMULA}){TEST}"),
    "voom, donor as block": (
        COUNTS,
        f"answer = fx.de.voom(counts, {FORMULA}, block='donor'){TEST}",
    ),
    "DESeq2": (COUNTS, f"answer = fx.de.deseq2(counts, {FORMULA}){TEST}"),
}


def run_steps(folder, size, steps=STEPS):
    """Seconds and peak GiB by step, and the answers."""
    folder.mkdir(exist_ok=True)
    rows, answers = {}, {}
    for name, (setup, job) in steps.items():
        setup = f"import os, pandas as pd; os.chdir(sys.argv[1]); {setup}"
        job = f"{job.format(size=size)}\npd.to_pickle(answer, '{name}.pickle')"
        rows[name] = measure_process(job, folder, setup=setup)
        answers[name] = pd.read_pickle(folder / f"{name}.pickle")
        print(name, "{:.1f} s, {:.2f} GiB".format(*rows[name]))
    return pd.DataFrame(rows, ["seconds", "peak GiB"]).T, answers


def check_against_truth(counts, answers):
    genes, tissue = counts.genes, counts.samples["tissue"]
    assert genes.index[genes["base_mean"] > 100].isin(answers["filter"].index).all()
    scores = answers["PCA"].iloc[:, :2]
    assert ((scores - scores.groupby(tissue).transform("mean")).var() < 0.1 * scores.var()).all()
    assert len(answers["QC"]) <= 0.05 * len(tissue)
    assert answers["MAD scan"].abs().min() >= 3
    fractions = answers["deconvolution"]
    pure = tissue.isin(fractions.columns)
    assert (fractions.idxmax(axis=1) == tissue)[pure].mean() > 0.99
    changed = genes["is_de"] & (genes["base_mean"] > 100)
    for name in ("voom", "voom, donor as block", "DESeq2"):
        assert np.corrcoef(answers[name]["log2fc"][changed], genes["log2fc"][changed])[0, 1] > 0.9


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)


def test_gtex(request, report, toy, folder):
    def size(share):
        share *= request.config.getoption("--gtex-scale")
        return f"56_200, {round(17_382 * share)}, n_donors={round(948 * share)}"

    toy_size = "1500, 240, n_tissues=4, n_donors=100"
    whole, answers = run_steps(folder / "whole", toy_size if toy else size(1))
    counts = fx.read(folder / "whole" / "counts.zarr")
    if not toy:
        tenth, _ = run_steps(folder / "tenth", size(0.1))
        whole["over a tenth of the samples"] = whole["seconds"] / tenth["seconds"]
        fits = {name: (IN_MEMORY, STEPS[name][1]) for name in ("voom", "DESeq2")}
        in_memory, _ = run_steps(folder / "whole", "", fits)
        whole["over in memory, per cell"] = whole["seconds"] / (STRIDE * in_memory["seconds"])
    whole.insert(1, "ns a cell", 1e9 * whole["seconds"] / np.prod(counts.shape))
    for name, row in whole.iterrows():
        report("A {:,} x {:,} store on two threads".format(*counts.shape), {"step": name, **row})
    check_against_truth(counts, answers)
    assert whole["peak GiB"].max() < CAP_GIB
