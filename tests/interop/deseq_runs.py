"""Runs PyDESeq2 from counts to table, and compares tables as its own tests do."""

import numpy as np


def analyse(counts, samples, design, contrast, inference, fit=None, **test):
    """The ``DeseqStats`` of counts, (genes, samples), after ``summary``."""
    from pydeseq2.dds import DeseqDataSet
    from pydeseq2.ds import DeseqStats

    common = {"inference": inference, "quiet": True}
    dds = DeseqDataSet(counts=counts.T, metadata=samples, design=design, **common, **fit or {})
    dds.deseq2()
    stats = DeseqStats(dds, contrast, **common, **test)
    stats.summary()
    return stats


def agreeing(ours, theirs, tolerance=0.02):
    """Per gene, whether fold change and p-values are within that share, or NaN in both."""
    columns = ["log2FoldChange", "pvalue", "padj"]
    return np.isclose(ours[columns], theirs[columns], tolerance, 0, equal_nan=True).all(axis=1)
