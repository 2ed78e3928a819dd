"""A checked design: of full rank, with residual degrees of freedom, matched to the samples."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from fastexpr.dataset import DataLike, Dataset, as_dataset
from fastexpr.design.basis import RANK_TOLERANCE, Basis, make_basis
from fastexpr.design.columns import is_missing
from fastexpr.design.formula import MAX_COLUMNS, Evaluated, Formula, Term
from fastexpr.engine import single_threaded_blas
from fastexpr.errors import InputError, listing, warn
from fastexpr.labels import locate, own_ids

#: A formula such as ``"~ batch + group"``, or a design matrix, (samples, columns).
DesignLike: TypeAlias = str | pd.DataFrame | ArrayLike

_FEW_RESIDUAL_DF = 3
MAX_LEVELS = 300


@dataclass(frozen=True)
class Design:
    """A design matrix, (samples, columns), with the meaning of its columns."""

    matrix: NDArray[np.float64]
    columns: tuple[str, ...]
    sample_ids: pd.Index
    terms: tuple[Term, ...]
    #: None if the matrix was given directly.
    formula: Evaluated | None
    #: The upper triangular factor in ``matrix == q @ r``.
    r: NDArray[np.float64]

    @cached_property
    def q(self) -> NDArray[np.float64]:
        """The orthonormal factor in ``matrix == q @ r``."""
        return np.linalg.qr(self.matrix)[0]

    @cached_property
    def basis(self) -> Basis:
        """Well-conditioned columns with the same span."""
        return make_basis(self.matrix, self.r)

    @property
    def residual_df(self) -> int:
        """Samples minus columns."""
        return self.matrix.shape[0] - self.matrix.shape[1]

    @property
    def readings(self) -> dict[str, str]:
        """How each column or expression of the formula was read."""
        parts = {part.expression: part for term in self.terms for part in term.parts}
        states = self.formula.spec.encoder_state if self.formula else {}
        levels = {name: state.get("categories") for name, (_, state) in states.items()}
        return {
            name: f"factor with levels {listing(found, 12)}"
            if (found := levels.get(name))
            else "number"
            for name, part in parts.items()
            if part.variables
        }

    def to_frame(self) -> pd.DataFrame:
        """The labelled design matrix."""
        return pd.DataFrame(self.matrix, self.sample_ids, list(self.columns), copy=True)

    def __str__(self) -> str:
        return self.formula.text if self.formula else f"matrix of {listing(self.columns, 12)}"


def prepare(
    data: DataLike, design: DesignLike, *, drop_missing: bool = False, shared_weights: bool = False
) -> tuple[Dataset, Design]:
    """The dataset and design for a model fit, without incomplete samples if that is asked for.

    Unless all genes have ``shared_weights``, each needs its own factorisation of the design, so a
    factor with very many levels is refused.
    """
    data = as_dataset(data)
    if drop_missing and isinstance(design, str):
        missing = np.zeros(data.shape[1], bool)
        for name in Formula(design, data.samples).variables:
            missing |= is_missing(data.samples[name])
        if missing.all():
            raise InputError(f"Every sample lacks a value for some column of {design!r}.")
        if missing.any():
            warn(f"Left out for missing covariates: sample {listing(data.samples.index[missing])}.")
            data = data.select(samples=~missing)
    checked = make_design(data.samples, design)
    if not shared_weights:
        _refuse_many_levels(checked)
    if checked.residual_df <= _FEW_RESIDUAL_DF:
        warn(
            f"The design leaves only {checked.residual_df} residual degrees of freedom, so the "
            "p-values rest mostly on variances borrowed from other genes."
        )
    return data, checked


@single_threaded_blas()
def make_design(samples: pd.DataFrame, design: DesignLike) -> Design:
    """Build and check a design for the rows of a sample table.

    A formula is Python code: never pass one that comes from someone you do not trust.

    Examples
    --------
    >>> table = pd.DataFrame({"dex": ["trt", "untrt"] * 2, "age": [31.0, 45.0, 52.0, 38.0]})
    >>> make_design(table, "~ dex + age").columns
    ('Intercept', 'dex[T.untrt]', 'age')
    """
    formula = None
    if isinstance(design, str):
        formula = Formula(design, samples).evaluate(samples)
        matrix, columns, terms = formula.matrix, tuple(formula.spec.column_names), formula.terms
    else:
        matrix, columns = _given_matrix(design, samples.index)
        terms = tuple(Term(name, (), [index]) for index, name in enumerate(columns))
    _check_values(matrix, columns, samples.index)
    r = np.asarray(np.linalg.qr(matrix, "r"))
    _refuse_confounding(r, terms)
    return Design(matrix, columns, samples.index, terms, formula, r)


def _refuse_many_levels(design: Design) -> None:
    for part in (part for term in design.terms for part in term.parts):
        if (n_levels := len(part.levels or ())) > MAX_LEVELS:
            raise InputError(
                f"{part.expression!r} has {n_levels:,} levels, and the limit for a fixed factor is "
                f"{MAX_LEVELS}. Take it out of the formula, and use fx.de.voom or fx.de.limma "
                f"with block={part.variables[0]!r}."
            )


def _given_matrix(
    design: pd.DataFrame | ArrayLike, ids: pd.Index
) -> tuple[NDArray[np.float64], tuple[str, ...]]:
    try:
        frame = pd.DataFrame(design)  # type: ignore[arg-type]
        matrix = frame.to_numpy(np.float64, copy=True, na_value=np.nan)
    except (TypeError, ValueError, AttributeError) as error:
        raise InputError(
            "The design must be a formula, as text, or a matrix of numbers."
        ) from error
    if (names := own_ids(frame.index)) is not None:
        matrix = matrix[locate(names, ids, "sample", "The design matrix")]
    if len(matrix) != len(ids):
        raise InputError(f"The design matrix has {len(matrix):,} rows for {len(ids):,} samples.")
    if frame.columns.has_duplicates:
        raise InputError("The columns of the design matrix must have different names.")
    return matrix, tuple(map(str, frame.columns))


def _check_values(matrix: NDArray[np.float64], columns: tuple[str, ...], ids: pd.Index) -> None:
    n_samples, n_columns = matrix.shape
    if not 0 < n_columns <= MAX_COLUMNS:
        raise InputError(f"The design has {n_columns:,} columns; it needs 1 to {MAX_COLUMNS:,}.")
    bad = ~np.isfinite(matrix)
    if bad.any():
        column = int(bad.any(axis=0).argmax())
        raise InputError(
            f"Design column {columns[column]!r} is missing or infinite for sample "
            f"{listing(ids[bad[:, column]])}."
        )
    if n_columns >= n_samples and np.linalg.matrix_rank(matrix) == n_samples:
        raise InputError(
            f"The design has {n_columns} columns for {n_samples} samples, which leaves no residual "
            "degrees of freedom to estimate the noise from. Add replicates or drop a term."
        )


def _refuse_confounding(r: NDArray[np.float64], terms: tuple[Term, ...]) -> None:
    lengths = np.linalg.norm(r, axis=0)
    redundant = np.abs(np.diag(r)) <= RANK_TOLERANCE * lengths[: len(r)]
    if not redundant.any():
        return
    last = int(redundant.argmax())
    shares = np.linalg.solve(r[:last, :last], r[:last, last]) * lengths[:last]
    involved = {last, *np.flatnonzero(np.abs(shares) > 1e-6 * lengths[last]).tolist()}
    tangled = [term for term in terms if involved & set(term.columns) and term.name != "1"]
    culprit = next(term for term in terms if last in term.columns)
    if sum(part.levels is not None for part in culprit.parts) > 1:
        raise InputError(
            f"The design is confounded: the interaction {culprit.name!r} cannot be separated from "
            "its own factors, because some combination of their levels has no samples. Drop it, "
            "or merge the columns into one factor."
        )
    if len(tangled) == 1:
        raise InputError(
            f"The design is confounded: {culprit.name!r} does not vary enough to be estimated. "
            "Drop it or, if it varies only slightly around a large value, centre it."
        )
    raise InputError(
        f"The design is confounded: the effects of {listing([term.name for term in tangled], 8)} "
        "cannot be separated, because each is determined by the rest. Drop one of them."
    )
