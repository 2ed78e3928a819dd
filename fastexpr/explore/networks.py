"""Co-expression networks, as tables of edges."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from fastexpr import engine
from fastexpr.dataset import DataLike, as_dataset
from fastexpr.errors import InputError, require_choice, require_flag
from fastexpr.explore.items import Spreads, require_memory
from fastexpr.explore.metrics import SIMILARITIES, Pairs, checked_items
from fastexpr.explore.pairwise import warn_of_constant
from fastexpr.explore.screening import screened_bands, strong_pairs
from fastexpr.explore.tiling import upper_tiles
from fastexpr.limits import require_whole, require_within
from fastexpr_kernels.jit import Floats, Ints
from fastexpr_kernels.partners import listed_partners, merge_partners, tile_partners

_USUAL_PARTNERS, _MOST_PARTNERS, _FEWEST_SAMPLES = 10, 10**9, 3
# Bytes for a row of the table with its two ids, and for sorting it.
_EDGE_BYTES = 100
_PROBED_GENES = 500
# So that a correlation of exactly the cut-off, as ranks often give, is not lost to rounding.
_ROUNDING = 1e-13

_Edges = tuple[Ints, Ints, Floats]


def coexpression(
    data: DataLike,
    top: int | None = None,
    *,
    cutoff: float | None = None,
    method: Literal["pearson", "spearman", "mutual_information"] = "pearson",
    signed: bool = False,
    min_shared: int | None = None,
    bins: int | None = None,
) -> pd.DataFrame:
    """Each gene's strongest partners, or all pairs above a cut-off. Genes x genes is never held.

    Parameters
    ----------
    data
        Normalised expression, (genes, samples). Constant genes get no edges, with a warning.
    top
        The number of partners for each gene; 10 if there is no ``cutoff`` either.
    cutoff
        The least strength of an edge. Without ``top``, every such pair is listed, once.
    method, bins
        ``"pearson"``, ``"spearman"``, or ``"mutual_information"`` as a share of the larger entropy,
        with ``bins`` as for ``distances``.
    signed
        Whether the strength is the correlation itself, and not its absolute value.
    min_shared
        With missing values, the fewest samples that a pair must share. The default is half of all,
        since a few points correlate strongly by chance.

    Returns
    -------
    DataFrame
        ``gene``, ``partner`` and ``correlation`` (or ``information``), by gene in input order and
        then strongest first.

    Examples
    --------
    >>> values = pd.DataFrame([[1, 2, 3, 4], [8, 6, 4, 2], [1, 3, 1, 2]], ["a", "b", "c"])
    >>> coexpression(values, cutoff=0.9).round(2)
      gene partner  correlation
    0    a       b         -1.0
    """
    data = as_dataset(data)
    require_choice("method", method, SIMILARITIES)
    items = checked_items(data, "genes", method, bins)
    n_genes, n_samples = data.shape
    require_flag("signed", signed)
    if n_genes < 2 or n_samples < _FEWEST_SAMPLES:
        raise InputError("A network needs at least two genes and three samples.")
    if min_shared is None:
        min_shared = max(_FEWEST_SAMPLES, (n_samples + 1) // 2)
    require_whole("min_shared", min_shared, _FEWEST_SAMPLES, n_samples)
    if cutoff is not None:
        require_within("cutoff", cutoff, -1 if signed else 0, 1)
    elif top is None:
        top = _USUAL_PARTNERS
    if top is not None:
        require_whole("top", top, 1, _MOST_PARTNERS, " (for a least correlation, use cutoff=)")
        top = min(int(top), n_genes - 1)
        what = f"A table of {top:,} partners for each of {n_genes:,} genes"
        require_memory(_EDGE_BYTES * top * n_genes, what, "Ask for fewer")

    ids, floor = items.ids(data), -np.inf if cutoff is None else cutoff - _ROUNDING
    pairs = replace(Pairs.of(data, items, method, bins), fewest=int(min_shared))
    warn_of_constant(pairs, ids, "they have no partners")
    if top is None:
        genes, partners, values = _all_above(pairs, floor, bool(signed))
    else:
        genes, partners, values = _strongest(pairs, top, floor, bool(signed))
    order = np.lexsort((partners, -(values if signed else np.abs(values)), genes))
    name = "information" if method == "mutual_information" else "correlation"
    columns = {"gene": ids[genes[order]], "partner": ids[partners[order]], name: values[order]}
    return pd.DataFrame(columns, copy=False)


@dataclass(frozen=True)
class _Search:
    """What is wanted of each tile."""

    pairs: Pairs
    signed: bool
    #: The least strength that is of use to each gene.
    floors: Floats
    k: int | None
    screened: bool

    def partners(
        self, cells: int, rows: slice, columns: slice
    ) -> tuple[Floats, Ints, Floats, Ints]:
        assert self.k is not None
        if not self.screened:
            tile, floors = self.pairs.values(cells, rows, columns), self._floors(rows, columns)
            return tile_partners(tile, rows.start, columns.start, self.k, self.signed, floors)
        genes, partners, values = self.edges(cells, rows, columns)
        m, n, signed = rows.stop - rows.start, columns.stop - columns.start, self.signed
        return (
            *listed_partners(genes, partners, values, rows.start, m, min(self.k, n), signed),
            *listed_partners(partners, genes, values, columns.start, n, min(self.k, m), signed),
        )

    def edges(self, cells: int, rows: slice, columns: slice) -> _Edges:
        """Each pair that reaches the lowest floor, once, unless screening shows it is of no use."""
        floors = self._floors(rows, columns)
        floor = min(side.min() for side in floors)
        if self.screened:
            genes, partners, values = strong_pairs(
                self.pairs, rows, columns, self.signed, floors, self.k
            )
            strong = (values if self.signed else np.abs(values)) >= floor
            return genes[strong], partners[strong], values[strong]
        tile = self.pairs.values(cells, rows, columns)
        strong = tile >= floor if self.signed else (tile >= floor) | (tile <= -floor)
        found = np.flatnonzero(np.triu(strong, 1) if rows == columns else strong)
        genes, partners = np.divmod(found, tile.shape[1])
        return genes + rows.start, partners + columns.start, tile.ravel()[found]

    def _floors(self, rows: slice, columns: slice) -> tuple[Floats, Floats]:
        return self.floors[rows].copy(), self.floors[columns].copy()


def _strongest(pairs: Pairs, k: int, floor: float, signed: bool) -> _Edges:
    n = len(pairs)
    values, partners, floors = np.zeros((n, k)), np.full((n, k), -1), np.full(n, floor)
    # The floors rise between batches of tiles, which saves work but changes no result.
    spans = screened_bands(pairs, k)
    search = _Search(pairs, signed, floors, k, spans is not None)
    for rows, columns, found in upper_tiles(pairs, search.partners, "Finding partners", spans):
        for span, new in ((rows, found[:2]), (columns, found[2:])):
            merge_partners(values[span], partners[span], floors[span], *new, signed)
    filled = partners >= 0
    return np.nonzero(filled)[0], partners[filled], values[filled]


def _all_above(pairs: Pairs, floor: float, signed: bool) -> _Edges:
    n, way_out = len(pairs), "Raise the cutoff, keep each gene's strongest partners with top="
    if n > _PROBED_GENES and _EDGE_BYTES * n * n // 2 > engine.current_settings().memory:
        # A sample of the genes shows at once if the table will be far too large.
        genes = np.sort(np.random.default_rng(0).choice(n, _PROBED_GENES, replace=False))
        items = replace(pairs.items, matrix=pairs.items.matrix.select(genes))
        spreads = Spreads._make(column[genes] for column in pairs.spreads)
        found = len(_all_above(replace(pairs, items=items, spreads=spreads), floor, signed)[0])
        expected = round(found * (n / _PROBED_GENES) ** 2)
        if found > _PROBED_GENES and _EDGE_BYTES * expected > 2 * engine.current_settings().memory:
            require_memory(_EDGE_BYTES * expected, f"A table of about {expected:,} edges", way_out)
    parts, count, spans = [], 0, screened_bands(pairs, None)
    search = _Search(pairs, signed, np.full(n, floor), None, spans is not None)
    for *_, edges in upper_tiles(pairs, search.edges, "Finding pairs", spans):
        parts.append(edges)
        count += len(edges[0])
        if n > _PROBED_GENES:
            require_memory(_EDGE_BYTES * count, f"A table of over {count:,} edges", way_out)
    genes, partners, values = map(np.concatenate, zip(*parts, strict=True))
    return genes, partners, values
