import numpy as np
import pandas as pd
import pytest

import fastexpr as fx

SYMBOLS = [f"ABC{i}" for i in range(50)]
ENSEMBL = [f"ENSG{i:011}" for i in range(50)]
SCORES = np.linspace(4, -3, 50)
SETS = {"top": SYMBOLS[:20:2], "spread": SYMBOLS[::3], "bottom": SYMBOLS[-9:]}


def scores(table):
    return table[["size", "es", "p_value"]]


def test_poor_overlap_shows_both_kinds_of_id():
    with pytest.raises(fx.InputError, match=r"Only 0 of .*'ABC\d+'.*'ENSG\d+'.*mapping="):
        fx.enrich.gsea(pd.Series(SCORES, ENSEMBL), SETS)
    with pytest.raises(fx.InputError, match="differ in case"):
        fx.enrich.ora(["Abc1"], SETS, [symbol.title() for symbol in SYMBOLS])
    with pytest.raises(fx.InputError, match="The mapping has only 0"):
        fx.enrich.gsea(pd.Series(SCORES, ENSEMBL), SETS, mapping={"7157": "TP53"})


def test_versions_numbers_and_every_form_of_mapping(tmp_path):
    expected = fx.enrich.gsea(pd.Series(SCORES, SYMBOLS), SETS)
    table = pd.DataFrame({"stat": SCORES, "symbol": SYMBOLS}, [f"{id_}.12" for id_ in ENSEMBL])
    export = pd.DataFrame({"Gene name": SYMBOLS, "type": "coding", "Gene stable ID": ENSEMBL})
    export.to_csv(tmp_path / "ids.csv", index=False)
    by_id = dict(zip(ENSEMBL, SYMBOLS, strict=True))
    for mapping in ("symbol", table["symbol"], by_id, export, tmp_path / "ids.csv"):
        pd.testing.assert_frame_equal(fx.enrich.gsea(table, SETS, mapping=mapping), expected)
    for data_id, set_id in (("ENSG{:011}.3".format, "ENSG{:011}.7".format), (str, float)):
        sets = {name: [set_id(int(g[3:])) for g in genes] for name, genes in SETS.items()}
        found = fx.enrich.gsea(pd.Series(SCORES, [data_id(i) for i in range(50)]), sets)
        pd.testing.assert_frame_equal(scores(found), scores(expected))


def test_other_dotted_ids_keep_their_ending():
    ids = ["AC0001.1", "AC0001.2", "ENSA.1", "x"]
    assert fx.enrich.ora(ids[:1], {"set": ids[1:3]}, ids)["overlap"].tolist() == [0]


@pytest.mark.parametrize("seed", range(3))
def test_the_row_with_the_highest_mean_stands_for_an_id(seed):
    best = pd.DataFrame({"mean": 5.0, "stat": SCORES, "symbol": SYMBOLS})
    faint, weak = best.assign(mean=1.0, stat=-9 * SCORES), best.assign(stat=SCORES / 2)
    table = pd.concat([best, faint, weak, best.assign(symbol=None)], ignore_index=True)
    found = fx.enrich.gsea(table.sample(frac=1, random_state=seed), SETS, mapping="symbol")
    pd.testing.assert_frame_equal(found, fx.enrich.gsea(pd.Series(SCORES, SYMBOLS), SETS))


def test_a_row_with_two_ids_counts_once():
    mapping = {"p1": ["B", "A"], "p2": "C", "p3": "D", "p4": "E"}
    table = fx.enrich.ora(["p1"], {"set": list("ABC")}, list(mapping), mapping=mapping)
    assert table[["size", "overlap", "genes"]].to_numpy().tolist() == [[2, 1, "A/B"]]


def test_sets_of_many_long_and_odd_names_survive():
    rng = np.random.default_rng(0)
    names = [f"{'é' * (i % 11)}{i}" for i in range(70_000)]
    sets = {f"s{i}": [names[j] for j in rng.permutation(70_000)[:40_000]] for i in range(3)}
    assert dict(fx.enrich.GeneSets.of(sets | {"none": []})) == sets | {"none": []}
    odd = {"set": ["a\0b", " c ", "", "c"], "mixed": [1, None, np.nan, 2.0, "1"]}
    assert dict(fx.enrich.GeneSets.of(odd)) == {"set": ["a\0b", "c"], "mixed": ["1", "2"]}


@pytest.mark.parametrize("heading", ["gene", "ENTREZID", "index", "Unnamed: 0"])
def test_row_numbers_do_not_pass_for_entrez_ids(heading):
    entrez = pd.Index(np.random.default_rng(0).permutation(400)[:200], name=heading)
    table = pd.DataFrame({"stat": np.linspace(3, -3, 200)}, entrez)
    sets = {"top": entrez[:60:3]}
    found = fx.enrich.gsea(table.reset_index().sort_values("stat").iloc[1:], sets)
    pd.testing.assert_frame_equal(found, fx.enrich.gsea(table.iloc[:-1], sets))
