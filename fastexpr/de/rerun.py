"""Runs a method of the user's choice again and again, on shuffled or simulated data."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from numbers import Real
from typing import Any, TypeAlias

import pandas as pd

from fastexpr.dataset import Dataset
from fastexpr.design import ContrastLike
from fastexpr.errors import InputError, quietly, require_choice

#: A function such as ``fx.de.voom``, or its name.
Method: TypeAlias = str | Callable[..., Any]

_METHODS = ("voom", "limma", "deseq2", "edger")


@dataclass(frozen=True)
class Analysis:
    """A method with its options, and the false discovery rate at which its tables are read."""

    function: Callable[..., Any]
    options: Mapping[str, Any]
    test_options: Mapping[str, Any]
    alpha: float

    @classmethod
    def of(
        cls,
        method: Method,
        options: Mapping[str, Any],
        test_options: Mapping[str, Any] | None,
        alpha: float,
    ) -> "Analysis":
        if not (isinstance(alpha, Real) and 0 < alpha < 1):
            raise InputError(f"alpha must lie between 0 and 1, not {alpha!r}.")
        if not callable(method):
            area = import_module("fastexpr.de")
            require_choice("method", method, [name for name in _METHODS if hasattr(area, name)])
        function = method if callable(method) else getattr(area, method)
        analysis = cls(function, options, test_options or {}, alpha)
        try:
            inspect.signature(function).bind(None, None, **options)
        except TypeError as error:
            raise InputError(
                f"{analysis.name} {error}. Options of the test go in test_options=."
            ) from None
        return analysis

    @property
    def name(self) -> str:
        return getattr(getattr(self.function, "func", self.function), "__name__", "the method")

    def table(self, data: Dataset, design: str, what: ContrastLike) -> pd.DataFrame:
        """Fit and test."""
        fit = self.function(data, design, **self.options)
        # DESeq2's filter depends on the rate that its table will be read at.
        rate = {"alpha": self.alpha} if accepts(fit.test, "alpha") else {}
        return fit.test(what, **(rate | dict(self.test_options)))

    def quiet_table(self, data: Dataset, design: str, what: ContrastLike) -> pd.DataFrame:
        """The same without warnings, which would be about data that the user never sees."""
        with quietly():
            return self.table(data, design, what)

    def discoveries(self, table: pd.DataFrame) -> pd.Series:
        return table["p_adj"] < self.alpha


def accepts(function: Callable[..., Any], option: str) -> bool:
    """Whether a function has a parameter of this name."""
    return option in inspect.signature(function).parameters
