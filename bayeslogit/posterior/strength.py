"""A stronger covariance prior where rows are few for the predictors, since the usual one is overconfident there."""

from dataclasses import replace

import numpy as np
from scipy.special import gammaln, log_softmax

from bayeslogit.blocks import Array
from bayeslogit.posterior.conjugate import MEAN_WEIGHT, Conjugate

MIN_PREDICTORS, ROWS_A_PREDICTOR = 5, 4


def needs_strength(conjugate: Conjugate) -> bool:
    trials = conjugate.statistics.groups(conjugate.pooled)[0]
    return conjugate.size >= MIN_PREDICTORS and trials.min() < ROWS_A_PREDICTOR * conjugate.size


def _evidence(conjugate: Conjugate) -> float:
    """The log marginal likelihood of the scatter, under an inverse-Wishart prior that hasn't seen its correlations."""
    (trials, scatter), size = conjugate.statistics.groups(conjugate.pooled), conjugate.size
    degrees = trials - len(conjugate.statistics.size) // len(trials)
    scale = np.diag(np.diag(conjugate.scale))
    before, after = conjugate.degrees, conjugate.degrees + degrees
    gammas = gammaln((after[:, None] - np.arange(size)) / 2) - gammaln((before - np.arange(size)) / 2)
    return (
        gammas.sum() + (before * np.linalg.slogdet(scale)[1] - after * np.linalg.slogdet(scale + scatter)[1]).sum() / 2
    )


def strengthened(conjugate: Conjugate, x: Array, counts: Array) -> Conjugate:
    options = [replace(conjugate, strength=float(strength)) for strength in 2.0 ** np.arange(0, 13)]
    return max(options, key=_evidence)
