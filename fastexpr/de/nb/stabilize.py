"""DESeq2's variance-stabilising transform (Anders and Huber 2010, Genome Biology 11, R106)."""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import get_args

import numpy as np

from fastexpr import engine
from fastexpr.dataset import DataLike, Dataset, as_dataset
from fastexpr.de.nb.counts import ScaledCounts, SizeFactors, scale_counts, whole_counts
from fastexpr.de.nb.cubic_spline import spline_slopes
from fastexpr.de.nb.deseq2 import RULES, FirstStage
from fastexpr.de.nb.model import Model
from fastexpr.de.nb.trend import LocalTrend, MeanTrend, Trend, TrendKind, fit_trend
from fastexpr.design import DesignLike, make_design
from fastexpr.errors import InputError, require_choice
from fastexpr.files import PathLike
from fastexpr.normalize.offsets import aligned_offsets
from fastexpr_kernels.jit import Floats
from fastexpr_kernels.nb_stabilize import stabilize

_WELL_EXPRESSED = 5
_GRID_POINTS = 1000
# At these quantiles of the mean counts, the integral of a local trend is made to equal log2.
_MATCHED_QUANTILES = (0.95, 0.999)


@engine.single_threaded_blas()
def vst(
    data: DataLike,
    design: DesignLike | None = None,
    *,
    size_factors: SizeFactors = "auto",
    offsets: DataLike = None,
    trend: TrendKind = "parametric",
    n_genes: int | None = 1000,
    round_counts: bool = False,
    store: PathLike | None = None,
    overwrite: bool = False,
) -> Dataset:
    """Normalised counts on a log2-like scale where the variance does not depend on the mean.

    Parameters
    ----------
    data
        Raw counts, (genes, samples).
    design
        What to allow for when dispersions are estimated (``blind=FALSE``). By default nothing.
        Its effects are not removed from the result.
    size_factors, offsets, trend, round_counts
        As for ``fx.de.deseq2``.
    n_genes
        How many genes, spread over those with a mean count above 5, give the trend, as in
        DESeq2's ``vst``. With None, or if there are not so many, all genes do, as in
        ``varianceStabilizingTransformation``.
    store, overwrite
        Where to write the result, and whether to replace a store that is there.

    Examples
    --------
    >>> import fastexpr as fx
    >>> vst(fx.simulate.counts(2000, 12)).scale
    'log2'
    """
    check_options(trend, n_genes)
    data = as_dataset(data)
    data.check_store(store, overwrite)
    checked = make_design(data.samples, np.ones((data.shape[1], 1)) if design is None else design)
    offsets = None if offsets is None else aligned_offsets(data, offsets)
    rounded, summary = whole_counts(data, round_counts, "The variance-stabilising transform")
    counts = scale_counts(rounded, summary, size_factors, offsets)
    work = partial(fill_transformed, fit_curve(counts, checked.matrix, trend, n_genes))

    def fill(target: engine.Target) -> None:
        counts.map(work, "Transforming", into=target)

    return data.derive(fill, scale="log2", store=store, overwrite=overwrite)


def check_options(trend: TrendKind, n_genes: int | None) -> None:
    """Refuse what ``fit_curve`` cannot take."""
    require_choice("trend", trend, get_args(TrendKind))
    if n_genes is not None and not (isinstance(n_genes, Integral) and n_genes > 1):
        raise InputError(f"n_genes must be None or a whole number above 1, not {n_genes!r}.")


def fit_curve(
    counts: ScaledCounts, design: Floats, trend: TrendKind, n_genes: int | None
) -> Callable[[Floats], Floats]:
    """The function of a block of normalised counts that evens out the variance of these."""
    means, largest = counts.map(_means_and_maxima, "Mean counts")
    chosen, model = counts.select(_trend_genes(means, n_genes)), Model(design, RULES)
    stage = FirstStage(model, chosen.mean_inverse_factor())
    gene_wise = chosen.map(stage, "Gene-wise dispersions", design.shape[1])
    curve = fit_trend(gene_wise.means, gene_wise.dispersions, trend)
    return _transform(curve, counts, means, largest.max())


def _means_and_maxima(genes: slice, counts: Floats, factors: Floats) -> tuple[Floats, Floats]:
    counts /= factors
    return counts.mean(axis=1), counts.max(axis=1)


def _trend_genes(means: Floats, n_genes: int | None) -> np.ndarray:
    candidates = np.flatnonzero(means > _WELL_EXPRESSED)
    if n_genes is None or len(candidates) < n_genes:
        return np.flatnonzero(means)
    ranks = np.rint(np.linspace(1, len(candidates), n_genes)).astype(np.intp) - 1
    return np.sort(candidates[np.argsort(means[candidates], kind="stable")[ranks]])


def _transform(
    trend: Trend, counts: ScaledCounts, means: Floats, largest: float
) -> Callable[[Floats], Floats]:
    """The integral of 1 / SD over normalised counts, scaled to approach log2."""
    if isinstance(trend, MeanTrend):
        return partial(stabilize, trend.dispersion, 0.0)
    if not isinstance(trend, LocalTrend):
        return partial(stabilize, trend.asymptote, trend.extra_poisson)
    from scipy.interpolate import CubicHermiteSpline

    grid = np.sinh(np.linspace(0, np.arcsinh(largest), _GRID_POINTS))[1:]
    log_factors = counts.map(_log_factor_sums, "Mean factors") / len(means)
    precision = 1 / np.sqrt(trend(grid) * grid**2 + np.exp(-log_factors).mean() * grid)
    knots = np.arcsinh((grid[1:] + grid[:-1]) / 2)
    integral = np.cumsum(np.diff(grid) * (precision[1:] + precision[:-1]) / 2)
    spline = CubicHermiteSpline(knots, integral, spline_slopes(knots, integral[:, None])[:, 0])
    matched = np.quantile(means, _MATCHED_QUANTILES)
    if not 0 < matched[0] < matched[1]:
        raise InputError("Too few genes have reads to scale a local trend. Use trend='mean'.")
    heights, logs = spline(np.arcsinh(matched)), np.log2(matched)
    spline.c *= (slope := np.ptp(logs) / np.ptp(heights))
    spline.c[-1] += logs[0] - slope * heights[0]
    return partial(_along_spline, spline)


def _log_factor_sums(genes: slice, counts: Floats, factors: Floats) -> engine.Total:
    return engine.Total(np.log(factors).mean(axis=0) * len(counts))


def _along_spline(spline: Callable[[Floats], Floats], values: Floats) -> Floats:
    return spline(np.arcsinh(values))


def fill_transformed(
    transform: Callable[[Floats], Floats],
    genes: slice,
    counts: Floats,
    factors: Floats,
    out: Floats,
) -> None:
    """A pass of ``ScaledCounts.map`` that applies what ``fit_curve`` gave."""
    counts /= factors
    out[...] = transform(counts)
