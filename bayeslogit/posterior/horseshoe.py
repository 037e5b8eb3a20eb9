"""Sweeps for the regularised horseshoe. Given its scales, it's a Normal prior.

A slope b has prior precision η + 1 / c², for a slab c, where η^(-1/2) is half-Cauchy with the global scale τ.
Each sweep, for all the chains at once:

1. redraws every η given its slope, and τ given those;
2. scales τ together with the small slopes and their scales, which the data hardly resists;
3. moves the coefficients, in coordinates that would be standard Normal if the log-likelihood were quadratic.

Each move leaves the exact posterior as it is. The quadratic only steers, and is fixed once the warm-up ends.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from bayeslogit.blocks import Array
from bayeslogit.estimation.newton import inverse_root, maximise, penalised
from bayeslogit.posterior.draws import Run
from bayeslogit.posterior.target import MODE_TOLERANCE, Target
from bayeslogit.posterior.transport import learnt_variables
from bayeslogit.progress import progress

WINDOWS = (40, 60, 100)  # of the warm-up. After each, the quadratic is refitted
SWEEPS = (3, 9, 27)  # for each kept draw, in each attempt
QUARTER_TURN, MOST_KICKS = np.pi / 2, 16
ACCEPTANCE, SCALING_ACCEPTANCE = 0.7, 0.45


class Horseshoed(NamedTuple):
    target: Target  # the last `n_slopes` of its coordinates are the slopes themselves
    n_slopes: int
    guess: float  # the scale of τ's half-Cauchy prior
    slab: float


@dataclass
class _Chains:
    """Arrays lead with the chain."""

    model: Horseshoed
    rng: np.random.Generator
    z: Array
    precisions: Array  # η
    tau: Array  # (chains, 1)
    value: Array  # of the log-likelihood
    gradient: Array
    # What the warm-up learns:
    information: Array
    pull: Array  # the quadratic is pull'z - z' information z / 2
    shrunk: Array  # how far each slope's prior, and not the data, settles its size: from 0 to 1
    turn: float = QUARTER_TURN / 2
    stride: float = 0.5

    @property
    def slopes(self) -> Array:
        return self.z[:, -self.model.n_slopes :]

    def _likelihood(self, z: Array) -> tuple[Array, Array]:
        target = self.model.target
        value, gradient = target.likelihood.value_and_gradient(target.prior(z))
        return value, target.prior.pull_back(z, gradient)

    def _accept(self, log_ratio: Array, z: Array, value: Array, gradient: Array) -> NDArray[np.bool_]:
        accepted = self.rng.exponential(size=len(z)) > -log_ratio
        self.z[accepted], self.value[accepted], self.gradient[accepted] = (
            z[accepted],
            value[accepted],
            gradient[accepted],
        )
        return accepted

    def _of_scales(self, tau: Array, precisions: Array) -> Array:
        """The log density of log τ, and of the η given τ, less terms in the η alone."""
        own = (1 + self.model.n_slopes) * np.log(tau) - np.log1p((tau / self.model.guess) ** 2)
        return own[..., 0] - np.log1p(tau**2 * precisions).sum(axis=-1)

    def redraw_scales(self) -> None:
        """Given b, η has density exp(-b²η / 2) / (1 + τ²η), from which a slice draws, times √(1 + 1 / c²η)."""
        rng, shape, square, slab = self.rng, self.precisions.shape, self.tau**2, self.model.slab**-2
        reach = 2 / self.slopes**2
        for exponential, uniform, bar in zip(
            rng.exponential(size=(2, *shape)), *rng.random((2, 2, *shape)), strict=True
        ):
            new = np.expm1(uniform * np.log1p(square * (self.precisions + reach * exponential))) / square
            self.precisions = np.where(bar**2 * (1 + slab / self.precisions) < 1 + slab / new, new, self.precisions)
        # One of some evenly spaced values, among which the present one has a random place.
        steps = np.arange(7)[:, None] - rng.integers(7, size=len(square))
        options = self.tau * np.exp(steps * rng.uniform(0.7, 1.4) / np.sqrt(shape[1]))[..., None]
        chosen = (self._of_scales(options, self.precisions) + rng.gumbel(size=steps.shape)).argmax(axis=0)
        self.tau = options[chosen, np.arange(len(chosen))]

    def scale_together(self) -> float:
        change = self.stride * self.rng.standard_normal(self.tau.shape)
        factors, z, slab = np.exp(change * self.shrunk), self.z.copy(), self.model.slab**-2
        z[:, -self.model.n_slopes :] *= factors
        tau, precisions = self.tau * np.exp(change), self.precisions / factors**2
        value, gradient = self._likelihood(z)
        # b²η stays as it is. The rest is the slab's part of b's density, and the Jacobian.
        of_slopes = np.log((1 + slab / precisions) / (1 + slab / self.precisions)) - slab * self.slopes**2 * (
            factors**2 - 1
        )
        log_ratio = of_slopes.sum(axis=1) / 2 - change[:, 0] * self.shrunk.sum() + value - self.value
        log_ratio += self._of_scales(tau, precisions) - self._of_scales(self.tau, self.precisions)
        accepted = self._accept(log_ratio, z, value, gradient)
        self.tau[accepted], self.precisions[accepted] = tau[accepted], precisions[accepted]
        return float(accepted.mean())

    def _roots(self, weights: Array) -> Array:
        """For each chain, rows R with R'R the covariance that the quadratic and these prior precisions give."""
        whole = np.repeat(self.information[None], len(self.z), axis=0)
        whole.reshape(len(whole), -1)[:, :: self.z.shape[1] + 1] += weights
        for one in whole:  # in place: transposed, it's in LAPACK's order
            lapack.dtrtri(lapack.dpotrf(one.T, overwrite_a=True)[0], overwrite_c=True)
        return whole

    def move_coefficients(self) -> float:
        """Hamiltonian dynamics that rotate exactly under the Normal part, with kicks from what is left over."""
        weights = np.ones_like(self.z)
        weights[:, -self.model.n_slopes :] = self.precisions + self.model.slab**-2
        roots, kicks = self._roots(weights), min(int(np.ceil(QUARTER_TURN / self.turn)), MOST_KICKS)
        angle, mean = min(self.turn, QUARTER_TURN / kicks), np.vecmat(roots @ self.pull, roots)

        def left_over(z: Array, value: Array, gradient: Array) -> tuple[Array, Array]:
            """Its value; and half a kick, as a change of momentum."""
            bent = z @ self.information
            return value - np.vecdot(self.pull - bent / 2, z), angle / 2 * np.matvec(roots, gradient - self.pull + bent)

        offset, momentum = self.z - mean, self.rng.standard_normal(self.z.shape)
        before, kick = left_over(self.z, self.value, self.gradient)
        # The whitened position, from the precision: u = R (precision) offset.
        position = np.matvec(roots, offset @ self.information + weights * offset)
        energy = np.vecdot(position, position) + np.vecdot(momentum, momentum)
        for _ in range(kicks):
            momentum = momentum + kick
            position, momentum = (
                np.cos(angle) * position + np.sin(angle) * momentum,
                np.cos(angle) * momentum - np.sin(angle) * position,
            )
            value, gradient = self._likelihood(z := mean + np.vecmat(position, roots))
            after, kick = left_over(z, value, gradient)
            momentum += kick
        log_ratio = after - before + (energy - np.vecdot(position, position) - np.vecdot(momentum, momentum)) / 2
        return float(self._accept(log_ratio, z, value, gradient).mean())

    def learn(self, z: Array, precisions: Array, gradients: Array) -> None:
        """From a window's states, with its chains end to end."""
        self.information = self.model.target.likelihood_at(centre := z.mean(axis=0)).information
        self.pull = gradients.mean(axis=0) + self.information @ centre
        self.shrunk = (precisions / (precisions + np.diag(self.information)[-self.model.n_slopes :])).mean(axis=0)


