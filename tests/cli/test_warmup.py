"""Compiling ahead of time, and running from places that cannot be written."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numba
import numpy as np
import pytest

import fastexpr
import fastexpr_kernels
from ci.record_signatures import entry_points
from fastexpr_kernels import signatures
from fastexpr_kernels.nb_design import make_layout

IS_ROOT = os.name == "posix" and os.getuid() == 0
# Root may write anywhere, unless it gives up that right.
AS_READER = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all"] if IS_ROOT else []
PROGRAM = """
import os, numpy
import fastexpr_kernels.vecmath as m
assert not os.access(os.path.dirname(m.__file__), os.W_OK)
assert abs(m.log_normal(2.0) - numpy.log(2)) < 1e-15
print(len(m.log_normal.stats.cache_hits))
"""
ANALYSIS = """
import fastexpr as fx
assert fx.normalize.cpm([[1, 3], [1, 1]]).to_numpy()[0].tolist() == [5e5, 7.5e5]
"""


def test_every_kernel_that_python_calls_is_recorded():
    lines, kernels = signatures.recorded(), entry_points()
    stale = {name for name, *kinds in lines if len(kinds) != arity(kernels.get(name))}
    missing = kernels.keys() - {line[0] for line in lines}
    assert not stale | missing, "After that kernel's tests, run: python ci/record_signatures.py"


def arity(kernel):
    return kernel and kernel.py_func.__code__.co_argcount


def test_types_survive_the_record():
    layout = make_layout(np.eye(3), np.arange(3))
    frozen = np.broadcast_to(1.0, (2, 2))
    for value in (layout, frozen, (1, 2.0), (1, 2), True, None, np.random.default_rng()):
        kind = numba.typeof(value)
        assert signatures.decode(signatures.encode(kind)) == kind


def set_modes(root, folders, files):
    for path in [root, *root.rglob("*")]:
        path.chmod(folders if path.is_dir() else files)


def run(image, *arguments, prefix=AS_READER, **variables):
    kept = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    home = str(image / "home")
    variables = {"PYTHONPATH": str(image), "HOME": home, "XDG_CACHE_HOME": home} | variables
    command = [*prefix, sys.executable, *arguments]
    return subprocess.run(command, env=kept | variables, cwd=image, capture_output=True, text=True)


@pytest.fixture(scope="module")
def image():
    """A read-only copy of the packages, warmed with one kernel. Root gives it to another user."""
    if os.name != "posix" or (IS_ROOT and not shutil.which("setpriv")):
        pytest.skip("needs POSIX permissions and, for root, setpriv")
    with tempfile.TemporaryDirectory() as folder:
        image = Path(folder)
        for package in (fastexpr, fastexpr_kernels):
            skipped = shutil.ignore_patterns("*.nb?")
            shutil.copytree(package.__path__[0], image / package.__name__, ignore=skipped)
        (image / "fastexpr_kernels/signatures.jsonl").write_text(
            '["vecmath.log_normal", "float64"]'
        )
        done = run(image, "-m", "fastexpr", "warmup", prefix=[])
        assert done.returncode == 0, done.stderr
        assert "CPU seconds" in done.stderr
        (image / "home").mkdir(exist_ok=True)
        (image / "empty").mkdir()
        set_modes(image, 0o555, 0o444)
        for path in [image, *image.rglob("*")] if IS_ROOT else []:
            os.chown(path, 65534, 65534)
        yield image
        set_modes(image, 0o755, 0o644)


@pytest.mark.parametrize("home", [0o555, 0o777], ids=["read-only home", "writable home"])
def test_another_user_reads_the_warmed_cache(image, home):
    (image / "home").chmod(home)
    done = run(image, "-c", PROGRAM)
    set_modes(image / "home", 0o555, 0o444)
    assert (done.stdout, done.stderr) == ("1\n", "")


def test_no_cache_can_be_written_anywhere(image):
    nowhere = str(image / "empty")
    done = run(image, "-c", PROGRAM + ANALYSIS, NUMBA_CACHE_DIR=nowhere, XDG_CACHE_HOME=nowhere)
    assert (done.stdout, done.stderr) == ("0\n", "")
