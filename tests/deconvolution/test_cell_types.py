import numpy as np
import pandas as pd
import pytest

import fastexpr as fx
from tests.deconvolution import cases
from tests.support import assert_agrees

SIGNATURE = cases.mixtures(n_types=3)[1].set_axis(["CD4", "B", "CD8"], axis=1)
CELLS, CONTENT = np.array([0.2, 0.5, 0.3]), pd.Series({"CD8": 2, "NK": 9, "CD4": 1, "B": 4})
RNA = CELLS * [1, 4, 2] / 2.8


@pytest.mark.parametrize("method", ["nnls", "ols", "qp", "svr"])
def test_mrna_content_gives_shares_of_cells(method):
    result = getattr(fx.deconvolution, method)(SIGNATURE @ RNA, SIGNATURE, mrna_content=CONTENT)
    assert_agrees(result.fractions, [CELLS], 1e-6)


def test_other_cells_have_the_average_content_unless_told():
    def fractions(content):
        half = SIGNATURE @ RNA / 2
        return fx.deconvolution.qp(half, SIGNATURE, other=True, mrna_content=content).fractions

    assert_agrees(fractions(CONTENT), [[*CELLS / 2, 0.5]], 1e-10)
    assert_agrees(fractions({**CONTENT, "other": 2.8 / 3}), [[*CELLS / 4, 0.75]], 1e-10)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CONTENT.drop("B"), "no cell type 'B'"),
        ({**CONTENT, "B": 0}, "'B' must be a number above 0"),
        ({**CONTENT, "B": "high"}, "'B' must be a number above 0"),
        ([1, 4, 2], "mapping or a Series"),
    ],
)
def test_bad_content_is_refused(content, message):
    with pytest.raises(fx.InputError, match=message):
        fx.deconvolution.nnls(SIGNATURE @ RNA, SIGNATURE, mrna_content=content)


def test_collapsing_adds_up_and_keeps_nan():
    mixtures = pd.DataFrame({"x": SIGNATURE @ CELLS, "empty": 0})
    with pytest.warns(fx.FastexprWarning):
        result = fx.deconvolution.nnls(mixtures, SIGNATURE)
    collapsed = result.collapse({"CD4": "T", "CD8": "T"})
    assert list(collapsed) == ["T", "B"]
    assert_agrees(collapsed, [[0.5, 0.5], [np.nan, np.nan]], 1e-10)
    with pytest.warns(fx.FastexprWarning, match="no cell type 'cd8'.*Did you mean 'CD8'"):
        result.collapse({"CD4": "T", "cd8": "T"})
    with pytest.raises(fx.InputError, match="differ only in case"):
        result.collapse({"CD4": "T", "CD8": "t"})
    with pytest.raises(fx.InputError, match="each type to its class"):
        result.collapse({"T": ["CD4", "CD8"]})
