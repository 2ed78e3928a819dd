"""More on the fold changes of any test table: intervals, thresholds and shrinkage."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from fastexpr import engine
from fastexpr.de.nb.filtering import filter_threshold
from fastexpr.de.nb.flags import Flags
from fastexpr.errors import InputError
from fastexpr.limits import require_within
from fastexpr.stats import adjust
from fastexpr.stats.distributions import t_two_sided
from fastexpr.tables import OK, scatter
from fastexpr_kernels.jit import Floats

_SCALE_STEP = np.sqrt(2)
_MOST_SCALES = 40
_NULL_GENES = 9
_MOST_ROUNDS, _CONVERGED = 100, 1e-9
# A whole step can drop a scale that a few genes depend on, and it would come back only slowly.
_STEP_SHARES = 0.9 * 0.5 ** np.arange(30)
# Neighbouring scales are nearly alike, so Newton's equations are nearly singular.
_DAMPING = 1e-9


def confidence_intervals(table: pd.DataFrame, level: float = 0.95) -> pd.DataFrame:
    """A copy of a test table with ``ci_low`` and ``ci_high`` for each ``log2fc``.

    Examples
    --------
    >>> table = pd.DataFrame({"log2fc": [2.0], "se": [0.5], "df": [10.0]})
    >>> confidence_intervals(table)[["ci_low", "ci_high"]].round(3).values.tolist()
    [[0.886, 3.114]]
    """
    require_within("level", level, 0, 1)
    effect, se, df = _estimates(table)
    distinct, which = np.unique(df, return_inverse=True)
    margin = stdtrit(distinct, (1 + level) / 2)[which] * se
    return table.assign(ci_low=effect - margin, ci_high=effect + margin)


def treat(table: pd.DataFrame, log2fc: float = float(np.log2(1.2))) -> pd.DataFrame:
    """A copy of a test table that tests whether each fold change exceeds a threshold.

    ``stat``, ``p_value`` and ``p_adj`` then refer to the null hypothesis that the absolute log2
    fold change is at most ``log2fc``. This is limma's ``treat`` (McCarthy and Smyth 2009,
    Bioinformatics 25, 765) and DESeq2's ``results(lfcThreshold=)``, which keeps the Wald
    statistic and chooses its independent filter anew.

    Examples
    --------
    >>> import fastexpr as fx
    >>> fit = fx.de.voom(fx.simulate.counts(2000), "~ group")
    >>> table = fit.test(("group", "treated", "control"))
    >>> bool((treat(table, 0.5)["p_adj"] < 0.05).sum() < (table["p_adj"] < 0.05).sum())
    True
    """
    require_within("log2fc", log2fc, 0, 100)
    effect, se, df = _estimates(table)
    with np.errstate(divide="ignore", invalid="ignore"):
        near, far = (np.abs(effect) - log2fc) / se, (np.abs(effect) + log2fc) / se
        stat = np.sign(effect) * np.maximum(near, 0)
        if table.attrs.get("method") == "deseq2":
            stat = np.where(effect == 0, 0.0, effect / se)
    p_values = np.where(effect == 0, 1.0, _upper_tail(near, df) + _upper_tail(far, df))
    if "p_value" in table:
        p_values[table["p_value"].isna()] = np.nan
    result = table.assign(stat=stat, p_value=p_values, p_adj=adjust(p_values))
    result = result.drop(columns="b", errors="ignore")
    result.attrs |= {"test": f"|log2fc| > {log2fc:g}", "threshold": log2fc}
    return _filtered_again(result) if table.attrs.get("independent_filtering") else result


@engine.single_threaded_blas()
def shrink(table: pd.DataFrame) -> pd.DataFrame:
    """A copy of a test table with ``log2fc_shrunk`` and ``se_shrunk``: posterior means and SDs.

    The prior is a mixture of normal distributions around zero, fitted to the table itself, so its
    tails are as heavy as the data ask for (Stephens 2017, Biostatistics 18, 275). Precise or large
    fold changes barely move, noisy ones fall towards zero, and none changes sign.

    Examples
    --------
    >>> import fastexpr as fx
    >>> data = fx.simulate.counts(2000)
    >>> table = shrink(fx.de.voom(data, "~ group").test(("group", "treated", "control")))
    >>> errors = table[["log2fc", "log2fc_shrunk"]].sub(data.genes["log2fc"], axis=0).std()
    >>> errors.idxmin()
    'log2fc_shrunk'
    """
    effect, se, _ = _estimates(table)
    usable = np.isfinite(effect) & np.isfinite(se) & (se > 0)
    if not usable.any():
        raise InputError("The table has no fold change to shrink.")
    observed, noise = effect[usable], se[usable] ** 2
    variances = _prior_variances(observed, noise)[:, None]
    log_densities = -0.5 * (observed**2 / (variances + noise) + np.log(variances + noise))
    densities = np.exp(log_densities - log_densities.max(axis=0))
    posterior = _mixing_proportions(densities)[:, None] * densities
    posterior /= posterior.sum(axis=0)
    retained = variances / (variances + noise)
    share = np.einsum("ij,ij->j", posterior, retained)
    spread = np.einsum("ij,ij->j", posterior, (retained - share) ** 2)
    return table.assign(
        log2fc_shrunk=np.where(effect == 0, 0.0, scatter(share * observed, usable)),
        se_shrunk=scatter(np.sqrt(share * noise + spread * observed**2), usable),
    )


def _estimates(table: pd.DataFrame) -> tuple[Floats, Floats, Floats]:
    """Fold changes, standard errors, and the df of their ratio: infinite for a Wald z."""
    if not {"log2fc", "se"} <= set(getattr(table, "columns", ())):
        raise InputError("This needs a table from fit.test(), with the columns log2fc and se.")
    if table["log2fc"].isna().all():
        raise InputError("This table has no fold changes. Test two levels or one contrast.")
    df = table["df"] if "df" in table else np.full(len(table), np.inf)
    return table["log2fc"].to_numpy(float), table["se"].to_numpy(float), np.asarray(df, float)


def _upper_tail(statistic: Floats, df: Floats) -> Floats:
    half = t_two_sided(statistic, df) / 2
    return np.where(statistic >= 0, half, 1 - half)


def _filtered_again(table: pd.DataFrame) -> pd.DataFrame:
    """DESeq2's independent filter depends on the p-values, so new ones move its threshold."""
    means, p_values = table["mean"].to_numpy(), table["p_value"].to_numpy()
    threshold = table.attrs["filter_threshold"] = filter_threshold(
        means, p_values, table.attrs["alpha"]
    )
    status = table["status"].astype(str).replace("low_expression", OK)
    for flag, holds in Flags(table.attrs["flags"]).masks(table.index).items():
        status[holds & (status == OK)] = flag
    status[(means < threshold) & ~np.isnan(p_values)] = "low_expression"
    p_adj = adjust(np.where(means >= threshold, p_values, np.nan))
    return table.assign(p_adj=p_adj, status=status.astype("category"))


