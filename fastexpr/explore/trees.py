"""Hierarchical clustering: the tree, its cuts, and the support for its branches."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

import numpy as np
import pandas as pd

from fastexpr import engine
from fastexpr.dataset import DataLike, as_dataset
from fastexpr.engine.scheduler import stop_if_cancelled
from fastexpr.errors import InputError, require_choice, warn
from fastexpr.explore.items import Between, Items
from fastexpr.explore.linking import LINKAGES, UndefinedDistanceError, link, require_room
from fastexpr.explore.metrics import PRECOMPUTED, Metric, Pairs, checked_items, chosen_metric
from fastexpr.limits import require_at_least, require_seed, require_whole
from fastexpr_kernels.clusters import branches, clade_keys
from fastexpr_kernels.jit import Floats, Ints

_MOST_RESAMPLES = 100_000


@dataclass(frozen=True, repr=False, eq=False)
class Tree:
    """The result of ``fx.explore.hierarchical``.

    Attributes
    ----------
    linkage
        SciPy's linkage matrix: per merge, the two nodes, the height and the size. Node ``i`` is
        ``labels[i]``, and node ``len(labels) + i`` is merge ``i``.
    labels
        The ids of the samples or genes, in input order.
    support
        After a bootstrap, for each merge, the share of resampled trees that have its cluster.
    """

    linkage: Floats
    labels: pd.Index
    support: Floats | None = None

    @cached_property
    def order(self) -> Ints:
        """The positions of the labels from left to right, as SciPy and R's ``hclust`` draw them."""
        from scipy.cluster.hierarchy import leaves_list

        return leaves_list(self.linkage).astype(np.int64)

    @property
    def merges(self) -> pd.DataFrame:
        """``linkage`` and any ``support`` as a table, indexed by node."""
        n, (left, right) = len(self.labels), _children(self.linkage).T
        table = {"left": left, "right": right, "height": self.linkage[:, 2]}
        table["size"] = self.linkage[:, 3].astype(np.int64)
        if self.support is not None:
            table["support"] = self.support
        return pd.DataFrame(table, pd.RangeIndex(n, 2 * n - 1, name="node"))

    def members(self, node: int) -> pd.Index:
        """The labels below a node."""
        n = len(self.labels)
        require_whole("node", node, 0, 2 * n - 2)
        return self.labels[branches(_children(self.linkage[: max(0, node - n + 1)]), n) == node]

    def cut(self, k: int | None = None, *, height: float | None = None) -> pd.Series:
        """Each item's cluster, for ``k`` clusters or for the merges up to ``height``.

        Clusters are numbered from 1 in the order of their first items, as by R's ``cutree``.
        """
        n = len(self.labels)
        if (k is None) == (height is None):
            raise InputError("Give either k, the number of clusters, or the height to cut at.")
        if k is None:
            require_at_least("height", height, 0)
            k = n - int((self.linkage[:, 2] <= height).sum())  # type: ignore[operator]
        require_whole("k", k, 1, n)
        tops = branches(_children(self.linkage[: n - k]), n)
        return pd.Series(pd.factorize(tops)[0] + 1, self.labels, name="cluster")

    def __repr__(self) -> str:
        return f"<Tree of {len(self.labels):,} items, of height {self.linkage[-1, 2]:.4g}>"


def hierarchical(
    data: DataLike,
    metric: Metric | Literal["precomputed"] | None = None,
    linkage: Literal["single", "average", "complete"] = "average",
    between: Between = "samples",
    *,
    bins: int | None = None,
    bootstrap: int = 0,
    seed: int = 0,
) -> Tree:
    """Cluster the samples or genes into a tree, as R's ``hclust`` does.

    Parameters
    ----------
    data
        Normalised expression, (genes, samples), or a square table of distances.
    metric, between, bins
        As for ``distances``; or ``"precomputed"``. The default is ``"euclidean"``, unless the data
        are symmetric with a zero diagonal, and so are distances already.
    linkage
        The distance of two clusters is the least (``"single"``), the ``"average"`` or the greatest
        (``"complete"``) between their members.
    bootstrap, seed
        Build this many further trees, from genes drawn with replacement (samples, in a tree of
        genes), to give each cluster its ``support``.

    Notes
    -----
    Distances that exceed the memory budget go to a temporary file, of up to eight times its size.

    Examples
    --------
    >>> values = np.random.default_rng(0).normal(8, 0.5, (200, 6))
    >>> values[:40, :3] += 3
    >>> values[40:80, 3:] += 3
    >>> tree = hierarchical(values, "pearson", bootstrap=20)
    >>> tree.cut(2).tolist()
    [1, 1, 1, 2, 2, 2]
    >>> tree.merges.query("size == 3")["support"].tolist()
    [1.0, 1.0]
    """
    data, name = chosen_metric(as_dataset(data), metric)
    items = checked_items(data, between, name, bins)
    require_choice("linkage", linkage, LINKAGES)
    require_whole("bootstrap", bootstrap, 0, _MOST_RESAMPLES)
    require_seed(seed)
    if len(items) < 2:
        raise InputError(f"Clustering needs at least two {between}.")
    if bootstrap and name == PRECOMPUTED:
        raise InputError("The bootstrap resamples the expression values: give them, not distances.")
    require_room(items)
    ids = items.ids(data)
    merges = link(Pairs.of(data, items, name, bins), ids, linkage)
    if not bootstrap:
        return Tree(merges, ids)
    resampling = _Resampling(ids, items, name, bins, linkage, seed)
    return Tree(merges, ids, resampling.support(merges, bootstrap))


def _children(linkage: Floats) -> Ints:
    return linkage[:, :2].astype(np.int64, order="C")


@dataclass(frozen=True)
class _Resampling:
    ids: pd.Index
    items: Items
    metric: str
    bins: int | None
    linkage: str
    seed: int

    def support(self, merges: Floats, resamples: int) -> Floats:
        settings, n = engine.current_settings(), len(self.items)
        # A cluster is known by the sum of its members' random keys.
        keys = np.random.default_rng(0).integers(2**64, size=n, dtype=np.uint64)
        # Small trees are built side by side, and large ones each on all threads.
        small = 16 * n * n * settings.threads <= settings.memory and not self.items.matrix.on_disk
        lanes = min(settings.threads if small else 1, resamples)
        inner = {
            "threads": settings.threads // lanes,
            "memory": max(settings.memory // lanes, 2**20),
        }
        count = partial(self._count, inner, keys, clade_keys(_children(merges), keys))
        shares = [range(lane, resamples, lanes) for lane in range(lanes)]
        found = sum(engine.map_items(count, shares, label="Resampling"), np.zeros(n - 1))
        # Every tree has the root.
        if found[-1] < resamples:
            warn(
                f"{resamples - found[-1]:,.0f} of {resamples:,} resamples left some pair without "
                "a distance, and do not count towards the support."
            )
        return found / (found[-1] or np.nan)

    def _count(
        self, settings: dict[str, int], keys: np.ndarray, clades: np.ndarray, resamples: range
    ) -> Floats:
        found, width, ids = np.zeros(len(clades)), self.items.n_features, self.ids
        for resample in resamples:
            stop_if_cancelled()
            drawn = np.random.default_rng([self.seed, resample]).integers(width, size=width)
            items = self.items.with_features(np.sort(drawn))
            with engine.configure(threads=settings["threads"], memory=settings["memory"]):
                try:
                    merges = link(Pairs.unchecked(items, self.metric, self.bins), ids, self.linkage)
                except UndefinedDistanceError:
                    continue
            found += np.isin(clades, clade_keys(_children(merges), keys))
        return found
