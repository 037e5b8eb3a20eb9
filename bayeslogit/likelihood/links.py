"""The binomial likelihood under any link: P(success) = F(η), for a distribution function F.

log-likelihood = sum of  s log F(η) + f log(1 - F(η))      for s successes and f failures

Each of the two sides is concave, and has its own formulas, which keep their digits far into both tails.
The information is the observed one: minus the second derivative.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import erfcx, expit, exprel, log_expit, log_ndtr, ndtr, ndtri_exp

from bayeslogit.blocks import Array
from bayeslogit.likelihood import binomial
from bayeslogit.likelihood.linear import Response

LARGEST = 300  # of the complementary log-log's η, so that sums of exp(η) over rows stay finite
SMALL = 1e-4  # of exp(η), below which a series has more digits than a difference does
ASYMPTOTIC = -1e3  # the same for the probit's η
MODERATE = 30  # of η: within this, plain formulas neither overflow nor lose the digits that a sampler needs

type Pointwise = Callable[[Array], tuple[Array, Array, Array]]  # from η to each row's log-likelihood, score and weight


class Side(ABC):
    """The log probability of one outcome, as a function of η."""

    @abstractmethod
    def log(self, eta: Array) -> Array: ...

    @abstractmethod
    def slope(self, eta: Array) -> Array: ...

    @abstractmethod
    def curvature(self, eta: Array) -> Array:
        """Minus the second derivative."""

    def pointwise(self, eta: Array) -> tuple[Array, Array, Array]:
        return self.log(eta), self.slope(eta), self.curvature(eta)

    @abstractmethod
    def third(self, eta: Array) -> Array: ...

    @abstractmethod
    def fourth(self, eta: Array) -> Array:
        """A bound on the fourth derivative's size, at η and everywhere below it."""


@dataclass(frozen=True)
class Link:
    failure: Side
    success: Side
    probabilities: Callable[[Array], tuple[Array, Array]]  # of a failure, and of a success
    quantile: Callable[[Array, Array], Array]  # η, from the logs of those

    def _sides(self, counts: Array) -> Iterator[tuple[Side, NDArray[np.intp], Array]]:
        """Each with the rows that have it, and their counts."""
        for side, trials in zip((self.failure, self.success), counts, strict=True):
            yield side, (rows := np.flatnonzero(trials)), trials[rows]

    def _by_row(self, name: str, eta: Array, counts: Array) -> Array:
        total = np.zeros_like(eta)
        for side, rows, trials in self._sides(counts):
            total[..., rows] += trials * getattr(side, name)(eta[..., rows])
        return total

    def value(self, eta: Array, counts: Array) -> Array:
        failures, successes = (side.log(eta[..., 0, rows]) @ trials for side, rows, trials in self._sides(counts))
        return failures + successes

    def terms(self, eta: Array, counts: Array) -> Array:
        """What `value` sums, in the shape of η."""
        return self._by_row("log", eta, counts)

    def pointwise(self, counts: Array) -> Pointwise:
        sides = list(self._sides(counts))

        def at(eta: Array) -> tuple[Array, Array, Array]:
            found = np.zeros((3, *eta.shape))
            for side, rows, trials in sides:
                found[..., rows] += trials * np.array(side.pointwise(eta.take(rows, axis=-1)))
            return found[0], found[1], found[2]

        return at

    def score(self, eta: Array, counts: Array) -> Array:
        return self._by_row("slope", eta, counts)

    def weight(self, eta: Array, counts: Array) -> Array:
        return self._by_row("curvature", eta, counts)[np.newaxis]

    def higher(self, eta: Array, counts: Array, reach: Array) -> tuple[Array, Array]:
        return self._by_row("third", eta, counts), self._by_row("fourth", eta + reach, counts)

    @property
    def response(self) -> Response:
        return Response(self.value, self.score, self.weight, self.higher)

    def log_odds(self, eta: Array) -> Array:
        return self.success.log(eta) - self.failure.log(eta)


@dataclass(frozen=True)
class _Logistic(Side):
    """log σ(sign η)."""

    sign: int

    def log(self, eta: Array) -> Array:
        return log_expit(self.sign * eta)

    def slope(self, eta: Array) -> Array:
        return self.sign * expit(-self.sign * eta)

    def curvature(self, eta: Array) -> Array:
        return expit(eta) * expit(-eta)

    def third(self, eta: Array) -> Array:
        return self.curvature(eta) * np.tanh(eta / 2)

    def fourth(self, eta: Array) -> Array:
        return np.full_like(eta, 1 / 8)


