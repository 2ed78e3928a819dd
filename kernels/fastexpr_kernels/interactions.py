"""Least squares for y ~ covariates + g + g f, where only y and g differ between the fits.

The covariates, which include the fraction f, are an orthonormal basis Q. A fit needs only the
products of g, g f and y with each other, less what Q explains. Samples with a missing value are
taken out of those sums afterwards, so they cost little.
"""

import numpy as np

from fastexpr_kernels.dots import dot, row_dot
from fastexpr_kernels.jit import Bools, Floats, Ints, inline, vector_kernel

FITTED, MONOMORPHIC, NOT_ESTIMABLE, NO_VARIANCE, TOO_FEW, DELICATE = range(6)
#: The columns of a result. The genotype's effect is that at a fraction of zero.
EFFECT, SE, GENOTYPE_EFFECT, GENOTYPE_SE, DF, SAMPLES, MEAN_DOSAGE = range(7)
# Sums of squares lose the digits of what is subtracted from them. Below this share, use QR.
_SAFE_SHARE = 1e-4


@vector_kernel
def genotype_columns(
    dosages: Floats, fraction: Floats, impute: bool
) -> tuple[Floats, Floats, Ints, Ints]:
    """Per variant: centred g and g f, with 0 for a gap; the mean; the gaps; and a state.

    ``fraction`` is centred. With ``impute``, gaps count as the mean, and so as no gaps.
    """
    n_variants, n = dosages.shape
    columns, means = np.empty((2 * n_variants, n)), np.empty(n_variants)
    gaps, states = np.zeros(n_variants, np.int64), np.zeros(n_variants, np.int64)
    for variant in range(n_variants):
        row, g, gf = dosages[variant], columns[2 * variant], columns[2 * variant + 1]
        total, missing = 0.0, 0
        for i in range(n):
            gap = np.isnan(row[i])
            total += 0.0 if gap else row[i]
            missing += gap
        mean = means[variant] = total / (n - missing)
        for i in range(n):
            g[i] = 0.0 if np.isnan(row[i]) else row[i] - mean
            gf[i] = g[i] * fraction[i]
        gaps[variant] = 0 if impute else missing
        states[variant] = TOO_FEW if missing == n else _variation(row, n - missing)
    return columns, means, gaps, states


@vector_kernel
def _variation(row: Floats, n_present: int) -> int:
    """Whether at least two samples differ from the rest, as an interaction needs."""
    first = second = np.nan
    for value in row:
        if np.isnan(first):
            first = value
        elif value != first and not np.isnan(value):
            second = value
            break
    if np.isnan(second):
        return MONOMORPHIC
    like_first = like_second = 0
    for i in range(len(row)):
        like_first += row[i] == first
        like_second += row[i] == second
    return NOT_ESTIMABLE if max(like_first, like_second) == n_present - 1 else FITTED


@vector_kernel
def fit_pairs(
    genes: Ints,
    variants: Ints,
    residuals: Floats,
    absent: Bools,
    incomplete: Bools,
    dosages: Floats,
    columns: Floats,
    explained: Floats,
    means: Floats,
    gaps: Ints,
    basis: Floats,
    centre: float,
    states: Ints,
    results: Floats,
) -> None:
    """Fill ``results``, (pairs, 7), for the pairs whose state is ``FITTED``, or change that state.

    ``residuals``, (genes, samples), are orthogonal to ``basis``, (samples, covariates). ``absent``
    marks missing expression, and ``incomplete`` the genes with any. ``columns``, ``means`` and
    ``gaps`` come from ``genotype_columns``, and ``explained`` is ``columns @ basis``.
    ``centre`` is the mean that was taken from the fraction.
    """
    n, p = basis.shape
    dropped, system, sizes = np.empty(n + 1, np.int64), np.empty((p + 3, p + 3)), np.empty(3)
    three, row = np.empty((3, 3)), np.empty(p + 3)
    for pair in range(len(genes)):
        gene, variant = genes[pair], variants[pair]
        y, g, gf = residuals[gene], columns[2 * variant], columns[2 * variant + 1]
        n_dropped, total = 0, means[variant] * n
        if gaps[variant] or incomplete[gene]:
            dosage, lacks, drops = dosages[variant], absent[gene], gaps[variant] > 0
            for i in range(n):
                if lacks[i] | (drops & np.isnan(dosage[i])):
                    dropped[n_dropped] = i
                    n_dropped += 1
                    total -= g[i] + means[variant]
        out, df = results[pair], n - n_dropped - p - 2
        out[SAMPLES], out[MEAN_DOSAGE] = n - n_dropped, total / (n - n_dropped)
        if n_dropped == n:
            states[pair] = TOO_FEW
        if states[pair] != FITTED:
            continue
        _products(g, gf, y, three)
        for j in range(3):
            sizes[j] = three[j, j]
        on_g, on_gf = explained[2 * variant], explained[2 * variant + 1]
        if 2 * n_dropped <= p:
            lead = n_dropped
            _by_indicators(basis, dropped[:lead], g, gf, y, on_g, on_gf, three, system)
        else:
            lead = p
            _by_subtraction(basis, dropped[:n_dropped], g, gf, y, on_g, on_gf, three, row, system)
        if df > 0 and _factorise(system, lead, sizes):
            _read_off(system, lead, df, centre, out)
        else:
            states[pair] = DELICATE


