"""The leading eigenvectors of X'X, for a matrix X that is only ever seen in blocks of rows.

Where X'X fits in the budget, a single-precision copy of it gives vectors that one exact pass
corrects; very steep spectra need a double-precision one. Elsewhere, block Lanczos iteration takes
one pass per step. Either way the answer is accepted on its exact residuals, so flat spectra are as
accurate as any.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastexpr import engine
from fastexpr.engine import Axis, Matrix, plan
from fastexpr.engine.scheduler import stop_if_cancelled
from fastexpr.errors import InputError
from fastexpr.normalize import symmetric
from fastexpr_kernels.jit import Floats
from fastexpr_kernels.layout import as_block

#: The angle by which an accepted vector may miss the true one.
TOLERANCE = 1e-8
_MOST_CORRECTIONS, _CORRECTION_TOLERANCE, _LOADING_SLACK = 3, 1e-3, 5000
_ROUNDING = 1e-14
_SPARE_VECTORS = 8
_DOUBLE_PRECISION_SIDE = 128
_PANEL_ROWS, _MOST_BLOCKS = 512, 16
_MOST_STEPS, _MOST_GRADIENTS = 1000, 100


@dataclass(frozen=True)
class Rows:
    """X: the rows (or columns) of a matrix, as ``prepare(span, block)`` leaves them.

    ``prepare`` changes the block in place, and may return something about each row.
    """

    matrix: Matrix
    axis: Axis
    prepare: Callable[[slice, Floats], Any]

    @property
    def width(self) -> int:
        return self.matrix.shape[1 - self.axis]

    def times(self, vectors: Floats) -> tuple[Floats, Any]:
        """XV, and what ``prepare`` returned."""
        work = partial(_block_times, self.prepare, np.ascontiguousarray(vectors))
        return engine.walk(self.axis, work, self.matrix, label="Components", min_rows=32)

    def products(self, vectors: Floats) -> tuple[Floats, Floats, Any]:
        """X'XV, XV, and what ``prepare`` returned."""
        work = partial(_block_products, self.prepare, vectors)
        rows = 4 * vectors.shape[1]  # Each block gives a result of the size of V.
        return engine.walk(self.axis, work, self.matrix, label="Components", min_rows=rows)


class Eigenvectors(NamedTuple):
    #: (width, components), largest eigenvalue first.
    vectors: Floats
    #: X times them, (rows, components).
    projections: Floats
    #: What ``prepare`` returned, for all rows.
    details: Any


class _Ritz(NamedTuple):
    """The best approximations to eigenvectors within a subspace."""

    values: Floats
    rotation: Floats
    vectors: Floats
    residuals: Floats

    @classmethod
    def of(cls, basis: Floats, images: Floats, projected: Floats, size: int) -> "_Ritz":
        """``projected`` is the lower triangle of ``basis.T @ images``."""
        values, rotation = np.linalg.eigh(projected)
        values, rotation = values[::-1][:size], np.ascontiguousarray(rotation[:, ::-1])
        vectors = basis @ rotation[:, :size]
        return cls(values, rotation, vectors, images @ rotation[:, :size] - vectors * values)

    def converged(self, wanted: int, tolerance: float) -> bool:
        allowed = tolerance * (self.values - self.values[-1]) + _ROUNDING * self.values[0]
        return bool((np.linalg.norm(self.residuals, axis=0) <= allowed)[:wanted].all())


def leading_eigenvectors(rows: Rows, wanted: int, tolerance: float = TOLERANCE) -> Eigenvectors:
    """The first ``wanted`` eigenvectors of X'X."""
    size, settings = min(wanted + _SPARE_VECTORS, rows.width), engine.current_settings()
    start = _random_vectors(rows.width, min(size + 2 * _SPARE_VECTORS, rows.width))
    for dtype in map(np.dtype, "d" if rows.width <= _DOUBLE_PRECISION_SIDE else "fd"):
        if dtype.itemsize * rows.width**2 * settings.threads > settings.memory // 2:
            break
        found, start = _from_gram(rows, _gram(rows, dtype), size, wanted, tolerance)
        if found is not None:
            return found
    vectors = _lanczos(rows, start, wanted, tolerance)[:, :wanted]
    return Eigenvectors(vectors, *rows.times(vectors))


def _from_gram(
    rows: Rows, gram: NDArray[Any], size: int, wanted: int, tolerance: float
) -> tuple[Eigenvectors | None, Floats]:
    """The answer, if exact passes can correct the vectors of a rounded X'X, and the best so far."""
    if not gram.trace(dtype=np.float64) < np.finfo(gram.dtype).max:
        raise InputError("The values are too large for principal components: take logarithms.")
    basis = symmetric.largest_eigenvectors(gram, size)
    for _ in range(_MOST_CORRECTIONS):
        basis = np.linalg.qr(basis)[0]
        images, projections, details = rows.products(basis)
        ritz = _Ritz.of(basis, images, basis.T @ images, size)
        basis, projections = ritz.vectors, projections @ ritz.rotation[:, :wanted]
        if not ritz.converged(wanted, tolerance):
            if (corrected := _correction(gram, ritz, wanted)) is None:
                break
            step, left = corrected
            basis[:, :wanted] += step
            if not left <= tolerance:
                continue
            # The projections miss this step. Loadings can afford that, but scores cannot.
            slack = _LOADING_SLACK if rows.axis == engine.GENES else 1
            if np.linalg.norm(step, axis=0).max() > slack * tolerance:
                projections = rows.times(basis[:, :wanted])[0]
        return Eigenvectors(basis[:, :wanted], projections, details), basis
    return None, basis


def _block_times(
    prepare: Callable[[slice, Floats], Any], vectors: Floats, span: slice, block: Floats
) -> tuple[Floats, Any]:
    details = prepare(span, block)
    return block @ vectors, details


