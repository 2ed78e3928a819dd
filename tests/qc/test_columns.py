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


def test_two_factors_are_compared_by_chi_squared(table):
    found = fx.qc.confounding(table)
    assert found.query("confounded")[["first", "second"]].values.tolist() == [["batch", "status"]]
    test = stats.chi2_contingency(pd.crosstab(table["batch"], table["status"]))
    assert found["p_value"][0] == pytest.approx(test.pvalue, rel=1e-9, abs=0)
    # Bergsma (2013), for a 4 x 2 table.
    assert found["strength"][0] == pytest.approx(np.sqrt((test.statistic / 60 - 3 / 59) * 59 / 58))
    assert not found["nested"].any()


def test_a_batch_that_equals_the_group_is_confounded_however_few_the_samples():
    found = fx.qc.confounding({"group": list("aabb"), "run": [7, 7, 9, 9], "sex": list("fmfm")})
    assert found["confounded"].tolist() == found["nested"].tolist() == [True, False, False]


def test_tables_with_nothing_to_compare():
    assert fx.qc.confounding({"group": list("aabb")}).empty
    assert fx.qc.associations(np.eye(3), {"name": list("abc")}).empty


def test_the_findings_name_a_batch_effect():
    rng = np.random.default_rng(0)
    samples = {"batch": np.repeat([1, 2, 3], 8), "group": list("ab" * 12)}
    values = rng.normal(8, 0.2, (300, 24)) + rng.normal(size=(300, 3))[:, samples["batch"] - 1]
    findings = fx.qc.check(fx.Dataset(values, samples)).findings
    assert findings[1].endswith("is explained by 'batch' (100%).")
