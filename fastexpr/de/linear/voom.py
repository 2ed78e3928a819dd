"""Linear models for counts, with precision weights from the mean-variance trend."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fastexpr import engine
from fastexpr.dataset import DataLike
from fastexpr.de.filtered_counts import FilteredCounts, Normalisation, Screening, filter_and_scale
from fastexpr.de.linear.fit import LinearFit, Variance, check_variance
from fastexpr.de.linear.least_squares import LeastSquares
from fastexpr.de.linear.response import Response
from fastexpr.de.linear.sample_effects import SampleEffects
from fastexpr.design import Contrast, Design, DesignLike
from fastexpr.engine import Positions
from fastexpr.errors import InputError, require_flag
from fastexpr.normalize.offsets import prepare_with_offsets
from fastexpr.stats.lowess import Curve, adaptive_span, lowess
from fastexpr.tables import scatter
from fastexpr_kernels.jit import Floats
from fastexpr_kernels.voom import log_counts, precision_weights

_LOOKUP_CELLS = 8192


@engine.single_threaded_blas()
def voom(
    data: DataLike,
    design: DesignLike,
    *,
    filter: bool = True,
    normalize: Normalisation = "tmm",
    offsets: DataLike = None,
    span: float | None = None,
    robust: bool = False,
    sample_weights: bool = False,
    block: str | None = None,
    correlation: float | None = None,
    variance: Variance = "auto",
    drop_missing: bool = False,
) -> "VoomFit":
    """Test counts by limma-voom: filter, TMM, precision weights, linear model, moderation.

    Parameters
    ----------
    data
        Counts, (genes, samples), which may be fractional. If the dataset has transcript
        ``lengths``, they become offsets.
    design
        A formula on the sample table, such as ``"~ batch + group"``, or a design matrix.
    filter
        Test only the genes that edgeR's ``filterByExpr`` keeps and, for two levels of a factor
        that has more, only those that it also keeps within these two.
    normalize
        ``"tmm"``, or ``"none"`` to scale by library size alone.
    offsets
        Natural logarithms, (genes, samples), matched by name, of what scales each count. They
        replace library sizes, TMM and lengths, and only their differences within a gene matter.
    span
        The share of genes in each window of the trend. By default it adapts to their number.
    sample_weights, block, correlation
        As for ``fx.de.limma``. They and the trend depend on each other, so both are estimated
        twice, as ``voomWithQualityWeights`` does.
    robust, variance, drop_missing
        As for ``fx.de.limma``.

    Notes
    -----
    Reads the counts six times and keeps no genes x samples intermediate. Standard errors of all
    contrasts are exact. Law et al. (2014), Genome Biology 15, R29.

    Examples
    --------
    >>> import fastexpr as fx
    >>> data = fx.simulate.counts(2000, 12)
    >>> table = voom(data, "~ group").test(("group", "treated", "control"))
    >>> bool(data.genes["is_de"][table["p_value"].nsmallest(20).index].all())
    True
    """
    check_variance(variance)
    require_flag("robust", robust)
    if span is not None and not 0 < span <= 1:
        raise InputError(f"span must be above 0 and at most 1, not {span!r}.")
    data, checked, offsets = prepare_with_offsets(data, design, offsets, drop_missing)
    effects = SampleEffects.checked(data, checked, sample_weights, block, correlation)
    counts = filter_and_scale(data, checked, "voom", filter, normalize, offsets)
    response = _LogCpm(counts.scaled.matrices, effective_sizes=counts.scaled.size_factors)
    for _ in range(2 if effects else 1):
        unweighted = LeastSquares(replace(response, weights=None), checked.basis, "Trend")
        points, trend = _mean_variance_trend(counts, unweighted, span)
        weights = _Weights.of(trend, unweighted.estimates.coefficients, checked.basis.vectors)
        response = effects.estimate(
            replace(response, weights=weights, sample_weights=None), checked.basis
        )
    model = LeastSquares(response, checked.basis)
    return VoomFit(counts, checked, model, points, trend, robust, variance)


class VoomFit(LinearFit):
    """The result of ``fx.de.voom``. Ask it for tables with ``test``.

    Attributes
    ----------
    design, prior, correlation, sample_weights
        As for ``LinearFit``.
    filter
        The filter's ``min_cpm``, ``min_samples``, ``min_total`` and ``keep``, or None.
    samples
        Each sample's ``library_size`` after filtering, and its ``norm_factor``.
    trend
        The square root of the residual SD, ``y``, against the mean log2 count, ``x``.
    """

    method = "voom"

    def __init__(
        self,
        counts: FilteredCounts,
        design: Design,
        model: LeastSquares,
        points: Floats,
        trend: Curve,
        robust: bool,
        variance: Variance,
    ) -> None:
        options: dict[str, Any] = {"trend": False, "robust": robust, "variance": variance}
        super().__init__(counts.data, design, model, counts.keep, **options)
        self._counts, self.filter, self.trend = counts, counts.filter, trend
        self.samples, self._points = counts.sample_table(), points

    @property
    def mean_variance(self) -> pd.DataFrame:
        """Per gene, before weighting: ``mean`` log2 count, residual ``sd``, and its ``trend``."""
        mean, sd = scatter(self._points, self._fitted).T
        trend = np.interp(mean, self.trend.x, self.trend.y) ** 2
        return pd.DataFrame({"mean": mean, "sd": sd, "trend": trend}, self.data.genes.index)

    def _screen(self, contrasts: Sequence[Contrast]) -> list[Screening]:
        return self._counts.screen(contrasts)

    def _means(self) -> Floats:
        return np.where(self._counts.summary.gene_totals > 0, super()._means(), np.nan)


def _offsets(effective_sizes: Floats) -> Floats:
    """What to subtract from log2 counts to get log2 counts per million."""
    return np.log2((effective_sizes + 1) / 1e6)


def _mean_variance_trend(
    counts: FilteredCounts, fit: LeastSquares, span: float | None
) -> tuple[Floats, Curve]:
    """Each gene's mean log count and residual SD, and the trend through them."""
    counted = counts.totals > 0
    mean_log_count = fit.estimates.means + _offsets(counts.scaled.size_factors).mean()
    span = span or adaptive_span(len(counted), small=50)
    trend = lowess(mean_log_count[counted], np.sqrt(np.sqrt(fit.variances[counted])), span)
    if not trend.y.any():
        raise InputError("The replicates are identical, so there is no variance to model.")
    points = np.column_stack([mean_log_count, np.sqrt(fit.variances)])
    return np.where(counted[:, None], points, np.nan), trend


