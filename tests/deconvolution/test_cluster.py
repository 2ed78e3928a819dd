import anndata
import distributed
import numpy as np
import pandas as pd
from scipy import sparse

import fastexpr as fx
from tests.deconvolution import cases


def test_workers_do_every_pass_over_files(tmp_path):
    def stored(frame, name):
        fx.Dataset(frame).write(tmp_path / f"{name}.zarr")
        return fx.read(tmp_path / f"{name}.zarr")

    mixtures, signature = cases.mixtures(n_types=3)
    obs = pd.DataFrame({"type": np.tile(signature.columns, 30)}).rename(index="cell{}".format)
    counts = sparse.csr_matrix(np.random.default_rng(0).poisson(signature[obs["type"]].T / 100))
    anndata.AnnData(counts, obs, signature[[]]).write_h5ad(tmp_path / "cells.h5ad")
    bulk, cells, cohort = stored(mixtures, "bulk"), fx.read(tmp_path / "cells.h5ad"), cases.cohort()
    cohort = cohort._replace(data=stored(cohort.data, "x"), dosages=stored(cohort.dosages, "g"))
    jobs = [
        lambda: fx.deconvolution.svr(bulk, signature, quantile_normalize=True).fractions,
        lambda: fx.deconvolution.qp(bulk, signature, other=True).fractions,
        lambda: fx.deconvolution.signature(cells, "type"),
        lambda: fx.deconvolution.interactions(*cohort),
    ]
    expected = [job() for job in jobs]
    options = {"n_workers": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        done = [0]
        for job, table in zip(jobs, expected, strict=True):
            pd.testing.assert_frame_equal(job(), table)
            done += client.run(lambda dask_worker: dask_worker.state.executed_count).values()
    assert (np.diff(done) > 0).all()
