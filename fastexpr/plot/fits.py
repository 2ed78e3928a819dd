"""Plots of the trends on which a fit rests."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

import fastexpr as fx
from fastexpr.errors import InputError
from fastexpr.plot import style

# Estimates that ran to the floor of the search would squeeze all the others into a sliver.
_LOWEST_DISPERSION = 1e-4


def mean_variance(fit: "fx.de.LinearFit", *, ax: Axes | None = None) -> Axes:
    """Each gene's residual scatter against its mean, with voom's trend or limma's prior.

    A voom trend that falls away at the far left means that weak genes were not filtered out.

    Examples
    --------
    >>> mean_variance(fx.de.voom(fx.simulate.counts(2000, 6), "~ group")).get_xlabel()
    'Mean log2 count'
    """
    if not isinstance(fit, fx.de.LinearFit):
        raise InputError("Give a voom or limma fit. For deseq2 and edger, use fx.plot.dispersion.")
    table, is_voom = fit.mean_variance.dropna(), isinstance(fit, fx.de.VoomFit)
    ax = style.axes(ax)
    drawn = {
        "Genes": style.points(ax, table["mean"], np.sqrt(table["sd"]), color=style.GREY),
        "Trend" if is_voom else "Prior": _trend(ax, table["mean"], np.sqrt(table["trend"])),
    }
    style.legend(ax, list(drawn.values()), drawn, loc="upper right")
    ax.set_xlabel("Mean log2 count" if is_voom else "Mean log2 expression")
    ax.set_ylabel("Square root of the residual SD")
    return ax


def dispersion(fit: "fx.de.DESeq2Fit | fx.de.EdgeRFit", *, ax: Axes | None = None) -> Axes:
    """Each gene's dispersion against its mean, before and after shrinkage towards the trend.

    For edgeR's quasi-likelihood test, these are the quasi-dispersions. Estimates below 0.0001
    are drawn as triangles at that height.

    Examples
    --------
    >>> dispersion(fx.de.deseq2(fx.simulate.counts(2000, 6), "~ group")).get_yscale()
    'log'
    """
    if not isinstance(fit, fx.de.DESeq2Fit | fx.de.EdgeRFit):
        raise InputError("Give a deseq2 or edger fit. For others, use fx.plot.mean_variance.")
    table, quantity, is_deseq2 = fit.dispersions, "Dispersion", isinstance(fit, fx.de.DESeq2Fit)
    if is_deseq2:
        own, final, trend = "gene_wise", "final", "trend"
    elif "quasi_raw" in table:
        own, final, trend, quantity = "quasi_raw", "quasi_final", "quasi_trend", "Quasi-dispersion"
    else:
        own, final, trend = "", "tagwise", "trended" if "trended" in table else "dispersion"
    table = table.dropna(subset=trend)
    ax = style.axes(ax)
    drawn: dict[str, Any] = {}
    for name, column, color in (("Own estimate", own, style.GREY), ("Shrunken", final, style.BLUE)):
        if column in table:
            low = table[column] < _LOWEST_DISPERSION
            x, y, n = table["mean"], table[column].clip(_LOWEST_DISPERSION), len(table)
            drawn[name] = style.points(ax, x[~low], y[~low], n, color=color)
            if low.any():
                style.points(ax, x[low], y[low], n, color=color, marker="v", s=12)
    drawn["Trend"] = _trend(ax, table["mean"], table[trend].clip(_LOWEST_DISPERSION))
    style.legend(ax, list(drawn.values()), drawn, loc="upper right")
    ax.set(yscale="log", ylabel=quantity, xscale="log" if is_deseq2 else "linear")
    ax.set_xlabel("Mean normalised count" if is_deseq2 else "Mean log2 CPM")
    return ax


def _trend(ax: Axes, x: pd.Series, y: Any) -> Artist:
    order = np.argsort(x.to_numpy())
    return ax.plot(x.to_numpy()[order], np.asarray(y)[order], color=style.RED, linewidth=1.6)[0]
