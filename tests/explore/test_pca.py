import tracemalloc

import numpy as np
import pandas as pd
import pytest

import fastexpr as fx
from fastexpr.engine import single_threaded_blas
from fastexpr.normalize import eigen, symmetric
from tests.support import assert_agrees, run_r, study


@pytest.fixture(autouse=True)
def _one_blas_thread():
    """Small SVDs crawl on several threads when the machine is busy."""
    with single_threaded_blas():
        yield


def matrix(n_genes, n_samples, strengths=(), seed=0):
    rng = np.random.default_rng(seed)
    signal = rng.normal(size=(n_genes, len(strengths))) * strengths
    values = signal @ rng.normal(size=(len(strengths), n_samples))
    return values + rng.normal(size=values.shape) + rng.normal(8, 2, (n_genes, 1))


def assert_is_svd(result, residuals):
    left, lengths, right = np.linalg.svd(residuals, full_matrices=False)
    k = result.scores.shape[1]
    signs = np.sign(left[np.abs(left).argmax(axis=0), np.arange(len(lengths))])[:k]
    assert_agrees(result.scores, right[:k].T * lengths[:k] * signs, 1e-6)
    assert_agrees(result.loadings, left[:, :k] * signs, 1e-6)
    assert_agrees(result.variance_explained, lengths[:k] ** 2 / np.sum(lengths**2), 1e-9)


def centred(values):
    return values - values.mean(axis=1, keepdims=True)


@pytest.mark.parametrize("memory", [None, "1MiB"], ids=["gram", "lanczos"])
@pytest.mark.parametrize("shape", [(400, 30), (30, 400), (1500, 300), (300, 900)])
@pytest.mark.parametrize("strengths", [(), (2, 1, 0.5), (100,)], ids=["flat", "some", "steep"])
def test_equals_the_full_svd(shape, strengths, memory):
    values = matrix(*shape, strengths)
    with fx.configure(threads=2, memory=memory):
        assert_is_svd(fx.explore.pca(values, 8), centred(values))


@pytest.mark.parametrize("strengths", [(), (2, 1, 0.5), (100,)], ids=["flat", "some", "steep"])
def test_a_large_gram_matrix_is_solved_by_iteration(strengths):
    values = matrix(700, 620, strengths)
    assert_is_svd(fx.explore.pca(values, 5), centred(values))


@pytest.mark.parametrize("noise", [0, 1], ids=["low rank", "full rank"])
def test_repeated_variances_are_all_found(noise):
    lengths = np.r_[[9.0] * 12, noise * np.geomspace(8, 1e-3, 608)]
    values = np.vstack([np.diag(lengths), -np.diag(lengths)])
    found = fx.explore.pca(fx.Dataset(values, scale="log2"), 14).variance["variance"]
    assert_agrees(found, np.linalg.svd(centred(values), compute_uv=False)[:14] ** 2 / 619, 1e-10)


def test_iteration_that_overlooks_a_repeated_eigenvalue_is_caught():
    values, vectors = np.array([2.0, 3.0]), np.eye(4)[:, [1, 0]]
    assert symmetric._misses_none(np.diag([3.0, 2, 2, 1]), values, vectors)
    assert not symmetric._misses_none(np.diag([3.0, 2, 3, 1]), values, vectors)


def test_scaling_top_genes_and_residuals():
    values = matrix(600, 140, [1, 1]) * np.linspace(0.2, 2, 600)[:, None]
    values[5] = 0.1
    sds = values.std(axis=1, ddof=1, keepdims=True)
    sds[5] = np.inf
    scaled = fx.explore.pca(values, 4, scale=True)
    assert_is_svd(scaled, centred(values) / sds)
    assert_agrees(scaled.variance["variance"], scaled.scores.var(), 1e-10)
    top = np.sort(np.argsort(-values.var(axis=1))[:50])
    chosen = fx.explore.pca(values, 4, top=50)
    assert_is_svd(chosen, centred(values[top]))
    assert chosen.loadings.index.tolist() == top.astype(str).tolist()
    design = np.column_stack([np.ones(140), np.arange(140) % 2, np.arange(140)])
    residuals = values - values @ design @ np.linalg.pinv(design)
    assert_is_svd(fx.explore.pca(values, 4, design=design), residuals)


@pytest.mark.parametrize("shape", [(900, 200), (150, 500)])
def test_order_threads_and_store_do_not_matter(shape, tmp_path):
    values = matrix(*shape, [1])
    assert_is_svd(fx.explore.pca(values, 3), centred(values))
    fx.Dataset(values[::-1, ::-1]).write(tmp_path / "values.zarr")
    with fx.configure(threads=3, memory="4MiB"):
        result = fx.explore.pca(fx.read(tmp_path / "values.zarr"), 3)
    assert_is_svd(result, centred(values[::-1, ::-1]))


