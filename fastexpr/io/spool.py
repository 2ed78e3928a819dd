"""Collects a matrix whose size and type are known only once all of it has been read."""

import tempfile
import threading
import weakref
from itertools import pairwise
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastexpr.engine import map_items
from fastexpr.engine.matrix import ALL, GENES, Axis, Matrix, Positions

# On disk, a block is cut into runs of columns, so that some can be read without the rest.
_MOST_PIECES, _PIECE_CELLS = 16, 2**14


class _Part(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    #: The values themselves, or the range of columns, offset and size of each piece in the file.
    place: Any


class Spool(Matrix):
    """Blocks of genes or of samples, kept in memory or, given a folder, in a nameless file.

    The type is the widest of the blocks' types. A block that is shorter than the others, because
    later samples brought new genes, is filled up with NaN.
    """

    def __init__(self, axis: Axis, folder: Path | None) -> None:
        self.axis = axis
        self._parts: dict[int, _Part] = {}
        self._lock = threading.Lock()
        self._file = None
        if folder is not None:
            from numcodecs import Blosc

            self._codec = Blosc("lz4", 1, Blosc.SHUFFLE)
            self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
            weakref.finalize(self, self._file.close)

    def add(self, block: NDArray[Any], position: int | None = None) -> None:
        """Keep a block that has the spool's axis first. Threads must give its position."""
        if not len(block):
            return
        place: Any = block
        if self._file is not None:
            width = block.shape[1]
            n_pieces = max(1, min(block.size // _PIECE_CELLS, _MOST_PIECES, width))
            cuts = pairwise(width * piece // n_pieces for piece in range(n_pieces + 1))
            place = [(a, b, *self._save(self._file, block[:, a:b])) for a, b in cuts]
        key = len(self._parts) if position is None else position
        self._parts[key] = _Part(block.shape, block.dtype, place)

    def finish(self) -> "Spool":
        """Fix the shape and type, after which the spool can be read."""
        self._parts = dict(enumerate(part for _, part in sorted(self._parts.items())))
        shapes = [part.shape for part in self._parts.values()]
        self._edges = np.cumsum([0, *(shape[0] for shape in shapes)])
        widths = {shape[1] for shape in shapes}
        dtypes = {part.dtype for part in self._parts.values()}
        self.dtype = np.result_type(*dtypes) if len(widths) == 1 else np.dtype(float)
        self._shape = int(self._edges[-1]), max(widths, default=0)
        self._orient(self.axis)
        return self

    def transpose(self) -> None:
        """Exchange genes and samples."""
        self._orient(1 if self.axis == GENES else 0)

    def read(self, genes: Positions = ALL, samples: Positions = ALL) -> NDArray[Any]:
        along, across = (genes, samples) if self.axis == GENES else (samples, genes)
        rows = np.arange(self._shape[0])[along]
        columns = np.arange(self._shape[1])[across]
        values = np.empty((len(rows), len(columns)), self.dtype)
        low, high = (int(columns.min()), int(columns.max()) + 1) if len(columns) else (0, 0)
        chosen = ALL if isinstance(across, slice) and across.step is None else columns - low
        owners = np.searchsorted(self._edges, rows, "right") - 1
        for owner in np.unique(owners).tolist():
            wanted = np.flatnonzero(owners == owner)
            block = self._block(owner, low, high)[:, chosen]
            whole = isinstance(along, slice) and along.step is None and len(wanted) == len(block)
            values[wanted] = block if whole else block[rows[wanted] - self._edges[owner]]
        return values if self.axis == GENES else values.T

    def drain(self) -> NDArray[Any]:
        """The whole matrix. Each block is let go once copied, so it is never held twice."""
        values = np.empty(self._shape, self.dtype)

        def move(position: int) -> None:
            rows = slice(self._edges[position], self._edges[position + 1])
            values[rows] = self._block(position, 0, self._shape[1])
            del self._parts[position]

        map_items(move, list(self._parts))
        return values if self.axis == GENES else values.T

    def _orient(self, axis: Axis) -> None:
        self.axis = axis
        self.shape = self._shape if axis == GENES else (self._shape[1], self._shape[0])

    def _save(self, file: IO[bytes], piece: NDArray[Any]) -> tuple[int, int]:
        data = memoryview(self._codec.encode(np.ascontiguousarray(piece)))
        with self._lock:
            place = file.seek(0, 2), len(data)
            while data:
                data = data[file.write(data) :]
        return place

    def _block(self, position: int, low: int, high: int) -> NDArray[Any]:
        """The columns from ``low`` to ``high`` of a block."""
        (n_rows, width), dtype, place = self._parts[position]
        if self._file is None:
            pieces = [place[:, low:high]]
        else:
            pieces = [np.empty((n_rows, 0), dtype)]
            for start, stop, offset, size in place:
                if start < high and low < stop:
                    with self._lock:
                        self._file.seek(offset)
                        data = self._file.read(size)
                    piece = np.frombuffer(self._codec.decode(data), dtype).reshape(n_rows, -1)
                    pieces.append(piece[:, max(low - start, 0) : high - start])
        if high > width:
            pieces.append(np.full((n_rows, high - max(low, width)), np.nan))
        return pieces[0] if len(pieces) == 1 else np.hstack(pieces)
