"""Seeded cohorts with a known truth, and the power of planned studies."""

from fastexpr.simulate.cohort import counts, tissues
from fastexpr.simulate.planning import Power, power

__all__ = ["Power", "counts", "power", "tissues"]
