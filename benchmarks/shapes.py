"""Awkward but ordinary tables, each beside its own yardstick. Every run is a fresh process, with imports done."""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import NamedTuple

import numpy as np
import pandas as pd
from harness import RUNS, in_fresh_process, store
from problems import few_signals, hospitals, simulated, with_an_empty_level, with_events
from scipy.special import expit

import bayeslogit as bl
from bayeslogit.posterior.priors import Prior

type Answer = tuple[np.ndarray, float]  # with the share of the time that counts
type Timed = Callable[[], Answer | Callable[[], Answer]]  # what it leaves to a function isn't timed
type Side = Callable[[pd.DataFrame], Timed]

EFFECTIVE_DRAWS = 1000


def _numeric(data: pd.DataFrame) -> list[str]:
    return list(data.filter(like="x"))


def our_mle(data: pd.DataFrame) -> Timed:
    def run() -> Answer:
        table = bl.mle("y ~ .", data).coefficients(interval="wald")
        return table[table.index.get_level_values(-1).isin(_numeric(data))][["mle", "mle_se"]].to_numpy().T, 1

    return run


def glum(data: pd.DataFrame) -> Timed:
    """Where some levels have no events it stops at large coefficients, and says nothing."""
    from glum import GeneralizedLinearRegressor

    def run() -> Answer:
        x, count = data.drop(columns="y").astype({"hospital": "category"}), len(_numeric(data))
        model = GeneralizedLinearRegressor(family="binomial", alpha=0, gradient_tol=1e-6, drop_first=True)
        errors = model.fit(x, data["y"]).std_errors(x, data["y"], robust=False, dispersion=1)
        errors *= np.sqrt(1 - len(errors) / len(data))  # it allows for the degrees of freedom
        return np.array([model.coef_[:count], errors[1 : 1 + count]]), 1

    return run


def scikit_learn(data: pd.DataFrame) -> Timed:
    """It gives no errors, so ours aren't compared."""
    from sklearn.linear_model import LogisticRegression

    def run() -> Answer:
        model = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-8).fit(data[_numeric(data)], data["y"])
        return (model.coef_[1:] - model.coef_[0]).reshape(1, -1), 1

    return run


def _summary(coefficients: np.ndarray, scale: np.ndarray | None) -> Answer:
    """With a learnt scale, the time counts for each 1,000 effective draws of the worst among it and the others."""
    from arviz_stats.base import array_stats

    moments = np.array([coefficients.mean(axis=(0, 1)), coefficients.std(axis=(0, 1))])
    if scale is None:
        return moments, 1
    return moments, EFFECTIVE_DRAWS / array_stats.ess(np.moveaxis(np.dstack([coefficients, scale]), -1, 0)).min()


def our_posterior(prior: Prior | None, data: pd.DataFrame) -> Timed:
    def run() -> Callable[[], Answer]:
        fit = bl.fit("y ~ .", data, prior=prior, seed=1)
        assert fit.diagnostics.ok, fit.diagnostics
        return lambda: _summary(fit.idata.posterior["coefficient"].to_numpy(), fit.idata.posterior.get("global_scale"))

    return run


