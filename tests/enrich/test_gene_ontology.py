import pandas as pd
import pytest

import fastexpr as fx
from tests.support import data_path

OBO = r"""format-version: 1.2
default-namespace: biological_process

[Term]
id: GO:1
name: root

[Term]
id: GO:2
name: growth\, fast ! a remark
alt_id: GO:20
is_a: GO:1 ! root

[Term]
id: GO:3
name: step
relationship: part_of GO:20 {source="x"} ! growth

[Term]
id: GO:4
name: control
is_a: GO:1
relationship: regulates GO:2
relationship: has_part GO:3

[Term]
id: GO:5
is_obsolete: true
replaced_by: GO:3

[Term]
id: GO:6
is_obsolete: true
consider: GO:2

[Term]
id: GO:7
name: enzyme
namespace: molecular_function
relationship: part_of GO:2

[Typedef]
id: part_of
is_a: GO:1
"""
ROWS = [
    ("A", "", "GO:3", "IDA"),
    ("B", "involved_in", "GO:20", "IEA"),
    ("C", "NOT|involved_in", "GO:3", "IDA"),
    ("C", "", "GO:4", "IDA"),
    ("D", "", "GO:5", "IMP"),
    ("E", "", "GO:6", "IDA"),
    ("F", "enables", "GO:7", "IDA"),
]


@pytest.fixture
def files(tmp_path):
    lines = [
        f"DB\tid{g}\t{g}\t{q}\t{t}\tref\t{e}\t\tP\t\t\tgene\ttaxon:1\t2020\tDB\n"
        for g, q, t, e in ROWS
    ]
    (tmp_path / "go.obo").write_text(OBO)
    (tmp_path / "go.gaf").write_text("".join(["!gaf-version: 2.2\n", *lines]))
    return tmp_path / "go.obo", tmp_path / "go.gaf"


def test_inheritance_negation_and_old_ids(files):
    with pytest.warns(fx.FastexprWarning, match="1 of 6 annotations .* obsolete .*'GO:6'"):
        sets = fx.enrich.go_sets(*files)
    expected = {"GO:1": "ABCD", "GO:2": "ABD", "GO:3": "AD", "GO:4": "C", "GO:7": "F"}
    assert {term: "".join(genes) for term, genes in sets.items()} == expected
    table = fx.enrich.ora(list("ABD"), sets, list("ABCDEF"))
    assert table.iloc[0, :2].tolist() == ["growth, fast", "biological_process"]


@pytest.mark.filterwarnings("ignore")
def test_namespace_ids_and_evidence(files):
    assert dict(fx.enrich.go_sets(*files, "MF", ids="id")) == {"GO:7": ["idF"]}
    assert fx.enrich.go_sets(*files, exclude_evidence=["IEA", "imp"])["GO:2"] == ["A"]
    with pytest.raises(fx.InputError, match="namespace must be one of"):
        fx.enrich.go_sets(*files, "process")
    with pytest.raises(fx.InputError, match="share no current one"):
        fx.enrich.go_sets(files[0], pd.DataFrame({"symbol": ["A"], "term": ["HP:1"]}))


@pytest.mark.filterwarnings("ignore")
def test_slim_equals_a_walk_up_the_graph():
    ontology = fx.enrich.read_obo(data_path("genesets/go/goslim_generic.obo"))
    annotations = fx.enrich.read_gaf(data_path("genesets/go/goa_yeast.gaf"))
    assert (len(ontology.terms), len(annotations)) == (149, 587)
    links = ontology.links.query("relation in ('is_a', 'part_of')")
    spaces, expected = ontology.terms["namespace"], {}
    for gene, term in zip(annotations["symbol"], annotations["term"], strict=True):
        waiting = [term] if term in spaces else []
        while waiting:
            expected.setdefault(at := waiting.pop(), set()).add(gene)
            waiting += [p for p in links["parent"][links["term"] == at] if spaces[p] == spaces[at]]
    sets = fx.enrich.go_sets(ontology, annotations)
    assert {term: set(genes) for term, genes in sets.items()} == expected
