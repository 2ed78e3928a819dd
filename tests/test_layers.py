"""Who may import whom, as docs/development.md lays it out."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import fastexpr
import fastexpr_kernels

PRESENTATION = {"plot", "report", "cli"}
FOUNDATIONS = {"engine", "store", "dataset", "io", "design"}
HELPERS = {"errors", "files", "labels", "limits", "scale", "tables"}


def imports(package):
    """The dotted names that each part of a package imports."""
    root, found = Path(package.__path__[0]), defaultdict(set)
    for file in root.rglob("*.py"):
        part = file.relative_to(root).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                found[part].update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                found[part].update(f"{node.module}.{alias.name}" for alias in node.names)
    return found


def own_parts():
    parts = imports(fastexpr)
    return {
        part: {name.split(".")[1] for name in names if name.startswith("fastexpr.")} - {part}
        for part, names in parts.items()
        if not part.startswith("__")
    }


def test_only_the_engine_knows_dask():
    for part, names in imports(fastexpr).items():
        assert part == "engine" or not {"dask", "distributed"} & {n.split(".")[0] for n in names}


def test_kernels_know_nothing_of_labels_or_threads():
    used = {name.split(".")[0] for names in imports(fastexpr_kernels).values() for name in names}
    assert not used & {"fastexpr", "pandas", "dask", "zarr"}


def test_imports_point_downwards():
    parts = own_parts()
    for part, used in parts.items():
        if part in FOUNDATIONS | HELPERS:
            assert used <= FOUNDATIONS | HELPERS, part
        elif part not in PRESENTATION:
            assert not used & PRESENTATION, part
    assert parts["engine"] <= HELPERS
    areas = {part: used for part, used in parts.items() if part not in FOUNDATIONS | HELPERS}
    TopologicalSorter(areas).prepare()
