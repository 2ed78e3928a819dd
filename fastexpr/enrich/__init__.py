"""From tested genes to pathways: over-representation, GSEA, camera and the Gene Ontology."""

from fastexpr.enrich.competitive import camera
from fastexpr.enrich.gene_ontology import go_sets
from fastexpr.enrich.over_representation import ora
from fastexpr.enrich.set_enrichment import gsea, running_score
from fastexpr.io.genesets import (
    GeneSets,
    Ontology,
    read_gaf,
    read_gene_sets,
    read_gmt,
    read_obo,
    read_rnk,
    read_set_table,
)

__all__ = [
    "GeneSets",
    "Ontology",
    "camera",
    "go_sets",
    "gsea",
    "ora",
    "read_gaf",
    "read_gene_sets",
    "read_gmt",
    "read_obo",
    "read_rnk",
    "read_set_table",
    "running_score",
]
