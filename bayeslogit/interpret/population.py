"""A sample whose class shares were set by design, and the population that it stands for."""

import numpy as np
from scipy.special import log_softmax

from bayeslogit.blocks import Array
from bayeslogit.data import RowBlock
from bayeslogit.model import Fitted


def known_shares(fit: Fitted) -> Array | None:
    """Those of `shares=`, unless they are the sample's own."""
    if not fit.family.generative:
        return None
    if fit.estimate.exists:
        shares = fit.estimate.variables["share"].values
    elif fit.posterior and not np.ptp(draws := fit.posterior.variables["share"].values, axis=(0, 1)).any():
        shares = draws[0, 0]
    else:
        return None
    return None if np.allclose(shares, np.array(fit.facts.totals) / sum(fit.facts.totals), 1e-9, 0) else shares


def class_weights(shares: Array | None, totals: Array) -> Array | None:
    """What an observation of each class stands for, given so many of each. None if that is 1, or a class is absent."""
    return None if shares is None or not totals.all() else shares / (totals / totals.sum())


def in_the_sample(log_proba: Array, weights: Array | None) -> Array:
    """The population's log probabilities (..., classes) as those of a row that was sampled, by Bayes' theorem."""
    return log_proba if weights is None else log_softmax(log_proba - np.log(weights), axis=-1)


def sample_weights(fit: Fitted, block: RowBlock) -> Array | None:
    """Each class's weight among some training rows, where the shares are known or the rows were chosen by class."""
    shares, totals = known_shares(fit), np.array(fit.facts.totals)
    if shares is None and block.by_class:
        shares = totals / totals.sum()
    return class_weights(shares, block.counts.sum(axis=0))
