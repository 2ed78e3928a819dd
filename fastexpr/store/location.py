"""Where a store's bytes are kept. Nothing else in the package assumes a local folder."""

import os
import re
import socket
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

from fastexpr.engine import Matrix
from fastexpr.errors import InputError
from fastexpr.files import PathLike, s3_address

ROOT_KEY = "zarr.json"
#: What a store holds beside its root metadata.
PARTS = ("X", "layers", "obs", "var")


class StoreError(OSError):
    """A store is incomplete or damaged."""


@dataclass(frozen=True)
class Location(ABC):
    """Named byte strings under one root. It can be pickled, and used from many threads."""

    root: Any

    @staticmethod
    def of(path: PathLike) -> "Location":
        """The place that a user's path names, whatever the working folder is later."""
        from fastexpr.store.folder import Folder

        if address := s3_address(path):
            from fastexpr.store.s3 import Prefix

            return Prefix(address)
        if scheme := re.match(r"\w\w+://", str(path)):
            raise InputError(f"A store is a folder or an s3:// address, not a {scheme[0]} one.")
        return Folder(Path(path).expanduser().resolve())

    def __str__(self) -> str:
        return str(self.root)

    @abstractmethod
    def get(self, key: str) -> bytes | None:
        """The bytes under a key, or None if there are none."""

    @abstractmethod
    def put(self, key: str, *parts: bytes) -> None:
        """Save the parts, joined, under a key. Saving the same again is harmless."""

    def get_all(self, keys: Iterable[str]) -> Iterator[bytes | None]:
        """``get`` for each key, in order."""
        return map(self.get, keys)

    def put_all(self, items: Iterable[tuple[str, *tuple[bytes, ...]]]) -> None:
        """``put`` for each key and its parts."""
        for key, *parts in items:
            self.put(key, *parts)

    def missing(self, keys: Iterable[str]) -> set[str]:
        """Which of the keys that were put are not here, if ``put`` could not tell by itself."""
        return set()

    @abstractmethod
    def is_taken(self) -> bool:
        """Whether anything is here. An empty folder does not count."""

    @abstractmethod
    def names(self) -> list[str]:
        """The first parts of the keys here, other than those of a write in progress."""

    @abstractmethod
    def holds(self, other: "Location") -> bool:
        """Whether ``other`` is this place or lies inside it."""

    @abstractmethod
    def check_writable(self) -> None:
        """Refuse a place where no store can be made."""

    @abstractmethod
    def parent(self) -> "Location":
        """The place that holds this one."""

    @abstractmethod
    def temporary(self) -> "Location":
        """An empty place in this one, removed with the result. Pickled copies only borrow it."""

    @abstractmethod
    def scratch_folder(self) -> Path:
        """A folder for working files about as large as the store."""

    @abstractmethod
    def current(self) -> "Location":
        """This place or, if a writer was stopped while replacing it, where its whole store is."""

    @abstractmethod
    def staged(self, overwrite: bool) -> AbstractContextManager["Location"]:
        """An empty place that becomes this one if the block succeeds, and is removed if not."""


def source_of(source: Matrix | PathLike | None) -> Location | None:
    """Where a matrix, or the matrix that it is a view of, is read from."""
    if isinstance(source, str | os.PathLike):
        return Location.of(source)
    while hasattr(source, "parent"):
        source = source.parent  # type: ignore[union-attr]
    # The second form is a Zarr array that the user opened.
    folder = getattr(getattr(getattr(source, "array", None), "store", None), "root", None)
    return getattr(source, "location", folder and Location.of(folder))


def draft_name(stem: str = "") -> str:
    """A hidden name that says which process writes there."""
    return f"{stem}.{socket.gethostname()}.{os.getpid()}.{uuid4().hex[:8]}.partial"


def is_abandoned(name: str, stem: str = "") -> bool:
    """Whether this is the draft of a killed process of this machine."""
    ours = re.fullmatch(re.escape(f"{stem}.{socket.gethostname()}.") + r"(\d+)\.\w+\.partial", name)
    if not ours or os.name != "posix":
        return False
    try:
        os.kill(int(ours[1]), 0)
    except (OSError, OverflowError) as error:
        return isinstance(error, ProcessLookupError)
    return False
