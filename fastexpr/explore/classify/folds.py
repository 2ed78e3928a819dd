"""Deals samples into folds, with the classes spread evenly and each donor's samples together."""

import re
import warnings
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fastexpr.errors import InputError, listing, own_warning_filters
from fastexpr.labels import folded
from fastexpr.limits import require_seed, require_whole
from fastexpr.normalize.arguments import one_each
from fastexpr_kernels.jit import Ints

_DONOR_HEADING = re.compile(
    r"((donor|patient|subject|subj|individual|participant|person|animal|mouse)"
    r"(id|no|nr|number|name|code|barcode)?|caseid)(ch1)?"
)
_USUAL_FOLDS = 10


def find_donors(samples: pd.DataFrame, donors: Any) -> pd.Series:
    """Each sample's donor: as given, from a column that is evidently theirs, or else itself."""
    if donors is None:
        found = [
            name
            for name, column in samples.items()
            if _DONOR_HEADING.fullmatch(folded(str(name))) and column.dropna().duplicated().any()
        ]
        if len(found) > 1:
            raise InputError(f"The columns {listing(found)} could be the donors. Choose: donors=.")
        donors = found[0] if found else False
    if donors is False:
        return pd.Series(samples.index, samples.index).rename(None)
    return one_each(samples, "sample", donors, "donors")


def deal(
    samples: pd.DataFrame,
    classes: NDArray[Any],
    codes: Ints,
    donors: pd.Series,
    folds: Any,
    seed: int,
) -> Ints:
    """Each sample's fold, from zero. Every fold leaves some of every class to train on."""
    require_seed(seed)
    units = pd.factorize(donors)[0]
    if (alone := _spread(codes, units) < 2).any():
        raise InputError(
            f"The class {listing(classes[alone])} has only one donor, so it cannot be both learnt "
            "and tested. Leave it out, or pass donors=False if the samples are independent."
        )
    if isinstance(folds, str) and folds == "loo":
        return units
    if folds is None or isinstance(folds, Number):
        dealt = _stratified(codes, units, folds, seed)
    else:
        dealt = pd.factorize(one_each(samples, "sample", folds, "folds"), sort=True)[0]
    if (parted := _spread(units, dealt)[units] > 1).any():
        raise InputError(
            f"The folds part the samples of donor {listing(donors[parted].unique())}. Keep them "
            "together, or pass donors=False if they are independent."
        )
    if (unlearnt := _spread(codes, dealt) < 2).any():
        raise InputError(
            f"One fold holds every sample of class {listing(classes[unlearnt])}, which leaves "
            "none to train on. Use other folds, such as folds='loo'."
        )
    return dealt


def _stratified(codes: Ints, units: Ints, n_folds: Any, seed: int) -> Ints:
    from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

    most = min(int(np.bincount(codes).max()), int(units.max()) + 1)
    n_folds = min(_USUAL_FOLDS, most) if n_folds is None else n_folds
    require_whole("folds", n_folds, 2, most, " for these classes and donors (or 'loo')")
    grouped = units.max() + 1 < len(units)
    splitter = StratifiedGroupKFold if grouped else StratifiedKFold
    splits = splitter(n_folds, shuffle=True, random_state=seed % 2**32).split
    dealt = np.empty(len(codes), np.int64)
    with own_warning_filters():
        # Predictions are pooled over the folds, so a fold need not hold every class.
        warnings.filterwarnings("ignore", "The least populated class")
        for fold, (_, held_out) in enumerate(splits(codes, codes, units if grouped else None)):
            dealt[held_out] = fold
    return np.unique(dealt, return_inverse=True)[1]


def _spread(keys: Ints, values: Ints) -> Ints:
    """How many different values each key occurs with."""
    width = values.max() + 1
    return np.bincount(np.unique(keys * width + values) // width)
