"""Keeps BLAS on one thread while the engine's own threads are the parallelism."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache

from threadpoolctl import ThreadpoolController

# The limit is process-wide, so overlapping calls share it and the last one out lifts it.
_lock = threading.Lock()
_limits = ExitStack()
_limited: ThreadpoolController | None = None
_users: list[int] = []


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Limit BLAS within a block or, as ``@single_threaded_blas()``, within a function.

    Every pass does this itself. A method that also calls BLAS between its passes should wrap
    itself whole, because idle BLAS threads spin for a while and take cores from the next pass.
    """
    global _limited
    thread = threading.get_ident()
    with _lock:
        libraries = _loaded_libraries(len(sys.modules))
        if libraries is not _limited:
            _limits.enter_context(libraries.limit(limits=1, user_api="blas"))
            _limited = libraries
        _users.append(thread)
    try:
        yield
    finally:
        with _lock:
            _users.remove(thread)
            _lift_if_unused()


def _lift_if_unused() -> None:
    global _limited
    if not _users:
        _limits.close()
        _limited = None


@lru_cache(maxsize=1)
def _loaded_libraries(n_modules: int) -> ThreadpoolController:
    """The search takes milliseconds, so it is repeated only after a new import."""
    return ThreadpoolController()


def _after_fork() -> None:
    # The other threads do not exist in the child, so they would never lift their limit.
    _users[:] = [thread for thread in _users if thread == threading.get_ident()]
    _lift_if_unused()
    _lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_after_fork
    )
