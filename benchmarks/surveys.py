"""A survey's fit with its table of coefficients, from a frame, beside the same fit with no design."""

import time
from collections.abc import Callable

import numpy as np
import pandas as pd
from harness import store
from problems import simulated

import bayeslogit as bl

TARGET, RUNS = 1.5, 5
CASES = {"8,000 x 10, 15 strata of 2": (8_000, 15, 2), "500,000 x 10, 500 strata of 10": (500_000, 500, 10)}
DESIGN = bl.Survey(weights="w", strata="region", clusters="town")


def seconds(fitter: Callable[..., bl.Fit | bl.MLE], data: pd.DataFrame, survey: bl.Survey | None) -> float:
    start = time.perf_counter()
    fitter("y ~ .", data, survey=survey).coefficients(interval="wald")
    return time.perf_counter() - start


def run() -> None:
    rng = np.random.default_rng(0)
    for case, (rows, strata, clusters) in CASES.items():
        plain, town = simulated(rows, 10), rng.integers(strata * clusters, size=rows)
        data = plain.assign(w=rng.lognormal(0, 0.7, rows), region=town // clusters, town=town)
        for kind, fitter in {"MLE": bl.mle, "posterior": bl.fit}.items():
            runs = [(seconds(fitter, data, DESIGN), seconds(fitter, plain, None)) for _ in range(RUNS)]
            ours, theirs = np.min(runs, axis=0).tolist()
            store("surveys", f"{kind}, {case}", value={"survey": ours, "plain": theirs})
            print(f"{kind}, {case}: {ours / theirs:.2f} times the plain fit's {theirs:.3f} s; the target is {TARGET}")
