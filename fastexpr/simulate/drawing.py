"""Negative binomial counts from a linear model, drawn strip by strip."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fastexpr import engine
from fastexpr.dataset import Dataset, PathLike
from fastexpr.engine.matrix import ALL, Matrix, Positions

_CELLS_PER_STREAM = 2**13
# Bounds the gamma draws, so that every count fits in 32 bits.
_MAX_RATE = 2e9


def draw_counts(
    coefficients: NDArray[np.float64],
    design: NDArray[np.float64],
    dispersions: NDArray[np.float64],
    seed: int,
    samples: pd.DataFrame,
    genes: pd.DataFrame | None = None,
    store: PathLike | None = None,
    *,
    donors: NDArray[np.intp] | None = None,
    donor_sd: float = 0.0,
) -> Dataset:
    """Negative binomial counts whose log2 means are ``coefficients @ design``.

    Samples with the same code in ``donors`` also share a normal effect in each gene.
    Without a ``store``, counts that exceed the memory budget go to a temporary one.
    """
    matrix = _DrawnCounts(coefficients, design, dispersions, seed, donors, donor_sd)
    size = matrix.shape[0] * matrix.shape[1] * matrix.dtype.itemsize
    matrix.on_disk = size > engine.current_settings().memory
    fill = partial(engine.copy, matrix, label="Simulating")
    data = Dataset(matrix, samples, genes)
    return data.derive(fill, scale="counts", store=store, dtype=matrix.dtype)


@dataclass
class _DrawnCounts(Matrix):
    """Counts that are drawn when read. Fixed runs of genes have random streams of their own."""

    coefficients: NDArray[np.float64]
    design: NDArray[np.float64]
    dispersions: NDArray[np.float64]
    seed: int
    donors: NDArray[np.intp] | None
    donor_sd: float

    def __post_init__(self) -> None:
        self.shape, self.dtype = (len(self.coefficients), self.design.shape[1]), np.dtype(np.int32)
        self._run = max(1, _CELLS_PER_STREAM // self.shape[1])

    def read(self, genes: Positions = ALL, samples: Positions = ALL) -> NDArray[Any]:
        runs, within = np.divmod(np.arange(self.shape[0])[genes], self._run)
        needed, position = np.unique(runs, return_inverse=True)
        drawn = np.concatenate([self._draw(run) for run in needed.tolist()])
        return drawn[position * self._run + within][:, samples]

    def _draw(self, run: int) -> NDArray[np.int32]:
        rows = slice(run * self._run, (run + 1) * self._run)
        rng = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=[run]))
        rates = np.exp2(self.coefficients[rows] @ self.design)
        if self.donors is not None:
            effects = rng.normal(0, self.donor_sd, (len(rates), self.donors.max() + 1))
            rates *= np.exp2(effects)[:, self.donors]
        if self.dispersions.any():
            spread = self.dispersions[rows, None]
            rates *= rng.standard_gamma(1 / spread, rates.shape) * spread
        return rng.poisson(np.minimum(rates, _MAX_RATE)).astype(np.int32)
