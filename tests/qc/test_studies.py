import numpy as np

import fastexpr as fx
from tests.qc.test_labels import relabelled
from tests.support import data_path, study


def test_the_worst_yeast_replicates_are_those_that_the_authors_excluded():
    folder = data_path("rnaseq/yeast_snf2_48rep")
    data = fx.read(sorted(folder.glob("*.tar.gz")))
    data.samples["strain"] = data.samples.index.str.split("_").str[0]
    excluded = {name.removesuffix(".bam") for name in (folder / "exclude.lst").read_text().split()}
    worst = fx.qc.check(data, "strain").samples.nsmallest(10, "rank").index
    assert len(excluded) == 10
    assert len(excluded & set(worst)) >= 8


def test_batch_and_cancer_are_confounded_in_bladderbatch():
    findings = fx.qc.check(study("bladderbatch"), "cancer").findings
    assert any(text.startswith("'batch' and 'cancer' are confounded") for text in findings)


def test_the_library_type_is_named_as_the_cause_in_pasilla():
    text = " ".join(fx.qc.check(study("pasilla"), "condition").findings)
    assert "'treated1' has 'single-read' for 'type', unlike most of its peers" in text
    assert "is explained by 'type'" in text


def test_most_swapped_labels_are_found_in_golub():
    data, rng = study("golub"), np.random.default_rng(0)
    other = data.samples["class"].map({"ALL": "AML", "AML": "ALL"})
    found = others = 0
    for _ in range(10):
        swapped = rng.choice(38, 3, replace=False)
        wrong = relabelled(data, "class", {place: other.iloc[place] for place in swapped})
        called = fx.qc.label_check(wrong, "class")["mislabelled"].to_numpy()
        found += called[swapped].sum()
        others += np.delete(called, swapped).sum()
    assert found >= 22
    assert others <= 5
