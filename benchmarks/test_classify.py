"""Gene ranking and cross-validation beside scikit-learn."""

import numpy as np
import pytest

import fastexpr as fx
from benchmarks.matrices import SHAPES, log_values
from tests.support import assert_agrees

pytest.importorskip("sklearn")
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier


def problem(n_genes, n_samples, toy):
    values, rng = log_values(n_genes, n_samples, toy), np.random.default_rng(0)
    labels = rng.permutation(np.arange(values.shape[1]) % 2)
    return values + rng.normal(0, 0.1, (len(values), 1)) * labels, labels


@pytest.mark.parametrize("shape", SHAPES)
def test_fisher_selection(race, toy, shape):
    values, y = problem(*SHAPES[shape], toy)
    X = np.ascontiguousarray(values.T)
    ours = race.ours(lambda: fx.explore.GeneSelector(50, method="fisher").fit(X, y).get_support())
    theirs = race.peer("scikit-learn", lambda: SelectKBest(k=50).fit(X, y).get_support())
    assert (ours == theirs).all()
    race.finish(2)


def test_information_gain(race, toy):
    def gain(gene):
        tree = DecisionTreeClassifier(criterion="entropy", max_depth=1).fit(gene[:, None], y).tree_
        return tree.impurity[0] - tree.impurity[1:] @ tree.n_node_samples[1:] / len(y)

    values, y = problem(2000, 1000, toy)
    # The trees see single precision.
    values = values.astype(np.float32)
    ours = race.ours(lambda: fx.explore.rank_genes(values, y, "information_gain")["score"])
    theirs = race.peer("scikit-learn", lambda: [gain(gene) for gene in values.to_numpy()])
    assert_agrees(ours, theirs, 1e-8)
    race.finish(2)


@pytest.mark.parametrize(("n_samples", "folds"), [(1000, 10), (100, "loo")])
def test_cross_validation(race, toy, n_samples, folds):
    values, y = problem(20_000, n_samples, toy)
    X, knn = np.ascontiguousarray(values.T), KNeighborsClassifier(9)
    ours = race.ours(
        lambda: fx.explore.cross_validate(values, y, knn, ranking="fisher", folds=folds).samples
    )
    model, same = make_pipeline(SelectKBest(k=50), knn), PredefinedSplit(ours["fold"])
    for jobs in (1,) if toy else (1, -1):
        theirs = race.peer(
            f"scikit-learn, n_jobs={jobs}",
            lambda jobs=jobs: cross_val_predict(model, X, y, cv=same, n_jobs=jobs),
        )
        assert ours["prediction"].tolist() == theirs.tolist()
    race.finish(2)
