"""Datasets and results into AnnData, whose matrices are samples x genes."""

from collections.abc import Mapping
from typing import Any

import anndata
import numpy as np
import pandas as pd

from fastexpr.dataset import DataLike, Dataset, as_dataset
from fastexpr.errors import InputError, listing
from fastexpr.io.annotated import LENGTHS, RECORD
from fastexpr.labels import as_ids, locate, own_ids
from fastexpr.scale import infer_scale


def to_anndata(data: DataLike) -> Any:
    """A copy in memory, with the tables, any declared scale, and any lengths as a layer.

    For data larger than memory, write a store or an h5ad file, which AnnData opens.

    Examples
    --------
    >>> to_anndata(pd.DataFrame({"a": [0, 7, 1], "b": [3, 9, 2]})).shape
    (2, 3)
    """
    data = as_dataset(data)
    adata = anndata.AnnData(data.to_numpy().T, obs=data.samples.copy(), var=data.genes.copy())
    adata.uns[RECORD] = {"scale": data.declared_scale or "", "inferred": infer_scale(data.matrix)}
    if data.lengths is not None:
        adata.layers[LENGTHS] = Dataset(data.lengths).to_numpy().T
    return adata


def annotate(
    adata: Any,
    *,
    var: Mapping[str, Any] | None = None,
    obs: Mapping[str, Any] | None = None,
    varm: Mapping[str, Any] | None = None,
    obsm: Mapping[str, Any] | None = None,
    layers: Mapping[str, DataLike] | None = None,
) -> None:
    """Put results into ``adata``, in place, matched by name. What they lack becomes NaN.

    Parameters
    ----------
    var, obs
        Keys and per-gene or per-sample results. A Series becomes the column ``key``, and a table
        the columns ``key_<column>``.
    varm, obsm
        Keys and tables of numbers, such as loadings and scores, which become arrays.
    layers
        Keys and datasets, (genes, samples).

    Examples
    --------
    >>> adata = anndata.AnnData(pd.DataFrame({"g1": [1.0], "g2": [2.0]}, index=["s"]))
    >>> annotate(adata, var={"de": pd.DataFrame({"p_adj": [0.01]}, index=["g2"])})
    >>> adata.var["de_p_adj"].tolist()
    [nan, 0.01]
    """
    ids = {"gene": as_ids(adata.var_names), "sample": as_ids(adata.obs_names)}
    # Everything is matched first, so that an error leaves adata as it was.
    ready: list[tuple[str, str, Any]] = []
    for slot, kind, results in (("var", "gene", var), ("obs", "sample", obs)):
        for key, result in _items(slot, results):
            table = _matched(result, ids[kind], kind)
            for name, column in table.items():
                heading = key if isinstance(result, pd.Series) else f"{key}_{name}"
                ready.append((slot, heading, column.array))
    for slot, kind, results in (("varm", "gene", varm), ("obsm", "sample", obsm)):
        for key, result in _items(slot, results):
            ready.append((slot, key, _matched(result, ids[kind], kind).to_numpy(np.float64)))
    for key, result in _items("layers", layers):
        ready.append(("layers", key, _layer(as_dataset(result), ids)))
    for slot, key, values in ready:
        getattr(adata, slot)[key] = values


def _items(slot: str, results: Any) -> Any:
    if results is not None and not isinstance(results, Mapping):
        raise InputError(f"{slot} takes keys and results, such as {slot}={{'name': result}}.")
    return (results or {}).items()


def _places(names: pd.Index | None, ids: pd.Index, kind: str) -> np.ndarray:
    if names is None:
        raise InputError(f"The result has no {kind} ids to match it by.")
    places = locate(ids, names, kind, "The AnnData")
    if len(np.unique(places)) < len(places):
        raise InputError(f"The result repeats the {kind} {listing(names[names.duplicated()])}.")
    return places


def _matched(result: Any, ids: pd.Index, kind: str) -> pd.DataFrame:
    table = pd.DataFrame(result)
    return table.set_axis(_places(own_ids(table.index), ids, kind)).reindex(range(len(ids)))


def _layer(data: Dataset, ids: Mapping[str, pd.Index]) -> np.ndarray:
    rows = _places(data.samples.index, ids["sample"], "sample")
    columns = _places(data.genes.index, ids["gene"], "gene")
    if data.samples.index.equals(ids["sample"]) and data.genes.index.equals(ids["gene"]):
        return data.to_numpy().T
    values = np.full((len(ids["sample"]), len(ids["gene"])), np.nan)
    values[np.ix_(rows, columns)] = data.to_numpy().T
    return values
