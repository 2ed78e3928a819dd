"""Each metric, for one tile of pairs: some items against some others.

A pair is compared on the features where both have a value.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import iadd
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from fastexpr import engine
from fastexpr.dataset import Dataset
from fastexpr.engine import plan
from fastexpr.engine.matrix import ALL
from fastexpr.engine.scheduler import stop_if_cancelled
from fastexpr.errors import InputError, require_choice
from fastexpr.explore.items import Between, Items, Spreads
from fastexpr.limits import require_whole
from fastexpr.normalize.checks import refuse_raw_counts
from fastexpr_kernels import pairs as kernels
from fastexpr_kernels.bucket_ranks import average_ranks
from fastexpr_kernels.jit import Bools, Floats
from fastexpr_kernels.layout import as_block

Metric: TypeAlias = Literal["euclidean", "manhattan", "pearson", "spearman", "mutual_information"]
METRICS: tuple[Metric, ...] = get_args(Metric)
CORRELATIONS = ("pearson", "spearman")
SIMILARITIES = (*CORRELATIONS, "mutual_information")
PRECOMPUTED = "precomputed"

_MOST_BINS = 100
_PART_CELLS, _CACHED_CELLS, _FEWEST_FEATURES = 2**21, 2**17, 512
# The share of a sum of squares below which a variance is rounding error.
_NO_VARIANCE = 1e-13
_CORNER = slice(0, 32)
_SMALLEST_SHARED_WORK = 2**24

_Sums: TypeAlias = list[Floats]


@dataclass(frozen=True)
class Pairs:
    """All pairs of some items under a metric. For the rank metrics, ``items`` are ranks or bins."""

    items: Items
    metric: str
    spreads: Spreads
    bins: int = 0
    #: A similarity that rests on fewer features is NaN.
    fewest: int = 2

    @classmethod
    def of(cls, data: Dataset, items: Items, metric: str, bins: int | None = None) -> "Pairs":
        """Check the values, and take the passes that the metric needs first."""
        if metric in (PRECOMPUTED, *SIMILARITIES[1:]):
            return cls.unchecked(items, metric, bins)
        return cls(items, metric, items.finite_spreads(data, f"The {metric} metric"))

    @classmethod
    def unchecked(cls, items: Items, metric: str, bins: int | None) -> "Pairs":
        if metric == PRECOMPUTED:
            return cls(items, metric, Spreads(np.empty(0, np.int64), np.empty(0), np.empty(0)))
        if metric not in SIMILARITIES[1:]:
            return cls(items, metric, items.spreads())
        if metric == "mutual_information" and bins is None:
            bins = min(max(2, round(items.n_features ** (1 / 3))), _MOST_BINS)
        found: list[Spreads] = []

        def fill(target: engine.Target) -> None:
            work = partial(_rank, bins)
            found.append(engine.walk(items.axis, work, items.matrix, label="Ranking", into=target))

        dtype = np.uint8 if bins else np.float32 if items.n_features < 2**23 else np.float64
        ranks = Dataset(items.matrix).derive(fill, scale="unknown", axis=items.axis, dtype=dtype)
        return cls(replace(items, matrix=ranks.matrix), metric, found[0], bins or 0)

    def __len__(self) -> int:
        return len(self.items)

    @property
    def incomplete(self) -> Bools:
        return self.spreads.counts < self.items.n_features

    @property
    def constant(self) -> Bools:
        """The items that have no similarity to any other."""
        return (self.spreads.squares == 0) & (self.metric in SIMILARITIES)

    @property
    def needs_whole_items(self) -> bool:
        return bool(self.bins or (self.metric == "spearman" and self.incomplete.any()))

    @property
    def worth_threads(self) -> bool:
        return len(self) ** 2 * self.items.n_features > _SMALLEST_SHARED_WORK

    @property
    def splits_features(self) -> bool:
        """Whether threads share a tile's features, which repeats less work than smaller tiles."""
        plain_sums = not (self.bins or self.metric == PRECOMPUTED or self.incomplete.any())
        deep = self.items.n_features >= len(self) * engine.current_settings().threads
        return plain_sums and deep and self.worth_threads and not self.items.matrix.on_disk

    def unit_factors(self, span: slice = slice(None)) -> Floats:
        """One over the length of each centred item."""
        squares = self.spreads.squares[span]
        return 1 / np.sqrt(np.where(squares > 0, squares, np.nan))

    def values(self, cells: int, rows: slice, columns: slice) -> Floats:
        """A tile of similarities or, for other metrics, distances. It reads ``cells`` at a time."""
        if self.metric == PRECOMPUTED:
            return _given(self.items, rows, columns)
        tile = _Tile(self, rows, columns, cells)
        values = getattr(tile, self.metric)()
        if tile.mirror:
            kernels.mirror_upper(values)
            own = float(self.metric in SIMILARITIES)
            np.fill_diagonal(values, np.where(self.spreads.counts[rows] > 0, own, np.nan))
        return values

    def distances(self, cells: int, rows: slice, columns: slice) -> Floats:
        values = self.values(cells, rows, columns)
        return np.subtract(1, values, out=values) if self.metric in SIMILARITIES else values


