"""Plots of a table of tests."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from numpy.typing import NDArray

import fastexpr as fx
from fastexpr.errors import InputError, listing
from fastexpr.limits import require_at_least, require_between, require_whole
from fastexpr.plot import groups, naming, style
from fastexpr_kernels.jit import Floats

_LARGEST_LOG2 = 32
_QQ_POINTS = 3000


def volcano(
    table: pd.DataFrame,
    *,
    alpha: float = 0.05,
    min_effect: float = 0.0,
    label: Any = 10,
    names: Any = None,
    effect: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Each gene's effect against the evidence for it.

    Parameters
    ----------
    table
        From ``fit.test`` or ``fx.stats``. Untested genes are left out. A p-value of zero or an
        infinite effect is drawn as a triangle at the edge.
    alpha, min_effect
        Genes with ``p_adj`` below ``alpha`` and at least this effect either way are coloured.
    label
        How many of those to name, by p-value; or the ids of the genes to name.
    names
        What to call genes instead of their ids: a column of the table, or a mapping from ids.
    effect
        The column to draw, such as ``"log2fc_shrunk"``. By default ``log2fc`` or ``effect``.

    Examples
    --------
    >>> table = fx.de.voom(fx.simulate.counts(2000, 6), "~ group").test("group")
    >>> volcano(table).get_xlabel()
    'log2 fold change'
    """
    effects, title = _effects(table, effect)
    evidence = _evidence(_p_values(table))
    ax = _genes(table, effects, evidence, effects, alpha, min_effect, label, names, ax)
    reach = max(map(abs, ax.get_xlim()))
    xlim = (0 if _is_unsigned(table) else -reach, reach)
    ax.set(xlabel=title, ylabel=_evidence_title(evidence), xlim=xlim, ylim=(0, None))
    return ax


