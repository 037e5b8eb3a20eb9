"""The binomial likelihood with a logit link. Bernoulli rows are the case of one trial.

log-likelihood = sum of  s t - n log(1 + exp(t))      for s successes in n trials at log-odds t = x'b
gradient       = X'(s - n p)                          with p = sigmoid(t)
information    = X' diag(n p (1 - p)) X
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln

from bayeslogit.blocks import Array
from bayeslogit.likelihood import linear
from bayeslogit.likelihood.scales import sigmoid


def value(log_odds: Array, counts: Array) -> Array:
    failures, successes = counts
    t, trials = log_odds[..., 0, :], failures + successes
    if t.max(initial=0) < linear.LARGEST_LOG:
        work = np.exp(t)
        work += 1
        return np.dot(t, successes) - linear.sum_of_logs(work, trials)
    # log(1 + exp(t)) = (t + |t|) / 2 + log(1 + exp(-|t|)), which can't overflow.
    work = np.abs(t)
    straight = (np.dot(t, successes - failures) - np.dot(work, trials)) / 2
    np.exp(np.negative(work, out=work), out=work)
    work += 1
    return straight - linear.sum_of_logs(work, trials)


def terms(log_odds: Array, counts: Array) -> Array:
    """What `value` sums, in the shape of the log-odds. It's slower, as each takes its own logarithm."""
    failures, successes = counts
    work = np.abs(log_odds)
    straight = log_odds * ((successes - failures) / 2) - work * ((failures + successes) / 2)
    np.exp(np.negative(work, out=work), out=work)
    return straight - (failures + successes) * np.log1p(work, out=work)


def score(log_odds: Array, counts: Array) -> Array:
    failures, successes = counts
    return successes - (failures + successes) * sigmoid(log_odds)


def weight(log_odds: Array, counts: Array) -> Array:
    odds = np.exp(-np.abs(log_odds))  # of the less likely class; 1 - p would round to zero in the tail
    return ((counts[0] + counts[1]) * odds / (1 + odds) ** 2)[np.newaxis]


def higher(log_odds: Array, counts: Array, reach: Array) -> tuple[Array, Array]:
    """With w = p (1 - p), the third derivative is n w (2p - 1). The fourth is n w (6w - 1): within n min(w, 1/8)."""
    nearest_even = np.maximum(np.abs(log_odds) - reach, 0)
    largest = np.minimum(weight(nearest_even, counts)[0], (counts[0] + counts[1]) / 8)
    return weight(log_odds, counts)[0] * (2 * sigmoid(log_odds) - 1), largest


RESPONSE = linear.Response(value, score, weight, higher)


def log_choose(trials: ArrayLike, successes: ArrayLike) -> Array:
    """The log of the binomial coefficient."""
    n, s = np.asarray(trials, float), np.asarray(successes, float)
    return gammaln(n + 1) - gammaln(s + 1) - gammaln(n - s + 1)


def _arguments(coefficients: ArrayLike, design: ArrayLike, successes: ArrayLike, trials: ArrayLike) -> list[Array]:
    b, x, s, n = (np.asarray(argument, float) for argument in (coefficients, design, successes, trials))
    return [linear.linear_predictor(b[..., np.newaxis, :], x), np.stack([n - s, s])]


def binomial_log_likelihood(
    coefficients: ArrayLike, design: ArrayLike, successes: ArrayLike, trials: ArrayLike
) -> Array:
    """The log-likelihood, with its binomial coefficients.

    `coefficients` has shape (..., columns) and `design` (rows, columns); the result has shape (...).
    """
    return value(*_arguments(coefficients, design, successes, trials)) + log_choose(trials, successes).sum()


def binomial_gradient(coefficients: ArrayLike, design: ArrayLike, successes: ArrayLike, trials: ArrayLike) -> Array:
    """The log-likelihood's gradient, shape (..., columns)."""
    residuals = score(*_arguments(coefficients, design, successes, trials))
    return linear.gradient(residuals, np.asarray(design, float))[..., 0, :]


def binomial_information(coefficients: ArrayLike, design: ArrayLike, trials: ArrayLike) -> Array:
    """The Fisher information at one vector of coefficients, shape (columns, columns)."""
    x = np.asarray(design, float)
    return linear.information(weight(*_arguments(coefficients, x, np.zeros(len(x)), trials)), x)


def bernoulli_log_likelihood(coefficients: ArrayLike, design: ArrayLike, outcome: ArrayLike) -> Array:
    """The log-likelihood of 0/1 outcomes: minus the number of rows times the cross-entropy."""
    return binomial_log_likelihood(coefficients, design, outcome, 1)


def bernoulli_gradient(coefficients: ArrayLike, design: ArrayLike, outcome: ArrayLike) -> Array:
    """X'(y - p)."""
    return binomial_gradient(coefficients, design, outcome, 1)


def bernoulli_information(coefficients: ArrayLike, design: ArrayLike) -> Array:
    """X' diag(p (1 - p)) X."""
    return binomial_information(coefficients, design, 1)
