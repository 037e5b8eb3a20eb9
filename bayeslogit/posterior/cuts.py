"""The prior on an ordinal model's cuts: the class shares at the centre of the data are Dirichlet(1).

By stick-breaking, the share above cut k (from 0) is then S_k = S_{k-1} B_k, for independent B_k ~ Beta(K - 1 - k, 1).
Such a B is U^(1 / (K - 1 - k)) for a uniform U, which is Φ(z) for a standard Normal z.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_expit, log_ndtr, ndtri_exp

from bayeslogit.blocks import Array
from bayeslogit.likelihood.links import PROBIT
from bayeslogit.posterior.priors import Tensor
from bayeslogit.posterior.transport import Affine

NEAREST = -1e-300  # that the log of a share may come to 0


def with_cuts(rest: Tensor, n_cuts: int) -> Tensor:
    """In the current PyMC model: the parameters, with the log-odds of being above each cut added to the first ones."""
    import pymc as pm
    import pytensor.tensor as pt

    share = pm.Dirichlet("share", np.ones(n_cuts + 1))
    log_odds = pt.log(pt.cumsum(share[::-1])[-2::-1]) - pt.log(pt.cumsum(share)[:-1])
    return pt.inc_subtensor(pt.as_tensor(rest)[:n_cuts], log_odds)


@dataclass(frozen=True)
class WithCuts:
    """The same as a transport. The first coordinates are the cuts'."""

    rest: Affine
    n_cuts: int

    @property
    def _powers(self) -> Array:
        return 1 / np.arange(self.n_cuts, 0, -1.0)

    def _log_breaks(self, z: Array) -> Array:
        return np.minimum(log_ndtr(z[..., : self.n_cuts]) * self._powers, NEAREST)

    def __call__(self, z: Array) -> Array:
        parameters, log_above = self.rest(z[..., self.n_cuts :]), np.cumsum(self._log_breaks(z), axis=-1)
        parameters[..., : self.n_cuts] += log_above - np.log(-np.expm1(log_above))
        return parameters

    def _factors(self, z: Array) -> tuple[Array, Array]:
        """Cut k moves with coordinate j <= k by the first's k-th entry times the second's j-th."""
        below = -np.expm1(np.cumsum(self._log_breaks(z), axis=-1))
        return 1 / below, PROBIT.success.slope(z[..., : self.n_cuts]) * self._powers

    def jacobian(self, z: Array) -> Array:
        own = np.tril(np.outer(*self._factors(z)))
        return np.hstack([np.pad(own, ((0, len(self.rest.mean) - self.n_cuts), (0, 0))), self.rest.root])

    def pull_back(self, z: Array, gradient: Array) -> Array:
        by_cut, by_coordinate = self._factors(z)
        own = np.cumsum((gradient[..., : self.n_cuts] * by_cut)[..., ::-1], axis=-1)[..., ::-1] * by_coordinate
        return np.concatenate([own, gradient @ self.rest.root], axis=-1)

    def inverse(self, parameters: Array) -> Array:
        n = self.n_cuts
        z = Affine(self.rest.mean[n:], self.rest.root[n:]).inverse(parameters[..., n:])
        log_breaks = np.diff(log_expit(parameters[..., :n] - self.rest(z)[..., :n]), prepend=0)
        return np.concatenate([ndtri_exp(np.minimum(log_breaks / self._powers, NEAREST)), z], axis=-1)

    def variables(self, z: Array) -> dict[str, Array]:
        log_breaks, edge = self._log_breaks(z), np.zeros_like(z[..., :1])
        reached = np.exp(np.concatenate([edge, np.cumsum(log_breaks, axis=-1)], axis=-1))
        share = reached * np.concatenate([-np.expm1(log_breaks), edge + 1], axis=-1)
        return {"share": share} | (self.rest.variables(z[..., self.n_cuts :]) if self.rest.root.size else {})

    def log_prior(self, z: Array) -> Array:
        """A Dirichlet(1) is flat, so no power changes it."""
        return self.rest.log_prior(z[..., self.n_cuts :])
