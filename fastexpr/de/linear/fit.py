"""A fitted linear model, and its moderated t and F tests."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import pandas as pd

from fastexpr import engine
from fastexpr.dataset import Dataset
from fastexpr.de.families import Fit
from fastexpr.de.filtered_counts import Screening
from fastexpr.de.levels import Levels, SampleNoise, spanned_levels, welch
from fastexpr.de.linear import level_variances
from fastexpr.de.linear.correlation import variance_inflation
from fastexpr.de.linear.least_squares import LeastSquares, Moments, residual_variances
from fastexpr.de.linear.log_odds import log_odds
from fastexpr.de.variance_prior import Prior, fit_prior
from fastexpr.design import At, Contrast, ContrastLike, Design, make_contrast
from fastexpr.design.basis import independent_columns
from fastexpr.errors import InputError, require_choice, warn
from fastexpr.stats import adjust
from fastexpr.stats.distributions import f_upper, t_two_sided
from fastexpr.tables import gene_table, scatter
from fastexpr_kernels.jit import Bools, Floats, Ints

Variance = Literal["auto", "pooled"]

#: With this many residual df of their own, two levels do not borrow variance from other levels.
OWN_VARIANCE_DF = 30
_MANY_CONSTANT = 0.02
# Contrasts share their passes in batches, which take this much memory for each gene and contrast.
_BATCH_BYTES = 256
# And this much for each cell of the design in the compared samples, which get a model of their own.
_DESIGN_CELL_BYTES = 32


class _Noise(NamedTuple):
    """Moderated variances of the fitted genes, their residual plus prior df, and that prior."""

    variances: Floats
    df: Floats
    #: The residual df of all genes. The prior cannot know more than the genes that it came from.
    most_df: float
    prior: Prior


class LinearFit(Fit):
    """The result of ``fx.de.limma``. Ask it for tables with ``test``.

    Attributes
    ----------
    design
        The design: its ``columns``, its ``readings`` of the sample table, and ``to_frame()``.
    prior
        The prior ``variance`` and ``df`` of the fitted genes, and the ``estimator`` used.
    correlation
        The correlation within blocks, or None without ``block``.
    sample_weights
        The weight of each sample, or None if there are none.
    """

    method = "limma"

    def __init__(
        self,
        data: Dataset,
        design: Design,
        model: LeastSquares,
        fitted: Bools,
        *,
        trend: bool,
        robust: bool,
        variance: Variance,
    ) -> None:
        self.data, self.design = data, design
        self._model, self._fitted, self._seal = model, fitted, engine.Seal(data.matrix)
        self._trend, self._robust, self._variance = trend, robust, variance
        estimates = model.estimates
        if not estimates.df.any():
            raise InputError("Missing values leave no gene with residual degrees of freedom.")
        constant = int(np.sum((estimates.squares == 0) & (estimates.df > 0)))
        if constant > _MANY_CONSTANT * len(estimates.df):
            warn(
                f"{constant:,} of {len(estimates.df):,} genes are constant (within groups). They "
                "distort the prior variance of every gene: filter them out."
            )
        self._pooled = self._noise(estimates.squares, estimates.df, estimates.means)
        self.prior = self._pooled.prior
        blocks, weights = model.response.blocks, model.response.sample_weights
        self.correlation = blocks.correlation if blocks else None
        self.sample_weights = None if weights is None else pd.Series(weights, data.samples.index)

    @property
    def coefficients(self) -> pd.DataFrame:
        """The log2 coefficients, (genes, design columns). NaN where they cannot be estimated."""
        values = self._model.estimates.coefficients @ self._model.basis.to_design.T
        if (self._model.estimates.df < self.design.residual_df).any():
            self._seal.check()
            columns = np.eye(len(self.design.columns))[:, None]
            values = np.column_stack([m.effect for m in self._model.moments(list(columns))])
        return pd.DataFrame(
            scatter(values, self._fitted), self.data.genes.index, self.design.columns
        )

    @property
    def mean_variance(self) -> pd.DataFrame:
        """Per gene: its ``mean``, its residual ``sd``, and the prior SD as ``trend``."""
        variances = self._model.variances
        sds = np.sqrt(np.column_stack(np.broadcast_arrays(variances, self.prior.variance)))
        sd, trend = scatter(sds, self._fitted).T
        columns = {"mean": self._means(), "sd": sd, "trend": trend}
        return pd.DataFrame(columns, self.data.genes.index)

    def test(
        self, what: ContrastLike, *, at: At = None, variance: Variance | None = None
    ) -> pd.DataFrame:
        """Test a comparison, a term or a contrast in every gene.

        Parameters
        ----------
        what
            ``(column, numerator, denominator)``, a numeric term or a vector of weights on the
            design columns gives a moderated t. A factor, an interaction or a matrix gives F.
        at
            Needed if what is tested interacts with other columns: a mapping from each to a level,
            a value or ``"average"``; or just ``"average"``.
        variance
            Overrides the fit's setting.

        Returns
        -------
        One row per input gene, in input order: ``mean`` (log2), ``log2fc``, ``se``, ``stat``,
        ``p_value``, ``p_adj`` (Benjamini-Hochberg), ``df`` (residual plus prior), ``b`` (log-odds
        of a difference, for t only) and ``status``. ``attrs`` records what was compared, and how.
        """
        return next(self._tables([make_contrast(self.design, what, at)], variance))

    def variance_inflation(self, design: Floats, rows: Ints, members: Any) -> Floats:
        """For ``fx.enrich.camera``: the factor of each sparse row of ``members`` over ``rows``."""
        self._seal.check()
        genes, data = np.cumsum(self._fitted)[rows] - 1, self.data.select(genes=rows)
        return variance_inflation(self._model, design, genes, members, data)

    def __repr__(self) -> str:
        n_genes, n_samples = self.data.shape
        size = f"{self._fitted.sum():,} of {n_genes:,} genes, {n_samples:,} samples"
        readings = "".join(f"\n  {name}: {how}" for name, how in self.design.readings.items())
        return f"<{self.method} fit of {self.design}: {size}{readings}>"

    def _tables(  # type: ignore[override]
        self, contrasts: Sequence[Contrast], variance: Variance | None = None
    ) -> Iterator[pd.DataFrame]:
        variance = check_variance(variance or self._variance)
        size = self._batch_size(contrasts)
        # Only a family of levels against the rest has these, and its contrasts all share them.
        codes = spanned_levels(self.design, contrasts[0]) if variance == "auto" else None
        spanning = None if codes is None else self._spanning_noises(contrasts, codes)
        for start in range(0, len(contrasts), size):
            batch = contrasts[start : start + size]
            self._seal.check()
            with engine.single_threaded_blas():
                screenings = self._screen(batch)
                moments = self._model.moments([contrast.matrix for contrast in batch])
                own = self._own_residuals(batch) if variance == "auto" and not spanning else {}
            for i, contrast in enumerate(batch):
                with engine.single_threaded_blas():
                    noise = next(spanning) if spanning else None
                    pooled = variance == "auto" and not spanning and i not in own
                    if pooled and contrast.own_samples is not None:
                        self._sample_noise.check(contrast)
                yield self._table(contrast, screenings[i], moments[i], own.get(i), noise)

    def _batch_size(self, contrasts: Sequence[Contrast]) -> int:
        own = (contrast.own_samples for contrast in contrasts)
        compared = max((samples.sum() for samples in own if samples is not None), default=0)
        each = _BATCH_BYTES * len(self._fitted)
        each += _DESIGN_CELL_BYTES * int(compared) * len(self.design.columns)
        return max(1, engine.current_settings().memory // each)

    @engine.single_threaded_blas()
    def _table(
        self,
        contrast: Contrast,
        screening: Screening,
        moments: Moments,
        own: Any,
        spanning: tuple[_Noise, str] | None,
    ) -> pd.DataFrame:
        skipped = np.any([~self._fitted, *screening.untested.values()], axis=0)
        noise, source = self._pooled, "pooled"
        if spanning:
            noise, source = spanning
        elif own is not None:
            noise, source = self._own_noise(own, ~skipped[self._fitted]), "compared levels"
        statistics = _moderated(contrast, moments, noise)
        columns = {name: scatter(values, self._fitted) for name, values in statistics.items()}
        for values in columns.values():
            values[skipped] = np.nan
        ordered = {"mean": self._means()} | {name: columns.pop(name) for name in _LEADING}
        ordered |= {"p_adj": adjust(ordered["p_value"])} | columns
        record = contrast.record | {
            "method": self.method,
            "design": str(self.design),
            "columns": self.design.readings,
            "test": "moderated t" if contrast.signed else "moderated F",
            "variance": source,
            "prior": noise.prior.estimator,
        }
        status = screening.untested | {"not_estimable": np.isnan(ordered["p_value"])}
        return gene_table(self.data.genes.index, ordered, status | screening.flagged, record)

    def _screen(self, contrasts: Sequence[Contrast]) -> list[Screening]:
        return [Screening({"all_missing": np.isnan(self._means())}, {})] * len(contrasts)

    def _means(self) -> Floats:
        return scatter(self._model.estimates.means, self._fitted)

    def _noise(self, squares: Floats, df: Floats, means: Floats) -> _Noise:
        variances, covariate = residual_variances(squares, df), None
        if self._trend and df.any():
            covariate = np.nan_to_num(means, nan=float(np.nanmean(means)))
        prior = fit_prior(variances, df, covariate=covariate, robust=self._robust)
        posterior = prior.posterior(variances, df)
        posterior[posterior == 0] = np.nan  # Only without a prior, for lack of genes.
        return _Noise(posterior, df + prior.df, df.sum(), prior)

    def _own_residuals(self, contrasts: Sequence[Contrast]) -> dict[int, Any]:
        """The residuals of the compared levels alone, for the contrasts where those suffice."""
        subsets = {}
        for index, contrast in enumerate(contrasts):
            if (samples := contrast.own_samples) is not None and samples.sum() > OWN_VARIANCE_DF:
                rank = independent_columns(self.design.matrix[samples]).sum()
                if samples.sum() - rank >= OWN_VARIANCE_DF:
                    subsets[index] = np.flatnonzero(samples)
        if not subsets:
            return {}
        residuals = self._model.residuals_within(self.design.matrix, list(subsets.values()))
        return dict(zip(subsets, residuals, strict=True))

    def _own_noise(self, residuals: Sequence[Floats], tested: Bools) -> _Noise:
        """The prior comes from the tested genes only, since the rest may be silent here."""

        def spread(values: Any) -> Any:
            return scatter(values, tested) if np.ndim(values) else values

        variances, df, most_df, prior = self._noise(*(values[tested] for values in residuals))
        prior = Prior(spread(prior.variance), spread(prior.df), prior.estimator)
        return _Noise(spread(variances), spread(df), most_df, prior)

    @cached_property
    def _sample_noise(self) -> SampleNoise:
        return level_variances.sample_noise(self._model)

    def _spanning_noises(
        self, contrasts: Sequence[Contrast], codes: Ints
    ) -> Iterator[tuple[_Noise, str]]:
        """The noise of each level against the rest, and its source, from one pass."""
        fit, rows = self._model, [contrast.matrix[0] for contrast in contrasts]

        def moderated(squares: Floats, df: Floats) -> _Noise:
            return self._noise(squares, df, fit.estimates.means) if df.any() else self._pooled

        if blocks := fit.response.blocks:
            for squares, df in level_variances.block_residuals(fit, blocks, rows):
                yield moderated(squares, df), "each block" if df.any() else "pooled"
            return
        levels = Levels(level_variances.orthonormal(fit.model), codes)
        squares, df = level_variances.level_residuals(fit, levels)
        noises = map(moderated, squares.T, df.T)
        each = [(noise.variances, np.minimum(noise.df, noise.most_df)) for noise in noises]
        for row in rows:
            shares = levels.shares(level_variances.on_orthonormal(fit.model, row) @ levels.q)
            variances, df = welch(shares, each)
            yield self._pooled._replace(variances=variances, df=df), "each level"


_LEADING = ("log2fc", "se", "stat", "p_value")


def check_variance(variance: Variance) -> Variance:
    """Refuse an unknown ``variance`` setting."""
    require_choice("variance", variance, get_args(Variance))
    return variance


def _moderated(contrast: Contrast, moments: Moments, noise: _Noise) -> dict[str, Floats]:
    posterior, total_df, most_df, prior = noise
    n_rows = len(contrast.matrix)
    effect, se = moments.effect, np.sqrt(moments.variance * posterior)
    if not contrast.signed:
        f = moments.explained / n_rows / posterior
        if n_rows > 1:
            effect, se = np.full((2, len(f)), np.nan)
        p_values = f_upper(f, n_rows, total_df)
        return {"log2fc": effect, "se": se, "stat": f, "p_value": p_values, "df": total_df}
    total_df = np.minimum(total_df, most_df)
    t = effect / se
    p_values = t_two_sided(t, total_df)
    b = log_odds(t, p_values, moments.variance, total_df, prior)
    return {"log2fc": effect, "se": se, "stat": t, "p_value": p_values, "df": total_df, "b": b}
