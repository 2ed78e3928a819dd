"""Each command as a whole process, from a text file and from a store, with kernels cached."""

import shlex

import pandas as pd
import pytest

import fastexpr as fx
from benchmarks.cohorts import COMPARISON
from benchmarks.processes import measure_process, needs_linux
from benchmarks.survey import cohort

pytestmark = [needs_linux, pytest.mark.long, pytest.mark.filterwarnings("ignore")]

#: The cohort, and the file that holds it.
INPUTS = {
    "large text": ("large", "counts.csv"),
    "large store": ("large", "counts.zarr"),
    "small text": ("small", "counts.csv"),
}
DE = f"de {{input}} --design '~ group + x1' --contrast {' '.join(COMPARISON)}"
#: The command, and the file that it must write.
COMMANDS = {
    "demo": ("demo --genes 2000 --samples 40", None),
    "import": ("import {input} -o out.zarr", "out.zarr"),
    "de": (f"{DE} -o out.csv", "out.csv"),
    "de, with a report": (f"{DE} -o out.csv --report out.html", "out.html"),
    "normalize": ("normalize {input} -o logs.zarr", "logs.zarr"),
    "outliers": ("outliers {input} -o hits.csv", "hits.csv"),
    "deconvolve": ("deconvolve {file} --signature signature.csv -o mix.csv", "mix.csv"),
    "enrich": ("enrich out.csv --sets sets.gmt -o sets.csv", "sets.csv"),
    "qc": ("qc {input} --group group -o qc.html", "qc.html"),
    "rma": ("rma arrays --layout probes.csv -o rma.zarr", "rma.zarr"),
}
BASELINE = "import pandas; pandas.read_csv('counts.csv', index_col=0)"


def write_inputs(folder, data, toy):
    data.counts.to_csv(folder / "counts.csv")
    data.samples.to_csv(folder / "samples.csv")
    data.count_data().write(folder / "counts.zarr")
    data.counts.iloc[:547, :6].to_csv(folder / "signature.csv")
    genes = data.counts.index
    sets = (
        f"set{i}\t\t" + "\t".join(genes[i :: len(genes) // 50]) for i in range(len(genes) // 50)
    )
    (folder / "sets.gmt").write_text("\n".join(sets))
    (folder / "arrays").mkdir()
    _, probes = fx.microarray.simulate_cel_files(folder / "arrays", 12, side=100 if toy else 712)
    probes.to_csv(folder / "probes.csv", index=False)


@pytest.mark.parametrize("shape", INPUTS)
def test_commands(report, toy, tmp_path, monkeypatch, shape):
    size, file = INPUTS[shape]
    write_inputs(tmp_path, data := cohort(size, toy), toy)
    monkeypatch.chdir(tmp_path)
    source = file if file.endswith(".zarr") else f"{file} --samples samples.csv"
    jobs = {"baseline: pandas reads the text": (BASELINE, None)}
    for name, (line, output) in COMMANDS.items():
        arguments = shlex.split(line.format(input=source, file=file))
        arguments += ["--overwrite"] if output else []
        jobs[name] = (
            f"from fastexpr.cli import main; main({arguments}, standalone_mode=False)",
            output,
        )
    for name, (job, output) in jobs.items():
        seconds, peak = min(measure_process(job) for _ in range(1 if toy else 2))
        assert output is None or (tmp_path / output).exists()
        row = {"command": name, "input": shape, "seconds": seconds, "peak GiB": peak}
        report("Commands, with their imports", row)
    expected = fx.de.voom(data.count_data(), "~ group + x1").test(COMPARISON)["p_value"]
    written = pd.read_csv("out.csv", index_col=0, comment="#")["p_value"]
    pd.testing.assert_series_equal(written, expected, rtol=1e-6)
