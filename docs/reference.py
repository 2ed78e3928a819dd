"""Writes api.md and commands.md from the docstrings and the help. Run it after changing either."""

import inspect
from pathlib import Path

import click

import fastexpr as fx
from fastexpr.cli import main

_AREAS = [name for name in fx.__all__ if inspect.ismodule(getattr(fx, name))]


def api():
    lines = [
        "# Python API",
        "",
        "`help(fx.de.voom)` and the like describe every argument. Each function takes whatever",
        "[`fx.Dataset`](datasets.md) takes, and never changes its input.",
    ]
    top = [name for name in fx.__all__ if name not in _AREAS]
    for prefix, module, names in [("fx", fx, top)] + [
        (f"fx.{area}", getattr(fx, area), getattr(fx, area).__all__) for area in _AREAS
    ]:
        lines += [
            "",
            f"## `{prefix}`",
            "",
            _summary(module),
            "",
            "| Name | What it is |",
            "|---|---|",
        ]
        for name in sorted(names, key=lambda name: (name[0].isupper(), name)):
            member = getattr(module, name)
            if inspect.isfunction(member) or inspect.isclass(member):
                lines.append(f"| `{name}{_arguments(member)}` | {_summary(member)} |")
    return "\n".join(lines) + "\n"


def commands():
    lines = ["# Command line", "", "A command's errors are one message and a non-zero exit status."]
    widths = {"terminal_width": 100, "max_content_width": 100}
    root = click.Context(main, info_name="fastexpr", **widths, **main.context_settings)
    for name in main.list_commands(root):
        command = main.get_command(root, name)
        text = command.get_help(click.Context(command, root, name))
        lines += ["", f"## {name}", "", "```text", text, "```"]
    return "\n".join(lines) + "\n"


def _summary(member):
    first = inspect.getdoc(member).split("\n\n")[0]
    return " ".join(first.split()).replace("``", "`").replace("|", "\\|")


def _arguments(member):
    if inspect.isclass(member):
        return ""
    return "(" + ", ".join(inspect.signature(member).parameters) + ")"


PAGES = {"api.md": api, "commands.md": commands}

if __name__ == "__main__":
    for file, page in PAGES.items():
        Path(__file__).with_name(file).write_text(page(), encoding="utf-8")
