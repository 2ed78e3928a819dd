"""Runs a graph on the active ``dask.distributed`` cluster."""

import logging
import os
import pickle
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from fastexpr.engine.settings import Settings, applied, current_settings
from fastexpr.engine.tasks import enter_pass
from fastexpr.errors import InputError

_log = logging.getLogger(__name__)

_WIND_DOWN_SECONDS, _POLL_SECONDS = 30.0, 0.05
#: On a worker: the tasks that are running, as their signal to stop and the name of their pass.
_running: dict[threading.Event, str] = {}
#: On a worker: the passes that were stopped lately. Their queued tasks may still be started.
_stopped: deque[str] = deque(maxlen=256)
_inherited: list[Any] = []


def active_client() -> Any:
    """The caller's client, or None. A task has none, since its worker might wait for itself."""
    distributed: Any = sys.modules.get("distributed")
    if not hasattr(distributed, "get_worker") or not hasattr(distributed, "Client"):
        return None
    with suppress(ValueError):
        distributed.get_worker()
        return None
    with suppress(ValueError):
        client = distributed.Client.current()
        return None if client.asynchronous or client in _inherited else client
    return None


def connect(address: str) -> AbstractContextManager[Any]:
    """Make the scheduler at this address the active one, until the result is closed."""
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("A cluster needs distributed: pip install 'fastexpr[cluster]'.") from error

    if not address.strip():  # Dask would start a cluster of its own.
        raise InputError("The scheduler's address is empty. Give one such as tcp://HOST:8786.")
    try:
        return Client(address)
    except (OSError, ValueError) as error:
        raise OSError(f"No Dask scheduler answers at {address}: {error}") from error


def sized_for(client: Any) -> AbstractContextManager[object]:
    """Plan for the threads of a cluster, each with no more memory than its worker can give it."""
    if client is None:
        return nullcontext()
    settings = current_settings()
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    if not workers:
        _log.warning("The cluster has no workers yet. Waiting for one.")
    threads = sum(worker["nthreads"] for worker in workers) or settings.threads
    shares = [w["memory_limit"] // 2 // w["nthreads"] for w in workers if w["memory_limit"]]
    each = min([settings.memory // settings.threads, *shares])
    return applied(replace(settings, threads=threads, budget=each * threads))


def reaches(folder: os.PathLike[str]) -> bool:
    """Whether every worker of the active cluster has this folder."""
    return all(active_client().run(_is_folder, folder).values())


def _is_folder(folder: os.PathLike[str]) -> bool:
    return Path(folder).is_dir()


def run_shipped(name: str, settings: Settings, function: bytes, item: Any) -> Any:
    """One task, on a worker, under the settings of the process that sent it."""
    cancelled = threading.Event()
    _running[cancelled] = name
    try:
        if name in _stopped.copy():
            raise CancelledError
        with enter_pass(settings, cancelled):
            return pickle.loads(function)(item)
    finally:
        del _running[cancelled]


def compute(
    client: Any,
    name: str,
    graph: dict[Any, Any],
    keys: list[Any],
    advance: Callable[[], object] | None,
) -> list[Any]:
    """The values of these keys. ``advance`` is called for each task of the graph."""
    from distributed import KilledWorker, as_completed

    # Waiting for the tasks themselves would keep all their results in the workers' memory.
    ticks = {(f"done-{name}", i): (_nothing, key) for i, key in enumerate(graph) if advance}
    futures = client.get(graph | ticks, [*keys, *ticks], sync=False)
    try:
        with _stopping(client, name, futures):
            for future in as_completed(futures[len(keys) :], loop=client.loop) if ticks else ():
                future.result()
                advance()  # type: ignore[misc]
            return client.gather(futures[: len(keys)])
    except KilledWorker as error:
        raise OSError(
            "Workers keep dying on the same task, most likely for want of memory. Give them "
            "more, or lower memory=."
        ) from error


@contextmanager
def _stopping(client: Any, name: str, futures: list[Any]) -> Iterator[None]:
    """After an error or Ctrl-C, end the pass's tasks, so that none writes behind the clean-up."""
    try:
        yield
    except BaseException:
        with suppress(Exception):  # The cluster itself may be what failed.
            client.cancel(futures)
            deadline = time.monotonic() + _WIND_DOWN_SECONDS
            while any(client.run(_stop, name).values()) and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
        raise


def _stop(name: str) -> bool:
    if name not in _stopped:
        _stopped.append(name)
    signals = [cancelled for cancelled, owner in _running.copy().items() if owner == name]
    for cancelled in signals:
        cancelled.set()
    return bool(signals)


def _nothing(_: object) -> None:
    return None


def _disown_clients() -> None:
    # A forked child has the client object, but not the thread that talks to the scheduler.
    with suppress(KeyError, AttributeError):
        _inherited.extend(sys.modules["distributed"].Client._instances)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_clients)
