"""``fastexpr de``."""

from typing import TYPE_CHECKING, Any

import click

import fastexpr as fx
from fastexpr.cli.common import (
    check_outputs,
    given_options,
    output_option,
    resource_options,
    samples_option,
    say,
    scale_option,
)
from fastexpr.cli.qc import command_line, recorded_warnings
from fastexpr.errors import warn

if TYPE_CHECKING:
    import pandas as pd

_FDR = 0.05


@click.command("de")
@click.argument("matrix")
@samples_option
@click.option("--design", metavar="FORMULA", required=True, help="Such as '~ batch + group'.")
@click.option(
    "--contrast", nargs=3, metavar="COLUMN A B", help="Compare level A (numerator) with level B."
)
@click.option("--term", help="Test a whole factor, an interaction or a slope.")
@click.option(
    "--at",
    multiple=True,
    metavar="COLUMN=VALUE",
    help="Where to hold a column that interacts with the tested one; or just 'average'.",
)
@click.option(
    "--method",
    type=click.Choice(["voom", "deseq2", "edger", "limma"], case_sensitive=False),
    help="[default: voom, or limma for log2 values]",
)
@output_option("The table: .tsv, .csv, .parquet or .xlsx.")
@click.option("--report", metavar="FILE", help="Also write an HTML page with findings and plots.")
@scale_option
@click.option(
    "--filter/--no-filter", default=None, help="voom, edger: drop weakly expressed genes."
)
@click.option("--trend/--no-trend", default=None, help="limma: let the prior follow the mean.")
@click.option(
    "--robust", is_flag=True, default=None, help="voom, edger, limma: resist extreme variances."
)
@click.option(
    "--test", type=click.Choice(["ql", "lrt", "exact"]), help="edger: the test.  [default: ql]"
)
@click.option("--dispersion", help="edger: common, trended, tagwise, poisson or a number.")
@click.option("--offsets", metavar="MATRIX", help="Count methods: a natural-log offset per count.")
@click.option(
    "--variance",
    type=click.Choice(["auto", "pooled"]),
    help="voom, limma: 'pooled' takes the variance from all levels, as R does.",
)
@click.option(
    "--block", metavar="COLUMN", help="voom, limma: correlated samples, such as a donor's."
)
@click.option("--sample-weights", is_flag=True, default=None, help="voom, limma: weigh by quality.")
@click.option("--threshold", type=click.FloatRange(0), help="Test for a larger |log2fc| than this.")
@click.option("--shrink", is_flag=True, help="Add shrunken fold changes.")
@click.option("--intervals", is_flag=True, help="Add 95% confidence intervals.")
@click.option("--round-counts", is_flag=True, default=None, help="deseq2: round fractional counts.")
@click.option("--drop-missing", is_flag=True, help="Leave out samples with a missing covariate.")
@resource_options
def command(
    matrix: str,
    samples: str | None,
    design: str,
    contrast: tuple[str, str, str] | None,
    term: str | None,
    at: tuple[str, ...],
    method: str | None,
    output: str,
    overwrite: bool,
    report: str | None,
    scale: Any,
    drop_missing: bool,
    threshold: float | None,
    shrink: bool,
    intervals: bool,
    **options: Any,
) -> None:
    """Test every gene of MATRIX, a file or a store, for differential expression."""
    what, where = contrast or term, _parse_at(at)
    if not what or (contrast and term):
        raise click.UsageError("Give either --contrast COLUMN A B or --term TERM.")
    inputs, notes = [matrix, samples, options["offsets"]], recorded_warnings()
    check_outputs(overwrite, inputs, tables=[output], report=report)
    data = fx.read(matrix, samples=samples, scale=scale)
    data, checked = fx.design.prepare(data, design, drop_missing=drop_missing, shared_weights=True)
    # A typing error must not wait for the fit.
    n_effects = len(fx.design.make_contrast(checked, what, where).matrix)
    if n_effects > 1 and (threshold is not None or shrink or intervals):
        raise click.UsageError("--threshold, --shrink and --intervals need a single fold change.")
    method = method or ("limma" if data.scale == "log2" else "voom")
    if method != "limma" and options["trend"] is not None:  # Their trends are of something else.
        raise click.UsageError(f"--trend does not apply to {method}.")
    options = given_options(options, getattr(fx.de, method))
    if "offsets" in options:
        options["offsets"] = fx.read(options["offsets"], scale="unknown")
    if "dispersion" in options and not options["dispersion"].isalpha():
        options["dispersion"] = click.FLOAT(options["dispersion"])
    if method == "limma" and data.scale in ("counts", "linear"):
        fit, table = _limma_on_unlogged(data, design, what, where, options)
    else:
        fit = getattr(fx.de, method)(data, design, **options)
        table = fit.test(what, at=where)
    table = table if threshold is None else fx.de.treat(table, threshold)
    table = fx.de.confidence_intervals(table) if intervals else table
    table = fx.de.shrink(table) if shrink else table
    fx.io.write_table(
        table.assign(comparison=table.attrs["comparison"]), output, overwrite=overwrite
    )
    _summarise(table, output)
    if report is not None:
        qc = _check_samples(data, contrast[0] if contrast else term, table)
        fx.report.de(
            table,
            report,
            fit=fit,
            qc=qc,
            genes=data.genes,
            notes=notes,
            command=command_line(),
            overwrite=overwrite,
        )
        say(f"Wrote {report}.")


