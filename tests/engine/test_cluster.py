"""A real scheduler and two worker processes on loopback, against this machine's threads."""

import dataclasses
import gc
import logging
import multiprocessing
import os
import pickle
import signal
import tempfile
import threading
import time
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from unittest import mock

import dask
import dask.array
import distributed
import numpy as np
import pandas as pd
import pytest
import zarr
from click.testing import CliRunner

import fastexpr as fx
from fastexpr import engine
from fastexpr.cli import main
from fastexpr.engine import cluster as engine_cluster
from fastexpr.engine import shipping
from fastexpr.store.tiles import Tiles
from fastexpr_kernels.vecmath import log_normal
from tests.engine.analyses import ANALYSES, DESIGN, TREATED, make_study
from tests.store.s3_server import objects, s3_server

pytestmark = pytest.mark.filterwarnings("ignore::fastexpr.FastexprWarning")


@pytest.fixture(scope="module")
def s3():
    with s3_server() as client:
        yield client


@pytest.fixture(scope="module")
def client(s3):
    """Not the active client until a test says so. The workers inherit the S3 settings."""
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": "4GB"}
    # Less polling, which costs CPU time for as long as the tests last, and patience under load.
    config = {
        "worker.profile.enabled": False,
        "worker.memory.monitor-interval": "1h",
        "admin.tick.interval": "10s",
        "admin.tick.limit": "1h",
        "admin.system-monitor.interval": "1h",
        "scheduler.active-memory-manager.start": False,
        "scheduler.work-stealing": False,  # Tasks must be spread from the start.
        "comm.timeouts.connect": "300s",
        "comm.timeouts.tcp": "300s",
    }
    with (
        mock.patch.dict(os.environ),  # Dask sets OMP_NUM_THREADS and others in this process too.
        dask.config.set({f"distributed.{key}": value for key, value in config.items()}),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            **options,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return make_study(tmp_path_factory.mktemp("study"))


@contextmanager
def tiles_touched_here():
    """Counts the cells that this process reads from stores or writes to them."""
    cells, read, save = [], Tiles.read, Tiles._save_all

    def counted_read(self, *where, **named):
        cells.append((values := read(self, *where, **named)).size)
        return values

    def counted_save(self, values, *corner):
        cells.append(values.size)
        save(self, values, *corner)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Tiles, "read", counted_read)
        patch.setattr(Tiles, "_save_all", counted_save)
        yield cells


def tasks_done(client):
    return np.array(list(client.run(lambda dask_worker: dask_worker.state.executed_count).values()))


def assert_same(ours, expected):
    if isinstance(ours, fx.Dataset):
        assert_same(ours.to_frame(), expected.to_frame())
    elif isinstance(ours, pd.DataFrame | pd.Series):
        pd.testing.assert_frame_equal(
            pd.DataFrame(ours), pd.DataFrame(expected), rtol=1e-7, atol=1e-9
        )
    elif isinstance(ours, dict):
        assert_same(tuple(ours.values()), tuple(expected.values()))
    elif isinstance(ours, tuple):
        assert ours
        for pair in zip(ours, expected, strict=True):
            assert_same(*pair)
    else:
        assert dataclasses.is_dataclass(ours)
        tables = [name for name, part in vars(ours).items() if isinstance(part, pd.DataFrame)]
        assert_same(*(tuple(getattr(one, name) for name in tables) for one in (ours, expected)))


@pytest.mark.parametrize("name", ANALYSES)
def test_the_workers_get_the_threaded_answer(client, study, name, caplog):
    with tiles_touched_here() as alone:
        expected = ANALYSES[name](study)
    before = tasks_done(client)
    with client.as_current(), tiles_touched_here() as helped:
        ours = ANALYSES[name](study)
    assert_same(ours, expected)
    assert (tasks_done(client) > before).any()
    assert not [record for record in caplog.records if record.name.startswith("fastexpr")]
    # CEL files are read, and their probes stored, by the caller.
    assert sum(helped) <= (0.5 if name == "rma" else 0.1) * sum(alone)


def process_of(genes, block):
    time.sleep(0.05)
    return np.full(len(block), os.getpid())


def test_both_workers_work_and_only_small_things_travel(client, study, monkeypatch):
    data = fx.simulate.counts(2000, 400, store=study.folder / "wide.zarr")
    sizes, pack, compute = [], shipping.pack, engine_cluster.compute

    def measured(function, *arguments):
        result = function(*arguments)
        sizes.append(len(distributed.protocol.pickle.dumps(result)))
        return result

    monkeypatch.setattr(shipping, "pack", partial(measured, pack))
    monkeypatch.setattr(engine_cluster, "compute", partial(measured, compute))
    with client.as_current():
        workers = engine.map_genes(process_of, data.matrix, label="Processes")
        fx.normalize.quantile(fx.normalize.log_cpm(data, "tmm"))
        fx.de.voom(data, "~ group").test("group")
    assert set(workers) == set(client.run(os.getpid).values())
    assert len(sizes) > 10
    assert max(sizes) < 2000 * 400 * 4 / 10


