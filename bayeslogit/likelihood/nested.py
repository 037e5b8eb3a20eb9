"""The likelihood with nested group effects integrated out, by adaptive Gauss-Hermite quadrature.

In the terms of `grouped_rows`, a group's likelihood is ∫ p(y | η) φ(z) dz, with each inner group's integral inside
its outer one's. The nodes follow a Normal approximation to the effects given the data (Liu and Pierce, 1994), an inner
group's moving with its outer group's. With s and H the score and information given z, and means over z given the data,

    gradient    = E s                (Fisher)
    information = E H - Var s        (Louis, 1982)

So a spread of zero is an ordinary point. Nodes are on the first axis, the outer factor's varying slowest.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import roots_hermitenorm

from bayeslogit.blocks import Array
from bayeslogit.likelihood.grouped_rows import HALVINGS, MODE_STEPS, ROUNDING, Effects, GroupedRows, Index
from bayeslogit.likelihood.links import Pointwise

AT_THE_MODE = 1e-3  # the longest step, in log-odds, after which Newton's method is within its square of the mode


class Tier(NamedTuple):
    """One factor's groups. They are sorted, so that the members of each are consecutive."""

    own: slice  # its effects' place in z, after those of the outer factors
    parent: Index  # each group's, in the next factor out; for the outermost, itself
    firsts: Index  # each group's first member: a group of the next factor in, or for the innermost, a row


class Conditional(NamedTuple):
    """The Normal approximation for one factor: its effects are at their mode - gain @ (the outer ones - theirs)."""

    gain: Array  # (groups, own, outer)
    covariance: Array  # (groups, own, own)


class Integral(NamedTuple):
    value: float
    z: Array  # (effects, nodes, innermost groups)
    score: Array  # (nodes, rows)
    weight: Array  # (nodes, rows)
    shares: list[Array]  # for each factor, its nodes' probabilities given the outer ones: (outer, own, groups)
    chances: list[Array]  # and together with them


@cache
def grid(count: int, dimensions: int) -> tuple[Array, Array]:
    """Points x, shape (nodes, dimensions), and log weights w, such that ∫ f(x) dx / √(2π)^d ≈ Σ exp(w) f(x)."""
    x, weights = roots_hermitenorm(count)
    chosen = np.array(list(product(range(count), repeat=dimensions)))
    return x[chosen], (np.log(weights / weights.sum()) + x**2 / 2)[chosen].sum(axis=1)


