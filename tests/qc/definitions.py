"""The statistics straight from their definitions, comparing all pairs."""

import numpy as np
from scipy.spatial.distance import pdist, squareform
from scipy.stats import rankdata


def mean_distances(values):
    """Of each column from the others, per row."""
    pairs = squareform(pdist(values.T, "cityblock"))
    return pairs.sum(axis=1) / (len(pairs) - 1) / len(values)


def mean_correlations(values):
    pairs = np.corrcoef(values.T)
    return (pairs.sum(axis=1) - 1) / (len(pairs) - 1)


def hoeffding(x, y):
    """As in Hollander and Wolfe, Nonparametric Statistical Methods, with ties; times 30."""
    n, r, s = len(x), rankdata(x), rankdata(y)
    below_x, below_y = ((np.sign(v[:, None] - v) + 1) / 2 for v in (x, y))
    q = (below_x * below_y).sum(axis=1) - 0.25
    total = (
        (n - 2) * (n - 3) * (q * (q - 1)).sum()
        + ((r - 1) * (r - 2) * (s - 1) * (s - 2)).sum()
        - 2 * (n - 2) * ((r - 2) * (s - 2) * q).sum()
    )
    return 30 * total / (n * (n - 1) * (n - 2) * (n - 3) * (n - 4))
