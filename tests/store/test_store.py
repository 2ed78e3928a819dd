import errno
import gc
import json
import pickle
import shutil
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastexpr as fx
from fastexpr import engine
from fastexpr.store import StoreError
from fastexpr.store.folder import Folder


def dataset(seed=0, shape=(700, 300), dtype=np.int32, **options):
    values = np.random.default_rng(seed).gamma(1, 40, shape).astype(dtype)
    return fx.Dataset(values, **options)


def copied(data, axis=engine.GENES, **options):
    fill = partial(engine.copy, data.matrix, label="", axis=axis)
    return data.derive(fill, scale="counts", axis=axis, **options)


@pytest.fixture(autouse=True)
def _many_tiles():
    with fx.configure(threads=2, memory="2MiB"):
        yield


@pytest.fixture
def path(tmp_path):
    dataset().write(tmp_path / "data.zarr")
    return tmp_path / "data.zarr"


def assert_only_the_old_store(path):
    assert [item.name for item in path.parent.iterdir()] == [path.name]
    np.testing.assert_array_equal(fx.read(path).to_numpy(), dataset().to_numpy())


@pytest.mark.parametrize("dtype", ["i4", "i8", "u1", "f4", "f8", ">f8"])
def test_any_selection_reads_back(tmp_path, dtype):
    rng = np.random.default_rng(1)
    data = dataset(shape=(int(rng.integers(300, 700)), 211), dtype=dtype)
    data.write(tmp_path / "data.zarr")
    matrix, values = fx.read(tmp_path / "data.zarr").matrix, data.to_numpy()
    assert len(matrix.edges(0)) > 2 and len(matrix.edges(1)) > 2  # noqa: PT018

    def choices(n):
        cuts = [slice(None), slice(7, 150), slice(None, None, -3), slice(5, 5)]
        return [*cuts, rng.integers(0, n, 40), np.flatnonzero(rng.random(n) < 0.3)]

    for genes in choices(data.shape[0]):
        for samples in choices(data.shape[1]):
            np.testing.assert_array_equal(matrix.read(genes, samples), values[genes][:, samples])


def test_tables_scale_and_lengths_are_kept_and_anndata_opens_them(tmp_path):
    anndata = pytest.importorskip("anndata")
    columns = {
        "text": ["a", np.nan, "é"],
        "Text": ["01", "02", "NA"],
        "../a/b": [1.5, np.nan, 3],
        "zarr.json": [True, False, True],
        "_index": pd.array([1, None, 3], "Int64"),
        "dose": pd.Categorical([5, 1, 5], [5, 1, 9], ordered=True),
        "day": pd.to_datetime(["2020-01-02", None, "2021-03-04"]),
    }
    samples = pd.DataFrame(columns, pd.Index(["007", "b", "c"], name="sample"))
    lengths = np.arange(1.0, 7).reshape(2, 3)
    data = dataset(shape=(2, 3), samples=samples, scale="linear", lengths=lengths)
    data.write(tmp_path / "data.zarr")
    ours, theirs = fx.read(tmp_path / "data.zarr"), anndata.read_zarr(tmp_path / "data.zarr")
    pd.testing.assert_frame_equal(ours.samples, samples)
    assert ours.declared_scale == "linear"
    np.testing.assert_array_equal(ours.lengths.read(), lengths)
    np.testing.assert_array_equal(theirs.X.T, data.to_numpy())
    np.testing.assert_array_equal(theirs.layers["lengths"].T, lengths)
    assert theirs.obs["dose"].to_dict() == {"007": 5, "b": 1, "c": 5}


@pytest.mark.parametrize("dtype", ["i4", "f8"])
def test_zarr_decodes_our_tiles(tmp_path, dtype):
    import zarr

    dataset(dtype=dtype).write(tmp_path / "data.zarr")
    theirs = zarr.open_array(tmp_path / "data.zarr/X", mode="r")[:]
    np.testing.assert_array_equal(theirs.T, dataset(dtype=dtype).to_numpy())


def test_version_1_stays_readable():
    data = fx.read(Path(__file__).with_name("reference") / "version1.zarr")
    np.testing.assert_array_equal(data.to_numpy(), np.arange(15).reshape(5, 3) * 100)
    np.testing.assert_array_equal(data.lengths.read(), np.arange(15).reshape(5, 3) + 0.5)
    assert data.genes.index.tolist() == ["NA", "g2", "g3", "g4", "g5"]
    assert data.samples.to_dict("list") == {"group": ["a", "b", "a"], "age": [30, 41, 52]}
    assert data.declared_scale == "counts"


@pytest.mark.parametrize("axis", [engine.GENES, engine.SAMPLES])
def test_a_result_of_a_store_is_temporary(path, axis):
    result = copied(fx.read(path), axis)
    folder, view = result.matrix.location.root, result.select(genes=slice(3, 400))
    borrowed = pickle.loads(pickle.dumps(result.matrix))
    np.testing.assert_array_equal(borrowed.read(), dataset().to_numpy())
    del result, borrowed
    gc.collect()
    np.testing.assert_array_equal(view.to_numpy(), dataset().to_numpy()[3:400])
    del view
    gc.collect()
    assert not folder.exists()


