"""Writes the tables and the chart, with the hardware and versions that they belong to."""

import platform
from importlib import metadata

import numpy as np
import pandas as pd
from cpuinfo import get_cpu_info
from matplotlib.figure import Figure

from benchmarks import peers
from fastexpr.engine import current_settings

RACES = "Races, furthest below their goal first"
_COLUMNS = ["job", "seconds", "peak MiB", "peer", "peer seconds", "ratio", "goal"]
_OURS, _PEER, _MISSED = "#0072B2", "#999999", "#D55E00"


def write(tables, folder, size):
    """Write lists of rows, by title, into the folder, and return the Markdown."""
    folder.mkdir(parents=True, exist_ok=True)
    frames = {title: pd.DataFrame(rows) for title, rows in tables.items()}
    races = frames[RACES] = _ranked(frames.get(RACES, pd.DataFrame()))
    races.to_csv(folder / "races.csv", index=False, float_format="%.4g")
    machine = _machine()
    _chart(races, machine).savefig(folder / "races.png", dpi=100)
    parts = [f"# fastexpr benchmarks, {size} size", machine, *peers.summary()]
    if size == "toy":
        parts.append("Toy inputs only check the answers: these times mean nothing.")
    if races["ratio"].isna().any():
        parts.append("A race has no ratio if it has no peer here, or if the answers differ.")
    for title, frame in frames.items():
        if len(frame):
            parts += [
                f"## {title}",
                frame.map(_cell).to_markdown(index=False, disable_numparse=True),
            ]
    text = "\n\n".join(parts)
    (folder / "results.md").write_text(text + "\n", encoding="utf-8")
    return text


def _ranked(races):
    races = races.reindex(columns=[*_COLUMNS, *races.columns.difference(_COLUMNS, sort=False)])
    return races.iloc[np.argsort((races["ratio"] / races["goal"]).to_numpy(), kind="stable")]


def _cell(value):
    if not isinstance(value, float):
        return str(value)
    return "" if np.isnan(value) else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _machine():
    names = ["fastexpr", "numpy", "numba", "scipy", "pandas", "dask", "zarr"]
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in names)
    cpu = get_cpu_info()
    vectors = [flag for flag in ("avx2", "avx512f", "asimd") if flag in cpu.get("flags", ())]
    hardware = ", ".join([cpu.get("brand_raw", platform.machine()), *vectors])
    system = f"{platform.system()}, Python {platform.python_version()}"
    return f"{current_settings().threads} threads of {hardware}; {system}.\n{versions}."


def _chart(races, machine):
    figure = Figure(figsize=(12, 1.6 + 0.19 * len(races)), layout="constrained")
    figure.suptitle(machine, fontsize=9)
    times, ratios, memory = figure.subplots(1, 3, sharey=True, width_ratios=[3, 3, 2])
    rows = np.arange(len(races))
    times.hlines(rows, races["seconds"], races["peer seconds"], color=_PEER, linewidth=0.7)
    times.plot(races["seconds"], rows, "o", color=_OURS, label="fastexpr")
    times.plot(races["peer seconds"], rows, "s", color=_PEER, label="fastest peer")
    colors = np.where(races["ratio"] < races["goal"], _MISSED, _OURS)
    ratios.barh(rows, races["ratio"] - 1, left=1, color=colors)
    ratios.plot(races["goal"], rows, "|", color="black", label="goal")
    memory.plot(races["peak MiB"], rows, "o", color=_OURS)
    titles = ["Seconds", "Times as fast as the peer", "Our peak MiB"]
    for ax, title in zip((times, ratios, memory), titles, strict=True):
        # A log axis needs one positive value, even if nothing was measured.
        ax.update_datalim([(1, 0), (2, 0)])
        ax.set(title=title, xscale="log")
        ax.tick_params(labelsize=8, labeltop=len(races) > 40)
        ax.grid(alpha=0.25)
    times.set_yticks(rows, races["job"])
    times.set_ylim(len(races), -1)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure
