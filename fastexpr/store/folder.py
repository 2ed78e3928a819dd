"""A store in a folder, which is completed by renaming it."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from fastexpr.files import check_folder, flush, reporting_full_disk
from fastexpr.store.location import Location, StoreError, draft_name, is_abandoned

# A file system commits waiting flushes together.
_FLUSHES_AT_ONCE = 16


@dataclass(frozen=True)
class Folder(Location):
    """Keys as the paths of files."""

    root: Path

    def get(self, key: str) -> bytes | None:
        try:
            return (self.root / key).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def put(self, key: str, *parts: bytes) -> None:
        path = self.root / key
        if not path.parent.is_dir():
            if not self.root.is_dir():
                raise StoreError(
                    f"{self} is gone, or is not shared with this machine. On a cluster, store= "
                    "and scratch= must be places that every worker can reach."
                )
            path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with path.open("xb") as file:
                file.writelines(parts)
        except FileExistsError:
            # A cluster may run a task twice. Emptying the file could spoil the other run's work.
            with path.open("r+b") as file:
                file.writelines(parts)
                file.truncate()

    def is_taken(self) -> bool:
        return any(self.root.iterdir()) if self.root.is_dir() else self.root.exists()

    def names(self) -> list[str]:
        return sorted(item.name for item in self.root.iterdir())

    def holds(self, other: Location) -> bool:
        return isinstance(other, Folder) and other.root.is_relative_to(self.root)

    def check_writable(self) -> None:
        check_folder(self.root)

    def parent(self) -> "Folder":
        return Folder(self.root.parent)

    def temporary(self) -> "Folder":
        folder = Temporary(Path(tempfile.mkdtemp(prefix="fastexpr-", dir=self.root)))
        weakref.finalize(folder, _remove_if_owner, folder.root, os.getpid())
        return folder

    def scratch_folder(self) -> Path:
        return self.root.parent

    def current(self) -> "Folder":
        return Folder(self._retired) if self._retired.exists() and not self.is_taken() else self

    @contextmanager
    def staged(self, overwrite: bool) -> Iterator["Folder"]:
        stem = f".{self.root.name}"
        for old in self.root.parent.glob(".*.partial"):
            if is_abandoned(old.name, stem):
                shutil.rmtree(old, ignore_errors=True)
        draft = self.root.with_name(draft_name(stem))
        try:
            with reporting_full_disk(self):
                draft.mkdir()
                yield Folder(draft)
                self._replace_with(draft, overwrite)
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    @property
    def _retired(self) -> Path:
        return self.root.with_name(f".{self.root.name}.replaced")

    def _replace_with(self, draft: Path, overwrite: bool) -> None:
        if self.is_taken():
            if not overwrite:
                raise FileExistsError(f"{self} was created by something else in the meantime.")
            # The old data may go only once the new would survive a power cut.
            with ThreadPoolExecutor(_FLUSHES_AT_ONCE) as pool:
                list(pool.map(flush, filter(Path.is_file, draft.rglob("*"))))
            shutil.rmtree(self._retired, ignore_errors=True)
            self.root.rename(self._retired)
        with suppress(FileNotFoundError):
            self.root.rmdir()
        draft.rename(self.root)
        shutil.rmtree(self._retired, ignore_errors=True)


class Temporary(Folder):
    """A folder that the user never named, so a pass asks first whether workers can reach it."""


def _remove_if_owner(root: Path, owner: int) -> None:
    # A forked child inherits the finalizer, but not the store.
    if os.getpid() == owner:
        shutil.rmtree(root, ignore_errors=True)
