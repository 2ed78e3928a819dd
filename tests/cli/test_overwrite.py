"""No output of any command replaces a file without ``--overwrite``."""

from pathlib import Path

import pytest
from click.testing import CliRunner

import fastexpr as fx
from fastexpr.cli import main

DE = "de in.csv --design ~group --term group"
DECONVOLVE = "deconvolve in.csv --signature types.csv"


@pytest.mark.parametrize(
    "line",
    [
        "import in.csv -o mine.csv",
        f"{DE} -o mine.csv",
        f"{DE} -o new.csv --report mine.html",
        "qc in.csv -o mine.html",
        "qc in.csv -o new.html --table mine.csv",
        "normalize in.csv -o mine.csv",
        "normalize in.csv -o new.csv --scaling tmm --save-factors mine.csv",
        "normalize in.csv -o new.csv --method quantile --save-target mine.csv",
        "rma in.cel --layout in.cdf -o mine.csv",
        "rma in.cel --layout in.cdf -o new.csv --quality mine.csv",
        "outliers in.csv -o mine.csv",
        "outliers in.csv -o new.csv --per-gene mine.csv",
        "outliers in.csv -o new.csv --per-sample mine.csv",
        "outliers in.csv -o new.csv --method outrider --save-model mine.npz",
        "enrich in.csv --sets sets.gmt -o mine.csv",
        f"{DECONVOLVE} -o mine.csv",
        f"{DECONVOLVE} -o new.csv --per-sample mine.csv",
        f"{DECONVOLVE} -o new.csv --save-signature mine.csv",
    ],
)
def test_an_existing_file_is_refused_before_any_input_is_read(line, tmp_path, monkeypatch):
    if ".html" in line:
        pytest.importorskip("matplotlib")
        pytest.importorskip("jinja2")
    monkeypatch.chdir(tmp_path)
    (mine := Path(line.split()[-1])).write_text("notes")
    refused = CliRunner().invoke(main, line)
    assert refused.exit_code == 1
    assert "--overwrite" in refused.stderr
    assert (mine.read_text(), list(Path().iterdir())) == ("notes", [mine])
    # With the flag, it gets as far as the inputs, which are absent.
    assert "--overwrite" not in CliRunner().invoke(main, f"{line} --overwrite").stderr


def test_overwrite_replaces_every_output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fx.simulate.counts(100, 12).write("in.csv")
    for name in ("hits.csv", "genes.csv"):
        Path(name).write_text("notes")
    line = "outliers in.csv -o hits.csv --per-gene genes.csv --overwrite"
    assert CliRunner().invoke(main, line).exit_code == 0
    assert Path("hits.csv").read_text().startswith("gene,sample")
    assert len(Path("genes.csv").read_text().splitlines()) == 101
