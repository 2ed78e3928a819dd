"""Visits all pairs of items a tile at a time, so that items x items is never needed at once."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import combinations
from typing import TypeVar

import numpy as np

from fastexpr import engine
from fastexpr.engine.scheduler import parallelism, progress
from fastexpr.explore.metrics import Pairs, bands
from fastexpr_kernels.jit import Floats

Result = TypeVar("Result")

_LONGEST_SIDE, _TILES_PER_THREAD = 1200, 4
# With missing values, a tile's work holds about this many arrays of the tile's or a part's size.
_ARRAYS = 24


def tile_cells() -> int:
    """The float64 values in the largest array that one thread should make."""
    settings = engine.current_settings()
    return settings.memory // settings.threads // (8 * _ARRAYS)


def item_bands(pairs: Pairs, side: int | None = None) -> list[slice]:
    """The runs of items that make the sides of tiles, each of at most ``side``."""
    items, cells = pairs.items, tile_cells()
    shared_within = side is None and pairs.splits_features
    side = side or min(_LONGEST_SIDE, math.isqrt(cells))
    if pairs.needs_whole_items:
        side = min(side, 8 * cells // items.n_features)
    threads = parallelism(items.matrix)
    if threads > 1 and pairs.worth_threads and not (shared_within and side >= len(items)):
        # With b bands there is the work of b * b / 2 whole tiles, and each thread needs one.
        side = min(side, math.ceil(len(items) / math.sqrt(2 * threads)))
    return bands(items.matrix, items.axis, max(1, side))


def whole_matrix(pairs: Pairs, work: Callable[[int, slice, slice], Floats]) -> Floats:
    """The tiles put together, for a caller that knows that they fit."""
    values = np.empty((len(pairs), len(pairs)))
    for rows, columns, tile in upper_tiles(pairs, work, "Comparing"):
        values[rows, columns] = tile
        if rows != columns:
            values[columns, rows] = tile.T
    return values


def upper_tiles(
    pairs: Pairs,
    work: Callable[[int, slice, slice], Result],
    label: str,
    spans: list[slice] | None = None,
) -> Iterator[tuple[slice, slice, Result]]:
    """``work(cells, rows, columns)`` for each tile on or above the diagonal."""
    spans = spans or item_bands(pairs)
    # The diagonal tiles take half the time, so they come last, to even out the threads.
    return map_tiles(pairs, work, [*combinations(spans, 2), *zip(spans, spans, strict=True)], label)


def map_tiles(
    pairs: Pairs,
    work: Callable[[int, slice, slice], Result],
    tiles: Sequence[tuple[slice, slice]],
    label: str,
) -> Iterator[tuple[slice, slice, Result]]:
    """The tiles and their results, in order. Only a few per thread are held at a time."""
    matrix, task = pairs.items.matrix, partial(_on_tile, work, tile_cells())
    # A cluster may have more threads than there is room for their results here.
    largest = max(rows.stop - rows.start for rows, _ in tiles)
    room = engine.current_settings().memory // 2 // (8 * largest**2)
    step = max(1, min(_TILES_PER_THREAD * parallelism(matrix), room))
    with progress(label, len(tiles)) as advance:
        for start in range(0, len(tiles), step):
            batch = tiles[start : start + step]
            with engine.single_threaded_blas(), engine.configure(progress=False):
                results = engine.map_items(task, batch, label=label, reads=matrix)
            for rows, columns in batch:
                yield rows, columns, results.pop(0)
                advance()


def _on_tile(
    work: Callable[[int, slice, slice], Result], cells: int, tile: tuple[slice, slice]
) -> Result:
    return work(cells, *tile)
