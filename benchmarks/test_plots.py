"""Seconds to compute, draw and save the plots that read a whole matrix. They have no peer."""

import io
import time

import pytest

import fastexpr as fx

pytest.importorskip("matplotlib")

SHAPES = {"many genes": (56_200, 500), "many samples": (2_000, 17_382)}
PLOTS = ["box", "density", "pca", "correlation", "heatmap"]


@pytest.mark.parametrize("shape", SHAPES)
def test_plots_of_a_matrix(report, toy, shape):
    from matplotlib.figure import Figure

    data = fx.normalize.log_cpm(fx.simulate.counts(*((300, 12) if toy else SHAPES[shape])))
    for name in PLOTS:
        start, ax = time.perf_counter(), Figure(layout="constrained").add_subplot()
        getattr(fx.plot, name)(data, color="group", ax=ax).figure.savefig(io.BytesIO())
        assert ax.has_data()
        row = {"plot": name, "input": "{:,} x {:,}".format(*data.shape)}
        report("Plots, drawn and saved", row | {"seconds": time.perf_counter() - start})
