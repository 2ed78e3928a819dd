"""TMM scaling factors, as edgeR's ``calcNormFactors`` gives them."""

from functools import partial

import numpy as np

from fastexpr import engine
from fastexpr_kernels.jit import Floats
from fastexpr_kernels.selection import row_quantiles
from fastexpr_kernels.tmm import trimmed_means


def tmm_factors(counts: engine.Matrix, library_sizes: Floats) -> Floats:
    """Factors on the library sizes, with a geometric mean of one.

    ``counts`` must have no genes with zeros only, since they would lower the quartiles.
    """
    log_factors = tmm_against(counts, library_sizes, *tmm_reference(counts, library_sizes))
    return np.exp2(log_factors - log_factors.mean())


def tmm_reference(counts: engine.Matrix, library_sizes: Floats) -> tuple[Floats, float]:
    """The counts and library size of the sample that the others are compared with."""
    index = _reference_sample(counts, library_sizes)
    reference = np.array(counts.read(samples=slice(index, index + 1))[:, 0], np.float64)
    return reference, library_sizes[index]


def tmm_against(
    counts: engine.Matrix, library_sizes: Floats, reference: Floats, reference_size: float
) -> Floats:
    """Each sample's log2 factor against a reference sample."""
    against = partial(_log_factors, library_sizes, reference, reference_size)
    return engine.map_samples(against, counts, label="TMM factors")


def sample_quantiles(matrix: engine.Matrix, probability: float) -> Floats:
    """One quantile of each sample, interpolated as by R's ``quantile``."""
    return engine.map_samples(partial(_quantiles, probability), matrix, label="Sample quantiles")


def _reference_sample(counts: engine.Matrix, library_sizes: Floats) -> int:
    """The sample with the most typical upper quartile or, in sparse data, the fullest one."""
    quartiles = sample_quantiles(counts, 0.75) / library_sizes
    if np.median(quartiles) > 0:
        # Two samples always tie here; R's extended precision decides which of them wins.
        centre = float(quartiles.mean(dtype=np.longdouble))
        return int(np.abs(quartiles - centre).argmin())
    return int(engine.map_genes(_root_sums, counts, label="TMM reference").argmax())


def _quantiles(probability: float, samples: slice, block: Floats) -> Floats:
    return row_quantiles(block, probability)


def _root_sums(genes: slice, block: Floats) -> engine.Total:
    return engine.Total(np.sqrt(block).sum(axis=0))


def _log_factors(
    sizes: Floats, reference: Floats, reference_size: float, samples: slice, block: Floats
) -> Floats:
    return trimmed_means(block, sizes[samples], reference, reference_size)
