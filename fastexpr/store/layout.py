"""What a store holds, and the order of writing that makes it all or nothing."""

import json
import logging
import re
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple, TypeAlias
from uuid import uuid4

import google_crc32c
import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from fastexpr import engine
from fastexpr.engine.cluster import active_client
from fastexpr.errors import InputError, listing
from fastexpr.files import PathLike
from fastexpr.scale import SCALES, Scale
from fastexpr.store.frames import encoding, read_frame, write_frame
from fastexpr.store.location import PARTS, ROOT_KEY, Location, StoreError, source_of
from fastexpr.store.tiles import COMPRESSION_LEVEL, Tiles, damaged

_log = logging.getLogger(__name__)

FORMAT_VERSION = 1
#: The type of an array, and the function that writes it.
Filling: TypeAlias = tuple[DTypeLike, Callable[[engine.Target], object]]

_MATRIX, _LENGTHS = "X", "layers/lengths"
# What file managers, Jupyter and network file systems leave in any folder.
_LITTER = re.compile(r"Thumbs\.db|desktop\.ini|\.(DS_Store|directory|ipynb_checkpoints|_.*|nfs.*)")


class Contents(NamedTuple):
    """An open store: the tables in memory and the matrices on disk."""

    matrix: engine.Matrix
    samples: pd.DataFrame
    genes: pd.DataFrame
    scale: Scale | None
    lengths: engine.Matrix | None


def is_store(path: PathLike) -> bool:
    """Whether fastexpr wrote what is at this path."""
    return _our_attributes(Location.of(path).current().get(ROOT_KEY)) is not None


def is_foreign(path: PathLike) -> bool:
    """Whether another program wrote a Zarr group at this path."""
    location = Location.of(path)
    root = location.get(ROOT_KEY) or location.get(".zgroup")
    return root is not None and b"zarr_format" in root and b'"format_version"' not in root


def check_replaceable(path: PathLike, overwrite: bool) -> None:
    """Refuse a path that holds anything but a store of ours that may be overwritten."""
    location = Location.of(path).current()
    if not location.is_taken():
        return
    if _our_attributes(location.get(ROOT_KEY)) is None:
        raise FileExistsError(
            f"{path} exists and is not a fastexpr store, so it is never replaced. "
            "Choose another path."
        )
    if not overwrite:
        raise FileExistsError(
            f"The store {path} already exists. Choose another path, remove it or, to import or "
            "write over it, pass overwrite=True."
        )
    others = [name for name in location.names() if name not in (*PARTS, ROOT_KEY)]
    if added := [name for name in others if not _LITTER.fullmatch(name)]:
        raise FileExistsError(
            f"The store {path} also holds {listing(added)}, which would be lost with it. "
            "Move that out, or choose another path."
        )


def create(
    path: PathLike,
    matrix: Filling,
    samples: pd.DataFrame,
    genes: pd.DataFrame,
    *,
    scale: Scale | None,
    lengths: Filling | None = None,
    overwrite: bool = False,
) -> Contents:
    """Write a store, which appears only when it is whole. Call ``check_output`` first."""
    location, shape = Location.of(path), (len(genes), len(samples))
    fillings = {_MATRIX: matrix} | ({_LENGTHS: lengths} if lengths else {})
    with location.staged(overwrite) as draft:
        arrays = {name: _blank(draft, name, shape, fillings[name][0]) for name in fillings}
        files = _small_files(arrays, samples, genes)
        draft.put_all(files.items())
        checksums = {key: google_crc32c.value(data) for key, data in files.items()}
        for name, (_, fill) in fillings.items():
            fill(arrays[name])
        if lost := draft.missing(chain(files, *(array.keys() for array in arrays.values()))):
            raise StoreError(
                f"Cannot write {path}: {len(lost):,} parts were removed from its draft, or workers "
                "wrote them to another server. Nothing changed."
            )
        draft.put(ROOT_KEY, stamp := _root_metadata(scale, checksums))
        if overwrite:  # Hours may have passed since the first check.
            check_replaceable(str(location), overwrite)
    _log.info("Wrote %s: %d genes x %d samples", location, *shape)
    for array in arrays.values():
        array.location, array.stamp = location, stamp
    return Contents(arrays[_MATRIX], samples, genes, scale, arrays.get(_LENGTHS))


def temporary(
    shape: tuple[int, int], matrix: Filling, source: engine.Matrix | None = None
) -> engine.Matrix:
    """A matrix on disk that is made from ``source``, and removed once nothing refers to it."""
    dtype, fill = matrix
    array = _blank(_temporary_location(source), _MATRIX, shape, dtype)
    _log.debug("A temporary store is in %s", array.location)
    fill(array)
    return array


