"""Keeps the genes that have enough reads to be tested, by the rule of edgeR's ``filterByExpr``."""

from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from fastexpr import engine
from fastexpr.design import Design
from fastexpr_kernels.counts import expressed_genes
from fastexpr_kernels.jit import Bools, Floats

MIN_COUNT, MIN_TOTAL = 10, 15
# Beyond this many samples, only a share of the rest of the smallest group must express a gene.
_LARGE_GROUP, _LARGE_SHARE = 10, 0.7
_ROUNDING = 1e-7


class FilterRule(NamedTuple):
    """The arguments of the kernel ``expressed_genes``."""

    library_sizes: Floats
    min_cpm: float
    min_samples: int
    min_total: float

    @classmethod
    def of(
        cls,
        library_sizes: Floats,
        group_size: float,
        min_count: float = MIN_COUNT,
        min_total: float = MIN_TOTAL,
    ) -> "FilterRule":
        if group_size > _LARGE_GROUP:
            group_size = _LARGE_GROUP + (group_size - _LARGE_GROUP) * _LARGE_SHARE
        min_cpm = min_count / float(np.median(library_sizes)) * 1e6
        return cls(library_sizes, min_cpm, int(np.ceil(group_size - _ROUNDING)), float(min_total))


@dataclass(frozen=True)
class ExpressionFilter:
    """A gene is kept with ``min_cpm`` in ``min_samples`` samples and ``min_total`` reads in all."""

    min_cpm: float
    min_samples: int
    min_total: float
    keep: Bools = field(repr=False)
    #: The column sums of the kept genes.
    library_sizes: Floats = field(repr=False)


def smallest_group(design: Design) -> float:
    """The size of a design's smallest group, in general one over its largest leverage."""
    q = design.matrix @ np.linalg.inv(design.r)
    leverage, intercept = np.einsum("ij,ij->i", q, q), 1 - q @ q.sum(axis=0)
    if (length := intercept @ intercept) > _ROUNDING:
        leverage += intercept**2 / length
    return float(1 / leverage.max())


def filter_by_expression(
    counts: engine.Matrix,
    library_sizes: Floats,
    group_size: float,
    *,
    min_count: float = MIN_COUNT,
    min_total: float = MIN_TOTAL,
) -> ExpressionFilter:
    """Require the CPM that ``min_count`` reads are in the median library, in a group of samples."""
    rule = FilterRule.of(library_sizes, group_size, min_count, min_total)
    keep, kept_sizes = engine.map_genes(
        partial(_filter_block, rule), counts, label="Filtering genes", light=True
    )
    return ExpressionFilter(rule.min_cpm, rule.min_samples, rule.min_total, keep, kept_sizes)


def _filter_block(rule: FilterRule, genes: slice, block: Floats) -> tuple[Bools, engine.Total]:
    keep, columns = expressed_genes(block, *rule)
    return keep, engine.Total(columns)
