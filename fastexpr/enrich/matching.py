"""Matches the rows of the data to the members of the gene sets."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fastexpr.errors import InputError, listing, suggestion, warn
from fastexpr.files import PathLike
from fastexpr.io.genesets import GeneSets, read_gene_sets
from fastexpr.io.genesets.collection import as_text_ids, renumber
from fastexpr.io.genesets.rows import is_gene_heading, open_lines, table_rows
from fastexpr.limits import require_whole
from fastexpr.stats import adjust
from fastexpr_kernels.jit import Bools, Floats, Ints

SetsLike: TypeAlias = Mapping[Any, Collection[Any]] | PathLike
#: The name of a column, a file, a dict, a Series or a DataFrame.
IdMapping: TypeAlias = PathLike | Mapping[Any, Any] | pd.Series | pd.DataFrame | None
Ids: TypeAlias = NDArray[np.object_]

#: Of the sets' genes or the data's, whichever are fewer, this share must be in both.
LEAST_OVERLAP = 0.1
_VERSIONED = re.compile(r"(ENS[A-Z]*\d{11})(?:\.\d+(?:_\d+)?)?(?:_PAR_Y)?")
_MOST_GENES, _MOST_THINNED = 2**28, 20
_PANDAS_HEADINGS = ("index", "Unnamed: 0")


@dataclass(frozen=True)
class Matched:
    """The genes that take part, and the sets that can be tested."""

    #: Each gene's row in the data.
    rows: Ints
    #: Its id as the sets have it.
    labels: Ids
    info: pd.DataFrame
    #: Boolean CSR, (sets, genes).
    members: Any

    @cached_property
    def sizes(self) -> Ints:
        return np.diff(self.members.indptr).astype(np.int64)

    def in_order(self) -> "Matched":
        """With the genes in the order of their labels, so that not even rounding tells of rows."""
        order = text_order(self.labels)
        members = self.members.tocsc()[:, order].tocsr()
        return Matched(self.rows[order], self.labels[order], self.info, members)

    def table(self, columns: dict[str, Any], record: dict[str, Any], by: Floats) -> pd.DataFrame:
        """A row for each set, with ``p_adj``, sorted by p-value, then by ``by`` and by name."""
        return set_table(self.info, {"size": self.sizes} | columns, record, by)

    def joined(self, genes: Ints, bounds: Ints) -> Ids:
        """The labels of each run of genes as one text."""
        labels, edges = self.labels[genes].tolist(), bounds.tolist()
        return np.array([";".join(labels[a:b]) for a, b in pairwise(edges)], object)


def set_table(
    info: pd.DataFrame, columns: dict[str, Any], record: dict[str, Any], by: Floats
) -> pd.DataFrame:
    """The table of ``Matched.table``, for any rows."""
    ordered = {name: values.to_numpy() for name, values in info.items()}
    for name, values in columns.items():
        ordered[name] = values
        if name == "p_value":
            ordered[name] = np.clip(values, np.finfo(float).tiny, 1.0)
            ordered["p_adj"] = adjust(ordered[name])
    order = text_order(info.index.to_numpy())
    order = order[np.lexsort([-by[order], ordered["p_value"][order]])]
    table = pd.DataFrame(
        {name: values[order] for name, values in ordered.items()}, info.index[order]
    )
    table.attrs = dict(record.items())
    return table


def match(
    genes: pd.DataFrame,
    tested: Bools,
    merits: list[Floats],
    sets: SetsLike,
    mapping: IdMapping,
    sizes: tuple[int, int | None],
) -> Matched:
    """Match the tested rows of a table to the sets whose size is then within the limits.

    Of the rows that share an id, the one that is highest in the first of ``merits`` stands for it,
    then in the next, and so on. A row with several ids is one gene, in the sets of all of them.
    """
    require_whole("min_size", sizes[0], 1, _MOST_GENES)
    if sizes[1] is not None:
        require_whole("max_size", sizes[1], sizes[0], _MOST_GENES)
    sets = read_gene_sets(sets) if isinstance(sets, str | os.PathLike) else GeneSets.of(sets)
    own, known = _row_ids(genes), _unversioned(sets.genes.to_numpy(object, copy=True))
    rows, ids = _translated(genes, own, mapping, known)
    kept = tested[rows] & ids.astype(bool)
    rows, ids = rows[kept], ids[kept]
    # The data's ids come first, so they are numbered in order unless some repeat.
    codes = pd.factorize(np.concatenate([ids, known]))[0]
    if len(ids) and codes[len(ids) - 1] < len(ids) - 1:
        rows, ids = _best_rows(rows, ids, merits, own, warning=mapping is None)
        codes = pd.factorize(np.concatenate([ids, known]))[0]
    places = np.where(codes < len(ids), codes, -1)[len(ids) :]
    _require_overlap(ids, known, places >= 0, mapping)
    genes_of_ids, chosen = pd.factorize(rows)
    labels = ids
    if len(chosen) < len(rows):
        names: list[list[str]] = [[] for _ in chosen]
        for gene, id_ in zip(genes_of_ids.tolist(), ids.tolist(), strict=True):
            names[gene].append(id_)
        labels = np.array(["/".join(sorted(several)) for several in names], object)
    numbers = np.append(genes_of_ids, -1)[places]
    members = renumber(sets.members.indptr, sets.members.indices, numbers, len(chosen))
    found = np.diff(members.indptr)
    # A set of all the genes has nothing to be compared with.
    most = min(sizes[1] or _MOST_GENES, len(chosen) - 1)
    usable = np.flatnonzero((found >= sizes[0]) & (found <= most))
    if not len(usable):
        raise InputError(
            f"No set can be tested: they have {found.min():,} to {found.max():,} of the "
            f"{len(chosen):,} genes in the data, with min_size={sizes[0]} and max_size={sizes[1]}."
        )
    members = members[usable] if len(usable) < len(sets) else members
    return Matched(chosen.astype(np.int64), labels, sets.info.iloc[usable], members)


def plain_ids(ids: Any) -> Ids:
    """Ids as text, and Ensembl's without their version."""
    return _unversioned(as_text_ids(ids))


