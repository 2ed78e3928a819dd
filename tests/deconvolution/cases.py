"""Seeded inputs, shared by the tests, the benchmarks and the script that runs R on them."""

from typing import NamedTuple

import numpy as np
import pandas as pd


def mixtures(n_genes=120, n_types=6, n_samples=12, seed=0, noise=0.3):
    """Mixtures and their signature. The mixtures' totals lie on both sides of 1."""
    rng = np.random.default_rng(seed)
    profiles = rng.lognormal(4, 1, (n_genes, 1)) * rng.lognormal(0, 1.5, (n_genes, n_types))
    values = profiles @ rng.dirichlet(np.full(n_types, 0.5), n_samples).T
    values *= rng.lognormal(0, noise, values.shape)
    genes = [f"gene{i}" for i in range(n_genes)]
    return (
        pd.DataFrame(values, genes, [f"s{i}" for i in range(n_samples)]),
        pd.DataFrame(profiles, genes, [f"type{i}" for i in range(n_types)]),
    )


class Cohort(NamedTuple):
    data: pd.DataFrame
    dosages: pd.DataFrame
    pairs: pd.DataFrame
    fraction: pd.Series
    covariates: pd.DataFrame


def cohort(n_samples=80, n_genes=20, n_variants=200, n_pairs=300, n_covariates=4, gaps=0.0):
    """Each gene is paired with variants near it. ``gaps`` is the share of missing dosages."""
    rng = np.random.default_rng(n_samples)
    samples = [f"s{i}" for i in range(n_samples)]
    genes = np.array([f"gene{i}" for i in range(n_genes)])
    variants = np.array([f"rs{i}" for i in range(n_variants)])
    frequencies = rng.uniform(0.1, 0.5, (n_variants, 1))
    dosages = rng.binomial(2, frequencies, (n_variants, n_samples)).astype(float)
    fraction, covariates = rng.beta(2, 5, n_samples), rng.normal(size=(n_samples, n_covariates))
    values = rng.normal(8, 1, (n_genes, n_samples))
    values += rng.normal(size=(n_genes, n_covariates)) @ covariates.T
    rows = np.sort(rng.integers(n_genes, size=n_pairs))
    columns = ((rows + rng.uniform(0, 3, n_pairs)) * n_variants / (n_genes + 2)).astype(int)
    first = np.unique(rows, return_index=True)[1]
    values[rows[first]] += 3 * dosages[columns[first]] * fraction
    dosages[rng.random(dosages.shape) < gaps] = np.nan
    return Cohort(
        pd.DataFrame(values, genes, samples),
        pd.DataFrame(dosages, variants, samples),
        pd.DataFrame({"gene": genes[rows], "variant": variants[columns]}),
        pd.Series(fraction, samples, name="T"),
        pd.DataFrame(covariates, samples).add_prefix("x"),
    )


def awkward_cohort():
    """Few and many gaps, rare and monomorphic variants, and ill-scaled covariates."""
    data, dosages, _, fraction, covariates = cohort(60, 3, 16, 10, 6)
    rng, values = np.random.default_rng(1), dosages.to_numpy(copy=True)
    covariates["depth"] = rng.normal(5e7, 1e6, 60)
    covariates["batch"] = np.repeat(["a", "b", "c"], [30, 26, 4])
    for row, n_gaps in enumerate([1, 3, 6, 7, 20, 44, 47]):
        values[row, rng.choice(56, n_gaps, replace=False)] = np.nan
    values[7, 56:] = np.nan  # A whole batch.
    values[8] = 2
    values[9:12] = 0
    values[9:12, 5], values[10, 40], values[11, 7:9] = 1, 1, np.nan
    values[12] = covariates["batch"] == "b"
    values[13] = np.clip(values[13] + rng.normal(0, 0.1, 60), 0, 2)
    values[14] = np.nan
    data.iloc[1, [5, 17, 33]] = np.nan
    data.iloc[2] += 2000 * values[15] * fraction  # An almost perfect fit.
    pairs = pd.MultiIndex.from_product([data.index, dosages.index], names=["gene", "variant"])
    dosages = pd.DataFrame(values, dosages.index, dosages.columns)
    return Cohort(data, dosages, pairs.to_frame(index=False), fraction, covariates)
