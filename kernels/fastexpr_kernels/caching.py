"""Numba's disk cache, made safe for several writers and usable where it is read-only."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar
from uuid import uuid4

from numba.core import caching, config


class _FirstChoice:
    """The folder that Numba tries first, whether or not it can be written."""

    @staticmethod
    def from_function(function: Callable[..., Any], file: str) -> Any:
        if config.CACHE_DIR:
            return caching.UserProvidedCacheLocator(function, file)
        return caching.InTreeCacheLocator(function, file)


class _Implementation(caching.CompileResultCacheImpl):
    _locator_classes: ClassVar = [*caching.CompileResultCacheImpl._locator_classes, _FirstChoice]


class _Files(caching.IndexDataCacheFile):
    """The files of one kernel in one folder, behind which there may be a read-only one."""

    warmed: "_Files | None" = None

    def load(self, key: Any) -> Any:
        for files in filter(None, (self.warmed, self)):
            with suppress(OSError):
                if (code := caching.IndexDataCacheFile.load(files, key)) is not None:
                    return code
        return None

    def _data_name(self, number: int) -> str:
        # Two processes would pick the same number for different types, and get each other's code.
        return super()._data_name(uuid4().int >> 80)


class KernelCache(caching.FunctionCache):
    """Reads what was compiled ahead of time, and saves the rest wherever it can."""

    _impl_class = _Implementation

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        source = function.__code__.co_filename
        # Not the file's time, which the layers of a container image round off.
        naming = self._impl.filename_base, hashlib.sha256(Path(source).read_bytes()).digest()
        self._cache_file = _Files(self.cache_path, *naming)
        first = _FirstChoice.from_function(function, source).get_cache_path()
        if first != self.cache_path:
            self._cache_file.warmed = _Files(first, *naming)

    def save_overload(self, signature: Any, code: Any) -> None:
        with suppress(OSError):  # A full or read-only disk only costs time.
            super().save_overload(signature, code)
