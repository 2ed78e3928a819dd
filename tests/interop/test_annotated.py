import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import fastexpr as fx

pytest.importorskip("anndata")
import anndata

from fastexpr.interop import annotate, from_anndata, to_anndata

DATA = fx.simulate.counts(300, 8)
VALUES = DATA.to_numpy()


def test_a_round_trip_keeps_everything(tmp_path):
    data = fx.Dataset(VALUES + 0.5, DATA.samples, DATA.genes, scale="counts", lengths=VALUES + 9.0)
    to_anndata(data).write_h5ad(tmp_path / "data.h5ad")
    back = fx.Dataset(anndata.read_h5ad(tmp_path / "data.h5ad"))
    assert back.scale == "counts"
    assert back.to_frame().equals(data.to_frame())
    assert back.genes.equals(data.genes)
    assert back.samples["group"].tolist() == data.samples["group"].tolist()
    for copy in (back, fx.read(tmp_path / "data.h5ad")):
        assert (copy.lengths.read() == VALUES + 9).all()


def test_the_scale_follows_changed_values():
    adata = to_anndata(fx.Dataset(DATA, scale="counts"))
    adata.layers["counts"], adata.X = adata.X, np.log1p(adata.X)
    assert fx.Dataset(adata).scale == "log2"
    adata.uns["log1p"] = {"base": None}
    with pytest.warns(fx.FastexprWarning, match="base other than 2"):
        fx.Dataset(adata)
    assert from_anndata(adata, "counts").scale == "counts"


@pytest.mark.parametrize("backed", [False, True])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_layers_raw_and_views(tmp_path, form, backed):
    adata = anndata.AnnData(form(VALUES.T), DATA.samples.copy(), DATA.genes.copy())
    adata.layers["twice"], adata.raw = form(2 * VALUES.T), adata
    if backed:
        adata.write_h5ad(tmp_path / "data.h5ad")
        adata = anndata.read_h5ad(tmp_path / "data.h5ad", backed="r")
    odd = np.arange(8) % 2 == 1
    view = adata[odd, 5:50]
    assert (fx.Dataset(adata).to_numpy() == VALUES).all()
    assert fx.Dataset(view).matrix.on_disk == backed
    assert fx.Dataset(view).to_frame().equals(DATA.select(slice(5, 50), odd).to_frame())
    assert (from_anndata(view, "twice").to_numpy() == 2 * VALUES[5:50, odd]).all()
    assert (from_anndata(view, "raw").to_numpy() == VALUES[:, odd]).all()
    with pytest.raises(fx.InputError, match="Did you mean 'twice'"):
        from_anndata(adata, "twise")


def test_results_go_back_by_name(tmp_path):
    adata = to_anndata(DATA)
    logs = fx.normalize.log_cpm(DATA).select(slice(None, 9, -1), slice(None, None, -1))
    table = fx.de.limma(logs, "~ group").test(("group", "treated", "control"))
    scores = fx.explore.pca(logs, 2).scores
    first = scores.iloc[:, 0]
    annotate(adata, var={"de": table}, obs={"pc": first}, obsm={"X": scores}, layers={"log": logs})
    adata.write_h5ad(tmp_path / "data.h5ad")
    adata = anndata.read_h5ad(tmp_path / "data.h5ad")
    assert adata.var["de_p_value"].tolist()[:9:-1] == table["p_value"].tolist()
    assert adata.var["de_status"].isna().sum() == 10
    assert (adata.obsm["X"][::-1] == scores.to_numpy()).all()
    assert adata.obs["pc"].tolist()[::-1] == first.tolist()
    assert (adata.layers["log"].T[:9:-1, ::-1] == logs.to_numpy()).all()
    assert np.isnan(adata.layers["log"][:, :10]).all()


def test_a_result_that_does_not_match_changes_nothing():
    adata = to_anndata(DATA)
    with pytest.raises(fx.InputError, match="no sample 'other'"):
        annotate(adata, var={"copy": DATA.genes}, obs={"x": pd.Series({"other": 1})})
    assert adata.var.equals(DATA.genes)
