from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import fastexpr as fx
from fastexpr import normalize
from fastexpr.cli import main
from tests.support import assert_agrees


@pytest.fixture(autouse=True)
def counts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = fx.simulate.counts(200, 8, seed=0)
    samples = data.samples.assign(library=list("abcdabcd"))
    genes = pd.DataFrame({"bases": np.arange(200) + 500}, data.genes.index)
    data = fx.Dataset(data, samples, genes)
    data.write("counts.tsv")
    samples.to_csv("samples.csv", index_label="sample")
    genes.to_csv("genes.csv", index_label="gene")
    return data


def run(arguments, status=0):
    result = CliRunner().invoke(main, ["normalize", *arguments.split()], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stderr


@pytest.mark.parametrize("output", ["out.tsv", "out.zarr"])
@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("", normalize.log_cpm),
        ("--method vst", fx.de.vst),
        ("--method cpm --scaling upper-quartile", lambda x: normalize.cpm(x, "upper_quartile")),
        (
            "--method tpm --genes genes.csv --lengths bases --method log2 --offset 1",
            lambda x: normalize.log2(normalize.tpm(x, "bases"), 1),
        ),
        (
            "--samples samples.csv --filter --design ~group --top 20",
            lambda x: normalize.filter_by_variance(
                normalize.log_cpm(normalize.filter_by_expression(x, "~ group")), 20
            ),
        ),
        (
            "--samples samples.csv --collapse library --method none",
            lambda x: normalize.collapse_replicates(x, "library"),
        ),
    ],
)
def test_the_command_gives_what_python_does(counts, arguments, expected, output):
    run(f"counts.tsv -o {output} {arguments}")
    pd.testing.assert_frame_equal(
        fx.read(output).to_frame(),
        expected(counts).to_frame(),
        check_names=False,
        check_dtype=False,
    )


def test_counts_are_normalised_for_steps_that_need_it(counts):
    logged = normalize.log_cpm(counts, "tmm")
    assert "log2 CPM" in run("counts.tsv -o ranks.tsv --method rank-normal")
    assert_agrees(fx.read("ranks.tsv").to_numpy(), normalize.rank_normal(logged).to_numpy(), 1e-12)
    assert "log2 CPM" in run("counts.tsv -o top.tsv --method none --top 5")
    kept = normalize.filter_by_variance(logged, 5).genes.index
    assert_agrees(fx.read("top.tsv").to_numpy(), counts.select(genes=kept).to_numpy(), 0)


def test_a_saved_target_and_factors(counts):
    run(
        "counts.tsv -o a.tsv --method quantile --save-target t.csv "
        "--scaling tmm --save-factors f.csv"
    )
    counts.select(samples=slice(2)).write("later.tsv")
    run("later.tsv -o b.zarr --method quantile --target t.csv")
    assert_agrees(fx.read("b.zarr").to_numpy(), fx.read("a.tsv").to_numpy()[:, :2], 1e-12)
    assert_agrees(pd.read_csv("f.csv", index_col=0), normalize.scaling_factors(counts), 1e-12)


@pytest.mark.parametrize("output", ["out.tsv", "out.zarr"])
def test_nothing_is_replaced_unasked(output):
    run(f"counts.tsv -o {output}")
    assert "--overwrite" in run(f"counts.tsv -o {output} --method cpm", 1)
    run(f"counts.tsv -o {output} --method cpm --overwrite")
    assert_agrees(fx.read(output).to_numpy().sum(axis=0), np.full(8, 1e6), 1e-12)
    run(f"{output} -o {output} --method quantile --overwrite", 1)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("--method quantile --offset 1", 2, "--offset does not apply to quantile"),
        ("--save-target t.csv", 2, "needs one --method quantile"),
        ("--save-factors f.csv", 2, "needs --scaling"),
        ("--scaling tmm --save-factors ./out.tsv", 2, "a file of its own"),
        ("--design ~group", 2, "only applies to --filter"),
        ("--method tpm", 1, "--lengths"),
        ("--method quantile --target samples.csv", 1, "is not a target"),
        ("--method log-cpm --method cpm", 1, "needs raw counts"),
    ],
)
def test_mistakes_get_one_message_and_no_output(arguments, status, message):
    assert message in run(f"counts.tsv -o out.tsv {arguments}", status)
    assert not Path("out.tsv").exists()
