import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.multitest import multipletests

import fastexpr as fx
from fastexpr.stats.multiple_testing import rising
from tests.stats.cases import p_value_family, reference
from tests.support import assert_agrees


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("BH", "fdr_bh"), ("by", "fdr_by"), ("holm", "holm"), ("bonferroni", "bonferroni")],
)
def test_adjust_matches_statsmodels(ours, theirs):
    p_values = p_value_family()
    p_values[:3] = p_values[3]
    expected = np.append(multipletests(p_values[:-1], method=theirs)[1], np.nan)
    assert_agrees(fx.stats.adjust(p_values, ours), expected, 1e-14)


@pytest.mark.parametrize("crowd", [3, 500])
def test_p_values_that_differ_only_in_their_last_bits_keep_their_order(crowd):
    rng = np.random.default_rng(0)
    close = 1e-5 + np.spacing(1e-5) * rng.permutation(crowd)
    p_values = np.concatenate([close, rng.random(1000), [-0.0, 0.0, 5e-324, 1.0]])
    gapped = np.insert(p_values, [0, 7], [np.nan, -np.nan])
    ordered, order = rising(gapped)
    assert ordered.tolist() == gapped[order].tolist() == sorted(p_values)
    assert sorted(order) == np.flatnonzero(~np.isnan(gapped)).tolist()


def test_q_values_match_qvalue():
    p_values, expected = p_value_family(), reference("q_values")
    assert_agrees(fx.stats.q_values(p_values), expected["smoother"], 1e-11)
    pi0 = fx.stats.null_proportion(p_values, "bootstrap")
    assert_agrees(fx.stats.q_values(p_values, pi0=pi0), expected["bootstrap"], 1e-14)


def test_q_values_without_an_estimate_are_benjamini_hochberg():
    with pytest.warns(fx.FastexprWarning, match="taken as 1"):
        assert fx.stats.q_values([0.01, 0.04, 0.6]).tolist() == pytest.approx([0.03, 0.06, 0.6])


@pytest.mark.parametrize("name", ["adjust", "q_values"])
def test_labels_gaps_and_bad_input(name):
    correct = getattr(fx.stats, name)
    frame = pd.DataFrame(p_value_family().reshape(-1, 2), columns=["x", "y"]).rename(index=str)
    assert_agrees(correct(frame).to_numpy().ravel(), correct(p_value_family()), 0)
    assert correct(frame["y"]).index.equals(frame.index)
    assert correct([]).shape == (0,)
    assert np.isnan(correct([np.nan])).all()
    with pytest.raises(fx.InputError, match=r"one is 1\.5"):
        correct([0.1, 1.5])
    with pytest.raises(fx.InputError, match="must be numbers"):
        correct(["ok"])


def test_masked_and_nullable_values_are_not_tests():
    masked = np.ma.array([0.01, 0.5, 0.04], mask=[False, True, False])
    nullable = pd.DataFrame({"p": pd.array([0.01, None, 0.04], "Float64")})
    for values in (masked, nullable):
        np.testing.assert_allclose(np.ravel(fx.stats.adjust(values)), [0.02, np.nan, 0.04])
