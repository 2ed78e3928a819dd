"""Levels of a factor that are not equally noisy: what every model does about them."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from fastexpr.design import Contrast, Design
from fastexpr.errors import warn
from fastexpr_kernels.jit import Floats, Ints

#: A level whose residual df are below this has them only from rounding or from other levels.
FEWEST_DF = 0.5
# With this much more variance than a test assumes, over 7% of null p-values fall below 0.05.
_TOO_NOISY, _STANDARD_ERRORS = 1.2, 3
_PROBE_RUNS, _PROBE_RUN_GENES = 8, 128


def spanned_levels(design: Design, contrast: Contrast) -> Ints | None:
    """For a contrast of three or more levels, each sample's. Other samples form one more level."""
    if not (contrast.groups and design.formula):
        return None
    column = design.formula.frame[contrast.record["column"]]
    codes, compared = pd.factorize(column.where(contrast.groups[0] | contrast.groups[1]))
    return np.where(codes < 0, len(compared), codes) if len(compared) > 2 else None


class Levels:
    """A partition of the samples, with the leverages of orthonormal ``q``, (columns, samples)."""

    def __init__(self, q: Floats, codes: Ints) -> None:
        self.q, self.codes = q, codes
        self._order = np.argsort(codes, kind="stable")
        self.sizes = np.bincount(codes)
        self._leverages = np.bincount(codes, np.square(q).sum(axis=0))
        #: Each level's part of the residual df of a complete gene.
        self.df = self.sizes - self._leverages

    def sums(self, block: np.ndarray) -> Floats:
        """A block's sums within each level, (genes, levels)."""
        starts = self.sizes.cumsum() - self.sizes
        return np.add.reduceat(block.take(self._order, 1), starts, axis=1, dtype=float)

    def residual_df(self, n_values: Floats) -> Floats:
        """The df that so many values, (genes, levels), leave."""
        df = n_values - self._leverages
        return np.where(df >= FEWEST_DF, df, 0)

    def shares(self, influence: Floats) -> Floats:
        """The weights on the levels' residual variances that give that of ``influence @ values``.

        Covariates such as donors carry one level's noise into the residuals of the others. That is
        allowed for, so with a complete set of donors this leads to the paired t-test.
        """
        shares = np.bincount(self.codes, np.square(influence))
        own = self.df >= FEWEST_DF
        unmixed = (self._unmixing @ shares[own]).clip(0)
        if unmixed.any():
            shares[own] = unmixed * (shares[own].sum() / unmixed.sum())
        return shares / shares.sum()

    @cached_property
    def _unmixing(self) -> Floats:
        """Inverts how much of each level's variance is expected in each level's residuals."""
        from scipy.sparse import csr_array

        # Sums of the squared entries of I - Q'Q by pair of levels, without forming that matrix.
        mixing, q = np.diag(self.df - self._leverages), np.ascontiguousarray(self.q.T)
        for row in self.q:
            products = csr_array((row, (self.codes, np.arange(len(row))))) @ q
            mixing += products @ products.T
        own = self.df >= FEWEST_DF
        return np.linalg.pinv(mixing[own][:, own] / self.df[own], 1e-8)


def welch(shares: Floats, levels: Iterable[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    """A weighted sum of the levels' ``(variances, df)``, and Satterthwaite's df for it."""
    total = uncertainty = np.zeros(1)
    for share, (variances, df) in zip(shares, levels, strict=True):
        total, uncertainty = total + share * variances, uncertainty + (share * variances) ** 2 / df
    with np.errstate(divide="ignore", invalid="ignore"):
        return total, total**2 / uncertainty


def probe_genes(n_genes: int) -> Ints:
    """Enough genes to judge the samples' noise by, in runs, which are quick to read from disk."""
    runs = np.array_split(np.arange(n_genes), _PROBE_RUNS)
    return np.concatenate([run[:_PROBE_RUN_GENES] for run in runs])


class SampleNoise(NamedTuple):
    """Sums over genes, per sample, from ``relative_squares``."""

    squares: Floats
    #: What ``squares`` would be if all samples were equally noisy.
    expected: Floats

    def check(self, contrast: Contrast) -> None:
        """Warn if a variance pooled over all samples is far too small for two compared levels."""
        groups = np.array(contrast.groups)
        df = groups @ self.expected
        if not (known := df >= FEWEST_DF).any():
            return
        # The smaller group's noise counts for more in the difference.
        shares = 1 / groups[known].sum(axis=1)
        shares /= shares.sum()
        ratio = shares @ (groups[known] @ self.squares / df[known])
        if ratio > _TOO_NOISY + _STANDARD_ERRORS * np.sqrt(2 * shares**2 @ (1 / df[known])):
            warn(
                f"The p-values of {contrast.record['comparison']!r} are too small: its samples "
                f"have {ratio:.1f} times the residual variance of the whole fit, which the test "
                "takes for theirs, as R does. Fit these two levels on their own: choose their "
                "samples with data.select, or remove the others from the file."
            )


def relative_squares(squares: Floats, df: Floats) -> Floats:
    """A block's part of ``SampleNoise``, (2, samples), from squared residuals and their df."""
    totals, total_df = squares.sum(axis=1), df.sum(axis=1)
    used = (totals > 0) & (total_df >= FEWEST_DF)
    return np.array([total_df[used] / totals[used] @ squares[used], df[used].sum(axis=0)])
