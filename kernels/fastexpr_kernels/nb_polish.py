"""Takes dispersions from where DESeq2's search stops to the top of the same likelihood."""

import math

from fastexpr_kernels.jit import Floats
from fastexpr_kernels.nb_design import Layout, Scratch, block_kernel
from fastexpr_kernels.nb_dispersion import MIN_DISPERSION, _posterior
from fastexpr_kernels.nb_likelihood import tally_counts

_MOST_STEPS, _LONGEST_STEP, _LAST_STEP = 60, 1.0, 1e-4


@block_kernel
def polish_dispersions(
    counts: Floats,
    means: Floats,
    prior_means: Floats,
    prior_precision: float,
    layout: Layout,
    scratch: Scratch,
    dispersions: Floats,
) -> None:
    """Move the ``dispersions`` that ``maximise_dispersions`` gave uphill to the nearest peak."""
    lowest, highest = math.log(MIN_DISPERSION), math.log(max(10.0, float(counts.shape[1])))
    for gene in range(len(counts)):
        y, mu, prior = counts[gene], means[gene], (prior_means[gene], prior_precision)
        tally_counts(y, scratch.tally)
        at, below, above = math.log(dispersions[gene]), -math.inf, math.inf
        for _ in range(_MOST_STEPS):
            _, slope, curvature = _posterior(y, mu, at, prior, -math.inf, layout, scratch)
            if slope > 0.0:
                below = at
            else:
                above = at
            target = at + slope / max(-curvature, abs(slope) / _LONGEST_STEP, 1e-300)
            if not below <= target <= above:
                target = 0.5 * (below + above)
            target = min(max(target, lowest), highest)
            step, at = target - at, target
            if not abs(step) >= _LAST_STEP:
                break
        dispersions[gene] = math.exp(at)
