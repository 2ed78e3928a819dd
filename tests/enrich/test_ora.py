from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fastexpr as fx
from tests.support import assert_agrees

FISHER = pd.read_csv(Path(__file__).parent / "reference" / "fisher.csv")
GENES = [f"g{i}" for i in range(100)]
SETS = {"first": GENES[:10], "second": GENES[8:30], "last": GENES[-20:]}


def results():
    """g0-g9 are up and g10-g19 down. g90-g99 are untested, and g89 has no adjusted p-value."""
    stat = np.r_[np.full(10, 5.0), np.full(10, -5.0), np.linspace(-1, 1, 70), np.full(10, np.nan)]
    p = 2 * stats.norm.sf(np.abs(stat))
    table = pd.DataFrame({"log2fc": stat / 4, "stat": stat, "p_value": p, "p_adj": p}, GENES)
    table.loc["g89", "p_adj"], table.loc["g0", "log2fc"] = np.nan, 0.5
    return table


@pytest.mark.parametrize("side", ["greater", "less", "two-sided"])
@pytest.mark.parametrize("row", FISHER.index)
def test_equals_fisher_test(row, side):
    a, b, c, d = FISHER.loc[row, list("abcd")].astype(int)
    members = [*range(a), *range(a + b, a + b + c)]
    table = fx.enrich.ora(range(a + b), {"set": members}, range(a + b + c + d), alternative=side)
    assert table["p_value"].iloc[0] == pytest.approx(FISHER.loc[row, side], rel=1e-10, abs=0)
    # R stops its search early, SciPy does not.
    odds = stats.contingency.odds_ratio([[a, b], [c, d]]).statistic
    assert table["odds_ratio"].iloc[0] == pytest.approx(odds, rel=1e-8)
    assert odds == pytest.approx(FISHER.loc[row, "odds"], rel=0.03)


def test_random_sets_equal_scipy_and_no_p_value_is_zero():
    rng = np.random.default_rng(0)
    sets = {
        f"s{i}": rng.choice(5000, size, replace=False) for i, size in enumerate(range(1, 900, 9))
    }
    table = fx.enrich.ora(range(700), sets | {"all": range(700)}, range(5000))
    assert table.index[0] == "all"
    assert 0 < table["p_value"].iloc[0] < 1e-300
    table = table.iloc[1:]
    assert table["overlap"].tolist() == [(sets[name] < 700).sum() for name in table.index]
    expected = stats.hypergeom.sf(table["overlap"] - 1, 5000, 700, table["size"])
    assert_agrees(table["p_value"], expected, 1e-11)


@pytest.mark.parametrize(
    ("options", "selected"),
    [
        ({}, GENES[:20]),
        ({"direction": "up"}, GENES[:10]),
        ({"direction": "down"}, GENES[10:20]),
        ({"log2fc": 1}, GENES[1:20]),
    ],
)
def test_a_table_selects_among_its_tested_genes(options, selected):
    table = fx.enrich.ora(results(), SETS, **options).drop(columns="direction", errors="ignore")
    pd.testing.assert_frame_equal(table, fx.enrich.ora(selected, SETS, GENES[:89]))
    assert table.loc["last", "size"] == 9


def test_separate_directions_are_one_family():
    table = fx.enrich.ora(results(), SETS, direction="separate")
    assert list(zip(table.index, table["direction"], strict=True))[:2] == [
        ("first", "up"),
        ("second", "down"),
    ]
    assert_agrees(table["p_adj"], stats.false_discovery_control(table["p_value"]), 1e-12)


def test_order_does_not_matter():
    sets = {name: genes[::-1] * 2 for name, genes in reversed(SETS.items())}
    shuffled = fx.enrich.ora(results().sample(frac=1, random_state=0), sets)
    pd.testing.assert_frame_equal(shuffled, fx.enrich.ora(results(), SETS), check_exact=True)


def test_refusals_and_warnings():
    with pytest.raises(fx.InputError, match="universe="):
        fx.enrich.ora(GENES[:5], SETS)
    with pytest.raises(fx.InputError, match="whole table"):
        fx.enrich.ora(results().head(20), SETS)
    with pytest.raises(fx.InputError, match="no direction"):
        fx.enrich.ora(
            results().eval("stat = stat ** 2").assign(log2fc=np.nan), SETS, direction="up"
        )
    with pytest.raises(fx.InputError, match="must be a list of genes"):
        fx.enrich.ora(GENES[:5], {"set": "g1"}, GENES)
    with pytest.warns(fx.FastexprWarning, match="1 of the 3 genes are not in the universe: 'x'"):
        assert fx.enrich.ora(["g1", "g2", "x"], SETS, GENES).attrs["selected"] == 2
    with pytest.warns(fx.FastexprWarning, match="No gene is selected"):
        assert (fx.enrich.ora(results(), SETS, fdr=1e-30)["p_value"] == 1).all()
