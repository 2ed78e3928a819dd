import numpy as np
import pandas as pd
import pytest

import fastexpr as fx

CLEAN = "sample,group,dose,plate\n007,contrôle,0.5,01\n1.10,treated,10,02\nNA,treated,,01\n"
EXPECTED = pd.DataFrame(
    {
        "group": ["contrôle", "treated", "treated"],
        "dose": [0.5, 10, np.nan],
        "plate": ["01", "02", "01"],
    },
    index=["007", "1.10", "NA"],
)
VARIANTS = {
    "clean": CLEAN.encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "excel unicode": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "windows": CLEAN.encode("cp1252"),
    "decimal comma": CLEAN.replace(",", ";").replace("0.5", "0,5").encode(),
    "r header": CLEAN.removeprefix("sample,").replace(",,", ",NA,").encode(),
    "title": ("My samples\nSaved by,the core\n\n" + CLEAN).encode(),
    "padded": CLEAN.replace(",", " , ").encode(),
    "trailing": (CLEAN.replace("\n", ",\n") + ",,,,\n\n").encode(),
    "full width": CLEAN.replace("treated,10", "\uff54reated,\uff11\uff10").encode(),
    "quotes": CLEAN.replace("treated", '"treated "').encode(),
}


@pytest.fixture
def counts(tmp_path):
    (tmp_path / "counts.csv").write_text("gene,NA,007,1.10\ng1,1,2,3\ng2,4,5,6\n")
    return tmp_path / "counts.csv"


@pytest.mark.parametrize("variant", VARIANTS)
def test_saved_again_gives_the_clean_table(tmp_path, counts, variant):
    (path := tmp_path / "samples.csv").write_bytes(VARIANTS[variant])
    for table in (fx.io.read_samples(path), fx.read(counts, path).samples.loc[EXPECTED.index]):
        pd.testing.assert_frame_equal(table, EXPECTED, check_names=False, check_dtype=False)


def test_extra_rows_do_not_spoil_a_column_and_any_column_can_hold_the_ids(tmp_path, counts):
    path = tmp_path / "samples.csv"
    path.write_text('age,note,run\nunknown,,x\n30,"two\nlines",007\n41,,NA\n52,,1.10\n')
    samples = fx.read(counts, path).samples
    assert samples["age"].tolist() == [41, 30, 52]
    assert samples.loc["007", "note"] == "two\nlines"


def test_a_first_gene_that_spells_a_column_of_the_table_stays_a_gene(tmp_path):
    (tmp_path / "counts.csv").write_text("x,a,b,c\ng1,0,1,2\ng2,4,5,6\n")
    (tmp_path / "samples.csv").write_text("sample,day\na,0\nb,1\nc,2\n")
    data = fx.read(tmp_path / "counts.csv", tmp_path / "samples.csv")
    assert data.to_frame().to_dict("list") == {"a": [0, 4], "b": [1, 5], "c": [2, 6]}


def test_what_is_a_label_and_what_a_number(tmp_path):
    path = tmp_path / "samples.tsv"
    path.write_text("id\tgene\trin\na\tnull\t7.125\nb\tNa\t8\nc\tNone\t9\nd\twt\t6.375\n")
    table = fx.io.read_samples(path).to_dict("list")
    assert table == {"gene": ["null", "Na", "None", "wt"], "rin": [7.125, 8, 9, 6.375]}
    path.write_text("id;weight\na;1,500\nb;2,250\n")
    assert fx.io.read_samples(path)["weight"].tolist() == [1.5, 2.25]


