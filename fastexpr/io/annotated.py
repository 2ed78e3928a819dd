"""An AnnData object as a dataset. Its matrices are samples x genes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastexpr import engine
from fastexpr.dataset import Dataset
from fastexpr.errors import InputError, listing, suggestion
from fastexpr.io.h5ad import OnDisk
from fastexpr.io.scanpy_logs import in_base_two
from fastexpr.scale import SCALES, Scale, infer_scale

RECORD, LENGTHS = "fastexpr", "lengths"


def from_anndata(adata: Any, layer: str | None = None, *, scale: Scale | None = None) -> Dataset:
    """``X``, a layer or ``"raw"`` as a dataset, with ``var`` and ``obs`` as its tables.

    Nothing is copied, and a backed ``X`` stays on disk. A layer called ``lengths`` becomes the
    transcript lengths. ``Dataset(adata)``, and so every method, does this with ``X``.
    Unless ``scale`` is given, what scanpy's ``log1p`` made is read in base 2.

    Examples
    --------
    >>> import anndata
    >>> adata = anndata.AnnData(np.ones((2, 3)), layers={"counts": np.full((2, 3), 5)})
    >>> from_anndata(adata, "counts", scale="counts")
    <Dataset: 3 genes x 2 samples, scale counts, in memory; sample columns: none>
    """
    layers = {name: values for name, values in adata.layers.items() if name is not None}
    genes, lengths = adata.var, layers.get(LENGTHS) if layer != LENGTHS else None
    if layer in layers:
        matrix = engine.as_matrix(layers[layer].T)
    elif layer == "raw" and adata.raw is not None:
        genes, lengths = adata.raw.var, None
        matrix = _backed(adata, "raw/X") if adata.isbacked else engine.as_matrix(adata.raw.X.T)
    elif layer in (None, "X") and (adata.isbacked or adata.X is not None):
        matrix = _backed(adata, "X") if adata.isbacked else engine.as_matrix(adata.X.T)
        scale = scale or _recorded_scale(adata.uns, matrix)
    else:
        names = [*layers, *["raw"] * (adata.raw is not None)]
        raise InputError(
            f"The AnnData has no {layer or 'X'!r}.{suggestion(layer, names)} The layers that "
            f"fx.interop.from_anndata(adata, layer) can take: {listing(names, 20) or 'none'}."
        )
    if not scale and "log1p" in adata.uns:
        matrix, scale = in_base_two(matrix, adata.uns["log1p"], layer)
    lengths = None if lengths is None else lengths.T
    return Dataset(matrix, adata.obs, genes, scale=scale, lengths=lengths)


class _Writable(OnDisk):
    """In a file that is open for writing, whose date moves whenever it is read."""

    def _version(self) -> int:
        return 0


def _backed(adata: Any, key: str) -> engine.Matrix:
    element = adata.file[key]
    matrix = (OnDisk if element.file.mode == "r" else _Writable)(adata.filename, key, element)
    if not adata.is_view:
        return matrix
    # A view has no public record of its positions. Asking for its X would load it, and its names
    # may repeat or have been changed since the file was read.
    chosen: list[Any] = [adata._vidx if key == "X" else slice(None), adata._oidx]
    return matrix.select(*(at if isinstance(at, slice) else np.atleast_1d(at) for at in chosen))


def _recorded_scale(uns: Mapping[str, Any], matrix: engine.Matrix) -> Scale | None:
    """The scale that ``to_anndata`` noted, unless the values have evidently changed since."""
    record = uns.get(RECORD)
    if not isinstance(record, Mapping) or record.get("scale") not in SCALES or "log1p" in uns:
        return None
    return record["scale"] if record.get("inferred") == infer_scale(matrix) else None
