"""Tests whether a variant's effect on a gene changes with the fraction of a cell type."""

import re
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from fastexpr import engine
from fastexpr.dataset import DataLike, Dataset, as_dataset
from fastexpr.deconvolution.matching import id_hint, is_unnamed
from fastexpr.deconvolution.pair_fits import BadValueError, Model, fit_pairs
from fastexpr.design import make_design
from fastexpr.design.basis import independent_columns
from fastexpr.design.columns import get_column, is_number
from fastexpr.errors import InputError, listing, require_choice, warn
from fastexpr.labels import align_table, as_ids, locate, own_ids, refuse_shuffled_numbers
from fastexpr.limits import require_between
from fastexpr.normalize.checks import INFINITE, refuse_raw_counts
from fastexpr.stats.distributions import t_two_sided
from fastexpr.stats.multiple_testing import adjust
from fastexpr.tables import gene_table, scatter
from fastexpr_kernels import interactions as kernel
from fastexpr_kernels.jit import Floats, Ints

_HEADINGS = {"gene": r"gene|phenotype|molecular_trait", "variant": r"variant|snp|rs_?id"}
_REASONS = {
    "monomorphic variant": kernel.MONOMORPHIC,
    "interaction not estimable": kernel.NOT_ESTIMABLE,
    "no residual variance": kernel.NO_VARIANCE,
    "too few samples": kernel.TOO_FEW,
}


@engine.single_threaded_blas()
def interactions(
    data: DataLike,
    dosages: DataLike,
    pairs: Any,
    fraction: Any,
    covariates: Any = None,
    *,
    missing: Literal["drop", "mean"] = "drop",
    ploidy: float | None = 2,
) -> pd.DataFrame:
    """Fit expression ~ genotype + fraction + genotype:fraction + covariates for each pair.

    Parameters
    ----------
    data
        Normalised expression, (genes, samples), not raw counts. NaN drops a sample from that
        gene's fits.
    dosages
        (variants, samples), with NaN for a missing call. Samples are matched by name, and those
        without genotypes are left out. Only the variants that ``pairs`` names are read.
    pairs
        A table with the columns ``gene`` and ``variant``, or a list of such tuples.
    fraction
        One cell type's fraction: a Series, such as ``result.fractions["T"]``, or the name of a
        column of the sample table. Samples in which it is NaN are left out.
    covariates
        A formula on the sample table, or a table, (samples, covariates). There is always an
        intercept.
    missing
        ``"drop"`` leaves a sample out of the fits of the variants that it lacks, as ``lm`` does.
        ``"mean"`` gives it the variant's mean dosage.
    ploidy
        Dosages outside 0 to this are refused, since they are usually codes for a missing call.
        None allows any values.

    Returns
    -------
    One row per pair, in input order: ``gene``, ``variant``; the interaction's ``effect``, ``se``,
    ``stat`` (t), ``df``, ``p_value`` and ``p_adj`` (Benjamini-Hochberg over all tested pairs);
    ``genotype_effect`` and ``genotype_se`` at a fraction of 0; the number of ``samples`` and their
    ``mean_dosage``; and a ``status`` that says why a pair has NaN.

    Notes
    -----
    Either matrix may be on disk. Agrees with R's ``lm``.

    Examples
    --------
    >>> g, f = np.array([0, 0, 0, 1, 1, 1, 2, 2, 2]), np.tile([0.1, 0.4, 0.7], 3)
    >>> y = 5 + 2 * g * f + np.tile([0.1, -0.2, 0.1], 3)
    >>> expression, dosages = pd.DataFrame([y], ["IL7R"]), pd.DataFrame([g], ["rs1"])
    >>> interactions(expression, dosages, [("IL7R", "rs1")], f)[["effect", "se"]].round(2)
       effect    se
    0     2.0  0.32
    """
    require_choice("missing", missing, ["drop", "mean"])
    if ploidy is not None:
        require_between("ploidy", ploidy, 0)
    data, dosages, pairs = as_dataset(data), as_dataset(dosages), _read_pairs(pairs)
    refuse_raw_counts(data, "An interaction test")
    columns, dosage_columns, shares = _shared_samples(data, dosages, fraction)
    basis = _basis(data, columns, shares, covariates)
    genes = _rows(data.genes.index, pairs["gene"], "gene", "expression data")
    variants = _rows(dosages.genes.index, pairs["variant"], "variant", "dosages")
    if not (known := (genes >= 0) & (variants >= 0)).any():
        raise InputError("No pair has both its gene and its variant in the data.")
    matrices = data.matrix.select(samples=columns), dosages.matrix.select(samples=dosage_columns)
    model = Model(basis, shares.to_numpy(np.float64), missing == "mean", ploidy)
    try:
        found, states = fit_pairs(*matrices, genes[known], variants[known], model)
    except BadValueError as error:
        kind, row, column = error.args
        source, matrix = (data, matrices[0]) if kind == "gene" else (dosages, matrices[1])
        value = matrix.read(slice(row, row + 1))[0, column]
        way_out = f"Dosages lie between 0 and ploidy={ploidy}. Give a missing call as NaN."
        raise InputError(
            f"An interaction test cannot use the value {value:g} of {kind} "
            f"{source.genes.index[row]!r} in sample {shares.index[column]!r}. "
            f"{INFINITE if np.isinf(value) else way_out}"
        ) from None
    found, outcomes = scatter(found, known), scatter(states, known)
    status = {"gene not in the data": genes < 0, "variant not in the dosages": variants < 0}
    status |= {reason: outcomes == state for reason, state in _REASONS.items()}
    record = {"method": "genotype x fraction", "fraction": shares.name, "missing": missing}
    return gene_table(pairs.index, dict(pairs.items()) | _statistics(found), status, record)


