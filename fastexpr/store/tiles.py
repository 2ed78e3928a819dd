"""A matrix as Zarr chunks, coded in the calling thread.

Zarr's own reader passes every chunk through one event loop, which would serialise the threads,
and it reads a missing chunk as zeros.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import google_crc32c
import numpy as np
from numcodecs import Blosc
from numpy.typing import NDArray

from fastexpr.engine.matrix import ALL, GENES, SAMPLES, Axis, Matrix, Positions, regular_edges
from fastexpr.engine.scheduler import run
from fastexpr.store.location import ROOT_KEY, Location, StoreError

COMPRESSION_LEVEL = 5

_COMPRESSED = Blosc("lz4", COMPRESSION_LEVEL, Blosc.SHUFFLE)
_VERBATIM = Blosc("lz4", 0, Blosc.NOSHUFFLE)
_WINDOW_CELLS = 2**22
_PROBE_CELLS = 4096
_WORTHWHILE_RATIO = 0.7
# The CRC-32C of any bytes followed by their own CRC-32C.
_INTACT = 0x48674BC7


@dataclass
class Tiles(Matrix):
    """One array of a store: a ``Matrix`` to read, and a ``Target`` while it is being written."""

    location: Location
    name: str
    shape: tuple[int, int]
    dtype: np.dtype[Any]
    tile: tuple[int, int]
    #: The store's root metadata when it was opened, which no other store shares.
    stamp: bytes | None = None
    on_disk = True

    def edges(self, axis: Axis) -> NDArray[np.intp]:
        return regular_edges(self.shape[axis], self.tile[axis])

    def read(self, genes: Positions = ALL, samples: Positions = ALL) -> NDArray[Any]:
        n_rows, row_parts = _by_tile(genes, self.shape[0], self.tile[0])
        n_columns, column_parts = _by_tile(samples, self.shape[1], self.tile[1])
        values, tile = np.empty((n_rows, n_columns), self.dtype), np.empty(self.tile, self.dtype)
        keys = [self._key(row[0], column[0]) for row in row_parts for column in column_parts]
        try:
            fetched = zip(keys, self.location.get_all(keys), strict=True)
            for _, rows, rows_out in row_parts:
                for _, columns, columns_out in column_parts:
                    self._decode(*next(fetched), tile)
                    part = tile[rows]
                    part = part[:, columns] if isinstance(columns, slice) else part.take(columns, 1)
                    if isinstance(rows_out, slice) or isinstance(columns_out, slice):
                        values[rows_out, columns_out] = part
                    else:
                        values[np.ix_(rows_out, columns_out)] = part
        finally:
            if self.stamp is not None and self.location.get(ROOT_KEY) != self.stamp:
                raise StoreError(
                    f"{self.location} was replaced or removed after it was opened, or is not "
                    "shared with the machine that reads it. Read it again."
                )
        return values

    @contextmanager
    def strip(self, axis: Axis, span: slice) -> Iterator[NDArray[Any]]:
        whole_tiles = span.stop == self.shape[axis] or span.stop % self.tile[axis] == 0
        if span.start % self.tile[axis] or not whole_tiles:
            raise ValueError(f"A strip must be cut at the edges of tiles, unlike {span}.")
        strip = np.empty((span.stop - span.start, self.shape[1 - axis]), self.dtype)
        yield strip
        values = strip if axis == GENES else strip.T
        top, left = (span.start, 0) if axis == GENES else (0, span.start)
        self._save_all(values, top, left)

    def copy_from(self, matrix: Matrix, axis: Axis) -> None:
        """Write a matrix a few tiles at a time: unlike strips, those do not grow with it.

        ``matrix`` must be cheap to read in parts of a strip along ``axis``.
        """
        sides = list(self.tile)
        sides[1 - axis] *= max(1, _WINDOW_CELLS // (sides[0] * sides[1]))

        def write(top: int, left: int) -> None:
            window = matrix.read(slice(top, top + sides[0]), slice(left, left + sides[1]))
            self._save_all(window, top, left)

        corners = product(range(0, self.shape[0], sides[0]), range(0, self.shape[1], sides[1]))
        tasks = [partial(write, *corner) for corner in corners]
        run(tasks, lambda _: None, label="Writing", writes=True)

    def keys(self) -> list[str]:
        """The names of all the tiles."""
        rows, columns = (range(len(self.edges(axis)) - 1) for axis in (GENES, SAMPLES))
        return [self._key(row, column) for row in rows for column in columns]

    def _save_all(self, values: NDArray[Any], top: int, left: int) -> None:
        self.location.put_all(self._encode_all(values, top, left))

    def _encode_all(
        self, values: NDArray[Any], top: int, left: int
    ) -> Iterator[tuple[str, bytes, bytes]]:
        (height, width), tile = self.tile, np.empty(self.tile, self.dtype)
        for row in range(0, values.shape[0], height):
            for column in range(0, values.shape[1], width):
                part = values[row : row + height, column : column + width]
                if part.shape != self.tile:
                    tile.fill(0)
                tile[: part.shape[0], : part.shape[1]] = part
                data = (_COMPRESSED if _compresses(tile) else _VERBATIM).encode(tile)
                checksum = google_crc32c.value(data).to_bytes(4, "little")
                yield self._key((top + row) // height, (left + column) // width), data, checksum

    def _key(self, row: int, column: int) -> str:
        # On disk the array is samples x genes, as AnnData requires.
        return f"{self.name}/c/{column}/{row}"

    def _decode(self, key: str, data: bytes | None, tile: NDArray[Any]) -> None:
        if data is None or len(data) <= 4 or google_crc32c.value(data) != _INTACT:
            raise damaged(self.location, key, data is None)
        # Blosc's header gives the decoded size, which differs in a chunk from another store.
        if int.from_bytes(data[4:8], "little") != tile.nbytes:
            raise damaged(self.location, key, missing=False)
        _COMPRESSED.decode(memoryview(data)[:-4], tile)


def damaged(location: Location, key: str, missing: bool) -> StoreError:
    """The error for a part of a store that is absent or fails its checksum."""
    if missing and not location.is_taken():
        return StoreError(f"{location} is gone, or is not shared with the machine that reads it.")
    return StoreError(
        f"The store {location} is damaged: {key} {'is missing' if missing else 'has changed'}. "
        "Restore it from a copy, or make it again from its source."
    )


def _compresses(tile: NDArray[Any]) -> bool:
    """Whether packing pays. The digits of most floats are noise, and only cost time to unpack."""
    if tile.dtype.kind != "f":
        return True
    probe = tile.ravel()[:: max(1, tile.size // _PROBE_CELLS)].copy()
    return len(_COMPRESSED.encode(probe)) < _WORTHWHILE_RATIO * probe.nbytes


def _by_tile(
    wanted: Positions, length: int, side: int
) -> tuple[int, list[tuple[int, Positions, Positions]]]:
    """How many positions are wanted and, per tile: its number, which, and where they go."""
    parts: list[tuple[int, Positions, Positions]] = []
    if isinstance(wanted, slice):
        start, stop, step = wanted.indices(length)
        if step == 1 and start < stop:
            for edge in range(start - start % side, stop, side):
                low, high = max(start, edge), min(stop, edge + side)
                within, placed = slice(low - edge, high - edge), slice(low - start, high - start)
                parts.append((edge // side, within, placed))
            return stop - start, parts
    numbers, offsets = np.divmod(np.arange(length)[wanted], side)
    order = np.argsort(numbers, kind="stable")
    for group in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1):
        if len(group):
            together = group[-1] - group[0] == len(group) - 1
            places = slice(group[0], group[-1] + 1) if together else group
            parts.append((int(numbers[group[0]]), offsets[group], places))
    return len(numbers), parts
