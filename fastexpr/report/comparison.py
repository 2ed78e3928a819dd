"""The report on a test of differential expression."""

from collections.abc import Collection, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import fastexpr as fx
from fastexpr.errors import InputError, listing
from fastexpr.files import PathLike
from fastexpr.labels import align_table, folded
from fastexpr.limits import require_between
from fastexpr.report.page import Figure, Table, check_output, write_page
from fastexpr.report.quality import METHOD, components_figure, samples_table

_NAME_COLUMNS = ("symbol", "genesymbol", "genename", "externalgenename", "name", "description")
_HEATMAP_GENES = 30
_METHODS = {
    "voom": "Counts were modelled as log2 CPM with precision weights (voom; Law et al. 2014), and "
    "the variances were moderated by empirical Bayes (Smyth 2004).",
    "limma": "A linear model was fitted to each gene's log2 values, and the variances were "
    "moderated by empirical Bayes (limma; Smyth 2004).",
    "deseq2": "A negative binomial model was fitted to each gene's counts, with dispersions shrunk "
    "towards a trend (DESeq2; Love, Huber and Anders 2014).",
    "edger": "A negative binomial model was fitted to each gene's counts (edgeR; Robinson, "
    "McCarthy and Smyth 2010).",
}


def de(
    table: pd.DataFrame,
    path: PathLike,
    *,
    fit: Any = None,
    qc: "fx.qc.QC | None" = None,
    genes: pd.DataFrame | None = None,
    alpha: float = 0.05,
    title: str = "Differential expression",
    notes: Collection[str] = (),
    command: str | None = None,
    overwrite: bool = True,
) -> None:
    """Write the table of a test as one HTML page that opens offline.

    Parameters
    ----------
    table
        From ``fit.test`` or ``fx.stats``.
    fit
        The fit behind it, to show its mean-variance or dispersion trend.
    qc
        From ``fx.qc.check``, to add the findings about the samples and a heat map of the top genes.
    genes
        A gene table. A column such as ``symbol`` or ``gene_name`` then names the genes.
    alpha
        The adjusted p-value below which a gene counts as a discovery.
    notes, command
        As for ``fx.report.qc``.

    Examples
    --------
    >>> fit = fx.de.voom(fx.simulate.counts(500, 6), "~ group")
    >>> de(fit.test(("group", "treated", "control")), "de.html", fit=fit)
    """
    if not isinstance(table, pd.DataFrame) or not {"p_value", "p_adj"} <= set(table):
        raise InputError("fx.report.de takes the table of a test, with p_value and p_adj.")
    require_between("alpha", alpha, 0, 1)
    check_output(path, overwrite=overwrite)
    record = table.attrs
    table = _named(table, genes)
    table = table.iloc[np.argsort(table["p_value"].to_numpy(), kind="stable")]
    rows = table.reset_index(names="gene", allow_duplicates=True)
    caption = f"By p-value, highlighted where p_adj < {alpha:g}. Click a heading to sort."
    simple = {str(name): value for name, value in record.items() if np.isscalar(value)}
    columns = {f"column {name}": how for name, how in record.get("columns", {}).items()}
    write_page(
        path,
        title=title,
        subtitle="; ".join(
            str(record[k]) for k in ("comparison", "method", "design") if k in record
        ),
        findings={
            "Findings": list(_findings(table, record, alpha)),
            "The samples": [] if qc is None else qc.findings,
            "Notes": notes,
        },
        figures=_figures(table, fit, qc, alpha),
        tables=[Table("Genes", caption, rows, rows["p_adj"] < alpha)]
        + ([] if qc is None else [samples_table(qc)]),
        method=[text for name, text in _METHODS.items() if name == record.get("method")]
        + ([] if qc is None else [f"The samples were checked on {qc.normalisation}.", *METHOD]),
        settings={"command": command, **simple, **columns},
    )


def _named(table: pd.DataFrame, genes: pd.DataFrame | None) -> pd.DataFrame:
    """The table, with the genes' names in front as ``name`` if they have any."""
    if genes is None or "name" in table:
        return table
    headings = {folded(str(name)): name for name in genes}
    found = [headings[name] for name in _NAME_COLUMNS if name in headings]
    # A placeholder, such as the "na" of a GCT file, names nothing.
    if not (found := [name for name in found if genes[name].nunique() > 1]):
        return table
    names = align_table(genes, table.index, len(table), "gene")[str(found[0])].to_numpy()
    return table.assign(name=names)[["name", *table]]