def checked_items(data: Dataset, between: Between, metric: str, bins: int | None = None) -> Items:
    """The items to compare, once the arguments are known to make sense."""
    items = Items.of(data, between)
    if bins is not None:
        if metric != "mutual_information":
            raise InputError("bins applies only to the metric 'mutual_information'.")
        require_whole("bins", bins, 2, _MOST_BINS)
    if metric == PRECOMPUTED:
        if not _is_labelled_square(data):
            raise InputError(
                "Precomputed distances must be square, with the same ids on both axes. "
                f"These are {data.shape[0]:,} x {data.shape[1]:,}."
            )
        return items
    require_choice("metric", metric, METRICS)
    # Ranks within a sample are the one thing that does not follow its sequencing depth.
    if between == "genes" or metric not in SIMILARITIES[1:]:
        refuse_raw_counts(data, f"The {metric} metric between {between}")
    return items


def chosen_metric(data: Dataset, metric: str | None) -> tuple[Dataset, str]:
    """The default is Euclidean distance, unless the data evidently are distances already.

    Distances are returned with the same ids in the same order on both axes.
    """
    if metric is not None:
        require_choice("metric", metric, (*METRICS, PRECOMPUTED))
    square = _aligned(data)
    if metric == PRECOMPUTED or (metric is None and _is_symmetric(square, diagonal=0)):
        return square, PRECOMPUTED
    if _is_symmetric(square, diagonal=0):
        raise InputError(
            f"These are distances already, so metric={metric!r} would give distances of distances. "
            "Leave the metric out, or give the expression values."
        )
    if metric is None and _is_symmetric(square, diagonal=1):
        raise InputError(
            "These are correlations: give the distances 1 - r. To compare the columns of the "
            "table itself, name a metric."
        )
    return data, metric or "euclidean"


def _aligned(data: Dataset) -> Dataset:
    """A square table whose rows are named and ordered as its columns, if that can be done."""
    rows, columns = data.genes.index, data.samples.index
    if len(rows) != len(columns) or rows.equals(columns):
        return data
    if columns.isin(rows).all():
        return data.select(genes=columns)
    numbers = list(map(str, range(len(rows))))
    for ids, other in (rows, data.samples), (columns, data.genes):
        if ids.tolist() == numbers and other.index.is_unique:
            return Dataset(data.matrix, other, other)
    return data


def _is_symmetric(data: Dataset, diagonal: float) -> bool:
    if not _is_labelled_square(data):
        return False
    corner = data.matrix.read(_CORNER, _CORNER)
    symmetric = np.allclose(corner, corner.T, equal_nan=True)
    return bool(symmetric and np.allclose(corner.diagonal(), diagonal))


def _is_labelled_square(data: Dataset) -> bool:
    return data.genes.index.equals(data.samples.index)


def _given(items: Items, rows: slice, columns: slice) -> Floats:
    values = as_block(items.matrix.read(rows, columns))
    other = as_block(items.matrix.read(columns, rows).T)
    slack = 1e-6 * np.abs(values).max(initial=0, where=np.isfinite(values)) + 1e-12
    own = values.diagonal() if rows == columns else np.zeros(1)
    with np.errstate(invalid="ignore"):
        lopsided = (np.abs(values - other) > slack).any()
    if lopsided or (values < -slack).any() or (np.abs(own) > slack).any():
        raise InputError(
            "Precomputed distances must be symmetric, not negative, and zero on the diagonal. "
            "For correlations r, give 1 - r."
        )
    values = np.maximum((values + other) / 2, 0)
    if rows == columns:
        np.fill_diagonal(values, 0)
    return values


