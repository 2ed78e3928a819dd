"""Seeded matrices for the tests of distances and clusters."""

import numpy as np
import pandas as pd


def profiles(n_genes, n_samples, groups=3):
    """Log values in which sample ``i`` belongs to group ``i % groups``."""
    rng = np.random.default_rng(n_genes)
    centres = rng.normal(8, 1, (n_genes, groups))
    values = centres[:, np.arange(n_samples) % groups] + rng.normal(0, 0.6, (n_genes, n_samples))
    return pd.DataFrame(values).rename(index="g{}".format, columns="s{}".format)


def patchy(n_genes, n_samples):
    """The same with ties, and with values missing in some of the genes and samples."""
    values = profiles(n_genes, n_samples).round(1)
    absent = np.random.default_rng(1).random(values.shape) < 0.15
    absent[n_genes // 2 :] = absent[:, n_samples // 2 :] = False
    return values.mask(absent)