def _row_ids(genes: pd.DataFrame) -> Ids:
    """The index, unless it only numbers the rows, for those numbers would pass for Entrez ids."""
    index = genes.index
    # The table may have been sorted or filtered since it was numbered.
    if index.dtype.kind == "i" and not index.name and index.max() < _MOST_THINNED * len(index):
        for name, column in genes.items():
            if name in _PANDAS_HEADINGS or is_gene_heading(str(name)):
                return plain_ids(column)
    return plain_ids(index)


def _unversioned(texts: Ids) -> Ids:
    listed = texts.tolist()
    joined = "".join(listed if all(listed) else filter(None, listed))
    for at, id_ in enumerate(
        listed if "ENS" in joined and ("." in joined or "_" in joined) else []
    ):
        if id_ and (versioned := _VERSIONED.fullmatch(id_)):
            texts[at] = versioned[1]
    return texts


def text_order(texts: Ids) -> Ints:
    """``argsort``, but quicker for text."""
    listed = texts.tolist()
    return np.array(sorted(range(len(listed)), key=listed.__getitem__), np.int64)


def _best_rows(
    rows: Ints, ids: Ids, merits: list[Floats], own: Ids, warning: bool
) -> tuple[Ints, Ids]:
    """The distinct ids in order, and the row that stands for each."""
    order = text_order(ids)
    rows, ids = rows[order], ids[order]
    is_first = np.append(True, ids[1:] != ids[:-1])
    if warning:
        warn(
            f"Several rows share the id {listing(pd.unique(ids[~is_first]))}. The one with the "
            "highest mean, or else the strongest score, stands for each."
        )
    keys = [-np.nan_to_num(merit[rows], nan=-np.inf) for merit in reversed(merits)]
    own_order = np.argsort(text_order(own[rows].astype(str)))
    best = np.lexsort([own_order, *keys, np.cumsum(is_first)])[is_first]
    return rows[best], ids[best]


