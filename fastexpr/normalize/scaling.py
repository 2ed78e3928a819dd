"""One number per sample that makes its counts comparable with the others'."""

import copy
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np
import pandas as pd

from fastexpr.dataset import DataLike, Dataset, as_dataset
from fastexpr.engine import Matrix
from fastexpr.errors import InputError, listing, require_choice, warn
from fastexpr.normalize.counts import CountSummary, summarise_counts
from fastexpr.normalize.offsets import Quotient, relative_lengths
from fastexpr.normalize.size_factors import median_of_ratios
from fastexpr.normalize.tmm import sample_quantiles, tmm_factors
from fastexpr_kernels.jit import Floats

Scaling: TypeAlias = Literal["total", "upper_quartile", "median", "tmm", "ratio", "positive"]
SCALINGS: tuple[Scaling, ...] = get_args(Scaling)

_QUANTILES = {"upper_quartile": 0.75, "median": 0.5}


class Factors(NamedTuple):
    """The columns of ``scaling_factors``."""

    library_size: Floats
    norm_factor: Floats
    size_factor: Floats


def scaling_factors(data: DataLike, method: Scaling = "tmm") -> pd.DataFrame:
    """Measure how deeply each sample was sequenced.

    Parameters
    ----------
    data
        Counts, (genes, samples). A negative or missing count and an empty sample are refused.
    method
        ``"total"``: the sum of the counts. ``"upper_quartile"`` and ``"median"``: that quantile,
        among the genes with a count in some sample. ``"tmm"``: edgeR's trimmed mean of M-values.
        ``"ratio"``: DESeq2's median of ratios, on the genes without a zero. ``"positive"``: its
        ``poscounts`` variant, for data in which every gene has one.

    Returns
    -------
    One row per sample. ``library_size`` is the total. ``norm_factor`` multiplies it, as in edgeR,
    and has a geometric mean of 1. ``size_factor`` divides the counts, as in DESeq2. If the data
    have transcript lengths, all three are those of the counts over their relative lengths.

    Examples
    --------
    >>> scaling_factors([[10, 40], [20, 80], [70, 80]], "ratio").round(2)
       library_size  norm_factor  size_factor
    0         100.0         0.71          0.5
    1         200.0         1.41          2.0
    """
    data = as_dataset(data)
    factors = factors_given(data, relative_lengths(data), method)
    table = pd.DataFrame(factors._asdict(), data.samples.index)
    table.attrs = {"method": method}
    return table


def factors_given(data: Dataset, relative: Matrix | None, method: Scaling) -> Factors:
    """``scaling_factors`` for these relative lengths, whatever lengths the data have."""
    require_choice("The scaling method", method, SCALINGS)
    adjusted = length_adjusted(data, relative)
    summary = summarise_counts(adjusted, "Scaling by depth")
    totals = summary.library_sizes
    if method in ("ratio", "positive"):
        sizes = median_of_ratios(data, summary, method, relative)
    else:
        sizes = _size_factors(adjusted, summary, method)
    factors = np.ones(len(totals)) if method == "total" else _around_one(sizes / totals)
    return Factors(totals, factors, sizes)


def length_adjusted(data: Dataset, relative: Matrix | None) -> Dataset:
    """A view of the counts divided by their relative lengths, if there are any."""
    if relative is None:
        return data
    view = copy.copy(data)
    view.scale, view.matrix, view.lengths = data.scale, Quotient(data.matrix, relative), None
    return view


def follows_depth(data: DataLike) -> bool:
    """Whether these are counts, or could be estimated ones, that still need scaling by depth.

    Estimated counts are fractional, so they look like any linear values. Unless their scale is
    declared, such values are taken for counts when the samples' totals differ by over 1%.

    Examples
    --------
    >>> follows_depth(Dataset([[1, 2]], scale="counts"))
    True
    """
    data = as_dataset(data)
    if data.scale != "linear" or data.declared_scale:
        return data.scale == "counts"
    try:
        totals = summarise_counts(data, "Scaling by depth").library_sizes
    except InputError:  # Counts are never missing or negative.
        return False
    return bool(totals.max() > 1.01 * totals.min())


def warn_if_estimated_counts(data: Dataset, method: str) -> None:
    """For a method that treats counts differently, when it is not evident what the values are."""
    if data.scale != "counts" and follows_depth(data):
        warn(
            f"{method} takes these values as normalised, but their totals differ between samples. "
            "Pass scale='counts' if they are estimated counts, and scale='linear' if they are not."
        )


def _size_factors(data: Dataset, summary: CountSummary, method: Scaling) -> Floats:
    totals = summary.library_sizes
    if method == "total":
        return _around_one(totals)
    expressed = data.matrix.select(np.flatnonzero(summary.gene_totals))
    if method == "tmm":
        return _around_one(totals * tmm_factors(expressed, totals))
    return quantile_factors(data, expressed, method)


def quantile_factors(data: Dataset, counts: Matrix, method: Scaling, added: float = 0.0) -> Floats:
    """Size factors from a quantile of some of the data's counts, each raised by ``added``."""
    quantiles = sample_quantiles(counts, _QUANTILES[method])
    if (zero := quantiles == 0).any():
        raise InputError(
            f"The {method.replace('_', ' ')} of sample {listing(data.samples.index[zero])}"
            " is zero. Filter the genes by expression first, or scale by 'tmm' or 'positive'."
        )
    return _around_one(quantiles + added)


def _around_one(values: Floats) -> Floats:
    return values / np.exp(np.log(values).mean())
