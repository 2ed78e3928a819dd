"""Families of comparisons among the levels of one factor."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import pandas as pd

from fastexpr.design import At, Contrast, ContrastLike, Design, make_contrast
from fastexpr.design.contrasts import against_rest, factor_levels


class Fit(ABC):
    """What every fitted model offers on top of its ``test``."""

    design: Design

    @abstractmethod
    def test(self, what: ContrastLike, *, at: At = None) -> pd.DataFrame:
        """Test a comparison, a term or a contrast in every gene."""

    def pairwise(
        self, column: str, *, at: At = None, **options: Any
    ) -> Iterator[tuple[tuple[Any, Any], pd.DataFrame]]:
        """Yield ``(numerator, denominator), table`` for every pair of a factor's levels.

        Each table is what ``test`` gives, with the later level as numerator. ``p_adj`` is
        adjusted within each table. The tables are made as they are asked for.
        """
        pairs = [(b, a) for a, b in combinations(factor_levels(self.design, column), 2)]
        contrasts = [make_contrast(self.design, (column, *pair), at) for pair in pairs]
        return zip(pairs, self._tables(contrasts, **options), strict=True)

    def against_rest(
        self, column: str, *, at: At = None, **options: Any
    ) -> Iterator[tuple[Any, pd.DataFrame]]:
        """Yield ``level, table`` for each level against the plain average of the other levels.

        With three or more levels, the test allows each a variance of its own.
        """
        levels = factor_levels(self.design, column)
        contrasts = [against_rest(self.design, column, level, at) for level in levels]
        return zip(levels, self._tables(contrasts, **options), strict=True)

    def _tables(self, contrasts: Sequence[Contrast], **options: Any) -> Iterator[pd.DataFrame]:
        return (self.test(contrast, **options) for contrast in contrasts)
