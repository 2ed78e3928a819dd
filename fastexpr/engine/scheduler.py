"""Runs tasks through Dask: on this machine's threads, or on the active cluster."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any, TypeVar
from uuid import uuid4

from fastexpr.engine.results import FAN_IN
from fastexpr.engine.settings import current_settings

Item = TypeVar("Item")
Result = TypeVar("Result")

_PROGRESS_DELAY_SECONDS = 2.0
_worker = threading.local()


def map_items(
    function: Callable[[Item], Result], items: Iterable[Item], *, label: str = ""
) -> list[Result]:
    """``[function(item) for item in items]`` on this machine's threads."""
    tasks = [partial(_listed, function, item) for item in items]
    return run(tasks, _joined, label=label) if tasks else []


def run(
    tasks: Sequence[Callable[[], Result]],
    merge: Callable[[Sequence[Result]], Result],
    *,
    label: str,
    portable: bool = False,
    writes: bool = False,
) -> Result:
    """Run the tasks and merge their results in order.

    ``portable`` tasks may go to a cluster. Tasks that ``write`` are waited for even after an
    error or Ctrl-C, so that the caller can clean up behind them.
    """
    client = _active_client() if portable else None
    if len(tasks) == 1 and client is None:
        return tasks[0]()
    name = f"{label or 'fastexpr'}-{uuid4().hex}".replace(" ", "-")
    graph: dict[Any, Any] = {(name, 0, i): (task,) for i, task in enumerate(tasks)}
    keys, depth = list(graph), 0
    while len(keys) > FAN_IN:
        depth += 1
        groups = [keys[start : start + FAN_IN] for start in range(0, len(keys), FAN_IN)]
        keys = [(name, depth, i) for i in range(len(groups))]
        graph.update({key: (merge, group) for key, group in zip(keys, groups, strict=True)})
    if client is not None:
        return merge(client.get(graph, keys))
    with progress(label, len(graph)) as advance:
        return merge(_run_on_threads(graph, keys, advance, writes))


def run_in_order(tasks: Sequence[Callable[[], Result]], label: str) -> Iterator[Result]:
    """Run the tasks one after another on the calling thread."""
    with progress(label, len(tasks)) as advance:
        for task in tasks:
            yield task()
            advance()


def stop_if_cancelled() -> None:
    """End a task early once its pass has failed or been interrupted."""
    cancelled = getattr(_worker, "cancelled", None)
    if cancelled is not None and cancelled.is_set():
        raise CancelledError


def _run_on_threads(
    graph: dict[Any, Any], keys: list[Any], advance: Callable[[], object], wait: bool
) -> Any:
    from dask.local import get_async

    threads = current_settings().threads
    cancelled = threading.Event()
    # A pool per pass costs little, and is safe under nested calls, concurrent calls and forks.
    pool = ThreadPoolExecutor(threads, "fastexpr", setattr, (_worker, "cancelled", cancelled))
    try:
        # Dask is told of twice the threads, so that each has its next task already queued.
        callbacks = [(None, None, None, lambda *_: advance(), None)]
        return get_async(pool.submit, 2 * threads, graph, keys, callbacks=callbacks, chunksize=1)
    finally:
        cancelled.set()
        pool.shutdown(wait=wait, cancel_futures=True)


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[], object]]:
    """A function to call after each of ``total`` steps, which moves a bar if one is wanted."""
    wanted = current_settings().progress
    if wanted is None:
        wanted = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not wanted:
        yield lambda: None
        return
    from tqdm import tqdm

    layout = "{l_bar}{bar}| {elapsed}<{remaining}"
    delay = _PROGRESS_DELAY_SECONDS
    with tqdm(desc=label, total=total, delay=delay, leave=False, bar_format=layout) as bar:
        yield bar.update


def _active_client() -> Any:
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].default_client()
    except ValueError:
        return None


def _listed(function: Callable[[Item], Result], item: Item) -> list[Result]:
    return [function(item)]


def _joined(lists: Sequence[list[Result]]) -> list[Result]:
    return list(chain.from_iterable(lists))
