import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import fastexpr as fx

checks = pytest.importorskip("sklearn.utils.estimator_checks")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("method", ["signal_to_noise", "gain_ratio", None])
def test_scikit_learn_accepts_them(method):
    checks.check_estimator(
        fx.explore.GeneSelector(2, method=method) if method else fx.explore.WeightedVoting()
    )


def test_the_selector_keeps_the_genes_of_select_k_best():
    from sklearn.feature_selection import SelectKBest

    X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 200))).add_prefix("g")
    y = np.arange(30) % 3
    ours = fx.explore.GeneSelector(7, method="fisher").set_output(transform="pandas")
    theirs = SelectKBest(k=7).set_output(transform="pandas")
    pd.testing.assert_frame_equal(ours.fit_transform(X, y), theirs.fit_transform(X, y))


def test_votes_and_strength_by_derivation():
    # Weights for b are 4 / 2 and -2 / 4, about the midpoints 3 and 3.
    X = np.array([[0, 2], [1, 4], [2, 6], [4, 0], [5, 2], [6, 4]])
    voting = fx.explore.WeightedVoting().fit(X, list("aaabbb"))
    new = [[4, 5], [2, 3], [3.5, 4.5], [3, 3]]
    assert voting.decision_function(new) == pytest.approx([1, -2, 0.25, 0])
    assert voting.prediction_strength(new) == pytest.approx([1 / 3, 1, 1 / 7, 0])
    assert voting.call(new).tolist() == ["b", "a", None, None]


def test_genes_without_spread_leave_the_votes_finite():
    X = np.array([[0, 5, 0], [0, 5, 1], [1, 5, 8], [1, 5, 9]])
    voting = fx.explore.WeightedVoting().fit(X, list("aabb"))
    assert voting.prediction_strength(X).tolist() == [1, 1, 1, 1]


def test_only_classification_needs_scikit_learn():
    code = """
import sys; sys.modules["sklearn"] = None
import fastexpr as fx
fx.explore.pca([[1.0, 2.0, 4.0], [3.0, 1.0, 0.0]], 1)
fx.explore.rank_genes([[1.0, 2.0, 4.0, 5.0]], list("aabb"))
for use in (lambda: fx.explore.WeightedVoting, lambda: fx.explore.cross_validate([[1.0]], "a")):
    try:
        use()
    except fx.InputError as error:
        print(error)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout.count("fastexpr[learn]") == 2, done.stderr
