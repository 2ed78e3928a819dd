"""PyDESeq2's inference routines on our kernels. Its matrices are samples x genes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from pydeseq2.default_inference import DefaultInference
from scipy.special import ndtr

from fastexpr import engine
from fastexpr.de.nb.deseq2 import RULES
from fastexpr.de.nb.model import Model
from fastexpr.errors import InputError, require_choice
from fastexpr_kernels.jit import Bools, Floats
from fastexpr_kernels.nb_dispersion import MIN_DISPERSION, maximise_dispersions
from fastexpr_kernels.nb_hat import hat_diagonals
from fastexpr_kernels.nb_polish import polish_dispersions

try:
    from pydeseq2.dispersions import fit_alpha_mle
    from pydeseq2.glm import fit_lin_mu, irls_solver
except ModuleNotFoundError:  # PyDESeq2 0.5, the last for Python 3.11.
    from pydeseq2.utils import fit_alpha_mle, fit_lin_mu, irls_solver

# PyDESeq2 puts its ridge on natural-log coefficients.
_RULES = RULES._replace(ridge=1e-6)
# Dispersions at which the likelihood is all but flat, and those that no trend is fitted to.
_FLAT_BELOW, _FLOOR_BELOW = 1e-5, 1e-7
_SAME_MEANS = 1e-3
_ALTERNATIVES = (None, "greaterAbs", "lessAbs", "greater", "less")


class PyDESeq2Inference(DefaultInference):
    """Pass as ``inference=`` to both ``DeseqDataSet`` and ``DeseqStats``.

    The regressions, dispersions and Wald tests then run on fastexpr's threads. The dispersion
    trend and ``lfc_shrink`` stay PyDESeq2's own, as does any call that the kernels do not cover.

    Parameters
    ----------
    n_cpus
        Threads. By default, as many as ``fx.configure`` allows when the object is made.

    Examples
    --------
    >>> import fastexpr as fx
    >>> from pydeseq2.dds import DeseqDataSet
    >>> adata = fx.interop.to_anndata(fx.simulate.counts(500, 12))
    >>> dds = DeseqDataSet(adata=adata, design="~group", inference=PyDESeq2Inference(), quiet=True)
    >>> dds.deseq2()
    >>> dds.varm["LFC"].shape
    (500, 2)
    """

    def __init__(self, n_cpus: int | None = None) -> None:
        super().__init__(n_cpus=n_cpus or engine.current_settings().threads)
        #: PyDESeq2's own way to the means that were last asked for, from counts and a dispersion.
        self._refit: partial[Floats] | None = None

    def fit_rough_dispersions(self, normed_counts: Any, design_matrix: Any) -> Floats:
        """Moment estimates about a linear fit."""
        if (model := _model(design_matrix)) is None:
            return super().fit_rough_dispersions(normed_counts, design_matrix)
        return self._map(partial(_rough_dispersions, model), model, normed_counts)

    def lin_reg_mu(
        self, counts: Any, size_factors: Any, design_matrix: Any, min_mu: float
    ) -> Floats:
        """Means by least squares."""
        if (model := _model(design_matrix)) is None:
            return super().lin_reg_mu(counts, size_factors, design_matrix, min_mu)
        factors = _vector(size_factors, len(model.matrix))[None]
        self._refit = partial(_their_linear_means, factors[0], design_matrix, min_mu)
        return self._map(partial(_linear_means, model, factors, float(min_mu)), model, counts).T

    def irls(
        self,
        counts: Any,
        size_factors: Any,
        design_matrix: Any,
        disp: Any,
        min_mu: float,
        beta_tol: float,
        min_beta: float = -30,
        max_beta: float = 30,
        optimizer: Any = "L-BFGS-B",
        maxiter: int = 250,
    ) -> tuple[Floats, Floats, Floats, Bools]:
        """Coefficients, means, leverages, and whether each gene converged."""
        rules = {"min_mean": float(min_mu), "tolerance": float(beta_tol), "max_steps": int(maxiter)}
        model = _model(design_matrix, **rules)
        options = min_mu, beta_tol, min_beta, max_beta, optimizer, maxiter
        if model is None or not -min_beta == max_beta == _RULES.max_coefficient:
            return super().irls(counts, size_factors, design_matrix, disp, *options)
        factors = _vector(size_factors, len(model.matrix))[None]
        self._refit = partial(_their_means, factors[0], design_matrix, options)
        work = partial(_fit, model, factors, _vector(disp, counts.shape[1]))
        coefficients, means, leverages = self._map(work, model, counts)
        return coefficients, means.T, leverages.T, np.isfinite(coefficients).all(axis=1)

    def alpha_mle(
        self,
        counts: Any,
        design_matrix: Any,
        mu: Any,
        alpha_hat: Any,
        min_disp: float,
        max_disp: float,
        prior_disp_var: float | None = None,
        cr_reg: bool = True,
        prior_reg: bool = False,
        optimizer: Any = "L-BFGS-B",
    ) -> tuple[Floats, Bools]:
        """The most likely or, under a prior about ``alpha_hat``, most probable dispersions."""
        model = _model(design_matrix)
        options = min_disp, max_disp, prior_disp_var, cr_reg, prior_reg, optimizer
        within = min_disp >= MIN_DISPERSION and max_disp <= max(10, counts.shape[0])
        if model is None or not (cr_reg and within) or (prior_reg and not prior_disp_var):
            return super().alpha_mle(counts, design_matrix, mu, alpha_hat, *options)
        precision = 1 / float(prior_disp_var) if prior_reg and prior_disp_var else 0.0
        guesses = _vector(alpha_hat, counts.shape[1])
        work = partial(_dispersions, model, guesses, precision)
        found = self._map(work, model, counts, mu).clip(min_disp, max_disp)
        converged = np.isfinite(found)
        # Where PyDESeq2 stops on its way to or from the flat floor depends on its rounding errors.
        # These genes are few, but they shift the trend and so every p-value of a small study.
        crosses = (np.fmin(guesses, found) < _FLAT_BELOW) & (np.fmax(guesses, found) > _FLOOR_BELOW)
        for gene in np.flatnonzero(crosses & (not prior_reg)):
            means = self._as_they_round(counts[:, gene], mu[:, gene], guesses[gene])
            problem = counts[:, gene], design_matrix, means, guesses[gene]
            found[gene], converged[gene] = fit_alpha_mle(*problem, *options)
        return found, converged

    def wald_test(
        self,
        design_matrix: Any,
        disp: Any,
        lfc: Any,
        mu: Any,
        ridge_factor: Any,
        contrast: Any,
        lfc_null: Any,
        alt_hypothesis: Any = None,
    ) -> tuple[Floats, Floats, Floats]:
        """p-values, statistics and standard errors."""
        require_choice("alt_hypothesis", alt_hypothesis, _ALTERNATIVES)
        model = _model(design_matrix)
        if model is None or not np.array_equal(ridge_factor, _RULES.ridge * np.eye(len(contrast))):
            options = ridge_factor, contrast, lfc_null, alt_hypothesis
            return super().wald_test(design_matrix, disp, lfc, mu, *options)
        contrast = _vector(contrast, model.layout.n_columns)
        work = partial(_errors, model, _vector(disp, mu.shape[1]), model.weights_on(contrast))
        errors = self._map(work, model, mu)
        return *_wald(np.asarray(lfc), errors[:, None], contrast, lfc_null, alt_hypothesis), errors

    def _as_they_round(self, counts: Any, means: Floats, dispersion: float) -> Floats:
        """A gene's means to PyDESeq2's last bit, if they come from the last regression here."""
        if self._refit is None or len(self._refit.args[0]) != len(counts):
            return means
        theirs = self._refit(counts, dispersion)
        return theirs if np.allclose(theirs, means, _SAME_MEANS, _SAME_MEANS) else means

    def _map(self, function: Callable[..., Any], model: Model, *arrays: Any) -> Any:
        matrices = [engine.as_matrix(array.T) for array in arrays]
        if {matrix.shape for matrix in matrices} != {(matrices[0].shape[0], len(model.matrix))}:
            raise InputError("The counts, their means and the design differ in shape.")
        # As in joblib, a negative number means every CPU.
        with engine.configure(threads=self.n_cpus if self.n_cpus > 0 else None):
            return engine.map_genes(function, *matrices, label="PyDESeq2")


def _model(design: Any, **rules: Any) -> Model | None:
    """The design as the kernels take it, or None if it is singular or leaves no residuals."""
    design = np.array(design, np.float64)
    lengths = np.linalg.norm(design, axis=0)
    full_rank = lengths.all() and np.linalg.matrix_rank(design / lengths) == len(lengths)
    if not full_rank or len(design) == len(lengths):
        return None
    return Model(design, _RULES._replace(**rules))


def _vector(values: Any, length: int) -> Floats:
    """A checked copy, since the kernels do not check bounds."""
    vector = np.array(values, np.float64)
    if vector.shape != (length,):
        raise InputError(f"Expected {length:,} values, but got the shape {vector.shape}.")
    return vector


def _their_linear_means(
    factors: Floats, design: Any, floor: float, counts: Any, dispersion: float
) -> Floats:
    return fit_lin_mu(counts, factors, design, floor)


def _their_means(
    factors: Floats, design: Any, options: tuple[Any, ...], counts: Any, dispersion: float
) -> Floats:
    return irls_solver(counts, factors, design, dispersion, *options)[1]


def _linear_means(
    model: Model, factors: Floats, floor: float, genes: slice, counts: Floats
) -> Floats:
    return model.means(model.least_squares(counts, factors), factors, floor, log_link=False)


def _rough_dispersions(model: Model, genes: slice, values: Floats) -> Floats:
    n_samples, n_columns = model.matrix.shape
    means = _linear_means(model, np.ones((1, n_samples)), 1.0, genes, values)
    excess = ((values - means) ** 2 - means) / means**2
    return np.maximum(excess.sum(axis=1) / (n_samples - n_columns), 0)


def _fit(
    model: Model, factors: Floats, dispersions: Floats, genes: slice, counts: Floats
) -> tuple[Floats, Floats, Floats]:
    coefficients, means, leverages = model.fit(counts, factors, dispersions[genes])
    rules = model.rules
    hat_diagonals(means, dispersions[genes], rules.min_mean, rules.ridge, *model.space, leverages)
    return coefficients[:, : model.layout.n_columns] @ model.to_design.T, means, leverages


def _dispersions(
    model: Model, guesses: Floats, precision: float, genes: slice, counts: Floats, means: Floats
) -> Floats:
    found, peaks = guesses[genes].copy(), np.empty((len(counts), 2))
    problem = counts, means, np.log(found), precision, *model.space
    maximise_dispersions(*problem, found, peaks)
    polish_dispersions(*problem, found)
    return found


def _errors(
    model: Model, dispersions: Floats, weights: Floats, genes: slice, means: Floats
) -> Floats:
    return np.sqrt(model.variances(means, dispersions[genes], weights))


def _wald(
    lfc: Floats, errors: Floats, contrast: Floats, null: float, alternative: str | None
) -> tuple[Floats, Floats]:
    """p-values and statistics. PyDESeq2 applies the threshold to each coefficient in turn."""
    if alternative == "lessAbs":
        p_above, above = _wald(lfc, errors, contrast, -abs(null), "greater")
        p_below, below = _wald(lfc, errors, contrast, abs(null), "less")
        return np.maximum(p_above, p_below), np.where(np.abs(below) < np.abs(above), below, above)
    scores = (lfc - null) / errors
    if alternative == "greater":
        statistics = np.fmax(scores, 0) @ contrast
        return ndtr(-statistics), statistics
    if alternative == "less":
        statistics = np.fmin(scores, 0) @ contrast
        return ndtr(-np.abs(statistics)), statistics
    if alternative == "greaterAbs":
        scores = np.sign(lfc) * np.fmax((np.abs(lfc) - null) / errors, 0)
    statistics = scores @ contrast
    return 2 * ndtr(-np.abs(statistics)), statistics
