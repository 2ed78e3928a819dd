"""``fastexpr normalize``."""

import inspect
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
from fastexpr.errors import InputError

_METHODS = (
    *("log-cpm", "cpm", "scaled-counts", "rpkm", "fpkm", "tpm", "uq-pgq2", "vst"),
    *("quantile", "log2", "unlog", "rank-normal", "winsorize"),
)
_SCALINGS = ("total", "upper-quartile", "median", "tmm", "ratio", "positive")


@click.command("normalize")
@click.argument("matrix")
@output_option("The result: .zarr, .tsv, .csv, .gct, .parquet, .xlsx or .h5ad.")
@click.option(
    "--method",
    "methods",
    type=click.Choice([*_METHODS, "none"], case_sensitive=False),
    multiple=True,
    default=["log-cpm"],
    help="Repeat it to apply several in turn.  [default: log-cpm]",
)
@samples_option
@click.option("--genes", metavar="FILE", help="A table of gene annotation, such as lengths.")
@scale_option
@click.option("--collapse", metavar="COLUMN", help="First join the samples that share a value.")
@click.option(
    "--collapse-with",
    type=click.Choice(["sum", "mean"]),
    help="How to join them.  [default: sum for counts, otherwise mean]",
)
@click.option("--filter", "filtering", is_flag=True, help="Drop genes with too few reads.")
@click.option("--design", metavar="FORMULA", help="The groups that --filter allows for.")
@click.option(
    "--scaling",
    type=click.Choice(_SCALINGS, case_sensitive=False),
    help="How depth is measured.  [default: total; ratio for scaled-counts]",
)
@click.option("--lengths", metavar="COLUMN", help="rpkm, fpkm, tpm: gene lengths in bases.")
@click.option("--prior-count", type=float, help="log-cpm: added before the log.  [default: 2]")
@click.option("--offset", type=float, help="log2, unlog: added before the log.  [default: 0]")
@click.option("--lower", type=float, help="winsorize: the lower quantile.  [default: 0.05]")
@click.option("--upper", type=float, help="winsorize: the upper quantile.  [default: 0.95]")
@click.option("--target", metavar="FILE", help="quantile: use a saved target.")
@click.option("--save-target", metavar="FILE", help="quantile: save the target for later samples.")
@click.option("--save-factors", metavar="FILE", help="Save the table of --scaling factors.")
@click.option("--top", type=click.IntRange(1), metavar="N", help="Keep the N most variable genes.")
@resource_options
def command(
    matrix: str,
    output: str,
    methods: tuple[str, ...],
    samples: str | None,
    genes: str | None,
    scale: Any,
    collapse: str | None,
    collapse_with: Any,
    filtering: bool,
    design: str | None,
    save_target: str | None,
    save_factors: str | None,
    top: int | None,
    overwrite: bool,
    **options: Any,
) -> None:
    """Normalise MATRIX, a file or a store.

    The steps run in the order --collapse, --filter, each --method, --top.
    """
    methods = tuple(method for method in methods if method != "none")
    options = {name: value for name, value in options.items() if value is not None}
    _check_usage(methods, options, save_target, save_factors, design, filtering)
    if collapse_with and not collapse:
        raise click.UsageError("--collapse-with only applies to --collapse.")
    inputs = [matrix, samples, genes, options.get("target")]
    check_outputs(overwrite, inputs, tables=[save_target, save_factors], matrix=output)
    if "scaling" in options:
        options["scaling"] = options["scaling"].replace("-", "_")
    if "target" in options:
        options["target"] = _read_target(options["target"])

    data = fx.read(matrix, samples=samples, genes=genes, scale=scale)
    if collapse:
        data = fx.normalize.collapse_replicates(data, collapse, collapse_with)
    if filtering:
        before, data = data.shape[0], fx.normalize.filter_by_expression(data, design)
        say(f"{data.shape[0]:,} of {before:,} genes have enough reads.")
    tables = {}
    if save_factors:
        tables[save_factors] = fx.normalize.scaling_factors(data, options["scaling"])
    direct = bool(methods) and not top and output.lower().rstrip("/").endswith(".zarr")
    for step, method in enumerate(methods, start=1):
        if method == "rank-normal" and fx.normalize.follows_depth(data):
            data = as_log_cpm(data, method)
        if method == "quantile" and save_target:
            options["target"] = fx.normalize.quantile_target(data)
            tables[save_target] = options["target"].to_frame().rename_axis("position")
        chosen = {name: options[name] for name in _options_of(method) & options.keys()}
        store = output if direct and step == len(methods) else None
        data = _function(method)(data, **chosen, store=store, overwrite=overwrite)
    if top:
        data = _most_variable(data, top)
    if not direct:
        data.write(output, overwrite)
    for path, table in tables.items():
        fx.io.write_table(table, path, overwrite=overwrite)
    steps = ", ".join(methods) or "not transformed"
    say(f"Wrote {data.shape[0]:,} genes x {data.shape[1]:,} samples ({steps}) to {output}.")


def as_log_cpm(data: "fx.Dataset", purpose: str) -> "fx.Dataset":
    """Normalise counts for a step that cannot take them, and say so."""
    guess = "" if data.scale == "counts" else " If they are not counts, pass --scale linear."
    say(f"{purpose} needs log values: using TMM-scaled log2 CPM of these counts.{guess}")
    return fx.normalize.log_cpm(data, "tmm")


def _function(method: str) -> Any:
    return getattr(fx.de if method == "vst" else fx.normalize, method.replace("-", "_"))


def _options_of(method: str) -> set[str]:
    # The offset of rank_normal is another thing than that of the logarithms.
    if method == "rank-normal":
        return set()
    return set(inspect.signature(_function(method)).parameters)


def _check_usage(
    methods: tuple[str, ...],
    options: dict[str, Any],
    save_target: str | None,
    save_factors: str | None,
    design: str | None,
    filtering: bool,
) -> None:
    used = set().union(*map(_options_of, methods), ["scaling"] if save_factors else [])
    for name in options.keys() - used:
        flag = name.replace("_", "-")
        raise click.UsageError(f"--{flag} does not apply to {', '.join(methods) or 'none'}.")
    if save_target and (methods.count("quantile") != 1 or "target" in options):
        raise click.UsageError("--save-target needs one --method quantile, and no --target.")
    if save_factors and "scaling" not in options:
        raise click.UsageError("--save-factors needs --scaling, such as --scaling tmm.")
    if design and not filtering:
        raise click.UsageError("--design only applies to --filter.")


def _read_target(path: str) -> Any:
    table = fx.io.read_samples(path).drop(columns="position", errors="ignore")
    if table.shape[1] != 1:
        raise InputError(f"{path} is not a target: one column of numbers, as --save-target writes.")
    return table


def _most_variable(data: "fx.Dataset", top: int) -> "fx.Dataset":
    if not fx.normalize.follows_depth(data):
        return fx.normalize.filter_by_variance(data, top)
    numbered = fx.Dataset(data, genes=data.genes.assign(row=range(data.shape[0])))
    kept = fx.normalize.filter_by_variance(as_log_cpm(numbered, "--top"), top)
    return data.select(genes=kept.genes["row"].to_numpy())
