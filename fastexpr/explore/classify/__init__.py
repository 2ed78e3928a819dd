"""Gene ranking and class prediction. Only ``estimators`` imports scikit-learn as it loads."""

from importlib import import_module
from typing import Any

_HOMES = {
    "CrossValidation": "validation",
    "GeneSelector": "estimators",
    "WeightedVoting": "estimators",
    "cross_validate": "validation",
    "rank_genes": "ranking",
}


def export(name: str) -> Any:
    """Load a name of ``fx.explore`` on first use, so that the rest never needs scikit-learn."""
    if name not in _HOMES:
        raise AttributeError(f"module 'fastexpr.explore' has no attribute {name!r}")
    if _HOMES[name] == "estimators":
        from fastexpr.io.request import optional

        optional("sklearn", "learn", name)
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
