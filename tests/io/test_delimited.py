import bz2
import gzip
import lzma
import subprocess
import sys
import unicodedata

import numpy as np
import pandas as pd
import pytest

import fastexpr as fx
from fastexpr.io import rows, text

CLEAN = "gene,s1,s2,007\nNA,100000,0,3\n01005,12.5,5,1234.25\nGène,7,8,9\nTP53,0,1,2\n"
EXPECTED = pd.DataFrame(
    [[100000, 0, 3], [12.5, 5, 1234.25], [7, 8, 9], [0, 1, 2]],
    ["NA", "01005", "Gène", "TP53"],
    ["s1", "s2", "007"],
)


def by_line(change):
    return "".join(change(i, line) + "\n" for i, line in enumerate(CLEAN.splitlines()))


VARIANTS = {
    "clean": CLEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "excel unicode": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "windows": CLEAN.encode("cp1252"),
    "decomposed": unicodedata.normalize("NFD", CLEAN),
    "cr": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "decimal comma": CLEAN.replace(",", ";").replace(".", ","),
    "german thousands": CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "thousands": CLEAN.replace("1234.25", '"1,234.25"').replace("100000", '"100,000"'),
    "aligned spaces": CLEAN.replace(",", "   "),
    "r header": CLEAN.removeprefix("gene,"),
    "r write.table": by_line(lambda i, line: f'"{line}"'.replace(",", '" "')).removeprefix(
        '"gene" '
    ),
    "r row numbers": by_line(lambda i, line: f'"{i or ""}",{line}'),
    "pandas row numbers": by_line(lambda i, line: f"{i - 1 if i else ''},{line}"),
    "row numbers twice": by_line(lambda i, line: (f"{2 * i},{i}," if i else ",Unnamed: 0,") + line),
    "r write.table of a column of ids": by_line(lambda i, line: f"{i}," * bool(i) + line),
    "pandas levels": "group,wt,wt,ko\n"
    + CLEAN.replace("gene,s1,s2,007", "sample,s1,s2,007\ngene,,,"),
    "unnamed ids": CLEAN.removeprefix("gene"),
    "hash header": "# made by a script\n" * 200 + "#" + CLEAN,
    "exponent": CLEAN.replace("100000", "1e+05"),
    "trailing separators": CLEAN.replace("\n", ",,\n") + ",,,,,\n",
    "trailing in rows only": by_line(lambda i, line: line + "," * bool(i)),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n") + "  \n",
    "title": "Counts, final version\n\n" + CLEAN,
    "padded title": "Counts,,,\nExported,2020,,\n" + CLEAN,
    "numbers above": "Library size,1200,900,45\n" + CLEAN,
    "groups above": ",wt,wt,ko\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "padded": CLEAN.replace(",", " ,\u00a0 "),
    "offset": by_line(lambda i, line: "," + line),
    "summaries": CLEAN + "__no_feature,1,1,1\nambiguous,2,2,2\nN_unmapped,3,3,3\n",
    "annotation": by_line(lambda i, line: line + (',900,"a, b"' if i else ",Length,Remark")),
}


@pytest.fixture(params=["numpy", "kernel", "by cell"])
def parser(request, monkeypatch):
    """Each parser must give the same result, with lines spread over many blocks."""
    monkeypatch.setattr(text, "BLOCK_CHARS", 40)
    monkeypatch.setattr(rows, "_BLOCKS_WORTH_COMPILING", 10**9 if request.param == "numpy" else 0)
    if request.param == "by cell":
        monkeypatch.setattr(rows, "_parse_regular", lambda *_: None)


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.txt", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return fx.read(tmp_path / name, **options)

    return read


@pytest.mark.parametrize("variant", VARIANTS)
def test_saved_again_gives_the_clean_result(read, parser, variant):
    found = read(VARIANTS[variant]).to_frame()
    pd.testing.assert_frame_equal(found, EXPECTED, check_dtype=False, check_names=False)