def test_workers_use_their_own_cached_kernels(client):
    def is_the_installed_one(packed):
        return pickle.loads(packed).func is import_module("fastexpr_kernels.vecmath").log_normal

    packed = shipping.pack(partial(log_normal, 2.0), None, "Logs")
    assert all(client.run(is_the_installed_one, packed).values())


def test_a_pass_that_binds_a_large_array(client, study):
    def shifted_sums(shifts, genes, block):
        return block.sum(axis=1) + shifts[genes]

    with client.as_current(), fx.configure(memory="1MiB"):
        work = partial(shifted_sums, np.arange(2.0**19))
        sums = engine.map_genes(work, study.logs.matrix, label="Sums")
    np.testing.assert_allclose(sums, study.logs.to_numpy().sum(axis=1) + np.arange(len(sums)))


def test_a_stopped_pass_starts_no_queued_task():
    engine_cluster._stop("stopped")
    with pytest.raises(CancelledError):
        engine_cluster.run_shipped("stopped", engine.current_settings(), pickle.dumps(abs), -1)


def settings_of(genes, block):
    settings = engine.current_settings()
    return np.array([[settings.threads, settings.memory]])


def test_tasks_get_their_share_of_the_budget(client, study):
    share = partial(engine.map_genes, settings_of, study.logs.matrix, label="Settings")
    with client.as_current():
        with fx.configure(threads=8, memory="80MB"):
            assert set(map(tuple, share())) == {(1, 10_000_000)}
        with fx.configure(threads=1, memory="100GB"):
            assert set(map(tuple, share())) == {(1, 2_000_000_000)}


def fail_or_dawdle(genes, block, out):
    if genes.start == 0:
        raise fx.InputError("The first gene is bad.")
    time.sleep(0.3)


@pytest.mark.parametrize("progress", [False, True])
def test_an_error_stops_the_workers_and_leaves_nothing(client, study, tmp_path, progress):
    fill = partial(engine.map_genes, fail_or_dawdle, study.logs.matrix, label="Failing")
    with (
        client.as_current(),
        fx.configure(memory="1MiB", progress=progress),
        pytest.raises(fx.InputError, match="first gene"),
    ):
        study.logs.derive(lambda into: fill(into=into), scale=None, store=tmp_path / "out.zarr")
    assert not any(client.run(lambda: len(engine_cluster._running)).values())
    assert not list(tmp_path.iterdir())


def test_the_bar_follows_the_workers(client, study, monkeypatch, capsys):
    monkeypatch.setattr("fastexpr.engine.scheduler._PROGRESS_DELAY_SECONDS", 0)
    with client.as_current(), fx.configure(memory="1MiB", progress=True):
        engine.map_genes(process_of, study.logs.matrix, label="Dawdling")
    assert len(set(capsys.readouterr().err.split("\rDawdling"))) > 2


def test_temporary_stores_go_where_workers_reach(client, study, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "not shared"))
    with client.as_current():
        folder = fx.normalize.quantile(study.logs).matrix.location.root
        with fx.configure(scratch=tmp_path):
            assert fx.normalize.quantile(study.logs).matrix.location.root.parent == tmp_path
    gc.collect()
    assert folder.parent == study.folder
    assert not folder.exists()


def test_a_temporary_store_that_workers_lack_is_read_here(client, study, monkeypatch, caplog):
    logs = fx.normalize.log_cpm(study.counts)
    expected = fx.stats.describe(logs)
    monkeypatch.setattr(engine_cluster, "_is_folder", lambda _: False)
    with client.as_current():
        assert_same(fx.stats.describe(logs), expected)
    assert "the workers cannot reach" in caplog.text


def test_a_matrix_in_memory_never_travels(client, study, caplog):
    weights = np.random.default_rng(0).uniform(0.5, 2, study.logs.shape)
    expected = fx.de.limma(study.logs, DESIGN, weights=weights).test(TREATED)
    with client.as_current(), caplog.at_level(logging.INFO, "fastexpr"):
        assert_same(fx.de.limma(study.logs, DESIGN, weights=weights).test(TREATED), expected)
    assert "Fitting runs on this machine" in caplog.text


