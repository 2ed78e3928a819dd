"""Design matrices for log-ratios, from the samples that each array compares."""

import re
import unicodedata
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from fastexpr.dataset import Dataset
from fastexpr.design.columns import get_column, is_missing
from fastexpr.errors import InputError, listing, suggestion
from fastexpr.files import PathLike
from fastexpr.io.reading import UserTable
from fastexpr.io.spotted import RawArrays
from fastexpr.io.spotted.finding import named_by_files, without_endings
from fastexpr.labels import as_ids, folded
from fastexpr.microarray.spotted.within import LogRatios

DYE = "dye"


def two_color_design(
    targets: pd.DataFrame | PathLike | RawArrays | LogRatios | Dataset,
    reference: str,
    *,
    dye_effect: bool = False,
    red: str | None = None,
    green: str | None = None,
) -> pd.DataFrame:
    """The design for ``fx.de.limma`` on log-ratios, as limma's ``modelMatrix`` makes it.

    Parameters
    ----------
    targets
        A table with a row for each array or its path, or arrays that were read with one. If a
        table lists the files, the design's rows are named after them, so their order is free.
    reference
        The sample that the others are compared with, directly or through other samples.
    dye_effect
        Add the column ``"dye"``, for each spot's own bias towards red. That needs a dye swap or
        a loop.
    red, green
        The columns that name each array's samples. By default they have Cy5 and Cy3 in their names.

    Returns
    -------
    A column for each other sample, whose coefficient is its log2 fold change over the reference.

    Examples
    --------
    >>> targets = pd.DataFrame({"Cy3": ["wt", "ko", "wt"], "Cy5": ["ko", "wt", "ko"]})
    >>> two_color_design(targets, "wt", dye_effect=True)
       dye   ko
    0  1.0  1.0
    1  1.0 -1.0
    2  1.0  1.0
    """
    table = _table(targets)
    reds, greens = _labels(table, red, "red", "Cy5"), _labels(table, green, "green", "Cy3")
    names, reference = sorted({*reds, *greens}), str(reference)
    _refuse_misspellings(names)
    if reference not in names:
        raise InputError(
            f"The reference {reference!r} is none of the samples {listing(names, 10)}."
            + suggestion(reference, names)
        )
    if len(names) == 1:
        raise InputError(f"Every channel holds {reference!r}, so there is nothing to compare.")
    _require_connected(reds, greens, reference)
    others = [name for name in names if name != reference]
    place = {name: at for at, name in enumerate([*others, reference])}
    units = np.eye(len(names), len(others))
    values = units[[place[name] for name in reds]] - units[[place[name] for name in greens]]
    design = pd.DataFrame(values, table.index, others)
    if dye_effect:
        if DYE in others:
            raise InputError(f"A sample is called {DYE!r}, as the dye effect is. Rename it.")
        design.insert(0, DYE, 1.0)
    if dye_effect and np.linalg.matrix_rank(design) < design.shape[1]:
        raise InputError(
            "The dye effect cannot be told from the differences between samples, because the "
            "arrays have no dye swap or loop. Pass dye_effect=False."
        )
    return design


def _table(targets: object) -> pd.DataFrame:
    source = targets.m if isinstance(targets, LogRatios) else targets
    if isinstance(source, RawArrays | Dataset):
        return source.samples
    if isinstance(source, str | Path):
        source = UserTable(source, "sample").frame
    if not isinstance(source, pd.DataFrame):
        raise InputError("Pass the arrays that read_arrays(targets=...) returned, or the targets.")
    return source if _is_named(source) else named_by_files(source)


def _is_named(targets: pd.DataFrame) -> bool:
    names = as_ids(targets.index)
    return targets.index.dtype.kind not in "iu" and without_endings(names).equals(names)


def _labels(table: pd.DataFrame, chosen: str | None, color: str, dye: str) -> list[str]:
    if chosen is None:
        names = {str(name): folded(str(name)) for name in table.columns}
        found = [name for name, plain in names.items() if plain in (dye.lower(), color)]
        found = found or [
            n for n, plain in names.items() if re.match(f"(?!file).*{dye.lower()}", plain)
        ]
        if len(found) != 1:
            raise InputError(
                f"The targets need one {dye} column, but they have {listing(names, 10) or 'none'}. "
                f"Name it with {color}=."
            )
        chosen = found[0]
    column = get_column(table, chosen)
    if (missing := is_missing(column)).any():
        raise InputError(f"Array {listing(table.index[missing])} has no sample in {chosen!r}.")
    return as_ids(column).tolist()


def _refuse_misspellings(names: list[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        plain = "".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".,;")
        if (other := seen.setdefault(plain, name)) != name:
            raise InputError(
                f"The samples {other!r} and {name!r} differ only in case, spacing or a stop. "
                "Spell them alike if they are the same, and otherwise rename one."
            )


def _require_connected(reds: list[str], greens: list[str], reference: str) -> None:
    partners = defaultdict(set)
    for red, green in zip(reds, greens, strict=True):
        partners[red].add(green)
        partners[green].add(red)
    reached, waiting = {reference}, [reference]
    while waiting:
        waiting += (new := partners[waiting.pop()] - reached)
        reached |= new
    if apart := sorted({*reds, *greens} - reached):
        raise InputError(
            f"No chain of arrays links {listing(apart)} with the reference {reference!r}, so "
            "log-ratios cannot compare them. Analyse those arrays on their own."
        )
