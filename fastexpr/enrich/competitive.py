"""camera: whether a set's genes change more than the rest, allowing for their correlation."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import special

from fastexpr import engine
from fastexpr.de.families import Fit
from fastexpr.de.linear.fit import LinearFit
from fastexpr.design import At, ContrastLike, make_contrast
from fastexpr.enrich.evidence import evidence_of, numbers, require_ranking
from fastexpr.enrich.matching import IdMapping, Matched, SetsLike, match
from fastexpr.errors import InputError, require_flag
from fastexpr.limits import require_between
from fastexpr_kernels.jit import Floats


@engine.single_threaded_blas()
def camera(
    fit: Any,
    sets: SetsLike,
    what: ContrastLike | None = None,
    *,
    at: At = None,
    correlation: float | Literal["estimate"] = 0.01,
    ranks: bool = False,
    allow_negative: bool = False,
    mapping: IdMapping = None,
    min_size: int = 1,
    max_size: int | None = None,
) -> pd.DataFrame:
    """Compare the genes of each set with all other genes, as limma's ``camera`` does.

    Parameters
    ----------
    fit
        The result of ``fx.de.voom`` or ``fx.de.limma``. With a fixed correlation, also any other
        fit, a test table, or a Series of z scores.
    sets
        A mapping from the name of each set to its genes, or a file of sets.
    what, at
        For a fit: one signed effect, as for its ``test``.
    correlation
        The mean correlation between the genes of a set, or ``"estimate"`` to take each set's from
        the residuals. That is the rigorous test, but has little power in a small study.
    ranks
        Compare ranks and not means.
    allow_negative
        Let a negative correlation make a p-value smaller.
    mapping
        Translates the data's ids into the sets': a column's name, a file, a dict or a table.
    min_size, max_size
        Test only sets with this many tested genes.

    Returns
    -------
    One row per tested set, by p-value: ``size``, ``correlation``, ``direction`` (``"up"`` or
    ``"down"``), ``stat``, the two-sided ``p_value`` and ``p_adj`` (Benjamini-Hochberg).

    Notes
    -----
    Estimating the correlation reads the data once more. Wu and Smyth (2012), Nucleic Acids Res.
    40, e133.

    Examples
    --------
    >>> import fastexpr as fx
    >>> values = np.random.default_rng(0).normal(8, 0.3, (500, 6))
    >>> values[:20, 3:] += 0.5
    >>> fit = fx.de.limma(fx.Dataset(values, samples={"group": list("aaabbb")}), "~ group")
    >>> table = camera(fit, {"raised": range(20), "other": range(20, 50)}, ("group", "b", "a"))
    >>> table.index[table["p_adj"] < 0.01].tolist()
    ['raised']
    """
    require_flag("ranks", ranks)
    require_flag("allow_negative", allow_negative)
    if not (estimate := isinstance(correlation, str) and correlation == "estimate"):
        require_between("correlation, unless it is 'estimate',", correlation, -1, 1)
    elif not isinstance(fit, LinearFit):
        raise InputError("Estimating the correlation needs the fit of fx.de.voom or fx.de.limma.")
    if isinstance(fit, Fit) == (what is None):
        raise InputError(
            "Give a fit and what to test, such as ('dex', 'trt', 'untrt'), or else a test table."
        )
    evidence = evidence_of(fit if what is None else _tested(fit, what, at))
    if not evidence.signed:
        raise InputError(
            "camera needs a test with a direction, such as of two levels, and not of a whole term. "
            "GSEA and over-representation take either."
        )
    table = evidence.genes
    matched = match(table, evidence.tested, evidence.merits, sets, mapping, (min_size, max_size))
    matched = matched.in_order()
    scores, sizes = require_ranking(evidence, matched.rows), matched.sizes.astype(float)
    if len(scores) < 3:
        raise InputError("camera needs at least three genes.")
    df = np.inf if ranks and not estimate else len(scores) - 2.0
    if estimate:
        inflation = _inflation(fit, what, at, matched)
        found = (inflation - 1) / np.where(sizes > 1, sizes - 1, np.nan)
        df = min(df, fit.design.residual_df)
    else:
        found = np.full(len(sizes), float(correlation))
    used = np.nan_to_num(found if allow_negative else found.clip(0))
    if (1 + (sizes - 1) * used < -1e-9).any():
        raise InputError(f"{sizes.max():,.0f} genes cannot all have the correlation {correlation}.")
    if ranks:
        stat = _rank_statistics(matched, scores, used)
    else:
        if "df" in table:
            scores = _as_normal(scores, numbers(table, "df")[matched.rows])
        stat = _mean_statistics(matched, scores, used)
    columns = {
        "correlation": found,
        "direction": np.where(np.signbit(stat), "down", "up"),
        "stat": stat,
        "p_value": 2 * special.stdtr(df, -np.abs(stat)),
    }
    record = evidence.record | {"method": "camera", "correlation": correlation, "ranks": ranks}
    return matched.table(columns, record, np.abs(stat))


def _tested(fit: Any, what: ContrastLike, at: At) -> pd.DataFrame:
    """The fit's table, with the columns of a linear fit's gene table for a mapping to name."""
    table = fit.test(what, at=at)
    genes: Any = fit.data.genes if isinstance(fit, LinearFit) else {}
    return table.assign(**{k: v.array for k, v in genes.items() if k not in table})


def _as_normal(t: Floats, df: Floats) -> Floats:
    """The z score with the tail of each t, by Hill's (1970) series, Comm. ACM 13, 617."""
    a = np.nan_to_num(df, nan=1e100).clip(max=1e100) - 0.5
    b, y = 48 * a**2, a * np.log1p(t**2 / (a + 0.5))
    correction = y + 3 - (0.4 * y**3 + 3.3 * y**2 + 24 * y + 85.5) / (0.8 * y**2 + 100 + b)
    return np.copysign((1 + correction / b) * np.sqrt(y), t)


