"""Self-organising maps, by Kohonen's batch algorithm."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from fastexpr import engine
from fastexpr.dataset import DataLike, as_dataset
from fastexpr.errors import InputError
from fastexpr.explore.items import Between, Items, require_memory
from fastexpr.explore.points import Geometry, as_points, condensed, items_to_centre, weighted_means
from fastexpr.limits import require_between, require_seed, require_whole
from fastexpr_kernels.clusters import add_to_rows
from fastexpr_kernels.jit import Floats, Ints

_LONGEST_SIDE, _MOST_EPOCHS, _MOST_SETTLING = 1000, 10_000, 50
# A pass holds the nodes, and up to about this many partial sums of their size.
_COPIES = 32
# So that a node far from every occupied one still has a weighted mean.
_LEAST_WEIGHT = 1e-200


@dataclass(frozen=True, repr=False, eq=False)
class SOM:
    """The result of ``fx.explore.som``. Nodes are numbered from 1, row by row.

    Attributes
    ----------
    clusters
        Each item's nearest node.
    centers
        The nodes' profiles: (genes, nodes) in a map of samples, (samples, nodes) in one of genes.
    nodes
        Each node's ``row`` and ``column`` on the grid, and its ``size``, which may be zero.
    within
        The sum of the squared distances from the items to their nodes.
    """

    clusters: pd.Series
    centers: pd.DataFrame
    nodes: pd.DataFrame
    within: float

    def __repr__(self) -> str:
        rows, columns = self.nodes[["row", "column"]].max()
        return f"<SOM: {len(self.clusters):,} items on {rows} x {columns} nodes>"


@engine.single_threaded_blas()
def som(
    data: DataLike,
    grid: tuple[int, int] = (3, 3),
    metric: Geometry = "euclidean",
    between: Between = "samples",
    *,
    epochs: int = 30,
    radius: float = 0.4,
    seed: int = 0,
) -> SOM:
    """Cluster the samples or genes on a grid, so that neighbouring nodes have similar profiles.

    Parameters
    ----------
    data, metric, between
        As for ``kmeans``.
    grid
        The numbers of rows and columns.
    epochs, radius
        In each epoch, every node becomes the mean of all items, weighted by a Gaussian of the grid
        distance to their nearest node. Its width shrinks from half the grid to ``radius``, where
        up to 50 further epochs let the map settle. A larger radius gives a smoother map.
    seed
        For the items that the nodes start from.

    Examples
    --------
    >>> found = som([[0.0, 0.1, 5.0, 5.1, 10.0, 10.1]], (1, 3))
    >>> found.nodes["size"].tolist(), found.clusters.iloc[2:4].tolist()
    ([2, 2, 2], [2, 2])
    """
    data = as_dataset(data)
    items = items_to_centre(data, between, metric)
    if np.shape(grid) != (2,):
        raise InputError(
            f"grid must be the numbers of rows and columns, like (3, 4), not {grid!r}."
        )
    for side in grid:
        require_whole("Each side of the grid", side, 1, _LONGEST_SIDE)
    require_whole("epochs", epochs, 1, _MOST_EPOCHS)
    require_between("radius", radius, 0)
    require_seed(seed)
    size = int(grid[0]) * int(grid[1])
    needed = 8 * size * (4 * size + _COPIES * items.n_features)
    require_memory(needed, f"A map of {size:,} nodes", "Use a smaller grid or fewer genes")

    points = as_points(data, items, metric)
    places = np.indices(grid).reshape(2, -1)
    steps = sum(np.subtract.outer(along, along) ** 2 for along in places)
    radii = np.geomspace(radius, max(max(grid) / 2, radius), epochs)[::-1]
    sources, weights, clusters, within = _train(condensed(points), np.sqrt(steps), radii, seed)
    names = pd.RangeIndex(1, size + 1, name="cluster")
    sizes = np.bincount(clusters, minlength=size)
    return SOM(
        pd.Series(clusters + 1, items.ids(data), name="cluster"),
        pd.DataFrame(weighted_means(points, sources, weights), items.feature_ids(data), names),
        pd.DataFrame({"row": places[0] + 1, "column": places[1] + 1, "size": sizes}, names),
        within,
    )


def _train(
    points: Items, steps: Floats, radii: Floats, seed: int
) -> tuple[Ints, Floats, Ints, float]:
    """The clusters and weights whose means are the final nodes, and the items' fit to those."""
    rng, size = np.random.default_rng(seed), len(steps)
    chosen = rng.choice(len(points), size, replace=size > len(points))
    nodes = points.read(chosen).astype(np.float64)
    clusters, sums, within = _assign(points, nodes)
    for radius in [*radii, *[radii[-1]] * _MOST_SETTLING]:
        weights = np.maximum(np.exp(-0.5 * (steps / radius) ** 2), _LEAST_WEIGHT)
        nodes = weights @ sums / (weights @ np.bincount(clusters, minlength=size))[:, None]
        sources = clusters
        clusters, sums, within = _assign(points, nodes)
        if radius == radii[-1] and (clusters == sources).all():
            break
    return sources, weights, clusters, float(within)


def _assign(points: Items, nodes: Floats) -> tuple[Ints, Floats, float]:
    """Each item's nearest node, each node's sum of items, and the sum of squared distances."""
    origin = nodes.mean(axis=0)
    work, rows = partial(_nearest, origin, nodes - origin), 4 * len(nodes)
    return engine.walk(
        points.axis, work, points.matrix, label="Mapping", min_rows=rows, extra_cells=len(nodes)
    )


def _nearest(
    origin: Floats, nodes: Floats, span: slice, block: Floats
) -> tuple[Ints, engine.Total, engine.Total]:
    centred, sums = block - origin, np.zeros(nodes.shape)
    closeness = centred @ nodes.T - np.einsum("ij,ij->i", nodes, nodes) / 2
    nearest = closeness.argmax(axis=1)
    add_to_rows(block, nearest, sums)
    centred -= nodes[nearest]
    return nearest, engine.Total(sums), engine.Total(np.vdot(centred, centred))
