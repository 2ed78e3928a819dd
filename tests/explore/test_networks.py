from functools import partial

import numpy as np
import pandas as pd
import pytest

import fastexpr as fx
from fastexpr.errors import FastexprWarning, InputError
from fastexpr.explore import networks
from tests.explore.examples import patchy, profiles


def every_edge(square, signed):
    """Both directions of each pair, by gene and then strongest first."""
    values = square.to_numpy()
    genes, partners = np.nonzero(~np.isnan(values) & ~np.eye(len(values), dtype=bool))
    found = values[genes, partners]
    strength = found if signed else np.abs(found)
    edges = {"gene": square.index[genes], "partner": square.index[partners], "correlation": found}
    edges |= {"strength": strength, "forward": genes < partners}
    return pd.DataFrame(edges).iloc[np.lexsort((-strength, genes))]


def assert_same_edges(found, expected):
    pd.testing.assert_frame_equal(found, expected.iloc[:, :3].reset_index(drop=True), rtol=1e-11)


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("on_disk", [False, True])
def test_edges_are_those_of_the_whole_matrix(signed, on_disk, tmp_path):
    data = values = profiles(300, 25)
    edges = every_edge(values.T.corr(), signed)
    strong = edges[edges["strength"] >= 0.8]
    network = fx.explore.coexpression
    with fx.configure(memory="3MiB", threads=2):
        if on_disk:
            fx.Dataset(values).write(tmp_path / "values.zarr")
            data = fx.read(tmp_path / "values.zarr")
        assert_same_edges(network(data, signed=signed), edges.groupby("gene").head(10))
        assert_same_edges(network(data, 100, signed=signed), edges.groupby("gene").head(100))
        assert_same_edges(network(data, cutoff=0.8, signed=signed), strong[strong["forward"]])
        both = network(data, 3, cutoff=0.8, signed=signed)
    assert_same_edges(both, strong.groupby("gene").head(3))


@pytest.mark.filterwarnings("ignore:.*do not vary")
@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("method", ["pearson", "spearman"])
def test_screening_loses_no_edge(method, signed, monkeypatch, tmp_path):
    values, rng = profiles(700, 400), np.random.default_rng(0)
    # Single precision cannot order the partners of these genes.
    values.iloc[::50] = values.iloc[0].to_numpy() + rng.normal(0, 2e-4, (14, 400))
    values.iloc[1] = 2.0
    ranks = values.rank(axis=1) if method == "spearman" else values
    with np.errstate(invalid="ignore"):
        square = pd.DataFrame(np.corrcoef(ranks), values.index, values.index)
    edges = every_edge(square, signed)
    if method == "spearman":  # Exact ties must not be ordered by NumPy's rounding.
        edges["strength"] = edges["strength"].round(12)
        keys = [values.index.get_indexer(edges[name]) for name in ("partner", "gene")]
        edges = edges.iloc[np.lexsort((keys[0], -edges["strength"], keys[1]))]
    cutoff = np.sort(edges["strength"])[-2002:-1999:2].mean()
    strong = edges[edges["strength"] >= cutoff]
    tiles, screen = [], networks.strong_pairs
    monkeypatch.setattr(
        networks, "strong_pairs", lambda *given: tiles.append(screen(*given)) or tiles[-1]
    )
    network = partial(fx.explore.coexpression, method=method, signed=signed)
    assert_same_edges(network(values, 3), edges.groupby("gene").head(3))
    with fx.configure(memory="8MiB", threads=2):
        fx.Dataset(values).write(tmp_path / "values.zarr")
        data = fx.read(tmp_path / "values.zarr")
        assert_same_edges(network(data, 3), edges.groupby("gene").head(3))
        assert_same_edges(network(data, cutoff=cutoff), strong[strong["forward"]])
    assert 0 < sum(len(found) for *_, found in tiles) < 700**2 / 4


def test_pairs_that_share_few_samples_and_constant_genes_have_no_edges():
    values = patchy(40, 30) + np.random.default_rng(0).normal(0, 0.01, (40, 30))
    values.iloc[0, 3:], values.iloc[1] = np.nan, 2.0
    with pytest.warns(FastexprWarning, match="no partners: 'g1'"):
        found = fx.explore.coexpression(values, 1000)
    assert_same_edges(found, every_edge(values.T.corr(min_periods=15), False))
    assert not found["gene"].isin(["g0", "g1"]).any()


def test_ties_go_to_the_earlier_gene_and_reach_the_cutoff():
    values = np.arange(1.0, 8.0) ** np.linspace(0.1, 1, 150)[:, None]
    with fx.configure(memory="2MiB"):
        found = fx.explore.coexpression(values, 2, method="spearman")
        assert len(fx.explore.coexpression(values, cutoff=1, method="spearman")) == 150 * 149 // 2
    assert found["partner"].tolist() == ["1", "2", "0", "2"] + ["0", "1"] * 148


def test_mutual_information_finds_a_curved_relation():
    values = np.random.default_rng(0).normal(size=(20, 300))
    values[7] = values[0] ** 2
    edges = fx.explore.coexpression(values, cutoff=0.3, method="mutual_information")
    assert edges[["gene", "partner"]].to_numpy().tolist() == [["0", "7"]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cutoff": 0.1}, r"about [\d,]+ edges would take .* Raise the cutoff"),
        ({"top": 1000}, "1,000 partners for each of 2,000 genes would take"),
        ({"top": 0.8}, "use cutoff="),
        ({"cutoff": 80}, "cutoff must be"),
        ({"method": "euclidean"}, "method must be"),
        ({"min_shared": 11}, "min_shared must be"),
    ],
)
def test_refusals(options, message):
    with fx.configure(memory="20MiB"), pytest.raises(InputError, match=message):
        fx.explore.coexpression(profiles(2000, 10), **options)
