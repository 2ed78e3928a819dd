"""Whole processes, from the shell to the written table: ``fastexpr de`` beside an R script."""

import os
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

from benchmarks.cohorts import COMPARISON, SHAPES, cohort
from tests.support import relative_error, study

SCRIPT = """
suppressMessages(library(DESeq2))
counts <- as.matrix(read.csv("counts.csv", row.names = 1))
samples <- read.csv("samples.csv", row.names = 1, stringsAsFactors = TRUE)
fit <- DESeq(DESeqDataSetFromMatrix(counts, samples, {formula}), quiet = TRUE)
write.csv(results(fit, contrast = c{comparison}, alpha = 0.05), "theirs.csv")
"""


def seconds(command, folder, **variables):
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, env=os.environ | variables, check=True, capture_output=True)
    return time.perf_counter() - start


@pytest.mark.long
@pytest.mark.parametrize(("job", "goal"), [("airway, warm", 2), ("medium, compiling", 1)])
def test_start_up(tmp_path, report, toy, job, goal):
    if toy or "FASTEXPR_RSCRIPT" not in os.environ:
        pytest.skip("needs FASTEXPR_RSCRIPT and --size full")
    if job == "airway, warm":
        data, formula, comparison = study("airway"), "~ cell + dex", ("dex", "trt", "untrt")
        counts, samples, caches = data.to_frame(), data.samples, ["first", "first", "first"]
    else:
        (counts, samples, formula), comparison = cohort(*SHAPES["medium"]), COMPARISON
        caches = ["first", "second"]
    counts.to_csv(tmp_path / "counts.csv")
    samples.to_csv(tmp_path / "samples.csv")
    (tmp_path / "script.R").write_text(SCRIPT.format(formula=formula, comparison=comparison))
    command = [sys.executable, "-m", "fastexpr", "de", "counts.csv", "--samples", "samples.csv"]
    command += [
        "--design",
        formula,
        "--contrast",
        *comparison,
        "--method",
        "deseq2",
        "-o",
        "ours.csv",
        "--overwrite",
    ]
    ours = min(seconds(command, tmp_path, NUMBA_CACHE_DIR=str(tmp_path / name)) for name in caches)
    theirs = min(seconds([os.environ["FASTEXPR_RSCRIPT"], "script.R"], tmp_path) for _ in range(2))
    statistics = (pd.read_csv(tmp_path / name)["stat"] for name in ("ours.csv", "theirs.csv"))
    assert np.quantile(relative_error(*statistics), 0.99) < 0.05
    row = {"job": job, "fastexpr": f"{ours:.2f}", "R": f"{theirs:.2f}"}
    report(
        "Seconds for a whole DESeq2 process",
        row | {"ratio": f"{theirs / ours:.1f}x", "goal": f"{goal}x"},
    )


@pytest.mark.long
def test_warmup(tmp_path, report, toy):
    if toy:
        pytest.skip("needs --size full")
    command = [sys.executable, "-m", "fastexpr", "warmup"]
    for cache in ("empty", "filled"):
        taken = seconds(command, tmp_path, NUMBA_CACHE_DIR=str(tmp_path))
        report("Seconds for `fastexpr warmup`", {"kernel cache": cache, "seconds": taken})
    assert list(tmp_path.rglob("*.nbc"))
