"""Whether a list of genes holds more of a set than chance would put there."""

import os
from collections.abc import Collection, Mapping
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from fastexpr.enrich.evidence import Evidence, effects, evidence_of, numbers
from fastexpr.enrich.matching import (
    IdMapping,
    Matched,
    SetsLike,
    match,
    plain_ids,
    set_table,
    text_order,
)
from fastexpr.errors import InputError, listing, require_choice, warn
from fastexpr.io.genesets import read_gene_list, read_results
from fastexpr.io.genesets.collection import renumber
from fastexpr.limits import require_at_least, require_within
from fastexpr.stats.groups import Alternative, side_of
from fastexpr_kernels.fisher import fisher_tests
from fastexpr_kernels.jit import Bools

Direction = Literal["any", "up", "down", "separate"]
_FDR = 0.05


def ora(
    genes: Any,
    sets: SetsLike,
    universe: Any = None,
    *,
    fdr: float = _FDR,
    log2fc: float = 0.0,
    direction: Direction = "any",
    alternative: Alternative = "greater",
    mapping: IdMapping = None,
    min_size: int = 1,
    max_size: int | None = None,
) -> pd.DataFrame:
    """Test every set for over-representation among some genes, by Fisher's exact test.

    Parameters
    ----------
    genes
        A test table, whose universe is its genes that have a ``p_adj``; or a list of genes.
    sets
        A mapping from the name of each set to its genes, or a file of sets.
    universe
        For a list, and required: all the genes that could have been in it.
    fdr, log2fc
        A table's genes are selected if ``p_adj < fdr`` and their effect is at least this large.
    direction
        Select a table's genes in ``"any"`` direction, only ``"up"`` or ``"down"``, or test the two
        ``"separate"``, which gives each set two rows and adjusts them all together.
    alternative
        ``"greater"`` for over-representation, ``"less"`` or ``"two-sided"``.
    mapping
        Translates the data's ids into the sets': a column's name, a file, a dict or a table.
    min_size, max_size
        Test only sets with this many genes in the universe.

    Returns
    -------
    One row per tested set, by p-value: ``size``, ``overlap``, ``expected``, ``odds_ratio`` (the
    conditional estimate of ``fisher.test``), ``p_value``, ``p_adj`` (Benjamini-Hochberg) and the
    overlap's ``genes``, joined by semicolons.

    Examples
    --------
    >>> table = ora(list("abc"), {"first": list("abcd")}, universe=list("abcdefghij"))
    >>> table[["overlap", "p_value", "genes"]].round(4)
           overlap  p_value  genes
    set
    first        3   0.0333  a;b;c
    """
    side = side_of(alternative)
    require_choice("direction", direction, get_args(Direction))
    require_within("fdr", fdr, 0, 1)
    require_at_least("log2fc", log2fc, 0)
    if isinstance(genes, str | os.PathLike):
        genes = read_results(genes) if universe is None else read_gene_list(genes)
    if isinstance(genes, pd.DataFrame):
        if universe is not None:
            raise InputError(
                "A table's universe is its tested genes. Leave the universe out, or give a list "
                "of genes such as table.index."
            )
        evidence, selections = _from_table(genes, fdr, log2fc, direction)
    elif (fdr, log2fc, direction) != (_FDR, 0, "any"):
        raise InputError("fdr, log2fc and direction select from a test table, not from a list.")
    else:
        evidence, selections = _from_list(genes, universe)
    matched = match(
        evidence.genes, evidence.tested, evidence.merits, sets, mapping, (min_size, max_size)
    )
    chosen = {name: selected[matched.rows] for name, selected in selections.items()}
    if not any(selected.any() for selected in chosen.values()):
        warn("No gene is selected, so no set is over-represented. GSEA needs no cut-off.")
    parts = [_test(matched, selected, side) for selected in chosen.values()]
    columns = {} if direction == "any" else {"direction": np.repeat([*chosen], len(matched.sizes))}
    columns |= {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    record = evidence.record | {
        "method": "over-representation",
        "alternative": alternative,
        "universe": len(matched.rows),
        "selected": int(sum(selected.sum() for selected in chosen.values())),
    }
    info = matched.info if len(parts) == 1 else pd.concat([matched.info] * len(parts))
    return set_table(info, columns, record, columns["odds_ratio"])


def _test(matched: Matched, selected: Bools, side: float) -> dict[str, Any]:
    listed = np.flatnonzero(selected)
    listed, n_selected = listed[text_order(matched.labels[listed])], len(listed)
    numbers = np.full(len(selected), -1)
    numbers[listed] = np.arange(n_selected)
    shared = renumber(matched.members.indptr, matched.members.indices, numbers, n_selected)
    shared = shared.tocsc().tocsr()  # Which sorts each set's genes.
    overlaps = np.diff(shared.indptr).astype(np.int64)
    alike, tables = pd.factorize(overlaps * len(selected) + matched.sizes)
    tests = fisher_tests(*np.divmod(tables, len(selected)), n_selected, len(selected), side)
    p_values, odds = (values[alike] for values in tests)
    return {
        "size": matched.sizes,
        "overlap": overlaps,
        "expected": matched.sizes * (n_selected / len(selected)),
        "odds_ratio": odds,
        "p_value": p_values,
        "genes": matched.joined(listed[shared.indices], shared.indptr),
    }


def _from_table(
    table: pd.DataFrame, fdr: float, log2fc: float, direction: Direction
) -> tuple[Evidence, dict[str, Bools]]:
    if "p_adj" not in table:
        raise InputError(
            f"The table has no column 'p_adj' among {listing(table.columns, 8)}. For a list of "
            "genes, give all the genes that could have been in it with universe=."
        )
    p_adj, effect = numbers(table, "p_adj"), effects(table)
    if "stat" in table:
        evidence = evidence_of(table)
    else:
        scores = np.where(effect < 0, -1, 1) * (2 - p_adj)
        evidence = Evidence(table, scores, signed=not np.isnan(effect).all())
    # A gene that independent filtering set aside could not have been selected.
    evidence.scores[np.isnan(p_adj)] = np.nan
    if (log2fc or direction != "any") and not evidence.signed:
        raise InputError(
            "This test is of a whole term, so its genes have no direction or fold change to "
            "select by. Leave those options out, or compare two levels."
        )
    selected = (p_adj < fdr) & ((np.abs(effect) >= log2fc) | (log2fc == 0))
    if selected[evidence.tested].all():
        raise InputError(
            "Every gene of the table is selected, so there is nothing to compare them with. Give "
            "the whole table, not only its significant rows."
        )
    signs = {"any": selected, "up": evidence.scores > 0, "down": evidence.scores < 0}
    wanted = ["up", "down"] if direction == "separate" else [direction]
    return evidence, {name: selected & signs[name] for name in wanted}


def _from_list(genes: Any, universe: Any) -> tuple[Evidence, dict[str, Bools]]:
    if universe is None:
        raise InputError(
            "A list of genes needs the genes that could have been in it, such as all that were "
            "tested: give them with universe=. Or give the whole test table."
        )
    if isinstance(universe, str | os.PathLike):
        universe = read_gene_list(universe)
    listed, everything = _distinct(genes, "The genes"), _distinct(universe, "The universe")
    places = everything.get_indexer(listed)
    if len(outside := listed[places < 0]):
        message = (
            f"{len(outside):,} of the {len(listed):,} genes are not in the universe: "
            f"{listing(outside, 3)}."
        )
        if 2 * len(outside) > len(listed):
            raise InputError(f"{message} It has {listing(everything, 3)}.")
        warn(f"{message} They are left out.")
    selected = np.zeros(len(everything), bool)
    selected[places[places >= 0]] = True
    return Evidence(pd.DataFrame(index=everything), selected * 1.0, False), {"any": selected}


def _distinct(genes: Any, what: str) -> pd.Index:
    numeric = isinstance(genes, pd.Series) and genes.index.dtype.kind == "O"
    numeric = numeric and genes.dtype.kind in "bf"
    if numeric or isinstance(genes, pd.DataFrame | Mapping) or not isinstance(genes, Collection):
        raise InputError(f"{what} must be a list of ids, such as table.index.")
    ids = plain_ids(genes)
    index = pd.Index(ids[ids.astype(bool)], dtype=object)
    return index if index.is_unique else index.unique()
