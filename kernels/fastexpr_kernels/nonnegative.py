"""Non-negative least squares for many right-hand sides, and how well mixtures are fitted."""

import numpy as np

from fastexpr_kernels.dots import dot, row_dot
from fastexpr_kernels.jit import Bools, Floats, Ints, vector_kernel

_TOLERANCE = 1e-14
_FULL_EXCHANGES = 3
_ROUNDING = 1e-12


@vector_kernel
def nonnegative_solutions(
    factor: Floats, targets: Floats, guesses: Floats, costs: Floats, shift: Floats
) -> tuple[Floats, Bools]:
    """For each row t of ``targets``, the x >= 0 that minimises |factor x - t|, and if it was found.

    ``factor`` is square, of full rank, with columns of length 1. The method is block principal
    pivoting (Judice and Pires 1994): every variable on the wrong side changes side at once. It
    starts with those free that are positive in the row of ``guesses``, or with all if none is.

    Unless ``costs`` is empty, x must also satisfy costs'x = 1. Its Lagrange multiplier moves t
    along ``shift``, which must solve factor' shift = costs.
    """
    n_targets, size = targets.shape
    columns, gram = factor.T.copy(), np.zeros((size, size))
    for i in range(size):
        for j in range(size):
            gram[i, j] = dot(columns[i], columns[j], size)
    solutions, found = np.zeros((n_targets, size)), np.zeros(n_targets, np.bool_)
    lower, residual, step = np.empty((size, size)), np.empty(size), np.empty(size)
    free, chosen = np.empty(size, np.bool_), np.empty(size, np.int64)
    wrong = np.empty(size, np.int64)
    response, unexplained = np.empty(size), np.empty(size)
    for row in range(n_targets):
        target, x = targets[row], solutions[row]
        tolerance = _TOLERANCE * np.sqrt(dot(target, target, size))
        best_guess = guesses[row].max()
        for i in range(size):
            free[i] = guesses[row, i] > 0 or not best_guess > 0
        fewest_wrong, chances = size + 1, _FULL_EXCHANGES
        for _ in range(10 * size):
            n_free = 0
            for i in range(size):
                x[i], residual[i], chosen[n_free] = 0.0, target[i], i
                n_free += free[i]
            _factorise(gram, chosen, n_free, lower)
            _improve(columns, lower, chosen, n_free, step, x, residual)
            if len(costs):
                for i in range(size):
                    response[i], unexplained[i] = 0.0, shift[i]
                for _ in range(2):
                    _improve(columns, lower, chosen, n_free, step, response, unexplained)
                _meet_total(costs, response, unexplained, x, residual)
            n_wrong = 0
            for i in range(size):
                wrong[n_wrong] = i
                n_wrong += (-x[i] if free[i] else dot(columns[i], residual, size)) > tolerance
            if n_wrong == 0:
                # A second step wins back the digits that the normal equations lose.
                _improve(columns, lower, chosen, n_free, step, x, residual)
                found[row] = abs(dot(step, step, n_free)) <= 1e-12 * dot(x, x, size)
                if len(costs):
                    _meet_total(costs, response, unexplained, x, residual)
                break
            chances = _FULL_EXCHANGES if n_wrong < fewest_wrong else chances - 1
            fewest_wrong = min(n_wrong, fewest_wrong)
            # Without progress only the last one changes side, which cannot cycle.
            for i in range(0 if chances >= 0 else n_wrong - 1, n_wrong):
                free[wrong[i]] = not free[wrong[i]]
        for i in range(size):
            x[i] = x[i] if x[i] > tolerance else 0.0
    return solutions, found


@vector_kernel
def _meet_total(
    costs: Floats, response: Floats, unexplained: Floats, x: Floats, residual: Floats
) -> None:
    """Shift the target until costs'x = 1. A unit of shift adds ``response`` to ``x``."""
    amount = (1 - dot(costs, x, len(x))) / dot(costs, response, len(x))
    for i in range(len(x)):
        x[i] += amount * response[i]
        residual[i] += amount * unexplained[i]


@vector_kernel
def _factorise(gram: Floats, chosen: Ints, n: int, lower: Floats) -> None:
    """The Cholesky factor of the chosen rows and columns, with its diagonal inverted."""
    for j in range(n):
        pivot = 1.0 / np.sqrt(gram[chosen[j], chosen[j]] - row_dot(lower, j, j, j))
        lower[j, j] = pivot
        for i in range(j + 1, n):
            lower[i, j] = (gram[chosen[j], chosen[i]] - row_dot(lower, i, j, j)) * pivot


@vector_kernel
def _improve(
    columns: Floats, lower: Floats, chosen: Ints, n: int, step: Floats, x: Floats, residual: Floats
) -> None:
    """Fit the residual by the chosen columns, and move that fit from the residual into ``x``."""
    size = len(x)
    for i in range(n):
        projection = dot(columns[chosen[i]], residual, size)
        step[i] = (projection - dot(lower[i], step, i)) * lower[i, i]
    for i in range(n - 1, -1, -1):
        amount = step[i] = step[i] * lower[i, i]
        for j in range(i):
            step[j] -= lower[i, j] * amount
        column = chosen[i]
        x[column] += amount
        for j in range(size):
            residual[j] -= columns[column, j] * amount


@vector_kernel
def goodness_of_fit(observed: Floats, fitted: Floats) -> tuple[Floats, Floats]:
    """Per row, the root mean square error and Pearson's r, which is NaN if either is constant."""
    n_rows, n = observed.shape
    rmse, correlation = np.empty(n_rows), np.empty(n_rows)
    for row in range(n_rows):
        x, y = observed[row], fitted[row]
        mean_x = mean_y = errors = xx = yy = xy = 0.0
        for i in range(n):
            mean_x += x[i]
            mean_y += y[i]
            errors += (x[i] - y[i]) ** 2
        mean_x, mean_y = mean_x / n, mean_y / n
        for i in range(n):
            a, b = x[i] - mean_x, y[i] - mean_y
            xx, yy, xy = xx + a * a, yy + b * b, xy + a * b
        varied = xx > n * (_ROUNDING * mean_x) ** 2 and yy > n * (_ROUNDING * mean_y) ** 2
        rmse[row] = np.sqrt(errors / n)
        correlation[row] = min(max(xy / np.sqrt(xx * yy), -1.0), 1.0) if varied else np.nan
    return rmse, correlation