def _block_products(
    prepare: Callable[[slice, Floats], Any], vectors: Floats, span: slice, block: Floats
) -> tuple[engine.Total, Floats, Any]:
    projections, details = _block_times(prepare, vectors, span, block)
    return engine.Total(block.T @ projections), projections, details


def _random_vectors(length: int, size: int) -> Floats:
    return np.random.default_rng(0).standard_normal((length, size))


def _lanczos(rows: Rows, start: Floats, wanted: int, tolerance: float) -> Floats:
    """Block Lanczos iteration, which restarts from its best vectors when its space is full."""
    length, size = start.shape
    affordable = engine.current_settings().memory // 4 // (16 * length * size)
    room = min(size * max(3, min(affordable, _MOST_BLOCKS)), length)
    basis, images = np.empty((2, room, length)).transpose(0, 2, 1)
    block, used, projected = np.linalg.qr(start)[0], 0, np.zeros((room, room))
    for _ in range(_MOST_STEPS):
        new, used = slice(used, used + block.shape[1]), used + block.shape[1]
        basis[:, new], images[:, new] = block, rows.products(block)[0]
        projected[new, :used] = images[:, new].T @ basis[:, :used]
        ritz = _Ritz.of(basis[:, :used], images[:, :used], projected[:used, :used], size)
        if used == length or ritz.converged(wanted, tolerance):
            return ritz.vectors
        if used == room:
            kept = ritz.rotation[:, : room // size // 2 * size or size]
            for columns in (basis, images):
                columns[:, : kept.shape[1]] = columns @ kept
            used = kept.shape[1]
            projected[:used, :used] = basis[:, :used].T @ images[:, :used]
        block = ritz.residuals[:, : room - used]
        for _ in range(2):  # Once is not enough where a residual is only rounding error.
            block = np.linalg.qr(block - basis[:, :used] @ (basis[:, :used].T @ block))[0]
    raise InputError(
        "The components did not converge, because too many explain nearly the same variance. "
        "Ask for fewer, or allow more memory with fx.configure(memory=...)."
    )


def _gram(rows: Rows, dtype: np.dtype[Any]) -> NDArray[Any]:
    """The lower triangle of X'X. Each thread adds to a single copy, so that memory is bounded."""
    matrix, axis, threads = rows.matrix, rows.axis, engine.parallelism(rows.matrix)
    # A cluster may have more threads than there is room for their copies here.
    room = engine.current_settings().memory // 2 // (dtype.itemsize * rows.width**2)
    threads = max(1, min(threads, room))
    step = plan.block_rows(rows.width, plan.BLOCK_CELLS // 4, 8)
    strips = plan.plan_strips(matrix.shape[axis], rows.width, step, matrix.edges(axis), None)
    shares = [strips[thread::threads] for thread in range(min(threads, len(strips)))]
    add_up = partial(_add_up, rows, dtype, step)
    import_module("scipy.linalg")  # Its BLAS can only be limited once it is loaded.
    with engine.single_threaded_blas():
        gram, *others = engine.map_items(add_up, shares, label="Covariances", reads=matrix)
    for other in others:
        gram += other
    return gram


def _add_up(rows: Rows, dtype: np.dtype[Any], step: int, strips: list[slice]) -> NDArray[Any]:
    gram = np.zeros((rows.width, rows.width), dtype, order="F")
    panel = np.empty((max(step, _PANEL_ROWS), rows.width), dtype)
    for span in strips:
        strip = rows.matrix.read(span) if rows.axis == 0 else rows.matrix.read(samples=span).T
        for filled in plan.split(span, len(panel)):
            stop_if_cancelled()
            for part in plan.split(filled, step):
                block = as_block(strip[part.start - span.start : part.stop - span.start])
                rows.prepare(part, block)
                panel[part.start - filled.start : part.stop - filled.start] = block
            symmetric.add_products(gram, panel[: filled.stop - filled.start])
    return gram


def _correction(gram: NDArray[Any], ritz: _Ritz, wanted: int) -> tuple[Floats, float] | None:
    """A Newton step for each vector, by conjugate gradients, and the largest error left after it.

    None if the matrix is too coarse to tell the vectors from those that follow.
    """
    values, residuals = ritz.values[:wanted], ritz.residuals[:, :wanted]
    gaps, sizes = values - ritz.values[-1], np.linalg.norm(ritz.residuals, axis=0)
    # The residuals from each vector on measure how wrong the matrix is where its step lies.
    errors = np.maximum.accumulate(sizes[::-1])[::-1][:wanted]
    if not (gaps > 10 * errors).all():
        return None
    sizes = np.maximum(sizes, np.finfo(float).tiny)
    step, rest = np.zeros_like(residuals), residuals / sizes[:wanted]
    direction, squares = rest.copy(), np.einsum("ij,ij->j", rest, rest)
    for _ in range(_MOST_GRADIENTS):
        # A finished vector must stop, or it would go on to amplify rounding errors.
        if not len(open_ := np.flatnonzero(squares > _CORRECTION_TOLERANCE**2)):
            break
        moves, previous = direction[:, open_], squares[open_]
        image = moves * values[open_] - symmetric.times(gram, moves)
        image -= ritz.vectors @ (ritz.vectors.T @ image)
        lengths = previous / np.einsum("ij,ij->j", moves, image)
        step[:, open_] += lengths * moves
        rest[:, open_] -= lengths * image
        squares = np.einsum("ij,ij->j", rest, rest)
        direction[:, open_] = rest[:, open_] + squares[open_] / previous * moves
    step *= sizes[:wanted]
    return step, (np.linalg.norm(step, axis=0) * (errors / gaps + np.sqrt(squares))).max()
