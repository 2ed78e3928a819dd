"""Gene set enrichment analysis: whether a set gathers at one end of a ranking."""

from functools import partial
from typing import Any, get_args

import numpy as np
import pandas as pd

from fastexpr import engine
from fastexpr.dataset import DataLike, as_dataset
from fastexpr.enrich import shuffled_labels
from fastexpr.enrich.evidence import evidence_of, require_ranking
from fastexpr.enrich.matching import IdMapping, SetsLike, match
from fastexpr.enrich.random_sets import RandomSets
from fastexpr.enrich.ranking import Ranking, SetsByGene
from fastexpr.enrich.shuffled_labels import Metric
from fastexpr.errors import InputError, require_choice, warn
from fastexpr.limits import require_seed, require_whole, require_within
from fastexpr.stats.groups import Alternative, Comparison, compare, require_replicates, side_of
from fastexpr.stats.relabelling import MOST_PERMUTATIONS, Relabellings

_SAMPLE_SIZE, _EPS, _SMALLEST_EPS = 101, 1e-50, 1e-300
_MOST_WEIGHT, _LARGEST_SAMPLE = 10, 10_001
# Bytes for each set and relabelling: the scores, copies of one tail, and masks.
_NULL_BYTES = 24
_FEW_RELABELLINGS = 100


