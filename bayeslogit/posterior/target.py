"""A regression's posterior, as the fast samplers see it: in the coordinates z in which the prior is standard Normal.

log density = log-likelihood(T(z)) - z'z / 2
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayeslogit.blocks import Array
from bayeslogit.estimation.expansion import Expansion, expand
from bayeslogit.estimation.newton import Derivatives, Maximum, inverse_root, maximise, penalised
from bayeslogit.estimation.objective import LogLikelihood
from bayeslogit.likelihood.linear import Response
from bayeslogit.posterior.proposal import Proposal
from bayeslogit.posterior.transport import Transport
from bayeslogit.posterior.warp import Warp, fit_warp

MAX_SLACK = 0.2  # in the log-likelihood; a looser bound would settle too few decisions
EXPANDED_FROM = 5000  # rows; with fewer, the bound is loose and the full likelihood is cheap
MODE_TOLERANCE = 1e-3  # a squared distance in standard deviations: the proposal needs no better centre


class _Shortcut(NamedTuple):
    centre: Array  # in the parameters
    whitening: Array  # takes deviations from it to the expansion's coordinates
    expansion: Expansion


@dataclass(frozen=True)
class Target:
    likelihood: LogLikelihood
    prior: Transport
    response: Response | None  # of every part, where the rows are independent
    rows: int
    work_a_row: float  # against a logistic row's
    to_user: Array  # from the parameters to the user's coefficients
    shortcut: _Shortcut | None = None

    def __call__(self, z: Array) -> Array:
        return self.likelihood.values(self.prior(z), "Weighing proposals") - np.vecdot(z, z) / 2

    def with_gradient(self, z: Array) -> tuple[float, Array]:
        value, gradient = self.likelihood.value_and_gradient(self.prior(z))
        return value - float(z @ z) / 2, gradient @ self.prior.jacobian(z) - z

    def bounded(self, z: Array) -> tuple[Array, Array]:
        """The log density, and how far off it may be: nothing, without an expansion or where that is too loose."""
        if self.shortcut is None:
            return self(z), np.zeros(len(z))
        (centre, whitening, expansion), parameters = self.shortcut, self.prior(z)
        values, slack = expansion((parameters - centre) @ whitening)
        values += self.likelihood.shared_terms(parameters)[0] - np.vecdot(z, z) / 2
        if (loose := slack > MAX_SLACK).any():
            values[loose], slack[loose] = self(z[loose]), 0
        return values, slack

    def warp(self, around: Proposal) -> Warp:
        return fit_warp(self, around.centre, around.root, self.to_user @ self.prior.jacobian(around.centre))

    def expanded(self, around: Proposal, proposals: int) -> "Target":
        """With an expansion at the mode, if it costs a small part of weighing every proposal in full."""
        size = self.likelihood.size
        expansions_work = size**2 * (size + 30) / 100  # for each row, in proposals
        if not (self.response and self.response.higher) or self.rows < EXPANDED_FROM or expansions_work > proposals:
            return self
        centre, root = self.prior(around.centre), around.root @ self.prior.jacobian(around.centre).T
        return replace(self, shortcut=_Shortcut(centre, np.linalg.inv(root), expand(self.likelihood, centre, root)))

    @property
    def cost(self) -> float:
        """The work for one proposal, in rows: the response, the product with the design, and drawing it."""
        return self.rows * (self.work_a_row + self.likelihood.size / 100) + 4 * self.likelihood.size + 50

    def _likelihood_at(self, z: Array) -> Derivatives:
        """The information leaves out T's own curvature (Gauss-Newton), so it's never indefinite."""
        at, jacobian = self.likelihood(self.prior(z)), self.prior.jacobian(z)
        return Derivatives(at.value, at.gradient @ jacobian, jacobian.T @ at.information @ jacobian)

    def mode(self, start: Array, tolerance: float) -> Maximum:
        return maximise(penalised(self._likelihood_at), start, tolerance)

    def laplace(self, start: Array, degrees: float) -> Proposal:
        """A Student-t at the mode, with the curvature there. `start` is in the parameters."""
        mode = self.mode(self.prior.inverse(start), MODE_TOLERANCE)
        return Proposal(mode.point, inverse_root(mode.information), degrees)
