import numpy as np
import pytest
from sklearn.metrics import silhouette_samples

import fastexpr as fx
from fastexpr.qc import labels
from tests.qc.test_samples import arrays


def relabelled(data, column, changes):
    table = data.samples.copy()
    for position, label in changes.items():
        table.iloc[position, table.columns.get_loc(column)] = label
    return fx.Dataset(data, table)


def test_widths_are_those_of_scikit_learn():
    values, samples = arrays(sizes=(2, 9, 20))
    samples["tissue"][:6] = samples["tissue"][5::-1]
    table = fx.qc.label_check(fx.Dataset(values, samples), "tissue")
    expected = silhouette_samples(values.T, samples["tissue"], metric="correlation")
    np.testing.assert_allclose(table["width"], expected, atol=1e-9)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("n_samples", [16, 80])
def test_three_swapped_labels_are_found(n_samples, seed):
    data = fx.simulate.counts(3000, n_samples, log2fc=1.5, seed=seed)
    wrong = relabelled(data, "group", {0: "treated", 3: "control", 6: "treated"})
    result = fx.qc.check(wrong, "group")
    found = result.samples.query("mislabelled")
    assert found.index.tolist() == data.samples.index[[0, 3, 6]].tolist()
    assert found["resembles"].tolist() == ["control", "treated", "control"]
    assert found["clusters_with"].tolist() == ["control", "treated", "control"]
    assert set(result.flagged.index) == set(found.index)
    assert result.findings[0].startswith("3 samples may be mislabelled")


def test_a_swap_among_triplicates_is_found():
    data = fx.simulate.counts(3000, 6, log2fc=3)
    table = fx.qc.label_check(relabelled(data, "group", {0: "treated", 1: "control"}), "group")
    assert table["mislabelled"].tolist() == [True, True, *[False] * 4]


def test_negative_widths_mean_nothing_where_classes_do_not_differ():
    table = fx.qc.label_check(fx.simulate.counts(1000, 100, de_fraction=0), "group")
    assert (table["width"] < 0).sum() > 20
    assert not table["mislabelled"].any()


def test_the_findings_admit_that_overlapping_classes_cannot_be_checked():
    findings = fx.qc.check(fx.simulate.counts(500, 40, de_fraction=0), "group").findings
    assert findings[-1].endswith("a wrong label could go unnoticed.")


def test_a_wrong_label_does_not_hide_a_lack_of_reads():
    data = fx.simulate.counts(1000, 12, log2fc=4)
    counts = data.to_frame().copy()
    counts.iloc[:, 0] //= 12
    wrong = relabelled(fx.Dataset(counts, data.samples), "group", {0: "treated"})
    findings = fx.qc.check(wrong, "group").findings
    assert findings[0].startswith("1 sample may be mislabelled")
    assert any("reads, against a median" in text for text in findings)


def test_a_failed_sample_is_not_called_mislabelled():
    values, samples = arrays()
    values[:, :4] = np.random.default_rng(1).normal(8, 2, (len(values), 4))
    assert not fx.qc.label_check(fx.Dataset(values, samples), "tissue")["mislabelled"].any()


def test_a_sample_without_a_label_gets_the_class_it_resembles():
    data = fx.Dataset(*arrays())
    row = fx.qc.label_check(relabelled(data, "tissue", {2: None}), "tissue").iloc[2]
    assert row["resembles"] == row["clusters_with"] == data.samples["tissue"].iloc[2]
    assert not row["mislabelled"]


def test_large_cohorts_cluster_the_suspects_and_some_of_every_class(monkeypatch):
    monkeypatch.setattr(labels, "MOST_CLUSTERED", 20)
    data = fx.Dataset(*arrays(sizes=(80, 30, 4)))
    position = data.samples["tissue"].tolist().index("t0", 50)
    table = fx.qc.label_check(relabelled(data, "tissue", {position: "t1"}), "tissue")
    assert table["clusters_with"].count() == 20
    assert (table["clusters_with"] == "t2").sum() == 4
    assert table.query("mislabelled")["clusters_with"].to_dict() == {str(position): "t0"}


def test_one_class_is_refused():
    with pytest.raises(fx.InputError, match="two classes"):
        fx.qc.label_check(fx.Dataset(*arrays(sizes=(6, 1))), "tissue")
