import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgba, to_rgba_array
from numpy.testing import assert_allclose
from scipy.cluster import hierarchy

import fastexpr as fx
from fastexpr.plot import clusters, style
from tests.plot.drawing import assert_apart, dots, drawn, entries, notes, ticks


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    values = rng.normal(8, 2, (200, 1)) + rng.normal(0, 0.3, (200, 6))
    values[:10, ::2] += 5
    frame = pd.DataFrame(values, [f"g{i}" for i in range(200)], list("uvwxyz"))
    return fx.Dataset(frame, samples={"group": list("bababa")})


@pytest.fixture(scope="module")
def large():
    rng = np.random.default_rng(0)
    codes = rng.integers(54, size=17_000)
    values = rng.normal(8, 2, (30, 54))[:, codes] + rng.normal(0, 0.3, (30, 17_000))
    return fx.Dataset(values, samples={"tissue": [f"t{code:02}" for code in codes]}, scale="log2")


@pytest.fixture(scope="module")
def chain(large):
    """The deepest tree there is: each merge adds one sample."""
    n = large.shape[1]
    steps = np.arange(1.0, n)
    linkage = np.column_stack([steps, np.append(0, n + steps[:-1] - 1), steps, steps + 1])
    return fx.explore.Tree(linkage, large.samples.index)


def test_boxes_are_ordered_by_group_and_span_the_quartiles(data, tmp_path):
    data.write(tmp_path / "data.zarr")
    ax = drawn(fx.plot.box, fx.read(tmp_path / "data.zarr"), color="group")
    assert ticks(ax) == list("vxzuwy")
    whiskers, boxes, medians = ax.collections
    expected = data.to_frame()[ticks(ax)].quantile([0.05, 0.25, 0.5, 0.75, 0.95]).to_numpy().T
    assert_allclose([line[:, 1] for line in whiskers.get_segments()], expected[:, [0, 4]])
    assert_allclose([path.vertices[:2, 1] for path in boxes.get_paths()], expected[:, [1, 3]])
    assert_allclose([line[0, 1] for line in medians.get_segments()], expected[:, 2])
    assert_allclose(boxes.get_facecolor(), to_rgba_array([style.BLUE] * 3 + [style.ORANGE] * 3))
    assert entries(ax) == ["a", "b"]


def test_counts_are_drawn_as_logs_and_an_empty_sample_is_left_blank():
    counts = fx.Dataset([[0, np.nan], [7, np.nan], [63, np.nan]], scale="counts")
    assert drawn(fx.plot.box, counts).collections[2].get_segments()[0][0, 1] == 3
    assert drawn(fx.plot.density, counts, highlight="1").get_xlabel() == "log2(count + 1)"


def test_density_draws_each_samples_curve_and_names_few_samples(data):
    ax, expected = drawn(fx.plot.density, data), fx.stats.sample_densities(data)
    curves = ax.collections[0]
    assert entries(ax) == list("uvwxyz")
    for line, color in zip(curves.get_segments(), curves.get_colors(), strict=True):
        sample = to_rgba_array(style.PALETTE)[:, :3].tolist().index(color[:3].tolist())
        assert_allclose(line[:, 1], expected.iloc[sample])


def test_the_band_of_a_large_cohort_covers_a_sample_that_is_not_drawn(large):
    values = large.to_numpy()
    values[:, 3] = 30
    ax = drawn(fx.plot.density, fx.Dataset(values, scale="log2"))
    band = ax.collections[0].get_paths()[0].vertices
    assert band[band[:, 1].argmax(), 0] == pytest.approx(30, abs=0.2)


def test_pca_matches_colours_by_name(data):
    result = fx.explore.pca(data)
    ax = drawn(fx.plot.pca, result, color=data.samples["group"][::-1], components=(1, 3))
    assert_allclose(dots(ax, style.ORANGE), result.scores.loc[list("uwy"), ["PC1", "PC3"]])
    assert ax.get_ylabel() == f"PC3 ({result.variance_explained['PC3']:.1%})"
    assert_allclose(notes(ax)["v"], result.scores.loc["v", ["PC1", "PC3"]])
    with pytest.raises(fx.InputError, match=r"data.samples\['group'\]"):
        fx.plot.pca(result, color="group")
    with pytest.raises(fx.InputError, match="no sample 'u'"):
        fx.plot.pca(result, color=data.samples["group"][1:])


def test_amounts_get_a_colour_bar_and_missing_values_are_grey(data):
    ax = drawn(fx.plot.pca, data, color=[1.5, 2, 3, 4, 5, np.nan])
    assert ax.child_axes[0].get_ylim() == (1.5, 5)
    assert len(dots(ax, style.GREY)) == 1
    ax = drawn(fx.plot.pca, data, color=[2, 2, 10, 10, 10, np.nan])
    assert entries(ax) == ["2", "10", "(missing)"]


def test_scree_shows_percentages_and_chance(data):
    result = fx.explore.pca(data, 3, permutations=19)
    ax = drawn(fx.plot.scree, result)
    assert_allclose([bar.get_height() for bar in ax.patches], 100 * result.variance_explained)
    assert_allclose(ax.lines[0].get_ydata(), 100 * result.variance["permuted"])


