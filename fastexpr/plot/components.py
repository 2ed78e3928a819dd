"""Plots of principal components."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

import fastexpr as fx
from fastexpr.dataset import as_dataset
from fastexpr.errors import InputError
from fastexpr.limits import require_whole
from fastexpr.plot import groups, naming, style
from fastexpr.plot.groups import Coloring, Column

_MOST_NAMED = 16


def pca(
    result: Any,
    *,
    color: Column = None,
    components: tuple[int, int] = (1, 2),
    highlight: Any = None,
    label: bool | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The samples on two principal components.

    Parameters
    ----------
    result
        From ``fx.explore.pca``, or normalised data to run that on.
    color
        A value per sample or, with data, the name of a sample column.
    components
        Which two, counting from 1.
    highlight
        The ids of samples to mark and name.
    label
        Name every sample. By default that is done for up to 16.

    Examples
    --------
    >>> data = fx.normalize.log_cpm(fx.simulate.counts(500, 6))
    >>> pca(fx.explore.pca(data), color=data.samples["group"]).get_xlabel()
    'PC1 (...%)'
    """
    if np.shape(components) != (2,):
        raise InputError(f"components must be two numbers, such as (1, 2), not {components!r}.")
    known = isinstance(result, fx.explore.PCA)
    data = None if known else as_dataset(result)
    available = result.scores.shape[1] if data is None else min(data.shape)
    for number in components:
        require_whole("A component", number, 1, available)
    samples = result.scores[[]] if data is None else data.samples
    coloring, marked = Coloring.of(color, samples), groups.chosen(highlight, samples.index)
    result = result if known else fx.explore.pca(data, max(components))
    names = [result.scores.columns[number - 1] for number in components]
    x, y = result.scores[names].to_numpy().T

    ax = style.axes(ax, (9, 5.4) if coloring.repeats else (6.4, 4.4))
    coloring.scatter(ax, x, y)
    if len(marked):
        naming.ring(ax, x[marked], y[marked], samples.index[marked])
    if len(x) <= _MOST_NAMED if label is None else label:
        rest = np.setdiff1d(np.arange(len(x)), marked)
        naming.name_points(ax, x[rest], y[rest], samples.index[rest])
    elif coloring.repeats:
        coloring.name_clouds(ax, x, y)
    xlabel, ylabel = (f"{name} ({result.variance_explained[name]:.1%})" for name in names)
    ax.set(xlabel=xlabel, ylabel=ylabel)
    return ax


def scree(result: Any, *, ax: Axes | None = None) -> Axes:
    """The share of variance that each component explains, and that of any permutations.

    ``result`` is from ``fx.explore.pca``, or normalised data to run that on.

    Examples
    --------
    >>> scree(fx.normalize.log_cpm(fx.simulate.counts(500, 6))).get_xlabel()
    'Principal component'
    """
    result = result if isinstance(result, fx.explore.PCA) else fx.explore.pca(result)
    table: pd.DataFrame = result.variance
    ax, x = style.axes(ax), np.arange(1, len(table) + 1)
    bars = ax.bar(x, 100 * table["explained"], color=style.BLUE)
    drawn: dict[str, Any] = {f"Together {table['cumulative'].iloc[-1]:.0%}": bars}
    if "permuted" in table:
        chance = ax.plot(x, 100 * table["permuted"], "o--", color=style.ORANGE, markersize=3)
        drawn["Shuffled data"] = chance[0]
    style.legend(ax, list(drawn.values()), drawn, loc="upper right")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="Principal component", ylabel="Variance explained (%)", xlim=(0.4, x[-1] + 0.6))
    return ax
