"""The normalisers as scikit-learn transformers, whose X is samples x genes.

``fit`` freezes whatever depends on other samples, so ``transform`` treats each row on its own.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from fastexpr import engine
from fastexpr.dataset import Dataset
from fastexpr.de.nb.counts import ScaledCounts
from fastexpr.de.nb.stabilize import check_options, fill_transformed, fit_curve
from fastexpr.de.nb.trend import NoDispersionError, TrendKind
from fastexpr.errors import InputError, listing, warn
from fastexpr.interop.depths import DepthReference, library_sizes
from fastexpr.limits import require_at_least, require_between
from fastexpr.normalize.depth import log_cpm_pass
from fastexpr.normalize.expression_filter import MIN_COUNT, MIN_TOTAL, filter_by_expression
from fastexpr.normalize.quantiles import quantile, quantile_target
from fastexpr.scale import infer_scale
from fastexpr_kernels.jit import Bools, Floats
from fastexpr_kernels.nb_dispersion import MIN_DISPERSION
from fastexpr_kernels.nb_stabilize import stabilize

# Whole counts are read as they are, without a converted copy.
_TYPES = [np.float64, np.float32, np.int64, np.int32]
# A handful of genes may all have small estimated counts.
_GENES_TO_BE_SURE = 100


class QuantileNormalizer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Give every sample the mean distribution of the training samples, ``target_``.

    Examples
    --------
    >>> QuantileNormalizer().fit([[5, 1, 3], [40, 10, 70]]).transform([[0, 9, 2]])
    array([[ 5.5, 37.5, 21.5]])
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the distribution of ``X``, (samples, genes), in which NaN is a missing value."""
        self.target_ = quantile_target(self._data(X, reset=True)).to_numpy()
        return self

    def transform(self, X: Any) -> Floats:
        """Each sample's values replaced by those of the same rank in ``target_``."""
        check_is_fitted(self)
        return quantile(self._data(X, reset=False), self.target_).matrix.read().T

    def _data(self, X: Any, reset: bool) -> Dataset:
        X = validate_data(self, X, reset=reset, dtype=_TYPES, ensure_all_finite="allow-nan")
        return Dataset(X.T, scale="unknown")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class _OnCounts(BaseEstimator):
    """The checks of every estimator whose X is counts."""

    _FEWEST_SAMPLES = 1

    def _counts(self, X: Any, reset: bool = False) -> engine.Matrix:
        X = validate_data(
            self,
            X,
            reset=reset,
            dtype=_TYPES,
            accept_sparse="csr",
            ensure_non_negative=True,
            ensure_min_samples=self._FEWEST_SAMPLES if reset else 1,
        )
        return engine.as_matrix(X.T)

    def _training_counts(self, X: Any) -> tuple[Dataset, Floats]:
        """The samples that have counts, and the totals of all."""
        counts = self._counts(X, reset=True)
        if infer_scale(counts) == "log2":
            doubt = f"{type(self).__name__} needs raw counts, but X looks like log values."
            if counts.shape[0] >= _GENES_TO_BE_SURE:
                raise InputError(f"{doubt} If they really are estimated counts, round them.")
            warn(doubt)
        totals = library_sizes(counts)
        if not totals.any():
            raise InputError("X has no counts.")
        if not totals.all():
            warn(f"Row {listing(np.flatnonzero(totals == 0))} of X has no counts to learn from.")
        return Dataset(counts.select(samples=np.flatnonzero(totals)), scale="counts"), totals

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = tags.input_tags.sparse = True
        return tags


class _ByDepth(OneToOneFeatureMixin, TransformerMixin, _OnCounts):
    """A transform of each count and its sample's size factor."""

    scaling: str

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from the counts ``X``, (samples, genes)."""
        self._fit(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Floats:
        """``fit`` and then ``transform``, but with the size factors found only once."""
        counts, is_whole = self._fit(X)
        return self._apply(counts) if is_whole else self.transform(X)

    def size_factors(self, X: Any) -> Floats:
        """Each sample's depth relative to the training samples."""
        check_is_fitted(self)
        return self.reference_.size_factors(self._counts(X))

    def transform(self, X: Any) -> Floats:
        """Normalised values, (samples, genes)."""
        check_is_fitted(self)
        counts = self._counts(X)
        return self._apply(ScaledCounts(counts, self.reference_.size_factors(counts), None))

    def _fit(self, X: Any) -> tuple[ScaledCounts, bool]:
        """The samples that were learnt from, and whether that is all of them."""
        data, totals = self._training_counts(X)
        self.reference_ = DepthReference(data, self.scaling)
        counts = ScaledCounts(data.matrix, self.reference_.training_factors, None)
        self._learn(counts)
        return counts, bool(totals.all())

    def _apply(self, counts: ScaledCounts) -> Floats:
        target = engine.ArrayTarget(counts.matrix.shape, np.float64)
        self._fill(counts, target)
        return target.array.T

    def _learn(self, counts: ScaledCounts) -> None:
        """Keep what ``_fill`` needs besides the size factors."""

    def _fill(self, counts: ScaledCounts, target: engine.Target) -> None:
        counts.map(partial(fill_transformed, np.asarray), "Scaling", into=target)


