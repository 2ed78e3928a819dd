"""The other ways to fit and test a model, and what is done with a test table."""

import numpy as np
import pytest

import fastexpr as fx
from benchmarks.cohorts import COMPARISON
from benchmarks.survey import SHAPES, Job, cohort, run
from fastexpr import de

pytestmark = pytest.mark.filterwarnings("ignore")

FORMULA = "~ group + x1"
FILTERED = """y <- DGEList(values, group = group)
    y <- calcNormFactors(y[filterByExpr(y, {0}), , keep.lib.sizes = FALSE])"""
# These peers take minutes on every gene.
SLOW_PEER_GENES = 2000


def stat(table):
    return table["stat"].dropna()


def log_p(table):
    return np.log10(table["p_value"].dropna().clip(1e-300))


JOBS = {
    "limma, trend and robust": Job(
        lambda d: de.limma(d.log_data(), FORMULA, trend=True, robust=True).test(COMPARISON),
        pick=stat,
        r=("limma", "eBayes(lmFit(values, design), trend = TRUE, robust = TRUE)$t[, 2]"),
        tolerance=1e-4,
    ),
    "limma, sample weights": Job(
        lambda d: de.limma(d.log_data(), FORMULA, sample_weights=True).test(COMPARISON),
        pick=stat,
        r=("limma", "eBayes(lmFit(values, design, weights = arrayWeights(values, design)))$t[, 2]"),
        tolerance=1e-4,
    ),
    "limma, treat": Job(
        lambda d: de.treat(de.limma(d.log_data(), FORMULA).test(COMPARISON)),
        pick=log_p,
        r=("limma", "log10(pmax(treat(lmFit(values, design))$p.value[, 2], 1e-300))"),
        tolerance=1e-6,
    ),
    "limma, confidence_intervals": Job(
        lambda d: de.confidence_intervals(de.limma(d.log_data(), FORMULA).test(COMPARISON)),
        pick=lambda table: table["ci_low"],
        r=(
            "limma",
            """fit <- eBayes(lmFit(values, design))
            topTable(fit, 2, Inf, sort.by = "none", confint = TRUE)$CI.L""",
        ),
    ),
    "limma, pairwise": Job(
        lambda d: list(de.limma(d.log_data(), "~ site", variance="pooled").pairwise("site")),
        pick=lambda pairs: np.sort(np.abs([table["stat"] for _, table in pairs]).T),
        r=(
            "limma",
            """fit <- lmFit(values, model.matrix(~ 0 + site))
            t <- abs(eBayes(contrasts.fit(fit, cbind(c(1, -1, 0), c(1, 0, -1), c(0, 1, -1))))$t)
            matrix(t[order(row(t), t)], ncol = 3, byrow = TRUE)""",
        ),
    ),
    "limma, against_rest": Job(
        lambda d: list(de.limma(d.log_data(), "~ site", variance="pooled").against_rest("site")),
        pick=lambda levels: np.column_stack([table["stat"] for _, table in levels]),
        r=(
            "limma",
            "eBayes(contrasts.fit(lmFit(values, model.matrix(~ 0 + site)), 1.5 * diag(3) - 0.5))$t",
        ),
    ),
}
SLOW_PEERS = {
    "voom, sample weights": Job(
        lambda d: de.voom(d.count_data(), FORMULA, sample_weights=True).test(COMPARISON),
        "counts",
        pick=stat,
        r=(
            "edgeR",
            f"""{FILTERED.format("design")}
            v <- voomWithQualityWeights(y, design, adaptive.span = TRUE)
            eBayes(lmFit(v, design))$t[, 2]""",
        ),
        tolerance=1e-3,
    ),
    "edger, likelihood ratio": Job(
        lambda d: de.edger(d.count_data(), FORMULA, test="lrt").test(COMPARISON),
        "counts",
        pick=log_p,
        r=(
            "edgeR",
            f"""{FILTERED.format("design")}
            log10(pmax(glmLRT(glmFit(estimateDisp(y, design), design), 2)$table$PValue, 1e-300))""",
        ),
        tolerance=0.01,
        share=0.99,
    ),
    "edger, exact": Job(
        lambda d: de.edger(d.count_data(), "~ group", test="exact").test(COMPARISON),
        "counts",
        pick=log_p,
        r=(
            "edgeR",
            f"""design <- design[, 1:2]; {FILTERED.format("design")}
            log10(pmax(exactTest(estimateDisp(y, design))$table$PValue, 1e-300))""",
        ),
        tolerance=0.01,
        share=0.99,
    ),
    "deseq2, likelihood ratio": Job(
        lambda d: de.deseq2(d.count_data(), "~ group + site").test("site"),
        "counts",
        pick=lambda table: table["stat"],
        r=(
            "DESeq2",
            """data <- DESeqDataSetFromMatrix(values, samples, ~ group + site)
            results(DESeq(data, "LRT", reduced = ~ group, quiet = TRUE))$stat""",
        ),
        tolerance=0.01,
        share=0.99,
    ),
}


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("shape", SHAPES)
def test_option(race, toy, shape, job):
    run(race, JOBS[job], cohort(shape, toy))


