"""Counts with the factors that scale them, read one block of genes at a time."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from fastexpr import engine
from fastexpr.dataset import Dataset
from fastexpr.engine.matrix import ALL, Axis, Matrix, Positions
from fastexpr.errors import InputError, listing, require_flag
from fastexpr.labels import locate, own_ids
from fastexpr.normalize.counts import CountSummary, summarise_counts
from fastexpr.normalize.offsets import count_factors
from fastexpr.normalize.size_factors import median_of_ratios
from fastexpr_kernels.jit import Floats

SizeFactors: TypeAlias = str | Mapping[str, float] | pd.Series | ArrayLike

# The kernels work on one gene at a time, so blocks need not fit in a cache. Large ones spend less
# time in Python, but there must be enough of them to keep every thread busy.
_BLOCK_CELLS, _FEWEST_BLOCK_CELLS, _BLOCKS_PER_THREAD = 2**17, 2**14, 4
# Cells times squared design columns. A block cannot be interrupted, so it must not take long.
_BLOCK_WORK = 2**28


@dataclass(frozen=True)
class ScaledCounts:
    """Counts, (genes, samples), with size factors and perhaps a ``relative`` one for each count."""

    matrix: Matrix
    size_factors: Floats
    relative: Matrix | None

    @property
    def matrices(self) -> tuple[Matrix, ...]:
        """The counts and any relative factors."""
        return (self.matrix,) if self.relative is None else (self.matrix, self.relative)

    def select(self, genes: Positions) -> "ScaledCounts":
        """A view of some genes."""
        relative = self.relative and self.relative.select(genes)
        return replace(self, matrix=self.matrix.select(genes), relative=relative)

    def rounded(self) -> "ScaledCounts":
        """A view with whole counts."""
        return replace(self, matrix=_Rounded(self.matrix))

    def map(
        self,
        function: Callable[..., Any],
        label: str,
        n_columns: int = 1,
        into: engine.Target | None = None,
    ) -> Any:
        """A pass of ``function(genes, counts, factors)``. Factors have one row, or one per gene.

        With ``into``, a last argument is the part of the result to fill.
        """
        n_blocks = engine.current_settings().threads * _BLOCKS_PER_THREAD
        cells = self.matrix.shape[0] * self.matrix.shape[1] // n_blocks
        return engine.map_genes(
            partial(_with_factors, function, self.size_factors, self.relative is not None),
            *self.matrices,
            label=label,
            into=into,
            block_cells=min(
                max(cells, _FEWEST_BLOCK_CELLS), _BLOCK_CELLS, _BLOCK_WORK // n_columns**2
            ),
            min_rows=1,
        )

    def mean_inverse_factor(self) -> float:
        """The mean over samples of 1 / (the sample's mean factor)."""
        if self.relative is None:
            return float(np.mean(1 / self.size_factors))
        return float(np.mean(self.matrix.shape[0] / self.map(_factor_sums, "Mean factors")))


def whole_counts(data: Dataset, round_counts: bool, method: str) -> tuple[Dataset, CountSummary]:
    """Checked counts, rounded as they are read if that is asked for or they come with lengths."""
    require_flag("round_counts", round_counts)
    summary = summarise_counts(data, method)
    if not summary.fractional.any():
        return data, summary
    if not round_counts and data.lengths is None:
        gene = int(summary.fractional.argmax())
        row = data.matrix.read(slice(gene, gene + 1))[0]
        sample = int(np.argmax(row != np.rint(row)))
        raise InputError(
            f"{method} needs whole counts, but gene {data.genes.index[gene]!r} in sample "
            f"{data.samples.index[sample]!r} is {row[sample]}. If these are estimated counts, "
            "pass round_counts=True or use voom. Normalised values such as TPM are not counts."
        )
    rounded = copy.copy(data)
    rounded.matrix = _Rounded(data.matrix)
    return rounded, summarise_counts(rounded, method)


def scale_counts(
    data: Dataset, summary: CountSummary, size_factors: SizeFactors, offsets: Matrix | None
) -> ScaledCounts:
    """The counts with size factors that are given, estimated as named, or fixed by offsets."""
    if offsets is not None and not (isinstance(size_factors, str) and size_factors == "auto"):
        raise InputError("Offsets replace the size factors: pass offsets or size_factors.")
    relative, factors = count_factors(data, offsets, summary.library_sizes)
    if factors is None and isinstance(size_factors, str):
        factors = median_of_ratios(data, summary, size_factors, relative)
    elif factors is None:
        factors = _given_factors(size_factors, data.samples.index)
    return ScaledCounts(data.matrix, factors, relative)


def rows_of(factors: Floats, genes: NDArray[Any]) -> Floats:
    """The factors of some of a block's genes."""
    return factors if len(factors) == 1 else factors[genes]


def _given_factors(given: Any, ids: pd.Index) -> Floats:
    if isinstance(given, Mapping):
        given = pd.Series(given)
    try:
        factors = np.array(given, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError("size_factors must name a method or give a number per sample.") from error
    if isinstance(given, pd.Series) and (names := own_ids(given.index)) is not None:
        factors = factors[locate(names, ids, "sample", "size_factors")]
    if factors.shape != ids.shape:
        raise InputError(f"size_factors has shape {factors.shape} for {len(ids):,} samples.")
    if (bad := ~(np.isfinite(factors) & (factors > 0))).any():
        raise InputError(f"The size factor of sample {listing(ids[bad])} is not a positive number.")
    return factors


def _with_factors(
    function: Callable[..., Any],
    size_factors: Floats,
    has_relative: bool,
    genes: slice,
    counts: Floats,
    *blocks: Floats,
) -> Any:
    relative, *out = blocks if has_relative else (np.ones((1, 1)), *blocks)
    return function(genes, counts, relative * size_factors, *out)


def _factor_sums(genes: slice, counts: Floats, factors: Floats) -> engine.Total:
    return engine.Total(factors.sum(axis=0))


class _Rounded(Matrix):
    def __init__(self, parent: Matrix) -> None:
        self.parent, self.shape = parent, parent.shape
        self.dtype, self.on_disk = parent.dtype, parent.on_disk

    def read(self, genes: Positions = ALL, samples: Positions = ALL) -> NDArray[Any]:
        return np.rint(self.parent.read(genes, samples))

    def edges(self, axis: Axis) -> NDArray[np.intp] | None:
        return self.parent.edges(axis)
