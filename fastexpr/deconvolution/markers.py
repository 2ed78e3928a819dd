"""Builds a signature from pure samples or labelled single cells."""

from typing import Any

import numpy as np
import pandas as pd

from fastexpr import engine
from fastexpr.dataset import DataLike, Dataset, as_dataset
from fastexpr.deconvolution.cell_types import PerType, classify
from fastexpr.deconvolution.matching import MOST_TYPES, check_separable, id_hint, is_unnamed
from fastexpr.deconvolution.profiles import Profiles, type_profiles
from fastexpr.design import factor
from fastexpr.errors import InputError, listing, require_flag, warn
from fastexpr.labels import as_ids
from fastexpr.limits import require_at_least, require_whole, require_within
from fastexpr.stats.distributions import t_two_sided
from fastexpr.stats.multiple_testing import adjust
from fastexpr_kernels.jit import Bools, Floats, Ints

_MOST_MARKERS = 100_000
_FEW_MARKERS = 5


@engine.single_threaded_blas()
def signature(
    reference: DataLike,
    labels: str,
    *,
    classes: PerType | None = None,
    genes: Any = None,
    markers: int | tuple[int, int] = (50, 200),
    fdr: float = 0.3,
    min_fold: float = 1.5,
    skip_top: float = 0.01,
    per_million: bool | None = None,
    log1p: bool = False,
) -> pd.DataFrame:
    """Choose marker genes, and give their mean expression in each cell type.

    A gene is a marker of the type in which it is highest, if it passes Welch's test and a fold
    change against the runner-up. Each type keeps the same number of its strongest markers, as far
    as it has them: the number that gives the signature the lowest condition number.

    Parameters
    ----------
    reference
        Unlogged pure samples or single cells, (genes, samples), or an AnnData. Sparse values are
        never made dense.
    labels
        The column of the sample table that holds the cell types. Unlabelled samples are left out.
    classes
        Maps fine types to the classes that they are pooled into first. The others stay.
    genes
        The ids to choose from, such as the genes of the mixtures. By default, all.
    markers
        Markers per type: a number, or the range to search.
    fdr, min_fold
        The largest adjusted p-value, and the least ratio to the runner-up.
    skip_top
        This share of the genes, those with the highest expression, are never markers: a few of
        them would outweigh all others, and arrays saturate on them.
    per_million
        Scale each sample to a total of a million first. By default that is done to counts, and
        where the totals within one type differ by more than half.
    log1p
        Whether the values are ln(1 + x), as scanpy leaves them.

    Returns
    -------
    (markers, cell types), with each type's markers together, strongest first. Its ``attrs`` hold
    the number of ``markers`` per type, the ``condition_number``, ``per_million``, and each type's
    ``mean_totals`` before scaling, which for UMI counts can serve as ``mrna_content``. If the
    reference has no gene names, the ids are its row numbers, and ``reference_rows`` is its length.

    Examples
    --------
    >>> pure = pd.DataFrame([[90, 110, 4, 6], [50, 52, 49, 53], [1, 3, 70, 90]],
    ...                     ["CD3E", "ACTB", "CD19"])
    >>> reference = Dataset(pure, {"type": ["T", "T", "B", "B"]}, scale="linear")
    >>> signature(reference, "type", markers=1)
             B      T
    CD19  80.0    2.0
    CD3E   5.0  100.0
    """
    fewest, most = _marker_range(markers)
    require_within("fdr", fdr, 0, 1)
    require_at_least("min_fold", min_fold, 1)
    require_within("skip_top", skip_top, 0, 0.5)
    require_flag("log1p", log1p)
    if per_million is not None:
        require_flag("per_million", per_million)
    data = as_dataset(reference)
    codes, types = _cell_types(data, labels, classes)
    allowed = _allowed_genes(data.genes.index, genes)
    profiles = type_profiles(data, codes, per_million, log1p)
    _check_sizes(profiles.sizes, types)
    if (gaps := allowed & np.isnan(profiles.means).any(axis=1)).any():
        warn(f"Gene {listing(data.genes.index[gaps])} has missing values, so it is no marker.")
    if not (allowed := allowed & ~gaps & (profiles.means > 0).any(axis=1)).any():
        raise InputError("No gene of the reference is expressed, complete and uniquely named.")
    ranked = _ranked_markers(profiles, allowed, fdr, min_fold, skip_top)
    _check_markers(np.array([len(rows) for rows in ranked]), types, fewest)
    count, condition = _best_count(profiles.means, ranked, fewest, most)
    rows = np.concatenate([found[:count] for found in ranked])
    table = pd.DataFrame(profiles.means[rows], data.genes.index[rows], types)
    check_separable(table)
    table.attrs = {
        "markers": {name: len(found[:count]) for name, found in zip(types, ranked, strict=True)},
        "condition_number": condition,
        "per_million": profiles.per_million,
        "mean_totals": dict(zip(types, profiles.totals.tolist(), strict=True)),
    }
    if is_unnamed(data.genes.index):
        table.attrs["reference_rows"] = data.shape[0]
    return table


