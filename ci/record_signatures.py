"""Bring the list that ``fastexpr warmup`` compiles up to date, from what is in the kernel cache.

Run it after the tests of a new or changed kernel, which put that kernel in the cache.
"""

import ast
import json
import pkgutil
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from numba.core.dispatcher import Dispatcher

import fastexpr
import fastexpr_kernels
from fastexpr_kernels import signatures

PACKAGE = fastexpr_kernels.__name__


def entry_points() -> dict[str, Any]:
    """The kernels that Python calls, and those that no other kernel does, by ``module.name``."""
    names, from_python, from_kernels = {}, set(), set()
    for found in pkgutil.iter_modules(fastexpr_kernels.__path__):
        module = import_module(f"{PACKAGE}.{found.name}")
        members = {key: item for key, item in vars(module).items() if isinstance(item, Dispatcher)}
        for key, kernel in members.items():
            if kernel.py_func.__module__ == module.__name__:
                names[kernel] = f"{found.name}.{key}"
        for statement in _parsed(module.__file__).body:
            used = {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
            callers = from_kernels if getattr(statement, "name", "") in members else from_python
            callers.update(members[key] for key in used & members.keys())
    imported = {name for file in Path(fastexpr.__path__[0]).rglob("*.py") for name in _uses(file)}
    return {
        name: kernel
        for kernel, name in names.items()
        if name in imported or kernel in from_python or kernel not in from_kernels
    }


def _uses(file: Path) -> Iterator[str]:
    for node in ast.walk(_parsed(file)):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith(f"{PACKAGE}."):
            yield from (f"{node.module.partition('.')[2]}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            yield f"{node.value.id}.{node.attr}"


def _parsed(file: Any) -> ast.Module:
    return ast.parse(Path(file).read_text(encoding="utf-8"))


def _in_cache(name: str, kernel: Any) -> Iterator[str]:
    for kinds, *_ in kernel._cache._cache_file._load_index():
        with suppress(TypeError):  # Literals, which only another kernel passes.
            yield json.dumps([name, *map(signatures.encode, kinds)])


def main() -> None:
    kernels = entry_points()
    lines = {line for name, kernel in kernels.items() for line in _in_cache(name, kernel)}
    for old in signatures.recorded():
        if old[0] in kernels and (json.dumps(old) in lines or signatures.compile_line(old)):
            lines.add(json.dumps(old))
    signatures.FILE.write_text("".join(f"{line}\n" for line in sorted(lines)), encoding="utf-8")
    for name in sorted(kernels.keys() - {line[0] for line in signatures.recorded()}):
        print(f"{name} is not in the cache. Run a test that calls it, then this again.")


if __name__ == "__main__":
    main()
