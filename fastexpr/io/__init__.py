"""Reads and writes the files that expression data come in."""

from fastexpr.io.genesets import (
    read_gaf,
    read_gene_list,
    read_gene_sets,
    read_gmt,
    read_obo,
    read_results,
    read_rnk,
    read_set_table,
)
from fastexpr.io.output import check_output, write_parts, write_table
from fastexpr.io.reading import read, read_samples

__all__ = [
    "check_output",
    "read",
    "read_gaf",
    "read_gene_list",
    "read_gene_sets",
    "read_gmt",
    "read_obo",
    "read_results",
    "read_rnk",
    "read_samples",
    "read_set_table",
    "write_parts",
    "write_table",
]
