"""Stores on an S3 server that these tests start on loopback."""

import logging
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import traceback
from uuid import uuid4

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import fastexpr as fx
from fastexpr import engine
from fastexpr.cli import main
from fastexpr.store import StoreError, s3_client
from fastexpr.store import s3 as s3_store
from fastexpr.store.location import Location
from tests.store.s3_server import KEY_ID, SECRET, objects, s3_server


@pytest.fixture(scope="module")
def s3():
    with s3_server() as client:
        yield client


@pytest.fixture
def name(s3):
    return f"{uuid4().hex}/data.zarr"


@pytest.fixture
def address(name):
    return f"s3://study/{name}"


def dataset(seed=0, shape=(600, 500), column="dose"):
    """Four tiles at the default shape."""
    values = np.random.default_rng(seed).poisson(3, shape).astype(np.int32)
    return fx.Dataset(values, pd.DataFrame({column: np.arange(shape[1]) / 2}), scale="counts")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    dataset().write(folder := tmp_path_factory.mktemp("local") / "data.zarr")
    found = filter(os.path.isfile, folder.rglob("*"))
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in found}


@pytest.fixture
def _uploaded(s3, name, files):
    """``dataset()`` at the address, for a quarter of the requests that writing it takes."""
    for key, data in files.items():
        s3.put_object(Bucket="study", Key=f"{name}/{key}", Body=data)


uploaded = pytest.mark.usefixtures("_uploaded")


def assert_holds(address, expected):
    stored = fx.read(address)
    np.testing.assert_array_equal(stored.to_numpy(), expected.to_numpy())
    pd.testing.assert_frame_equal(stored.samples, expected.samples)


def hidden(s3, name):
    return [key for key in objects(s3, name) if "/." in key]


def test_a_round_trip_gives_the_files_of_a_local_store(s3, name, address, tmp_path):
    dataset().write(address)
    assert_holds(f"{address}/", dataset())
    for key in objects(s3, name):
        (tmp_path / key).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / key).write_bytes(s3.get_object(Bucket="study", Key=key)["Body"].read())
    assert not hidden(s3, name)
    assert_holds(tmp_path / name, dataset())
    anndata = pytest.importorskip("anndata")
    np.testing.assert_array_equal(anndata.read_zarr(tmp_path / name).X.T, dataset().to_numpy())


@uploaded
def test_an_uploaded_store_opens(s3, name, address):
    assert_holds(address, dataset())
    s3.delete_object(Bucket="study", Key=f"{name}/X/c/1/1")
    with pytest.raises(StoreError, match="X/c/1/1 is missing"):
        fx.read(address).to_numpy()


def test_the_command_line(address, tmp_path):
    data = fx.simulate.counts(200, 8)
    data.write(tmp_path / "counts.gct")
    logs = address.replace("data", "logs")
    for command in (
        ["import", str(tmp_path / "counts.gct"), "-o", address],
        ["normalize", address, "-o", logs],
        ["import", logs, "-o", str(tmp_path / "logs.csv")],
    ):
        result = CliRunner().invoke(main, command)
        assert result.exit_code == 0, result.output
    expected = fx.normalize.log_cpm(data).to_numpy()
    np.testing.assert_allclose(fx.read(tmp_path / "logs.csv").to_numpy(), expected)
    result = CliRunner().invoke(main, ["normalize", address, "-o", "s3://study/logs.csv"])
    assert "only a matrix, as a .zarr store" in result.output


@uploaded
def test_overwriting_leaves_nothing_of_the_old_store(s3, name, address):
    old = fx.read(address)
    with pytest.raises(FileExistsError, match="already exists"):
        dataset(1).write(address)
    with pytest.raises(fx.InputError, match="would change the input"):
        fx.normalize.cpm(old, store=address, overwrite=True)
    (new := dataset(1, (20, 4), "age")).write(address, overwrite=True)
    assert_holds(address, new)
    assert not [key for key in objects(s3, name) if "dose" in key or key.endswith("X/c/1/1")]
    with pytest.raises(StoreError, match="replaced"):
        old.to_numpy()


@pytest.mark.parametrize("key", ["", "/notes.txt", "/.hidden", "/X/c/0/0"])
def test_what_is_not_our_store_is_never_replaced(s3, name, address, key):
    s3.put_object(Bucket="study", Key=name + key, Body=b"precious")
    with pytest.raises(FileExistsError, match="not a fastexpr store"):
        dataset().write(address, overwrite=True)
    assert objects(s3, name) == [name + key]
    with pytest.raises(FileNotFoundError, match="no complete fastexpr store"):
        fx.read(address)


def test_neighbours_and_folder_marks_do_not_matter(s3, name, address):
    others = [f"{name}/", f"{name}.backup/X/c/0/0"]
    for key in others:
        s3.put_object(Bucket="study", Key=key, Body=b"")
    for seed in range(2):
        dataset(seed, (20, 4)).write(address, overwrite=True)
    assert set(others) < set(objects(s3, name))


