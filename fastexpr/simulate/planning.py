"""The power of a planned two-group study, simulated from a pilot."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fastexpr.dataset import DataLike, Dataset
from fastexpr.de import DESeq2Fit, deseq2
from fastexpr.de.families import Fit
from fastexpr.de.rerun import Analysis, Method
from fastexpr.design import DesignLike
from fastexpr.errors import InputError, warn
from fastexpr.limits import require_seed, require_whole, require_within
from fastexpr.simulate.drawing import draw_counts
from fastexpr_kernels.jit import Floats

_MOST_SAMPLES, _MOST_REPEATS = 10_000, 1000
_COMPARISON = ("group", "treated", "control")
_MEAN_EDGES = np.array([0, 10, 30, 100, 1000])
_MEAN_RANGES = ["below 10", "10 to 30", "30 to 100", "100 to 1000", "1000 up"]


@dataclass(frozen=True, repr=False)
class Power:
    """The result of ``fx.simulate.power``. Both tables have a row per number of samples per group.

    Attributes
    ----------
    table
        ``power``, the share of changed genes that are discovered, with its simulation error
        ``power_se``; ``fdr``, the share of discoveries that are false; and ``discoveries``.
    by_mean
        The power for changed genes in each range of the pilot's mean count.
    """

    table: pd.DataFrame
    by_mean: pd.DataFrame

    def sample_size(self, power: float = 0.8) -> int:
        """Samples per group for this power, interpolated between the simulated sizes."""
        require_within("power", power, 0, 1)
        sizes, reached = self.table.index.to_numpy(), self.table["power"].to_numpy()
        if reached.max() < power:
            raise InputError(
                f"The power reaches only {reached.max():.2f} with up to {sizes[-1]:,} samples per "
                "group. Simulate larger sizes."
            )
        first = int((reached >= power).argmax())
        if first == 0 and sizes[0] > 2:
            warn(f"{sizes[0]:,} samples per group is the fewest simulated, so fewer may suffice.")
        around = slice(max(first - 1, 0), first + 1)
        return int(np.ceil(np.interp(power, reached[around], sizes[around])))

    def __repr__(self) -> str:
        return self.table.round(3).to_string()


def power(
    pilot: DataLike | DESeq2Fit,
    design: DesignLike | None = None,
    *,
    sizes: int | Iterable[int] = (3, 5, 8, 12, 20, 30, 50),
    log2fc: float = 1.0,
    de_fraction: float = 0.1,
    min_mean: float = 10,
    depth: float = 1.0,
    method: Method = "voom",
    alpha: float = 0.05,
    repeats: int = 5,
    seed: int = 0,
    test_options: Mapping[str, Any] | None = None,
    **options: Any,
) -> Power:
    """Simulate and analyse studies of two equal groups that resemble a pilot.

    Counts are negative binomial, with the pilot's means, shrunken dispersions and spread of
    depths. Real data have outliers and batches too, so read the power as an upper bound.

    Parameters
    ----------
    pilot, design
        Raw counts and their design (``"~ 1"`` for one group), or their ``fx.de.deseq2`` fit.
    sizes
        The numbers of samples per group to try.
    log2fc
        The change to detect. Half the changed genes go up by this much, and half down.
    de_fraction, min_mean
        This share of the genes changes, among those whose mean count in the pilot is at least
        ``min_mean``.
    depth
        Reads per sample, relative to the pilot.
    method, alpha
        A count method, as for ``fx.de.null_check``, and the false discovery rate.
    repeats
        Studies per size.
    test_options, **options
        Further arguments for ``fit.test``, and for the method.

    Examples
    --------
    >>> import fastexpr as fx
    >>> pilot = fx.simulate.counts(2000, 8)
    >>> plan = power(pilot, "~ group", sizes=[3, 6, 12], repeats=2)
    >>> 6 <= plan.sample_size(0.8) <= 12
    True
    """
    sizes = list(sizes) if isinstance(sizes, Iterable) else [sizes]
    if not sizes:
        raise InputError("sizes is empty: give the numbers of samples per group to try.")
    for size in sizes:
        require_whole("Each of sizes", size, 2, _MOST_SAMPLES)
    require_whole("repeats", repeats, 2, _MOST_REPEATS)
    require_seed(seed)
    require_within("log2fc", log2fc, 0.001, 20)
    require_within("de_fraction", de_fraction, 0, 1)
    require_within("min_mean", min_mean, 0, 10**9)
    require_within("depth", depth, 0.001, 1000)
    analysis = Analysis.of(method, options, test_options, alpha)
    if analysis.name == "limma":
        raise InputError("The simulation gives counts, which limma does not take. Use 'voom'.")
    study = _Study.of(_fitted(pilot, design), log2fc, de_fraction, min_mean, depth)
    index = pd.Index(sorted(set(sizes)), name="samples_per_group")
    rows, by_mean = [], []
    for size in index.tolist():
        runs = [study.run(analysis, size, seed, repeat) for repeat in range(repeats)]
        changed, found, false = (np.array(part) for part in zip(*runs, strict=True))
        powers = found.sum(axis=1) / changed.sum(axis=1)
        discoveries = found.sum(axis=1) + false
        error, fdr = powers.std(ddof=1) / np.sqrt(repeats), false / np.maximum(discoveries, 1)
        rows.append((powers.mean(), error, fdr.mean(), discoveries.mean()))
        by_mean.append(found.sum(axis=0) / np.where(changed.any(axis=0), changed.sum(0), np.nan))
    return Power(
        pd.DataFrame(rows, index, ["power", "power_se", "fdr", "discoveries"]),
        pd.DataFrame(by_mean, index, _MEAN_RANGES).dropna(axis=1, how="all"),
    )


def _fitted(pilot: DataLike | DESeq2Fit, design: DesignLike | None) -> DESeq2Fit:
    if isinstance(pilot, DESeq2Fit):
        if design is not None:
            raise InputError("The pilot is already fitted, so it takes no design.")
        return pilot
    if isinstance(pilot, Fit):
        raise InputError("The pilot must be counts, or a fit of them by fx.de.deseq2.")
    if design is None:
        raise InputError(
            "Give the pilot's design, such as '~ group', or '~ 1' if it is one group. Differences "
            "that it leaves out count as noise."
        )
    return deseq2(pilot, design, round_counts=True)


@dataclass(frozen=True)
class _Study:
    """What all the simulated studies have in common."""

    means: Floats
    dispersions: Floats
    depths: Floats
    log2fc: float
    #: The genes that may change, and how many of them do.
    eligible: np.ndarray
    n_changed: int

    @classmethod
    def of(
        cls, fit: DESeq2Fit, log2fc: float, de_fraction: float, min_mean: float, depth: float
    ) -> "_Study":
        genes = fit.dispersions
        genes = genes[(genes["mean"] > 0) & genes["final"].notna()]
        eligible = np.flatnonzero(genes["mean"] >= min_mean)
        if not (n_changed := round(de_fraction * len(eligible))):
            raise InputError(
                f"No gene would change: {len(eligible):,} have a mean count of {min_mean:g} or "
                f"more, and de_fraction is {de_fraction:g}. Lower min_mean, or raise de_fraction."
            )
        means, dispersions = genes["mean"].to_numpy(), genes["final"].to_numpy()
        depths = depth * fit.size_factors.to_numpy()
        return cls(means, dispersions, depths, log2fc, eligible, n_changed)

    def run(self, analysis: Analysis, size: int, seed: int, repeat: int) -> tuple[Any, Any, int]:
        """By range of the mean: the changed genes, and those found. Then the false discoveries."""
        # A repeat changes the same genes at every size, which keeps the curve smooth.
        rng = np.random.default_rng([seed, repeat])
        changed, effects = (
            rng.permutation(self.eligible)[: self.n_changed],
            np.zeros_like(self.means),
        )
        effects[changed] = self.log2fc * (-1) ** np.arange(len(changed))
        data = self._draw(effects, size, np.random.default_rng([seed, repeat, size]))
        found = analysis.discoveries(analysis.quiet_table(data, "~ group", _COMPARISON)).to_numpy()
        ranges, n_ranges = np.digitize(self.means[changed], _MEAN_EDGES) - 1, len(_MEAN_RANGES)
        true = np.bincount(ranges, found[changed], n_ranges)
        return np.bincount(ranges, minlength=n_ranges), true, int(found.sum() - true.sum())

    def _draw(self, effects: Floats, size: int, rng: np.random.Generator) -> Dataset:
        treated, depths = np.arange(2 * size) % 2, rng.choice(self.depths, 2 * size)
        return draw_counts(
            np.column_stack([np.log2(self.means), np.ones(len(effects)), effects]),
            np.vstack([np.ones(2 * size), np.log2(depths), treated - 0.5]),
            self.dispersions,
            int(rng.integers(2**63)),
            pd.DataFrame({"group": np.array(["control", "treated"], object)[treated]}),
        )
