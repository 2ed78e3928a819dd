"""Evaluates a model formula on a sample table, through formulaic."""

import math
import re
import warnings
from dataclasses import dataclass
from keyword import iskeyword
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fastexpr.design import columns as table
from fastexpr.errors import InputError, own_warning_filters, suggestion

MAX_COLUMNS = 2000
# A name in backticks, or bare and neither a function nor a keyword. Other text is skipped.
_NAME = re.compile(r"""`([^`]+)`|'[^']*'|"[^"]*"|\w+(?:\(|=(?!=))|([\w.]+)""")
_DECLARED_FACTOR = re.compile(r"C\(\s*(`[^`]+`|[\w.]+)\s*(,.*)?\)")
_QUOTED = re.compile(r"""Q\(['"]([^'"]+)['"]\)""")
_R_HABITS = {
    r"\b(factor|relevel)\(": "Write C(x) for a factor. No test depends on its baseline.",
    r"\bns\(": "Write cr(x, df=3, constraints='center') for a natural spline.",
    r"\|": "For a random effect, pass block= to voom or limma.",
    r"\([^()]*\^": "Inside a function, write ** for a power.",
}


@dataclass(frozen=True)
class Part:
    """One factor of a term, such as ``dex``, ``C(batch)`` or ``np.log(age)``."""

    expression: str
    #: The columns of the sample table that it reads.
    variables: tuple[str, ...]
    #: Its levels, if it is one column read as a factor.
    levels: tuple[Any, ...] | None = None


@dataclass(frozen=True)
class Term:
    """A summand of the formula, and the design columns that it gives."""

    name: str
    parts: tuple[Part, ...]
    columns: list[int]

    @property
    def variables(self) -> frozenset[str]:
        return frozenset(variable for part in self.parts for variable in part.variables)


class Formula:
    """A parsed formula, bound to the names of a sample table's columns."""

    def __init__(self, text: str, samples: pd.DataFrame) -> None:
        import formulaic

        self.text = text
        try:
            self._parsed: Any = formulaic.Formula(_QUOTED.sub(r"`\1`", text))
            if not isinstance(self._parsed, formulaic.SimpleFormula):
                raise InputError(f"Write the design without a left side, as '~ a + b': {text!r}.")
            self._reads = {
                factor.expr: _variables(factor, samples)
                for term in self._parsed
                for factor in term.factors
            }
        except (formulaic.errors.FormulaicError, SyntaxError) as error:
            hint = _hint(text, samples)
            raise InputError(f"Cannot read the formula {text!r}: {_gist(error)}{hint}") from error
        except InputError as error:
            raise InputError(f"{error}{_hint(text, samples)}") from None
        _refuse_idle_powers(text)
        self.variables = list(dict.fromkeys(v for read in self._reads.values() for v in read))

    def evaluate(self, samples: pd.DataFrame) -> "Evaluated":
        """The design matrix for these samples."""
        columns = {name: samples[name] for name in self.variables}
        values: dict[str, Any] = {}
        for name, column in columns.items():
            table.require_present(column, " (model fits take drop_missing=True)")
            values[name] = column.to_numpy(np.float64) if table.is_number(column) else column.array
        parts = {
            expression: Part(expression, read, _read_column(expression, read, samples, values))
            for expression, read in self._reads.items()
        }
        self._refuse_huge(parts)
        frame = pd.DataFrame(values, index=pd.RangeIndex(len(samples)))
        try:
            matrix = _materialise(self._parsed, frame, self.text)
        except InputError as error:
            unknown = re.search(r"name '(\w+)' is not defined", str(error))
            hint = _hint(self.text, samples) or (suggestion(unknown[1], samples) if unknown else "")
            raise InputError(f"{error}{hint}") from error.__cause__
        terms = tuple(
            Term(str(term), tuple(parts[factor.expr] for factor in term.factors), list(indices))
            for term, indices in matrix.model_spec.term_indices.items()
        )
        return Evaluated(self.text, frame, matrix.model_spec, np.array(matrix, np.float64), terms)

    def _refuse_huge(self, parts: dict[str, Part]) -> None:
        for term in self._parsed:
            counts = (len(parts[factor.expr].levels or "..") - 1 for factor in term.factors)
            if (width := math.prod(counts)) > MAX_COLUMNS:
                raise InputError(
                    f"The term {str(term)!r} needs {width:,} design columns; the limit is "
                    f"{MAX_COLUMNS:,}. Is a sample id or a measurement being read as a factor?"
                )


