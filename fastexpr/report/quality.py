"""The report on the quality of a cohort."""

from collections.abc import Collection, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import fastexpr as fx
from fastexpr.errors import InputError
from fastexpr.files import PathLike
from fastexpr.report.page import Figure, Table, check_output, write_page

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_DRAWN, _MOST_MARKED = 300, 5
_NOTABLE = 0.1
_FIRST_COLUMNS = ("rank", "group", "flags", "score", "resembles")
METHOD = (
    "A sample's peers are the other samples of its group, or all others if there are no groups of "
    "three. Its distance is its mean absolute difference from them. Its distribution statistic is "
    "the Kolmogorov-Smirnov distance from their median distribution, and its MA statistic is "
    "Hoeffding's D between M and A against their median, both on up to 10,000 genes (after "
    "Kauffmann, Gentleman and Huber 2009). These use the genes that the group expresses.",
    "A sample is flagged where a statistic lies 3.5 robust standard deviations from the median of "
    "its peers, and the difference also matters: a fifth of the cohort's median depth, 80% of the "
    "detected genes, 1.25 times the distance, 0.1 more in distribution (on few genes, "
    "1.36 over the root of their number), or 0.15 more in MA. The score is the worst statistic as "
    "a multiple of its limit. No sample was removed.",
    "Principal components, silhouette widths and average-linkage clustering use the 2,000 most "
    "variable genes, the last two with 1 - Pearson's r as the distance. A sample counts as "
    "mislabelled if it lies outside its own class and within another that is clearly apart. Two "
    "columns are confounded if one fixes the other, or if their association (Cramer's V, or the "
    "root of the adjusted R squared) reaches 0.5 with an adjusted p-value below 0.01.",
)


def qc(
    result: "fx.qc.QC",
    path: PathLike,
    *,
    title: str = "Quality control",
    notes: Collection[str] = (),
    command: str | None = None,
    overwrite: bool = True,
) -> None:
    """Write the result of ``fx.qc.check`` as one HTML page that opens offline.

    Parameters
    ----------
    notes
        Sentences to show after the findings, such as warnings.
    command
        What was run, to record beside the method.

    Examples
    --------
    >>> qc(fx.qc.check(fx.simulate.counts(500, 6), "group"), "qc.html")
    """
    if not isinstance(result, fx.qc.QC):
        raise InputError("fx.report.qc takes the result of fx.qc.check(data), then a path.")
    check_output(path, overwrite=overwrite)
    size = f"{result.shape[0]:,} genes × {result.shape[1]:,} samples"  # noqa: RUF001
    write_page(
        path,
        title=title,
        subtitle=f"{size}; {len(result.flagged):,} flagged. Checked on {result.normalisation}.",
        findings={"Findings": result.findings, "Notes": notes},
        figures=_figures(result),
        tables=_tables(result),
        method=METHOD,
        settings={
            "command": command,
            "group": result.group,
            "values": result.normalisation,
            "genes used": f"{result.values.shape[0]:,}",
        },
    )


def components_figure(result: "fx.qc.QC") -> Figure:
    """The samples on the first two components."""
    marks, crowded = _marks(result), _has_many_groups(result)
    if crowded:  # The groups are then named in the plot, which leaves no room for samples.
        marks["highlight"] = []
    ringed = " The worst flagged samples are ringed." if len(marks["highlight"]) else ""
    draw = partial(fx.plot.pca, result.pca, **marks)
    return Figure("Principal components", f"Similar samples lie together.{ringed}", draw, crowded)


def samples_table(result: "fx.qc.QC") -> Table:
    """Each sample's statistics, from the worst to the best."""
    table = result.samples.sort_values("rank").drop(columns="mislabelled", errors="ignore")
    first = [name for name in _FIRST_COLUMNS if name in table]
    summary = table.loc[:, "mean":"p95"].columns
    last = [*table.columns.difference([*first, *summary], sort=False), *summary]
    return Table(
        "Samples",
        "The worst come first, and a score of 1 or more is flagged. Click a heading to sort.",
        table[first + last].reset_index(names="sample"),
        table["flags"] != "",
    )


def _has_many_groups(result: "fx.qc.QC") -> bool:
    return result.group is not None and result.samples["group"].nunique() > len(
        fx.plot.style.PALETTE
    )


def _marks(result: "fx.qc.QC", among: Any = None) -> dict[str, Any]:
    """The arguments by which a plot shows the groups and the worst samples."""
    drawn = result.values.samples.index if among is None else among
    color = None if result.group is None else result.values.samples[result.group]
    return {"color": color, "highlight": result.flagged.index.intersection(drawn)[:_MOST_MARKED]}


