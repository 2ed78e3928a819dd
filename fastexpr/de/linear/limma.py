"""Linear models for log-scale data."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from fastexpr import engine
from fastexpr.dataset import DataLike, Dataset, as_dataset
from fastexpr.de.linear.fit import LinearFit, Variance, check_variance
from fastexpr.de.linear.least_squares import LeastSquares
from fastexpr.de.linear.response import Response
from fastexpr.de.linear.sample_effects import SampleEffects
from fastexpr.design import DesignLike, prepare
from fastexpr.design.columns import get_column
from fastexpr.errors import InputError, listing, require_flag
from fastexpr.labels import locate, own_ids
from fastexpr_kernels.jit import Floats


@engine.single_threaded_blas()
def limma(
    data: DataLike,
    design: DesignLike,
    *,
    trend: bool = False,
    robust: bool = False,
    weights: Any = None,
    sample_weights: bool = False,
    block: str | None = None,
    correlation: float | None = None,
    variance: Variance = "auto",
    drop_missing: bool = False,
) -> LinearFit:
    """Fit a linear model to each gene and moderate the variances, as ``lmFit`` and ``eBayes`` do.

    Parameters
    ----------
    data
        Log2 expression, (genes, samples). A gene is fitted on its finite values.
    design
        A formula on the sample table, such as ``"~ batch + group"``, or a design matrix.
    trend
        Let the prior variance depend on the mean, as suits log-CPM.
    robust
        Keep genes with extreme variances from distorting the prior.
    weights
        Precision weights: one per sample (or the name of a sample column that holds them), or a
        (genes, samples) matrix, in which zero or NaN leaves a value out.
    sample_weights
        Estimate a quality weight for each sample, as ``arrayWeights`` does.
    block
        A sample column, such as ``"donor"``, whose samples are correlated with one another.
    correlation
        That correlation. By default it is the consensus of ``duplicateCorrelation``.
    variance
        With ``"auto"``, two levels of a factor that has more use their own residual variance once
        they leave 30 residual df, and ``against_rest`` uses that of each level.
        ``"pooled"`` always uses all samples, as limma does.
    drop_missing
        Leave out samples with a missing covariate, instead of refusing them.

    Notes
    -----
    Reads the data once, and again for ``block`` or ``sample_weights``.
    Smyth (2004), Stat. Appl. Genet. Mol. Biol. 3, article 3.

    Examples
    --------
    >>> import fastexpr as fx
    >>> values = np.random.default_rng(0).normal(8, 0.3, (500, 6))
    >>> values[0, 3:] += 3
    >>> data = fx.Dataset(values, samples=pd.DataFrame({"group": list("aaabbb")}))
    >>> table = limma(data, "~ group").test(("group", "b", "a"))
    >>> table.index[table["p_adj"] < 0.01].tolist()
    ['0']
    """
    check_variance(variance)
    require_flag("trend", trend, " It follows each gene's mean, and takes no other covariate.")
    require_flag("robust", robust)
    whole = as_dataset(data)
    whole.require_scale("log2", "limma")
    response = _weighted_values(whole, weights)
    shared = not (response.has_gene_weights or block is not None)
    data, checked = prepare(whole, design, drop_missing=drop_missing, shared_weights=shared)
    effects = SampleEffects.checked(data, checked, sample_weights, block, correlation)
    if data is not whole:
        response = response.select(slice(None), whole.samples.index.get_indexer(data.samples.index))
    if response.sample_weights is not None:
        _require_positive(response.sample_weights, data.samples.index)
    model = LeastSquares(effects.estimate(response, checked.basis), checked.basis)
    if (negative := model.estimates.negative_weight).any():
        raise InputError(f"Gene {listing(data.genes.index[negative])} has a negative weight.")
    everything = np.ones(data.shape[0], bool)
    return LinearFit(
        data, checked, model, everything, trend=trend, robust=robust, variance=variance
    )


def _weighted_values(data: Dataset, weights: Any) -> Response:
    if weights is None:
        return Response((data.matrix,))
    if isinstance(weights, str):
        weights = get_column(data.samples, weights)
    elif isinstance(weights, Mapping):
        weights = pd.Series(weights)
    if len(np.shape(weights)) == 2:
        return Response((data.matrix, data.aligned(weights, "weights")))
    try:
        values = np.array(weights, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"The weights must be numbers: {error}.") from error
    if isinstance(weights, pd.Series) and (names := own_ids(weights.index)) is not None:
        values = values[locate(names, data.samples.index, "sample", "The weights vector")]
    if values.shape != (data.shape[1],):
        raise InputError(f"There are {values.size:,} weights for {data.shape[1]:,} samples.")
    return Response((data.matrix,), values)


def _require_positive(weights: Floats, ids: pd.Index) -> None:
    if (bad := ~(np.isfinite(weights) & (weights > 0))).any():
        raise InputError(
            f"The weight of sample {listing(ids[bad])} is not a positive number. "
            "To leave samples out, use data.select(samples=...)."
        )
