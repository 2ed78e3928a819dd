"""Plots of gene set enrichment."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

import fastexpr as fx
from fastexpr.errors import InputError, listing, suggestion
from fastexpr.limits import require_whole
from fastexpr.plot import style

# What each kind of table shows along the axis, and the value that means no enrichment.
_MEASURES = {
    "nes": ("Normalised enrichment score", 0),
    "overlap": ("Overlap over expected", 1),
    "stat": ("camera statistic", 0),
}
_MOST_SETS, _LONGEST_NAME, _LARGEST_DOT = 200, 52, 150


def running_score(
    ranking: Any, sets: Any, name: str, *, ax: Axes | None = None, **options: Any
) -> Axes:
    """GSEA's running sum for one set, above a tick for each member and a strip of the scores.

    Parameters
    ----------
    ranking, sets
        As for ``fx.enrich.gsea``.
    name
        The set to draw. The members of its leading edge are coloured.
    options
        The ``by``, ``weight`` and ``mapping`` that ``fx.enrich.gsea`` was given.

    Examples
    --------
    >>> running_score({"a": 3, "b": 2, "c": -1}, {"early": ["a"]}, "early").get_title()
    'early'
    """
    sets = fx.enrich.GeneSets.of(sets) if hasattr(sets, "items") else fx.io.read_gene_sets(sets)
    if str(name) not in sets:
        raise InputError(f"There is no set {name!r}.{suggestion(name, sets)}")
    walk = fx.enrich.running_score(ranking, sets[str(name)], **options)
    running, members = np.append(0, walk["running"]), np.flatnonzero(walk["member"]) + 1
    peak, score = walk.attrs["rank"], walk.attrs["es"]
    color = style.RED if score > 0 else style.BLUE
    ax = style.axes(ax)
    ax.axhline(0, color=style.GREY, linewidth=0.8)
    ax.plot(running, color=color, linewidth=1.6)
    ax.vlines(peak, 0, score, color=color, linewidth=0.8, linestyles="dashed")
    low, unit = running.min(), np.ptp(running) or 1.0
    leading = members <= peak if score > 0 else members > peak
    colors = np.where(leading, color, style.INK).tolist()
    ax.vlines(members - 0.5, low - 0.18 * unit, low - 0.06 * unit, colors, linewidth=0.6)
    reach = np.quantile(walk["score"].abs(), 0.98) or 1.0
    ax.imshow(
        walk["score"].to_numpy()[None],
        style.DIVERGING,
        aspect="auto",
        vmin=-reach,
        vmax=reach,
        extent=(0, len(walk), low - 0.25 * unit, low - 0.19 * unit),
    )
    ticks = np.asarray(MaxNLocator(6, steps=[1, 2, 5]).tick_values(low, running.max()))
    ax.set_yticks(ticks[ticks >= low - 0.03 * unit])
    ax.set(xlim=(0, len(walk)), ylim=(low - 0.25 * unit, running.max() + 0.06 * unit))
    ax.set(xlabel="Rank, from the highest score", ylabel="Running sum")
    ax.set_title(style.text(_names(sets.info.loc[[str(name)]])[0], _LONGEST_NAME))
    note = f"ES {score:.2f}\n{leading.sum():,} of {len(members):,} genes lead"
    ax.text(0.99, 0.98, note, ha="right", va="top", size=style.SMALL, transform=ax.transAxes)
    return ax


def enrichment_dots(table: pd.DataFrame, top: int = 20, *, ax: Axes | None = None) -> Axes:
    """The strength of the most significant sets, coloured by ``p_adj`` and sized by their genes.

    Parameters
    ----------
    table
        The result of ``fx.enrich.ora``, ``gsea`` or ``camera``.
    top
        How many sets to show.

    Examples
    --------
    >>> table = fx.enrich.ora(["a", "b"], {"first": ["a", "b"]}, universe=list("abcdef"))
    >>> enrichment_dots(table).get_xlabel()
    'Overlap over expected'
    """
    require_whole("top", top, 1, _MOST_SETS)
    columns = list(getattr(table, "columns", []))
    measure = next((name for name in _MEASURES if name in columns), None)
    if measure is None or not {"size", "p_value", "p_adj"} <= set(columns):
        raise InputError(
            f"Give the table of fx.enrich.ora, gsea or camera, not one of {listing(columns)}."
        )
    if table.empty:
        raise InputError("The table has no sets to draw.")
    shown = table.sort_values("p_value", kind="stable").head(top)
    is_ora, (label, neutral) = measure == "overlap", _MEASURES[measure]
    x = (shown["overlap"] / shown["expected"].clip(1e-9) if is_ora else shown[measure]).to_numpy()
    order = np.argsort(x, kind="stable")
    shown, x = shown.iloc[order], x[order]
    names, counts = _names(shown), shown["overlap" if is_ora else "size"].to_numpy()
    names = [style.text(name, _LONGEST_NAME) for name in names]
    if is_ora and "direction" in shown:
        names = [f"{name} ({way})" for name, way in zip(names, shown["direction"], strict=True)]
    ax = style.axes(ax, (8.0, max(3.0, 1.0 + 0.23 * len(shown))))
    rows, area = np.arange(len(shown)), _LARGEST_DOT / max(counts.max(), 1)
    ax.axvline(neutral, color=style.GREY, linewidth=0.8)
    ax.hlines(rows, neutral, x, color=style.GREY, linewidth=0.5, zorder=1)
    strength = -np.log10(shown["p_adj"].to_numpy())
    limits: dict[str, Any] = {"vmin": 0, "vmax": max(strength.max(), 2), "cmap": style.SEQUENTIAL}
    dots = ax.scatter(x, rows, (area * counts).clip(6), strength, linewidths=0, zorder=2, **limits)
    ax.set_yticks(rows, names, size=style.SMALL)
    ax.set(xlabel=label, ylim=(-0.7, len(shown) - 0.3))
    ax.margins(x=0.08)
    bar = ax.figure.colorbar(dots, cax=ax.inset_axes((1.05, 0.55, 0.04, 0.45)))
    bar.set_label("\N{MINUS SIGN}log10 adjusted p", size=style.SMALL)
    bar.ax.tick_params(labelsize=style.SMALL)
    examples = np.unique(np.quantile(counts, [0, 0.5, 1], method="nearest"))
    handles = [ax.scatter([], [], color=style.GREY, linewidths=0) for _ in examples]
    place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (1.01, 0), "labelspacing": 0.8}
    key = style.legend(ax, handles, examples, "Overlap" if is_ora else "Genes", **place)
    for handle, count in zip(key.legend_handles, examples, strict=True):
        handle.set(sizes=[max(area * count, 6)])  # type: ignore[union-attr]
    return ax


def _names(table: pd.DataFrame) -> list[str]:
    """The description of each set whose name is a mere accession, or else that name."""
    names = pd.Series(table.index, dtype=str)
    if "description" not in table:
        return names.tolist()
    descriptions = pd.Series(table["description"].to_numpy(), dtype=str)
    wordy = descriptions.str.contains(r"^(?!http).*[a-z]{3}", na=False)
    return names.mask(names.str.fullmatch(r"[A-Za-z:-]*\d{3,}") & wordy, descriptions).tolist()