def _rank(bins: int | None, span: slice, block: Floats, out: NDArray[Any]) -> Spreads:
    counts = average_ranks(block)
    if bins:
        block = np.floor((block - 0.5) * bins / np.maximum(counts, 1)[:, None]) + 1
    out[...] = np.nan_to_num(block) if bins else block
    return Spreads(*kernels.row_spreads(block))


class _Tile:
    """A method for each metric. On the diagonal, only the upper triangle need be right."""

    def __init__(self, pairs: Pairs, rows: slice, columns: slice, cells: int) -> None:
        self.pairs, self.rows, self.columns, self.mirror = pairs, rows, columns, rows == columns
        self.shape = (rows.stop - rows.start, columns.stop - columns.start)
        self.depth = max(1, min(cells, _PART_CELLS) // max(self.shape))
        self.gaps = bool(pairs.incomplete[rows].any() or pairs.incomplete[columns].any())

    def euclidean(self) -> Floats:
        products, lengths, shared, *own = self._summed(self._euclidean_sums)
        if not self.gaps:
            lengths = np.add.outer(*([products.diagonal()] * 2 if self.mirror else own))
        total = np.zeros(self.shape)
        close = kernels.add_squared_distances(products, lengths, self.mirror, total)
        for left, right in self._parts(_CACHED_CELLS) if len(close[0]) else ():
            kernels.add_squared_differences(*self._blocks(left, right), *close, total)
        return np.sqrt(self._scaled_up(total, shared), out=total)

    def _euclidean_sums(self, features: slice) -> _Sums:
        products, lengths, shared = np.zeros(self.shape), self._no_counts(), self._no_counts()
        own = [np.zeros(side) for side in self.shape]
        for left, right in self._parts(_CACHED_CELLS, features):
            # Any origin gives the same distances, but one amid the items cancels least.
            origin = _centre(left) if self.gaps else np.full(len(left), 1 / len(left)) @ left
            x = left - origin
            y = x if self.mirror else right - origin
            if self.gaps:
                common = _Common(x, y)
                shared += common.counts()
                lengths += np.add(*common.sums(x * x, y * y))
            elif not self.mirror:
                for squares, side in zip(own, (x, y), strict=True):
                    squares += np.einsum("ij,ij->i", side, side)
            products += x @ y.T
        return [products, lengths, shared, *own]

    def manhattan(self) -> Floats:
        return self._scaled_up(*self._summed(self._manhattan_sums))

    def _manhattan_sums(self, features: slice) -> _Sums:
        total, shared = np.zeros(self.shape), self._no_counts()
        for left, right in self._parts(_CACHED_CELLS // 4, features):
            x, y = self._blocks(left, right)
            kernels.add_absolute_differences(x, y, self.mirror, total)
            if self.gaps:
                shared += _Common(x, y).counts()
        return [total, shared]

    def pearson(self) -> Floats:
        if not self.gaps:
            return self._complete_correlations()
        sums = np.zeros((6, *self.shape))
        for x, y in self._centred_parts():
            common = _Common(x, y)
            terms = common.counts(), x @ y.T, *common.sums(x, y), *common.sums(x * x, y * y)
            for total, term in zip(sums, terms, strict=True):
                total += term
        n, products, x, y, xx, yy = sums
        n[n < self.pairs.fewest] = np.nan
        x_spread, y_spread = xx - x * x / n, yy - y * y / n
        varies = (x_spread > _NO_VARIANCE * xx) & (y_spread > _NO_VARIANCE * yy)
        lengths = np.sqrt(np.where(varies, x_spread * y_spread, np.nan))
        return np.clip((products - x * y / n) / lengths, -1, 1)

    def spearman(self) -> Floats:
        if not self.gaps:
            return self._complete_correlations()
        values, shared = np.zeros((2, *self.shape))
        for x, y in self._centred_parts():
            shared += _Common(x, y).counts()
            values += x @ y.T
        pairs = self.pairs
        kernels.scale_products(values, *map(pairs.unit_factors, (self.rows, self.columns)))
        # Two items with the same gaps already have the right ranks.
        counts = pairs.spreads.counts
        wanted = shared < np.maximum.outer(counts[self.rows], counts[self.columns])
        if wanted.any():
            left, right = (np.nan_to_num(x).astype(np.int32, order="C") for x in self._whole())
            kernels.rerank_pairs(left, right, np.triu(wanted) if self.mirror else wanted, values)
        values[shared < pairs.fewest] = np.nan
        return values

    def mutual_information(self) -> Floats:
        left, right = (np.array(bins, order="C") for bins in self._whole())
        pairs = self.pairs
        return kernels.shared_information(left, right, pairs.bins, self.mirror, pairs.fewest)

    def _complete_correlations(self) -> Floats:
        (products,) = self._summed(self._centred_products)
        factors = self.pairs.unit_factors
        kernels.scale_products(products, factors(self.rows), factors(self.columns))
        return products

    def _centred_products(self, features: slice) -> _Sums:
        return [reduce(iadd, (x @ y.T for x, y in self._centred_parts(features)))]

    def _summed(self, sums: Callable[[slice], _Sums]) -> _Sums:
        """Sums over all features, which the threads share if there is no other tile for them."""
        items = self.pairs.items
        features = slice(0, items.n_features)
        if self.shape != (len(items), len(items)) or not self.pairs.splits_features:
            return sums(features)
        shares = plan.split(features, -(-items.n_features // engine.current_settings().threads))
        return [reduce(iadd, terms) for terms in zip(*engine.map_items(sums, shares), strict=True)]

    def _whole(self, features: slice = slice(None)) -> tuple[NDArray[Any], NDArray[Any]]:
        stop_if_cancelled()
        left = self.pairs.items.read(self.rows, features)
        return left, left if self.mirror else self.pairs.items.read(self.columns, features)

    def _parts(
        self, cells: int, features: slice = ALL
    ) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
        """Both sides on runs of features, cut down to about ``cells`` once they are read."""
        items, depth = self.pairs.items, max(_FEWEST_FEATURES, cells // max(self.shape))
        start, stop, _ = features.indices(items.n_features)
        for band in bands(items.matrix, items.across, self.depth):
            if band.stop <= start or band.start >= stop:
                continue
            left, right = self._whole(slice(max(band.start, start), min(band.stop, stop)))
            for part in plan.split(slice(0, left.shape[1]), depth):
                yield left[:, part], right[:, part]

    def _blocks(self, left: NDArray[Any], right: NDArray[Any]) -> tuple[Floats, Floats]:
        x = as_block(left)
        return x, x if self.mirror else as_block(right)

    def _centred_parts(self, features: slice = ALL) -> Iterator[tuple[Floats, Floats]]:
        means = self.pairs.spreads.means[:, None]
        for left, right in self._parts(_PART_CELLS, features):
            x = left - means[self.rows]
            yield x, x if self.mirror else right - means[self.columns]

    def _no_counts(self) -> Floats:
        return np.zeros(self.shape if self.gaps else 0)

    def _scaled_up(self, total: Floats, shared: Floats) -> Floats:
        """A sum over the shared features, as if it were over all."""
        if self.gaps:
            total *= self.pairs.items.n_features / np.where(shared > 0, shared, np.nan)
        return total


def bands(matrix: engine.Matrix, axis: engine.Axis, most: int) -> list[slice]:
    """Cut an axis into parts of at most ``most``, between the matrix's own tiles if they fit."""
    length, edges = matrix.shape[axis], matrix.edges(axis)
    if edges is None or np.diff(edges).max() > most:
        return plan.split(slice(0, length), most)
    parts, start = [], 0
    while start < length:
        stop = int(edges[np.searchsorted(edges, start + most, side="right") - 1])
        parts.append(slice(start, stop))
        start = stop
    return parts


def _centre(rows: NDArray[Any]) -> Floats:
    rows = rows[:: max(1, len(rows) // 16)]
    present = ~np.isnan(rows)
    return rows.sum(axis=0, where=present, dtype=float) / np.maximum(present.sum(axis=0), 1)


class _Common:
    """Sums over the features that both items of a pair have. It sets the missing values to zero."""

    def __init__(self, x: Floats, y: Floats) -> None:
        absent = np.isnan(x), np.isnan(y)
        x[absent[0]], y[absent[1]] = 0, 0
        # Only features with a gap need a matrix product.
        self.patchy = absent[0].any(axis=0) | absent[1].any(axis=0)
        self.left, self.right = (1.0 - side[:, self.patchy] for side in absent)

    def counts(self) -> Floats:
        return self.left @ self.right.T + (~self.patchy).sum()

    def sums(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        whole = (~self.patchy).astype(float)
        return (
            x[:, self.patchy] @ self.right.T + (x @ whole)[:, None],
            self.left @ y[:, self.patchy].T + y @ whole,
        )
