"""Strong correlations at about half the cost, with no loss of accuracy.

Products in single precision, whose error has a known bound, rule out nearly all pairs. The rest
are worked out in double precision.
"""

import math

import numpy as np
from numpy.typing import NDArray

from fastexpr.engine.scheduler import stop_if_cancelled
from fastexpr.explore.metrics import CORRELATIONS, Pairs
from fastexpr.explore.tiling import item_bands, tile_cells
from fastexpr_kernels.jit import Bools, Floats
from fastexpr_kernels.pairs import scale_products
from fastexpr_kernels.partners import chosen_products

# With fewer features the products are not the main cost.
_FEWEST_FEATURES = 400
_SHORTEST_SIDE, _LONGEST_SIDE = 64, 2048
# A product on its own costs about as much as this many within a matrix product.
_LONE_COST = 30


def screened_bands(pairs: Pairs, k: int | None) -> list[slice] | None:
    """The sides of tiles for ``strong_values``. None if screening cannot be done, or won't pay."""
    cells, width = tile_cells(), pairs.items.n_features
    # Both sides are held whole, in both precisions.
    side = min(_LONGEST_SIDE, math.isqrt(2 * cells), 6 * cells // width)
    if pairs.metric not in CORRELATIONS or pairs.incomplete.any() or width < _FEWEST_FEATURES:
        return None
    if side < _SHORTEST_SIDE or (k or 0) * 4 * _LONE_COST > len(pairs):
        return None
    return item_bands(pairs, side)


def strong_values(
    pairs: Pairs,
    rows: slice,
    columns: slice,
    signed: bool,
    floors: tuple[Floats, Floats],
    k: int | None,
) -> Floats:
    """A tile of correlations, in which those that are of no use may be NaN.

    A pair is of use to its row, or its column, if it reaches their floor and is among their ``k``
    strongest.
    """
    left, rough_left = _centred(pairs, rows)
    right, rough_right = (left, rough_left) if rows == columns else _centred(pairs, columns)
    strengths = rough_left @ rough_right.T
    del rough_left, rough_right
    if not signed:
        np.abs(strengths, out=strengths)
    constant = pairs.constant
    strengths[constant[rows]] = strengths[:, constant[columns]] = np.nan
    if rows == columns:
        np.fill_diagonal(strengths, np.nan)
    # The bound for a product of unit vectors in any order of summation, with a few roundings more.
    roundings = (left.shape[1] + 8) * 2.0**-24
    error = roundings / (1 - roundings) if roundings < 0.5 else np.inf
    chosen = _contenders(strengths, floors[0], k, error)
    chosen |= _contenders(strengths.T, floors[1], k, error).T
    if np.count_nonzero(chosen) * _LONE_COST > chosen.size:
        values = left @ right.T
    else:
        values = np.full(chosen.shape, np.nan)
        chosen_products(left, right, np.flatnonzero(chosen), values)
    scale_products(values, pairs.unit_factors(rows), pairs.unit_factors(columns))
    return values


def _centred(pairs: Pairs, span: slice) -> tuple[Floats, NDArray[np.float32]]:
    """Centred items, and the same at unit length in single precision."""
    stop_if_cancelled()
    centred = np.subtract(pairs.items.read(span), pairs.spreads.means[span, None], order="C")
    rough = np.empty(centred.shape, np.float32)
    return centred, np.multiply(centred, pairs.unit_factors(span)[:, None], out=rough)


def _contenders(
    strengths: NDArray[np.float32], floors: Floats, k: int | None, error: float
) -> Bools:
    """The pairs that may be of use to their rows, if each strength is off by up to ``error``."""
    chosen = strengths >= (floors - error).astype(np.float32)[:, None]
    if k is not None and len(crowded := np.flatnonzero(chosen.sum(axis=1, dtype=np.int32) > 2 * k)):
        rivals = strengths[crowded]
        # Negated, so that NaN sorts as the weakest.
        last = -np.partition(-rivals, k - 1, axis=1)[:, k - 1 : k]
        chosen[crowded] &= rivals >= last - 2 * error
    return chosen
