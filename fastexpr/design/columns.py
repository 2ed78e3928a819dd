"""Reads columns of a sample table as factors or numbers, refusing whatever is ambiguous."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fastexpr.errors import InputError, listing, suggestion, warn

_NUMBER = re.compile(r"\s*[-+]?(?!0\d)\d+([.,]\d+)?([eE][-+]?\d+)?\s*")
_MOST_CODES = 12
# Values repeat if at least this share of the samples have a value that another has too.
_REPEATING_SHARE = 0.5


def get_column(samples: pd.DataFrame, name: str) -> pd.Series:
    """A column of the sample table, or an error that names the nearest one."""
    require_column(samples, name)
    return samples[name]


def require_column(samples: pd.DataFrame, name: str) -> None:
    """Refuse a name that is not a column of the sample table."""
    if not pd.api.types.is_hashable(name):
        raise InputError(
            f"Name one column of the sample table, not a {type(name).__name__}. Labels or "
            "combinations of columns can be added to the table as a new column."
        )
    if name in samples.columns:
        return
    if samples.columns.empty:
        raise InputError(f"The data have no sample table to hold {name!r}: pass samples=.")
    raise InputError(
        f"The sample table has no column {name!r}.{suggestion(name, samples.columns)} "
        f"Its columns are {listing(samples.columns, 12)}."
    )


def is_number(column: pd.Series) -> bool:
    """Whether a column is a quantity, as opposed to labels."""
    return column.dtype.kind in "iuf"


def is_missing(column: pd.Series) -> NDArray[np.bool_]:
    """Which values are absent: NaN, infinite or blank."""
    if is_number(column):
        return ~np.isfinite(column.to_numpy(np.float64))
    codes, labels = column.array.factorize()
    blank = [isinstance(label, str) and not label.strip() for label in labels]
    return np.array([*blank, True])[codes]


def require_present(column: pd.Series, way_out: str = "") -> None:
    """Refuse a column with missing values, naming the samples."""
    missing = is_missing(column)
    if missing.any():
        raise InputError(
            f"Column {column.name!r} has no value for sample {listing(column.index[missing])}. "
            f"Fill it in, or leave those samples out{way_out}."
        )


def factor(samples: pd.DataFrame, name: str, *, allow_missing: bool = False) -> pd.Categorical:
    """A column as a factor, with only the levels that occur.

    Levels keep the order of a categorical column, and are otherwise sorted by code point.
    """
    column = get_column(samples, name)
    if allow_missing:
        column = column.mask(is_missing(column))
    else:
        require_present(column)
    values = pd.Categorical(column)
    if len(set(values.codes.tolist()) - {-1}) < len(values.categories):
        values = values.remove_unused_categories()
    if alike := _alike_labels(values.categories):
        problem = (
            f"Column {name!r} has labels that differ only in case or spaces: {listing(alike)}."
        )
        if not isinstance(column.dtype, pd.CategoricalDtype):
            raise InputError(
                f"{problem} Spell them alike or, if they are different groups, rename one or "
                "make the column categorical."
            )
        warn(f"{problem} They are treated as different groups.")
    return values


def find_level(levels: Sequence[Any], wanted: Any, name: str) -> Any:
    """The level that ``wanted`` names. Text matches the number or flag that it spells."""
    for level in levels:
        if level == wanted:
            return level
    for level in levels:
        spelling = f"{level:g}" if isinstance(level, float) else str(level)
        flag = isinstance(level, bool) and spelling.lower() == str(wanted).lower()
        if flag or str(wanted) in (spelling, str(level)):
            return level
    raise InputError(
        f"Column {name!r} has no level {str(wanted)!r}.{suggestion(wanted, levels)} "
        f"Its levels are {listing(levels, 12)}."
    )


def comparison_groups(
    samples: pd.DataFrame, comparison: Sequence[Any]
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which samples are in the numerator and in the denominator of (column, level, level)."""
    name, numerator, denominator = unpack_comparison(comparison)
    values = factor(samples, name)
    levels = values.categories.tolist()
    first, second = compared_levels(levels, name, numerator, denominator)
    return values.codes == levels.index(first), values.codes == levels.index(second)


def unpack_comparison(comparison: Any) -> tuple[str, Any, Any]:
    """Check the form of a comparison."""
    if not isinstance(comparison, tuple | list) or len(comparison) != 3:
        raise InputError(
            "A comparison is (column, numerator, denominator), such as "
            f"('dex', 'trt', 'untrt'), not {comparison!r}."
        )
    return comparison[0], comparison[1], comparison[2]


def compared_levels(levels: Sequence[Any], name: str, *wanted: Any) -> tuple[Any, Any]:
    """The two different levels that a comparison names."""
    first, second = (find_level(levels, level, name) for level in wanted)
    if first == second:
        raise InputError(f"A comparison needs two different levels, not {str(first)!r} twice.")
    return first, second


def refuse_ambiguous(column: pd.Series) -> None:
    """Refuse a column that a formula names bare but that could be a factor or a number."""
    name = str(column.name)
    quoted = name if name.isidentifier() else f"`{name}`"
    if is_number(column):
        if looks_like_codes(column.to_numpy(np.float64)):
            codes = listing([f"{code:g}" for code in np.unique(column)], _MOST_CODES)
            raise InputError(
                f"Column {name!r} holds the integers {codes}, which could be labels or amounts. "
                f"Write C({quoted}) for a factor or I({quoted}) for a slope."
            )
    elif column.dtype.kind in "mM":
        raise InputError(
            f"Column {name!r} holds dates or times. Write C({quoted}) for a factor, or convert "
            "it to a number."
        )
    elif column.dtype == object and is_number(column.infer_objects()) and column.nunique() > 2:
        raise InputError(
            f"Column {name!r} holds numbers, but as objects, which could be labels or amounts. "
            f"Make it numeric (infer_objects), or write C({quoted}) for a factor."
        )
    elif not isinstance(column.dtype, pd.CategoricalDtype):
        labels = [str(label) for label in column.unique()]
        words = [label for label in labels if not _NUMBER.fullmatch(label)]
        if len(labels) - len(words) < max(3, len(words) + 1):
            return
        # Codes that were made text on purpose are labels; an age read as text is not.
        numbers = pd.to_numeric(column, errors="coerce").to_numpy(np.float64, na_value=np.nan)
        if words or not (len(labels) <= _MOST_CODES or looks_like_codes(numbers)):
            exceptions = f", except {listing(words)}" if words else ""
            raise InputError(
                f"Column {name!r} is text but looks like numbers{exceptions}. Make it numeric, "
                f"or write C({quoted}) for a factor."
            )


def looks_like_codes(values: NDArray[np.float64]) -> bool:
    """Whether numbers could be labels, such as batches 1 to 5."""
    if (values != np.round(values)).any():
        return False
    distinct, counts = np.unique(values, return_counts=True)
    repeating = counts[counts > 1].sum() >= _REPEATING_SHARE * len(values)
    run = distinct[0] in (0, 1) and np.ptp(distinct) == len(distinct) - 1
    # With two values, a slope and a factor are the same model.
    return bool(repeating and len(distinct) >= 3 and (len(distinct) <= _MOST_CODES or run))


def _alike_labels(labels: Iterable[Any]) -> list[Any]:
    spellings = defaultdict(list)
    for label in labels:
        spellings["".join(str(label).split()).casefold()].append(label)
    return next((group for group in spellings.values() if len(group) > 1), [])
