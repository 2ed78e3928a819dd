"""The page that every report shares: findings, figures, sortable tables, method and versions."""

import hashlib
import io
import platform
import warnings
from base64 import b64encode
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from importlib import import_module, metadata, resources
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastexpr.errors import InputError, own_warning_filters
from fastexpr.files import PathLike, atomic_file
from fastexpr.io.output import check_file
from fastexpr.io.request import optional

_LIBRARIES = ("fastexpr", "numpy", "scipy", "pandas", "numba", "dask", "zarr", "matplotlib")
_HALF, _WHOLE = (6.2, 4.4), (12.6, 4.2)
_DPI = 130


class Figure(NamedTuple):
    """A plot, which ``draw(ax=...)`` makes, with a caption that says how to read it."""

    title: str
    caption: str
    draw: Callable[..., object]
    wide: bool = False


class Table(NamedTuple):
    """A table in its initial order. The rows for which ``marked`` holds are highlighted."""

    title: str
    caption: str
    frame: pd.DataFrame
    marked: Any = ()


def check_output(
    path: PathLike, *, overwrite: bool = True, inputs: Iterable[PathLike | None] = ()
) -> None:
    """Refuse, before any long work, a report that could not be written or would replace an input.

    Examples
    --------
    >>> check_output("report.html", inputs=["counts.tsv"])
    """
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"A report is a web page, so {path} must end in .html.")
    for library in ("jinja2", "matplotlib"):
        optional(library, "plot", "A report")
    check_file(path, overwrite, inputs)


def write_page(
    path: PathLike,
    *,
    title: str,
    subtitle: str,
    findings: Mapping[str, Collection[str]],
    figures: Iterable[Figure],
    tables: Iterable[Table],
    method: Sequence[str],
    settings: Mapping[str, object],
) -> None:
    """Write one page, atomically. Its policy lets no other script run and nothing be fetched."""
    import jinja2

    folder = resources.files(__package__)
    page, style, script = (
        folder.joinpath(f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js")
    )
    versions = [f"{name} {metadata.version(name)}" for name in _LIBRARIES]
    settings = {
        **settings,
        "versions": ", ".join([*versions, f"Python {platform.python_version()}"]),
    }
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    html = environment.from_string(page).render(
        title=title,
        subtitle=subtitle,
        findings={name: [*dict.fromkeys(texts)] for name, texts in findings.items() if texts},
        figures=[(figure, _picture(figure)) for figure in _in_full_rows(figures)],
        tables=[(table, _contents(table)) for table in tables if len(table.frame)],
        method=method,
        settings={name: value for name, value in settings.items() if value is not None},
        style=style,
        script=script,
        script_hash=b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    with atomic_file(path) as draft:
        draft.write_bytes(html.encode(errors="replace"))


def _in_full_rows(figures: Iterable[Figure]) -> list[Figure]:
    """Narrow figures stand in pairs, so the last is widened if it would leave a gap."""
    placed = list(figures)
    narrow = [place for place, figure in enumerate(placed) if not figure.wide]
    if len(narrow) % 2:
        placed[narrow[-1]] = placed[narrow[-1]]._replace(wide=True)
    return placed


def _picture(figure: Figure) -> str:
    """A PNG in base64. A figure of its own needs no screen, and leaves pyplot alone."""
    # The default style, since the user's could send names through TeX.
    with import_module("matplotlib.style").context("default"), own_warning_filters():
        # A name in a script that the font lacks is still whole in the tables.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        size = _WHOLE if figure.wide else _HALF
        canvas = import_module("matplotlib.figure").Figure(size, layout="constrained")
        figure.draw(ax=canvas.add_subplot())
        canvas.savefig(picture := io.BytesIO(), format="png", dpi=_DPI)
    return b64encode(picture.getvalue()).decode()


def _contents(table: Table) -> dict[str, Any]:
    """The cells as data, since a browser takes many seconds to lay out thousands of rows."""
    columns = [_column(str(name), values) for name, values in table.frame.items()]
    return {"columns": columns, "marked": np.flatnonzero(table.marked).tolist()}


def _column(name: str, values: pd.Series) -> dict[str, Any]:
    if values.dtype.kind in "iuf":
        numbers = values.to_numpy(np.float64, na_value=np.nan)
        known = numbers[np.isfinite(numbers)]
        whole = bool((known == known.round()).all() and np.abs(known).max(initial=0) < 2**53)
        # One string, because JSON has neither NaN nor infinity.
        text = ",".join(map(("{:.0f}" if whole else "{:.6g}").format, numbers.tolist()))
        return {"name": name, "numbers": text.replace("inf", "Infinity"), "whole": whole}
    if values.dtype.kind == "b":
        values = values.map({True: "yes", False: "no"})
    return {"name": name, "texts": values.astype(str).where(values.notna(), "").tolist()}
