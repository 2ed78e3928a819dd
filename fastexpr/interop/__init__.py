"""fastexpr inside other tools: AnnData, scikit-learn and PyDESeq2."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fastexpr.interop.annotated import annotate, to_anndata
    from fastexpr.interop.inference import PyDESeq2Inference
    from fastexpr.interop.transformers import (
        VST,
        ExpressionFilter,
        LogCPM,
        QuantileNormalizer,
        SizeFactorNormalizer,
    )
    from fastexpr.io.annotated import from_anndata

__all__ = [
    "VST",
    "ExpressionFilter",
    "LogCPM",
    "PyDESeq2Inference",
    "QuantileNormalizer",
    "SizeFactorNormalizer",
    "annotate",
    "from_anndata",
    "to_anndata",
]

#: Each name's module, the library that it needs, and the extra that installs that.
_HOMES = (
    dict.fromkeys(__all__, ("interop.transformers", "sklearn", "learn"))
    | dict.fromkeys(["annotate", "to_anndata"], ("interop.annotated", "anndata", "anndata"))
    | {"from_anndata": ("io.annotated", "anndata", "anndata")}
    | {"PyDESeq2Inference": ("interop.inference", "pydeseq2", "pydeseq2")}
)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from fastexpr.io.request import optional

    module, library, extra = _HOMES[name]
    optional(library, extra, name)
    return getattr(import_module(f"fastexpr.{module}"), name)


def __dir__() -> list[str]:
    return __all__
