"""A finished DESeq2 fit, and its Wald and likelihood-ratio tests."""

from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np
import pandas as pd

from fastexpr import engine
from fastexpr.de.families import Fit
from fastexpr.de.nb.counts import ScaledCounts
from fastexpr.de.nb.filtering import filter_threshold
from fastexpr.de.nb.flags import Flags
from fastexpr.de.nb.level_noise import Correction, LevelNoise
from fastexpr.de.nb.model import Model, constrained_design
from fastexpr.de.nb.outliers import Outliers, Replacements, Verdict
from fastexpr.de.nb.prior import DispersionPrior
from fastexpr.de.nb.trend import Trend
from fastexpr.design import At, Contrast, ContrastLike, Design, make_contrast
from fastexpr.errors import InputError, require_choice, require_flag
from fastexpr.stats.distributions import t_two_sided
from fastexpr.stats.multiple_testing import adjust
from fastexpr.tables import gene_table, scatter
from fastexpr_kernels.jit import Bools, Floats
from fastexpr_kernels.nb_inference import likelihood_ratios
from fastexpr_kernels.vecmath import LOG2_E

TestKind: TypeAlias = Literal["wald", "lrt"]


class Estimates(NamedTuple):
    """Per gene that has counts, and after any replacement of outliers."""

    means: Floats
    gene_wise: Floats
    trend: Floats
    final: Floats
    unshrunken: Bools
    #: Of the ``Model``.
    coefficients: Floats


class _Evidence(NamedTuple):
    """Per gene, what a test needs from the counts. NaN where the test has no use for it."""

    variances: Floats
    likelihood_ratios: Floats
    #: Whether the samples that DESeq2 takes the contrast to rest on have only zeros.
    silent: Bools
    #: How many of the two compared groups have only zeros.
    empty_groups: Floats


