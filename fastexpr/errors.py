"""What fastexpr raises and warns, and the wording that its messages share."""

import difflib
import inspect
import os
import reprlib
import threading
import warnings
from collections.abc import Collection, Hashable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice

_quiet = ContextVar("fastexpr_quiet", default=False)
# By process, since a forked child must not wait for a thread of its parent.
_filter_locks: "dict[int, threading.RLock]" = {}


class InputError(ValueError):
    """The data or the arguments cannot give a valid result. The message says why."""


class FastexprWarning(UserWarning):
    """The result is valid, but there is something that its reader should know."""


def warn(message: str) -> None:
    """Warn, pointing at the first caller outside fastexpr."""
    if _quiet.get():
        return
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(("fastexpr.", "contextlib")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, FastexprWarning, stacklevel=level)


@contextmanager
def quietly() -> Iterator[None]:
    """Drop our own warnings within a block, on this thread only."""
    token = _quiet.set(True)
    try:
        yield
    finally:
        _quiet.reset(token)


@contextmanager
def own_warning_filters() -> Iterator[None]:
    """``warnings.catch_warnings``, one thread at a time: two would undo each other's filters."""
    with _filter_locks.setdefault(os.getpid(), threading.RLock()), warnings.catch_warnings():
        yield


def listing(names: Collection[object], limit: int = 5) -> str:
    """The first few names, quoted, and how many more there are."""
    shown = ", ".join(repr(str(name)) for name in islice(names, limit))
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"


def suggestion(name: object, candidates: Iterable[object]) -> str:
    """A sentence naming the candidate nearest to a mistyped name, or nothing."""
    by_folded = {str(candidate).casefold(): str(candidate) for candidate in candidates}
    nearest = difflib.get_close_matches(str(name).casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""


def require_flag(name: str, value: object, hint: str = "") -> None:
    """Refuse anything but True or False, since an array or a word would pass for one of them."""
    if not (isinstance(value, Hashable) and value in (True, False)):
        raise InputError(f"{name} must be True or False, not {reprlib.repr(value)}.{hint}")


def require_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Refuse an argument that is not one of its allowed values."""
    if value not in list(choices):
        raise InputError(f"{name} must be one of {listing(choices, 20)}, not {value!r}.")
