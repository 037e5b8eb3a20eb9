"""A ridge prior, as the fast samplers see it.

The last coordinate gives the scale τ, and the slopes' coordinates are multiplied by that. Where the log-likelihood is
quadratic, the posterior given τ is Normal, and τ's own is known. The warp follows those, and so removes the funnel.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from bayeslogit.blocks import Array
from bayeslogit.estimation.newton import Derivatives, inverse_root, maximise, penalised
from bayeslogit.posterior.proposal import Proposal
from bayeslogit.posterior.target import MODE_TOLERANCE, Target, in_coordinates
from bayeslogit.posterior.transport import Transport, learnt_variables
from bayeslogit.posterior.warp import Warp, fit_warp

ROUNDS = 3  # of finding the mode given τ, and then τ's posterior given the curvature there
TRIED = np.linspace(-6, 12, 721)  # values of τ's coordinate
DEGREES = 30.0  # the most for the proposal, since the quadratic holds less well as τ moves


def _scale(z: Array, prior: float) -> tuple[Array, Array]:
    """The half-Normal quantile at Φ(z), and its derivative."""
    standard = -ndtri_exp(log_ndtr(-z) - np.log(2))
    return prior * standard, prior * np.exp((standard**2 - z**2) / 2) / 2


@dataclass(frozen=True)
class Ridged:
    """A transport. In `base`, the last `n_slopes` coordinates are the slopes themselves."""

    base: Transport
    n_slopes: int
    scale: float  # of τ's half-Normal prior

    def _in_base(self, z: Array) -> tuple[Array, Array, Array]:
        (tau, rate), scaled = _scale(z[..., -1:], self.scale), z[..., :-1].copy()
        scaled[..., -self.n_slopes :] *= tau
        return scaled, tau, rate

    def __call__(self, z: Array) -> Array:
        return self.base(self._in_base(z)[0])

    def pull_back(self, z: Array, gradient: Array) -> Array:
        (scaled, tau, rate), slopes = self._in_base(z), slice(-self.n_slopes, None)
        gradient = self.base.pull_back(scaled, gradient)
        of_tau = rate * np.vecdot(gradient[..., slopes], z[..., :-1][..., slopes])[..., None]
        gradient[..., slopes] *= tau
        return np.concatenate([gradient, of_tau], axis=-1)

    def jacobian(self, z: Array) -> Array:
        size = len(self(z))
        return self.pull_back(np.tile(z, (size, 1)), np.eye(size))

    def inverse(self, parameters: Array) -> Array:
        """One of many: that where τ's coordinate is 0."""
        z = self.base.inverse(parameters)
        z[..., -self.n_slopes :] /= _scale(np.zeros(1), self.scale)[0]
        return np.concatenate([z, np.zeros_like(z[..., :1])], axis=-1)

    def variables(self, z: Array) -> dict[str, Array]:
        return learnt_variables(self.base, z[..., :-1], self.n_slopes) | {
            "global_scale": _scale(z[..., -1], self.scale)[0]
        }

    def log_prior(self, z: Array) -> Array:
        of_tau = np.log(np.sqrt(2 / np.pi) / self.scale) - _scale(z[..., -1], 1)[0] ** 2 / 2
        return self.base.log_prior(z[..., :-1]) + of_tau


@dataclass(frozen=True)
class _GivenTheScale:
    """A warp. Along `axes`, the slopes' coordinates have variances d = 1 / (1 + τ²λ) and means τkd."""

    prior: float
    of_tau: Warp
    axes: Array  # (slopes, slopes), as rows
    curvatures: Array  # λ
    pulls: Array  # k
    centre: Array  # the other coordinates are centre - slopes @ following + v @ root
    following: Array
    root: Array

    def __call__(self, v: Array) -> tuple[Array, Array]:
        """The points, and the log of the Jacobian up to a constant."""
        last, stretch = self.of_tau(v[..., -1:])
        variances = 1 / (1 + (tau := _scale(last, self.prior)[0]) ** 2 * self.curvatures)
        along = tau * self.pulls * variances + np.sqrt(variances) * v[..., len(self.root) : -1]
        others = (
            self.centre - tau * (slopes := along @ self.axes) @ self.following + v[..., : len(self.root)] @ self.root
        )
        return np.concatenate([others, slopes, last], axis=-1), stretch + np.log(variances).sum(axis=-1) / 2


def _given_the_scale(prior: Ridged, point: Array, at: Derivatives) -> _GivenTheScale:
    """From the log-likelihood's derivatives at a point in the base's coordinates."""
    n, information, pull = len(point) - prior.n_slopes, at.information, at.gradient + at.information @ point
    root = inverse_root(information[:n, :n] + np.eye(n))
    centre, following = pull[:n] @ root.T @ root, information[n:, :n] @ root.T @ root
    curvatures, axes = np.linalg.eigh(information[n:, n:] - following @ information[:n, n:])
    curvatures, pulls = np.maximum(curvatures, 0), (pull[n:] - following @ pull[:n]) @ axes

    def log_density(last: Array) -> Array:
        square = _scale(last, prior.scale)[0] ** 2
        each = square * pulls**2 / (1 + square * curvatures) - np.log1p(square * curvatures)
        return (each.sum(axis=-1) - last[..., 0] ** 2) / 2

    tried = log_density(TRIED[:, None])
    width = np.ptp(TRIED[tried > tried.max() - 2]) / 4 + np.diff(TRIED)[0] / 2
    of_tau = fit_warp(log_density, TRIED[[tried.argmax()]], np.array([[width]]), np.eye(1))
    return _GivenTheScale(prior.scale, of_tau, axes.T, curvatures, pulls, centre, following, root)


@dataclass(frozen=True)
class RidgeTarget(Target):
    prior: Ridged

    def laplace(self, start: Array, degrees: float) -> Proposal:
        """A Student-t through the warp."""
        in_base, point = partial(in_coordinates, self.likelihood, self.prior.base), self.prior.base.inverse(start)
        precisions, tau = np.ones(len(point)), _scale(np.zeros(1), self.prior.scale)[0]
        for _ in range(ROUNDS):
            precisions[-self.prior.n_slopes :] = tau**-2
            point = maximise(penalised(in_base, precisions), point, MODE_TOLERANCE).point
            warp = _given_the_scale(self.prior, point, in_base(point))
            tau = _scale(warp.of_tau.centre, self.prior.scale)[0]
        size = len(point) + 1
        return Proposal(np.zeros(size), np.eye(size), max(min(degrees, DEGREES), 4.0 * size), warp)

    def _unit_steps(self, around: Proposal) -> tuple[Array, Array]:
        """Where the proposal's warp puts its centre, and a step along each axis."""
        assert around.warp
        points = around.warp(np.insert(around.root, 0, 0, axis=0))[0]
        return points[0], points[1:] - points[0]

    def warp(self, around: Proposal) -> Warp:
        """Where that proposal fails, the data is too thin for the quadratic to hold as τ moves. It's then better to
        leave the slopes' coordinates where they are."""
        centre, axes = self._unit_steps(around)
        axes[-1] = np.eye(len(centre))[-1] * axes[-1, -1]
        return Warp(centre, axes, np.zeros(len(centre)))

    def bulk(self, around: Proposal) -> tuple[Array, Array]:
        centre, steps = self._unit_steps(around)
        return self.prior(centre), np.linalg.qr(self.prior(centre + steps) - self.prior(centre), mode="r")
