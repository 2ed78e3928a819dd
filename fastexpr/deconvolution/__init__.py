"""The shares of cell types in bulk samples, from a signature of each type's expression."""

from fastexpr.deconvolution.interaction_tests import interactions
from fastexpr.deconvolution.least_squares import nnls, ols, qp
from fastexpr.deconvolution.markers import signature
from fastexpr.deconvolution.mixtures import Deconvolution
from fastexpr.deconvolution.support_vectors import svr

__all__ = ["Deconvolution", "interactions", "nnls", "ols", "qp", "signature", "svr"]
