import numpy as np
import pandas as pd
import pytest

import fastexpr as fx
from tests.interop.deseq_runs import agreeing, analyse
from tests.support import assert_agrees, data_path

DEFAULT = pytest.importorskip("pydeseq2.default_inference").DefaultInference(n_cpus=1)
OURS = fx.interop.PyDESeq2Inference()
COMPARISON = ["group", "treated", "control"]

pytestmark = pytest.mark.filterwarnings("ignore:The dispersion trend curve")


@pytest.mark.parametrize("covariates", [0, 2])
def test_agrees_with_the_default_backend(covariates):
    data = fx.simulate.counts(60, 30, covariates=covariates)
    counts, samples = data.to_frame(), data.samples.drop(columns="depth")
    counts.iloc[0], counts.iloc[1, 3] = 0, 10**6
    job = counts, samples, "~" + "+".join(samples.columns), COMPARISON
    ours, theirs = analyse(*job, OURS), analyse(*job, DEFAULT)
    assert agreeing(ours.results_df, theirs.results_df).all()
    assert_agrees(ours.dds.layers["cooks"], theirs.dds.layers["cooks"], 0.02)
    ours.inference, ours.LFC, ours.dds = OURS, theirs.LFC, theirs.dds
    for alternative in ("greater", "less", "greaterAbs", "lessAbs"):
        for stats in (ours, theirs):
            stats.summary(lfc_null=0.3, alt_hypothesis=alternative)
        assert_agrees(ours.results_df, theirs.results_df, 1e-8)


@pytest.mark.filterwarnings("ignore:As the residual degrees")
@pytest.mark.parametrize("design", ["~group", "~pair + group"])
def test_a_small_study_leaves_the_lowest_dispersion_where_the_default_does(design):
    rng = np.random.default_rng(0)
    means = rng.uniform(20, 2000, (80, 1)) * rng.uniform(0.5, 2, 6)
    counts = pd.DataFrame(rng.poisson(means * rng.gamma(1000, 1e-3, means.shape)))
    counts = counts.rename(index=str, columns=str)
    table = {"group": COMPARISON[1:] * 3, "pair": list("aabbcc")}
    job = counts, pd.DataFrame(table, counts.columns), design, COMPARISON
    ours, theirs = (analyse(*job, each).dds.var["genewise_dispersions"] for each in (OURS, DEFAULT))
    assert np.allclose(ours, theirs, 0.02, 2e-5)


def test_what_the_kernels_do_not_cover_is_left_to_pydeseq2():
    counts = np.random.default_rng(0).negative_binomial(5, 0.1, (12, 3))
    design, means = np.ones((12, 1)), np.full((12, 3), 45.0)
    job = counts, design, means, np.full(3, 0.1), 1e-8, 12
    assert_agrees(OURS.alpha_mle(*job, cr_reg=False), DEFAULT.alpha_mle(*job, cr_reg=False), 0)
    job = counts, np.ones(12), np.ones((12, 2)), 0.5
    assert_agrees(OURS.lin_reg_mu(*job), DEFAULT.lin_reg_mu(*job), 0)
    with pytest.raises(fx.InputError, match="differ in shape"):
        OURS.lin_reg_mu(counts[:5], np.ones(12), design, 0.5)


# The tolerances are those of PyDESeq2's own tests of these files.
@pytest.mark.parametrize(
    ("inputs", "expected", "design", "tolerance", "options"),
    [
        ("synthetic", "single_factor/r_test_res", "~condition", 0.02, {}),
        (
            "synthetic",
            "single_factor/r_test_res_mean_curve",
            "~condition",
            0.02,
            {"fit": {"fit_type": "mean"}},
        ),
        ("synthetic", "multi_factor/r_test_res", "~group + condition", 0.04, {}),
        ("synthetic", "multi_factor/r_test_res_outliers", "~group + condition", 0.04, {}),
        ("continuous", "continuous/r_test_res", "~group + condition + measurement", 0.04, {}),
        (
            "continuous",
            "continuous/r_test_res_outliers",
            "~group + condition + measurement",
            0.04,
            {},
        ),
        ("wide", "wide/r_test_res", "~group + condition", 0.02, {}),
    ],
)
def test_agrees_with_r_and_the_default_on_pydeseq2s_own_cases(
    inputs, expected, design, tolerance, options
):
    def read(name):
        return pd.read_csv(data_path(f"rnaseq/pydeseq2_r_outputs/{name}.csv"), index_col=0)

    counts, samples = read(f"{inputs}/test_counts"), read(f"{inputs}/test_metadata")
    if expected.endswith("outliers"):
        counts.loc["gene1", "sample1"], counts.loc["gene7", "sample11"] = 2000, 1000
        samples.loc["sample1", "condition"] = "C"
    last = np.eye(4 + expected.endswith("outliers"))[-1]
    job = counts, samples, design, last if inputs == "continuous" else ["condition", "B", "A"]
    ours = analyse(*job, OURS, **options).results_df
    assert agreeing(ours, read(expected), tolerance).all()
    assert agreeing(ours, analyse(*job, DEFAULT, **options).results_df).all()
