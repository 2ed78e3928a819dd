"""Reading and writing files, beside pandas and anndata."""

import gzip
from functools import partial

import numpy as np
import pandas as pd
import pytest

import fastexpr as fx
from benchmarks.cohorts import COMPARISON
from benchmarks.survey import SHAPES, cohort
from tests.support import assert_agrees

pytestmark = pytest.mark.filterwarnings("ignore")


def _read_h5ad(path):
    return pytest.importorskip("anndata").read_h5ad(path).to_df().T


def _write_h5ad(frame, path):
    pytest.importorskip("anndata").AnnData(frame.T).write_h5ad(path)


def _read_zarr(path):
    return pytest.importorskip("anndata").read_zarr(path).to_df().T


def _write_zarr(frame, path):
    pytest.importorskip("anndata").AnnData(frame.T).write_zarr(path)


def _read_parquet(path):
    return pd.read_parquet(path).set_index("gene")


def _write_parquet(frame, path):
    frame.reset_index().to_parquet(path)


_read_csv = partial(pd.read_csv, index_col=0)
#: The values in the file, the peer, its reader and its writer.
FORMATS = {
    "counts.csv": ("counts", "pandas", _read_csv, pd.DataFrame.to_csv),
    "logs.csv": ("logs", "pandas", _read_csv, pd.DataFrame.to_csv),
    "logs.parquet": ("logs", "pandas", _read_parquet, _write_parquet),
    "counts.h5ad": ("counts", "anndata", _read_h5ad, _write_h5ad),
    "counts.zarr": ("counts", "anndata", _read_zarr, _write_zarr),
}


@pytest.mark.long
def test_import_gct(race, toy, tmp_path):
    """Into a store, while pandas only reads it."""
    data = fx.simulate.counts(*((300, 50) if toy else (20_000, 5_000)))
    fx.Dataset(data.to_frame()).write(plain := tmp_path / "counts.gct")
    (path := tmp_path / "counts.gct.gz").write_bytes(gzip.compress(plain.read_bytes(), 4))
    race.ours(lambda: fx.read(path, store=tmp_path / "counts.zarr", overwrite=True))
    theirs = race.peer("pandas", lambda: pd.read_csv(path, sep="\t", skiprows=2, index_col=[0, 1]))
    ours = fx.read(tmp_path / "counts.zarr")
    np.testing.assert_array_equal(ours.to_numpy(), theirs)
    assert ours.genes.index.equals(theirs.index.get_level_values(0))
    race.finish(4)


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("shape", SHAPES)
def test_read(race, toy, tmp_path, shape, name):
    values, peer, read, _ = FORMATS[name]
    fx.Dataset(getattr(cohort(shape, toy), values)).write(path := tmp_path / name)
    ours = race.ours(lambda: fx.read(path).to_frame())
    assert_agrees(ours, race.peer(peer, lambda: read(path)), 1e-12)
    race.finish()


@pytest.mark.long
@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("shape", SHAPES)
def test_write(race, toy, tmp_path, shape, name):
    values, peer, read, write = FORMATS[name]
    frame, ours, theirs = (
        getattr(cohort(shape, toy), values),
        tmp_path / name,
        tmp_path / f"_{name}",
    )
    race.ours(lambda: fx.Dataset(frame).write(ours, overwrite=True))
    race.peer(peer, lambda: write(frame, theirs))
    assert_agrees(read(ours), read(theirs), 1e-12)
    race.finish()


def _results(toy):
    return fx.de.voom(cohort("small", toy).count_data(), "~ group").test(COMPARISON)


@pytest.mark.parametrize("n_parts", [1, 4], ids=["write_table", "write_parts"])
def test_write_results(race, toy, tmp_path, n_parts):
    table, ours, theirs = _results(toy), tmp_path / "ours.csv", tmp_path / "theirs.csv"
    if n_parts == 1:
        race.ours(lambda: fx.io.write_table(table, ours))
    else:
        parts = [table.iloc[rows] for rows in np.array_split(range(len(table)), n_parts)]
        race.ours(lambda: fx.io.write_parts(parts, ours, table.shape))
    race.peer("pandas", lambda: table.to_csv(theirs))
    pd.testing.assert_frame_equal(_read_csv(ours), _read_csv(theirs))
    race.finish()


@pytest.mark.parametrize("reader", ["read_results", "read_samples"])
def test_read_table(race, toy, tmp_path, reader):
    table = _results(toy) if reader == "read_results" else cohort("large", toy).samples
    table.to_csv(path := tmp_path / "table.csv")
    ours = race.ours(lambda: getattr(fx.io, reader)(path))
    pd.testing.assert_frame_equal(ours, race.peer("pandas", lambda: _read_csv(path)))
    race.finish()
