"""The decorators that own every Numba option."""

import hashlib
import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from numpy.typing import NDArray

from fastexpr_kernels import caching

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]
Function = TypeVar("Function", bound=Callable[..., Any])

_SIBLING_IMPORT = re.compile(r"^from fastexpr_kernels\.(\w+) import", re.MULTILINE)

if hasattr(os, "register_at_fork"):
    # A child forked while another thread compiles would wait for that thread's lock for ever.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def kernel(function: Function) -> Function:
    """Compile with strict IEEE arithmetic."""
    return compiled(function)


def vector_kernel(function: Function) -> Function:
    """Compile so that sums vectorise. The last bits may change; NaN and infinity still work."""
    return compiled(function, fastmath={"contract", "reassoc"})


def inline(function: Function) -> Function:
    """Compile a small helper into its callers, so that their loops still vectorise."""
    return compiled(function, fastmath={"contract"}, forceinline=True)


def compiled(function: Function, *signature: Any, **options: Any) -> Function:
    """Compile lazily (at once, given a signature), and cache on disk where that is possible."""
    # Numba would otherwise give a callee the fast-math flags of whichever caller came first.
    options = {"nogil": True, "error_model": "numpy", "fastmath": False, **options}
    if numba.config.DISABLE_JIT:
        return function
    cached = not os.environ.get("FASTEXPR_NO_CACHE")
    if cached:
        # Numba names cache files after __qualname__, and misses edits to callees in other files.
        function.__qualname__ += "_" + _fingerprint(Path(function.__code__.co_filename))
    dispatcher = numba.njit(**options)(function)
    if cached:
        dispatcher._cache = caching.KernelCache(function)
    if signature:
        dispatcher.compile(*signature)
        dispatcher.disable_compile()
    return cast(Function, dispatcher)


@cache
def _fingerprint(module: Path) -> str:
    """A hash of a kernel module and of every kernel module that it imports."""
    source = module.read_text(encoding="utf-8")
    imported = (module.with_name(f"{name}.py") for name in _SIBLING_IMPORT.findall(source))
    return hashlib.sha256("".join([source, *map(_fingerprint, imported)]).encode()).hexdigest()[:10]
