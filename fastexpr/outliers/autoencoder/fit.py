"""``outrider``: checks the input, chooses the genes, fits and scores."""

from functools import partial

import numpy as np

from fastexpr import engine
from fastexpr.dataset import DataLike, as_dataset
from fastexpr.de.nb.counts import whole_counts
from fastexpr.errors import InputError, warn
from fastexpr.limits import require_at_least, require_between, require_whole
from fastexpr.outliers.autoencoder.encoder import most_dimensions
from fastexpr.outliers.autoencoder.model import fit_model, score_checked
from fastexpr.outliers.autoencoder.result import Outrider
from fastexpr_kernels.jit import Bools, Floats

_FEWEST_SAMPLES, _FEW_SAMPLES, _FEWEST_GENES = 10, 30, 20


def outrider(
    data: DataLike,
    dimension: int | None = None,
    *,
    alpha: float = 0.05,
    min_count: float = 5,
    round_counts: bool = False,
) -> Outrider:
    """Find counts that are aberrant in single samples of a cohort (OUTRIDER).

    A linear autoencoder learns the variation that genes share. Each count is then tested against
    a negative binomial distribution whose mean and dispersion were estimated without it.

    Parameters
    ----------
    data
        Raw counts, (genes, samples), of at least 10 samples and preferably 50 or more.
    dimension
        The number of latent factors. By default, as many as stand out from the noise.
    alpha
        The false discovery rate within each sample, by the method of Benjamini and Yekutieli.
    min_count
        A gene is modelled if at least half of the samples have this many reads of it.
    round_counts
        Round estimated counts, which are otherwise refused unless they come with lengths.

    Returns
    -------
    The ``hits``, tables by gene and by sample, matrices such as ``p_values``, and the ``model``.

    Notes
    -----
    Brechtmann et al. (2018), American Journal of Human Genetics 103, 907-917.

    Examples
    --------
    >>> import fastexpr as fx
    >>> counts = fx.simulate.counts(500, 60).to_frame()
    >>> counts.loc["gene007", "sample12"] *= 20
    >>> outrider(counts).hits[["gene", "sample"]].head(1)
          gene    sample
    0  gene007  sample12
    """
    require_between("alpha", alpha, 0, 1)
    require_at_least("min_count", min_count, 1)
    data = as_dataset(data)
    n_genes, n_samples = data.shape
    if n_samples < _FEWEST_SAMPLES:
        raise InputError(
            f"OUTRIDER needs a cohort of at least {_FEWEST_SAMPLES} samples, but there are "
            f"{n_samples}. To test a few samples, score them with a model fitted to a cohort."
        )
    data = whole_counts(data, round_counts, "OUTRIDER")[0]
    modelled = engine.map_genes(partial(_expressed, min_count), data.matrix, label="Filtering")
    n_modelled = int(modelled.sum())
    if n_modelled < _FEWEST_GENES:
        raise InputError(
            f"OUTRIDER needs at least {_FEWEST_GENES} genes, but {n_modelled} of {n_genes:,} have "
            f"{min_count:g} reads in half of the samples. Give all genes, or lower min_count."
        )
    if dimension is not None:
        size = f" for {n_modelled:,} modelled genes and {n_samples:,} samples"
        require_whole("dimension", dimension, 0, most_dimensions(n_modelled, n_samples), size)
    if n_samples < _FEW_SAMPLES:
        warn(f"With only {n_samples} samples, OUTRIDER can find only very large changes.")
    with engine.single_threaded_blas():
        model = fit_model(data, modelled, dimension)
    return score_checked(model, data, np.flatnonzero(modelled), alpha)


def _expressed(min_count: float, genes: slice, counts: Floats) -> Bools:
    return 2 * np.count_nonzero(counts >= min_count, axis=1) >= counts.shape[1]
