"""``fastexpr warmup``."""

import os
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import groupby
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import click

import fastexpr as fx
from fastexpr.cli.common import say
from fastexpr.errors import listing


@click.command("warmup")
@click.option("--threads", type=int, help="Kernels compiled at once.  [default: all CPUs]")
def command(threads: int | None) -> None:
    """Compile every kernel now, so that no later run waits for the compiler.

    The code is saved in the installed package, or in NUMBA_CACHE_DIR if that is set. Any user can
    read it from there, even if the place is read-only by then.
    """
    from fastexpr.engine import current_settings
    from fastexpr_kernels import signatures

    start, folder, lines = time.perf_counter(), _cache_folder(), signatures.recorded()
    # A module's kernels share their helpers, so one process takes them all.
    modules = [list(group) for _, group in groupby(lines, lambda line: line[0].partition(".")[0])]
    modules.sort(key=lambda group: len(str(group)), reverse=True)
    with fx.configure(threads=threads):
        # Numba compiles under one lock, so threads would not help.
        n_processes = min(current_settings().threads, len(modules))
    say(f"Compiling {len({line[0] for line in lines})} kernels in {n_processes} processes.")
    with ProcessPoolExecutor(n_processes, get_context("spawn")) as pool:
        transposers = pool.submit(signatures.compile_transposers)
        failed = {name: None for names in pool.map(_failures, modules) for name in names}
        transposers.result()
    if failed:
        raise click.ClickException(
            f"The recorded types do not fit {listing(failed)}. In a checkout, run "
            "'python ci/record_signatures.py'; otherwise reinstall fastexpr."
        )
    seconds, cpu_seconds = time.perf_counter() - start, sum(os.times()[:4])
    say(f"The kernels are in {folder} ({seconds:.0f} s, {cpu_seconds:.0f} CPU seconds).")


def _cache_folder() -> Path:
    from fastexpr_kernels.vecmath import log_normal

    kernel: Any = log_normal
    folder = getattr(getattr(kernel, "stats", None), "cache_path", None)
    if folder is None:
        raise click.ClickException("Nothing would be saved: the kernel cache is turned off.")
    if not os.access(folder, os.W_OK):
        raise PermissionError(f"Cannot write {folder}. Set NUMBA_CACHE_DIR to a writable folder.")
    return Path(folder)


def _failures(lines: list[list[Any]]) -> list[str]:
    from fastexpr_kernels.signatures import compile_line

    return [line[0] for line in lines if not compile_line(line)]
