"""Transforms that tame each gene's extreme values."""

from functools import partial
from numbers import Real

import numpy as np

from fastexpr import engine
from fastexpr.dataset import DataLike, Dataset, PathLike, as_dataset
from fastexpr.errors import InputError
from fastexpr.limits import require_within
from fastexpr.normalize.checks import refuse_raw_counts
from fastexpr.normalize.offsets import relative_lengths
from fastexpr.normalize.scaling import factors_given, warn_if_estimated_counts
from fastexpr_kernels.bucket_ranks import average_ranks
from fastexpr_kernels.jit import Floats
from fastexpr_kernels.selection import row_quantiles


def rank_normal(
    data: DataLike, offset: float = 3 / 8, *, store: PathLike | None = None, overwrite: bool = False
) -> Dataset:
    """Replace each gene's values by normal scores: the rank inverse-normal transform.

    The score is the normal quantile at (rank - offset) / (n - 2 offset + 1). The default offset is
    Blom's; 0 gives rank / (n + 1). Ties share their average rank, so a constant gene becomes 0.
    NaN stays NaN and does not count towards n. Raw counts are refused, since their ranks follow
    sequencing depth. The result's scale is ``"unknown"``, which every method accepts.

    Examples
    --------
    >>> rank_normal([[7.5, 1000, 2.5]], offset=0).to_numpy().round(3)
    array([[ 0.   ,  0.674, -0.674]])
    """
    data = as_dataset(data)
    refuse_raw_counts(data, "The rank inverse-normal transform")
    require_within("offset", offset, 0, 0.5)
    warn_if_estimated_counts(data, "rank_normal")
    n = data.shape[1]
    # Average ranks are whole or halves, so genes without NaN can look their scores up.
    scores = _normal_scores(np.arange(2 * n + 1).clip(2) / 2, n, offset)

    def fill(target: engine.Target) -> None:
        work = partial(_score_ranks, scores, offset)
        engine.map_genes(work, data.matrix, label="Ranking", into=target)

    return data.derive(fill, scale="unknown", store=store, overwrite=overwrite)


def winsorize(
    data: DataLike,
    lower: float = 0.05,
    upper: float = 0.95,
    *,
    store: PathLike | None = None,
    overwrite: bool = False,
) -> Dataset:
    """Pull each gene's values in to its ``lower`` and ``upper`` quantiles.

    NaN stays NaN and constant genes are unchanged. Counts are judged after TMM scaling, and those
    that change are scaled back and rounded, so the result is still counts.

    Examples
    --------
    >>> winsorize([[1.5, 2, 3, 4, 90]], lower=0, upper=0.75).to_numpy()
    array([[1.5, 2. , 3. , 4. , 4. ]])
    """
    data = as_dataset(data)
    if not (isinstance(lower, Real) and isinstance(upper, Real) and 0 <= lower < upper <= 1):
        raise InputError(
            f"lower and upper are quantiles, with 0 <= lower < upper <= 1, such as 0.05 and 0.95, "
            f"not {lower!r} and {upper!r}."
        )
    data.check_store(store, overwrite)
    warn_if_estimated_counts(data, "winsorize")
    work, matrices = partial(_clip, float(lower), float(upper)), [data.matrix]
    if data.scale == "counts":
        relative = relative_lengths(data)
        matrices += [] if relative is None else [relative]
        factors = factors_given(data, relative, "tmm").size_factor
        work = partial(_clip_counts, factors, float(lower), float(upper))

    def fill(target: engine.Target) -> None:
        engine.map_genes(work, *matrices, label="Winsorising", into=target)

    lengths = data.lengths and partial(engine.copy, data.lengths, label="Copying lengths")
    # Values that merely look linear may be estimated counts, and must stay usable as such.
    scale = data.declared_scale if data.scale == "linear" else data.scale
    return data.derive(fill, scale=scale, store=store, overwrite=overwrite, lengths=lengths)


def _normal_scores(ranks: Floats, n: int | np.ndarray, offset: float) -> Floats:
    from scipy.special import ndtri

    return ndtri((ranks - offset) / (n - 2 * offset + 1))


def _score_ranks(scores: Floats, offset: float, genes: slice, block: Floats, out: Floats) -> None:
    counts = average_ranks(block)
    partial_rows = np.flatnonzero(counts < block.shape[1])
    computed = _normal_scores(block[partial_rows], counts[partial_rows, None], offset)
    block[partial_rows] = 1
    scores.take((2 * block).astype(np.intp), out=out, mode="clip")
    out[partial_rows] = computed


def _clip(lower: float, upper: float, genes: slice, block: Floats, out: Floats) -> None:
    # A quantile between opposite infinities is NaN, which must not spread to the gene.
    floor, ceiling = (row_quantiles(block, p)[:, None] for p in (lower, upper))
    floor[np.isnan(floor)], ceiling[np.isnan(ceiling)] = -np.inf, np.inf
    np.clip(block, floor, ceiling, out=out)


def _clip_counts(
    factors: Floats, lower: float, upper: float, genes: slice, block: Floats, *rest: Floats
) -> None:
    *relative, out = rest
    factors = factors * relative[0] if relative else factors
    scaled = block / factors
    _clip(lower, upper, genes, scaled, out)
    out[...] = np.where(out == scaled, block, np.rint(out * factors))
