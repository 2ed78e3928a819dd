"""Blocks of lines into labels and numbers.

Regular text goes through a compiled parser: NumPy's for little text, since importing Numba would
take longer than the job, and our own, which runs on several threads, for much. A block that they
decline is read cell by cell, which accepts far more and names the line of what it cannot.
"""

import sys
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from itertools import chain, groupby, islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastexpr.engine import current_settings
from fastexpr.errors import warn
from fastexpr.io import cells
from fastexpr.io.header import Columns
from fastexpr.io.text import Block, Text

_BLOCKS_WORTH_COMPILING = 12
# Enough if Numba has been imported anyway.
_CHARS_WORTH_A_KERNEL = 2**18
# One thread decompresses, and it cannot feed more parsers than this.
_MOST_PARSERS = 4


class Rows(NamedTuple):
    """A list for each of ``Columns.labels``, and the values as (rows, samples)."""

    labels: list[list[str]]
    values: NDArray[Any]


def read_rows(text: Text, columns: Columns, until: str | None = None) -> Iterator[Rows]:
    """The rest of a table in order, parsed a few blocks ahead."""
    yield from _parsed_blocks(text, columns, text.blocks(until))
    if until is None:
        report_open_end(text, columns)


def report_open_end(text: Text, columns: Columns) -> None:
    """Warn if the last value may be cut short. Some editors also save a whole file that way."""
    if text.ends_abruptly and len(columns.names) - 1 not in columns.labels:
        warn(
            f"{text.name} has no line end after its last value, on line {text.line_number - 1}, so "
            "it may be cut short there. Copy it again or, if it is whole, add a line end."
        )


def _parsed_blocks(text: Text, columns: Columns, blocks: Iterator[Block]) -> Iterator[Rows]:
    first = list(islice(blocks, _BLOCKS_WORTH_COMPILING))
    if len(first) < _BLOCKS_WORTH_COMPILING:
        size = sum(len(block.text) for block in first)
        compiled = size >= _CHARS_WORTH_A_KERNEL and "numba" in sys.modules
        yield from (parse(block, text, columns, compiled=compiled) for block in first)
        return
    threads = min(current_settings().threads - 1, _MOST_PARSERS)
    if not threads:
        yield from (parse(block, text, columns, compiled=True) for block in chain(first, blocks))
        return
    waiting: deque[Future[Rows]] = deque()
    with ThreadPoolExecutor(threads, "fastexpr") as pool:
        for block in chain(first, blocks):
            waiting.append(pool.submit(parse, block, text, columns, compiled=True))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)


def all_rows(text: Text, columns: Columns, until: str | None = None, *, compiled: bool) -> Rows:
    """The rest of a table of few columns, in the calling thread."""
    first_line, content = text.line_number, "".join(block.text for block in text.blocks(until))
    block = Block(first_line, text.line_number - first_line, content)
    return parse(block, text, columns, compiled=compiled and bool(content))


def parse(block: Block, text: Text, columns: Columns, *, compiled: bool) -> Rows:
    """One block. Whole numbers get the narrowest of int32 and int64 that holds them."""
    undecided = not columns.decimal and columns.delimiter != ","
    rows = _parse_regular(block, columns, compiled)
    if rows is not None and "" not in rows.labels[0]:
        values = narrowed(rows.values)
        # The first points in a file of whole numbers might separate thousands.
        if not (undecided and values.dtype.kind == "f" and (np.modf(values)[0] > 0).any()):
            return Rows(rows.labels, values)
    rows = _parse_by_cell(block, text, columns)
    return Rows(rows.labels, narrowed(rows.values))


def narrowed(values: NDArray[Any]) -> NDArray[Any]:
    """Values as int32 or int64 if that changes none of them."""
    if (values[-1:] != np.rint(values[-1:])).any():
        return values
    for dtype in (np.int32, np.int64):
        with np.errstate(invalid="ignore"):
            whole = values.astype(dtype)
        if (whole == values).all():
            return whole if dtype is np.int32 or np.abs(values).max() <= 2**53 else values
    return values


def _parse_regular(block: Block, columns: Columns, compiled: bool) -> Rows | None:
    content, delimiter, decimal = block.text, columns.delimiter, columns.decimal
    if decimal == "?":
        return None
    if delimiter == cells.SPACES:
        content, delimiter = "\n".join(map(cells.with_tabs, content.split("\n"))), "\t"
    if decimal == delimiter or ('"' in content and f'{delimiter} "' in content):
        return None
    if columns.padding:
        content = content.replace(delimiter * columns.padding + "\n", "\n")
    is_label = np.zeros(len(columns.names), bool)
    is_label[columns.labels] = True
    found = None
    # A header may claim any width, but each cell takes at least its delimiter.
    if compiled and block.n_lines * len(is_label) <= len(content):
        found = _with_kernel(content, block.n_lines, delimiter, decimal or ".", is_label)
    if found is None and decimal != ",":
        found = _with_numpy(content, delimiter, is_label)
    if found is None:
        return None
    in_file_order = dict(zip(sorted(columns.labels), found.labels, strict=True))
    return Rows([in_file_order[column] for column in columns.labels], found.values)


