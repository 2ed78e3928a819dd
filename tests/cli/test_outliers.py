import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import fastexpr as fx
from fastexpr.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::fastexpr.FastexprWarning")


@pytest.fixture(autouse=True)
def counts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = fx.simulate.counts(600, 40, seed=0)
    data.write("counts.zarr")
    return data


def run(arguments, status=0):
    result = CliRunner().invoke(main, ["outliers", *arguments.split()], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stderr


@pytest.mark.parametrize(
    ("arguments", "scan"),
    [
        ("", fx.outliers.mad),
        ("--threshold 0.2 --memory 1MiB", lambda x: fx.outliers.mad(x, 0.2)),
        ("--method boxplot --within group", lambda x: fx.outliers.boxplot(x, within="group")),
        ("--method gesd --max-outliers 3 --alpha 0.2", lambda x: fx.outliers.gesd(x, 3, 0.2)),
    ],
)
def test_counts_are_normalised_and_scanned(counts, arguments, scan):
    said = run(f"counts.zarr -o hits.csv --per-gene genes.csv --per-sample samples.csv {arguments}")
    expected = scan(fx.normalize.log_cpm(counts, "tmm"))
    assert "TMM-scaled log2 CPM" in said
    assert f"{len(expected.hits):,} outliers" in said
    pd.testing.assert_frame_equal(pd.read_csv("hits.csv"), expected.hits)
    assert pd.read_csv("genes.csv")["status"].tolist() == expected.genes["status"].tolist()
    assert pd.read_csv("samples.csv")["outliers"].tolist() == expected.samples["outliers"].tolist()


def test_linear_values_are_logged_and_unscorable_genes_reported(counts):
    values = fx.normalize.cpm(counts).to_frame()
    values.iloc[0] = 0
    values.to_csv("cpm.csv")
    said = run("cpm.csv -o hits.csv")
    assert "log2(value + 1)" in said
    assert "genes could not be scored" in said
    pd.testing.assert_frame_equal(
        pd.read_csv("hits.csv"), fx.outliers.mad(np.log2(values + 1)).hits
    )


def test_no_hits_give_a_table_with_only_its_header():
    run("counts.zarr -o hits.csv --threshold 1e9")
    hits = pd.read_csv("hits.csv")
    assert (len(hits), list(hits)) == (0, ["gene", "sample", "value", "score"])


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("--alpha 0.1", 2, "--alpha does not apply to mad"),
        ("--per-gene hits.csv", 2, "a file of its own"),
        ("--within grup", 1, "Did you mean 'group'"),
        ("--threshold -1", 1, "above 0"),
    ],
)
def test_mistakes_get_one_message(arguments, status, message):
    assert message in run(f"counts.zarr -o hits.csv {arguments}", status)


def test_estimated_counts_are_corrected_for_depth_unless_declared_linear(counts):
    values = counts.to_frame() * 1.1
    values.to_csv("estimated.csv")
    assert "--scale linear" in run("estimated.csv -o hits.csv")
    expected = fx.outliers.mad(fx.normalize.log_cpm(values, "tmm")).hits
    pd.testing.assert_frame_equal(pd.read_csv("hits.csv"), expected)
    assert "log2(value + 1)" in run("estimated.csv -o linear.csv --scale linear")


def test_values_without_a_logarithm_get_a_way_out_that_works(counts):
    (fx.normalize.cpm(counts).to_frame() - 20).to_csv("corrected.csv")
    assert "--scale unknown" in run("corrected.csv -o hits.csv", 1)
    run("corrected.csv -o hits.csv --scale unknown")
