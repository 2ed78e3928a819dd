"""The results of the checks, in plain sentences."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from fastexpr.design.columns import is_number
from fastexpr.errors import listing
from fastexpr.qc.cohort import FEWEST_PEERS, Cohort
from fastexpr.qc.samples import EMPTY
from fastexpr.stats import adjust

LABEL = "label"
_MOST_NAMED = 5
# Where more samples than this lean towards another class, the classes simply overlap.
_FEW = 0.2
_LEADING, _NOTABLE, _CLEAR = 3, 0.25, 0.05


def clear_causes(associations: pd.DataFrame) -> pd.DataFrame:
    """The rows that clearly explain one of the first components, the only ones asked about."""
    leading = associations["component"].isin(associations["component"].unique()[:_LEADING])
    rows = associations[leading]
    significant = adjust(rows["p_value"].to_numpy()) < _CLEAR
    return rows[significant & (rows["explained"] >= _NOTABLE)]


def about_samples(
    cohort: Cohort, table: pd.DataFrame, group: str | None, causes: pd.DataFrame
) -> Iterator[str]:
    """Which samples are empty, mislabelled or unlike their peers, and which were not judged."""
    if not cohort.present.all():
        empty = table.index[~cohort.present]
        yield f"{_samples(len(empty), 'has', 'have')} no data at all: {listing(empty)}."
    mislabelled = table["flags"].str.contains(LABEL)
    if mislabelled.any():
        named = table[mislabelled].nsmallest(_MOST_NAMED, "width")
        cases = [
            f"{name!r} is labelled {str(row['group'])!r} but resembles {str(row['resembles'])!r}"
            for name, row in named.iterrows()
        ]
        rest = mislabelled.sum() - len(cases)
        cases += [f"and {rest:,} more"] * bool(rest)
        yield f"{_samples(mislabelled.sum(), 'may', 'may')} be mislabelled: {'; '.join(cases)}."
        for name in named.index:
            yield from _excuse(cohort, str(name), causes)
    where = f"within the groups of {group!r}" if cohort.is_grouped else "from the others"
    # A wrong label accounts for any difference from the peers, but not for a lack of reads.
    explained = mislabelled & ~table["flags"].str.contains("depth")
    odd = table[~table["flags"].isin(["", EMPTY]) & ~explained]
    if len(odd):
        worst = odd.sort_values("rank").index
        yield f"{_samples(len(odd), 'stands', 'stand')} out {where}: {listing(worst)}."
        for name in worst[:_MOST_NAMED]:
            yield f"{name!r} {'; '.join(_reasons(cohort, table, str(name)))}."
            if not mislabelled[name]:
                yield from _excuse(cohort, str(name), causes)
    elif mislabelled.any():
        yield "No other sample stands out."
    else:
        yield f"No {'sample' if cohort.present.all() else 'other sample'} stands out {where}."
    if group is not None and not cohort.is_grouped:
        yield (
            f"No group of {group!r} has {FEWEST_PEERS} samples, so each sample was compared with "
            "all others."
        )
    elif (alone := cohort.peer_codes < 0).any():
        yield (
            f"{_samples(alone.sum(), 'was', 'were')} not compared with others, for want of a label "
            f"or of {FEWEST_PEERS} samples in the group: "
            f"{listing(cohort.values.samples.index[alone])}. Check without a group to include them."
        )


def about_classes(table: pd.DataFrame) -> Iterator[str]:
    """How well the labels agree with the expression."""
    if "width" not in table:
        return
    widths = table["width"].dropna()
    yield (
        f"{(widths > 0).sum():,} of {len(widths):,} samples are closer to their own group "
        f"than to any other (mean silhouette width {widths.mean():.2f})."
    )
    doubtful = table["width"][(table["width"] < 0) & ~table["mislabelled"]].sort_values().index
    if 0 < len(doubtful) <= _FEW * len(widths):
        yield f"Closer to another group, but not decisively: {listing(doubtful)}."
    elif len(doubtful):
        yield "The groups overlap so much that a wrong label could go unnoticed."


def about_confounding(pairs: pd.DataFrame, group: str | None) -> Iterator[str]:
    """The confounded pairs, those with the grouping first."""
    pairs = pairs[pairs["confounded"]]
    involved = (pairs["first"] == group) | (pairs["second"] == group)
    pairs = pairs.iloc[np.argsort(~involved.to_numpy(), kind="stable")]
    meaning = ", so an effect of one can pass for an effect of the other"
    for pair in pairs.head(_MOST_NAMED).itertuples():
        names = f"{pair.first!r} and {pair.second!r} are confounded"
        if pair.nested:
            yield f"{names} completely: one fixes the other, so no model can hold both."
        else:
            yield f"{names} (strength {pair.strength:.2f} of 1){meaning}."
            meaning = ""
    if (rest := len(pairs) - _MOST_NAMED) > 0:
        yield f"The table of confounding has {rest:,} more such pair{'s' * (rest > 1)}."


def about_components(shares: pd.Series, associations: pd.DataFrame) -> Iterator[str]:
    """The columns that explain each of the first components."""
    clear = clear_causes(associations)
    for place, (name, share) in enumerate(shares.head(_LEADING).items()):
        best = clear[clear["component"] == name].nlargest(3, "explained")
        start = f"{name} ({share:.0%} of the variance)"
        if len(best):
            causes = (f"{row.column!r} ({row.explained:.0%})" for row in best.itertuples())
            yield f"{start} is explained by {', '.join(causes)}."
        elif place == 0 and len(associations):
            yield f"{start} is not clearly explained by any sample column."


def _samples(count: int, one: str, many: str) -> str:
    return f"1 sample {one}" if count == 1 else f"{count:,} samples {many}"


def _excuse(cohort: Cohort, name: str, causes: pd.DataFrame) -> Iterator[str]:
    """A sound sample is flagged too if it is the odd one out in a column that matters."""
    samples = cohort.values.samples.rename(columns=str)
    place = samples.index.get_loc(name)
    peers = samples[cohort.peer_codes == cohort.peer_codes[place]].drop(index=name)
    for column in causes.sort_values("explained", ascending=False)["column"]:
        if column not in samples or pd.isna(own := samples[column][name]):
            continue
        if _is_unlike(own, peers[column].dropna()):
            shown = f"{own:.4g}" if isinstance(own, float) else repr(str(own))
            yield (
                f"{name!r} has {shown} for {column!r}, unlike most of its peers. That column "
                "goes with expression, so it may be the cause."
            )
            return


def _is_unlike(own: Any, others: pd.Series) -> bool:
    counts = others.value_counts()
    if len(others) and 2 * counts.iloc[0] > len(others):
        return bool(counts.index[0] != own)
    if others.empty or not is_number(others):
        return False
    low, middle, high = others.astype(float).quantile([0.25, 0.5, 0.75])
    return bool(abs(own - middle) > high - low)


def _reasons(cohort: Cohort, table: pd.DataFrame, name: str) -> Iterator[str]:
    row, present = table.loc[name], table[cohort.present]
    peers = present[cohort.peer_codes == cohort.peer_codes[present.index.get_loc(name)]]
    flags = str(row["flags"]).split(", ")
    if "depth" in flags:
        yield f"has {row['depth']:,.0f} reads, against a median of {present['depth'].median():,.0f}"
    if "detected" in flags:
        usual = peers["detected"].median()
        yield f"has values for {row['detected']:.0%} of the genes (usually {usual:.0%})"
    if "distance" in flags:
        usual = peers["distance"].median()
        gap = f"{row['distance']:.2f} log2 units per gene"
        yield f"differs from its peers by {gap} (usually {usual:.2f})"
    if "distribution" in flags:
        yield f"has another distribution of values (Kolmogorov-Smirnov {row['distribution']:.2f})"
    if "ma" in flags:
        yield f"has a bias that depends on expression level (Hoeffding's D {row['ma']:.2f})"
