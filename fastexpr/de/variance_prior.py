"""The scaled inverse chi-square distribution from which the genes' variances are drawn.

With equal residual df it is fitted by the moments of the log variances (Smyth 2004), winsorised
if robust (Phipson et al. 2016). With unequal df it is fitted by likelihood, as in limma 3.62.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy import special

from fastexpr.errors import InputError
from fastexpr.stats import adjust
from fastexpr.stats.distributions import f_upper
from fastexpr.stats.lowess import adaptive_span, lowess, weighted_lowess
from fastexpr_kernels.bucket_ranks import average_ranks
from fastexpr_kernels.jit import Floats

_WINSORISED = np.array([0.05, 0.1])
_OUTLIER_FDR = 0.3
_ROBUST_SPAN = 0.4
_gauss_legendre = cache(special.roots_legendre)


@dataclass(frozen=True)
class Prior:
    """The prior variance and its degrees of freedom: each a number, or one per gene."""

    variance: Any
    df: Any
    estimator: str

    def posterior(self, variances: Floats, df: Floats) -> Floats:
        """Each gene's variance, shrunk towards the prior."""
        with np.errstate(invalid="ignore"):
            own_share = df / (df + self.df)
        return own_share * np.where(df > 0, variances, 0) + (1 - own_share) * self.variance


def fit_prior(
    variances: Floats, df: Floats, *, covariate: Floats | None = None, robust: bool = False
) -> Prior:
    """Fit the prior to residual variances, optionally as a smooth function of a covariate.

    A robust prior ignores extreme variances, and gives genes with huge ones fewer prior df.
    Genes without residual df add nothing to the fit, but get a prior like the rest.
    """
    usable = df > 0
    variances = np.where(usable, variances, 0.0)
    if usable.sum() < 3:
        return Prior(variances, 0.0, "none, as there are too few genes")
    if np.ptp(df[usable]) > 0:
        return _by_likelihood(variances, df, covariate, robust)
    prior = _by_moments(variances[usable], df.max(), covariate, usable)
    return (
        _by_winsorised_moments(variances, df.max(), covariate, usable, prior) if robust else prior
    )


def _log_bias(df: Any) -> Any:
    """How far the mean of the log of a variance estimate lies below the log of its mean."""
    return np.log(df / 2) - special.digamma(df / 2)


def _log_variance(df: Any) -> Any:
    """The variance of the log of a variance estimate: the trigamma function of df / 2."""
    return special.zeta(2, df / 2)


def _df_for_log_variance(target: float) -> float:
    """Invert ``_log_variance`` by Newton's method on its reciprocal, which is nearly straight."""
    df = 1 + 2 / target
    for _ in range(100):
        value = _log_variance(df)
        step = value * (value / target - 1) / special.zeta(3, df / 2)
        df += step
        if abs(step) < 1e-12 * df:
            break
    return float(df)


def _by_moments(variances: Floats, df: float, covariate: Floats | None, usable: Any) -> Prior:
    variances = np.maximum(variances, 1e-5 * (np.median(variances) or 1.0))
    logs = np.log(variances) + _log_bias(df)
    trend, n_parameters = logs.mean(), 1
    if covariate is not None and np.ptp(covariate[usable]) > 0:
        splines = _natural_splines(covariate, covariate[usable])
        coefficients, _, n_parameters, _ = np.linalg.lstsq(splines[usable], logs)  # type: ignore[assignment]
        trend = splines @ coefficients
    residuals = logs - (trend[usable] if trend.ndim else trend)
    excess = residuals @ residuals / (len(logs) - n_parameters) - _log_variance(df)
    if excess <= 0:
        return Prior(np.exp(trend) if trend.ndim else variances.mean(), np.inf, "moments")
    prior_df = _df_for_log_variance(excess)
    return Prior(np.exp(trend - _log_bias(prior_df)), prior_df, "moments")


