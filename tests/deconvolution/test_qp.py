from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastexpr as fx
from tests.deconvolution import cases
from tests.support import assert_agrees

qp = fx.deconvolution.qp


@pytest.mark.parametrize(("other", "name"), [(False, "qp_one"), (True, "qp_at_most_one")])
def test_agrees_with_quadprog(other, name):
    expected = pd.read_csv(Path(__file__).parent / f"reference/{name}.csv", index_col=0)
    result = qp(*cases.mixtures(), other=other)
    assert_agrees(result.coefficients, expected, 1e-10)
    if other:
        expected["other"] = 1 - expected.sum(axis=1)
        assert 0 < (expected["other"] > 1e-6).sum() < len(expected)
    assert_agrees(result.fractions, expected, 1e-10)


def best_of_all_faces(profiles, mixture):
    candidates = []
    for size in range(1, profiles.shape[1] + 1):
        for first, *rest in combinations(range(profiles.shape[1]), size):
            x, origin = np.zeros(profiles.shape[1]), profiles[:, first]
            x[rest] = np.linalg.lstsq(profiles[:, rest] - origin[:, None], mixture - origin)[0]
            x[first] = 1 - x.sum()
            candidates += [x] * bool(x.min() >= 0)
    return min(candidates, key=lambda x: np.linalg.norm(profiles @ x - mixture))


@pytest.mark.filterwarnings("ignore::fastexpr.FastexprWarning")
@pytest.mark.parametrize("likeness", [1, 0.02, 1e-4])
@pytest.mark.parametrize("units", [1e-3, 1, 30])
def test_finds_the_best_face_of_the_simplex(likeness, units):
    mixtures, signature = map(np.array, cases.mixtures(30, 4, 25))
    signature[:, 3] = signature[:, 2] + likeness * signature[:, 3]
    mixtures = units * np.column_stack([mixtures, signature])
    expected = [best_of_all_faces(signature, mixture) for mixture in mixtures.T]
    assert_agrees(qp(fx.Dataset(mixtures, scale="linear"), signature).fractions, expected, 1e-8)


def test_unlike_units_are_reported():
    mixtures, signature = cases.mixtures(noise=0)
    with pytest.warns(fx.FastexprWarning, match="would add up to 40. qp needs both in the same"):
        qp(40 * mixtures, signature)


def test_an_empty_sample_is_not_all_other():
    mixtures, signature = cases.mixtures()
    with pytest.warns(fx.FastexprWarning, match="'s0' has NaN"):
        assert qp(mixtures.assign(s0=0), signature, other=True).fractions.loc["s0"].isna().all()
