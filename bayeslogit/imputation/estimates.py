"""The MLEs of many completed tables. Each is near the first one's, and so is quick to find."""

from dataclasses import dataclass, field, replace

import numpy as np

from bayeslogit.blocks import Array
from bayeslogit.estimation.estimate import Estimate, Rooted
from bayeslogit.estimation.maximum import Surface
from bayeslogit.estimation.newton import inverse_root, maximise
from bayeslogit.estimation.objective import Likelihood
from bayeslogit.families import surveyed
from bayeslogit.families.regression import Regressed
from bayeslogit.families.rowwise import Rowwise

STEPS, CLOSE = 12, 0.02  # towards a top; and the last one's length, in standard errors


def _climbed(likelihood: Likelihood, first: Surface) -> Array | None:
    """By gradients alone, with the first table's curvature. Under separation it never ends."""
    point, length = first.point, np.inf
    for _ in range(STEPS):
        step = first.root @ likelihood.values_and_gradients(point[None])[1][0]
        point, before, length = point + step @ first.root, length, np.linalg.norm(step)
        if length < CLOSE:
            return point
        if not length < before:
            break
    return None


@dataclass
class Estimates:
    """What Rubin's rules need. Covariances vary so little that only some tables need give one."""

    family: Rowwise
    first: Surface | None
    absent: Estimate | None  # why some table has no MLE; then there is none to pool
    points: list[Array] = field(default_factory=list)
    # Sums of the covariances, as `Variation` has their roots; and how many there are of each.
    within: list[Array | float] = field(default_factory=lambda: [0.0, 0.0, 0.0])
    n_within: int = 0

    @staticmethod
    def near(family: Rowwise, estimate: Estimate, surface: Surface | None) -> "Estimates":
        return Estimates(family, surface, None) if estimate.exists else Estimates(family, None, estimate)

    def _maximum(self, problem: Regressed, with_errors: bool) -> Estimate:
        assert self.first
        likelihood = self.family.like(self.first.likelihood, problem)
        if (point := _climbed(likelihood, self.first)) is None:
            return self.family.maximise(problem)[0]
        if not with_errors:
            return Estimate(True, point, None, np.nan, len(point))
        top = maximise(likelihood, point, tolerance=1e-8, most=30)
        return Estimate(True, top.point, Rooted(inverse_root(top.information)), np.nan, len(point))

    def add(self, problem: Regressed, with_errors: bool) -> None:
        if self.absent:
            return
        if not (found := self._maximum(problem, with_errors)).exists or found.parameters is None:
            self.absent = found
            return
        signs = self.family.canonical(found.parameters)
        self.points.append(found.parameters * signs)
        if with_errors and found.covariance:
            roots: list[Array] = [root := found.covariance.root * signs, root[:0], root]
            if problem.table.spec.survey:
                roots = list(surveyed.variation_at(self.family, problem, found.parameters, root)[:3])
            self.within = [total + x.T @ x for total, x in zip(self.within, roots, strict=True)]
            self.n_within += 1

    def plus(self, other: "Estimates") -> "Estimates":
        return replace(
            self,
            absent=self.absent or other.absent,
            points=self.points + other.points,
            within=[ours + theirs for ours, theirs in zip(self.within, other.within, strict=True)],
            n_within=self.n_within + other.n_within,
        )