@pytest.mark.parametrize("seed", range(12))
def test_random_tables_read_exactly(read, parser, tmp_path, seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(3, 40), rng.integers(1, 9)
    values = rng.normal(size=shape) * 10.0 ** rng.integers(-8, 12, shape)
    values = rng.poisson(50, shape) if seed % 3 == 0 else np.where(values < -1e9, np.nan, values)
    ids = ["g" + "".join(rng.choice(list('ab ,;"|é-'), 4)) + str(i) for i in range(shape[0])]
    frame = pd.DataFrame(values, pd.Index(ids, name="gene")).add_prefix("s")
    sep = "\t,;"[seed % 3]
    style = {"sep": sep, "decimal": "," if sep == ";" else ".", "na_rep": ["", "NA"][seed % 2]}
    store = tmp_path / "data.zarr" if seed < 2 else None
    found = read(frame.to_csv(**style), store=store).to_frame()
    pd.testing.assert_frame_equal(found, frame, check_dtype=False, check_exact=True)


@pytest.mark.parametrize(
    ("last", "dtype"), [(2**31 - 1, "int32"), (3 * 10**9, "int64"), (0.5, "float64")]
)
def test_a_late_value_widens_the_type(read, parser, tmp_path, last, dtype):
    content = "gene,a\n" + "".join(f"g{i},{i}\n" for i in range(200)) + f"z,{last}\n"
    data = read(content, store=tmp_path / "data.zarr")
    assert data.matrix.dtype == dtype
    assert data.to_numpy()[:, 0].tolist() == [*range(200), last]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "last,1", "line 6: 'last' has 2 cells"),
        (CLEAN.replace("7,8,9", "7,8,9,10"), "line 4: 'Gène' has 5 cells"),
        (CLEAN.replace(",8,", ",#DIV/0!,"), "line 4: '#DIV/0!' in column 's2'"),
        (CLEAN.replace("100000", "lots"), "line 2: 'lots' in column 's1'"),
        (CLEAN.replace("TP53", ""), "line 5: the row has no gene id"),
        (CLEAN.replace("s2", "s1"), "repeat in the header: 's1'"),
        (CLEAN.replace("s2", ""), "column 3 has values but no name"),
        (CLEAN.replace("s2,", ""), "header has 3 cells"),
        (CLEAN.partition("\n")[2], "no header"),
        ("s1,s2\n1.5,2\n3.5,4\n", "no gene ids"),
        ('gene,a,b\ng1,"1,234",5\ng2,6,7\n', "line 2: '1,234'.*thousands"),
        ("gene;a;b\ng1;1.234;5\ng2;6;7\n", "line 2: '1.234'.*thousands"),
        ("g1\tND\ng2\t3\ng3\t4\n", "line 1: 'g1' could head the gene ids.*'ND'"),
        ("g1,ND,2,low\ng2,3,4,5\ng3,4,5,6\n", "line 1: 'g1' could head the gene ids"),
        ("g1,ND,2,3\ng2,3,4,5\ng3,4,5,6\n", "no header"),
        ("gene,1,2\ng1,3,4\ngene,1,2\ng2,5,6\n", "repeats its header"),
        ("gene,a,b\n\ngroup,wt,ko\ng1,3,4\ng2,5,6\n", "line 3: 'wt' in column 'a'"),
        ("", "empty"),
        ("gene,a,b\n", "no rows"),
        (bytes(range(256)), "not text"),
        (gzip.compress(CLEAN.encode() * 9000)[:-60], r"truncated or corrupt after line \d+"),
    ],
)
def test_bad_files_name_the_cause(read, parser, content, message):
    with pytest.raises(fx.InputError, match=message):
        read(content)


def test_decimal_settles_an_ambiguous_number(read):
    content = 'gene,a,b\ng1,"1,234",5\ng2,6,7\n'
    assert read(content, decimal=".").to_numpy()[0, 0] == 1234
    assert read(content, decimal=",").to_numpy()[0, 0] == 1.234


def test_late_thousands_points_are_not_taken_for_decimals(read):
    content = "gene\ta\n" + "".join(f"g{i}\t{i}\n" for i in range(200)) + "y\t1.234\nz\t12.345\n"
    with pytest.raises(fx.InputError, match="line 202"):
        read(content)


@pytest.mark.parametrize("header", ["gene,101,102", "101,102", ",101,102", "EntrezGeneID,101,102"])
def test_samples_may_be_numbers(read, header):
    data = read(f"{header}\n55,1,2\n66,3,4\n77,5,6\n")
    assert data.to_frame().to_dict() == {
        "101": {"55": 1, "66": 3, "77": 5},
        "102": {"55": 2, "66": 4, "77": 6},
    }


def test_featurecounts(read):
    content = (
        '# Program:featureCounts v2.0.1; Command:"featureCounts" "-a" "genes.gtf"\n'
        "Geneid\tChr\tStart\tEnd\tStrand\tLength\t/x/wt_Aligned.out.bam\t/x/ko.sorted.bam\n"
        "g1\t1\t10\t20\t+\t11\t5\t6\ng2\tX;X\t1;9\t4;12\t-;-\t8\t7\t8\n"
    )
    data = read(content)
    assert data.to_frame().to_dict("list") == {"wt": [5, 7], "ko": [6, 8]}
    assert data.genes["Length"].tolist() == [11, 8]
    assert data.scale == "counts"
    table = pd.DataFrame({"bam": ["ko.sorted.bam", "wt_Aligned.out.bam"], "dose": [1, 0]})
    assert read(content, samples=table).samples["dose"].tolist() == [0, 1]


