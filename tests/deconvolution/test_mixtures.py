import numpy as np
import pandas as pd
import pytest

import fastexpr as fx
from fastexpr import engine
from tests.support import assert_agrees

nnls = fx.deconvolution.nnls
TRUTH = np.random.default_rng(0).dirichlet([1, 1, 1], 300)


@pytest.fixture
def signature():
    values = np.random.default_rng(1).lognormal(5, 1, (60, 3))
    return pd.DataFrame(values, [f"GENE{i}" for i in range(60)], ["T", "B", "NK"])


@pytest.fixture
def mixtures(signature):
    others = pd.DataFrame(np.full((400, 300), 77.7), [f"OTHER{i}" for i in range(400)])
    return (
        pd.concat([signature @ TRUTH.T, others]).sample(frac=1, random_state=0).rename(columns=str)
    )


def test_a_store_in_small_strips_gives_the_fractions(mixtures, signature, tmp_path):
    with fx.configure(threads=3, memory="1MiB"):
        fx.Dataset(mixtures).write(tmp_path / "x.zarr")
        fractions = nnls(fx.read(tmp_path / "x.zarr"), signature).fractions
    assert_agrees(fractions, TRUTH, 1e-12)
    assert (list(fractions.index), list(fractions)) == (list(mixtures), ["T", "B", "NK"])


def test_only_the_signature_genes_are_read(mixtures, signature):
    rows_read = set()

    class Watched(engine.Matrix):
        shape, dtype = mixtures.shape, np.dtype(float)

        def read(self, genes=slice(None), samples=slice(None)):
            rows_read.update(mixtures.index[genes])
            return mixtures.to_numpy()[genes][:, samples]

    nnls(fx.Dataset(Watched(), genes=mixtures[[]], scale="linear"), signature)
    assert rows_read == set(signature.index)


def test_arrays_without_names_are_matched_by_position(signature):
    assert_agrees(nnls(signature.to_numpy() @ TRUTH.T, signature).fractions, TRUTH, 1e-12)
    with pytest.raises(fx.InputError, match="no names to match"):
        nnls(signature.to_numpy()[1:] @ TRUTH.T, signature)


def test_row_numbers_in_another_order_are_not_taken_for_positions(signature):
    numbered = signature.reset_index(drop=True)
    for data, types in [(numbered[::-1] @ TRUTH.T, numbered), (numbered @ TRUTH.T, numbered[::-1])]:
        with pytest.raises(fx.InputError, match="in different orders"):
            nnls(data, types)


def test_a_signature_of_an_unnamed_reference_fits_unnamed_data(signature):
    values = signature.to_numpy()
    made = fx.deconvolution.signature(fx.Dataset(values.repeat(2, 1), {"t": list("aabbcc")}), "t")
    assert_agrees(nnls(values @ TRUTH.T, made).fractions, TRUTH, 1e-12)
    with pytest.raises(fx.InputError, match="no names to match"):
        nnls(values[1:] @ TRUTH.T, made)


def test_logs_of_a_small_panel_are_refused_on_either_side(signature):
    panel, sample = signature[:25], signature[:25] @ TRUTH[0]
    for arguments in [(np.log2(sample), panel), (sample, np.log2(panel))]:
        with pytest.raises(fx.InputError, match="look like log2"):
            nnls(*arguments)
    assert_agrees(nnls(sample / 1000, panel / 1000).fractions, TRUTH[:1], 1e-12)


@pytest.mark.parametrize("method", [nnls, fx.deconvolution.ols])
def test_samples_that_cannot_be_fitted_get_nan_and_a_reason(mixtures, signature, method):
    mixtures["0"], mixtures["1"], mixtures["2"], mixtures["3"] = 0, np.nan, np.nan, -90.0
    mixtures.loc["GENE0", ["2", "3"]] = 1
    with pytest.warns(fx.FastexprWarning) as caught:
        result = method(mixtures, signature)
    assert "Sample '0', '1' has NaN fractions" in str(caught[0].message)
    empty = "no expression of signature genes"
    reasons = [empty, empty, "too few genes with values", "no cell type fits", "ok"]
    assert result.samples["status"].tolist()[:5] == reasons
    assert result.fractions[:4].isna().all(axis=None)
    assert_agrees(result.fractions[4:], TRUTH[4:], 1e-12)


