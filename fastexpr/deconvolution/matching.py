"""Checks a signature, and pairs its genes with those of the mixtures."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from fastexpr import engine
from fastexpr.dataset import DataLike, Dataset, as_dataset
from fastexpr.errors import InputError, listing, warn
from fastexpr.labels import as_ids, refuse_shuffled_numbers
from fastexpr.limits import require_within
from fastexpr.normalize.checks import refuse_values
from fastexpr.scale import check_scale, infer_scale
from fastexpr_kernels.jit import Bools, Floats, Ints

# Condition numbers of the signature, with its columns scaled to length 1.
_SINGULAR, _NEARLY_SINGULAR = 1e7, 1e3
MOST_TYPES = 500
LARGEST_LOG, _FEWEST_VALUES = 32, 20
_ENSEMBL = r"ENS[A-Z]*G\d{6}"
_RESPELLINGS: dict[str, Callable[[pd.Index], pd.Index]] = {
    "version suffixes such as '.12' are removed": lambda ids: ids.str.replace(
        r"\.\d+$", "", regex=True
    ),
    "case and spaces are ignored": lambda ids: ids.str.strip().str.upper(),
}


class Matched(NamedTuple):
    """The mixtures, and a signature with the genes that stand in these ``rows`` of them."""

    data: Dataset
    rows: Ints
    signature: pd.DataFrame


def match_signature(
    data: DataLike, signature: DataLike, method: str, min_overlap: float
) -> Matched:
    """Check both sides, and find the genes that they share."""
    require_within("min_overlap", min_overlap, 0, 1)
    if isinstance(data, pd.Series):
        data = data.to_frame()
    reference_rows = getattr(signature, "attrs", {}).get("reference_rows")
    data, signature = as_dataset(data), as_dataset(signature)
    if signature.shape[1] > MOST_TYPES:
        raise InputError(
            f"The signature has {signature.shape[1]:,} columns, and the limit is {MOST_TYPES} cell "
            "types. It must be genes x cell types, and come after the mixtures."
        )
    signature.require_scale("linear", f"The signature for {method}")
    values = signature.to_frame().astype(np.float64)
    flagged = np.asarray(_unusable(values.to_numpy()).any(axis=1))
    way_out = "It must hold finite, unlogged values that are not negative."
    refuse_values(signature, engine.GENES, flagged, _unusable, "A signature", way_out)
    # A signature from a reference without names has that reference's row numbers as ids.
    numbered = reference_rows == data.shape[0]
    rows, signature_rows = _shared_genes(data.genes.index, signature, min_overlap, numbered)
    # Other genes are consulted only if these leave a doubt about the scale.
    if data.declared_scale or infer_scale(data.matrix.select(rows)) not in ("counts", "linear"):
        data.require_scale("linear", f"Deconvolution ({method})")
    values = values.iloc[signature_rows]
    _refuse_few_logs(data, signature, f"Deconvolution ({method})")
    _refuse_few_logs(signature, data, f"The signature for {method}")
    check_separable(values)
    return Matched(data, rows, values)


def is_separable(signature: Floats) -> bool:
    """Whether these genes can tell all the cell types apart."""
    return not _entangled(signature, _SINGULAR).any()


def _refuse_few_logs(side: Dataset, other: Dataset, what: str) -> None:
    """A small panel has too few values to show its scale, except beside the other side's."""
    if side.declared_scale or not _FEWEST_VALUES <= np.prod(side.shape) < 100:
        return
    values = side.to_numpy()
    if not (values > LARGEST_LOG).any() and (values > np.floor(values)).any():
        beside = other.matrix.read(slice(0, 100), slice(0, 100))
        if np.mean(beside > LARGEST_LOG) > 0.5:
            check_scale("log2", False, "linear", what)


def _unusable(values: Floats) -> Bools:
    return ~((values >= 0) & (values < np.inf))


