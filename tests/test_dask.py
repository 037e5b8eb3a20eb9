"""The same code on a real cluster, on loopback."""

import os
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from support import assert_same_posterior, trial

import bayeslogit as bl
from bayeslogit.cli import main

DATA = trial(9000)
DATA.loc[8900:, "g"] = "only in the last partition"
DATA.loc[:20, "x"] = np.nan
FORMULA = "y ~ scale(x) * g + poly(z, 2)"


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=50,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def folder(client, tmp_path_factory):
    dd.from_pandas(DATA, npartitions=4).to_parquet(path := tmp_path_factory.mktemp("parquet"))
    return path


@pytest.mark.parametrize(
    ("formula", "model"), [(FORMULA, "logistic"), ("k ~ x + z", "softmax"), ("k ~ x + z", "lda"), ("y ~ x + z", "qda")]
)
def test_a_fit_on_partitions_is_the_fit_in_memory(formula, model, folder):
    remote, local = (bl.fit(formula, data, model=model, seed=1) for data in (folder, DATA))
    assert remote.diagnostics.ok
    assert (remote.n_rows, remote.notices) == (local.n_rows, local.notices)
    pd.testing.assert_frame_equal(remote.mle.coefficients("wald"), local.mle.coefficients("wald"), rtol=1e-6)
    name = "mean" if model == "qda" else "coefficient"
    assert_same_posterior(remote.idata.posterior[name], local.idata.posterior[name])


def test_predict_evaluate_and_risks_on_partitions(folder):
    mle, frame = bl.mle(FORMULA, DATA), dd.read_parquet(folder)
    scored, expected = mle.predict(frame), mle.predict(DATA)
    assert isinstance(scored, dd.DataFrame)
    pd.testing.assert_frame_equal(scored.compute(), expected, check_dtype=False)
    remote, local = mle.evaluate(frame), mle.evaluate(DATA)
    pd.testing.assert_frame_equal(remote.confusion, local.confusion)
    assert remote.log_loss == pytest.approx(local.log_loss)
    assert remote.auc == pytest.approx(local.auc, abs=1e-5)
    pd.testing.assert_frame_equal(mle.risks("g", data=frame), mle.risks("g"), rtol=1e-5)


def test_separation_is_found_across_partitions(client):
    data = DATA.assign(y=DATA["y"].where(DATA.index < 8900, 0))
    table = bl.mle("y ~ x + g", dd.from_pandas(data, npartitions=3)).coefficients("wald")
    pd.testing.assert_frame_equal(table, bl.mle("y ~ x + g", data).coefficients("wald"), rtol=1e-5)
    assert table["mle"].iloc[-1] == -np.inf


@pytest.mark.parametrize(("formula", "model"), [("y ~ x + g", "logistic"), ("k ~ x", "softmax"), ("k ~ x", "qda")])
def test_a_partition_with_no_usable_rows(formula, model, client):
    data = DATA.assign(x=DATA["x"].where(DATA.index >= 3000))
    frame = dd.from_pandas(data, npartitions=3)
    remote, local = (bl.fit(formula, rows, model=model, seed=1) for rows in (frame, data))
    pd.testing.assert_frame_equal(remote.mle.coefficients(), local.mle.coefficients(), rtol=1e-5)
    assert remote.mle.evaluate(frame).log_loss == pytest.approx(local.mle.evaluate().log_loss)
    pd.testing.assert_frame_equal(remote.mle.risks("x"), local.mle.risks("x"), rtol=1e-4)


def test_what_needs_the_rows_is_refused_by_name(folder):
    fit = bl.fit("y ~ x", folder, seed=1)
    calls = {
        "NUTS": lambda: bl.fit("y ~ x", folder, sampler="nuts"),
        "pymc_model": lambda: fit.pymc_model,
        "LOO": fit.loo,
        "Cross-validation": lambda: bl.cross_validate("y ~ x", folder),
    }
    for name, call in calls.items():
        with pytest.raises(bl.InputError, match=f"{name} needs the rows in memory"):
            call()


def test_the_command_line_takes_a_scheduler(client, folder, tmp_path):
    report, model, scored = (str(tmp_path / name) for name in ("report.html", "model.nc", "scored.csv"))
    scheduler = ["--scheduler", client.scheduler.address]
    assert main(["fit", str(folder), "y ~ x", *scheduler, "-o", report, "--save", model]) == 0
    assert main(["predict", model, str(folder), *scheduler, "-o", scored]) == 0
    assert "8,979 rows" in Path(report).read_text()
    assert len(pd.read_csv(scored)) == 9000


def test_killing_a_worker_changes_nothing(client, folder, tmp_path):
    def die_once(part):
        """Whoever reads the twentieth partition, some passes into the fit, dies."""
        with (tmp_path / "reads").open("ab") as log:
            log.write(b".")
            log.flush()
            if log.tell() == 20:
                os._exit(1)
        return part

    frame, workers = dd.read_parquet(folder), set(client.nthreads())
    frame = frame.map_partitions(die_once, meta=frame._meta)
    found, expected = (bl.fit(FORMULA, frame, seed=1).coefficients("wald") for _ in ("with a death", "without"))
    pd.testing.assert_frame_equal(found, expected, check_exact=True)
    assert not workers <= set(client.nthreads())