class SizeFactorNormalizer(_ByDepth):
    """Counts over their sample's size factor, as from ``fx.normalize.scaled_counts``.

    ``scaling`` is a method of ``fx.normalize.scaling_factors``, or ``"auto"``: DESeq2's median of
    ratios, over positive counts if every gene has a zero.

    Examples
    --------
    >>> SizeFactorNormalizer().fit([[1, 2, 4], [4, 8, 16]]).transform([[20, 40, 10]]).round(6)
    array([[2., 4., 1.]])
    """

    def __init__(self, scaling: str = "auto") -> None:
        self.scaling = scaling


class LogCPM(_ByDepth):
    """log2 counts per million, as from ``fx.normalize.log_cpm``, by default with TMM factors.

    The reference sample, and the library size that gets ``prior_count``, are those of training.

    Examples
    --------
    >>> LogCPM("total").fit([[0, 2_000_000]]).transform([[0, 500]]).round(2) + 0
    array([[ 0.  , 19.93]])
    """

    def __init__(self, scaling: str = "tmm", *, prior_count: float = 2.0) -> None:
        self.scaling, self.prior_count = scaling, prior_count

    def _learn(self, counts: ScaledCounts) -> None:
        require_between("prior_count", self.prior_count, 0)
        self.mean_size_ = float(self.reference_.effective_sizes(counts.size_factors).mean())

    def _fill(self, counts: ScaledCounts, target: engine.Target) -> None:
        sizes = self.reference_.effective_sizes(counts.size_factors)
        work = log_cpm_pass(sizes, self.mean_size_, self.prior_count)
        engine.map_genes(work, counts.matrix, label="Scaling", into=target)


class VST(_ByDepth):
    """DESeq2's variance-stabilising transform, as from ``fx.de.vst``, blind to any classes.

    The dispersion trend is that of the training samples, whose counts are rounded to find it.
    ``scaling`` is as for ``SizeFactorNormalizer``.

    Examples
    --------
    >>> import fastexpr as fx
    >>> X = fx.simulate.counts(2000, 12).to_numpy().T
    >>> VST().fit(X[:10]).transform(X[10:]).shape
    (2, 2000)
    """

    _FEWEST_SAMPLES = 2
    curve_: Callable[[Floats], Floats]

    def __init__(
        self, scaling: str = "auto", *, trend: TrendKind = "parametric", n_genes: int | None = 1000
    ) -> None:
        self.scaling, self.trend, self.n_genes = scaling, trend, n_genes

    @engine.single_threaded_blas()
    def _learn(self, counts: ScaledCounts) -> None:
        check_options(self.trend, self.n_genes)
        if (n_samples := counts.matrix.shape[1]) < 2:
            raise InputError("VST needs counts in at least two samples.")
        try:
            design = np.ones((n_samples, 1))
            self.curve_ = fit_curve(counts.rounded(), design, self.trend, self.n_genes)
        except NoDispersionError:
            warn("No gene varies more than Poisson sampling would make it, so VST allows for that.")
            self.curve_ = partial(stabilize, MIN_DISPERSION, 0.0)

    def _fill(self, counts: ScaledCounts, target: engine.Target) -> None:
        counts.map(partial(fill_transformed, self.curve_), "Transforming", into=target)


class ExpressionFilter(SelectorMixin, _OnCounts):
    """Keep the genes with enough reads in training, as ``fx.normalize.filter_by_expression`` does.

    If ``y`` holds classes, a gene need be expressed only in as many samples as the smallest has.

    Examples
    --------
    >>> ExpressionFilter().fit([[90, 0, 1], [80, 30, 0]], ["a", "b"]).get_support().tolist()
    [True, True, False]
    """

    def __init__(self, *, min_count: float = MIN_COUNT, min_total: float = MIN_TOTAL) -> None:
        self.min_count, self.min_total = min_count, min_total

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose the genes of the counts ``X``, (samples, genes)."""
        require_at_least("min_count", self.min_count, 0)
        require_at_least("min_total", self.min_total, 0)
        data, totals = self._training_counts(X)
        totals, size = totals[totals > 0], data.shape[1]
        if y is not None and type_of_target(y) in ("binary", "multiclass"):
            size = np.unique(np.asarray(y), return_counts=True)[1].min()
        self.support_ = filter_by_expression(
            data.matrix, totals, size, min_count=self.min_count, min_total=self.min_total
        ).keep
        return self

    def _get_support_mask(self) -> Bools:
        check_is_fitted(self)
        return self.support_
