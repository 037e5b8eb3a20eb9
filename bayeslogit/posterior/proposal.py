"""The Laplace step's proposal: a Student-t at the posterior mode, tuned on pilot batches."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, logsumexp, softmax

from bayeslogit.blocks import Array
from bayeslogit.posterior.warp import Warp

DEGREES = 4.0 * 2.0 ** np.arange(11)


@dataclass(frozen=True)
class Proposal:
    """centre + t @ root, for a standard multivariate Student-t; then through `skew`, if there is one."""

    centre: Array
    root: Array
    degrees: float
    warp: Warp | None = None

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        stretch = np.sqrt(self.degrees / rng.chisquare(self.degrees, (count, 1)))
        return stretch * rng.standard_normal((count, len(self.centre)))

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


def propose(
    proposal: Proposal, log_target: Callable[[Array], tuple[Array, Array]], count: int, rng: np.random.Generator
) -> Batch:
    standard = proposal.draw(count, rng)
    moved = proposal.centre + standard @ proposal.root
    points, stretch = proposal.warp(moved) if proposal.warp else (moved, np.zeros(count))
    density, slack = log_target(points)
    return Batch(
        standard, points, density, density + stretch - proposal.log_density(np.vecdot(standard, standard)), slack
    )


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
