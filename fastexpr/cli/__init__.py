"""The ``fastexpr`` command."""

import atexit
import gc
import re
import warnings
from importlib import import_module
from typing import Any

import click

from fastexpr.errors import FastexprWarning

# Each is the function ``command`` in the module of that name, imported only when it is needed.
_COMMANDS = {
    "demo": "demo",
    "import": "import_",
    "de": "de",
    "normalize": "normalize",
    "rma": "rma",
    "outliers": "outliers",
    "enrich": "enrich",
    "deconvolve": "deconvolve",
    "qc": "qc",
    "warmup": "warmup",
}
_READER_OPTIONS = (
    *("rename", "transpose", "annotation", "decimal", "sheet"),
    *("layer", "platform", "strand", "tx2gene"),
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        return import_module(f"{__name__}.{_COMMANDS[cmd_name]}").command

    def invoke(self, ctx: click.Context) -> Any:
        def reworded(message: object) -> str:
            return _as_flags(str(message), self.get_command(ctx, ctx.invoked_subcommand or ""))

        shown: set[str] = set()
        with warnings.catch_warnings():
            warnings.simplefilter("always", FastexprWarning)
            warnings.showwarning = lambda message, *_, **__: _show_once(shown, reworded(message))
            try:
                return super().invoke(ctx)
            except BrokenPipeError:
                raise
            except (ValueError, OSError) as error:
                raise click.ClickException(reworded(error)) from error


def _as_flags(message: str, command: click.Command | None) -> str:
    """Reword the Python keywords that a message suggests as the command's own flags."""
    flags = {flag for parameter in command.params for flag in parameter.opts} if command else set()

    borrowed: dict[str, None] = {}

    def reword(match: re.Match[str]) -> str:
        name, value = match[1].replace("_", "-"), match[2] or ""
        if f"--{name}" not in flags:
            if name not in _READER_OPTIONS:
                return match[0]
            borrowed[f"--{name}"] = None
        if name == "rename" and value.startswith("{"):
            return f"--rename {value[1:-1].replace(': ', ' ')}"
        if value.startswith("{"):
            return " ".join(f"--{name} {key}=..." for key in re.findall(r"'(.*?)':", value))
        switches = {"True": f"--{name}", "False": f"--no-{name}"}
        return switches.get(value, f"--{name} {value}".strip())

    message = re.sub(r"\b([a-z][a-z_\d]*)=(True|False|'[^']*'|\{[^}]*\})?", reword, message)
    if borrowed:
        message += (
            f" Only 'fastexpr import' has {' and '.join(borrowed)}: make a store with it, and give "
            "that to this command."
        )
    return message


def _show_once(shown: set[str], message: str) -> None:
    # Python's own record of what it has shown is reset by any library's catch_warnings().
    if message not in shown:
        shown.add(message)
        click.echo(f"Warning: {message}", err=True)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="fastexpr")
@click.pass_context
def main(context: click.Context) -> None:
    """Fast, out-of-core analysis of bulk gene expression."""
    # Searching all that Numba and pandas define for garbage, again and again while they load and
    # once more at the exit, would take a third of a short run.
    thresholds = gc.get_threshold()
    gc.set_threshold(*thresholds[:2], 10 * thresholds[2])
    context.call_on_close(lambda: gc.set_threshold(*thresholds))
    atexit.register(gc.freeze)
