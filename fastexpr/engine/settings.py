"""How many threads and how much memory the engine may use."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from numbers import Integral
from pathlib import Path

from fastexpr.errors import InputError
from fastexpr.files import PathLike, check_scratch

_MEMORY_PER_THREAD = 512 * 2**20
_MIN_MEMORY = 2**20
_MAX_THREADS = 4096
_OWN_CGROUPS, _CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class Settings:
    """The settings in force. ``progress=None`` shows bars only on a terminal or in a notebook."""

    threads: int
    budget: int | None = None
    progress: bool | None = None
    scratch: str | None = None

    @property
    def memory(self) -> int:
        """Bytes of working memory for all threads together."""
        # The other half is for the interpreter, the tables and the results.
        return self.budget or min(_MEMORY_PER_THREAD * self.threads, _memory_limit() // 2)


_configured: ContextVar[Settings | None] = ContextVar("fastexpr_settings", default=None)


def current_settings() -> Settings:
    """The settings of the calling thread."""
    return _configured.get() or Settings(threads=_usable_cpus(_affinity()))


def configure(
    *,
    threads: int | None = None,
    memory: int | str | None = None,
    progress: bool | None = None,
    scratch: PathLike | None = None,
) -> ExitStack:
    """Set the resources for a ``with`` block or, called on its own, for the rest of this thread.

    Parameters
    ----------
    threads
        Worker threads. The default is every CPU that affinity and a container's quota allow.
    memory
        Working memory, in bytes or as text such as ``"4GB"``; 512 MiB per thread by default,
        up to half of what the machine or container has. It does not count matrices that are
        themselves held in memory.
    progress
        Whether long passes show a bar. By default they do on a terminal or in a notebook.
    scratch
        A folder or ``s3://`` prefix for temporary stores. By default they go to ``TMPDIR`` or,
        with a cluster, beside the input's store, which the workers can reach.

    Examples
    --------
    >>> with configure(threads=8, memory="4GB"):
    ...     current_settings().memory
    4000000000
    """
    old = current_settings()
    if threads is not None and not (isinstance(threads, Integral) and 1 <= threads <= _MAX_THREADS):
        raise InputError(
            f"threads must be a whole number from 1 to {_MAX_THREADS}, not {threads!r}."
        )
    new = Settings(
        threads=int(threads or old.threads),
        budget=old.budget if memory is None else _parse_memory(memory),
        progress=old.progress if progress is None else progress,
        scratch=old.scratch if scratch is None else check_scratch(scratch),
    )
    return applied(new)


def applied(settings: Settings) -> ExitStack:
    """Put settings in force on this thread, until the result is closed."""
    restore = ExitStack()
    restore.callback(_configured.reset, _configured.set(settings))
    return restore


def _parse_memory(memory: int | str) -> int:
    from dask.utils import parse_bytes

    try:
        size = parse_bytes(memory)
    except (ValueError, OverflowError):
        size = 0
    if size < _MIN_MEMORY:
        raise InputError(f"memory must be a size of at least 1 MiB, such as '4GB', not {memory!r}.")
    return size


def _affinity() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0


@cache
def _usable_cpus(affinity: int) -> int:
    """The count takes reading files, so it is repeated only if the affinity has changed."""
    from dask.system import cpu_count

    return cpu_count()


@cache
def _memory_limit() -> int:
    """The least of the machine's memory and the limits on our cgroup and on those above it."""
    limits = [sys.maxsize]
    with suppress(AttributeError, ValueError, OSError):  # Windows has no sysconf.
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for file in _memory_limit_files():
        with suppress(OSError, ValueError):  # A group without a limit says "max".
            limits.append(int(file.read_text()))
    return min(limit for limit in limits if limit > 0)


def _memory_limit_files() -> Iterator[Path]:
    with suppress(OSError):
        for line in _OWN_CGROUPS.read_text().splitlines():
            _, controllers, own = line.split(":", 2)
            group = Path(own.lstrip("/"))
            for folder in (group, *group.parents):
                if not controllers:  # Version 2.
                    yield _CGROUP_ROOT / folder / "memory.max"
                elif "memory" in controllers.split(","):
                    yield _CGROUP_ROOT / "memory" / folder / "memory.limit_in_bytes"
