"""The Gene Ontology's terms (OBO 1.2 and 1.4) and annotations (GAF 1 and 2)."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fastexpr.files import PathLike
from fastexpr.io import cells
from fastexpr.io.genesets.rows import open_lines
from fastexpr.io.grid import Grid, coded
from fastexpr.io.text import Block, Text

_TAGS = ("id", "name", "namespace", "is_a", "relationship", "alt_id", "is_obsolete", "replaced_by")
_OBO_LINE = re.compile(
    rf"\n[ \t]*+(?:\[(\w+)\]|({'|'.join(_TAGS)}|default-namespace)[ \t]*:[ \t]*(\S.*))",
    re.IGNORECASE,
)
_NAME_END = re.compile(r"\s(!|\{\w+=).*")
_ESCAPE = re.compile(r"\\(.)")
_TERM_IDS = re.compile(rb'(?:[ "]*+[A-Za-z_]++:\d++[ "]*+\0)*+')
# The columns of a GAF file that matter, and how many it has up to the last that is required.
_GAF_COLUMNS = {"id": 1, "symbol": 2, "qualifier": 3, "term": 4, "evidence": 6}
_GAF_WIDTH = 15


@dataclass(frozen=True, repr=False, eq=False)
class Ontology:
    """The result of ``read_obo``."""

    #: By id: ``name``, ``namespace`` and whether the term is ``obsolete``.
    terms: pd.DataFrame
    #: A row for each link: ``term``, ``relation`` (such as ``is_a``) and ``parent``.
    links: pd.DataFrame
    #: The id to use for each alternative id, and for each obsolete term with one replacement.
    aliases: dict[str, str]

    def __repr__(self) -> str:
        return f"<ontology of {len(self.terms):,} terms and {len(self.links):,} links>"


def read_obo(path: PathLike) -> Ontology:
    """Read an ontology, such as ``go-basic.obo``.

    Examples
    --------
    >>> _ = open("go.obo", "w").write("[Term]\\nid: GO:2\\nname: growth\\nis_a: GO:1 ! life\\n")
    >>> read_obo("go.obo").links.to_numpy().tolist()
    [['GO:2', 'is_a', 'GO:1']]
    """
    terms: dict[str, tuple[str, str, bool]] = {}
    links, alternatives, replacements, default = [], dict[str, str](), {}, ""
    with open_lines(path) as text:
        for kind, tags in _stanzas(text):
            default = tags.get("default-namespace", [default])[0]
            if kind != "term":
                continue
            if len(ids := tags.get("id", [])) != 1:
                which = ids[1] if ids else tags.get("name", [f"number {len(terms) + 1}"])[0]
                raise text.error(f"the term {which!r} needs a [Term] line and one id of its own.")
            term = ids[0].split()[0]
            name = _NAME_END.sub("", tags.get("name", [""])[0])
            name = (_ESCAPE.sub(r"\1", name) if "\\" in name else name).strip()
            namespace = "".join(tags.get("namespace", [default])[0].split()[:1])
            obsolete = tags.get("is_obsolete", [""])[0].lower().startswith("true")
            terms.setdefault(term, (name, namespace, obsolete))
            links += [(term, "is_a", value.split()[0]) for value in tags.get("is_a", [])]
            for value in tags.get("relationship", []):
                if len(words := value.split()) < 2:
                    raise text.error(f"the relationship {value!r} of {term} names no term.")
                links.append((term, words[0], words[1]))
            alternatives |= {value.split()[0]: term for value in tags.get("alt_id", [])}
            if obsolete and len(successors := tags.get("replaced_by", [])) == 1:
                replacements[term] = successors[0].split()[0]
        if not terms:
            raise text.error("there is no [Term], so this is not an OBO file.")
    return Ontology(
        pd.DataFrame(list(terms.values()), list(terms), ["name", "namespace", "obsolete"]),
        pd.DataFrame(links, columns=["term", "relation", "parent"]),
        replacements | alternatives,
    )


def read_gaf(path: PathLike) -> pd.DataFrame:
    """Read Gene Ontology annotations, such as ``goa_human.gaf.gz``.

    Returns
    -------
    A row for each annotation: the gene's ``id`` and ``symbol``, the ``term``, the ``evidence``
    code, and whether it is ``negated`` by a ``NOT`` qualifier.

    Examples
    --------
    >>> row = "SGD S1 HXK1 NOT|enables GO:0004396 PMID:1 IDA - F - - protein taxon:1 20200101 SGD"
    >>> _ = open("yeast.gaf", "w").write(row.replace(" ", "\\t"))
    >>> read_gaf("yeast.gaf").to_numpy().tolist()
    [['S1', 'HXK1', 'GO:0004396', 'IDA', True]]
    """
    parts = {name: bytearray() for name in _GAF_COLUMNS}
    with open_lines(path) as text:
        for block in text.blocks():
            rows = _annotations(text, block)
            for name, at in _GAF_COLUMNS.items():
                parts[name] += rows.packed(at)
    columns = {}
    for name, packed in parts.items():
        codes, distinct = coded(packed)
        if not distinct:
            raise text.error("there are no annotations.")
        if name == "qualifier":
            words = (re.split(r'[|, "]', cell.strip().upper()) for cell in distinct)
            negated = np.array(["NOT" in qualifier for qualifier in words])[codes]
        else:
            columns[name] = np.array([cell.strip().strip('"') for cell in distinct], object)[codes]
    return pd.DataFrame(columns | {"negated": negated}, copy=False)


def _stanzas(text: Text) -> Iterator[tuple[str, dict[str, list[str]]]]:
    """The kind of each stanza, starting with the header, and the values of the tags that matter."""
    kind, tags = "", dict[str, list[str]]()
    for block in text.blocks():
        for opening, tag, value in _OBO_LINE.findall("\n" + block.text):
            if opening:
                yield kind, tags
                kind, tags = opening.lower(), {}
            else:
                tags.setdefault(tag.lower(), []).append(value)
    yield kind, tags


def _annotations(text: Text, block: Block) -> Grid:
    """The rows that are no remarks."""
    rows = Grid.cut(text.without_zeros(block), "\t", block.first_line)
    rows = rows.take(~rows.opens_with("!"))
    kept, terms = rows.widths >= _GAF_WIDTH, rows.packed(_GAF_COLUMNS["term"])
    if not _TERM_IDS.fullmatch(terms):
        kept &= [bool(_TERM_IDS.fullmatch(term + b"\0")) for term in terms.split(b"\0")[:-1]]
    for at in np.flatnonzero(~kept).tolist():
        line = "\t".join(row := rows.row(at))
        if not (line.lstrip(' "').startswith("!") or cells.is_filler([c.strip() for c in row])):
            raise text.error(
                f"{line[:60]!r} is not a GAF annotation, which has at least {_GAF_WIDTH} "
                "cells, separated by tabs, with a term's id in the fifth.",
                rows.numbers[at],
            )
    return rows.take(kept)
