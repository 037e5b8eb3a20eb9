"""Simulation-based calibration. Run as a script for the full size; the tests run a small one.

Coefficients come from the default prior as its documentation states it, and outcomes from them. If the posterior is
right, the truth's rank among the draws is uniform. Keeping only some data sets, by what they contain, leaves that so.
"""

import sys

import numpy as np
import pandas as pd
from scipy import special, stats

import bayeslogit as bl

CASES = {"ordinary": (150, 1.0), "few rows": (12, 1.0), "rare events": (300, 0.03), "tall": (8000, 1.0)}
LEVEL = 0.001


def simulate(rows, most_events, rng):
    design = np.column_stack([np.ones(rows), rng.uniform(0, 100, rows), rng.permutation(rows) % 2])
    while True:
        slopes = rng.normal(0, 2.5, 2) / [design[:, 1].std(), 1]
        truth = np.array([rng.normal(0, 5) - design[:, 1:].mean(axis=0) @ slopes, *slopes])
        y = rng.binomial(1, special.expit(design @ truth))
        if 0 < y.mean() < most_events:
            return design, y, truth


def ranks(case, sampler, count, seed=0):
    """Of each coefficient, and of the log-likelihood, which is sensitive to their joint shape."""
    rng, found = np.random.default_rng(seed), []
    for run in range(count):
        design, y, truth = simulate(*CASES[case], rng)
        data = pd.DataFrame({"x": design[:, 1], "t": design[:, 2], "y": y})
        fit = bl.fit("y ~ x + t", data, sampler=sampler, seed=run, **({"chains": 2} if sampler == "nuts" else {}))
        draws = np.vstack([truth, fit.idata.posterior["coefficient"].to_numpy().reshape(-1, 3)[::8]])
        quantities = np.column_stack([draws, special.log_expit((2 * y - 1) * (draws @ design.T)).sum(axis=1)])
        found.append(((quantities[1:] < quantities[0]).sum(axis=0) + rng.random(4)) / len(draws))
    return np.array(found)


def smallest_p(found):
    """Over tests of each quantity's location and spread, adjusted for their number."""
    folded = np.abs(2 * found - 1)
    return min(1.0, 8 * min(stats.kstest(column, "uniform").pvalue for column in (*found.T, *folded.T)))


if __name__ == "__main__":
    count, results = int(sys.argv[1]) if sys.argv[1:] else 300, []
    for sampler, runs in (("auto", count), ("nuts", count // 4)):
        for case in CASES:
            results.append(smallest_p(ranks(case, sampler, runs)))
            print(f"{sampler:5} {case:12} {runs} fits: p = {results[-1]:.3f}", flush=True)
    sys.exit(int(min(results) < LEVEL))
