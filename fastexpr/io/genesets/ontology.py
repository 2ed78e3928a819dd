"""The Gene Ontology's terms (OBO 1.2 and 1.4) and annotations (GAF 1 and 2)."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fastexpr.files import PathLike
from fastexpr.io import cells
from fastexpr.io.genesets.rows import open_lines
from fastexpr.io.text import Text

_TAGS = ("id", "name", "namespace", "is_a", "relationship", "alt_id", "is_obsolete", "replaced_by")
_OBO_LINE = re.compile(
    rf"^[ \t]*(?:\[(\w+)\]|({'|'.join(_TAGS)}|default-namespace)[ \t]*:[ \t]*(\S.*))",
    re.MULTILINE | re.IGNORECASE,
)
_NAME_END = re.compile(r"\s(!|\{\w+=).*")
_ESCAPE = re.compile(r"\\(.)")
_TERM_ID = re.compile(r"[A-Za-z_]+:\d+")
# The columns of a GAF file that matter, and how many it has up to the last that is required.
_GAF_COLUMNS = ("id", "symbol", "qualifier", "term", "evidence")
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
            name = _ESCAPE.sub(r"\1", _NAME_END.sub("", tags.get("name", [""])[0])).strip()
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
    parts, terms = [], set[str]()
    with open_lines(path) as text:
        for block in text.blocks():
            rows = _annotations(text, block.text.split("\n"), block.first_line, terms)
            parts += [np.array(rows, object).reshape(-1, len(_GAF_COLUMNS))]
        if not sum(map(len, parts)):
            raise text.error("there are no annotations.")
    table = pd.DataFrame()
    for name, column in zip(_GAF_COLUMNS, np.concatenate(parts).T, strict=True):
        codes, distinct = pd.factorize(column)
        table[name] = np.array([cell.strip().strip('"') for cell in distinct], object)[codes]
    codes, qualifiers = pd.factorize(table.pop("qualifier"))
    negating = np.array(["NOT" in re.split(r"[|, ]", cell.upper()) for cell in qualifiers])
    return table.assign(negated=negating[codes])


def _stanzas(text: Text) -> Iterator[tuple[str, dict[str, list[str]]]]:
    """The kind of each stanza, starting with the header, and the values of the tags that matter."""
    kind, tags = "", dict[str, list[str]]()
    for block in text.blocks():
        for opening, tag, value in _OBO_LINE.findall(block.text):
            if opening:
                yield kind, tags
                kind, tags = opening.lower(), {}
            else:
                tags.setdefault(tag.lower(), []).append(value)
    yield kind, tags


def _annotations(text: Text, lines: list[str], first_line: int, terms: set[str]) -> list[str]:
    """The cells that matter, row after row. ``terms`` gathers the ids that have been checked."""
    found: list[str] = []
    for number, line in enumerate(lines, first_line):
        row = line.split("\t", 7)
        if line.count("\t") < _GAF_WIDTH - 1 or row[4] not in terms or line[0] == "!":
            row = line.split("\t")
            if line.lstrip(' "').startswith("!") or cells.is_filler([c.strip() for c in row]):
                continue
            if len(row) < _GAF_WIDTH or not _TERM_ID.fullmatch(row[4].strip(' "')):
                raise text.error(
                    f"{line[:60]!r} is not a GAF annotation, which has at least {_GAF_WIDTH} "
                    "cells, separated by tabs, with a term's id in the fifth.",
                    number,
                )
            terms.add(row[4])
        found += row[1], row[2], row[3], row[4], row[6]
    return found
