from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import sparse

import fastexpr as fx
from fastexpr.cli import main
from tests.deconvolution import cases
from tests.support import assert_agrees

MIXTURES, SIGNATURE = cases.mixtures(n_types=3)


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    MIXTURES.to_csv("bulk.csv")
    SIGNATURE.to_csv("types.csv")


def run(arguments, status=0):
    words = ["deconvolve", "-o", "out.csv", "--overwrite", *arguments.split()]
    result = CliRunner().invoke(main, words, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stderr if status else pd.read_csv("out.csv", index_col="sample")


def test_the_default_is_svr():
    fractions = run("bulk.csv --signature types.csv --permutations 9 --per-sample fit.csv")
    assert_agrees(fractions, fx.deconvolution.svr(MIXTURES, SIGNATURE).fractions, 1e-7)
    assert pd.read_csv("fit.csv")["p_value"].min() == 0.1


@pytest.mark.parametrize("header", ["", "cell type;value\n"])
def test_content_and_classes_in_either_order_with_or_without_a_header(header):
    Path("rna.csv").write_text(header + "type0;1,5\ntype1;2\ntype2;0,25\n")
    Path("classes.csv").write_text(header + "T;type0\nT;type2\n")
    files = "--mrna-content rna.csv --classes classes.csv"
    fractions = run(f"bulk.csv --signature types.csv --method qp --other {files}")
    content = {"type0": 1.5, "type1": 2, "type2": 0.25}
    expected = fx.deconvolution.qp(MIXTURES, SIGNATURE, other=True, mrna_content=content)
    assert list(fractions) == ["T", "type1", "other"]
    assert_agrees(fractions, expected.collapse({"type0": "T", "type2": "T"}), 1e-10)


def test_log_values_are_refused_until_unlogged():
    np.log2(MIXTURES).to_csv("log.csv")
    np.log2(SIGNATURE).to_csv("log_types.csv")
    assert "Pass --unlog" in run("log.csv --signature types.csv", 1)
    assert "--signature-scale 'linear'" in run("bulk.csv --signature log_types.csv", 1)
    expected = run("bulk.csv --signature types.csv")
    assert_agrees(run("log.csv --signature types.csv --unlog"), expected, 1e-6)


def test_a_signature_from_single_cells_uses_the_genes_of_the_mixtures():
    labels = np.tile(SIGNATURE.columns, 30)
    counts = np.random.default_rng(0).poisson(SIGNATURE[labels].T / 100)
    obs = pd.DataFrame({"type": labels}).rename(index="cell{}".format)
    cells = anndata.AnnData(sparse.csr_matrix(counts), obs, SIGNATURE[[]])
    cells.write_h5ad("cells.h5ad")
    MIXTURES[20:].to_csv("bulk.csv")
    fractions = run("bulk.csv --reference cells.h5ad --labels type --save-signature made.csv")
    made = fx.deconvolution.signature(cells, "type", genes=MIXTURES.index[20:])
    assert_agrees(fractions, fx.deconvolution.svr(MIXTURES, made).fractions, 1e-7)
    assert_agrees(run("bulk.csv --signature made.csv"), fractions, 1e-7)


def test_qp_needs_like_units_and_scales_counts_to_its_own_signature():
    counts = (30 * MIXTURES).round()
    counts.to_csv("bulk.csv")
    assert "pass --no-check-units" in run("bulk.csv --signature types.csv --method qp", 1)
    assert run("bulk.csv --signature types.csv --method qp --no-check-units").notna().all(axis=None)
    pure = SIGNATURE.round().join(SIGNATURE.round(), rsuffix="b")
    pure.to_csv("pure.csv")
    pd.Series([*SIGNATURE] * 2, pure.columns, name="type").rename_axis("id").to_csv("labels.csv")
    files = "--reference pure.csv --reference-samples labels.csv --save-signature made.csv"
    fractions = run(f"bulk.csv {files} --labels type --method qp")
    expected = fx.deconvolution.qp(counts * 1e6 / counts.sum(), fx.read("made.csv"))
    assert_agrees(fractions, expected.fractions, 1e-6)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("", 2, "either --signature"),
        ("--reference types.csv", 2, "with --labels"),
        ("--signature types.csv --other", 2, "--other does not apply to svr"),
        ("--signature types.csv --save-signature types.csv", 1, "types.csv"),
        ("--reference types.csv --labels type", 1, "pass --reference-samples"),
        ("--signature types.csv --classes types.csv", 1, "two columns"),
    ],
)
def test_mistakes_are_named(arguments, status, message):
    assert message in run(f"bulk.csv {arguments}", status)
    assert not Path("out.csv").exists()
