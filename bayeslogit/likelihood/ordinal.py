"""The proportional-odds likelihood, for ordered classes 0, ..., K - 1.

With η_k = a_k + x'b the log-odds of a class above k, the probability of class k is

    σ(η_{k-1}) - σ(η_k) = σ(η_{k-1}) σ(-η_k) (1 - exp(-(a_{k-1} - a_k)))

So an observation is a logistic success at the cut below it and a failure at the cut above it, times a factor for the
gap between those cuts, which no row enters. Nothing is subtracted, so it holds its digits in the tails.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_expit

from bayeslogit.blocks import Array
from bayeslogit.likelihood.categorical import for_every_class
from bayeslogit.likelihood.coded import CodedDesign, Design
from bayeslogit.likelihood.scales import sigmoid

TINY = 1e-300  # stands in for a gap that has closed


def log_gap(gaps: Array) -> Array:
    """log(1 - exp(-gap))."""
    return np.log(-np.expm1(-np.maximum(gaps, TINY)))


def log_probabilities(eta: Array, gaps: Array) -> Array:
    """From η (..., K - 1, rows) and the gaps between its cuts (..., K - 2, rows or 1), shape (..., K, rows)."""
    logs = np.zeros((*eta.shape[:-2], eta.shape[-2] + 1, eta.shape[-1]))
    logs[..., 1:, :] = log_expit(eta)
    logs[..., :-1, :] += logs[..., 1:, :] - eta
    logs[..., 1:-1, :] += log_gap(gaps)
    return logs


def probabilities(eta: Array, gaps: Array) -> Array:
    proba = for_every_class(eta)
    proba[..., 0, :], proba[..., 1:, :] = 1, sigmoid(eta)
    proba[..., :-1, :] *= sigmoid(-eta)
    proba[..., 1:-1, :] *= -np.expm1(-np.maximum(gaps, TINY))
    return proba


def as_binary(design: Design, counts: Array) -> tuple[Design, Array, NDArray[np.intp]]:
    """The logistic rows: a design with an indicator for each cut in place of the intercept, its failures and
    successes, and the row that each came from."""
    (cut, row), n_cuts = np.nonzero((counts[:, :-1] + counts[:, 1:]).T), counts.shape[1] - 1
    dense = design.dense if isinstance(design, CodedDesign) else design
    stacked: Design = np.vstack([np.arange(n_cuts)[:, None] == cut, dense.T[1:, row]]).T
    if isinstance(design, CodedDesign):
        dense_at = np.concatenate([np.arange(n_cuts), design.dense_at[1:] + n_cuts - 1])
        stacked = CodedDesign(np.asarray(stacked), design.indicators[row], dense_at, design.coded_at + n_cuts - 1)
    return stacked, np.array([counts[row, cut], counts[row, cut + 1]]).T, row
