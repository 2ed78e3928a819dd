"""Gene sets from the Gene Ontology: a term has the genes of all the terms below it."""

import os
from collections.abc import Collection
from typing import Any, Literal

import numpy as np
import pandas as pd

from fastexpr.errors import InputError, listing, require_choice, warn
from fastexpr.files import PathLike
from fastexpr.io.genesets import GeneSets, Ontology, read_gaf, read_obo
from fastexpr.io.genesets.collection import as_text_ids, incidence
from fastexpr_kernels.jit import Ints

_INHERITED = ("is_a", "part_of")
_SHORT = {"bp": "biological_process", "mf": "molecular_function", "cc": "cellular_component"}
# The Gene Ontology is under 20 levels deep. The work for a long chain grows with its square.
_MOST_LEVELS = 200


def go_sets(
    ontology: Ontology | PathLike,
    annotations: pd.DataFrame | PathLike,
    namespace: str | None = None,
    *,
    ids: Literal["symbol", "id"] = "symbol",
    exclude_evidence: Collection[str] = (),
) -> GeneSets:
    """The genes of each Gene Ontology term, inherited through ``is_a`` and ``part_of``.

    Parameters
    ----------
    ontology, annotations
        An OBO and a GAF file, or what ``read_obo`` and ``read_gaf`` made of them. Any table with
        the columns ``term`` and ``symbol`` (or ``id``) serves as annotations.
    namespace
        ``"biological_process"``, ``"molecular_function"`` or ``"cellular_component"``, or
        ``"BP"``, ``"MF"`` or ``"CC"``. By default all three.
    ids
        Whether genes go by their ``"symbol"`` or by the database's ``"id"``.
    exclude_evidence
        Evidence codes to leave out, such as ``["IEA"]``.

    Returns
    -------
    The terms that have genes, by id, with their ``description`` and ``namespace`` in ``info``.

    Notes
    -----
    ``NOT`` annotations are left out. An alternative id counts for its term, and an obsolete term
    for its one replacement, or else for none. Genes are not inherited across namespaces.

    Examples
    --------
    >>> _ = open("go.obo", "w").write("[Term]\\nid: GO:1\\n[Term]\\nid: GO:2\\nis_a: GO:1\\n")
    >>> dict(go_sets("go.obo", pd.DataFrame({"symbol": ["A", "B"], "term": ["GO:1", "GO:2"]})))
    {'GO:1': ['A', 'B'], 'GO:2': ['B']}
    """
    require_choice("ids", ids, ["symbol", "id"])
    ontology = ontology if isinstance(ontology, Ontology) else read_obo(ontology)
    terms = ontology.terms[~ontology.terms["obsolete"]]
    if namespace is not None:
        namespace = _SHORT.get(str(namespace).lower(), namespace)
        require_choice("namespace", namespace, terms["namespace"].unique())
    if isinstance(annotations, str | os.PathLike):
        annotations = read_gaf(annotations)
    annotations = _affirmed(annotations, ids, exclude_evidence)
    rows = _positions(annotations["term"], terms.index, ontology.aliases)
    _report_lost(annotations["term"][rows < 0], len(rows), ontology)
    codes, distinct = pd.factorize(annotations[ids])
    numbers, genes = pd.factorize(as_text_ids(distinct), sort=True)
    columns = np.append(numbers, -1)[codes]
    direct = incidence(rows, columns, (len(terms), len(genes)))
    members = _descendants(ontology, terms) @ direct
    wanted = (np.diff(members.indptr) > 0) & (namespace is None or terms["namespace"] == namespace)
    if not (wanted := np.asarray(wanted)).any():
        raise InputError(f"No gene is annotated to a term of {namespace}.")
    info = terms.loc[wanted, ["name", "namespace"]].rename(columns={"name": "description"})
    by_gene = members[np.flatnonzero(wanted)].tocsc()
    used = np.flatnonzero(np.diff(by_gene.indptr))
    return GeneSets(info, pd.Index(genes[used], dtype=object), by_gene[:, used].tocsr())


def _affirmed(annotations: Any, ids: str, excluded: Collection[str]) -> pd.DataFrame:
    needed = ["term", ids, *(["evidence"] if len(excluded) else [])]
    if not isinstance(annotations, pd.DataFrame) or not set(needed) <= set(annotations):
        raise InputError(f"The annotations must be a GAF file or a table with {listing(needed)}.")
    kept = np.ones(len(annotations), bool)
    if "negated" in annotations:
        kept &= ~annotations["negated"].to_numpy(bool)
    if len(excluded):
        codes = [code.upper() for code in ([excluded] if isinstance(excluded, str) else excluded)]
        kept &= ~annotations["evidence"].isin(codes).to_numpy()
    if not kept.any():
        raise InputError("No annotation is left without the negated and the excluded ones.")
    return annotations.loc[kept, ["term", ids]]


def _positions(ids: pd.Series, current: pd.Index, aliases: dict[str, str]) -> Ints:
    """Where the term that each id now stands for is among the current ones, or -1."""
    codes, distinct = pd.factorize(ids)
    found = current.get_indexer(distinct)
    for at in np.flatnonzero(found < 0).tolist():
        term = distinct[at]
        # A replacement may itself have been replaced or merged since.
        for _ in range(_MOST_LEVELS):
            if term in current or term not in aliases:
                break
            term = aliases[term]
        found[at] = current.get_indexer(pd.Index([term]))[0] if term in current else -1
    return np.append(found, -1)[codes]


def _report_lost(lost: pd.Series, n_annotations: int, ontology: Ontology) -> None:
    if len(lost) == n_annotations:
        raise InputError(
            f"The annotations have terms such as {listing(lost.unique(), 3)}, and the ontology "
            f"has {listing(ontology.terms.index, 3)}, but they share no current one."
        )
    obsolete = lost.isin([*ontology.terms.index, *ontology.aliases])
    for terms, kind in (
        (lost[obsolete], "are obsolete and have no one replacement"),
        (lost[~obsolete], "the ontology lacks, as a slim or an older release does"),
    ):
        if len(terms):
            warn(
                f"{len(terms):,} of {n_annotations:,} annotations are left out. They are to terms "
                f"that {kind}: {listing(terms.unique(), 3)}."
            )


def _descendants(ontology: Ontology, terms: pd.DataFrame) -> Any:
    """A boolean array, (terms, terms), of each term and all that are below it."""
    links = ontology.links[ontology.links["relation"].isin(_INHERITED)]
    children = terms.index.get_indexer(pd.Index(links["term"]))
    parents = _positions(links["parent"], terms.index, ontology.aliases)
    spaces, own = pd.factorize(terms["namespace"])[0], np.arange(len(terms))
    parents[spaces[parents] != spaces[children]] = -1
    shape = len(terms), len(terms)
    below = incidence(np.append(parents, own), np.append(children, own), shape)
    step = below
    for _ in range(_MOST_LEVELS):
        if (deeper := step @ below).nnz == below.nnz:
            return below
        below = deeper
    raise InputError(f"The ontology is more than {_MOST_LEVELS} levels deep.")
