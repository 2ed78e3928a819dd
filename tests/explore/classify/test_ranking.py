import numpy as np
import pytest
from scipy import stats

import fastexpr as fx
from fastexpr.explore.classify.ranking import Scorer
from tests.support import assert_agrees, study

METHODS = ["signal_to_noise", "fisher", "information_gain", "gain_ratio", "chi_square"]


def simulated(n_classes=3):
    rng = np.random.default_rng(n_classes)
    labels = rng.permutation(np.arange(37) % n_classes)
    values = rng.normal(8, 1, (60, 37)) + rng.normal(0, 0.7, (60, n_classes))[:, labels]
    values[40:] = values[40:].round()
    return values, labels


@pytest.fixture(params=["simulated", "golub", "bladderbatch"])
def case(request):
    if request.param == "simulated":
        return simulated()
    data = study(request.param)
    return data.to_numpy(), data.samples["class" if request.param == "golub" else "cancer"].values


def test_signal_to_noise_is_its_definition(case):
    values, labels = case
    sides = [(values[:, labels == c], values[:, labels != c]) for c in np.unique(labels)]
    ratios = [(a.mean(1) - b.mean(1)) / (a.std(1, ddof=1) + b.std(1, ddof=1)) for a, b in sides]
    table = fx.explore.rank_genes(values, labels)
    assert_agrees(table["score"], np.max(ratios, axis=0), 1e-10)
    assert (table["high_in"] == np.unique(labels)[np.argmax(ratios, axis=0)]).all()


def test_fisher_score_is_proportional_to_f(case):
    values, labels = case
    f = pytest.importorskip("sklearn.feature_selection").f_classif(values.T, labels)[0]
    n_classes = len(set(labels))
    scores = fx.explore.rank_genes(values, labels, "fisher")["score"]
    assert_agrees(scores * (len(labels) - n_classes) / (n_classes - 1), f, 1e-7)


def test_cuts_are_those_of_a_decision_stump(case):
    stump = pytest.importorskip("sklearn.tree").DecisionTreeClassifier(
        criterion="entropy", max_depth=1
    )
    values, labels = case[0][:60], case[1]
    expected = []
    for row in values:
        tree = stump.fit(row[:, None], labels).tree_
        sizes = tree.n_node_samples[1:]
        gain = tree.impurity[0] - tree.impurity[1:] @ sizes / len(row)
        chi_square = stats.chi2_contingency(tree.value[1:, 0] * sizes[:, None], correction=False)
        expected.append([gain, gain / stats.entropy(sizes, base=2), chi_square.statistic])
    ours = [fx.explore.rank_genes(values, labels, method)["score"] for method in METHODS[2:]]
    assert_agrees(np.transpose(ours), expected, 1e-8)


@pytest.mark.parametrize("n_folds", [4, 37])
@pytest.mark.parametrize("method", METHODS)
def test_a_fold_is_scored_as_if_its_samples_were_absent(method, n_folds):
    values, labels = simulated()
    folds = np.arange(37) % n_folds
    values[0] = np.where(folds == 0, 1e9, 0.1)
    scores = Scorer(method, labels, folds)(values)
    assert (scores[0, :, 0] == 0).all()
    for fold, ours in enumerate(scores):
        rest = np.ascontiguousarray(values[:, folds != fold])
        assert_agrees(ours, Scorer(method, labels[folds != fold])(rest)[0], 1e-10)


@pytest.mark.parametrize("method", METHODS)
def test_constant_perfect_and_incomplete_genes(method):
    values, labels = simulated(2)
    values[0], values[1], values[2, 5], values[3, 0] = 7.1, labels, np.nan, -np.inf
    table = fx.explore.rank_genes(values, labels, method)
    assert table["score"].iloc[0] == 0
    assert table["score"].iloc[1] == table["score"].max()
    assert table["status"].iloc[1:4].tolist() == ["ok", "missing values", "missing values"]
    assert table["rank"].iloc[2:4].tolist() == [59, 60]


def test_two_classes_get_half_the_genes_each():
    values, labels = simulated(2)
    values[:30, labels == 1] += 9
    table = fx.explore.rank_genes(values, labels)
    assert table.nsmallest(10, "rank")["high_in"].value_counts().tolist() == [5, 5]
