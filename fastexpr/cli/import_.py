"""``fastexpr import``."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

import fastexpr as fx
from fastexpr.cli.common import (
    check_outputs,
    output_option,
    resource_options,
    samples_option,
    say,
    scale_option,
)
from fastexpr.errors import listing


@click.command("import")
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@output_option("The store (.zarr), or a .tsv, .csv, .gct, .parquet, .xlsx or .h5ad file.")
@samples_option
@click.option("--genes", metavar="FILE", help="A table of gene annotation.")
@scale_option
@click.option("--rename", nargs=2, multiple=True, metavar="OLD NEW", help="Rename a sample.")
@click.option("--transpose", is_flag=True, help="The file has samples in its rows.")
@click.option("--annotation", multiple=True, metavar="COLUMN", help="A column that is no sample.")
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, if ambiguous.")
@click.option("--sheet", metavar="NAME", help="The sheet of a workbook.")
@click.option("--layer", metavar="NAME", help="The layer of AnnData, or 'raw'.")
@click.option("--platform", metavar="GPL", help="The platform of a GEO series that has several.")
@click.option(
    "--strand",
    type=click.Choice(["unstranded", "forward", "reverse"]),
    help="STAR's column.  [default: as the counts show]",
)
@click.option("--tx2gene", metavar="FILE", help="Transcript and gene ids, to sum to genes.")
@resource_options
def command(
    sources: tuple[str, ...],
    output: str,
    overwrite: bool,
    rename: tuple[tuple[str, str], ...],
    **options: Any,
) -> None:
    """Read a matrix, or a file for each sample, into a store or another format.

    SOURCE is a file, or several, a folder, an archive or a pattern. The matrix is streamed, so it
    may be larger than memory.
    """
    options["rename"] = dict(rename) or None
    if Path(output).suffix.lower() == ".zarr":
        data = fx.read(sources, store=output, overwrite=overwrite, **options)
        _report(data, output)
        return
    inputs = [*sources, options["samples"], options["genes"], options["tx2gene"]]
    check_outputs(overwrite, inputs, matrix=output)
    with TemporaryDirectory(prefix=".fastexpr-", dir=Path(output).expanduser().parent) as scratch:
        data = fx.read(sources, store=Path(scratch, "matrix.zarr"), **options)
        data.write(output, overwrite)
        _report(data, output)


def _report(data: "fx.Dataset", output: str) -> None:
    say(f"Wrote {data.shape[0]:,} genes x {data.shape[1]:,} samples ({data.scale}) to {output}.")
    for kind, table in (("Sample", data.samples), ("Gene", data.genes)):
        if len(table.columns):
            say(f"{kind} columns: {listing(table.columns, 12)}.")
    if "strand" in data.samples:
        say(f"Strand: {listing(data.samples['strand'].unique())}.")