def test_dendrogram_is_the_one_that_scipy_draws(data):
    tree = fx.explore.hierarchical(data)
    expected = hierarchy.dendrogram(tree.linkage, labels=list(tree.labels), no_plot=True)
    lines = np.stack([(np.array(expected["icoord"]) - 5) / 10, expected["dcoord"]], axis=-1)
    ax = drawn(fx.plot.dendrogram, tree, color=data.samples["group"], highlight="w")
    assert_allclose(ax.collections[0].get_segments(), lines[np.argsort(lines[:, 1, 1])])
    assert ticks(ax) == expected["ivl"]
    assert notes(ax)["w"][0] == expected["ivl"].index("w")
    band = [style.ORANGE if name in "uwy" else style.BLUE for name in ticks(ax)]
    assert_allclose(ax.images[0].get_array()[0], to_rgba_array(band))


def test_a_tree_too_deep_for_recursion_is_laid_out(chain):
    assert clusters.branches(chain)[-1, :, 1].tolist() == [0, 16_999, 16_999, 16_998]


@pytest.mark.parametrize("given", ["data", "matrix", "tree", "unclustered"])
def test_every_cell_of_the_correlation_map_belongs_to_its_labels(data, given):
    expected = data.to_frame().corr()
    options = {"cluster": given != "unclustered", "color": data.samples["group"]}
    if given == "tree":
        options["tree"] = fx.explore.hierarchical(data.select(samples=list("zyxwvu")))
    ax = drawn(fx.plot.correlation, expected if given == "matrix" else data, **options)
    assert_allclose(ax.images[0].get_array(), expected.loc[ticks(ax, "y"), ticks(ax)])
    assert {frozenset(ticks(ax)[:3]), frozenset(ticks(ax)[3:])} == {
        frozenset("uwy"),
        frozenset("vxz"),
    }
    assert ax.images[0].norm.vmax < 1


def test_square_data_and_distances_are_not_taken_for_correlations(data):
    values = np.random.default_rng(0).normal(size=(6, 6))
    ax = drawn(fx.plot.correlation, values, cluster=False)
    assert_allclose(ax.images[0].get_array(), np.corrcoef(values.T))
    ax = drawn(fx.plot.correlation, fx.explore.distances(data))
    assert ax.child_axes[0].get_ylabel() == "Distance"


def test_a_constant_sample_leaves_a_gap_in_the_correlation_map(data):
    with pytest.warns(fx.FastexprWarning, match="do not vary"):
        ax = drawn(fx.plot.correlation, data.to_frame().assign(v=1.0))
    assert ax.images[0].get_array().mask[ticks(ax).index("v")].sum() >= 5


def test_every_cell_of_the_heat_map_belongs_to_its_labels(data):
    frame = data.to_frame()
    frame.loc["g3", "v"] = np.nan
    ax = drawn(fx.plot.heatmap, frame, 10)
    assert sorted(ticks(ax, "y")) == [f"g{i}" for i in range(10)]
    expected = ((frame.T - frame.T.mean()) / frame.T.std()).T.loc[ticks(ax, "y"), ticks(ax)]
    assert_allclose(ax.images[0].get_array().filled(np.nan), expected)
    assert ax.images[0].cmap.get_bad().tolist() == list(to_rgba(style.GREY))


def test_heat_map_can_keep_the_given_order_and_values(data):
    options = {"standardize": False, "cluster": False, "cluster_genes": False}
    ax = drawn(fx.plot.heatmap, data, ["g9", "g2"], names={"g2": "ACTB"}, **options)
    assert ticks(ax, "y") == ["g9", "ACTB"]
    assert_allclose(ax.images[0].get_array(), data.to_frame().loc[["g9", "g2"]])
    with pytest.raises(fx.InputError, match="log_cpm"):
        fx.plot.heatmap(fx.simulate.counts(200, 6))


def test_silhouette_sorts_within_clusters_and_names_the_neighbour_of_a_misfit(data):
    table = fx.explore.silhouette(data, list("bababb"))
    ax = drawn(fx.plot.silhouette, table)
    expected = table.sort_values(["cluster", "width"], ascending=[True, False])
    assert_allclose(
        [bar.vertices[1, 1] for bar in ax.collections[0].get_paths()], expected["width"]
    )
    assert ticks(ax) == [*expected.index[:-1], "z → a"]
    assert entries(drawn(fx.plot.silhouette, fx.qc.check(data, "group").samples)) == ["a", "b"]


@pytest.mark.parametrize("name", ["box", "correlation", "heatmap", "silhouette", "gene"])
def test_large_cohorts_have_few_artists_and_legible_group_names(large, name):
    widths = pd.DataFrame({"cluster": large.samples["tissue"], "neighbor": "t00", "width": 0.5})
    arguments = {"silhouette": [widths], "gene": [large, "3", "tissue"]}.get(name, [large])
    options = {} if name in ("silhouette", "gene") else {"color": "tissue"}
    ax = drawn(getattr(fx.plot, name), *arguments, **options)
    assert len(ax.get_children()) < 30
    assert len(ticks(ax)) >= 25
    assert set(ticks(ax)) <= set(large.samples["tissue"])
    assert_apart(ax.get_xticklabels())
    if ax.images:
        assert ax.get_xlabel() == "1,000 of 17,000 samples"
    else:
        assert any(artist.get_rasterized() for artist in ax.collections)


def test_a_heat_map_with_a_large_tree_spans_all_its_leaves(large, chain):
    ax = drawn(fx.plot.heatmap, large, ["4"], tree=chain, standardize=False)
    assert_allclose(ax.images[0].get_array()[0], large.to_numpy()[4, chain.order[8::17]])
    assert ax.images[0].get_extent()[:2] == [-0.5, 16_999.5]


def test_54_groups_all_look_different(large):
    ax = drawn(fx.plot.pca, large, color="tissue")
    looks = {(key.get_color(), key.get_marker()) for key in ax.get_legend().legend_handles}
    assert len(looks) == 54
    assert len(dots(ax)) == 17_000