class DESeq2Fit(Fit):
    """The result of ``fx.de.deseq2``.

    Attributes
    ----------
    design
        The design matrix and how each column was read.
    trend
        The dispersion trend: a function of mean counts, whose ``kind`` says which was fitted.
    prior
        The spread of log dispersions about the trend.
    """

    def __init__(
        self,
        design: Design,
        gene_ids: pd.Index,
        expressed: Bools,
        counts: ScaledCounts,
        model: Model,
        trend: Trend,
        prior: DispersionPrior,
        estimates: Estimates,
        outliers: Outliers,
    ) -> None:
        self.design, self.trend, self.prior = design, trend, prior
        self._gene_ids, self._expressed, self._counts = gene_ids, expressed, counts
        self._model, self._estimates, self._outliers = model, estimates, outliers
        self._seal = engine.Seal(counts.matrix)
        fitted = estimates.coefficients, estimates.final, outliers.replacements.apply
        self._noise = LevelNoise(design, counts, model, *fitted)

    @property
    def size_factors(self) -> pd.Series:
        """One per sample. Any lengths or offsets multiply these by a factor for each gene."""
        factors = self._counts.size_factors
        return pd.Series(factors, self.design.sample_ids, name="size_factor", copy=True)

    @property
    def dispersions(self) -> pd.DataFrame:
        """Per gene: ``mean``, ``gene_wise``, ``trend``, ``final`` and ``unshrunken``."""
        columns = {"mean": self._spread(self._estimates.means, 0.0)}
        for name in ("gene_wise", "trend", "final"):
            columns[name] = self._spread(getattr(self._estimates, name), np.nan)
        columns["unshrunken"] = self._spread(self._estimates.unshrunken, False)
        return pd.DataFrame(columns, self._gene_ids)

    @property
    def coefficients(self) -> pd.DataFrame:
        """Log2 coefficients, (genes, design columns)."""
        fitted = self._estimates.coefficients[:, : len(self.design.columns)]
        values = LOG2_E * fitted @ self._model.to_design.T
        values[self._estimates.means == 0] = np.nan
        columns = list(self.design.columns)
        return pd.DataFrame(scatter(values, self._expressed), self._gene_ids, columns)

    @engine.single_threaded_blas()
    def test(
        self,
        what: ContrastLike,
        *,
        at: At = None,
        alpha: float = 0.05,
        test: TestKind | None = None,
        independent_filtering: bool = True,
    ) -> pd.DataFrame:
        """Test a comparison, a term or a contrast in every gene, as ``results()`` does.

        Parameters
        ----------
        what
            ``(column, numerator, denominator)``, a numeric term or a vector of weights on the
            design columns gives a Wald test. A factor, an interaction or a matrix of weights gives
            a likelihood-ratio test against the model without it.
        at
            Needed if what is tested interacts with other columns: a mapping from each to a level,
            a value or ``"average"``; or just ``"average"``.
        alpha
            The false discovery rate that the results will be read at.
        test
            ``"wald"`` or ``"lrt"``, to override the choice above.
        independent_filtering
            Leave genes of low mean count out of ``p_adj`` where that gives more discoveries.

        Returns
        -------
        One row per input gene, in input order: ``mean`` (of normalised counts), ``log2fc`` and
        ``se`` (NaN if several effects are tested at once), ``stat`` (z or chi-square),
        ``p_value``, ``p_adj`` (Benjamini-Hochberg), ``outlier_sample`` and ``status``. ``attrs``
        records what was compared, and how.
        """
        contrast = make_contrast(self.design, what, at)
        test = _checked_test(test, contrast)
        if not (isinstance(alpha, Real) and 0 < alpha < 1):
            raise InputError(f"alpha must lie between 0 and 1, not {alpha!r}.")
        require_flag("independent_filtering", independent_filtering)
        self._seal.check()
        correction = self._noise.review(contrast)
        statistics, empty_groups = self._statistics(contrast, test, correction)
        columns = {"mean": self._spread(self._estimates.means, 0.0)}
        columns |= {name: self._spread(values, np.nan) for name, values in statistics.items()}
        means, p_values = columns["mean"], columns["p_value"]
        threshold = filter_threshold(means, p_values, alpha) if independent_filtering else 0.0
        columns["p_adj"] = adjust(np.where(means >= threshold, p_values, np.nan))
        if correction:
            columns["df"] = self._spread(correction.df, np.nan)
        culprits = self._spread(self._outliers.samples, -1)
        named = pd.Categorical.from_codes(culprits, self.design.sample_ids)  # type: ignore[arg-type]
        verdicts = self._spread(self._outliers.verdicts, Verdict.NONE)
        empty_groups = self._spread(empty_groups, 0)
        status = {
            "all_zero": ~self._expressed,
            "outlier": verdicts == Verdict.FILTERED,
            "not_estimable": np.isnan(p_values),
            "low_expression": means < threshold,
        }
        flags = {
            "zero_in_both_groups": empty_groups == 2,
            "zero_in_one_group": empty_groups == 1,
            "outlier_replaced": verdicts == Verdict.REPLACED,
            "influential_sample": verdicts == Verdict.INFLUENTIAL,
        }
        record = {"method": "deseq2", "design": str(self.design), "columns": self.design.readings}
        record |= contrast.record | {"test": "Wald" if test == "wald" else "likelihood ratio"}
        details = {"df": len(contrast.matrix), "alpha": alpha, "filter_threshold": threshold}
        details["variance"] = "each level" if correction else "pooled"
        details["independent_filtering"] = bool(independent_filtering)
        record |= {"flags": Flags.of(self._gene_ids, flags)}
        columns = columns | {"outlier_sample": named}
        return gene_table(self._gene_ids, columns, status | flags, record | details)

    def __repr__(self) -> str:
        genes = f"{self._expressed.sum():,} of {len(self._expressed):,} genes"
        size = f"{genes}, {len(self.design.sample_ids):,} samples, {self.trend.kind} trend"
        readings = "".join(f"\n  {name}: {how}" for name, how in self.design.readings.items())
        return f"<deseq2 fit of {self.design}: {size}{readings}>"

    def _statistics(
        self, contrast: Contrast, test: TestKind, correction: Correction | None
    ) -> tuple[dict[str, Floats], Floats]:
        from scipy.special import chdtrc, ndtr

        model, estimates, df = self._model, self._estimates, len(contrast.matrix)
        weights = model.weights_on(contrast.matrix[0]) if df == 1 else None
        reduced = constrained_design(self.design.matrix, contrast.matrix) if test == "lrt" else None
        gather = _Gather(
            model,
            estimates,
            self._outliers.replacements,
            weights,
            None if reduced is None else _reduced_means(reduced, model),
            _supporting_samples(self.design, contrast),
            contrast.groups,
        )
        evidence: _Evidence = self._counts.map(gather, "Testing", len(self.design.columns))
        factors = correction.factors if correction else 1.0
        se, ratios = LOG2_E * np.sqrt(evidence.variances * factors), evidence.likelihood_ratios
        log2fc = np.full(len(estimates.means), np.nan)
        # Replacing outliers can leave a gene with nothing but zeros.
        emptied = estimates.means == 0
        if weights is not None:
            log2fc = LOG2_E * (estimates.coefficients @ weights)
            log2fc[evidence.silent | emptied] = 0.0
        stat = np.where(emptied, 0.0, log2fc / se if test == "wald" else ratios / factors)
        p_values = 2 * ndtr(-np.abs(stat)) if test == "wald" else chdtrc(df, np.maximum(stat, 0))
        if correction:
            t = stat if test == "wald" else np.sqrt(np.maximum(stat, 0))
            p_values = t_two_sided(t, correction.df)
        se[emptied] = log2fc[emptied]
        p_values[(self._outliers.verdicts == Verdict.FILTERED) & ~emptied] = np.nan
        statistics = {"log2fc": log2fc, "se": se, "stat": stat, "p_value": p_values}
        return statistics, evidence.empty_groups

    def _spread(self, values: np.ndarray, absent: float) -> np.ndarray:
        """Values of the genes that have counts, over all the genes."""
        full = np.full(len(self._expressed), absent, values.dtype)
        full[self._expressed] = values
        return full


