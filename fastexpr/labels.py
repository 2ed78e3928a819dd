"""Gene and sample ids: they are text, and tables are matched to a matrix through them."""

import difflib
import os
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fastexpr.errors import InputError, listing, suggestion

_ID_HEADING = re.compile(
    r"(gene|id|identifier|name|symbol|ensembl|ensg|entrez|ncbi|hgnc|mgi|refseq|external|stable"
    r"|probe|probeset|feature|transcript|target|tracking|tx|locus|locustag|orf|mirna|protein|row"
    r"|idref|accession|sample|samp|run|file|library|barcode|s(?<=[a-z]s))+"
)
_SHOWN, _MOST_COMPARED = 3, 2000


def as_ids(labels: Any) -> pd.Index:
    """Labels as an index of text."""
    index = labels if isinstance(labels, pd.Index) else pd.Index(labels, tupleize_cols=False)
    if _is_text(index):
        return index
    if _is_numbering(index):
        # A copy, or shuffling one result's ids in place would mislabel every later dataset.
        return _numbered_ids(len(index)).copy(index.name, deep=True)
    return pd.Index([str(label) for label in index.tolist()], name=index.name)


def _is_text(index: pd.Index) -> bool:
    # Among objects, a missing value already changes the inferred type.
    return index.inferred_type == "string" and (index.dtype == object or not index.hasnans)


def _is_numbering(index: pd.Index) -> bool:
    return isinstance(index, pd.RangeIndex) and index.equals(pd.RangeIndex(len(index)))


@lru_cache(maxsize=4)
def _numbered_ids(length: int) -> pd.Index:
    """Kept, because spelling out the numbers takes longer than most passes over a small study."""
    return pd.Index(list(map(str, range(length))))


def own_ids(index: pd.Index) -> pd.Index | None:
    """The ids in a pandas index, or None if it only numbers the rows."""
    return None if _is_numbering(index) and index.name is None else as_ids(index)


def is_id_heading(name: str) -> bool:
    """Whether a column is called something like ``gene_id``, ``Symbol`` or ``Sample Name``."""
    return len(name) <= 32 and _ID_HEADING.fullmatch(folded(name)) is not None


def locate(ids: pd.Index, wanted: pd.Index, kind: str, where: str) -> NDArray[np.intp]:
    """The position in ``ids`` of each wanted id, which must stand there exactly once."""
    if ids.equals(wanted):
        return np.arange(len(ids))
    relevant = np.flatnonzero(ids.isin(wanted)) if ids.has_duplicates else np.arange(len(ids))
    candidates = ids[relevant] if ids.has_duplicates else ids
    if candidates.has_duplicates:
        repeated = candidates[candidates.duplicated()].unique()
        raise InputError(f"{where} repeats the {kind} {listing(repeated)}.")
    found = candidates.get_indexer(wanted)
    if (found < 0).any():
        absent = wanted[found < 0]
        hint = suggestion(absent[0], ids.difference(wanted)[:20_000])
        raise InputError(f"{where} has no {kind} {listing(absent)}.{hint}")
    return relevant[found]


def align_table(
    table: Any, ids: pd.Index | None, length: int, kind: str, across: pd.Index | None = None
) -> pd.DataFrame:
    """A gene or sample table with one row for each of the matrix's ids, in the matrix's order.

    Rows are matched by name, through the index or the column that holds the ids. Position is
    used only if the matrix or the table has no names at all. ``across`` are the ids of the
    matrix's other axis, by which a transposed matrix is recognised.
    """
    if table is None:
        return pd.DataFrame(
            np.empty((length, 0)), as_ids(pd.RangeIndex(length)) if ids is None else ids
        )
    if isinstance(table, str | os.PathLike):
        raise InputError(f"The {kind} table must be a DataFrame. fx.io.read_samples reads one.")
    table = pd.DataFrame(table).copy()
    if table.shape[1] and not _is_text(table.columns):
        table = table.rename(columns=str)
    if table.columns.has_duplicates:
        repeated = table.columns[table.columns.duplicated()]
        raise InputError(f"The {kind} table repeats the column {listing(repeated)}.")
    index = own_ids(table.index)
    own = index if ids is None and across is None else ids
    if index is not None and own is not None and len(own) == length and index.equals(own):
        table.index = own
        return table
    if ids is not None and index is not None:
        rows = index.get_indexer(ids) if index.is_unique else None
        if rows is None and ids.isin(index).all():
            rows = locate(index, ids, kind, f"The {kind} table")
        if rows is not None and (rows >= 0).all():
            return table.iloc[rows].set_axis(ids)
    keys = [] if ids is None and across is None else _possible_keys(table, index)
    matches = [0 if ids is None else int(ids.isin(key).sum()) for key in keys]
    if ids is not None and length in matches:
        rows = _rows_by_key([key for key in keys if ids.isin(key).all()], ids, kind)
        if index is not None and index.name is not None and str(index.name) not in table:
            table = table.reset_index(names=str(index.name))
        return table.iloc[rows].set_axis(ids)
    if 2 * max(matches, default=0) <= length:
        _refuse_transposed(table, keys, ids, across, kind)
    # Names that match nothing are a mistake to report, not a licence to go by position.
    named = [
        key
        for key, n_matches in zip(keys, matches, strict=True)
        if key is index or 2 * n_matches > length or _holds_names(table[key.name])
    ]
    if ids is not None and named:
        if (~ids.isin(named[0])).sum() == 1 == ids.isin(table.columns).sum():
            raise InputError(
                f"The {kind} table seems to have no header. Add a row of column names."
            )
        raise _mismatch(ids, named, kind)
    if len(table) != length:
        raise InputError(
            f"The {kind} table has {len(table):,} rows for {length:,} {kind}s, and there are no "
            f"names to match them by. The matrix must be genes x samples."
        )
    if ids is not None:
        refuse_shuffled_numbers(ids, kind)
    return table.set_axis(as_ids(table.index) if ids is None else ids)


