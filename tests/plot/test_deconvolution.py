import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import fastexpr as fx
from tests.support import assert_agrees

SHARES = pd.DataFrame({"T": [0.7, 0.4, np.nan], "B": [0.3, 0.6, np.nan]}, ["x", "y", "z"])


@pytest.fixture
def ax():
    return Figure().add_subplot()


def test_bars_are_stacked_in_the_order_of_the_samples(ax):
    fx.plot.fractions(SHARES, ax=ax)
    assert_agrees([bar.get_height() for bar in ax.patches], [0.7, 0.4, 0, 0.3, 0.6, 0], 1e-12)
    assert_agrees([bar.get_y() for bar in ax.patches[3:]], [0.7, 0.4, 0], 1e-12)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["x", "y", "z"]
    assert [text.get_text() for text in ax.texts] == ["no fit"]


def test_a_cohort_is_one_band_per_type_with_the_right_area(ax):
    shares = pd.DataFrame(np.random.default_rng(0).dirichlet(np.arange(1, 23), 17_382))
    fx.plot.fractions(shares, ax=ax)
    bands = [patch.get_data() for patch in ax.patches]
    areas = [(band.values - band.baseline) @ np.diff(band.edges) for band in bands]
    assert_agrees(areas, shares.sum(), 1e-10)
    assert len({patch.get_facecolor() for patch in ax.patches}) == 22


def test_the_truth_is_matched_by_name(ax):
    truth = pd.DataFrame({"B": [0.5, 0.2, 0], "all": 1, "T": [0.5, 0.8, 1]}, ["y", "x", "z"])
    fx.plot.fractions_against_truth(SHARES, truth, ax=ax)
    assert_agrees(ax.collections[0].get_offsets()[:2], [[0.8, 0.7], [0.5, 0.4]], 0)
    assert ax.get_title().startswith("RMSE 0.100")


@pytest.mark.parametrize(
    ("truth", "message"), [(100 * SHARES, "percentages"), (SHARES.T, "samples x cell types")]
)
def test_a_misleading_truth_is_refused(ax, truth, message):
    with pytest.raises(fx.InputError, match=message):
        fx.plot.fractions_against_truth(SHARES, truth, ax=ax)
