"""Heat maps, with their trees and a band of sample colours, all inside one Axes."""

from dataclasses import dataclass
from typing import Any, Literal

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from numpy.typing import NDArray

import fastexpr as fx
from fastexpr.dataset import DataLike, as_dataset
from fastexpr.errors import InputError, require_flag
from fastexpr.labels import as_ids, locate
from fastexpr.limits import require_whole
from fastexpr.plot import groups, style
from fastexpr.plot.clusters import branches, draw_branches
from fastexpr.plot.distributions import value_title
from fastexpr.plot.groups import Coloring, Column
from fastexpr.plot.results import gene_names
from fastexpr_kernels.jit import Floats

#: A picture has no room for more columns than this.
MOST_SAMPLES = 1000
_MOST_GENES = 5000
_MOST_PRINTED, _MOST_NAMED = 10, 60
_LARGEST_Z = 3.0


def correlation(
    data: DataLike,
    *,
    color: Column = None,
    tree: "fx.explore.Tree | None" = None,
    cluster: bool = True,
    method: Literal["pearson", "spearman"] = "pearson",
    ax: Axes | None = None,
) -> Axes:
    """The correlation of every two samples. Of more than 1,000, an even selection is drawn.

    Parameters
    ----------
    data
        Normalised values, (genes, samples); or a square matrix from ``fx.explore.correlation``
        or ``fx.explore.distances``, which is known by having the same ids on both sides.
    color
        A sample column, or a value per sample: a band above the map.
    tree, cluster
        The order of the samples: that of this tree, else that of average linkage on the map
        itself, or with ``cluster=False`` that of ``color``.
    method
        For data, ``"pearson"`` or ``"spearman"``.

    Examples
    --------
    >>> data = fx.normalize.log_cpm(fx.simulate.counts(500, 6))
    >>> correlation(data, color="group").images[0].get_array().shape
    (6, 6)
    """
    require_flag("cluster", cluster)
    data = as_dataset(data)
    columns = _Columns.of(data, color, tree)
    drawn = columns.drawn
    if data.genes.index.equals(data.samples.index) and _is_symmetric(data):
        values, title = data.select(drawn, drawn).to_numpy().astype(np.float64), "Correlation"
    else:
        values = fx.explore.correlation(data.select(samples=drawn), method).to_numpy()
        title = f"{method.capitalize()} correlation"
    are_distances = not np.nan_to_num(values.diagonal()).any() and (values > 0).any()
    if cluster and tree is None and len(drawn) > 1:
        apart = values if are_distances else 1 - values
        apart = np.nan_to_num(apart, nan=np.nanmax(apart, initial=1.0)).clip(0)
        np.fill_diagonal(apart, 0)
        order = columns.cluster(np.maximum(apart, apart.T), "precomputed")
        values = values[np.ix_(order, order)]

    # The diagonal says nothing, and would take up most of the colour scale.
    others = values[~np.eye(len(values), dtype=bool) & np.isfinite(values)]
    norm = Normalize(*((others.min(), others.max()) if len(others) else (0, 1)))
    n = len(columns.ids)
    ax = style.axes(ax, (6.8, 5.6) if n <= 30 else (9.6, 9))
    palette = style.SEQUENTIAL + "_r" * bool(are_distances)
    _draw(ax, values, n, columns, norm, palette, "Distance" if are_distances else title)
    columns.coloring.label_axis(ax, "y", columns.ids)
    if n <= _MOST_PRINTED:
        for (row, column), value in np.ndenumerate(values):
            if row != column and np.isfinite(value):
                ink = "black" if (norm(value) > 0.55) != are_distances else "white"
                words = f"{value:.3g}" if are_distances else f"{value:.3f}"
                ax.text(column, row, words, color=ink, fontsize=7, ha="center", va="center")
    return ax