def gsea(
    ranking: Any,
    sets: SetsLike,
    comparison: Comparison | None = None,
    *,
    by: str | None = None,
    weight: float = 1.0,
    alternative: Alternative | None = None,
    permutations: int = 1000,
    sample_size: int = _SAMPLE_SIZE,
    eps: float = _EPS,
    metric: Metric | None = None,
    pairs: str | None = None,
    mapping: IdMapping = None,
    min_size: int = 1,
    max_size: int | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Test whether the genes of each set gather at the top or the bottom of a ranking.

    Parameters
    ----------
    ranking
        A test table, a Series or dict of scores by gene, or the file of either. With a
        ``comparison``, log2 expression, (genes, samples). Genes without a score are left out.
    sets
        A mapping from the name of each set to its genes, or a file of sets.
    comparison
        (column, numerator, denominator). Sets are then compared with what shuffled sample labels
        give, which allows for correlation between genes, and not with random sets.
    by
        The column of a table to rank by, in place of its test statistic.
    weight
        A gene counts for ``|score| ** weight``. Zero gives the Kolmogorov-Smirnov statistic.
    alternative
        ``"two-sided"``, or only the top (``"greater"``) or the bottom (``"less"``). The default is
        two-sided, except for the table of a test without direction, such as an F test.
    permutations
        How many random sets of each size, or shuffles of the labels.
    sample_size, eps
        For random sets: the sample that multilevel splitting keeps, and the smallest p-value that
        it looks for. Smaller ones are reported as ``eps``, which for 0 is 1e-300.
    metric, pairs
        For a comparison: ``"signal_to_noise"`` or Welch's ``"t"``; and the sample column that
        pairs the samples, which gives a paired t and shuffles only within pairs.
    mapping
        Translates the data's ids into the sets': a column's name, a file, a dict or a table.
    min_size, max_size
        Test only sets with this many genes in the ranking.

    Returns
    -------
    One row per tested set, by p-value: ``size``, ``es``, ``nes``, ``p_value``, ``p_adj``
    (Benjamini-Hochberg) and the ``leading_edge``, joined by semicolons. Random sets add
    ``log2_error``, the standard error of log2 p, and shuffled labels add GSEA's pooled ``fdr``.

    Notes
    -----
    Genes with equal scores are passed in one step, so their order cannot matter.
    Subramanian et al. (2005), PNAS 102, 15545; Korotkevich et al. (2021), bioRxiv 060012.

    Examples
    --------
    >>> ranking = pd.Series(np.linspace(3, -3, 1000), [f"g{i}" for i in range(1000)])
    >>> table = gsea(ranking, {"top": ranking.index[:60:3], "spread": ranking.index[::50]})
    >>> (table["p_value"] < 1e-15).to_dict()
    {'top': True, 'spread': False}
    """
    require_within("weight", weight, 0, _MOST_WEIGHT)
    require_whole("permutations", permutations, 10, MOST_PERMUTATIONS)
    require_whole("sample_size", sample_size, 11, _LARGEST_SAMPLE)
    require_within("eps", eps, 0, 1)
    require_seed(seed)
    settings: dict[str, Any] = {"weight": weight, "permutations": permutations, "seed": seed}
    matching = sets, mapping, (min_size, max_size)
    if comparison is not None:
        if (by, sample_size, eps) != (None, _SAMPLE_SIZE, _EPS):
            raise InputError("by, sample_size and eps are for a ranking, not for a comparison.")
        settings["alternative"] = alternative or "two-sided"
        return _by_labels(ranking, comparison, metric, pairs, matching, settings)
    if metric is not None or pairs is not None:
        raise InputError("metric and pairs are for a comparison of samples, not for a ranking.")
    evidence = evidence_of(ranking, by)
    alternative = alternative or ("two-sided" if evidence.signed else "greater")
    side = side_of(alternative)
    matched = match(evidence.genes, evidence.tested, evidence.merits, *matching).in_order()
    ranked = Ranking.of(require_ranking(evidence, matched.rows), weight)
    by_gene = SetsByGene.of(matched)
    scores = ranked.scores(by_gene, side)
    null = RandomSets(side, int(permutations), int(sample_size), max(eps, _SMALLEST_EPS), seed)
    columns: dict[str, Any] = {"es": scores} | null.test(ranked, by_gene, scores)
    columns["leading_edge"] = ranked.leading_edges(matched, scores)
    record = evidence.record | {"method": "preranked GSEA", "alternative": alternative} | settings
    return matched.table(columns, record, np.abs(columns["nes"]))


def running_score(
    ranking: Any,
    genes: Any,
    *,
    by: str | None = None,
    weight: float = 1.0,
    mapping: IdMapping = None,
) -> pd.DataFrame:
    """The walk along a ranking whose extreme is one set's enrichment score.

    The arguments are those of ``gsea``, with the ``genes`` of one set.

    Returns
    -------
    One row per gene, from the top: its ``score``, whether it is a ``member``, and the ``running``
    sum after it. Across tied genes, the sum runs straight. ``attrs`` has the ``es``, and the
    ``rank`` after which it is reached.

    Examples
    --------
    >>> running_score({"a": 3, "b": 2, "c": 1, "d": -1}, ["a", "c"])["running"].tolist()
    [0.75, 0.25, 0.5, 0.0]
    """
    require_within("weight", weight, 0, _MOST_WEIGHT)
    evidence = evidence_of(ranking, by)
    sets = {"the set": genes}
    matched = match(evidence.genes, evidence.tested, evidence.merits, sets, mapping, (1, None))
    scores = require_ranking(evidence, matched.rows)
    ranked = Ranking.of(scores, weight, "quicksort").with_ties_by(matched.labels)
    member = matched.members.toarray()[0][ranked.order]
    hits, misses = np.cumsum(ranked.weights * member), np.cumsum(~member)
    sums = np.append(0, hits / hits[-1] - misses / misses[-1])
    ends = np.append(0, np.flatnonzero(ranked.ends == np.arange(1, len(sums))) + 1)
    running = np.interp(np.arange(1, len(sums)), ends, sums[ends])
    columns = {"score": scores[ranked.order], "member": member, "running": running}
    table = pd.DataFrame(columns, pd.Index(matched.labels[ranked.order], name="gene"))
    es = ranked.scores(SetsByGene.of(matched), 0.0 if evidence.signed else 1.0)[0]
    table.attrs = {"es": float(es), "rank": int(ends[(abs(sums[ends] - es) <= 1e-9).argmax()])}
    return table


def _by_labels(
    data: DataLike,
    comparison: Comparison,
    metric: Metric | None,
    pairs: str | None,
    matching: tuple[SetsLike, IdMapping, tuple[int, int | None]],
    settings: dict[str, Any],
) -> pd.DataFrame:
    metric = metric or ("signal_to_noise" if pairs is None else "t")
    require_choice("metric", metric, get_args(Metric) if pairs is None else ["t"])
    side, weight = side_of(settings["alternative"]), settings["weight"]
    as_dataset(data).require_scale("log2", "GSEA by shuffling labels")
    data, layout, record = compare(data, comparison, pairs)
    require_replicates(layout, record, in_each=True)
    null = Relabellings(layout, settings["permutations"], settings["seed"])
    summarise = partial(shuffled_labels.gene_summaries, layout)
    means, ranges = engine.map_genes(summarise, data.matrix, label="Checking genes")
    if not (tested := np.isfinite(ranges) & (ranges > 0)).any():
        raise InputError("Every gene is constant or has missing values, so there is no ranking.")
    if gaps := int(np.sum(~np.isfinite(ranges))):
        warn(f"{gaps:,} genes have missing values, and are left out of the ranking.")
    matched = match(data.genes, tested, [means, ranges], *matching).in_order()
    if (needed := _NULL_BYTES * len(null) * len(matched.sizes)) > engine.current_settings().memory:
        raise InputError(
            f"{len(null):,} permutations of {len(matched.sizes):,} sets need {needed / 2**30:.1f} "
            "GiB. Use fewer of either, or allow more memory."
        )
    if null.possible < _FEW_RELABELLINGS:
        warn(
            f"These samples can be labelled in only {null.possible} ways, so no p-value can be "
            "small. fx.enrich.camera suits small studies."
        )
    by_gene, parts = SetsByGene.of(matched), list[np.ndarray]()
    for scores in shuffled_labels.gene_scores(data.matrix, matched.rows, null, metric):
        if not parts:
            ranked = Ranking.of(scores[0], weight)
        parts.append(shuffled_labels.set_scores(scores, by_gene, weight, side))
    observed = parts[0][0].copy()
    columns = {"es": observed} | shuffled_labels.significance(np.concatenate(parts), side)
    columns["leading_edge"] = ranked.leading_edges(matched, observed)
    record |= settings | {"permutations": len(null), "exact": null.complete, "metric": metric}
    record["method"] = "GSEA by shuffling labels"
    return matched.table(columns, record, np.abs(columns["nes"]))
