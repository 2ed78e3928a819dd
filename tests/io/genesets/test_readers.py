import gzip

import numpy as np
import pytest

import fastexpr as fx

SETS = {"one": ["NA", "007"], "two": ["SET"]}


@pytest.fixture
def read(tmp_path):
    def run(reader, content, **options):
        (tmp_path / "file").write_bytes(content.encode() if isinstance(content, str) else content)
        return reader(tmp_path / "file", **options)

    return run


@pytest.mark.parametrize(
    "content",
    [
        "one\tna\tNA\t007\ntwo\t\tSET\n",
        "\ufeff# note\r\none\tx\t NA \t007\tNA\r\n\r\ntwo\tx\tSET\t\t",
        '"one","a, b",NA,007\ntwo,x,SET,\n',
        gzip.compress("one\tx\tNA\t007\ntwo\tx\tSET\ntwo\tx\tSET\n".encode("utf-16"), mtime=0),
    ],
)
def test_gmt(read, content):
    assert dict(read(fx.io.read_gmt, content)) == SETS


@pytest.mark.parametrize(
    "content",
    [
        "one\tNA\none\t007\ntwo\tSET\n",
        "My sets\ngene;pathway\nNA;one\n007;one\nSET;two\nlone;\n",
        "gs_cat,gs_name,gene_symbol\nH,one,NA\nH,two,SET\nH,one,007\n",
        "hsa:NA\tpath:one\nhsa:007\tpath:one\nhsa:SET\tpath:two\n",
        "path:one\thsa:NA\npath:one\thsa:007\npath:two\thsa:SET\n",
    ],
)
def test_set_tables(read, content):
    assert dict(read(fx.io.read_set_table, content)) == SETS


def test_reactome_export_and_named_columns(read):
    row = "{0}\tR-HSA-1\thttps://reactome.org/R-HSA-1\tCell cycle\tIEA\tHomo sapiens\n"
    sets = read(fx.io.read_set_table, row.format(1) + row.format(10))
    assert (dict(sets), sets.info.iloc[0, 0]) == ({"R-HSA-1": ["1", "10"]}, "Cell cycle")
    assert dict(read(fx.io.read_set_table, "x,y,z\n1,2,3\n", set_column="z", gene_column=0)) == {
        "3": ["1"]
    }


@pytest.mark.parametrize(
    "content",
    ["007\t1.5\nNA\t-2\nx\tNA\n", "# t\nID\tt\n007\t1.5\nNA\t-2e0\nx\t\n", "007;1,5\nNA;-2\nx;\n"],
)
def test_rnk(read, content):
    ranking = read(fx.io.read_rnk, content)
    assert ranking.index.tolist() == ["007", "NA", "x"]
    np.testing.assert_array_equal(ranking, [1.5, -2, np.nan])


@pytest.mark.parametrize(
    ("reader", "content", "message"),
    [
        ("read_gmt", "a\tx\tA\na\tx\tB\n", "line 2: 'a' is also the name"),
        ("read_gmt", "a\tx\tA\nb x B\n", "line 2: .* separated by tabs"),
        ("read_gmt", "", "no line has"),
        ("read_rnk", "a\t1\nb\thigh\n", "line 2: 'b high' is not a gene and one score"),
        ("read_rnk", "a\t1\t2\nb\t3\t4\n", "line 1"),
        ("read_set_table", "a\tb\tc\n", "cannot tell the sets"),
        ("read_gene_list", "TP53\nEGFR, MYC\n", "line 2: .* not one gene"),
        ("read_obo", "id: GO:1\n", "not an OBO file"),
        ("read_obo", "[Term]\nid: GO:1\nid: GO:2\n", "'GO:2' needs a .Term. line"),
        ("read_gaf", "!gaf-version: 2.2\nDB\tid\tA\t\tGO:1\n", "line 2: .* not a GAF annotation"),
    ],
)
def test_faults_are_named(read, reader, content, message):
    with pytest.raises(fx.InputError, match=message):
        read(getattr(fx.io, reader), content)


def test_results_in_another_order_and_spelling(read):
    table = read(fx.io.read_results, "P Value,STAT,note,Gene\n0.5,-1.5,x,007\n")
    assert table.to_dict("index") == {"007": {"p_value": 0.5, "stat": -1.5, "note": "x"}}
    assert read(fx.io.read_gene_list, "Ids\nSet\n") == ["Ids", "Set"]
