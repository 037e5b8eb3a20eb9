"""The binomial likelihood under other links: P(success) = F(η), for a distribution function F.

log-likelihood = sum of  s log F(η) + f log(1 - F(η))      for s successes and f failures

Each of the two sides is concave, and has its own formulas, which keep their digits far into both tails.
The information is the observed one: minus the second derivative.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import erfcx, exprel, log_ndtr, ndtr

from bayeslogit.blocks import Array
from bayeslogit.likelihood.linear import Response

LARGEST = 300  # of the complementary log-log's η, so that sums of exp(η) over rows stay finite
SMALL = 1e-4  # of exp(η), below which a series has more digits than a difference does
ASYMPTOTIC = -1e3  # the same for the probit's η


class Side(ABC):
    """The log probability of one outcome, as a function of η."""

    @abstractmethod
    def log(self, eta: Array) -> Array: ...

    @abstractmethod
    def slope(self, eta: Array) -> Array: ...

    @abstractmethod
    def curvature(self, eta: Array) -> Array:
        """Minus the second derivative."""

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


def _normal_probabilities(eta: Array) -> tuple[Array, Array]:
    smaller = ndtr(-np.abs(eta))
    return np.where(eta > 0, smaller, 1 - smaller), np.where(eta > 0, 1 - smaller, smaller)


def _extreme_value_probabilities(eta: Array) -> tuple[Array, Array]:
    u = _hazard(eta)
    return np.exp(-u), -np.expm1(-u)


PROBIT = Link(_Normal(-1), _Normal(1), _normal_probabilities)
CLOGLOG = Link(_Survival(), _Event(), _extreme_value_probabilities)
