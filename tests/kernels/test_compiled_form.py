"""Numba 0.68 can read a variable from a branch that was not taken. No kernel may be affected."""

import pkgutil
import re
from importlib import import_module

from numba.core import analysis, compiler, ir, ssa

import fastexpr_kernels


def kernels():
    for found in pkgutil.iter_modules(fastexpr_kernels.__path__):
        module = import_module(f"fastexpr_kernels.{found.name}")
        for member in vars(module).values():
            if hasattr(member, "py_func") and member.py_func.__module__ == module.__name__:
                yield member.py_func


def stem(name):
    return re.sub(r"(\.\d+)+$", "", name)


def reads(statement, label, position):
    """Each variable that a statement reads, and the place where it must have its value."""
    value = getattr(statement, "value", None)
    if isinstance(value, ir.Expr) and value.op == "phi":
        sources = zip(value.incoming_values, value.incoming_blocks, strict=True)
        return [(var, block, None) for var, block in sources if isinstance(var, ir.Var)]
    written = statement.target if isinstance(statement, ir.Assign) else None
    return [(var, label, position) for var in statement.list_vars() if var is not written]


def misread(function):
    """Reads that do not name the nearest version of their variable on every path to them."""
    blocks = ssa.reconstruct_ssa(compiler.run_frontend(function)).blocks
    dominator = analysis.compute_cfg_from_blocks(blocks).immediate_dominators()

    def nearest(name, label, position):
        for statement in reversed(blocks[label].body[:position]):
            if isinstance(statement, ir.Assign) and stem(statement.target.name) == name:
                return statement.target.name
        return None if dominator[label] == label else nearest(name, dominator[label], None)

    return [
        f"{function.__module__}:{statement.loc.line}: {stem(var.name)}"
        for label, block in blocks.items()
        for position, statement in enumerate(block.body)
        for var, *place in reads(statement, label, position)
        if not var.name.startswith("$") and nearest(stem(var.name), *place) != var.name
    ]


def test_every_read_sees_the_right_assignment():
    functions = list(kernels())
    assert len(functions) > 100
    faults = [fault for function in functions for fault in misread(function)]
    assert faults == [], "Give the value that the branch assigns a name of its own."