def _parse_at(at: tuple[str, ...]) -> Any:
    if at == ("average",):
        return "average"
    if not all("=" in pair for pair in at):
        raise click.UsageError("--at takes COLUMN=VALUE, or 'average' on its own.")
    return dict(pair.split("=", 1) for pair in at) or None


def _limma_on_unlogged(
    data: "fx.Dataset", design: str, what: Any, at: Any, options: dict[str, Any]
) -> tuple[Any, "pd.DataFrame"]:
    if not fx.normalize.follows_depth(data):
        say("limma needs log values: using log2(value + 1) of these.")
        fit = fx.de.limma(fx.normalize.log2(data, offset=1), design, **options)
        table = fit.test(what, at=at)
        table.attrs["values"] = "log2(value + 1)"
        return fit, table
    options = {"trend": True} | options
    say("limma needs log values: using TMM-scaled log2 CPM of the genes with enough reads.")
    numbered = fx.Dataset(data, genes=data.genes.assign(row=range(data.shape[0])))
    logged = fx.normalize.log_cpm(fx.normalize.filter_by_expression(numbered, design), "tmm")
    fit = fx.de.limma(logged, design, **options)
    tested = fit.test(what, at=at).astype({"status": str})
    tested.attrs |= {"values": "TMM-scaled log2 CPM", "trend": options["trend"]}
    table = tested.set_axis(logged.genes["row"]).reindex(range(data.shape[0]))
    return fit, table.fillna({"status": "low_expression"}).set_axis(data.genes.index)


def _check_samples(
    data: "fx.Dataset", tested: str | None, table: "pd.DataFrame"
) -> "fx.qc.QC | None":
    """Quality control by the tested factor. The results stand even where it cannot be done."""
    is_factor = table.attrs["columns"].get(tested, "").startswith("factor")
    try:
        return fx.qc.check(data, tested if is_factor else None)
    except fx.InputError as error:
        warn(f"The report has no checks of the samples. {error}")
        return None


def _summarise(table: "pd.DataFrame", output: str) -> None:
    record = table.attrs
    say(f"{record['method']}, {record['design']}: {record['test']} test of {record['comparison']}")
    for name, reading in record["columns"].items():
        say(f"  {name}: {reading}")
    tested, called = table["p_value"].count(), (table["p_adj"] < _FDR).sum()
    say(f"{called:,} of {tested:,} tested genes have p_adj < {_FDR}. Wrote {output}.")
