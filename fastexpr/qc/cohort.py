"""Puts any expression matrix on the footing that the checks share: log2 values of useful genes."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fastexpr import engine
from fastexpr.dataset import DataLike, Dataset, as_dataset
from fastexpr.design import factor
from fastexpr.engine.matrix import ALL, Axis, Matrix, Positions
from fastexpr.errors import InputError, warn
from fastexpr.normalize import expression_filter, follows_depth, scaling_factors
from fastexpr.normalize.offsets import relative_lengths
from fastexpr.normalize.scaling import length_adjusted
from fastexpr.stats.groups import Groups
from fastexpr_kernels.jit import Bools, Floats, Ints
from fastexpr_kernels.moments import centre
from fastexpr_kernels.rescale import log2_rows
from fastexpr_kernels.sample_checks import FEWEST_PAIRS

#: Of two samples that disagree, either could be at fault.
FEWEST_PEERS = 3
MOST_GROUPS = 1000
VARIABLE_GENES, TYPICAL_GENES = 2000, 10_000
_PRIOR_COUNT = 2.0
# Without labels, a gene is worth keeping if this share of the samples express it.
_HIDDEN_GROUP = 0.1


class _Logged(Matrix):
    """``log2(value * factor + offset)`` as it is read, or the values themselves; NaN if infinite.

    A stored copy would be several times the size of the counts, and slower to read than this.
    """

    def __init__(self, values: Matrix, factors: Floats | None = None, offset: float = 0.0) -> None:
        self.values, self.factors, self.offset = values, factors, offset
        self.shape, self.on_disk, self.dtype = values.shape, values.on_disk, np.dtype(np.float64)

    def edges(self, axis: Axis) -> NDArray[np.intp] | None:
        return self.values.edges(axis)

    def read(self, genes: Positions = ALL, samples: Positions = ALL) -> NDArray[Any]:
        block = np.array(self.values.read(genes, samples), np.float64, order="C")
        if self.values.dtype.kind == "f":
            block[np.isinf(block)] = np.nan
        if self.factors is not None:
            np.maximum(block, 0, out=block)
            log2_rows(block, np.array(self.factors[samples]), self.offset)
        return block


@dataclass(frozen=True)
class Cohort:
    """Log2 values of the usable genes and samples, and what was learnt in making them."""

    source: Dataset
    values: Dataset
    #: For every sample of the source: ``detected``, and ``depth`` if the values were counts.
    totals: pd.DataFrame
    #: Which samples of the source have any data, and so are in ``values``.
    present: Bools
    all_labels: pd.Categorical | None
    #: What was added to the linear values before their logarithm was taken.
    offset: float
    #: A group expresses a gene if its median is above this.
    floor: float
    gene_means: Floats
    gene_variances: Floats
    description: str

    @cached_property
    def labels(self) -> pd.Categorical | None:
        """Of the samples in ``values``, as is all that follows."""
        labels = self.all_labels
        return None if labels is None else labels[self.present].remove_unused_categories()

    @cached_property
    def peer_codes(self) -> Ints:
        """The group that each sample is judged against, or -1 if it has too few peers."""
        if self.labels is None or not self.is_grouped:
            return np.zeros(self.values.shape[1], np.int64)
        return codes_of_groups(self.labels, FEWEST_PEERS)

    @property
    def is_grouped(self) -> bool:
        """Whether any group is large enough to judge its own samples."""
        return self.labels is not None and self.labels.value_counts().max() >= FEWEST_PEERS

    @cached_property
    def typical_genes(self) -> Bools:
        """All genes or, if they are many, a selection spread evenly over their mean values."""
        order = np.argsort(self.gene_means, kind="stable")
        chosen = np.zeros(len(order), bool)
        chosen[order[spread(len(order), TYPICAL_GENES)]] = True
        return chosen

    @cached_property
    def variable(self) -> Dataset:
        """A copy of the most variable genes, with the gene's mean in place of a missing value."""
        rows = np.sort(np.argsort(-self.gene_variances, kind="stable")[:VARIABLE_GENES])
        chosen = self.values.select(genes=rows)
        work = partial(_fill_in, self.gene_means[rows])
        fill = partial(engine.map_genes, work, chosen.matrix, label="Variable genes")
        return chosen.derive(lambda target: fill(into=target), scale="log2")

    def for_all_samples(self, table: pd.DataFrame) -> pd.DataFrame:
        """A per-sample table with the empty samples put back."""
        return table.reindex(self.source.samples.index)


