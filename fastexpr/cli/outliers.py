"""``fastexpr outliers``."""

from collections.abc import Callable
from typing import Any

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
from fastexpr.cli.normalize import as_log_cpm


@click.command("outliers")
@click.argument("matrix")
@output_option("The hits: .tsv, .csv, .parquet or .xlsx.")
@click.option(
    "--method",
    type=click.Choice(["mad", "boxplot", "grubbs", "gesd", "outrider"], case_sensitive=False),
    default="mad",
    show_default=True,
)
@samples_option
@scale_option
@click.option("--within", metavar="COLUMN", help="Scan each class of samples alone.")
@click.option("--threshold", type=float, help="mad, boxplot: the cutoff.  [default: 3 and 1.5]")
@click.option(
    "--alpha",
    type=float,
    help="grubbs, gesd: the level per gene. outrider: the FDR per sample.  [default: 0.05]",
)
@click.option("--max-outliers", type=int, help="gesd: the most per gene.  [default: up to 10]")
@click.option("--dimension", type=int, help="outrider: latent factors.  [default: from the data]")
@click.option(
    "--min-count", type=float, help="outrider: reads that half of the samples need.  [default: 5]"
)
@click.option(
    "--round-counts", is_flag=True, default=None, help="outrider: round fractional counts."
)
@click.option("--save-model", metavar="FILE", help="outrider: also write the model, as .npz.")
@click.option(
    "--model", metavar="FILE", help="outrider: score with this saved model, and fit none."
)
@click.option("--per-gene", metavar="FILE", help="Also write each gene's counts and status.")
@click.option("--per-sample", metavar="FILE", help="Also write each sample's counts.")
@resource_options
def command(
    matrix: str,
    output: str,
    overwrite: bool,
    method: str,
    samples: str | None,
    scale: Any,
    per_gene: str | None,
    per_sample: str | None,
    save_model: str | None,
    model: str | None,
    **options: Any,
) -> None:
    """Find the values in MATRIX, a file or a store, that stand apart from the rest of their gene.

    outrider takes counts, and allows for hidden confounders. For the other methods, counts and
    other unlogged values are put on the log2 scale first.
    """
    rule = _rule(method, model, save_model, options)
    options = given_options(options, rule)
    check_outputs(overwrite, [matrix, samples], tables=[output, per_gene, per_sample])
    if save_model:
        fx.outliers.OutriderModel.check_output(save_model, overwrite)
    data = fx.read(matrix, samples=samples, scale=scale)
    if "within" in options:
        fx.design.factor(data.samples, options["within"])  # A typing error must not wait.
    if method == "outrider":
        result = rule(data, **options)
        n_genes = result.model.modelled.sum()
        say(f"Modelled {n_genes:,} genes with {result.dimension} latent factors.")
        fx.io.write_parts([result.hits], output, result.hits.shape, overwrite=overwrite)
    else:
        result = rule(_logged(data), **options)
        shape = int(result.genes["outliers"].sum()), 4
        fx.io.write_parts(result.iter_hits(), output, shape, overwrite=overwrite)
    for extra, table in ((per_gene, result.genes), (per_sample, result.samples)):
        if extra:
            fx.io.write_table(table, extra, overwrite=overwrite)
    if save_model:
        result.model.write(save_model, overwrite=overwrite)
    counts = result.genes["outliers"]
    found = f"{counts.sum():,} outliers in {(counts > 0).sum():,} of {len(counts):,} genes"
    say(f"{method}: {found}. Wrote {output}.")


def _rule(
    method: str, model: str | None, save_model: str | None, options: dict[str, Any]
) -> Callable[..., Any]:
    if (model or save_model) and method != "outrider":
        raise click.UsageError("--model and --save-model need --method outrider.")
    rule = getattr(fx.outliers, method)
    if not model:
        return rule
    if save_model or given_options(options, rule).keys() & {"dimension", "min_count"}:
        raise click.UsageError(
            "--model fits nothing, so --dimension, --min-count and --save-model do not apply."
        )
    return fx.outliers.OutriderModel.read(model).score


def _logged(data: "fx.Dataset") -> "fx.Dataset":
    if fx.normalize.follows_depth(data):
        data = as_log_cpm(data, "The scan")
    elif data.scale == "linear":
        say("The scan needs log values: using log2(value + 1) of these.")
        try:
            data = fx.normalize.log2(data, offset=1)
        except fx.InputError as error:
            raise fx.InputError(
                f"{error} To do so, run 'fastexpr normalize --method log2 --offset N' first. "
                "To scan the values as they are, pass --scale unknown."
            ) from error
    return data
