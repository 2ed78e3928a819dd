"""Races that are only a call and its peers, on one shared cohort."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pytest

import fastexpr as fx
from benchmarks import peers
from benchmarks.racing import USUAL_GOAL
from tests.support import relative_error

SHAPES = {"large": (20_000, 480), "small": (25_000, 12)}
_R_SETUP = """
suppressMessages(library({package})); attach(samples); values <- as.matrix(values)
design <- model.matrix(~ group + x1); lengths <- seq(500, length.out = nrow(values))
"""
# R hands back only the first columns of a matrix, since text is slow.
_COLUMNS = 4


@dataclass
class Job:
    """Our call and its peers. Each Python callable takes the ``cohort``.

    ``python`` maps a module to a function of the cohort and that module; ``numpy`` is a baseline
    written here. ``r`` is a package and code, which finds the matrix named by ``values`` under
    that name, with ``design`` and the sample columns. ``pick`` gives the numbers of our result
    that the peers return.
    """

    ours: Callable
    values: str = "logs"
    python: dict[str, Callable] = field(default_factory=dict)
    r: tuple[str, str] | None = None
    pick: Callable = lambda result: result.to_numpy()
    tolerance: float = 1e-8
    #: The share of numbers that must be within the tolerance.
    share: float = 1.0


@lru_cache(maxsize=1)
def cohort(shape, toy, n_genes=None):
    """Counts, their logs and the sample table as DataFrames."""
    size = (1200, 12) if toy else (n_genes or SHAPES[shape][0], SHAPES[shape][1])
    data = fx.simulate.counts(*size, covariates=1, seed=7)
    position = np.arange(data.shape[1])
    samples = data.samples.assign(
        pair=[f"pair{i:03}" for i in position // 2],
        site=np.array(list("abc"))[position // 2 % 3],
    )
    counts = data.to_frame()
    noise = np.random.default_rng(0).random(counts.shape)
    logs = np.log2(counts + 0.5 + noise)
    return SimpleNamespace(
        counts=counts,
        logs=logs,
        linear=2**logs,
        samples=samples,
        lengths=np.arange(len(counts)) + 500.0,
        treated=(samples["group"] == "treated").to_numpy(),
        design=np.column_stack([position * 0 + 1, position % 2, samples["x1"]]),
        count_data=lambda: fx.Dataset(counts, samples),
        log_data=lambda: fx.Dataset(logs, samples, scale="log2"),
    )


def run(race, job, data):
    """Time a job beside each of its peers that is installed."""
    values = getattr(data, job.values)
    ours = _first_columns(job.pick(race.ours(lambda: job.ours(data))))
    race.one_pass(values)
    answers = [
        race.peer(name.split(".")[0], partial(call, data, import_module(name)))
        for name, call in job.python.items()
        if peers.installed(name.split(".")[0])
    ]
    if job.r and not peers.missing_from_r(setup := _R_SETUP.format(package=job.r[0])):
        head = f"as.matrix(answer)[, seq_len(min(NCOL(answer), {_COLUMNS}))]"
        answers.append(race.r_peer(*job.r, setup, answer=head, values=values, samples=data.samples))
    if not answers:
        pytest.skip("no peer is installed")
    for theirs in map(_first_columns, answers):
        assert ours.shape == theirs.shape
        assert (
            np.quantile(relative_error(ours, theirs), job.share, method="higher") <= job.tolerance
        )
    race.finish(USUAL_GOAL)


def _first_columns(values):
    values = np.asarray(values)
    return values.reshape(len(np.atleast_1d(values)), -1)[:, :_COLUMNS]
