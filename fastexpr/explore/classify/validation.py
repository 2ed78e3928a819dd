"""Cross-validation that chooses the genes anew in each fold."""

import math
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from fastexpr import engine
from fastexpr.dataset import DataLike, Dataset, as_dataset
from fastexpr.errors import InputError, require_choice, warn
from fastexpr.explore.classify.folds import deal, find_donors
from fastexpr.explore.classify.ranking import Ranking, Scorer, classes_of
from fastexpr.io.request import optional
from fastexpr.limits import require_whole
from fastexpr.normalize.checks import refuse_raw_counts
from fastexpr_kernels.jit import Floats, Ints

_CLASSIFIERS = ("voting", "knn", "lda", "svm")
# Beyond this, the genes x genes covariances of LDA take minutes a fold.
_MOST_LDA_GENES = 2000


@dataclass(frozen=True, repr=False)
class CrossValidation:
    """What each sample was predicted to be by the classifier that had not seen it.

    Attributes
    ----------
    samples
        Per sample: ``truth``, ``prediction``, ``score`` and ``fold``, and for weighted voting
        ``strength``. Of two classes, the score is that of the second in sorted order; of more,
        that of the predicted class.
    scores
        (samples, classes): probabilities, or else decision values. Higher is more likely.
    genes
        For each gene that was ever chosen, the share of the folds that chose it, highest first.
    donors
        The name of the column by which samples were kept together, if any.
    """

    samples: pd.DataFrame
    scores: pd.DataFrame
    genes: pd.Series
    donors: Any

    @property
    def confusion(self) -> pd.DataFrame:
        """Numbers of samples by true class (rows) and predicted class (columns)."""
        pairs = self.samples.groupby(["truth", "prediction"], observed=False)
        return pairs.size().unstack()

    @property
    def accuracy(self) -> float:
        """The share of the samples that were predicted correctly."""
        return float((self.samples["truth"] == self.samples["prediction"]).mean())

    @property
    def balanced_accuracy(self) -> float:
        """The mean accuracy of the classes, which a large class cannot inflate."""
        counts = self.confusion.to_numpy()
        return float(np.mean(counts.diagonal() / counts.sum(axis=1)))

    @property
    def auc(self) -> pd.Series:
        """The area under each class's ROC curve."""
        curves = {name: self.roc(name).to_numpy().T for name in self.scores}
        return pd.Series({name: np.trapezoid(y, x) for name, (x, y, _) in curves.items()})

    def roc(self, positive: Any = None) -> pd.DataFrame:
        """The ROC curve of one class against the others; of two, by default the second.

        The columns are ``false_positive_rate``, ``true_positive_rate`` and ``threshold``.
        """
        from sklearn.metrics import roc_curve

        classes = self.scores.columns
        positive = classes[1] if positive is None and len(classes) == 2 else positive
        require_choice("positive", positive, classes)
        curve = roc_curve(self.samples["truth"] == positive, self.scores.loc[:, positive])
        names = ["false_positive_rate", "true_positive_rate", "threshold"]
        return pd.DataFrame(np.column_stack(curve), columns=names)

    def __repr__(self) -> str:
        kept = "" if self.donors is None else f" by {self.donors}"
        return (
            f"<CrossValidation: {self.confusion.to_numpy().trace():,} of {len(self.samples):,} "
            f"right in {self.samples['fold'].nunique():,} folds{kept}>"
        )


@engine.single_threaded_blas()
def cross_validate(
    data: DataLike,
    labels: Any,
    classifier: Any = "voting",
    *,
    n_genes: int | None = 50,
    ranking: Ranking = "signal_to_noise",
    folds: Any = None,
    donors: Any = None,
    seed: int = 0,
) -> CrossValidation:
    """Predict every sample's class from genes and a classifier that were chosen without it.

    Parameters
    ----------
    data
        Normalised values, (genes, samples), in memory or on disk.
    labels
        The sample column that holds the classes, or a class for each sample.
    classifier
        ``"voting"`` (``WeightedVoting``); ``"knn"``, with as many neighbours as the square root
        of the number of training samples; ``"lda"``, with Ledoit-Wolf shrinkage; ``"svm"``,
        linear, on standardised genes; or any scikit-learn classifier or pipeline.
    n_genes, ranking
        How many genes each fold chooses from its training samples, and how, as in
        ``rank_genes``. With None the classifier gets them all.
    folds
        A number of stratified folds, by default 10 if there are samples enough; ``"loo"`` to
        leave out one sample or donor at a time; or a column or sequence of each sample's fold.
    donors
        A column or sequence that says which samples must share a fold. By default it is a column
        named like ``donor``, ``patient`` or ``subject``, if there is one. False is none.
    seed
        Settles the folds, and any ``random_state`` that the classifier leaves open.

    Notes
    -----
    One pass ranks the genes for all the folds. Only the chosen genes are then held in memory.
    Genes with missing values are never chosen.

    Examples
    --------
    >>> import fastexpr as fx
    >>> data = fx.normalize.log_cpm(fx.simulate.counts(500, 20, log2fc=3))
    >>> cross_validate(data, "group", "knn", n_genes=10)
    <CrossValidation: 20 of 20 right in 10 folds>
    """
    optional("sklearn", "learn", "Cross-validation")
    data = as_dataset(data)
    if n_genes is not None:
        require_whole("n_genes", n_genes, 1, 2**31)
    _check_classifier(classifier, min(n_genes or data.shape[0], data.shape[0]))
    if n_genes is not None or isinstance(classifier, str):
        refuse_raw_counts(data, "Classification")
    classes, codes = classes_of(data, labels)
    donors = find_donors(data.samples, donors)
    dealt = deal(data.samples, classes, codes, donors, folds, seed)
    chosen = _choose(data, Scorer(ranking, codes, dealt), n_genes)
    times_chosen = np.zeros(data.shape[0])
    for genes in chosen:
        times_chosen[genes] += 1
    used = np.flatnonzero(times_chosen)
    values = _load(data, used, len(chosen[0]))
    fit = partial(_predict_fold, classifier, seed, values, used, _targets(classes), codes, dealt)
    tasks = list(enumerate(chosen))
    parts = engine.map_items(partial(_on_one_thread, fit), tasks, label="Cross-validating")
    in_order = np.argsort(np.argsort(dealt, kind="stable"))
    predicted, scores, *strength = (np.concatenate(f)[in_order] for f in zip(*parts, strict=True))

    categories = pd.Index(classes)
    columns = {
        "truth": pd.Categorical.from_codes(codes, categories),
        "prediction": pd.Categorical.from_codes(predicted, categories),
        "score": scores[:, 1] if len(classes) == 2 else scores[np.arange(len(codes)), predicted],
        "fold": dealt,
    } | ({"strength": strength[0]} if strength else {})
    shares = pd.Series(times_chosen[used] / len(chosen), data.genes.index[used], name="chosen")
    return CrossValidation(
        pd.DataFrame(columns, data.samples.index[:]),
        pd.DataFrame(scores, data.samples.index[:], categories),
        shares.sort_values(ascending=False, kind="stable"),
        donors.name,
    )


