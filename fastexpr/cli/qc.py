"""``fastexpr qc``."""

import shlex
import warnings
from pathlib import PurePath
from typing import Any

import click
from click.core import ParameterSource

import fastexpr as fx
from fastexpr.cli.common import (
    check_outputs,
    output_option,
    resource_options,
    samples_option,
    say,
    scale_option,
)

# A report is passed around, so it names no folder or server. None of these changes a result.
_RESOURCES = ("threads", "memory", "progress", "scheduler", "scratch", "verbose")
_FILES = ("matrix", "samples", "offsets", "output", "table", "report")


@click.command("qc")
@click.argument("matrix")
@output_option("The report: one .html page that opens offline.")
@samples_option
@click.option(
    "--group", metavar="COLUMN", help="Judge samples within these groups, and check the labels."
)
@click.option(
    "--table", metavar="FILE", help="Also write the per-sample table: .tsv, .csv, .parquet, .xlsx."
)
@scale_option
@resource_options
def command(
    matrix: str,
    output: str,
    overwrite: bool,
    samples: str | None,
    group: str | None,
    table: str | None,
    scale: Any,
) -> None:
    """Look for failed and mislabelled samples, batch effects and confounding in MATRIX.

    MATRIX is a file or a store, of counts or normalised values. No sample is ever dropped.
    """
    notes = recorded_warnings()
    check_outputs(overwrite, [matrix, samples], tables=[table], report=output)
    result = fx.qc.check(fx.read(matrix, samples=samples, scale=scale), group)
    click.echo(result)
    if table is not None:
        fx.io.write_table(result.samples.rename_axis("sample"), table, overwrite=overwrite)
    fx.report.qc(result, output, notes=notes, command=command_line(), overwrite=overwrite)
    say(f"Wrote {output}{f' and {table}' if table else ''}.")


def recorded_warnings() -> list[str]:
    """A list that collects our warnings, which are still shown, until the command ends."""
    notes, show = [], warnings.showwarning
    context = click.get_current_context()
    context.with_resource(warnings.catch_warnings())
    paths = [context.params[name] for name in _FILES if context.params.get(name)]

    def record(message: Warning | str, *details: Any, **more: Any) -> None:
        if isinstance(message, fx.FastexprWarning):
            note = str(message)
            for path in sorted(paths, key=len, reverse=True):
                for spelling in (path, str(PurePath(path))):
                    note = note.replace(spelling, _file_name(path))
            notes.append(note)
        show(message, *details, **more)

    warnings.showwarning = record
    return notes


def command_line() -> str:
    """The running command with the options that were given, and files by their names alone."""
    context = click.get_current_context()
    words = ["fastexpr", str(context.info_name)]
    for parameter in context.command.params:
        name = str(parameter.name)
        typed = context.get_parameter_source(name) is ParameterSource.COMMANDLINE
        if not typed or name in _RESOURCES:
            continue
        given = _file_name(context.params[name]) if name in _FILES else context.params[name]
        flag = parameter.opts[-1:] if isinstance(parameter, click.Option) else []
        for value in given if parameter.multiple else [given]:
            if isinstance(value, bool):
                words += flag if value else parameter.secondary_opts
            else:
                words += [*flag, *map(str, value if isinstance(value, tuple) else [value])]
    return shlex.join(words)


def _file_name(path: str) -> str:
    return PurePath(path).name or path
