from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

import fastexpr as fx

COUNTS = pd.DataFrame(np.arange(12).reshape(4, 3), list("wxyz"), ["MCL1-A", "MCL1-B", "MCL1-C"])


def test_rows_are_matched_by_any_column_and_may_be_extra():
    table = pd.DataFrame({"name": ["other", *COUNTS.columns[::-1]], "dose": [9, 3, 2, 1]})
    assert fx.Dataset(COUNTS, table).samples["dose"].tolist() == [1, 2, 3]
    indexed = fx.Dataset(COUNTS, table.set_index("dose")).samples
    assert indexed["dose"].tolist() == [1, 2, 3]


def test_position_counts_only_without_names():
    table = pd.DataFrame({"group": list("aab"), "age": [30, 41, 52]})
    assert fx.Dataset(COUNTS, table).samples["age"].tolist() == [30, 41, 52]
    for ids in ([101, 102, 103], list("pqr"), list("ppq")):
        with pytest.raises(fx.InputError, match="no sample 'MCL1-A'"):
            fx.Dataset(COUNTS, table.assign(sample_id=ids))


def test_a_mismatch_shows_the_nearest_names_of_the_likeliest_column():
    table = pd.DataFrame({"donor": list("pqr"), "file": ["MCL1.C", "MCL1.B", "MCL1.A"]})
    with pytest.raises(fx.InputError, match=r"'file' are 'MCL1-A' -> 'MCL1.A'.*rename="):
        fx.Dataset(COUNTS, table)


def test_a_mismatch_in_a_large_table():
    ids = [f"donor{i}" for i in range(50_000)]
    counts = pd.DataFrame(np.zeros((1, len(ids))), columns=ids)
    with pytest.raises(fx.InputError, match="'donor0' -> 'donor0_rna'"):
        fx.Dataset(counts, pd.DataFrame(index=[f"{name}_rna" for name in ids]))


@pytest.mark.parametrize("reset", [True, False])
def test_a_transposed_matrix_is_recognised(reset):
    table = pd.DataFrame({"dose": [1, 2, 3]}, COUNTS.columns)
    with pytest.raises(fx.InputError, match="transposed"):
        fx.Dataset(COUNTS.T, table.reset_index() if reset else table)


def test_a_repeated_id_matters_only_if_it_is_needed():
    table = pd.DataFrame(index=[*COUNTS.columns, "q", "q"])
    assert fx.Dataset(COUNTS, table).shape == (4, 3)
    with pytest.raises(fx.InputError, match="repeats the sample 'MCL1-A'"):
        fx.Dataset(COUNTS, table.rename({"q": "MCL1-A"}))


def test_changing_a_results_numbered_ids_leaves_later_datasets_alone():
    with suppress(ValueError):  # pandas 3 makes the ids read-only.
        fx.Dataset(np.ones((3, 2))).to_frame().index.array[0] = "2"
    assert fx.Dataset(np.ones((3, 2))).genes.index.tolist() == ["0", "1", "2"]
