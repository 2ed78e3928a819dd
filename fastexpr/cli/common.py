"""Options and output that the commands share."""

import inspect
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import wraps
from pathlib import Path
from typing import Any

import click

import fastexpr as fx

SCALE_CHOICE = click.Choice(["counts", "linear", "log2", "unknown"])

samples_option = click.option(
    "--samples", metavar="FILE", help="The sample table. A store already holds its own."
)
scale_option = click.option(
    "--scale", type=SCALE_CHOICE, help="What the values are, if that is not evident."
)


def output_option(description: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """``-o FILE``, required, and ``--overwrite``, which goes for all of a command's outputs."""
    output = click.option("-o", "--output", metavar="FILE", required=True, help=description)
    overwrite = click.option("--overwrite", is_flag=True, help="Replace outputs that exist.")
    return lambda command: output(overwrite(command))


def resource_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that say where and with what to compute, and run the command under them."""

    @click.option("--threads", type=int, help="Worker threads.  [default: all CPUs]")
    @click.option("--memory", metavar="SIZE", help="Working memory.  [default: 512MiB a thread]")
    @click.option("--progress/--no-progress", default=None, help="Show bars on long passes.")
    @click.option("--scheduler", metavar="ADDRESS", help="Work on stores with this Dask cluster.")
    @click.option("--scratch", metavar="FOLDER", help="Where temporary stores go, or s3://...")
    @click.option("--verbose", is_flag=True, help="Log each pass, with its place and time.")
    @wraps(command)
    def configured(scheduler: str | None, verbose: bool, **rest: Any) -> None:
        settings = {name: rest.pop(name) for name in ("threads", "memory", "progress", "scratch")}
        with ExitStack() as stack:
            stack.enter_context(fx.configure(**settings))
            stack.enter_context(_showing_log(logging.INFO if verbose else logging.WARNING))
            if scheduler is not None:
                from fastexpr.engine import connect

                stack.enter_context(connect(scheduler))
            command(**rest)

    return configured


@contextmanager
def _showing_log(level: int) -> Iterator[None]:
    log, handler = logging.getLogger("fastexpr"), logging.StreamHandler()
    old_level = log.level
    log.addHandler(handler)
    log.setLevel(level)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(old_level)


def given_options(options: dict[str, Any], method: Callable[..., Any]) -> dict[str, Any]:
    """The options that were given, all of which must be parameters of the method."""
    given = {name: value for name, value in options.items() if value is not None}
    for name in given.keys() - inspect.signature(method).parameters.keys():
        raise click.UsageError(f"--{name.replace('_', '-')} does not apply to {method.__name__}.")
    return given


def check_outputs(
    overwrite: bool,
    inputs: Sequence[str | None],
    *,
    tables: Sequence[str | None] = (),
    matrix: str | None = None,
    report: str | None = None,
) -> None:
    """Refuse outputs that cannot be written, or would replace an input, a file or one another."""
    outputs = [path for path in (matrix, report, *tables) if path is not None]
    if len({Path(path).expanduser().resolve() for path in outputs}) < len(outputs):
        raise click.UsageError(f"Each output needs a file of its own: {', '.join(outputs)}.")
    for path in outputs:
        if path == report:
            fx.report.check_output(path, overwrite=overwrite, inputs=inputs)
        else:
            fx.io.check_output(path, matrix=path == matrix, overwrite=overwrite, inputs=inputs)


def say(message: str) -> None:
    """Tell the user something, on stderr."""
    click.echo(message, err=True)
