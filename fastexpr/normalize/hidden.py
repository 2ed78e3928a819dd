"""Estimates unwanted variation that nobody recorded, from control genes or from residuals."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fastexpr import engine
from fastexpr.dataset import DataLike, Dataset, PathLike, as_dataset, chosen_positions
from fastexpr.design import Design, DesignLike, make_design
from fastexpr.errors import InputError, listing, require_flag
from fastexpr.limits import require_seed, require_whole
from fastexpr.normalize import components
from fastexpr.normalize.batch_model import BatchModel
from fastexpr.normalize.batches import remove_batch_effect
from fastexpr.normalize.components import Components, Residuals
from fastexpr.normalize.counts import refuse_empty_samples
from fastexpr.normalize.depth import log_cpm
from fastexpr.normalize.filters import filter_by_expression
from fastexpr.normalize.scaling import scaling_factors
from fastexpr_kernels.jit import Floats

_MOST_CANDIDATES = 30
_BISQUARE_REACH, _MAD_TO_SD, _ROBUST_STEPS = 4.685, 1.4826, 10
# Noise is never taken to be more than this share of the loadings.
_MOST_NOISE = 0.8


@dataclass(frozen=True, repr=False)
class UnwantedFactors:
    """The result of ``fx.normalize.ruv`` and ``fx.normalize.hidden_factors``.

    Attributes
    ----------
    factors
        (samples, factors), each with mean 0 and standard deviation 1.
    explained
        The share of the decomposed variance that each factor accounts for.
    data
        The input, with the factors as further columns of its sample table.
    """

    factors: pd.DataFrame
    explained: pd.Series
    data: Dataset
    _protected: DesignLike | None
    _library_sizes: Floats | None

    @property
    def design(self) -> str | pd.DataFrame:
        """The given design with the factors added, to fit to ``data``."""
        given = "~ 1" if self._protected is None else self._protected
        if isinstance(given, str):
            return " + ".join([given, *self.factors.columns])
        return make_design(self.data.samples, given).to_frame().join(self.factors)

    def corrected(self, *, store: PathLike | None = None, overwrite: bool = False) -> Dataset:
        """Log2 values (log-CPM for counts) without the factors' effects. Not for testing."""
        if self.factors.columns.empty:
            raise InputError("No factors were found, so there is nothing to remove.")
        self.data.check_store(store, overwrite)
        values = _log_values(self.data, self._library_sizes)
        return remove_batch_effect(
            values, None, self._protected, covariates=self.factors, store=store, overwrite=overwrite
        )

    def __repr__(self) -> str:
        found = listing(self.factors.columns) or "none"
        return f"<Unwanted factors of {len(self.factors):,} samples: {found}>"


@engine.single_threaded_blas()
def ruv(
    data: DataLike, controls: Any, n_factors: int = 1, *, design: DesignLike | None = None
) -> UnwantedFactors:
    """Find unwanted factors as the principal components of control genes (RUV-2, or RUVg).

    Parameters
    ----------
    data
        Log2 expression or counts, (genes, samples). Counts are taken as TMM-scaled log-CPM.
    controls
        Genes that the effects of interest do not change, such as spike-ins or housekeeping genes:
        their ids, a boolean mask, or the name of a boolean gene column.
    design
        The effects of interest. They play no part in the factors, but the result adds the factors
        to this design and protects it in ``corrected``.

    Notes
    -----
    Gagnon-Bartsch and Speed (2012), Biostatistics 13, 539-552.

    Examples
    --------
    >>> import fastexpr as fx
    >>> data = fx.simulate.counts(2000, 12)
    >>> found = ruv(data, ~data.genes["is_de"], 2, design="~ group")
    >>> found.design
    '~ group + ruv1 + ruv2'
    >>> table = fx.de.voom(found.data, found.design).test(("group", "treated", "control"))
    """
    data = as_dataset(data)
    checked = None if design is None else make_design(data.samples, design)
    chosen = _control_genes(data, controls)
    most = min(len(chosen), _room(Residuals.of(checked, data.shape[1], False)))
    why = f" for {len(chosen):,} control genes and this design on {data.shape[1]:,} samples"
    require_whole("n_factors", n_factors, 1, most, why)
    _require_free_names(data, "ruv", n_factors)
    sizes = _library_sizes(data)
    values = data.select(genes=chosen)
    if sizes is not None:
        totals = engine.map_samples(_totals, values.matrix, label="Control genes", light=True)
        refuse_empty_samples(data, totals, " in the control genes")
    values = _log_values(values, sizes)
    found = components.decompose(values, Residuals.of(None, data.shape[1], False), n_factors)
    _require_variance(found)
    return _result(data, design, checked, sizes, "ruv", found.directions, found.shares)


