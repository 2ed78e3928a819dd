"""The leading eigenvectors of X'X, for a matrix X that is only ever seen in blocks of rows.

Where X'X fits in the budget, a single-precision copy of it gives vectors that one exact pass
corrects; very steep spectra need a double-precision one. Elsewhere, block Lanczos iteration takes
one pass per step, in single precision too. Either way the answer is accepted on its exact
residuals, so flat spectra are as accurate as any.
"""

from collections.abc import Callable, Iterator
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
_MOST_CORRECTIONS, _CORRECTION_TOLERANCE, _LOADING_SLACK = 3, 1e-3, 500
# The error of a product, as a share of the largest eigenvalue.
_ROUNDING, _SINGLE_ROUNDING = 1e-14, 3e-6
_SINGLE_RANGE = 1e-20, 1e30
# Multiplying by this many vectors in single precision takes about as long as reading a store.
_SPARE_VECTORS, _WIDE_BLOCK = 8, 80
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
        found = engine.walk(self.axis, work, self.matrix, label="Components", min_rows=rows)
        return found[0].T, found[1], found[2]

    def exact_products(self, vectors: Floats) -> Floats:
        return self.products(vectors)[0]

    def rough_products(self, vectors: Floats) -> Floats:
        """X'XV in single precision."""
        work = partial(_panel_products, vectors.astype(np.float32))
        return _sum_over_panels(self, work, np.dtype(np.float32), 8 * vectors.size).T


@dataclass(frozen=True)
class _Panels:
    """Some strips of X in runs of rows, tall enough for BLAS, each prepared in small blocks."""

    rows: Rows
    strips: list[slice]
    dtype: np.dtype[Any]
    height: int
    step: int

    def __iter__(self) -> Iterator[NDArray[Any]]:
        matrix, panel = self.rows.matrix, np.empty((self.height, self.rows.width), self.dtype)
        for span in self.strips:
            strip = matrix.read(span) if self.rows.axis == 0 else matrix.read(samples=span).T
            for filled in plan.split(span, self.height):
                stop_if_cancelled()
                for part in plan.split(filled, self.step):
                    block = as_block(strip[part.start - span.start : part.stop - span.start])
                    self.rows.prepare(part, block)
                    panel[part.start - filled.start : part.stop - filled.start] = block
                yield panel[: filled.stop - filled.start]
            del strip  # Before the next is read.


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

    def misses(self, wanted: int) -> Floats:
        return np.linalg.norm(self.residuals[:, :wanted], axis=0)

    def allowed(self, wanted: int, tolerance: float) -> Floats:
        return tolerance * (self.values[:wanted] - self.values[-1]) + _ROUNDING * self.values[0]

    def allowed_noise(self, wanted: int, tolerance: float) -> Floats:
        """Unlike a residual, the error of a product also turns a vector towards its neighbours."""
        gaps = np.r_[np.inf, -np.diff(self.values), np.inf]
        return tolerance * np.minimum(gaps[:-1], gaps[1:])[:wanted] + _ROUNDING * self.values[0]

    def polished(self, wanted: int, allowed: Floats) -> tuple[Floats, Floats]:
        """The vectors and their misses after a step of power iteration, where that helps.

        The step needs no pass. It shrinks an error by the ratio of the eigenvalues that the space
        lacks to the vector's own, so it finishes components that stand well clear of the noise.
        """
        values, misses = self.values[:wanted], self.misses(wanted)
        lacking = 2 * (abs(self.values[-1]) + self.misses(len(self.values)).max())
        helps = (misses > allowed) & (values > lacking)
        steps = self.residuals[:, :wanted] / np.where(helps, values, np.inf)
        steps -= self.vectors @ (self.vectors.T @ steps)
        misses[helps] *= lacking / values[helps]
        return self.vectors[:, :wanted] + steps, misses


def leading_eigenvectors(rows: Rows, wanted: int, tolerance: float = TOLERANCE) -> Eigenvectors:
    """The first ``wanted`` eigenvectors of X'X."""
    import_module("scipy.linalg")  # Its BLAS can only be limited once it is loaded.
    with engine.single_threaded_blas():
        return _by_the_cheapest_route(rows, wanted, tolerance)