@dataclass(frozen=True)
class Evaluated:
    """A formula evaluated on its samples."""

    text: str
    #: The columns that the formula reads, as numbers or categoricals.
    frame: pd.DataFrame
    spec: Any
    matrix: NDArray[np.float64]
    terms: tuple[Term, ...]

    def is_categorical(self, part: Part) -> bool:
        """Whether a part gives groups, as ``C(age > 40)`` does without being one column."""
        kind, _ = self.spec.encoder_state.get(part.expression, (None, None))
        return kind is not None and kind.value == "categorical"

    def rows_at(self, points: pd.DataFrame, terms: list[Term]) -> NDArray[np.float64]:
        """Design rows at given values of the columns that ``terms`` read; zero for other terms."""
        from formulaic.errors import DataMismatchWarning

        rows = np.zeros((len(points), self.matrix.shape[1]))
        columns = [column for term in terms for column in term.columns]
        observed = zip(*(self.frame[name].tolist() for name in points), strict=True)
        sample_at = {point: sample for sample, point in enumerate(observed)}
        samples = [sample_at.get(point, -1) for point in points.itertuples(False, None)]
        if min(samples) >= 0:
            rows[:, columns] = self.matrix[np.ix_(samples, columns)]
            return rows
        wanted = {term.name for term in terms}
        spec = self.spec.subset([term for term in self.spec.terms if str(term) in wanted])
        real = self.frame[list(points)]
        both = pd.concat([real, points.astype(real.dtypes)], ignore_index=True)
        with own_warning_filters():
            warnings.simplefilter("error", DataMismatchWarning)
            try:
                values = _materialise(spec, both, self.text)
            except DataMismatchWarning as error:
                message = f"{self.text!r} has no samples in the group where at= holds it."
                raise InputError(message) from error
        columns = [self.spec.column_indices[name] for name in values.model_spec.column_names]
        values = np.asarray(values, np.float64)
        # An expression such as I(x - x.mean()) means something else once rows are added.
        if not np.allclose(values[: len(real)], self.matrix[:, columns], rtol=1e-9, atol=1e-12):
            raise InputError(
                f"{self.text!r} computes on whole columns, so it has no value for one sample. "
                "Use center() or scale(), or add the result to the sample table."
            )
        if not np.isfinite(values).all():
            raise InputError(f"{self.text!r} has no finite value where at= holds it.")
        rows[:, columns] = values[len(real) :]
        return rows


def _variables(factor: Any, samples: pd.DataFrame) -> tuple[str, ...]:
    if factor.eval_method.value == "literal":
        return ()
    if factor.eval_method.value == "lookup":
        table.require_column(samples, factor.expr)
        return (factor.expr,)
    # formulaic's own list misses the arguments of center(), bs() and the like.
    names = {"".join(groups) for groups in _NAME.findall(factor.expr)}
    # What is left of `age.mean()` is the column before the dot.
    found = {name if name in samples else name.split(".")[0] for name in names}
    if declared := _DECLARED_FACTOR.fullmatch(factor.expr):
        table.require_column(samples, declared[1].strip("`"))
    return tuple(sorted(str(name) for name in found if name and name in samples))


def _read_column(
    expression: str, variables: tuple[str, ...], samples: pd.DataFrame, values: dict[str, Any]
) -> tuple[Any, ...] | None:
    """If an expression is one column as a factor, put that in ``values`` and give its levels."""
    bare = variables == (expression,)
    if bare:
        table.refuse_ambiguous(samples[expression])
    declared = _DECLARED_FACTOR.fullmatch(expression)
    if not declared and not (bare and not table.is_number(samples[expression])):
        return None
    name = declared[1].strip("`") if declared else expression
    labels = table.factor(samples, name)
    if len(labels.categories) < 2:
        raise InputError(f"Column {name!r} is {labels[0]!r} in every sample: leave it out.")
    values[name] = samples[name].to_numpy() if table.is_number(samples[name]) else labels
    return tuple(labels.categories.tolist())


def _materialise(formula: Any, frame: pd.DataFrame, text: str) -> Any:
    from formulaic.errors import FormulaicError
    from formulaic.transforms import C

    def complete_factor(data: Any, *contrasts: Any, levels: Any = None, **options: Any) -> Any:
        # formulaic would put the samples of an unlisted level in the baseline.
        if levels is not None and set(data).difference(levels):
            raise InputError(
                "levels= must list every level. To leave samples out, use data.select."
            )
        return C(data, *contrasts, levels=levels, **options)

    try:
        with np.errstate(all="ignore"):
            context = {"C": complete_factor}
            return formula.get_model_matrix(frame, context, output="numpy", na_action="ignore")
    except (FormulaicError, ValueError, TypeError) as error:
        gist = _gist(error.__cause__ if isinstance(error.__cause__, InputError) else error)
        raise InputError(f"Cannot evaluate the formula {text!r}: {gist}") from error


def _gist(error: Exception) -> str:
    return str(error).partition("\n")[0]


def _refuse_idle_powers(text: str) -> None:
    """``age^2`` means ``age`` crossed with itself, which is ``age``, and nobody intends that."""
    outside, nested = re.sub(r"`[^`]*`", "x", text), 1
    while nested:
        outside, nested = re.subn(r"\([^()]*\)|\{[^{}]*\}", "#", outside)
    if re.search(r"[\w.]#?\s*(\^|\*\*)", outside):
        raise InputError(
            f"In a formula, a power crosses terms, so it squares nothing in {text!r}. "
            "Write I(x**2), or poly(x, 2)."
        )


def _hint(text: str, samples: pd.DataFrame) -> str:
    """The likely cure for a formula that failed."""
    for habit, cure in _R_HABITS.items():
        if re.search(habit, text):
            return f" {cure}"
    for name in map(str, samples.columns):
        # A dot or a keyword is fine in a bare name, but not in the Python inside a function.
        in_python = re.search(rf"\w\([^()]*(?<![\w.]){re.escape(name)}(?!\w)", text)
        plain = name.isidentifier() and not iskeyword(name)
        fine = plain if in_python else name.replace(".", "_").isidentifier()
        if name in text and f"`{name}`" not in text and not fine:
            return f" Write the column {name!r} in backticks: `{name}`."
    return ""