@engine.single_threaded_blas()
def hidden_factors(
    data: DataLike,
    design: DesignLike,
    n_factors: int | None = None,
    *,
    scale: bool = False,
    seed: int = 0,
) -> UnwantedFactors:
    """Find unwanted factors from the principal components of a design's residuals.

    Residuals cannot show how far a factor differs between the groups, and a test that ignored
    this would credit that difference to the groups. So it is estimated too, by a robust regression
    of the genes' effects on their loadings. That assumes that the true effects are few, or
    unrelated to the loadings.

    Parameters
    ----------
    data
        Log2 expression or counts, (genes, samples). Counts are filtered by expression and taken
        as TMM-scaled log-CPM. Genes with missing values take no part, with a warning.
    design
        The known effects, as a formula or a design matrix.
    n_factors
        By default, as many as exceed those of 19 permuted matrices: possibly none, and at most 30
        or half the residual degrees of freedom.
    scale
        Give every gene's residuals unit variance first.
    seed
        For the permutations.

    Examples
    --------
    >>> import fastexpr as fx
    >>> data = fx.simulate.counts(2000, 24, covariates=1)
    >>> found = hidden_factors(data, "~ group")
    >>> found.design
    '~ group + hidden1'
    >>> bool(abs(found.factors["hidden1"].corr(data.samples["x1"])) > 0.99)
    True
    """
    data = as_dataset(data)
    checked = make_design(data.samples, design)
    require_flag("scale", scale, components.SCALE_HINT)
    residuals = Residuals.of(checked, data.shape[1], scale)
    require_seed(seed)
    most, sizes = _room(residuals), _library_sizes(data)
    values = _log_values(_informative(data, checked), sizes)
    wanted = n_factors
    if wanted is None:
        wanted = min(_MOST_CANDIDATES, residuals.df // 2, values.shape[0])
    why = f" for {values.shape[0]:,} genes and {residuals.df:,} residual degrees of freedom"
    require_whole("n_factors", wanted, 1, min(most, values.shape[0]), why)
    _require_free_names(data, "hidden", wanted)
    found = components.decompose(values, residuals, wanted)
    if n_factors is None:
        test = found.shares, components.FEWEST_PERMUTATIONS, seed
        p_values = components.permutation_test(values, residuals, *test)[1]
        found = found.first(int(np.sum(p_values <= components.SIGNIFICANCE)))
    _require_variance(found)
    factors = found.directions + residuals.effects.T @ _overlap(found, residuals.df).T
    return _result(data, design, checked, sizes, "hidden", factors, found.shares)


def _overlap(found: Components, df: int) -> Floats:
    """How much of each of the design's effects belongs to each factor, (factors, effects)."""
    used, n_factors = found.genes.squares > 0, len(found.lengths)
    overlap = np.zeros((n_factors, found.genes.coefficients.shape[1]))
    if not overlap.size:
        return overlap
    loadings, effects = found.loadings[used] * found.lengths, found.genes.coefficients[used]
    noise = (found.genes.squares[used] - (loadings**2).sum(axis=1)).clip(0) / (df - n_factors)
    # Moderated, so that a gene whose variance is small by chance gets no great weight.
    variances = noise + np.median(noise) * 4 / (df - n_factors) + 1e-12 * (loadings**2).mean()
    sds = np.sqrt(variances)
    loadings, noise = loadings / sds[:, None], noise / variances
    for column, effect in enumerate(effects.T / sds):
        weights = np.ones(len(effect))
        for _ in range(_ROBUST_STEPS):
            weighted = loadings.T * weights
            sizes, axes = np.linalg.eigh(weighted @ loadings)
            slopes = axes.T @ (weighted @ effect) / sizes
            misses = np.abs(effect - loadings @ (axes @ slopes))
            # The loadings are noisy themselves, which would make the slopes too flat.
            signal = np.maximum(1 - weights @ noise / sizes, 1 - _MOST_NOISE)
            overlap[:, column] = axes @ (slopes / signal)
            if not (reach := _BISQUARE_REACH * _MAD_TO_SD * np.median(misses)) > 0:
                break
            weights = (1 - np.minimum(misses / reach, 1) ** 2) ** 2 + 1e-9
    return overlap


def _room(residuals: Residuals) -> int:
    """How many factors the design can take, and still leave a residual degree of freedom."""
    if residuals.df < 2:
        raise InputError("The design leaves too few residual degrees of freedom to add a factor.")
    return residuals.df - 1


def _control_genes(data: Dataset, controls: Any) -> np.ndarray:
    if isinstance(controls, str) and controls in data.genes:
        name, controls = controls, data.genes[controls]
        if controls.dtype.kind != "b" or controls.hasnans:
            raise InputError(f"The gene column {name!r} must be True or False for every gene.")
    if controls is None or not np.size(controls):
        raise InputError("RUV needs control genes. Without any, use fx.normalize.hidden_factors.")
    chosen = np.zeros(data.shape[0], bool)
    chosen[chosen_positions(controls, data.genes.index, "gene")] = True
    return np.flatnonzero(chosen)


def _totals(samples: slice, block: Floats) -> Floats:
    return block.sum(axis=1)


def _library_sizes(data: Dataset) -> Floats | None:
    """For counts, the effective library sizes."""
    if data.scale == "counts":
        factors = scaling_factors(data, "tmm")
        return (factors["library_size"] * factors["norm_factor"]).to_numpy()
    data.require_scale("log2", "The search for unwanted factors")
    return None


def _informative(data: Dataset, design: Design) -> Dataset:
    return filter_by_expression(data, design.matrix) if data.scale == "counts" else data


def _log_values(data: Dataset, library_sizes: Floats | None) -> Dataset:
    return data if library_sizes is None else log_cpm(data, library_sizes=library_sizes)


def _names(prefix: str, n_factors: int) -> pd.Index:
    return pd.Index([f"{prefix}{i + 1}" for i in range(n_factors)], dtype=str)


def _require_free_names(data: Dataset, prefix: str, n_factors: int) -> None:
    if taken := [name for name in _names(prefix, n_factors) if name in data.samples]:
        raise InputError(
            f"The sample table already has column {listing(taken)}: rename or drop it."
        )


def _require_variance(found: Components) -> None:
    if not found.lengths.all():
        raise InputError(
            f"The genes vary in only {np.count_nonzero(found.lengths)} directions: lower n_factors."
        )


def _result(
    data: Dataset,
    design: DesignLike | None,
    checked: Design | None,
    library_sizes: Floats | None,
    prefix: str,
    values: Floats,
    shares: Floats,
) -> UnwantedFactors:
    names = _names(prefix, len(shares))
    values = values / np.sqrt((values**2).sum(axis=0) / (len(values) - 1))
    BatchModel.of(data.samples, checked, {}, dict(zip(names, values.T, strict=True)))
    factors, extended = pd.DataFrame(values, data.samples.index, names), data.select()
    extended.samples[names] = values
    explained = pd.Series(shares, names, name="explained")
    return UnwantedFactors(factors, explained, extended, design, library_sizes)
