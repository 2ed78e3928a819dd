import html
import shlex
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

import fastexpr as fx
from fastexpr.cli import main

DE = "de counts.tsv --samples samples.csv --design '~ group' --contrast group treated control"


@pytest.fixture(autouse=True)
def counts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = fx.simulate.counts(400, 6, log2fc=3)
    data.write("counts.tsv")
    data.samples[["group"]].to_csv("samples.csv")
    return data


def run(arguments, status=0):
    result = CliRunner().invoke(main, shlex.split(arguments), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def page(path):
    return html.unescape(Path(path).read_text(encoding="utf-8"))


def test_qc_prints_the_findings_and_writes_the_page_and_the_table(counts):
    said = run("qc counts.tsv --samples samples.csv --group group -o qc.html --table qc.csv")
    expected = fx.qc.check(fx.Dataset(counts, counts.samples[["group"]]), "group")
    assert "TMM-scaled log2 CPM" in said
    assert all(text in said and text in page("qc.html") for text in expected.findings)
    assert f"fastexpr {fx.__version__}, numpy" in page("qc.html")
    written = pd.read_csv("qc.csv", index_col="sample")
    assert written["score"].to_dict() == pytest.approx(expected.samples["score"].to_dict())


@pytest.mark.parametrize(
    ("method", "figure"), [("limma", "Mean and variance"), ("deseq2", "Dispersion")]
)
def test_de_reports_its_discoveries_and_its_command(method, figure):
    run(command := f"{DE} --method {method} --output de.csv --report de.html")
    table, text = pd.read_csv("de.csv"), page("de.html")
    called = table[table["p_adj"] < 0.05]
    assert f"{len(called)} of {table['p_value'].count()} tested genes" in text
    assert f"Higher in 'treated' than in 'control': {(called['log2fc'] > 0).sum()}." in text
    assert f'alt="{figure}"' in text
    assert f"fastexpr {command}" in text


@pytest.mark.parametrize(
    "command", ["qc counts.tsv --samples samples.csv -o", f"{DE} -o a.csv --report"]
)
def test_a_report_names_no_folder(command, tmp_path):
    with Path("samples.csv").open("a") as table:
        table.write("absent,control\n")
    for name in ("counts.tsv", "samples.csv"):
        command = command.replace(name, shlex.quote(str(tmp_path / name)))
    run(f"{command} page.html --scratch {shlex.quote(str(tmp_path))}")
    assert "counts.tsv" in page("page.html")
    assert tmp_path.name not in page("page.html")


def test_an_f_test_is_reported_with_its_warnings(counts):
    counts.samples.assign(group=list("aabbcc")).to_csv("samples.csv")
    said = run(f"{DE.split(' --contrast')[0]} --term group -o de.csv --report de.html")
    assert "only 3 residual degrees" in said
    assert "only 3 residual degrees" in page("de.html")
    assert "Volcano" not in page("de.html")


@pytest.mark.parametrize("command", ["qc counts.tsv -o", f"{DE} -o de.csv --report"])
def test_a_report_never_replaces_an_input(command):
    before = Path("counts.tsv").read_bytes()
    Path("link.html").hardlink_to("counts.tsv")
    assert "must end in .html" in run(f"{command} counts.tsv", 1)
    assert "would replace the input" in run(f"{command} link.html", 1)
    assert "there is no folder" in run(f"{command} absent/page.html", 1)
    assert Path("counts.tsv").read_bytes() == before
    assert not Path("de.csv").exists()