def _translated(genes: pd.DataFrame, own: Ids, mapping: IdMapping, known: Ids) -> tuple[Ints, Ids]:
    """Pairs of a row and an id that it goes by."""
    if isinstance(mapping, str) and mapping in genes.columns:
        mapping = genes[mapping]
    if mapping is None or (isinstance(mapping, pd.Series) and mapping.index.equals(genes.index)):
        if mapping is None:
            return np.arange(len(own)), own
        listed = mapping.reset_index(drop=True).explode()
        return listed.index.to_numpy(), plain_ids(listed)
    columns = _mapping_columns(mapping, genes)
    distinct = pd.Index(own, dtype=object).dropna().unique()
    matches = [int(distinct.isin(column).sum()) for column in columns]
    source = columns.pop(int(np.argmax(matches)))
    if max(matches) < max(1, LEAST_OVERLAP * min(len(distinct), len(set(source)))):
        raise InputError(
            f"The mapping has only {max(matches):,} of the data's {len(distinct):,} ids. The data "
            f"have {_examples(distinct)}, and the mapping has {_examples(source)}."
        )
    target = max(columns, key=lambda column: len(set(column).intersection(known)))
    pairs = pd.DataFrame({"own": own, "row": np.arange(len(own))}).merge(
        pd.DataFrame({"own": source, "id": target}).dropna().drop_duplicates()
    )
    return pairs["row"].to_numpy(), pairs["id"].to_numpy(object)


def _mapping_columns(mapping: Any, genes: pd.DataFrame) -> list[Ids]:
    if isinstance(mapping, str | os.PathLike):
        try:
            with open_lines(mapping) as text:
                rows = table_rows(text)[1]
        except FileNotFoundError as error:
            raise FileNotFoundError(
                f"{error} Nor have the data such a column.{suggestion(mapping, genes.columns)}"
            ) from error
        if (width := rows.widths.max()) < 2:
            raise text.error("a mapping needs a column for each kind of id.")
        mapping = pd.DataFrame({at: rows.column(at) for at in range(width)})
        mapping = mapping.mask(mapping.isin(["NA", "N/A", "#N/A", "-", "---"]))
        return [plain_ids(column) for _, column in mapping.items()]
    if isinstance(mapping, Mapping):
        mapping = pd.Series(list(mapping.values()), list(mapping), object)
    if isinstance(mapping, pd.Series):
        mapping = mapping.explode().to_frame()
    if not isinstance(mapping, pd.DataFrame) or mapping.empty:
        raise InputError("mapping must be a column's name, a file, a dict, a Series or a table.")
    columns = [plain_ids(column) for _, column in mapping.items()]
    # Row numbers would pass for Entrez ids.
    numbered = len(columns) > 1 and mapping.index.dtype.kind == "i" and not mapping.index.name
    return columns if numbered else [plain_ids(mapping.index), *columns]


def _require_overlap(ids: Ids, known: Ids, shared: Bools, mapping: IdMapping) -> None:
    if shared.sum() >= max(1, LEAST_OVERLAP * min(len(ids), len(known))):
        return
    way_out = "Use sets with the data's kind of id, or translate the data's with mapping=."
    if 2 * shared.sum() < len({id_.upper() for id_ in ids} & {id_.upper() for id_ in known}):
        way_out = f"They differ in case, as the symbols of mouse and human do. {way_out}"
    raise InputError(
        f"Only {shared.sum():,} of the {len(known):,} genes in the sets are among the "
        f"{len(ids):,} in the data. The sets have ids such as {_examples(known[~shared])}, and the "
        f"data{'' if mapping is None else ', once mapped,'} have "
        f"{_examples(ids[~pd.Index(ids, dtype=object).isin(known)])}. {way_out}"
    )


def _examples(ids: Any) -> str:
    present = sorted({id_ for id_ in ids if id_})
    return listing(present[len(present) // 6 :: max(1, len(present) // 3)][:3]) or "none"