def test_every_missing_or_changed_file_is_an_error(tmp_path):
    path = tmp_path / "data.zarr"
    dataset(shape=(300, 60), samples=pd.DataFrame({"age": range(60)})).write(path)
    rng = np.random.default_rng(0)
    for file in filter(Path.is_file, list(path.rglob("*"))):
        good = file.read_bytes()
        at = good.index(b'"id"') + 9 if file.parent == path else rng.integers(len(good))
        for bad in (None, b"", good[:-1], good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :]):
            file.unlink() if bad is None else file.write_bytes(bad)
            with pytest.raises(StoreError, match=r"damaged|not a complete"):
                fx.read(path).to_numpy()
        file.write_bytes(good)


def test_a_newer_format_is_refused(path):
    root = json.loads((path / "zarr.json").read_text())
    root["attributes"]["fastexpr"]["format_version"] = 2
    (path / "zarr.json").write_text(json.dumps(root))
    with pytest.raises(fx.InputError, match="version 2"):
        fx.read(path)


def test_only_our_store_is_replaced_and_only_on_request(path):
    def never(target):
        raise AssertionError("the work began")

    with pytest.raises(FileExistsError, match="overwrite"):
        dataset(1).derive(never, scale=None, store=path)
    for output in (path, path / "inner.zarr"):
        with pytest.raises(fx.InputError, match="input"):
            fx.read(path).select(genes=[1, 2]).write(output, overwrite=True)
        with pytest.raises(fx.InputError, match="input"):
            fx.read(path, store=output, overwrite=True)
    assert_only_the_old_store(path)
    (other := path.with_name("notes.zarr")).mkdir()
    (other / "thesis.txt").write_text("mine")
    with pytest.raises(FileExistsError, match="not a fastexpr store"):
        dataset().write(other, overwrite=True)
    assert (other / "thesis.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["notes.txt", ".git"])
@pytest.mark.parametrize("moment", ["before", "during"])
def test_files_saved_in_a_store_are_never_lost_with_it(path, name, moment):
    def fill(into):
        (path / name).write_text("precious")
        engine.copy(dataset(1).matrix, into, label="Copying")

    if moment == "before":
        (path / name).write_text("precious")
    with pytest.raises(FileExistsError, match="also holds"):
        dataset(1).derive(fill, scale=None, store=path, overwrite=True)
    assert (path / name).read_text() == "precious"
    (path / name).rename(path / ".DS_Store")
    assert_only_the_old_store(path)
    dataset(1).write(path, overwrite=True)


def test_a_dataset_notices_that_its_store_was_replaced(path):
    old = fx.read(path)
    dataset(1).write(path, overwrite=True)
    np.testing.assert_array_equal(fx.read(path).to_numpy(), dataset(1).to_numpy())
    with pytest.raises(StoreError, match="replaced"):
        old.to_numpy()


@pytest.mark.parametrize("room", [0, 12, 30])
def test_a_full_disk_leaves_the_old_store(path, monkeypatch, room):
    put, files = Folder.put, iter(range(room))

    def put_while_there_is_room(self, key, *parts):
        if next(files, None) is None:
            put(self, key, parts[0][:10])
            raise OSError(errno.ENOSPC, "No space left on device")
        put(self, key, *parts)

    monkeypatch.setattr(Folder, "put", put_while_there_is_room)
    with pytest.raises(OSError, match=r"Cannot write .*data.zarr: No space"):
        dataset(1).write(path, overwrite=True)
    assert_only_the_old_store(path)


KILLED = """
import os, signal, sys, numpy, fastexpr as fx
from pathlib import Path
from fastexpr.store.folder import Folder
owner, name, suffix = {moment}
original = getattr(owner, name)
def dying(self, key, *rest):
    original(self, key, *rest)
    if str(key).endswith(suffix):
        os.kill(os.getpid(), signal.SIGKILL)
setattr(owner, name, dying)
fx.Dataset(numpy.ones((2000, 600))).write(sys.argv[1], overwrite=True)
"""


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs POSIX signals")
@pytest.mark.parametrize("moment", ["Folder, 'put', 'X/c/1/1'", "Path, 'rename', '.replaced'"])
def test_a_killed_writer_leaves_the_old_store(path, moment):
    done = subprocess.run([sys.executable, "-c", KILLED.format(moment=moment), path])
    assert done.returncode == -signal.SIGKILL
    np.testing.assert_array_equal(fx.read(path).to_numpy(), dataset().to_numpy())
    (draft,) = path.parent.glob(".*.partial")
    if "put" in moment:
        with pytest.raises(StoreError, match="not a complete"):
            fx.read(draft)
    with pytest.raises(FileExistsError):
        dataset().write(path)
    dataset().write(path, overwrite=True)
    assert_only_the_old_store(path)


def test_a_store_can_be_moved(path):
    moved = shutil.move(path, path.with_name("renamed"))
    np.testing.assert_array_equal(fx.read(moved).to_numpy(), dataset().to_numpy())


def test_a_disk_that_fills_during_an_import_leaves_the_old_store(
    path, tmp_path_factory, monkeypatch
):
    dataset(1).write(source := tmp_path_factory.mktemp("source") / "counts.tsv")
    put = Folder.put

    def put_early_tiles(self, key, *parts):
        if key == "X/c/1/1":
            raise OSError(errno.ENOSPC, "No space")
        put(self, key, *parts)

    monkeypatch.setattr(Folder, "put", put_early_tiles)
    with pytest.raises(OSError, match=r"Cannot write .*data.zarr: No space"):
        fx.read(source, store=path, overwrite=True)
    assert_only_the_old_store(path)