def refuse_shuffled_numbers(labels: pd.Index, kind: str) -> None:
    """Refuse 0, 1, 2, ... out of order opposite the same in order: names and positions disagree."""
    if not all(str(label).isdecimal() for label in labels):
        return
    numbers, rows = np.array([float(label) for label in labels]), np.arange(len(labels))
    if (np.sort(numbers) == rows).all() and (numbers != rows).any():
        raise InputError(
            f"The matrix and the {kind} table both number the {kind}s from 0, but in different "
            "orders. Use sort_index to match them by number, or a NumPy matrix to go by position."
        )


def folded(name: str) -> str:
    """A name without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def _possible_keys(table: pd.DataFrame, index: pd.Index | None) -> list[pd.Index]:
    columns = [as_ids(column) for _, column in table.items() if column.dtype.kind not in "fb"]
    return columns if index is None else [index, *columns]


def _rows_by_key(keys: list[pd.Index], ids: pd.Index, kind: str) -> NDArray[np.intp]:
    """The rows of the ids, where several columns, such as replicates 1, 2, 3, may hold them all."""
    keys = [key for key in keys if not key[key.isin(ids)].has_duplicates] or keys[:1]
    row_names = not all(map(str.isdecimal, ids))
    headed = [key for key in keys if is_id_heading(str(key.name)) or (row_names and not key.name)]
    keys = headed or keys
    rows, *others = (locate(key, ids, kind, f"The {kind} table") for key in keys)
    if any((other != rows).any() for other in others):
        raise InputError(
            f"The {kind} table has the {kind} names in the columns "
            f"{listing([key.name for key in keys])}, in different rows. Call the one that "
            f"identifies the {kind}s '{kind}', and the others something unlike it."
        )
    return rows


def _holds_names(column: pd.Series) -> bool:
    return is_id_heading(str(column.name)) or (column.dtype.kind == "O" and column.is_unique)


def _refuse_transposed(
    table: pd.DataFrame,
    keys: Sequence[pd.Index],
    ids: pd.Index | None,
    across: pd.Index | None,
    kind: str,
) -> None:
    if ids is not None and 2 * ids.isin(table.columns).sum() > len(ids):
        raise InputError(
            f"The {kind} table has the {kind}s in its columns. It needs a row for each {kind}."
        )
    if across is None:
        return
    for key in keys:
        shared = across[across.isin(key)]
        # Small integers are as likely to be ages or row numbers as the ids of the other axis.
        numbers = all(name.isdecimal() and len(name) < 4 for name in shared)
        if not numbers and 2 * len(shared) > min(len(key), len(across)):
            raise InputError(
                f"The matrix seems to be transposed: the {kind} table's {listing(shared, 3)} name "
                f"its {'rows' if kind == 'sample' else 'columns'}, but it must be genes x samples. "
                "Read its file with transpose=True, or transpose it yourself."
            )


def _mismatch(ids: pd.Index, keys: Sequence[pd.Index], kind: str) -> InputError:
    """The error for ids that a table lacks, with the nearest names in its likeliest column."""

    def judge(key: pd.Index) -> tuple[int, float, pd.Index, dict[str, str]]:
        absent, unused = ids[~ids.isin(key)], key[~key.isin(ids)].tolist()
        pairs = {name: _nearest(name, unused) for name in absent[:_SHOWN]}
        near = {name: other for name, (likeness, other) in pairs.items() if likeness >= 0.5}
        return -len(absent), sum(likeness for likeness, _ in pairs.values()), absent, near

    likely = sorted(keys, key=lambda key: -int(ids.isin(key).sum()))[:20]
    verdicts = [(judge(key), key) for key in likely]
    (_, _, absent, near), key = max(verdicts, key=lambda verdict: verdict[0][:2])
    message = f"The {kind} table has no {kind} {listing(absent)}"
    where = "its index" if key.name in (None, "") else f"its column {str(key.name)!r}"
    if not near:
        return InputError(
            f"{message}; {where} holds {listing(key, 3)}. Add a row for each {kind} of the matrix, "
            "or a column with the matrix's names."
            + (" A column that is no sample goes in annotation=." * (kind == "sample"))
        )
    pairs = ", ".join(f"{name!r} -> {other!r}" for name, other in near.items())
    rename = f", or read the file with rename={dict([*near.items()][:1])}"
    return InputError(
        f"{message}. The nearest in {where} are {pairs}. To map them, correct the names in the "
        f"table, add a column with the matrix's names{rename if kind == 'sample' else ''}."
    )


def _nearest(name: str, candidates: list[str]) -> tuple[float, str]:
    """How alike the nearest candidate is, from 0 to 1, and that candidate."""
    key = folded(name[:200])
    by_key = {folded(candidate[:200]): candidate for candidate in candidates}
    # Sorted neighbours share the longest prefix, which finds a changed ending in any large table.
    ordered = sorted([*by_key, key])
    at = ordered.index(key)
    nearby = ordered[max(at - _MOST_COMPARED // 2, 0) : at + _MOST_COMPARED // 2]
    nearby.remove(key)
    best = difflib.get_close_matches(key, nearby, n=1, cutoff=0.3)
    if not best:
        return 0.0, ""
    return difflib.SequenceMatcher(None, key, best[0]).ratio(), by_key[best[0]]
