"""CEL version 3, the text format of MAS."""

import re

import numpy as np
from numpy.typing import NDArray

from fastexpr.io.affymetrix.cursor import MOST_CELLS, Cursor
from fastexpr.io.affymetrix.scan import Cel, CelHeader, from_scanner_line, shape_of, tags_of
from fastexpr_kernels.delimited import parse_decimals

MAGIC = b"[CEL]"
#: The section that ends a whole file.
LAST_SECTION = b"[MODIFIED]"
_HEADER_BYTES = 2**16
_MOST_BYTES_PER_CELL = 96
_SECTION = rb"\[%s\]\s+NumberCells=[ \t]*(\d{1,10})\s+CellHeader=[^\n]*\n"


def read_header(cursor: Cursor) -> CelHeader:
    """The start of the file."""
    head, found, _ = cursor.peek(_HEADER_BYTES).partition(b"[INTENSITY]")
    if not found:
        raise cursor.damaged("it has no [INTENSITY] section")
    tags = tags_of(cursor.take(len(head), "the header"))
    return from_scanner_line(tags.get("DatHeader", ""), shape_of(tags, cursor))


def read(cursor: Cursor) -> Cel:
    """The whole file."""
    header = read_header(cursor)
    rows, columns = header.shape
    text = cursor.rest(_HEADER_BYTES + _MOST_BYTES_PER_CELL * rows * columns)
    cells, end = _section(cursor, text, "INTENSITY", 5, 0)
    if len(cells) != rows * columns:
        raise cursor.damaged(f"it lists {len(cells):,} cells for a chip of {columns} x {rows}")
    if not _in_reading_order(cells, header.shape):
        cells = cells[np.lexsort((cells[:, 0], cells[:, 1]))]
        if not _in_reading_order(cells, header.shape):
            raise cursor.damaged("it does not list every cell exactly once")
    masked, end = _section(cursor, text, "MASKS", 2, end)
    outliers, _ = _section(cursor, text, "OUTLIERS", 2, end)
    intensity, deviation, pixels = (cells[:, i].reshape(rows, columns) for i in (2, 3, 4))
    return Cel(header, intensity.copy(), deviation, pixels, _whole(masked), _whole(outliers))


def _whole(places: NDArray[np.float64]) -> NDArray[np.int64]:
    """Positions as integers. Nonsense becomes a position outside any chip."""
    return np.where(abs(places) < MOST_CELLS, places, -1).astype(np.int64)


def _in_reading_order(cells: NDArray[np.float64], shape: tuple[int, int]) -> bool:
    x, y = cells[:, 0].reshape(shape), cells[:, 1].reshape(shape)
    return bool((x == np.arange(shape[1])).all() and (y == np.arange(shape[0])[:, None]).all())


def _section(
    cursor: Cursor, text: bytes, name: str, n_columns: int, start: int
) -> tuple[NDArray[np.float64], int]:
    """A section's numbers, and where it ends."""
    found = re.compile(_SECTION % name.encode()).search(text, start)
    if not found:
        raise cursor.damaged(f"its [{name}] section is missing")
    n_rows, start = int(found[1]), found.end()
    if (end := text.find(b"[", start)) < 0:
        text, end = text + b"\n[", len(text) + 1
    if 2 * n_columns * n_rows <= end - start:
        values = np.empty((n_rows, n_columns))
        if parse_decimals(np.frombuffer(text, np.uint8)[start : end + 1], values):
            return values, end
    lines = [line for line in text[start:end].splitlines() if line.strip()]
    if len(lines) != n_rows:
        raise cursor.damaged(f"[{name}] has {len(lines):,} lines where it promises {n_rows:,}")
    try:
        values = np.loadtxt(lines, comments=None, ndmin=2)
    except ValueError as error:
        raise cursor.damaged(f"in [{name}], {str(error)[:200].rstrip('.')}") from error
    if values.shape != (n_rows, n_columns):
        raise cursor.damaged(f"[{name}] does not have {n_columns} numbers on each line")
    return values, end
