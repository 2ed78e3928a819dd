"""Runs a job in a process of its own, to measure its time and peak memory. Needs Linux."""

import re
import subprocess
import sys

import pytest

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

_PROGRAM = """
import sys, time, warnings
import fastexpr as fx
warnings.simplefilter("ignore", fx.FastexprWarning)
fx.configure(threads=2)
{setup}
start = time.perf_counter()
{job}
print("Seconds:", time.perf_counter() - start, open("/proc/self/status").read())
"""


def measure_process(job, *arguments, setup=""):
    """The seconds that Python code takes on two threads, and the process's peak GiB."""
    program = _PROGRAM.format(setup=setup, job=job)
    status = subprocess.check_output([sys.executable, "-c", program, *map(str, arguments)])
    seconds, kibibytes = (
        re.search(rb"%b:\s*(\S+)" % key, status)[1] for key in (b"Seconds", b"VmHWM")
    )
    return float(seconds), int(kibibytes) / 2**20
