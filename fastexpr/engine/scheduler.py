"""Runs tasks through Dask: on this machine's threads, or on the active cluster."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, TypeVar
from uuid import uuid4

from fastexpr.engine import cluster
from fastexpr.engine.blas import single_threaded_blas
from fastexpr.engine.matrix import Matrix
from fastexpr.engine.results import FAN_IN
from fastexpr.engine.settings import current_settings
from fastexpr.engine.tasks import enter_pass, stop_if_cancelled

__all__ = [
    "map_items",
    "parallelism",
    "progress",
    "run",
    "run_each",
    "run_in_order",
    "ship",
    "stop_if_cancelled",
]

Item = TypeVar("Item")
Result = TypeVar("Result")

_log = logging.getLogger(__name__)

_PROGRESS_DELAY_SECONDS = 2.0
_MOST_REPEATED_BYTES = 2**22


def map_items(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    label: str = "",
    reads: Matrix | None = None,
) -> list[Result]:
    """``[function(item) for item in items]`` on this machine's threads.

    A function that itself ``reads`` an on-disk matrix goes to the active cluster, as a pass does.
    """
    items, shipped = list(items), None
    if reads is not None and reads.on_disk:
        function = partial(_with_one_blas_thread, function)
        shipped = ship(partial(_listed, function), reads, label)
    work = shipped or partial(_listed, function)
    return run_each(work, items, _joined, label=label) if items else []


def parallelism(matrix: Matrix) -> int:
    """How many threads would read this matrix: the active cluster's, if it is on disk."""
    with cluster.sized_for(cluster.active_client() if matrix.on_disk else None):
        return current_settings().threads


def ship(function: Callable[..., Any], matrix: Matrix | None, label: str) -> bytes | None:
    """A function packed for ``run_each``, if there is a cluster and the function can go there."""
    if cluster.active_client() is None:
        return None
    from fastexpr.engine.shipping import pack

    return pack(function, matrix, label)


def run(
    tasks: Sequence[Callable[[], Result]],
    merge: Callable[[Sequence[Result]], Result],
    *,
    label: str,
    portable: bool = False,
    writes: bool = False,
) -> Result:
    """Run the tasks and merge their results in order. ``portable`` ones may go to a cluster."""
    call = partial(_call, tasks)
    shipped = ship(call, None, label) if portable else None
    return run_each(shipped or call, range(len(tasks)), merge, label=label, writes=writes)


def run_each(
    function: Callable[[Item], Result] | bytes,
    items: Sequence[Item],
    merge: Callable[[Sequence[Result]], Result],
    *,
    label: str,
    writes: bool = False,
) -> Result:
    """Call the function for each item, on the cluster if it was packed, and merge in order.

    Tasks that ``write`` are waited for even after an error or Ctrl-C, so that the caller can
    clean up behind them.
    """
    with _logged(label, len(items), "the cluster" if isinstance(function, bytes) else "threads"):
        name = f"{label or 'fastexpr'}-{uuid4().hex}".replace(" ", "-")
        if isinstance(function, bytes):
            return merge(_run_on_cluster(name, function, items, merge, label))
        if len(items) == 1:
            return function(items[0])
        return merge(_run_on_threads(name, function, items, merge, label, writes))


def run_in_order(
    function: Callable[[Item], Result], items: Sequence[Item], label: str
) -> Iterator[Result]:
    """Call the function for one item after another, on the calling thread."""
    with _logged(label, len(items), "one thread"), progress(label, len(items)) as advance:
        for item in items:
            yield function(item)
            advance()


def _tree(
    name: str, tasks: Sequence[Any], merge: Callable[..., Any]
) -> tuple[dict[Any, Any], list[Any]]:
    """A graph that merges results a few at a time, and its last few keys."""
    graph: dict[Any, Any] = {(name, 0, i): task for i, task in enumerate(tasks)}
    keys, depth = list(graph), 0
    while len(keys) > FAN_IN:
        depth += 1
        groups = [keys[start : start + FAN_IN] for start in range(0, len(keys), FAN_IN)]
        keys = [(name, depth, i) for i in range(len(groups))]
        graph.update({key: (merge, group) for key, group in zip(keys, groups, strict=True)})
    return graph, keys


def _run_on_cluster(
    name: str, function: bytes, items: Sequence[Any], merge: Callable[..., Any], label: str
) -> list[Any]:
    client = cluster.active_client()
    with cluster.sized_for(client):
        ours = current_settings()
    settings = replace(ours, threads=1, budget=ours.memory // ours.threads, progress=False)
    # A large function is one node of the graph, so that each worker gets it once. A small one goes
    # with each task, since Dask at first gives a few tasks all to the worker that has their input.
    shared, source = f"function-{name}", (partial(bytes, function),)
    is_large = len(function) * len(items) > _MOST_REPEATED_BYTES
    run_one = partial(cluster.run_shipped, name, settings)
    tasks = [(partial(run_one, item=item), shared if is_large else source) for item in items]
    graph, keys = _tree(name, tasks, merge)
    if is_large:
        graph[shared] = source
    with progress(label, len(graph)) as advance:
        shown = None if advance is _stand_still else advance
        return cluster.compute(client, name, graph, keys, shown)


def _run_on_threads(
    name: str,
    function: Callable[[Any], Any],
    items: Sequence[Any],
    merge: Callable[..., Any],
    label: str,
    wait: bool,
) -> Any:
    from dask.local import get_async

    settings, cancelled = current_settings(), threading.Event()
    inner = replace(settings, progress=False)

    def task(item: Any) -> Any:
        with enter_pass(inner, cancelled):
            return function(item)

    graph, keys = _tree(name, [(partial(task, item),) for item in items], merge)
    # A pool per pass costs little, and is safe under nested calls, concurrent calls and forks.
    pool = ThreadPoolExecutor(settings.threads, "fastexpr")
    try:
        with progress(label, len(graph)) as advance:
            callbacks = [(None, None, None, lambda *_: advance(), None)]
            # Dask is told of twice the threads, so that each has its next task already queued.
            slots = 2 * settings.threads
            return get_async(pool.submit, slots, graph, keys, callbacks=callbacks, chunksize=1)
    finally:
        cancelled.set()
        pool.shutdown(wait=wait, cancel_futures=True)


@contextmanager
def _logged(label: str, n_tasks: int, where: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    if label:
        _log.info("%s: %d tasks on %s, %.2f s", label, n_tasks, where, time.perf_counter() - start)


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[], object]]:
    """A function to call after each of ``total`` steps, which moves a bar if one is wanted."""
    wanted = current_settings().progress
    if wanted is None:
        wanted = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not wanted:
        yield _stand_still
        return
    from tqdm import tqdm

    layout = "{l_bar}{bar}| {elapsed}<{remaining}"
    delay = _PROGRESS_DELAY_SECONDS
    with tqdm(desc=label, total=total, delay=delay, leave=False, bar_format=layout) as bar:
        yield bar.update


def _stand_still() -> None:
    return None


def _call(tasks: Sequence[Callable[[], Result]], position: int) -> Result:
    return tasks[position]()


def _with_one_blas_thread(function: Callable[[Item], Result], item: Item) -> Result:
    with single_threaded_blas():
        return function(item)


def _listed(function: Callable[[Item], Result], item: Item) -> list[Result]:
    return [function(item)]


def _joined(lists: Sequence[list[Result]]) -> list[Result]:
    return list(chain.from_iterable(lists))
