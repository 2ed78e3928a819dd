"""From distances to SciPy's linkage matrix: by SciPy, or from a file if they exceed the budget."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd

from fastexpr import engine
from fastexpr.errors import InputError, listing
from fastexpr.explore.items import Items, fewer, require_memory
from fastexpr.explore.metrics import Pairs
from fastexpr.explore.tiling import upper_tiles
from fastexpr_kernels import clusters as kernels
from fastexpr_kernels.jit import Floats

LINKAGES = {"single": kernels.SINGLE, "average": kernels.AVERAGE, "complete": kernels.COMPLETE}
# The file of distances may be this many times the memory budget.
_MOST_SPILL = 8


class UndefinedDistanceError(InputError):
    """Some pair has no distance."""


def require_room(items: Items) -> None:
    """Refuse at once more items than can be linked."""
    n = len(items)
    size = 8 * n * n
    what = f"Clustering {n:,} {items.kind}, with {size / 2**30:,.2f} GiB of distances on disk,"
    require_memory(size / _MOST_SPILL, what, f"{fewer(items)}, use fx.explore.kmeans")


def link(pairs: Pairs, ids: pd.Index, linkage: str) -> Floats:
    """SciPy's linkage matrix."""
    n, tiles = len(pairs), defined_tiles(pairs, ids)
    # SciPy copies its input, so half the matrix is held twice.
    if 8 * n * n > engine.current_settings().memory * 3 // 4:
        scratch = engine.current_settings().scratch
        folder = scratch if scratch and Path(scratch).is_dir() else None
        with tempfile.TemporaryFile(prefix="fastexpr-", dir=folder) as file:
            return _link_rows(_RowFile(file, n, tiles), n, LINKAGES[linkage])
    from scipy.cluster import hierarchy

    condensed = np.empty(n * (n - 1) // 2)
    for rows, columns, tile in tiles:
        kernels.condense(tile, rows.start, columns.start, n, condensed)
    return hierarchy.linkage(condensed, linkage)


def refuse_constant(pairs: Pairs, ids: pd.Index) -> None:
    if (constant := pairs.constant).any():
        kind = pairs.items.kind
        how = "fx.normalize.filter_by_variance(data)" if kind == "genes" else "data.select"
        raise UndefinedDistanceError(
            f"The {pairs.metric} distance is undefined for {kind} that do not vary: "
            f"{listing(ids[constant])}. Leave them out with {how}."
        )


def defined_tiles(pairs: Pairs, ids: pd.Index) -> Iterator[tuple[slice, slice, Floats]]:
    """The tiles of distances on or above the diagonal. A missing distance is refused."""
    refuse_constant(pairs, ids)
    for rows, columns, tile in upper_tiles(pairs, pairs.distances, "Distances"):
        if not np.isfinite(tile).all():
            if rows == columns:
                np.fill_diagonal(tile, 0)  # So that the message names two items.
            row, column = divmod(int(np.isfinite(tile).argmin()), tile.shape[1])
            raise UndefinedDistanceError(
                f"There is no distance between {ids[rows][row]!r} and {ids[columns][column]!r}: "
                "they share too few values that vary. Fill in missing values, or leave one out."
            )
        yield rows, columns, tile


class _RowFile:
    """A square matrix in a file. Unlike a memory map, it does not add to the process's memory."""

    def __init__(
        self, file: IO[bytes], n: int, tiles: Iterator[tuple[slice, slice, Floats]]
    ) -> None:
        self.file, self.n = file, n
        for rows, columns, tile in tiles:
            for row, values in enumerate(tile, rows.start):
                self.write(row, values, columns.start)
            if rows != columns:
                for row, values in enumerate(np.ascontiguousarray(tile.T), columns.start):
                    self.write(row, values, rows.start)

    def write(self, row: int, values: Floats, column: int = 0) -> None:
        self.file.seek(8 * (row * self.n + column))
        self.file.write(values.data)

    def read(self, row: int) -> Floats:
        self.file.seek(8 * row * self.n)
        return np.frombuffer(self.file.read(8 * self.n))


def _link_rows(rows: _RowFile, n: int, linkage: int) -> Floats:
    """The nearest-neighbour chain, on each cluster's row of distances to all single items.

    A merge then changes one row and no column, which is what suits a file.
    """
    owners, sizes, heights = np.arange(n), np.ones(n, np.int64), np.zeros(n)
    merges = np.empty((n - 1, 4))
    chain: list[tuple[int, float]] = []
    for merge in merges:
        chain = chain or [(int(owners[0]), np.inf)]
        while True:
            last, reach = chain[-1]
            row = rows.read(last)
            nearest, distance = kernels.nearest_cluster(row, owners, sizes, last, linkage)
            # Rounding can make a distance differ with the end it is seen from, and so close a loop.
            if distance >= reach or any(nearest == earlier for earlier, _ in chain):
                break
            chain.append((nearest, distance))
        other = chain[-2][0]
        del chain[-2:]
        if linkage == kernels.AVERAGE:
            row = (sizes[last] * row + sizes[other] * rows.read(other)) / sizes[[last, other]].sum()
        else:
            row = (np.minimum if linkage == kernels.SINGLE else np.maximum)(row, rows.read(other))
        gone, kept = sorted((last, other))
        rows.write(kept, row)
        owners[owners == gone] = kept
        sizes[kept], sizes[gone] = sizes[kept] + sizes[gone], 0
        heights[kept] = max(reach, heights[kept], heights[gone])
        merge[:3] = gone, kept, heights[kept]
    merges = merges[np.argsort(merges[:, 2], kind="stable")]
    kernels.number_merges(merges)
    return merges
