import numpy as np
import pandas as pd
import pytest

import fastexpr as fx

VALUES = np.arange(12).reshape(4, 3)
FRAME = pd.DataFrame(VALUES, ["g1", "NA", "g3", "g4"], ["a", "b", "c"])


@pytest.mark.parametrize("kind", ["frame", "numpy", "sparse", "zarr", "dask", "anndata", "dataset"])
def test_every_kind_of_matrix(kind):
    need = pytest.importorskip
    matrix = {
        "frame": lambda: FRAME,
        "numpy": lambda: VALUES,
        "sparse": lambda: need("scipy.sparse").coo_array(VALUES),
        "zarr": lambda: need("zarr").array(VALUES, chunks=(3, 2)),
        "dask": lambda: need("dask.array").from_array(VALUES, (3, 2)),
        "anndata": lambda: need("anndata").AnnData(FRAME.T),
        "dataset": lambda: fx.Dataset(FRAME),
    }[kind]()
    data = fx.Dataset(matrix)
    np.testing.assert_array_equal(data.to_numpy(), VALUES)
    np.testing.assert_array_equal(data.select([3, 0], [2, 1]).to_numpy(), [[11, 10], [2, 1]])


def test_selection_by_names_and_masks_keeps_tables_and_lengths_in_step():
    lengths = (FRAME + 100).iloc[::-1, ::-1]
    data = fx.Dataset(FRAME, pd.DataFrame({"dose": [3, 2, 1]}, list("cba")), lengths=lengths)
    view = data.select(["g4", "NA"], pd.Series({"c": True, "b": False, "a": True}))
    pd.testing.assert_frame_equal(view.to_frame(), FRAME.loc[["g4", "NA"], ["a", "c"]])
    np.testing.assert_array_equal(view.lengths.read(), view.to_numpy() + 100)
    assert view.samples["dose"].tolist() == [1, 3]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fx.Dataset(FRAME.reset_index()), "column 'index' does not"),
        (lambda: fx.Dataset(FRAME.rename(columns={"b": "a"})), "Sample ids repeat: 'a'"),
        (lambda: fx.Dataset(FRAME.iloc[:0]), "empty"),
        (lambda: fx.Dataset("counts.tsv"), "fx.read"),
        (lambda: fx.Dataset(FRAME, "samples.tsv"), "read_samples"),
        (lambda: fx.Dataset(FRAME, lengths=VALUES.T), "shape"),
        (lambda: fx.Dataset(FRAME).select(["G3"]), "Did you mean 'g3'"),
        (lambda: fx.Dataset(FRAME).select([4]), "There are 4 genes"),
    ],
)
def test_bad_input_names_the_cause(make, message):
    with pytest.raises(fx.InputError, match=message):
        make()


def test_repeated_genes_are_kept_with_a_warning():
    with pytest.warns(fx.FastexprWarning, match="Gene ids repeat: 'g1'"):
        assert fx.Dataset(FRAME.rename({"g3": "g1"})).shape == (4, 3)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("genes", [slice(None), slice(2, 4), np.array([7, 0]), np.arange(9)[::-1]])
@pytest.mark.parametrize(
    "samples", [slice(None), slice(1, 3), np.array([5, 2]), np.arange(6)[::-1]]
)
def test_any_rows_and_columns_are_read_in_either_memory_order(order, genes, samples):
    values = np.arange(54).reshape(9, 6).copy(order)
    data, expected = fx.Dataset(values), values[genes][:, samples]
    np.testing.assert_array_equal(data.matrix.read(genes, samples), expected)
    frame = data.select(genes, samples).to_frame()
    np.testing.assert_array_equal(frame, expected)
    assert not np.shares_memory(frame.to_numpy(), values)
