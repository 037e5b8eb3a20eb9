"""The Laplace step's proposal: a Student-t at the posterior mode, tuned on pilot batches."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, logsumexp, softmax

from bayeslogit.blocks import TILE_CELLS, Array, spans

DEGREES = 4.0 * 2.0 ** np.arange(11)
SCREENED = 0.95  # of the posterior: the share in which screening evens the weights out
LEAST_CHANCE = 0.01  # of passing it, so that nowhere is cut off by the rough density's errors

type Weigh = Callable[[Array], tuple[Array, Array]]  # from points to the log density, and how far off that may be


@dataclass(frozen=True)
class Proposal:
    """centre + t @ root, for a standard multivariate Student-t; then through `warp`, if there is one."""

    centre: Array
    root: Array
    degrees: float
    warp: Callable[[Array], tuple[Array, Array]] | None = None  # gives the points, and the log of its Jacobian

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        stretch = np.sqrt(self.degrees / rng.chisquare(self.degrees, (count, 1)))
        return stretch * rng.standard_normal((count, len(self.centre)))

    def placed(self, standard: Array) -> tuple[Array, Array]:
        """The points, and the log of the warp's Jacobian."""
        moved = self.centre + standard @ self.root
        return self.warp(moved) if self.warp else (moved, np.zeros(len(moved)))

    def log_density(self, distances: Array) -> Array:
        """The standard Student-t's, at these squared lengths."""
        half, power = self.degrees / 2, (self.degrees + len(self.centre)) / 2
        constant = gammaln(power) - gammaln(half) - len(self.centre) * np.log(half) / 2
        return constant - power * np.log1p(distances / self.degrees)


class Batch(NamedTuple):
    """Proposals with their importance weights."""

    standard: Array
    points: Array
    log_target: Array
    log_weights: Array
    slack: Array  # how far each log target, and so each log weight, may be from exact

    @property
    def efficiency(self) -> float:
        """The weights' effective sample size, as a share of their number."""
        weights = softmax(self.log_weights)
        return float(1 / (weights @ weights) / len(weights))


def propose(proposal: Proposal, log_target: Weigh, count: int, rng: np.random.Generator) -> Batch:
    standard = proposal.draw(count, rng)
    runs = (standard[run] for run in spans(count, standard.shape[1], TILE_CELLS // 4))  # that stay in the cache
    points, stretch = (np.concatenate(x) for x in zip(*map(proposal.placed, runs), strict=True))
    density, slack = log_target(points)
    return Batch(
        standard, points, density, density + stretch - proposal.log_density(np.vecdot(standard, standard)), slack
    )


def screened(
    proposal: Proposal, pilot: Batch, rough: Weigh, exact: Weigh, count: int, rng: np.random.Generator
) -> Batch:
    """Proposals that a rough density has thinned, by rejection, to nearly follow the posterior.

    They are still independent, and their density is known up to a constant, so exact weights correct what is left.
    """
    order = np.argsort(pilot.log_weights)
    bar = pilot.log_weights[order][np.searchsorted(np.cumsum(softmax(pilot.log_weights)[order]), SCREENED)]
    kept, have = list[Batch](), 0
    while have < count:
        batch = propose(proposal, rough, count, rng)
        log_chance = np.clip(batch.log_weights - bar, np.log(LEAST_CHANCE), 0)
        passed = rng.random(count) < np.exp(log_chance)
        kept.append(Batch(*(part[passed] for part in batch._replace(log_weights=batch.log_weights - log_chance))))
        have += int(passed.sum())
    standard, points, guessed, log_weights, _ = (np.concatenate(parts)[:count] for parts in zip(*kept, strict=True))
    density, slack = exact(points)
    return Batch(standard, points, density, log_weights + density - guessed, slack)


def _shrunk(estimate: Array, noise: float) -> Array:
    """James and Stein's shrinkage: keep only as much of an estimate as stands out from its noise."""
    return estimate * max(0, 1 - noise / max(float((estimate**2).sum()), 1e-300))


def adapt(proposal: Proposal, pilot: Batch) -> Proposal:
    """Move the proposal towards the weighted pilot's mean and covariance, and choose its tails."""
    count, size = pilot.standard.shape
    weights = softmax(pilot.log_weights)
    power = 1.0
    while 1 / (weights @ weights) < count / 10:  # aim part of the way, where a few weights dominate
        power *= 0.8
        weights = softmax(power * pilot.log_weights)
    # The proposal's own moments are known, so only the weights' departure from equality carries noise.
    excess, variance = weights - 1 / count, proposal.degrees / (proposal.degrees - 2)
    x = pilot.standard / np.sqrt(variance)
    lengths = np.vecdot(x, x)
    shift = _shrunk(excess @ x, excess**2 @ lengths)
    change = (x.T * excess) @ x - np.outer(shift, shift)
    growth = np.trace(change) / size
    shape = _shrunk(change - growth * np.eye(size), excess**2 @ lengths**2)
    stretches, axes = np.linalg.eigh((1 + growth) * np.eye(size) + shape)
    root = (axes * np.sqrt(np.maximum(stretches, 0.2))) @ axes.T
    moved = np.linalg.solve(root, (x - shift).T).T
    distances = np.vecdot(moved, moved)
    squared = 2 * pilot.log_weights + proposal.log_density(np.vecdot(pilot.standard, pilot.standard))

    def mismatch(degrees: float) -> float:
        """The log of the weights' second moment, as the pilot estimates it."""
        return logsumexp(squared - replace(proposal, degrees=degrees).log_density(distances))

    # The heaviest tails that cost little: the pilot can't see what lies beyond its own reach.
    costs = np.array([mismatch(degrees) for degrees in DEGREES])
    degrees = DEGREES[np.argmax(costs <= costs.min() + 0.01 + 0.1 * -np.log(pilot.efficiency))]
    to_points = np.sqrt(variance) * proposal.root
    return Proposal(proposal.centre + shift @ to_points, root @ to_points, float(degrees), proposal.warp)
