"""What kind of numbers a matrix holds, and which kinds a method can use."""

from typing import Literal, TypeAlias, get_args

import numpy as np

from fastexpr.engine import Matrix
from fastexpr.errors import InputError

Scale: TypeAlias = Literal["counts", "linear", "log2", "unknown"]
SCALES: tuple[Scale, ...] = get_args(Scale)

# No expression value reaches 2**32, so log2 values stay below this, while unlogged ones pass it.
_LARGEST_LOG2 = 32
_FEWEST_CELLS = 100
_WINDOWS, _WINDOW_GENES, _SAMPLED_CELLS = 4, 256, 2**14

_NAMES = {
    "counts": "raw counts",
    "linear": "unlogged (linear-scale) values",
    "log2": "log2 values",
}
_FIXES = {
    ("counts", "log2"): "Use fx.normalize.log_cpm(data), or a count method such as fx.de.voom.",
    ("linear", "log2"): "Use fx.normalize.log2(data) first.",
    ("log2", "counts"): "Give the raw counts, or use fx.de.limma, which takes log values.",
    ("linear", "counts"): "Give the raw counts, or use fx.de.limma on fx.normalize.log2(data).",
    ("log2", "linear"): "Use fx.normalize.unlog(data) first.",
}


def infer_scale(matrix: Matrix) -> Scale:
    """The scale that a few evenly spaced windows of the matrix make evident, if any."""
    n_genes = matrix.shape[0]
    starts = np.linspace(0, max(n_genes - _WINDOW_GENES, 0), _WINDOWS).astype(np.intp)
    genes = (starts[:, None] + np.arange(_WINDOW_GENES)).ravel()
    if n_genes <= len(genes):  # The windows would overlap.
        genes = np.arange(n_genes)
    values = matrix.read(genes, slice(0, _SAMPLED_CELLS // len(genes))).ravel()
    values = values[np.isfinite(values)]
    positive = values[values > 0]
    if len(values) < _FEWEST_CELLS or not len(positive):
        return "unknown"
    # Shares, not extremes, so that a few outliers or typing errors cannot change the verdict.
    large = np.count_nonzero(positive > _LARGEST_LOG2) / len(positive) > 0.01
    if (values == np.round(values)).all():
        return "counts" if large and np.mean(values < 0) < 0.01 else "unknown"
    return "linear" if large else "log2"


def check_scale(found: Scale, declared: bool, needed: Scale, method: str) -> None:
    """Refuse a scale that would give a wrong answer. Counts are also linear values."""
    # Estimated counts are fractional, so values that merely look linear may well be counts.
    fractional_counts = (found, needed) == ("linear", "counts") and not declared
    if (found, needed) not in _FIXES or fractional_counts:
        return
    verb = "are" if declared else "look like"
    override = "" if declared else f" If they really are {_NAMES[needed]}, pass scale={needed!r}."
    raise InputError(
        f"{method} needs {_NAMES[needed]}, but these {verb} {_NAMES[found]}. "
        f"{_FIXES[found, needed]}{override}"
    )
