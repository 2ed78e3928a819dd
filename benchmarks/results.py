"""Writes the tables and the chart, with the hardware and versions that they belong to."""

import json
import platform
from importlib import metadata

import numpy as np
import pandas as pd
from cpuinfo import get_cpu_info
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from benchmarks import peers
from fastexpr.engine import current_settings

RACES = "Races"
FAILED, SKIPPED = "Failed: the answers differ, or the job did not run", "Skipped"
_COLUMNS = ["area", "job", "input", "seconds", "peak MiB", "peer", "peer seconds", "ratio", "goal"]
_WORST = 20
_SPELLINGS = {"numpy": "NumPy", "scipy": "SciPy", "sklearn": "scikit-learn", "pydeseq2": "PyDESeq2"}
_BASELINES = ["NumPy", "Python"]
_KEY = """\
- Times are wall seconds, warm, the best of 2 to 25 runs; a peer that takes over ten seconds may run
  once. They hold only if the machine was otherwise idle.
- `peer` is the fastest that is installed here. NumPy and Python are baselines written for this
  suite, without labels or checks. R's start-up and the reading of its input are not counted.
- `ratio` is the peer's time over ours, and is given only once the answers have been compared.
  `goal` is the ratio that we aim for against the fastest of all peers.
- We use all threads, and most peers can use only one. For our ratio on one thread, divide by
  `thread gain`.
- `peak MiB` is what our call allocates, without its input. `one pass` is the time that NumPy takes
  to read the input once. `other peers` gives their seconds."""
_OURS, _PEER, _MISSED = "#0072B2", "#999999", "#D55E00"


def write(tables, folder, size):
    """Write lists of rows, by title, into the folder, and return the Markdown."""
    folder.mkdir(parents=True, exist_ok=True)
    titles = sorted({RACES: None} | tables, key=lambda title: (title != FAILED, title == SKIPPED))
    frames = {title: pd.DataFrame(tables.get(title, [])) for title in titles}
    races = _ranked(frames[RACES])
    (folder / "tables.json").write_text(json.dumps(tables), encoding="utf-8")
    races.to_csv(folder / "races.csv", index=False, float_format="%.4g")
    machine = _machine()
    _chart(races, machine).savefig(folder / "races.png", dpi=100)
    parts = [f"# fastexpr benchmarks, {size} size", machine, *peers.summary()]
    if size == "toy":
        parts.append("Toy inputs only check the answers: these times mean nothing.")
    elif len(races):
        parts += [_tally(races), _KEY]
    if size == "quick":
        parts.append(
            "This size runs one shape of each race, mostly a large one. "
            "`--size full` adds small inputs, where our lead is least."
        )
    for title, frame in frames.items():
        parts += _sections({title: frame} if title != RACES else _by_area(races))
    text = "\n\n".join(parts)
    (folder / "results.md").write_text(text + "\n", encoding="utf-8")
    return text


def _sections(frames):
    for title, frame in frames.items():
        if len(frame):
            yield f"## {title}"
            yield frame.map(_cell).to_markdown(index=False, disable_numparse=True)


def _by_area(races):
    worst = races[races["ratio"] < races["goal"]].head(_WORST)
    frames = {"Furthest below their goal": worst[["area", "job", "peer", "ratio", "goal"]]}
    for area, rows in races.sort_index().groupby("area"):
        frames[f"Races: {area}"] = rows.drop(columns="area").dropna(axis=1, how="all")
    return frames


def _ranked(races):
    races = races.reindex(columns=[*_COLUMNS, *races.columns.difference(_COLUMNS, sort=False)])
    races["peer"] = races["peer"].map(lambda name: _SPELLINGS.get(name, name))
    return races.iloc[np.argsort((races["ratio"] / races["goal"]).to_numpy(), kind="stable")]


def _tally(races):
    ratios, is_baseline = races["ratio"], races["peer"].isin(_BASELINES)
    return (
        f"Races: {len(races)}. Goal met: {(ratios >= races['goal']).sum()}. "
        f"Goal missed: {(ratios < races['goal']).sum()}. "
        f"Slower than a peer: {(ratios[~is_baseline] < 1).sum()}. "
        f"Slower than a baseline: {(ratios[is_baseline] < 1).sum()}. "
        f"Without a ratio, because they failed or lack a peer: {ratios.isna().sum()}."
    )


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
    missed = races["ratio"] < races["goal"]
    ratios.barh(rows, races["ratio"] - 1, left=1, color=np.where(missed, _MISSED, _OURS))
    ratios.plot([], [], color=_MISSED, linewidth=6, label="below its goal")
    ratios.axvline(1, color="black", linewidth=0.7)
    ratios.plot(races["goal"], rows, "|", color="black", label="goal")
    memory.plot(races["peak MiB"], rows, "o", color=_OURS)
    titles = ["Seconds", "Times as fast as the peer", "Our peak MiB"]
    for ax, title in zip((times, ratios, memory), titles, strict=True):
        # A log axis needs one positive value, even if nothing was measured.
        ax.update_datalim([(1, 0), (2, 0)])
        ax.set(title=title, xscale="log")
        ax.tick_params(labelsize=8, labeltop=len(races) > 40)
        ax.xaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
        ax.grid(alpha=0.25)
    against = races["peer"].map(" vs {}".format, na_action="ignore").fillna("")
    times.set_yticks(rows, [job + peer for job, peer in zip(races["job"], against, strict=True)])
    times.set_ylim(len(races), -1)
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    return figure
