"""Turns the argument of ``fit.test`` into linear combinations of the coefficients."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import product
from numbers import Real
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from fastexpr.design.basis import independent_columns
from fastexpr.design.columns import compared_levels, find_level, unpack_comparison
from fastexpr.design.formula import Evaluated, Part, Term
from fastexpr.design.model import Design
from fastexpr.errors import InputError, listing, suggestion
from fastexpr.labels import own_ids

#: Where the other columns of an interaction are held: at a level or value, or at their average.
At: TypeAlias = Mapping[str, Any] | Literal["average"] | None


@dataclass(frozen=True)
class Contrast:
    """The null hypothesis ``matrix @ coefficients == 0``."""

    #: (degrees of freedom, design columns), of full row rank.
    matrix: NDArray[np.float64]
    #: Whether the test is of one signed effect (t or z) rather than a whole term (F or chi-square).
    signed: bool
    #: What the result table records: ``comparison``, and the levels if there are two.
    record: dict[str, Any] = field(default_factory=dict)
    #: For two levels: which samples are in the numerator and in the denominator.
    groups: tuple[NDArray[np.bool_], NDArray[np.bool_]] | None = None

    @property
    def own_samples(self) -> NDArray[np.bool_] | None:
        """The samples of the two compared levels, if the fit has others besides."""
        if self.groups is None or (compared := self.groups[0] | self.groups[1]).all():
            return None
        return compared


#: (column, numerator, denominator), the name of a term, or weights on the design columns.
ContrastLike: TypeAlias = (
    Contrast | str | Sequence[Any] | Mapping[str, float] | pd.DataFrame | ArrayLike
)


class _Axis(NamedTuple):
    """Values of one column, and the weights, (effects, values), that combine them."""

    variable: str
    values: Sequence[Any]
    weights: NDArray[np.float64]


def make_contrast(design: Design, what: ContrastLike, at: At = None) -> Contrast:
    """The contrast that a comparison, a term's name or a set of weights stands for."""
    if isinstance(what, Contrast):
        if what.matrix.shape[1] != len(design.columns):
            raise InputError(f"The contrast was made for another design than {design}.")
        return what
    if isinstance(what, str):
        return _term_contrast(design, what, at)
    if isinstance(what, tuple | list) and any(isinstance(item, str) for item in what):
        return _comparison(design, *unpack_comparison(what), at)
    _refuse_at(at, "A numeric contrast")
    return _weighted_contrast(design, what)


def factor_levels(design: Design, name: str) -> tuple[Any, ...]:
    """The levels of a column that the design reads as a factor."""
    if (levels := _levels(_terms_reading(design, name)[1], name)) is None:
        raise InputError(f"{name!r} is a number in the design ({design}), so it has no levels.")
    return levels


def against_rest(design: Design, name: str, level: Any, at: At = None) -> Contrast:
    """One level of a factor minus the plain average of the others."""
    (formula, terms), levels = _terms_reading(design, name), factor_levels(design, name)
    level = find_level(levels, level, name)
    weights = np.array([[1 if other == level else -1 / (len(levels) - 1) for other in levels]])
    matrix, held = _on_grid(formula, terms, [_Axis(name, levels, weights)], at)
    sides = [level], [other for other in levels if other != level]
    record = _record(name, level, "the rest", held)
    return Contrast(matrix, True, record, _groups(formula, terms, name, sides, held))


def _terms_reading(design: Design, name: str) -> tuple[Evaluated, list[Term]]:
    terms = [term for term in design.terms if name in term.variables]
    if design.formula is None or not terms:
        variables = [] if design.formula is None else list(design.formula.frame)
        raise InputError(f"{name!r} is not in the design ({design}).{suggestion(name, variables)}")
    return design.formula, terms


def _comparison(design: Design, name: str, numerator: Any, denominator: Any, at: At) -> Contrast:
    formula, terms = _terms_reading(design, name)
    levels = _levels(terms, name) or sorted(formula.frame[name].unique().tolist())
    pair = compared_levels(levels, name, numerator, denominator)
    matrix, held = _on_grid(formula, terms, [_Axis(name, pair, np.array([[1, -1]]))], at)
    if not matrix.any():
        raise InputError(f"The design gives {listing(pair)} of {name!r} the same fitted value.")
    groups = _groups(formula, terms, name, (pair[:1], pair[1:]), held)
    return Contrast(matrix, True, _record(name, *pair, held), groups)


def _record(name: str, numerator: Any, denominator: Any, held: dict[str, Any]) -> dict[str, Any]:
    record = {"comparison": f"{name}: {numerator} vs {denominator}{_describe(held)}"}
    return record | {"column": name, "numerator": numerator, "denominator": denominator}


def _groups(
    formula: Evaluated, terms: list[Term], name: str, sides: tuple[Any, Any], held: dict[str, Any]
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]] | None:
    if not _makes_groups(formula, terms, name):
        return None  # A slope rests on all the samples.
    cells = np.ones(len(formula.frame), bool)
    for other, value in held.items():
        there = (formula.frame[other] == value).to_numpy(bool)
        if there.any() and _makes_groups(formula, terms, other):
            cells &= there
    first, second = (cells & formula.frame[name].isin(side).to_numpy() for side in sides)
    return (first, second) if first.any() and second.any() else None


def _makes_groups(formula: Evaluated, terms: list[Term], name: str) -> bool:
    """Whether a column is a factor, or a number with two values, which is the same model."""
    return _levels(terms, name) is not None or formula.frame[name].nunique() <= 2


def _term_contrast(design: Design, name: str, at: At) -> Contrast:
    term = _find_term(design, name)
    identity = np.eye(len(design.columns))
    if term is None:
        _refuse_at(at, "A design column")
        return Contrast(identity[[design.columns.index(name)]], True, {"comparison": name})
    containing = [other for other in design.terms if set(term.parts) <= set(other.parts)]
    factors = [part for part in term.parts if part.levels]
    signed = len(term.columns) == 1 and len(term.parts) <= 1 and not factors
    if len(factors) == len(term.parts) == 1 and len(levels := factors[0].levels or ()) == 2:
        comparison = _comparison(design, factors[0].variables[0], levels[1], levels[0], at)
        return replace(comparison, signed=False)
    main_factor = len(factors) == len(term.parts) == 1
    if design.formula and term.variables and (main_factor or len(containing) > 1):
        axes = [_effect_axis(design.formula, part) for part in term.parts]
        matrix, held = _on_grid(design.formula, containing, axes, at)
        return Contrast(matrix, signed, {"comparison": term.name + _describe(held)})
    _refuse_at(at, f"{term.name!r} is in no further interaction, so it")
    if len(term.columns) > 1 and np.allclose(design.matrix[:, term.columns].sum(axis=1), 1):
        if len(term.parts) == 1:  # Means of groups or of a spline: they are equal, not zero.
            matrix = identity[term.columns[1:]] - identity[term.columns[0]]
            return Contrast(matrix, False, {"comparison": term.name})
        raise InputError(
            f"{term.name!r} stands for every group's mean here. To test the interaction, add its "
            f"main effects: {term.name.replace(':', ' * ')}."
        )
    label = design.columns[term.columns[0]] if len(term.columns) == 1 else term.name
    return Contrast(identity[term.columns], signed, {"comparison": label})


def _find_term(design: Design, name: str) -> Term | None:
    """The term of that name, or the only one that reads those columns. None for a design column."""
    wanted = {_plain(piece) for piece in name.split(":")}
    by_name = [t for t in design.terms if {_plain(piece) for piece in t.name.split(":")} == wanted]
    by_columns = [t for t in design.terms if set(map(_plain, t.variables)) == wanted]
    for found in (by_name, by_columns):
        if len(found) == 1:
            return found[0]
    if name in design.columns:
        return None
    names = [term.name for term in design.terms if term.name != "1"]
    raise InputError(
        f"The design has no term {name!r}.{suggestion(name, names)} "
        f"Its terms are {listing(names, 12)}. Two levels are compared by "
        "(column, numerator, denominator)."
    )


def _plain(name: str) -> str:
    return name.replace(" ", "").replace("`", "")


def _levels(terms: Sequence[Term], variable: str) -> tuple[Any, ...] | None:
    parts = (part for term in terms for part in term.parts if part.variables == (variable,))
    return next((part.levels for part in parts if part.levels), None)


def _effect_axis(formula: Evaluated, part: Part) -> _Axis:
    """Each level against the first, or one unit of a number."""
    if part.levels:
        identity = np.eye(len(part.levels))
        return _Axis(part.variables[0], part.levels, identity[1:] - identity[0])
    alone = [term.columns for term in formula.terms if term.parts == (part,)]
    if len(part.variables) != 1 or [len(columns) for columns in alone] != [1]:
        raise InputError(
            f"{part.expression!r} has no single slope to test inside an interaction. "
            "Give the contrast as weights on the design columns."
        )
    values = formula.matrix[:, alone[0][0]]
    ends = [int(values.argmax()), int(values.argmin())]
    observed = formula.frame[part.variables[0]].iloc[ends].tolist()
    return _Axis(part.variables[0], observed, np.array([[1, -1]]) / np.ptp(values))


