"""Many gene sets, held as one sparse table."""

import reprlib
from collections.abc import Collection, Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fastexpr.errors import InputError, listing


class GeneSets(Mapping[str, list[str]]):
    """A read-only mapping from the name of each set to its genes.

    Attributes
    ----------
    info
        A row for each set, with what its source says about it. Results repeat these columns.
    genes
        The id of every gene in any set.
    members
        A boolean SciPy CSR array, (sets, genes).

    Examples
    --------
    >>> sets = GeneSets.of({"glycolysis": ["HK1", "PFKM", "HK1"]})
    >>> sets["glycolysis"]
    ['HK1', 'PFKM']
    """

    def __init__(self, info: pd.DataFrame, genes: pd.Index, members: Any) -> None:
        self.info, self.genes, self.members = info.rename_axis("set"), genes, members

    @classmethod
    def of(cls, sets: Mapping[Any, Collection[Any]]) -> "GeneSets":
        """The sets of any mapping from names to collections of genes."""
        if isinstance(sets, GeneSets):
            return sets
        if not isinstance(sets, Mapping | pd.Series) or not len(sets):
            raise InputError(
                "The gene sets must be a file, or a mapping from the name of each set to its "
                f"genes, not {reprlib.repr(sets)}."
            )
        names, lists = [str(name) for name, _ in sets.items()], [genes for _, genes in sets.items()]
        for name, genes in zip(names, lists, strict=True):
            if isinstance(genes, str | bytes) or not isinstance(genes, Collection):
                raise InputError(f"Set {name!r} must be a list of genes: {reprlib.repr(genes)}.")
        index = pd.Index(names)
        if index.has_duplicates:
            raise InputError(f"Several sets are called {listing(index[index.duplicated()])}.")
        sizes = list(map(len, lists))
        flat = np.fromiter(chain.from_iterable(lists), object, sum(sizes))
        return cls.of_pairs(pd.DataFrame(index=index), np.arange(len(sizes)).repeat(sizes), flat)

    @classmethod
    def of_pairs(cls, info: pd.DataFrame, rows: NDArray[Any], genes: NDArray[Any]) -> "GeneSets":
        """Sets in which ``genes[i]`` belongs to row ``rows[i]`` of ``info``."""
        codes, distinct = pd.factorize(genes)
        recoded, ids = pd.factorize(as_text_ids(distinct))
        codes = np.append(recoded, -1)[codes]
        return cls(info, pd.Index(ids, object), incidence(rows, codes, (len(info), len(ids))))

    def __getitem__(self, name: str) -> list[str]:
        row = self.info.index.get_loc(name)
        start, stop = self.members.indptr[row:][:2]  # type: ignore[misc]
        return self.genes.to_numpy()[self.members.indices[start:stop]].tolist()

    def __iter__(self) -> Iterator[str]:
        return iter(self.info.index)

    def __len__(self) -> int:
        return len(self.info)

    def __repr__(self) -> str:
        return f"<{len(self):,} gene sets of {len(self.genes):,} genes: {listing(self, 3)}>"


def incidence(rows: NDArray[Any], columns: NDArray[Any], shape: tuple[int, int]) -> Any:
    """A boolean CSR array that is true at these places. A negative row or column is skipped."""
    from scipy.sparse import coo_array

    if not (known := (rows >= 0) & (columns >= 0)).all():
        rows, columns = rows[known], columns[known]
    # Going by way of the other orientation sorts each row in linear time.
    pairs = coo_array((np.ones(len(rows), bool), (rows, columns)), shape=shape)
    return pairs.tocsc().tocsr()


def as_text_ids(ids: Any) -> NDArray[np.object_]:
    """Ids as text without padding, or None where there is none. The number 7157.0 is "7157"."""
    listed = ids.tolist() if hasattr(ids, "tolist") else list(ids)
    texts = [id_.strip() or None if isinstance(id_, str) else _as_text(id_) for id_ in listed]
    return np.array(texts, object)


def _as_text(id_: Any) -> str | None:
    if pd.isna(id_) is True:
        return None
    return str(int(id_) if isinstance(id_, float | np.floating) and id_.is_integer() else id_)
