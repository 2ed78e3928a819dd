"""What a test table or a ranking says about each gene."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fastexpr.errors import InputError, listing, suggestion
from fastexpr.io.genesets import read_results, read_rnk
from fastexpr.stats.multiple_testing import checked_p_values
from fastexpr_kernels.jit import Bools, Floats

_ROUNDING, _STRAY_SHARE = 1e-3, 0.02


@dataclass(frozen=True)
class Evidence:
    """A score for each row of ``genes``, NaN where there is none."""

    genes: pd.DataFrame
    scores: Floats
    #: Whether the scores have a direction, unlike those of an F test.
    signed: bool

    @property
    def tested(self) -> Bools:
        return ~np.isnan(self.scores)

    @property
    def merits(self) -> list[Floats]:
        """What decides between rows with one id. The mean comes first, being blind to the test."""
        means = [numbers(self.genes, "mean")] if "mean" in self.genes else []
        return [*means, np.abs(self.scores), self.scores]

    @property
    def record(self) -> dict[str, Any]:
        """What the test compared."""
        record = self.genes.attrs
        return {"comparison": record["comparison"]} if "comparison" in record else {}


def evidence_of(source: Any, by: str | None = None) -> Evidence:
    """The scores of a Series, a mapping, a test table, or the file of a ranking or a table."""
    if isinstance(source, str | os.PathLike):
        is_rnk = ".rnk" in map(str.lower, Path(source).suffixes)
        source = read_rnk(source) if is_rnk else read_results(source)
    if isinstance(source, Mapping):
        if any(isinstance(value, pd.DataFrame) for value in source.values()):
            raise InputError(f"Choose one of the tables {listing(source)}.")
        source = pd.Series(source)
    if isinstance(source, pd.Series):
        source = source.to_frame("score")
    if not isinstance(source, pd.DataFrame):
        raise InputError(
            "Give a table of tested genes, such as fit.test(...) returns, or a Series of scores "
            f"by gene, not a {type(source).__name__}. For a matrix or a fit, also say what to "
            "compare."
        )
    if by is None and source.shape[1] == 1 and "p_value" not in source:
        by = source.columns[0]
    if by is not None:
        evidence = Evidence(source, numbers(source, by), signed=True)
    elif "stat" in source:
        evidence = Evidence(source, *_test_scores(source))
    else:
        raise InputError(
            f"The table has no column 'stat' among {listing(source.columns, 8)}. Name the column "
            "to rank the genes by with by=. For a matrix, say which samples to compare."
        )
    if "p_value" in source:
        evidence.scores[np.isnan(checked_p_values(numbers(source, "p_value")))] = np.nan
    if not evidence.tested.any():
        raise InputError("No gene has a score.")
    return evidence


def require_ranking(evidence: Evidence, rows: Any) -> Floats:
    """The scores of some rows, refused unless they put the genes in an order."""
    scores = evidence.scores[rows]
    if (endless := np.isinf(scores)).any():
        raise InputError(
            f"The score of {listing(evidence.genes.index[rows][endless])} is infinite, as the log "
            "of a p-value of zero is. Rank by the test statistic, or give a finite score."
        )
    if np.ptp(scores) == 0:
        raise InputError(f"Every gene has the score {scores[0]:g}, so there is no ranking.")
    return scores


def numbers(table: pd.DataFrame, column: str) -> Floats:
    """A copy of a column that must be there and be numeric."""
    if column not in table:
        raise InputError(f"The table has no column {column!r}.{suggestion(column, table.columns)}")
    try:
        return table[column].to_numpy(np.float64, copy=True, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"The column {column!r} must hold numbers: {error}.") from error


def effects(table: pd.DataFrame) -> Floats:
    """The fold changes or other effects of a test table, NaN if it has none."""
    names = [name for name in ("log2fc", "effect") if name in table]
    return numbers(table, names[0]) if names else np.full(len(table), np.nan)


def _test_scores(table: pd.DataFrame) -> tuple[Floats, bool]:
    """Scores like t, and whether they are signed. Only columns count, as a file has no more."""
    if "auc" in table:
        return 2 * numbers(table, "auc") - 1, True
    stat, effect = numbers(table, "stat"), effects(table)
    root, falling = np.sqrt(stat.clip(0)), effect < 0
    # Votes, since a likelihood ratio can fall below zero, and a shrunken effect can change sign.
    negative = np.sum(stat < -_ROUNDING)
    if falling.any():
        signed = negative >= np.sum(stat[falling] > 0)
        return stat if signed else np.sign(effect) * root, True
    return (stat, True) if negative > _STRAY_SHARE * np.isfinite(stat).sum() else (root, False)
