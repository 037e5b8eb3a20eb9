"""Moves of the coefficients and the spreads together.

With gradient g and about the covariance C, the proposal is θ + h C g + √(h (2 - h)) C^½ ξ. For a Normal posterior every
stride h is always accepted, whatever the number of parameters. At 1 the draws are independent, and over 1 they
overshoot the mode, which offsets the drag of the effects.
"""

from collections.abc import Callable

import numpy as np

from bayeslogit.blocks import Array
from bayeslogit.posterior.groups.following import Following
from bayeslogit.posterior.groups.joint import Joint, State

RESCALINGS = (0.3, 1.0, 2.0)  # standard deviations of a spread's logarithm


def _decide(state: State, proposed: State, gain: Array, rng: np.random.Generator) -> float:
    state.take_on(proposed, gain > -rng.standard_exponential(len(gain)))
    return float(np.exp(np.fmax(np.minimum(gain, 0), -np.inf)).mean())  # fmax takes a NaN for a refusal


def _move(
    state: State,
    here: tuple[Array, Array],
    there: Callable[[Array], tuple[State, Array, Array]],
    stride: float,
    climb: bool,
    rng: np.random.Generator,
) -> float:
    """In coordinates where C is the identity. `here` is the log density and its gradient; `there` gives the state
    after a step, with those. It returns the mean chance of acceptance."""
    (height, gradient), variance = here, stride * (2 - stride)
    noise = rng.standard_normal(gradient.shape)
    step = stride * gradient + variance**0.5 * noise
    proposed, new_height, gradient = there(step)
    back = step + stride * gradient
    asymmetry = (np.vecdot(noise, noise) - np.vecdot(back, back) / variance) / 2
    return _decide(state, proposed, new_height - height + (np.maximum(asymmetry, 0) if climb else asymmetry), rng)


def with_effects_following(
    joint: Joint, path: Following, state: State, stride: float, climb: bool, rng: np.random.Generator
) -> float:
    def density(state: State, scale: Array) -> tuple[Array, Array]:
        """The Jacobian of the stretch is in the gradient, but not in the height."""
        height, by_theta, by_z = joint.density(state)
        by_theta += np.dot(by_z * scale, path.shifts.T) + np.dot(by_z * (state.z - path.mean) + 1, path.stretches.T)
        return height, by_theta @ path.root.T

    def there(whitened: Array) -> tuple[State, Array, Array]:
        step = whitened @ path.root
        factor = np.exp(stretch := np.dot(step, path.stretches))
        z = path.mean + factor * (state.z - path.mean + scale * np.dot(step, path.shifts))
        height, gradient = density(proposed := joint.at(state.theta + step, z), scale * factor)
        # The path was learnt for positive diagonals.
        height[(proposed.theta[:, joint.diagonal] <= 0).any(axis=1)] = -np.inf
        return proposed, height + stretch.sum(axis=1), gradient

    scale = np.exp(np.dot(state.theta - path.centre, path.stretches))
    return _move(state, density(state, scale), there, stride, climb, rng)


def with_effects_fixed(
    joint: Joint, weight: Array, information: Array, state: State, stride: float, climb: bool, rng: np.random.Generator
) -> float:
    """Given z the model is a regression, with a column for each spread. This is what mixes when spreads are small.

    `weight` has each row's mean, and `information` all that doesn't depend on z.
    """
    columns, width = joint.spread_columns(state.z), joint.width
    whole, weighted = np.tile(information, (len(columns), 1, 1)), columns * weight
    whole[:, width:, :width] += weighted @ joint.columns.T  # only the lower triangle is read
    whole[:, width:, width:] += weighted @ columns.mT
    root = np.linalg.inv(np.linalg.cholesky(whole))

    def density(state: State) -> tuple[Array, Array]:
        height, gradient, _ = joint.density(state)
        return height, np.matvec(root, gradient)

    def there(whitened: Array) -> tuple[State, Array, Array]:
        proposed = joint.at(state.theta + np.vecmat(whitened, root), state.z.copy())
        return proposed, *density(proposed)

    chance = _move(state, density(state), there, stride, climb, rng)
    if ((signs := np.sign(state.theta[:, joint.diagonal])) < 0).any():  # turn such columns of L over, and their z
        state.theta[:, width:] *= signs[:, joint.prior.triangles.cells[1]]
        for x in joint.groupings:
            x.of(state.z)[:] *= signs[:, x.own, None]
    return chance


def rescale(joint: Joint, state: State, rng: np.random.Generator) -> None:
    """A random walk in the log of one spread. A correlated one has a spike at zero, where Newton's would stick."""
    rows, width = joint.prior.triangles.cells[0], joint.width
    own = rows == rng.choice(rows[np.not_equal(*joint.prior.triangles.cells)])
    step, theta = rng.normal(0, rng.choice(RESCALINGS), len(state.theta)), state.theta.copy()
    theta[:, width:] *= np.exp(np.outer(step, own))
    proposed = joint.at(theta, state.z.copy())
    after, before = (x.terms.sum(axis=1) + joint.prior.of_spreads(x.theta[:, width:]) for x in (proposed, state))
    _decide(state, proposed, after - before + own.sum() * step, rng)