def _marker_range(markers: Any) -> tuple[int, int]:
    is_pair = isinstance(markers, tuple | list) and len(markers) == 2
    fewest, most = markers if is_pair else (markers, markers)
    require_whole("markers", fewest, 1, _MOST_MARKERS)
    require_whole("The upper end of markers", most, fewest, _MOST_MARKERS)
    return fewest, most


def _cell_types(data: Dataset, labels: str, classes: PerType | None) -> tuple[Ints, pd.Index]:
    """Each sample's type as a number, -1 without a label, and the names of the types."""
    levels = factor(data.samples, labels, allow_missing=True)
    codes, types = levels.codes.astype(np.int64), as_ids(levels.categories)
    if (codes < 0).any():
        warn(f"The signature leaves out {listing(data.samples.index[codes < 0])}: no {labels!r}.")
    if classes is not None:
        merged, types = classify(types, classes)
        codes = np.append(merged, -1)[codes]
    if not 2 <= len(types) <= MOST_TYPES:
        raise InputError(
            f"A signature needs 2 to {MOST_TYPES} cell types, but {labels!r} gives "
            f"{len(types):,}: {listing(types)}."
        )
    return codes, types


def _allowed_genes(ids: pd.Index, genes: Any) -> Bools:
    # A repeated id could not be matched to the mixtures.
    allowed = ~ids.duplicated(keep=False)
    if genes is None:
        return allowed
    if isinstance(genes, str) or not np.iterable(genes):
        raise InputError("genes must be a collection of ids, such as bulk.genes.index.")
    wanted = as_ids(genes if isinstance(genes, pd.Index) else list(genes))
    if not (found := ids.isin(wanted)).any():
        raise InputError(
            f"The reference has none of the genes to choose from. {id_hint(ids, wanted)}"
        )
    return allowed & found


def _check_sizes(sizes: Ints, types: pd.Index) -> None:
    if (sizes == 0).any():
        raise InputError(f"Cell type {listing(types[sizes == 0])} has no expression. Leave it out.")
    if (sizes == 1).any():
        warn(
            f"Cell type {listing(types[sizes == 1])} has only one sample, so its markers are "
            "chosen by fold change alone."
        )


def _ranked_markers(
    profiles: Profiles, allowed: Bools, fdr: float, min_fold: float, skip_top: float
) -> list[Ints]:
    """Per type, the genes that are higher in it than in any other, by falling fold change."""
    genes = np.flatnonzero(allowed)
    means, rows = profiles.means[genes], np.arange(len(genes))
    first = means.argmax(axis=1)
    high, means[rows, first] = means[rows, first], -np.inf
    second = means.argmax(axis=1)
    next_high = means[rows, second]
    # Without a floor, barely expressed genes would lead, with ratios that are mostly noise.
    floor = np.median(high)
    fold = (high + floor) / (next_high + floor)
    p_values = _welch(profiles, genes, first, second)
    passed = (high >= min_fold * next_high) & (high > next_high) & ~(adjust(p_values) > fdr)
    passed &= high <= np.quantile(high, 1 - skip_top, method="higher")
    by_fold = rows[passed][np.lexsort((-high[passed], -fold[passed]))]
    return [genes[by_fold[first[by_fold] == i]] for i in range(len(profiles.sizes))]


def _welch(profiles: Profiles, genes: Ints, first: Ints, second: Ints) -> Floats:
    """P-values for the difference between two types, NaN if either has a single sample."""
    sizes = profiles.sizes[first], profiles.sizes[second]
    a, b = profiles.variances[genes, first] / sizes[0], profiles.variances[genes, second] / sizes[1]
    difference = profiles.means[genes, first] - profiles.means[genes, second]
    with np.errstate(divide="ignore", invalid="ignore"):
        df = (a + b) ** 2 / (a**2 / (sizes[0] - 1) + b**2 / (sizes[1] - 1))
        p_values = t_two_sided(difference / np.sqrt(a + b), df)
    return np.where(a + b == 0, difference == 0, p_values)


def _check_markers(found: Ints, types: pd.Index, fewest: int) -> None:
    way_out = "Merge similar types with classes=, raise fdr or lower min_fold."
    if found.sum() < len(types):
        raise InputError(
            f"Only {found.sum()} genes are markers, too few for {len(types)} cell types. {way_out}"
        )
    if (few := found < min(_FEW_MARKERS, fewest)).any():
        warn(
            f"Cell type {listing(types[few], 10)} has fewer than {min(_FEW_MARKERS, fewest)} "
            f"markers, so its fraction will be unreliable. {way_out}"
        )


def _best_count(means: Floats, ranked: list[Ints], fewest: int, most: int) -> tuple[int, float]:
    """The number of markers per type with the lowest condition number, and that number."""
    longest = max(map(len, ranked))
    counts = range(min(fewest, longest), min(most, longest) + 1)
    gram, conditions, taken = np.zeros((len(ranked), len(ranked))), [], 0
    for count in counts:
        added = means[np.concatenate([found[taken:count] for found in ranked])]
        gram += added.T @ added
        smallest, *_, largest = np.linalg.eigvalsh(gram)
        conditions.append(float(np.sqrt(largest / smallest)) if smallest > 0 else np.inf)
        taken = count
    return counts[int(np.argmin(conditions))], min(conditions)
