"""Real files, against what R reads from them."""

import shutil

import numpy as np
import pandas as pd
import pytest

import fastexpr as fx
from tests.support import assert_agrees, data_path, relative_error, run_r

pytestmark = pytest.mark.filterwarnings("ignore::fastexpr.FastexprWarning")

# How base R reads each file, and which of its columns are samples.
TABLES = {
    "formats/featurecounts/featCounts_genes.txt.gz": "tsv(f, skip = 1)[-(1:5)]",
    "formats/gct_rnaseqc/downsampled.bam.gene_reads.gct.gz": "tsv(f, skip = 2)[-1]",
    "formats/gct_v13/modzs_n25x50.gct": "tsv(f, skip = 4, header = FALSE)[-(1:5)]",
    "formats/htseq/counts.tsv.gz": "head(tsv(f), -5)",
    "formats/htseq/WTCHG_536273_229157.tsv": "head(tsv(f, header = FALSE), -5)[3]",
    "formats/star/ERR458837_subsamp_1ReadsPerGene.out.tab.gz": "tsv(f, FALSE, skip = 4)[2]",
    "rnaseq/airway/airway_counts.csv.gz": "read.csv(f, row.names = 1)",
    "rnaseq/gtex_skin_small/GTExSkinSmall.tsv": "read.table(f)",
    "rnaseq/kremer_small/KremerNBaderSmall.tsv.gz": "read.table(f)",
    "rnaseq/mammary_GSE60450/GSE60450_Lactation-GenewiseCounts.txt.gz": "tsv(f)[-1]",
    "rnaseq/montgomery_pickrell/counts.tsv.gz": "tsv(f)",
    "rnaseq/pasilla/pasilla_gene_counts.tsv.gz": "tsv(f)",
    "rnaseq/seqc_rapaport/htseq_counts.tsv.gz": "head(tsv(f), -5)",
}
GEO = {
    "GSE42872_series_matrix.txt.gz": "Biobase::exprs(geo(f))",
    "GDS507.soft.gz": "by_probe(Table(geo(f)))[-1]",
    "GSM11805.txt.gz": "by_probe(Table(geo(f)))['VALUE']",
    # GEOquery finds nothing in this older dialect until its keywords are in capitals.
    "GSE1623_family.soft.gz": "lines <- "
    "sub('^(\\\\^[a-z]+)', '\\\\U\\\\1', readLines(f), perl = TRUE)\n"
    "writeLines(lines, f <- tempfile(fileext = '.soft'))\n"
    "tables <- lapply(GSMList(geo(f)), \\(s) by_probe(Table(s)))\n"
    "ids <- rownames(tables[[1]])\n"
    "data.frame(lapply(tables, \\(t) t[match(ids, rownames(t)), 'VALUE']), row.names = ids)",
}
MATRICES = TABLES | {f"microarray/geo/{name}": code for name, code in GEO.items()}
QUANT = "formats/geuvadis_quant"
TX2GENE = f"{QUANT}/tx2gene_gencode_v27.tsv.gz"


def assert_reads_as(data, theirs):
    assert data.genes.index.tolist() == theirs.index.astype(str).tolist()
    assert_agrees(data.to_numpy(), theirs, 1e-14)


