"""Deconvolution by nu-support vector regression (Newman et al. 2015, Nature Methods 12, 453)."""

from functools import partial

import numpy as np

from fastexpr import engine
from fastexpr.dataset import DataLike
from fastexpr.deconvolution.cell_types import PerType
from fastexpr.deconvolution.matching import Matched, match_signature
from fastexpr.deconvolution.mixtures import Deconvolution, Fit, Fitter, Method, deconvolve
from fastexpr.errors import InputError, listing, require_flag, warn
from fastexpr.limits import require_seed, require_whole
from fastexpr.normalize.quantiles import quantile_target
from fastexpr_kernels.bucket_ranks import assign_quantiles
from fastexpr_kernels.jit import Floats, Ints
from fastexpr_kernels.nonnegative import goodness_of_fit
from fastexpr_kernels.nu_svr import nu_svr, predictors

_NUS = np.array([0.25, 0.5, 0.75])
_MOST_PERMUTATIONS = 1_000_000
_NULLS_PER_TASK, _DONOR_CELLS = 16, 2**22
# A correlation over fewer genes varies more, so the shared null would flatter it.
_SHARE_OF_GENES = 0.95
# It also varies more if a few genes hold a sample's variance. Kurtoses that share a null span this.
_KURTOSIS_SPAN = 3
_ROUNDING = 1e-12
# Steadies the least-squares fit that the solver starts from.
_RIDGE = 0.1


@engine.single_threaded_blas()
def svr(
    data: DataLike,
    signature: DataLike,
    *,
    permutations: int = 0,
    seed: int = 0,
    quantile_normalize: bool = False,
    mrna_content: PerType | None = None,
    min_overlap: float = 0.5,
) -> Deconvolution:
    """Estimate cell-type fractions by linear nu-support vector regression, CIBERSORT's method.

    The signature is standardised by its overall mean and SD, and each mixture by its own. Of the
    fits with C = 1 and nu = 0.25, 0.5 and 0.75, the one whose fractions give the lowest RMSE is
    kept. The other arguments are as for ``nnls``.

    Parameters
    ----------
    permutations, seed
        The number of random mixtures from which to make a ``p_value`` for each sample's
        correlation. Each is one of the samples with its signature genes shuffled. All samples
        share them, except that those of an unusual kurtosis get as many of their own kind.
    quantile_normalize
        Give all mixtures the same distribution first, as is usual for arrays. This reads all
        genes, and makes each sample's fractions depend on the other samples.

    Returns
    -------
    As for ``nnls``, with the chosen ``nu`` in ``samples``. ``rmse`` is in standard deviations of
    the sample, and the ``coefficients`` apply to the standardised values.

    Notes
    -----
    The ``coefficients`` agree with libsvm's at a tight tolerance.

    Examples
    --------
    >>> types = np.random.default_rng(0).lognormal(5, 1, (200, 3))
    >>> svr(types @ [[0.2], [0.5], [0.3]], types).fractions.round(2).to_numpy()
    array([[0.2, 0.5, 0.3]])
    """
    require_whole("permutations", permutations, 0, _MOST_PERMUTATIONS)
    require_seed(seed)
    require_flag("quantile_normalize", quantile_normalize)
    matched = match_signature(data, signature, "svr", min_overlap)
    if np.ptp(matched.signature.to_numpy()) == 0:
        raise InputError("The signature has the same value throughout, so svr cannot scale it.")
    if quantile_normalize:
        matched = _quantile_normalized(matched)
    result = deconvolve(matched, _SVR, mrna_content)
    if permutations:
        result.samples.insert(2, "p_value", _p_values(matched, result, permutations, seed))
    return result


class _SupportVectors:
    def __init__(self, signature: Floats) -> None:
        standard = _standardised(signature.reshape(1, -1)).reshape(signature.shape)
        self.rows, self.n_types = predictors(standard), signature.shape[1]
        centred = standard - standard.mean(axis=0)
        gram = centred.T @ centred + _RIDGE * np.eye(self.n_types)
        self.to_start = np.linalg.solve(gram, centred.T).T

    def __call__(self, mixtures: Floats) -> Fit:
        targets = _standardised(mixtures)
        starts = targets @ self.to_start
        weights, converged = zip(
            *(nu_svr(self.rows, targets, starts, nu) for nu in _NUS), strict=True
        )
        measures = np.array([self.judge(targets, *fit) for fit in zip(weights, _NUS, strict=True)])
        best = np.nan_to_num(measures[:, :, 0], nan=np.inf).argmin(axis=0), np.arange(len(targets))
        fit = Fit(np.array(weights)[best], measures[best])
        # The weights for a constant sample are zero, up to the solver's tolerance.
        constant = ~targets.any(axis=1)
        fit.coefficients[constant], fit.measures[constant] = 0, np.nan
        for part in fit:
            part[~np.all(converged, axis=0)] = np.nan
        return fit

    def judge(self, targets: Floats, weights: Floats, nu: float) -> Floats:
        shares = np.maximum(weights, 0)
        totals = shares.sum(axis=1, keepdims=True)
        shares /= np.where(totals > 0, totals, np.nan)
        quality = goodness_of_fit(targets, shares @ self.rows[: self.n_types])
        return np.column_stack([*quality, np.full(len(targets), nu)])


