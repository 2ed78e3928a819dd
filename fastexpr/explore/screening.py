"""Strong correlations at a fraction of the cost, with no loss of accuracy.

Products in single precision, whose error has a known bound, rule out nearly all pairs. The rest
are worked out in double precision.
"""

import math

import numpy as np

from fastexpr.engine.scheduler import stop_if_cancelled
from fastexpr.explore.metrics import CORRELATIONS, Pairs
from fastexpr.explore.tiling import item_bands, tile_cells
from fastexpr_kernels.contenders import Singles, chosen_products, group_maxima, reaching
from fastexpr_kernels.jit import Floats, Ints

_SHORTEST_SIDE, _LONGEST_SIDE = 64, 2048
# A product on its own costs about as much as this many within a matrix product.
_LONE_COST = 30
_FEWEST_GROUPS, _GROUPS_PER_PARTNER = 128, 4


def screened_bands(pairs: Pairs, k: int | None) -> list[slice] | None:
    """The sides of tiles for ``strong_pairs``. None if screening cannot be done, or won't pay."""
    cells, width = tile_cells(), pairs.items.n_features
    # Both sides are held whole, in both precisions.
    side = min(_LONGEST_SIDE, math.isqrt(2 * cells), 6 * cells // width)
    if pairs.metric not in CORRELATIONS or pairs.incomplete.any():
        return None
    if side < _SHORTEST_SIDE or (k or 0) * 4 * _LONE_COST > len(pairs):
        return None
    return item_bands(pairs, side)


def strong_pairs(
    pairs: Pairs,
    rows: slice,
    columns: slice,
    signed: bool,
    floors: tuple[Floats, Floats],
    k: int | None,
) -> tuple[Ints, Ints, Floats]:
    """The two items and the correlation of each pair of a tile that may be of use, once each.

    A pair is of use to its row, or its column, if it reaches their floor and is among their ``k``
    strongest.
    """
    left, rough_left = _centred(pairs, rows)
    right, rough_right = (left, rough_left) if rows == columns else _centred(pairs, columns)
    rough, flip = rough_left @ rough_right.T, np.float32(1 if signed else -1)
    del rough_left, rough_right
    if rows == columns:
        np.fill_diagonal(rough, np.nan)
    # The bound for a product of unit vectors in any order of summation, with a few roundings more.
    roundings = (left.shape[1] + 8) * 2.0**-24
    error = roundings / (1 - roundings) if roundings < 0.5 else np.inf
    bars = [floor - error for floor in floors]
    if k is not None and k < max(rough.shape):
        n_groups = min(max(_FEWEST_GROUPS, _GROUPS_PER_PARTNER * k), max(rough.shape))
        for bar, maxima in zip(bars, group_maxima(rough, flip, n_groups), strict=True):
            # Each group's best is another pair, so k pairs are as strong as the k-th of those.
            np.maximum(bar, np.sort(maxima)[:, -k] - 2 * error, out=bar)
    row_bars, column_bars = (bar.astype(np.float32) for bar in bars)
    i, j = reaching(rough, flip, row_bars, column_bars, rows == columns)
    many = len(i) * _LONE_COST > rough.size
    values = (left @ right.T)[i, j] if many else chosen_products(left, right, i, j)
    values *= pairs.unit_factors(rows)[i] * pairs.unit_factors(columns)[j]
    return i + rows.start, j + columns.start, values.clip(-1, 1, out=values)


def _centred(pairs: Pairs, span: slice) -> tuple[Floats, Singles]:
    """Centred items, and the same at unit length in single precision: NaN if constant."""
    stop_if_cancelled()
    centred = np.subtract(pairs.items.read(span), pairs.spreads.means[span, None], order="C")
    rough = np.empty(centred.shape, np.float32)
    return centred, np.multiply(centred, pairs.unit_factors(span)[:, None], out=rough)