@vector_kernel
def _products(g: Floats, gf: Floats, y: Floats, out: Floats) -> None:
    gg = fg = ff = yg = yf = yy = 0.0
    for i in range(len(y)):
        gg, fg, ff = gg + g[i] * g[i], fg + gf[i] * g[i], ff + gf[i] * gf[i]
        yg, yf, yy = yg + y[i] * g[i], yf + y[i] * gf[i], yy + y[i] * y[i]
    out[0, 0], out[1, 0], out[1, 1], out[2, 0], out[2, 1], out[2, 2] = gg, fg, ff, yg, yf, yy


@vector_kernel
def _by_indicators(
    basis: Floats,
    dropped: Ints,
    g: Floats,
    gf: Floats,
    y: Floats,
    on_g: Floats,
    on_gf: Floats,
    three: Floats,
    system: Floats,
) -> None:
    """The products, less what Q explains, of an indicator per dropped sample and g, g f and y.

    Giving a sample a coefficient of its own is the same as dropping it.
    """
    m, p = len(dropped), len(on_g)
    for j in range(m):
        sample = dropped[j]
        q = basis[sample]
        for k in range(j + 1):
            system[j, k] = (j == k) - dot(q, basis[dropped[k]], p)
        system[m, j] = g[sample] - dot(q, on_g, p)
        system[m + 1, j] = gf[sample] - dot(q, on_gf, p)
        system[m + 2, j] = y[sample]
    _place(three, m, system)
    system[m, m] -= dot(on_g, on_g, p)
    system[m + 1, m] -= dot(on_gf, on_g, p)
    system[m + 1, m + 1] -= dot(on_gf, on_gf, p)


@vector_kernel
def _by_subtraction(
    basis: Floats,
    dropped: Ints,
    g: Floats,
    gf: Floats,
    y: Floats,
    on_g: Floats,
    on_gf: Floats,
    three: Floats,
    row: Floats,
    system: Floats,
) -> None:
    """The products of Q, g, g f and y over all samples, less those over the dropped ones."""
    p = len(on_g)
    system[:] = 0.0
    for j in range(p):
        system[j, j], system[p, j], system[p + 1, j] = 1.0, on_g[j], on_gf[j]
    _place(three, p, system)
    for sample in dropped:
        for j in range(p):
            row[j] = basis[sample, j]
        row[p], row[p + 1], row[p + 2] = g[sample], gf[sample], y[sample]
        for j in range(p + 3):
            amount = row[j]
            # Whole vectors are quicker than stopping at the diagonal.
            for k in range(min((j | 3) + 1, p + 3)):
                system[j, k] -= amount * row[k]


@inline
def _place(three: Floats, lead: int, system: Floats) -> None:
    for j in range(3):
        for k in range(j + 1):
            system[lead + j, lead + k] = three[j, k]


@vector_kernel
def _factorise(system: Floats, lead: int, sizes: Floats) -> bool:
    """Cholesky in place, or False if a column is too near those before it to trust the result."""
    for j in range(lead + 3):
        rest = system[j, j] - row_dot(system, j, j, j)
        if not rest > _SAFE_SHARE * (1.0 if j < lead else sizes[j - lead]):
            return False
        system[j, j] = np.sqrt(rest)
        inverse = 1 / system[j, j]
        for i in range(j + 1, lead + 3):
            system[i, j] = (system[i, j] - row_dot(system, i, j, j)) * inverse
    return True


@inline
def _read_off(factor: Floats, lead: int, df: int, centre: float, out: Floats) -> None:
    g, gf, y = lead, lead + 1, lead + 2
    sigma = factor[y, y] / np.sqrt(df)
    out[EFFECT], out[SE], out[DF] = factor[y, gf] / factor[gf, gf], sigma / factor[gf, gf], df
    # How much of g is in g f, with f as the user gave it.
    overlap = factor[gf, g] / factor[g, g] + centre
    out[GENOTYPE_EFFECT] = factor[y, g] / factor[g, g] - overlap * out[EFFECT]
    out[GENOTYPE_SE] = np.sqrt((sigma / factor[g, g]) ** 2 + (overlap * out[SE]) ** 2)
