"""Turns what the user names (files, folders, patterns, archives) into files to read."""

import glob
import os
import re
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath

from fastexpr.errors import InputError, listing, suggestion
from fastexpr.files import PathLike, s3_address
from fastexpr.io.text import decompressing, open_bytes, suffix_of, without_compression

# A quantifier's folder holds logs and several kinds of result. The first kind present is read.
_RESULTS = [
    r"ReadsPerGene\.out\.tab",
    r"star_gene_counts\.tsv",
    r"\.genes\.results",
    r"\.isoforms\.results",
    r"quant\.sf",
    r"quant\.genes\.sf",
    r"abundance\.tsv",
    r"_family\.xml",
]
_NO_RESULT = re.compile(
    r"^readme|^md5|^filelist|^thumbs\.db|^desktop\.ini|\.(log|summary|json|md5?|pdf|html|png|bam"
    r"|bai|sh|py|r|err|yml|yaml)$",
    re.IGNORECASE,
)
_SIGNATURES = {b"PAR1": "parquet", b"\x89HDF": "h5ad", b"\xd0\xcf\x11\xe0": "xls", b"PK\3\4": "zip"}


def kind_of(path: Path) -> str:
    """parquet, h5ad, xlsx, zip, tar, zarr, folder or text, by the contents."""
    if path.is_dir():
        marked = any((path / name).exists() for name in ("zarr.json", ".zgroup", ".zarray"))
        return "zarr" if marked or path.suffix.lower() in (".zarr", ".partial") else "folder"
    if not path.exists():
        # A store whose replacement was interrupted is still found under its name.
        return "zarr"
    if not path.is_file():
        return "text"
    with open_bytes(path) as stream, decompressing(path):
        start = stream.read(262)
    kind = "tar" if start[257:] == b"ustar" else _SIGNATURES.get(start[:4], "text")
    if kind == "xls":
        raise InputError(f"{path} is an old or locked Excel workbook. Save it as xlsx or CSV.")
    return "xlsx" if kind == "zip" and suffix_of(path) != ".zip" else kind


def existing(path: PathLike) -> Path:
    """A path that is there, or an error that names the nearest one."""
    file = Path(path).expanduser()
    if file.exists():
        return file
    if s3_address(path) or "://" in str(path):
        raise InputError(f"{path} is an address. Download the file first.")
    from fastexpr.store import is_store

    if is_store(file):
        return file
    neighbours = os.listdir(file.parent)[:5000] if file.parent.is_dir() else []  # noqa: PTH208
    raise FileNotFoundError(f"There is no file {path}.{suggestion(file.name, neighbours)}")


def expand(
    names: Iterable[PathLike], stack: ExitStack, skipped: Iterable[PathLike] = ()
) -> list[Path]:
    """The files that the names stand for. Archives are unpacked until ``stack`` closes."""
    not_data = {Path(path).expanduser().resolve() for path in skipped}
    files = []
    for name in names:
        path = Path(name).expanduser()
        if s3_address(name) or path.exists() or not re.search(r"[*?[]", str(name)):
            matches = [existing(name)]
        else:
            found = map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
            matches = _in_natural_order(p for p in found if p.resolve() not in not_data)
            if not matches:
                raise FileNotFoundError(f"No file matches {name}.")
        for match in matches:
            kind = kind_of(match)
            if kind in ("tar", "zip"):
                folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fastexpr-")))
                _unpack(match, kind, folder / match.name)
                files += _results_in(folder / match.name, match, not_data)
            else:
                files += _results_in(match, match, not_data) if kind == "folder" else [match]
    return files


def stands_for(name: PathLike, file: Path) -> bool:
    """Whether reading a file, folder or pattern would read this file, which exists."""
    path = Path(name).expanduser()
    for match in [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True)):  # noqa: PTH207
        if match.is_dir() and kind_of(match) == "folder":
            if any(result.samefile(file) for result in _results_in(match, match, set())):
                return True
        elif match.exists() and match.samefile(file):
            return True
    return False


@contextmanager
def seekable(path: Path) -> Iterator[Path]:
    """The file itself or, if it is compressed, a decompressed copy."""
    if without_compression(path.name) == path.name:
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="fastexpr-") as folder:
        copy = Path(folder) / without_compression(path.name)
        with open_bytes(path) as stream, copy.open("wb") as file, decompressing(path):
            shutil.copyfileobj(stream, file)
        yield copy


@contextmanager
def unreadable(path: object, expected: str) -> Iterator[None]:
    """Report whatever a library raises on a malformed file as bad input."""
    try:
        yield
    except (InputError, MemoryError, Warning):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno is not None:
            raise
        raise InputError(
            f"{path} cannot be read as {expected}; it may be truncated or damaged ({error})."
        ) from error


def _results_in(folder: Path, shown: Path, not_data: set[Path]) -> list[Path]:
    files = [
        Path(parent, name)
        for parent, _, names in os.walk(folder, followlinks=True)
        for name in names
        if not any(
            p.startswith((".", "__MACOSX", "~$")) or p.lower().endswith(".zarr")
            for p in Path(parent, name).relative_to(folder).parts
        )
    ]
    for pattern in _RESULTS:
        if found := [f for f in files if re.search(f"{pattern}$", without_compression(f.name))]:
            return _in_natural_order(found)
    files = [file for file in files if not _NO_RESULT.search(without_compression(file.name))]
    files = [file for file in files if file.resolve() not in not_data]
    if not files:
        held = listing(os.listdir(folder)) if folder.exists() else ""  # noqa: PTH208
        raise InputError(f"{shown} holds no files of counts{f', only {held}' if held else ''}.")
    return _in_natural_order(files)


def _in_natural_order(paths: Iterable[Path]) -> list[Path]:
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda run: run[0].zfill(20), str(path)))


def _unpack(archive: Path, kind: str, folder: Path) -> None:
    with unreadable(archive, "an archive"):
        if kind == "zip":
            with zipfile.ZipFile(archive) as zipped:
                zipped.extractall(folder)
            return
        with open_bytes(archive) as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
            for member in filter(tarfile.TarInfo.isfile, tar):
                parts = [p for p in PurePosixPath(member.name).parts if p.strip("./")]
                file = folder.joinpath(*(re.sub(r"[\\:]", "_", part) for part in parts))
                file.parent.mkdir(parents=True, exist_ok=True)
                with file.open("wb") as copy:
                    shutil.copyfileobj(tar.extractfile(member), copy)  # type: ignore[misc,arg-type]
