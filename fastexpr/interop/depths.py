"""Measures the sequencing depth of any sample against a reference frozen from training samples."""

from functools import partial

import numpy as np

from fastexpr import engine
from fastexpr.dataset import Dataset
from fastexpr.errors import listing, require_choice, warn
from fastexpr.normalize.counts import summarise_counts
from fastexpr.normalize.scaling import SCALINGS
from fastexpr.normalize.size_factors import median_ratios, ratio_reference
from fastexpr.normalize.tmm import sample_quantiles, tmm_against, tmm_reference
from fastexpr_kernels.jit import Floats


class DepthReference:
    """Gives the training samples the factors of ``scaling_factors``, and others comparable ones.

    The training counts must be valid and hold no empty sample.
    """

    def __init__(self, data: Dataset, method: str) -> None:
        require_choice("scaling", method, ("auto", *SCALINGS))
        summary = summarise_counts(data, "Scaling by depth")
        totals, centred = summary.library_sizes, True
        self.method, self.genes = method, np.flatnonzero(summary.gene_totals)
        if method in ("auto", "ratio", "positive"):
            self.genes, self.reference, centred = ratio_reference(data, summary, method)
        elif method == "tmm":
            self.reference, self.reference_size = tmm_reference(
                data.matrix.select(self.genes), totals
            )
        depths = self._depths(data.matrix, totals)
        measured = depths > 0
        #: The typical library size per unit of depth.
        self.reads = _geometric_mean(totals[measured] / depths[measured])
        self.centre = _geometric_mean(depths[measured]) if centred else 1.0
        #: The size factors of the training samples.
        self.training_factors = self._factors(depths, totals)

    def size_factors(self, counts: engine.Matrix) -> Floats:
        """A factor for each sample of (genes, samples), which depends on no other sample there."""
        totals = library_sizes(counts)
        return self._factors(self._depths(counts, totals), totals)

    def effective_sizes(self, size_factors: Floats) -> Floats:
        """Library sizes times normalisation factors, as in edgeR."""
        return size_factors * (self.centre * self.reads)

    def _depths(self, counts: engine.Matrix, totals: Floats) -> Floats:
        if self.method == "total":
            return totals
        counts = counts.select(self.genes)
        if self.method == "tmm":
            log_factors = tmm_against(counts, totals, self.reference, self.reference_size)
            return totals * np.exp2(log_factors)
        if self.method in ("upper_quartile", "median"):
            return sample_quantiles(counts, 0.5 if self.method == "median" else 0.75)
        return engine.map_samples(partial(_medians, self.reference), counts, label="Size factors")

    def _factors(self, depths: Floats, totals: Floats) -> Floats:
        # An error would end a whole grid search for the sake of one sample.
        if (sparse := depths == 0).any():
            warn(
                f"Row {listing(np.flatnonzero(sparse))} of X has too few counts for the scaling "
                f"{self.method!r}, so it is scaled by its total, if it has any counts at all."
            )
        factors = np.where(sparse, totals / self.reads, depths) / self.centre
        return np.where(totals > 0, factors, 1.0)


def library_sizes(counts: engine.Matrix) -> Floats:
    """The total of each sample."""
    return engine.map_samples(_totals, counts, label="Library sizes")


def _medians(reference: Floats, samples: slice, block: Floats) -> Floats:
    # A new sample may have zeros where the training samples had none, and DESeq2 skips them.
    return median_ratios(not block.all(), reference, samples, block)


def _totals(samples: slice, block: Floats) -> Floats:
    return block.sum(axis=1)


def _geometric_mean(values: Floats) -> float:
    return float(np.exp(np.log(values).mean())) if len(values) else 1.0
