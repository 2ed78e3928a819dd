"""What a task knows about the pass that it belongs to."""

import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import ContextVar

from fastexpr.engine.settings import Settings, applied

_cancelled: ContextVar[threading.Event | None] = ContextVar("fastexpr_cancelled", default=None)


@contextmanager
def enter_pass(settings: Settings, cancelled: threading.Event) -> Iterator[None]:
    """Run a task under its caller's settings, which other threads and processes do not inherit."""
    token = _cancelled.set(cancelled)
    try:
        with applied(settings):
            yield
    finally:
        _cancelled.reset(token)


def stop_if_cancelled() -> None:
    """End a task early once its pass has failed or been interrupted."""
    cancelled = _cancelled.get()
    if cancelled is not None and cancelled.is_set():
        raise CancelledError