def _statistics(found: Floats) -> dict[str, Any]:
    effect, se, genotype_effect, genotype_se, df, samples, mean_dosage = found.T
    p_values = t_two_sided(effect / se, df)
    return {
        "effect": effect,
        "se": se,
        "stat": effect / se,
        "df": df,
        "p_value": p_values,
        "p_adj": adjust(p_values),
        "genotype_effect": genotype_effect,
        "genotype_se": genotype_se,
        "samples": np.nan_to_num(samples).astype(np.int64),
        "mean_dosage": mean_dosage,
    }


def _read_pairs(pairs: Any) -> pd.DataFrame:
    """The columns ``gene`` and ``variant``: by their headings, or else the only two, in order."""
    layout = "pairs must be a table with the columns 'gene' and 'variant'"
    try:
        is_index = isinstance(pairs, pd.MultiIndex)
        table = pairs.to_frame(index=False) if is_index else pd.DataFrame(pairs)
    except (TypeError, ValueError) as error:
        raise InputError(f"{layout}, or a list of such tuples.") from error
    if table.empty:
        raise InputError("There are no pairs to test.")
    names = [str(name).lower() for name in table.columns]
    places = [
        [i for i, name in enumerate(names) if name == kind]
        or [i for i, name in enumerate(names) if re.fullmatch(f"({pattern})([_. ]?id)?", name)]
        for kind, pattern in _HEADINGS.items()
    ]
    if all(len(found) == 1 for found in places):
        table = table.iloc[:, [found[0] for found in places]]
    elif len(names) != 2:
        raise InputError(f"{layout}, but it has {listing(table.columns, 10)}.")
    elif places[0] == [1] or places[1] == [0]:
        table = table.iloc[:, ::-1]
    return table.set_axis(list(_HEADINGS), axis=1)


def _rows(ids: pd.Index, wanted: pd.Series, kind: str, where: str) -> Ints:
    """The row of each wanted id, or -1."""
    codes, distinct = pd.factorize(wanted)
    if (codes < 0).any():
        raise InputError(f"Pair {listing(wanted.index[codes < 0])} has no {kind}.")
    names = as_ids(distinct)
    if ids.is_unique:
        rows = ids.get_indexer(names)
    else:
        rows, present = np.full(len(names), -1), names.isin(ids)
        rows[present] = locate(ids, names[present], kind, f"The matrix of {where}")
    if (rows < 0).all():
        raise InputError(f"The {where} have no {kind} of the pairs. {id_hint(ids, names)}")
    if (rows < 0).any():
        warn(f"The {where} have no {kind} {listing(names[rows < 0])}, whose pairs get NaN.")
    return rows.astype(np.int64)[codes]


