"""What every deconvolution method shares: from checked input, through a solver, to fractions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from fastexpr import engine
from fastexpr.deconvolution.cell_types import OTHER, PerType, cell_shares, classify, read_content
from fastexpr.deconvolution.matching import Matched, is_separable
from fastexpr.errors import InputError, listing, warn
from fastexpr.normalize.checks import INFINITE, refuse_values
from fastexpr.tables import gene_table
from fastexpr_kernels.jit import Bools, Floats, Ints

_FITTED, _EMPTY, _TOO_FEW, _INFINITE = range(4)


class Fit(NamedTuple):
    """A solver's answer for some samples."""

    #: (samples, cell types).
    coefficients: Floats
    #: (samples, measures): the RMSE, the correlation, and the method's own.
    measures: Floats


#: Fits complete mixtures, (samples, genes), none of them empty.
Solver: TypeAlias = Callable[[Floats], Fit]


class Method(NamedTuple):
    """One way to fit mixtures."""

    name: str
    #: Takes a signature of full rank, (genes, cell types). It and its solver must be picklable.
    make_solver: Callable[[Floats], Solver]
    extra_measures: tuple[str, ...] = ()
    #: Whether what the coefficients leave of 1 is a share of its own.
    leaves_other: bool = False
    block_cells: int = 2**16
    #: Sees all samples' fits, and gives reasons to withhold fractions, each with its samples.
    screen: Callable[[Fit], dict[str, Bools]] | None = None


@dataclass(frozen=True, repr=False)
class Deconvolution:
    """The cell types of each sample.

    Attributes
    ----------
    fractions
        (samples, cell types): not negative, and adding up to 1. NaN for a sample without a fit.
    coefficients
        The same before negative ones are set to 0 and the rest are scaled.
    samples
        Per sample: ``rmse`` and ``correlation`` between the data and the fit, the number of
        ``genes`` with a value, the method's own columns, and a ``status`` that says why there are
        no fractions.
    signature
        The part of the signature that was used, (genes, cell types).
    """

    fractions: pd.DataFrame
    coefficients: pd.DataFrame
    samples: pd.DataFrame
    signature: pd.DataFrame

    @property
    def rmse(self) -> pd.Series:
        """Per sample, the root mean square difference between the data and the fit."""
        return self.samples["rmse"]

    @property
    def correlation(self) -> pd.Series:
        """Per sample, Pearson's correlation between the data and the fit."""
        return self.samples["correlation"]

    def collapse(self, classes: PerType) -> pd.DataFrame:
        """The fractions added up by class. A type that ``classes`` does not name stays as it is.

        Examples
        --------
        >>> from fastexpr.deconvolution import nnls
        >>> types = pd.DataFrame(np.eye(3), columns=["CD4", "B", "CD8"])
        >>> nnls([[5], [2], [3]], types).collapse({"CD4": "T", "CD8": "T"})
             T    B
        0  0.8  0.2
        """
        codes, names = classify(self.fractions.columns, classes)
        members = codes[:, None] == np.arange(len(names))
        return pd.DataFrame(self.fractions.to_numpy() @ members, self.fractions.index, names)

    def __repr__(self) -> str:
        return (
            f"<Deconvolution by {self.samples.attrs['method']}: {len(self.samples):,} samples, "
            f"{self.signature.shape[1]:,} cell types, {len(self.signature):,} genes>"
        )


@engine.single_threaded_blas()
def deconvolve(matched: Matched, method: Method, mrna_content: PerType | None) -> Deconvolution:
    """Fit every sample on the signature genes that it has values for. Only those are read."""
    data, rows, profiles = matched
    types, ids = profiles.columns, data.samples.index
    if method.leaves_other and OTHER in types:
        raise InputError(f"The signature has a cell type called {OTHER!r}. Rename it.")
    content = read_content(mrna_content, types)
    fitter = Fitter(method, profiles)
    fit, n_genes, states = engine.map_samples(
        fitter, data.matrix.select(rows), label="Deconvolving", block_cells=method.block_cells
    )
    if (infinite := states == _INFINITE).any():
        refuse_values(data.select(rows), engine.SAMPLES, infinite, np.isinf, method.name, INFINITE)
    shares = cell_shares(np.maximum(fit.coefficients, 0), content, method.leaves_other)
    withheld = method.screen(fit) if method.screen else {}
    for samples_out in withheld.values():
        shares[samples_out] = fit.coefficients[samples_out] = np.nan
    status = withheld | {
        "no expression of signature genes": states == _EMPTY,
        "too few genes with values": states == _TOO_FEW,
        "the fit did not converge": (states == _FITTED) & np.isnan(fit.coefficients[:, 0]),
        "no cell type fits": np.isnan(shares[:, 0]),
    }
    columns = dict(zip(fitter.measures, fit.measures.T, strict=True)) | {"genes": n_genes}
    samples = gene_table(ids, columns, status, {"method": method.name})
    for reason in samples["status"].cat.categories[1:]:
        warn(f"Sample {listing(ids[samples['status'] == reason])} has NaN fractions: {reason}.")
    return Deconvolution(
        pd.DataFrame(
            shares, ids, types.insert(len(types), OTHER) if method.leaves_other else types
        ),
        pd.DataFrame(fit.coefficients, ids, types),
        samples,
        profiles,
    )


class Fitter:
    """Fits a block of samples, with a solver of their own for those that lack the same genes."""

    def __init__(self, method: Method, signature: pd.DataFrame) -> None:
        self.make_solver, self.signature = method.make_solver, np.ascontiguousarray(signature)
        self.solver = method.make_solver(self.signature)
        self.measures = ("rmse", "correlation", *method.extra_measures)

    def __call__(self, samples: slice, block: Floats) -> tuple[Fit, Ints, Ints]:
        """The fit and, per sample, the number of genes with a value and a state."""
        n_samples, n_genes = block.shape
        counts, states = np.full(n_samples, n_genes), np.full(n_samples, _FITTED)
        totals = block.sum(axis=1) if np.isfinite(block).all() else np.zeros(1)
        if (totals > 0).all():
            return self.solver(block), counts, states
        present = ~np.isnan(block)
        states[~(block > 0).any(axis=1)] = _EMPTY
        states[np.isinf(block).any(axis=1)] = _INFINITE
        widths = self.signature.shape[1], len(self.measures)
        fit = Fit(*(np.full((n_samples, width), np.nan) for width in widths))
        alike: dict[bytes, list[int]] = {}
        for sample in np.flatnonzero(states == _FITTED).tolist():
            alike.setdefault(present[sample].tobytes(), []).append(sample)
        for members in alike.values():
            genes = present[members[0]]
            if not genes.all() and not is_separable(self.signature[genes]):
                states[members] = _TOO_FEW
                continue
            solve = self.solver if genes.all() else self.make_solver(self.signature[genes])
            for whole, part in zip(fit, solve(block[members].compress(genes, axis=1)), strict=True):
                whole[members] = part
        return fit, present.sum(axis=1), states
