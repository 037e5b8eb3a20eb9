"""20,000,000 x 20 from a folder of Parquet files, on Dask workers that together can't hold it."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from harness import store
from problems import simulated

PARTS, ROWS, WORKERS, LIMIT = 100, 200_000, 2, 700e6


def run() -> None:
    from distributed import Client, LocalCluster

    import bayeslogit as bl

    with TemporaryDirectory() as folder:
        for part in range(PARTS):
            simulated(ROWS, 20, seed=part).to_parquet(Path(folder) / f"part.{part}.parquet", use_dictionary=False)
        options = {"threads_per_worker": 1, "memory_limit": LIMIT, "host": "127.0.0.1", "dashboard_address": None}
        with LocalCluster(n_workers=WORKERS, **options) as cluster, Client(cluster) as client:
            workers, start = set(client.nthreads()), time.perf_counter()
            fit = bl.fit("y ~ .", folder, seed=1)
            seconds = time.perf_counter() - start
            assert fit.diagnostics.ok
            assert set(client.nthreads()) == workers, "a worker ran out of memory"
    # One part is a sample of the whole, so it must agree within its own errors.
    whole, part = fit.coefficients(interval="wald"), bl.mle("y ~ .", simulated(ROWS, 20)).coefficients(interval="wald")
    assert (np.abs(whole["posterior_mean"] - part["mle"]) < 4 * part["mle_se"]).all()
    assert (np.abs(whole["posterior_mean"] - whole["mle"]) < 0.2 * whole["mle_se"]).all()
    sizes = {"rows": fit.n_rows, "data_gigabytes": fit.n_rows * 21 * 8 / 1e9, "worker_gigabytes": LIMIT / 1e9}
    store(
        "cluster", value={"seconds": seconds, "workers": WORKERS, "ess": fit.diagnostics.figures["ess_bulk"], **sizes}
    )
    print(f"{fit.n_rows:,} rows on Dask: {seconds:.0f} s")
