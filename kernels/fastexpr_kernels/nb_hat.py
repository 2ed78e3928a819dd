"""The leverage of every count in fitted negative binomial models."""

from fastexpr_kernels.jit import Floats
from fastexpr_kernels.nb_design import Layout, Scratch, block_kernel, invert_information, leverages


@block_kernel
def hat_diagonals(
    means: Floats,
    dispersions: Floats,
    min_mean: float,
    ridge: float,
    layout: Layout,
    scratch: Scratch,
    out: Floats,
) -> None:
    """Fill ``out``, (genes, samples), taking the means to be at least ``min_mean``."""
    weights = scratch.by_sample[0]
    for gene in range(len(means)):
        dispersion = dispersions[gene]
        for sample in range(len(weights)):
            mean = means[gene, sample] if means[gene, sample] > min_mean else min_mean
            weights[sample] = mean / (1.0 + dispersion * mean)
        invert_information(layout, weights, ridge, scratch)
        leverages(layout, weights, scratch, out[gene])
