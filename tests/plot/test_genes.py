import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

import fastexpr as fx
from fastexpr.plot import style
from tests.plot.drawing import dots, drawn, entries, notes, ticks


@pytest.fixture
def data():
    frame = pd.DataFrame([[0, 400, 30, 500, np.nan, 900]], ["7"], list("uvwxyz"))
    samples = {"group": list("ababab"), "age": [20.5, 30, 40, 50, 60, 70]}
    return fx.Dataset(frame, samples=samples, scale="linear")


def test_gene_shows_every_value_in_its_group_including_zero(data):
    ax = drawn(fx.plot.gene, data, 7, "group", highlight="z")
    x, y = dots(ax).T
    assert_allclose(x.round(), [0, 1, 0, 1, np.nan, 1])
    assert_allclose(y, data.to_numpy()[0])
    assert [line[0, 1] for line in ax.collections[0].get_segments()] == [15, 500]
    assert ticks(ax) == ["a", "b"]
    assert notes(ax)["z"][1] == 900
    assert ax.get_yscale() == "symlog"
    assert ax.get_ylim()[0] < 0


def test_gene_against_an_amount_is_a_scatter_plot(data):
    ax = drawn(fx.plot.gene, data, "7", "age", color="group")
    assert_allclose(dots(ax, style.ORANGE), [[30, 400], [50, 500], [70, 900]])


def test_a_gene_that_cannot_be_drawn_is_named(data):
    with pytest.raises(fx.InputError, match="no gene 'TP53'"):
        fx.plot.gene(data, "TP53", "group")
    with pytest.raises(fx.InputError, match="'0' has no values"):
        fx.plot.expression_rank([[np.nan, np.nan]], "0")


def test_expression_rank_marks_only_this_genes_hits(data):
    hits = pd.DataFrame({"gene": ["7", "8"], "sample": ["u", "v"]})
    ax = drawn(fx.plot.expression_rank, data, "7", hits=hits)
    assert notes(ax) == {"u": (1, 0)}
    assert_allclose(dots(ax, style.GREY), [[3, 400], [2, 30], [4, 500], [np.nan] * 2, [5, 900]])


def test_expression_rank_takes_an_outrider_result():
    counts = fx.simulate.counts(200, 50).to_frame()
    gene = counts.mean(axis=1).idxmax()
    counts.loc[gene, "sample07"] //= 50
    result = fx.outliers.outrider(counts)
    value = result.normalized.to_frame().loc[gene, "sample07"]
    assert_allclose(notes(drawn(fx.plot.expression_rank, result, gene))["sample07"], (1, value))


def test_roc_draws_the_curve_of_the_second_class_or_of_each():
    values = np.random.default_rng(0).normal(8, 1, (20, 30))
    two, three = (fx.explore.cross_validate(values, np.arange(30) % n, "knn") for n in (2, 3))
    area = roc_auc_score(two.samples["truth"], two.scores.iloc[:, 1])
    ax = drawn(fx.plot.roc, {"knn": two})
    assert np.trapezoid(*ax.lines[1].get_data()[::-1]) == pytest.approx(area)
    assert entries(ax) == [f"knn (AUC {area:.3f})"]
    assert [entry[0] for entry in entries(drawn(fx.plot.roc, three))] == ["0", "1", "2"]
    assert len(entries(drawn(fx.plot.roc, three, positive=0))) == 1


def _lists(n):
    """Gene k lies in list i if bit i of k is set, and is there in k copies of its own."""
    genes = [(k, f"{k}.{copy}") for k in range(1, 2**n) for copy in range(k)]
    return {f"list{i}": [gene for k, gene in genes if k >> i & 1] for i in range(n)}


@pytest.mark.parametrize("n", [2, 3])
def test_each_count_of_a_venn_diagram_lies_in_just_its_circles(n):
    ax = drawn(fx.plot.overlap, _lists(n))
    assert len(ax.texts[n:]) == 2**n - 1
    for count in ax.texts[n:]:
        inside = [np.hypot(*np.subtract(count.get_position(), c.center)) < 1 for c in ax.patches]
        assert int(count.get_text()) == np.dot(inside, 2 ** np.arange(n))


def test_each_bar_of_many_lists_stands_over_the_dots_of_its_lists():
    ax = drawn(fx.plot.overlap, _lists(5), top=12)
    rows = {y: int(name[4]) for y, name in zip(ax.get_yticks(), ticks(ax, "y"), strict=True)}
    counts = [int(count.get_text()) for count in ax.texts]
    assert counts == list(range(31, 19, -1))
    assert counts == [
        sum(2 ** rows[y] for x, y in dots(ax, style.INK) if x == i) for i in range(12)
    ]


def test_overlap_takes_empty_lists_but_no_masks():
    assert list(notes(drawn(fx.plot.overlap, {"a": [], "b": {"x"}})))[:2] == ["a (0)", "b (1)"]
    with pytest.raises(fx.InputError, match="must list gene ids"):
        fx.plot.overlap({"a": ["x"], "b": pd.Series([True, False])})


def test_chip_images_and_degradation(tmp_path):
    files, layout = fx.microarray.simulate_cel_files(tmp_path, n_arrays=3)
    scan = drawn(fx.plot.chip, files[0]).images[0].get_array()
    assert_allclose(2.0**scan, fx.microarray.read_cel(files[0]).intensity, 1e-5)
    quality = fx.microarray.affy_quality(files, layout)
    ax = drawn(fx.plot.chip, quality, 1)
    assert_allclose(ax.images[0].get_array().filled(np.nan), quality.residual_image("array2"))
    assert ax.get_title() == "array2"
    means = quality.degradation.to_numpy()
    lines = drawn(fx.plot.degradation, quality).collections[0].get_segments()
    assert_allclose(np.array(lines)[..., 1], means - means[:, :1])