def prepare(data: DataLike, group: str | None) -> Cohort:
    """Normalise as the scale requires. Samples without any data are set aside, not refused."""
    source = as_dataset(data)
    labels = None if group is None else _labels(source, group)
    depth, detected = engine.map_genes(
        partial(_totals, source.scale in ("counts", "linear")), source.matrix, label="Totals"
    )
    present = detected > 0
    if present.sum() < FEWEST_PEERS:
        raise InputError(
            f"Quality control compares samples, so it needs at least {FEWEST_PEERS} with data, "
            f"not {present.sum()}."
        )
    data = source.select(samples=present)
    totals = pd.DataFrame({"detected": detected / source.shape[0]}, source.samples.index)
    if follows_depth(data):
        if data.scale != "counts":
            warn(
                "These values are taken for estimated counts, since their totals differ between "
                "samples. If they are not counts, pass scale='linear'."
            )
        totals.insert(0, "depth", depth)
        data, offset, floor = _from_counts(data, labels)
        description = "TMM-scaled log2 CPM"
    elif data.scale == "linear":
        data.matrix = _Logged(data.matrix, np.ones(data.shape[1]), 1.0)
        offset, floor, description = 1.0, 0.0, "log2(value + 1)"
    else:
        data.matrix = _Logged(data.matrix)
        offset, floor, description = 0.0, -np.inf, "the values as given"
    data.scale = data.declared_scale = "log2"
    data.lengths = None
    means, variances = engine.map_genes(_moments, data.matrix, label="Gene variances", light=True)
    varies = variances > 0
    _require_genes(int(varies.sum()), "vary between the samples")
    values, moments = data.select(genes=varies), (means[varies], variances[varies])
    return Cohort(source, values, totals, present, labels, offset, floor, *moments, description)


def log_values(data: DataLike, group: str | None = None) -> Dataset:
    """The log2 values on which the checks work, as a view that is computed when it is read.

    Counts become TMM-scaled log2 CPM, of the genes that have enough reads in as many samples as
    the smallest ``group`` has, or in a tenth of the samples. Other unlogged values become
    ``log2(value + 1)``, negative ones counting as zero. Constant genes and samples without any
    data are left out.

    Examples
    --------
    >>> import fastexpr as fx
    >>> log_values(fx.simulate.counts(500, 6), "group").scale
    'log2'
    """
    return prepare(data, group).values


def codes_of_groups(labels: pd.Categorical, fewest: int) -> Ints:
    """Groups with enough samples, numbered from 0 in the order of their levels; else -1."""
    large = np.append(labels.value_counts(dropna=True) >= fewest, False)
    return np.where(large, np.cumsum(large) - 1, -1)[labels.codes].astype(np.int64)


def members_of(codes: Ints) -> Groups:
    """The samples of each code from 0 on."""
    order = np.argsort(codes, kind="stable")[(codes < 0).sum() :].astype(np.int64)
    return Groups(order, np.cumsum([0, *np.bincount(codes[order])], dtype=np.int64))


def spread(length: int, most: int) -> NDArray[np.intp]:
    """At most this many evenly spaced positions."""
    return np.linspace(0, length - 1, min(length, most)).round().astype(np.intp)


def _labels(data: Dataset, group: str) -> pd.Categorical:
    labels = factor(data.samples, group, allow_missing=True)
    if len(labels.categories) == 0 or labels.value_counts(dropna=True).max() < 2:
        raise InputError(
            f"No two samples have the same value of {group!r}, so it makes no groups. Name a "
            "column such as tissue or treatment, or none."
        )
    if len(labels.categories) > MOST_GROUPS:
        raise InputError(
            f"Column {group!r} has {len(labels.categories):,} different values, and at most "
            f"{MOST_GROUPS:,} groups can be checked. Name a coarser column, or none."
        )
    return labels


def _from_counts(data: Dataset, labels: pd.Categorical | None) -> tuple[Dataset, float, float]:
    scaling = scaling_factors(data, "tmm")
    totals = scaling["library_size"].to_numpy()
    sizes = totals * scaling["norm_factor"].to_numpy()
    counts = length_adjusted(data, relative_lengths(data))
    smallest = _HIDDEN_GROUP * len(sizes)
    if labels is not None and len(labels.categories) > 1:
        smallest = labels.value_counts(dropna=True).min()
    rule = expression_filter.filter_by_expression(counts.matrix, totals, max(smallest, 2))
    _require_genes(int(rule.keep.sum()), f"have {expression_filter.MIN_COUNT} reads repeatedly")
    # As in log_cpm, where a zero has the same value in every sample.
    per_count = 1e6 / (sizes.mean() + 2 * _PRIOR_COUNT)
    offset = per_count * _PRIOR_COUNT
    counts.matrix = _Logged(counts.matrix, per_count * sizes.mean() / sizes, offset)
    floor = float(np.log2(rule.min_cpm + offset))
    return counts.select(genes=rule.keep), offset, floor


def _require_genes(n_genes: int, condition: str) -> None:
    if n_genes < FEWEST_PAIRS:
        raise InputError(
            f"Only {n_genes} genes {condition}, and comparing samples takes at least "
            f"{FEWEST_PAIRS}. Give the whole matrix, with genes as rows."
        )


def _totals(unlogged: bool, genes: slice, block: Floats) -> tuple[engine.Total, engine.Total]:
    # A negative value is data, not an absence: the checks of counts must get to see it.
    detected = np.isfinite(block) & (block != 0) if unlogged else np.isfinite(block)
    with np.errstate(invalid="ignore"):
        return engine.Total(block.sum(axis=0)), engine.Total(detected.sum(axis=0))


def _moments(genes: slice, block: Floats) -> tuple[Floats, Floats]:
    """The variance is as it will be once missing values are filled in, and 0 if only rounding."""
    means, squares, counts = centre(block)
    return means, np.where(squares > counts * (1e-12 * means) ** 2, squares, 0) / block.shape[1]


def _fill_in(means: Floats, genes: slice, block: Floats, out: Floats) -> None:
    out[...] = np.where(np.isnan(block), means[genes, None], block)
