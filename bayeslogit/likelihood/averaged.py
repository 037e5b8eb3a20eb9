"""A probability averaged over a Normal effect, on the link's own scale: F⁻¹(∫ F(η + st) φ(t) dt), for a spread s.

Thousands of draws by thousands of rows need it, so it's tabulated once. The table's axes are the shrinkage
c = 1 / √(1 + s²) and cη, which under the probit link is the answer itself. What is tabulated is the rest.
"""

from functools import cache

import numpy as np
from scipy.special import logsumexp

from bayeslogit.blocks import Array
from bayeslogit.likelihood.links import Link, Side

REACH = 24  # of cη; the table goes on as a straight line
STEPS_IN_ETA, STEPS_IN_SHRINKAGE = 1536, 512
KNOTS = (101, 65)  # on those axes, at which the integral is worked out; a spline fills in the others
LEAST_SHRINKAGE = 1e-3  # stands in for none
NODES, BISECTIONS, TAIL = 81, 24, 7  # of one integral, which goes so many standard deviations from its mode


def _log_mean(side: Side, eta: Array, spread: Array) -> Array:
    """The integrand is log-concave. It may have an edge as narrow as 1 / s, so the nodes crowd around its mode."""
    low, high = np.full_like(eta, -2.0 * REACH), np.full_like(eta, 2.0 * REACH)
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        rising = spread * side.slope(eta + spread * middle) > middle
        low, high = np.where(rising, middle, low), np.where(rising, high, middle)
    width = 1 / (1 + spread)
    u = np.linspace(-1, 1, NODES)[:, None, None] * np.arcsinh(TAIL / width)
    t, steps = low + width * np.sinh(u), width * np.cosh(u) * (u[1] - u[0])
    return logsumexp(side.log(eta + spread * t) - t * t / 2 + np.log(steps / np.sqrt(2 * np.pi)), axis=0)


@cache
def _table(link: Link) -> Array:
    from scipy.interpolate import RectBivariateSpline

    shrunk = np.sinh(np.linspace(-1, 1, KNOTS[0]) * np.arcsinh(REACH))
    shrinkage = np.maximum(np.sin(np.linspace(0, np.pi / 2, KNOTS[1])) ** 2, LEAST_SHRINKAGE * np.eye(KNOTS[1])[0] / 2)
    eta, spread = np.broadcast_arrays(shrunk[:, None] / shrinkage, np.sqrt(1 / shrinkage**2 - 1))
    logs = np.array([_log_mean(side, eta, spread) for side in (link.failure, link.success)])
    logs = np.where(logs == logs.min(axis=0), logs, np.log1p(-np.exp(logs.min(axis=0))))  # only the smaller is exact
    spline = RectBivariateSpline(shrunk, shrinkage, link.quantile(logs[0], logs[1]) - shrunk[:, None])
    table = spline(np.linspace(-REACH, REACH, STEPS_IN_ETA + 1), np.linspace(0, 1, STEPS_IN_SHRINKAGE + 1))
    table[:, -1] = 0  # with no spread, exactly η
    return np.ascontiguousarray(table.T)


def averaged(link: Link, eta: Array, variance: Array) -> Array:
    """The variance broadcasts to the shape of η."""
    table, shrinkage = _table(link).ravel(), 1 / np.sqrt(1 + variance)
    shrunk = eta * shrinkage
    across, down = (shrunk + REACH) * (STEPS_IN_ETA / 2 / REACH), shrinkage * STEPS_IN_SHRINKAGE
    # fmin and fmax drop a NaN, which stays in the answer by way of the fractions.
    column = np.fmin(np.fmax(across, 0), STEPS_IN_ETA - 1).astype(np.intp)
    row = np.fmin(down, STEPS_IN_SHRINKAGE - 1).astype(np.intp)
    across, down, corner = across - column, down - row, column + row * (STEPS_IN_ETA + 1)
    for start, share in ((0, 1 - down), (STEPS_IN_ETA + 1, down)):
        left = table[start:].take(corner)
        shrunk += share * (left + across * (table[start + 1 :].take(corner) - left))
    return shrunk
