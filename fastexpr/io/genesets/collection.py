"""Many gene sets, held as one sparse table."""

import reprlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fastexpr.errors import InputError, listing
from fastexpr.io.grid import coded

_SPACES = " \t\r\n\u00a0"


class GeneSets(Mapping[str, list[str]]):
    """A read-only mapping from the name of each set to its genes.

    Attributes
    ----------
    info
        A row for each set, with what its source says about it. Results repeat these columns.
    genes
        The id of every gene in any set.
    members
        A boolean SciPy CSR array, (sets, genes), which may repeat an entry as its source did.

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
        for kind in set(map(type, lists)):
            if issubclass(kind, str | bytes) or not issubclass(kind, Collection):
                at = list(map(type, lists)).index(kind)
                raise InputError(
                    f"The set {names[at]!r} must be a list of genes, not {reprlib.repr(lists[at])}."
                )
        if len(set(names)) < len(names):
            index = pd.Index(names, dtype=object)
            raise InputError(f"Several sets are called {listing(index[index.duplicated()])}.")
        bounds = np.cumsum([0, *map(len, lists)])
        if not bounds[-1]:
            raise InputError("The gene sets are all empty.")
        return cls.of_codes(names, bounds, *_numbered(lists, int(bounds[-1])))

    @classmethod
    def of_codes(cls, names: list[str], bounds: Any, codes: Any, distinct: list[Any]) -> "GeneSets":
        """Sets that are runs of codes, each of which is the position of a gene in ``distinct``."""
        if (ids := as_text_ids(distinct)).tolist() == distinct:
            members = _sparse_rows(bounds, codes, len(ids))
        else:
            numbers, ids = pd.factorize(ids)
            members = renumber(bounds, codes, numbers, len(ids))
        return cls(
            pd.DataFrame(index=pd.Index(names, dtype=object)), pd.Index(ids, dtype=object), members
        )

    def __getitem__(self, name: str) -> list[str]:
        row = self.info.index.get_loc(name)
        start, stop = self.members.indptr[row:][:2]  # type: ignore[misc]
        return list(dict.fromkeys(self.genes.to_numpy()[self.members.indices[start:stop]]))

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
    return coo_array((np.ones(len(rows), bool), (rows, columns)), shape=shape).tocsr()


def renumber(bounds: Any, codes: Any, numbers: Any, n_columns: int) -> Any:
    """A boolean CSR array whose rows are runs of codes, and whose columns are their numbers."""
    from fastexpr_kernels.set_members import renumbered

    arrays = (np.asarray(array, np.int32) for array in (bounds, codes, numbers))
    return _sparse_rows(*renumbered(*arrays), n_columns)


def _sparse_rows(bounds: Any, columns: Any, n_columns: int) -> Any:
    from scipy.sparse import csr_array

    arrays = np.ones(len(columns), bool), columns, bounds.astype(columns.dtype)
    return csr_array(arrays, (len(bounds) - 1, n_columns))


def as_text_ids(ids: Any) -> NDArray[np.object_]:
    """Ids as text without padding, or None where there is none. The number 7157.0 is "7157"."""
    texts = ids.tolist() if hasattr(ids, "tolist") else list(ids)
    try:
        joined = "".join(texts)
        clean = all(texts) and not any(space in joined for space in _SPACES)
    except TypeError:
        clean = False
    if not clean:
        texts = [id_.strip() or None if isinstance(id_, str) else _as_text(id_) for id_ in texts]
    return np.fromiter(texts, object, len(texts))


def _numbered(lists: list[Any], total: int) -> tuple[NDArray[Any], list[Any]]:
    """A code for each member of each list, and the distinct members."""
    # Hashing one long text is several times faster than hashing each of its Python strings.
    with suppress(TypeError, UnicodeError):
        packed = bytearray()
        for genes in filter(len, lists):
            packed += "\0".join(genes).encode()
            packed.append(0)
        codes, distinct = coded(packed)
        if len(codes) == total:
            return codes, distinct
    members = np.fromiter(chain.from_iterable(lists), object, total)
    try:
        numbers, found = pd.factorize(members, use_na_sentinel=False)
    except TypeError as error:
        raise InputError(f"A set must be a flat list of genes: {error}.") from error
    return numbers, found.tolist()


def _as_text(id_: Any) -> str | None:
    if pd.isna(id_) is True:
        return None
    return str(int(id_) if isinstance(id_, float | np.floating) and id_.is_integer() else id_)
