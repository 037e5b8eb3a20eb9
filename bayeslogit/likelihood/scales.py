"""Probability, odds and log-odds."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayeslogit.blocks import Array


def odds(probability: ArrayLike) -> Array:
    """p / (1 - p)."""
    p = np.asarray(probability, float)
    with np.errstate(divide="ignore"):
        return p / (1 - p)


def logit(probability: ArrayLike) -> Array:
    """The log-odds, log(p / (1 - p))."""
    return special.logit(np.asarray(probability, float))


def sigmoid(log_odds: ArrayLike) -> Array:
    """The probability with these log-odds, 1 / (1 + exp(-t)): the inverse of `logit`."""
    with np.errstate(over="ignore"):  # NumPy's exp is vectorised, and SciPy's expit isn't
        return 1 / (1 + np.exp(-np.asarray(log_odds, float)))


def cross_entropy(outcome: ArrayLike, probability: ArrayLike) -> float:
    """The mean of -y log p - (1 - y) log(1 - p) over the rows. Never clipped: a certain, wrong forecast costs inf."""
    y, p = np.asarray(outcome, float), np.asarray(probability, float)
    return float(-np.mean(special.xlogy(y, p) + special.xlog1py(1 - y, -p)))
