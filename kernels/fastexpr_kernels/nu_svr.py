"""Linear nu-support vector regression with C = 1 (Schoelkopf et al. 2000), solved in the primal.

The problem is to minimise  |w|^2 / 2 + nu n e + sum(max(|y - X w - b| - e, 0))  over the weights
w, the intercept b and the tube's half-width e. Mehrotra's predictor-corrector method needs about
a dozen steps, each of which is one system with a row per unknown, however many genes there are.

Every gene has two constraints, one for each side of the tube. The upper sides come first.
"""

import numpy as np

from fastexpr_kernels.dots import dot, row_dot
from fastexpr_kernels.jit import Bools, Floats, vector_kernel

#: Rows that the matrix products take at once.
_TILE = 3
# The objective is strongly convex in w, so a duality gap g puts w within sqrt(2 g) of the optimum.
_GAP, _ACCEPTABLE_GAP = 1e-9, 1e-6
_MOST_STEPS = 100
_TO_BOUNDARY = 0.995
_LOST_PIVOT = 1e-15

# Rows of the state: a constraint's slack and multiplier, its excess over the tube and multiplier.
_SLACK, _ALPHA, _EXCESS, _BETA = range(4)


def predictors(signature: Floats) -> Floats:
    """The columns of a (genes, types) matrix as rows, then ones, then zeros to fill a tile."""
    n_genes, n_types = signature.shape
    rows = np.zeros((-(-(n_types + 1) // _TILE) * _TILE, n_genes))
    rows[:n_types], rows[n_types] = signature.T, 1
    return rows


@vector_kernel
def nu_svr(rows: Floats, targets: Floats, starts: Floats, nu: float) -> tuple[Floats, Bools]:
    """The weights for each row of ``targets``, (samples, genes), and whether they converged.

    ``rows`` comes from ``predictors``. ``starts``, (samples, types), are rough weights.
    """
    n_samples, n_types = starts.shape
    n, size = rows.shape[1], len(rows) + 1
    weights, converged = np.empty((n_samples, n_types)), np.zeros(n_samples, np.bool_)
    state, change = np.empty((4, 2 * n)), np.empty((4, 2 * n))
    inverses, aims = np.empty((2, 2 * n)), np.empty((2, 2 * n))
    stiffness, pull = np.empty(2 * n), np.empty(2 * n)
    per_gene, weighted = np.empty(n), np.empty((_TILE, n))
    # The unknowns are w, b, any padding, and last e.
    system, x, step = np.empty((size, size)), np.empty(size), np.empty(size)
    for sample in range(n_samples):
        x[:] = 0.0
        for j in range(n_types):
            x[j] = starts[sample, j]
        _start(rows, targets[sample], nu, x, per_gene, state)
        gap, infeasible = np.inf, 1.0
        for _ in range(_MOST_STEPS):
            gap = _linearise(state, inverses, stiffness, aims)
            if not gap + infeasible > _GAP:
                break
            _build_system(rows, stiffness, n_types, per_gene, weighted, system)
            _factorise(system)
            length = 0.0
            for corrector in range(2):
                _pull(state, stiffness, aims, pull)
                _solve(rows, system, pull, n_types, nu, x, per_gene, step)
                length = _expand(state, inverses, aims, pull, stiffness, per_gene, step[-1], change)
                if not corrector:
                    _aim(state, inverses, change, min(length, 1.0), gap, aims)
            length = min(_TO_BOUNDARY * length, 1.0)
            infeasible *= 1 - length
            for j in range(size):
                x[j] += length * step[j]
            for part in range(4):
                for i in range(2 * n):
                    state[part, i] += length * change[part, i]
        converged[sample] = gap + infeasible < _ACCEPTABLE_GAP
        for j in range(n_types):
            weights[sample, j] = x[j]
    return weights, converged


@vector_kernel
def _start(rows: Floats, y: Floats, nu: float, x: Floats, fitted: Floats, state: Floats) -> None:
    """A point inside the constraints, at a distance that suits the size of the residuals."""
    n = len(y)
    _combine(rows, x, fitted)
    spread = 0.0
    for i in range(n):
        spread += abs(y[i] - fitted[i])
    margin = max(spread / n, 1e-3)
    x[-1] = margin * (1 - nu)
    for side in range(2):
        for i in range(n):
            outside = (1 - 2 * side) * (y[i] - fitted[i]) - x[-1]
            at = side * n + i
            state[_SLACK, at] = max(-outside, 0.0) + margin
            state[_EXCESS, at] = max(outside, 0.0) + margin
            state[_ALPHA, at], state[_BETA, at] = nu / 2, 1 - nu / 2


@vector_kernel
def _linearise(state: Floats, inverses: Floats, stiffness: Floats, aims: Floats) -> float:
    """Prepare a step that aims at no gap at all, and return the present duality gap."""
    gap = 0.0
    for i in range(len(stiffness)):
        alpha, beta = state[_ALPHA, i], state[_BETA, i]
        slack, excess = state[_SLACK, i], state[_EXCESS, i]
        gap += slack * alpha + excess * beta
        stiffness[i] = alpha * beta / (slack * beta + excess * alpha)
    for i in range(len(stiffness)):
        both = 1.0 / (state[_ALPHA, i] * state[_BETA, i])
        inverses[0, i], inverses[1, i] = both * state[_BETA, i], both * state[_ALPHA, i]
    for i in range(len(stiffness)):
        aims[0, i], aims[1, i] = -state[_SLACK, i], -state[_EXCESS, i]
    return gap


@vector_kernel
def _aim(
    state: Floats, inverses: Floats, change: Floats, length: float, gap: float, aims: Floats
) -> None:
    """Aim nearer the centre, the less the predictor achieved, and correct for its curvature."""
    n = state.shape[1]
    curvature = 0.0
    for i in range(n):
        curvature += change[_SLACK, i] * change[_ALPHA, i] + change[_EXCESS, i] * change[_BETA, i]
    centre = (1 - length + length**2 * curvature / gap) ** 3 * gap / (2 * n)
    # After a short predictor, the full correction would overshoot.
    trust = min(2 * length, 1.0)
    for pair in range(2):
        primal, dual = change[2 * pair], change[2 * pair + 1]
        aim, inverse = aims[pair], inverses[pair]
        for i in range(n):
            aim[i] += (centre - trust * primal[i] * dual[i]) * inverse[i]


@vector_kernel
def _pull(state: Floats, stiffness: Floats, aims: Floats, pull: Floats) -> None:
    """The multipliers after a step in which the fit and the tube stay where they are."""
    for i in range(len(pull)):
        pull[i] = state[_ALPHA, i] + stiffness[i] * (aims[0, i] - aims[1, i])


@vector_kernel
def _solve(
    rows: Floats,
    factor: Floats,
    pull: Floats,
    n_types: int,
    nu: float,
    x: Floats,
    per_gene: Floats,
    step: Floats,
) -> None:
    """Newton's step for the unknowns. ``per_gene`` is left as the step of the fitted values."""
    n, size = len(per_gene), len(step)
    upper, lower, total = pull[:n], pull[n:], 0.0
    for i in range(n):
        per_gene[i] = upper[i] - lower[i]
        total += upper[i] + lower[i]
    _project(rows, per_gene, step)
    step[-1] = total - nu * n
    for j in range(n_types):
        step[j] -= x[j]
    for j in range(size):
        step[j] = (step[j] - dot(factor[j], step, j)) * factor[j, j]
    for j in range(size - 1, -1, -1):
        amount = step[j] = step[j] * factor[j, j]
        for k in range(j):
            step[k] -= factor[j, k] * amount
    _combine(rows, step, per_gene)


@vector_kernel
def _expand(
    state: Floats,
    inverses: Floats,
    aims: Floats,
    pull: Floats,
    stiffness: Floats,
    moved: Floats,
    widened: float,
    change: Floats,
) -> float:
    """The step of the whole state, and the share of it at which something would reach zero."""
    n = len(moved)
    for side in range(2):
        span = slice(side * n, side * n + n)
        alpha, out = state[_ALPHA, span], change[_ALPHA, span]
        new, stiff = pull[span], stiffness[span]
        for i in range(n):
            out[i] = new[i] - alpha[i] - stiff[i] * (widened + (1 - 2 * side) * moved[i])
    for i in range(2 * n):
        change[_BETA, i] = -change[_ALPHA, i]
    for pair in range(2):
        value, dual, out = state[2 * pair], change[2 * pair + 1], change[2 * pair]
        aim, inverse = aims[pair], inverses[pair]
        for i in range(2 * n):
            out[i] = aim[i] - value[i] * inverse[i] * dual[i]
    return _room(state.reshape(-1), change.reshape(-1))


@vector_kernel
def _room(values: Floats, changes: Floats) -> float:
    """The longest step, up to 2, that keeps all values positive."""
    length, run = 2.0, 64
    for start in range(0, len(values), run):
        value, change = values[start : start + run], changes[start : start + run]
        # Counting vectorises where a minimum would not, and few runs hold a new limit.
        crossings = 0
        for i in range(len(value)):
            crossings += value[i] + length * change[i] < 0
        if crossings:
            for i in range(len(value)):
                if value[i] + length * change[i] < 0:
                    length = -value[i] / change[i]
    return length


@vector_kernel
def _build_system(
    rows: Floats, stiffness: Floats, n_types: int, both: Floats, weighted: Floats, system: Floats
) -> None:
    """The lower triangle of the normal equations."""
    n = len(both)
    upper, lower = stiffness[:n], stiffness[n:]
    for i in range(n):
        both[i] = upper[i] - lower[i]
    _project(rows, both, system[-1])
    total = 0.0
    for i in range(n):
        both[i] = upper[i] + lower[i]
        total += both[i]
    system[-1, -1] = total
    for top in range(0, len(rows), _TILE):
        for j in range(_TILE):
            row, out = rows[top + j], weighted[j]
            for i in range(n):
                out[i] = row[i] * both[i]
        for left in range(0, top + 1, _TILE):
            _tile_products(weighted, rows, top, left, system)
    for j in range(len(rows)):
        system[j, j] += j != n_types


@vector_kernel
def _tile_products(weighted: Floats, rows: Floats, top: int, left: int, system: Floats) -> None:
    """Nine dot products at once, whose sums all stay in registers."""
    a, b, c = weighted[0], weighted[1], weighted[2]
    p, q, r = rows[left], rows[left + 1], rows[left + 2]
    ap = aq = ar = bp = bq = br = cp = cq = cr = 0.0
    for i in range(len(a)):
        ap, aq, ar = ap + a[i] * p[i], aq + a[i] * q[i], ar + a[i] * r[i]
        bp, bq, br = bp + b[i] * p[i], bq + b[i] * q[i], br + b[i] * r[i]
        cp, cq, cr = cp + c[i] * p[i], cq + c[i] * q[i], cr + c[i] * r[i]
    for j, sums in enumerate(((ap, aq, ar), (bp, bq, br), (cp, cq, cr))):
        system[top + j, left], system[top + j, left + 1], system[top + j, left + 2] = sums


@vector_kernel
def _factorise(system: Floats) -> None:
    """Cholesky in place, with the diagonal inverted. An unknown lost to rounding stays put."""
    for j in range(len(system)):
        rest = system[j, j] - row_dot(system, j, j, j)
        pivot = 1.0 / np.sqrt(rest) if rest > _LOST_PIVOT * system[j, j] else 0.0
        system[j, j] = pivot
        for i in range(j + 1, len(system)):
            system[i, j] = (system[i, j] - row_dot(system, i, j, j)) * pivot


@vector_kernel
def _project(rows: Floats, values: Floats, out: Floats) -> None:
    """``out[: len(rows)] = rows @ values``."""
    for top in range(0, len(rows), _TILE):
        p, q, r = rows[top], rows[top + 1], rows[top + 2]
        first = second = third = 0.0
        for i in range(len(values)):
            first += p[i] * values[i]
            second += q[i] * values[i]
            third += r[i] * values[i]
        out[top], out[top + 1], out[top + 2] = first, second, third


@vector_kernel
def _combine(rows: Floats, amounts: Floats, out: Floats) -> None:
    """``out[:] = amounts[: len(rows)] @ rows``."""
    out[:] = 0.0
    for top in range(0, len(rows), _TILE):
        p, q, r = rows[top], rows[top + 1], rows[top + 2]
        first, second, third = amounts[top], amounts[top + 1], amounts[top + 2]
        for i in range(len(out)):
            out[i] += first * p[i] + second * q[i] + third * r[i]
