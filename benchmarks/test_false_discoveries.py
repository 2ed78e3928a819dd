"""What each count method discovers in a real cohort whose labels mean nothing."""

import numpy as np
import pytest

import fastexpr as fx
from tests.support import study

pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("ignore")]


@pytest.mark.parametrize("n_donors", [12, 129])
@pytest.mark.parametrize("method", ["voom", "edger", "deseq2"])
def test_shuffled_labels(report, toy, method, n_donors):
    cohort, rng = study("montgomery_pickrell"), np.random.default_rng(0)
    data = cohort.select(slice(2000 if toy else None), np.sort(rng.permutation(129)[:n_donors]))
    labels = rng.permutation(np.resize(["a", "b"], n_donors))
    data = fx.Dataset(data.to_frame(), data.samples.assign(label=labels))
    options = {"method": method, "shuffles": 2 if toy else 100}
    check = fx.de.null_check(data, "~ population + label", ("label", "b", "a"), **options)
    assert 0.01 < check.shuffles["nominal"].mean() < 0.15
    row = {"method": method, "donors": n_donors, "any": f"{check.false_discovery_rate:.0%}"}
    row |= {"mean": round(check.expected, 1), "most": check.shuffles["discoveries"].max()}
    report("False discoveries at 5% FDR in shuffled labels", row)
