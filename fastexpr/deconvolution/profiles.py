"""The mean and variance of each gene in each cell type. A sparse reference stays sparse."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastexpr import engine
from fastexpr.dataset import Dataset
from fastexpr.deconvolution.matching import LARGEST_LOG
from fastexpr.engine import plan, results, scheduler
from fastexpr.errors import InputError, listing, warn
from fastexpr.scale import check_scale
from fastexpr_kernels.jit import Floats, Ints
from fastexpr_kernels.type_sums import cell_totals, count_kinds, type_sums

_PER_MILLION, _EVEN_TOTALS = 1e6, 1.5
_FEWEST_VALUES = 100
# Sparse strips are sized for the worst case, in which every value is stored.
_SPARSE_BLOCK_CELLS, _BLOCKS_PER_TASK = 2**22, 16
_SCANPY = "For scanpy's log-normalised values, pass log1p=True."


class Profiles(NamedTuple):
    """Means and variances, (genes, types), and per type the samples and their mean total."""

    means: Floats
    variances: Floats
    sizes: Ints
    totals: Floats
    per_million: bool


class _Kinds(NamedTuple):
    """Numbers of values. Large ones, as they were given, are too large to be logs."""

    negative: int
    positive: int
    fractional: int
    large: int


class _Strip(NamedTuple):
    """The parts of a CSR array, with the span of genes or cells that its rows are."""

    span: slice
    pointers: Ints
    columns: Ints
    values: Floats
    rows_are_genes: bool


def type_profiles(data: Dataset, types: Ints, per_million: bool | None, log1p: bool) -> Profiles:
    """Read the data twice. ``types`` numbers each sample's type from 0, or is -1 to skip it."""
    survey = partial(_survey, data.shape[1], np.exp(LARGEST_LOG) if log1p else LARGEST_LOG)
    totals, counts = _walk(data.matrix, survey, log1p, "Adding up cells")
    kinds = _Kinds(*counts)
    if np.isposinf(totals).any() and not log1p:
        culprits = listing(data.samples.index[np.isposinf(totals)])
        raise InputError(f"The reference has infinite values in sample {culprits}. Correct them.")
    _check_values(data, kinds, log1p)
    if per_million is None:
        # Estimated counts are fractional, but their depth still differs between replicates.
        like_counts = not kinds.fractional or _uneven(totals, types)
        declared = data.declared_scale
        per_million = log1p or declared == "counts" or (like_counts and declared != "linear")
    if (empty := (totals == 0) & (types >= 0)).any():
        warn(f"The signature leaves out {listing(data.samples.index[empty])}: no expression.")
    sizes = np.bincount(types[(types >= 0) & ~empty], minlength=types.max() + 1)
    factors = _PER_MILLION / np.where(totals > 0, totals, 1) if per_million else np.ones(len(types))
    work = partial(_add_up, data.shape[0], len(sizes), types, factors)
    sums = _walk(data.matrix, work, log1p, "Averaging cell types")
    means = sums[:, :, 0] / np.maximum(sizes, 1)
    squares = np.maximum(sums[:, :, 1] - sums[:, :, 0] * means, 0)
    variances = squares / np.where(sizes > 1, sizes - 1, np.nan)
    mean_totals = np.bincount(types[types >= 0], totals[types >= 0]) / np.maximum(sizes, 1)
    return Profiles(means, variances, sizes, mean_totals, bool(per_million))


def _uneven(totals: Floats, types: Ints) -> bool:
    kept = (types >= 0) & (totals > 0)
    by_type = pd.Series(totals[kept]).groupby(types[kept])
    return bool((by_type.max() > _EVEN_TOTALS * by_type.min()).any())


def _check_values(data: Dataset, kinds: _Kinds, log1p: bool) -> None:
    """Judge the scale by all values: a few sparse cells say little about it."""
    if kinds.negative:
        raise InputError(
            "The reference has negative values, so it is scaled or logged. Give counts or unlogged "
            "values. An AnnData often keeps them in a layer or in raw."
        )
    if log1p:
        if kinds.large:
            raise InputError(
                "The reference's values are too large to be logs: leave out log1p=True."
            )
        return
    evident = kinds.fractional and not kinds.large and kinds.positive >= _FEWEST_VALUES
    scale = data.declared_scale or ("log2" if evident else "unknown")
    try:
        check_scale(scale, data.declared_scale is not None, "linear", "A signature")
    except InputError as error:
        raise InputError(f"{error} {_SCANPY}") from None


def _survey(n_cells: int, large: float, strip: _Strip) -> tuple[Any, engine.Total]:
    span, pointers, columns, values, by_gene = strip
    length = n_cells if by_gene else span.stop - span.start
    totals = cell_totals(pointers, columns, values, by_gene, length)
    return engine.Total(totals) if by_gene else totals, engine.Total(count_kinds(values, large))


def _add_up(n_genes: int, n_types: int, types: Ints, factors: Floats, strip: _Strip) -> Any:
    span, pointers, columns, values, by_gene = strip
    cells = slice(None) if by_gene else span
    shape = (n_types, span.stop - span.start if by_gene else n_genes, 2)
    sums = np.zeros(shape)
    type_sums(pointers, columns, values, by_gene, types[cells], factors[cells], sums)
    return sums.swapaxes(0, 1) if by_gene else engine.Total(sums.swapaxes(0, 1))


def _walk(matrix: engine.Matrix, work: Callable[[_Strip], Any], log1p: bool, label: str) -> Any:
    """Apply ``work`` to the whole matrix, in the direction in which its values lie together."""
    apply = partial(_apply, work, log1p)
    if (axis := matrix.sparse_axis) is None:
        return engine.map_genes(partial(_dense_block, apply), matrix, label=label)
    rows = plan.block_rows(matrix.shape[1 - axis], _SPARSE_BLOCK_CELLS, 1)
    threads, length = engine.current_settings().threads, matrix.shape[axis]
    spans = plan.split(slice(0, length), min(rows * _BLOCKS_PER_TASK, -(-length // threads)))
    tasks = [partial(_sparse_blocks, apply, matrix, span, rows) for span in spans]
    return results.finish(scheduler.run(tasks, results.merge, label=label, portable=matrix.on_disk))


def _dense_block(apply: Callable[..., Any], genes: slice, block: Floats) -> Any:
    n_genes, n_cells = block.shape
    pointers = np.arange(n_genes + 1) * n_cells
    return apply(_Strip(genes, pointers, pointers[:0], block.ravel(), True))


def _sparse_blocks(apply: Callable[..., Any], matrix: engine.Matrix, span: slice, most: int) -> Any:
    def block(part: slice) -> Any:
        scheduler.stop_if_cancelled()
        rows = matrix.read_sparse(part).astype(np.float64)
        rows.sum_duplicates()
        parts = rows.indptr.astype(np.int64), rows.indices.astype(np.int64), rows.data
        return apply(_Strip(part, *parts, matrix.sparse_axis == engine.GENES))

    return results.merge_stream(map(block, plan.split(span, most)))


def _apply(work: Callable[[_Strip], Any], log1p: bool, strip: _Strip) -> Any:
    if log1p:
        with np.errstate(over="ignore"):
            np.expm1(strip.values, out=strip.values)
    return work(strip)
