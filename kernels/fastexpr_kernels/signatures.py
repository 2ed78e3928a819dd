"""The argument types that each kernel is called with, so that it can be compiled ahead of time.

Annotations give neither dimensions nor layouts, so ``signatures.jsonl`` records them: a line for
each ``["module.kernel", type, ...]``. Kernels that only other kernels call need no line.
"""

import json
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numba import typeof, types
from numba.core.errors import NumbaError

FILE = Path(__file__).with_suffix(".jsonl")


def recorded() -> list[list[Any]]:
    """The lines of the record."""
    return [json.loads(line) for line in FILE.read_text(encoding="utf-8").splitlines()]


def compile_line(line: list[Any]) -> bool:
    """Compile a kernel, or load it from the cache. False if it no longer takes these types."""
    try:
        _named(f"{__package__}.{line[0]}").compile(tuple(map(decode, line[1:])))
    except (NumbaError, AttributeError, ImportError, TypeError):
        return False
    return True


def compile_transposers() -> None:
    """Compile the kernels that ``as_block`` makes for each numeric type."""
    from fastexpr_kernels.layout import as_block

    for dtype in (np.int32, np.int64, np.float32, np.float64):
        as_block(np.zeros((2, 2), dtype, order="F"))


def encode(kind: Any) -> Any:
    """A Numba type for JSON: ``"int64"``, ``"float64 2 C"``, or a tuple's class and fields."""
    if isinstance(kind, types.Array):
        flags = " readonly" * (not kind.mutable) + " unaligned" * (not kind.aligned)
        return f"{kind.dtype} {kind.ndim} {kind.layout}{flags}"
    if isinstance(kind, types.BaseTuple):
        owner = getattr(kind, "instance_class", tuple)
        return [f"{owner.__module__}.{owner.__name__}", *map(encode, kind)]
    if type(kind) in (types.Integer, types.Float, types.Boolean, types.NoneType):
        return str(kind)
    if isinstance(kind, types.NumPyRandomGeneratorType):
        return "generator"
    raise TypeError(f"{kind} cannot be recorded.")


def decode(kind: Any) -> Any:
    """The type that ``encode`` was given."""
    if isinstance(kind, list):
        owner = _named(kind[0])
        fields = [decode(field) for field in kind[1:]]
        return types.BaseTuple.from_types(fields, None if owner is tuple else owner)
    if kind == "generator":
        return typeof(np.random.default_rng())
    name, *array = kind.split()
    scalar = types.boolean if name == "bool" else getattr(types, name)
    if not array:
        return scalar
    readonly, aligned = "readonly" in array, "unaligned" not in array
    return types.Array(scalar, int(array[0]), array[1], readonly=readonly, aligned=aligned)


def _named(name: str) -> Any:
    module, _, member = name.rpartition(".")
    return getattr(import_module(module), member)