def _natural_splines(x: Floats, observed: Floats) -> Floats:
    """Up to four cubic splines, straight at the ends, with knots at quantiles of ``observed``."""
    n_knots = min(2 + (len(observed) >= 6) + (len(observed) >= 30), len(np.unique(observed)))
    knots = np.unique(np.quantile(observed, np.linspace(0, 1, n_knots)))
    x, knots = (x - knots[0]) / np.ptp(knots), (knots - knots[0]) / np.ptp(knots)
    beyond = np.maximum(x[:, None] - knots, 0)
    cubes = beyond * beyond * beyond
    bends = (cubes[:, :-1] - cubes[:, -1:]) / (1 - knots[:-1])
    return np.column_stack([np.ones(len(x)), x, bends[:, :-1] - bends[:, -1:]])


def _by_winsorised_moments(
    all_variances: Floats, df: float, covariate: Floats | None, usable: Any, plain: Prior
) -> Prior:
    from scipy.optimize import brentq

    variances, n = all_variances[usable], int(usable.sum())
    if np.median(variances) == 0:
        raise InputError(
            "Most genes have no variance, so robust=True cannot work. Filter them out."
        )
    if _WINSORISED.max() < 1 / n:
        return plain
    logs = np.log(np.maximum(variances, 1e-12 * np.median(variances)))
    trend = np.zeros(len(usable))
    if covariate is not None:
        trend = lowess(covariate[usable], logs, _ROBUST_SPAN)(covariate)
    residuals = logs - trend[usable]
    clipped = np.clip(residuals, *np.quantile(residuals, [_WINSORISED[0], 1 - _WINSORISED[1]]))
    spread = clipped.var(ddof=1)

    def mismatch(share: float) -> float:
        prior_df = share / (1 - share) if share < 1 else np.inf
        return np.log(spread / _winsorised_log_f(df, prior_df)[1])

    if spread <= _winsorised_log_f(df, np.inf)[1]:
        prior_df = np.inf
    elif np.isinf(plain.df):
        return plain
    elif mismatch(least := plain.df / (1 + plain.df)) >= 0:
        prior_df = plain.df
    else:
        share = brentq(mismatch, least, 1.0, xtol=1e-14)
        prior_df = share / (1 - share)
    level = clipped.mean() - _winsorised_log_f(df, prior_df)[0]
    gene_df = np.full(len(usable), prior_df)
    gene_df[usable] = _df_given_outliers(np.exp(residuals - level), np.full(n, df), prior_df)
    return Prior(np.exp(level if covariate is None else trend + level), gene_df, "robust moments")


def _winsorised_log_f(df: float, prior_df: float) -> tuple[float, float]:
    """The mean and variance of log F, clipped at the winsorising quantiles."""
    tails = np.array([_WINSORISED[0], 1 - _WINSORISED[1]])
    infinite = np.isinf(prior_df)
    ends = np.log(
        special.chdtri(df, 1 - tails) / df if infinite else special.fdtri(df, prior_df, tails)
    )
    nodes, weights = _gauss_legendre(128)
    z = ends.mean() + nodes * np.ptp(ends) / 2
    scaled = df * np.exp(z)
    decay = scaled / 2 if infinite else (df + prior_df) / 2 * np.log1p(scaled / prior_df)
    density = weights * np.exp((log_density := df / 2 * z - decay) - log_density.max())
    values = np.append(z, ends)
    masses = np.append(density * np.ptp(tails) / density.sum(), _WINSORISED)
    mean = masses @ values
    return mean, masses @ (values - mean) ** 2


def _df_given_outliers(
    ratios: Floats, df: Floats, prior_df: float, tails: Floats | None = None
) -> Floats:
    """Each gene's prior df: lower the likelier it is that its variance is an outlier."""
    n = len(ratios)
    log_tails = _log_f_upper(ratios, df, prior_df) if tails is None else tails
    ranks = ratios.copy()
    average_ranks(ranks[None])
    ordinary = np.minimum(np.exp(log_tails) * n / (n - ranks + 0.5), 1)
    if ordinary.min() == 1:
        return np.full(n, prior_df)
    order = np.argsort(log_tails, kind="stable")
    if np.isinf(prior_df):
        by_tail = np.where(ordinary < 1, ordinary * df.sum(), np.inf)[order]
    else:
        # Two steps towards the df under which the most extreme variance would be the median.
        worst = order[:1]
        outlier_df = prior_df * np.log(0.5) / log_tails[worst[0]]
        outlier_df *= np.log(0.5) / _log_f_upper(ratios[worst], df[worst], outlier_df)[0]
        by_tail = (ordinary * prior_df + (1 - ordinary) * outlier_df)[order]
        running = np.cumsum(by_tail) / np.arange(1, n + 1)
        by_tail[: running.argmin() + 1] = running.min()
    gene_df = np.empty(n)
    gene_df[order] = np.maximum.accumulate(by_tail)
    return gene_df


