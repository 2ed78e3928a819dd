"""Views of a dataset without the genes that carry too little information."""

import numpy as np

from fastexpr import engine
from fastexpr.dataset import DataLike, Dataset, as_dataset
from fastexpr.design import DesignLike, make_design
from fastexpr.errors import InputError
from fastexpr.limits import require_at_least, require_whole
from fastexpr.normalize import expression_filter
from fastexpr.normalize.checks import refuse_raw_counts
from fastexpr.normalize.counts import summarise_counts
from fastexpr_kernels.jit import Floats
from fastexpr_kernels.moments import centre
from fastexpr_kernels.outlier_scans import ROUNDING

_MOST_GENES = 10**9


def filter_by_expression(
    data: DataLike,
    design: DesignLike | None = None,
    *,
    min_count: float = 10,
    min_total: float = 15,
) -> Dataset:
    """Keep the genes with enough reads to be tested, as edgeR's ``filterByExpr`` does.

    A gene needs ``min_total`` reads in all, and the CPM that ``min_count`` reads are in the median
    library in as many samples as the smallest group of ``design`` has (in large groups, 70% of
    those beyond ten). Without a design, all samples are one group, which drops genes that only
    some groups express.

    Examples
    --------
    >>> filter_by_expression([[50, 60, 70], [0, 1, 0]]).genes.index.tolist()
    ['0']
    """
    data = as_dataset(data)
    require_at_least("min_count", min_count, 0)
    require_at_least("min_total", min_total, 0)
    size = float(data.shape[1])
    if design is not None:
        size = expression_filter.smallest_group(make_design(data.samples, design))
    totals = summarise_counts(data, "The expression filter").library_sizes
    rule = expression_filter.filter_by_expression(
        data.matrix, totals, size, min_count=min_count, min_total=min_total
    )
    if not rule.keep.any():
        raise InputError(
            f"No gene has {rule.min_cpm:.3g} CPM in {rule.min_samples} samples and {min_total:g} "
            "reads in all. Give the design, or lower min_count."
        )
    return data.select(genes=rule.keep)


def filter_by_variance(
    data: DataLike, top: int | None = None, *, min_variance: float = 0.0
) -> Dataset:
    """Keep the genes whose variance exceeds ``min_variance`` and, of those, the ``top`` largest.

    They stay in input order, and of tied genes the earlier are kept. NaN and infinite values are
    skipped. Constant genes, and those with fewer than two values, are always dropped. Raw counts
    are refused, since their variance follows their mean.

    Examples
    --------
    >>> filter_by_variance([[1, 2, 3], [5, 5, 5], [0, 4, 8]], top=1).genes.index.tolist()
    ['2']
    """
    data = as_dataset(data)
    refuse_raw_counts(data, "The variance filter")
    if top is not None:
        require_whole("top", top, 1, _MOST_GENES)
    require_at_least("min_variance", min_variance, 0)
    variances = engine.map_genes(_variances, data.matrix, label="Measuring variance", light=True)
    varied = np.flatnonzero(variances > min_variance)
    if not len(varied):
        raise InputError(f"No gene has a variance above {min_variance:g}.")
    if top is not None and top < len(varied):
        least = np.partition(variances, -top)[-top]
        varied = np.flatnonzero(variances >= least)
        varied = np.sort(varied[np.argsort(-variances[varied], kind="stable")[:top]])
    return data.select(genes=varied)


def _variances(genes: slice, block: Floats) -> Floats:
    """0 for a gene that is constant but for rounding, or that has fewer than two values."""
    means, squares, counts = centre(block)
    return np.where(squares > counts * (ROUNDING * means) ** 2, squares, 0) / (counts - 1).clip(1)
