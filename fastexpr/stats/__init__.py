"""Row-wise statistics and multiple-testing corrections."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fastexpr.stats.multiple_testing import adjust

if TYPE_CHECKING:
    from fastexpr.stats.descriptive import describe, fold_change
    from fastexpr.stats.f_tests import anova, one_way_anova
    from fastexpr.stats.max_t import permutation_test
    from fastexpr.stats.rank_tests import kruskal_wallis, wilcoxon
    from fastexpr.stats.sam_analysis import SamResult, sam
    from fastexpr.stats.sample_distributions import (
        sample_densities,
        sample_histograms,
        sample_quantiles,
    )
    from fastexpr.stats.storey import null_proportion, q_values
    from fastexpr.stats.t_tests import t_test

__all__ = [
    "SamResult",
    "adjust",
    "anova",
    "describe",
    "fold_change",
    "kruskal_wallis",
    "null_proportion",
    "one_way_anova",
    "permutation_test",
    "q_values",
    "sam",
    "sample_densities",
    "sample_histograms",
    "sample_quantiles",
    "t_test",
    "wilcoxon",
]

_HOMES = {
    "SamResult": "sam_analysis",
    "anova": "f_tests",
    "describe": "descriptive",
    "fold_change": "descriptive",
    "kruskal_wallis": "rank_tests",
    "null_proportion": "storey",
    "one_way_anova": "f_tests",
    "permutation_test": "max_t",
    "q_values": "storey",
    "sam": "sam_analysis",
    "sample_densities": "sample_distributions",
    "sample_histograms": "sample_distributions",
    "sample_quantiles": "sample_distributions",
    "t_test": "t_tests",
    "wilcoxon": "rank_tests",
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, because other areas import this package only for its p-values.
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
