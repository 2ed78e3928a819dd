"""Quality control of a cohort. It reports, and never drops a sample."""

from fastexpr.qc.cohort import log_values
from fastexpr.qc.columns import associations, confounding
from fastexpr.qc.labels import label_check
from fastexpr.qc.overall import QC, check
from fastexpr.qc.replicates import concordance, overlap, replicate_cv
from fastexpr.qc.samples import outlier_samples, summary

__all__ = [
    "QC",
    "associations",
    "check",
    "concordance",
    "confounding",
    "label_check",
    "log_values",
    "outlier_samples",
    "overlap",
    "replicate_cv",
    "summary",
]
