"""Every check in one call."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fastexpr import engine, explore
from fastexpr.dataset import DataLike, Dataset
from fastexpr.qc import findings
from fastexpr.qc.cohort import prepare
from fastexpr.qc.columns import associations, confounding
from fastexpr.qc.labels import check_labels, has_classes, representatives
from fastexpr.qc.replicates import summarise_replicates
from fastexpr.qc.samples import find_outliers
from fastexpr_kernels.jit import Floats

_COMPONENTS = 5
_DEPTH = "log depth"


@dataclass(frozen=True, repr=False)
class QC:
    """The result of ``fx.qc.check``. Printing it gives the findings.

    Attributes
    ----------
    findings
        Plain sentences, the most urgent first.
    samples
        One row per sample, in input order: its ``group``, the columns of ``outlier_samples`` and
        ``label_check``, and ``rank``, which is 1 for the highest ``score``. A mislabelled sample
        has the flag ``label`` and a score of at least 1.
    pca, associations
        The leading components of the ``variable`` genes, and the columns that explain them.
    confounding
        Each pair of sample columns. For counts, ``log depth`` is one of them.
    replicates
        Per group: its ``samples``, and the median ``cv`` of its genes with the quartiles.
    values, variable
        The ``log_values``, and their 2,000 most variable genes with missing values filled in.
    group, normalisation
        The grouping column, if any, and how the values were made.
    shape
        That of the input.
    """

    findings: list[str]
    samples: pd.DataFrame
    pca: explore.PCA
    associations: pd.DataFrame
    confounding: pd.DataFrame
    replicates: pd.DataFrame
    values: Dataset
    variable: Dataset
    group: str | None
    normalisation: str
    shape: tuple[int, int]

    @property
    def flagged(self) -> pd.DataFrame:
        """The rows of ``samples`` that have a flag, the worst first."""
        return self.samples[self.samples["flags"] != ""].sort_values("rank")

    def representatives(self, most: int) -> pd.Index:
        """The ids of few enough samples to cluster: the worst flagged, and some of each group.

        Constant samples are left out, since they have no correlation.
        """
        ranges = engine.map_samples(_ranges, self.variable.matrix, label="Choosing samples")
        table = self.samples.loc[self.values.samples.index[ranges > 0]]
        codes = np.zeros(len(table)) if self.group is None else table["group"].cat.codes
        worst = table.index.isin(self.flagged.index.intersection(table.index)[: most // 4])
        return table.index[representatives(np.asarray(codes, np.int64), worst, most)]

    def __repr__(self) -> str:
        title = (
            f"QC of {self.shape[0]:,} genes x {self.shape[1]:,} samples, on {self.normalisation}"
        )
        return "\n- ".join([title, *self.findings])


@engine.single_threaded_blas()
def check(data: DataLike, group: str | None = None) -> QC:
    """Look for failed and mislabelled samples, batch effects and confounding. Nothing is dropped.

    Parameters
    ----------
    data
        Raw counts or normalised values, (genes, samples), with any sample table. They are put on
        the log2 scale as by ``log_values``, and the result says how.
    group
        The sample column, such as tissue, whose groups are expected to differ. A sample is then
        judged against its own group, and the labels are checked.

    Notes
    -----
    Memory stays within the budget, and time is linear in the number of samples.

    Examples
    --------
    >>> import fastexpr as fx
    >>> result = check(fx.simulate.counts(2000, 12), "group")
    >>> result.findings[0]
    "No sample stands out within the groups of 'group'."
    >>> len(result.samples), len(result.flagged)
    (12, 0)
    """
    cohort = prepare(data, group)
    table = find_outliers(cohort)
    score, flags = table.pop("score"), table.pop("flags")
    if cohort.all_labels is not None:
        table.insert(0, "group", pd.Series(cohort.all_labels, table.index))
    if has_classes(cohort):
        table = table.join(check_labels(cohort))
        wrong = table["mislabelled"]
        score = score.mask(wrong, np.fmax(score, 1))
        flags = flags.mask(wrong, (f"{findings.LABEL}, " + flags).str.removesuffix(", "))
    rank = score.rank(ascending=False, method="first", na_option="bottom").astype(np.int64)
    table = table.assign(score=score, rank=rank, flags=flags)

    columns = cohort.values.samples
    if "depth" in table and _DEPTH not in columns:
        columns = columns.assign(**{_DEPTH: np.log(table["depth"][cohort.present])})
    variable = cohort.variable
    pca = explore.pca(variable, min(_COMPONENTS, variable.shape[1] - 1))
    explained, pairs = associations(pca, columns), confounding(columns)
    sentences = [
        *findings.about_samples(cohort, table, group, findings.clear_causes(explained)),
        *findings.about_confounding(pairs, group),
        *findings.about_components(pca.variance_explained, explained),
        *findings.about_classes(table),
    ]
    return QC(
        findings=sentences,
        samples=table,
        pca=pca,
        associations=explained,
        confounding=pairs,
        replicates=summarise_replicates(cohort),
        values=cohort.values,
        variable=variable,
        group=group,
        normalisation=cohort.description,
        shape=cohort.source.shape,
    )


def _ranges(samples: slice, block: Floats) -> Floats:
    return np.ptp(block, axis=1)
