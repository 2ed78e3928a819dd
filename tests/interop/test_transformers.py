import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import fastexpr as fx
from tests.support import assert_agrees, run_r

pytest.importorskip("sklearn")
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from fastexpr.interop import VST, ExpressionFilter, LogCPM, QuantileNormalizer, SizeFactorNormalizer

DATA = fx.simulate.counts(1500, 16, log2fc=3)
X = DATA.to_frame().T
CASES = [
    (QuantileNormalizer(), fx.normalize.quantile),
    (VST(), fx.de.vst),
    (VST(trend="local"), lambda data: fx.de.vst(data, trend="local")),
    (ExpressionFilter(), fx.normalize.filter_by_expression),
    *[(LogCPM(m), lambda data, m=m: fx.normalize.log_cpm(data, m)) for m in fx.normalize.SCALINGS],
    *[
        (SizeFactorNormalizer(m), lambda data, m=m: fx.normalize.scaled_counts(data, m))
        for m in fx.normalize.SCALINGS
    ],
]
cases = pytest.mark.parametrize(("step", "function"), CASES, ids=[repr(case[0]) for case in CASES])


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "kind", [QuantileNormalizer, SizeFactorNormalizer, LogCPM, VST, ExpressionFilter]
)
def test_scikit_learn_accepts_them(kind):
    check_estimator(kind())


@cases
def test_training_samples_get_the_plain_result(step, function):
    ours = step.set_output(transform="pandas").fit_transform(X)
    pd.testing.assert_frame_equal(ours, function(DATA).to_frame().T, rtol=1e-10, check_names=False)


@cases
def test_a_new_sample_depends_on_no_other(step, function):
    step.set_output(transform="default").fit(X[:10])
    alone = np.vstack([step.transform(X[row : row + 1]) for row in range(10, 16)])
    assert_agrees(step.transform(X[10:]), alone, 1e-12)


def test_frozen_references_agree_with_deseq2_and_edger():
    expected = run_r(
        """suppressMessages({library(DESeq2); library(edgeR)}); x <- as.matrix(x); old <- x[, 1:10]
        means <- exp(rowMeans(log(old))); size <- estimateSizeFactorsForMatrix(x, geoMeans = means)
        emit("ratio", size / size[1] * estimateSizeFactorsForMatrix(old)[1])
        reference <- which.min(abs(scale(apply(cpm(old[rowSums(old) > 0, ]), 2, quantile, 0.75))))
        size <- colSums(x) * calcNormFactors(x, refColumn = reference)
        emit("tmm", size / exp(mean(log(size[1:10]))))""",
        x=X.T,
    )
    for method, factors in expected.items():
        ours = SizeFactorNormalizer(method).fit(X[:10]).size_factors(X)
        assert_agrees(ours, factors.iloc[:, 0], 1e-10)


@pytest.mark.parametrize("scaling", fx.normalize.SCALINGS)
def test_depth_cancels_and_sparse_input_changes_nothing(scaling):
    step = LogCPM(scaling).fit(sparse.csr_array(X[:10].to_numpy()))
    new = X[10:].to_numpy()
    assert_agrees(step.transform(new), LogCPM(scaling).fit(X[:10]).transform(X[10:]), 1e-12)
    # TMM weighs the genes by their counts, so it alone follows depth a little.
    assert_agrees(step.transform(3 * new), step.transform(new), 0.05 if scaling == "tmm" else 1e-12)


def test_doubtful_input_is_reported():
    with pytest.raises(fx.InputError, match="looks like log values"):
        LogCPM().fit(np.log2(X + 1))
    with pytest.warns(fx.FastexprWarning, match="looks like log values"):
        LogCPM().fit(np.log2(X.iloc[:, :20] + 1))
    with pytest.warns(fx.FastexprWarning, match="Row '0' of X has too few counts"):
        assert not SizeFactorNormalizer().fit(X).transform(0 * X[:1]).any()
    with pytest.raises(ValueError, match="feature names"):
        LogCPM().fit(X).transform(X.iloc[:, ::-1])


def test_counts_can_be_normalised_inside_each_fold():
    steps = ExpressionFilter(), LogCPM(), fx.explore.GeneSelector(), fx.explore.WeightedVoting()
    result = fx.explore.cross_validate(DATA, "group", make_pipeline(*steps), n_genes=None, folds=4)
    assert result.accuracy == 1
