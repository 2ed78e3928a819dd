"""Each step for two-colour arrays beside limma."""

import numpy as np
import pandas as pd
import pytest

from fastexpr import microarray as ma
from tests.io.spotted.writers import simulate, write, write_gpr
from tests.support import assert_agrees

#: Arrays, and the blocks, rows and columns of each.
SHAPES = {"small": (8, 16, 20, 21), "large": (24, 48, 30, 30)}
READ = 'read.maimages(Sys.glob("{}/*.gpr"), "genepix", wt.fun = wtflags(0.1), verbose = FALSE)'
STEPS = {
    "normexp": (
        lambda raw: ma.correct_background(raw, "normexp")["red"],
        'backgroundCorrect(raw, "normexp", verbose = FALSE)$R',
    ),
    "loess": (
        lambda raw: ma.normalize_within(raw, "loess").m,
        'normalizeWithinArrays(raw, method = "loess", weights = NULL)$M',
    ),
    "print_tip_loess": (
        lambda raw: ma.normalize_within(raw).m,
        "normalizeWithinArrays(raw, weights = NULL)$M",
    ),
    "weighted_loess": (
        lambda raw: ma.normalize_within(raw, weights=raw.flag_weights()).m,
        "normalizeWithinArrays(raw)$M",
    ),
}


each_shape = pytest.mark.parametrize("shape", SHAPES, scope="module")


@pytest.fixture(scope="module")
def folder(shape, tmp_path_factory, toy):
    n_arrays, *grid = (2, 4, 10, 12) if toy else SHAPES[shape]
    folder = tmp_path_factory.mktemp("arrays")
    for seed in range(n_arrays):
        table = simulate(seed, *grid)
        # GenePix writes 56 columns.
        rest = {f"Other {i}": (table["F635 Mean"] / (i + 1)).round(i % 2) for i in range(46)}
        write_gpr(folder / f"{seed:02}.gpr", table.assign(**rest))
    return folder


@each_shape
def test_read_genepix(race, folder):
    ours = race.ours(lambda: ma.read_arrays(folder))
    theirs = race.r_peer("limma", READ.format(folder) + "$R", "library(limma)")
    assert_agrees(ours["red"].to_numpy(), theirs, 0)
    race.finish()


@pytest.mark.parametrize("step", STEPS)
@each_shape
def test_spotted(race, folder, step):
    raw, (job, r_job) = ma.read_arrays(folder), STEPS[step]
    ours = race.ours(lambda: job(raw))
    theirs = race.r_peer("limma", r_job, f"library(limma); raw <- {READ.format(folder)}")
    assert_agrees(ours.to_numpy(), theirs, 1e-7)
    race.finish()


@pytest.mark.parametrize("method", ["scale", "quantile"])
@each_shape
def test_between_arrays(race, folder, method):
    ratios = ma.normalize_within(ma.read_arrays(folder))
    ours = race.ours(lambda: ma.normalize_between(ratios, method))
    setup = f"library(limma); ma <- normalizeWithinArrays({READ.format(folder)}, weights = NULL)"
    theirs = race.r_peer("limma", f'normalizeBetweenArrays(ma, "{method}")$M', setup)
    # Rounding decides whether spots of equal intensities tie.
    assert np.nanmedian(np.abs(ours.m.to_numpy() - theirs.to_numpy())) < 1e-9
    assert_agrees(ours.m.to_numpy(), theirs, 1e-4)
    race.finish()


def test_read_gal(race, toy, tmp_path):
    spots = simulate(0, *((4, 10, 12) if toy else SHAPES["large"][1:])).iloc[:, :5]
    path = write(tmp_path / "spots.gal", spots, "ATF\t1.0\n1\t5\nType=GenePix ArrayList V1.0\n")
    ours = race.ours(lambda: ma.read_gal(path))
    theirs = race.r_peer("limma", f'readGAL("{path}")', "library(limma)", answer="answer[1:3]")
    assert_agrees(ours[["block", "column", "row"]].to_numpy(), theirs, 0)
    race.finish()


def test_read_bgx(race, toy, tmp_path):
    numbers = pd.Series(range(1, 500 if toy else 48_000))
    words = numbers.astype(str)
    probes = {"Array_Address_Id": numbers, "Probe_Id": "ILMN_" + words, "Symbol": "G" + words}
    # A manifest has 28 columns.
    probes |= {f"Other_{i}": "about " + words for i in range(25)}
    path = write(tmp_path / "chip.bgx", pd.DataFrame(probes), "[Heading]\n[Probes]\n")
    ours = race.ours(lambda: ma.read_bgx(path))
    theirs = race.peer("pandas", lambda: pd.read_table(path, skiprows=2, usecols=range(3)))
    expected = theirs.astype(str).to_numpy().tolist()
    assert ours.reset_index()[["spot", "probe", "name"]].to_numpy().tolist() == expected
    race.finish()


def test_two_color_design(race, toy):
    names = [f"s{i:03}" for i in range(4 if toy else 100)]
    targets = pd.DataFrame({"Cy3": names * 2, "Cy5": names[1:] + names + names[:1]})
    ours = race.ours(lambda: ma.two_color_design(targets, "s000"))
    job = 'modelMatrix(targets, ref = "s000", verbose = FALSE)'
    theirs = race.r_peer("limma", job, "library(limma)", targets=targets)
    np.testing.assert_allclose(ours, theirs, atol=1e-9)
    race.finish()
