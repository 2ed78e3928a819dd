"""The spread of counts in each level of a factor, which one dispersion per gene cannot express."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from fastexpr import engine
from fastexpr.de.levels import (
    Levels,
    SampleNoise,
    probe_genes,
    relative_squares,
    spanned_levels,
    welch,
)
from fastexpr.de.linear.least_squares import residual_variances
from fastexpr.de.nb.counts import ScaledCounts
from fastexpr.de.nb.model import Model
from fastexpr.de.variance_prior import fit_prior
from fastexpr.design import Contrast, Design
from fastexpr_kernels.jit import Floats, Ints

_TINY_MEAN = 1e-8
# A level with fewer reads than this has none but for rounding.
_FEWEST_READS = 0.5
# A sample with a smaller mean says little about its noise.
_TELLING_MEAN = 1.0


class Correction(NamedTuple):
    """Per gene, what to multiply the model's variance of a contrast by, and the df of that."""

    factors: Floats
    df: Floats


class _Spreads(NamedTuple):
    """Variances of a log count, (levels, genes): in the model, and as seen, with their df."""

    levels: Levels
    modelled: Floats
    seen: Floats
    df: Floats


class LevelNoise:
    """The Pearson residuals of a fit. ``amend`` changes a block of counts as the fit did."""

    def __init__(
        self,
        design: Design,
        counts: ScaledCounts,
        model: Model,
        coefficients: Floats,
        dispersions: Floats,
        amend: Callable[[slice, Floats], None] | None = None,
    ) -> None:
        self._design, self._counts, self._model = design, counts, model
        self._coefficients, self._dispersions, self._amend = coefficients, dispersions, amend
        self._spreads: _Spreads | None = None

    def review(self, contrast: Contrast) -> Correction | None:
        """The correction for a level against the rest. Two levels get a warning if they need it."""
        if (codes := spanned_levels(self._design, contrast)) is None:
            if contrast.own_samples is not None:
                self._sample_noise.check(contrast)
            return None
        spreads = self._spreads
        if spreads is None or not np.array_equal(spreads.levels.codes, codes):
            spreads = self._spreads = self._measure(codes)
        q = spreads.levels.q
        influence = np.linalg.solve((q @ self._design.matrix).T, contrast.matrix[0]) @ q
        shares = spreads.levels.shares(influence)
        variances, df = welch(shares, zip(spreads.seen, spreads.df, strict=True))
        return Correction(variances / (shares @ spreads.modelled), df)

    @cached_property
    def _sample_noise(self) -> SampleNoise:
        genes = probe_genes(len(self._coefficients))
        work = partial(
            _sample_sums, self._model, self._coefficients[genes], self._dispersions[genes]
        )
        return SampleNoise(*self._counts.select(genes).map(work, "Noise of each sample"))

    def _measure(self, codes: Ints) -> _Spreads:
        levels = Levels(self._design.q.T, codes)
        # A gene's own dispersion has already absorbed some of the spread that is to be measured.
        typical = float(np.median(self._dispersions))
        fit = self._model, self._coefficients, self._dispersions, self._amend
        sums = self._counts.map(
            partial(_level_sums, levels, typical, *fit), "Variance of each level"
        )
        squares, df, means, modelled, seen = (values.T.copy() for values in sums)
        pooled = squares.sum(axis=0), df.sum(axis=0)
        for level in range(len(df)):
            own, own_df = (squares[level], df[level]) if df[level].any() else pooled
            raw = residual_variances(own, own_df)
            prior = fit_prior(raw, own_df, covariate=np.log1p(means[level]))
            seen[level] *= prior.posterior(raw, own_df)
            df[level] = np.minimum(own_df + prior.df, own_df.sum())
        return _Spreads(levels, modelled, np.where(seen > 0, seen, np.nan), df)


def _pearson_squares(counts: Floats, means: Floats, dispersions: Any) -> Floats:
    return np.square(counts - means) / (means * (1 + dispersions * means))


def _sample_sums(
    model: Model,
    coefficients: Floats,
    dispersions: Floats,
    genes: slice,
    counts: Floats,
    factors: Floats,
) -> engine.Total:
    means = model.means(coefficients[genes], factors, _TINY_MEAN)
    squares, used = _pearson_squares(counts, means, dispersions[genes, None]), means > _TELLING_MEAN
    return engine.Total(relative_squares(used * squares, used * (1 - model.plain_leverages)))


def _level_sums(
    levels: Levels,
    typical: float,
    model: Model,
    coefficients: Floats,
    dispersions: Floats,
    amend: Callable[[slice, Floats], None] | None,
    genes: slice,
    counts: Floats,
    factors: Floats,
) -> tuple[Floats, ...]:
    """Per level: squares, df, mean, and a log count's variance at both dispersions."""
    if amend:
        amend(genes, counts)
    means = model.means(coefficients[genes], factors, _TINY_MEAN)
    reads = levels.sums(counts)
    squares = levels.sums(_pearson_squares(counts, means, typical))
    df = levels.residual_df(np.where(reads >= _FEWEST_READS, levels.sizes, 0.0))
    np.maximum(means, _FEWEST_READS / levels.sizes[levels.codes], out=means)
    variances = [
        levels.sizes / levels.sums(means / (1 + dispersion * means))
        for dispersion in (dispersions[genes, None], typical)
    ]
    return squares * (df > 0), df, reads / levels.sizes, *variances
