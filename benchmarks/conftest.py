"""The suite's options, the ``race`` and ``report`` fixtures, and the results at the end."""

import os
import shutil
from collections import defaultdict
from pathlib import Path

import pytest

from benchmarks import peers, results
from benchmarks.racing import Race

_tables = defaultdict(list)


def pytest_addoption(parser):
    parser.addoption(
        "--size",
        choices=["toy", "quick", "full"],
        default="quick",
        help="quick: one shape of each race; full: everything; toy: only check the answers",
    )
    parser.addoption(
        "--gtex-scale", type=float, default=1, help="the share of GTEx's samples to simulate"
    )
    parser.addoption(
        "--results", type=Path, default="benchmark-results", help="the folder to write to"
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "long: left out of --size quick")
    # pytest-benchmark's own table would follow ours, and has only our side of each race.
    config.option.benchmark_quiet = True
    if "FASTEXPR_RSCRIPT" not in os.environ and (rscript := shutil.which("Rscript")):
        os.environ["FASTEXPR_RSCRIPT"] = rscript


def pytest_report_header():
    return peers.summary()


def pytest_collection_modifyitems(config, items):
    """Only ``full`` runs more than the first value of an argument named ``shape``."""
    size = config.getoption("--size")
    if size == "full":
        return
    first_shapes, kept, dropped = {}, [], []
    for item in items:
        shape = item.callspec.params.get("shape") if hasattr(item, "callspec") else None
        is_first = shape == first_shapes.setdefault((item.path, item.originalname), shape)
        too_long = size == "quick" and item.get_closest_marker("long")
        (kept if is_first and not too_long else dropped).append(item)
    items[:] = kept
    config.hook.pytest_deselected(items=dropped)


@pytest.fixture(scope="session")
def toy(request):
    """Whether to shrink the inputs."""
    return request.config.getoption("--size") == "toy"


@pytest.fixture
def report(record_property):
    """A function that adds a row to the table of that title."""

    def add(title, row):
        # xdist cannot send NumPy's scalars.
        plain = {key: cell.item() if hasattr(cell, "item") else cell for key, cell in row.items()}
        record_property(title, plain)

    return add


@pytest.fixture
def race(benchmark, request, report, toy):
    yield (race := Race(benchmark, request.node.name.removeprefix("test_"), toy))
    if "job" in race.row:
        area = request.path.stem.removeprefix("test_").replace("_", " ")
        report(results.RACES, {"area": area} | race.row)


def pytest_collectreport(report):
    """Note whatever gave no result, so that it is not silently missing from the tables."""
    test = report.nodeid.removeprefix("benchmarks/")
    if report.failed:
        _tables[results.FAILED].append({"test": test})
    elif report.skipped:
        reason = report.longrepr[2].removeprefix("Skipped: ")
        _tables[results.SKIPPED].append({"test": test, "reason": reason})


def pytest_runtest_logreport(report):
    pytest_collectreport(report)
    if report.when == "teardown":
        for title, row in report.user_properties:
            _tables[title].append(row)


def pytest_terminal_summary(terminalreporter, config):
    if _tables and not hasattr(config, "workerinput"):
        folder = config.getoption("--results")
        terminalreporter.section("fastexpr")
        terminalreporter.write_line(results.write(_tables, folder, config.getoption("--size")))
        terminalreporter.write_line(
            f"\nWritten to {folder}: results.md, races.png, races.csv and tables.json"
        )
