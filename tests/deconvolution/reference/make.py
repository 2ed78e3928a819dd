"""Writes R's answers beside this file: python -m tests.deconvolution.reference.make."""

from pathlib import Path

from tests.deconvolution import cases
from tests.support import run_r

QP = """
S <- as.matrix(signature); k <- ncol(S); unit <- max(S); S <- S / unit
solve_all <- function(meq) t(apply(as.matrix(mixtures) / unit, 2, function(m)
  quadprog::solve.QP(crossprod(S), crossprod(S, m), cbind(-1, diag(k)), c(-1, rep(0, k)),
                     meq = meq)$solution))
emit("qp_one", solve_all(1)); emit("qp_at_most_one", solve_all(0))
"""
SVR = """
X <- as.matrix(signature); X <- (X - mean(X)) / sd(X)
emit("svr", t(apply(scale(mixtures), 2, function(y) {
  fits <- sapply(c(0.25, 0.5, 0.75), function(nu) {
    model <- e1071::svm(X, y, type = "nu-regression", kernel = "linear", nu = nu, cost = 1,
                        scale = FALSE, tolerance = 1e-7)
    w <- pmax(drop(crossprod(model$coefs, model$SV)), 0); w <- w / sum(w)
    c(w, rmse = sqrt(mean((X %*% w - y)^2)), correlation = cor(X %*% w, y), nu = nu)
  })
  fits[, which.min(fits["rmse", ])]
})))
"""
LM = """
for (missing in c("drop", "mean")) emit(paste0("lm_", missing), t(apply(pairs, 1, function(pair) {
  g <- unlist(dosages[pair["variant"], ]); y <- unlist(data[pair["gene"], ]); f <- fraction[[1]]
  if (missing == "mean") g[is.na(g)] <- mean(g, na.rm = TRUE)
  answer <- setNames(rep(NA_real_, 7),
                     c("effect", "se", "stat", "p_value", "df", "genotype_effect", "genotype_se"))
  if (all(is.na(g))) return(answer)
  model <- lm(y ~ . + f + g + g:f, covariates); table <- coef(summary(model))
  if (!"f:g" %in% rownames(table) || model$df.residual == 0) return(answer)
  answer[1:5] <- c(table["f:g", ], model$df.residual)
  if ("g" %in% rownames(table)) answer[6:7] <- table["g", 1:2]
  answer
})))
"""
VERSIONS = """
names <- c("base", "quadprog", "e1071")
emit("versions", data.frame(version = sapply(names, function(p) format(packageVersion(p)))))
"""

if __name__ == "__main__":
    mixtures, signature = cases.mixtures()
    cohort = cases.awkward_cohort()
    inputs = cohort._asdict() | {"fraction": cohort.fraction.to_frame()}
    tables = run_r(QP + SVR + LM + VERSIONS, mixtures=mixtures, signature=signature, **inputs)
    for name, table in tables.items():
        table.to_csv(Path(__file__).with_name(f"{name}.csv"), float_format="%.13g")
