"""The samples or the genes of a dataset, seen as items that are described by features."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fastexpr import engine
from fastexpr.dataset import Dataset
from fastexpr.engine.matrix import ALL
from fastexpr.errors import InputError, require_choice
from fastexpr.normalize.checks import INFINITE, refuse_values
from fastexpr_kernels.jit import Floats, Ints
from fastexpr_kernels.pairs import row_spreads

Between: TypeAlias = Literal["samples", "genes"]


class Spreads(NamedTuple):
    """Of each item, over the values that it has."""

    counts: Ints
    means: Floats
    squares: Floats


@dataclass(frozen=True)
class Items:
    """A matrix and the axis of its items. It holds no labels, so it is cheap to send to workers."""

    matrix: engine.Matrix
    axis: engine.Axis

    @classmethod
    def of(cls, data: Dataset, between: Between) -> "Items":
        require_choice("between", between, ("samples", "genes"))
        return cls(data.matrix, engine.GENES if between == "genes" else engine.SAMPLES)

    def __len__(self) -> int:
        return self.matrix.shape[self.axis]

    @property
    def n_features(self) -> int:
        return self.matrix.shape[self.across]

    @property
    def across(self) -> engine.Axis:
        """The axis of the features."""
        return engine.SAMPLES if self.axis == engine.GENES else engine.GENES

    @property
    def kind(self) -> str:
        return "genes" if self.axis == engine.GENES else "samples"

    def table(self, data: Dataset) -> pd.DataFrame:
        return data.genes if self.axis == engine.GENES else data.samples

    def ids(self, data: Dataset) -> pd.Index:
        return self.table(data).index[:]

    def feature_ids(self, data: Dataset) -> pd.Index:
        return replace(self, axis=self.across).ids(data)

    def read(self, items: engine.Positions = ALL, features: slice = ALL) -> NDArray[Any]:
        """(items, features), in any layout and type, and not to be changed."""
        if self.axis == engine.GENES:
            return self.matrix.read(items, features)
        return self.matrix.read(features, items).T

    def with_features(self, features: engine.Positions) -> "Items":
        chosen = (ALL, features) if self.axis == engine.GENES else (features, ALL)
        return replace(self, matrix=self.matrix.select(*chosen))

    def spreads(self) -> Spreads:
        return engine.walk(self.axis, _spreads, self.matrix, label="Measuring", light=True)

    def finite_spreads(self, data: Dataset, method: str) -> Spreads:
        """``spreads``, once infinite values are refused."""
        spreads = self.spreads()
        flagged = ~np.isfinite(spreads.means + spreads.squares)
        refuse_values(data, self.axis, flagged, lambda x: np.abs(x) > 1e140, method, INFINITE)
        return spreads


def _spreads(span: slice, block: Floats) -> Spreads:
    return Spreads(*row_spreads(block))


def require_memory(size: float, what: str, way_out: str) -> None:
    """Refuse a job that needs more bytes than the budget."""
    budget = engine.current_settings().memory
    if size > budget:
        raise InputError(
            f"{what} would take {_amount(size)}, but the memory budget is {_amount(budget)}. "
            f"{way_out}, or allow more with fx.configure(memory=...)."
        )


def fewer(items: Items) -> str:
    """How to get fewer items."""
    if items.axis == engine.GENES:
        return "Keep fewer genes with fx.normalize.filter_by_variance(data, top=...)"
    return "Keep fewer samples with data.select(samples=...)"


def _amount(size: float) -> str:
    return f"{size / 2**30:,.2f} GiB" if size >= 2**30 else f"{size / 2**20:,.1f} MiB"