def test_the_sample_table_and_annotation_overrule_column_names(read):
    content = "gene,GC,Start,End\ng1,0.4,1,2\ng2,0.6,3,4\n"
    data = read(content, samples=pd.DataFrame(index=["Start", "End"]), annotation="GC")
    assert data.to_frame().to_dict("list") == {"Start": [1, 3], "End": [2, 4]}


@pytest.mark.parametrize("first", ["gene", "FlyBase", "my loci"])
def test_a_row_that_may_be_header_or_gene_is_never_guessed(read, first):
    content = f"Counts,wt,ko\n{first},101,102\ng1,3,4\ng2,5,6\n"
    with pytest.raises(fx.InputError, match=f"line 2: '{first}' could be the first gene"):
        read(content)
    data = read(content, samples=pd.DataFrame(index=["101", "102"]))
    assert data.to_frame().to_dict("list") == {"101": [3, 5], "102": [4, 6]}
    for data in (
        read(content, samples=pd.DataFrame(index=["wt", "ko"])),
        read(content.replace("Counts,", "")),
        *([] if first == "gene" else [read(content.replace("Counts", "gene"))]),
    ):
        assert data.to_frame()["wt"].to_dict() == {first: 101, "g1": 3, "g2": 5}


@pytest.mark.parametrize("title", ["Counts,wt,wt", "gene,wt,wt", "Counts,wt,ko\n"])
def test_numbers_under_an_evident_title_are_the_header(read, title):
    data = read(f"{title}\ngene,101,102\ng1,3,4\ng2,5,6\n")
    assert data.to_frame().to_dict("list") == {"101": [3, 5], "102": [4, 6]}


@pytest.mark.parametrize("heading", ["gene", "gene_id", "ID", "Sample"])
def test_two_rows_of_headings_need_a_sample_table(read, heading):
    content = f"gene,wt,ko\n{heading},101,102\ng1,3,4\ng2,5,6\n"
    with pytest.raises(fx.InputError, match=f"line 2: '{heading}' could be the first gene"):
        read(content)
    data = read(content, samples=pd.DataFrame(index=["101", "102"]))
    assert data.to_frame().to_dict("list") == {"101": [3, 5], "102": [4, 6]}


@pytest.mark.parametrize("first", ["gene\t5", "run\t5", "gene\tNA", "7SK\tND", "a-b\tfive"])
def test_the_first_of_two_columns_is_never_lost(read, first):
    with pytest.raises(fx.InputError, match=r"line 1: .* could "):
        read(f"{first}\ng2\t3\ng3\t4\n")


def test_the_ways_out_for_two_columns(read):
    assert read("gene_id,count\ngene,5\ng2,3\n").to_numpy().tolist() == [[5], [3]]
    assert read("gene_id,5\ng2,3\n").to_frame().to_dict() == {"5": {"g2": 3}}
    assert read("gene,5\ng2,3\n", samples=pd.DataFrame(index=["5"])).shape == (1, 1)


def counts_with(**more):
    counts = np.random.default_rng(0).integers(0, 5000, (40, 3))
    frame = pd.DataFrame(counts, pd.Index([f"g{i}" for i in range(40)], name="gene"), list("abc"))
    return frame.assign(**more)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize(
    "more",
    [
        {"GC": np.arange(40) + 20},
        {"mappability": np.linspace(0, 1, 40)},
        {"kind": np.arange(40) % 4 + 1},
        {"Sum": np.arange(40)},
        {"End": np.arange(40)},
        {"Start": np.arange(40), "End": np.arange(40)[::-1]},
    ],
    ids="+".join,
)
def test_a_column_that_may_be_sample_or_annotation_is_never_guessed(tmp_path, more, suffix):
    frame, path = counts_with(**more), tmp_path / f"counts.{suffix}"
    if suffix == "parquet":
        pytest.importorskip("pyarrow")
    getattr(frame, f"to_{suffix}")(path)
    with pytest.raises(fx.InputError, match=f"column '{next(iter(more))}'.* could be a sample"):
        fx.read(path)
    assert fx.read(path, annotation=list(more)).samples.index.tolist() == list("abc")
    data = fx.read(path, samples=pd.DataFrame(index=frame.columns))
    np.testing.assert_array_equal(data.to_numpy(), frame)


@pytest.mark.parametrize(
    "more",
    [
        {"gc_content": 0.4, "biotype_code": 2, "n_exons": 7},
        {"Sum": lambda f: f.a + f.b + f.c, "Mean": lambda f: ((f.a + f.b + f.c) / 3).round(1)},
        {"Start": lambda f: f.a + 1, "End": lambda f: f.a + 900},
        {"Chr": 1, "Start": np.arange(40)},
    ],
    ids="+".join,
)
def test_evident_annotation_needs_no_sample_table(read, more):
    data = read(counts_with(**more).to_csv())
    assert (data.samples.index.tolist(), list(data.genes)) == (list("abc"), list(more))


