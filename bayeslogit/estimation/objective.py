"""A regression's log-likelihood, as a sum of parts: one for each block of rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from operator import methodcaller
from typing import NamedTuple, Protocol, Self

import numpy as np

from bayeslogit.blocks import Array, Blocks, spans
from bayeslogit.estimation.newton import Derivatives
from bayeslogit.progress import tracked

VIOLATED, GAINED = 1e-9, 1e-7  # margins, on rows of length 1 and directions within the unit box

THREADED_ROWS = 40_000
FEW_PARTS, RUN_CELLS = 8, 10**8  # the second is rows x points that take a fraction of a second

type Directions = tuple[Array, ...]  # along which the likelihood never falls, each given the earlier ones


class Openings(NamedTuple):
    """What is left for a further direction to separate."""

    aim: Array  # the sum of the margins that are still open, as a linear function of the direction
    closed: float  # how many margins are closed
    trials: float  # those that they touch


class Part(ABC):
    """Some of a concave log-likelihood's terms. Points have shape (coefficients,) or (count, coefficients).

    A margin is how far what was observed gains on something that wasn't, along a direction. See `separation`.
    """

    @abstractmethod
    def __len__(self) -> int:
        """The rows."""

    @abstractmethod
    def derivatives(self, point: Array) -> Derivatives: ...

    @abstractmethod
    def value_and_gradient(self, points: Array) -> tuple[Array, Array]:
        """In one step, for a single point or a few."""

    def gradient(self, points: Array) -> Array:
        """The same without the value, and to six digits or so, where that saves time. It's for steering."""
        return self.value_and_gradient(points)[1]

    @abstractmethod
    def values(self, points: Array, with_gradient: bool) -> Array:
        """For many points: each one's value, and then its gradient if asked. Shape (count, 1 or 1 + coefficients)."""

    @abstractmethod
    def movement(self, step: Array) -> float:
        """The most that a step changes any row's linear predictor."""

    @abstractmethod
    def openings(self, directions: Directions) -> Openings: ...

    @abstractmethod
    def violated(self, direction: Array, settled: Directions, most: int) -> Array:
        """The open margins that are most negative along a direction, as rows a of length 1 that need a'd >= 0."""

    @abstractmethod
    def limit(self, directions: Directions) -> Self:
        """The terms that are left at the far end of these directions."""

    @abstractmethod
    def plain(self) -> Self:
        """With counts of 1 and no offset, so that its curvature at zero shows which directions it determines."""


class Shared(ABC):
    """Terms of the parameters alone, which belong to no block of rows."""

    @abstractmethod
    def derivatives(self, point: Array) -> Derivatives: ...

    @abstractmethod
    def value_and_gradient(self, points: Array) -> tuple[Array, Array]: ...

    @abstractmethod
    def limit(self, directions: Directions) -> Self: ...


class Likelihood(Protocol):
    """All that maximising and profiling need."""

    @property
    def origin(self) -> Array: ...

    @property
    def size(self) -> int: ...

    def __call__(self, point: Array) -> Derivatives: ...

    def values_and_gradients(self, points: Array) -> tuple[Array, Array]: ...

    def movement(self, step: Array) -> float: ...


@dataclass(frozen=True)
class LogLikelihood:
    """Of flat vectors of parameters. It leaves out the binomial coefficients."""

    parts: Blocks[Part]
    origin: Array  # a plain point at which it's finite, from which searches start
    shared: Shared | None = None

    @property
    def size(self) -> int:
        return len(self.origin)

    def __call__(self, point: Array) -> Derivatives:
        found = Derivatives(*self.parts.total(methodcaller("derivatives", point)))
        return found if self.shared is None else found.plus(self.shared.derivatives(point))

    def shared_terms(self, points: Array) -> tuple[Array | float, Array | float]:
        return (0.0, 0.0) if self.shared is None else self.shared.value_and_gradient(points)

    def values(self, points: Array, doing: str = "") -> Array:
        """The values at many points, in one pass."""
        ask = partial(methodcaller, "values", with_gradient=False)
        if self.parts.remote or len(self.parts.parts) > FEW_PARTS:
            sums = self.parts.total(ask(points), doing)
        else:  # progress is then counted in points
            runs = tracked(doing, spans(len(points), self.n_rows, RUN_CELLS))
            sums = np.concatenate([self.parts.total(ask(points[run])) for run in runs])
        return sums[:, 0] + self.shared_terms(points)[0]

    def values_and_gradients(self, points: Array) -> tuple[Array, Array]:
        sums = self.parts.total(methodcaller("values", points, True))
        values, gradients = self.shared_terms(points)
        return sums[:, 0] + values, sums[:, 1:] + gradients

    def _each[T](self, ask: Callable[[Part], T]) -> list[T]:
        """Samplers ask very often, so threads are only worth their while on many rows. The rows are in memory."""
        return self.parts.gather(ask) if self.n_rows >= THREADED_ROWS else list(map(ask, self.parts.parts))

    def value_and_gradient(self, points: Array) -> tuple[Array, Array]:
        """At one point, or a few."""
        each = self._each(methodcaller("value_and_gradient", points))
        each += [self.shared.value_and_gradient(points)] if self.shared else []
        return reduce(np.add, (value for value, _ in each)), reduce(np.add, (gradient for _, gradient in each))

    def gradient(self, points: Array) -> Array:
        return reduce(np.add, self._each(methodcaller("gradient", points))) + self.shared_terms(points)[1]

    def movement(self, step: Array) -> float:
        return max(self.parts.gather(methodcaller("movement", step)))

    def limit(self, directions: Directions) -> "LogLikelihood":
        parts = self.parts.map(methodcaller("limit", directions)).keep()
        return replace(self, parts=parts, shared=self.shared and self.shared.limit(directions))

    @cached_property
    def n_rows(self) -> int:
        return self.parts.total(len)
