"""How dispersion depends on the mean: a hyperbola, a local regression or a constant."""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal, TypeAlias

import numpy as np

from fastexpr.de.nb.local_regression import Spline, adaptive_knots, local_regression
from fastexpr.errors import InputError, warn
from fastexpr_kernels.jit import Floats
from fastexpr_kernels.nb_dispersion import MIN_DISPERSION

TrendKind: TypeAlias = Literal["parametric", "local", "mean"]

#: Estimates below this have run into the lower bound, and say nothing about the trend.
INFORMATIVE = 100 * MIN_DISPERSION

_USUAL_RATIOS = (1e-4, 15.0)
_MAX_ROUNDS, _ROUND_TOLERANCE = 11, 1e-6
_MAX_STEPS, _STEP_TOLERANCE = 25, 1e-8
_NEIGHBOURS = 0.7
_FEWEST_MEANS = 8
_MEAN_TRIM = 0.001


class NoDispersionError(InputError):
    """The counts vary no more than Poisson counts."""


@dataclass(frozen=True)
class ParametricTrend:
    """``asymptote + extra_poisson / mean``."""

    kind: ClassVar[TrendKind] = "parametric"
    asymptote: float
    extra_poisson: float

    def __call__(self, means: Floats) -> Floats:
        return self.asymptote + self.extra_poisson / means


@dataclass(frozen=True)
class MeanTrend:
    """One dispersion for all genes."""

    kind: ClassVar[TrendKind] = "mean"
    dispersion: float

    def __call__(self, means: Floats) -> Floats:
        return np.full(np.shape(means), self.dispersion)


@dataclass(frozen=True)
class LocalTrend:
    """A smooth curve of log dispersion against log mean."""

    kind: ClassVar[TrendKind] = "local"
    curve: Spline

    def __call__(self, means: Floats) -> Floats:
        return np.exp(self.curve(np.log(means)))


Trend: TypeAlias = ParametricTrend | LocalTrend | MeanTrend


def fit_trend(means: Floats, dispersions: Floats, kind: TrendKind) -> Trend:
    """The trend of that kind or, with a warning, of the next simpler kind that the data allow."""
    used = dispersions > INFORMATIVE
    if not used.any():
        raise NoDispersionError(
            "No gene varies more between replicates than Poisson sampling alone would make it, so "
            "there is no dispersion to estimate. Are the replicates copies of each other?"
        )
    x, y = means[used], dispersions[used]
    if kind == "parametric" and (hyperbola := _fit_hyperbola(1 / x, y)):
        return hyperbola
    if kind != "mean" and (local := _fit_local(np.log(x), np.log(y), x)):
        if kind == "parametric":
            warn(
                "The dispersions do not follow a + b / mean, so their trend is a local regression."
            )
        return local
    if kind != "mean":
        warn("There are too few genes to fit a dispersion trend, so their mean dispersion is used.")
    ordered = np.sort(dispersions[dispersions > 10 * MIN_DISPERSION])
    trimmed = int(len(ordered) * _MEAN_TRIM)
    return MeanTrend(float(ordered[trimmed : len(ordered) - trimmed].mean()))


def _fit_hyperbola(x: Floats, y: Floats) -> ParametricTrend | None:
    """Gamma regression on x = 1 / mean, repeated without the genes that lie far from it."""
    line = np.array([0.1, 1.0])
    for _ in range(_MAX_ROUNDS):
        ratios = y / (line[0] + line[1] * x)
        usual = (ratios > _USUAL_RATIOS[0]) & (ratios < _USUAL_RATIOS[1])
        previous, (line, converged) = line, _gamma_regression(x[usual], y[usual], line)
        if not (line > 0).all():
            return None
        if converged and np.square(np.log(line / previous)).sum() < _ROUND_TOLERANCE:
            return ParametricTrend(*line.tolist())
    return None


def _gamma_regression(x: Floats, y: Floats, line: Floats) -> tuple[Floats, bool]:
    """Intercept and slope under the identity link, and whether they converged."""
    if len(x) < 2 or x.min() == x.max():
        return np.full(2, np.nan), False
    ends, previous = np.array([x.min(), x.max()]), math.inf
    for n_steps in range(_MAX_STEPS + 1):
        precision = 1 / (line[0] + line[1] * x)
        ratios = y * precision
        deviance = 2 * (ratios.sum() - len(x) - np.log(ratios).sum())
        if abs(deviance - previous) < _STEP_TOLERANCE * (abs(deviance) + 0.1):
            return line, True
        if n_steps == _MAX_STEPS:
            break
        previous, weights = deviance, precision * precision
        total = weights.sum()
        centre, level = weights @ x / total, precision @ ratios / total
        deviations = x - centre
        weights *= deviations
        slope = (weights @ y) / (weights @ deviations)
        step = np.array([level - slope * centre, slope]) - line
        while (line[0] + step[0] + (line[1] + step[1]) * ends <= 0).any():
            step /= 2
        line = line + step
    return line, False


def _fit_local(x: Floats, y: Floats, weights: Floats) -> LocalTrend | None:
    """Local quadratic regression, or None if the means are too few or too alike."""
    if len(np.unique(x)) < _FEWEST_MEANS:
        return None
    n_neighbours = int(len(x) * _NEIGHBOURS + 1e-12)
    if (knots := adaptive_knots(x, n_neighbours)) is None:
        return None
    curve = local_regression(x, y, weights, knots, n_neighbours)
    return LocalTrend(curve) if np.isfinite(curve.values).all() else None
