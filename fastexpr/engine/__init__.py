"""Runs a function over the gene or sample strips of a matrix, on all threads, within a budget."""

import logging

from fastexpr.engine.blas import single_threaded_blas
from fastexpr.engine.cluster import connect
from fastexpr.engine.forks import guard_forks
from fastexpr.engine.matrix import GENES, SAMPLES, Axis, Matrix, Positions, Target, as_matrix
from fastexpr.engine.plan import tile_shape
from fastexpr.engine.results import Total
from fastexpr.engine.scheduler import map_items, parallelism
from fastexpr.engine.seal import Seal
from fastexpr.engine.settings import configure, current_settings
from fastexpr.engine.strips import ArrayTarget, copy, map_genes, map_samples, walk

__all__ = [
    "GENES",
    "SAMPLES",
    "ArrayTarget",
    "Axis",
    "Matrix",
    "Positions",
    "Seal",
    "Target",
    "Total",
    "as_matrix",
    "configure",
    "connect",
    "copy",
    "current_settings",
    "map_genes",
    "map_items",
    "map_samples",
    "parallelism",
    "single_threaded_blas",
    "tile_shape",
    "walk",
]

# Without a handler, Python would print the library's warnings on stderr.
logging.getLogger("fastexpr").addHandler(logging.NullHandler())
guard_forks()
