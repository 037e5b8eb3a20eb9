"""A regression's posterior under a Normal prior, as the samplers see it."""

from dataclasses import dataclass, replace

import numpy as np

from bayeslogit.blocks import Array
from bayeslogit.estimation.expansion import Expansion, expand
from bayeslogit.estimation.newton import along, inverse_root, maximise, penalised
from bayeslogit.estimation.objective import LogLikelihood
from bayeslogit.posterior.priors import Affine
from bayeslogit.posterior.proposal import Proposal
from bayeslogit.posterior.warp import Warp, fit_warp

MAX_SLACK = 0.2  # in the log-likelihood; a looser bound would settle too few decisions


@dataclass(frozen=True)
class Target:
    """The posterior of the prior's standard Normal coordinates."""

    likelihood: LogLikelihood
    prior: Affine
    rows: int
    classes: int
    to_user: Array  # from working coefficients to the user's
    shortcut: tuple[Proposal, Expansion] | None = None

    def __call__(self, z: Array) -> Array:
        return self.likelihood.values(self.prior(z), "Weighing proposals") - np.vecdot(z, z) / 2

    def bounded(self, z: Array) -> tuple[Array, Array]:
        """The log density, and how far off it may be: nothing, without an expansion or where that is too loose."""
        if self.shortcut is None:
            return self(z), np.zeros(len(z))
        around, expansion = self.shortcut
        values, slack = expansion(np.linalg.solve(around.root.T, (z - around.centre).T).T)
        values -= np.vecdot(z, z) / 2
        if (loose := slack > MAX_SLACK).any():
            values[loose], slack[loose] = self(z[loose]), 0
        return values, slack

    def warp(self, around: Proposal) -> Warp:
        return fit_warp(self, around.centre, around.root, self.to_user @ self.prior.root)

    def expanded(self, around: Proposal, proposals: int) -> "Target":
        """With an expansion at the mode, if it costs a small part of weighing every proposal in full."""
        size = self.likelihood.size
        if not self.likelihood.response.higher or self.rows < 5000 or size**2 * (size + 30) > 100 * proposals:
            return self
        root = around.root @ self.prior.root.T
        return replace(self, shortcut=(around, expand(self.likelihood, self.prior(around.centre), root)))

    @property
    def cost(self) -> float:
        """The work for one proposal, in rows."""
        return self.rows * (self.classes - 1 + self.likelihood.size / 100) + 4 * self.likelihood.size + 50

    def laplace(self, start: Array, degrees: float) -> Proposal:
        """A Student-t at the mode, with the curvature there. `start` is in working coefficients."""
        near = np.linalg.lstsq(self.prior.root, start - self.prior.mean)[0] if start.any() else 0 * start
        mode = maximise(penalised(along(self.likelihood, *self.prior)), near, tolerance=1e-3)
        return Proposal(mode.point, inverse_root(mode.information), degrees)