def test_a_failed_library_and_the_gene_gc_are_values(read):
    assert read(counts_with(d=np.arange(40) % 3).to_csv()).shape == (40, 4)
    assert read("sample,GC,TP53\na,1,2\nb,3,4\n", transpose=True).shape == (2, 2)


def test_a_file_that_may_be_cut_in_its_last_value_is_reported(read, parser):
    with pytest.warns(fx.FastexprWarning, match="line 5, so it may be cut short"):
        np.testing.assert_array_equal(read(CLEAN.rstrip()).to_numpy(), EXPECTED)
    with pytest.warns(fx.FastexprWarning, match="line 2, so it may be cut short"):
        read("g1\t10\ng2\t2")
    with pytest.raises(fx.InputError, match="line 2: it is truncated: salmon"):
        read("Name\tLength\tEffectiveLength\tTPM\tNumReads\nt1\t900\t700\t5\t12")


def test_a_sample_may_be_called_tx(read):
    assert read("gene,Ctrl,Tx\ng1,1,2\ng2,3,4\n").samples.index.tolist() == ["Ctrl", "Tx"]


@pytest.mark.parametrize("transpose", [False, True])
def test_a_store_is_filled_in_windows(read, tmp_path, monkeypatch, transpose):
    monkeypatch.setattr("fastexpr.io.spool._PIECE_CELLS", 50)
    monkeypatch.setattr("fastexpr.store.tiles._WINDOW_CELLS", 100)
    monkeypatch.setattr("fastexpr.engine.tile_shape", lambda _: (7, 5))
    monkeypatch.setattr(text, "BLOCK_CHARS", 2000)
    frame = fx.simulate.counts(41, 33).to_frame()
    data = read(frame.to_csv(), store=tmp_path / "data.zarr", transpose=transpose)
    np.testing.assert_array_equal(data.to_numpy(), frame.T if transpose else frame)


def test_a_sample_of_text_is_not_dropped_in_silence(read):
    content = "gene,a,b\ng1,1,ND\ng2,2,ND\n"
    with pytest.warns(fx.FastexprWarning, match="column 'b' holds text"):
        read(content)
    with pytest.raises(fx.InputError, match="'ND' in column 'b'"):
        read(content, samples=pd.DataFrame(index=["a", "b"]))


def test_dates_and_totals_are_reported(read):
    with pytest.warns(fx.FastexprWarning, match="'2-Sep', 'Mar-01'"):
        read(CLEAN + "2-Sep,1,2,3\nMar-01,1,2,3\nSEPT9,1,2,3\n")
    with pytest.warns(fx.FastexprWarning, match="'Total' is not a gene"):
        assert read(CLEAN + "Total,1,2,3\n").shape == (4, 3)


GCT = "#1.2\n2\t2\nName\tDescription\ta\tb\ng1\t17\t1\t2\ng2\t\t3\t4\n"


def test_gct(read, parser):
    assert read(GCT).to_frame().to_dict("list") == {"a": [1, 3], "b": [2, 4]}
    data = read(
        "#1.3\n2\t2\t1\t2\nid\tentrez\ta\tb\ndose\tna\t0.5\t-666\nplate\tna\t01\t02\n"
        "g1\t55\t1\t2\ng2\t66\t3\t4\n"
    )
    assert data.to_frame().to_dict("list") == {"a": [1, 3], "b": [2, 4]}
    np.testing.assert_array_equal(data.samples["dose"], [0.5, np.nan])
    assert data.samples["plate"].tolist() == ["01", "02"]
    assert data.genes["entrez"].tolist() == ["55", "66"]


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ("3\t2", "declares 3 rows but holds 2, ending at line 5"),
        ("1\t2", "declares 1 rows"),
        (f"{10**18}\t2", "declares 1,000,000,000,000,000,000 rows"),
        (f"2\t{10**18}", "line 3: the header has 4 cells"),
        ("-2\tx", "line 2"),
    ],
)
def test_gct_must_have_its_declared_size(read, tmp_path, sizes, message):
    with pytest.raises(fx.InputError, match=message):
        read(GCT.replace("2\t2", sizes, 1), store=tmp_path / "data.zarr")
    assert [item.name for item in tmp_path.iterdir()] == ["table.txt"]


def test_a_small_file_loads_no_heavy_library(tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN, encoding="utf-8")
    code = (
        "import sys, fastexpr as fx; fx.read(sys.argv[1]).shape\n"
        "assert not {'numba', 'dask', 'zarr', 'pyarrow.parquet', 'openpyxl'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code, tmp_path / "a.csv"]).returncode == 0


def test_a_transgene_may_come_first(read):
    assert read(",a,b\neGFP,9,2\nENSG01,3,4\n").genes.index.tolist() == ["eGFP", "ENSG01"]