def _figures(result: "fx.qc.QC") -> Iterator[Figure]:
    marks = _marks(result)
    yield components_figure(result)
    yield Figure(
        "Depth and distance" if "depth" in result.samples else "Correlation and distance",
        "High points differ most from their peers."
        + " Shallow samples are a little noisier by nature." * ("depth" in result.samples),
        partial(_distances, result),
    )
    if (cause := _other_cause(result)) is not None:
        color = result.values.samples[cause["column"]]
        components = (1, max(2, [*result.pca.scores].index(cause["component"]) + 1))
        yield Figure(
            f"Components by {cause['column']}",
            f"This column explains {cause['explained']:.0%} of {cause['component']}.",
            partial(fx.plot.pca, result.pca, color=color, components=components),
        )
    yield Figure(
        "Variance explained",
        "The share of the variance of the most variable genes in each component.",
        partial(fx.plot.scree, result.pca),
    )
    drawn = result.representatives(_MOST_DRAWN)
    some = "" if len(drawn) == result.values.shape[1] else f" A selection of {len(drawn)} samples."
    chosen = result.variable.select(samples=drawn)
    tree = fx.explore.hierarchical(chosen, "pearson", "average")
    yield Figure(
        "Correlation",
        f"Of each two samples, in the order of the tree. A failed one is a dark stripe.{some}",
        partial(fx.plot.correlation, chosen, tree=tree, color=marks["color"]),
    )
    yield Figure(
        "Densities",
        "A curve per sample. One of another shape suggests a technical fault.",
        partial(fx.plot.density, result.values, **marks),
    )
    if "width" in result.samples:
        widths = result.samples[["group", "neighbor", "width"]].dropna()
        yield Figure(
            "Silhouette widths",
            "A sample below zero is closer to another group than to its own.",
            partial(fx.plot.silhouette, widths.rename(columns={"group": "cluster"})),
        )
    yield Figure(
        "Clustering",
        f"Average linkage. A mislabelled sample sits in a branch of another colour.{some}",
        partial(fx.plot.dendrogram, tree, **_marks(result, drawn)),
        wide=True,
    )
    yield Figure(
        "Distributions",
        "Each sample's median and quartiles, with whiskers to the 5th and 95th percentiles.",
        partial(fx.plot.box, result.values, **marks),
        wide=True,
    )


def _other_cause(result: "fx.qc.QC") -> Any:
    """The row of the column, other than the grouping, that explains the most variance."""
    table, pairs = result.associations, result.confounding.query("nested")[["first", "second"]]
    # A column that only restates the grouping would give the same picture.
    alike = [result.group, *pairs[(pairs == result.group).any(axis=1)].to_numpy().ravel()]
    others = [name for name in result.values.samples if name not in alike]
    table = table[table["column"].isin(others) & (table["p_adj"] < 0.05)]
    table = table[table["explained"] >= _NOTABLE]
    weights = table["explained"] * result.pca.variance_explained[table["component"]].to_numpy()
    return table.iloc[int(weights.argmax())] if len(table) else None


def _distances(result: "fx.qc.QC", ax: "Axes") -> None:
    from fastexpr.plot.groups import Coloring
    from fastexpr.plot.naming import ring

    across = "depth" if "depth" in result.samples else "correlation"
    table = result.samples[[across, "distance"]].dropna()
    x, y = table[across] / (1e6 if across == "depth" else 1), table["distance"]
    marks = _marks(result, table.index)
    ax = fx.plot.style.axes(ax)
    color = None if _has_many_groups(result) else marks["color"]
    Coloring.of(color, table).scatter(ax, x.to_numpy(), y.to_numpy())
    ax.set_xlabel("Million reads" if across == "depth" else "Mean correlation with peers")
    ax.set_ylabel("Mean absolute difference from peers")
    ax.margins(0.08)
    ax.set_ylim(bottom=0)
    ring(ax, x[marks["highlight"]], y[marks["highlight"]], marks["highlight"])


def _tables(result: "fx.qc.QC") -> Iterator[Table]:
    yield samples_table(result)
    explained = result.associations.pivot(index="column", columns="component", values="explained")
    yield Table(
        "What explains the components",
        "The share of each component that each sample column explains (adjusted R squared).",
        explained.round(3).sort_values([*explained], ascending=False).reset_index(),
    )
    yield Table(
        "Confounding",
        "How strongly each two sample columns go together, from 0 to 1.",
        result.confounding,
        result.confounding["confounded"],
    )
    yield Table(
        "Variation among replicates",
        "The median and quartiles of the genes' coefficients of variation within each group.",
        result.replicates.reset_index(),
    )
