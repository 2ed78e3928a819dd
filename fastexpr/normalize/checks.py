"""Names the cell at fault, once a pass has found its gene or sample."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fastexpr import engine
from fastexpr.dataset import Dataset
from fastexpr.errors import InputError
from fastexpr_kernels.jit import Bools, Floats

INFINITE = "Replace infinite values by NaN, or take logarithms with an offset."


def refuse_values(
    data: Dataset,
    axis: engine.Axis,
    flagged: Bools,
    is_bad: Callable[[Floats], Bools],
    method: str,
    way_out: str,
) -> None:
    """Refuse the first value that ``is_bad`` in the first flagged gene or sample, if any."""
    if not flagged.any():
        return
    first = int(flagged.argmax())
    line = slice(first, first + 1)
    matrix = data.matrix
    values = (matrix.read(line) if axis == engine.GENES else matrix.read(samples=line)).ravel()
    other = int(is_bad(values.astype(np.float64)).argmax())
    gene, sample = (first, other) if axis == engine.GENES else (other, first)
    raise InputError(
        f"{method} cannot use the value {values[other]:g} of gene {data.genes.index[gene]!r} in "
        f"sample {data.samples.index[sample]!r}. {way_out}"
    )


def genes_with(is_bad: Callable[[Floats], Bools], matrix: engine.Matrix) -> Bools:
    """Which genes have a value that ``is_bad``."""
    return engine.map_genes(partial(_any, is_bad), matrix, label="Checking values", light=True)


def _any(is_bad: Callable[[Floats], Bools], genes: slice, block: Floats) -> Bools:
    return np.asarray(is_bad(block).any(axis=1))


def refuse_raw_counts(data: Dataset, method: str) -> None:
    """Refuse counts where any other scale will do, since they follow sequencing depth."""
    if data.scale == "counts":
        data.require_scale("log2", method)
