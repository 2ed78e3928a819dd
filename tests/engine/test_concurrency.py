"""Calls from several threads and processes, the default resources, and the log."""

import builtins
import io
import logging
import multiprocessing
import os
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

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
    expected, filters = analysis(path), list(warnings.filters)
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(6) as pool:
        before = blas_threads()
        for table in pool.map(analysis, [path] * 6, [1, 2, 3] * 2):
            pd.testing.assert_frame_equal(table, expected)
        assert blas_threads() == before
    assert warnings.filters == filters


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
    assert inside.wait(60)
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
            assert pool.apply_async(in_the_child, [path]).get(120)[1:] == (2000, before)


@pytest.fixture
def container(monkeypatch):
    """A function that puts files of ours in place of the kernel's cgroup files."""
    real_open = builtins.open

    def limit(files):
        def fake_open(file, *arguments, **options):
            if not str(file).startswith(("/sys/fs/cgroup", "/proc/self/cgroup")):
                return real_open(file, *arguments, **options)
            if file not in files:
                raise FileNotFoundError(file)
            return io.StringIO(files[file])

        monkeypatch.setattr(builtins, "open", fake_open)
        forget()

    def forget():
        settings._usable_cpus.cache_clear()
        settings._memory_limit.cache_clear()

    yield limit
    forget()


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
class TestDefaults:
    def test_threads_follow_affinity(self):
        allowed = os.sched_getaffinity(0)
        os.sched_setaffinity(0, {min(allowed)})
        try:
            with ThreadPoolExecutor(1) as pool:
                assert pool.submit(engine.current_settings).result().threads == 1
        finally:
            os.sched_setaffinity(0, allowed)

    @pytest.mark.parametrize(
        "files",
        [
            {
                "/proc/self/cgroup": "0::/",
                "/sys/fs/cgroup/cpu.max": "50000 100000",
                "/sys/fs/cgroup/memory.max": "600000000",
            },
            {
                "/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "100000",
                "/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000",
                "/sys/fs/cgroup/memory/memory.limit_in_bytes": "600000000",
            },
        ],
        ids=["cgroup v2", "cgroup v1"],
    )
    def test_a_container_limits_threads_and_memory(self, container, files):
        container(files)
        with ThreadPoolExecutor(1) as pool:  # A new thread has configured nothing.
            defaults = pool.submit(engine.current_settings).result()
        assert (defaults.threads, defaults.memory) == (1, 300_000_000)
        with fx.configure(memory="1GB"):
            assert engine.current_settings().memory == 10**9


def test_the_library_logs_and_never_prints(path, caplog, capfd):
    with caplog.at_level(logging.INFO, "fastexpr"):
        analysis(path)
    assert "Fitting: " in caplog.text
    assert capfd.readouterr() == ("", "")
