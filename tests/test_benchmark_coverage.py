"""Every public function and command appears in the benchmark suite."""

import inspect
import re
from pathlib import Path

import click

import fastexpr as fx
from fastexpr.cli import main

SUITE = "\n".join(
    path.read_text(encoding="utf-8") for path in Path(__file__).parents[1].glob("benchmarks/*.py")
)


def test_every_public_function_is_named_by_a_benchmark():
    areas = [fx, *filter(inspect.ismodule, (getattr(fx, name) for name in fx.__all__))]
    words = set(re.findall(r"\w+", SUITE))
    missing = [
        f"{area.__name__}.{name}"
        for area in areas
        for name in area.__all__
        if inspect.isfunction(getattr(area, name)) and name not in words
    ]
    assert missing == []


def test_every_command_is_run_by_a_benchmark():
    commands = main.list_commands(click.Context(main))
    assert [name for name in commands if not re.search(rf"[\"']{name}[\"' ]", SUITE)] == []
