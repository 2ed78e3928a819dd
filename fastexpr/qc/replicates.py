"""The measures of reproducibility of the MAQC project: replicate CV and overlap of gene lists."""

from collections.abc import Iterable, Mapping
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from fastexpr import engine
from fastexpr.dataset import DataLike, Dataset
from fastexpr.errors import InputError, listing
from fastexpr.io.genesets.collection import incidence
from fastexpr.labels import as_ids
from fastexpr.qc.cohort import Cohort, codes_of_groups, members_of, prepare
from fastexpr.stats.groups import Groups
from fastexpr_kernels.jit import Floats, Ints
from fastexpr_kernels.moments import COUNT, MEAN, SQUARES, group_moments
from fastexpr_kernels.rescale import power_rows


def replicate_cv(data: DataLike, group: str | None = None) -> pd.DataFrame:
    """Each gene's coefficient of variation among the replicates of each group.

    Parameters
    ----------
    data
        Counts or normalised values, (genes, samples). Values of unknown scale are taken for log2.
    group
        The sample column that says which samples are replicates. By default all are.

    Returns
    -------
    (genes, groups of two or more samples), for the genes of ``log_values``: the standard deviation
    over the mean of the normalised values, on the linear scale. It is NaN where a group's mean is
    below the level of ten reads, or zero.

    Examples
    --------
    >>> values = np.outer([10, 20, 30, 40, 50], [9, 10, 11])
    >>> replicate_cv(Dataset(values, scale="linear")).median().round(3).tolist()
    [0.1]
    """
    cohort = prepare(data, group)
    return _variation(cohort, cohort.values)


def summarise_replicates(cohort: Cohort) -> pd.DataFrame:
    """Per group: its samples, and the quartiles of the CV of the cohort's typical genes."""
    table = _variation(cohort, cohort.values.select(genes=cohort.typical_genes))
    quartiles = table.quantile([0.25, 0.5, 0.75]).T.set_axis(["cv_q1", "cv", "cv_q3"], axis=1)
    sizes = cohort.values.shape[1] if cohort.labels is None else cohort.labels.value_counts()
    return pd.DataFrame({"samples": sizes}, table.columns).join(quartiles)


def overlap(lists: Mapping[str, Iterable[Any]]) -> pd.DataFrame:
    """How many genes each pair of named gene lists shares.

    Returns
    -------
    One row per pair, ``first`` and ``second``: their sizes, the number ``shared``, its share of
    each list (MAQC's percentage of overlapping genes, as a fraction), and the ``jaccard`` index.

    Examples
    --------
    >>> table = overlap({"site 1": ["a", "b", "c", "d"], "site 2": ["c", "d"]})
    >>> table[["shared", "of_first", "of_second", "jaccard"]]
       shared  of_first  of_second  jaccard
    0       2       0.5        1.0      0.5
    """
    if not isinstance(lists, Mapping) or len(lists) < 2:
        raise InputError("Give at least two gene lists by name: overlap({'a': [...], 'b': [...]}).")
    ids = [_gene_ids(name, genes) for name, genes in lists.items()]
    genes, distinct = pd.factorize(np.concatenate(ids))
    owners = np.repeat(np.arange(len(ids)), list(map(len, ids)))
    members = incidence(owners, genes, (len(ids), len(distinct))).astype(np.int64)
    counts = (members @ members.T).toarray()
    rows = [
        (a, b, counts[i, i], counts[j, j], counts[i, j])
        for (i, a), (j, b) in combinations(enumerate(lists), 2)
    ]
    table = pd.DataFrame(rows, columns=["first", "second", "n_first", "n_second", "shared"])
    shared, first, second = table["shared"], table["n_first"], table["n_second"]
    return table.assign(
        of_first=shared / first,
        of_second=shared / second,
        jaccard=shared / (first + second - shared),
    )


