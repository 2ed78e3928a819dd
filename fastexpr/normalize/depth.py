"""Counts corrected for sequencing depth, and for gene length."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastexpr import engine
from fastexpr.dataset import DataLike, Dataset, PathLike, as_dataset
from fastexpr.errors import InputError
from fastexpr.limits import require_between
from fastexpr.normalize.arguments import positive_each
from fastexpr.normalize.counts import rate_totals, summarise_counts
from fastexpr.normalize.offsets import relative_lengths, require_positive_lengths
from fastexpr.normalize.scaling import Scaling, factors_given, length_adjusted, quantile_factors
from fastexpr.scale import Scale
from fastexpr_kernels.jit import Floats
from fastexpr_kernels.rescale import divide_rows, log2_rows
from fastexpr_kernels.selection import row_quantiles

# What the published code of UQ-pgQ2 adds to every count, so that no median is zero.
_PGQ2_PRIOR = 0.1


def cpm(
    data: DataLike,
    scaling: Scaling = "total",
    *,
    library_sizes: Any = None,
    store: PathLike | None = None,
    overwrite: bool = False,
) -> Dataset:
    """Counts per million reads, as edgeR's ``cpm``.

    Parameters
    ----------
    data
        Counts, (genes, samples). A negative or missing count and an empty sample are refused.
        With transcript lengths, each count is first divided by its length relative to its gene's.
    scaling
        A method of ``scaling_factors``, to adjust the library sizes by.
    library_sizes
        Sizes to use in place of the column sums, such as mapped reads or the totals before
        filtering: a column of the sample table, or a value per sample.
    store, overwrite
        Where to write the result, and whether it may replace a store.

    Examples
    --------
    >>> cpm([[1, 30], [3, 10]]).to_numpy()
    array([[250000., 750000.],
           [750000., 250000.]])
    """
    data = _opened(data, store, overwrite)
    data, sizes = _with_sizes(data, relative_lengths(data), scaling, library_sizes)
    return _transformed(data, partial(_divide, sizes / 1e6), "linear", store, overwrite)


def log_cpm(
    data: DataLike,
    scaling: Scaling = "total",
    *,
    prior_count: float = 2.0,
    library_sizes: Any = None,
    store: PathLike | None = None,
    overwrite: bool = False,
) -> Dataset:
    """log2 counts per million, as edgeR's ``cpm(log=TRUE)``.

    ``prior_count`` is added to the counts of a library of average size, and in proportion to the
    others, so that a zero gives the same value in every sample. The other arguments are as for
    ``cpm``.

    Examples
    --------
    >>> log_cpm([[0, 0], [1_000_000, 3_000_000]]).to_numpy().round(2) + 0
    array([[ 0.  ,  0.  ],
           [19.93, 19.93]])
    """
    data = _opened(data, store, overwrite)
    require_between("prior_count", prior_count, 0)
    data, sizes = _with_sizes(data, relative_lengths(data), scaling, library_sizes)
    work = log_cpm_pass(sizes, sizes.mean(), prior_count)
    return _transformed(data, work, "log2", store, overwrite)


def log_cpm_pass(sizes: Floats, mean_size: float, prior_count: float) -> Callable[..., None]:
    """What fills a block of genes with log CPM, where a library of ``mean_size`` gets the prior."""
    # Arranged so that zeros come out exactly tied, which ranks and medians depend on.
    per_count = 1e6 / (mean_size + 2 * prior_count)
    return partial(_log_scale, per_count * mean_size / sizes, per_count * prior_count)


def scaled_counts(
    data: DataLike,
    scaling: Scaling = "ratio",
    *,
    store: PathLike | None = None,
    overwrite: bool = False,
) -> Dataset:
    """Counts over their sample's size factor, as DESeq2's ``counts(normalized=TRUE)``.

    The arguments are as for ``cpm``.

    Examples
    --------
    >>> scaled_counts([[10, 40], [20, 80], [70, 80]]).to_numpy()
    array([[ 20.,  20.],
           [ 40.,  40.],
           [140.,  40.]])
    """
    data = _opened(data, store, overwrite)
    relative = relative_lengths(data)
    work = partial(_divide, factors_given(data, relative, scaling).size_factor)
    return _transformed(length_adjusted(data, relative), work, "linear", store, overwrite)


def rpkm(
    data: DataLike,
    lengths: Any = None,
    scaling: Scaling = "total",
    *,
    library_sizes: Any = None,
    store: PathLike | None = None,
    overwrite: bool = False,
) -> Dataset:
    """Reads, or as ``fpkm`` fragments, per kilobase of gene and million reads.

    ``lengths`` are in bases: a column of the gene table, a Series matched by id, or a value per
    gene. By default they are the data's own transcript lengths. The other arguments are as for
    ``cpm``.

    Examples
    --------
    >>> rpkm([[5000]], lengths=[2000], library_sizes=[4e6]).to_numpy()
    array([[625.]])
    """
    data = _opened(data, store, overwrite)
    bases = _lengths(data, lengths)
    _, sizes = _with_sizes(data, None, scaling, library_sizes)
    return _transformed(
        data, partial(_divide_rates, sizes / 1e9), "linear", store, overwrite, bases
    )


def tpm(
    data: DataLike, lengths: Any = None, *, store: PathLike | None = None, overwrite: bool = False
) -> Dataset:
    """Transcripts per million: counts per base, scaled to a million in each sample.

    The arguments are as for ``rpkm``.

    Examples
    --------
    >>> tpm([[10], [10]], lengths=[1000, 3000]).to_numpy()
    array([[750000.],
           [250000.]])
    """
    data = _opened(data, store, overwrite)
    bases = _lengths(data, lengths)
    totals = rate_totals(data, bases, "TPM")
    return _transformed(
        data, partial(_divide_rates, totals / 1e6), "linear", store, overwrite, bases
    )


def uq_pgq2(data: DataLike, *, store: PathLike | None = None, overwrite: bool = False) -> Dataset:
    """UQ-pgQ2: scale samples by their upper quartile, then each gene to a median of 100.

    As in the code in use for Li et al. (2017, PLoS ONE 12, e0176185), 0.1 is first added to every
    count, and the quartile is over all the genes given. So filter by expression first.

    Examples
    --------
    >>> uq_pgq2([[1, 4, 4], [10, 20, 10], [10, 20, 10]]).to_numpy()[0].round(1)
    array([ 53.4, 100. , 199. ])
    """
    data = _opened(data, store, overwrite)
    data = length_adjusted(data, relative_lengths(data))
    summarise_counts(data, "UQ-pgQ2")
    factors = quantile_factors(data, data.matrix, "upper_quartile", _PGQ2_PRIOR)
    work = partial(_per_gene_median, factors)
    return _transformed(data, work, "linear", store, overwrite, light=False)


def _opened(data: DataLike, store: PathLike | None, overwrite: bool) -> Dataset:
    data = as_dataset(data)
    data.check_store(store, overwrite)
    return data


def _with_sizes(
    data: Dataset, relative: engine.Matrix | None, scaling: Scaling, library_sizes: Any
) -> tuple[Dataset, Floats]:
    """The counts over any relative lengths, and their effective library sizes."""
    adjusted = length_adjusted(data, relative)
    if library_sizes is None:
        factors = factors_given(data, relative, scaling)
        return adjusted, factors.library_size * factors.norm_factor
    if scaling != "total":
        raise InputError("Give either library_sizes or a scaling method, not both.")
    sizes = positive_each(data.samples, "sample", library_sizes, "library_sizes")
    summarise_counts(data, "Scaling by depth")
    return adjusted, sizes


def _lengths(data: Dataset, lengths: Any) -> engine.Matrix:
    """Lengths that broadcast against the counts: one column, or one for each sample."""
    if lengths is not None:
        return engine.as_matrix(positive_each(data.genes, "gene", lengths, "lengths")[:, None])
    if data.lengths is None:
        raise InputError(
            "The data hold no transcript lengths. Pass lengths= (--lengths), in bases: a column "
            "of the gene table, or a value for each gene."
        )
    require_positive_lengths(data)
    return data.lengths


def _transformed(
    data: Dataset,
    work: Callable[..., None],
    scale: Scale,
    store: PathLike | None,
    overwrite: bool,
    *others: engine.Matrix,
    light: bool = True,
) -> Dataset:
    def fill(target: engine.Target) -> None:
        engine.map_genes(work, data.matrix, *others, label="Scaling", into=target, light=light)

    return data.derive(fill, scale=scale, store=store, overwrite=overwrite)


def _divide(divisors: Floats, genes: slice, block: Floats, out: Floats) -> None:
    divide_rows(block, np.ones((len(block), 1)), divisors, out)


def _log_scale(factors: Floats, offset: float, genes: slice, block: Floats, out: Floats) -> None:
    log2_rows(block, factors, offset)
    out[...] = block


def _divide_rates(
    divisors: Floats, genes: slice, block: Floats, lengths: Floats, out: Floats
) -> None:
    divide_rows(block, lengths, divisors, out)


def _per_gene_median(factors: Floats, genes: slice, block: Floats, out: Floats) -> None:
    block += _PGQ2_PRIOR
    block /= factors
    np.divide(block, row_quantiles(block, 0.5)[:, None] / 100, out=out)
