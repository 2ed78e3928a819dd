"""The row-wise tests and scans that have no goal of their own, and multiple testing."""

import numpy as np
import pytest
from scipy.stats import false_discovery_control

import fastexpr as fx
from benchmarks.cohorts import COMPARISON
from benchmarks.survey import SHAPES, Job, cohort, run
from fastexpr import outliers, stats
from tests.outliers.definitions import critical_value
from tests.support import assert_agrees

pytestmark = pytest.mark.filterwarnings("ignore")

EDGES = np.linspace(0, 20, 41)


def by_site(test):
    def adjusted(d, module):
        values = d.logs.to_numpy()
        groups = [values[:, d.samples["site"] == site] for site in "abc"]
        return false_discovery_control(getattr(module, test)(*groups, axis=1).pvalue)

    return {"scipy.stats": adjusted}


def in_pairs(test, **options):
    def adjusted(d, module):
        values = d.logs.to_numpy()
        result = getattr(module, test)(values[:, 1::2], values[:, ::2], axis=1, **options)
        return false_discovery_control(result.pvalue)

    return {"scipy.stats": adjusted}


def describe(d, _):
    values = d.logs.to_numpy()
    mean, sd = values.mean(axis=1), values.std(axis=1, ddof=1)
    return np.column_stack([mean, sd, sd / np.sqrt(values.shape[1])])


def fold_change(d, _):
    values = d.logs.to_numpy()
    return values[:, d.treated].mean(axis=1) - values[:, ~d.treated].mean(axis=1)


def boxplot(d, _):
    values = d.logs.to_numpy()
    low, high = np.quantile(values, [0.25, 0.75], axis=1, keepdims=True)
    reach = 1.5 * (high - low)
    return values[(values < low - reach) | (values > high + reach)]


def grubbs(d, _):
    values = d.logs.to_numpy()
    distances = np.abs(values - values.mean(axis=1, keepdims=True))
    worst = np.arange(len(values)), distances.argmax(axis=1)
    limit = critical_value(values.shape[1], 0.05) * values.std(axis=1, ddof=1)
    return values[worst][distances[worst] > limit]


def p_adj(table):
    return table["p_adj"]


def hit_values(hits):
    return hits["value"]


JOBS = {
    "one_way_anova": Job(
        lambda d: stats.one_way_anova(d.log_data(), "site"),
        pick=p_adj,
        python=by_site("f_oneway"),
        r=("genefilter", 'p.adjust(rowFtests(values, site)$p.value, "BH")'),
    ),
    "sample_quantiles": Job(
        lambda d: stats.sample_quantiles(d.log_data()),
        python={"numpy": lambda d, _: np.quantile(d.logs, [0, 0.25, 0.5, 0.75, 1], axis=0).T},
    ),
    "sample_histograms": Job(
        lambda d: stats.sample_histograms(d.log_data(), EDGES),
        python={"numpy": lambda d, _: [np.histogram(x, EDGES)[0] for x in d.logs.to_numpy().T]},
    ),
    "sample_densities": Job(
        lambda d: stats.sample_densities(d.log_data()),
        pick=lambda table: table.to_numpy().T,
        r=(
            "stats",
            """ends <- range(values); spread <- median(apply(values, 2, IQR)) / 1.349
            bw <- max(0.9 * spread * nrow(values)^-0.2, diff(ends) / 256)
            ends <- ends + c(-3, 3) * bw; ends <- ends + c(1, -1) * diff(ends) / 512
            apply(values, 2, \\(x) density(x, bw, n = 256, from = ends[1], to = ends[2])$y)""",
        ),
        # Both sides put the values in bins first, in different ways.
        tolerance=0.005,
    ),
    "kruskal_wallis": Job(
        lambda d: stats.kruskal_wallis(d.log_data(), "site"), pick=p_adj, python=by_site("kruskal")
    ),
    "anova": Job(
        lambda d: stats.anova(d.log_data(), "~ group + x1"),
        pick=lambda tables: tables["x1"]["p_adj"],
        r=(
            "stats",
            """fit <- lm.fit(design, t(values)); df <- fit$df.residual
            f <- fit$effects[2:3, ]^2 / rep(colSums(fit$residuals^2) / df, each = 2)
            apply(pf(f, 1, df, lower.tail = FALSE), 1, p.adjust, "BH")[, 2]""",
        ),
    ),
    "t_test, paired": Job(
        lambda d: stats.t_test(d.log_data(), COMPARISON, pairs="pair"),
        pick=p_adj,
        python=in_pairs("ttest_rel"),
    ),
    "wilcoxon, paired": Job(
        lambda d: stats.wilcoxon(d.log_data(), COMPARISON, pairs="pair"),
        pick=p_adj,
        python=in_pairs("wilcoxon"),
    ),
    "sam": Job(
        lambda d: stats.sam(d.log_data(), COMPARISON, s0=0.1, permutations=20),
        pick=lambda result: result.table["stat"],
        r=(
            "samr",
            """data <- list(x = values, y = as.integer(group), logged2 = TRUE)
            capture.output(fit <- samr(data, "Two class unpaired", s0 = 0.1, nperms = 20))
            capture.output(samr.compute.delta.table(fit))
            fit$tt""",
        ),
    ),
    "describe": Job(
        lambda d: stats.describe(d.logs),
        pick=lambda table: table[["mean", "sd", "sem"]],
        python={"numpy": describe},
        r=("matrixStats", "s <- rowSds(values); cbind(rowMeans2(values), s, s / ncol(values)^0.5)"),
    ),
    "fold_change": Job(
        lambda d: stats.fold_change(d.log_data(), COMPARISON),
        pick=lambda table: table["effect"],
        python={"numpy": fold_change},
    ),
    "boxplot": Job(
        lambda d: outliers.boxplot(d.logs).hits, pick=hit_values, python={"numpy": boxplot}
    ),
    "grubbs": Job(
        lambda d: outliers.grubbs(d.logs).hits, pick=hit_values, python={"numpy": grubbs}
    ),
}
#: Our call, the R package, and its call.
ON_P_VALUES = {
    "adjust": (stats.adjust, "stats", 'p.adjust(p, "BH")'),
    "q_values": (stats.q_values, "qvalue", "qvalue(p, lfdr.out = FALSE)$qvalues"),
    "null_proportion": (stats.null_proportion, "qvalue", "pi0est(p)$pi0"),
}
N_TESTS = {"large": 2_000_000, "small": 20_000}


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("shape", SHAPES)
def test_rows(race, toy, shape, job):
    run(race, JOBS[job], cohort(shape, toy))


@pytest.mark.parametrize("job", ON_P_VALUES)
@pytest.mark.parametrize("shape", N_TESTS)
def test_p_values(race, toy, shape, job):
    method, package, call = ON_P_VALUES[job]
    p_values = np.random.default_rng(0).beta(0.8, 1, 2000 if toy else N_TESTS[shape])
    ours = race.ours(lambda: method(p_values))
    if job == "adjust":
        assert_agrees(ours, race.peer("SciPy", lambda: false_discovery_control(p_values)), 1e-12)
    table = fx.Dataset(p_values.reshape(-1, 100)).to_frame()
    setup = f"library({package}); p <- c(t(values))"
    theirs = race.r_peer(package, call, setup, answer="head(answer, 1000)", values=table)
    assert_agrees(np.atleast_1d(ours)[:1000], theirs.iloc[:, 0], 1e-5)
    race.finish()
