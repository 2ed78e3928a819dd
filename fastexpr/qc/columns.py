"""What the columns of a sample table explain, and which of them cannot be told apart."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from fastexpr.dataset import Dataset
from fastexpr.design.columns import is_missing, is_number, looks_like_codes
from fastexpr.errors import InputError, warn
from fastexpr.labels import align_table, as_ids
from fastexpr.stats import adjust
from fastexpr_kernels.jit import Bools

MOST_COLUMNS = 200
#: A "large" association, in Cohen's terms, and the adjusted p-value that rules out chance.
STRONG, SIGNIFICANT = 0.5, 0.01


class _Column(NamedTuple):
    #: Numbers, or a factor's codes.
    values: np.ndarray
    known: Bools
    is_factor: bool


class _Association(NamedTuple):
    #: The share of variance explained, or Cramer's V squared, less what chance would give.
    explained: float = np.nan
    p_value: float = np.nan
    nested: bool = False


def associations(components: Any, samples: Any) -> pd.DataFrame:
    """How much of each leading component each sample column explains.

    Parameters
    ----------
    components
        The result of ``fx.explore.pca``, or any table of samples x scores.
    samples
        A sample table, matched by name, or a ``Dataset``. Text and repeating integer codes are
        factors, and other numbers and dates are slopes. Constant columns, and factors with more
        levels than half the samples, are skipped. Missing values are left out column by column.

    Returns
    -------
    One row per ``component`` and ``column``: the adjusted R squared as ``explained``, and the
    ``p_value`` of the F test, with Benjamini and Hochberg's ``p_adj`` over the whole table.

    Examples
    --------
    >>> scores = pd.DataFrame({"PC1": [-2.0, -2.1, -1.9, 2.0, 2.1, 1.9]})
    >>> associations(scores, {"day": list("aaabbb")})["explained"].round(3).tolist()
    [0.998]
    """
    scores = pd.DataFrame(getattr(components, "scores", components))
    ids = None if isinstance(scores.index, pd.RangeIndex) else as_ids(scores.index)
    columns = _read(align_table(_table(samples), ids, len(scores), "sample"))
    rows = []
    for component, values in scores.items():
        if not is_number(values):
            raise InputError(f"The scores must be numbers, but column {component!r} is not.")
        score = _Column(values.to_numpy(np.float64), ~is_missing(values), False)
        rows += [(component, name, *_relate(score, other)[:2]) for name, other in columns.items()]
    table = pd.DataFrame(rows, columns=["component", "column", "explained", "p_value"])
    return _adjusted(table.astype({"explained": float}))


def confounding(samples: Any) -> pd.DataFrame:
    """How strongly each pair of sample columns goes together, the strongest first.

    Parameters
    ----------
    samples
        A sample table or a ``Dataset``. Its columns are read as by ``associations``.

    Returns
    -------
    One row per pair, ``first`` and ``second``. ``strength``, from 0 to 1, is Cramer's V with
    Bergsma's correction for two factors, and otherwise the root of the adjusted R squared.
    The ``p_value`` of two factors allows for rare levels, and is exact if both have two.
    ``nested`` says that one factor fixes the other, so that no model can hold both. A pair is
    ``confounded`` if it is nested, or has a strength of 0.5 and a ``p_adj`` below 0.01.

    Examples
    --------
    >>> table = {"batch": [1, 1, 2, 2, 3, 3], "group": list("aaaabb"), "sex": list("fmfmfm")}
    >>> confounding(table).query("confounded")[["first", "second", "nested"]]
       first second  nested
    0  batch  group    True
    """
    columns = _read(_table(samples))
    rows = [(a, b, *_relate(columns[a], columns[b])) for a, b in combinations(columns, 2)]
    table = pd.DataFrame(rows, columns=["first", "second", "strength", "p_value", "nested"])
    table = _adjusted(table.astype({"strength": float, "nested": bool}))
    table["strength"] = np.sqrt(table["strength"])
    strong = (table["strength"] >= STRONG) & (table["p_adj"] < SIGNIFICANT)
    table = table.assign(nested=table.pop("nested"))
    table["confounded"] = table["nested"] | strong
    order = ["confounded", "strength"]
    return table.sort_values(order, ascending=False, kind="stable", ignore_index=True)


def _table(samples: Any) -> pd.DataFrame:
    table = samples.samples if isinstance(samples, Dataset) else samples
    if not isinstance(table, pd.DataFrame | pd.Series | dict):
        raise InputError("Give a sample table, such as data.samples, with a row for each sample.")
    return pd.DataFrame(table)


def _adjusted(table: pd.DataFrame) -> pd.DataFrame:
    p_values = table["p_value"].to_numpy(np.float64)
    return table.assign(p_value=p_values, p_adj=adjust(p_values))


def _read(table: pd.DataFrame) -> dict[str, _Column]:
    columns = {}
    for name, column in table.items():
        column = column.infer_objects()
        codes, levels = pd.factorize(column)
        blank = np.append(is_missing(pd.Series(levels)), True)
        known, n_levels = ~blank[codes], int((~blank).sum())
        if n_levels < 2:
            continue
        if column.dtype.kind in "mM":
            column = (column - column.min()).dt.total_seconds()
        numbers = column.to_numpy(np.float64, na_value=np.nan) if is_number(column) else None
        if numbers is not None and n_levels > 2 and not looks_like_codes(numbers[known]):
            columns[str(name)] = _Column(numbers, known, False)
        elif 2 * n_levels <= known.sum():
            columns[str(name)] = _Column(codes, known, True)
    if len(columns) > MOST_COLUMNS:
        warn(
            f"Only the first {MOST_COLUMNS} of {len(columns):,} informative sample columns are "
            "compared. Give a table with those that matter."
        )
    return dict([*columns.items()][:MOST_COLUMNS])


def _relate(first: _Column, second: _Column) -> _Association:
    both = first.known & second.known
    if both.sum() < 3:
        return _Association()
    first, second = sorted([first, second], key=lambda column: column.is_factor)
    a, b = first.values[both], second.values[both]
    if a.min() == a.max() or b.min() == b.max():
        return _Association()
    if first.is_factor:
        return _contingency(pd.factorize(a)[0], pd.factorize(b)[0])
    a = a - a.mean()
    if second.is_factor:
        sizes = np.bincount(b)
        fitted, df = (np.bincount(b, a) ** 2 / sizes.clip(1)).sum(), int((sizes > 0).sum()) - 1
    else:
        b = b - b.mean()
        fitted, df = (a @ b) ** 2 / (b @ b), 1
    left, residual_df = max(1 - fitted / (a @ a), 0.0), len(a) - df - 1
    if residual_df < 1:
        return _Association()
    p_value = special.betainc(residual_df / 2, df / 2, left)
    return _Association(max(1 - left * (len(a) - 1) / residual_df, 0.0), p_value)


def _contingency(a: np.ndarray, b: np.ndarray) -> _Association:
    """From the occupied cells alone, since two factors may have thousands of levels each."""
    n, rows, columns = len(a), np.bincount(a), np.bincount(b)
    cells, counts = np.unique(a * len(columns) + b, return_counts=True)
    row, column = np.divmod(cells, len(columns))
    phi_squared = max((counts**2 / (rows[row] * columns[column])).sum() - 1, 0.0)
    fewer, more = sorted([len(rows) - 1, len(columns) - 1])
    if more + 1 == n:
        return _Association()
    corrected = max(phi_squared - fewer * more / (n - 1), 0.0) / (fewer - fewer**2 / (n - 1))
    p_value = _by_chance(n * phi_squared, rows, columns)
    nested = len(cells) == more + 1
    return _Association(1.0 if nested else min(corrected, 1.0), p_value, nested)


def _by_chance(statistic: float, rows: np.ndarray, columns: np.ndarray) -> float:
    """The p-value of Pearson's statistic, given the margins.

    Sample tables are small and have rare levels, where the chi-squared law is wrong by orders of
    magnitude. A 2 x 2 table is enumerated. Others get the gamma law with the statistic's exact
    mean and variance (Haldane 1940; Dawson 1954).
    """
    n = float(rows.sum())
    sizes = np.array([len(rows), len(columns)])
    if sizes.max() == 2:
        row, column = rows[0], columns[0]
        first = np.arange(max(0, row + column - n), min(row, column) + 1)
        cells = np.array([first, row - first, column - first, n - row - column + first])
        chances = special.softmax(-special.gammaln(cells + 1).sum(axis=0))
        possible = n * (n * first - row * column) ** 2 / rows.prod() / columns.prod()
        return min(float(chances[possible >= statistic * (1 - 1e-7) - 1e-9].sum()), 1.0)
    uneven = (n * np.array([(1 / rows).sum(), (1 / columns).sum()]) - sizes**2) / (n - 2)
    even = (sizes - 1) * (n - sizes) / (n - 1)
    mean = (sizes - 1).prod() * n / (n - 1)
    variance = 2 * n / (n - 3) * (even - uneven).prod() + n**2 / (n - 1) * uneven.prod()
    if variance < 1e-9:
        return 1.0
    return float(special.gammaincc(mean**2 / variance, statistic * mean / variance))
