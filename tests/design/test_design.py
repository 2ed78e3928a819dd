import numpy as np
import pandas as pd
import pytest

import fastexpr as fx
from fastexpr.design import make_contrast, make_design


@pytest.fixture
def samples():
    rng = np.random.default_rng(0)
    columns = {
        "drug": ["no", "yes"] * 12,
        "cell type": np.repeat(["B", "NK", "T"], 8),
        "age": rng.uniform(20, 70, 24),
        "batch": np.arange(24) // 2 % 4 + 1,
        "is.ill": np.arange(24) % 3 == 0,
    }
    return pd.DataFrame(columns, index=[f"s{i}" for i in range(24)])


def estimate(samples, formula, values, what, at=None):
    """The contrast's value when the design fits ``values`` exactly."""
    design = make_design(samples, formula)
    coefficients = np.linalg.lstsq(design.matrix, np.asarray(values, float))[0]
    return make_contrast(design, what, at).matrix @ coefficients


@pytest.mark.parametrize(
    "formula",
    [
        "~ drug * `cell type`",
        "~ 0 + drug:`cell type`",
        "~ `cell type` + `cell type`:drug",
        "~ C(drug, contr.sum) * C(`cell type`, contr.helmert) + age",
    ],
)
def test_a_comparison_does_not_depend_on_the_coding(samples, formula):
    effects = samples["cell type"].map({"B": 1, "NK": 2, "T": 6})
    values, drug = 5 + effects * (samples["drug"] == "yes"), ("drug", "yes", "no")
    assert estimate(samples, formula, values, drug, {"cell type": "NK"}) == pytest.approx(2)
    assert estimate(samples, formula, values, drug, "average") == pytest.approx(3)
    cells = ("cell type", "T", "B")
    assert estimate(samples, formula, values, cells, {"drug": "yes"}) == pytest.approx(5)
    with pytest.raises(fx.InputError, match="interacts with 'cell type'"):
        estimate(samples, formula, values, drug)


@pytest.mark.parametrize("age", ["age", "center(age)"])
def test_numbers_in_interactions(samples, age):
    values = samples["age"] * np.where(samples["drug"] == "yes", 3, 1)
    formula, drug = f"~ drug * {age}", ("drug", "yes", "no")
    assert estimate(samples, formula, values, "age", {"drug": "yes"}) == pytest.approx(3)
    assert estimate(samples, formula, values, "age", "average") == pytest.approx(2)
    assert estimate(samples, formula, values, "age:drug") == pytest.approx(2)
    assert estimate(samples, formula, values, drug, {"age": 50}) == pytest.approx(100)
    assert estimate(samples, formula, values, drug, "average") == pytest.approx(
        2 * samples["age"].mean()
    )
    with pytest.raises(fx.InputError, match="interacts with 'drug'"):
        estimate(samples, formula, values, "age")


def test_an_expression_of_whole_columns_is_not_evaluated_at_one_point(samples):
    design = make_design(samples, "~ drug * I(age - age.mean())")
    with pytest.raises(fx.InputError, match="whole columns"):
        make_contrast(design, ("drug", "yes", "no"), {"age": 30})


@pytest.mark.parametrize(
    ("formula", "term", "rows", "signed"),
    [
        ("~ age", "age", 1, True),
        ("~ np.log(age)", "age", 1, True),
        ("~ bs(age, df=3)", "age", 3, False),
        ("~ I(batch)", "batch", 1, True),
        ("~ C(batch)", "batch", 3, False),
        ("~ 0 + C(batch)", "C(batch)", 3, False),
        ("~ drug", "drug", 1, False),
        ("~ drug * `cell type`", "cell type:drug", 2, False),
    ],
)
def test_terms(samples, formula, term, rows, signed):
    contrast = make_contrast(make_design(samples, formula), term)
    assert (len(contrast.matrix), contrast.signed) == (rows, signed)


@pytest.mark.parametrize(
    ("formula", "term"),
    [
        ("~ 0 + C(age > 40)", "age"),
        ("~ 0 + I(drug)", "drug"),
        ("~ 0 + Q('cell type')", "cell type"),
        ("~ 0 + bs(age, df=4, include_intercept=True)", "age"),
    ],
)
def test_a_term_that_holds_the_intercept_has_no_effect_on_a_constant(samples, formula, term):
    assert estimate(samples, formula, np.full(24, 7), term) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("formula", "n_columns"),
    [("~ (drug + age)^2", 4), ("~ I((age - 1)**2) + {age**3}", 3), ("~ C(`is.ill`)", 2)],
)
def test_powers_and_quotes_that_mean_something(samples, formula, n_columns):
    assert len(make_design(samples, formula).columns) == n_columns


@pytest.mark.parametrize(
    ("formula", "at", "message"),
    [
        ("~ drug * np.log(age)", {"age": 0}, "no finite value"),
        ("~ drug * C(age > 40)", "average", "just one group"),
    ],
)
def test_places_where_a_column_cannot_be_held(samples, formula, at, message):
    with pytest.raises(fx.InputError, match=message):
        make_contrast(make_design(samples, formula), ("drug", "yes", "no"), at)


def test_a_flag_coded_as_a_number_narrows_the_compared_samples(samples):
    design = make_design(samples.assign(ill=samples["is.ill"].astype(int)), "~ drug * ill")
    contrast = make_contrast(design, ("drug", "yes", "no"), {"ill": 1})
    assert contrast.own_samples.tolist() == samples["is.ill"].tolist()


def test_weights_on_numbered_columns_go_by_their_numbers(samples):
    design = make_design(samples, np.eye(3)[[0, 1, 2] * 8])
    for weights in ({2: 1, 1: 0, 0: -1}, pd.Series([-1, 0, 1])[::-1], {0: -1, 2: 1}):
        assert make_contrast(design, weights).matrix.tolist() == [[-1, 0, 1]]


