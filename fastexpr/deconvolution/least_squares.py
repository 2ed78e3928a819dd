"""Deconvolution by least squares, free, with a floor of zero, or with a total of one as well."""

from functools import partial

import numpy as np

from fastexpr import engine
from fastexpr.dataset import DataLike
from fastexpr.deconvolution.cell_types import PerType
from fastexpr.deconvolution.matching import match_signature
from fastexpr.deconvolution.mixtures import Deconvolution, Fit, Method, deconvolve
from fastexpr.errors import InputError, require_flag
from fastexpr_kernels.jit import Bools, Floats
from fastexpr_kernels.nonnegative import goodness_of_fit, nonnegative_solutions

# Beyond this condition number, a slope within rounding of zero can hide a sizeable coefficient.
_DELICATE, _FLAT = 300, 1e-12
# A free total that is off by more than this factor, or below this share, points to unlike units.
# Saturated arrays in the same units reach 1.6.
_LIKE_UNITS, _LEAST_SHARE = 2, 1e-3


@engine.single_threaded_blas()
def nnls(
    data: DataLike,
    signature: DataLike,
    *,
    mrna_content: PerType | None = None,
    min_overlap: float = 0.5,
) -> Deconvolution:
    """Estimate cell-type fractions by non-negative least squares.

    Parameters
    ----------
    data
        Unlogged expression of the mixtures, (genes, samples), or a Series for one. A sample with
        NaN is fitted on its other genes.
    signature
        Unlogged expression of each cell type, (genes, cell types), in units that weigh genes as
        the data's do. Genes are matched by name.
    mrna_content
        The RNA in one cell of each type, in any unit, as a mapping or a Series. It turns the
        fractions from shares of RNA into shares of cells.
    min_overlap
        The share of the signature's genes that must be in the data.

    Returns
    -------
    ``fractions``, (samples, cell types), and each sample's ``rmse`` and ``correlation``.
    A sample that expresses no signature gene gets NaN.

    Notes
    -----
    Reads only the signature's genes, once. The ``coefficients`` agree with
    ``scipy.optimize.nnls``.

    Examples
    --------
    >>> import pandas as pd
    >>> types = pd.DataFrame({"T": [90, 10, 0], "B": [10, 50, 80]}, ["CD3E", "CD74", "CD19"])
    >>> blood = pd.DataFrame({"donor": [20, 70, 20]}, ["CD19", "CD3E", "CD74"])
    >>> nnls(blood, types).fractions
              T     B
    donor  0.75  0.25
    """
    return deconvolve(match_signature(data, signature, "nnls", min_overlap), _NNLS, mrna_content)


@engine.single_threaded_blas()
def ols(
    data: DataLike,
    signature: DataLike,
    *,
    mrna_content: PerType | None = None,
    min_overlap: float = 0.5,
) -> Deconvolution:
    """Estimate cell-type fractions by ordinary least squares, without an intercept.

    Negative ``coefficients`` count as 0 in the ``fractions``. The arguments and the result are as
    for ``nnls``.

    Examples
    --------
    >>> fit = ols([[88], [0], [-16]], [[90, 10], [10, 50], [0, 80]])
    >>> fit.coefficients.round(2).to_numpy(), fit.fractions.to_numpy()
    (array([[ 1. , -0.2]]), array([[1., 0.]]))
    """
    return deconvolve(match_signature(data, signature, "ols", min_overlap), _OLS, mrna_content)


@engine.single_threaded_blas()
def qp(
    data: DataLike,
    signature: DataLike,
    *,
    other: bool = False,
    check_units: bool = True,
    mrna_content: PerType | None = None,
    min_overlap: float = 0.5,
) -> Deconvolution:
    """Estimate cell-type fractions by least squares, as shares that add up to 1.

    The data and the signature must be in the same units, such as TPM. The other arguments and the
    result are as for ``nnls``.

    Parameters
    ----------
    other
        Let the types add up to less than 1, and give the rest in a last column, ``"other"``:
        cells that express none of the signature's genes.
    check_units
        Give NaN to a sample whose ``free_total`` is above 2 or below 0.5 (0.001 with ``other``).
        Refuse data whose median is, and counts with a ``signature`` that was made per million.

    Notes
    -----
    The ``coefficients`` agree with ``quadprog::solve.QP``. In ``samples``, ``free_total`` is what
    they would add up to without the constraint.

    Examples
    --------
    >>> import pandas as pd
    >>> types = pd.DataFrame({"T": [90, 10, 0], "B": [10, 50, 80]}, ["CD3E", "CD74", "CD19"])
    >>> tumour = pd.DataFrame({"donor": [8, 28, 8]}, ["CD19", "CD3E", "CD74"])
    >>> qp(tumour, types, other=True).fractions
             T    B  other
    donor  0.3  0.1    0.6
    """
    require_flag("other", other)
    require_flag("check_units", check_units)
    matched = match_signature(data, signature, "qp", min_overlap)
    # Counts at a depth near a million would pass the screen, with fractions that follow the depth.
    per_million = getattr(signature, "attrs", {}).get("per_million")
    if check_units and per_million and matched.data.scale == "counts":
        raise InputError(
            "qp needs the data in the signature's units, but they are counts and it is per "
            "million. Use fx.normalize.cpm(data) first, or nnls or svr, which take any units."
        )
    screen = partial(_unlike_units, other) if check_units else None
    method = Method("qp", partial(_SumToOne, other), ("free_total",), other, screen=screen)
    return deconvolve(matched, method, mrna_content)