def _effect(table: pd.DataFrame) -> str | None:
    """The column of signed effects, which a test of several coefficients lacks."""
    return next((n for n in ("log2fc", "effect") if n in table and table[n].notna().any()), None)


def _findings(table: pd.DataFrame, record: dict[Any, Any], alpha: float) -> Iterator[str]:
    called, tested = table[table["p_adj"] < alpha], table["p_value"].count()
    verb = "has" if len(called) == 1 else "have"
    yield f"{len(called):,} of {tested:,} tested genes {verb} an adjusted p-value below {alpha:g}."
    if len(called) and (effect := _effect(table)):
        up, down = (called[effect] > 0).sum(), (called[effect] < 0).sum()
        if "numerator" in record:
            first, second = (repr(str(record[side])) for side in ("numerator", "denominator"))
            yield f"Higher in {first} than in {second}: {up:,}. Lower: {down:,}."
        else:
            yield f"With a positive effect: {up:,}. With a negative one: {down:,}."
    if len(called):
        ids = called.index.to_series()
        names = (
            called["name"].astype(object).where(called["name"].notna(), ids)
            if "name" in called
            else ids
        )
        yield f"The strongest evidence is for {listing(names.head(8).tolist(), 8)}."
    if tested < len(table):
        untested = table.loc[table["p_value"].isna()]
        counts = untested.get("status", pd.Series()).astype(str).value_counts()
        reasons = ", ".join(f"{str(why).replace('_', ' ')}: {n:,}" for why, n in counts.items())
        yield f"Genes not tested: {len(untested):,}{f' ({reasons})' if reasons else ''}."
    if unadjusted := tested - table["p_adj"].count():
        yield f"Tested, but filtered out before the adjustment: {unadjusted:,}."


def _figures(
    table: pd.DataFrame, fit: Any, qc: "fx.qc.QC | None", alpha: float
) -> Iterator[Figure]:
    if not table["p_value"].count():
        return
    names = "name" if "name" in table else None
    if _effect(table):
        caption = "Each gene's effect against the evidence for it. Discoveries are coloured."
        yield Figure("Volcano", caption, partial(fx.plot.volcano, table, alpha=alpha, names=names))
    if _effect(table) and "mean" in table:
        caption = "Effects by expression level. Most genes should lie around zero throughout."
        yield Figure("MA", caption, partial(fx.plot.ma, table, alpha=alpha, names=names))
    yield Figure(
        "P-values",
        "Flat but for a peak at zero if the model fits. A rise towards 1, or a hump, suggests a "
        "missing covariate.",
        partial(fx.plot.p_values, table),
    )
    caption = "Genes without an effect follow the diagonal."
    yield Figure("QQ", caption, partial(fx.plot.qq, table))
    if isinstance(fit, fx.de.LinearFit):
        caption = "Each gene's residual scatter by its mean, and what the model expects."
        yield Figure("Mean and variance", caption, partial(fx.plot.mean_variance, fit))
    elif fit is not None:
        caption = "Each gene's dispersion by its mean, before and after shrinkage."
        yield Figure("Dispersion", caption, partial(fx.plot.dispersion, fit))
    if qc is not None:
        yield components_figure(qc)
        yield from _top_genes(table[table["p_adj"] < alpha], qc)


def _top_genes(called: pd.DataFrame, qc: "fx.qc.QC") -> Iterator[Figure]:
    ids = qc.values.genes.index
    # A repeated id would not say which row is meant.
    usable = called.index.isin(ids.drop_duplicates(keep=False)) & ~called.index.duplicated(False)
    if len(top := called[usable].head(_HEATMAP_GENES)) > 1:
        yield Figure(
            "Top genes",
            "In standard deviations from each gene's mean, with no covariate removed.",
            partial(fx.plot.heatmap, qc.values, top.index, color=qc.group, names=top.get("name")),
            wide=True,
        )
