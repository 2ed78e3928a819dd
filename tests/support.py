"""Shared by the tests: real studies, the reference R, and the measure of agreement."""

import atexit
import os
import subprocess
import tempfile
import tracemalloc
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastexpr as fx

# Loading Bioconductor takes seconds, so one R keeps it loaded and runs each script in a fork.
_R_SERVER = r"""
requests <- file("stdin", "r")
while (length(script <- readLines(requests, 1))) {
  text <- readLines(script)
  wanted <- unlist(regmatches(text, gregexpr("(?<=library[(])[[:alnum:].]+", text, perl = TRUE)))
  for (name in wanted) suppressMessages(requireNamespace(name, quietly = TRUE))
  job <- parallel::mcparallel({ source(script); "" }, mc.set.seed = FALSE, silent = TRUE)
  failure <- parallel::mccollect(job)[[1]]
  cat(gsub("\n", " ", if (is.null(failure)) "R crashed" else failure), "\n"); flush(stdout())
}
"""


def relative_error(ours, reference):
    """Errors relative to max(1, |reference|): zero where both are NaN, infinite where one is."""
    ours, reference = np.asarray(ours, float), np.asarray(reference, float)
    with np.errstate(invalid="ignore"):
        error = np.abs(ours - reference) / np.maximum(1, np.abs(reference))
    same = (ours == reference) | (np.isnan(ours) & np.isnan(reference))
    return np.where(same, 0, np.nan_to_num(error, nan=np.inf, posinf=np.inf))


def assert_agrees(ours, reference, tolerance):
    assert np.shape(ours) == np.shape(reference)
    assert relative_error(ours, reference).max() <= tolerance


def assert_peak_below(limit, job):
    """Require a job to allocate under this many bytes at once, and return its result."""
    # Paths are interned, so now and then Python rebuilds a table of megabytes during a job.
    for _ in range(2):
        tracemalloc.start()
        result, peak = job(), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        if peak < limit:
            break
    assert peak < limit
    return result


def data_path(relative):
    """A path under FASTEXPR_DATA. Skips the test if that is not set."""
    if not os.environ.get("FASTEXPR_DATA"):
        pytest.skip("needs the real studies: set FASTEXPR_DATA")
    return Path(os.environ["FASTEXPR_DATA"]).absolute() / relative


def run_r(code, *, own_process=False, **inputs):
    """Run R code, and return a dict of the tables that it passes to ``emit(name, table)``.

    Each input, a DataFrame, is a data frame of that name in R. Text columns become factors.
    Skips the test if FASTEXPR_RSCRIPT is not set.
    """
    if not os.environ.get("FASTEXPR_RSCRIPT"):
        pytest.skip("needs R: set FASTEXPR_RSCRIPT")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        lines = [
            f"setwd('{folder}')",
            "emit <- function(name, x) { x <- as.data.frame(x); numeric <- sapply(x, is.double)",
            "  x[numeric] <- lapply(x[numeric], sprintf, fmt = '%.17g')",
            f"  write.csv(x, file.path('{folder}', paste0(name, '.out'))) }}",
        ]
        lines += [f"{name} <- {_r_frame(table, folder / name)}" for name, table in inputs.items()]
        (folder / "script.R").write_text("\n".join([*lines, code]))
        (_run_alone if own_process else _run_forked)(folder / "script.R")
        return {
            path.stem: pd.read_csv(path, index_col=0, float_precision="round_trip")
            for path in folder.glob("*.out")
        }


def _rscript(script):
    # An R in a container sees the folder that it starts in, and so the studies.
    start = os.environ.get("FASTEXPR_DATA") or None
    return {"args": [os.environ["FASTEXPR_RSCRIPT"], script], "cwd": start, "text": True}


def _run_alone(script):
    done = subprocess.run(**_rscript(script), capture_output=True)
    assert done.returncode == 0, done.stderr


def _run_forked(script):
    server = _r_server()
    server.stdin.write(f"{script}\n")
    server.stdin.flush()
    reply = server.stdout.readline()
    assert reply == " \n", reply or "R has stopped"


@cache
def _r_server():
    folder = tempfile.TemporaryDirectory()
    (program := Path(folder.name) / "server.R").write_text(_R_SERVER)
    server = subprocess.Popen(**_rscript(program), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    atexit.register(folder.cleanup)
    atexit.register(server.terminate)
    return server


def _r_frame(table, path):
    """Save a table, and return R code that loads it."""
    options = "row.names = 1, check.names = FALSE, stringsAsFactors = TRUE"
    if table.size < 100_000 or set(table.dtypes) not in ({np.dtype("i4")}, {np.dtype("f8")}):
        table.to_csv(path, na_rep="NA")
        return f"read.csv('{path}', {options})"
    # As text, a large matrix would take minutes.
    table.to_numpy().T.tofile(path)
    for axis, ids in enumerate(table.axes):
        path.with_suffix(f".{axis}").write_text("".join(f"{name}\n" for name in ids))
    kind = "double" if table.dtypes.iloc[0].kind == "f" else "integer"
    names = f"list(readLines('{path}.0'), readLines('{path}.1'))"
    values = f"matrix(readBin('{path}', '{kind}', {table.size}), {len(table)}, dimnames = {names})"
    return f"as.data.frame({values})"


def study(name):
    """A real study as a Dataset, read by pandas so that it does not depend on our readers."""
    matrix, samples = _STUDIES[name]()
    return fx.Dataset(matrix.rename(index=str), samples=samples)


def _table(path, sep="\t", **options):
    return pd.read_csv(data_path(path), sep=sep, index_col=0, **options)


def _pasilla():
    samples = _table("rnaseq/pasilla/pasilla_sample_annotation.csv", ",")
    samples.index = samples.index.str.removesuffix("fb")
    return _table("rnaseq/pasilla/pasilla_gene_counts.tsv.gz"), samples


def _mammary():
    counts = _table("rnaseq/mammary_GSE60450/GSE60450_Lactation-GenewiseCounts.txt.gz")
    counts = counts.drop(columns="Length").rename(columns=lambda name: name[:7].replace("-", "."))
    samples = pd.read_csv(data_path("rnaseq/mammary_GSE60450/targets.txt"), sep="\t")
    return counts, samples


def _seqc():
    counts = _table("rnaseq/seqc_rapaport/htseq_counts.tsv.gz")
    summaries = ["no_feature", "ambiguous", "too_low_aQual", "not_aligned", "alignment_not_unique"]
    return counts.drop(index=summaries), _table("rnaseq/seqc_rapaport/samples.tsv")


def _pair(matrix, samples, sep="\t"):
    return lambda: (_table(matrix, sep), _table(samples, sep))


_STUDIES = {
    "pasilla": _pasilla,
    "mammary": _mammary,
    "seqc": _seqc,
    "airway": _pair("rnaseq/airway/airway_counts.csv.gz", "rnaseq/airway/airway_colData.csv", ","),
    "montgomery_pickrell": _pair(
        "rnaseq/montgomery_pickrell/counts.tsv.gz", "rnaseq/montgomery_pickrell/samples.tsv"
    ),
    "golub": _pair("microarray/golub/expression.tsv.gz", "microarray/golub/samples.tsv"),
    "bladderbatch": _pair(
        "microarray/bladderbatch/expression.tsv.gz", "microarray/bladderbatch/samples.tsv"
    ),
}
