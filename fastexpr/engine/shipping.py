"""Packs a pass for cluster workers, unless that would send a matrix through the scheduler."""

import io
import logging
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import cloudpickle
import numpy as np
from numpy.typing import NDArray

from fastexpr.engine import cluster
from fastexpr.engine.matrix import Matrix, is_instance

_log = logging.getLogger(__name__)

# Designs, relabellings and a few numbers per gene may always go, up to this size in all.
_SMALL_BYTES = 2**24


def pack(function: Callable[..., Any], matrix: Matrix | None, label: str) -> bytes | None:
    """A function that reads ``matrix``, with all that it binds. None if it must stay here."""
    packed = io.BytesIO()
    size = matrix.shape[0] * matrix.shape[1] * matrix.dtype.itemsize if matrix else 0
    try:
        _Packer(packed, max(_SMALL_BYTES, size // 2)).dump(function)
    except (pickle.PicklingError, TypeError) as reason:
        _log.warning("%s runs on this machine, not on the cluster: %s.", label, reason)
        return None
    return packed.getvalue()


class _Packer(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, room: int) -> None:
        super().__init__(file)
        self._room = room

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.ndim > 1:
            if (distinct := _distinct(value)).size < value.size:
                return np.broadcast_to, (distinct, value.shape)
            self._room -= value.nbytes
        if self._room < 0 or _is_held_here(value):
            raise pickle.PicklingError("it reads a matrix that is in memory, not in a store")
        temporary = is_instance(value, "fastexpr.store.folder", "Temporary")
        if temporary and not cluster.reaches(value.root):
            raise pickle.PicklingError(
                f"the workers cannot reach {value.root.parent}, and no scratch is set that they can"
            )
        if is_instance(value, "zarr.storage", "LocalStore"):
            return _shared_store, (Path(value.root).absolute(),)
        if is_instance(value, "numba.core.dispatcher", "Dispatcher"):
            # Numba would send the code, which each worker would compile without its cache.
            module, name = value.py_func.__module__, value.py_func.__name__
            if module.startswith("fastexpr_kernels.") and hasattr(sys.modules[module], name):
                return resolve_name, (f"{module}:{name}",)
        return super().reducer_override(value)


def _distinct(array: NDArray[Any]) -> NDArray[Any]:
    """An array without the repeats of broadcasting, which a pickle would write out."""
    return array[tuple(slice(None if stride else 1) for stride in array.strides)]


def _is_held_here(value: Any) -> bool:
    if isinstance(value, Matrix) and not value.on_disk and hasattr(value, "array"):
        array = value.array
        return min((_distinct(array) if isinstance(array, np.ndarray) else array).shape) > 1
    return is_instance(value, "zarr.storage", "MemoryStore")


def _shared_store(root: Path) -> Any:
    """A user's Zarr store on a worker. Zarr would read a folder that is not there as zeros."""
    from zarr.storage import LocalStore

    if not root.is_dir():
        raise FileNotFoundError(f"{root} is gone, or is not shared with the cluster's workers.")
    return LocalStore(root, read_only=True)
