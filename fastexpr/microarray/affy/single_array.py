"""MAS 5.0 signals and detection calls, which depend on one array alone."""

from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from fastexpr import engine
from fastexpr.dataset import Dataset
from fastexpr.errors import InputError
from fastexpr.files import PathLike
from fastexpr.io.affymetrix import LayoutLike
from fastexpr.io.reading import Sources
from fastexpr.microarray.affy.arrays import Arrays, Samples, open_arrays
from fastexpr.microarray.affy.pairs import Pairs, trimmed_mean
from fastexpr_kernels.jit import Floats

TARGET, TAU, PRESENT_BELOW, MARGINAL_BELOW = 500.0, 0.015, 0.04, 0.06


class DetectionCalls(Dataset):
    """A dataset of detection p-values, (probe sets, arrays), that also gives the calls."""

    #: The p-values below which a probe set is present, and marginal.
    cutoffs = (PRESENT_BELOW, MARGINAL_BELOW)

    @property
    def p_values(self) -> Dataset:
        """The same values as a plain dataset."""
        return Dataset(self)

    @property
    def calls(self) -> pd.DataFrame:
        """``"P"`` (present), ``"M"`` (marginal) or ``"A"`` (absent), as categorical columns."""
        work = partial(_codes, self.cutoffs)
        codes = engine.map_samples(work, self.matrix, label="Calling", local=True)
        kinds = pd.CategoricalDtype(["A", "M", "P"], ordered=True)
        columns = (pd.Categorical.from_codes(array, dtype=kinds) for array in codes)
        return pd.DataFrame(dict(zip(self.samples.index, columns, strict=True)), self.genes.index)


def mas5(
    cel_files: Sources,
    layout: LayoutLike,
    *,
    target: float | None = TARGET,
    samples: Samples = None,
    store: PathLike | None = None,
    overwrite: bool = False,
) -> Dataset:
    """Subtract zone backgrounds and ideal mismatches, average by Tukey's biweight, and scale.

    Parameters
    ----------
    cel_files, layout, samples, store, overwrite
        As for ``rma``. The layout must have mismatch probes.
    target
        What each array's mean becomes, without its top and bottom 2%. None leaves it unscaled.

    Returns
    -------
    Unlogged signals, (probe sets, arrays).

    Notes
    -----
    Agrees with affy's ``mas5``. Hubbell et al. (2002), Bioinformatics 18, 1585-1592.

    Examples
    --------
    >>> import fastexpr as fx
    >>> signals = mas5(*fx.microarray.simulate_cel_files("scans", n_arrays=3))
    >>> signals.shape, signals.scale
    ((454, 3), 'linear')
    """
    if target is not None and not (isinstance(target, Real) and 0 < float(target) < np.inf):
        raise InputError(f"target must be a positive number or None, not {target!r}.")
    with open_arrays(cel_files, layout, samples, store, overwrite) as arrays:
        return _per_set(_signal, target, arrays, scale="linear", store=store, overwrite=overwrite)


def mas5_calls(
    cel_files: Sources,
    layout: LayoutLike,
    *,
    tau: float = TAU,
    alpha1: float = PRESENT_BELOW,
    alpha2: float = MARGINAL_BELOW,
    samples: Samples = None,
    store: PathLike | None = None,
    overwrite: bool = False,
) -> DetectionCalls:
    """Test whether each probe set's perfect matches are brighter than its mismatches.

    Parameters
    ----------
    cel_files, layout, samples, store, overwrite
        As for ``rma``. The layout must have mismatch probes.
    tau
        The signed-rank test asks whether (PM - MM) / (PM + MM) exceeds this. Pairs with a
        saturated mismatch are left out, unless all have one.
    alpha1, alpha2
        The p-values below which a probe set is present, and marginal.

    Returns
    -------
    A dataset of one-sided p-values, (probe sets, arrays), whose ``calls`` is a table of
    ``"P"``, ``"M"`` and ``"A"``.

    Notes
    -----
    Agrees with affy's ``mas5calls``. Liu et al. (2002), Bioinformatics 18, 1593-1599.

    Examples
    --------
    >>> import fastexpr as fx
    >>> detection = mas5_calls(*fx.microarray.simulate_cel_files("scans", n_arrays=3))
    >>> ((detection.calls == "P") == (detection.to_frame() < 0.04)).all(axis=None).item()
    True
    """
    numbers = all(isinstance(value, Real) for value in (tau, alpha1, alpha2))
    if not (numbers and 0 <= alpha1 <= alpha2 <= 1 and -1 < tau < 1):
        raise InputError(
            "Detection needs 0 <= alpha1 <= alpha2 <= 1 and -1 < tau < 1, not "
            f"alpha1={alpha1!r}, alpha2={alpha2!r} and tau={tau!r}."
        )
    with open_arrays(cel_files, layout, samples, store, overwrite) as arrays:
        found = _per_set(_detect, tau, arrays, scale="unknown", store=store, overwrite=overwrite)
    detection = DetectionCalls(found)
    detection.cutoffs = (alpha1, alpha2)
    return detection


def _per_set(function: Any, setting: float | None, arrays: Arrays, **options: Any) -> Dataset:
    pairs = Pairs(arrays.layout, arrays.batch.shape)
    fill = partial(arrays.each, partial(function, pairs, setting), pairs.places, "Reading arrays")
    return arrays.derive(arrays.layout.genes, fill, np.float64, **options)


def _signal(pairs: Pairs, target: float | None, name: str, values: Floats, out: Floats) -> None:
    signal = pairs.signal(values, pairs.zones(name, values))
    out[:] = signal if target is None else signal * (target / trimmed_mean(signal))


def _detect(pairs: Pairs, tau: float, name: str, values: Floats, out: Floats) -> None:
    out[:] = pairs.p_values(values, float(tau))


def _codes(cutoffs: tuple[float, float], samples: slice, p_values: Floats) -> np.ndarray:
    return (p_values < cutoffs[0]).astype(np.int8) + (p_values < cutoffs[1]) - np.isnan(p_values)
