"""Structure among samples and genes."""

from typing import TYPE_CHECKING

from fastexpr.explore import classify
from fastexpr.explore.k_means import KMeans, figure_of_merit, kmeans
from fastexpr.explore.maps import SOM, som
from fastexpr.explore.networks import coexpression
from fastexpr.explore.pairwise import correlation, distances
from fastexpr.explore.principal_components import PCA, pca
from fastexpr.explore.silhouettes import silhouette
from fastexpr.explore.trees import Tree, hierarchical

if TYPE_CHECKING:
    from fastexpr.explore.classify.estimators import GeneSelector, WeightedVoting
    from fastexpr.explore.classify.ranking import rank_genes
    from fastexpr.explore.classify.validation import CrossValidation, cross_validate

__all__ = [
    "PCA",
    "SOM",
    "KMeans",
    "Tree",
    "coexpression",
    "correlation",
    "distances",
    "figure_of_merit",
    "hierarchical",
    "kmeans",
    "pca",
    "silhouette",
    "som",
]
__all__ += ["CrossValidation", "GeneSelector", "WeightedVoting", "cross_validate", "rank_genes"]

__getattr__ = classify.export


def __dir__() -> list[str]:
    return __all__