def heatmap(
    data: DataLike,
    genes: Any = 40,
    *,
    color: Column = None,
    names: Any = None,
    standardize: bool = True,
    tree: "fx.explore.Tree | None" = None,
    cluster: bool = True,
    cluster_genes: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Some genes in every sample, both clustered. Missing values are grey.

    Parameters
    ----------
    data
        Normalised values, (genes, samples). Only the genes and samples that are drawn are loaded.
    genes
        How many of the most variable genes to draw, or which: ids or a mask. At most 5,000.
    color, tree, cluster
        As for ``correlation``. Here too, at most 1,000 samples are drawn.
    names
        What to call genes instead of their ids: a gene column, or a mapping from ids.
    standardize
        Show each value in standard deviations from its gene's mean, up to 3.
    cluster_genes
        If False, the genes stay in the order given.

    Examples
    --------
    >>> data = fx.normalize.log_cpm(fx.simulate.counts(500, 6))
    >>> heatmap(data, 20, color="group").images[0].get_array().shape
    (20, 6)
    """
    flags = {"standardize": standardize, "cluster": cluster, "cluster_genes": cluster_genes}
    for name, flag in flags.items():
        require_flag(name, flag)
    data = as_dataset(data)
    if data.scale == "counts":
        data.require_scale("log2", "A heat map")
    columns = _Columns.of(data, color, tree)
    if isinstance(genes, int | np.integer):
        require_whole("genes", genes, 1, _MOST_GENES)
        data = fx.normalize.filter_by_variance(data, int(genes)) if genes < data.shape[0] else data
    elif (data := data.select(genes)).shape[0] > _MOST_GENES:
        raise InputError(f"A heat map shows at most {_MOST_GENES:,} genes, not {data.shape[0]:,}.")
    values = data.select(samples=columns.drawn).to_numpy().astype(np.float64)
    values[np.isinf(values)] = np.nan
    summary = fx.stats.describe(data)
    means, sds = summary[["mean"]].to_numpy(), summary[["sd"]].to_numpy()
    if standardize:
        values, means = (values - means) / np.where(sds > 0, sds, np.inf), np.zeros_like(means)
    # A missing value counts as its gene's mean, so that every two rows have a distance.
    filled = np.nan_to_num(np.where(np.isnan(values), means, values))
    if cluster and tree is None and values.shape[1] > 1:
        values = values[:, columns.cluster(filled, "euclidean")]
    gene_tree = _tree(filled.T, "euclidean") if cluster_genes and len(values) > 1 else None
    rows = np.arange(len(values)) if gene_tree is None else gene_tree.order
    labels = gene_names(data.genes, rows, names)

    height = 4 + 0.09 * np.clip(len(rows), 15, None) if len(rows) <= _MOST_NAMED else 7
    ax = style.axes(ax, (7 if len(columns.ids) <= 30 else 9.6, height))
    if standardize:
        reach = min(np.abs(filled).max(), _LARGEST_Z) or 1.0
        scale = Normalize(-reach, reach), style.DIVERGING, "SDs from the gene's mean"
    else:
        scale = Normalize(), style.SEQUENTIAL, value_title(data)
    _draw(ax, values[rows], len(rows), columns, *scale, gene_tree)
    style.name_ticks(ax, "y", labels, thin=False)
    ax.set_ylabel(f"{len(rows):,} genes")
    return ax


@dataclass
class _Columns:
    """The samples from left to right, and the positions in the data of those that are drawn."""

    ids: pd.Index
    coloring: Coloring
    drawn: NDArray[np.intp]
    tree: "fx.explore.Tree | None"
    total: int

    @classmethod
    def of(cls, data: "fx.Dataset", color: Column, tree: "fx.explore.Tree | None") -> "_Columns":
        coloring, ids = Coloring.of(color, data.samples), data.samples.index
        if tree is None:
            order = drawn = coloring.spread(MOST_SAMPLES)
        else:
            order = locate(ids, as_ids(tree.labels), "sample", "The dataset")[tree.order]
            drawn = order[groups.evenly(len(order), MOST_SAMPLES)]
        return cls(ids[order], coloring.take(order), drawn, tree, len(ids))

    def cluster(self, values: Floats, metric: Any) -> NDArray[np.intp]:
        """Put the samples in the order of a tree of these columns, and return that order."""
        self.tree = _tree(values, metric)
        order = self.tree.order
        self.ids, self.coloring = self.ids[order], self.coloring.take(order)
        return order


def _tree(values: Floats, metric: Any) -> "fx.explore.Tree":
    return fx.explore.hierarchical(fx.Dataset(values, scale="unknown"), metric)


def _is_symmetric(data: "fx.Dataset") -> bool:
    """Ids alone cannot tell, since a square array without any has 0, 1, ... on both sides."""
    corner = data.select(slice(20), slice(20)).to_numpy()
    return np.allclose(corner, corner.T, equal_nan=True)


def _draw(
    ax: Axes,
    values: Floats,
    height: int,
    columns: _Columns,
    norm: Normalize,
    palette: str,
    title: str,
    row_tree: "fx.explore.Tree | None" = None,
) -> None:
    """The map has a unit square per cell. The band and the trees lie above it and to its right."""
    width, coloring = len(columns.ids), columns.coloring
    right, top = width - 0.5, -0.5
    colors = mpl.colormaps[palette].with_extremes(bad=style.GREY)
    frame = (-0.5, right, height - 0.5, top)
    image = ax.imshow(values, colors, norm, aspect="auto", extent=frame, interpolation="nearest")
    if coloring.levels or coloring.scale is not None:
        coloring.strip(ax, top - 0.008 * height, top - 0.04 * height)
        top -= 0.044 * height
    if columns.tree is not None:
        draw_branches(ax, _beside(columns.tree, top, -0.13 * height))
        top -= 0.135 * height
    if row_tree is not None:
        draw_branches(ax, _beside(row_tree, right, 0.12 * width)[..., ::-1])
        right += 0.125 * width
    ax.set(xlim=(-0.5, right), ylim=(height - 0.5, top))
    ax.spines[:].set_visible(False)
    part = f"{len(columns.drawn):,} of " * (len(columns.drawn) < columns.total)
    ax.set_xlabel(f"{part}{columns.total:,} samples")
    coloring.label_axis(ax, "x", columns.ids)
    clipped = palette == style.DIVERGING and (np.abs(values) > _LARGEST_Z).any()
    groups.color_bar(ax, image, title, bottom=0.0, extend="both" if clipped else "neither")
    coloring.key(ax)


def _beside(tree: "fx.explore.Tree", base: float, reach: float) -> Floats:
    lines = branches(tree)
    lines[..., 1] = base + reach * lines[..., 1] / (lines[..., 1].max() or 1.0)
    return lines