def _by_the_cheapest_route(rows: Rows, wanted: int, tolerance: float) -> Eigenvectors:
    size, settings = min(wanted + _SPARE_VECTORS, rows.width), engine.current_settings()
    wide = min(_WIDE_BLOCK, _affordable_vectors(rows.width) // 4)
    start = _random_vectors(rows.width, min(max(size + 2 * _SPARE_VECTORS, wide), rows.width))
    for dtype in map(np.dtype, "d" if rows.width <= _DOUBLE_PRECISION_SIDE else "fd"):
        if (gram_bytes := dtype.itemsize * rows.width**2) * settings.threads > settings.memory // 2:
            break
        gram = _sum_over_panels(rows, _gram, dtype, gram_bytes)
        found, start = _from_gram(rows, gram, size, wanted, tolerance)
        if found is not None:
            return found
        del gram
    for rough in True, False:
        found, start = _lanczos(rows, start, wanted, tolerance, rough)
        if found is not None:
            return found
    raise InputError(
        "The components did not converge, because too many explain nearly the same variance. "
        "Ask for fewer, or allow more memory with fx.configure(memory=...)."
    )


def _from_gram(
    rows: Rows, gram: NDArray[Any], size: int, wanted: int, tolerance: float
) -> tuple[Eigenvectors | None, Floats]:
    """The answer, if exact passes can correct the vectors of a rounded X'X, and the best so far."""
    if not gram.trace(dtype=np.float64) < np.finfo(gram.dtype).max:
        raise InputError("The values are too large for principal components: take logarithms.")
    basis = symmetric.largest_eigenvectors(gram, size)
    for _ in range(_MOST_CORRECTIONS):
        basis = _orthonormal(basis)
        images, projections, details = rows.products(basis)
        ritz = _Ritz.of(basis, images, basis.T @ images, size)
        basis, projections = ritz.vectors, projections @ ritz.rotation[:, :wanted]
        if (ritz.misses(wanted) > ritz.allowed(wanted, tolerance)).any():
            if (corrected := _correction(gram, ritz, wanted)) is None:
                break
            step, left = corrected
            basis[:, :wanted] += step
            if not left <= tolerance:
                continue
            if not _is_negligible(rows, step, tolerance):
                projections = rows.times(basis[:, :wanted])[0]
        return Eigenvectors(basis[:, :wanted], projections, details), basis
    return None, basis


def _is_negligible(rows: Rows, step: Floats, tolerance: float) -> bool:
    """Whether the projections may miss a last step. Loadings can afford more than scores."""
    slack = _LOADING_SLACK if rows.axis == engine.GENES else 1
    return bool(np.linalg.norm(step, axis=0).max() <= slack * tolerance)


def _block_times(
    prepare: Callable[[slice, Floats], Any], vectors: Floats, span: slice, block: Floats
) -> tuple[Floats, Any]:
    details = prepare(span, block)
    return block @ vectors, details


def _block_products(
    prepare: Callable[[slice, Floats], Any], vectors: Floats, span: slice, block: Floats
) -> tuple[engine.Total, Floats, Any]:
    projections, details = _block_times(prepare, vectors, span, block)
    return engine.Total(projections.T @ block), projections, details


def _random_vectors(length: int, size: int) -> Floats:
    return np.random.default_rng(0).standard_normal((length, size))


def _affordable_vectors(length: int) -> int:
    """How many vectors, each with its image, the iteration may keep."""
    return engine.current_settings().memory // 4 // (16 * length)


class _Space:
    """Orthonormal vectors, and X'X times each."""

    def __init__(self, length: int, size: int) -> None:
        blocks = max(3, min(_affordable_vectors(length) // size, _MOST_BLOCKS))
        self.size, self.room, self.used = size, min(size * blocks, length), 0
        self.basis, self.images = np.empty((2, self.room, length)).transpose(0, 2, 1)
        self.projected = np.zeros((self.room, self.room))

    def grow(self, directions: Floats, multiply: Callable[[Floats], Floats]) -> None:
        block, known = directions[:, : self.room - self.used], self.basis[:, : self.used]
        # Once is not enough where a direction is only rounding error.
        for _ in range(2 if self.used else 1):
            block = _orthonormal(block - known @ (known.T @ block))
        new = slice(self.used, self.used + block.shape[1])
        self.basis[:, new], self.images[:, new], self.used = block, multiply(block), new.stop
        self.projected[new, : self.used] = block.T @ self.images[:, : self.used]

    def best(self) -> _Ritz:
        used = slice(self.used)
        parts = self.basis[:, used], self.images[:, used], self.projected[used, used]
        return _Ritz.of(*parts, self.size)

    def restart(self, ritz: _Ritz, exact_images: Floats | None = None) -> None:
        """Keep the better half, with the images of the first vectors replaced if any are given."""
        kept = ritz.rotation[:, : self.room // self.size // 2 * self.size or self.size]
        for columns in (self.basis, self.images):
            columns[:, : kept.shape[1]] = columns[:, : self.used] @ kept
        if exact_images is not None:
            self.images[:, : exact_images.shape[1]] = exact_images
        self.used = used = kept.shape[1]
        self.projected[:used, :used] = self.basis[:, :used].T @ self.images[:, :used]


def _orthonormal(vectors: Floats) -> Floats:
    """The Q of a QR factorisation. For many rows, LAPACK's recursive one is much the quickest."""
    from scipy.linalg.lapack import dgemqrt, dgeqrt

    length, count = vectors.shape
    reflectors, factors, _ = dgeqrt(count, vectors)
    return dgemqrt(reflectors, factors, np.eye(length, count, order="F"), overwrite_c=True)[0]


def _lanczos(
    rows: Rows, start: Floats, wanted: int, tolerance: float, rough: bool
) -> tuple[Eigenvectors | None, Floats]:
    """The answer, if block Lanczos iteration gets there, and the best vectors so far.

    With ``rough`` products it pauses at their rounding error, to multiply the wanted vectors
    exactly. The rough ones then only add small corrections, and their error shrinks with those.
    """
    space, multiply = _Space(*start.shape), rows.rough_products if rough else rows.exact_products
    exact, n_exact_passes = Eigenvectors(start[:, :0], start[:0, :0], None), 0
    with np.errstate(invalid="ignore"):
        space.grow(start, multiply)
    if rough and not _SINGLE_RANGE[0] < np.abs(space.projected).max() < _SINGLE_RANGE[1]:
        return None, start
    for _ in range(_MOST_STEPS):
        ritz, complete = space.best(), space.used == rows.width
        allowed, noise = ritz.allowed(wanted, tolerance), rough * _SINGLE_ROUNDING * ritz.values[0]
        vectors, misses = ritz.polished(wanted, allowed)
        shares = exact.vectors.T @ vectors
        step = vectors - exact.vectors @ shares
        doubts = noise * np.linalg.norm(step, axis=0)
        if not complete and ((misses > allowed) & (ritz.misses(wanted) > doubts)).any():
            if space.used == space.room:
                space.restart(ritz)
            space.grow(ritz.residuals, multiply)
        elif (doubts <= ritz.allowed_noise(wanted, tolerance)).all():
            if n_exact_passes and _is_negligible(rows, step, tolerance):
                return Eigenvectors(vectors, exact.projections @ shares, exact.details), vectors
            return Eigenvectors(vectors, *rows.times(vectors)), vectors
        else:
            too_steep = 100 * noise > ritz.values[wanted - 1] - ritz.values[-1]
            if complete or too_steep or n_exact_passes == _MOST_CORRECTIONS:
                break
            vectors = ritz.vectors[:, :wanted]
            images, *rest = rows.products(vectors)
            exact, n_exact_passes = Eigenvectors(vectors, *rest), n_exact_passes + 1
            space.restart(ritz, images)
    return None, ritz.vectors


def _sum_over_panels(
    rows: Rows, add_up: Callable[[_Panels], NDArray[Any]], dtype: np.dtype[Any], result_bytes: int
) -> NDArray[Any]:
    """The sum of ``add_up`` over each thread's share of X, so that few results are held."""
    matrix, axis, threads = rows.matrix, rows.axis, engine.parallelism(rows.matrix)
    # A cluster may have more threads than there is room for their results here.
    threads = max(1, min(threads, engine.current_settings().memory // 2 // result_bytes))
    step = plan.block_rows(rows.width, plan.BLOCK_CELLS // 4, 8)
    height = max(step, min(_PANEL_ROWS, plan.strip_cells() // rows.width))
    strips = plan.plan_strips(matrix.shape[axis], rows.width, step, matrix.edges(axis), None)
    shares = [
        _Panels(rows, strips[thread::threads], dtype, height, step)
        for thread in range(min(threads, len(strips)))
    ]
    total, *others = engine.map_items(add_up, shares, label="Components", reads=matrix)
    for other in others:
        total += other
    return total


def _gram(panels: _Panels) -> NDArray[Any]:
    """The lower triangle of X'X."""
    gram = np.zeros((panels.rows.width,) * 2, panels.dtype, order="F")
    for panel in panels:
        symmetric.add_products(gram, panel)
    return gram


def _panel_products(vectors: NDArray[Any], panels: _Panels) -> Floats:
    total = np.zeros(vectors.shape[::-1])
    with np.errstate(over="ignore", invalid="ignore"):
        for panel in panels:
            total += (panel @ vectors).T @ panel
    return total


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
