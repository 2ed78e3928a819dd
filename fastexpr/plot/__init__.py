"""Plots of data and results. Each takes ``ax=None`` and returns the matplotlib Axes."""

from fastexpr.plot import style  # First, since it says how to get matplotlib.
from fastexpr.plot.arrays import chip, degradation
from fastexpr.plot.classification import roc
from fastexpr.plot.clusters import dendrogram, silhouette
from fastexpr.plot.components import pca, scree
from fastexpr.plot.deconvolution import fractions, fractions_against_truth
from fastexpr.plot.distributions import box, density
from fastexpr.plot.enrichment import enrichment_dots, running_score
from fastexpr.plot.fits import dispersion, mean_variance
from fastexpr.plot.genes import expression_rank, gene
from fastexpr.plot.heatmaps import correlation, heatmap
from fastexpr.plot.lists import overlap
from fastexpr.plot.results import ma, p_values, qq, volcano

__all__ = [
    "box",
    "chip",
    "correlation",
    "degradation",
    "dendrogram",
    "density",
    "dispersion",
    "enrichment_dots",
    "expression_rank",
    "fractions",
    "fractions_against_truth",
    "gene",
    "heatmap",
    "ma",
    "mean_variance",
    "overlap",
    "p_values",
    "pca",
    "qq",
    "roc",
    "running_score",
    "scree",
    "silhouette",
    "style",
    "volcano",
]
