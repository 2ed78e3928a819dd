"""Plots of how well samples are told apart."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from fastexpr.errors import InputError, require_choice
from fastexpr.plot import style

_DASHES = ("-", "--", ":", "-.")
# The last colour, yellow, is too faint for a line.
_MOST_CURVES = len(style.PALETTE) - 1


def roc(result: Any, *, positive: Any = None, ax: Axes | None = None) -> Axes:
    """ROC curves of cross-validated scores, each with its area.

    Parameters
    ----------
    result
        From ``fx.explore.cross_validate``, or a mapping from names to several such results.
    positive
        The class to detect. By default the second of two, or else each against the rest. Of more
        than seven curves, the seven with the smallest areas are named and the others grey.

    Examples
    --------
    >>> import fastexpr as fx
    >>> data = fx.normalize.log_cpm(fx.simulate.counts(500, 20, log2fc=3))
    >>> roc(fx.explore.cross_validate(data, "group")).get_ylabel()
    'True positive rate'
    """
    results = result if isinstance(result, Mapping) else {None: result}
    if not results or not all(hasattr(each, "roc") for each in results.values()):
        raise InputError("Give the result of fx.explore.cross_validate, or a mapping of several.")
    curves = []
    for name, each in results.items():
        areas = each.auc
        classes = list(areas.index[1:] if len(areas) == 2 else areas.index)
        if positive is not None:
            require_choice("positive", positive, areas.index)
            classes = [positive]
        for level in classes:
            words = level if name is None else name if len(classes) == 1 else f"{name}: {level}"
            curves.append(
                (f"{words} (AUC {areas.loc[level]:.3f})", areas.loc[level], each.roc(level))
            )

    ax = style.axes(ax, (5.2, 4.8))
    ax.plot([0, 1], [0, 1], color=style.GREY, linewidth=0.8, linestyle=":")
    named = np.sort(np.argsort([area for _, area, _ in curves], kind="stable")[:_MOST_CURVES])
    handles: list[Line2D] = []
    others: list[Line2D] = []
    for i, (_, _, curve) in enumerate(curves):
        (line,) = ax.plot(curve["false_positive_rate"], curve["true_positive_rate"])
        if i in named:
            line.set(color=style.PALETTE[len(handles)], linestyle=_DASHES[len(handles) % 4])
            handles.append(line)
        else:
            line.set(color=style.GREY, linewidth=0.6, zorder=1.5)
            others.append(line)
    names = [curves[i][0] for i in named] + [f"{len(others)} more, no worse"] * bool(others)
    style.legend(ax, handles + others[:1], names, loc="lower right", handlelength=2.2)
    ax.set(xlabel="False positive rate", ylabel="True positive rate")
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return ax
