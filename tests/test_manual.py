"""The manual's links, names and shell examples. Its Python examples run as doctests."""

import doctest
import re
import shlex
from functools import reduce
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

import fastexpr as fx
from docs.reference import PAGES
from fastexpr.cli import main

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
TUTORIALS = [page for page in MANUAL if page.parent.name == "tutorials"]


def read(page):
    return page.read_text(encoding="utf-8")


def shell_examples(page):
    lines = re.findall(r"^fastexpr (.*)", read(page).replace("\\\n", " "), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines if " -" in line]


def anchors(page):
    titles = re.findall(r"^#+ (.*)", read(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)
def test_links_names_and_options_exist(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read(page)):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)
    for name in re.findall(r"\bfx\.(\w+(?:\.\w+)?)", read(page)):
        reduce(getattr, name.split("."), fx)
    for name, *arguments in shell_examples(page):
        main.get_command(click.Context(main), name).make_context(name, arguments)


@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.name)
def test_tutorials_run_from_the_shell(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    writes_the_study = re.search(r"```python\n(.*?)```", read(page), re.DOTALL)[1]
    exec(doctest.script_from_examples(writes_the_study), {})
    for arguments in shell_examples(page):
        result = CliRunner().invoke(main, arguments)
        assert result.exit_code == 0, result.output
        assert Path(arguments[arguments.index("-o") + 1]).exists()


def test_the_api_page_is_current():
    assert read(ROOT / "docs/api.md") == PAGES["api.md"](), "run: python docs/reference.py"


def test_the_command_page_is_current():
    # Versions of Click lay the help out differently.
    ours, theirs = read(ROOT / "docs/commands.md"), PAGES["commands.md"]()
    pattern = re.compile(r"^(?:##|  -(?!h, |-help))\s*(\S+)", re.MULTILINE)
    options = map(pattern.findall, (ours, theirs))
    assert next(options) == next(options), "run: python docs/reference.py"