def concordance(first: pd.Series, second: pd.Series) -> pd.Series:
    """MAQC's percentage of overlapping genes between two rankings, for every list size.

    Parameters
    ----------
    first, second
        A signed score per gene, such as ``log2fc`` or ``stat``. Genes are ranked by its size, ties
        by their ids. Only those with a score in both take part.

    Returns
    -------
    For each ``size``, the fraction of that many top genes that both lists hold with the same sign.

    Examples
    --------
    >>> a, b = pd.Series({"x": 3, "y": -2, "z": 1}), pd.Series({"x": 2, "y": -3, "z": -1})
    >>> concordance(a, b).round(2).tolist()
    [0.0, 1.0, 0.67]
    """
    first, second = _ranking(first), _ranking(second)
    places = second.index.get_indexer(first.index)
    if not (both := places >= 0).any():
        raise InputError("No gene has a score in both rankings. Do they use the same kind of id?")
    ids, a, b = first.index[both], first.to_numpy()[both], second.to_numpy()[places[both]]
    enters = np.maximum(_ranks(-np.abs(a), ids), _ranks(-np.abs(b), ids))
    shared = np.bincount(enters[np.sign(a) == np.sign(b)], minlength=len(ids)).cumsum()
    sizes = pd.RangeIndex(1, len(ids) + 1, name="size")
    return pd.Series(shared / sizes, sizes, name="overlap")


def _ranks(values: Floats, ids: pd.Index) -> Ints:
    """From zero, with ties in the order of their ids. Only those ids need sorting."""
    order, ranks = np.argsort(values), np.empty(len(values), np.int64)
    same = values[order[1:]] == values[order[:-1]]
    tied = np.append(same, False) | np.append(False, same)
    by_id = order[tied][ids[order[tied]].argsort()]
    order[tied] = by_id[np.argsort(values[by_id], kind="stable")]
    ranks[order] = np.arange(len(values))
    return ranks


def _gene_ids(name: str, genes: Any) -> np.ndarray:
    numbers = isinstance(genes, pd.Series) and genes.dtype.kind in "fb"
    if numbers or isinstance(genes, str | pd.DataFrame) or not isinstance(genes, Iterable):
        raise InputError(
            f"The list {name!r} must hold gene ids, such as table.index[table['p_adj'] < 0.05]."
        )
    return as_ids(pd.Index(list(genes), dtype=object, tupleize_cols=False)).to_numpy(object)


def _ranking(scores: Any) -> pd.Series:
    if not isinstance(scores, pd.Series) or scores.dtype.kind not in "iuf":
        raise InputError("A ranking is a Series of numbers by gene, such as table['log2fc'].")
    scores = pd.Series(scores.to_numpy(float, na_value=np.nan), as_ids(scores.index), copy=False)
    scores = scores.dropna() if scores.hasnans else scores
    if scores.index.has_duplicates:
        repeated = scores.index[scores.index.duplicated()].unique()
        raise InputError(f"A ranking repeats the gene {listing(repeated)}. Keep one row of each.")
    return scores


def _variation(cohort: Cohort, values: Dataset) -> pd.DataFrame:
    codes, names = np.zeros(values.shape[1], np.int64), pd.Index(["all"])
    if cohort.labels is not None:
        codes = codes_of_groups(cohort.labels, 2)
        names = cohort.labels.categories[np.unique(cohort.labels.codes[codes >= 0])]
    work = partial(_cv, members_of(codes), cohort.offset, 2**cohort.floor - cohort.offset)
    found = engine.map_genes(work, values.matrix, label="Replicate CV")
    return pd.DataFrame(found, values.genes.index, names.rename("group"), copy=False)


def _cv(groups: Groups, offset: float, least: float, genes: slice, block: Floats) -> Floats:
    power_rows(block, offset)
    origins, moments = group_moments(block, groups.order, groups.bounds)
    means, df = origins[:, None] + moments[..., MEAN], moments[..., COUNT] - 1
    usable = (means > least) & (df > 0)
    return np.sqrt(moments[..., SQUARES] / np.where(usable, df, np.nan)) / means
