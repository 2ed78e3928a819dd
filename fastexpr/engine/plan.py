"""Sizes: a task reads one strip, and hands it to the function in blocks that stay in cache."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from fastexpr.engine.settings import current_settings

# Smaller blocks suit the cache a little better, but threads then queue for the GIL between them.
BLOCK_CELLS = 2**17
_TILE_CELLS = 2**18
_STORED_STRIP_CELLS = 2**24
_MEMORY_STRIP_CELLS = 2**22
_SMALLEST_TASK_CELLS = 2**15
# Starting threads takes about as long as a light pass over this many cells.
_LIGHT_TASK_CELLS = 2**19
_TASKS_PER_THREAD = 4


def strip_cells() -> int:
    """Cells in the largest strip. A thread holds one read, one written and copies of each."""
    settings = current_settings()
    return settings.memory // settings.threads // (4 * 8)


def tile_shape(shape: tuple[int, int]) -> tuple[int, int]:
    """Tiles for a (genes, samples) matrix, so that a row or a column of them fits in a strip."""
    cells = shape[0] * shape[1]
    limit = min(strip_cells(), _STORED_STRIP_CELLS)
    bands = max(1, math.ceil(math.sqrt(cells / _TILE_CELLS)))

    def side(length: int, across: int) -> int:
        return max(1, min(math.ceil(length / bands), limit // max(across, 1)))

    return side(shape[0], shape[1]), side(shape[1], shape[0])


def block_rows(row_cells: int, block_cells: int, min_rows: int) -> int:
    """Rows per block. The budget leaves room for a few temporaries of the block's size."""
    return max(1, min(max(block_cells // row_cells, min_rows), strip_cells() // 4 // row_cells))


def plan_strips(
    length: int,
    row_cells: int,
    rows_per_block: int,
    read_edges: NDArray[np.intp] | None,
    write_edges: NDArray[np.intp] | None,
    light: bool = False,
) -> list[slice]:
    """Cut an axis into strips: at tile edges if there are any, else evenly among the threads."""
    threads = current_settings().threads
    n_tasks = max(
        min(math.ceil(length / rows_per_block), threads * _TASKS_PER_THREAD),
        min(math.ceil(length * row_cells / _SMALLEST_TASK_CELLS), threads),
        math.ceil(length * row_cells / _MEMORY_STRIP_CELLS),
    )
    if light and read_edges is None and write_edges is None:
        n_tasks = min(n_tasks, math.ceil(length * row_cells / _LIGHT_TASK_CELLS))
    if n_tasks > 1:
        n_tasks = threads * math.ceil(n_tasks / threads)
    most_rows = max(1, strip_cells() // row_cells)
    aim = min(math.ceil(length / n_tasks), most_rows)
    if write_edges is not None:
        return _join_tiles(write_edges.tolist(), aim)
    if read_edges is None:
        return split(slice(0, length), aim)
    # A tile that spans several strips is decoded once for each, which beats an idle thread.
    most_rows = min(most_rows, max(aim, math.ceil(length / threads)))
    strips = _join_tiles(read_edges.tolist(), aim)
    return [part for strip in strips for part in split(strip, most_rows)]


def split(span: slice, most: int) -> list[slice]:
    """The fewest near-equal parts of at most ``most`` rows."""
    length = span.stop - span.start
    n_parts = math.ceil(length / most)
    cuts = (span.start + length * part // n_parts for part in range(n_parts + 1))
    return [slice(start, stop) for start, stop in pairwise(cuts)]


def _join_tiles(edges: Sequence[int], rows: int) -> list[slice]:
    strips = [slice(edges[0], edges[1])]
    for start, stop in pairwise(edges[1:]):
        if stop - strips[-1].start <= rows:
            strips[-1] = slice(strips[-1].start, stop)
        else:
            strips.append(slice(start, stop))
    return strips
