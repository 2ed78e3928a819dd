"""Writing to a local disk without ever leaving half a result."""

import errno
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias
from uuid import uuid4

from fastexpr.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]


def s3_address(path: object) -> str | None:
    """The ``s3://`` address in its one spelling, or None if this is no such address."""
    if not str(path).lower().startswith("s3://"):
        return None
    bucket, *parts = str(path)[len("s3://") :].rstrip("/").split("/")
    # The address is not shown, since what is wrong with it may be a secret.
    if not re.fullmatch(r"[\w.-]+", bucket) or any(
        part in ("", ".", "..") or re.search(r"[?*\[]", part) for part in parts
    ):
        raise InputError(
            "An S3 address must be just s3://BUCKET/PATH, with no pattern, query or credentials. "
            "Those belong in the environment or in ~/.aws."
        )
    return "/".join([f"s3://{bucket}", *parts])


def check_scratch(path: PathLike) -> str:
    """A place for temporary stores, whatever the working folder is later."""
    if address := s3_address(path):
        return address
    folder = Path(path).expanduser().resolve()
    check_folder(folder / "a temporary store")
    return str(folder)


@contextmanager
def atomic_file(path: PathLike) -> Iterator[Path]:
    """A path to write, which replaces ``path`` if the block succeeds and is removed if not."""
    final = Path(path).expanduser().resolve()
    # The ending stays, since libraries choose the format and the compression by it.
    draft = final.with_name(f".partial-{uuid4().hex[:8]}-{Path(path).name[-100:].lower()}")
    try:
        with reporting_full_disk(path):
            yield draft
            if final.exists():
                flush(draft)
                shutil.copymode(final, draft)
            draft.replace(final)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def reporting_full_disk(output: object) -> Iterator[None]:
    """Name the output, not some working file, when space runs out."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        reason = os.strerror(error.errno)
        raise OSError(error.errno, f"Cannot write {output}: {reason}. Nothing changed.") from error


def check_folder(path: Path) -> None:
    """Refuse an output whose folder is missing or read-only."""
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {path.parent}.")
    if not os.access(path.parent, os.W_OK):
        raise PermissionError(f"Cannot write {path}: the folder {path.parent} is read-only.")


def flush(path: Path) -> None:
    """Wait until a file has reached the disk."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())
