"""``fastexpr enrich``."""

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

_FDR = 0.05


@click.command("enrich")
@click.argument("genes")
@click.option("--sets", metavar="FILE", help="A .gmt file, or a table of sets and their genes.")
@click.option("--obo", metavar="FILE", help="In place of --sets: the Gene Ontology's terms.")
@click.option("--gaf", metavar="FILE", help="With --obo: the annotations.")
@click.option("--namespace", help="With --obo: BP, MF or CC.  [default: all]")
@click.option(
    "--gaf-ids", type=click.Choice(["symbol", "id"]), help="With --obo.  [default: symbol]"
)
@click.option("--exclude-evidence", multiple=True, metavar="CODE", help="With --obo: such as IEA.")
@click.option(
    "--method",
    type=click.Choice(["gsea", "ora", "camera"], case_sensitive=False),
    help="[default: gsea, or ora with --universe]",
)
@output_option("The table: .tsv, .csv, .parquet or .xlsx.")
@click.option("--mapping", metavar="COLUMN|FILE", help="Translates the genes' ids into the sets'.")
@click.option("--min-size", type=int, help="Test only sets with at least this many genes.")
@click.option("--max-size", type=int, help="Test only sets with at most this many genes.")
@click.option(
    "--alternative",
    type=click.Choice(["two-sided", "greater", "less"]),
    help="gsea, ora: which side counts.",
)
@click.option("--universe", metavar="FILE", help="ora of a list: all genes that could be in it.")
@click.option("--fdr", type=float, help="ora: select genes below this p_adj.  [default: 0.05]")
@click.option("--log2fc", type=float, help="ora: and with at least this effect.")
@click.option(
    "--direction",
    type=click.Choice(["any", "up", "down", "separate"]),
    help="ora: which genes.  [default: any]",
)
@click.option("--by", metavar="COLUMN", help="gsea: rank by this column.  [default: stat]")
@click.option("--weight", type=float, help="gsea: the power of the scores.  [default: 1]")
@click.option("--permutations", type=int, help="gsea.  [default: 1000]")
@click.option("--eps", type=float, help="gsea: the smallest p-value.  [default: 1e-50]")
@click.option("--seed", type=int, help="gsea.  [default: 0]")
@click.option(
    "--contrast",
    nargs=3,
    metavar="COLUMN A B",
    help="gsea: GENES is a matrix; compare level A with B, and shuffle the labels.",
)
@samples_option
@scale_option
@click.option("--metric", type=click.Choice(["signal_to_noise", "t"]), help="With --contrast.")
@click.option("--pairs", metavar="COLUMN", help="With --contrast: what pairs the samples.")
@click.option("--correlation", type=float, help="camera: between a set's genes.  [default: 0.01]")
@click.option("--ranks", is_flag=True, default=None, help="camera: compare ranks, not means.")
@resource_options
def command(
    genes: str,
    sets: str | None,
    obo: str | None,
    gaf: str | None,
    namespace: str | None,
    gaf_ids: Any,
    exclude_evidence: tuple[str, ...],
    method: str | None,
    output: str,
    overwrite: bool,
    contrast: tuple[str, str, str] | None,
    samples: str | None,
    scale: Any,
    **options: Any,
) -> None:
    """Find the gene sets that stand out in GENES.

    GENES is a table from 'fastexpr de', a .rnk file, a list of genes with --universe, or a matrix
    with --contrast.
    """
    about_go = obo or gaf or namespace or gaf_ids or exclude_evidence
    if (sets and about_go) or not (sets or (obo and gaf)):
        raise click.UsageError("Give either --sets FILE, or --obo FILE and --gaf FILE.")
    method = method or ("ora" if options["universe"] else "gsea")
    if (contrast and method != "gsea") or ((samples or scale) and not contrast):
        raise click.UsageError("A matrix needs --contrast COLUMN A B, and the method gsea.")
    inputs = [genes, sets, obo, gaf, samples, options["mapping"], options["universe"]]
    check_outputs(overwrite, inputs, tables=[output])
    test = getattr(fx.enrich, method)
    options = given_options(options, test)
    collection: Any = sets
    if obo and gaf:
        collection = fx.enrich.go_sets(
            obo, gaf, namespace, ids=gaf_ids or "symbol", exclude_evidence=exclude_evidence
        )
    if contrast:
        data = _logged(fx.read(genes, samples=samples, scale=scale), contrast[0])
        table = test(data, collection, contrast, **options)
    else:
        table = test(genes, collection, **options)
    fx.io.write_table(table, output, overwrite=overwrite)
    if "universe" in (record := table.attrs):
        say(f"{record['selected']:,} of {record['universe']:,} genes are selected.")
    called = (table["p_adj"] < _FDR).sum()
    say(f"{record['method']}: {called:,} of {len(table):,} tests have p_adj < {_FDR}.")
    say(f"Wrote {output}.")


def _logged(data: "fx.Dataset", column: str) -> "fx.Dataset":
    if data.scale not in ("counts", "linear"):
        return data
    if not fx.normalize.follows_depth(data):
        say("GSEA needs log values: using log2(value + 1) of these.")
        return fx.normalize.log2(data, offset=1)
    say("GSEA needs log values: using TMM-scaled log2 CPM of the genes with enough reads.")
    return fx.normalize.log_cpm(fx.normalize.filter_by_expression(data, f"~ C(`{column}`)"), "tmm")
