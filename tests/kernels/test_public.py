import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

from numba.extending import is_jitted


def test_no_kernel_module_imports_pandas_or_dask():
    code = """
import importlib, pkgutil, sys, fastexpr_kernels
for module in pkgutil.iter_modules(fastexpr_kernels.__path__):
    importlib.import_module(f"fastexpr_kernels.{module.name}")
print(*sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    loaded = set(done.stdout.split())
    assert "fastexpr_kernels.nb_glm" in loaded
    assert not loaded & {"pandas", "dask", "zarr", "fastexpr"}


def test_every_listed_kernel_is_compiled_and_documented():
    page = (Path(__file__).parents[2] / "docs" / "engine.md").read_text()
    lines = page.partition("### Public kernels")[2].splitlines()
    rows = [re.findall(r"`(\w+)`", line.rsplit("|", 2)[0]) for line in lines if line[:3] == "| `"]
    assert rows
    for module, *names in rows:
        for name in names:
            kernel = getattr(import_module(f"fastexpr_kernels.{module}"), name)
            assert is_jitted(kernel)
            assert kernel.__doc__
