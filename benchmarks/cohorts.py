"""The simulated cohorts of the differential expression benchmarks, and the same jobs in R."""

import numpy as np

import fastexpr as fx
from tests.support import relative_error

#: Genes, samples and design columns.
SHAPES = {
    "medium": (20_000, 200, 6),
    "small": (20_000, 12, 2),
    "cohort": (2_000, 2_000, 12),
    "wide": (500, 2_000, 60),
}
COMPARISON = ("group", "treated", "control")


def cohort(n_genes, n_samples, n_columns, toy=False):
    """Counts and a sample table as DataFrames, and a formula that suits both Python and R."""
    if toy:
        n_genes, n_samples, n_columns = 300, min(n_samples, 40), min(n_columns, 8)
    data = fx.simulate.counts(n_genes, n_samples, covariates=n_columns - 2, seed=n_samples)
    samples = data.samples.drop(columns="depth")
    return data.to_frame(), samples, "~ " + " + ".join(samples.columns)


_FILTERED = """
    design <- model.matrix({formula}, samples)
    y <- DGEList(values)
    y <- calcNormFactors(y[filterByExpr(y, design), , keep.lib.sizes = FALSE])"""
_SETUP = "suppressMessages(library({})); values <- as.matrix(values)"
#: For each of our methods: the R package, the code that loads it, and the same job.
R_JOBS = {
    "voom": (
        "limma",
        _SETUP.format("edgeR"),
        _FILTERED
        + """
        fit <- lmFit(voom(y, design, adaptive.span = TRUE), design)
        topTable(eBayes(fit), "{term}", number = Inf, sort.by = "none")""",
    ),
    "edger": (
        "edgeR",
        _SETUP.format("edgeR"),
        _FILTERED
        + """
        topTags(glmQLFTest(glmQLFit(y, design), "{term}"), Inf, sort.by = "none")$table""",
    ),
    "deseq2": (
        "DESeq2",
        _SETUP.format("DESeq2"),
        """
        fit <- DESeq(DESeqDataSetFromMatrix(values, samples, {formula}), quiet = TRUE)
        results(fit, contrast = c{comparison}, alpha = 0.05)""",
    ),
}


def assert_same_test(ours, theirs, tolerance=0.01):
    """Require the same tested genes, and for 99% of them log p-values within the tolerance."""
    p_values = theirs.filter(regex="^(P.?Value|pvalue)$").iloc[:, 0].dropna()
    logs = (np.log10(p.clip(1e-300)) for p in (ours["p_value"].dropna(), p_values))
    assert np.mean(relative_error(*logs) < tolerance) >= 0.99
