"""Pareto smoothing of many sets of importance weights at once (Vehtari and others, 2024).

ArviZ does one set at a time, at ten times the cost. The tests hold the two equal.
"""

import numpy as np
from scipy.special import softmax

from bayeslogit.blocks import Array

PRIOR_WEIGHT = 10  # pulls k towards 0.5


def reliable_k(draws: int) -> float:
    """The Pareto k up to which so many draws give a reliable estimate."""
    return float(min(1 - 1 / np.log10(draws), 0.7))


def _fit_tails(excess: Array) -> tuple[Array, Array]:
    """Zhang and Stephens' estimate of a generalised Pareto's shape and scale, for each sorted row."""
    size = excess.shape[1]
    points = 30 + int(size**0.5)
    spread = 1 - np.sqrt(points / (np.arange(points) + 0.5))
    grid = 1 / excess[:, -1:] + spread / (3 * excess[:, [int(size / 4 - 0.5)]])
    shapes = np.log(1 - grid[:, :, None] * excess[:, None]).mean(axis=2)
    best = (softmax(size * (np.log(-grid / shapes) - shapes - 1), axis=1) * grid).sum(axis=1)
    shape = np.log1p(-best[:, None] * excess).mean(axis=1)
    return (size * shape + PRIOR_WEIGHT / 2) / (size + PRIOR_WEIGHT), -shape / best


def smooth(log_weights: Array) -> tuple[Array, Array]:
    """For sets in rows: the smoothed log weights, not normalised, and each set's Pareto k."""
    count = log_weights.shape[1]
    size = max(int(min(3 * count**0.5, count / 5)), 1)
    weights = np.ascontiguousarray(log_weights - log_weights.max(axis=1, keepdims=True))
    top = np.argpartition(weights, -size - 1, axis=1)[:, -size - 1 :]
    top = np.take_along_axis(top, np.take_along_axis(weights, top, 1).argsort(axis=1), 1)
    tail = np.exp(np.take_along_axis(weights, top, 1))
    with np.errstate(all="ignore"):
        k, scale = _fit_tails(tail[:, 1:] - tail[:, :1])
        quantiles = np.expm1(-k[:, None] * np.log1p(-(np.arange(size) + 0.5) / size)) * (scale / k)[:, None]
        smoothed = np.minimum(np.log(tail[:, :1] + quantiles), 0)
    # Where there's no tail to speak of, k says nothing, unless one weight stands out.
    fitted = np.isfinite(smoothed).all(axis=1) & (weights.min(axis=1) < -0.01)
    weights[np.flatnonzero(fitted)[:, None], top[fitted, 1:]] = smoothed[fitted]
    return weights, np.where(fitted, k, np.where(tail[:, 0] > 0.1, 0, np.inf))
