import numpy as np
import pandas as pd
import pytest

import fastexpr as fx
from tests.support import assert_agrees, study

pytest.importorskip("sklearn")
from sklearn import metrics
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

cross_validate = fx.explore.cross_validate


def cohort(n_classes=2, effect=0.2, n_genes=300):
    rng = np.random.default_rng(n_classes)
    labels = rng.permutation(np.arange(42) % n_classes)
    values = rng.normal(8, 1, (n_genes, 42)) + rng.normal(0, effect, (n_genes, 3))[:, labels]
    return fx.Dataset(values, pd.DataFrame({"kind": np.array(list("abc"))[labels]}))


@pytest.mark.parametrize("classifier", ["knn", "lda", "svm"])
@pytest.mark.parametrize("name", ["two", "three", "golub", "bladderbatch"])
def test_agrees_with_a_scikit_learn_pipeline(name, classifier):
    column = {"golub": "class", "bladderbatch": "cancer"}.get(name, "kind")
    data = cohort(2 + (name == "three")) if column == "kind" else study(name)
    ours = cross_validate(data, column, classifier, n_genes=20, ranking="fisher", folds=3)
    steps = {
        "knn": [KNeighborsClassifier(round((2 / 3 * data.shape[1]) ** 0.5))],
        "lda": [LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto")],
        "svm": [StandardScaler(), SVC(kernel="linear")],
    }[classifier]
    job = make_pipeline(SelectKBest(k=20), *steps), data.to_numpy().T, data.samples[column]
    folds = PredefinedSplit(ours.samples["fold"])
    assert ours.samples["prediction"].tolist() == cross_val_predict(*job, cv=folds).tolist()
    method = "decision_function" if classifier == "svm" else "predict_proba"
    scores = cross_val_predict(*job, cv=folds, method=method)
    assert_agrees(ours.samples["score"] if scores.ndim == 1 else ours.scores, scores, 1e-7)


@pytest.mark.parametrize("ranking", ["signal_to_noise", "information_gain"])
def test_the_store_and_the_blocks_change_nothing(tmp_path, ranking):
    data = cohort(3, n_genes=2000)
    data.write(tmp_path / "data.zarr")
    with fx.configure(memory="2MiB", threads=2):
        ours = cross_validate(fx.read(tmp_path / "data.zarr"), "kind", ranking=ranking, folds=3)
        with pytest.raises(fx.InputError, match="over the memory budget"):
            cross_validate(fx.read(tmp_path / "data.zarr"), "kind", n_genes=None)
    model = make_pipeline(fx.explore.GeneSelector(method=ranking), fx.explore.WeightedVoting())
    whole = cross_validate(data, "kind", model, n_genes=None, folds=3)
    assert_agrees(ours.scores, whole.scores, 1e-10)
    assert ours.genes.sum() == pytest.approx(50)


def test_summaries_agree_with_scikit_learn():
    result = cross_validate(cohort().select(samples=slice(33)), "kind")
    truth, prediction, score = (result.samples[name] for name in ("truth", "prediction", "score"))
    assert 0.5 < result.accuracy == metrics.accuracy_score(truth, prediction) < 1
    assert result.balanced_accuracy == metrics.balanced_accuracy_score(truth, prediction)
    assert (result.confusion.to_numpy() == metrics.confusion_matrix(truth, prediction)).all()
    assert result.auc.tolist() == pytest.approx([metrics.roc_auc_score(truth, score)] * 2)


def test_golub_leave_one_out():
    data = study("golub")
    result = cross_validate(data, "class", n_genes=50, folds="loo").samples
    right = result["truth"] == result["prediction"]
    assert right.sum() >= 36
    assert right[result["strength"] >= 0.3].all()
    rng = np.random.default_rng(0)
    shuffles = [rng.permutation(data.samples["class"]) for _ in range(10)]
    by_chance = [cross_validate(data, y, folds="loo").balanced_accuracy for y in shuffles]
    assert np.mean(by_chance) < 0.55


def test_noise_is_not_learnt():
    assert cross_validate(cohort(effect=0, n_genes=5000), "kind").accuracy < 0.7


@pytest.mark.parametrize("folds", [None, 3, "loo"])
def test_a_donor_cannot_give_away_its_own_class(folds):
    people, twice = cohort(effect=0), np.tile(np.arange(42), 2)
    table = pd.DataFrame({"kind": people.samples["kind"].values[twice], "Patient ID": twice})
    data, nearest = fx.Dataset(people.to_numpy()[:, twice], table), KNeighborsClassifier(1)
    result = cross_validate(data, "kind", nearest, folds=folds)
    assert result.donors == "Patient ID"
    assert (result.samples.groupby(twice)["fold"].nunique() == 1).all()
    assert result.accuracy < 0.7
    assert cross_validate(data, "kind", nearest, donors=False).accuracy > 0.9


@pytest.mark.parametrize("heading", ["SUBJID", "patient id:ch1", "Patient_No", "mouse", "case_id"])
def test_donors_are_found_by_their_heading(heading):
    data = cohort()
    data.samples[heading] = np.arange(42) // 2
    assert cross_validate(data, "kind", folds=2).donors == heading


@pytest.mark.parametrize("ranking", ["signal_to_noise", "fisher", "gain_ratio"])
def test_held_out_samples_do_not_shape_their_classifier(ranking):
    data, folds = cohort(3), np.arange(42) % 3
    values, labels = data.to_numpy(), data.samples["kind"].to_numpy().copy()
    before = cross_validate(values, labels, ranking=ranking, folds=folds)
    values[:, 3::3], labels[::3] = 2 * values[::-1, 3::3], labels[::3][::-1].copy()
    after = cross_validate(values, labels, ranking=ranking, folds=folds)
    assert_agrees(after.scores.iloc[0], before.scores.iloc[0], 1e-10)


@pytest.mark.parametrize("names", [[0.5, 1.5], [1, "b"], [False, True]])
def test_any_kind_of_label_names_a_class(names):
    data = cohort()
    labels = [names[kind == "b"] for kind in data.samples["kind"]]
    result = cross_validate(data, labels, folds=2)
    assert result.scores.columns.tolist() == names
    assert (result.scores.values == cross_validate(data, "kind", folds=2).scores.values).all()


def test_a_class_without_high_genes_passes_its_turn():
    labels = np.arange(42) % 2
    values = np.random.default_rng(0).normal(8, 0.1, (4, 42)) + np.outer([1, 4, 3, 2], labels)
    assert fx.explore.rank_genes(values, labels)["rank"].tolist() == [4, 1, 2, 3]
    assert cross_validate(values, labels, n_genes=2).genes.index.tolist() == ["1", "2"]


def test_a_random_classifier_is_repeatable():
    runs = [cross_validate(cohort(), "kind", ExtraTreesClassifier(3), folds=2) for _ in "12"]
    assert runs[0].scores.equals(runs[1].scores)


def test_genes_with_missing_values_are_never_chosen():
    data = cohort(n_genes=30)
    values = data.to_numpy()
    values[:4, 0] = np.nan
    with pytest.warns(fx.FastexprWarning, match="4 genes have missing"):
        result = cross_validate(values, data.samples["kind"])
    assert result.genes.index.tolist() == [str(gene) for gene in range(4, 30)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": "knd"}, "Did you mean 'kind'"),
        ({"labels": ["a"] * 42}, "Two classes"),
        ({"labels": ["a"] * 41 + ["b"]}, "'b' has only one sample"),
        ({"donors": "kind"}, "only one donor"),
        ({"folds": "kind"}, "every sample of class"),
        ({"folds": 30}, "from 2 to 21"),
        ({"folds": np.arange(42) % 2, "donors": np.arange(42) // 2}, "part the samples"),
        ({"classifier": "forest"}, "'voting', 'knn'"),
        ({"classifier": StandardScaler()}, "scikit-learn classifier"),
        ({"ranking": "t"}, "signal_to_noise"),
        ({"n_genes": 0}, "n_genes"),
        ({"data": fx.simulate.counts(200, 42)}, "log_cpm"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(fx.InputError, match=message):
        cross_validate(**{"data": cohort(), "labels": "kind"} | options)
