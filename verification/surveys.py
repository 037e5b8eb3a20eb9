"""Surveys and clustered rows: whether estimates are centred on the population's, and what their intervals cover."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit, logit, ndtr, roots_hermitenorm

import bayeslogit as bl
from verification.claims import MLE, POSTERIOR, Outcomes, holds

SLOPES, CUTS = np.array([0.7, 0.5]), (0.5, 1.5)
NODES, WEIGHTS = roots_hermitenorm(40)


class Surveyed(NamedTuple):
    """`drug` belongs to whole clusters, `x` partly does, and `noise` makes no difference."""

    name: str
    strata: int
    clusters: int  # in a stratum
    size: int  # of a cluster, before any rows are sampled
    alike: float = 0.15  # the latent correlation within a cluster
    informative: bool = False  # a row's chance of being sampled depends on its outcome and its x
    uneven: float = 0.0  # the spread of the clusters' log sizes
    base: float = 0.0
    ordinal: bool = False

    def rows(self, rng: Generator) -> pd.DataFrame:
        count = self.strata * self.clusters
        town = np.repeat(np.arange(count), np.ceil(self.size * rng.lognormal(0, self.uneven, count)).astype(int))

        def shared(share: float) -> np.ndarray:
            return share**0.5 * rng.normal(size=count)[town] + (1 - share) ** 0.5 * rng.normal(size=len(town))

        x, drug = shared(0.3), rng.permutation(count)[town] % 2
        # A Normal copula, so the model holds in the population, whatever the clusters share.
        latent = self.base + SLOPES[0] * x + SLOPES[1] * drug + logit(ndtr(shared(self.alike)))
        y = np.digitize(latent, CUTS if self.ordinal else CUTS[:1])
        chance = expit(-1.5 + (y > 0) * (1.5 + x)) if self.informative else np.ones(len(y))
        columns = {"y": y, "x": x, "drug": drug, "noise": rng.choice(list("abc"), len(y)), "w": 1 / chance}
        return pd.DataFrame({**columns, "town": town, "region": town // self.clusters})[rng.random(len(y)) < chance]

    def risk(self, drug: int) -> float:
        """Of the highest class."""
        eta = self.base + SLOPES[0] * NODES + SLOPES[1] * drug - CUTS[-1 if self.ordinal else 0]
        return float(WEIGHTS @ expit(eta) / WEIGHTS.sum())


def right_survey(study: Surveyed, rng: Generator) -> tuple[Outcomes, Outcomes, dict[str, list[list[float]]]]:
    design = bl.Survey("w" if study.informative else None, "region" if study.strata > 1 else None, "town")
    model, seed = "ordinal" if study.ordinal else "auto", int(rng.integers(2**31))
    fit = bl.fit("y ~ x + drug + noise", study.rows(rng), model=model, survey=design, seed=seed)
    ratios, table = fit.odds_ratios().loc[["x", "drug"]], fit.coefficients().loc[["x", "drug"]]
    risks = (fit.risks("drug").xs(2) if study.ordinal else fit.risks("drug")).iloc[:3]
    truth = np.array([study.risk(0), study.risk(1), study.risk(1) - study.risk(0)])
    covered = {
        "odds ratios, MLE": holds(ratios, MLE, np.exp(SLOPES)),
        "odds ratios": holds(ratios, POSTERIOR, np.exp(SLOPES)),
        "risks, MLE": holds(risks, MLE, truth),
        "risks": holds(risks, POSTERIOR, truth),
    }
    alarms = {"Diagnostics": [not fit.diagnostics.ok]} | {x.name: [not x.ok] for x in fit.checks() if x.ok is not None}
    alarms["Term test at 1%"] = [fit.term_tests().loc["noise", "p_value"] < 0.01]
    errors = {"MLE": [list(table["mle"] - SLOPES)], "posterior": [list(table["posterior_median"] - SLOPES)]}
    return covered, alarms, errors if study.informative else {}


def bias(errors: list[list[float]]) -> float:
    """The larger of the coefficients', as a share of its standard deviation between runs."""
    return float(np.max(np.abs(np.mean(errors, axis=0)) / np.std(errors, axis=0, ddof=1)))


SURVEYS = [
    Surveyed("informative: 30 strata of 2 clusters", 30, 2, 80, informative=True),
    Surveyed("informative: 3,000 rows, drawn singly", 1, 9000, 1, informative=True),
    Surveyed("informative: ordinal, 20 strata of 3", 20, 3, 60, informative=True, ordinal=True),
    Surveyed("informative: rare events, 40 strata of 2", 40, 2, 150, informative=True, base=-3),
    Surveyed("300 pairs", 1, 300, 2, alike=0.7),
]
FEW_CLUSTERS = [
    Surveyed("6 clusters of 100", 1, 6, 100),
    Surveyed("12 uneven clusters", 1, 12, 60, uneven=1),
    Surveyed("5 strata of 2 clusters", 5, 2, 60),
]