def _check_classifier(classifier: Any, n_genes: int) -> None:
    from sklearn.base import is_classifier

    is_estimator = hasattr(classifier, "fit") and not isinstance(classifier, type)
    if not (is_estimator and is_classifier(classifier)):
        require_choice("classifier, unless a scikit-learn classifier,", classifier, _CLASSIFIERS)
    if classifier == "lda" and n_genes > _MOST_LDA_GENES:
        raise InputError(f"'lda' takes at most {_MOST_LDA_GENES:,} genes. Lower n_genes.")


def _targets(classes: NDArray[Any]) -> NDArray[Any]:
    """The classes as scikit-learn takes them: whole numbers, or else text."""
    is_whole = classes.dtype.kind in "biuf" and (classes == classes.astype(np.int64)).all()
    return classes if is_whole else classes.astype(str)


def _choose(data: Dataset, scorer: Scorer, n_genes: int | None) -> list[Ints]:
    if n_genes is None:
        return [np.arange(data.shape[0])] * scorer.n_folds
    chosen, n_unscored = scorer.best(data.matrix, n_genes)
    if n_unscored == data.shape[0]:
        raise InputError("Every gene has a missing or infinite value. Impute them first.")
    if n_unscored:
        warn(f"{n_unscored:,} genes have missing or infinite values, and were never chosen.")
    return chosen


def _load(data: Dataset, genes: Ints, per_fold: int) -> NDArray[Any]:
    """The values of these genes, (genes, samples)."""
    settings = engine.current_settings()
    # Each thread holds its fold's genes, their training samples, and the classifier's own copy.
    size = 8 * data.shape[1] * (len(genes) + 3 * settings.threads * per_fold)
    if data.matrix.on_disk and size > settings.memory:
        raise InputError(
            f"Training on {per_fold:,} genes would take {size / 2**20:,.0f} MiB, which is over the "
            "memory budget. Lower n_genes, or raise fx.configure(memory=...)."
        )
    return data.select(genes=genes).to_numpy()


def _build(classifier: Any, n_training: int, seed: int) -> Any:
    from sklearn.base import clone

    if classifier == "voting":
        from fastexpr.explore.classify.estimators import WeightedVoting

        return WeightedVoting()
    if classifier == "knn":
        from sklearn.neighbors import KNeighborsClassifier

        return KNeighborsClassifier(round(math.sqrt(n_training)))
    if classifier == "lda":
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

        return LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto")
    if classifier == "svm":
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler
        from sklearn.svm import SVC

        return make_pipeline(StandardScaler(), SVC(kernel="linear"))
    model = clone(classifier)
    unset = [name for name, value in model.get_params().items() if value is None]
    return model.set_params(**{name: seed for name in unset if name.endswith("random_state")})


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


def _on_one_thread(function: Any, task: Any) -> Any:
    """The folds are the parallelism. OpenMP's limit holds only for the thread that sets it."""
    with _openmp().limit(limits=1):
        return function(task)


def _predict_fold(
    classifier: Any,
    seed: int,
    values: NDArray[Any],
    used: Ints,
    classes: NDArray[Any],
    codes: Ints,
    dealt: Ints,
    task: tuple[int, Ints],
) -> tuple[NDArray[Any], ...]:
    """The held-out samples' predicted classes, scores and, if there are any, strengths."""
    fold, genes = task
    X, training = values[np.searchsorted(used, genes)].T, dealt != fold
    model = _build(classifier, int(training.sum()), seed)
    model.fit(X[training], classes[codes[training]])
    held_out, positions = X[~training], pd.Index(classes).get_indexer
    predicted = positions(model.predict(held_out))
    scores = np.eye(len(classes))[predicted]
    if hasattr(model, "predict_proba") or hasattr(model, "decision_function"):
        scores[:, positions(model.classes_)] = _class_scores(model, held_out)
    if hasattr(model, "prediction_strength"):
        return predicted, scores, model.prediction_strength(held_out)
    return predicted, scores


def _class_scores(model: Any, X: NDArray[Any]) -> Floats:
    if hasattr(model, "predict_proba"):
        return model.predict_proba(X)
    decisions = model.decision_function(X)
    return np.column_stack([-decisions, decisions]) if decisions.ndim == 1 else decisions
