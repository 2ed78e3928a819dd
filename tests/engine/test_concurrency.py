"""Calls from several threads and processes, the default resources, and the log."""

import io
import logging
import multiprocessing
import os
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import dask.system
import pandas as pd
import pytest
from numba.core.compiler_lock import global_compiler_lock
from threadpoolctl import threadpool_info, threadpool_limits

import fastexpr as fx
from fastexpr import engine, errors
from fastexpr.engine import blas, settings

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("store") / "counts.zarr"
    fx.simulate.counts(2000, 40, store=path)
    return path


def analysis(path, threads=2):
    with fx.configure(threads=threads):
        return fx.de.limma(fx.normalize.log_cpm(fx.read(path)), "~ group").test("group")


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_threads_do_not_disturb_each_other(path):
    expected = analysis(path)
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(6) as pool:
        before = blas_threads()
        for table in pool.map(analysis, [path] * 6, [1, 2, 3] * 2):
            pd.testing.assert_frame_equal(table, expected)
        assert blas_threads() == before
    # pandas may leave a filter of its own behind, but none may hide our warnings.
    with warnings.catch_warnings(record=True) as shown:
        errors.warn("still heard")
    assert len(shown) == 1


def test_quiet_on_one_thread_is_not_quiet_on_another():
    with pytest.warns(fx.FastexprWarning) as caught, errors.quietly(), ThreadPoolExecutor() as pool:  # noqa: PT031
        errors.warn("dropped")
        pool.submit(errors.warn, "kept").result()
    assert [str(warning.message) for warning in caught] == ["kept"]


def test_tasks_see_the_callers_settings():
    with fx.configure(threads=3, memory="30MB"):
        seen = engine.map_items(lambda _: engine.current_settings().memory, range(4))
    assert seen == [30_000_000] * 4


@pytest.mark.parametrize("method", [pytest.param("fork", marks=needs_fork), "spawn"])
def test_child_processes_get_the_same_answer_and_keep_our_temporary_store(path, method):
    expected, logs = analysis(path), fx.normalize.log_cpm(fx.read(path))
    with multiprocessing.get_context(method).Pool(1) as pool:
        pd.testing.assert_frame_equal(pool.apply_async(analysis, [path]).get(300), expected)
        assert pool.apply_async(fx.Dataset.to_numpy, [logs]).get(300).shape == logs.shape
    assert logs.to_numpy().shape == logs.shape


@contextmanager
def held_by_another_thread(hold, seconds):
    """``hold(wait)`` runs on a thread, which stays in ``wait`` for the block or this long."""
    inside, done = threading.Event(), threading.Event()
    thread = threading.Thread(target=hold, args=[lambda *_: (inside.set(), done.wait(seconds))])
    thread.start()
    assert inside.wait(300)
    try:
        yield
    finally:
        done.set()
        thread.join()


def holding(make_context):
    def hold(wait):
        with make_context():
            wait()

    return hold


def inferring_a_scale(wait):
    data = fx.Dataset([[1.0, 2.0]])
    read = data.matrix.read
    data.matrix.read = lambda *where: (wait(), read(*where))[1]
    assert data.scale


def in_the_child(path):
    with global_compiler_lock:
        return fx.Dataset([[1, 2]]).scale, len(analysis(path)), blas_threads()


@needs_fork
@pytest.mark.parametrize(
    ("hold", "seconds"),
    [
        (holding(engine.single_threaded_blas), None),
        (holding(errors.own_warning_filters), None),
        (inferring_a_scale, None),
        # A fork waits for these two.
        (holding(lambda: blas._lock), 0.5),
        (holding(lambda: global_compiler_lock), 0.5),
    ],
    ids=["a pass", "warning filters", "a cached property", "the BLAS lock", "the compiler"],
)
def test_a_fork_while_another_thread_is_busy(path, hold, seconds):
    analysis(path)
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        with (
            held_by_another_thread(hold, seconds),
            multiprocessing.get_context("fork").Pool(1) as pool,
        ):
            assert pool.apply_async(in_the_child, [path]).get(300)[1:] == (2000, before)


def defaults():
    with ThreadPoolExecutor(1) as pool:  # A new thread has configured nothing.
        return pool.submit(engine.current_settings).result()


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
class TestDefaults:
    def test_threads_follow_affinity(self):
        allowed = os.sched_getaffinity(0)
        os.sched_setaffinity(0, {min(allowed)})
        try:
            assert defaults().threads == 1
        finally:
            os.sched_setaffinity(0, allowed)

    def test_threads_follow_a_containers_quota(self, monkeypatch):
        files = {"/proc/self/cgroup": "0::/", "/sys/fs/cgroup/cpu.max": "50000 100000"}
        monkeypatch.setattr(dask.system, "open", lambda f: io.StringIO(files[f]), raising=False)
        monkeypatch.setattr(settings, "_usable_cpus", settings._usable_cpus.__wrapped__)
        assert defaults().threads == 1

    @pytest.mark.parametrize(
        ("own", "limits"),
        [
            ("0::/", {"memory.max": 600}),
            ("4:memory:/docker/1f\n0::/", {"memory/memory.limit_in_bytes": 600}),
            (
                "0::/slurm/job_7/step_0/task_0",
                {
                    "slurm/memory.max": 900,
                    "slurm/job_7/memory.max": 600,
                    "slurm/job_7/step_0/memory.max": None,
                    "slurm/job_8/memory.max": 100,
                },
            ),
            (
                "5:cpu,cpuacct:/other\n4:memory:/slurm/job_7/step_0",
                {
                    "memory/memory.limit_in_bytes": 9e12,
                    "memory/slurm/job_7/memory.limit_in_bytes": 600,
                    "memory/other/memory.limit_in_bytes": 100,
                },
            ),
        ],
        ids=["container v2", "container v1", "Slurm v2", "Slurm v1"],
    )
    def test_memory_is_half_of_the_tightest_limit(self, monkeypatch, tmp_path, own, limits):
        (tmp_path / "own").write_text(f"{own}\n")
        for name, megabytes in limits.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{int(megabytes * 1e6)}\n" if megabytes else "max\n")
        monkeypatch.setattr(settings, "_OWN_CGROUPS", tmp_path / "own")
        monkeypatch.setattr(settings, "_CGROUP_ROOT", tmp_path)
        monkeypatch.setattr(settings, "_memory_limit", settings._memory_limit.__wrapped__)
        assert defaults().memory == 300_000_000
        with fx.configure(memory="1GB"):
            assert engine.current_settings().memory == 10**9


def test_only_a_cluster_needs_distributed(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.setattr(settings, "_memory_limit", settings._memory_limit.__wrapped__)
    assert fx.normalize.cpm([[1, 3], [1, 1]]).shape == (2, 2)
    with pytest.raises(fx.InputError, match=r"fastexpr\[cluster\]"):
        engine.connect("tcp://127.0.0.1:0")


def test_the_library_logs_and_never_prints(path, caplog, capfd):
    with caplog.at_level(logging.INFO, "fastexpr"):
        analysis(path)
    assert "Fitting: " in caplog.text
    assert capfd.readouterr() == ("", "")
