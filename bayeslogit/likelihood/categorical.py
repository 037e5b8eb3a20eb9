"""The categorical likelihood with a softmax link, on each class's log-odds t against the first.

log-likelihood = sum of  y't - n log(1 + sum of exp(t))     for counts y in n trials
gradient       = X'(y - n p)                                for each class but the first
information    = X' diag(n p_j ([j = k] - p_k)) X           for each pair of those classes
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayeslogit.blocks import Array
from bayeslogit.likelihood import linear


def softmax(scores: ArrayLike) -> Array:
    """Probabilities in proportion to exp(scores), along the last axis."""
    return special.softmax(np.asarray(scores, float), axis=-1)


def for_every_class(log_odds: Array) -> Array:
    """Room for one class more. If a row's draws lie together in memory, they do so there too."""
    shape = (*log_odds.shape[:-2], log_odds.shape[-2] + 1, log_odds.shape[-1])
    return np.empty(shape, order="F" if log_odds.ndim == 3 and log_odds.strides[0] < log_odds.strides[2] else "C")


def _below_top(log_odds: Array) -> tuple[Array, Array]:
    """Every class's log-odds against the likeliest, which are safe to exponentiate, and that one's log-odds."""
    top = log_odds.max(axis=-2, keepdims=True, initial=0)
    shifted = for_every_class(log_odds)
    np.negative(top, out=shifted[..., :1, :])
    np.subtract(log_odds, top, out=shifted[..., 1:, :])
    return shifted, top[..., 0, :]


def probabilities(log_odds: Array) -> Array:
    """Shape (..., K - 1, rows) gives (..., K, rows)."""
    work = for_every_class(log_odds)
    if log_odds.max(initial=0) < 700:  # exp can't overflow, so the reference needs none
        first, others = work[..., :1, :], np.exp(log_odds, out=work[..., 1:, :])
        np.add(others if others.shape[-2] == 1 else others.sum(axis=-2, keepdims=True), 1, out=first)
        others *= np.reciprocal(first, out=first)
        return work
    np.exp(_below_top(log_odds)[0], out=work)
    return np.divide(work, work.sum(axis=-2, keepdims=True), out=work)


def log_probabilities(log_odds: Array) -> Array:
    """The logs of `probabilities`, finite however far in the tail."""
    shifted, _ = _below_top(log_odds)
    shifted -= np.log(np.exp(shifted).sum(axis=-2, keepdims=True))
    return shifted


def against_rest(log_proba: Array) -> Array:
    """Each class's log-odds against all the others, from log probabilities along the last axis."""
    ranked = np.sort(log_proba, axis=-1)
    # 1 - p loses its digits only for the likeliest class, so for that one the others are added up.
    others = ranked[..., -2:-1] + np.log(np.exp(ranked[..., :-1] - ranked[..., -2:-1]).sum(axis=-1, keepdims=True))
    likeliest = log_proba == ranked[..., -1:]
    return log_proba - np.where(likeliest, others, np.log1p(-np.exp(np.where(likeliest, -1, log_proba))))


def value(log_odds: Array, counts: Array) -> Array:
    shifted, top = _below_top(log_odds)
    trials = counts.sum(axis=0)
    straight = log_odds.reshape(*log_odds.shape[:-2], -1) @ counts[1:].ravel() - top @ trials
    return straight - linear.sum_of_logs(np.exp(shifted, out=shifted).sum(axis=-2), trials)


def score(log_odds: Array, counts: Array) -> Array:
    return counts[1:] - counts.sum(axis=0) * probabilities(log_odds)[..., 1:, :]


def weight(log_odds: Array, counts: Array) -> Array:
    p = probabilities(log_odds)[1:]
    return counts.sum(axis=0) * p[:, np.newaxis] * (np.eye(len(p))[..., np.newaxis] - p)


def information(log_odds: Array, counts: Array, design: Array) -> Array:
    """Between two classes the weight is -n p_j p_k, so one product of a matrix with itself gives all those blocks."""
    p, trials = probabilities(log_odds)[1:], counts.sum(axis=0)
    rooted = ((p * np.sqrt(trials))[:, None] * design.T).reshape(len(p) * design.shape[1], len(design))
    blocks = -np.dot(rooted, rooted.T)
    own = np.einsum("kakb->kab", blocks.reshape((len(p), design.shape[1]) * 2))  # a view of the diagonal ones
    own[:] = [linear.gram(trials * x * (1 - x), design) for x in p]
    return blocks


RESPONSE = linear.Response(value, score, weight, dense_information=information)


def categorical_log_likelihood(coefficients: Array, design: Array, counts: Array) -> Array:
    """The log-likelihood at `coefficients` (..., K - 1, columns), of `counts` (rows, K) on `design` (rows, columns)."""
    return value(linear.linear_predictor(coefficients, design), counts.T)


def categorical_gradient(coefficients: Array, design: Array, counts: Array) -> Array:
    """The log-likelihood's gradient, in the shape of `coefficients`."""
    return linear.gradient(score(linear.linear_predictor(coefficients, design), counts.T), design)


def categorical_information(coefficients: Array, design: Array, counts: Array) -> Array:
    """The Fisher information, in the order of `coefficients.ravel()`."""
    return RESPONSE.information(linear.linear_predictor(coefficients, design), counts.T, design)
