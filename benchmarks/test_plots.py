"""Seconds to draw and save each plot and report. They have no peer."""

import io
import time

import numpy as np
import pandas as pd
import pytest

import fastexpr as fx
from benchmarks.test_enrich import study

pytest.importorskip("matplotlib")

SHAPES = {"many genes": (56_200, 500), "many samples": (2_000, 17_382)}
PLOTS = ["box", "density", "pca", "correlation", "heatmap"]


@pytest.fixture
def draw(report, toy):
    from matplotlib.figure import Figure

    def timed(name, size, *inputs, **options):
        start, ax = time.perf_counter(), Figure(layout="constrained").add_subplot()
        getattr(fx.plot, name)(*inputs, ax=ax, **options)
        if not toy:
            ax.figure.savefig(io.BytesIO())
        assert ax.has_data()
        note(report, name, size, start)

    return timed


def note(report, name, size, start):
    row = {"plot": name, "input": "{:,} x {:,}".format(*size)}
    report("Plots, drawn and saved", row | {"seconds": time.perf_counter() - start})


@pytest.mark.parametrize("shape", SHAPES)
def test_plots_of_a_matrix(draw, toy, shape):
    data = fx.normalize.log_cpm(fx.simulate.counts(*((300, 12) if toy else SHAPES[shape])))
    for name in PLOTS:
        draw(name, data.shape, data, color="group")
    draw("gene", data.shape, data, data.genes.index[0], "group")
    draw("expression_rank", data.shape, data, data.genes.index[0])


def test_plots_and_reports_of_results(draw, report, toy, tmp_path):
    counts = fx.simulate.counts(*((300, 12) if toy else (56_200, 100)))
    logs, fit = fx.normalize.log_cpm(counts), fx.de.voom(counts, "~ group")
    table, quality = fit.test(("group", "treated", "control")), fx.qc.check(counts, "group")
    shares = pd.DataFrame(np.random.default_rng(0).dirichlet([1] * 8, logs.shape[1]))
    inputs = {name: [table] for name in ("volcano", "ma", "p_values", "qq")} | {
        "mean_variance": [fit],
        "dispersion": [fx.de.deseq2(counts, "~ group")],
        "scree": [quality.pca],
        "dendrogram": [fx.explore.hierarchical(logs)],
        "silhouette": [fx.explore.silhouette(logs, "group")],
        "roc": [fx.explore.cross_validate(logs, "group", folds=2)],
        "overlap": [{f"top {i}": table.index[i :: i + 1] for i in range(1, 5)}],
        "fractions": [shares],
        "fractions_against_truth": [shares, shares],
    }
    for name, given in inputs.items():
        draw(name, counts.shape, *given)
    for name, result, options in ("de", table, {"fit": fit}), ("qc", quality, {}):
        start, path = time.perf_counter(), tmp_path / f"{name}.html"
        getattr(fx.report, name)(result, path, **options)
        assert "<img" in path.read_text(encoding="utf-8")
        note(report, f"report.{name}", counts.shape, start)


def test_plots_of_gene_sets(draw, toy):
    ranking, sets = study(toy)
    table = fx.enrich.ora(ranking.index[:300], sets, universe=ranking.index)
    draw("running_score", (len(ranking), len(sets)), ranking, sets, "set0")
    draw("enrichment_dots", (len(ranking), len(sets)), table)


def test_plots_of_arrays(draw, tmp_path):
    files, layout = fx.microarray.simulate_cel_files(tmp_path / "scans", n_arrays=4)
    quality = fx.microarray.affy_quality(files, layout)
    size = fx.microarray.rma(files, layout).shape
    draw("chip", size, quality, "array1")
    draw("degradation", size, quality)
