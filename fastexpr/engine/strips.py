"""A pass: one function applied to every block of rows or columns of some matrices."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastexpr.engine import cluster, plan
from fastexpr.engine.blas import single_threaded_blas
from fastexpr.engine.matrix import ALL, GENES, SAMPLES, Axis, Matrix, Target
from fastexpr.engine.results import finish, merge, merge_stream
from fastexpr.engine.scheduler import run_each, run_in_order, ship, stop_if_cancelled

# Fewer rows than this would use only part of each cache line when a block is transposed.
_MIN_ROWS = 8


class ArrayTarget:
    """A (genes, samples) result in memory, laid out so that writing along ``axis`` is fast."""

    on_disk = False

    def __init__(self, shape: tuple[int, int], dtype: DTypeLike, axis: Axis = GENES) -> None:
        self.array = np.empty(shape, dtype, order="C" if axis == GENES else "F")

    def edges(self, axis: Axis) -> None:
        return None

    def strip(self, axis: Axis, span: slice) -> AbstractContextManager[NDArray[Any]]:
        return nullcontext((self.array if axis == GENES else self.array.T)[span])


def walk(
    axis: Axis,
    function: Callable[..., Any],
    *matrices: Matrix,
    label: str,
    into: Target | None = None,
    block_cells: int = plan.BLOCK_CELLS,
    min_rows: int = _MIN_ROWS,
    extra_cells: int = 0,
    in_order: bool = False,
    local: bool = False,
    light: bool = False,
) -> Any:
    """Call ``function(span, *blocks)`` for consecutive spans of genes or of samples.

    Each block is a private, writable, C-contiguous float64 copy of one matrix with the walked
    axis first: (genes, samples) by genes, and (samples, genes) by samples. With ``into``, a last
    argument of the same orientation is the part of the result that the function must fill.

    The function returns arrays, which are stacked in order, ``Total`` values, which are summed,
    None, or a (named) tuple of these. It should be a module-level function, with its parameters
    bound by ``functools.partial``, so that cluster workers can import it.

    Parameters
    ----------
    label
        What the progress bar calls this pass.
    block_cells, min_rows
        The size of a block, as far as the budget allows. The default is 1 MiB.
    extra_cells
        The float64 values of scratch that the function needs per row, if that is not just a few
        copies of the row.
    in_order
        Visit the blocks one after another on the calling thread, for a function that keeps state.
    local
        Never use a cluster, because the results are as large as the matrix.
    light
        The function takes a nanosecond or so per value, so a small matrix is not worth threads.
    """
    length = matrices[0].shape[axis]
    row_cells = max(1, sum(matrix.shape[1 - axis] for matrix in matrices))
    rows = plan.block_rows(row_cells + extra_cells, block_cells, min_rows)
    work = partial(_apply_by_blocks, function, rows)
    if length == 0:
        empty = [np.empty((0, matrix.shape[1 - axis])) for matrix in matrices]
        return None if into else finish(function(slice(0, 0), *empty))
    merged = _run_strips(axis, work, matrices, into, row_cells, rows, label, in_order, local, light)
    return finish(merged)


map_genes = partial(walk, GENES)
map_samples = partial(walk, SAMPLES)


def copy(matrix: Matrix, into: Target, *, label: str, axis: Axis = GENES) -> None:
    """Copy a matrix strip by strip, without passing through float64."""
    row_cells = matrix.shape[1 - axis]
    rows = plan.block_rows(row_cells, 2 * plan.BLOCK_CELLS, _MIN_ROWS)
    _run_strips(axis, _copy_strip, [matrix], into, row_cells, rows, label, light=True)


def _run_strips(
    axis: Axis,
    work: Callable[..., Any],
    matrices: Sequence[Matrix],
    into: Target | None,
    row_cells: int,
    rows_per_block: int,
    label: str,
    in_order: bool = False,
    local: bool = False,
    light: bool = False,
) -> Any:
    first, task = matrices[0], partial(_strip_task, axis, work, matrices, into)
    # A pass that walks its result has only a stand-in to read, and its function reads the rest.
    stored = into.on_disk and (first.on_disk or _is_blank(first)) if into else first.on_disk
    shipped = ship(task, first, label) if stored and not (in_order or local) else None
    with single_threaded_blas(), cluster.sized_for(shipped and cluster.active_client()):
        write_edges = into.edges(axis) if into else None
        spans = plan.plan_strips(
            first.shape[axis], row_cells, rows_per_block, first.edges(axis), write_edges, light
        )
        if in_order:
            return merge_stream(run_in_order(task, spans, label))
        return run_each(shipped or task, spans, merge, label=label, writes=into is not None)


def _is_blank(matrix: Matrix) -> bool:
    return getattr(getattr(matrix, "array", None), "strides", None) == (0, 0)


def _strip_task(
    axis: Axis,
    work: Callable[..., Any],
    matrices: Sequence[Matrix],
    into: Target | None,
    span: slice,
) -> Any:
    strips = [m.read(span, ALL) if axis == GENES else m.read(ALL, span).T for m in matrices]
    # Entered here too for cluster workers, which are other processes.
    with single_threaded_blas(), into.strip(axis, span) if into else nullcontext() as out:
        return work(span, strips, out)


def _copy_strip(span: slice, strips: Sequence[NDArray[Any]], out: NDArray[Any]) -> None:
    out[...] = strips[0]


def _apply_by_blocks(
    function: Callable[..., Any],
    rows: int,
    span: slice,
    strips: Sequence[NDArray[Any]],
    out: NDArray[Any] | None,
) -> Any:
    from fastexpr_kernels.layout import as_block

    # A block is freed before the next is made, which then reuses its pages while they are warm.
    def apply(part: slice) -> Any:
        stop_if_cancelled()
        local = slice(part.start - span.start, part.stop - span.start)
        blocks = [as_block(strip[local]) for strip in strips]
        return function(part, *blocks) if out is None else function(part, *blocks, out[local])

    return merge_stream(map(apply, plan.split(span, rows)))
