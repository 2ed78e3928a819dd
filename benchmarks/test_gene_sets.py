"""Reading gene sets, rankings and the Gene Ontology, beside GSEApy, pandas and plain Python."""

from collections import defaultdict
from functools import cache

import numpy as np
import pandas as pd
import pytest

import fastexpr as fx
from benchmarks.test_enrich import study
from fastexpr.io import genesets
from tests.support import assert_agrees

GAF_COLUMNS = {1: "id", 2: "symbol", 3: "qualifier", 4: "term", 6: "evidence"}


def test_read_gmt(race, toy, tmp_path):
    gseapy, path = pytest.importorskip("gseapy"), tmp_path / "sets.gmt"
    lines = ("\t".join([name, "made up", *genes]) for name, genes in study(toy)[1].items())
    path.write_text("\n".join(lines))
    ours = race.ours(lambda: fx.enrich.read_gene_sets(path))
    assert dict(ours) == race.peer("GSEApy", lambda: gseapy.read_gmt(str(path)))
    race.finish()


def test_read_set_table(race, toy, tmp_path):
    path = tmp_path / "sets.csv"
    pd.Series(study(toy)[1], name="gene").explode().to_csv(path, index_label="pathway")
    ours = race.ours(lambda: fx.enrich.read_set_table(path))
    theirs = race.peer("pandas", lambda: pd.read_csv(path).groupby("pathway")["gene"].agg(list))
    assert dict(ours) == theirs.to_dict()
    race.finish()


@pytest.mark.parametrize("reader", ["read_rnk", "read_results", "read_gene_list"])
def test_read_genes(race, toy, tmp_path, reader):
    path, table = tmp_path / "genes.txt", study(toy)[0].to_frame("stat").rename_axis("gene")
    table = table.iloc[:, : int(reader != "read_gene_list")]
    table.to_csv(path, sep="\t")
    ours = race.ours(lambda: getattr(genesets, reader)(path))
    theirs = race.peer("pandas", lambda: pd.read_csv(path, sep="\t", index_col=0))
    ours = pd.DataFrame(index=ours) if isinstance(ours, list) else pd.DataFrame(ours)
    assert ours.index.tolist() == theirs.index.tolist()
    np.testing.assert_allclose(ours.to_numpy(float), theirs.to_numpy(float))
    race.finish()


@pytest.fixture
def go(toy, tmp_path):
    """An OBO and a GAF file of half the size of the Gene Ontology's for humans."""
    n_terms, n_annotations = (200, 1000) if toy else (22_000, 300_000)
    rng, obo, gaf = np.random.default_rng(0), tmp_path / "go.obo", tmp_path / "go.gaf"
    stanzas = ["[Term]\nid: GO:0000000\nname: root\nnamespace: biological_process\n"]
    for term in range(1, n_terms):
        parents = np.unique(rng.integers(term // 4, term // 2 + 1, 1 + (term % 3 == 0)))
        stanzas.append(
            f"[Term]\nid: GO:{term:07}\nname: process {term}\nnamespace: biological_process\n"
            f'def: "{"A made-up process. " * 10}" []\nsynonym: "pathway {term}" EXACT []\n'
            + "".join(f"is_a: GO:{parent:07} ! process {parent}\n" for parent in parents)
        )
    obo.write_text("\n".join(stanzas))
    rest = "PMID:1\tIDA\t\tP\ta made-up protein\t\tprotein\ttaxon:9606\t20200101\tUniProt\t\t"
    rows = (
        f"UniProtKB\tP{gene}\tG{gene}\tinvolved_in\tGO:{term:07}\t{rest}\n"
        for gene, term in rng.integers(n_terms, size=(n_annotations, 2)).tolist()
    )
    gaf.write_text("".join(rows))
    return obo, gaf


def parents_in(obo):
    """Only the links: no names, namespaces, aliases or checks."""
    parents = {}
    with obo.open() as lines:
        for line in lines:
            if line.startswith("id: "):
                own = parents[line.split()[1]] = []
            elif line.startswith("is_a: "):
                own.append(line.split()[1])
    return parents


def annotations_in(gaf):
    table = pd.read_csv(gaf, sep="\t", header=None, usecols=list(GAF_COLUMNS), comment="!")
    return table.rename(columns=GAF_COLUMNS)


def test_read_gaf(race, go):
    ours = race.ours(lambda: fx.enrich.read_gaf(go[1])).drop(columns="negated")
    theirs = race.peer("pandas", lambda: annotations_in(go[1]))
    assert (ours.to_numpy() == theirs[ours.columns].to_numpy()).all()
    race.finish()


def test_go_sets(race, go):
    """From both files, so this times ``read_obo`` too."""

    def with_python():
        parents, sets = parents_in(go[0]), defaultdict(set)
        lineage = cache(lambda term: {term}.union(*map(lineage, parents[term])))
        for term, genes in annotations_in(go[1]).groupby("term")["symbol"].agg(set).items():
            for ancestor in lineage(term):
                sets[ancestor] |= genes
        return sets

    ours, theirs = race.ours(lambda: fx.enrich.go_sets(*go)), race.peer("Python", with_python)
    assert set(ours) == set(theirs)
    assert all(set(ours[term]) == theirs[term] for term in list(ours)[::20])
    race.finish()


def test_running_score(race, toy):
    ranking, sets = study(toy)

    def with_pandas():
        ordered = ranking.sort_values(ascending=False)
        member = ordered.index.isin(sets["set0"])
        hits = (ordered.abs() * member).cumsum()
        return hits / hits.iloc[-1] - (~member).cumsum() / (~member).sum()

    ours = race.ours(lambda: fx.enrich.running_score(ranking, sets["set0"]))
    assert_agrees(ours["running"], race.peer("pandas", with_pandas), 1e-9)
    race.finish()
