"""A finished edgeR fit, and its quasi-likelihood, likelihood-ratio and exact tests."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtri

from fastexpr import engine
from fastexpr.de.families import Fit
from fastexpr.de.filtered_counts import FilteredCounts
from fastexpr.de.nb.exact import ExactTest
from fastexpr.de.nb.level_noise import Correction, LevelNoise
from fastexpr.de.nb.model import constrained_design
from fastexpr.de.nb.quasi import QuasiDispersions
from fastexpr.de.nb.regression import POISSON, Regression
from fastexpr.de.nb.shared_dispersions import Dispersions
from fastexpr.design import At, Contrast, ContrastLike, Design, make_contrast
from fastexpr.errors import InputError
from fastexpr.stats import adjust
from fastexpr.stats.distributions import f_upper, t_two_sided
from fastexpr.tables import gene_table, scatter
from fastexpr_kernels.jit import Floats
from fastexpr_kernels.nb_inference import likelihood_ratios
from fastexpr_kernels.vecmath import LOG2_E

TestKind: TypeAlias = Literal["ql", "lrt", "exact"]

_TEST_NAMES = {"ql": "quasi-likelihood F", "lrt": "likelihood ratio", "exact": "exact"}


class Estimates(NamedTuple):
    """Per gene that is kept and has reads."""

    abundances: Floats
    dispersions: Floats
    #: The dispersions that the fits use: those above, over any typical quasi-dispersion.
    working: Floats
    #: The most likely coefficients of the ``Regression``, and those under a small prior count.
    coefficients: Floats
    shrunken: Floats


class EdgeRFit(Fit):
    """The result of ``fx.de.edger``. Ask it for tables with ``test``.

    Attributes
    ----------
    design, filter, samples
        As for ``VoomFit``.
    prior
        The prior ``variance`` and ``df`` of the quasi-dispersions or, for the other tests, the
        one whose ``df`` shrink the tagwise dispersions. None if there is neither.
    average_quasi_dispersion
        The typical quasi-dispersion, by which the fits divide the dispersion, or None.
    """

    method = "edger"

    def __init__(
        self,
        filtered: FilteredCounts,
        design: Design,
        model: Regression,
        test: TestKind,
        estimates: Estimates,
        shared: Dispersions | None,
        quasi: QuasiDispersions | None,
    ) -> None:
        self.data, self.design = filtered.data, design
        self.filter, self.samples = filtered.filter, filtered.sample_table()
        self.prior = quasi.prior if quasi else shared.prior if shared else None
        self.average_quasi_dispersion = quasi.scale if quasi else None
        self._filtered, self._model, self._test = filtered, model, test
        self._estimates, self._shared, self._quasi = estimates, shared, quasi
        self._fitted = filtered.keep & (filtered.summary.gene_totals > 0)
        self._counts = filtered.scaled.select(np.flatnonzero(self._fitted[filtered.keep]))
        self._seal = engine.Seal(filtered.data.matrix)
        self._noise = LevelNoise(
            design, self._counts, model, estimates.coefficients, estimates.working
        )

    @property
    def dispersions(self) -> pd.DataFrame:
        """Per gene: ``mean`` (log2 CPM), and the negative binomial ``dispersion`` in use.

        Then ``common``, ``trended`` and ``tagwise`` if those were estimated, and for the
        quasi-likelihood test ``quasi_raw``, ``quasi_trend``, ``quasi_final`` and ``quasi_df``.
        """
        columns = {"mean": self._estimates.abundances, "dispersion": self._estimates.dispersions}
        if shared := self._shared:
            counted = self._fitted[self._filtered.keep]
            columns["common"] = np.full(counted.sum(), shared.common)
            columns |= {"trended": shared.trended[counted], "tagwise": shared.tagwise[counted]}
        if quasi := self._quasi:
            trend = np.full(len(quasi.raw), quasi.prior.variance)
            columns |= {"quasi_raw": quasi.raw, "quasi_trend": trend}
            columns |= {"quasi_final": quasi.posterior, "quasi_df": quasi.df}
        return pd.DataFrame(self._spread(columns), self.data.genes.index)

    @property
    def coefficients(self) -> pd.DataFrame:
        """Log2 coefficients under a prior count of 1/8, (genes, design columns)."""
        fitted = self._estimates.shrunken[:, : len(self.design.columns)]
        values = scatter(LOG2_E * fitted @ self._model.to_design.T, self._fitted)
        return pd.DataFrame(values, self.data.genes.index, list(self.design.columns))

    @engine.single_threaded_blas()
    def test(self, what: ContrastLike, *, at: At = None) -> pd.DataFrame:
        """Test a comparison, a term or a contrast in every gene.

        Parameters
        ----------
        what
            ``(column, numerator, denominator)``, a numeric term or a vector of weights on the
            design columns gives a signed statistic: the root of F or of the likelihood ratio, or
            the normal score of the exact p-value. A factor, an interaction or a matrix gives F or
            the likelihood ratio itself. The exact test takes only two levels.
        at
            Needed if what is tested interacts with other columns: a mapping from each to a level,
            a value or ``"average"``; or just ``"average"``.

        Returns
        -------
        One row per input gene, in input order: ``mean`` (log2 CPM), ``log2fc`` and ``se`` (NaN if
        several effects are tested at once), ``stat``, ``p_value``, ``p_adj``
        (Benjamini-Hochberg), ``df`` (residual plus prior; infinite without quasi-likelihood) and
        ``status``. ``attrs`` records what was compared, and how.
        """
        contrast = make_contrast(self.design, what, at)
        gather = self._gather(contrast)
        self._seal.check()
        (screening,) = self._filtered.screen([contrast])
        correction = self._noise.review(contrast)
        gathered = self._counts.map(gather, "Testing", len(self.design.columns))
        statistics = self._statistics(contrast, gather, correction, *gathered)
        columns = self._spread(statistics)
        skipped = np.any(list(screening.untested.values()), axis=0)
        for values in columns.values():
            values[skipped] = np.nan
        df = columns.pop("df")
        columns = self._spread({"mean": self._estimates.abundances}) | columns
        columns |= {"p_adj": adjust(columns["p_value"]), "df": df}
        status = screening.untested | {"not_estimable": np.isnan(columns["p_value"])}
        record = contrast.record | self._record(_TEST_NAMES[self._test])
        record["variance"] = "each level" if correction else "pooled"
        return gene_table(self.data.genes.index, columns, status | screening.flagged, record)

    @engine.single_threaded_blas()
    def overdispersion(self) -> pd.DataFrame:
        """Test whether each gene varies more about this design than Poisson counts would.

        Returns
        -------
        One row per input gene: ``mean``, ``ratio`` (variance over mean; 1 for Poisson counts),
        ``stat`` (Pearson's chi-square), ``p_value``, ``p_adj``, ``df`` and ``status``.

        Examples
        --------
        >>> import fastexpr as fx
        >>> fit = fx.de.edger(fx.simulate.counts(2000, 12), "~ group")
        >>> bool(fit.overdispersion()["ratio"].median() > 2)
        True
        """
        self._seal.check()
        stat, df = self._counts.map(
            partial(_pearson, self._model), "Poisson fits", len(self.design.columns)
        )
        stat[df == 0] = np.nan
        mean, p_values = self._estimates.abundances, chdtrc(df, stat)
        columns = {"mean": mean, "ratio": stat / df, "stat": stat, "p_value": p_values}
        columns = self._spread(columns | {"p_adj": adjust(p_values), "df": df})
        status = self._filtered.left_out | {"not_estimable": np.isnan(columns["p_value"])}
        record = self._record("Poisson goodness of fit")
        return gene_table(self.data.genes.index, columns, status, record)

    def __repr__(self) -> str:
        n_genes, n_samples = self.data.shape
        size = f"{self._fitted.sum():,} of {n_genes:,} genes, {n_samples:,} samples"
        readings = "".join(f"\n  {name}: {how}" for name, how in self.design.readings.items())
        return f"<edger fit of {self.design}: {size}, {_TEST_NAMES[self._test]} test{readings}>"

    def _record(self, test: str) -> dict[str, Any]:
        design = {"design": str(self.design), "columns": self.design.readings}
        return {"method": self.method, **design, "test": test}

    def _spread(self, columns: dict[str, Floats]) -> dict[str, Floats]:
        return {name: scatter(values, self._fitted) for name, values in columns.items()}

    def _gather(self, contrast: Contrast) -> "_Gather":
        model, null = self._model, None
        weights = model.weights_on(contrast.matrix[0]) if len(contrast.matrix) == 1 else None
        if self._test != "exact":
            reduced = constrained_design(self.design.matrix, contrast.matrix)
            if reduced.shape[1]:
                smaller = Regression(reduced)
                null = smaller, smaller.projection_from(model)
            return _Gather(model, self._estimates, weights, null, None)
        if not contrast.groups or any(np.ptp(model.cell_of[side]) for side in contrast.groups):
            raise InputError(
                f"The exact test compares two groups, which {contrast.record['comparison']!r} "
                "does not. Name two levels, or fit with test='ql' or test='lrt'."
            )
        return _Gather(model, self._estimates, weights, None, ExactTest.of(*contrast.groups))

    def _statistics(
        self,
        contrast: Contrast,
        gather: "_Gather",
        correction: Correction | None,
        variances: Floats,
        evidence: Floats,
    ) -> dict[str, Floats]:
        n_effects, (log2fc, df) = len(contrast.matrix), np.full((2, len(evidence)), np.nan)
        if gather.weights is not None:
            log2fc = LOG2_E * (self._estimates.shrunken @ gather.weights)
        df[:] = np.inf
        if gather.exact:
            p_values = evidence
            stat = np.square(ndtri(np.maximum(p_values, np.finfo(float).tiny) / 2))
        else:
            stat = np.maximum(evidence, 0)
            quasi = self._quasi
            if correction:
                factors, df = correction
                stat, variances = stat / factors, variances * factors
            elif quasi:
                posterior = np.where(quasi.posterior > 0, quasi.posterior, np.nan)
                stat, variances = stat / n_effects / posterior, variances * posterior
                # The prior cannot know more than all the genes that it was estimated from.
                most = self._filtered.keep.sum() * self.design.residual_df
                df = np.minimum(quasi.df + quasi.prior.df, most)
            if n_effects == 1:
                p_values = t_two_sided(np.sqrt(stat), df)
            else:
                p_values = f_upper(stat if quasi else stat / n_effects, n_effects, df)
        if contrast.signed:
            stat = np.copysign(np.sqrt(stat), log2fc)
        se = LOG2_E * np.sqrt(variances)
        return {"log2fc": log2fc, "se": se, "stat": stat, "p_value": p_values, "df": df}


@dataclass(frozen=True)
class _Gather:
    """The pass behind a test: the effect's variance, and a likelihood ratio or exact p-value."""

    model: Regression
    estimates: Estimates
    weights: Floats | None
    #: The null model and the projection on it. None if it has no coefficient or the test is exact.
    null: tuple[Regression, Floats] | None
    exact: ExactTest | None

    def __call__(self, genes: slice, counts: Floats, factors: Floats) -> tuple[Floats, Floats]:
        model, dispersions = self.model, self.estimates.working[genes]
        variances, ratios = np.full((2, len(counts)), np.nan)
        if self.weights is not None:
            means = model.means(self.estimates.shrunken[genes], factors, 0.0)
            variances = model.variances(means, dispersions, self.weights)
        if self.exact:
            return variances, self.exact(counts, factors, dispersions)
        full = model.means(self.estimates.coefficients[genes], factors, 0.0)
        if self.null:
            null, projection = self.null
            start = self.estimates.shrunken[genes] @ projection
            reduced = null.maximise(counts, factors, dispersions, start)[1]
        else:
            reduced = np.ones_like(counts) * factors
        likelihood_ratios(counts, full, reduced, dispersions, ratios)
        return variances, ratios


def _pearson(
    model: Regression, genes: slice, counts: Floats, factors: Floats
) -> tuple[Floats, Floats]:
    means = model.maximise(counts, factors, POISSON)[1]
    df = model.deviances(counts, means, POISSON)[:, 1]
    return (np.square(counts - means) / means).sum(axis=1), df