def test_levels_may_be_typed_as_text(samples):
    values = samples["batch"] + 10 * samples["is.ill"]
    formula = "~ C(batch) + is.ill"
    assert estimate(samples, formula, values, ("batch", "4", "2")) == pytest.approx(2)
    assert estimate(samples, formula, values, ("is.ill", "TRUE", "FALSE")) == pytest.approx(10)


@pytest.mark.parametrize("dtype", ["string", "category", pd.CategoricalDtype(["x", "yes", "no"])])
def test_kinds_of_text_column(samples, dtype):
    values = samples["drug"] == "yes"
    samples["drug"] = samples["drug"].astype(dtype)
    assert estimate(samples, "~ drug", values, ("drug", "yes", "no")) == pytest.approx(1)


@pytest.mark.parametrize(
    ("values", "refused"),
    [
        ([1, 2, 10] * 8, True),
        ([1.0, 2.0, 3.0] * 8, True),
        (list(range(1, 14)) * 2, True),
        (list(range(14)) * 2, True),
        (np.array([1, 2, 10] * 8, object), True),
        (np.array([31.5, 45, 52, 60, 64, 64], object), True),
        ([0, 1] * 12, False),
        ([0.5, 1, 2] * 8, False),
        ([31, 31, 45, 52, 60, 64], False),
        (list(range(30, 50)) * 2, False),
    ],
)
def test_integer_codes(values, refused):
    table = pd.DataFrame({"x": values})
    if refused:
        with pytest.raises(fx.InputError, match=r"C\(x\)"):
            make_design(table, "~ x")
    else:
        assert make_design(table, "~ x").readings == {"x": "number"}


@pytest.mark.parametrize(
    ("formula", "extra", "message"),
    [
        ("~ Drug", None, "no column 'Drug'. Did you mean 'drug'"),
        ("~ C(Batch)", None, "Did you mean 'batch'"),
        ("~ cell type", None, "backticks"),
        ("~ C(is.ill)", None, "backticks"),
        ("~ factor(batch)", None, r"Write C\(x\)"),
        ("~ drug + (1 | batch)", None, "block="),
        ("~ I(age^2)", None, r"write \*\*"),
        ("~ age + age^2", None, "squares nothing"),
        ("~ center(age) ** 2", None, "squares nothing"),
        ("~ np.log(agee)", None, "Did you mean 'age'"),
        ("~ Q('batch')", None, "labels or amounts"),
        ("~ C(`cell type`, levels=['B', 'T'])", None, "must list every level"),
        ("y ~ drug", None, "left side"),
        ("~ drug +* age", None, "Cannot read the formula"),
        ("~ np.log(drug)", None, "Cannot evaluate"),
        ("~ np.log(age - 30)", None, "missing or infinite for sample"),
        ("~ drug + x", ["one"] * 24, "'one' in every sample"),
        ("~ drug + x", [2.5] * 24, "'x' does not vary"),
        ("~ drug + age + x", [0.5, 7] * 12, "'drug', 'x' cannot be separated"),
        ("~ drug * x", ["p", "q"] * 2 + ["p"] * 20, "has no samples"),
        ("~ x", ["Control", "control ", "case"] * 8, "differ only in case"),
        ("~ x", ["31", "45", "52", "n/a"] * 6, "looks like numbers, except 'n/a'"),
        ("~ x", [f"{30 + i // 2 + i % 2}" for i in range(24)], "text but looks like numbers"),
        ("~ x", ["a", "b", ""] * 8, "no value for sample 's2'"),
        ("~ x", [f"id{i}" for i in range(24)], "no residual degrees"),
    ],
)
def test_refused_designs(samples, formula, extra, message):
    with pytest.raises(fx.InputError, match=message):
        make_design(samples.assign(x=extra), formula)


def test_codes_made_text_are_labels(samples):
    design = make_design(samples.assign(batch=samples["batch"].astype(str)), "~ batch")
    assert design.readings == {"batch": "factor with levels '1', '2', '3', '4'"}


def test_a_huge_design_is_refused_before_it_is_built():
    with pytest.raises(fx.InputError, match="limit is 2,000"):
        make_design(pd.DataFrame({"id": [f"s{i}" for i in range(50_000)]}), "~ id")


@pytest.mark.parametrize(
    ("what", "at", "message"),
    [
        (("drug", "Yes", "no"), None, "Did you mean 'yes'"),
        (("drug", "no", "no"), None, "two different levels"),
        (("drug", "yes"), None, "column, numerator, denominator"),
        (("batch", 1, 2), None, "not in the design"),
        (("drug", "yes", "no"), {"age": 3}, "takes no at="),
        ("agee", None, "Did you mean 'age'"),
        ([1, 0], None, "each of the 3 design columns"),
        ([0, 0, 0], None, "not all zero"),
        ({"sex": 1}, None, "no column 'sex'"),
    ],
)
def test_refused_contrasts(samples, what, at, message):
    with pytest.raises(fx.InputError, match=message):
        make_contrast(make_design(samples, "~ drug + age"), what, at)


def test_an_interaction_cannot_be_held_in_a_group_without_samples():
    samples = pd.DataFrame({"dex": list("abababab"), "age": [21.5, 23, 25, 27, 31, 33, 35, 37]})
    design = make_design(samples, "~ dex * C(age // 10)")
    with pytest.raises(fx.InputError, match="no samples in the group"):
        make_contrast(design, ("dex", "a", "b"), {"age": 55})


def test_a_factor_may_be_given_by_keyword(samples):
    matrix = make_design(samples, "~ C(data=drug, levels=['yes', 'no'])").matrix
    assert matrix[:, 1].tolist() == [1, 0] * 12