@dataclass(frozen=True)
class Nested:
    rows: GroupedRows  # whole groups of the outermost factor, sorted by every factor, the outermost first
    last_mode: list[Array] = field(default_factory=list, init=False, compare=False)  # the next is sought from it

    @cached_property
    def tiers(self) -> list[Tier]:
        starts = [np.flatnonzero(np.diff(codes, prepend=-1)) for codes in self.rows.codes]
        outer, inner = [starts[0], *starts[:-1]], [*starts[1:], np.arange(len(self.rows))]
        return [
            Tier(own, np.searchsorted(above, firsts, "right") - 1, np.searchsorted(below, firsts))
            for own, above, firsts, below in zip(self.rows.own, outer, starts, inner, strict=True)
        ]

    @cached_property
    def _pointwise(self) -> Pointwise:
        return self.rows.link.pointwise(self.rows.counts)

    @cached_property
    def _sizes(self) -> Index:
        return np.diff(self.tiers[-1].firsts, append=len(self.rows.design))

    @cached_property
    def _column_sums(self) -> sparse.csc_array:
        """Times a value for each row, it gives each innermost group's sum of that times each column of x and v."""
        columns = np.ascontiguousarray(np.hstack([self.rows.design, self.rows.varying.T]))
        rows, width = columns.shape
        places = self._by_row(np.arange(len(self._sizes) * width, dtype=np.int32).reshape(-1, width).T).T
        starts = np.arange(0, columns.size + 1, width, dtype=np.int32)
        return sparse.csc_array((columns.ravel(), places.ravel(), starts), (len(self._sizes) * width, rows))

    def _by_row[T: np.number](self, by_group: NDArray[T]) -> NDArray[T]:
        return np.repeat(by_group, self._sizes, axis=-1)

    def _stacked(self, effects: Sequence[Array]) -> Array:
        """From each factor's (groups, own) to the whole z of each innermost group."""
        z = effects[0]
        for tier, own in zip(self.tiers[1:], effects[1:], strict=True):
            z = np.hstack([z[tier.parent], own])
        return z

    def _density(self, fixed: Array, loaded: Array, effects: Sequence[Array]) -> tuple[list[Array], Array]:
        """Each row's score and weight, and each outermost group's log density of its outcomes and effects."""
        eta = fixed + (loaded * self._by_row(self._stacked(effects).T)).sum(axis=0)
        total, *slopes = self._pointwise(eta)
        for tier, own in zip(self.tiers[::-1], effects[::-1], strict=True):
            total = np.add.reduceat(total, tier.firsts) - (own**2).sum(axis=1) / 2
        return slopes, total

    def _newton(
        self, score: Array, weight: Array, loaded: Array, effects: Sequence[Array]
    ) -> tuple[list[Array], list[Conditional]]:
        """A step for all the effects: eliminate the factors from the inside out, and then solve from the outside in."""
        pull = (loaded * score).T
        curvature = (loaded[:, None] * loaded * weight).T
        steps, conditionals = list[Array](), list[Conditional]()
        for tier, z in zip(self.tiers[::-1], effects[::-1], strict=True):
            own, outer = tier.own, slice(tier.own.start)
            pull, curvature = np.add.reduceat(pull, tier.firsts), np.add.reduceat(curvature, tier.firsts)
            covariance = np.linalg.inv(curvature[:, own, own] + np.eye(z.shape[1]))
            gain, step = covariance @ curvature[:, own, outer], np.einsum("gij,gj->gi", covariance, pull[:, own] - z)
            pull = pull[:, outer] - np.einsum("gij,gj->gi", curvature[:, outer, own], step)
            curvature = curvature[:, outer, outer] - curvature[:, outer, own] @ gain
            steps.insert(0, step)
            conditionals.insert(0, Conditional(gain, covariance))
        moved = steps[0]
        for depth, tier in enumerate(self.tiers[1:], 1):
            steps[depth] -= np.einsum("gij,gj->gi", conditionals[depth].gain, moved[tier.parent])
            moved = np.hstack([moved[tier.parent], steps[depth]])
        return steps, conditionals

    def _moved(self, effects: Sequence[Array], steps: Sequence[Array], sizes: Array) -> list[Array]:
        """Each outermost group takes its own share of the step."""
        moved: list[Array] = []
        for tier, z, step in zip(self.tiers, effects, steps, strict=True):
            sizes = sizes[tier.parent]
            moved.append(z + sizes[:, None] * step)
        return moved

    def _mode(self, fixed: Array, loaded: Array) -> tuple[list[Array], list[Conditional]]:
        effects = self.last_mode or [np.zeros((len(x.parent), x.own.stop - x.own.start)) for x in self.tiers]
        (score, weight), density = self._density(fixed, loaded, effects)
        for _ in range(MODE_STEPS):
            (steps, conditionals), sizes = self._newton(score, weight, loaded, effects), np.ones(len(density))
            if max(np.abs(step).max() for step in steps) * (1 + np.abs(loaded).max()) < AT_THE_MODE:
                self.last_mode[:] = effects = self._moved(effects, steps, sizes)
                break
            for _ in range(HALVINGS):
                (score, weight), tried = self._density(fixed, loaded, moved := self._moved(effects, steps, sizes))
                if not (worse := tried < density - ROUNDING * (1 + np.abs(density))).any():
                    break
                sizes[worse] /= 2
            effects, density = moved, tried
        return effects, conditionals

    def _nodes(self, fixed: Array, loaded: Array, counts: Sequence[int]) -> tuple[Array, list[Array]]:
        """The z of each innermost group, (effects, nodes, groups); and for each factor, log weights that include the
        effects' density, (outer nodes, own nodes, groups)."""
        modes, conditionals = self._mode(fixed, loaded)
        away, log_weights = np.zeros((0, 1, len(modes[0]))), []
        for tier, mode, (gain, covariance), count in zip(self.tiers, modes, conditionals, counts, strict=True):
            (x, weights), root, outer = (
                grid(count, mode.shape[1]),
                np.linalg.cholesky(covariance),
                away[..., tier.parent],
            )
            own = np.einsum("gij,mj->img", root, x)[:, None] - np.einsum("gij,jmg->img", gain, outer)[:, :, None]
            stretch = np.log(np.diagonal(root, axis1=1, axis2=2)).sum(axis=1)
            log_weights.append(weights[:, None] + stretch - ((own + mode.T[:, None, None]) ** 2).sum(axis=0) / 2)
            away = np.vstack([np.repeat(outer, len(x), axis=1), own.reshape(len(own), -1, len(mode))])
        return away + self._stacked(modes).T[:, None], log_weights

    def _integrate(self, point: Array, nodes: Sequence[int]) -> Integral:
        fixed, loaded = self.rows.at(point)
        z, log_weights = self._nodes(fixed, loaded, nodes)
        eta = fixed + np.einsum("jr,jmr->mr", loaded, self._by_row(z))
        (terms, score, weight), shares = self._pointwise(eta), list[Array]()
        for tier, log_weight in zip(self.tiers[::-1], log_weights[::-1], strict=True):
            logs = np.add.reduceat(terms, tier.firsts, axis=-1).reshape(log_weight.shape) + log_weight
            top = logs.max(axis=1, keepdims=True)
            total = (masses := np.exp(logs - top)).sum(axis=1, keepdims=True)
            terms = (top + np.log(total))[:, 0]
            shares.insert(0, masses / total)
        chances = [shares[0]]
        for tier, share in zip(self.tiers[1:], shares[1:], strict=True):
            chances.append(chances[-1].reshape(len(share), 1, -1)[..., tier.parent] * share)
        return Integral(float(terms.sum()), z, score, weight, shares, chances)

    def effects(self, point: Array, nodes: Sequence[int]) -> list[Effects]:
        integral, found = self._integrate(point, nodes), list[Effects]()
        z = integral.z
        for depth in reversed(range(len(self.tiers))):
            chances, own = integral.chances[depth].reshape(z.shape[1:]), self.tiers[depth].own
            away = z[: own.stop] - (mean := (z[: own.stop] * chances).sum(axis=1))[:, None]
            root = np.linalg.cholesky(np.einsum("mg,img,jmg->gij", chances, away, away))[:, own]
            found.insert(0, Effects(mean[own].T, np.pad(root, ((0, 0), (0, 0), (0, len(z) - own.stop)))))
            z = z[:, :: integral.shares[depth].shape[1], self.tiers[max(depth - 1, 0)].firsts * bool(depth)]
        return found

    def _expected_information(self, weights: Array, z: Array) -> Array:
        """E H, from each row's weight at each node times that node's probability, and z (effects, nodes, rows)."""
        first, second = np.einsum("mr,jmr->jr", weights, z), np.einsum("mr,jmr,kmr->jkr", weights, z, z)
        size, v = len(z) ** 2, self.rows.varying
        cross = np.dot((v[:, None] * first).reshape(size, -1), self.rows.design)
        spreads = np.einsum("ir,hr,jkr->ijhk", v, v, second).reshape(size, size)
        return np.block(
            [[np.dot(self.rows.design.T * weights.sum(axis=0), self.rows.design), cross.T], [cross, spreads]]
        )

    def derivatives(self, point: Array, nodes: Sequence[int], with_information: bool) -> tuple[float, Array, Array]:
        """The value, gradient and information (or zeros), with so many nodes for each effect of each factor."""
        width, n_effects = self.rows.design.shape[1], len(self.rows.varying)
        value, z, score, weight, shares, chances = self._integrate(point, nodes)
        sums = (self._column_sums @ score.T).reshape(-1, width + n_effects, len(score))
        sums = sums.transpose(1, 2, 0)  # (columns, nodes, groups)
        scores = np.vstack([sums[:width], (sums[width:, None] * z).reshape(-1, *z.shape[1:])])
        information = np.zeros((len(point), len(point)))
        for depth in reversed(range(len(self.tiers))):
            scores = scores.reshape(len(point), *shares[depth].shape)
            mean = (scores * shares[depth]).sum(axis=2)
            if with_information:
                spread = ((scores - mean[:, :, None]) * np.sqrt(chances[depth])).reshape(len(point), -1)
                information -= np.dot(spread, spread.T)
            scores = np.add.reduceat(mean, self.tiers[depth - 1].firsts if depth else [0], axis=-1)
        if with_information:
            weights = weight * self._by_row(chances[-1].reshape(len(score), -1))
            information += self._expected_information(weights, self._by_row(z))
        return value, scores.ravel(), information
