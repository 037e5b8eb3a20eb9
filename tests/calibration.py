"""Simulation-based calibration. Run as a script for the full size; the tests run a small one.

Coefficients come from `priors.Normal()` as its documentation states it, and outcomes from them. If the posterior is
right, the truth's rank among the draws is uniform. Keeping only some data sets, by what they contain, leaves that so.

Ranks need hundreds of fits to show a width that is a fifth off. So fits are also set beside their exact posterior,
by quadrature, which shows that from one.
"""

import sys
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

import bayeslogit as bl

CASES = {"ordinary": (150, 1.0), "few rows": (12, 1.0), "rare events": (300, 0.03), "tall": (8000, 1.0)}
LEVEL = 0.001
SLOPE_SD, CENTRE_SD = 2.5, 5
GRID = np.sinh(np.linspace(-2.8, 2.8, 17))  # in standard deviations: close in the middle, and out to 8
COMPARED = 8  # the fits of each case that are set beside quadrature
MAX_SHIFT, MAX_STRETCH = 0.1, 0.06  # averaged over those fits: four Monte Carlo errors or more at an ESS of 400


class Trial(NamedTuple):
    design: np.ndarray
    y: np.ndarray
    truth: np.ndarray
    draws: np.ndarray


def simulate(rows, most_events, rng):
    design = np.column_stack([np.ones(rows), rng.uniform(0, 100, rows), rng.permutation(rows) % 2])
    while True:
        slopes = rng.normal(0, SLOPE_SD, 2) / [design[:, 1].std(), 1]
        truth = np.array([rng.normal(0, CENTRE_SD) - design[:, 1:].mean(axis=0) @ slopes, *slopes])
        y = rng.binomial(1, special.expit(design @ truth))
        if 0 < y.mean() < most_events:
            return design, y, truth


def trials(case, sampler, count, seed=0):
    rng, found = np.random.default_rng(seed), []
    options = {"prior": bl.priors.Normal(), "sampler": sampler, "chains": 2 if sampler == "nuts" else 4}
    for run in range(count):
        design, y, truth = simulate(*CASES[case], rng)
        fit = bl.fit("y ~ x + t", pd.DataFrame({"x": design[:, 1], "t": design[:, 2], "y": y}), seed=run, **options)
        found.append(Trial(design, y, truth, fit.idata.posterior["coefficient"].to_numpy().reshape(-1, 3)))
    return found


def log_likelihood(trial, points):
    return special.log_expit((2 * trial.y - 1) * (points @ trial.design.T)).sum(axis=1)


def ranks(fitted):
    """Of each coefficient, and of the log-likelihood, which is sensitive to their joint shape."""
    rng, found = np.random.default_rng(0), []
    for trial in fitted:
        draws = np.vstack([trial.truth, trial.draws[::8]])
        quantities = np.column_stack([draws, log_likelihood(trial, draws)])
        found.append(((quantities[1:] < quantities[0]).sum(axis=0) + rng.random(4)) / len(draws))
    return np.array(found)


def exact_moments(trial):
    """The posterior's means and standard deviations. The draws only say where to lay the grid."""
    nodes = np.stack(np.meshgrid(GRID, GRID, GRID), axis=-1).reshape(-1, 3)
    points = trial.draws.mean(axis=0) + nodes @ np.linalg.cholesky(np.cov(trial.draws.T)).T
    centre, slopes = points @ trial.design.mean(axis=0), points[:, 1:] * [trial.design[:, 1].std(), 1]
    log_prior = -((centre / CENTRE_SD) ** 2 + ((slopes / SLOPE_SD) ** 2).sum(axis=1)) / 2
    log_spacing = np.log(np.hypot(1, nodes)).sum(axis=1)
    weights = special.softmax(log_likelihood(trial, points) + log_prior + log_spacing)
    mean = weights @ points
    return mean, np.sqrt(weights @ (points - mean) ** 2)


def errors(fitted):
    """The worst coefficient's average error in its mean and in its standard deviation, as shares of the exact one."""
    found = []
    for trial in fitted[:COMPARED]:
        mean, sd = exact_moments(trial)
        found.append([(trial.draws.mean(axis=0) - mean) / sd, trial.draws.std(axis=0) / sd - 1])
    return np.abs(np.mean(found, axis=0)).max(axis=1)


def matches_quadrature(fitted):
    return bool((errors(fitted) < [MAX_SHIFT, MAX_STRETCH]).all())


def smallest_p(found):
    """Over tests of each quantity's location and spread, adjusted for their number."""
    folded = np.abs(2 * found - 1)
    return min(1.0, 8 * min(stats.kstest(column, "uniform").pvalue for column in (*found.T, *folded.T)))


if __name__ == "__main__":
    count, results = int(sys.argv[1]) if sys.argv[1:] else 300, []
    for sampler, runs in (("auto", count), ("nuts", count // 4)):
        for case in CASES:
            fitted = trials(case, sampler, runs)
            p, (shift, stretch) = smallest_p(ranks(fitted)), errors(fitted)
            results.append(p >= LEVEL and matches_quadrature(fitted))
            print(f"{sampler:5} {case:12} {runs} fits: p = {p:.3f}; means off by {shift:.3f} SD, SDs by {stretch:.1%}")
    sys.exit(int(not all(results)))