def _with_kernel(
    content: str, n_lines: int, delimiter: str, decimal: str, is_label: NDArray[np.bool_]
) -> Rows | None:
    from fastexpr_kernels.delimited import parse_rows

    data, n_labels = np.frombuffer(content.encode(), np.uint8), int(is_label.sum())
    values, packed = np.empty((n_lines, len(is_label) - n_labels)), np.empty_like(data)
    n_bytes = parse_rows(data, ord(delimiter), ord(decimal), is_label, values, packed)
    if n_bytes < 0:
        return None
    return Rows(_unpacked(packed[: n_bytes - 1].tobytes(), n_labels), values)


# Each sample's file lists the same genes, and making their strings is what holds the GIL.
@lru_cache(1)
def _unpacked(packed: bytes, n_columns: int) -> list[list[str]]:
    labels = list(map(str.strip, packed.decode().split("\n")))
    return [labels[column::n_columns] for column in range(n_columns)]


def _with_numpy(content: str, delimiter: str, is_label: NDArray[np.bool_]) -> Rows | None:
    runs = [(label, len(list(run))) for label, run in groupby(is_label.tolist())]
    dtype = [(f"f{i}", object if label else float, (n,)) for i, (label, n) in enumerate(runs)]
    lines = list(filter(None, content.split("\n")))
    if not lines or len(lines) * len(is_label) > len(content):
        return None
    with suppress(ValueError):
        table = np.loadtxt(lines, dtype, None, delimiter, ndmin=1, quotechar='"')
        # A stray quote would join lines.
        if len(table) == len(lines):
            labels = [table[name].T.tolist() for name, kind, _ in dtype if kind is object]
            values = [table[name] for name, kind, _ in dtype if kind is float]
            stripped = [list(map(str.strip, column)) for column in chain.from_iterable(labels)]
            return Rows(stripped, np.hstack(values))
    return None


def _parse_by_cell(block: Block, text: Text, columns: Columns) -> Rows:
    width, value_columns = len(columns.names), columns.values
    rows, numbers = [], []
    for number, line in enumerate(block.text.split("\n")[:-1], block.first_line):
        row = cells.split(line, columns.delimiter)
        if cells.is_filler(row) or (line.startswith("#") and len(row) != width):
            continue
        if len(row) < width or any(row[width:]):
            n_cells = len(row) if len(row) < width else len(cells.trimmed(row))
            raise text.error(
                f"{row[0][:60]!r} has {n_cells:,} cells, but the table has {width:,} columns. "
                "The file is cut short, a separator is missing or extra, or a cell spans lines.",
                number,
            )
        if not row[columns.labels[0]]:
            raise text.error("the row has no gene id. Give it one, or remove it.", number)
        rows.append(row)
        numbers.append(number)
    found = [row[column] for row in rows for column in value_columns]

    def refuse(cell: str, problem: str) -> Exception:
        row, column = divmod(found.index(cell), len(value_columns))
        name = columns.names[value_columns[column]]
        return text.error(f"{cell[:60]!r} in column {name!r} {problem}", numbers[row])

    distinct, decimal = dict.fromkeys(found), columns.decimal.strip("?")
    try:
        if not decimal and (decimal := cells.find_decimal(distinct, columns.delimiter)):
            columns.decimal = decimal
    except cells.AmbiguousNumberError as error:
        raise refuse(str(error), cells.AMBIGUOUS) from None
    decimal = decimal or "."
    value_of = {cell: cells.to_number(cell, decimal) for cell in distinct}
    for cell, value in value_of.items():
        if value is None:
            raise refuse(cell, _why_no_number(cell, decimal))
    values = np.array([value_of[cell] for cell in found], float)
    labels = [[row[column] for row in rows] for column in columns.labels]
    return Rows(labels, values.reshape(len(rows), len(value_columns)))


def _why_no_number(cell: str, decimal: str) -> str:
    if cells.is_number(cell):
        return f"is not a number with the decimal mark {decimal!r}, which the others have."
    return (
        "is not a number. Correct it, or write NA. Remove a second header or a row of units, "
        "and name a column that is not a sample in annotation=."
    )