def _shared_genes(
    ids: pd.Index, signature: Dataset, min_overlap: float, numbered: bool
) -> tuple[Ints, Ints]:
    """The positions of the shared genes on both sides, in the order of the data."""
    wanted = signature.genes.index
    if (is_unnamed(ids) or is_unnamed(wanted)) and not (numbered and is_unnamed(ids)):
        if len(ids) == len(wanted):
            for named in (ids, wanted):
                refuse_shuffled_numbers(named, "gene")
            return np.arange(len(ids)), np.arange(len(ids))
        raise InputError(
            f"The data have {len(ids):,} genes and the signature {len(wanted):,}, and there are "
            "no names to match them by. Make gene ids the index of both."
        )
    rows = np.flatnonzero(ids.isin(wanted))
    shared = ids[rows]
    for side, found in {"data": shared, "signature": wanted[wanted.isin(shared)]}.items():
        if found.has_duplicates:
            raise InputError(
                f"Gene {listing(found[found.duplicated()].unique())} has several rows in the "
                f"{side}. Add them up, or keep one."
            )
    needed = max(signature.shape[1], min_overlap * len(wanted))
    overlap = f"{len(shared):,} of the signature's {len(wanted):,} genes are in the data"
    if len(shared) < needed:
        raise InputError(f"Only {overlap}. {_overlap_hint(ids, signature, len(shared))}")
    if len(shared) < len(wanted):
        warn(f"{overlap}. The fit leaves out {listing(wanted[~wanted.isin(shared)])}.")
    present = np.flatnonzero(wanted.isin(shared))
    return rows, present[wanted[present].get_indexer(shared)]


def is_unnamed(ids: pd.Index) -> bool:
    """Whether these ids only number the rows or columns."""
    return ids[0] == "0" and ids.equals(as_ids(pd.RangeIndex(len(ids))))


def _overlap_hint(ids: pd.Index, signature: Dataset, n_shared: int) -> str:
    if signature.samples.index.isin(ids).sum() > n_shared:
        return "Its genes seem to be its columns: it must be genes x cell types."
    wanted = signature.genes.index
    if n_shared < signature.shape[1]:
        return id_hint(ids, wanted, "The fit needs at least as many genes as cell types.")
    return id_hint(ids, wanted, "Check the kind of id, or lower min_overlap.")


def id_hint(ids: pd.Index, wanted: pd.Index, otherwise: str = "Check the kind of id.") -> str:
    """Why the data may have so few of the wanted ids."""
    examples = f"The data have {listing(ids[:3])}, and {listing(wanted[:3])} are wanted."
    if not len(wanted):
        return otherwise
    n_shared = wanted.isin(ids).sum()
    for change, respell in _RESPELLINGS.items():
        if (n := respell(wanted).isin(respell(ids)).sum()) > 2 * n_shared:
            return f"{examples} {n:,} would match if {change}."
    if (ids.str.match(_ENSEMBL).mean() > 0.5) != (wanted.str.match(_ENSEMBL).mean() > 0.5):
        return f"{examples} One side has Ensembl ids and the other symbols: convert one."
    return f"{examples} {otherwise}"


def check_separable(signature: pd.DataFrame) -> None:
    """Refuse cell types that cannot be told apart, and warn of those that hardly can."""
    values, types = signature.to_numpy(), signature.columns
    if (absent := values.sum(axis=0) == 0).any():
        raise InputError(
            f"Cell type {listing(types[absent])} is zero in all {len(values):,} genes that the "
            "signature shares with the data. Leave it out."
        )
    if not (close := _entangled(values, _NEARLY_SINGULAR)).any():
        return
    if (same := _entangled(values, _SINGULAR)).any():
        raise InputError(
            f"The signature cannot tell the cell types {listing(types[same], 10)} apart: one is "
            "a combination of the others. Merge them, or leave one out."
        )
    warn(
        f"The cell types {listing(types[close], 10)} are nearly collinear in the signature, so "
        "noise decides how their fractions are split. Consider merging them."
    )


def _entangled(signature: Floats, condition: float) -> Bools:
    """The cell types that take part in a combination that is about zero."""
    lengths = np.linalg.norm(signature, axis=0)
    if len(signature) < len(lengths) or not lengths.all():
        return np.ones(len(lengths), np.bool_)
    _, sizes, directions = np.linalg.svd(np.linalg.qr(signature / lengths, mode="r"))
    weights = np.linalg.norm(directions[sizes * condition < sizes[0]], axis=0)
    return weights > 0.1 * weights.max()
