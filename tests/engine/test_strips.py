import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import threadpoolctl
import zarr

import fastexpr as fx
from fastexpr import engine
from fastexpr.engine import plan, scheduler


def sums(span, block):
    assert block.dtype == np.float64
    assert block.flags.c_contiguous
    result = np.arange(span.start, span.stop), block.sum(axis=1), engine.Total(block.sum(axis=0))
    block[:] = -1
    return result


def double(span, block, out):
    np.multiply(block, 2, out=out)


@pytest.mark.parametrize("seed", range(16))
def test_every_cell_is_visited_once_in_order(seed):
    rng = np.random.default_rng(seed)
    dtype, axis = rng.choice(["i4", "i8", "f4", "f8", "u2"]), seed % 2
    values = rng.integers(0, 99, rng.integers(1, 400, 2)).astype(
        dtype, order=rng.choice(["C", "F"])
    )
    source = values.copy(order="K")
    if seed % 4 > 1:
        source = zarr.array(source, chunks=tuple(rng.integers(60, 200, 2).tolist()))
    matrix = engine.as_matrix(source)
    if seed % 3:
        chosen = [rng.permutation(n)[: n // 2 + 1] for n in values.shape]
        chosen = [np.sort(c) for c in chosen] if seed % 3 == 1 else chosen
        matrix, values = matrix.select(*chosen), values[np.ix_(*chosen)]
    target = engine.ArrayTarget(values.shape, np.float64, axis)
    with fx.configure(threads=int(rng.integers(1, 5)), memory="1MiB"):
        order, along, across = engine.walk(axis, sums, matrix, label="", block_cells=64, min_rows=1)
        engine.walk(axis, double, matrix, label="", into=target)
    assert order.tolist() == list(range(values.shape[axis]))
    assert np.array_equal(along, values.sum(axis=1 - axis))
    assert np.array_equal(across, values.sum(axis=axis))
    assert np.array_equal(target.array, 2 * values)


@pytest.mark.parametrize(
    "shape", [(56_200, 17_382), (1_300_000, 2_000), (1_300_000, 300), (59, 10**6)]
)
@pytest.mark.parametrize("memory", ["1GiB", "200MB"])
def test_strips_of_either_kind_fit_the_budget(shape, memory):
    with fx.configure(threads=2, memory=memory):
        tile, budget = engine.tile_shape(shape), engine.current_settings().memory
        for axis in (0, 1):
            edges = engine.matrix.regular_edges(shape[axis], tile[axis])
            strips = plan.plan_strips(shape[axis], shape[1 - axis], 8, edges, None)
            tallest = max(strip.stop - strip.start for strip in strips)
            assert tallest * shape[1 - axis] * 8 <= budget / 8
            assert {strip.start for strip in strips} <= set(edges)


def test_ctrl_c_stops_the_workers():
    started, first = [], threading.Lock()

    def slow(span, block):
        started.append(span)
        if len(started) > 4 and first.acquire(blocking=False):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.01)

    with fx.configure(threads=2), pytest.raises(KeyboardInterrupt):
        engine.map_genes(slow, engine.as_matrix(np.zeros((80_000, 1))), label="", block_cells=8)
    for thread in threading.enumerate():
        if thread.name.startswith("fastexpr"):
            thread.join()
    assert len(started) < 500  # Of 10,000 blocks, 1,250 to a task.


def test_an_error_in_a_block_reaches_the_caller():
    def fail(span, block):
        raise fx.InputError("no good")

    with pytest.raises(fx.InputError, match="no good"):
        engine.map_genes(fail, engine.as_matrix(np.zeros((500, 500))), label="")


def test_progress_is_shown_only_when_wanted(capsys, monkeypatch):
    monkeypatch.setattr(scheduler, "_PROGRESS_DELAY_SECONDS", 0)
    for wanted in (None, False, True):
        with fx.configure(progress=wanted):
            assert engine.map_items(abs, range(-30, 0), label="Working") == list(range(30, 0, -1))
        assert ("Working" in capsys.readouterr().err) == bool(wanted)


def test_concurrent_passes_limit_blas_and_restore_it():
    def blas_threads(*_):
        libraries = threadpoolctl.threadpool_info()
        return np.array([lib["num_threads"] for lib in libraries if lib["user_api"] == "blas"])

    matrix = engine.as_matrix(np.zeros((300, 300)))
    before = blas_threads()
    with ThreadPoolExecutor(3) as pool:
        during = pool.map(partial(engine.map_genes, blas_threads, label=""), [matrix] * 3)
        assert all((threads == 1).all() for threads in during)
    assert set(blas_threads()) == set(before)


@pytest.mark.parametrize(
    "bad", [{"threads": 0}, {"threads": 1.5}, {"memory": "lots"}, {"memory": 4}]
)
def test_bad_settings(bad):
    with pytest.raises(fx.InputError, match=next(iter(bad))):
        fx.configure(**bad)


def test_settings_nest_and_are_restored():
    before = engine.current_settings()
    with fx.configure(threads=3), fx.configure(progress=False):
        assert engine.current_settings().memory == 3 * 512 * 2**20
    assert engine.current_settings() == before


@pytest.mark.parametrize(
    ("n_genes", "light", "on_caller"),
    [(20_000, True, True), (20_000, False, False), (200_000, True, False)],
)
def test_only_a_small_light_pass_stays_on_the_calling_thread(n_genes, light, on_caller):
    def thread(span, block):
        return np.array([threading.get_ident()])

    matrix = engine.as_matrix(np.zeros((n_genes, 12), np.int8))
    with fx.configure(threads=2):
        threads = engine.map_genes(thread, matrix, label="", light=light)
    assert set(threads == threading.get_ident()) == {on_caller}
