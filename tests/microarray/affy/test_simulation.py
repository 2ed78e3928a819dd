import pytest

import fastexpr as fx


def test_rma_recovers_the_planted_change(tmp_path):
    logs = fx.microarray.rma(*fx.microarray.simulate_cel_files(tmp_path, 8, log2fc=2)).to_frame()
    bright = logs[logs.min(axis=1) > 7]
    change = bright.iloc[:, 1::2].mean(axis=1) - bright.iloc[:, ::2].mean(axis=1)
    planted = bright.index.str.endswith("0_at")
    assert change[planted].median() - change[~planted].median() == pytest.approx(2, abs=0.3)