def _unlike_units(other: bool, fit: Fit) -> dict[str, Bools]:
    """The constraint would make up for units by shifting shares between large and small types."""
    totals, least = fit.measures[:, -1], _LEAST_SHARE if other else 1 / _LIKE_UNITS
    known = totals[~np.isnan(totals)]
    if len(known) and not least <= (typical := np.median(known)) <= _LIKE_UNITS:
        raise InputError(
            "qp needs the data in the signature's units, such as TPM, but left free the fractions "
            f"would add up to {typical:.3g}. Convert one side, or use nnls or svr, which take any "
            "units. If the units are the same, pass check_units=False."
        )
    return {"not in the signature's units": (totals < least) | (totals > _LIKE_UNITS)}


class _LeastSquares:
    """One QR factorisation leaves each sample a square system, with a row per cell type."""

    def __init__(self, signature: Floats) -> None:
        self.profiles = np.ascontiguousarray(signature.T)
        self.lengths = np.linalg.norm(signature, axis=0)
        self.basis, self.factor = map(np.ascontiguousarray, np.linalg.qr(signature / self.lengths))

    def __call__(self, mixtures: Floats) -> Fit:
        return self.judge(mixtures, self.solve(mixtures @ self.basis) / self.lengths)

    def solve(self, targets: Floats) -> Floats:
        return np.linalg.solve(self.factor, targets.T).T

    def judge(self, mixtures: Floats, coefficients: Floats, *more: Floats) -> Fit:
        quality = goodness_of_fit(mixtures, coefficients @ self.profiles)
        return Fit(coefficients, np.column_stack([*quality, *more]))


class _NonNegative(_LeastSquares):
    def __init__(self, signature: Floats) -> None:
        super().__init__(signature)
        self.delicate = np.linalg.cond(self.factor) > _DELICATE
        self.inverse = np.linalg.inv(self.factor).T

    def solve(self, targets: Floats) -> Floats:
        unbounded, none = targets @ self.inverse, np.empty(0)
        solutions, found = nonnegative_solutions(self.factor, targets, unbounded, none, none)
        if self.delicate:
            slopes = (targets - solutions @ self.factor.T) @ self.factor
            flat = slopes > -_FLAT * np.linalg.norm(targets, axis=1, keepdims=True)
            found &= ~(flat & (solutions == 0)).any(axis=1)
        # Nearly collinear types can defeat the normal equations, but not SciPy's slower method.
        for sample in np.flatnonzero(~found):
            solutions[sample] = _careful_nnls(self.factor, targets[sample])
        return solutions


class _SumToOne(_NonNegative):
    def __init__(self, at_most: bool, signature: Floats) -> None:
        super().__init__(signature)
        self.at_most, self.costs = at_most, 1 / self.lengths
        self.shift = np.linalg.solve(self.factor.T, self.costs)

    def __call__(self, mixtures: Floats) -> Fit:
        targets = mixtures @ self.basis
        coefficients = self.solve(targets) / self.lengths
        totals = coefficients.sum(axis=1)
        bound = totals > 1 if self.at_most else slice(None)
        coefficients[bound] = self.on_simplex(targets[bound], coefficients[bound])
        return self.judge(mixtures, coefficients, totals)

    def on_simplex(self, targets: Floats, guesses: Floats) -> Floats:
        solutions, found = nonnegative_solutions(
            self.factor, targets, guesses, self.costs, self.shift
        )
        solutions /= self.lengths
        for sample in np.flatnonzero(~found | self.delicate):
            # With shares that add up to 1, the residual is a mixture of each type's own residual.
            residuals = self.factor * self.lengths - targets[sample, :, None]
            system = np.vstack(
                [residuals / (np.abs(residuals).max() or 1), np.ones(len(residuals))]
            )
            solutions[sample] = _careful_nnls(system, np.append(np.zeros(len(residuals)), 1))
        return solutions / solutions.sum(axis=1, keepdims=True)


def _careful_nnls(matrix: Floats, target: Floats) -> Floats:
    from scipy import optimize

    return optimize.nnls(matrix, target, maxiter=30 * len(target))[0]


_OLS, _NNLS = Method("ols", _LeastSquares), Method("nnls", _NonNegative)
