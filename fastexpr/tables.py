"""The per-gene table that every test returns."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

OK = "ok"


def gene_table(
    gene_ids: pd.Index,
    columns: Mapping[str, Any],
    status: Mapping[str, NDArray[np.bool_]],
    record: Mapping[str, Any],
) -> pd.DataFrame:
    """A table with one row per gene, ending in a categorical ``status`` column.

    ``status`` maps reasons to the genes they hold for. A gene gets the first that does, or
    ``"ok"``. ``record``, which says what was compared and how, becomes the table's ``attrs``.
    """
    codes, reasons = np.zeros(len(gene_ids), np.int8), [OK]
    for reason, holds in status.items():
        if (new := holds & (codes == 0)).any():
            codes[new] = len(reasons)
            reasons.append(reason)
    labels = pd.Categorical.from_codes(codes, dtype=_status_type(*reasons))
    # A view, so that renaming the table's index does not rename that of the user's matrix.
    table = pd.DataFrame({**columns, "status": labels}, index=gene_ids.view(), copy=False)
    table.attrs = dict(record.items())
    return table


@lru_cache(maxsize=256)
def _status_type(*reasons: str) -> pd.CategoricalDtype:
    return pd.CategoricalDtype(pd.Index(reasons))


def scatter(values: NDArray[Any], where: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Values of some genes, spread over all the genes, with NaN for the rest."""
    full = np.full((len(where), *values.shape[1:]), np.nan)
    full[where] = values
    return full
