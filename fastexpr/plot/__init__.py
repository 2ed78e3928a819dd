"""Plots of data and results. Each takes ``ax=None`` and returns the matplotlib Axes."""

from fastexpr.plot import style

__all__ = ["style"]
