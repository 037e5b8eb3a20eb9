"""The routes for awkward tables: rare events, an empty level, learnt scales; and interruption."""

import threading
import time

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from pymc.model.transform.conditioning import remove_value_transforms
from pytensor.compile.mode import Mode
from scipy.special import expit, softmax
from support import assert_pymc_has_the_same_likelihood, assert_same_posterior, trial

import bayeslogit as bl
from bayeslogit.blocks import check_interrupted, in_threads
from bayeslogit.posterior.diagnostics import mixing
from bayeslogit.posterior.priors import as_prior


def job_of(fit):
    fitted = fit._fitted
    return fitted.family._job(
        fitted.training_data.problem, fitted.estimate, fitted.sampling, as_prior(fitted.sampling.prior)
    )


def tall(intercept, rows=50_000):
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    return pd.DataFrame({"x": x, "y": 1 * (rng.random(rows) < expit(intercept + 0.5 * x))})


def assert_within_its_bound(fit):
    target, draws = job_of(fit).quick_target, fit._fitted.draws(200)
    values, bounds = target.expansion(draws)
    assert (np.abs(values - target.likelihood.values(draws)) <= bounds).all()
    assert np.median(bounds) < 0.02


def test_a_handful_of_events_matches_a_grid():
    fit = bl.fit("y ~ x", tall(-9), seed=1)
    job = job_of(fit)
    assert job.quick_target.sketch is not None
    assert (fit.diagnostics.sampler, fit.diagnostics.history) == ("laplace", ())
    assert_within_its_bound(fit)
    z = job.laplace.centre + np.mgrid[-8:6:45j, -7:7:45j].reshape(2, -1).T @ job.laplace.root
    weights, points, draws = softmax(job.target(z)), job.target.prior(z), fit._fitted.draws()
    mean = weights @ points
    spread = np.sqrt(weights @ (points - mean) ** 2)
    assert (draws.mean(axis=0) - mean) / spread == pytest.approx([0, 0], abs=0.06)
    assert draws.std(axis=0) == pytest.approx(spread, rel=0.05)


def test_the_rows_of_a_small_level_are_taken_exactly():
    data = tall(-1).assign(ward="a")
    data.loc[data.index[data["y"] == 0][:30], "ward"] = "b"
    fit = bl.fit("y ~ x + ward", data, seed=1)
    assert fit.diagnostics.ok
    assert job_of(fit).quick_target.expansion.exact.n_rows == 30
    assert_within_its_bound(fit)


DATA = trial(120).assign(rank=lambda d: d["y"] + (d["z"] > 1), w=np.random.default_rng(1).normal(size=120))


@pytest.mark.parametrize(("prior", "sampler"), [(bl.priors.Ridge(), "laplace"), (bl.priors.Horseshoe(), "scales")])
def test_learnt_scales_follow_plain_pymc(prior, sampler):
    fit = bl.fit("rank ~ x + z + g + w", DATA, model="ordinal", prior=prior, seed=1)
    assert (fit.diagnostics.sampler, fit.diagnostics.ok) == (sampler, True)
    plain = pm.sample(2000, chains=2, cores=1, model=fit.pymc_model, target_accept=0.95, random_seed=1, quiet=True)
    assert_same_posterior(fit.idata.posterior["coefficient"], plain.posterior["coefficient"], 0.15)
    assert_same_posterior(*(np.log(x.posterior["global_scale"]) for x in (fit.idata, plain)), 0.15)


@pytest.mark.parametrize("prior", [bl.priors.Ridge(0.5), bl.priors.Horseshoe()])
@pytest.mark.parametrize("formula", ["k ~ x + g", "y ~ 0 + x + z + w"])
def test_learnt_scales_are_pymcs_own_variables(prior, formula):
    fit = bl.fit(formula, DATA, prior=prior, seed=1)
    assert_pymc_has_the_same_likelihood(fit)
    model = remove_value_transforms(fit.pymc_model)
    free = {x.name: fit.idata.posterior[x.name].to_numpy()[0, 7] for x in model.free_RVs}
    (graph,) = model.replace_rvs_by_values([model["log_prior"]])
    wanted = model.compile_fn(graph, inputs=model.value_vars, mode=Mode("py", "fast_run"), on_unused_input="ignore")(
        free
    )
    assert fit._fitted.posterior.stats["log_prior"][0, 7] == pytest.approx(wanted, rel=1e-6)


@pytest.mark.parametrize("prior", [None, bl.priors.Ridge()])
def test_the_straightened_density_has_the_right_gradient(prior):
    job = job_of(bl.fit("rank ~ x + z + g", DATA, model="ordinal", prior=prior, seed=1))
    v = np.random.default_rng(0).normal(size=len(job.laplace.centre))
    above, below = (job.straightened(v + sign * 1e-5 * np.eye(len(v)))[0] for sign in (1, -1))
    assert job.straightened(v)[1] == pytest.approx((above - below) / 2e-5, abs=1e-5)
    assert job.straightened.gradient(v) == pytest.approx(job.straightened(v)[1], abs=1e-4)


@pytest.mark.parametrize("length", [200, 201])
def test_the_diagnostics_are_arvizs(length):
    draws = np.random.default_rng(0).normal(size=(3, length, 4)).cumsum(axis=1).round(1)  # with ties
    found, tree = mixing(draws), az.from_dict({"posterior": {"x": draws}})
    assert found["r_hat"] == pytest.approx(az.rhat(tree)["x"].to_numpy(), rel=1e-3 if length % 2 else 1e-9)
    assert found["ess_bulk"] == pytest.approx(az.ess(tree)["x"].to_numpy())
    assert found["mcse"] == pytest.approx(az.mcse(tree)["x"].to_numpy())
    assert found["ess_tail"] == pytest.approx(az.ess(tree, method="tail", prob=(0.05, 0.95))["x"].to_numpy(), rel=0.02)


def test_an_interruption_reaches_tasks_in_other_threads():
    started, stopped = threading.Event(), threading.Event()

    def task(first):
        if first:
            started.wait(5)
            raise KeyboardInterrupt
        started.set()
        try:
            for _ in range(2000):
                time.sleep(0.01)
                check_interrupted()
        except BaseException:
            stopped.set()

    with pytest.raises(KeyboardInterrupt):
        list(in_threads(task, [True, False]))
    assert not started.is_set() or stopped.wait(10)


def test_eight_hundred_levels_give_the_closed_form():
    rng = np.random.default_rng(0)
    events = rng.integers(1, 20, 800)
    data = pd.DataFrame({"site": [f"s{i:03}" for i in range(800)], "y": events, "n": 20})
    found = bl.mle("y ~ C(site)", data, trials="n").coefficients(interval="wald")
    log_odds, variances = np.log(events / (20 - events)), 1 / events + 1 / (20 - events)
    assert found["mle"].to_numpy()[1:] == pytest.approx(log_odds[1:] - log_odds[0], abs=1e-7)
    assert found["mle_se"].to_numpy()[1:] == pytest.approx(np.sqrt(variances[1:] + variances[0]), rel=1e-5)