# Small blocks: a sample takes a millisecond, and even a dozen should be shared among the threads.
_SVR = Method("svr", _SupportVectors, ("nu",), block_cells=2**13)


def _standardised(rows: Floats) -> Floats:
    """Each row with mean 0 and SD 1, or all 0 if it is constant."""
    means = rows.mean(axis=1, keepdims=True)
    centred = rows - means
    spreads = np.linalg.norm(centred, axis=1, keepdims=True) / np.sqrt(max(rows.shape[1] - 1, 1))
    return centred / np.where(spreads > _ROUNDING * np.abs(means), spreads, np.inf)


def _quantile_normalized(matched: Matched) -> Matched:
    """The signature's genes alone, after all genes have been normalised."""
    data, rows, signature = matched
    work = partial(_normalize_block, quantile_target(data).to_numpy(), rows)

    def fill(into: engine.Target) -> None:
        engine.map_samples(work, data.matrix, label="Normalising quantiles", into=into)

    kept = data.derive(fill, scale="linear", axis=engine.SAMPLES, genes=data.genes.iloc[rows])
    return Matched(kept, np.arange(len(rows)), signature)


def _normalize_block(target: Floats, rows: Ints, _: slice, block: Floats, out: Floats) -> None:
    # An empty sample stays empty, rather than tied at the middle of the target.
    expressed = (block[:, rows] > 0).any(axis=1, keepdims=True)
    normalized = np.empty_like(block)
    assign_quantiles(block, target, normalized)
    out[...] = normalized[:, rows] * expressed


def _p_values(matched: Matched, result: Deconvolution, permutations: int, seed: int) -> Floats:
    """How often a shuffled sample is fitted as well, counting the sample itself."""
    correlations, n_genes = result.correlation.to_numpy(), result.samples["genes"].to_numpy()
    fitted = ~np.isnan(correlations)
    tested = fitted & (n_genes >= _SHARE_OF_GENES * n_genes[fitted].max(initial=0))
    if (left_out := fitted & ~tested).any():
        warn(
            f"Sample {listing(result.samples.index[left_out])} has no p-value: it lacks too many "
            "genes to share the others' null distribution. Deconvolve it on its own."
        )
    p_values = np.full(len(tested), np.nan)
    for samples in _alike(matched, np.flatnonzero(tested)):
        null = np.sort(_null_correlations(matched, samples, permutations, seed))
        as_good = permutations - np.searchsorted(null, correlations[samples] - _ROUNDING)
        p_values[samples] = (as_good + 1) / (permutations + 1)
    return p_values


def _alike(matched: Matched, samples: Ints) -> list[Ints]:
    """The groups that can share a null. Shuffling a sample does not change its group."""
    if not len(samples):
        return []
    values = matched.data.matrix.select(matched.rows, samples)
    kurtoses = engine.map_samples(_kurtoses, values, label="Comparing tails")
    groups = np.round(np.log(kurtoses / np.median(kurtoses)) / np.log(_KURTOSIS_SPAN))
    return [samples[groups == group] for group in np.unique(groups)]


def _kurtoses(_: slice, block: Floats) -> Floats:
    squares = (block - np.nanmean(block, axis=1, keepdims=True)) ** 2
    return np.nanmean((squares / np.nanmean(squares, axis=1, keepdims=True)) ** 2, axis=1)


@engine.single_threaded_blas()
def _null_correlations(matched: Matched, samples: Ints, permutations: int, seed: int) -> Floats:
    # The donors are spread evenly over the cohort, and few enough to be held in memory.
    n_donors = min(len(samples), permutations, max(_DONOR_CELLS // len(matched.rows), 1))
    chosen = samples[np.linspace(0, len(samples) - 1, n_donors).astype(np.intp)]
    donors = matched.data.matrix.read(matched.rows, chosen).T
    fitter = Fitter(_SVR, matched.signature)

    def fit_some(start: int) -> Floats:
        random = np.random.default_rng([seed, start])
        turns = np.arange(start, min(start + _NULLS_PER_TASK, permutations))
        block = np.ascontiguousarray(donors[turns % n_donors], np.float64)
        for row in block:
            present = ~np.isnan(row)
            row[present] = random.permutation(row[present])
        return fitter(slice(None), block)[0].measures[:, 1]

    starts = range(0, permutations, _NULLS_PER_TASK)
    null = np.concatenate(engine.map_items(fit_some, starts, label="Permuting"))
    return np.nan_to_num(null, nan=-1.0)
