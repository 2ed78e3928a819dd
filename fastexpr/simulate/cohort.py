"""Simulated cohorts with a known truth."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fastexpr.dataset import Dataset, PathLike
from fastexpr.limits import require_seed, require_whole, require_within
from fastexpr.simulate.drawing import draw_counts

_MAX_SIDE = 50_000_000
_MAX_COVARIATES = 1000
_MARKER_LOG2FC = 5


def counts(
    n_genes: int = 20_000,
    n_samples: int = 12,
    *,
    covariates: int = 0,
    de_fraction: float = 0.1,
    log2fc: float = 1.0,
    dispersion: float = 0.05,
    seed: int = 0,
    store: PathLike | None = None,
) -> Dataset:
    """Simulate RNA-seq counts with log-normal means, a dispersion trend and uneven depths.

    Parameters
    ----------
    covariates
        Standard normal sample columns ``x1``, ``x2``, ... with a small effect on every gene.
    de_fraction
        The share of genes that differ between the levels ``treated`` and ``control`` of ``group``.
    log2fc
        Their typical absolute log2 fold change: each is 0.5 to 1.5 times this, up or down.
    dispersion
        That of abundant genes. The trend is ``dispersion * (1 + 40 / mean)``, with scatter.
    seed
        The counts depend on the seed and the arguments above, not on threads or on ``store``.
    store
        A path to write to, strip by strip. By default the counts are kept in memory or, if they
        exceed the budget, in a temporary store.

    Returns
    -------
    Counts whose gene table holds the truth (``is_de``, ``log2fc``, ``base_mean``, ``dispersion``)
    and whose sample table holds ``group``, ``depth`` and the covariates.

    Examples
    --------
    >>> data = counts(1000, 6, seed=1)
    >>> data.shape, int(data.genes["is_de"].sum())
    ((1000, 6), 100)
    """
    require_whole("n_genes", n_genes, 1, _MAX_SIDE)
    require_whole("n_samples", n_samples, 2, _MAX_SIDE)
    require_whole("covariates", covariates, 0, _MAX_COVARIATES)
    require_seed(seed)
    require_within("de_fraction", de_fraction, 0, 1)
    require_within("log2fc", log2fc, 0, 20)
    require_within("dispersion", dispersion, 0, 100)
    rng = np.random.default_rng(seed)
    genes = _gene_truth(rng, rng.lognormal(4.5, 1.8, n_genes), de_fraction, log2fc, dispersion)
    slopes = rng.normal(0, 0.3 / np.sqrt(max(covariates, 1)), (n_genes, covariates))
    treated, depth = np.arange(n_samples) % 2, rng.lognormal(0, 0.3, n_samples)
    values = rng.normal(size=(covariates, n_samples))
    samples = pd.DataFrame(
        {"group": np.array(["control", "treated"], object)[treated], "depth": depth}
        | {f"x{i + 1}": column for i, column in enumerate(values)},
        index=_ids("sample", n_samples),
    )
    return draw_counts(
        np.column_stack([np.log2(genes["base_mean"]), np.ones(n_genes), genes["log2fc"], slopes]),
        np.vstack([np.ones(n_samples), np.log2(depth), treated - 0.5, values]),
        genes["dispersion"].to_numpy(),
        seed,
        samples,
        genes,
        store,
    )


def tissues(
    n_genes: int = 56_200,
    n_samples: int = 17_382,
    *,
    n_tissues: int = 54,
    n_donors: int = 948,
    de_fraction: float = 0.02,
    log2fc: float = 0.5,
    donor_sd: float = 0.15,
    seed: int = 0,
    store: PathLike | None = None,
) -> Dataset:
    """Simulate counts for donors who each gave several tissues. The default size is GTEx v8's.

    Tissues have unequal sizes and marker genes of their own, and a third of the genes are barely
    expressed.

    Parameters
    ----------
    de_fraction, log2fc
        The share of genes that differ between the levels ``male`` and ``female`` of ``sex``, and
        their typical absolute log2 fold change.
    donor_sd
        The standard deviation, in log2, of the effect that a donor has on a gene in all tissues.
    seed, store
        As for `counts`.

    Returns
    -------
    Counts whose sample table holds ``tissue``, ``donor``, ``sex``, ``age``, ``rin``,
    ``ischemic_time`` and ``depth``. The gene table holds the truth as for `counts`, and in
    ``marker_of`` the tissue in which a marker gene is 32 times as high.

    Examples
    --------
    >>> data = tissues(500, 60, n_tissues=4, n_donors=30)
    >>> data.samples["tissue"].nunique(), int(data.samples.duplicated(["donor", "tissue"]).sum())
    (4, 0)
    """
    require_whole("n_genes", n_genes, 1, _MAX_SIDE)
    require_whole("n_tissues", n_tissues, 1, _MAX_COVARIATES)
    require_whole("n_donors", n_donors, 2, _MAX_SIDE // n_tissues)
    require_whole("n_samples", n_samples, 2, n_tissues * n_donors)
    require_seed(seed)
    require_within("de_fraction", de_fraction, 0, 1)
    require_within("log2fc", log2fc, 0, 20)
    require_within("donor_sd", donor_sd, 0, 5)
    rng = np.random.default_rng(seed)
    base_mean = rng.lognormal(np.where(rng.random(n_genes) < 1 / 3, -1, 5), 1.8)
    genes = _gene_truth(rng, base_mean, de_fraction, log2fc, dispersion=0.05)
    tissue_names, is_marker = _ids("tissue", n_tissues), rng.random(n_genes) < 0.1
    marked = rng.integers(n_tissues, size=n_genes)
    genes["marker_of"] = np.where(is_marker, tissue_names[marked], "")
    tissue_effects = rng.normal(0, 0.8, (n_genes, n_tissues))
    tissue_effects[is_marker, marked[is_marker]] = _MARKER_LOG2FC

    # The first to arrive, of waiting times with unequal rates, are a weighted draw of the pairs.
    waits = rng.exponential(1 / np.linspace(1, 0.03, n_tissues), (n_donors, n_tissues))
    donor, tissue = np.divmod(np.sort(waits.ravel().argsort()[:n_samples]), n_tissues)
    male = (rng.permutation(n_donors) >= n_donors / 3)[donor]
    age, ischemia = rng.normal(size=(2, n_donors))[:, donor]
    quality, depth = rng.normal(size=n_samples), rng.lognormal(0, 0.3, n_samples)
    columns = {
        "tissue": tissue_names[tissue],
        "donor": _ids("donor", n_donors)[donor],
        "sex": np.array(["female", "male"], object)[male.astype(int)],
        "age": 52 + 10 * age,
        "rin": 7 + 0.7 * quality,
        "ischemic_time": 450 + 100 * ischemia,
        "depth": depth,
    }
    slopes = rng.normal(0, 0.1, (n_genes, 3))
    tissue_effects += np.log2(base_mean)[:, None]
    in_tissue = tissue == np.arange(n_tissues)[:, None]
    return draw_counts(
        np.column_stack([tissue_effects, np.ones(n_genes), genes["log2fc"], slopes]),
        np.vstack([in_tissue, np.log2(depth), male - 0.5, age, quality, ischemia]),
        genes["dispersion"].to_numpy(),
        seed,
        pd.DataFrame(columns, index=_ids("sample", n_samples)),
        genes,
        store,
        donors=donor,
        donor_sd=donor_sd,
    )


def _ids(prefix: str, n: int) -> pd.Index:
    return pd.Index([f"{prefix}{i:0{len(str(n))}}" for i in range(1, n + 1)], name=prefix)


def _gene_truth(
    rng: np.random.Generator,
    base_mean: NDArray[np.float64],
    de_fraction: float,
    log2fc: float,
    dispersion: float,
) -> pd.DataFrame:
    n_genes = len(base_mean)
    is_de = (rng.permutation(n_genes) < round(de_fraction * n_genes)) & (log2fc > 0)
    effects = log2fc * rng.uniform(0.5, 1.5, n_genes) * rng.choice([-1, 1], n_genes)
    truth = {
        "is_de": is_de,
        "log2fc": np.where(is_de, effects, 0.0),
        "base_mean": base_mean,
        "dispersion": dispersion * (1 + 40 / base_mean) * rng.lognormal(0, 0.4, n_genes),
    }
    return pd.DataFrame(truth, index=_ids("gene", n_genes))