def test_zarr_and_dask_arrays_of_the_user(client, study, tmp_path, monkeypatch):
    values = study.logs.to_numpy()
    monkeypatch.chdir(tmp_path)  # The workers have another working folder.
    arrays = [zarr.create_array(store, data=values, chunks=(500, 24)) for store in ("own", {})]
    arrays += [dask.array.from_zarr(arrays[0])]
    with client.as_current():
        for array in arrays:
            np.testing.assert_allclose(fx.stats.describe(array)["mean"], values.mean(axis=1))
        Path("own").rename("elsewhere")
        with pytest.raises(FileNotFoundError, match="not shared"):
            fx.stats.describe(fx.Dataset(arrays[0], scale="log2"))


def test_a_persisted_dask_array(client):
    array = dask.array.random.default_rng(0).normal(size=(600, 20), chunks=(200, 20))
    with client.as_current():
        means = fx.stats.describe(client.persist(array))["mean"]
    np.testing.assert_allclose(means, array.compute(scheduler="synchronous").mean(axis=1))


def means_of(path):
    return fx.stats.describe(fx.read(path))["mean"]


def test_a_call_inside_a_task_or_a_forked_child_uses_its_own_threads(client, study):
    path = study.folder / "logs.zarr"
    expected = means_of(path)
    assert_same(client.submit(means_of, path).result(timeout=300), expected)
    if "fork" in multiprocessing.get_all_start_methods():
        with client.as_current(), multiprocessing.get_context("fork").Pool(1) as pool:
            assert_same(pool.apply_async(means_of, [path]).get(300), expected)


def test_workers_read_and_write_s3(client, study, s3):
    fx.Dataset(study.counts.to_frame(), scale="counts").write("s3://study/counts.zarr")
    with client.as_current(), tiles_touched_here() as cells:
        logs = fx.normalize.log_cpm(fx.read("s3://study/counts.zarr"))
        fx.normalize.quantile(logs, store="s3://study/quantiles.zarr")
    assert not cells
    assert_same(fx.read("s3://study/quantiles.zarr"), fx.normalize.quantile(study.logs))
    assert objects(s3, ".fastexpr-")
    del logs
    gc.collect()
    for thread in threading.enumerate():
        if "_remove" in thread.name:
            thread.join()
    assert not objects(s3, ".fastexpr-")


def test_the_command_line_takes_an_address(client, study, tmp_path):
    before, output = tasks_done(client), tmp_path / "logs.zarr"
    command = ["normalize", str(study.folder / "counts.zarr"), "-o", str(output), "--verbose"]
    result = CliRunner().invoke(main, [*command, "--scheduler", client.scheduler.address])
    assert result.exit_code == 0, result.output
    assert "tasks on the cluster" in result.output
    assert (tasks_done(client) > before).any()
    assert_same(fx.read(output), study.logs)
    assert engine_cluster.active_client() is None


@pytest.mark.parametrize("name", sorted(set(main.list_commands(None)) - {"warmup"}))
def test_every_command_has_the_option(name):
    command = main.get_command(None, name)
    for one in getattr(command, "commands", {name: command}).values():
        assert "scheduler" in [option.name for option in one.params]


# Last, so that the new workers need not load every kernel again.
def log_unless_first(mark, genes, block, out):
    """The first task to get here has its process killed, with a strip half done."""
    if genes.start > 0 and not mark.exists():
        mark.write_text(str(os.getpid()))
        os.kill(os.getpid(), signal.SIGKILL)
    np.log1p(block, out=out)


def kill_in_the_fit(mark):
    """Make this worker die at its first block of a fit."""
    from fastexpr.de.linear.least_squares import Model

    def die(*_):
        mark.write_text(str(os.getpid()))
        os.kill(os.getpid(), signal.SIGKILL)

    original = Model._evaluate
    Model._evaluate = lambda *arguments: (original if mark.exists() else die)(*arguments)


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs POSIX signals")
@pytest.mark.parametrize("moment", ["fitting", "writing"])
def test_a_killed_worker_changes_nothing(client, study, tmp_path, moment):
    with fx.configure(memory="1MiB"):
        study.counts.write(tmp_path / "small tiles.zarr")
        data, mark = fx.read(tmp_path / "small tiles.zarr"), tmp_path / "killed"
        workers = set(client.run(os.getpid).values())
        if moment == "fitting":
            expected = fx.de.voom(data, DESIGN).test(TREATED)
            client.run(kill_in_the_fit, mark)
            with client.as_current():
                ours = fx.de.voom(data, DESIGN).test(TREATED)
        else:
            expected, work = np.log1p(data.to_frame()), partial(log_unless_first, mark)
            with client.as_current():
                data.derive(
                    lambda into: engine.map_genes(work, data.matrix, label="Logs", into=into),
                    scale=None,
                    store=tmp_path / "logs.zarr",
                )
            ours = fx.read(tmp_path / "logs.zarr").to_frame()
    assert_same(ours, expected)
    client.wait_for_workers(2, timeout=300)
    assert int(mark.read_text()) in workers - set(client.run(os.getpid).values())
