"""What users know about each cell type: its RNA content, and the class that it belongs to."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from fastexpr.design import factor
from fastexpr.errors import InputError, listing, suggestion, warn
from fastexpr.labels import as_ids, locate
from fastexpr_kernels.jit import Floats, Ints

#: A value for each cell type, by name.
PerType: TypeAlias = Mapping[Any, Any] | pd.Series

OTHER = "other"


class Content(NamedTuple):
    """The RNA in one cell of each type and, if it is known, in a cell of no listed type."""

    types: Floats
    other: float | None = None


def read_content(given: PerType | None, types: pd.Index) -> Content:
    """The checked ``mrna_content`` argument, in the order of ``types``."""
    if given is None:
        return Content(np.ones(len(types)))
    values = _by_name(given, "mrna_content")
    wanted = types.append(pd.Index([OTHER])) if OTHER in values.index.difference(types) else types
    values = values.iloc[locate(values.index, wanted, "cell type", "mrna_content")]
    numbers = pd.to_numeric(values, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    if (bad := ~((numbers > 0) & (numbers < np.inf))).any():
        raise InputError(
            f"The mRNA content of {listing(wanted[bad])} must be a number above 0, not "
            f"{listing(values[bad].tolist())}."
        )
    return Content(numbers[: len(types)], numbers[-1] if len(wanted) > len(types) else None)


def cell_shares(rna: Floats, content: Content, leaves_other: bool) -> Floats:
    """Shares of cells from amounts of RNA, (samples, types). NaN for a sample without any."""
    cells = rna / content.types
    if leaves_other:
        known = np.minimum(rna.sum(axis=1), 1)
        # Without a content of their own, other cells are like the average known cell.
        per_rna = np.divide(cells.sum(axis=1), known, out=np.ones_like(known), where=known > 0)
        rest = (1 - known) * (per_rna if content.other is None else 1 / content.other)
        cells = np.column_stack([cells, rest])
    totals = cells.sum(axis=1)
    return cells / np.where(totals > 0, totals, np.nan)[:, None]


def classify(types: pd.Index, classes: PerType) -> tuple[Ints, pd.Index]:
    """Each type's class as a number, and the names of the classes in order of appearance."""
    given = _by_name(classes, "classes").dropna()
    if not all(map(pd.api.types.is_scalar, given)):
        raise InputError("classes must map each type to its class, as in {'CD4': 'T', 'CD8': 'T'}.")
    if len(unknown := given.index.difference(types, sort=False)):
        problem = f"There is no cell type {listing(unknown)} to collapse."
        problem += suggestion(unknown[0], types)
        if not given.index.isin(types).any():
            raise InputError(f"{problem} The types are {listing(types, 12)}.")
        warn(problem)
    factor(pd.DataFrame({"classes": as_ids(given)}), "classes")  # Refuses 'T' beside 't'.
    named = types.isin(given.index)
    labels = types.to_numpy(object, copy=True)
    labels[named] = as_ids(given)[locate(given.index, types[named], "cell type", "classes")]
    codes, names = pd.factorize(labels)
    return codes, as_ids(names.tolist())


def _by_name(given: Any, name: str) -> pd.Series:
    if isinstance(given, pd.DataFrame) and given.shape[1] == 1:
        given = given.iloc[:, 0]
    if not isinstance(given, Mapping | pd.Series):
        raise InputError(f"{name} must be a mapping or a Series, with the cell types as its keys.")
    values = given if isinstance(given, pd.Series) else pd.Series(dict(given), dtype=object)
    return values.set_axis(as_ids(values.index))