def _shared_samples(data: Dataset, dosages: Dataset, fraction: Any) -> tuple[Ints, Ints, pd.Series]:
    """The usable samples' columns in both matrices, in the dosages' order, and their fractions."""
    ids, genotyped = data.samples.index, dosages.samples.index
    if is_unnamed(ids) or is_unnamed(genotyped):
        if len(ids) != len(genotyped):
            raise InputError(
                f"The data have {len(ids):,} samples and the dosages {len(genotyped):,}, and there "
                "are no names to match them by. The dosages must be variants x samples."
            )
        for named in (ids, genotyped):
            refuse_shuffled_numbers(named, "sample")
        genotyped = ids
    columns = ids.get_indexer(genotyped)
    dosage_columns = np.flatnonzero(columns >= 0)
    if not len(dosage_columns):
        raise InputError(
            f"The data have the samples {listing(ids, 3)} and the dosages {listing(genotyped, 3)}: "
            "none in common. The dosages must be variants x samples, named as in the data."
        )
    if len(dosage_columns) < len(ids):
        warn(f"Left out for lack of genotypes: sample {listing(ids[~ids.isin(genotyped)])}.")
    columns = columns[dosage_columns]
    if isinstance(fraction, str):
        fraction = get_column(data.samples, fraction)
    elif isinstance(fraction, Mapping):
        fraction = pd.Series(fraction)
    table = _per_sample(fraction, ids, columns, "fraction")
    if table.shape[1] != 1 or not is_number(table.iloc[:, 0]):
        raise InputError(
            "fraction must be one number per sample, such as result.fractions['T'], but it has "
            f"the columns {listing(table.columns)}."
        )
    shares = table.iloc[:, 0].astype(np.float64)
    if not (kept := shares.notna().to_numpy()).any():
        raise InputError("The fraction is NaN in every sample.")
    if not kept.all():
        warn(f"Left out for lack of a fraction: sample {listing(shares.index[~kept])}.")
    return columns[kept], dosage_columns[kept], shares[kept]


def _per_sample(values: Any, ids: pd.Index, columns: Ints, name: str) -> pd.DataFrame:
    """The rows of a table for some samples. Without names, it must have all of the data's."""
    try:
        table = pd.DataFrame(values)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a Series or a table with a row per sample.") from error
    try:
        if own_ids(table.index) is None and len(table) == len(ids):
            table = align_table(table, ids, len(ids), "sample").iloc[columns]
        elif own_ids(table.index) is None and all(is_number(part) for _, part in table.items()):
            raise InputError(f"It has {len(table):,} unnamed rows for {len(ids):,} samples.")
        else:
            table = align_table(table, ids[columns], len(columns), "sample")
    except InputError as error:
        raise InputError(f"Cannot match {name} to the samples. {error}") from None
    is_id = [not is_number(part) and as_ids(part).equals(table.index) for _, part in table.items()]
    return table.loc[:, ~np.array(is_id, bool)]


def _basis(data: Dataset, columns: Ints, fraction: pd.Series, covariates: Any) -> Floats:
    """An orthonormal basis of the intercept, the covariates and the fraction."""
    if isinstance(covariates, str):
        table = make_design(data.samples.iloc[columns], covariates).to_frame()
    elif covariates is None:
        table = fraction.to_frame().iloc[:, :0]
    else:
        table = _per_sample(covariates, data.samples.index, columns, "covariates")
        if any(dtype.kind != "f" for dtype in table.dtypes):
            formula = "~ " + " + ".join(f"`{name}`" for name in table.columns)
            table = make_design(table, formula).to_frame()
    values = table.to_numpy(np.float64, na_value=np.nan)
    names = [*map(str, table.columns)]
    # A column of ones, or a full set of indicators, already is an intercept.
    with_ones = np.column_stack([np.nan_to_num(values, posinf=0, neginf=0), np.ones(len(values))])
    if independent_columns(with_ones)[-1]:
        values, names = np.column_stack([with_ones[:, -1], values]), ["(Intercept)", *names]
    if len(values) < len(names) + 4:
        raise InputError(
            f"The model has {len(names) + 3} coefficients, so it needs more than the "
            f"{len(values):,} samples that have expression, genotypes and a fraction."
        )
    design = pd.DataFrame(np.column_stack([values, fraction]), table.index, [*names, "(fraction)"])
    return np.ascontiguousarray(make_design(table, design).q)
