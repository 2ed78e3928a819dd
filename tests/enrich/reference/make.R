# Writes camera.csv and fisher.csv. Run it in this folder. Made with R 4 and limma 3.62.
library(limma)
set.seed(1)
shared <- outer(rep(c(0.5, 0), c(30, 170)), rnorm(12))
counts <- matrix(rnbinom(2400, mu = exp(runif(200, 4, 8) + shared), size = 4 + rexp(200) * 20), 200)
counts[21:50, 7:12] <- 2 * counts[21:50, 7:12]
dimnames(counts) <- list(paste0("g", 1:200), paste0("s", 1:12))
samples <- data.frame(group = rep(c("a", "b"), each = 6), age = round(rnorm(12), 2))
write.csv(counts, "counts.csv", quote = FALSE)
write.csv(data.frame(samples, row.names = colnames(counts)), "samples.csv", quote = FALSE)

design <- model.matrix(~ group + age, samples)
sets <- list(correlated = 1:30, raised = 21:50, plain = 101:160, one = 7, two = c(90, 180))
inputs <- list(
  limma = list(y = log2(counts + 1)),
  trend = list(y = log2(counts + 1), trend.var = TRUE),
  weighted = list(y = log2(counts + 1), weights = seq(0.5, 2, length.out = 12)),
  voom = list(y = voom(edgeR::calcNormFactors(edgeR::DGEList(counts)), design, adaptive.span = TRUE))
)
cases <- expand.grid(
  fit = names(inputs), ranks = c(FALSE, TRUE), estimate = c(FALSE, TRUE),
  negative = c(FALSE, TRUE), vector = c(FALSE, TRUE), stringsAsFactors = FALSE
)
cases <- cases[cases$estimate | !(cases$negative | cases$vector), ]
tables <- lapply(seq_len(nrow(cases)), function(i) with(cases[i, ], {
  table <- do.call(camera, c(inputs[[fit]], list(
    index = sets, design = design, contrast = if (vector) c(0, 1, -0.5) else 2, sort = FALSE,
    use.ranks = ranks, allow.neg.cor = negative, inter.gene.cor = if (estimate) NA else 0.01
  )))
  data.frame(
    fit, ranks, estimate, negative, vector, set = names(sets), direction = tolower(table$Direction),
    correlation = if (estimate) table$Correlation else 0.01, p_value = table$PValue
  )
}))
write.csv(do.call(rbind, tables), "camera.csv", quote = FALSE, row.names = FALSE)

# Both listed and in the set; only listed; only in the set; neither.
cells <- rbind(
  c(51, 416, 125, 8588), c(0, 10, 5, 100), c(5, 0, 3, 20), c(3, 3, 3, 3), c(1, 200, 150, 700),
  c(200, 300, 20, 14000), c(2, 9, 0, 40), c(12, 88, 100, 800)
)
tests <- t(apply(cells, 1, function(x) {
  test <- function(side) fisher.test(matrix(x, 2), alternative = side)
  c(sapply(c("greater", "less", "two.sided"), function(side) test(side)$p.value), test("less")$estimate)
}))
table <- setNames(data.frame(cells, tests), c("a", "b", "c", "d", "greater", "less", "two-sided", "odds"))
write.csv(table, "fisher.csv", quote = FALSE, row.names = FALSE)
