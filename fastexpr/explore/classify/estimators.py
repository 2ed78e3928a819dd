"""The scikit-learn selector and classifier. As everywhere in that library, X is samples x genes."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from fastexpr import engine
from fastexpr.errors import InputError
from fastexpr.explore.classify.ranking import Ranking, Scorer, ranks_of
from fastexpr.limits import require_whole, require_within
from fastexpr_kernels.jit import Bools, Floats, Ints


def _score(X: Any, y: Any, method: Ranking) -> tuple[NDArray[Any], Ints, Floats]:
    """The classes, each sample's position among them, and the scores, (lists, genes)."""
    check_classification_targets(y)
    classes, codes = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise InputError("y has only one class. Two classes are needed.")
    values = X.astype(np.float64) if X.dtype.kind == "b" else X
    scores = Scorer(method, codes).scores(engine.as_matrix(values.T))
    if np.isnan(scores).any():
        assert_all_finite(X, input_name="X")
    return classes, codes, scores


class GeneSelector(SelectorMixin, BaseEstimator):
    """Keep the genes that best separate the classes.

    Parameters
    ----------
    n_genes
        How many to keep. If there are no more than that, all are kept.
    method
        As for ``rank_genes``. By signal-to-noise, each class gets an equal share of the genes.

    Attributes
    ----------
    scores_, ranking_
        Each gene's score, and its place from 1.

    Examples
    --------
    >>> X = np.array([[0.0, 1.0, 5.0], [1.0, 2.0, 1.0], [0.0, 8.0, 4.0], [1.0, 9.0, 1.0]])
    >>> GeneSelector(1, method="fisher").fit(X, list("aabb")).get_support().tolist()
    [False, True, False]
    """

    def __init__(self, n_genes: int = 50, *, method: Ranking = "signal_to_noise") -> None:
        self.n_genes, self.method = n_genes, method

    def fit(self, X: Any, y: Any) -> Self:
        """Score the genes of ``X``, (samples, genes), on the classes ``y``."""
        require_whole("n_genes", self.n_genes, 1, 2**31)
        # The scores show values that are not finite, which spares a pass.
        X, y = validate_data(self, X, y, accept_sparse="csc", ensure_all_finite=False)
        scores = _score(X, y, self.method)[2]
        self.scores_, self.ranking_ = scores.max(axis=0), ranks_of(scores)
        return self

    def _get_support_mask(self) -> Bools:
        check_is_fitted(self)
        return self.ranking_ <= self.n_genes

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class WeightedVoting(ClassifierMixin, BaseEstimator):
    """The weighted voting of Golub and others (1999), Science 286, 531.

    Each gene votes with its signal-to-noise ratio times its distance from the midpoint of the two
    class means. With more classes, each stands against all the others, and the largest net vote
    wins. Every gene of ``X`` votes, so put a ``GeneSelector`` in front.

    Parameters
    ----------
    min_strength
        The prediction strength that ``call`` asks for.

    Attributes
    ----------
    weights_, midpoints_
        (classes, genes), for each class against the others.

    Examples
    --------
    >>> X = np.array([[0.0, 0.0], [1.0, 1.0], [4.0, 4.0], [5.0, 5.0]])
    >>> voting = WeightedVoting().fit(X, list("aabb"))
    >>> voting.prediction_strength([[5.0, 4.0], [4.0, 1.5]]).round(2).tolist()
    [1.0, 0.2]
    >>> voting.call([[5.0, 4.0], [4.0, 1.5]]).tolist()
    ['b', None]
    """

    def __init__(self, min_strength: float = 0.3) -> None:
        self.min_strength = min_strength

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the votes from ``X``, (samples, genes), and the classes ``y``."""
        require_within("min_strength", self.min_strength, 0, 1)
        X, y = validate_data(self, X, y, dtype=np.float64)
        self.classes_, codes, weights = _score(X, y, "signal_to_noise")
        # A gene with no spread in either class would otherwise outvote all the others together.
        largest = np.abs(weights[np.isfinite(weights)]).max(initial=1.0)
        self.weights_ = weights.clip(-largest, largest)
        sums = np.array([X[codes == code].sum(axis=0) for code in range(len(weights))])
        sizes = np.bincount(codes)[:, None]
        self.midpoints_ = (sums / sizes + (sums.sum(axis=0) - sums) / (len(X) - sizes)) / 2
        return self

    def decision_function(self, X: Any) -> Floats:
        """The net votes, (samples, classes), or of two classes just those for the second."""
        net = self._count(X)[0]
        return net[:, 1] if len(self.classes_) == 2 else net

    def predict(self, X: Any) -> NDArray[Any]:
        """The winning class of each sample, however narrowly it wins."""
        winners = self._count(X)[0].argmax(axis=1)
        return self.classes_[winners]

    def prediction_strength(self, X: Any) -> Floats:
        """The votes for the winner minus those against it, over all the votes: from 0 to 1."""
        net, cast = self._count(X)
        winners = np.arange(len(net)), net.argmax(axis=1)
        margins = net[winners]
        return np.divide(margins, cast[winners], out=np.zeros(len(net)), where=margins > 0)

    def call(self, X: Any) -> NDArray[np.object_]:
        """The winning class, or None where the prediction strength is below ``min_strength``."""
        calls = self.predict(X).astype(object)
        calls[self.prediction_strength(X) < self.min_strength] = None
        return calls

    def _count(self, X: Any) -> tuple[Floats, Floats]:
        """The net votes and all the votes cast, (samples, classes)."""
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float64, reset=False)
        net, cast = np.empty((2, len(X), len(self.classes_)))
        for code, weights in enumerate(self.weights_):
            votes = (X - self.midpoints_[code]) * weights
            net[:, code], cast[:, code] = votes.sum(axis=1), np.abs(votes).sum(axis=1)
        return net, cast
