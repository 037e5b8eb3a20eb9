"""95% intervals that hold with few events, and the deviance of a count from what was expected."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, gammaincinv, logit, xlogy

from bayeslogit.blocks import Array
from bayeslogit.estimation.profile_likelihood import Z95

TAIL = 0.025
FEW = 2  # hits, or misses, up to which Wilson's near limit is too tight
TRUST = 4  # misranked observations, at which the data's own variance of the AUC gets half the weight


def wilson(hits: ArrayLike, trials: ArrayLike) -> Array:
    """A proportion with Wilson's limits, shape (3, ...). NaN where there are no trials.

    Next to 0 and 1 the near limit is Poisson's, as Brown, Cai and DasGupta (2001) advise.
    """
    x, n = np.broadcast_arrays(np.asarray(hits, float), np.asarray(trials, float))

    def lower(x: Array) -> Array:
        limit = np.array((x + Z95**2 / 2 - Z95 * np.sqrt(np.maximum(x * (1 - x / n), 0) + Z95**2 / 4)) / (n + Z95**2))
        few = (x > 0) & (x <= FEW)
        limit[few] = np.minimum(limit[few], gammaincinv(x[few], 2 * TAIL) / n[few])
        return np.where(x > 0, limit, 0 * limit)

    with np.errstate(invalid="ignore", divide="ignore"):
        return np.array([x / n, lower(x), 1 - lower(np.asarray(n - x))]).clip(0, 1)


def with_odds_times(proportions: Array, factor: Array | float) -> Array:
    """Shares of a sample as shares of a population, in which each hit stands for `factor` times as many as a miss."""
    return proportions if np.all(factor == 1) else expit(logit(proportions) + np.log(factor))


def mean_and_error(values: Array, counts: Array) -> tuple[float, float]:
    """The mean over independent trials, and its standard error."""
    n, mean = counts.sum(), np.average(values, weights=counts)
    return float(mean), float(np.sqrt(counts @ (values - mean) ** 2 / n / (n - 1))) if n > 1 else np.nan


def normal(value: float, error: float) -> Array:
    return value + Z95 * np.array([0, -error, error])


def gamma(mean: float, error: float, one_more: float) -> Array:
    """Limits for a mean of losses, which a few large ones may dominate (Fay and Feuer, 1997).

    The upper limit allows for one more large loss, which would add `one_more` to the mean.
    """

    def quantile(centre: float, variance: float, chance: float) -> float:
        return float(gammaincinv(centre**2 / variance, chance) * variance / centre) if variance and centre else centre

    lower = quantile(mean, error**2, TAIL)
    return np.array([mean, min(lower, mean), quantile(mean + one_more, error**2 + one_more**2, 1 - TAIL)])


def auc_limits(area: float, variance: float, events: float, others: float) -> Array:
    """Newcombe's (2006) score interval: the areas a that lie within 1.96 standard errors, at a, of the estimate.

    Its variance, a (1 - a) [1 + (n / 2 - 1) ((1 - a) / (2 - a) + a / (1 + a))] / (events × others), assumes a shape
    for the scores. So it's rescaled to DeLong's `variance`, as far as enough observations are misranked to tell.
    """
    from scipy.optimize import brentq

    if np.isnan(area):
        return np.full(3, np.nan)

    def assumed(a: float) -> float:
        spread = 1 + max((events + others) / 2 - 1, 0) * ((1 - a) / (2 - a) + a / (1 + a))
        return a * (1 - a) * spread / (events * others)

    misranked = min(events, others) * min(area, 1 - area)
    trusted = misranked / (misranked + TRUST) if np.isfinite(variance) else 0
    scale = 1 - trusted + (trusted * variance / assumed(area) if trusted else 0)

    def excess(a: float) -> float:
        return abs(a - area) - Z95 * np.sqrt(scale * assumed(a))

    inner = float(np.clip(area, 1e-15, 1 - 1e-15))
    return np.array([area, *(brentq(excess, inner, end) if excess(inner) < 0 < excess(end) else end for end in (0, 1))])


def deviance(seen: Array, n: Array, expected: Array, variance: Array) -> Array:
    """Of the events seen among n trials, whose probabilities add up to `expected`: about chi-squared on 1 df."""
    expected = np.clip(expected, 1e-12 * n, (1 - 1e-12) * n)
    binomial = 2 * (xlogy(seen, seen / expected) + xlogy(n - seen, np.maximum(n - seen, 0) / (n - expected)))
    # Rows of unlike risk vary less in total than a binomial with their mean risk.
    return np.maximum(binomial, 0) * np.maximum(expected * (1 - expected / n) / np.maximum(variance, 1), 1)
