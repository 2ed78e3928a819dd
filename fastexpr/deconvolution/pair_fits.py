"""Fits gene-variant pairs from two matrices, either of which may be larger than memory."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastexpr import engine
from fastexpr.design.basis import RANK_TOLERANCE, independent_columns
from fastexpr.engine import plan, results, scheduler
from fastexpr_kernels import interactions as kernel
from fastexpr_kernels.jit import Bools, Floats, Ints
from fastexpr_kernels.layout import as_block

_MOST_STRIP_CELLS, _CACHED_STRIP_CELLS, _BLOCK_CELLS = 2**23, 2**20, 2**16
_TASKS_PER_THREAD, _SMALLEST_TASK_CELLS = 2, 2**18
# A residual below this share of the values' length is rounding.
_ROUNDING = 1e-12
# Imputed dosages are rounded in files, and so may lie just outside their range.
_DOSAGE_SLACK = 0.01


class Model(NamedTuple):
    """What all the fits share."""

    #: Orthonormal, (samples, columns): spans the intercept, the covariates and the fraction.
    basis: Floats
    fraction: Floats
    impute: bool
    #: The largest possible dosage. None allows any finite value.
    ploidy: float | None

    def bad_dosages(self, dosages: Floats) -> Bools:
        """Which values cannot be dosages. NaN can."""
        if self.ploidy is None:
            return np.isinf(dosages)
        return (dosages < -_DOSAGE_SLACK) | (dosages > self.ploidy + _DOSAGE_SLACK)


class BadValueError(Exception):
    """Its arguments are the kind of row, ``"gene"`` or ``"variant"``, its number and the column."""


def fit_pairs(
    expression: engine.Matrix, dosages: engine.Matrix, genes: Ints, variants: Ints, model: Model
) -> tuple[Floats, Ints]:
    """The kernel's results and states for these pairs of rows. The columns must be aligned."""
    parts = list(_plan(expression, genes, variants, dosages.on_disk))
    tasks = [
        partial(_fit_part, expression, dosages, genes[part], variants[part], model)
        for part in parts
    ]
    portable = expression.on_disk and dosages.on_disk
    found = scheduler.run(tasks, results.merge, label="Testing pairs", portable=portable)
    places = np.empty(len(genes), np.intp)
    places[np.concatenate(parts)] = np.arange(len(genes))
    return found[0][places], found[1][places]


