"""Ranks genes by how well they separate classes, for all the folds of a validation in one pass."""

from functools import partial
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fastexpr import engine
from fastexpr.dataset import DataLike, Dataset, as_dataset
from fastexpr.errors import InputError, listing, require_choice
from fastexpr.normalize.arguments import one_each
from fastexpr.normalize.checks import refuse_raw_counts
from fastexpr.tables import gene_table
from fastexpr_kernels import class_scores
from fastexpr_kernels.jit import Floats, Ints

Ranking: TypeAlias = Literal[
    "signal_to_noise", "fisher", "information_gain", "gain_ratio", "chi_square"
]

_CUT_MEASURES = {
    "information_gain": class_scores.INFORMATION_GAIN,
    "gain_ratio": class_scores.GAIN_RATIO,
    "chi_square": class_scores.CHI_SQUARE,
}


class Scorer:
    """Scores genes in lists: one for each class by signal-to-noise, else a single one.

    ``labels`` and ``folds`` number each sample's class and fold from zero. Without folds, every
    sample counts.
    """

    def __init__(self, method: Ranking, labels: Ints, folds: Ints | None = None) -> None:
        require_choice("The ranking method", method, get_args(Ranking))
        self.method, self.labels = method, labels.astype(np.int64)
        self.folds = np.full(len(labels), -1) if folds is None else folds.astype(np.int64)
        self.n_folds, self.n_classes = max(int(self.folds.max()) + 1, 1), int(labels.max()) + 1
        keys = self.labels * (self.n_folds + 1) + self.folds + 1
        cells, sizes = np.unique(keys, return_counts=True)
        cell_classes, cell_folds = np.divmod(cells, self.n_folds + 1)
        self._cells = (
            np.argsort(keys, kind="stable"),
            np.append(0, sizes.cumsum()),
            cell_folds - 1,
            np.searchsorted(cell_classes, np.arange(self.n_classes + 1)),
        )
        held_out = np.zeros((self.n_folds + 1, self.n_classes), np.int64)
        held_out[cell_folds, cell_classes] = sizes
        self._training_sizes = held_out.sum(axis=0) - held_out[1:]
        if method in _CUT_MEASURES:
            self._entropies = class_scores.entropy_table(len(labels))

    def __call__(self, block: Floats) -> Floats:
        """Scores, (folds, lists, genes)."""
        if self.method not in _CUT_MEASURES:
            fisher = self.method == "fisher"
            return class_scores.moment_scores(block, *self._cells, self.n_folds, fisher)
        layout = self.labels, self.folds, self._training_sizes, self._entropies
        return class_scores.cut_scores(block, block.argsort(), *layout, _CUT_MEASURES[self.method])

    def scores(self, matrix: engine.Matrix) -> Floats:
        """Every gene's scores, (lists, genes), where there are no folds."""
        return self._walk(self._by_gene, matrix).T

    def best(self, matrix: engine.Matrix, n_genes: int) -> tuple[list[Ints], int]:
        """The genes that each fold chooses, in input order, and how many could not be scored."""
        (scores, genes), n_unscored = self._walk(partial(self._leaders, n_genes), matrix)
        n_genes = min(n_genes, matrix.shape[0] - n_unscored)
        folds = zip(*_shortlist(n_genes, scores, genes), strict=True)
        return [np.sort(_in_turn(*fold)[:n_genes]) for fold in folds], n_unscored

    def _walk(self, function: Any, matrix: engine.Matrix) -> Any:
        extra = matrix.shape[1] + 4 * self.n_folds * self.n_classes
        return engine.map_genes(
            function, matrix, label="Ranking genes", extra_cells=extra, block_cells=2**18
        )

    def _by_gene(self, genes: slice, block: Floats) -> Floats:
        return self(block)[0].T

    def _leaders(self, n_genes: int, genes: slice, block: Floats) -> tuple[engine.Total, ...]:
        scores = self(block)
        positions = np.broadcast_to(np.arange(genes.start, genes.stop), scores.shape)
        leaders = engine.Total((scores, positions), partial(_join, n_genes))
        return leaders, engine.Total(int(np.isnan(scores[0, 0]).sum()))


