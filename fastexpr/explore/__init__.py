"""Structure among samples and genes."""

from typing import TYPE_CHECKING

from fastexpr.explore import classify
from fastexpr.explore.pairwise import correlation, distances
from fastexpr.explore.principal_components import PCA, pca
from fastexpr.explore.silhouettes import silhouette
from fastexpr.explore.trees import Tree, hierarchical

if TYPE_CHECKING:
    from fastexpr.explore.classify.estimators import GeneSelector, WeightedVoting
    from fastexpr.explore.classify.ranking import rank_genes
    from fastexpr.explore.classify.validation import CrossValidation, cross_validate

__all__ = ["PCA", "Tree", "correlation", "distances", "hierarchical", "pca", "silhouette"]
__all__ += ["CrossValidation", "GeneSelector", "WeightedVoting", "cross_validate", "rank_genes"]

__getattr__ = classify.export


def __dir__() -> list[str]:
    return __all__