@dataclass(frozen=True)
class _Gather:
    """The pass behind a test. Forming X'WX again is cheaper than keeping it for every gene."""

    model: Model
    estimates: Estimates
    replacements: Replacements
    weights: Floats | None
    reduced_means: "partial[Floats] | None"
    supporting: Bools | None
    groups: tuple[Bools, Bools] | None

    def __call__(self, genes: slice, counts: Floats, factors: Floats) -> _Evidence:
        n_genes = len(counts)
        variances, ratios = np.full(n_genes, np.nan), np.full(n_genes, np.nan)
        silent = (
            np.zeros(n_genes, bool) if self.supporting is None else counts @ self.supporting == 0
        )
        self.replacements.apply(genes, counts)
        empty_groups = sum((counts @ group == 0 for group in self.groups or ()), np.zeros(n_genes))
        coefficients, dispersions = self.estimates.coefficients[genes], self.estimates.final[genes]
        if self.weights is not None:
            means = self.model.means(coefficients, factors, self.model.rules.min_mean)
            variances = self.model.variances(means, dispersions, self.weights)
        if self.reduced_means is not None:
            full = self.model.means(coefficients, factors, 0.0)
            reduced = self.reduced_means(counts, factors, dispersions)
            likelihood_ratios(counts, full, reduced, dispersions, ratios)
        return _Evidence(variances, ratios, silent, empty_groups)


def _checked_test(test: TestKind | None, contrast: Contrast) -> TestKind:
    if test is None:
        return "wald" if contrast.signed else "lrt"
    require_choice("test", test, get_args(TestKind))
    if test == "wald" and len(contrast.matrix) > 1:
        raise InputError(
            f"A Wald test is of one effect, but {contrast.record['comparison']!r} has "
            f"{len(contrast.matrix)}. Name two levels, or use test='lrt'."
        )
    return test


def _reduced_means(design: Floats, full: Model) -> "partial[Floats]":
    """A function of a block's counts, factors and dispersions: its means under the null."""
    if not design.shape[1]:
        return partial(_factors_alone)
    if design.shape[1] == 1 and np.ptp(design) == 0:
        return partial(_overall_means)
    return partial(_refitted_means, Model(design, full.rules))


def _factors_alone(counts: Floats, factors: Floats, dispersions: Floats) -> Floats:
    return np.ones_like(counts) * factors


def _overall_means(counts: Floats, factors: Floats, dispersions: Floats) -> Floats:
    """DESeq2 takes the plain mean of the normalised counts, not the most likely one."""
    return (counts / factors).mean(axis=1, keepdims=True) * factors


def _refitted_means(model: Model, counts: Floats, factors: Floats, dispersions: Floats) -> Floats:
    return model.fit(counts, factors, dispersions).means


def _supporting_samples(design: Design, contrast: Contrast) -> Bools | None:
    """The samples whose counts, if all are zero, make DESeq2 report a fold change of exactly 0."""
    weights, record = contrast.matrix[0], contrast.record
    is_difference = weights.min() < 0 < weights.max()
    if len(contrast.matrix) > 1:
        return None
    if design.formula and contrast.groups and (is_difference or np.count_nonzero(weights) == 1):
        levels = [record["numerator"], record["denominator"]]
        return design.formula.frame[record["column"]].isin(levels).to_numpy()
    samples = design.matrix @ (weights != 0) != 0
    if not is_difference or samples.all():
        return None
    # DESeq2 does not check this, and would hide an effect that rests on other samples too.
    rows = design.matrix[samples].T
    return samples if np.allclose(rows @ np.linalg.lstsq(rows, weights)[0], weights) else None