def _on_grid(
    formula: Evaluated, terms: list[Term], tested: list[_Axis], at: At
) -> tuple[NDArray[np.float64], dict[str, Any]]:
    """Combine the design rows of a grid of made-up samples. Also say where the rest was held."""
    names = [axis.variable for axis in tested]
    others = sorted({variable for term in terms for variable in term.variables} - set(names))
    held = _held_values(":".join(names), others, at)
    axes = list(tested)
    for name in others:
        held[name], axis = _held_axis(formula, terms, name, held[name])
        axes.append(axis)
    points = pd.DataFrame(product(*(axis.values for axis in axes)), columns=names + others)
    weights = reduce(lambda a, b: np.asarray(np.kron(a, b), float), (a.weights for a in axes))
    return weights @ formula.rows_at(points, terms), held


def _held_values(tested: str, others: list[str], at: At) -> dict[str, Any]:
    if not others:
        _refuse_at(at, f"{tested!r} is in no interaction, so it")
        return {}
    if isinstance(at, str) and at == "average":
        return dict.fromkeys(others, "average")
    if not isinstance(at, Mapping) or set(at) != set(others):
        example = ", ".join(f"{name!r}: ..." for name in others)
        raise InputError(
            f"{tested!r} interacts with {listing(others)}, so its effect depends on where it is "
            f"measured. Say where with at={{{example}}}, or pass at='average'."
        )
    return dict(at)


def _held_axis(formula: Evaluated, terms: list[Term], name: str, value: Any) -> tuple[Any, _Axis]:
    if levels := _levels(terms, name):
        if value == "average" and value not in levels:
            return value, _Axis(name, levels, np.full((1, len(levels)), 1 / len(levels)))
        value = find_level(levels, value, name)
    elif value == "average":
        for part in (part for term in terms for part in term.parts if name in part.variables):
            if formula.is_categorical(part):
                raise InputError(
                    f"The average of {name!r} lies in just one group of {part.expression!r}. "
                    "Hold it at a value, or add the groups to the sample table."
                )
        value = float(formula.frame[name].mean())
    else:
        number = pd.to_numeric(value, errors="coerce")
        if not isinstance(number, Real) or not np.isfinite(float(number)):
            raise InputError(f"{name!r} is a number, so it cannot be held at {value!r}.")
        value = float(number)
    return value, _Axis(name, [value], np.ones((1, 1)))


def _describe(held: dict[str, Any]) -> str:
    return " at " + ", ".join(f"{name}={value}" for name, value in held.items()) if held else ""


def _refuse_at(at: At, subject: str) -> None:
    if at not in (None, "average", {}):
        raise InputError(f"{subject} takes no at=.")


def _weighted_contrast(design: Design, what: Any) -> Contrast:
    n_columns = len(design.columns)
    if isinstance(what, Mapping):
        what = pd.Series(list(what.values()), [str(name) for name in what])
    try:
        weights = np.array(what, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"Cannot read {what!r} as a comparison, a term or weights.") from error
    if isinstance(what, pd.DataFrame) and what.columns.isin(design.columns).all():
        what, weights = what.T, weights.T
    if isinstance(what, pd.Series | pd.DataFrame) and (names := own_ids(what.index)) is not None:
        if len(absent := names.difference(pd.Index(design.columns))):
            raise InputError(
                f"The design has no column {listing(absent)}. "
                f"Its columns are {listing(design.columns, 12)}."
            )
        rows = pd.Index(design.columns).get_indexer(names)
        named, weights = weights, np.zeros((n_columns, *weights.shape[1:]))
        np.add.at(weights, rows, named)
    if weights.ndim == 2 and len(weights) != n_columns:
        weights = weights.T
    if weights.ndim not in (1, 2) or len(weights) != n_columns:
        raise InputError(
            f"A contrast needs a weight for each of the {n_columns} design columns "
            f"({listing(design.columns, 12)}), but its shape is {np.shape(what)}."
        )
    if not np.isfinite(weights).all() or not weights.any():
        raise InputError("The weights of a contrast must be finite and not all zero.")
    matrix = weights.reshape(n_columns, -1).T
    if len(matrix) == 1:
        used = zip(matrix[0], design.columns, strict=True)
        label = " ".join(f"{weight:+g} {name}" for weight, name in used if weight)
        return Contrast(matrix, True, {"comparison": label})
    matrix = matrix[independent_columns(matrix.T)]
    return Contrast(matrix, False, {"comparison": f"{len(matrix)} contrasts jointly"})
