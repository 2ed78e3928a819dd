import re

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import fastexpr as fx
from fastexpr.cli import main
from tests.support import assert_agrees

TREATED = ("group", "treated", "control")
CONTRAST = "--design ~group+x1 --contrast group treated control"


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = fx.simulate.counts(300, 12, covariates=1)
    data.to_frame().to_csv("counts.tsv", sep="\t")
    data.samples[::-1].to_csv("samples.csv")
    return data


def de(arguments, matrix="counts.tsv"):
    return CliRunner().invoke(
        main, f"de {matrix} --samples samples.csv -o out.tsv --overwrite {arguments}"
    )


def written():
    return pd.read_csv("out.tsv", sep="\t", index_col=0)


@pytest.mark.parametrize("method", ["voom", "deseq2"])
def test_the_table_is_that_of_the_library(data, method):
    result = de(f"{CONTRAST} --method {method}")
    expected = getattr(fx.de, method)(data, "~ group + x1").test(TREATED)
    assert "group: treated vs control" in result.stderr
    assert "x1: number" in result.stderr
    assert written().index.equals(expected.index)
    assert_agrees(written()["p_adj"], expected["p_adj"], 1e-9)


def test_a_warning_is_shown_once(data):
    data.to_frame().iloc[:, :6].to_csv("few.tsv", sep="\t")
    assert de(CONTRAST, "few.tsv").stderr.count("only 3 residual degrees") == 1


def test_terms_and_interactions(data):
    fit = fx.de.voom(data, "~ group * x1")
    assert "--at group=..." in de("--design ~group*x1 --term x1").stderr
    de("--design ~group*x1 --term x1 --at group=treated")
    assert_agrees(written()["stat"], fit.test("x1", at={"group": "treated"})["stat"], 1e-9)


def test_weights_thresholds_intervals_and_shrinkage(data):
    de(f"{CONTRAST} --sample-weights --threshold 0.3 --intervals --shrink")
    table = fx.de.voom(data, "~ group + x1", sample_weights=True).test(TREATED)
    expected = fx.de.shrink(fx.de.confidence_intervals(fx.de.treat(table, 0.3)))
    columns = ["p_value", "ci_low", "log2fc_shrunk"]
    assert_agrees(written()[columns], expected[columns], 1e-9)


def test_limma_gets_log_values(data):
    assert "log2 CPM" in de(f"{CONTRAST} --method limma").stderr
    logged = fx.normalize.log_cpm(fx.normalize.filter_by_expression(data, "~ group + x1"), "tmm")
    expected = fx.de.limma(logged, "~ group + x1", trend=True).test(TREATED)
    assert_agrees(written()["stat"], expected["stat"].reindex(data.genes.index), 1e-9)
    assert set(written()["status"]) == {"ok", "low_expression"}
    np.log2(data.to_frame() + 0.5).to_csv("logs.csv")
    assert de(CONTRAST, "logs.csv").stderr.startswith("limma")
    assert "--scale 'counts'" in de(f"{CONTRAST} --method voom", "logs.csv").stderr


@pytest.mark.parametrize(
    ("arguments", "matrix", "message"),
    [
        ("--design ~group", "counts.tsv", "either --contrast"),
        ("--design ~group --contrast group Treated control", "counts.tsv", "mean 'treated'"),
        ("--design ~grp --term grp", "counts.tsv", "no column 'grp'"),
        (f"{CONTRAST} --method deseq2 --robust", "counts.tsv", "does not apply"),
        (f"{CONTRAST} -o counts.tsv", "counts.tsv", "counts.tsv"),
        (CONTRAST, "absent.tsv", "absent.tsv"),
    ],
)
def test_bad_input_gives_one_message(data, tmp_path, arguments, matrix, message):
    result = de(arguments, matrix)
    assert isinstance(result.exception, SystemExit)
    assert message in result.stderr
    assert not (tmp_path / "out.tsv").exists()


def test_demo_recovers_the_planted_genes():
    output = CliRunner().invoke(main, "demo --genes 3000").stdout
    recall, false_share = map(float, re.findall(r"\(([\d.]+)%\)", output))
    assert recall > 70
    assert false_share < 10
