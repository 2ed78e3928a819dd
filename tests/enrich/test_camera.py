from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastexpr as fx
from tests.support import assert_agrees, data_path, run_r, study

REFERENCE = Path(__file__).parent / "reference"
COMPARISON, FORMULA = ("group", "b", "a"), "~ group + age"
NUMBERS = {
    "correlated": range(1, 31),
    "raised": range(21, 51),
    "plain": range(101, 161),
    "one": [7],
    "two": [90, 180],
}
SETS = {name: [f"g{i}" for i in numbers] for name, numbers in NUMBERS.items()}
COUNTS, SAMPLES = (pd.read_csv(REFERENCE / f"{n}.csv", index_col=0) for n in ("counts", "samples"))
CASES = pd.read_csv(REFERENCE / "camera.csv").groupby(
    ["fit", "ranks", "estimate", "negative", "vector"]
)


@cache
def fitted(kind):
    if kind == "voom":
        return fx.de.voom(fx.Dataset(COUNTS, SAMPLES), FORMULA, filter=False)
    weights = np.linspace(0.5, 2, 12) if kind == "weighted" else None
    data = fx.Dataset(np.log2(COUNTS + 1), SAMPLES)
    return fx.de.limma(data, FORMULA, trend=kind == "trend", weights=weights)


@pytest.mark.parametrize("case", CASES.groups, ids=str)
def test_equals_limma(case):
    kind, ranks, estimate, negative, vector = case
    expected = CASES.get_group(case).set_index("set")
    table = fx.enrich.camera(
        fitted(kind),
        SETS,
        [0, 1, -0.5] if vector else COMPARISON,
        correlation="estimate" if estimate else 0.01,
        ranks=ranks,
        allow_negative=negative,
    ).loc[expected.index]
    assert_agrees(np.log(table["p_value"]), np.log(expected["p_value"].clip(upper=1)), 1e-8)
    assert_agrees(table["correlation"], expected["correlation"], 1e-8)
    assert table["direction"].tolist() == expected["direction"].tolist()


def test_a_table_gives_what_its_fit_does():
    fit = fitted("voom")
    pd.testing.assert_frame_equal(
        fx.enrich.camera(fit.test(COMPARISON), SETS), fx.enrich.camera(fit, SETS, COMPARISON)
    )


def test_store_order_filter_and_mapping_change_nothing(tmp_path):
    silent = pd.DataFrame(0, ["z1", "z2"], COUNTS.columns)
    counts = pd.concat([silent, COUNTS]).sample(frac=1, random_state=0)
    genes = pd.DataFrame({"symbol": counts.index}, "id" + counts.index)
    fx.Dataset(counts.set_axis(genes.index), SAMPLES, genes).write(tmp_path / "counts.zarr")
    fit = fx.de.voom(fx.read(tmp_path / "counts.zarr"), FORMULA)
    sets = {name: [*members, "z1"] for name, members in SETS.items()}
    table = fx.enrich.camera(fit, sets, COMPARISON, correlation="estimate", mapping="symbol")
    expected = fx.enrich.camera(fitted("voom"), SETS, COMPARISON, correlation="estimate")
    pd.testing.assert_frame_equal(table, expected, rtol=1e-8)


def test_refusals():
    fit = fitted("limma")
    with pytest.raises(fx.InputError, match="needs a test with a direction"):
        fx.enrich.camera(fit, SETS, np.eye(3)[1:])
    with pytest.raises(fx.InputError, match="what to test"):
        fx.enrich.camera(fit, SETS)
    with pytest.raises(fx.InputError, match="needs the fit"):
        fx.enrich.camera(fit.test(COMPARISON), SETS, correlation="estimate")


def test_mammary_study():
    data = study("mammary")
    fit = fx.de.voom(data, "~ CellType + Status")
    sets = fx.io.read_gmt(data_path("genesets/fgsea_th1/mouse.reactome.gmt.gz"))
    comparison = ("CellType", *sorted(set(data.samples["CellType"]), reverse=True))
    ours = {c: fx.enrich.camera(fit, sets, comparison, correlation=c) for c in (0.01, "estimate")}
    pairs = [(name, f"g{gene}") for name in ours[0.01].index for gene in sets[name]]
    code = """
        library(edgeR); design <- model.matrix(~ CellType + Status, samples)
        y <- DGEList(counts); y <- y[filterByExpr(y, design), , keep.lib.sizes = FALSE]
        v <- voom(calcNormFactors(y), design, adaptive.span = TRUE)
        index <- ids2indices(split(as.character(pairs$gene), pairs$set), rownames(v))
        emit("0.01", camera(v, index, design, 2))
        emit("estimate", camera(v, index, design, 2, inter.gene.cor = NA))"""
    theirs = run_r(
        code,
        counts=data.to_frame().add_prefix("g", axis=0),
        samples=data.samples,
        pairs=pd.DataFrame(pairs, columns=["set", "gene"]),
    )
    for correlation, table in ours.items():
        expected = theirs[str(correlation)].loc[table.index]
        assert_agrees(np.log(table["p_value"]), np.log(expected["PValue"]), 1e-8)
        assert_agrees(table["p_adj"], expected["FDR"], 1e-8)


@pytest.mark.filterwarnings("ignore:The dispersions")
def test_a_count_model_is_tested_on_its_z_scores():
    fit = fx.de.deseq2(fx.Dataset(COUNTS, SAMPLES), "~ group")
    expected = fx.enrich.camera(fit.test(COMPARISON)["stat"], SETS)
    assert_agrees(fx.enrich.camera(fit, SETS, COMPARISON)["stat"], expected["stat"], 1e-12)
