import csv
import errno
import gzip
import subprocess
import sys
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest

import fastexpr as fx
from fastexpr.io import output

FORMATS = ["tsv", "csv", "csv.gz", "gct", "parquet", "xlsx", "h5ad", "zarr"]
FORMULAS = ["=1+1", "@SUM(A1)", "-2+3", "+cmd", " =2", 'x,=1;"y"']


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("whole", [True, False])
def test_every_format_reads_back(tmp_path, monkeypatch, suffix, whole):
    monkeypatch.setattr(output, "_STRIP_CELLS", 9)
    values = np.random.default_rng(0).normal(0, 1e4, (9, 3))
    values = values.astype(np.int32) if whole else np.where(values > 9e3, np.nan, values)
    frame = pd.DataFrame(values, [*map(str.strip, FORMULAS), "NA", "007", "é"], ["=s", "01", "b c"])
    data = fx.Dataset(frame, pd.DataFrame({"dose": [1, 2, 3]}, frame.columns))
    data.write(path := tmp_path / f"out.{suffix}")
    back = fx.read(path)
    pd.testing.assert_frame_equal(
        back.to_frame(), frame, check_names=False, rtol=1e-15 * (suffix == "xlsx"), atol=0
    )
    if suffix in ("gct", "h5ad", "zarr"):
        assert back.samples["dose"].tolist() == [1, 2, 3]
    with pytest.raises(FileExistsError):
        data.write(path)
    with pytest.raises(fx.InputError, match="input") if back.matrix.on_disk else nullcontext():
        back.write(path, overwrite=True)


def results():
    columns = {"log2fc": [-1.5, np.inf, 1e-300, np.nan, 0.1, 2], "n": range(6), "note": FORMULAS}
    return pd.DataFrame(columns, FORMULAS).assign(status=pd.Categorical(["ok"] * 6))


def test_no_cell_of_text_is_a_formula(tmp_path):
    fx.io.write_table(results(), tmp_path / "out.csv.gz")
    with gzip.open(tmp_path / "out.csv.gz", "rt") as file:
        rows = list(csv.reader(file))
    assert [row[1] for row in rows] == ["log2fc", "-1.5", "Inf", "1e-300", "NA", "0.1", "2.0"]
    assert not any(row[i].startswith(tuple("=+-@")) for row in rows for i in (0, 3))


@pytest.mark.parametrize("dtype", ["<f8", ">f8", "f4", "f2", "i1", ">i4", "i8", "u8"])
@pytest.mark.parametrize("suffix", ["csv", "tsv"])
def test_text_keeps_every_bit(tmp_path, monkeypatch, dtype, suffix):
    monkeypatch.setattr(output, "_TEXT_CELLS", 1000)
    values = np.frombuffer(np.random.default_rng(0).bytes(24_000), dtype).reshape(-1, 3).copy()
    parse = int
    if values.dtype.kind == "f":
        values[np.isnan(values)] = np.nan
        values[:2], parse = [[-np.inf, np.nan, np.inf], [np.inf, 0, -np.inf]], float
    fx.Dataset(values, scale="unknown").write(path := tmp_path / f"out.{suffix}")
    lines = path.read_text().replace("NA", "nan").splitlines()[1:]
    rows = [line.split("," if suffix == "csv" else "\t")[1:] for line in lines]
    assert repr([list(map(parse, row)) for row in rows]) == repr(values.tolist())


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_writing_leaves_the_table_alone(tmp_path, suffix):
    table = results().set_index("n", append=True)
    fx.io.write_table(table, path := tmp_path / f"out.{suffix}")
    pd.testing.assert_frame_equal(table, results().set_index("n", append=True))
    back = pd.read_csv(path) if suffix == "csv" else pd.read_parquet(path)
    assert back.columns.tolist() == ["id", "n", "log2fc", "note", "status"]


def test_no_cell_of_a_workbook_is_a_formula(tmp_path):
    openpyxl = pytest.importorskip("openpyxl")
    fx.io.write_table(results(), tmp_path / "out.xlsx")
    ids = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"][1:]
    assert [(cell.value, cell.data_type) for cell in ids] == [(name, "s") for name in FORMULAS]


def test_other_libraries_read_our_tables(tmp_path):
    anndata = pytest.importorskip("anndata")
    for suffix in ("parquet", "h5ad"):
        fx.io.write_table(results(), tmp_path / f"out.{suffix}")
    parquet = pd.read_parquet(tmp_path / "out.parquet").set_index("id")
    for table in (parquet, anndata.read_h5ad(tmp_path / "out.h5ad").var):
        pd.testing.assert_frame_equal(table, results(), check_names=False, check_dtype=False)


def test_an_empty_table_keeps_its_header(tmp_path):
    fx.io.write_table(pd.DataFrame({"gene": [], "score": []}), tmp_path / "hits.tsv")
    assert (tmp_path / "hits.tsv").read_text() == "gene\tscore\n"


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (path := tmp_path / "out.tsv").write_text("old")
    monkeypatch.setattr(output, "_write_body", full)
    with pytest.raises(OSError, match=r"Cannot write .*out.tsv"):
        fx.io.write_table(results(), path)
    assert [item.read_text() for item in tmp_path.iterdir()] == ["old"]


def test_a_real_lack_of_space_leaves_nothing(tmp_path):
    pytest.importorskip("resource")
    code = """if True:
        import errno, resource, sys, numpy, fastexpr as fx
        data = fx.Dataset(numpy.random.default_rng(0).random((3000, 100)))
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
        for path in sys.argv[1:]:
            try:
                data.write(path)
            except OSError as error:
                assert error.errno == errno.EFBIG
    """
    paths = [tmp_path / f"out.{suffix}" for suffix in FORMATS]
    assert subprocess.run([sys.executable, "-B", "-c", code, *paths]).returncode == 0
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("out.pdf", "End it in"),
        ("out.xlsx.gz", "End it in"),
        ("out.zarr", "End it in"),
        ("absent/out.tsv", "no folder"),
        ("in.tsv", "replace the input"),
    ],
)
def test_bad_outputs_are_refused_early(tmp_path, name, message):
    (tmp_path / "in.tsv").touch()
    with pytest.raises((fx.InputError, OSError), match=message):
        fx.io.check_output(tmp_path / name, inputs=[tmp_path / "in.tsv", None])
