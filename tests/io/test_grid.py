"""Whole columns at once give what one line or cell at a time gives."""

import random

import numpy as np
import pytest

import fastexpr as fx
from fastexpr.errors import InputError
from fastexpr.io import cells
from fastexpr.io.genesets import read_gene_list
from fastexpr.io.grid import Grid, coded
from fastexpr_kernels.set_members import _digest

PLAIN = ["", "", "a", "a b", "TGF-β", "#", "```", "``", "'=x", "'a", "'", "GO:0000001", '"q"', '""']
MESSY = [" a", "a\u2003", '"', 'a"b', '"a,b"', '" a"', '"a""b"']


@pytest.mark.parametrize("words", [PLAIN, PLAIN + MESSY], ids=["plain", "messy"])
@pytest.mark.parametrize("delimiter", ["\t", ","])
def test_a_grid_agrees_with_single_lines(words, delimiter):
    rng = random.Random(0)
    for _ in range(100):
        lines = [delimiter.join(rng.choices(words, k=rng.randint(1, 4))) for _ in range(3)]
        rows = [cells.split(line, delimiter) for line in lines]
        grid = Grid.of_lines("\n".join([*lines, ""]), delimiter, 7)
        assert grid.numbers.tolist() == [7, 8, 9]
        assert [grid.row(at) for at in range(3)] == rows
        assert [grid.trimmed().row(at) for at in range(3)] == list(map(cells.trimmed, rows))
        assert [grid.restored().row(at) for at in range(3)] == list(map(cells.restored, rows))
        assert grid.filled().tolist() == [not cells.is_filler(row) for row in rows]
        column = [row[2] if len(row) > 2 else "" for row in rows]
        assert grid.column(2) == column
        for codes, distinct in grid.coded(grid.places(2)[0]), coded(bytearray(grid.packed(2))):
            assert distinct == list(dict.fromkeys(column))
            assert [distinct[code] for code in codes] == column


@pytest.mark.parametrize("cell", ["true", "[1]", '"1"', "1,2", " 1", "007", "1NA", "NANA", "1e15"])
def test_only_plain_numbers_are_read_at_once(cell):
    assert cells.plain_numbers(cells.packed(["0.5", cell])) is None


def test_results_keep_every_bit_their_gaps_and_their_ids(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.random(200) * 10.0 ** rng.integers(-320, 10, 200)
    written = [repr(value) for value in values.tolist()]
    for at, gap in {0: "", 1: "", 2: "NA", 3: "NA", 199: ""}.items():
        values[at], written[at] = np.nan, gap
    lines = [f"{at}.10,{cell}\n" for at, cell in enumerate(written)]
    (path := tmp_path / "results.csv").write_text("".join(["cluster,p_value\n", *lines]))
    table = fx.io.read_results(path)
    np.testing.assert_array_equal(table["p_value"], values)
    assert table.index.tolist() == [f"{at}.10" for at in range(200)]


def test_a_late_zero_byte_is_reported_with_its_line(tmp_path):
    (path := tmp_path / "genes.txt").write_text(f"{'G' * 99}\n" * 22_000 + "A\0B\n")
    with pytest.raises(InputError, match="line 22001: there is a zero byte"):
        read_gene_list(path)


def test_the_hash_of_a_word_depends_on_all_of_it():
    words = [b"A" * at + b"B" + b"A" * (19 - at) + bytes(9) for at in range(20)]
    assert len({_digest(np.frombuffer(word, np.uint8), 0) for word in words}) == len(words)