def _prior_variances(observed: Floats, noise: Floats) -> Floats:
    """A geometric grid from well inside the smallest error to well beyond the largest effect."""
    smallest = np.sqrt(noise.min()) / 10
    largest = 2 * np.sqrt(max(np.max(observed**2 - noise), noise.min()))
    n_scales = min(int(np.log(largest / smallest) / np.log(_SCALE_STEP)) + 2, _MOST_SCALES)
    return np.geomspace(smallest, largest, n_scales) ** 2


def _mixing_proportions(densities: Floats) -> Floats:
    """Maximum likelihood by Newton steps, each a non-negative least-squares problem.

    A few imaginary genes without an effect settle what the data leave open in favour of zero.
    """
    from scipy.optimize import nnls

    densities = np.hstack([densities, np.eye(len(densities))[:, [0] * _NULL_GENES]])
    n_scales, n_genes = densities.shape

    def objective(shares: Floats) -> float:
        """At its maximum the shares add up to one, so they need no constraint."""
        return np.log(shares @ densities).mean() - shares.sum()

    shares = np.full(n_scales, 1 / n_scales)
    for _ in range(_MOST_ROUNDS):
        ratios, reached = densities / (shares @ densities), objective(shares)
        slopes, bends = ratios.mean(axis=1) - 1, ratios @ ratios.T / n_genes
        lower = np.linalg.cholesky(bends + np.diag(_DAMPING * (1 + bends.diagonal())))
        target = lower.T @ shares + np.linalg.solve(lower, slopes)
        step = nnls(lower.T, target, maxiter=100 * n_scales)[0] - shares
        if slopes @ step < _CONVERGED:
            break
        tries = (shares + share * step for share in _STEP_SHARES)
        shares = next((moved for moved in tries if objective(moved) > reached), shares)
    return shares
