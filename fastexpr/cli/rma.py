"""``fastexpr rma``."""

from pathlib import Path

import click

import fastexpr as fx
from fastexpr.cli.common import check_outputs, output_option, resource_options, say


@click.command("rma")
@click.argument("cel_files", metavar="CEL...", nargs=-1, required=True)
@click.option(
    "--layout",
    "layout_files",
    metavar="FILE",
    multiple=True,
    required=True,
    help="A CDF, a PGF or a probe table. Repeat it for a PGF's CLF and MPS.",
)
@output_option("The store (.zarr), or a .tsv, .csv, .gct, .parquet, .xlsx or .h5ad file.")
@click.option("--samples", metavar="FILE", help="The sample table, which names the CEL files.")
@click.option(
    "--original",
    metavar="FILE",
    help="The maker's layout, to check a custom one and count the probes that it drops.",
)
@click.option("--quality", metavar="FILE", help="Also write a table of each array's diagnostics.")
@resource_options
def command(
    cel_files: tuple[str, ...],
    layout_files: tuple[str, ...],
    output: str,
    samples: str | None,
    original: str | None,
    quality: str | None,
    overwrite: bool,
) -> None:
    """Turn Affymetrix CEL files into log2 expression values by RMA.

    CEL is a file, or several, a folder, an archive such as GEO's _RAW.tar, or a pattern.
    """
    files = [name for name in cel_files if not Path(name).is_dir()]
    inputs = [*files, *layout_files, samples, original]
    check_outputs(overwrite, inputs, tables=[quality], matrix=output)
    layout = fx.microarray.read_layout(layout_files, original=original)
    say(f"The layout has {len(layout.pm):,} probes in {len(layout.probesets):,} sets.")
    if layout.dropped is not None:
        say(f"It drops {layout.dropped:,} probes of {original}.")
    data = fx.microarray.rma(cel_files, layout, samples=samples)
    data.write(output, overwrite)
    say(f"Wrote {data.shape[0]:,} probe sets x {data.shape[1]:,} arrays (log2) to {output}.")
    if quality is not None:
        table = fx.microarray.affy_quality(cel_files, layout, samples=samples).arrays
        fx.io.write_table(table, quality, overwrite=overwrite)
        say(f"Wrote the diagnostics to {quality}.")