def _plan(expression: engine.Matrix, genes: Ints, variants: Ints, on_disk: bool) -> Iterator[Ints]:
    """The pairs of each task, by variant: a strip of genes, and as many variants as fit in memory.

    Both matrices are read about once if neighbouring genes have neighbouring variants. Otherwise
    each strip of genes reads the variants that it needs.
    """
    n_samples = expression.shape[1]
    cells = _MOST_STRIP_CELLS if on_disk or expression.on_disk else _CACHED_STRIP_CELLS
    most_rows = max(1, min(plan.strip_cells() // 3, cells) // n_samples)
    used = np.bincount(genes, minlength=expression.shape[0]) > 0
    strips = ((np.cumsum(used) - 1) // most_rows)[genes]
    order = np.argsort(strips * (variants.max() + 1) + variants, kind="stable")
    n_tasks = _TASKS_PER_THREAD * engine.current_settings().threads
    most_pairs = max(-(-len(genes) // n_tasks), _SMALLEST_TASK_CELLS // n_samples, 1)
    for strip in np.split(order, np.flatnonzero(np.diff(strips[order])) + 1):
        starts = np.flatnonzero(np.diff(variants[strip], prepend=-1))[::most_rows]
        for start, stop in pairwise([*starts.tolist(), len(strip)]):
            yield from (strip[span] for span in plan.split(slice(start, stop), most_pairs))


@engine.single_threaded_blas()
def _fit_part(
    expression: engine.Matrix, dosages: engine.Matrix, genes: Ints, variants: Ints, model: Model
) -> tuple[Floats, Ints]:
    gene_rows, genes = np.unique(genes, return_inverse=True)
    variant_rows, variants = np.unique(variants, return_inverse=True)
    residuals = as_block(expression.select(gene_rows).read())
    _refuse("gene", gene_rows, np.isinf(residuals))
    absent, flat = _residualise(residuals, model.basis)
    incomplete = np.asarray(absent.any(axis=1))
    strip = dosages.select(variant_rows).read()
    centre = float(model.fraction.mean())
    found, states = np.full((len(genes), 7), np.nan), np.empty(len(genes), np.int64)
    for span in plan.split(slice(0, len(strip)), max(_BLOCK_CELLS // strip.shape[1], 16)):
        scheduler.stop_if_cancelled()
        block = as_block(strip[span])
        _refuse("variant", variant_rows[span], model.bad_dosages(block))
        columns, means, gaps, own = kernel.genotype_columns(
            block, model.fraction - centre, model.impute
        )
        pairs = slice(*np.searchsorted(variants, [span.start, span.stop]))
        ys, gs, state, out = genes[pairs], variants[pairs] - span.start, states[pairs], found[pairs]
        state[:] = np.where(flat[ys] & (own[gs] == kernel.FITTED), kernel.NO_VARIANCE, own[gs])
        if model.impute:
            # Samples at the mean are a third genotype, so one carrier is no longer hopeless.
            lone = np.flatnonzero(state == kernel.NOT_ESTIMABLE)
            state[lone[np.isnan(block[gs[lone]]).any(axis=1)]] = kernel.DELICATE
        kernel.fit_pairs(
            *(ys, gs, residuals, absent, incomplete, block, columns, columns @ model.basis),
            *(means, gaps, model.basis, centre, state, out),
        )
        for pair in np.flatnonzero(state == kernel.DELICATE):
            y, g = np.where(absent[ys[pair]], np.nan, residuals[ys[pair]]), block[gs[pair]]
            g = np.nan_to_num(g, nan=means[gs[pair]]) if model.impute else g
            state[pair] = _fit_carefully(y, g, model, out[pair])
    return found, states


def _refuse(kind: str, rows: Ints, bad: Bools) -> None:
    if bad.any():
        row, column = np.argwhere(bad)[0]
        raise BadValueError(kind, int(rows[row]), int(column))


def _residualise(values: Floats, basis: Floats) -> tuple[Bools, Bools]:
    """Take the covariates out in place. Return the gaps, and the genes that have nothing left.

    Any filling of the gaps will do, since the fits drop those samples again.
    """
    absent = np.isnan(values)
    if absent.any():
        values[absent] = 0
        present = np.maximum(values.shape[1] - absent.sum(axis=1), 1)
        np.copyto(values, (values.sum(axis=1) / present)[:, None], where=absent)
    before = np.einsum("ij,ij->i", values, values)
    # Centring first keeps a large mean from leaving its rounding error along the basis.
    values -= values.mean(axis=1, keepdims=True)
    values -= (values @ basis) @ basis.T
    return absent, np.einsum("ij,ij->i", values, values) <= _ROUNDING**2 * before


def _fit_carefully(y: Floats, g: Floats, model: Model, out: Floats) -> int:
    """One pair by QR. As in ``lm``, a column that the kept samples cannot estimate is dropped."""
    kept = ~(np.isnan(y) | np.isnan(g))
    y, g = y[kept], g[kept]
    if np.ptp(g) == 0:
        return kernel.MONOMORPHIC
    directions, sizes, _ = np.linalg.svd(model.basis[kept], full_matrices=False)
    design = np.column_stack([directions[:, sizes > RANK_TOLERANCE], g, g * model.fraction[kept]])
    usable = independent_columns(design)
    if (df := len(y) - usable.sum()) < 1:
        return kernel.TOO_FEW
    if not usable[-1]:
        return kernel.NOT_ESTIMABLE
    r = np.asarray(np.linalg.qr(np.column_stack([design[:, usable], y]), "r"))
    if abs(r[-1, -1]) <= _ROUNDING * np.linalg.norm(y):
        return kernel.NO_VARIANCE
    last = slice(-3 if usable[-2] else -2, -1)
    inverse = np.linalg.inv(r[last, last])
    effects = inverse @ r[last, -1]
    errors = np.linalg.norm(inverse, axis=1) * abs(r[-1, -1]) / np.sqrt(df)
    out[[kernel.EFFECT, kernel.SE, kernel.DF]] = effects[-1], errors[-1], df
    if usable[-2]:
        out[[kernel.GENOTYPE_EFFECT, kernel.GENOTYPE_SE]] = effects[0], errors[0]
    return kernel.FITTED