def test_labels_that_differ_in_case_never_become_two_groups(tmp_path):
    counts = fx.simulate.counts(50, 6).to_frame()
    counts.to_csv(tmp_path / "counts.csv")
    groups = ["Control", "control ", "Control", "ko", "ko", "ko"]
    pd.Series(groups, counts.columns, name="group").to_csv(tmp_path / "samples.csv")
    data = fx.read(tmp_path / "counts.csv", tmp_path / "samples.csv")
    with pytest.raises(fx.InputError, match="only in case"):
        fx.de.voom(data, "~ group")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("group\na\na\nb\n", "no column with the sample names"),
        (CLEAN + "x,a,b,c,d\n", "line 5: 'x' has 5 cells"),
        (CLEAN + "007,a,1,01\n", "repeats the sample '007'"),
        (CLEAN.replace("plate", "dose"), "'dose' repeats"),
        (CLEAN.replace("contrôle", '"open'), "quote is not closed"),
        ("sample,NA,007,1.10\ngroup,a,a,b\n", "samples in its columns"),
        ("sample,group\nNA,a,x\n007,a,y\n1.10,b,z\n", "first or the last column a name"),
        ("left,right\nNA,007\n007,1.10\n1.10,NA\n", "'left', 'right', in different rows"),
        ("NA,a\n007,a\n1.10,b\n", "no header"),
        ("sample,group\ng1,a\ng2,b\n", "transposed"),
    ],
)
def test_bad_tables_name_the_cause(tmp_path, counts, content, message):
    (tmp_path / "samples.csv").write_text(content, encoding="utf-8")
    with pytest.raises(fx.InputError, match=message):
        fx.read(counts, tmp_path / "samples.csv")


@pytest.mark.parametrize("store", [None, "data.zarr"])
def test_transpose_and_rename(tmp_path, store):
    (tmp_path / "wide.csv").write_text("sample,group,g1,g2,g3\na-1,wt,1,2,3\nb-1,ko,4,5,6\n")
    data = fx.read(
        tmp_path / "wide.csv",
        pd.DataFrame({"age": [9, 7]}, ["b.1", "a.1"]),
        transpose=True,
        rename=lambda name: name.replace("-", "."),
        store=store and tmp_path / store,
    )
    assert data.to_frame().to_dict("list") == {"a.1": [1, 2, 3], "b.1": [4, 5, 6]}
    assert data.samples.to_dict("list") == {"age": [7, 9], "group": ["wt", "ko"]}


@pytest.mark.parametrize(
    "content",
    [
        '"","sample","group"\n"1",3,"x"\n"2",1,"y"\n"3",2,"Tx"\n',
        "replicate,sample,group\n1,3,x\n2,1,y\n3,2,Tx\n",
        '"sample" "group"\n"1" 3 "x"\n"2" 1 "y"\n"3" 2 "Tx"\n',
        '"SampleName" "group"\n"3" "GSM3" "x"\n"1" "GSM1" "y"\n"2" "GSM2" "Tx"\n',
        "group,sample\nx,3\nTx,2\ny,1\n",
    ],
)
def test_each_sample_gets_its_own_row_and_each_column_its_own_name(tmp_path, content):
    (tmp_path / "counts.csv").write_text("gene,1,2,3\ng1,0,1,2\ng2,4,5,6\n")
    (tmp_path / "samples.csv").write_text(content)
    data = fx.read(tmp_path / "counts.csv", tmp_path / "samples.csv")
    assert data.samples["group"].to_dict() == {"1": "y", "2": "Tx", "3": "x"}


def test_amounts_with_thousands_separators_never_become_labels(tmp_path, counts):
    path = tmp_path / "samples.csv"
    for content in (
        'id,cells,rin\nNA,"1,200",7.5\n007,900,8\n1.10,"35,000",9\n',
        "id;cells;rin\nNA;1.200;7,5\n007;900;8\n1.10;35.000;9\n",
    ):
        path.write_text(content)
        assert fx.read(counts, path).samples["cells"].tolist() == [1200, 900, 35000]
    path.write_text(content.replace("7,5", "7"))
    with pytest.raises(fx.InputError, match=r"'1.200' in column 'cells'.*thousands"):
        fx.read(counts, path)
    assert fx.read(counts, path, decimal=",").samples["cells"].tolist() == [1200, 900, 35000]
    assert fx.io.read_samples(path, decimal=".")["cells"].tolist() == [1.2, 900, 35]


def test_numbers_in_a_table_keep_every_bit(tmp_path):
    values = np.random.default_rng(0).integers(0, 0x43 << 56, 3000).view(float)
    rows = "".join(f"s{i},{value!r}\n" for i, value in enumerate(values.tolist()))
    (tmp_path / "table.csv").write_text(f"id,x\n{rows}")
    np.testing.assert_array_equal(fx.io.read_samples(tmp_path / "table.csv")["x"], values)
