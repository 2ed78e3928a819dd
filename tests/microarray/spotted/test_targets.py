import numpy as np
import pandas as pd
import pytest

import fastexpr as fx
from fastexpr.microarray import normalize_within, read_arrays, two_color_design
from tests.io.spotted.writers import simulate, write_gpr


def targets(*pairs):
    return pd.DataFrame([[*pair.split(">"), None][:2] for pair in pairs], columns=["Cy3", "Cy5"])


def test_a_loop_recovers_the_differences_and_the_dye_bias():
    table = targets(*["a>b", "b>c", "c>a", "a>a"] * 2)
    level = {"a": 1.0, "b": 3.0, "c": -0.5}
    ratios = 0.7 + table["Cy5"].map(level) - table["Cy3"].map(level)
    design = two_color_design(table, "a", dye_effect=True)
    assert design.columns.tolist() == ["dye", "b", "c"]
    np.testing.assert_allclose(np.linalg.lstsq(design, ratios)[0], [0.7, 2, -1.5])


def test_columns_are_found_or_named():
    table = pd.DataFrame({"FileNameCy3": ["x"], "Sample (cy3)": ["a"], "sample CY5": ["b"]})
    assert two_color_design(table, "a")["b"].tolist() == [1]
    assert two_color_design(table, "a", red="Sample (cy3)", green="sample CY5")["b"].tolist() == [
        -1
    ]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (targets("wt>ko", "wt>ko", "wt>mut"), "no dye swap"),
        (targets("wt>ko", "ko>wt", "x>y"), "links 'x', 'y'"),
        (targets("wt>ko", "KO>wt"), "only in case"),
        (targets("wt>ko", "ko.>wt"), "or a stop"),
        (targets("wt1>ko", "ko>wt1"), "Did you mean 'wt1'"),
        (targets("wt>ko", "ko"), "no sample in 'Cy5'"),
        (targets("wt>wt"), "nothing to compare"),
        (pd.DataFrame({"group": ["a"]}), "red="),
    ],
)
def test_refusals(table, message):
    with pytest.raises(fx.InputError, match=message):
        two_color_design(table, "wt", dye_effect=True)


def test_dye_swaps_keep_their_sign_when_the_targets_are_in_another_order(tmp_path):
    for seed, name in enumerate("abcd"):
        spots = simulate(seed)
        spots.loc[0, ["F635 Mean", "F532 Mean"]] = [8000, 1000][:: 1 if name in "ac" else -1]
        write_gpr(tmp_path / f"{name}.gpr", spots.assign(**{"B635 Median": 0, "B532 Median": 0}))
    table = targets(*["ko>wt", "wt>ko"] * 2).assign(FileName=[f"{n}.gpr" for n in "badc"])
    table.to_csv(path := tmp_path / "targets.txt", sep="\t", index=False)
    ratios = normalize_within(read_arrays(tmp_path / "*.gpr"), "none")
    for source in (table, table[::-1], table.set_index("FileName"), path):
        fit = fx.de.limma(ratios.m, two_color_design(source, "wt"))
        assert fit.test("ko").loc["B1R1C1", "log2fc"] == pytest.approx(3)