def _started(model: Horseshoed, chains: int, size: int, rng: np.random.Generator) -> _Chains:
    """Around the mode under a Normal prior as wide as half the slab, so that no large slope starts pinned at zero."""
    target, precisions = model.target, np.full((chains, model.n_slopes), 4 / model.slab**2)
    weights = np.concatenate([np.ones(size - model.n_slopes), precisions[0]])
    mode = maximise(penalised(target.likelihood_at, weights), np.zeros(size), MODE_TOLERANCE)
    z = mode.point + rng.standard_normal((chains, size)) @ inverse_root(mode.information)
    tau, unknown = model.guess * np.exp(rng.standard_normal((chains, 1))), np.zeros(0)
    found = _Chains(model, rng, z, precisions, tau, unknown, unknown, unknown, unknown, unknown)
    found.value, found.gradient = found._likelihood(z)
    found.learn(z, precisions, found.gradient)
    return found


def horseshoe_runs(
    model: Horseshoed, size: int, chains: int, draws: int, rng: np.random.Generator
) -> Iterator[tuple[Run, Array]]:
    """Ever longer runs, each with its draws in the target's coordinates. Each goes on from the last."""
    at = _started(model, chains, size, rng)

    def sweep() -> tuple[float, float, tuple[Array, ...]]:
        with np.errstate(all="ignore"):
            at.redraw_scales()
            shares = at.scale_together(), at.move_coefficients()
        return *shares, tuple(x.copy() for x in (at.z, at.precisions, at.gradient, at.tau, at.value))

    for length in WINDOWS:
        states = []
        for done in range(length):
            scaled, moved, state = sweep()
            at.stride *= np.exp((scaled - SCALING_ACCEPTANCE) / np.sqrt(1 + done))
            at.turn = min(at.turn * np.exp((moved - ACCEPTANCE) / np.sqrt(1 + done)), QUARTER_TURN)
            states.append(state[:3])
        at.learn(*(np.concatenate(x[length // 2 :]) for x in zip(*states, strict=True)))
    for sweeps in SWEEPS:
        with progress("Sampling", draws * sweeps) as reach:
            kept = []
            for done in range(draws * sweeps):
                state = sweep()[2]
                if done % sweeps == sweeps - 1:
                    kept.append(state)
                reach(done)
        z, precisions, _, tau, value = (np.stack(x, axis=1) for x in zip(*kept, strict=True))
        standard = z.copy()
        standard[..., -model.n_slopes :] *= np.sqrt(precisions + model.slab**-2)
        scales = {"global_scale": tau[..., 0], "local_scale": precisions**-0.5 / tau}
        of_tau = np.log(2 / np.pi / model.guess) - np.log1p((tau[..., 0] / model.guess) ** 2)
        stats = {"log_likelihood": value, "log_prior": model.target.prior.log_prior(standard) + of_tau}
        values = learnt_variables(model.target.prior, standard, model.n_slopes) | scales
        yield Run("scales", values, stats, {"sweeps": float(sweeps)}), z
