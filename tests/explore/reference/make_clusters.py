"""Writes R's answers beside this file: python -m tests.explore.reference.make_clusters."""

from pathlib import Path

import pandas as pd

from tests.explore.examples import patchy, profiles
from tests.support import run_r

CODE = """
x <- as.matrix(values)
for (metric in c("euclidean", "manhattan", "pearson", "spearman")) {
  d <- if (metric %in% c("euclidean", "manhattan")) dist(t(x), metric) else
    as.dist(1 - cor(x, method = metric, use = if (anyNA(x)) "pairwise" else "everything"))
  answer <- as.data.frame(as.matrix(d))
  for (linkage in c("single", "average", "complete")) {
    tree <- hclust(d, linkage); clusters <- cutree(tree, 4)
    widths <- cluster::silhouette(clusters, d)
    answer[paste(linkage, c("height", "order", "cluster", "neighbor", "width"))] <-
      list(c(0, tree$height), tree$order, clusters, widths[, 2], widths[, 3])
  }
  emit(metric, answer)
}
"""
FILE = Path(__file__).with_name("clusters.csv")


def simulated():
    """With gaps and ties among the values, but no ties among the distances."""
    return patchy(80, 9) + profiles(80, 9).round(3) * (pd.RangeIndex(80).to_numpy()[:, None] > 50)


def from_r(values):
    return pd.concat(run_r(CODE, values=values)).sort_index(level=0, sort_remaining=False)


if __name__ == "__main__":
    code = "emit('v', paste0(R.version.string, ', cluster ', packageVersion('cluster')))"
    FILE.write_text(f"# {run_r(code)['v'].iloc[0, 0]}\n{from_r(simulated()).to_csv()}")
