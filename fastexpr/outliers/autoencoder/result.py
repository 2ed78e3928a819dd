"""The aberrant counts of some samples, with matrices that are computed when they are asked for."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fastexpr import engine
from fastexpr.dataset import Dataset
from fastexpr.engine import Axis, Positions, plan
from fastexpr.engine.matrix import ALL
from fastexpr.errors import listing, warn
from fastexpr.outliers.autoencoder.cells import Cells, Decoder, Placed, take
from fastexpr.outliers.autoencoder.encoder import Encoder
from fastexpr.scale import Scale
from fastexpr.stats.multiple_testing import adjust
from fastexpr.tables import gene_table
from fastexpr_kernels.jit import Floats, Ints
from fastexpr_kernels.layout import as_block

if TYPE_CHECKING:
    from fastexpr.outliers.autoencoder.model import OutriderModel

_NOISY = 4.0


class Hits(NamedTuple):
    """Genes are positions among the modelled ones."""

    gene: Ints
    sample: Ints
    value: Floats
    expected: Floats
    log2fc: Floats
    z_score: Floats
    p_value: Floats
    p_adj: Floats


def find_hits(
    encoder: Encoder, decoder: Decoder, samples: Placed, counts: Floats, alpha: float, first: int
) -> Hits:
    """The hits in a block of samples, of which the first has the position ``first``."""
    cells = Cells(encoder, decoder, samples, counts)
    p_values = cells.p_values()
    p_adj = np.array([adjust(row, "by") for row in p_values])
    at = np.nonzero(p_adj < alpha)
    columns = counts, cells.expected(), cells.log2fc(), cells.z_scores(), p_values, p_adj
    return Hits(at[1], at[0] + first, *(column[at] for column in columns))


class Outrider:
    """The result of ``outrider``, or of ``OutriderModel.score``.

    The matrices have every gene of the input, with NaN for those that are not modelled. They are
    computed on first use. For data on disk, all but ``p_adj`` are views that compute only what is
    read of them, so ``select`` is cheap and ``write`` streams.

    Attributes
    ----------
    hits
        One row per count with ``p_adj`` below ``alpha``, the most significant first: ``gene``,
        ``sample``, ``value`` (the count), ``expected``, ``log2fc``, ``z_score``, ``p_value`` and
        ``p_adj``.
    genes
        Per gene: its ``mean`` count in a typical sample, ``dispersion``, ``outliers``, of them
        ``high`` and ``low``, and ``status``.
    samples
        Per sample: its ``outliers``, ``high``, ``low``, ``size_factor``, and ``noise``, the factor
        by which its dispersions exceed those of a typical sample.
    latent
        The samples' positions, (samples, dimension).
    model
        What was fitted: it scores further samples, and can be saved.
    """

    def __init__(
        self,
        model: "OutriderModel",
        data: Dataset,
        rows: NDArray[np.intp],
        samples: Placed,
        hits: Hits,
        alpha: float,
    ) -> None:
        # A view has tables of its own, so later changes to the input's do not reach the result.
        self.model, self.alpha, self._data = model, alpha, data.select()
        self._placed, self._seal = samples, engine.Seal(data.matrix)
        self._slots = np.full(data.shape[0], -1)
        self._slots[rows] = np.arange(len(rows))
        gene_ids, sample_ids = self._data.genes.index, self._data.samples.index
        hits = take(hits._replace(gene=rows[hits.gene]), np.argsort(hits.p_value, kind="stable"))
        high, left_out = hits.value > hits.expected, self._slots < 0
        fitted = {"mean": np.exp(model.decoder.coefficients[:, 0])}
        fitted["dispersion"] = model.decoder.dispersions
        self.genes = gene_table(
            gene_ids,
            {name: np.append(values, np.nan)[self._slots] for name, values in fitted.items()}
            | _tally(hits.gene, high, len(gene_ids)),
            {"not in the model": ~gene_ids.isin(model.gene_ids), "low counts": left_out},
            {"method": "outrider", "dimension": model.dimension, "alpha": alpha},
        )
        about = {"size_factor": samples.size_factors, "noise": samples.noise}
        self.samples = pd.DataFrame(_tally(hits.sample, high, len(sample_ids)) | about, sample_ids)
        names = [f"latent{number}" for number in range(1, model.dimension + 1)]
        self.latent = pd.DataFrame(samples.positions[:, 1:], sample_ids, names, copy=True)
        labels = {"gene": gene_ids.take(hits.gene), "sample": sample_ids.take(hits.sample)}
        self.hits = pd.DataFrame(hits._asdict() | labels | {"value": hits.value.astype(np.int64)})
        self.hits.attrs = self.genes.attrs
        if (noisy := samples.noise > _NOISY).any():
            warn(
                f"Sample {listing(sample_ids[noisy])} is over {_NOISY:g} times as dispersed as a "
                "typical one, so only its largest changes can be hits. It may have failed, or be "
                "of another tissue or protocol: see the noise column of the sample table."
            )

    @property
    def dimension(self) -> int:
        """The number of latent factors."""
        return self.model.dimension

    @cached_property
    def p_values(self) -> Dataset:
        """Two-sided p-values."""
        return self._matrix("p_values", "unknown")

    @cached_property
    def p_adj(self) -> Dataset:
        """The p-values, adjusted within each sample by the method of Benjamini and Yekutieli."""
        work = partial(engine.map_samples, _adjust, self.p_values.matrix, label="Adjusting")
        return self._data.derive(lambda into: work(into=into), scale="unknown", axis=engine.SAMPLES)

    @cached_property
    def expected(self) -> Dataset:
        """The count that the rest of its gene and of its sample lead one to expect."""
        return self._matrix("expected", "linear")

    @cached_property
    def normalized(self) -> Dataset:
        """Counts without depth and confounders: count / expected x the gene's ``mean``."""
        return self._matrix("normalized", "linear")

    @cached_property
    def log2fc(self) -> Dataset:
        """log2((count + 1) / (expected + 1))."""
        return self._matrix("log2fc", "log2")

    @cached_property
    def z_scores(self) -> Dataset:
        """``log2fc`` less its median in the fitted cohort, over its robust standard deviation."""
        return self._matrix("z_scores", "unknown")

    def _matrix(self, name: str, scale: Scale) -> Dataset:
        self._seal.check()
        data, model = self._data, self.model
        view = _View(name, data.matrix, self._slots, model.encoder, model.decoder, self._placed)
        if view.on_disk:
            return Dataset(view, data.samples, data.genes, scale=scale)
        return data.derive(partial(engine.copy, view, label="Scoring"), scale=scale)

    def __repr__(self) -> str:
        return (
            f"<Outliers by outrider: {len(self.hits):,} in {(self.samples['outliers'] > 0).sum():,}"
            f" of {len(self.samples):,} samples; {(self._slots >= 0).sum():,} of "
            f"{len(self.genes):,} genes modelled, dimension {self.dimension}>"
        )


