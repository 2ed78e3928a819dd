"""``fastexpr deconvolve``."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

import fastexpr as fx
from fastexpr.cli.common import (
    SCALE_CHOICE,
    check_outputs,
    given_options,
    output_option,
    resource_options,
    say,
    scale_option,
)

if TYPE_CHECKING:
    import pandas as pd


@click.command("deconvolve")
@click.argument("matrix")
@output_option("The fractions, a row per sample: .tsv, .csv, .parquet or .xlsx.")
@click.option("--signature", metavar="FILE", help="Marker genes x cell types.")
@click.option("--reference", metavar="FILE", help="Pure samples or single cells to make one from.")
@click.option("--reference-samples", metavar="FILE", help="Their table, unless the file holds it.")
@click.option("--labels", metavar="COLUMN", help="The column of that table with the cell types.")
@click.option("--layer", metavar="NAME", help="The layer of an AnnData reference, or 'raw'.")
@click.option("--log1p", is_flag=True, help="The reference holds ln(1 + x), as from scanpy.")
@click.option(
    "--method",
    type=click.Choice(["svr", "nnls", "qp", "ols"], case_sensitive=False),
    default="svr",
    show_default=True,
)
@scale_option
@click.option(
    "--signature-scale", type=SCALE_CHOICE, help="The same for the signature or reference."
)
@click.option("--unlog", is_flag=True, help="Undo log2 in whichever inputs are on that scale.")
@click.option("--other", is_flag=True, default=None, help="qp: allow a share of other cells.")
@click.option(
    "--check-units/--no-check-units",
    default=None,
    help="qp: refuse data that are not in the signature's units.  [default: check-units]",
)
@click.option("--permutations", type=int, help="svr: random mixtures for p-values.  [default: 0]")
@click.option("--seed", type=int, help="svr: the seed of those mixtures.  [default: 0]")
@click.option(
    "--quantile-normalize", is_flag=True, default=None, help="svr: normalise the mixtures first."
)
@click.option("--min-overlap", type=float, help="Share of signature genes needed.  [default: 0.5]")
@click.option("--mrna-content", metavar="FILE", help="Two columns: cell type, RNA per cell.")
@click.option("--classes", metavar="FILE", help="Two columns: cell type, the class to add it to.")
@click.option("--per-sample", metavar="FILE", help="Also write each sample's fit and status.")
@click.option("--save-signature", metavar="FILE", help="Also write the signature that was used.")
@resource_options
def command(
    matrix: str,
    output: str,
    overwrite: bool,
    signature: str | None,
    reference: str | None,
    reference_samples: str | None,
    labels: str | None,
    layer: str | None,
    log1p: bool,
    method: str,
    scale: Any,
    signature_scale: Any,
    unlog: bool,
    mrna_content: str | None,
    classes: str | None,
    per_sample: str | None,
    save_signature: str | None,
    **options: Any,
) -> None:
    """Estimate the fractions of cell types in each sample of MATRIX, a file or a store.

    Give either --signature, or --reference with --labels.
    """
    source = signature or reference
    if not source or (signature and reference) or bool(reference) != bool(labels):
        raise click.UsageError("Give either --signature, or --reference with --labels.")
    if signature and (reference_samples or layer or log1p):
        raise click.UsageError("--reference-samples, --layer and --log1p need --reference.")
    solve = getattr(fx.deconvolution, method)
    options = given_options(options, solve)
    inputs = [matrix, signature, reference, reference_samples, mrna_content, classes]
    check_outputs(overwrite, inputs, tables=[output, per_sample, save_signature])
    pure = fx.read(source, samples=reference_samples, layer=layer, scale=signature_scale)
    pure = _linear(pure, source, unlog and not log1p)
    with _in_own_terms():
        names = fx.design.factor(pure.samples, labels, allow_missing=True) if labels else None
    known = {*map(str, pure.samples.index if names is None else names.categories), "other"}
    merged = _per_type(classes, known) if classes else None
    if mrna_content:
        known |= set() if merged is None else set(merged)
        options["mrna_content"] = _per_type(mrna_content, known, numbers=True)
    data = _linear(fx.read(matrix, scale=scale), matrix, unlog)
    with _in_own_terms():
        if labels:
            made = fx.deconvolution.signature(
                pure, labels, classes=merged, genes=data.genes.index, log1p=log1p
            )
            pure = fx.Dataset(made, scale="linear")
            if method == "qp" and made.attrs["per_million"] and data.scale == "counts":
                say(f"Using counts per million of {matrix}, as the signature does.")
                data = fx.normalize.cpm(data)
        result = solve(data, pure, **options)
    fractions = result.collapse(merged) if signature and merged is not None else result.fractions
    fx.io.write_table(fractions.rename_axis("sample"), output, overwrite=overwrite)
    if per_sample:
        fx.io.write_table(result.samples.rename_axis("sample"), per_sample, overwrite=overwrite)
    if save_signature:
        fx.io.write_table(result.signature.rename_axis("gene"), save_signature, overwrite=overwrite)
    fitted = f"{(result.samples['status'] == 'ok').sum():,} of {len(fractions):,} samples"
    used = f"{fractions.shape[1]:,} cell types from {len(result.signature):,} genes"
    say(f"{method}: {used} in {fitted}. Wrote {output}.")


def _linear(data: "fx.Dataset", path: str, unlog: bool) -> "fx.Dataset":
    if not unlog or data.scale != "log2":
        return data
    say(f"Using 2 to the power of the values in {path}.")
    return fx.normalize.unlog(data)


@contextmanager
def _in_own_terms() -> Iterator[None]:
    """Reword the ways out that name Python functions, or that mean the signature's options."""
    try:
        yield
    except fx.InputError as error:
        message = str(error).replace("Use fx.normalize.unlog(data) first.", "Pass --unlog.")
        if message.startswith(("The signature", "A signature")):
            message = message.replace("scale=", "signature_scale=")
        raise fx.InputError(message.replace("samples=", "reference_samples=")) from error


def _per_type(path: str, known: set[str], numbers: bool = False) -> "pd.Series":
    """Two columns, whose first row is a header unless it has a known cell type."""
    import pandas as pd

    from fastexpr.io.reading import read_table
    from fastexpr.io.sources import existing
    from fastexpr.io.tables import as_text, with_users_types

    table, is_text = read_table(existing(path), None)
    semicolons = table.attrs.get("semicolons", False)
    table = table.drop(columns="") if table.shape[1] == 3 and "" in table else table
    table = table.reset_index() if table.shape[1] == 1 and not is_text else table
    if table.shape[1] != 2:
        raise fx.InputError(f"{path} must have two columns: the cell types and their values.")
    first, second = (len(known & {name, *column}) for name, column in table.items())
    table = table.iloc[:, ::-1] if second > first else table
    rows = [list(table.columns)] * (table.columns[0] in known) + table.to_numpy(object).tolist()
    table = pd.DataFrame(rows, columns=["id", "value"], dtype=object)
    if is_text and numbers:
        table = with_users_types(table, path, semicolons, None)
    elif is_text:
        table["value"] = as_text(table["value"].tolist())
    return table.set_index("id")["value"]
