"""PCA beside scikit-learn's randomised PCA, as it comes and once it is as accurate, and ARPACK."""

from functools import cache

import numpy as np
import pytest

import fastexpr as fx
from benchmarks.matrices import SHAPES, log_values
from benchmarks.racing import USUAL_GOAL
from tests.support import relative_error

N_COMPONENTS, ACCURACY = 20, 1e-5
#: The quickest extra vectors and power iterations that reach the accuracy, of 12 to 188 extra
#: vectors with the fewest iterations for each. On a flat spectrum the full width is quicker still.
EFFORTS = {"decaying": (28, 21), "flat": (980, 0)}
#: Only the accurate randomised solver has the goal of 4. At its defaults, its scores are far off.
GOALS = {"randomised, accurate": 4, "randomised, default": USUAL_GOAL, "ARPACK": USUAL_GOAL}


@cache
def problem(spectrum, toy):
    """Values and their exact scores. Real spectra decay; pure noise is the hardest case."""
    values, rng = log_values(*SHAPES["standard"], toy), np.random.default_rng(0)
    if spectrum == "decaying":
        loadings = rng.normal(size=(len(values), 200)) / np.arange(1, 201) ** 0.7
        values += 0.3 * loadings @ rng.normal(size=(200, values.shape[1]))
    centred = values.sub(values.mean(axis=1), axis=0).to_numpy()
    _, lengths, directions = np.linalg.svd(centred, full_matrices=False)
    return values, (directions.T * lengths)[:, :N_COMPONENTS]


def error(scores, exact):
    return relative_error(scores * np.sign((scores * exact).sum(axis=0)), exact).max()


@pytest.mark.parametrize("solver", GOALS)
@pytest.mark.parametrize("spectrum", EFFORTS)
def test_pca(race, toy, spectrum, solver):
    from sklearn.decomposition import PCA

    values, exact = problem(spectrum, toy)
    samples_by_genes = values.to_numpy().T
    ours = race.ours(lambda: fx.explore.pca(values, N_COMPONENTS))
    assert error(ours.scores.to_numpy(), exact) <= ACCURACY
    model = PCA(N_COMPONENTS, svd_solver="randomized", random_state=0)
    if solver == "ARPACK":
        model.set_params(svd_solver="arpack")
    elif solver == "randomised, accurate":
        extra, steps = EFFORTS[spectrum]
        model.set_params(n_oversamples=extra, iterated_power=steps)
    missed = error(race.peer("scikit-learn", lambda: model.fit_transform(samples_by_genes)), exact)
    assert missed <= ACCURACY or solver == "randomised, default"
    race.benchmark.extra_info.update(peer_error=missed)
    race.finish(GOALS[solver])