def _temporary_location(source: engine.Matrix | None) -> Location:
    scratch = engine.current_settings().scratch
    # Workers on other machines have their own TMPDIR, but they do reach the input.
    if scratch is None and active_client() is not None and (home := source_of(source)):
        with suppress(OSError):
            return home.parent().temporary()
    return Location.of(scratch or tempfile.gettempdir()).temporary()


def load(path: PathLike) -> Contents:
    """Open a store, checking everything but the tiles, which are checked as they are read."""
    import zarr
    from zarr.core.buffer import default_buffer_prototype

    location = Location.of(path).current()
    stamp = location.get(ROOT_KEY)
    ours = _our_attributes(stamp)
    if stamp is None or ours is None or ours.get("complete") is not True:
        raise StoreError(f"{location} is not a complete fastexpr store.")
    if ours.get("format_version") != FORMAT_VERSION:
        raise InputError(
            f"{location} has format version {ours.get('format_version')}, but this fastexpr "
            f"reads version {FORMAT_VERSION}. Upgrade fastexpr."
        )
    if ours.pop("checksum", None) != _checksum(ours) or ours["scale"] not in (None, *SCALES):
        raise damaged(location, ROOT_KEY, missing=False)
    files = {ROOT_KEY: stamp}
    fetched = location.get_all(ours["files"])
    for (key, checksum), data in zip(ours["files"].items(), fetched, strict=True):
        if data is None or google_crc32c.value(data) != checksum:
            raise damaged(location, key, missing=data is None)
        files[key] = data
    buffer = default_buffer_prototype().buffer
    memory = zarr.storage.MemoryStore({key: buffer.from_bytes(files[key]) for key in files})
    root: Any = zarr.open_group(memory, mode="r+", zarr_format=3)

    def tiles(name: str) -> Tiles:
        array = root[name]
        return Tiles(location, name, array.shape[::-1], array.dtype, array.chunks[::-1], stamp)

    lengths = tiles(_LENGTHS) if f"{_LENGTHS}/{ROOT_KEY}" in files else None
    samples, genes = read_frame(root["obs"]), read_frame(root["var"])
    return Contents(tiles(_MATRIX), samples, genes, ours["scale"], lengths)


def _blank(location: Location, name: str, shape: tuple[int, int], dtype: DTypeLike) -> Tiles:
    return Tiles(location, name, shape, np.dtype(dtype).newbyteorder("<"), engine.tile_shape(shape))


def _small_files(
    arrays: Mapping[str, Tiles], samples: pd.DataFrame, genes: pd.DataFrame
) -> dict[str, bytes]:
    """Everything but the tiles and the root metadata, as Zarr encodes it."""
    import zarr
    from zarr.codecs import BloscCodec, Crc32cCodec, TransposeCodec

    files: dict[str, Any] = {}
    root = zarr.create_group(zarr.storage.MemoryStore(files), zarr_format=3)
    write_frame(root, "obs", samples)
    write_frame(root, "var", genes)
    root.create_group("layers", attributes=encoding("dict", "0.1.0"))
    for name, array in arrays.items():
        root.create_array(
            name,
            shape=array.shape[::-1],
            chunks=array.tile[::-1],
            dtype=array.dtype,
            filters=[TransposeCodec(order=(1, 0))],
            compressors=[
                BloscCodec(cname="lz4", clevel=COMPRESSION_LEVEL, shuffle="shuffle"),
                Crc32cCodec(),
            ],
            attributes=encoding("array"),
        )
    return {key: files[key].to_bytes() for key in sorted(files) if key != ROOT_KEY}


def _root_metadata(scale: Scale | None, checksums: Mapping[str, int]) -> bytes:
    ours = {
        "format_version": FORMAT_VERSION,
        "complete": True,
        "id": uuid4().hex,
        "scale": scale,
        "files": checksums,
    }
    attributes = encoding("anndata", "0.1.0") | {"fastexpr": ours | {"checksum": _checksum(ours)}}
    group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
    return json.dumps(group, indent=1).encode()


def _checksum(ours: Mapping[str, Any]) -> int:
    return google_crc32c.value(json.dumps(ours, sort_keys=True).encode())


def _our_attributes(root_metadata: bytes | None) -> dict[str, Any] | None:
    try:
        return dict(json.loads(root_metadata or b"")["attributes"]["fastexpr"])
    except (ValueError, KeyError, TypeError):
        return None
