"""The joint density of θ and the groups' effects, for several chains at once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from bayeslogit.blocks import Array
from bayeslogit.likelihood.grouped_rows import GroupedRows, Index
from bayeslogit.likelihood.links import Pointwise
from bayeslogit.posterior.groups.priors import GroupedPrior

LONG = 20  # rows a group


def times(matrices: Array, columns: Array) -> Array:
    """(chains, d, d) times (chains, d, groups). A product is far quicker than matmul where d is 1."""
    return matrices * columns if matrices.shape[-1] == 1 else matrices @ columns


@dataclass(frozen=True)
class Grouping:
    """One factor: from its groups to the rows, and back."""

    codes: Index  # from 0, without a gap
    varying: Array  # (effects, rows)
    own: slice  # its effects' place in L
    start: int  # and in z, where each effect's values are together

    @cached_property
    def n_groups(self) -> int:
        return int(self.codes.max()) + 1

    @cached_property
    def place(self) -> slice:
        return slice(self.start, self.start + len(self.varying) * self.n_groups)

    @cached_property
    def _runs(self) -> tuple[Index | None, Index]:
        """The order that sorts the rows by group, if they need one, and each group's first row in that order."""
        order = np.argsort(self.codes, kind="stable")
        firsts = np.flatnonzero(np.diff(self.codes[order], prepend=-1))
        return None if (np.diff(order) == 1).all() else order, firsts

    @cached_property
    def _long_runs(self) -> Index | None:
        """The groups' sizes, where repeating their values is quicker than looking them up."""
        return np.bincount(self.codes) if self._runs[0] is None and len(self.codes) > LONG * self.n_groups else None

    @cached_property
    def _is_intercept(self) -> bool:
        return bool((self.varying == 1).all())

    @cached_property
    def _products(self) -> Array:
        return self.varying[:, None] * self.varying

    def of(self, z: Array) -> Array:
        """A view of its own part, shape (chains, effects, groups)."""
        return z[:, self.place].reshape(len(z), len(self.varying), -1)

    def sums(self, values: Array) -> Array:
        """From (..., rows) to (..., groups)."""
        order, firsts = self._runs
        return np.add.reduceat(values if order is None else values.take(order, axis=-1), firsts, axis=-1)

    def pull(self, score: Array) -> Array:
        """The log-likelihood's gradient in each group's Lz, shape (chains, effects, groups)."""
        return self.sums(score[:, None] if self._is_intercept else score[:, None] * self.varying)

    def curvature(self, weight: Array) -> Array:
        """Its information, shape (chains, effects, effects, groups)."""
        return self.sums(weight[:, None, None] if self._is_intercept else weight[:, None, None] * self._products)

    def by_row[T: np.generic](self, values: NDArray[T]) -> NDArray[T]:
        """From (..., groups) to (..., rows)."""
        if self._long_runs is not None:
            return np.repeat(values, self._long_runs, axis=-1)
        return values.take(self.codes, axis=-1, mode="clip")  # the default mode's checks double the time

    def in_rows(self, effects: Array) -> Array:
        """What (chains, effects, groups) add to η."""
        by_row = self.by_row(effects)
        return by_row[:, 0] if self._is_intercept else np.einsum("cer,er->cr", by_row, self.varying)


@dataclass
class State:
    """Moves change it in place. The last four are for each row."""

    theta: Array
    z: Array
    eta: Array
    terms: Array  # of the log-likelihood
    score: Array
    weight: Array

    def take_on(self, other: "State", accepted: NDArray[np.bool_]) -> None:
        """The other's values, in the chains that accepted them. That one is used up."""
        refused = np.flatnonzero(~accepted).tolist()
        for name, values in vars(other).items() if len(refused) < len(accepted) else ():
            for chain in refused:
                values[chain] = getattr(self, name)[chain]
            setattr(self, name, values)


@dataclass(frozen=True)
class Joint:
    rows: GroupedRows
    prior: GroupedPrior

    @cached_property
    def width(self) -> int:
        return self.prior.width

    @cached_property
    def groupings(self) -> list[Grouping]:
        found: list[Grouping] = []
        for codes, own in zip(self.rows.codes, self.rows.own, strict=True):
            found.append(Grouping(codes, self.rows.varying[own], own, found[-1].place.stop if found else 0))
        return found

    @cached_property
    def places(self) -> Index:
        """Of each row's effects in z, shape (effects, rows)."""
        return np.vstack([x.start + x.n_groups * np.arange(len(x.varying))[:, None] + x.codes for x in self.groupings])

    @cached_property
    def diagonal(self) -> Index:
        """For each effect, the place in θ of its element on the diagonal of L."""
        return self.loadings(np.arange(self.width + self.prior.triangles.size, dtype=float)).diagonal().astype(np.intp)

    @cached_property
    def columns(self) -> Array:
        """The design, shape (coefficients, rows)."""
        return np.ascontiguousarray(self.rows.design.T)

    @cached_property
    def pointwise(self) -> Pointwise:
        return self.rows.link.pointwise(self.rows.counts)

    @cached_property
    def _has_offset(self) -> bool:
        return bool(self.rows.offset.any())

    def loadings(self, theta: Array) -> Array:
        return self.prior.triangles.matrix(theta[..., self.width :])

    def at(self, theta: Array, z: Array) -> State:
        eta, loadings = np.vecmat(theta[:, : self.width], self.columns), self.loadings(theta)
        if self._has_offset:
            eta += self.rows.offset
        for x in self.groupings:
            eta += x.in_rows(times(loadings[:, x.own, x.own], x.of(z)))
        return State(theta, z, eta, *self.pointwise(eta))

    def density(self, state: State) -> tuple[Array, Array, Array]:
        """Its log, and its gradients in θ and in z."""
        (value, by_theta), by_z = self.prior(state.theta), -state.z
        loadings = self.loadings(state.theta)
        by_loadings = np.zeros_like(loadings)
        for x in self.groupings:
            pull = x.pull(state.score)
            by_loadings[:, x.own, x.own] = pull @ x.of(state.z).mT
            x.of(by_z)[:] += times(loadings[:, x.own, x.own].mT, pull)
        by_theta[:, : self.width] += np.matvec(self.columns, state.score)
        by_theta[:, self.width :] += by_loadings[:, *self.prior.triangles.cells]
        return value + state.terms.sum(axis=1) - np.vecdot(state.z, state.z) / 2, by_theta, by_z

    def spread_columns(self, z: Array) -> Array:
        """What each element of L multiplies in η, shape (chains, spreads, rows)."""
        rows, columns = self.prior.triangles.cells
        return self.rows.varying[rows] * z.take(self.places[columns], axis=1)
