"""Fast, out-of-core analysis of bulk gene expression."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fastexpr.errors import FastexprWarning, InputError

if TYPE_CHECKING:
    from fastexpr import (
        de,
        deconvolution,
        design,
        enrich,
        explore,
        interop,
        io,
        microarray,
        normalize,
        outliers,
        plot,
        qc,
        report,
        simulate,
        stats,
    )
    from fastexpr.dataset import Dataset
    from fastexpr.engine import configure
    from fastexpr.io import read

__all__ = [
    "Dataset",
    "FastexprWarning",
    "InputError",
    "configure",
    "de",
    "deconvolution",
    "design",
    "enrich",
    "explore",
    "interop",
    "io",
    "microarray",
    "normalize",
    "outliers",
    "plot",
    "qc",
    "read",
    "report",
    "simulate",
    "stats",
]

_HOMES = {"Dataset": "dataset", "configure": "engine", "read": "io"}


def __getattr__(name: str) -> Any:
    # Everything loads on first use, because Numba, Dask and pandas take seconds to import.
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