def _mean_statistics(matched: Matched, scores: Floats, correlation: Floats) -> Floats:
    """Two-sample t of each set against the rest, with the set's variance inflated."""
    n, inside = len(scores), matched.sizes
    centred, outside = scores - scores.mean(), n - inside
    difference = (matched.members @ centred) * n / (inside * outside)
    within = (centred @ centred - difference**2 * inside * outside / n).clip(0) / (n - 2)
    inflation = (1 + (inside - 1) * correlation).clip(0)
    with np.errstate(divide="ignore"):
        return difference / np.sqrt(within * (inflation / inside + 1 / outside))


def _rank_statistics(matched: Matched, scores: Floats, correlation: Floats) -> Floats:
    """Wilcoxon's z of each set against the rest, corrected for ties and continuity."""
    n, inside = len(scores), matched.sizes.astype(float)
    _, levels, ties = np.unique(scores, return_inverse=True, return_counts=True)
    excess = matched.members @ (np.cumsum(ties) - (ties + n) / 2)[levels]
    outside, others = n - inside, inside - 1
    # Two comparisons of a member with a non-member covary as the arcsine of their correlation.
    angles = np.pi / 2 + np.pi / 6 * (outside - 1) + others * np.arcsin((1 + correlation) / 2)
    angles += others * (outside - 1) * np.arcsin(correlation / 2)
    untied = 1 - np.sum(ties**3.0 - ties) / (n**3 - n)
    variance = inside * outside * angles / (2 * np.pi) * untied
    return np.copysign((np.abs(excess) - 0.5).clip(0), excess) / np.sqrt(variance)


def _inflation(fit: LinearFit, what: Any, at: At, matched: Matched) -> Floats:
    contrast, design = make_contrast(fit.design, what, at).matrix[0], fit.design.matrix
    # Weighted genes are rotated column by column, so the order of the columns has to be limma's:
    # a named coefficient is moved to the end, and a vector is reflected onto the last column.
    named = isinstance(what, str) or (isinstance(what, tuple | list) and isinstance(what[0], str))
    if named and np.count_nonzero(contrast) == 1:
        design = design[:, np.argsort(contrast != 0, kind="stable")]
    else:
        design = np.roll(design @ np.linalg.qr(contrast[:, None], "complete")[0], -1, axis=1)
    needed = np.unique(matched.members.indices)
    needed = needed[np.argsort(matched.rows[needed])]
    return fit.variance_inflation(design, matched.rows[needed], matched.members[:, needed])