@pytest.mark.long
@pytest.mark.parametrize("job", SLOW_PEERS)
@pytest.mark.parametrize("shape", SHAPES)
def test_count_option(race, toy, shape, job):
    run(race, SLOW_PEERS[job], cohort(shape, toy, SLOW_PEER_GENES if shape == "large" else None))


@pytest.mark.parametrize("shape", SHAPES)
def test_shrink(race, toy, shape):
    """No peer here fits this prior. It must bring the estimates nearer to the truth."""
    data = fx.simulate.counts(*((1200, 12) if toy else SHAPES[shape]))
    table = de.voom(data, "~ group").test(COMPARISON)
    shrunk = race.ours(lambda: de.shrink(table))
    errors = shrunk[["log2fc", "log2fc_shrunk"]].sub(data.genes["log2fc"], axis=0).std()
    assert errors.idxmin() == "log2fc_shrunk"


def test_null_check(race, toy):
    """Beside the same number of shuffles in R. Both must find about 5% of p-values below 0.05."""
    d, shuffles = cohort("small", toy), 2 if toy else 10
    ours = race.ours(
        lambda: de.null_check(d.count_data(), "~ site", ("site", "b", "a"), shuffles=shuffles)
    )
    job = f"""
        replicate({shuffles}, {{
          design <- model.matrix(~ sample(samples$site)); y <- DGEList(values)
          y <- calcNormFactors(y[filterByExpr(y, design), , keep.lib.sizes = FALSE])
          mean(eBayes(lmFit(voom(y, design, adaptive.span = TRUE), design))$p.value[, 2] < 0.05)
        }})"""
    setup = "suppressMessages(library(edgeR)); set.seed(1); values <- as.matrix(values)"
    theirs = race.r_peer("limma", job, setup, values=d.counts, samples=d.samples)
    assert abs(ours.shuffles["nominal"].median() - theirs.iloc[:, 0].median()) < 0.05
    race.finish()


def test_simulate(race, toy):
    """Beside NumPy's sampler, given the means. Both must have the moments that were asked for."""
    shape = (1200, 12) if toy else SHAPES["large"]
    data = race.ours(lambda: fx.simulate.counts(*shape, de_fraction=0))
    means = np.outer(data.genes["base_mean"], data.samples["depth"])
    size, rng = 1 / data.genes[["dispersion"]].to_numpy(), np.random.default_rng(0)
    theirs = race.peer("numpy", lambda: rng.negative_binomial(size, size / (size + means)))
    for counts in (data.to_numpy(), theirs):
        scores = (counts - means) / np.sqrt(means + means**2 / size)
        np.testing.assert_allclose([scores.mean(), scores.std()], [0, 1], atol=0.05)
    race.finish()


def test_power(race, toy):
    """No peer here. Power must grow with the size of the study."""
    pilot = fx.simulate.counts(1000 if toy else 20_000, 8)
    plan = race.ours(lambda: fx.simulate.power(pilot, "~ group", sizes=[3, 12], repeats=2))
    assert 3 < plan.sample_size(plan.table["power"].mean()) <= 12
