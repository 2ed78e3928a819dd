"""OUTRIDER's input, its independence of how it is run, and the reuse of a model."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import fastexpr as fx
from fastexpr.cli import main
from tests.outliers.cohorts import hidden_factor_counts, plant

outrider, Model = fx.outliers.outrider, fx.outliers.OutriderModel


@pytest.fixture(scope="module")
def everyone():
    return plant(hidden_factor_counts(400, 46, 3), 0.005, 0)[0]


@pytest.fixture(scope="module")
def counts(everyone):
    return everyone.iloc[:, :40]


@pytest.fixture(scope="module")
def result(counts):
    return outrider(counts)


def assert_same(ours, reference, genes=None, samples=None):
    for name in ("p_values", "p_adj", "z_scores"):
        frame = getattr(reference, name).select(genes, samples).to_frame()
        other = getattr(ours, name).to_frame().loc[frame.index, frame.columns]
        np.testing.assert_allclose(other, frame, rtol=1e-6, atol=1e-9 * (name == "z_scores"))


def test_order_does_not_matter(counts, result):
    shuffled = counts.sample(frac=1, random_state=0).sample(frac=1, axis=1, random_state=0)
    assert_same(outrider(shuffled), result)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_store_in_small_strips_gives_the_same(counts, result, tmp_path, threads):
    with fx.configure(threads=threads, memory="1MiB"):
        fx.Dataset(counts).write(tmp_path / "counts.zarr")
        stored = outrider(fx.read(tmp_path / "counts.zarr"))
        assert stored.p_values.matrix.on_disk
        assert stored.p_adj.matrix.on_disk
        assert_same(stored, result)
        stored.expected.write(tmp_path / "expected.zarr")
        with pytest.raises(fx.InputError, match="would change the input"):
            stored.expected.write(tmp_path / "counts.zarr", overwrite=True)
    pd.testing.assert_frame_equal(stored.hits, result.hits)
    pd.testing.assert_frame_equal(
        fx.read(tmp_path / "expected.zarr").to_frame(), result.expected.to_frame()
    )
    some = {"genes": ["g9", "g2"], "samples": ["s30", "s1"]}
    pd.testing.assert_frame_equal(
        stored.normalized.select(**some).to_frame(), result.normalized.select(**some).to_frame()
    )


def test_new_samples_change_no_earlier_call_nor_each_other(everyone, result):
    together = result.model.score(everyone)
    assert_same(together, result)
    assert_same(together, result.model.score(everyone[["s43"]]))


def test_new_samples_are_matched_by_gene_name(everyone, result):
    new = everyone.iloc[:, 40:].copy()
    gene = new.median(axis=1).idxmax()
    new.loc[gene, "s41"] //= 20
    extra = pd.DataFrame(99, ["other"], new.columns)
    kept = new[result.genes["status"] == "ok"]
    scored = result.model.score(pd.concat([extra, kept[::-1]]))
    assert_same(scored, result.model.score(new), kept.index)
    assert scored.genes["status"]["other"] == "not in the model"
    assert (gene, "s41") in zip(scored.hits["gene"], scored.hits["sample"], strict=True)
    with pytest.raises(fx.InputError, match=f"has no gene '{gene}'"):
        result.model.score(new.drop(index=gene))


@pytest.mark.filterwarnings("ignore:Gene ids repeat")
def test_repeated_gene_ids_are_matched_only_in_the_same_order(counts, result):
    repeated = counts.rename(index={"g1": "g0"})
    model = outrider(repeated).model
    assert len(model.score(repeated).hits) == len(result.hits)
    with pytest.raises(fx.InputError, match="repeats the gene 'g0'"):
        model.score(repeated[::-1])


def test_a_saved_model_scores_alike(everyone, result, tmp_path):
    path = tmp_path / "model.npz"
    result.model.write(path)
    pd.testing.assert_frame_equal(
        Model.read(path).score(everyone).hits, result.model.score(everyone).hits
    )
    with pytest.raises(FileExistsError, match="overwrite=True"):
        result.model.write(path)
    with pytest.raises(fx.InputError, match=r"ending in \.npz"):
        result.model.write(tmp_path / "counts.tsv")
    np.savez(tmp_path / "other.npz", x=[1])
    for content in (path.read_bytes()[:5000], b"", (tmp_path / "other.npz").read_bytes()):
        path.write_bytes(content)
        with pytest.raises(fx.InputError, match="not a whole OUTRIDER model"):
            Model.read(path)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda x: x.iloc[:, :9], {}, "at least 10 samples"),
        (lambda x: x.iloc[:19], {}, "at least 20 genes"),
        (lambda x: fx.normalize.log_cpm(x), {}, "log"),
        (lambda x: x + 0.25, {}, "round_counts=True"),
        (lambda x: x.assign(s3=0), {}, "Sample 's3' has no counts"),
        (lambda x: x.assign(s3=1 * (x.median(axis=1) < 3)), {}, "'s3' has no counts in the mod"),
        (lambda x: x, {"dimension": 21}, "from 0 to 20"),
        (lambda x: x, {"alpha": 5}, "alpha"),
        (lambda x: x, {"min_count": 0}, "min_count"),
    ],
)
def test_bad_input_is_refused(counts, change, options, message):
    with pytest.raises(fx.InputError, match=message):
        outrider(change(counts), **options)


def test_estimated_counts_are_rounded_on_request(counts, result):
    assert_same(outrider(counts + 0.25, round_counts=True), result)


def test_counts_changed_after_the_fit_are_noticed(counts):
    values = counts.to_numpy().copy()
    result = outrider(values)
    values *= 2
    with pytest.raises(fx.InputError, match="changed in place"):
        _ = result.p_values


def test_the_command_fits_saves_and_scores(everyone, counts, result, tmp_path, monkeypatch):
    def run(arguments, status=0):
        done = CliRunner().invoke(main, f"outliers -o hits.csv --overwrite {arguments}")
        assert done.exit_code == status, done.output
        return done.stderr

    monkeypatch.chdir(tmp_path)
    counts.to_csv("cohort.csv")
    everyone.iloc[:, 40:].to_csv("new.csv")
    said = run("cohort.csv --method outrider --save-model m.npz --per-gene genes.csv")
    assert "3 latent factors" in said
    pd.testing.assert_frame_equal(pd.read_csv("hits.csv"), result.hits)
    assert pd.read_csv("genes.csv")["status"].tolist() == result.genes["status"].tolist()
    run("new.csv --method outrider --model m.npz --alpha 0.2")
    expected = result.model.score(everyone.iloc[:, 40:], alpha=0.2)
    pd.testing.assert_frame_equal(pd.read_csv("hits.csv"), expected.hits)
    run("new.csv --method outrider --model m.npz --alpha 1e-200")
    assert pd.read_csv("hits.csv").shape == (0, 8)
    assert "fits nothing" in run("new.csv --method outrider --model m.npz --dimension 2", 2)
    assert "need --method outrider" in run("new.csv --model m.npz", 2)
    assert "does not apply to outrider" in run("cohort.csv --method outrider --threshold 2", 2)
    assert ".npz" in run("cohort.csv --method outrider --save-model cohort.csv", 1)