class _Logit(Link):
    """Its two sides share their exponential, so `binomial` has quicker forms."""

    def value(self, eta: Array, counts: Array) -> Array:
        return binomial.value(eta, counts)

    def terms(self, eta: Array, counts: Array) -> Array:
        return binomial.terms(eta, counts)

    def score(self, eta: Array, counts: Array) -> Array:
        return binomial.score(eta, counts)

    def weight(self, eta: Array, counts: Array) -> Array:
        return binomial.weight(eta, counts)

    def higher(self, eta: Array, counts: Array, reach: Array) -> tuple[Array, Array]:
        return binomial.higher(eta, counts, reach)

    def pointwise(self, counts: Array) -> Pointwise:
        (failures, successes), trials, careful = counts, counts.sum(axis=0), super().pointwise(counts)
        single = bool((trials == 1).all())

        def at(eta: Array) -> tuple[Array, Array, Array]:
            if not eta.max() < MODERATE:
                return careful(eta)
            odds = np.exp(eta)
            odds += 1
            logs, failing = np.log(odds), np.divide(1, odds, out=odds)
            weights = 1 - failing
            if not single:
                logs *= trials
                failing *= trials
            weights *= failing
            failing -= failures
            return np.subtract(eta * successes, logs, out=logs), failing, weights

        return at


@dataclass(frozen=True)
class _Normal(Side):
    """log Φ(t), t = sign η. With Mills's ratio λ = φ / Φ, its derivatives are λ, -λ(λ + t) and λ(λ + t)(2λ + t) - λ."""

    sign: int

    def _mills(self, eta: Array) -> Array:
        return np.sqrt(2 / np.pi) / erfcx(-self.sign * eta / np.sqrt(2))

    def log(self, eta: Array) -> Array:
        return log_ndtr(self.sign * eta)

    def slope(self, eta: Array) -> Array:
        return self.sign * self._mills(eta)

    def curvature(self, eta: Array) -> Array:
        mills, t = self._mills(eta), self.sign * eta
        return np.where(t < ASYMPTOTIC, 1 - np.minimum(t, ASYMPTOTIC) ** -2.0, mills * (mills + t))

    def pointwise(self, eta: Array) -> tuple[Array, Array, Array]:
        if not np.abs(t := self.sign * eta).max(initial=0) < MODERATE:
            return super().pointwise(eta)
        mills = np.exp(-t * t / 2) / np.sqrt(2 * np.pi) / (probability := ndtr(t))
        return np.log(probability), self.sign * mills, mills * (mills + t)

    def third(self, eta: Array) -> Array:
        mills, t = self._mills(eta), self.sign * eta
        far = -2 * np.minimum(t, ASYMPTOTIC / 10) ** -3.0
        return self.sign * np.where(t < ASYMPTOTIC / 10, far, self.curvature(eta) * (2 * mills + t) - mills)

    def fourth(self, eta: Array) -> Array:
        return np.full_like(eta, 0.19)  # the largest is 0.189


def _hazard(eta: Array) -> Array:
    return np.exp(np.minimum(eta, LARGEST))


class _Survival(Side):
    """-exp(η), and so are all its derivatives."""

    def log(self, eta: Array) -> Array:
        return -_hazard(eta)

    slope = third = log

    def curvature(self, eta: Array) -> Array:
        return _hazard(eta)

    fourth = curvature


class _Event(Side):
    """log(1 - exp(-u)), u = exp(η). With g = u / (exp(u) - 1), its derivatives are g, g(1 - u - g), and so on."""

    def log(self, eta: Array) -> Array:
        u = _hazard(eta)
        return np.where(u < SMALL, eta - u / 2 + u * u / 24, np.log(-np.expm1(-np.maximum(u, SMALL))))

    def slope(self, eta: Array) -> Array:
        return 1 / exprel(_hazard(eta))

    def curvature(self, eta: Array) -> Array:
        u, g = _hazard(eta), self.slope(eta)
        return np.where(u < SMALL, u / 2 - u * u / 6, g * (g + u - 1))

    def third(self, eta: Array) -> Array:
        u, g = _hazard(eta), self.slope(eta)
        return self.curvature(eta) * (2 * g + u - 1) - g * u

    def fourth(self, eta: Array) -> Array:
        return np.full_like(eta, 0.7)  # the largest is 0.698


def _logistic_probabilities(eta: Array) -> tuple[Array, Array]:
    return expit(-eta), expit(eta)


def _logistic_quantile(log_failure: Array, log_success: Array) -> Array:
    return log_success - log_failure


def _normal_probabilities(eta: Array) -> tuple[Array, Array]:
    smaller = ndtr(-np.abs(eta))
    return np.where(eta > 0, smaller, 1 - smaller), np.where(eta > 0, 1 - smaller, smaller)


def _extreme_value_probabilities(eta: Array) -> tuple[Array, Array]:
    u = _hazard(eta)
    return np.exp(-u), -np.expm1(-u)


def _normal_quantile(log_failure: Array, log_success: Array) -> Array:
    return np.sign(log_failure - log_success) * ndtri_exp(np.minimum(log_failure, log_success))


def _extreme_value_quantile(log_failure: Array, log_success: Array) -> Array:
    rare = log_success < np.log(SMALL)
    return np.where(rare, log_success + np.exp(log_success) / 2, np.log(np.where(rare, 1, -log_failure)))


LOGIT = _Logit(_Logistic(-1), _Logistic(1), _logistic_probabilities, _logistic_quantile)
PROBIT = Link(_Normal(-1), _Normal(1), _normal_probabilities, _normal_quantile)
CLOGLOG = Link(_Survival(), _Event(), _extreme_value_probabilities, _extreme_value_quantile)