def test_no_square_matrix_beyond_the_budget():
    values = matrix(3000, 3000, [3, 2])
    fx.explore.pca(values[:50, :20], 2)
    tracemalloc.start()
    with fx.configure(threads=2, memory="8MiB"):
        fx.explore.pca(values, 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 32e6  # Even in single precision, samples x samples would take 36 MB.


def test_many_tissues_of_like_strength_take_few_passes(monkeypatch):
    logs = fx.normalize.log_cpm(fx.simulate.tissues(2000, 800, n_donors=45))
    passes = []
    for name in "times", "products", "rough_products":
        method = getattr(eigen.Rows, name)
        monkeypatch.setattr(eigen.Rows, name, lambda *args, f=method: passes.append(1) or f(*args))
    with fx.configure(threads=4, memory="16MiB"):  # No room for samples x samples.
        result = fx.explore.pca(logs, 20)
    assert 3 < len(passes) <= 7
    assert_is_svd(result, centred(logs.to_numpy()))


@pytest.mark.parametrize("unit", [1, 1e-25, 1e25])
@pytest.mark.parametrize("strengths", [(), np.linspace(3, 2, 30), (30, 3, 2), (500, 10, 1)])
def test_iteration_in_single_precision_gives_double_precision(strengths, unit):
    values = centred(matrix(600, 400, strengths))
    rows = eigen.Rows(fx.Dataset(values * unit).matrix, fx.engine.GENES, lambda span, block: None)
    with fx.configure(threads=2, memory="2MiB"):
        found = eigen.leading_eigenvectors(rows, 3).vectors
    exact = np.linalg.svd(values, full_matrices=False)[2][:3].T
    errors = np.linalg.norm(found * np.sign((found * exact).sum(axis=0)) - exact, axis=0)
    assert errors.max() < 2 * eigen.TOLERANCE


def test_iteration_tells_nearly_equal_components_apart():
    rng = np.random.default_rng(1)
    left, right = (np.linalg.qr(rng.normal(size=(n, 450)))[0] for n in (700, 450))
    values = (left * np.r_[10 - 1e-4 * np.arange(9), rng.random(441)]) @ right.T
    rows = eigen.Rows(fx.Dataset(values).matrix, fx.engine.GENES, lambda span, block: None)
    with fx.configure(threads=4, memory="6MiB"):
        found = eigen.leading_eigenvectors(rows, 6).vectors
    assert_agrees(np.abs(right.T @ found), np.eye(450, 6), eigen.TOLERANCE)


@pytest.mark.parametrize("shape", [(50, 6), (400, 200), (200, 400)])
def test_components_beyond_the_rank_are_zero(shape):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(shape[0], 2)) @ rng.normal(size=(2, shape[1]))
    result = fx.explore.pca(values, 6)
    assert_agrees(result.loadings @ result.scores.T, centred(values), 1e-6)
    assert not result.scores.iloc[:, 2:].any(axis=None)


def test_genes_with_missing_values_are_left_out():
    values = matrix(100, 12)
    values[0, 3], values[1, 0] = np.nan, -np.inf
    with pytest.warns(fx.FastexprWarning, match="2 of 100 genes"):
        result = fx.explore.pca(values)
    assert_agrees(result.scores, fx.explore.pca(values[2:]).scores, 1e-9)
    assert result.loadings.iloc[:2].isna().all(axis=None)


@pytest.mark.parametrize("shape", [(500, 40), (60, 200)])
def test_permutations_tell_structure_from_noise(shape):
    values = matrix(*shape, [1, 0.7])
    table = fx.explore.pca(values, 5, permutations=19).variance
    assert table["significant"].tolist() == [True, True, False, False, False]
    rng = np.random.default_rng(1)
    shuffled = [rng.permuted(centred(values), axis=1) for _ in range(30)]
    squares = np.linalg.svd(shuffled, compute_uv=False) ** 2
    shares = (squares / squares.sum(axis=1, keepdims=True)).mean(axis=0)[:5]
    np.testing.assert_allclose(table["permuted"], shares, rtol=0.04)
    with fx.configure(threads=3, memory="1MiB"):
        again = fx.explore.pca(values, 5, permutations=19).variance
    pd.testing.assert_frame_equal(again, table, rtol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": fx.simulate.counts(100, 6)}, "log_cpm"),
        ({"data": np.ones((5, 4))}, "No gene both varies"),
        ({"data": np.ones((5, 1))}, "two samples"),
        ({"n_components": 9}, "1 to 8 for 30 genes x 8 samples"),
        ({"permutations": 5}, "from 19"),
        ({"scale": "log2"}, "True or False"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(fx.InputError, match=message):
        fx.explore.pca(**{"data": matrix(30, 8)} | options)


@pytest.mark.parametrize("name", ["golub", "bladderbatch"])
def test_prcomp_on_real_studies(name):
    data = study(name)
    code = "for (s in c(FALSE, TRUE)) emit(s, prcomp(t(values), scale. = s, rank. = 10)$x)"
    theirs = run_r(code, values=data.to_frame())
    for scale in False, True:
        ours, scores = (
            fx.explore.pca(data, scale=scale).scores,
            theirs[str(scale).upper()].to_numpy(),
        )
        assert_agrees(ours, scores * np.sign((ours * scores).sum().to_numpy()), 1e-8)


def test_a_value_that_drowns_the_later_components_is_named():
    values = np.random.default_rng(0).normal(8, 1, (500, 20))
    values[7, 3] = 1e8
    data = fx.Dataset(pd.DataFrame(values).rename(index="g{}".format), scale="log2")
    with pytest.warns(fx.FastexprWarning, match="from number 2 on .* 'g7'"):
        fx.explore.pca(data, 3)
