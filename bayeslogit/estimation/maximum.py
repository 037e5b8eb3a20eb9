"""The maximum of a regression's likelihood, or the limit that stands in for it under separation."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtri

from bayeslogit.blocks import Array, one_blas_thread
from bayeslogit.estimation import profile_likelihood
from bayeslogit.estimation.firth import firth
from bayeslogit.estimation.newton import along, inverse_root, maximise
from bayeslogit.estimation.objective import Likelihood, LogLikelihood
from bayeslogit.estimation.separation import Separation, find_separation

SETTLED = 0.001  # a last Newton step that moves no row's log-odds this far rules separation out
NEARLY_FLAT = 1e-3  # a subsample with so little curvature in some direction may be separated
EXACT = 2e-6  # and one under this leaves the standard errors right to six digits


@dataclass(frozen=True)
class Surface:
    """The top of a likelihood, and what can be asked of the surface around it."""

    likelihood: Likelihood
    point: Array  # under separation, only the part that has a limit
    root: Array  # rows R, with R'R its covariance
    value: float
    separation: Separation | None
    has_firth: bool = False  # the likelihood is one that `firth` is written for

    @cached_property
    @one_blas_thread
    def firth(self) -> Array | None:
        """What to report in place of an MLE that doesn't exist."""
        if self.separation and self.has_firth and isinstance(self.likelihood, LogLikelihood):
            return firth(self.likelihood)
        return None

    def estimates(self, contrasts: Array) -> Array:
        """Each contrast's estimate; ±inf or NaN where it diverges."""
        estimates = contrasts @ self.point
        if self.separation:
            for i in np.flatnonzero(self.separation.diverges(contrasts)):
                estimates[i] = self.separation.end(contrasts[i])
        return estimates

    @one_blas_thread
    def reach(self, aims: Array, drops: Array) -> Array:
        """How high each finite contrast can go before the profile log-likelihood falls by its drop."""
        likelihood = self.separation.limit if self.separation else self.likelihood
        return profile_likelihood.reach(likelihood, self.point, self.root, self.value, aims, drops)

    def limits(self, contrasts: Array, estimates: Array, level: float = 0.95) -> Array:
        """Lower and upper profile limits, shape (2, contrasts). An infinite estimate has one finite limit."""
        drop = float(chdtri(1, 1 - level)) / 2
        aims, ends = np.vstack([-contrasts, contrasts]), np.concatenate([-estimates, estimates])
        highest, finite = np.full(len(aims), np.inf), np.isfinite(ends)
        highest[finite] = self.reach(aims[finite], np.full(finite.sum(), drop))
        for i in np.flatnonzero(ends == -np.inf):
            stride = 1 / self.likelihood.movement(aims[i] / (aims[i] @ aims[i]))
            highest[i] = profile_likelihood.search(self.likelihood, self.point, self.value - drop, aims[i], stride)
        return highest.reshape(2, -1) * [[-1], [1]]

    @one_blas_thread
    def within(self, directions: Array) -> float:
        """The top of a smaller model, whose parameters lie in the span of these orthonormal columns."""
        start = (self.likelihood.origin if self.separation else self.point) @ directions
        return maximise(along(self.likelihood, np.zeros(len(directions)), directions), start).value


def rough_start(few: LogLikelihood) -> Array:
    """The estimate from a subsample if it comes easily, which saves passes over all the rows; else the origin."""
    guess = maximise(few, few.origin, tolerance=1e-5, most=12)
    curvatures = np.linalg.eigvalsh(guess.information)
    return guess.point if guess.converged and curvatures[0] > NEARLY_FLAT * curvatures[-1] else few.origin


def find_maximum(likelihood: LogLikelihood, start: Array) -> Surface:
    top = maximise(likelihood, start, tolerance=1e-6, most=40)
    movement = likelihood.movement(top.step)
    for _ in range(3):  # a few more steps are cheaper than the programme
        if top.converged and movement >= EXACT:
            top = maximise(likelihood, top.point, tolerance=1e-6, most=1)
            movement = likelihood.movement(top.step)
    separation = None if top.converged and movement < SETTLED else find_separation(likelihood)
    if separation is None and top.converged and movement < EXACT:
        return Surface(likelihood, top.point, inverse_root(top.information), top.value, None)
    directions = separation.identified if separation else np.eye(likelihood.size)
    objective = along(separation.limit if separation else likelihood, 0 * start, directions)
    point = maximise(objective, (likelihood.origin if separation else top.point) @ directions, tolerance=1e-14).point
    at = objective(point)
    return Surface(likelihood, directions @ point, inverse_root(at.information) @ directions.T, at.value, separation)
