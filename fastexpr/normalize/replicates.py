"""Joins technical replicates, such as the lanes of one library, into single samples."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd

from fastexpr import design, engine
from fastexpr.dataset import DataLike, Dataset, PathLike, as_dataset
from fastexpr.errors import InputError, require_choice
from fastexpr.labels import as_ids
from fastexpr_kernels.counts import add_columns
from fastexpr_kernels.jit import Floats, Ints


def collapse_replicates(
    data: DataLike,
    by: str,
    method: Literal["sum", "mean"] | None = None,
    *,
    store: PathLike | None = None,
    overwrite: bool = False,
) -> Dataset:
    """Make one sample of all those that share a value in the column ``by``.

    By default counts are added up and other values averaged; where the scale leaves that in
    doubt, ``method`` is required. A mean skips NaN; a sum is NaN if any of its parts is.

    The new samples are named by their value, in order of first appearance.
    They keep the columns that agree within every one of them, and gain ``replicates``.
    Transcript lengths are averaged, weighted by the counts.

    Examples
    --------
    >>> lanes = pd.DataFrame({"library": ["x", "y", "x"], "lane": [1, 1, 2]})
    >>> data = Dataset([[1, 20, 3]], samples=lanes, scale="counts")
    >>> collapse_replicates(data, "library").to_frame()
    library  x   y
    0        4  20
    """
    data = as_dataset(data)
    # Estimated counts are fractional, so values that merely look linear may well be counts.
    scale = data.declared_scale if data.scale == "linear" else data.scale
    if method is None and scale in (None, "unknown"):
        raise InputError(
            "It is not evident whether these values are counts. Pass method='sum' "
            "(--collapse-with sum) if they are, and otherwise 'mean'."
        )
    method = method or ("sum" if data.scale == "counts" else "mean")
    require_choice("method", method, ("sum", "mean"))
    if method == "sum":
        data.require_scale("linear", "Adding up replicates")
    codes, labels = design.factor(data.samples, by).factorize()
    sizes, firsts = np.bincount(codes), np.unique(codes, return_index=True)[1]
    agreed = {
        name: column.array[firsts]
        for name, column in data.samples.items()
        if name != by and _agrees(column, firsts[codes])
    }
    samples = pd.DataFrame(agreed | {"replicates": sizes}, as_ids(labels.tolist()).rename(by))

    def fill(
        function: Callable[..., None], matrices: list[engine.Matrix], target: engine.Target
    ) -> None:
        work = partial(function, codes, sizes)
        engine.map_genes(work, *matrices, label="Collapsing replicates", into=target, light=True)

    whole = method == "sum" and data.matrix.dtype.kind in "iu"
    return data.derive(
        partial(fill, _sums if method == "sum" else _means, [data.matrix]),
        scale="linear" if (data.scale, method) == ("counts", "mean") else scale,
        store=store,
        overwrite=overwrite,
        samples=samples,
        dtype=np.int64 if whole else np.float64,
        lengths=data.lengths and partial(fill, _mean_lengths, [data.matrix, data.lengths]),
    )


def _agrees(column: pd.Series, others: Ints) -> bool:
    """Whether each value equals that at ``others``, where two missing values count as equal."""
    values = column.array.factorize()[0]
    return bool((values == values[others]).all())


def _sums(codes: Ints, sizes: Ints, genes: slice, block: Floats, out: Floats) -> None:
    out[...] = add_columns(block, codes, len(sizes))


def _means(codes: Ints, sizes: Ints, genes: slice, block: Floats, out: Floats) -> None:
    missing, counts = np.isnan(block), sizes.astype(np.float64)
    if missing.any():
        block[missing] = 0
        counts = counts - add_columns(missing.astype(np.float64), codes, len(sizes))
    np.divide(add_columns(block, codes, len(sizes)), np.where(counts > 0, counts, np.nan), out=out)


def _mean_lengths(
    codes: Ints, sizes: Ints, genes: slice, counts: Floats, lengths: Floats, out: Floats
) -> None:
    weighted, totals = (add_columns(x, codes, len(sizes)) for x in (counts * lengths, counts))
    _means(codes, sizes, genes, lengths, out)
    np.divide(weighted, totals, out=out, where=totals > 0)
