"""Cohorts with hidden factors, planted outliers, and the PCA z-score that OUTRIDER must beat."""

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from fastexpr.engine import single_threaded_blas
from tests.support import data_path, study


def hidden_factor_counts(n_genes, n_samples, n_factors, seed=0, noise=1.0):
    """Negative binomial counts. ``noise`` multiplies the dispersions, perhaps by sample."""
    rng = np.random.default_rng(seed)
    means = rng.lognormal(5, 1.6, (n_genes, 1))
    loadings = rng.normal(size=(n_genes, n_factors)) * 0.3 / np.sqrt(1 + np.arange(n_factors))
    shifts = loadings @ rng.normal(size=(n_factors, n_samples))
    sizes = 1 / (noise * 0.04 * (1 + 20 / means) * rng.lognormal(0, 0.6, (n_genes, 1)))
    means = means * np.exp(shifts) * rng.lognormal(0, 0.3, n_samples)
    counts = rng.negative_binomial(sizes, sizes / (sizes + means))
    return pd.DataFrame(counts).rename(index="g{}".format, columns="s{}".format)


def real_counts(name):
    if name == "kremer_small":
        return pd.read_csv(data_path("rnaseq/kremer_small/KremerNBaderSmall.tsv.gz"), sep="\t")
    counts = study(name).to_frame()
    return counts[counts.any(axis=1)]


def log_values(counts):
    """log2(1 + count / size factor), and the size factors."""
    complete = np.log(counts[(counts > 0).all(axis=1)])
    sizes = np.exp(np.median(complete - complete.mean(axis=1, keepdims=True), axis=0))
    return np.log2(counts / sizes + 1), sizes


def plant(counts, share, seed, from_mean=True):
    """Put some log counts 2 to 4 SD from their gene's mean, or from where they were."""
    rng, values = np.random.default_rng(seed), counts.to_numpy()
    logs, sizes = log_values(values)
    planted = rng.random(values.shape) < share
    scores = rng.uniform(2, 4, values.shape) * rng.choice([-1, 1], values.shape)
    base = logs.mean(axis=1, keepdims=True) if from_mean else logs
    moved = sizes * (2 ** (base + scores * logs.std(axis=1, ddof=1, keepdims=True)) - 1)
    values = np.where(planted, np.rint(moved.clip(0, 1e9)), values).astype(np.int64)
    return pd.DataFrame(values, counts.index, counts.columns), planted


def precision(planted, scores):
    return average_precision_score(planted.ravel(), scores.ravel())


@single_threaded_blas()
def best_pca_precision(counts, planted):
    """The highest average precision of the residuals' z-scores, over the ranks of a PCA."""
    logs = log_values(counts)[0]
    residuals = logs - logs.mean(axis=1, keepdims=True)
    directions, best = np.linalg.svd(residuals, full_matrices=False)[2], 0
    for direction in directions[:-2]:
        scores = np.abs(residuals) / residuals.std(axis=1, keepdims=True)
        # Average precision by the ranks of the planted cells alone, which is much the quicker.
        ordered, found = np.sort(scores, axis=None), np.sort(scores[planted])[::-1]
        above = scores.size - np.searchsorted(ordered, found)
        best = max(best, np.mean(np.arange(1, len(found) + 1) / above))
        residuals -= np.outer(residuals @ direction, direction)
    return best
