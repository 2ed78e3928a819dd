"""Factors that scale each count on its own: from transcript lengths, or from given offsets."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastexpr import engine
from fastexpr.dataset import DataLike, Dataset, as_dataset
from fastexpr.design import Design, DesignLike, prepare
from fastexpr.engine.matrix import ALL, Axis, Matrix, Positions
from fastexpr.errors import InputError, require_flag, warn
from fastexpr.normalize.checks import genes_with
from fastexpr_kernels.jit import Bools, Floats
from fastexpr_kernels.nb_size_factors import geometric_means

# A billionfold range within one gene. Anything wider was not logged.
_WIDEST_OFFSETS = 21.0
_TELLING_GENES, _ROUNDING = 32, 1e-3
# Offsets ignore depth if log library sizes have this SD, and rise with them by less than this.
_UNEVEN_DEPTH, _DEPTH_SLOPE = 0.1, 0.25


class CountFactors(NamedTuple):
    """A count's factor is its sample's size factor times its ``relative`` one."""

    #: (genes, samples), with a geometric mean of 1 in each gene. None if they are all 1.
    relative: Matrix | None
    #: With a geometric mean of 1. None unless offsets fix them.
    size_factors: Floats | None


def prepare_with_offsets(
    data: DataLike, design: DesignLike, offsets: DataLike, drop_missing: bool
) -> tuple[Dataset, Design, Matrix | None]:
    """As ``prepare``, and the offsets of the samples that remain."""
    require_flag("drop_missing", drop_missing)
    given = as_dataset(data)
    data, checked = prepare(given, design, drop_missing=drop_missing)
    if offsets is None:
        return data, checked, None
    samples = given.samples.index.get_indexer(data.samples.index)
    return data, checked, aligned_offsets(given, offsets).select(samples=samples)


def aligned_offsets(data: Dataset, offsets: DataLike) -> Matrix:
    """The offsets in the order of the counts."""
    if getattr(offsets, "ndim", 2) != 2:
        raise InputError(
            "offsets must be genes x samples. For one value per sample, repeat it for each gene: "
            "np.tile(offsets, (n_genes, 1))."
        )
    aligned = data.aligned(offsets, "offsets")
    _refuse_unlogged_factors(aligned)
    return aligned


def _refuse_unlogged_factors(offsets: Matrix) -> None:
    """DESeq2's normalisation factors span too little to stand out, but their scaling shows."""
    first = offsets.read(slice(0, min(_TELLING_GENES, offsets.shape[0])))
    varied = _is_positive(first).all() and np.ptp(first) > 10 * _ROUNDING
    if varied and np.abs(np.log(first).mean(axis=1)).max() < _ROUNDING:
        raise InputError(
            "Offsets must be natural logarithms, but these have a geometric mean of 1 in each "
            "gene, as unlogged normalisation factors do. Pass np.log of them."
        )


def count_factors(data: Dataset, offsets: Matrix | None, library_sizes: Floats) -> CountFactors:
    """The factors from natural-log ``offsets`` or, without those, from any transcript lengths."""
    if offsets is None:
        return CountFactors(relative_lengths(data), None)
    _require(data, offsets, np.isfinite, "Offsets must be finite")
    by_gene, ranges, sums = engine.map_genes(_centre, offsets, label="Offsets")
    if ranges.max() > _WIDEST_OFFSETS:
        raise InputError(
            f"Offsets must be natural logarithms, but those of gene "
            f"{data.genes.index[ranges.argmax()]!r} span {ranges.max():,.0f}. Pass np.log of them."
        )
    by_sample, depths = sums / len(by_gene), np.log(library_sizes)
    if (
        depths.std() > _UNEVEN_DEPTH
        and by_sample @ depths < _DEPTH_SLOPE * len(sums) * depths.var()
    ):
        warn(
            "The offsets do not follow the library sizes, and they replace all other scaling. To "
            "have depth estimated as usual, pass np.exp(offsets) as Dataset(..., lengths=)."
        )
    return CountFactors(_Exponentiated(offsets, by_gene, by_sample), np.exp(by_sample))


def relative_lengths(data: Dataset) -> Matrix | None:
    """Any transcript lengths, over each gene's geometric mean."""
    if data.lengths is None:
        return None
    require_positive_lengths(data)
    return Quotient(
        data.lengths, engine.map_genes(_usual, data.lengths, label="Transcript lengths")
    )


def require_positive_lengths(data: Dataset) -> None:
    """Refuse a transcript length that cannot scale a count."""
    if data.lengths is not None:
        _require(data, data.lengths, _is_positive, "Transcript lengths must be positive")


class _Computed(Matrix):
    """A matrix that is worked out from another as it is read."""

    def __init__(self, values: Matrix) -> None:
        self.values, self.shape, self.on_disk = values, values.shape, values.on_disk
        self.dtype = np.dtype(np.float64)

    def edges(self, axis: Axis) -> NDArray[np.intp] | None:
        return self.values.edges(axis)


class Quotient(_Computed):
    """One matrix over another, or over one number per gene."""

    def __init__(self, values: Matrix, divisor: Matrix | Floats) -> None:
        super().__init__(values)
        self.divisor = divisor

    def read(self, genes: Positions = ALL, samples: Positions = ALL) -> NDArray[Any]:
        by = self.divisor
        divisor = by.read(genes, samples) if isinstance(by, Matrix) else by[genes, None]
        return np.divide(self.values.read(genes, samples), divisor, dtype=np.float64)


class _Exponentiated(_Computed):
    def __init__(self, values: Matrix, by_gene: Floats, by_sample: Floats) -> None:
        super().__init__(values)
        self.by_gene, self.by_sample = by_gene, by_sample

    def read(self, genes: Positions = ALL, samples: Positions = ALL) -> NDArray[Any]:
        logs = self.values.read(genes, samples) - self.by_gene[genes, None]
        logs -= self.by_sample[samples]
        return np.exp(logs, out=logs)


def _require(data: Dataset, matrix: Matrix, is_valid: Callable[..., Bools], rule: str) -> None:
    invalid = genes_with(partial(_fails, is_valid), matrix)
    if invalid.any():
        gene = int(invalid.argmax())
        row = matrix.read(slice(gene, gene + 1))[0]
        sample = int(is_valid(row).argmin())
        raise InputError(
            f"{rule}, but that of gene {data.genes.index[gene]!r} in sample "
            f"{data.samples.index[sample]!r} is {row[sample]:g} ({invalid.sum():,} genes "
            "are affected). Leave those genes out with data.select(genes=...)."
        )


def _is_positive(values: Floats) -> Bools:
    return (values > 0) & (values < np.inf)


def _fails(is_valid: Callable[..., Bools], values: Floats) -> Bools:
    return ~is_valid(values)


def _usual(genes: slice, lengths: Floats) -> Floats:
    return geometric_means(lengths)


def _centre(genes: slice, offsets: Floats) -> tuple[Floats, Floats, engine.Total]:
    means = offsets.mean(axis=1)
    return means, np.ptp(offsets, axis=1), engine.Total((offsets - means[:, None]).sum(axis=0))
