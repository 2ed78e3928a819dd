import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import fastexpr as fx
from tests.support import assert_agrees

signature = fx.deconvolution.signature
TYPES = ["B", "CD4", "CD8"]


@pytest.fixture
def cells():
    """Gene i is a marker of type i % 3 if i < 90. Depths vary."""
    rng = np.random.default_rng(0)
    rates = np.tile(rng.lognormal(-1, 0.5, 400), (3, 1))
    rates[np.arange(90) % 3, np.arange(90)] *= rng.uniform(4, 12, 90)
    types = rng.integers(3, size=600)
    counts = rng.poisson(rates[types] * rng.uniform(0.5, 2, (600, 1))).astype(np.float32)
    obs = pd.DataFrame({"type": np.take(TYPES, types)}, [f"cell{i}" for i in range(600)])
    var = pd.DataFrame(index=[f"gene{i}" for i in range(400)])
    return anndata.AnnData(sparse.csr_matrix(counts), obs, var)


def test_planted_markers_are_found_with_their_mean_cpm(cells):
    made = signature(cells, "type", markers=30, skip_top=0)
    for name, genes in zip(TYPES, np.split(made.index.to_numpy(), 3), strict=True):
        assert set(genes) == {f"gene{i}" for i in range(TYPES.index(name), 90, 3)}
    counts = cells.to_df().astype(float)
    means = counts.div(counts.sum(axis=1), axis=0).groupby(cells.obs["type"]).mean().T * 1e6
    assert_agrees(made, means.loc[made.index], 1e-12)
    totals = counts.sum(axis=1).groupby(cells.obs["type"]).mean()
    assert made.attrs["mean_totals"] == pytest.approx(totals.to_dict())


def test_markers_pass_welchs_test_against_the_runner_up():
    values = np.random.default_rng(1).lognormal(5, 0.3, (500, 3, 4))
    values *= np.random.default_rng(2).lognormal(0, 0.6, (500, 3, 1))
    reference = fx.Dataset(values.reshape(500, 12), {"type": np.repeat(TYPES, 4)})
    made = signature(reference, "type", markers=500, fdr=0.1, min_fold=2, skip_top=0.05)
    order = np.argsort(-values.mean(axis=2))
    top, second = (values[np.arange(500), order[:, i]] for i in (0, 1))
    p_values = stats.ttest_ind(top, second, axis=1, equal_var=False).pvalue
    passed = (stats.false_discovery_control(p_values) <= 0.1) & (top.sum(1) >= 2 * second.sum(1))
    passed[np.argsort(-top.sum(axis=1))[:24]] = False
    assert set(made.index.astype(int)) == set(np.flatnonzero(passed))


def test_the_number_of_markers_has_the_lowest_condition_number(cells):
    conditions = {n: np.linalg.cond(signature(cells, "type", markers=n)) for n in range(5, 15)}
    made, best = signature(cells, "type", markers=(5, 14)), min(conditions, key=conditions.get)
    assert made.attrs["markers"] == dict.fromkeys(TYPES, best)
    assert made.attrs["condition_number"] == pytest.approx(conditions[best])


@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_sparse_cells_are_never_made_dense(cells, layout, tmp_path, monkeypatch):
    expected = signature(fx.Dataset(cells.to_df().T, cells.obs), "type")
    cells.X = cells.X.asformat(layout)
    cells.write_h5ad(tmp_path / "cells.h5ad")
    before = cells.X.copy()
    for kind in (sparse.csr_matrix, sparse.csc_matrix, sparse.csr_array, sparse.csc_array):
        monkeypatch.setattr(kind, "toarray", None)
    with fx.configure(threads=3, memory="1MiB"):
        for source in (cells, fx.read(tmp_path / "cells.h5ad")):
            pd.testing.assert_frame_equal(signature(source, "type"), expected)
    assert (before != cells.X).nnz == 0


def test_log_normalised_cells_are_refused_until_declared(cells):
    expected = signature(cells, "type")
    cells.X = cells.X.multiply(1e4 / cells.X.sum(axis=1, dtype=float)).tocsr().log1p()
    with pytest.raises(fx.InputError, match=r"look like log2.*log1p=True"):
        signature(cells, "type")
    pd.testing.assert_frame_equal(signature(cells, "type", log1p=True), expected)
    assert cells.X.max() < 10


def test_estimated_counts_are_scaled_by_depth(cells):
    estimated = fx.Dataset(cells.to_df().T * 7.25, cells.obs)
    pd.testing.assert_frame_equal(signature(estimated, "type"), signature(cells, "type"))


def test_classes_pool_cells_and_genes_limit_the_choice(cells):
    genes = [f"gene{i}" for i in range(0, 400, 2)]
    made = signature(cells, "type", classes={"CD4": "T", "CD8": "T"}, genes=genes)
    cells.obs["class"] = np.where(cells.obs["type"] == "B", "B", "T")
    pd.testing.assert_frame_equal(made, signature(cells, "class", genes=genes))
    assert made.index.isin(genes).all()


def test_unlabelled_and_empty_cells_are_left_out(cells):
    expected = signature(cells[2:], "type")
    cells.obs.iloc[0, 0], cells.X.data[cells.X.indptr[1] : cells.X.indptr[2]] = None, 0
    with pytest.warns(fx.FastexprWarning, match="'cell0': no 'type'|'cell1': no expression"):
        pd.testing.assert_frame_equal(signature(cells, "type"), expected)


def test_types_without_replicates_or_markers_are_named(cells):
    cells.obs.iloc[0, 0] = "rare"
    with pytest.warns(fx.FastexprWarning, match="'rare' has only one sample"):
        signature(cells, "type")
    cells.obs["type"] = cells.obs["type"].replace("rare", "B")
    cells.obs.loc[(cells.obs["type"] == "B") & (np.arange(600) % 2 == 0), "type"] = "B2"
    with pytest.warns(fx.FastexprWarning, match="'B', 'B2' has fewer than 5 markers"):
        signature(cells, "type", fdr=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": "Type"}, "Did you mean 'type'"),
        ({"classes": dict.fromkeys(TYPES, "all")}, "needs 2 to 500 cell types"),
        ({"genes": ["ENSG00000010610"]}, "Ensembl ids"),
        ({"min_fold": 100}, "Only 0 genes are markers"),
        ({"markers": (20, 10)}, "upper end of markers"),
    ],
)
def test_bad_options_are_refused(cells, options, message):
    with pytest.raises(fx.InputError, match=message):
        signature(cells, **({"labels": "type"} | options))


def test_impossible_values_are_refused(cells):
    cells.X.data[0] = 500
    with pytest.raises(fx.InputError, match="too large to be logs"):
        signature(cells, "type", log1p=True)
    cells.X.data[0] = np.inf
    with pytest.raises(fx.InputError, match="infinite values in sample 'cell0'"):
        signature(cells, "type")


def test_scaled_values_are_refused(cells):
    cells.X = stats.zscore(cells.X.toarray())
    with pytest.raises(fx.InputError, match="negative values"):
        signature(cells, "type")
