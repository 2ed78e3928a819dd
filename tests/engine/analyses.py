"""One analysis of each kind, as a function of stores that returns plain tables or arrays."""

from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

import fastexpr as fx
from fastexpr.normalize import log_cpm

DESIGN, TREATED = "~ group + x1", ("group", "treated", "control")


class Study(NamedTuple):
    counts: fx.Dataset
    logs: fx.Dataset
    linear: fx.Dataset
    folder: Path


def make_study(folder):
    counts = fx.simulate.counts(1500, 48, covariates=1, store=folder / "counts.zarr")
    samples = counts.samples.assign(batch=list("abc") * 16, donor=[f"d{i % 24}" for i in range(48)])
    genes = counts.genes.assign(probeset=[f"p{i % 300}" for i in range(1500)])
    counts = fx.Dataset(counts, samples, genes)
    logs = log_cpm(counts, store=folder / "logs.zarr")
    return Study(counts, logs, fx.normalize.cpm(counts, store=folder / "cpm.zarr"), folder)


def signature(study):
    genes = study.linear.genes.index[:200]
    return pd.DataFrame(np.random.default_rng(0).gamma(1, 50, (200, 3)), genes, list("xyz"))


def polished(study):
    fit = fx.normalize.median_polish(study.logs, "probeset")
    return fit.expression, fit.row_effects, fit.residuals()


def microarray(study):
    files, layout = fx.microarray.simulate_cel_files(mkdtemp(dir=study.folder), n_arrays=40)
    with fx.configure(memory="1MiB"):  # So little that the probes go to disk.
        return fx.microarray.rma(files, layout), fx.microarray.affy_quality(files, layout).arrays


def interactions(study):
    rng, samples = np.random.default_rng(0), study.logs.samples.index
    dosages = pd.DataFrame(rng.integers(0, 3, (20, 48)), [f"rs{i}" for i in range(20)], samples)
    dosages = fx.Dataset(dosages, scale="unknown")
    dosages.write(study.folder / "dosages.zarr", overwrite=True)
    pairs = [(gene, f"rs{i % 20}") for i, gene in enumerate(study.logs.genes.index)]
    stored, fraction = fx.read(study.folder / "dosages.zarr"), rng.uniform(0.1, 0.9, 48)
    return fx.deconvolution.interactions(study.logs, stored, pairs, pd.Series(fraction, samples))


def from_cells(study):
    obs = pd.DataFrame({"type": list("xyz") * 30}).rename(index="cell{}".format)
    means, path = signature(study), Path(mkdtemp(dir=study.folder)) / "cells.h5ad"
    counts = sparse.csr_matrix(np.random.default_rng(0).poisson(means[obs["type"]].T / 10))
    anndata.AnnData(counts, obs, means[[]]).write_h5ad(path)
    return fx.deconvolution.signature(fx.read(path), "type")


def gene_sets(study):
    genes = study.logs.genes.index
    return {f"set {i}": list(genes[i::40]) for i in range(5)}


def in_little_memory(analysis):
    with fx.configure(memory="1MiB"):
        return analysis()


def few(data):
    return data.select(slice(300))


ANALYSES = {
    "voom": lambda s: fx.de.voom(s.counts, DESIGN).test(TREATED),
    "voom by donor": lambda s: fx.de.voom(few(s.counts), DESIGN, block="donor").test(TREATED),
    "limma": lambda s: fx.de.limma(s.logs, "~ batch", sample_weights=True).test("batch"),
    "deseq2": lambda s: fx.de.deseq2(s.counts, DESIGN).test(TREATED),
    "edger": lambda s: fx.de.edger(s.counts, DESIGN).test(TREATED),
    "vst": lambda s: fx.de.vst(s.counts),
    "log cpm": lambda s: log_cpm(fx.normalize.filter_by_expression(s.counts), "tmm"),
    "quantile": lambda s: fx.normalize.quantile(s.logs),
    "rank normal": lambda s: fx.normalize.rank_normal(s.logs),
    "replicates": lambda s: fx.normalize.collapse_replicates(s.counts, "group"),
    "combat": lambda s: fx.normalize.combat(s.logs, "batch"),
    "batches": lambda s: fx.normalize.remove_batch_effect(s.logs, "batch"),
    "hidden factors": lambda s: fx.normalize.hidden_factors(s.logs, DESIGN, 2),
    "median polish": polished,
    "t test": lambda s: fx.stats.t_test(s.logs, TREATED),
    "wilcoxon": lambda s: fx.stats.wilcoxon(s.logs, TREATED),
    "anova": lambda s: fx.stats.anova(s.logs, "~ group + batch"),
    "describe": lambda s: fx.stats.describe(s.logs, by="batch"),
    "permutations": lambda s: fx.stats.permutation_test(s.logs, TREATED, permutations=50),
    "sam": lambda s: fx.stats.sam(s.logs, TREATED, permutations=20),
    "mad": lambda s: fx.outliers.mad(s.logs).hits,
    "gesd": lambda s: fx.outliers.gesd(s.logs).hits,
    "outrider": lambda s: fx.outliers.outrider(few(s.counts), dimension=2).p_values,
    "rma": microarray,
    "nnls": lambda s: fx.deconvolution.nnls(s.linear, signature(s)).fractions,
    "svr": lambda s: (
        fx.deconvolution.svr(s.linear, signature(s), quantile_normalize=True).fractions
    ),
    "qp": lambda s: fx.deconvolution.qp(s.linear, signature(s), check_units=False).fractions,
    "signature": from_cells,
    "pca": lambda s: fx.explore.pca(s.logs, 3).scores,
    "distances": lambda s: fx.explore.distances(s.logs),
    "coexpression": lambda s: fx.explore.coexpression(few(s.logs), top=3),
    "qc": lambda s: (fx.qc.summary(s.counts), fx.qc.outlier_samples(s.counts)),
    "interactions": interactions,
    "camera": lambda s: fx.enrich.camera(
        fx.de.limma(s.logs, DESIGN), gene_sets(s), TREATED, correlation="estimate"
    ),
    "gsea": lambda s: fx.enrich.gsea(s.logs, gene_sets(s), comparison=TREATED, permutations=50),
    "simulate": lambda s: in_little_memory(lambda: fx.simulate.counts(6000, 50)),
}
