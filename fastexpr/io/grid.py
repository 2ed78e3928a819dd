"""The cells of some rows as places in one run of bytes, so that a whole column is read at once."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastexpr.io import cells

Places: TypeAlias = NDArray[np.intp]
Coded: TypeAlias = tuple[NDArray[np.integer[Any]], list[str]]

_NEWLINE, _QUOTE, _SPACE, _APOSTROPHE = b"\n\" '"
_BLANKS = {*filter(str.isspace, map(chr, range(128)))} - {"\n"}
_WIDE_BLANK = re.compile(r"[^\S\x00-\x7f]")
# An empty cell, and what the kernel that numbers words may read past it.
_TAIL = bytes(9)


@dataclass(frozen=True)
class Grid:
    """Rows of any lengths. A cell that a row lacks is empty."""

    #: UTF-8, with a zero byte after each cell.
    data: NDArray[np.uint8]
    #: By cell.
    starts: Places
    lengths: Places
    #: By row: its first cell, how many it has, and the line on which it stands.
    firsts: Places
    widths: Places
    numbers: Places

    @classmethod
    def cut(cls, content: str, delimiter: str, first_line: int) -> "Grid":
        """Whole lines, cut at every delimiter, which is ASCII. Quotes and padding stay."""
        data = np.frombuffer(bytearray(content, "utf-8") + _TAIL, np.uint8)
        stops = np.flatnonzero((data == ord(delimiter)) | (data == _NEWLINE))
        bounds = np.append(0, np.flatnonzero(data.take(stops) == _NEWLINE) + 1)
        data[stops] = 0
        starts = np.zeros_like(stops)
        np.add(stops[:-1], 1, out=starts[1:])
        stops -= starts
        numbers = np.arange(first_line, first_line + len(bounds) - 1)
        return cls(data, starts, stops, bounds[:-1], np.diff(bounds), numbers)

    @classmethod
    def split(cls, content: str, delimiter: str, first_line: int) -> "Grid | None":
        """``cells.split`` for each line, or None if padding or quotes need a closer look."""
        wide = not content.isascii() and _WIDE_BLANK.search(content)
        if wide or delimiter == cells.SPACES or not delimiter.isascii():
            return None
        grid = cls.cut(content, delimiter, first_line)
        data, starts, lengths = grid.data, grid.starts, grid.lengths
        if '"' in content:
            quoted = np.flatnonzero((data[starts] == _QUOTE) & (lengths > 1))
            closing = starts[quoted] + lengths[quoted] - 1
            simple = 2 * len(quoted) == np.count_nonzero(data == _QUOTE)
            if not (simple and (data[closing] == _QUOTE).all()):
                return None
            data[closing] = 0
            starts[quoted] += 1
            lengths[quoted] -= 2
        if any(blank in content for blank in _BLANKS - {delimiter}):
            for ends in (data.take(starts), data.take(starts + lengths - 1)):
                if ((ends > 0) & (ends <= _SPACE)).any():
                    return None
        return grid

    @classmethod
    def of_lines(cls, content: str, delimiter: str, first_line: int) -> "Grid":
        """``cells.split`` for each of some whole lines."""
        grid = cls.split(content, delimiter, first_line)
        return cls.by_line(content, delimiter, first_line) if grid is None else grid

    @classmethod
    def by_line(cls, content: str, delimiter: str, first_line: int) -> "Grid":
        """``of_lines``, by the closer look."""
        rows = [cells.split(line, delimiter) for line in content.split("\n")[:-1]]
        return cls.of_rows(rows, range(first_line, first_line + len(rows)))

    @classmethod
    def of_rows(cls, rows: Sequence[Sequence[str]], numbers: Sequence[int]) -> "Grid":
        """Rows that each have a cell."""
        joined = cells.packed(list(chain.from_iterable(rows)))
        data = np.frombuffer(bytearray(joined + _TAIL), np.uint8)
        stops = np.flatnonzero(data[: len(joined)] == 0)
        starts = np.append(0, stops + 1)[:-1]
        widths = np.fromiter(map(len, rows), np.intp)
        firsts = np.cumsum(widths) - widths
        return cls(data, starts, stops - starts, firsts, widths, np.array(numbers, np.intp))

    def __len__(self) -> int:
        return len(self.firsts)

    def row(self, at: int) -> list[str]:
        own = slice(self.firsts[at], self.firsts[at] + self.widths[at])
        places = zip(self.starts[own].tolist(), self.lengths[own].tolist(), strict=True)
        data = self.data.data
        return [str(data[start : start + length], "utf-8") for start, length in places]

    def take(self, rows: slice | NDArray[Any]) -> "Grid":
        """Some of the rows."""
        if isinstance(rows, np.ndarray) and rows.dtype == bool and rows.all():
            return self
        firsts, widths, numbers = self.firsts[rows], self.widths[rows], self.numbers[rows]
        return Grid(self.data, self.starts, self.lengths, firsts, widths, numbers)

    def trimmed(self) -> "Grid":
        """Without the empty cells at the end of each row."""
        if self.widths.all() and self.lengths.take(self.firsts + self.widths - 1).all():
            return self
        filled = np.append(-1, np.flatnonzero(self.lengths))
        lasts = filled[np.searchsorted(filled, self.firsts + self.widths) - 1]
        return replace(self, widths=np.maximum(lasts + 1 - self.firsts, 0))

    def restored(self) -> "Grid":
        """``cells.restored`` for each cell."""
        if not len(marked := np.flatnonzero(self.data.take(self.starts) == _APOSTROPHE)):
            return self
        found = cells.unpacked(self._packed(self.starts[marked], self.lengths[marked]))
        dropped = np.zeros_like(self.starts)
        dropped[marked] = self.lengths[marked] - [len(c.encode()) for c in cells.restored(found)]
        return replace(self, starts=self.starts + dropped, lengths=self.lengths - dropped)

    def opens_with(self, *prefixes: str) -> NDArray[np.bool_]:
        """Whether each row starts with one of these, of up to eight ASCII characters."""
        starts, found = self.starts.take(self.firsts), np.zeros(len(self), bool)
        initials = self.data.take(starts)
        for prefix in map(str.encode, prefixes):
            rows = np.flatnonzero(initials == prefix[0])
            for offset, byte in enumerate(prefix[1:], 1):
                rows = rows[self.data[starts[rows] + offset] == byte]
            found[rows] = True
        return found

    def filled(self) -> NDArray[np.bool_]:
        """Whether each row is no filler, in the sense of ``cells.is_filler``."""
        return self.trimmed().widths > self.opens_with(*cells.REMARKS)

    def places(self, column: int) -> tuple[Places, Places]:
        """The starts and lengths of a column's cells."""
        own = self.firsts + column
        starts, lengths = self.starts.take(own, mode="clip"), self.lengths.take(own, mode="clip")
        if (lacking := self.widths <= column).any():
            starts[lacking], lengths[lacking] = len(self.data) - len(_TAIL), 0
        return starts, lengths

    def packed(self, column: int) -> bytes:
        """A column as ``cells.packed`` gives it."""
        return self._packed(*self.places(column))

    def column(self, column: int) -> list[str]:
        return cells.unpacked(self.packed(column))

    def coded(self, starts: Places) -> Coded:
        """A code for each of the cells that start here, and the distinct ones as they appear."""
        return _coded(self.data, len(starts), starts)

    def _packed(self, starts: Places, lengths: Places) -> bytes:
        return self.data.take(runs(starts, lengths + 1)).tobytes()


def coded(column: bytearray) -> Coded:
    """A code for each cell of a packed column, which is used up, and the distinct cells."""
    column += _TAIL
    data = np.frombuffer(column, np.uint8)
    return _coded(data, len(data) - int(np.count_nonzero(data)) - len(_TAIL))


def _coded(data: Any, n_cells: int, starts: Any = None) -> Coded:
    from fastexpr_kernels.set_members import number_words

    codes, distinct = number_words(data, n_cells, starts)
    return codes, cells.unpacked(distinct.tobytes())


def runs(starts: Places, lengths: Places) -> Places:
    """The ranges with these starts and lengths, end to end."""
    found = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
    found += np.arange(len(found))
    return found
