"""Gene sets, rankings and the Gene Ontology, as their publishers and users save them."""

from fastexpr.io.genesets.collection import GeneSets
from fastexpr.io.genesets.lists import read_gene_list, read_results, read_rnk
from fastexpr.io.genesets.ontology import Ontology, read_gaf, read_obo
from fastexpr.io.genesets.sets import read_gene_sets, read_gmt, read_set_table

__all__ = [
    "GeneSets",
    "Ontology",
    "read_gaf",
    "read_gene_list",
    "read_gene_sets",
    "read_gmt",
    "read_obo",
    "read_results",
    "read_rnk",
    "read_set_table",
]
