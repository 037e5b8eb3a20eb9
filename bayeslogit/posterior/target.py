"""A regression's posterior, as the fast samplers see it: in the coordinates z in which the prior is standard Normal.

log density = log-likelihood(T(z)) - z'z / 2
"""

from dataclasses import dataclass, replace

import numpy as np

from bayeslogit.blocks import Array
from bayeslogit.estimation.expansion import expand
from bayeslogit.estimation.newton import Derivatives, Maximum, inverse_root, maximise, penalised
from bayeslogit.estimation.objective import LogLikelihood
from bayeslogit.estimation.rare import RareEvents
from bayeslogit.estimation.sketch import Sketch, sketch
from bayeslogit.likelihood import binomial
from bayeslogit.likelihood.linear import Response
from bayeslogit.posterior.proposal import Proposal, Weigh
from bayeslogit.posterior.transport import Transport
from bayeslogit.posterior.warp import Warp, fit_warp

MAX_SLACK = 0.2  # in the log-likelihood; a looser bound would settle too few decisions
EXPANDED_FROM = 5000  # rows; with fewer, the bound is loose and the full likelihood is cheap
SKETCHED_FROM, MOST_SKETCHED = 40_000, 100  # rows; and parameters, past which few proposals would pass
FEW_ROWS = 200  # fewer cost no less; so small tables get the same draws whether counted or spelt out
FEW_EVENTS = 10  # for each parameter
TRIED, MOST_LOOSE = 50, 0.1  # points at which an expansion is tried, and the share at which its bound may be too loose
MODE_TOLERANCE = 1e-3  # a squared distance in standard deviations: the proposal needs no better centre


def _is_tight(expansion: Weigh, tried: Array) -> bool:
    return bool((expansion(tried)[1] > MAX_SLACK).mean() < MOST_LOOSE)


def in_coordinates(likelihood: LogLikelihood, prior: Transport, z: Array) -> Derivatives:
    """The information leaves out T's own curvature (Gauss-Newton), so it's never indefinite."""
    at, jacobian = likelihood(prior(z)), prior.jacobian(z)
    return Derivatives(at.value, at.gradient @ jacobian, jacobian.T @ at.information @ jacobian)


@dataclass(frozen=True)
class Target:
    likelihood: LogLikelihood
    prior: Transport
    response: Response | None  # of every part, where the rows are independent
    rows: int
    work_a_row: float  # against a logistic row's
    to_user: Array  # from the parameters to the user's coefficients
    rarest: float  # the trials in the smallest class
    expansion: Weigh | None = None  # of the log-likelihood, with a bound on its error
    sketch: Sketch | None = None

    def __call__(self, z: Array) -> Array:
        return self.likelihood.values(self.prior(z), "Weighing proposals") - np.vecdot(z, z) / 2

    def bounded(self, z: Array) -> tuple[Array, Array]:
        """The log density, and how far off it may be: nothing, without an expansion or where that is too loose."""
        if self.expansion is None:
            return self(z), np.zeros(len(z))
        values, slack = self.expansion(self.prior(z))
        values -= np.vecdot(z, z) / 2
        if (loose := slack > MAX_SLACK).any():
            values[loose], slack[loose] = self(z[loose]), 0
        return values, slack

    def rough(self, z: Array) -> tuple[Array, Array]:
        """The same, for choosing proposals. With a sketch, the bound isn't one."""
        return (self.sketch(self.prior(z)) - np.vecdot(z, z) / 2, np.zeros(len(z))) if self.sketch else self.bounded(z)

    def warp(self, around: Proposal) -> Warp:
        coefficients = self.to_user @ self.prior.jacobian(around.centre)
        return fit_warp(lambda z: self.rough(z)[0], around.centre, around.root, coefficients)

    def bulk(self, around: Proposal) -> tuple[Array, Array]:
        """In the parameters: the posterior's rough centre, and a square root of its covariance."""
        return self.prior(around.centre), around.root @ self.prior.jacobian(around.centre).T

    def quickened(self, around: Proposal, proposals: int) -> "Target":
        """With an expansion, if that costs a small part of weighing every proposal in full; or else with a sketch."""
        size = self.likelihood.size
        if not self.response or self.rows < EXPANDED_FROM:
            return self
        (centre, root), can_sketch = self.bulk(around), self.rows >= SKETCHED_FROM and size <= MOST_SKETCHED
        tried = centre + np.random.default_rng(0).standard_normal((TRIED, size)) @ root
        expansions_work = size**2 * (size + 30) / 100  # for each row, in proposals
        too_few = can_sketch and self.rarest <= FEW_EVENTS * size  # every row moves too far for the cubic's bound
        if self.response.higher and expansions_work <= proposals and not too_few:
            cubic = expand(self.likelihood, centre, root, self.rarest)
            if not can_sketch or _is_tight(cubic, tried):
                return replace(self, expansion=cubic)
        if not can_sketch:
            return self
        rare = RareEvents(self.likelihood.parts, centre)
        is_rare = self.response is binomial.RESPONSE and not self.likelihood.shared and _is_tight(rare, tried)
        return replace(
            self, expansion=rare if is_rare else None, sketch=sketch(self.likelihood, centre, root, self.rows)
        )

    @property
    def cost(self) -> float:
        """The work for one proposal, in rows: the response, the product with the design, and drawing it."""
        return (
            max(self.rows, FEW_ROWS) * (self.work_a_row + self.likelihood.size / 100) + 15 * self.likelihood.size + 300
        )

    def likelihood_at(self, z: Array) -> Derivatives:
        return in_coordinates(self.likelihood, self.prior, z)

    def mode(self, start: Array, tolerance: float) -> Maximum:
        return maximise(penalised(self.likelihood_at), start, tolerance, doing="Finding the posterior's mode")

    def laplace(self, start: Array, degrees: float) -> Proposal:
        """A Student-t at the mode, with the curvature there. `start` is in the parameters."""
        mode = self.mode(self.prior.inverse(start), MODE_TOLERANCE)
        return Proposal(mode.point, inverse_root(mode.information), degrees)


@dataclass(frozen=True)
class Straightened:
    """The log density in a warp's coordinates, at one point or at one for each chain."""

    target: Target
    warp: Warp

    def gradient(self, v: Array) -> Array:
        z, prior = self.warp(v)[0], self.target.prior
        return self.warp.pull_back(v, prior.pull_back(z, self.target.likelihood.gradient(prior(z))) - z)

    def __call__(self, v: Array) -> tuple[Array, Array]:
        """With its gradient."""
        (z, stretch), prior = self.warp(v), self.target.prior
        value, gradient = self.target.likelihood.value_and_gradient(prior(z))
        return value - np.vecdot(z, z) / 2 + stretch, self.warp.pull_back(v, prior.pull_back(z, gradient) - z)
