from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import fastexpr as fx
from tests.deconvolution import cases
from tests.support import assert_agrees

interactions = fx.deconvolution.interactions


@pytest.fixture
def cohort():
    return cases.cohort(gaps=0.02)


def assert_same(table, expected):
    pd.testing.assert_frame_equal(table, expected, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("missing", ["drop", "mean"])
def test_agrees_with_lm(missing):
    expected = pd.read_csv(Path(__file__).parent / f"reference/lm_{missing}.csv", index_col=0)
    table = interactions(*cases.awkward_cohort(), missing=missing)
    assert_agrees(table[expected.columns], expected, 1e-8)
    np.testing.assert_allclose(table["p_value"], expected["p_value"], rtol=1e-8)
    assert (table["status"] == "ok").tolist() == expected["effect"].notna().tolist()


def test_untested_pairs_say_why():
    table = interactions(*cases.awkward_cohort()).set_index(["gene", "variant"])
    assert table.loc["gene0", "status"][["rs6", "rs8", "rs9", "rs10", "rs14"]].tolist() == [
        "too few samples",
        "monomorphic variant",
        "interaction not estimable",
        "ok",
        "too few samples",
    ]


@pytest.mark.parametrize(("n_covariates", "gaps"), [(0, 0), (0, 0.1), (12, 0.05), (12, 0.3)])
def test_agrees_with_statsmodels(n_covariates, gaps):
    data, dosages, pairs, f, covariates = cases.cohort(90, 5, 30, 25, n_covariates, gaps)
    table = interactions(data, dosages, pairs, f, covariates if n_covariates else None)
    for row in table.itertuples():
        g = dosages.loc[row.variant]
        design = covariates.assign(one=1, f=f, g=g, gf=g * f)
        fit = sm.OLS(data.loc[row.gene], design, missing="drop").fit()
        ours = [row.effect, row.se, row.p_value, row.genotype_se, row.samples, row.mean_dosage]
        theirs = [fit.params["gf"], fit.bse["gf"], fit.pvalues["gf"], fit.bse["g"], fit.nobs]
        assert_agrees(ours, [*theirs, g.mean()], 1e-9)
    assert_agrees(table["p_adj"], stats.false_discovery_control(table["p_value"]), 1e-12)


def test_everything_is_matched_by_name(cohort):
    data, dosages, pairs, fraction, covariates = cohort
    table = interactions(
        data.sample(frac=1, random_state=0).sample(frac=1, axis=1, random_state=1),
        dosages.assign(stranger=1.0).sample(frac=1, random_state=2).iloc[:, ::-1],
        pairs.iloc[::-1, ::-1].set_axis(["variant_id", "phenotype_id"], axis=1).assign(distance=1),
        fraction.sample(frac=1, random_state=3),
        covariates.sample(frac=1, random_state=4).reset_index(names="sample"),
    )
    assert_same(table[::-1], interactions(*cohort))


def test_the_sample_table_can_hold_the_fraction_and_covariates(cohort):
    data = fx.Dataset(cohort.data, cohort.covariates.assign(T=cohort.fraction))
    pairs = list(cohort.pairs.itertuples(index=False, name=None))
    for formula in ["~ x0 + x1 + x2 + x3", "~ 0 + x0 + x1 + x2 + x3"]:
        assert_same(interactions(data, cohort.dosages, pairs, "T", formula), interactions(*cohort))


def test_values_without_names_follow_the_order_of_the_data(cohort):
    unnamed = cohort._replace(
        dosages=cohort.dosages.iloc[:, ::-1],
        fraction=cohort.fraction.to_numpy(),
        covariates=cohort.covariates.assign(intercept=1.0).to_numpy(),
    )
    assert_same(interactions(*unnamed), interactions(*cohort))


def test_samples_without_genotypes_or_a_fraction_are_left_out(cohort):
    expected = interactions(*cohort._replace(data=cohort.data.drop(columns=["s3", "s9"])))
    cohort.fraction["s9"] = np.nan
    with pytest.warns(fx.FastexprWarning) as caught:
        table = interactions(*cohort._replace(dosages=cohort.dosages.drop(columns="s3")))
    assert [str(warning.message)[-23:] for warning in caught] == [
        "genotypes: sample 's3'.",
        " fraction: sample 's9'.",
    ]
    assert_same(table, expected)


def test_unknown_ids_and_constant_genes_get_a_status(cohort):
    cohort.data.loc["gene0"] = 7.3
    pairs = [("nope", "rs1"), ("gene1", "rs-1"), ("gene0", "rs1"), ("gene1", "rs1")]
    with pytest.warns(fx.FastexprWarning, match="'nope'|'rs-1'"):
        table = interactions(*cohort._replace(pairs=pairs))
    absent = ["gene not in the data", "variant not in the dosages"]
    assert table["status"].tolist() == [*absent, "no residual variance", "ok"]
    assert table["p_adj"].isna().tolist() == [True, True, True, False]


def test_stores_in_small_strips_give_the_same_and_unused_tiles_stay_unread(tmp_path):
    cohort = cases.cohort(200, 150, 2000, 1000, gaps=0.01)
    cohort = cohort._replace(pairs=cohort.pairs.assign(gene=cohort.pairs["gene"][::-1].array)[:300])
    with fx.configure(threads=3, memory="1MiB"):
        fx.Dataset(cohort.data).write(tmp_path / "x.zarr")
        fx.Dataset(cohort.dosages.astype(np.float32).iloc[:, ::-1]).write(tmp_path / "g.zarr")
        data, dosages = fx.read(tmp_path / "x.zarr"), fx.read(tmp_path / "g.zarr")
        used = set(
            cohort.dosages.index.get_indexer(cohort.pairs["variant"]) // dosages.matrix.tile[0]
        )
        unused = [p for p in tmp_path.glob("g.zarr/X/c/*/*") if int(p.name) not in used]
        for path in unused:
            path.unlink()
        table = interactions(*cohort._replace(data=data, dosages=dosages))
    assert len(unused) > 10
    assert_same(table, interactions(*cohort))


@pytest.mark.parametrize(
    ("field", "change", "message"),
    [
        ("dosages", lambda x: x.fillna(-9), "value -9 of variant 'rs.*missing call as NaN"),
        ("dosages", lambda x: x.T, "none in common.*variants x samples"),
        ("dosages", lambda x: x.iloc[:, :7], "needs more than the 7 samples"),
        ("dosages", lambda x: pd.concat([x, x]), "repeats the variant"),
        ("data", lambda x: x.assign(s4=-np.inf), "-inf of gene 'gene.*' in sample 's4'"),
        ("data", lambda x: (2**x).round(), "raw counts"),
        ("data", lambda x: x.rename(index="{}.1".format), "would match if version"),
        ("pairs", lambda x: x[:0], "no pairs"),
        ("pairs", lambda x: x.set_axis(["a", "b"], axis=1).assign(c=1), "columns 'gene' and"),
        ("fraction", lambda x: pd.DataFrame({"T": x, "B": 1 - x}), "one number per sample"),
        ("fraction", lambda x: x * 0 + 0.3, "confounded.*fraction"),
        ("fraction", lambda x: x.drop("s7"), "Cannot match fraction.*'s7'"),
        ("fraction", lambda x: x.to_numpy()[1:], "79 unnamed rows"),
        ("covariates", lambda x: x.T, "samples in its columns"),
        ("covariates", lambda x: x.assign(twice=2 * x["x1"]), "confounded.*'x1', 'twice'"),
        ("covariates", lambda x: x.assign(x2=x["x2"].drop("s5")), "'x2' is missing.*'s5'"),
        ("covariates", lambda x: x.assign(batch=np.arange(80) % 4), "batch"),
    ],
)
@pytest.mark.filterwarnings("ignore::fastexpr.FastexprWarning")
def test_bad_input_is_refused(cohort, field, change, message):
    with pytest.raises(fx.InputError, match=message):
        interactions(*cohort._replace(**{field: change(getattr(cohort, field))}))
