"""Real mixtures of known composition, each with the pure samples that a signature is made from."""

from typing import NamedTuple

import numpy as np
import pandas as pd

import fastexpr as fx
from tests.support import data_path


class Study(NamedTuple):
    mixtures: pd.DataFrame
    #: With the column ``cell_type``.
    reference: fx.Dataset
    #: (samples, cell types).
    truth: pd.DataFrame
    #: The signature that came with the study, if any did.
    published: pd.DataFrame | None = None


def table(path):
    read = pd.read_csv(data_path(f"deconvolution/{path}"), sep="\t", index_col=False)
    return read.set_index(read.columns[0])


def rat_tissues():
    values = 2 ** table("rat_tissues_GSE19830/expression_log2.tsv.gz")
    truth = table("rat_tissues_GSE19830/true_fractions.tsv")
    pure = truth.max(axis=1) == 1
    labels = truth[pure].idxmax(axis=1).to_frame("cell_type")
    return Study(values.loc[:, ~pure], fx.Dataset(values.loc[:, pure], labels), truth[~pure])


def cell_lines():
    names = ["mix_minimal", "pure_minimal", "pure_annotations", "coef", "sig_minimal"]
    mixed, pure, labels, truth, published = (table(f"cell_lines_GSE11058/{n}.txt") for n in names)
    reference = fx.Dataset(pure, labels.rename(columns={"Class": "cell_type"}))
    return Study(mixed, reference, truth.T, published)


def abis_pbmc():
    """The study has no pure samples, so each published profile stands for one."""
    published = table("abis_pbmc/signature.tsv")
    reference = fx.Dataset(published, published.columns.to_frame(name="cell_type"))
    truth = table("abis_pbmc/flow_percent.tsv")[published.columns] / 100
    return Study(table("abis_pbmc/bulk_tpm.tsv"), reference, truth, published)


def pbmc68k():
    """Half of the cells are the reference. The other half are averaged into 50 mixtures."""
    path = data_path("formats/h5ad_pbmc68k/10x_pbmc68k_reduced.h5ad")
    cells = fx.read(path, layer="raw")
    values, labels = np.expm1(cells.to_frame().astype(float)), cells.samples["bulk_labels"]
    values *= 1e6 / values.sum()
    held_out = (labels.groupby(labels, observed=True).cumcount() % 2 == 1).to_numpy()
    means = values.T[held_out].groupby(labels[held_out].astype(str)).mean()
    shares = np.random.default_rng(0).dirichlet(np.ones(len(means)), 50)
    truth = pd.DataFrame(shares, [f"mix{i}" for i in range(50)], means.index)
    reference = fx.Dataset(values.loc[:, ~held_out], labels.to_frame("cell_type"), scale="linear")
    return Study((truth @ means).T, reference, truth)


STUDIES = {study.__name__: study for study in (rat_tissues, cell_lines, abis_pbmc, pbmc68k)}


def rmse(fractions, truth):
    """Over all samples and cell types, which are matched by name."""
    return float(np.sqrt(((fractions - truth) ** 2).to_numpy().mean()))
