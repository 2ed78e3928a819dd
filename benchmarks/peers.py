"""Which peers are installed, and how to get the others."""

import os
import re
from functools import cache
from importlib import metadata
from importlib.util import find_spec

import pytest

from tests.support import run_r

R_PACKAGES = [
    *("limma", "edgeR", "DESeq2", "affy", "makecdfenv", "preprocessCore", "genefilter", "sva"),
    *("multtest", "qvalue", "matrixStats", "samr", "quadprog", "cluster"),
]


@cache
def r_versions():
    """The version of each R package, by name. Empty without R."""
    if not os.environ.get("FASTEXPR_RSCRIPT"):
        return {}
    listing = "v <- installed.packages()[, 'Version']; v <- v[!duplicated(names(v))]"
    table = run_r(f"{listing}; emit('v', data.frame(v = paste0('v', v), row.names = names(v)))")
    return table["v"]["v"].str.removeprefix("v").to_dict()


def python_versions():
    """The version of each package of the ``bench`` extra, or None."""
    extra = [line for line in metadata.requires("fastexpr") if re.search("extra == .bench.", line)]
    found = {package.name.lower(): package.version for package in metadata.distributions()}
    names = (re.match(r"[\w-]+", line)[0] for line in extra)
    return {name: found.get(name) for name in names}


def installed(*modules):
    return all(map(find_spec, modules))


def missing_from_r(code):
    """The packages that R code loads and that are not installed; R's ``base`` if R is not."""
    return sorted({"base", *re.findall(r"library\(([\w.]+)\)", code)} - r_versions().keys())


def require_r(code):
    if missing := missing_from_r(code):
        pytest.skip(f"needs {', '.join(missing)} in R" if r_versions() else "needs R")


def summary():
    """Lines that name the peers found, and the commands that install the rest."""
    in_r = {name: r_versions().get(name) for name in R_PACKAGES}
    in_python = python_versions()
    everything = {"R": r_versions().get("base")} | in_r | in_python
    found = ", ".join(f"{name} {version}" for name, version in everything.items() if version)
    lines = [f"Peers found: {found or 'none'}."]
    if absent := [name for name, version in in_python.items() if not version]:
        lines.append(f"For the other Python peers: `pip install {' '.join(absent)}`")
    if not r_versions():
        lines.append("R was not found: put `Rscript` on the PATH, or set FASTEXPR_RSCRIPT.")
    if absent := ", ".join(f'"{name}"' for name, version in in_r.items() if not version):
        command = f'install.packages("BiocManager"); BiocManager::install(c({absent}))'
        lines.append(f"For the other R peers, run in R: `{command}`")
    return lines
