"""Scaling, transforms and filters."""

import numpy as np
import pytest

import fastexpr as fx
from benchmarks.survey import SHAPES, Job, cohort, run
from fastexpr import normalize

pytestmark = pytest.mark.filterwarnings("ignore")


def tpm(d, _):
    rates = d.counts.to_numpy() / d.lengths[:, None]
    rates *= 1e6 / rates.sum(axis=0)
    return rates


def uq_pgq2(d, _):
    values = d.counts.to_numpy() + 0.1
    values /= np.quantile(values, 0.75, axis=0)
    values *= 100 / np.median(values, axis=1, keepdims=True)
    return values


def rank_normal(d, stats):
    ranks = stats.rankdata(d.logs, axis=1)
    return stats.norm.ppf((ranks - 3 / 8) / (ranks.shape[1] + 1 / 4))


def winsorize(d, _):
    values = d.logs.to_numpy()
    return np.clip(values, *np.quantile(values, [0.05, 0.95], axis=1, keepdims=True))


def median_polish(d, _, sweeps=2):
    residuals = d.logs.to_numpy().copy()
    for _ in range(sweeps):
        for axis in (1, 0):
            residuals -= np.median(residuals, axis=axis, keepdims=True)
    return residuals


def leading_factor(values):
    """The size of each sample's score on the first component, standardised."""
    centred = values - values.mean(axis=1, keepdims=True)
    factor = np.linalg.eigh(centred.T @ centred)[1][:, -1]
    return np.abs(factor / factor.std(ddof=1))


def uneven(values):
    totals = values.sum(axis=0)
    return values.min() >= 0 and totals.max() > 1.01 * totals.min()


def kept(result):
    return result.genes.index.str.removeprefix("gene").astype(int).to_numpy()


def by_counts(ours, **options):
    return Job(ours, "counts", **options)


JOBS = {
    "tmm": by_counts(
        lambda d: normalize.scaling_factors(d.counts),
        pick=lambda table: table["norm_factor"],
        python={"pyedger": lambda d, m: m.calcNormFactors(d.counts.to_numpy())},
        r=("edgeR", "calcNormFactors(values)"),
        tolerance=1e-4,
    ),
    "upper quartile": by_counts(
        lambda d: normalize.scaling_factors(d.counts, "upper_quartile"),
        pick=lambda table: table["norm_factor"],
        r=("edgeR", 'calcNormFactors(values, method = "upperquartile")'),
    ),
    "scaled_counts": by_counts(
        lambda d: normalize.scaled_counts(d.counts),
        python={"pydeseq2.preprocessing": lambda d, m: m.deseq2_norm(d.counts.to_numpy().T)[0].T},
        tolerance=1e-6,
    ),
    "cpm": by_counts(
        lambda d: normalize.cpm(d.counts),
        python={"pyedger": lambda d, m: m.cpm(d.counts.to_numpy())},
        r=("edgeR", "cpm(values)"),
    ),
    "log_cpm": by_counts(
        lambda d: normalize.log_cpm(d.counts),
        python={"pyedger": lambda d, m: m.cpm(d.counts.to_numpy(), log=True)},
        r=("edgeR", "cpm(values, log = TRUE)"),
    ),
    "rpkm, fpkm": by_counts(
        lambda d: normalize.rpkm(d.counts, d.lengths), r=("edgeR", "rpkm(values, lengths)")
    ),
    "tpm": by_counts(lambda d: normalize.tpm(d.counts, d.lengths), python={"numpy": tpm}),
    "uq_pgq2": by_counts(lambda d: normalize.uq_pgq2(d.counts), python={"numpy": uq_pgq2}),
    "vst": by_counts(lambda d: fx.de.vst(d.counts), r=("DESeq2", "vst(values)"), tolerance=1e-3),
    "collapse_replicates": by_counts(
        lambda d: normalize.collapse_replicates(d.count_data(), "pair"),
        r=("edgeR", "sumTechReps(values, pair)"),
    ),
    "filter_by_expression": by_counts(
        lambda d: normalize.filter_by_expression(d.count_data(), "~ group + x1"),
        pick=kept,
        r=("edgeR", "which(filterByExpr(values, design))"),
    ),
    "filter_by_variance": Job(
        lambda d: normalize.filter_by_variance(d.logs, top=500),
        pick=kept,
        python={"numpy": lambda d, _: 1 + np.sort(d.logs.to_numpy().var(axis=1).argsort()[-500:])},
        r=("matrixStats", "sort(order(-rowVars(values))[1:500])"),
    ),
    "log2": Job(
        lambda d: normalize.log2(d.linear, 1),
        "linear",
        python={"numpy": lambda d, _: np.log2(d.linear + 1)},
    ),
    "follows_depth": Job(
        lambda d: normalize.follows_depth(d.linear),
        "linear",
        pick=float,
        python={"numpy": lambda d, _: float(uneven(d.linear.to_numpy()))},
    ),
    "unlog": Job(lambda d: normalize.unlog(d.logs), python={"numpy": lambda d, _: np.exp2(d.logs)}),
    "quantile_target": Job(
        lambda d: normalize.quantile_target(d.logs),
        python={"numpy": lambda d, _: np.sort(d.logs.to_numpy().T, axis=1).mean(axis=0)},
        r=("preprocessCore", "normalize.quantiles.determine.target(values)"),
    ),
    "rank_normal": Job(
        lambda d: normalize.rank_normal(d.logs), python={"scipy.stats": rank_normal}
    ),
    "winsorize": Job(lambda d: normalize.winsorize(d.log_data()), python={"numpy": winsorize}),
    "median_polish, whole": Job(
        lambda d: normalize.median_polish(d.logs, tolerance=0, max_iterations=2).residuals(),
        python={"numpy": median_polish},
    ),
    "ruv": Job(
        lambda d: normalize.ruv(d.log_data(), d.logs.index[::2]),
        pick=lambda found: found.factors.abs(),
        python={"numpy": lambda d, _: leading_factor(d.logs.to_numpy()[::2])},
        tolerance=1e-5,
    ),
    "hidden_factors": Job(
        lambda d: normalize.hidden_factors(d.log_data(), "~ 1", n_factors=1),
        pick=lambda found: found.factors.abs(),
        python={"numpy": lambda d, _: leading_factor(d.logs.to_numpy())},
        tolerance=1e-5,
    ),
}


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("shape", SHAPES)
def test_transform(race, toy, shape, job):
    run(race, JOBS[job], cohort(shape, toy))
