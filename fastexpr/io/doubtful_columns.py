"""Without a sample table, checks that the columns taken for samples are all and only those."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from fastexpr.errors import InputError, listing
from fastexpr.io import cells
from fastexpr.io.header import Columns
from fastexpr.io.request import Request
from fastexpr.io.rows import Rows
from fastexpr.labels import folded

# Taken for annotation by their names, which samples have too.
_POSITIONS = ("start", "end", "stop")
_SUMMARY = re.compile(r"(totals?|sums?)|means?|average")
# Taken for samples, for lack of a name that only annotation has.
_MAYBE_ANNOTATION = re.compile(r"gc|tss|pos|position|score|rank|class|category|code")
_PLACE = re.compile(r"chr.*|seq(names?|id)|contig|strand")
_ROWS, _FEWEST_ROWS = 1000, 20
_LARGEST_PERCENTAGE, _LARGEST_CODE, _LARGE_COUNT = 100, 30, 1000


def checked(
    source: str, columns: Columns, blocks: Iterable[Rows], request: Request
) -> Iterator[Rows]:
    """The same blocks, unless the first shows a column that may be a sample or annotation."""
    settled = request.samples is not None or request.transpose
    for rows in blocks:
        if not settled and len(rows.values):
            values = rows.values[:_ROWS].astype(float)
            doubtful = _like_samples(columns, rows, values) + _like_annotation(columns, values)
            if doubtful := [name for name in doubtful if name not in request.annotation]:
                raise InputError(
                    f"{source}: column {listing(doubtful)} could be a sample, or describe the "
                    "genes. Name annotation in annotation=, or give a sample table that lists "
                    "the samples."
                )
            settled = True
        yield rows


def _like_samples(columns: Columns, rows: Rows, values: NDArray[np.float64]) -> list[str]:
    """Columns such as Start or Sum, whose numbers are not what their names say."""
    decimal = "," if columns.decimal == "," else "."
    numbers = {}
    for column, labels in zip(columns.labels[1:], rows.labels[1:], strict=True):
        name = columns.names[column]
        if folded(name) in _POSITIONS or _SUMMARY.fullmatch(folded(name)):
            found = [cells.to_number(cell, decimal) for cell in labels[:_ROWS]]
            if None not in found and not np.isnan(own := np.array(found)).all():
                numbers[name] = own
    ends = [numbers[name] for word in _POSITIONS for name in numbers if folded(name) == word]
    placed = any(_PLACE.fullmatch(folded(columns.names[column])) for column in columns.labels)
    placed |= len(ends) == 2 and bool((ends[0] > 0).any()) and not (ends[0] > ends[1]).any()
    sums, n_values = np.nansum(values, axis=1), np.isfinite(values).sum(axis=1).clip(1)

    def is_as_named(name: str) -> bool:
        if not (summary := _SUMMARY.fullmatch(folded(name))):
            return placed
        expected = sums if summary[1] else sums / n_values
        return np.allclose(np.nan_to_num(numbers[name]), expected, rtol=0.01, atol=0.5)

    return [name for name in numbers if not is_as_named(name)]


def _like_annotation(columns: Columns, values: NDArray[np.float64]) -> list[str]:
    """Columns with a name such as GC, or with shares or codes beside columns of counts."""
    names = columns.value_names
    odd = np.array([_MAYBE_ANNOTATION.fullmatch(folded(name)) is not None for name in names])
    values = np.nan_to_num(values)
    whole, lowest, highest = (values == np.rint(values)).all(axis=0), values.min(0), values.max(0)
    counts = whole & (highest >= _LARGE_COUNT)
    if len(values) >= _FEWEST_ROWS and 2 * counts.sum() >= len(names):
        # A library with so few reads would have zeros.
        codes = (highest <= _LARGEST_CODE) & (lowest > 0)
        odd |= codes | (~whole & (highest <= _LARGEST_PERCENTAGE))
    return [name for name, is_odd in zip(names, odd, strict=True) if is_odd]
