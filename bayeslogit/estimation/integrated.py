"""A likelihood with group effects integrated out, as a function of the coefficients and the spreads."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bayeslogit.blocks import Array
from bayeslogit.estimation import profile_likelihood
from bayeslogit.estimation.maximum import Surface
from bayeslogit.estimation.newton import Derivatives
from bayeslogit.estimation.objective import Shared
from bayeslogit.likelihood.grouped_rows import Effects, GroupedRows, Index
from bayeslogit.likelihood.links import Link
from bayeslogit.likelihood.rows import Rows
from bayeslogit.likelihood.spreads import Triangles

LARGEST = 30.0  # a spread on the log-odds scale that can't be told from an infinite one
CLEAR = 3  # standard errors from zero, at which a spread's mirror image can't disturb a search


class Unbounded(ArithmeticError):
    """The likelihood keeps rising as a spread grows."""


class Factor(NamedTuple):
    """One way of grouping the rows. Its terms are independent, and the effects within one are correlated."""

    codes: Index
    terms: Sequence[Array]  # each (rows, effects), in units of about one standard deviation

    @property
    def n_effects(self) -> int:
        return sum(term.shape[1] for term in self.terms)


def _runs(lengths: Sequence[int]) -> tuple[slice, ...]:
    return tuple(slice(*ends) for ends in pairwise(np.cumsum([0, *lengths]).tolist()))


def in_groups(rows: Rows, factors: Sequence[Factor], order: Index, link: Link) -> tuple[GroupedRows, tuple[slice, ...]]:
    """Binomial rows in this order, and each term's place among the effects."""
    terms = [term for factor in factors for term in factor.terms]
    design, varying, counts = (x.T.take(order, axis=1) for x in (rows.design, np.hstack(terms), rows.counts))
    offset = np.zeros(len(rows)) if rows.offset is None else rows.offset[order]
    codes, own = tuple(factor.codes[order] for factor in factors), _runs([factor.n_effects for factor in factors])
    return GroupedRows(design.T, varying, counts, offset, codes, own, link), _runs([term.shape[1] for term in terms])


@dataclass(frozen=True)
class Integrated(ABC):
    """Parameters are the coefficients, and then the lower triangle of each term's block of L, by rows."""

    rows: GroupedRows
    blocks: tuple[slice, ...]  # each term's effects
    shared: Shared | None
    start: Array  # of the coefficients

    @property
    @abstractmethod
    def is_affordable(self) -> bool: ...

    @property
    @abstractmethod
    def effort(self) -> float:
        """As in `Estimate`."""

    @abstractmethod
    def of_rows(self, whole: Array, with_information: bool) -> Derivatives:
        """`of_whole`, without the shared terms."""

    @abstractmethod
    def effects(self, point: Array) -> list[Effects]:
        """For each factor, in the order of its codes."""

    @abstractmethod
    def find_maximum(self) -> "IntegratedSurface": ...

    @cached_property
    def origin(self) -> Array:
        """The effects are independent, and together have a spread of 1."""
        count = len(self.rows.varying)
        return np.concatenate([self.start, np.eye(count).ravel() / np.sqrt(count)])[self.places]

    @property
    def size(self) -> int:
        return len(self.origin)

    @property
    def width(self) -> int:
        """The coefficients."""
        return self.rows.design.shape[1]

    @cached_property
    def places(self) -> Index:
        """Of the parameters, among the coefficients and the whole of L."""
        rows, columns = Triangles(self.blocks).cells
        return np.concatenate([np.arange(self.width), self.width + rows * len(self.rows.varying) + columns])

    def whole(self, points: Array) -> Array:
        """The coefficients and the whole of L."""
        spelt_out = np.zeros((*points.shape[:-1], self.width + len(self.rows.varying) ** 2))
        spelt_out[..., self.places] = points
        return spelt_out

    def loadings(self, points: Array) -> Array:
        """L, shape (..., effects, effects)."""
        return self.whole(points)[..., self.width :].reshape(*points.shape[:-1], len(self.rows.varying), -1)

    @cached_property
    def diagonal(self) -> Index:
        """The parameters that are on the diagonal of L."""
        return np.diagonal(self.loadings(np.arange(self.size, dtype=float))).astype(np.intp)

    def of_whole(self, whole: Array, with_information: bool = True) -> Derivatives:
        """As a function of the coefficients and the whole of L, which needn't be triangular."""
        found = self.of_rows(whole, with_information)
        if self.shared is None:
            return found
        (value, gradient, information), rest = self.shared.derivatives(whole[: self.width]), len(whole) - self.width
        return found.plus(Derivatives(value, np.pad(gradient, (0, rest)), np.pad(information, (0, rest))))

    def __call__(self, point: Array, with_information: bool = True) -> Derivatives:
        value, gradient, information = self.of_whole(self.whole(point), with_information)
        return Derivatives(value, gradient[self.places], information[np.ix_(self.places, self.places)])

    def values_and_gradients(self, points: Array) -> tuple[Array, Array]:
        found = [self(point, with_information=False) for point in points]
        return np.array([at.value for at in found]), np.array([at.gradient for at in found])

    def movement(self, step: Array) -> float:
        """The most that a step changes a row's linear predictor, with effects of one standard deviation."""
        spread = np.linalg.norm(self.loadings(step).T @ self.rows.varying, axis=0)
        return float((np.abs(self.rows.design @ step[: self.width]) + spread).max())


@dataclass(frozen=True)
class IntegratedSurface(Surface):
    likelihood: Integrated
    in_doubt: bool = False  # the integral may be too rough

    def reach(self, aims: Array, drops: Array) -> Array:
        """The quick search follows gradients, and at a spread of zero those never show that it should grow."""
        likelihood, errors = self.likelihood, np.linalg.norm(aims @ self.root.T, axis=1)
        if (np.abs(self.point) > CLEAR * np.linalg.norm(self.root, axis=0))[likelihood.diagonal].all():
            return super().reach(aims, drops)
        limits = aims @ self.point
        for i in np.flatnonzero(errors):
            stride = errors[i] * np.sqrt(2 * drops[i])
            limits[i] = profile_likelihood.search(likelihood, self.point, self.value - drops[i], aims[i], stride)
        return limits
