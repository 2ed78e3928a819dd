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


@pytest.mark.parametrize(
    ("mark", "form"),
    [
        ({"base": None}, sparse.csr_matrix),
        ({}, sparse.csc_matrix),
        ({"base": 10}, np.asarray),
        ({"base": 2}, np.asarray),
    ],
)
def test_scanpys_logarithms_are_read_in_base_two(tmp_path, mark, form):
    logs, path = np.log1p(VALUES.T) / np.log(mark.get("base") or np.e), tmp_path / "data.h5ad"
    adata = anndata.AnnData(form(logs), layers={"counts": VALUES.T}, uns={"log1p": mark})
    adata.raw = adata
    adata.write_h5ad(path)
    stored = fx.read(path, store=tmp_path / "data.zarr")
    opened = adata, anndata.read_h5ad(path, backed="r"), from_anndata(adata, "raw")
    for data in map(fx.Dataset, (*opened, fx.read(path), fx.read(path, layer="raw"), stored)):
        assert data.scale == "log2"
        assert np.allclose(fx.Dataset(to_anndata(data)).to_numpy(), np.log2(VALUES + 1))
    assert np.allclose(fx.Dataset(adata[:2, :3]).to_numpy(), np.log2(VALUES[:3, :2] + 1))
    assert (fx.Dataset(adata, scale="unknown").to_numpy() == logs.T).all()
    for counts in (from_anndata(adata, "counts"), fx.read(path, layer="counts")):
        assert (counts.to_numpy() == VALUES).all()


def test_logarithms_of_unknown_base_are_refused(tmp_path):
    logs = np.log1p(VALUES.T)
    adata = anndata.AnnData(logs - logs.mean(axis=0), layers={"logs": logs}, uns={"log1p": {}})
    adata.write_h5ad(tmp_path / "data.h5ad")
    for layer in ("X", "logs"):
        with pytest.raises(fx.InputError, match="base e"):
            from_anndata(adata, layer)
        with pytest.raises(fx.InputError, match="base e"):
            fx.read(tmp_path / "data.h5ad", layer=layer)
    assert (from_anndata(adata, "logs", scale="log2").to_numpy() == logs.T).all()


@pytest.mark.parametrize("backed", [None, "r", "r+"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_layers_raw_and_views(tmp_path, form, backed):
    adata = anndata.AnnData(form(VALUES.T), DATA.samples.copy(), DATA.genes.copy())
    adata.layers["twice"], adata.raw = form(2 * VALUES.T), adata
    if backed:
        adata.write_h5ad(tmp_path / "data.h5ad")
        adata = anndata.read_h5ad(tmp_path / "data.h5ad", backed=backed)
    odd = np.arange(8) % 2 == 1
    view = adata[odd, 5:50]
    assert (fx.Dataset(adata).to_numpy() == VALUES).all()
    assert fx.Dataset(view).matrix.on_disk == bool(backed)
    assert fx.Dataset(view).to_frame().equals(DATA.select(slice(5, 50), odd).to_frame())
    assert (from_anndata(view, "twice").to_numpy() == 2 * VALUES[5:50, odd]).all()
    assert (from_anndata(view, "raw").to_numpy() == VALUES[:, odd]).all()
    assert (fx.Dataset(adata[[5, 1], 7]).to_numpy() == VALUES[7, [5, 1]]).all()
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
