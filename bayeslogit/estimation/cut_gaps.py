"""The part of the proportional-odds likelihood that keeps the cuts in order. See `likelihood.ordinal`."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayeslogit.blocks import Array
from bayeslogit.estimation.newton import Derivatives
from bayeslogit.estimation.objective import GAINED, Directions, Shared
from bayeslogit.likelihood.ordinal import log_gap

# Times a class's share. Its gap's MLE is at least four times that share, so no estimate or limit comes near this.
# Below it the terms go on as parabolas, so that a search may step on cuts that are out of order, and find its way back.
FLOOR = 1e-5


@dataclass(frozen=True)
class CutGaps(Shared):
    """The sum over the middle classes of n log(1 - exp(-g)), for n trials and a gap g between the class's cuts."""

    differences: Array  # (middle classes, parameters): gives the gaps
    trials: Array
    floors: Array

    @staticmethod
    def of(totals: Array, size: int) -> "CutGaps":
        """The first parameters are the intercepts, one for each cut."""
        differences = -np.diff(np.eye(len(totals) - 1, size), axis=0)
        return CutGaps(differences, totals[1:-1], FLOOR * totals[1:-1] / totals.sum())

    def _terms(self, points: Array) -> tuple[Array, Array, Array]:
        """Each one's value, slope and curvature, for one trial."""
        gaps = points @ self.differences.T
        within = np.maximum(gaps, self.floors)
        slope, short = np.exp(-within) / -np.expm1(-within), gaps - within
        curvature = slope * (1 + slope)
        return log_gap(within) + short * (slope - curvature * short / 2), slope - curvature * short, curvature

    def value_and_gradient(self, points: Array) -> tuple[Array, Array]:
        values, slopes, _ = self._terms(points)
        return values @ self.trials, (slopes * self.trials) @ self.differences

    def scores(self, point: Array, counts: Array) -> Array:
        """Each row's share of the gradient, from its counts of every class."""
        return (counts[:, 1:-1] * self._terms(point)[1]) @ self.differences

    def of_rows(self, counts: Array) -> "CutGaps":
        return CutGaps(self.differences, counts[:, 1:-1].sum(axis=0), self.floors)

    def derivatives(self, point: Array) -> Derivatives:
        value, gradient = self.value_and_gradient(point)
        information = (self.differences.T * self.trials * self._terms(point)[2]) @ self.differences
        return Derivatives(float(value), gradient, information)

    def limit(self, directions: Directions) -> Self:
        """A gap that grows without end costs nothing."""
        finite = (self.differences @ np.transpose(directions) <= GAINED).all(axis=1)
        return type(self)(self.differences[finite], self.trials[finite], self.floors[finite])
