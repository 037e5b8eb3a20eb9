"""A sample whose class shares were set by design, and the population that it stands for."""

import numpy as np
from scipy.special import log_softmax

from bayeslogit.blocks import Array
from bayeslogit.data import RowBlock
from bayeslogit.fitting import Record


def known_shares(record: Record) -> Array | None:
    """Those of `shares=`, unless they are the sample's own."""
    if not record.family.generative:
        return None
    if record.estimate.exists:
        shares = record.estimate.variables["share"].values
    elif record.posterior and not np.ptp(draws := record.posterior.variables["share"].values, axis=(0, 1)).any():
        shares = draws[0, 0]
    else:
        return None
    return None if np.allclose(shares, np.array(record.facts.totals) / sum(record.facts.totals), 1e-9, 0) else shares


def class_weights(shares: Array | None, totals: Array) -> Array | None:
    """What an observation of each class stands for, given so many of each. None if that is 1, or a class is absent."""
    return None if shares is None or not totals.all() else shares / (totals / totals.sum())


def in_the_sample(log_proba: Array, weights: Array | None) -> Array:
    """The population's log probabilities (..., classes) as those of a row that was sampled, by Bayes' theorem."""
    return log_proba if weights is None else log_softmax(log_proba - np.log(weights), axis=-1)


def sample_weights(record: Record, block: RowBlock) -> Array | None:
    """Each class's weight among some training rows, where the shares are known or the rows were chosen by class."""
    shares, totals = known_shares(record), np.array(record.facts.totals)
    if shares is None and block.by_class:
        shares = totals / totals.sum()
    return class_weights(shares, block.counts.sum(axis=0))
