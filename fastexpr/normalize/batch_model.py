"""One linear model of the effects to keep and the effects to remove."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fastexpr.design import Design, DesignLike, factor, make_design
from fastexpr.design.basis import Basis, independent_columns, make_basis
from fastexpr.design.columns import get_column, is_number, require_present
from fastexpr.design.formula import MAX_COLUMNS
from fastexpr.errors import InputError, listing
from fastexpr.labels import own_ids
from fastexpr.normalize.arguments import one_each
from fastexpr_kernels.jit import Bools, Floats
from fastexpr_kernels.least_squares import mask_missing, weighted_fit


@dataclass(frozen=True)
class BatchModel:
    """A full-rank design: protected columns, then batches that sum to zero, then covariates."""

    #: (columns, samples).
    columns: Floats
    n_protected: int
    #: Takes a complete gene to its coefficients, (samples, columns).
    solver: Floats

    @classmethod
    def of(
        cls,
        samples: pd.DataFrame,
        design: Design | DesignLike | None,
        batches: dict[str, pd.Categorical],
        covariates: dict[str, Floats],
    ) -> "BatchModel":
        """Refuses, by name, whatever cannot be told apart from the protected design."""
        terms = _protected_terms(samples, design)
        n_protected = sum(values.shape[1] for _, values in terms)
        for name, batch in batches.items():
            contrasts = sum_contrasts(len(batch.categories))
            terms.append((name, contrasts[batch.codes]))
        terms += [(name, values[:, None]) for name, values in covariates.items()]
        matrix = np.hstack([values for _, values in terms])
        names = np.array([name for name, values in terms for _ in values.T])
        if len(names) > MAX_COLUMNS:
            raise InputError(
                f"The design, batches and covariates have {len(names):,} columns together, and "
                f"the limit is {MAX_COLUMNS:,}. Merge small batches or drop a term."
            )
        r = np.asarray(np.linalg.qr(matrix, "r"))
        # The columns of r have the same lengths and angles, and far fewer rows.
        if not (independent := independent_columns(r)).all():
            _refuse_confounding(matrix, names, n_protected, int(independent.argmin()))
        if matrix.shape[1] == len(samples):
            raise InputError(
                f"{listing(dict.fromkeys(names[names != '1']))} together give every sample a value "
                "of its own, so no variation would be left. Merge small batches or drop a term."
            )
        # Quicker than LAPACK's q. It is only nearly orthonormal, which the solve makes up for.
        q = matrix @ (inverse := np.linalg.inv(r))
        solver = q @ np.linalg.solve(q.T @ q, inverse.T)
        return cls(np.ascontiguousarray(matrix.T), n_protected, solver)

    @cached_property
    def basis(self) -> Basis:
        """For genes with missing values."""
        return make_basis(self.columns.T)

    def fit(self, block: Floats) -> tuple[Floats, Bools]:
        """Coefficients from each gene's finite values, and whether those leave some undetermined.

        As in R, a column that those before it determine gets a coefficient of zero.
        """
        with np.errstate(invalid="ignore"):  # Genes with missing values are refitted below.
            coefficients = block @ self.solver
        gaps = np.flatnonzero(~np.isfinite(coefficients[:, 0]))
        undetermined = np.zeros(len(block), bool)
        if len(gaps):
            values, weights = block[gaps], np.ones((len(gaps), block.shape[1]))
            mask_missing(values, weights)
            fitted, _, df, _ = weighted_fit(values, weights, self.basis.vectors, self.basis.pairs)
            coefficients[gaps] = fitted @ self.basis.to_design.T
            short = weights.sum(axis=1) - df < len(self.columns)
            undetermined[gaps] = short
            coefficients[undetermined] = self._fit_estimable(values[short], weights[short] > 0)
        return coefficients, undetermined

    def _fit_estimable(self, values: Floats, present: Bools) -> Floats:
        coefficients = np.zeros((len(values), len(self.columns)))
        patterns: dict[bytes, list[int]] = {}
        for gene, row in enumerate(present):
            patterns.setdefault(row.tobytes(), []).append(gene)
        for genes in patterns.values():
            rows = self.columns.T[present[genes[0]]]
            kept = independent_columns(rows)
            lengths = np.linalg.norm(rows[:, kept], axis=0)
            solved = np.linalg.lstsq(rows[:, kept] / lengths, values[genes].T[present[genes[0]]])
            coefficients[np.ix_(np.array(genes), np.flatnonzero(kept))] = solved[0].T / lengths
        return coefficients


def sum_contrasts(n_levels: int) -> Floats:
    """The coding, (levels, levels - 1), under which the effects of the levels sum to zero."""
    return np.vstack([np.eye(n_levels - 1), -np.ones(n_levels - 1)])


def read_batches(samples: pd.DataFrame, given: Any) -> dict[str, pd.Categorical]:
    """Columns of labels, or one label per sample. Numbers are labels too."""
    batches = {}
    for name, column in _named_columns(samples, given, "batch").items():
        batches[name] = labels = factor(column.to_frame(name), name)
        if len(labels.categories) < 2:
            raise InputError(f"{name!r} is {labels[0]!r} in every sample: there is only one batch.")
        if len(labels.categories) >= min(len(samples), MAX_COLUMNS):
            raise InputError(
                f"{name!r} has {len(labels.categories):,} batches for {len(samples):,} samples; "
                f"there must be fewer than the samples, and than {MAX_COLUMNS:,}. "
                "Is it a sample id or a measurement?"
            )
    return batches


def read_covariates(samples: pd.DataFrame, given: Any) -> dict[str, Floats]:
    """Numeric columns, or one number or row of numbers per sample."""
    columns = _named_columns(samples, given, "covariates")
    for name, column in columns.items():
        require_present(column.rename(name))
        if not is_number(column) and column.dtype.kind != "b":
            raise InputError(f"{name!r} does not hold numbers. Labels go in batch=.")
    return {name: column.to_numpy(np.float64) for name, column in columns.items()}


def _named_columns(samples: pd.DataFrame, given: Any, argument: str) -> dict[str, pd.Series]:
    if given is None:
        return {}
    names = [given] if isinstance(given, str) else given
    text = isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
    # A list of text names columns, unless it is as long as the samples and has other words.
    if text and (len(names) != len(samples) or set(names) <= set(samples.columns)):
        if len(set(names)) < len(names) and not set(names) & set(samples.columns):
            raise InputError(f"{argument} has {len(names):,} values for {len(samples):,} samples.")
        return {name: get_column(samples, name) for name in names}
    if np.ndim(given) == 2:
        frame = pd.DataFrame(given)
        if own_ids(frame.columns) is None:
            frame = frame.add_prefix(f"{argument} ")
        if frame.columns.has_duplicates:
            raise InputError(f"The columns of {argument} must have different names.")
        return {str(key): one_each(samples, "sample", frame[key], str(key)) for key in frame}
    name = str(getattr(given, "name", None) or argument)
    return {name: one_each(samples, "sample", given, argument)}


def _protected_terms(
    samples: pd.DataFrame, design: Design | DesignLike | None
) -> list[tuple[str, Floats]]:
    """The design's terms, with an intercept if it does not imply one."""
    intercept = np.ones((len(samples), 1))
    if design is None:
        return [("1", intercept)]
    checked = design if isinstance(design, Design) else make_design(samples, design)
    terms = [(term.name, checked.matrix[:, term.columns]) for term in checked.terms]
    if independent_columns(np.hstack([checked.matrix, intercept]))[-1]:
        terms.insert(0, ("1", intercept))
    return terms


def _refuse_confounding(matrix: Floats, names: np.ndarray, n_protected: int, last: int) -> None:
    """Name the columns that determine column ``last``."""
    before = matrix[:, :last] / np.linalg.norm(matrix[:, :last], axis=0)
    shares = np.abs(np.linalg.lstsq(before, matrix[:, last])[0])
    involved = (shares > 1e-6 * shares.max()) & (np.ptp(before, axis=0) > 0)
    culprit = str(names[last])
    if protected := dict.fromkeys(names[:n_protected][involved[:n_protected]]):
        raise InputError(
            f"{culprit!r} is confounded with {listing(protected)} of the protected design, so "
            "removing it would remove that effect too. No correction can separate them: leave out "
            f"or merge the batches concerned or, if {culprit!r} is itself in the design, drop it."
        )
    if others := dict.fromkeys(names[:last][involved]):
        raise InputError(
            f"{culprit!r} is confounded with {listing(others)}. Remove only the finer of them."
        )
    raise InputError(f"{culprit!r} does not vary between samples: leave it out.")