def _log_f_upper(ratios: Floats, df: Floats, prior_df: float) -> Floats:
    with np.errstate(divide="ignore"):
        logs = np.log(f_upper(ratios, df, prior_df))
    if np.isfinite(prior_df) and (lost := logs < -650).any():
        # The incomplete beta function as a hypergeometric series, which does not underflow.
        a, b = prior_df / 2, df[lost] / 2
        x = a / (a + b * ratios[lost])
        series = np.log(special.hyp2f1(a + b, 1, a + 1, x) / a)
        logs[lost] = a * np.log(x) + b * np.log1p(-x) - special.betaln(a, b) + series
    return logs


def _by_likelihood(variances: Floats, df: Floats, covariate: Floats | None, robust: bool) -> Prior:
    weights, df = (df > 0).astype(np.float64), np.where(df > 0, df, 1.0)
    prior = _maximise_likelihood(variances, df, covariate, weights)
    if not robust:
        return prior
    ratios = variances / prior.variance
    log_tails = _log_f_upper(ratios, df, prior.df)
    fdr = adjust(
        np.minimum(2 * np.minimum(np.exp(log_tails), special.fdtr(df, prior.df, ratios)), 1)
    )
    if fdr.min() > _OUTLIER_FDR:
        return prior
    prior = _maximise_likelihood(variances, df, covariate, np.where(fdr > _OUTLIER_FDR, 1, fdr))
    gene_df = _df_given_outliers(ratios, df, prior.df, log_tails)
    return Prior(prior.variance, gene_df, f"robust {prior.estimator}")


def _maximise_likelihood(
    variances: Floats, df: Floats, covariate: Floats | None, weights: Floats
) -> Prior:
    from scipy.optimize import minimize_scalar

    informative = variances[(variances > 0) & (weights > 0)]
    if len(informative) < 2:
        raise InputError("Fewer than two genes vary, so no prior variance can be estimated.")
    variances = np.maximum(variances, 1e-12 * np.median(informative))
    distinct_df, which = np.unique(df, return_inverse=True)
    logs = np.log(variances) + _log_bias(distinct_df)[which]
    precisions = weights / _log_variance(distinct_df)[which]
    trend = np.average(logs, weights=precisions)
    if covariate is not None:
        # The quartile is zero if most genes have no df.
        relative = np.clip(precisions / (np.quantile(precisions, 0.75) or 1e-300), 1e-8, 100)
        span = adaptive_span(len(logs), small=500)
        trend = weighted_lowess(covariate, logs, relative, span)(covariate)
    squares, weight_by_df = df * variances / np.exp(trend), np.bincount(which, weights)

    def negative_log_likelihood(share: float) -> float:
        prior_df = 2 * share / (1 - share)
        prior_squares = prior_df * np.exp(-_log_bias(prior_df))
        by_df = special.gammaln((distinct_df + prior_df) / 2) - special.gammaln(prior_df / 2)
        by_df -= distinct_df / 2 * np.log(prior_squares)
        by_gene = (df + prior_df) / 2 * np.log1p(squares / prior_squares)
        return weights @ by_gene - weight_by_df @ by_df

    # The interval and the loose tolerance are limma's, and both show in its result.
    options = {"xatol": np.finfo(np.float64).eps ** 0.25}
    best = minimize_scalar(negative_log_likelihood, None, (0.5, 0.9998), options=options).x
    prior_df = 2 * best / (1 - best)
    estimator = "likelihood for unequal df, as in limma 3.62"
    return Prior(np.exp(trend - _log_bias(prior_df)), prior_df, estimator)
