import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.formula.api import ols

import fastexpr as fx


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    batch = rng.integers(1, 5, 60)
    columns = {
        "batch": batch,
        "status": np.where(batch + rng.normal(0, 0.5, 60) > 2.5, "ill", "well"),
        "age": np.where(np.arange(60) < 5, np.nan, rng.uniform(20, 80, 60)),
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.permutation(60), "D"),
        "name": [f"n{i}" for i in range(60)],
        "species": "mouse",
    }
    return pd.DataFrame(columns, [f"s{i}" for i in range(60)])


def test_associations_are_those_of_a_linear_model(table):
    score = (table["batch"] == 2) + table["age"].fillna(50) / 40
    ours = fx.qc.associations(score.to_frame("PC1"), table[::-1]).set_index("column")
    assert ours.index.tolist() == ["batch", "status", "age", "day"]
    for column, term in {"batch": "C(batch)", "age": "age"}.items():
        fit = ols(f"score ~ {term}", table.assign(score=score)).fit()
        assert ours.loc[column, "explained"] == pytest.approx(fit.rsquared_adj)
        assert ours.loc[column, "p_value"] == pytest.approx(fit.f_pvalue, rel=1e-9, abs=0)


def test_blank_labels_and_levels_without_a_score_do_not_count():
    scores = pd.DataFrame({"PC1": [9, np.nan, np.nan, 1, 2, 4, 3, 6, 7]})
    ours = fx.qc.associations(scores, {"day": list(" aabbbccc")})
    assert ours["p_value"][0] == pytest.approx(stats.f_oneway([1, 2, 4], [3, 6, 7]).pvalue)


def test_two_factors_are_compared_by_chi_squared(table):
    found = fx.qc.confounding(table)
    assert found.query("confounded")[["first", "second"]].values.tolist() == [["batch", "status"]]
    test = stats.chi2_contingency(pd.crosstab(table["batch"], table["status"]))
    # Bergsma (2013), for a 4 x 2 table.
    assert found["strength"][0] == pytest.approx(np.sqrt((test.statistic / 60 - 3 / 59) * 59 / 58))
    assert not found["nested"].any()


@pytest.mark.parametrize("cells", [[[1, 0], [0, 39]], [[9, 1], [3, 7]], [[5, 5], [5, 5]]])
def test_two_by_two_tables_are_exact(cells):
    a, b = np.divmod(np.repeat(np.arange(4), np.ravel(cells)), 2)
    ours = fx.qc.confounding({"a": a, "b": b})["p_value"][0]
    assert ours == pytest.approx(stats.fisher_exact(cells).pvalue)


@pytest.mark.parametrize("margins", [([54, 3, 2, 1], [55, 3, 2]), ([20, 20, 20], [30, 30])])
def test_p_values_of_factors_are_those_of_shuffling(margins):
    tables = stats.random_table(*margins).rvs(50_000, random_state=0)
    expected = np.outer(*margins) / 60
    statistics = ((tables - expected) ** 2 / expected).sum(axis=(1, 2))
    chosen = np.argsort(statistics)[-500]
    cells = np.repeat(np.arange(expected.size), tables[chosen].ravel().astype(int))
    a, b = np.divmod(cells, expected.shape[1])
    ours = fx.qc.confounding({"a": a.astype(str), "b": b.astype(str)})["p_value"][0]
    assert 0.5 < ours / (statistics >= statistics[chosen] - 1e-9).mean() < 2


def test_a_batch_that_equals_the_group_is_confounded_however_few_the_samples():
    found = fx.qc.confounding({"group": list("aabb"), "run": [7, 7, 9, 9], "sex": list("fmfm")})
    assert found["confounded"].tolist() == found["nested"].tolist() == [True, False, False]


def test_tables_with_nothing_to_compare():
    assert fx.qc.confounding({"group": list("aabb")}).empty
    assert fx.qc.associations(np.eye(3), {"name": list("abc")}).empty


@pytest.mark.parametrize("group_effect", [0.2, 2])
def test_a_flag_that_a_batch_may_have_caused_says_so(group_effect):
    rng = np.random.default_rng(0)
    group, batch = np.repeat([0, 1], 8), np.repeat([0, 1, 0, 1], [7, 1, 4 * (group_effect > 1), 8])
    group = np.r_[group, np.ones(len(batch) - 16, int)]
    values = rng.normal(8, 2, (500, 1)) + rng.normal(0, 0.2, (500, len(group)))
    values += rng.normal(size=(500, 1)) * batch + rng.normal(0, group_effect, (500, 1)) * group
    result = fx.qc.check(fx.Dataset(values, {"group": group, "batch": batch}), "group")
    assert result.flagged.index[0] == "7"
    assert any(text.startswith("'7' has '1' for 'batch', unlike most") for text in result.findings)


def test_a_flag_that_a_number_may_have_caused_says_so():
    rng = np.random.default_rng(0)
    quality = np.r_[3.5, rng.uniform(7, 9, 11)]
    values = rng.normal(8, 0.2, (300, 12)) + rng.normal(0, 0.3, (300, 1)) * quality
    findings = fx.qc.check(fx.Dataset(values, {"rin": quality}, scale="log2")).findings
    assert findings[2].startswith("'0' has 3.5 for 'rin', unlike most of its peers.")


def test_the_findings_name_a_batch_effect():
    rng = np.random.default_rng(0)
    samples = {"batch": np.repeat([1, 2, 3], 8), "group": list("ab" * 12)}
    values = rng.normal(8, 0.2, (300, 24)) + rng.normal(size=(300, 3))[:, samples["batch"] - 1]
    findings = fx.qc.check(fx.Dataset(values, samples)).findings
    assert findings[1].endswith("is explained by 'batch' (100%).")
