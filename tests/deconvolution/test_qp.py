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
    result = qp(fx.Dataset(mixtures, scale="linear"), signature, check_units=False)
    assert_agrees(result.fractions, expected, 1e-8)


@pytest.mark.parametrize(
    ("units", "other"), [(40, False), (0.4, False), (2.5, True), (0.0001, True)]
)
def test_unlike_units_are_refused(units, other):
    mixtures, signature = cases.mixtures(noise=0)
    with pytest.raises(fx.InputError, match=f"would add up to {units}. Convert"):
        qp(fx.Dataset(units * mixtures, scale="linear"), signature, other=other)


def test_a_sample_in_other_units_gets_nan():
    mixtures, signature = cases.mixtures(noise=0)
    with pytest.warns(fx.FastexprWarning, match="'s0', 's1' has NaN fractions: not in the sign"):
        result = qp(mixtures * [3, 0.3, *[1] * 10], signature)
    assert result.fractions[:2].isna().all(axis=None)
    assert_agrees(result.samples["free_total"][:3], [3, 0.3, 1], 1e-10)
    assert_agrees(result.fractions[2:], qp(mixtures, signature).fractions[2:], 1e-10)


def test_counts_are_refused_with_a_signature_per_million():
    mixtures, signature = cases.mixtures(n_types=3, noise=0)
    pure = fx.Dataset(np.repeat(signature.to_numpy().round(), 2, 1), {"type": list("aabbcc")})
    made = fx.deconvolution.signature(pure, "type")
    counts = (mixtures * 8e5 / mixtures.sum()).round().reset_index(drop=True).rename(index=str)
    made, counts = made.rename(index="g{}".format), counts.rename(index="g{}".format)
    with pytest.raises(fx.InputError, match=r"Use fx\.normalize\.cpm"):
        qp(counts, made, other=True)
    assert qp(fx.normalize.cpm(counts), made, other=True).fractions["other"].max() < 0.01


def test_an_empty_sample_is_not_all_other():
    mixtures, signature = cases.mixtures()
    with pytest.warns(fx.FastexprWarning, match="'s0' has NaN"):
        assert qp(mixtures.assign(s0=0), signature, other=True).fractions.loc["s0"].isna().all()
