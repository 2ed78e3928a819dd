import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import fastexpr as fx
from fastexpr.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("counts.csv").write_text("gene,Length,a-1,b\ng1,9,1,2\ng2,8,3,4\n")
    Path("samples.csv").write_text("sample,dose\nb,5\na.1,0\n")
    return lambda line: CliRunner().invoke(main, ["import", *line.split()])


@pytest.mark.parametrize("output", ["data.zarr", "data.h5ad"])
def test_import(run, output):
    line = f"counts.csv --samples samples.csv --rename a-1 a.1 -o {output}"
    assert "2 genes x 2 samples" in run(line).stderr
    data = fx.read(output)
    assert data.to_frame().to_dict("list") == {"a.1": [1, 3], "b": [2, 4]}
    assert data.samples["dose"].tolist() == [0, 5]
    assert "--overwrite" in run(line).stderr
    assert run(f"{line} --overwrite").exit_code == 0
    assert len(list(Path().iterdir())) == 3


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("count.csv -o data.zarr", "Did you mean 'counts.csv'"),
        ("counts.csv --samples samples.csv -o data.zarr", "'a-1' -> 'a.1'"),
        ("counts.csv -o counts.csv --overwrite", "replace the input"),
        ("counts.csv -o data", "End it in"),
    ],
)
def test_errors_are_one_message_and_leave_nothing(run, line, message):
    result = run(line)
    assert result.exit_code == 1
    assert message in result.stderr
    assert len(list(Path().iterdir())) == 2


@pytest.mark.parametrize("source", ["counts", "counts/*.tsv"])
def test_a_file_of_a_folder_or_pattern_is_an_input_too(run, source):
    Path("counts").mkdir()
    for name in "ab":
        Path(f"counts/{name}.tsv").write_text("g1\t1\ng2\t2\n")
    assert "replace the input" in run(f"{source} -o counts/a.tsv --overwrite").stderr
    for _ in range(2):
        assert "2 genes x 2 samples" in run(f"{source} -o counts/all.zarr --overwrite").stderr


def test_a_store_is_not_replaced_with_other_files_in_it(run):
    run("counts.csv -o data.zarr")
    Path("data.zarr/notes.txt").write_text("mine")
    assert "also holds 'notes.txt'" in run("counts.csv -o data.zarr --overwrite").stderr
    assert Path("data.zarr/notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    "command", ["import", "de --design ~dose --term dose", "normalize", "outliers"]
)
def test_messages_name_flags_where_they_exist(run, command):
    Path("marks.csv").write_text("gene;a;b\ng1;1.234;5\ng2;6;7\n")
    for line, flag in [
        ("marks.csv", "--decimal '.' or --decimal ','"),
        ("counts.csv --samples samples.csv", "--rename 'a-1' 'a.1'"),
    ]:
        said = CliRunner().invoke(main, f"{command} {line} -o out.tsv").stderr
        assert flag in said
        assert ("Only 'fastexpr import' has" in said) == (command != "import")


def test_help_loads_no_large_library():
    code = (
        "import sys; from fastexpr.cli import main; main(['--help'], standalone_mode=False)\n"
        "assert not {'numpy', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