def ma(
    table: pd.DataFrame,
    *,
    alpha: float = 0.05,
    min_effect: float = 0.0,
    label: Any = 10,
    names: Any = None,
    effect: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Each gene's effect against its mean expression. The arguments are those of ``volcano``.

    A table of ``fx.stats.fold_change`` is coloured by its own cut-off.

    Examples
    --------
    >>> table = fx.de.deseq2(fx.simulate.counts(2000, 6), "~ group").test("group")
    >>> ma(table).get_xscale()
    'log'
    """
    effects, title = _effects(table, effect)
    means = _column(table, "mean")
    # A table that was saved and read again no longer says which method made it.
    unlogged = (means > _LARGEST_LOG2).any() and not (means < 0).any()
    unlogged |= table.attrs.get("method") == "deseq2"
    if unlogged:
        means = np.where(means > 0, means, np.nan)
    ax = _genes(table, means, effects, effects, alpha, min_effect, label, names, ax)
    ax.axhline(0, color=style.INK, linewidth=0.6)
    logged = "log2fc" in table and not unlogged
    ax.set(xlabel="Mean expression" + " (log2)" * logged, ylabel=title)
    if unlogged:
        ax.set_xscale("log")
    return ax


def p_values(tests: Any, *, bins: int = 20, ax: Axes | None = None) -> Axes:
    """A histogram of p-values, which is flat but for a peak near zero if the model fits.

    ``tests`` is a table with a ``p_value`` column, the p-values, or a ``Dataset`` of them.

    Examples
    --------
    >>> p_values([0.01, 0.02, 0.7, np.nan], bins=2).get_ylabel()
    'Tests (3 in all)'
    """
    require_whole("bins", bins, 1, 1000)
    edges = np.linspace(0, 1, bins + 1)
    if isinstance(tests, fx.Dataset):
        counts = _binned(tests, edges)
    else:
        counts = np.histogram(_p_values(tests), edges)[0]
    ax = style.axes(ax)
    ax.bar(edges[:-1], counts, 1 / bins, align="edge", color=style.BLUE, edgecolor="white", lw=0.4)
    flat = ax.axhline(counts.mean(), color=style.INK, linestyle="--", linewidth=1)
    style.legend(ax, [flat], ["Expected if nothing differs"], loc="upper center")
    ax.set(xlabel="p-value", ylabel=f"Tests ({counts.sum():,} in all)", xlim=(0, 1))
    ax.set_ylim(0, 1.12 * counts.max())
    _title(ax, tests)
    return ax


def qq(tests: Any, *, ax: Axes | None = None) -> Axes:
    """P-values against uniform ones, with the 95% band of independent tests.

    ``tests`` is as for ``p_values``. Where points would hide each other, only some are drawn.

    Examples
    --------
    >>> qq(np.random.default_rng(0).random(50_000)).get_xlabel()
    'Expected -log10 p-value'
    """
    from scipy.special import betaincinv

    ranks, observed, n = _ranked_cells(tests) if isinstance(tests, fx.Dataset) else _ranked(tests)
    expected = _evidence((ranks - 0.5) / n)
    ax = style.axes(ax)
    band = np.geomspace(1, n, 200)
    high, low = (_evidence(betaincinv(band, n + 1 - band, share)) for share in (0.025, 0.975))
    ax.fill_between(
        _evidence((band - 0.5) / n), low, high, color=style.GREY, alpha=0.4, linewidth=0
    )
    ax.axline((0, 0), slope=1, color=style.INK, linewidth=0.8)
    evidence = _evidence(observed)
    _draw(ax, expected, *_within_reach(evidence), style.BLUE, min(n, _QQ_POINTS))
    ax.set(xlabel="Expected -log10 p-value", ylabel=f"Observed {_evidence_title(evidence)}")
    ax.set(xlim=(0, None), ylim=(0, None))
    _title(ax, tests)
    return ax


def _ranked(tests: Any) -> tuple[NDArray[np.intp], Floats, int]:
    """Some ranks, spread evenly on a log scale, their p-values, and the number of tests."""
    values = _p_values(tests)
    values = np.sort(values[~np.isnan(values)])
    ranks = np.arange(1, len(values) + 1)
    if len(values) > _QQ_POINTS:
        ranks = np.unique(np.geomspace(1, len(values), _QQ_POINTS).round().astype(np.intp))
    return ranks, values[ranks - 1], len(values)


def _ranked_cells(tests: "fx.Dataset") -> tuple[NDArray[np.intp], Floats, int]:
    """The same without sorting the matrix: p-values are rounded up to a fine grid."""
    grid = 10 ** -np.geomspace(307, 0.02, 700)
    edges = np.concatenate([[0], grid, [1]])
    counts = _binned(tests, edges)
    tops = np.concatenate([[0], edges[2:]])
    return counts.cumsum()[counts > 0], tops[counts > 0], int(counts.sum())


def _binned(tests: "fx.Dataset", edges: Floats) -> NDArray[np.int64]:
    around = np.concatenate([[-np.inf], edges[:-1], [np.nextafter(1, 2), np.inf]])
    counts = fx.stats.sample_histograms(tests, around).to_numpy().sum(axis=0)
    _require_p_values(counts[0] or counts[-1], counts.any())
    return counts[1:-1]


def _p_values(tests: Any) -> Floats:
    if isinstance(tests, pd.DataFrame):
        values = _column(tests, "p_value")
    else:
        try:
            values = np.asarray(tests, float).ravel()
        except (TypeError, ValueError):
            kind = type(tests).__name__
            raise InputError(f"Give p-values or a table of tests, not a {kind}.") from None
    _require_p_values(((values < 0) | (values > 1)).any(), not np.isnan(values).all())
    return values


def _require_p_values(outside: object, present: object) -> None:
    if outside:
        raise InputError("These are not p-values: some lie outside 0 to 1.")
    if not present:
        raise InputError("There are no p-values to plot: no gene was tested.")


def _evidence(p_values: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return -np.log10(p_values)


def _evidence_title(evidence: Floats) -> str:
    return "-log10 p-value" + " (▲ p = 0)" * bool(np.isinf(evidence).any())


def _column(table: pd.DataFrame, name: str) -> Floats:
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"Give a table, as from fit.test(...), not a {type(table).__name__}.")
    if name not in table:
        raise InputError(f"The table has no column {name!r}, only {listing(table.columns, 12)}.")
    return table[name].to_numpy(np.float64, na_value=np.nan)


def _effects(table: pd.DataFrame, name: str | None) -> tuple[Floats, str]:
    name = name or ("effect" if "effect" in getattr(table, "columns", ()) else "log2fc")
    effects = _column(table, name)
    if np.isnan(effects).all():
        raise InputError(
            f"No gene has a {name}, as after a test of several levels at once. Test two levels, "
            "as in fit.test((column, numerator, denominator))."
        )
    titles = {"log2fc": "log2 fold change", "log2fc_shrunk": "Shrunken log2 fold change"}
    titles["effect"] = titles["log2fc"] if "fold_change" in table else "Effect"
    if _is_unsigned(table):
        titles["effect"] = "Share of variance explained"
    return effects, titles.get(name, style.text(name))


def _is_unsigned(table: pd.DataFrame) -> bool:
    """Whether this is from an ANOVA or a Kruskal-Wallis test, even if it has been saved since."""
    if not {"effect", "se", "stat"} <= set(table) or "auc" in table:
        return False
    return bool(table["se"].isna().all() and not (table["effect"] < 0).any())


def _within_reach(values: Floats) -> tuple[Floats, Floats]:
    """Infinite values moved to just beyond the rest, and the sign of each that was."""
    reach = 1.05 * np.abs(values[np.isfinite(values)]).max(initial=1)
    return values.clip(-reach, reach), np.where(np.isinf(values), np.sign(values), 0)


def _draw(ax: Axes, x: Floats, y: Floats, beyond: Floats, color: str, among: int) -> Any:
    """Points, with triangles for those that lie ``beyond``: 1 above, -1 below, 2 or -2 aside."""
    drawn = style.points(ax, x[beyond == 0], y[beyond == 0], among, color=color)
    for side, marker in ((1, "^"), (-1, "v"), (2, ">"), (-2, "<")):
        if (own := beyond == side).any():
            style.points(ax, x[own], y[own], among, color=color, marker=marker, s=24)
    return drawn


def _genes(
    table: pd.DataFrame,
    x: Floats,
    y: Floats,
    effects: Floats,
    alpha: float,
    min_effect: float,
    label: Any,
    names: Any,
    ax: Axes | None,
) -> Axes:
    require_between("alpha", alpha, 0, 1)
    require_at_least("min_effect", min_effect, 0)
    (x, aside), (y, beyond) = _within_reach(x), _within_reach(y)
    beyond = np.where(beyond, beyond, 2 * aside)
    if "changed" in table and "p_value" not in table:
        p_value, passed, rule = np.zeros(len(x)), _column(table, "changed") > 0, "Past the cut-off"
    else:
        p_value, passed, rule = (
            _p_values(table),
            _column(table, "p_adj") < alpha,
            f"FDR < {alpha:g}",
        )
    shown = ~np.isnan(x + y + p_value)
    called = shown & passed & (np.abs(effects) >= min_effect)
    # Medians can be equal, as of mostly silent genes, where the ranks clearly differ.
    signs = np.where(effects, effects, _column(table, "auc") - 0.5) if "auc" in table else effects
    down, up = called & (signs < 0), called & (signs > 0)
    if isinstance(label, int | np.integer):
        require_whole("label", label or 0, 0, naming.MOST_NAMES)
        by_evidence = np.lexsort((-np.abs(effects), p_value))
        named = by_evidence[called[by_evidence]][:label]
    else:
        named = groups.chosen(label, table.index, "gene")
    words = gene_names(table, named, names)

    ax = style.axes(ax)
    kinds = {"Other": (shown & ~down & ~up, style.GREY), "Down": (down, style.BLUE)}
    kinds["Up"] = up, style.RED
    if _is_unsigned(table):
        kinds = {"Other": kinds["Other"], "Differs": kinds["Up"]}
    handles = [
        _draw(ax, x[own], y[own], beyond[own], color, shown.sum()) for own, color in kinds.values()
    ]
    for handle in handles[1:]:
        handle.set_sizes(1.5 * handle.get_sizes())
    entries = [f"{kind} ({own.sum():,})" for kind, (own, _) in kinds.items()]
    handles.append(Line2D([], [], linestyle=""))
    entries.append(rule + f", |effect| ≥ {min_effect:g}" * (min_effect > 0))
    narrow = sum(
        len(entry) + 2 for entry in entries
    ) * style.SMALL * style.LETTER_WIDTH > style.extent(ax, "x")
    above = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0, "frameon": False}
    style.legend(ax, handles, entries, ncols=2 if narrow else 4, handlelength=0.8, **above)
    naming.name_points(ax, x[named], y[named], words)
    _title(ax, table, pad=28 if narrow else 18)
    return ax


def gene_names(genes: pd.DataFrame, positions: NDArray[np.intp], names: Any) -> list[object]:
    """What to call some genes: by a column or a mapping, and by id where that has no name."""
    ids = genes.index[positions]
    if names is None:
        return list(ids)
    if isinstance(names, str):
        if names not in genes:
            raise InputError(f"There is no column {names!r} of names. Give a mapping from ids.")
        found = list(genes[names].iloc[positions])
    elif isinstance(names, Mapping | pd.Series):
        lookup = {str(gene): name for gene, name in names.items()}
        found = [lookup.get(str(gene)) for gene in ids]
    else:
        raise InputError("names must be a column, or a mapping or Series from gene ids to names.")
    return [
        gene if pd.isna(name) or name == "" else name for gene, name in zip(ids, found, strict=True)
    ]


def _title(ax: Axes, tests: Any, **options: Any) -> None:
    if comparison := getattr(tests, "attrs", {}).get("comparison"):
        ax.set_title(style.text(comparison, 70), fontsize="medium", **options)