def _shortlist(n_genes: int, scores: Floats, genes: Ints) -> tuple[Floats, Ints]:
    """The best of each list, first to last. Ties keep their order, and NaN comes last."""
    order = np.argsort(-scores, kind="stable")[..., :n_genes]
    return np.take_along_axis(scores, order, -1), np.take_along_axis(genes, order, -1)


def _join(n_genes: int, *parts: tuple[Floats, Ints]) -> tuple[Floats, Ints]:
    scores, genes = (np.concatenate(field, axis=-1) for field in zip(*parts, strict=True))
    return _shortlist(n_genes, scores, genes) if scores.shape[-1] > n_genes else (scores, genes)


def _in_turn(scores: Floats, lists: Ints) -> Ints:
    """The first gene of every list, then the second of every list and so on, without repeats.

    A class that has run out of genes that are high in it passes its turn.
    """
    if len(lists) == 1:
        return lists[0]
    genes, is_high = lists.T.ravel(), scores.T.ravel() > 0
    return pd.unique(np.concatenate([genes[is_high], genes[~is_high]]))


def ranks_of(scores: Floats) -> Ints:
    """Each gene's place, from 1, when the lists of ``scores`` take turns."""
    ranks, order = np.empty(scores.shape[1], np.int64), np.argsort(-scores, kind="stable")
    ranks[_in_turn(np.take_along_axis(scores, order, -1), order)] = np.arange(1, len(ranks) + 1)
    return ranks


def classes_of(data: Dataset, labels: Any) -> tuple[NDArray[Any], Ints]:
    """The sorted classes, and the position among them of each sample's."""
    values = one_each(data.samples, "sample", labels, "labels").astype(object).infer_objects()
    codes, classes = pd.factorize(values, sort=True)
    if len(classes) < 2:
        raise InputError(f"Every sample is of class {listing(classes)}. Two classes are needed.")
    if (alone := np.bincount(codes) < 2).any():
        raise InputError(
            f"The class {listing(classes[alone])} has only one sample. Correct the label, or "
            "leave the sample out with data.select(samples=...)."
        )
    return classes.to_numpy(), codes


def rank_genes(data: DataLike, labels: Any, method: Ranking = "signal_to_noise") -> pd.DataFrame:
    """Rank genes by how well each one separates the classes.

    To estimate a classifier's accuracy, use ``cross_validate``: genes chosen from this table have
    seen every sample's class.

    Parameters
    ----------
    data
        Normalised values, (genes, samples).
    labels
        The sample column that holds the classes, or a class for each sample.
    method
        ``"signal_to_noise"`` is a class's mean minus that of the other samples, over the sum of
        the two standard deviations; the classes take turns in the ranking. ``"fisher"`` is the
        sum of squares between classes over that within. ``"information_gain"`` (in bits),
        ``"gain_ratio"`` and ``"chi_square"`` are those of the cut into low and high values that
        gains the most information.

    Returns
    -------
    One row per gene, in input order: ``score``, ``rank`` (1 is the best), for signal-to-noise the
    class that the gene is ``high_in``, and ``status``. A gene with a missing value has no score.

    Examples
    --------
    >>> values = np.array([[1.0, 2.0, 3.0, 5.0, 6.0, 7.0], [1.0, 5.0, 9.0, 0.0, 4.0, 8.0]])
    >>> rank_genes(values, list("aaabbb"))[["score", "high_in"]]
       score high_in
    0  2.000       b
    1  0.125       a
    """
    data = as_dataset(data)
    refuse_raw_counts(data, "Gene ranking")
    classes, codes = classes_of(data, labels)
    scores = Scorer(method, codes).scores(data.matrix)
    best = scores.max(axis=0)
    columns: dict[str, Any] = {"score": best, "rank": ranks_of(scores)}
    if method == "signal_to_noise":
        high_in = np.where(best > 0, scores.argmax(axis=0), -1)
        columns["high_in"] = pd.Categorical.from_codes(high_in, pd.Index(classes))
    status = {"missing values": np.isnan(best)}
    return gene_table(data.genes.index, columns, status, {"method": method})
