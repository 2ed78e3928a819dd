"""RMA and MAS5 beside affy, from files to values.

Both sides have their layout loaded beforehand.
"""

import gzip
import shutil

import numpy as np
import pytest

import fastexpr as fx
from tests.io.affymetrix.writers import saved, text_cel
from tests.microarray.affy.scans import r_paths, r_setup, write
from tests.support import assert_agrees, data_path


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)


def unpacked(path, folder):
    return saved(folder / path.stem, gzip.decompress(path.read_bytes()))


def repeated(files, n_arrays, folder):
    folder.mkdir()
    links = [folder / f"{i}_{files[i % len(files)].name}" for i in range(n_arrays)]
    for i, link in enumerate(links):
        link.hardlink_to(files[i % len(files)])
    return links


def arrays(folder, toy, n_arrays, form="binary"):
    """Real HG-Focus scans, repeated, and their CDF. The toy chip is a simulated one."""
    if toy:
        (files, cdf), chip, n_arrays = write(folder), "Toy", 3
    else:
        chip, study = "HG-Focus", data_path("microarray/affy_hgfocus")
        files = [unpacked(path, folder) for path in sorted(study.glob("*.CEL.gz"))[:n_arrays]]
        cdf = unpacked(study / "HG-Focus.CDF.gz", folder)
    if form == "gzipped_text":
        for i, file in enumerate(files):
            text = text_cel(fx.microarray.read_cel(file).intensity, chip)
            files[i] = saved(file.with_suffix(".CEL.gz"), gzip.compress(text, 6))
    return repeated(files, n_arrays, folder / "arrays"), cdf


@pytest.mark.parametrize(("form", "goal"), [("binary", 8), ("gzipped_text", 5)])
def test_rma(race, toy, folder, form, goal):
    files, cdf = arrays(folder, toy, 120, form)
    layout = fx.microarray.read_layout(cdf)
    ours = race.ours(lambda: fx.microarray.rma(files, layout)).to_frame()
    job = 'exprs(just.rma(filenames = files, cdfname = "layout"))'
    paths = r_paths(files).replace(", ", ",\n")
    theirs = race.r_peer("affy", job, f"{r_setup(cdf)}\nfiles <- {paths}")
    assert_agrees(ours.loc[theirs.index], theirs, 1e-9)
    race.finish(goal)


def test_mas5(race, toy, folder):
    files, cdf = arrays(folder, toy, 12)
    layout = fx.microarray.read_layout(cdf)
    ours = race.ours(lambda: fx.microarray.mas5(files, layout)).to_frame()
    job = f'exprs(mas5(ReadAffy(filenames = {r_paths(files)}, cdfname = "layout")))'
    theirs = race.r_peer("affy", job, r_setup(cdf))
    assert_agrees(ours.loc[theirs.index], theirs, 1e-8)
    race.finish(50)


@pytest.mark.long
def test_mas5_calls(race, toy, folder):
    files, cdf = arrays(folder, toy, 12)
    layout = fx.microarray.read_layout(cdf)
    ours = race.ours(lambda: fx.microarray.mas5_calls(files, layout)).to_frame()
    scans = f'ReadAffy(filenames = {r_paths(files)}, cdfname = "layout")'
    job = f'assayData(mas5calls({scans}, verbose = FALSE))[["se.exprs"]]'
    theirs = race.r_peer("affy", job, r_setup(cdf))
    assert_agrees(ours.loc[theirs.index], theirs, 1e-6)
    race.finish()


@pytest.mark.long
def test_affy_quality(race, toy, folder):
    """The peer gives only the MAS5 part of our diagnostics, without RLE and NUSE."""
    files, cdf = arrays(folder, toy, 12)
    layout = fx.microarray.read_layout(cdf)
    ours = race.ours(lambda: fx.microarray.affy_quality(files, layout)).arrays
    scans = f'ReadAffy(filenames = {r_paths(files)}, cdfname = "layout")'
    job = f'100 * colMeans(exprs(mas5calls({scans}, verbose = FALSE)) == "P")'
    assert_agrees(ours[["percent_present"]], race.r_peer("affy", job, r_setup(cdf)), 1e-9)
    race.finish()


def test_read_cel_and_layout(race, toy, folder):
    (file, *_), cdf = arrays(folder, toy, 1)
    scan, layout = race.ours(lambda: (fx.microarray.read_cel(file), fx.microarray.read_layout(cdf)))
    job = f"""
        layout <- make.cdf.env("{cdf.name}", "{cdf.parent}", verbose = FALSE)
        c(length(layout), sum(affyio::read.celfile("{file}")$INTENSITY$MEAN))"""
    theirs = race.r_peer("affy", job, "suppressMessages(library(makecdfenv))")
    ours = [len(layout.probesets), scan.intensity.sum(dtype=np.float64)]
    assert_agrees(ours, theirs.iloc[:, 0], 1e-9)
    race.finish()