R_SCRIPT = """
suppressMessages({{library(GEOquery); library(edgeR); library(DESeq2)}})
tsv <- function(...) read.delim(..., row.names = 1, quote = '')
geo <- function(f) getGEO(filename = f, getGPL = FALSE)
by_probe <- function(table) data.frame(table, row.names = 1)
{matrices}

files <- setNames(list.files('{drawn}', full.names = TRUE), rownames(samples))
x <- tximport::tximport(files, 'salmon', tx2gene = tx2gene, dropInfReps = TRUE)
dds <- DESeq(DESeqDataSetFromTximport(x, samples, ~ group), quiet = TRUE)
emit('deseq2', results(dds, alpha = 0.05))
design <- model.matrix(~ group, samples)
keep <- filterByExpr(x$counts, design)
counts <- x$counts[keep, ]
relative <- x$length[keep, ] / exp(rowMeans(log(x$length[keep, ])))
sizes <- calcNormFactors(counts / relative) * colSums(counts / relative)
weighted <- voom(counts, design, lib.size = t(relative) * sizes, adaptive.span = TRUE)
emit('voom', eBayes(lmFit(weighted, design))$t)

quickly <- function(f) data.table::fread(text = readLines(f), data.table = FALSE)
tx2gene <- quickly('{tx2gene}')
for (type in c('salmon', 'kallisto', 'rsem')) {{
  files <- list.files(file.path('{quant}', type), recursive = TRUE, full.names = TRUE)
  x <- tximport::tximport(files, type, tx2gene = tx2gene, dropInfReps = TRUE, importer = quickly)
  emit(type, cbind(x$counts, x$length))
}}
"""


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    """Six salmon files drawn round the two real ones, since a test needs replicates."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("salmon")
    files = sorted(data_path(QUANT).glob("salmon/*/*"))
    real = [pd.read_csv(file, sep="\t", nrows=6000) for file in files]
    samples = pd.DataFrame({"group": list("ababab")}, [f"s{i}" for i in range(6)])
    for i, name in enumerate(samples.index):
        reads = real[i % 2]["NumReads"] * rng.gamma(10, 0.1, 6000)
        quant = real[i % 2].assign(NumReads=reads, TPM=reads / real[i % 2]["EffectiveLength"])
        quant.to_csv(folder / f"{name}.sf", sep="\t", index=False)
    tx2gene = pd.read_csv(data_path(TX2GENE), sep="\t")
    return folder, samples, tx2gene[tx2gene["TXNAME"].isin(real[0]["Name"])]


@pytest.fixture(scope="module")
def in_r(drawn):
    """Every result of R, from one process: loading its packages is most of the cost."""
    folder, samples, tx2gene = drawn
    matrices = "\n".join(
        f"f <- '{data_path(name)}'; emit('matrix{i}', {{ {code} }})"
        for i, (name, code) in enumerate(MATRICES.items())
    )
    script = R_SCRIPT.format(
        matrices=matrices, drawn=folder, quant=data_path(QUANT), tx2gene=data_path(TX2GENE)
    )
    return run_r(script, own_process=True, samples=samples, tx2gene=tx2gene)


@pytest.mark.parametrize(("number", "name"), list(enumerate(MATRICES)))
def test_matrices_read_as_in_r(in_r, number, name):
    assert_reads_as(fx.read(data_path(name)), in_r[f"matrix{number}"])


def test_quantifications_read_as_in_tximport(in_r):
    folder, tx2gene = data_path(QUANT), data_path(TX2GENE)
    for program in ("salmon", "kallisto", "rsem"):
        table = in_r[program]
        data = fx.read(folder / program, folder / "samples.txt", tx2gene=tx2gene)
        assert data.samples.index.tolist() == ["ERR188088", "ERR188288"]
        assert set(data.genes.index) == set(table.index)
        counts, lengths = np.hsplit(table.loc[data.genes.index].to_numpy(), 2)
        assert_agrees(data.to_numpy(), counts, 1e-12)
        assert_agrees(data.lengths.read()[lengths > 0], lengths[lengths > 0], 1e-12)


def test_length_offsets_reach_voom_and_deseq2(drawn, in_r):
    folder, samples, tx2gene = drawn
    data = fx.read(folder, samples, tx2gene=tx2gene)
    ours = fx.de.deseq2(data, "~ group").test(("group", "b", "a"))
    errors = relative_error(ours["stat"][in_r["deseq2"].index], in_r["deseq2"]["stat"])
    assert np.mean(errors < 1e-3) >= 0.99
    ours = fx.de.voom(data, "~ group").test(("group", "b", "a"))
    assert_agrees(ours["stat"][in_r["voom"].index], in_r["voom"]["groupb"], 1e-6)


@pytest.mark.parametrize(
    ("pattern", "sep"),
    [
        ("seqc_rapaport/TAQ.txt", "\t"),
        ("pydeseq2_r_outputs/*/test_counts.csv", ","),
        ("pydeseq2_r_outputs/*/r_*vst*.csv", ","),
    ],
)
def test_small_matrices_read_as_in_pandas(pattern, sep):
    paths = sorted(data_path("rnaseq").glob(pattern))
    assert paths
    for path in paths:
        data, theirs = fx.read(path), pd.read_csv(path, sep=sep, index_col=0)
        assert data.samples.index.tolist() == theirs.columns.tolist()
        assert_reads_as(data, theirs)


@pytest.mark.filterwarnings("ignore")
def test_old_h5ad_reads_as_in_anndata():
    path = data_path("formats/h5ad_pbmc68k/10x_pbmc68k_reduced.h5ad")
    theirs = pytest.importorskip("anndata").read_h5ad(path)
    np.testing.assert_array_equal(fx.read(path).to_numpy(), theirs.X.T)
    np.testing.assert_array_equal(fx.read(path, layer="raw").to_numpy(), theirs.raw.X.toarray().T)


def test_yeast_archives_read_as_in_pandas(tmp_path):
    archives = sorted(data_path("rnaseq/yeast_snf2_48rep").glob("*.tar.gz"))
    for archive in archives:
        shutil.unpack_archive(archive, tmp_path)
    columns = [
        pd.read_csv(f, sep="\t", header=None, index_col=0) for f in sorted(tmp_path.iterdir())
    ]
    assert_reads_as(fx.read(archives), pd.concat(columns, axis=1).iloc[:-5])


@pytest.mark.parametrize(
    ("name", "message", "n_samples"),
    [
        ("formats/gct_gtex_v8/*.gct.gz", "declares 56,200 rows but holds 59", None),
        ("microarray/geo/GSE99709_series_matrix.txt.gz", "no table", 12),
        ("microarray/geo/GSE730_family.xml", "no table", 3),
    ],
)
def test_true_refusals(name, message, n_samples):
    with pytest.raises(fx.InputError, match=message):
        fx.read(data_path(name))
    assert n_samples is None or len(fx.io.read_samples(data_path(name))) == n_samples


@pytest.mark.parametrize(
    ("counts", "samples", "message"),
    [
        ("pasilla/*counts*", "pasilla/pasilla_sample_annotation.csv", "-> 'untreated1fb'"),
        ("mammary_GSE60450/GSE*", "mammary_GSE60450/targets.txt", r"-> 'MCL1\.DG_BC2"),
    ],
)
def test_mismatched_names_show_the_nearest(counts, samples, message):
    with pytest.raises(fx.InputError, match=message):
        fx.read(data_path(f"rnaseq/{counts}"), data_path(f"rnaseq/{samples}"))
