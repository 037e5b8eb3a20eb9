"""Matched sets whose risks differ in step with a predictor, so that a model which ignored them would be wrong."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit

import bayeslogit as bl
from verification.claims import MLE, POSTERIOR, Outcomes, holds

SLOPES = np.array([0.7, 0.8])


class Matched(NamedTuple):
    name: str
    sets: int
    size: int

    def fit(self, rng: Generator, curve: float = 0.0) -> bl.Fit:
        sets = np.repeat(np.arange(self.sets), self.size)
        level = rng.normal(size=self.sets)[sets]
        x = np.column_stack([level + rng.normal(size=len(sets)), rng.integers(2, size=len(sets))])
        y = rng.binomial(1, expit(x @ SLOPES - 2 * level - 0.5 + curve * (x[:, 0] ** 2 - 2)))
        data = pd.DataFrame(x).add_prefix("x").assign(y=y, set=sets)
        return bl.fit("y ~ x0 + x1", data, matched="set", draws=500, chains=2, seed=int(rng.integers(2**31)))


def right_sets(study: Matched, rng: Generator) -> tuple[Outcomes, Outcomes]:
    fit = study.fit(rng)
    ratios, truth = fit.odds_ratios(), np.exp(SLOPES)
    covered = {"odds ratios": holds(ratios, POSTERIOR, truth), "odds ratios, MLE": holds(ratios, MLE, truth)}
    return covered, {check.name: [not check.ok] for check in fit.checks() if check.ok is not None}


MATCHED = [
    Matched("matched: 300 pairs", 300, 2),
    Matched("matched: 40 sets of 5", 40, 5),
    Matched("matched: 6 sets of 200", 6, 200),
]