def plenty_of_events(data: pd.DataFrame) -> Timed:
    return our_posterior(None, with_events(len(data), len(data) // 4))


def nutpie(prior: Prior, data: pd.DataFrame) -> Timed:
    """On the very model that `pymc_model` gives, compiled beforehand, with nutpie's defaults."""
    import nutpie

    model = bl.fit("y ~ .", data, prior=prior, seed=1).pymc_model
    compiled = nutpie.compile_pymc_model(model, var_names=["coefficient", "global_scale"])

    def run() -> Callable[[], Answer]:
        trace = nutpie.sample(compiled, chains=4, draws=1000, seed=1, progress_bar=False)
        return lambda: _summary(trace.posterior["coefficient"].to_numpy(), trace.posterior["global_scale"])

    return run


def our_predictions(data: pd.DataFrame) -> Timed:
    fit = bl.fit("y ~ .", data[:5000], seed=1)
    return lambda: (fit.predict(data)[["p[1]", "lower[1]", "upper[1]"]].to_numpy()[::100].T, 1)


def numpy(data: pd.DataFrame) -> Timed:
    draws = bl.fit("y ~ .", data[:5000], seed=1).idata.posterior["coefficient"].to_numpy().reshape(4000, -1)

    def run() -> Answer:
        design = np.insert(data[_numeric(data)].to_numpy(), 0, 1, axis=1)
        each = (expit(rows @ draws.T) for rows in np.array_split(design, len(design) // 1000))
        return np.hstack([[p.mean(axis=1), *np.quantile(p, [0.025, 0.975], axis=1)] for p in each])[:, ::100], 1

    return run


class Shape(NamedTuple):
    title: str
    load: Callable[[], pd.DataFrame]
    ours: Side
    yardstick: Side
    named: str
    target: float  # the yardstick's time over ours
    agreement: str = "exact"  # of the answers; or "sampled", to Monte Carlo error; or "", if the data differs


RIDGE, HORSESHOE, DEFAULT = bl.priors.Ridge(), bl.priors.Horseshoe(), partial(our_posterior, None)
PLENTY, EACH = "ours, with plenty of events", "for 1,000 effective draws"
SHAPES = {
    "uneven": Shape(
        "MLE, 100,000 rows, 500 uneven levels, some with no events",
        partial(hospitals, 100_000, 500, False),
        our_mle,
        glum,
        "glum",
        1,
    ),
    "even": Shape(
        "MLE, 100,000 rows, 1,500 even levels", partial(hospitals, 100_000, 1500, True), our_mle, glum, "glum", 2
    ),
    "classes": Shape(
        "MLE, 10,000 x 10, 50 classes", partial(simulated, 10_000, 10, 50), our_mle, scikit_learn, "scikit-learn", 2
    ),
    "rare": Shape(
        "posterior, 500,000 x 10, about 20 events",
        partial(with_events, 500_000, 20),
        DEFAULT,
        plenty_of_events,
        PLENTY,
        1 / 3,
        "",
    ),
    "empty": Shape(
        "posterior, 500,000 x 10, a 30-row level with no events",
        partial(with_an_empty_level, 500_000),
        DEFAULT,
        plenty_of_events,
        PLENTY,
        1 / 3,
        "",
    ),
    "ridge": Shape(
        f"ridge, 500 x 30, {EACH}",
        partial(few_signals, 500, 30, 30),
        partial(our_posterior, RIDGE),
        partial(nutpie, RIDGE),
        "nutpie",
        10,
        "sampled",
    ),
    "horseshoe": Shape(
        f"horseshoe, 200 x 50, {EACH}",
        partial(few_signals, 200, 50, 5),
        partial(our_posterior, HORSESHOE),
        partial(nutpie, HORSESHOE),
        "nutpie",
        3,
        "sampled",
    ),
    "predict": Shape("`predict`, 100,000 x 12", partial(simulated, 100_000, 12), our_predictions, numpy, "NumPy", 8),
}


def measure(name: str) -> None:
    runs = [{side: in_fresh_process("shapes.py", name, side) for side in ("ours", "yardstick")} for _ in range(RUNS)]
    ours, theirs = (np.array(run["answer"]) for run in runs[0].values())
    if SHAPES[name].agreement == "exact":
        np.testing.assert_allclose(ours[: len(theirs)], theirs, rtol=2e-3, atol=1e-5, err_msg=name)
    elif SHAPES[name].agreement == "sampled":
        np.testing.assert_array_less(np.abs(ours - theirs) / ours[1], 0.25, err_msg=name)
    store("shapes", name, value=(seconds := {side: min(run[side]["seconds"] for run in runs) for side in runs[0]}))
    print(name, seconds)


def run() -> None:
    for name in SHAPES:
        measure(name)


if __name__ == "__main__":
    for module in ("bayeslogit.api", "bayeslogit.posterior.steps", "arviz_stats.base", "pytensor.link.c.exceptions"):
        import_module(module)
    shape = SHAPES[sys.argv[1]]
    work = getattr(shape, sys.argv[2])(shape.load())
    start = time.perf_counter()
    found = work()
    seconds = time.perf_counter() - start
    answer, share = found() if callable(found) else found
    print(json.dumps({"seconds": share * seconds, "answer": answer.tolist()}))