@dataclass(frozen=True)
class _Weights:
    """The unweighted fit, and the trend as a look-up table for ``precision_weights``."""

    coefficients: Floats
    basis: Floats
    segments: Floats
    first_segment: np.ndarray

    @classmethod
    def of(cls, trend: Curve, coefficients: Floats, basis: Floats) -> "_Weights":
        # A flat last segment serves a trend with a single knot too.
        x, y = np.append(trend.x, trend.x[-1] + 1), np.append(trend.y, trend.y[-1])
        slopes = np.diff(y) / np.diff(x)
        segments = np.column_stack([x[:-1], x[1:], y[:-1] - slopes * x[:-1], slopes])
        first = x[1:].searchsorted(np.linspace(x[0], x[-1], _LOOKUP_CELLS)).astype(np.uint16)
        return cls(coefficients, basis, segments, first)

    def __call__(self, genes: slice, offsets: Floats) -> Floats:
        weights = self.coefficients[genes] @ self.basis
        precision_weights(weights, offsets, self.segments, self.first_segment)
        return weights


@dataclass(frozen=True, kw_only=True)
class _LogCpm(Response):
    """Its matrices are the counts and any relative factors, from lengths or offsets."""

    effective_sizes: Floats
    weights: _Weights | None = None

    def __call__(self, genes: slice, *blocks: Floats) -> tuple[Floats, Floats | None]:
        counts, *relative = blocks
        offsets = _offsets(self.effective_sizes * (relative[0] if relative else np.ones((1, 1))))
        log_counts(counts, offsets)
        return counts, self.weights(genes, offsets) if self.weights else None

    @property
    def has_gene_weights(self) -> bool:
        return self.weights is not None

    def select(self, genes: Positions, samples: Positions) -> "_LogCpm":
        weights = self.weights and replace(
            self.weights,
            coefficients=self.weights.coefficients[genes],
            basis=self.weights.basis[:, samples],
        )
        chosen = super().select(genes, samples)
        return replace(chosen, effective_sizes=self.effective_sizes[samples], weights=weights)
