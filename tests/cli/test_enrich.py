import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import fastexpr as fx
from fastexpr.cli import main
from tests.support import assert_agrees

COMPARISON = ("group", "treated", "control")


def run(arguments):
    return CliRunner().invoke(main, arguments.split())


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = fx.simulate.counts(600)
    data.write("counts.zarr")
    table = fx.de.voom(data, "~ group").test(COMPARISON)
    order = table["stat"].sort_values(ascending=False).index
    sets = {"=raised": order[:40:2].tolist(), "mixed": order[::17].tolist()}
    lines = ["\t".join([name, "na", *genes]) + "\n" for name, genes in sets.items()]
    (tmp_path / "sets.gmt").write_text("".join(lines))
    return table, sets


@pytest.mark.parametrize(
    ("method", "file"), [("gsea", "de.tsv"), ("ora", "de.parquet"), ("camera", "de.xlsx")]
)
def test_a_saved_table_gives_what_python_does(study, method, file):
    run(f"de counts.zarr --design ~group --contrast {' '.join(COMPARISON)} -o {file}")
    done = run(f"enrich {file} --sets sets.gmt --method {method} -o out.csv")
    assert done.exit_code == 0, done.output
    found, expected = pd.read_csv("out.csv", index_col=0), getattr(fx.enrich, method)(*study)
    assert found.index.tolist() == ["'=raised", "mixed"]
    assert found["size"].tolist() == expected["size"].tolist()
    assert_agrees(np.log(found["p_value"]), np.log(expected["p_value"]), 1e-9)


@pytest.mark.filterwarnings("ignore")
def test_a_matrix_a_list_and_mistakes(study, tmp_path):
    done = run(f"enrich counts.zarr --sets sets.gmt --contrast {' '.join(COMPARISON)} -o out.csv")
    assert "using TMM-scaled log2 CPM" in done.output
    assert pd.read_csv("out.csv", index_col=0).loc["'=raised", "es"] > 0.8
    (tmp_path / "list.txt").write_text("\n".join(study[1]["=raised"]))
    (tmp_path / "all.txt").write_text("\n".join(["gene", *study[0].index]))
    done = run("enrich list.txt --sets sets.gmt --universe all.txt -o out.csv --overwrite")
    assert "20 of 600 genes are selected" in done.output
    assert "--universe" in run("enrich list.txt --sets sets.gmt --method ora -o new.csv").output
    assert "--fdr does not apply" in run("enrich x.rnk --sets sets.gmt --fdr 0.1 -o new.csv").output
    assert "would replace" in run("enrich list.txt --sets sets.gmt -o list.txt").output