@dataclass
class _View(engine.Matrix):
    """A quantity of ``Cells``, computed from the counts as it is read."""

    name: str
    #: The counts. By this name, a store knows not to replace them with the view.
    parent: engine.Matrix
    #: For each row, its position among the modelled genes, or -1.
    slots: NDArray[np.intp]
    encoder: Encoder
    decoder: Decoder
    samples: Placed

    def __post_init__(self) -> None:
        self.shape, self.on_disk = self.parent.shape, self.parent.on_disk
        self.dtype = np.dtype(np.float64)

    def edges(self, axis: Axis) -> NDArray[np.intp] | None:
        return self.parent.edges(axis)

    def read(self, genes: Positions = ALL, samples: Positions = ALL) -> NDArray[Any]:
        counts, slots = self.parent.read(genes, samples), self.slots[genes]
        values, rows = np.full(counts.shape, np.nan), np.flatnonzero(slots >= 0)
        if not len(rows) or not counts.size:
            return values
        placed = take(self.samples, samples)
        for part in plan.split(slice(0, len(rows)), math.ceil(plan.BLOCK_CELLS / counts.shape[1])):
            chosen, block = slots[rows[part]], as_block(counts[rows[part]].T)
            cells = Cells(take(self.encoder, chosen), take(self.decoder, chosen), placed, block)
            values[rows[part]] = getattr(cells, self.name)().T
        return values


def _adjust(samples: slice, p_values: Floats, out: Floats) -> None:
    for row, adjusted in zip(p_values, out, strict=True):
        adjusted[:] = adjust(row, "by")


def _tally(positions: Ints, high: NDArray[np.bool_], length: int) -> dict[str, Any]:
    highs, lows = (np.bincount(positions[side], minlength=length) for side in (high, ~high))
    return {"outliers": highs + lows, "high": highs, "low": lows}
