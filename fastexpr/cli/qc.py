"""``fastexpr qc``."""

import shlex
import warnings
from typing import Any

import click
from click.core import ParameterSource

import fastexpr as fx
from fastexpr.cli.common import (
    output_option,
    require_distinct,
    resource_options,
    samples_option,
    say,
    scale_option,
)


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
    matrix: str, output: str, samples: str | None, group: str | None, table: str | None, scale: Any
) -> None:
    """Look for failed and mislabelled samples, batch effects and confounding in MATRIX.

    MATRIX is a file or a store, of counts or normalised values. No sample is ever dropped.
    """
    notes = recorded_warnings()
    fx.report.check_output(output, inputs=[matrix, samples])
    if table is not None:
        fx.io.check_output(table, inputs=[matrix, samples])
        require_distinct([output, table])
    result = fx.qc.check(fx.read(matrix, samples=samples, scale=scale), group)
    click.echo(result)
    if table is not None:
        fx.io.write_table(result.samples.rename_axis("sample"), table)
    fx.report.qc(result, output, notes=notes, command=command_line())
    say(f"Wrote {output}{f' and {table}' if table else ''}.")


def recorded_warnings() -> list[str]:
    """A list that collects our warnings, which are still shown, until the command ends."""
    notes, show = [], warnings.showwarning
    click.get_current_context().with_resource(warnings.catch_warnings())

    def record(message: Warning | str, *details: Any, **more: Any) -> None:
        if isinstance(message, fx.FastexprWarning):
            notes.append(str(message))
        show(message, *details, **more)

    warnings.showwarning = record
    return notes


def command_line() -> str:
    """The running command with the options that were given, quoted for a shell."""
    context = click.get_current_context()
    words = ["fastexpr", str(context.info_name)]
    for parameter in context.command.params:
        name = str(parameter.name)
        if context.get_parameter_source(name) is not ParameterSource.COMMANDLINE:
            continue
        given = context.params[name]
        flag = parameter.opts[-1:] if isinstance(parameter, click.Option) else []
        for value in given if parameter.multiple else [given]:
            if isinstance(value, bool):
                words += flag if value else parameter.secondary_opts
            else:
                words += [*flag, *map(str, value if isinstance(value, tuple) else [value])]
    return shlex.join(words)
