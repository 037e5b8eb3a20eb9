"""The maximum of a regression's likelihood, or the limit that stands in for it under separation."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtri

from bayeslogit.blocks import Array, one_blas_thread
from bayeslogit.estimation import profile_likelihood
from bayeslogit.estimation.firth import firth
from bayeslogit.estimation.newton import MAXIMISING, along, inverse_root, maximise
from bayeslogit.estimation.objective import Likelihood, LogLikelihood
from bayeslogit.estimation.separation import Separation, find_separation
from bayeslogit.progress import tracked

SETTLED = 0.001  # a last Newton step that moves no row's log-odds this far rules separation out
RUNNING = 0.3  # one that moves some row's this far suggests it: each step takes a separated row about 1 further
STEPS = (7, 33)  # of Newton's method, after each of which separation is looked for
NEARLY_FLAT = 1e-3  # a subsample with so little curvature in some direction may be separated
EXACT = 2e-6  # a last step under this leaves the standard errors right to six digits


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
        if self.separation and (diverging := self.separation.diverges(contrasts)).any():
            estimates[diverging] = self.separation.ends(contrasts[diverging])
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
        endless = np.flatnonzero(ends == -np.inf)
        highest[endless] = np.nan
        if self.separation and (edges := self.separation.edges) is not None:
            around = (self.likelihood, self.point, self.root, self.value)
            highest[endless] = profile_likelihood.reach_along_edges(*around, edges, aims[endless], drop)
        for i in tracked("Finding one-sided limits", endless[np.isnan(highest[endless])]):
            stride = 1 / self.likelihood.movement(aims[i] / (aims[i] @ aims[i]))
            highest[i] = profile_likelihood.search(self.likelihood, self.point, self.value - drop, aims[i], stride)
        return highest.reshape(2, -1) * [[-1], [1]]

    @one_blas_thread
    def within(self, directions: Array) -> float:
        """The top of a smaller model, whose parameters lie in the span of these orthonormal columns."""
        start = (self.likelihood.origin if self.separation else self.point) @ directions
        return maximise(along(self.likelihood, np.zeros(len(directions)), directions), start).value


def rough_start(few: LogLikelihood, start: Array) -> Array:
    """The estimate from a subsample, which saves passes over all the rows. It stays put in nearly flat directions."""
    guess = maximise(few, start, tolerance=1e-3, most=12)
    curvatures, axes = np.linalg.eigh(guess.information)
    firm = axes[:, curvatures > NEARLY_FLAT * curvatures[-1]]
    return start + firm @ ((guess.point - start) @ firm) if guess.converged else start


def _polished(
    likelihood: LogLikelihood, start: Array, separation: Separation | None, most: int = 200
) -> tuple[Surface, bool]:
    """The top, or that of the limiting model; and whether it's certain that nothing more separates."""
    directions = separation.identified if separation else np.eye(likelihood.size)
    objective = along(limit := separation.limit if separation else likelihood, 0 * start, directions)
    top = maximise(objective, start @ directions, tolerance=1e-14, most=most, doing=MAXIMISING)
    movement = limit.movement(directions @ top.step)
    at = top if top.converged and movement < EXACT else objective(top.point)
    surface = Surface(
        likelihood, directions @ top.point, inverse_root(at.information) @ directions.T, at.value, separation
    )
    return surface, top.converged and movement < EXACT


def find_maximum(likelihood: LogLikelihood, start: Array) -> Surface:
    for most in STEPS:
        top = maximise(likelihood, start, tolerance=1e-6, most=most, doing=MAXIMISING)
        start = top.point
        movement = likelihood.movement(top.step)
        if movement > RUNNING and (separation := find_separation(likelihood, top.step)):
            surface, settled = _polished(likelihood, top.point, separation, STEPS[0])
            if settled:
                return surface
        if top.converged:
            break
    for _ in range(3):  # a few more steps are cheaper than the programme
        if top.converged and movement >= EXACT:
            top = maximise(likelihood, top.point, tolerance=1e-6, most=1)
            movement = likelihood.movement(top.step)
    separation = None if top.converged and movement < SETTLED else find_separation(likelihood)
    if separation is None and top.converged and movement < EXACT:
        return Surface(likelihood, top.point, inverse_root(top.information), top.value, None)
    return _polished(likelihood, likelihood.origin if separation else top.point, separation)[0]
