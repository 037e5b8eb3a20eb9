"""One timed posterior in this fresh process: `posterior_worker.py PROBLEM FITTER SEED` prints JSON.

Imports and the data come before the clock. It runs from the data frame to R-hat and bulk and tail ESS.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any

import arviz as az
import numpy as np
import nutpie  # noqa: F401
import pandas as pd
import pymc as pm
import pytensor.link.c.exceptions  # noqa: F401  (PyTensor imports this, and setuptools, on first use)
from problems import POSTERIORS, Problem

import bayeslogit as bl
import bayeslogit.api
import bayeslogit.posterior.steps

type Timed = Callable[[], Any]
type ToDraws = Callable[[Any], tuple[np.ndarray, float]]  # (chain, draw, quantity) in the data's units; its own ESS

CORES = min(4, os.cpu_count() or 1)


def least_ess(draws: np.ndarray) -> float:
    return float(az.ess(np.moveaxis(draws / draws.std(axis=(0, 1)), -1, 0), chain_axis=1, draw_axis=2).min())


def flat(*variables: Any) -> np.ndarray:
    return np.concatenate([np.reshape(np.asarray(x), (*x.shape[:2], -1)) for x in variables], axis=-1)


def check(idata: Any, names: list[str]) -> Any:
    az.rhat(idata, var_names=names)
    az.ess(idata, var_names=names)
    az.ess(idata, var_names=names, method="tail", prob=(0.05, 0.95))
    return idata


def ours(problem: Problem, data: pd.DataFrame, seed: int) -> tuple[Timed, ToDraws]:
    def to_draws(fit: Any) -> tuple[np.ndarray, float]:
        assert fit.diagnostics.ok, fit.diagnostics
        posterior = fit.idata.posterior
        names = ["mean", "covariance"] if "mean" in posterior else ["coefficient", "variation"]
        return flat(*(posterior[name] for name in names if name in posterior)), 0

    # The peers get one scale for every slope, so the default's cap is lifted.
    prior = None if problem.options.get("model") in ("lda", "qda") else bl.priors.Normal()
    return lambda: bl.fit(problem.formula, data, prior=prior, seed=seed, **problem.options), to_draws


def bambi(problem: Problem, data: pd.DataFrame, seed: int, backend: str) -> tuple[Timed, ToDraws]:
    """Bambi gets the standardised columns on which our prior is independent, which spares it that work."""
    import bambi as bmb

    # The columns don't depend on the classes, so they come from a two-class fit.
    outcome = problem.formula.split()[0]
    classes = sorted(data[outcome].unique())
    fitted = bl.mle(problem.formula, data, event=classes[-1])._fitted
    space = fitted.family.prior_space(fitted.training_data.problem)
    slopes = space.slopes
    if slopes.shape[1] >= len(slopes):  # a categorical's spare coordinate
        left, lengths, _ = np.linalg.svd(slopes, full_matrices=False)
        slopes = (left * lengths)[:, :-1]
    names = [f"z{j}" for j in range(slopes.shape[1])]
    frame = pd.DataFrame(fitted.model.rows(fitted.training_data.table.sample).design @ slopes, columns=names)
    codes = np.searchsorted(classes, data[outcome])
    frame["y"] = codes if len(classes) == 2 else pd.Categorical(codes.astype(str))
    to_user = space.to_user @ np.hstack([space.intercepts, slopes])
    priors = {"Intercept": bmb.Prior("Normal", mu=0, sigma=5), "common": bmb.Prior("Normal", mu=0, sigma=2.5)}

    groups = list(fitted.spec.levels)  # each has an intercept alone
    frame[groups] = data[groups].astype(str).to_numpy()
    terms, spreads = [*names, *(f"(1 | {name})" for name in groups)], [f"1|{name}_sigma" for name in groups]
    priors["group_specific"] = bmb.Prior("Normal", mu=0, sigma=bmb.Prior("Exponential", lam=0.5))

    family, first = "bernoulli" if len(classes) == 2 else "categorical", "Intercept"
    if problem.options.get("model") == "ordinal":
        # Dirichlet(1) shares at the centre are cuts that are standard logistic, in order.
        ordered = {"transform": pm.distributions.transforms.ordered, "initval": np.linspace(-1, 1, len(classes) - 1)}
        priors = {"threshold": bmb.Prior("Logistic", mu=0, s=1, **ordered), "common": priors["common"]}
        family, first, frame["y"] = "cumulative", "threshold", pd.Categorical(codes, ordered=True)
        n_cuts = len(classes) - 1
        to_user = np.hstack(
            [np.eye(n_cuts + len(to_user) - 1, n_cuts), np.vstack([-to_user[[0] * n_cuts], to_user[1:]])[:, 1:]]
        )

    def run() -> Any:
        formula = f"y ~ {' + '.join(terms)}"
        model = bmb.Model(formula, frame, family=family, priors=priors, auto_scale=False, center_predictors=False)
        options = {"draws": 1000, "chains": 4, "cores": CORES, "random_seed": seed, "progressbar": False}
        return check(model.fit(inference_method=backend, **options), [first, *names, *spreads])

    def to_draws(idata: Any) -> tuple[np.ndarray, float]:
        variables = [idata.posterior[name].to_numpy() for name in [first, *names]]
        own = flat(*variables) if family == "cumulative" else np.stack(variables, axis=-1)
        rest = [idata.posterior[name] for name in spreads]
        return flat(own @ to_user.T, *rest), least_ess(flat(own, *rest))

    return run, to_draws


def plain_pymc(problem: Problem, data: pd.DataFrame, seed: int) -> tuple[Timed, ToDraws]:
    """LDA or QDA as one would write it: the same prior, standardised rows, and an observed MvNormal for each class."""
    y, raw = data["y"].to_numpy(), data.drop(columns="y").to_numpy()
    centre, scale, size = raw.mean(axis=0), raw.std(axis=0), raw.shape[1]
    groups = [((raw - centre) / scale)[y == k] for k in range(y.max() + 1)]
    own = [np.cov(x.T, ddof=0) for x in groups]
    within = [np.average(own, axis=0, weights=[len(x) for x in groups])] if problem.options["model"] == "lda" else own
    covariances = len(within)
    names = [*(f"mean{k}" for k in range(len(groups))), *(f"precision{g}" for g in range(covariances))]

    def run() -> Any:
        with pm.Model():
            pm.Categorical("y", pm.Dirichlet("share", np.ones(len(groups))), observed=y)
            inverse_scales = np.linalg.inv((size + 2) * np.array(within))  # with so many rows, ours adds no more
            precisions = [pm.Wishart(f"precision{g}", size + 2, inverse_scales[g]) for g in range(covariances)]
            for k, x in enumerate(groups):
                mean = pm.MvNormal(f"mean{k}", x.mean(axis=0), tau=precisions[k % covariances] / 100)
                pm.MvNormal(f"x{k}", mean, tau=precisions[k % covariances], observed=x)
            return check(pm.sample(1000, chains=4, cores=CORES, random_seed=seed, progressbar=False), names)

    def to_draws(idata: Any) -> tuple[np.ndarray, float]:
        values = [idata.posterior[name].to_numpy() for name in names]
        means = [centre + scale * mean for mean in values[: len(groups)]]
        return flat(*means, *(np.linalg.inv(x) * np.outer(scale, scale) for x in values[len(groups) :])), 0

    return run, to_draws


def main(name: str, fitter: str, seed: str) -> None:
    problem = POSTERIORS[name]
    arguments = (problem, problem.load(), int(seed))
    if fitter.startswith("bambi"):
        run, to_draws = bambi(*arguments, fitter.removeprefix("bambi-"))
    else:
        run, to_draws = {"bayeslogit": ours, "pymc": plain_pymc}[fitter](*arguments)
    start, used = time.perf_counter(), sum(os.times()[:4])
    result = run()
    seconds, used = time.perf_counter() - start, sum(os.times()[:4]) - used
    if problem.slow and fitter != "bayeslogit":
        # A run of many minutes may share the machine, so it's charged only what it would take on fully used cores.
        seconds = min(seconds, used / CORES)
    draws, own_ess = to_draws(result)
    moments = {"mean": draws.mean(axis=(0, 1)).tolist(), "sd": draws.std(axis=(0, 1)).tolist()}
    print(json.dumps({"seconds": seconds, "ess": max(least_ess(draws), own_ess), **moments}))


if __name__ == "__main__":
    main(*sys.argv[1:])
