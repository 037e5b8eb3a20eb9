"""The MLE with standard errors on 1,000,000 x 20, from a frame, beside statsmodels, scikit-learn and glum."""

import json
import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from harness import RUNS, in_fresh_process, store
from problems import simulated
from scipy.special import expit

ACCURACY = 1e-6

type Fitter = Callable[[pd.DataFrame], tuple[np.ndarray, np.ndarray]]


def bayeslogit() -> Fitter:
    from bayeslogit.api import mle

    return lambda data: tuple(mle("y ~ .", data).coefficients(interval="wald")[["mle", "mle_se"]].to_numpy().T)


def statsmodels() -> Fitter:
    import statsmodels.api as sm

    def fit(data: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        design = np.insert(data.drop(columns="y").to_numpy(), 0, 1, axis=1)
        found = sm.Logit(data["y"].to_numpy(), design, check_rank=False).fit(disp=False, tol=1e-4)
        return found.params, found.bse

    return fit


def _with_errors(model: object, data: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """For libraries that leave standard errors out, or take longer over them than this does."""
    x = data.drop(columns="y").to_numpy()
    model.fit(x, data["y"].to_numpy())
    estimate = np.append(model.intercept_, model.coef_)
    p = expit(estimate[0] + x @ estimate[1:])
    root = np.sqrt(p * (1 - p))
    rooted = x * root[:, None]
    edge = root @ rooted
    information = np.block([[root @ root, edge], [edge[:, None], rooted.T @ rooted]])
    return estimate, np.sqrt(np.diag(np.linalg.inv(information)))


def scikit_learn() -> Fitter:
    from sklearn.linear_model import LogisticRegression

    return partial(_with_errors, LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-6))


def glum() -> Fitter:
    from glum import GeneralizedLinearRegressor

    return partial(_with_errors, GeneralizedLinearRegressor(family="binomial", alpha=0, gradient_tol=1e-6))


FITTERS = {make.__name__: make for make in (bayeslogit, statsmodels, scikit_learn, glum)}


def run() -> None:
    runs = {
        name: min((in_fresh_process("likelihoods.py", name) for _ in range(RUNS)), key=lambda one: one["seconds"])
        for name in FITTERS
    }
    for name, one in runs.items():
        np.testing.assert_allclose(one["answer"], runs["bayeslogit"]["answer"], rtol=ACCURACY, err_msg=name)
    store("mle", value=(seconds := {name: one["seconds"] for name, one in runs.items()}))
    print("MLE, in seconds:", seconds)


if __name__ == "__main__":
    fitter, frame = FITTERS[sys.argv[1]](), simulated(1_000_000, 20)
    start = time.perf_counter()
    answer = fitter(frame)
    print(json.dumps({"seconds": time.perf_counter() - start, "answer": np.ravel(answer).tolist()}))
