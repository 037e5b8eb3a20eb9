"""Coordinates that straighten a lopsided posterior, such as that of a level with few or no events."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from bayeslogit.blocks import Array
from bayeslogit.likelihood.linear import sum_of_logs

PROBES = 0.8 * np.sinh(np.linspace(-3.6, 3.6, 25))  # along each axis, in standard deviations at the mode
MANY = 150  # coordinates, past which a posterior gets fewer probes and pilots, as those cost much and gain little
MATCHED, BEND, MAX_SKEW = 2.0, 1.5, 0.9  # the Normal quantile that is matched, and how gradually the slope changes


@dataclass(frozen=True)
class Warp:
    """v becomes centre + g(v) @ axes, where each g is a hyperbola: straight on both sides, but with two slopes."""

    centre: Array
    axes: Array
    skews: Array

    def __call__(self, v: Array) -> tuple[Array, Array]:
        """The points, and the log of the Jacobian up to a constant."""
        curve = np.sqrt(BEND**2 + v * v)
        stretch = sum_of_logs(1 + self.skews * v / curve, np.ones(len(self.skews)))
        return self.centre + (v + self.skews * (curve - BEND)) @ self.axes, stretch

    def pull_back(self, v: Array, gradient: Array) -> Array:
        """The gradient in v of a log density and the log Jacobian, from that density's gradient at the point."""
        curve = np.sqrt(BEND**2 + v * v)
        slope = 1 + self.skews * v / curve
        return slope * (gradient @ self.axes.T) + self.skews * BEND**2 / (curve**3 * slope)


def _quantiles(probes: Array, log_density: Array) -> Array:
    """From its values at the probes, shape (probes, axes). Gives (3, axes)."""
    from scipy.interpolate import PchipInterpolator

    grid = np.sinh(np.arcsinh(PROBES[-1]) * np.linspace(-1, 1, 600))
    # The signed root of the fall from the mode is almost straight, so it interpolates well.
    root = PchipInterpolator(probes, np.sign(probes)[:, None] * np.sqrt(2 * (log_density.max(axis=0) - log_density)))
    masses = np.exp(-(root(grid).T ** 2) / 2) * np.gradient(grid)
    return np.transpose(
        [np.interp(ndtr([-MATCHED, 0, MATCHED]), (np.cumsum(x) - x / 2) / x.sum(), grid) for x in masses]
    )


def fit_warp(log_density: Callable[[Array], Array], mode: Array, root: Array, coefficients: Array) -> Warp:
    """Match three quantiles along each axis. `coefficients` maps points to the quantities that may be skewed."""
    effects = coefficients @ root.T
    # Of all the whitened axes, these are the closest to moving one coefficient each.
    left, _, right = np.linalg.svd(effects / np.linalg.norm(effects, axis=1, keepdims=True))
    axes = left @ right @ root
    probes = PROBES[::3] if len(mode) > MANY else PROBES
    probed = log_density((mode + probes[:, None, None] * axes).reshape(-1, len(mode))).reshape(len(probes), -1)
    lower, middle, upper = _quantiles(probes, probed)
    scales = (upper - lower) / (2 * MATCHED)
    skews = ((upper + lower) / 2 - middle) / scales / (np.hypot(BEND, MATCHED) - BEND)
    return Warp(mode + middle @ axes, scales[:, None] * axes, skews.clip(-MAX_SKEW, MAX_SKEW))
