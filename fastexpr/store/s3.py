"""A store on S3, where one object changes at once, but nothing can be renamed.

A store is written as a draft under its own prefix. One small object, the pointer, then sends
readers to the draft while the server copies it into place.
"""

import logging
import os
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

from zarr.core.buffer import default_buffer_prototype

from fastexpr.engine import current_settings
from fastexpr.files import s3_address
from fastexpr.store import s3_client
from fastexpr.store.location import (
    PARTS,
    ROOT_KEY,
    Location,
    StoreError,
    draft_name,
    is_abandoned,
)

_log = logging.getLogger(__name__)

POINTER = ".current"
#: The temporary stores that are still there, and the processes that own them.
_temporary: dict[str, int] = {}


@dataclass(frozen=True)
class Prefix(Location):
    """Keys as the names of objects."""

    root: str

    def get(self, key: str) -> bytes | None:
        return next(self.get_all([key]))

    def put(self, key: str, *parts: bytes) -> None:
        self.put_all([(key, *parts)])

    def get_all(self, keys: Iterable[str]) -> Iterator[bytes | None]:
        return s3_client.each(self.root, _get, keys)

    def put_all(self, items: Iterable[tuple[str, *tuple[bytes, ...]]]) -> None:
        list(s3_client.each(self.root, _put, items))

    def missing(self, keys: Iterable[str]) -> set[str]:
        return set(keys) - set(self._keys())

    def is_taken(self) -> bool:
        return any(not _is_draft(name) for name in self._entries()) or self._is_object()

    def names(self) -> list[str]:
        return sorted(name for name in self._entries() if name != POINTER and not _is_draft(name))

    def holds(self, other: Location) -> bool:
        return f"{other}/".startswith(f"{self}/")

    def check_writable(self) -> None:
        probe = self._inner(draft_name())
        probe.put("probe", b"")
        probe._delete(["probe"])

    def parent(self) -> "Prefix":
        return Prefix(self.root.rpartition("/")[0]) if self.root.count("/") > 2 else self

    def temporary(self) -> "Prefix":
        prefix = self._inner(f".fastexpr-{uuid4().hex}.partial")
        prefix.check_writable()
        _temporary[prefix.root] = os.getpid()
        weakref.finalize(prefix, _remove_soon, prefix.root).atexit = False  # type: ignore[misc]
        return prefix

    def scratch_folder(self) -> Path:
        scratch = current_settings().scratch
        return Path(scratch if scratch and not s3_address(scratch) else tempfile.gettempdir())

    def current(self) -> "Prefix":
        name = self._pointer()
        # A pointer may outlive its draft: its request can land after an interrupted writer tidied.
        return self._inner(name) if name and self._inner(name).get(ROOT_KEY) else self

    @contextmanager
    def staged(self, overwrite: bool) -> Iterator["Prefix"]:
        for name in filter(is_abandoned, self._entries()):
            self._discard(name)
        name = draft_name()
        try:
            yield self._inner(name)
            self._point_to(name, overwrite)
            self._copy_into_place(name)
        finally:
            self._discard(name)

    def _point_to(self, name: str, overwrite: bool) -> None:
        """The moment at which the new store replaces the old."""
        appeared = FileExistsError(f"{self} was created by something else in the meantime.")
        if not overwrite and self.is_taken():
            raise appeared
        if s3_client.one(self.root, lambda store: _create(store, POINTER, name.encode())):
            return
        if (earlier := self._pointer()) == name:  # The request was repeated.
            return
        if not overwrite:
            raise appeared
        self.put(POINTER, name.encode())
        # Should its writer be alive, it can copy nothing over our tiles once its draft is gone.
        if earlier:
            self._inner(earlier)._clear()

    def _copy_into_place(self, name: str) -> None:
        keys = set(self._inner(name)._keys())
        old = {f"{part}/{key}" for part in PARTS for key in self._inner(part)._keys()}
        steps = [
            # Without its root nothing takes the mixture for a store, and open datasets notice.
            (_delete, [ROOT_KEY]),
            (_delete, sorted(old - keys)),
            (_copy, [(f"{name}/{key}", key) for key in sorted(keys - {ROOT_KEY})]),
            (_copy, [(f"{name}/{ROOT_KEY}", ROOT_KEY)]),
        ]
        for request, items in steps:
            if items and self._pointer() != name:
                raise StoreError(f"{self} was replaced by another writer in the meantime.")
            list(s3_client.each(self.root, request, items))  # type: ignore[arg-type]
        if self._pointer() == name:
            self._delete([POINTER])

    def _discard(self, name: str) -> None:
        """Remove a draft, unless it is what readers are sent to."""
        try:
            if self._pointer() != name:
                self._inner(name)._clear()
        except StoreError as error:
            _log.warning("%s could not be removed. %s", self._inner(name), error)

    def _pointer(self) -> str | None:
        name = (self.get(POINTER) or b"").decode(errors="replace")
        return name if _is_draft(name) else None

    def _inner(self, name: str) -> "Prefix":
        return Prefix(f"{self}/{name}")

    def _entries(self) -> list[str]:
        return s3_client.one(self.root, lambda store: _listed(store.list_dir("")))

    def _keys(self) -> list[str]:
        return s3_client.one(self.root, lambda store: _listed(store.list_prefix("")))

    def _is_object(self) -> bool:
        return s3_client.one(self.root, lambda store: store.fs._isfile(store.path))

    def _clear(self) -> None:
        self._delete(self._keys())

    def _delete(self, keys: Iterable[str]) -> None:
        list(s3_client.each(self.root, _delete, keys))


def _is_draft(name: str) -> bool:
    return name.startswith(".") and name.endswith(".partial") and "/" not in name


async def _get(store: Any, key: str) -> bytes | None:
    data = await store.get(key, default_buffer_prototype())
    return None if data is None else data.to_bytes()


async def _put(store: Any, item: tuple[str, *tuple[bytes, ...]]) -> None:
    await store.set(item[0], default_buffer_prototype().buffer.from_bytes(b"".join(item[1:])))


async def _create(store: Any, key: str, data: bytes) -> bool:
    """Save only if the key is free. Zarr's own way is two requests, between which it may not be."""
    try:
        await store.fs._pipe_file(f"{store.path}/{key}", data, mode="create")
    except OSError:
        if await store.exists(key):
            return False
        await _put(store, (key, data))  # Not every server has conditional writes.
    return True


async def _copy(store: Any, keys: tuple[str, str]) -> None:
    await store.fs._cp_file(*(f"{store.path}/{key}" for key in keys))


async def _delete(store: Any, key: str) -> None:
    # Zarr's delete would take the key for a pattern.
    await store.fs._rm_file(f"{store.path}/{key}")


async def _listed(names: Any) -> list[str]:
    # Consoles mark a folder with an empty object of its name, which comes with no name of its own.
    return [name async for name in names if name and not name.endswith("/")]


def _remove_soon(root: str) -> None:
    # The collector may run on the very thread that makes the requests.
    with suppress(RuntimeError):  # The process is ending, and _remove_all does it.
        threading.Thread(target=_remove, args=(root,), daemon=True).start()


def _remove(root: str) -> None:
    # A forked child inherits the finalizer, but not the store.
    if _temporary.get(root) == os.getpid():
        try:
            Prefix(root)._clear()
        except StoreError as error:
            _log.warning("%s could not be removed. %s", root, error)
        _temporary.pop(root, None)


def _remove_all() -> None:
    for root in list(_temporary):
        _remove(root)


s3_client.last_requests.append(_remove_all)
