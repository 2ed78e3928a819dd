import numpy as np
import pandas as pd
import pytest

import fastexpr as fx


def test_counts_depend_only_on_the_seed(tmp_path):
    expected = fx.simulate.counts(3000, 30, covariates=2, seed=4)
    with fx.configure(threads=3, memory="1MiB"):
        stored = fx.simulate.counts(3000, 30, covariates=2, seed=4, store=tmp_path / "c.zarr")
    assert stored.matrix.on_disk
    pd.testing.assert_frame_equal(stored.to_frame(), expected.to_frame())
    pd.testing.assert_frame_equal(stored.genes, expected.genes)
    assert (
        not fx.simulate.counts(3000, 30, covariates=2, seed=5)
        .to_frame()
        .equals(expected.to_frame())
    )


@pytest.mark.parametrize("dispersion", [0, 0.05])
def test_counts_follow_the_stated_truth(dispersion):
    data = fx.simulate.counts(500, 400, dispersion=dispersion)
    side = np.where(data.samples["group"] == "treated", 0.5, -0.5)
    means = np.outer(data.genes["base_mean"], data.samples["depth"])
    means *= 2 ** np.outer(data.genes["log2fc"], side)
    scores = (data.to_numpy() - means) / np.sqrt(
        means + data.genes[["dispersion"]].to_numpy() * means**2
    )
    assert scores.mean() == pytest.approx(0, abs=0.01)
    assert scores.var() == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize(
    "bad", [{"n_genes": 0}, {"n_samples": 2.5}, {"de_fraction": 2}, {"seed": -1}]
)
def test_bad_arguments(bad):
    with pytest.raises(fx.InputError, match=next(iter(bad))):
        fx.simulate.counts(**bad)


def test_tissues_follow_the_stated_truth():
    data = fx.simulate.tissues(1500, 400, n_tissues=8, n_donors=100, de_fraction=0.1, log2fc=1)
    assert not data.samples.duplicated(["donor", "tissue"]).any()
    assert (data.samples.groupby("donor")[["sex", "age"]].nunique() == 1).all(axis=None)
    abundant = data.select(genes=(data.genes["base_mean"] > 200).to_numpy())
    logs = np.log2(abundant.to_frame() + 0.5) - np.log2(data.samples["depth"])
    fit = fx.de.limma(fx.Dataset(logs, data.samples), "~ tissue + sex + age + rin + ischemic_time")
    error = fit.test(("sex", "male", "female"))["log2fc"] - abundant.genes["log2fc"]
    assert error.abs().max() < 0.3
    markers = abundant.genes["marker_of"][lambda names: names != ""]
    highest = logs.T.groupby(data.samples["tissue"]).mean().idxmax()
    assert highest[markers.index].tolist() == markers.tolist()


def test_donors_add_the_stated_variance():
    options = {"n_tissues": 2, "n_donors": 2000, "de_fraction": 0}
    covariances = []
    for donor_sd in (0, 0.5):
        data = fx.simulate.tissues(100, 4000, donor_sd=donor_sd, **options)
        counts = data.to_numpy()[data.genes["base_mean"] > 200]
        logs = np.log2(counts + 0.5) - np.log2(data.samples["depth"].to_numpy())
        covariances.append(np.mean([np.cov(row[::2], row[1::2])[0, 1] for row in logs]))
    assert covariances[1] - covariances[0] == pytest.approx(0.5**2, abs=0.02)
