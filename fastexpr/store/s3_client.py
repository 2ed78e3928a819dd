"""Requests to S3 through Zarr's store, several at a time, with errors that hold no secrets."""

import asyncio
import os
import re
import threading
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from itertools import islice
from typing import Any, TypeVar

from zarr.core.sync import sync
from zarr.storage import FsspecStore

from fastexpr.errors import InputError
from fastexpr.store.location import StoreError

Item = TypeVar("Item")

_AT_ONCE, _CONNECTIONS = 16, 128
_ADVICE = (
    "Check the address, and the credentials and AWS_ENDPOINT_URL of this machine and of any "
    "cluster workers."
)
#: Called as the process ends, while requests still work.
last_requests: list[Callable[[], object]] = []
_connections: dict[tuple[int, int], Any] = {}


def each(
    address: str, request: Callable[[FsspecStore, Item], Awaitable[Any]], items: Iterable[Item]
) -> Iterator[Any]:
    """The results of ``request(store, item)``, in order."""
    store = FsspecStore(_connection(), path=address.removeprefix("s3://"))

    async def together(batch: list[Item]) -> list[Any]:
        # All of them end before an error is raised, so that none lands behind the clean-up.
        requests = (request(store, item) for item in batch)
        return await asyncio.gather(*requests, return_exceptions=True)

    items = iter(items)
    while batch := list(islice(items, _AT_ONCE)):
        for result in sync(together(batch)):
            if isinstance(result, BaseException):
                raise StoreError(f"A request to {address} failed: {_reason(result)}. {_ADVICE}")
            yield result


def one(address: str, request: Callable[[FsspecStore], Awaitable[Any]]) -> Any:
    """The result of ``request(store)``."""
    return next(each(address, lambda store, _: request(store), [None]))


def _reason(error: BaseException) -> str:
    """The name of an error. Its text may quote a key, a signed header or a proxy's password."""
    for cause in (error, error.__cause__):
        response = getattr(cause, "response", None)
        code = response.get("Error", {}).get("Code") if isinstance(response, dict) else None
        if re.fullmatch(r"[A-Za-z]+|\d{3}", str(code or "")):
            return str(code)
    return type(error).__name__


def _connection() -> Any:
    """One for each process and setting of the environment. Stores hold none, and so no keys."""
    variables = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
    key = os.getpid(), hash(variables)
    if key not in _connections:
        if find_spec("s3fs") is None:
            raise InputError("A store on S3 needs s3fs: pip install 'fastexpr[s3]'.")
        from s3fs import S3FileSystem

        _close_at_exit(os.getpid())
        options = {"asynchronous": True, "skip_instance_cache": True, "use_listings_cache": False}
        connection = S3FileSystem(**options)
        connection.config_kwargs = {"max_pool_connections": _CONNECTIONS} | connection.config_kwargs
        _connections.setdefault(key, connection)
    return _connections[key]


@cache
def _close_at_exit(process: int) -> None:
    # By the time of atexit, the thread pool that looks up host names has been shut down.
    with suppress(RuntimeError):  # The process is ending already.
        threading._register_atexit(_close, process)  # type: ignore[attr-defined]


def _close(process: int) -> None:
    if os.getpid() != process:
        return
    for request in last_requests:
        request()
    for key in [key for key in _connections if key[0] == process]:
        with suppress(Exception):
            sync(_connections.pop(key)._s3creator.__aexit__(None, None, None))