def failing(monkeypatch, request, ending):
    """Make one kind of request fail for keys with this ending."""
    original = getattr(s3_store, request)

    async def fail(store, item):
        if (item if isinstance(item, str) else item[0]).endswith(ending):
            raise ConnectionError
        await original(store, item)

    monkeypatch.setattr(s3_store, request, fail)


@uploaded
@pytest.mark.parametrize(
    ("request_", "ending", "survivor"),
    [("_put", "X/c/1/1", 0), ("_copy", "X/c/1/1", 1), ("_delete", ".current", 1)],
)
def test_an_interrupted_overwrite_leaves_one_whole_store(
    s3, name, address, monkeypatch, request_, ending, survivor
):
    with monkeypatch.context() as patch:
        failing(patch, request_, ending)
        with pytest.raises(StoreError, match="ConnectionError"):
            dataset(1).write(address, overwrite=True)
    assert_holds(address, dataset(survivor))
    if request_ == "_copy":  # Other programs must not take the mixture for a store either.
        assert f"{name}/zarr.json" not in objects(s3, name)
    with pytest.raises(FileExistsError):
        dataset(2).write(address)
    if request_ == "_copy":  # The next writer finds the worst of the three states.
        dataset(2).write(address, overwrite=True)
        assert_holds(address, dataset(2))
    assert request_ == "_delete" or not hidden(s3, name)


@pytest.mark.parametrize("moment", ["listing", "copying"])
def test_a_writer_that_is_overtaken_spoils_nothing(s3, name, address, monkeypatch, moment):
    each = s3_client.each

    def overtake(root, request, items):
        if request is s3_store._copy if moment == "copying" else root == f"{address}/X":
            monkeypatch.undo()
            dataset(1).write(address, overwrite=True)
        return each(root, request, items)

    monkeypatch.setattr(s3_client, "each", overtake)
    with pytest.raises(StoreError):
        dataset(0).write(address)
    assert_holds(address, dataset(1))
    assert not hidden(s3, name)


@uploaded
def test_a_draft_that_lost_a_tile_replaces_nothing(s3, name, address):
    def fill(into):
        engine.copy(dataset(1).matrix, into, label="Copying")
        s3.delete_object(Bucket="study", Key=next(k for k in hidden(s3, name) if "X/c/" in k))

    with pytest.raises(StoreError, match="Nothing changed"):
        dataset(1).derive(fill, scale=None, store=address, overwrite=True)
    assert_holds(address, dataset(0))


@uploaded
def test_a_pointer_that_lands_after_its_draft_is_gone_hides_nothing(s3, name, address):
    s3.put_object(Bucket="study", Key=f"{name}/.current", Body=b".host.1.abc.partial")
    assert_holds(address, dataset(0))
    dataset(1).write(address, overwrite=True)
    assert not hidden(s3, name)


PROGRAM = """
import sys, fastexpr as fx
fx.configure(scratch=sys.argv[1])
data = fx.read(sys.argv[1])
kept = data.derive(lambda into: None, scale=None)
kept.matrix.location.put("X/c/0/0", b"")
assert str(kept.matrix.location).startswith("s3://")
"""


def write_and_die(address):
    s3_store.Prefix._point_to = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
    dataset(0, (20, 4)).write(address)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_processes_leave_nothing_behind(s3, name, address):
    assert not Location.of(address).is_taken()  # The child inherits a connection.
    child = multiprocessing.get_context("fork").Process(target=write_and_die, args=[address])
    child.start()
    child.join(300)
    child.terminate()
    assert child.exitcode == -signal.SIGKILL
    assert hidden(s3, name)
    with pytest.raises(FileNotFoundError, match="no complete"):
        fx.read(address)
    dataset(0, (20, 4)).write(address)
    done = subprocess.run([sys.executable, "-c", PROGRAM, address], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert not hidden(s3, name)


def test_credentials_appear_nowhere(s3, name, address, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG, "fastexpr")
    dataset(0, (20, 4)).write(address)
    texts = [s3.get_object(Bucket="study", Key=key)["Body"].read() for key in objects(s3, name)]
    texts.append(pickle.dumps(fx.read(address).matrix))

    def refused(match, action, *arguments):
        with pytest.raises((OSError, ValueError), match=match) as raised:
            action(*arguments)
        texts.append("".join(traceback.format_exception(raised.value)).encode())

    for bad in (f"s3://{KEY_ID}:{SECRET}@study/a.zarr", f"s3://study/a.zarr?Signature={SECRET}"):
        refused("no pattern, query or credentials", fx.read, bad)
        refused("no pattern, query or credentials", dataset().write, bad)
    refused("NoSuchBucket", dataset().write, "s3://absent/a.zarr")
    # A key that was pasted with its line break makes the HTTP library quote the signed header.
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", f"{KEY_ID}\nx")
    refused("credentials", fx.read, address)
    everything = b"".join(texts) + caplog.text.encode()
    assert KEY_ID.encode() not in everything
    assert SECRET.encode() not in everything
