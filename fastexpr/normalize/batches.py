"""Subtracts the fitted effects of known batches and covariates."""

from functools import partial
from typing import Any

import numpy as np

from fastexpr import engine
from fastexpr.dataset import DataLike, Dataset, PathLike, as_dataset
from fastexpr.design import DesignLike
from fastexpr.errors import InputError, listing, warn
from fastexpr.normalize.batch_model import BatchModel, read_batches, read_covariates
from fastexpr_kernels.jit import Bools, Floats


@engine.single_threaded_blas()
def remove_batch_effect(
    data: DataLike,
    batch: Any = None,
    design: DesignLike | None = None,
    *,
    covariates: Any = None,
    store: PathLike | None = None,
    overwrite: bool = False,
) -> Dataset:
    """Subtract batch effects from each gene, as limma's ``removeBatchEffect`` does.

    The result is for plots, clustering and prediction. To test genes, put the batch in the design.

    Parameters
    ----------
    data
        Log2 expression, (genes, samples). A gene is fitted on its finite values; others stay.
    batch
        A sample column, a list of them, or one label per sample. Numbers are labels here.
    design
        The effects to protect, as a formula such as ``"~ group"`` or a design matrix.
    covariates
        Numeric sample columns, or a table of numbers per sample, whose slopes are removed too.
        Genes are adjusted to where these are zero, so centre them to keep each gene's level.
    store, overwrite
        A path to write the result to, and whether to replace a store that is there.

    Raises
    ------
    ValueError
        If a batch or covariate is confounded with the design.

    Examples
    --------
    >>> remove_batch_effect([[1.0, 2.0, 5.0, 6.0]], ["a", "a", "b", "b"]).to_numpy().round(6)
    array([[3., 4., 3., 4.]])
    """
    data = as_dataset(data)
    data.require_scale("log2", "Batch removal")
    batches, slopes = read_batches(data.samples, batch), read_covariates(data.samples, covariates)
    if not batches and not slopes:
        raise InputError("There is nothing to remove: give batch= or covariates=.")
    model = BatchModel.of(data.samples, design, batches, slopes)

    def fill(target: engine.Target) -> None:
        work, rows = partial(_subtract, model), min(4 * len(model.columns), 128)
        partly = engine.map_genes(
            work, data.matrix, label="Removing batches", into=target, min_rows=rows, light=True
        )
        if partly.any():
            warn(
                f"Missing values hide some effects in gene {listing(data.genes.index[partly])}. "
                "Only the effects that can be estimated are removed there."
            )

    return data.derive(fill, scale=data.scale, store=store, overwrite=overwrite)


def _subtract(model: BatchModel, genes: slice, block: Floats, out: Floats) -> Bools:
    coefficients, undetermined = model.fit(block)
    unwanted = slice(model.n_protected, None)
    np.subtract(block, coefficients[:, unwanted] @ model.columns[unwanted], out=out)
    undetermined[undetermined] = coefficients[undetermined].any(axis=1)
    return undetermined