def test_a_constant_sample_has_fractions_but_no_correlation(mixtures, signature):
    result = nnls(mixtures.assign(flat=100.1), signature)
    assert result.fractions.loc["flat"].sum() == pytest.approx(1)
    assert np.isnan(result.correlation["flat"])


def test_absent_genes_are_reported(mixtures, signature):
    with pytest.warns(fx.FastexprWarning, match="59 of the signature's 60 genes.*'GENE7'"):
        assert_agrees(nnls(mixtures.drop("GENE7"), signature).fractions, TRUTH, 1e-12)


def test_nearly_collinear_types_are_named(mixtures, signature):
    signature["T2"] = signature["T"] + np.arange(60) / 1000
    with pytest.warns(fx.FastexprWarning, match="types 'T', 'T2' are nearly collinear"):
        nnls(mixtures, signature)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (np.log2, r"look like log2 values\. Use fx.normalize.unlog"),
        (
            lambda x: x.set_axis([f"ENSG{i:011}" for i in range(len(x))]),
            "Ensembl ids and the other",
        ),
        (lambda x: x.rename(index=str.title), "60 would match if case"),
        (lambda x: x.rename(index="{}.12".format), "60 would match if version"),
        (lambda x: x.rename(index=lambda i: i if i < "GENE2" else f"x{i}"), "lower min_overlap"),
        (lambda x: x.rename(index={"GENE1": "GENE2"}), "'GENE2' has several rows"),
        (lambda x: x.mul(np.where(x.index == "GENE3", np.inf, 1), axis=0), "inf of gene 'GENE3'"),
    ],
)
@pytest.mark.filterwarnings("ignore:Gene ids repeat")
def test_a_fault_on_either_side_is_refused(mixtures, signature, change, message):
    for arguments in [(change(mixtures), signature), (mixtures, change(signature))]:
        with pytest.raises(fx.InputError, match=message):
            nnls(*arguments)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x.T, "genes x cell types"),
        (lambda x: x.assign(lymph=x["T"] + x["B"]), "cannot tell the cell types 'T', 'B', 'lymph'"),
        (lambda x: x.assign(none=0), "'none' is zero in all"),
        (lambda x: x.assign(B=np.nan), "nan of gene 'GENE0'.* 'B'"),
        (lambda x: x.assign(B=-1), "not negative"),
        (lambda x: x[:2], "as many genes as cell types"),
    ],
)
def test_a_bad_signature_is_refused(mixtures, signature, change, message):
    with pytest.raises(fx.InputError, match=message):
        nnls(mixtures, change(signature))


@pytest.mark.parametrize("method", ["nnls", "ols", "qp", "svr"])
def test_only_the_tiles_that_hold_signature_genes_are_read(signature, tmp_path, method):
    values = pd.DataFrame(np.full((6000, 300), 77.7)).rename(index="OTHER{}".format, columns=str)
    rows = np.r_[1500:1530, 4700:4730]
    values.iloc[rows] = signature.to_numpy() @ TRUTH.T
    values = values.rename(index=dict(zip(values.index[rows], signature.index, strict=True)))
    with fx.configure(memory="4MiB"):
        fx.Dataset(values).write(tmp_path / "x.zarr")
    # Reading a missing tile is an error.
    needed = set(rows // fx.read(tmp_path / "x.zarr").matrix.tile[0])
    tiles = list(tmp_path.glob("x.zarr/X/c/*/*"))
    unneeded = [tile for tile in tiles if int(tile.name) not in needed]
    for tile in unneeded:
        tile.unlink()
    assert len(unneeded) > 0.8 * len(tiles)
    data = fx.read(tmp_path / "x.zarr")
    assert_agrees(getattr(fx.deconvolution, method)(data, signature).fractions, TRUTH, 1e-6)
    with pytest.raises(OSError, match="is missing"):
        data.to_numpy()
