import io
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest

import fastexpr as fx
from fastexpr.plot import style
from tests.plot.drawing import assert_apart, drawn, new_axes, ticks

NAMES = ["$x^$", "_hidden", "<script>", r"a\$b", "$5 or $6", "{0} 100%"]


@pytest.mark.parametrize("name", ["box", "density", "pca", "correlation", "heatmap", "dendrogram"])
def test_names_are_shown_exactly_as_typed(name):
    frame = pd.DataFrame(np.random.default_rng(0).normal(8, 1, (30, 6)), columns=NAMES)
    ax, page = new_axes(), io.BytesIO()
    getattr(fx.plot, name)(frame, color=pd.Series(NAMES, NAMES, name="$a^$"), ax=ax)
    with mpl.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(page, format="svg")
    texts = [node.text for node in ElementTree.fromstring(page.getvalue()).iterfind(".//{*}text")]
    assert "$a^$" in texts
    assert min(map(texts.count, NAMES)) >= (1 if name == "density" else 2)


def test_long_names_keep_both_ends_on_one_line():
    assert style.text("start\n" + "x" * 500 + " end", 15) == "start x…xxx end"


def test_ticks_are_thinned_to_fit_and_return_on_zooming():
    def plot(ax):
        ax.set_xlim(0, 5000)
        style.name_ticks(ax, "x", [f"s{i}" for i in range(5000)])
        return ax

    ax = drawn(plot)
    assert 20 < len(ticks(ax)) < 100
    assert ticks(ax) == [f"s{place:.0f}" for place in ax.get_xticks()]
    assert_apart(ax.get_xticklabels())
    ax.set_xlim(9.5, 12.5)
    assert ticks(ax) == ["s10", "s11", "s12"]


def _run(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def test_given_axes_plots_leave_pyplot_and_the_settings_alone():
    done = _run(
        "import sys, io, matplotlib as mpl, numpy as np, fastexpr as fx\n"
        "from matplotlib.figure import Figure\n"
        "before, values = repr(dict.items(mpl.rcParams)), np.random.rand(20, 4)\n"
        "for plot in fx.plot.heatmap, fx.plot.density, fx.plot.qq:\n"
        "    plot(values, ax=Figure().add_subplot()).figure.savefig(io.BytesIO())\n"
        "assert 'matplotlib.pyplot' not in sys.modules\n"
        "assert repr(dict.items(mpl.rcParams)) == before"
    )
    assert done.returncode == 0, done.stderr


def test_without_matplotlib_the_message_names_the_extra():
    done = _run("import sys; sys.modules['matplotlib'] = None; import fastexpr as fx; fx.plot")
    assert "pip install 'fastexpr[plot]'" in done.stderr.splitlines()[-1]
