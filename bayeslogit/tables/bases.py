"""Polynomial and spline bases, and the weighted quantiles that place their knots. Arrays only."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayeslogit.blocks import Array


def weighted_quantiles(x: Array, weights: Array, probabilities: ArrayLike) -> Array:
    """R's type 7 quantiles of the rows, each repeated as often as its weight says."""
    if (weights == 1).all():
        return np.quantile(x, np.asarray(probabilities, float))
    x, weights = x[weights > 0], weights[weights > 0]
    order = np.argsort(x)
    x, weights = x[order], weights[order]
    if (weights < 1).any() and weights.mean() < 1:
        weights = weights / weights.mean()  # shares can't be expanded: count them as one trial a row
    ends = np.cumsum(weights)
    position = np.asarray(probabilities, float) * (ends[-1] - 1)
    whole = np.floor(position)
    below, above = (x[np.searchsorted(ends[:-1], rank, side="right")] for rank in (whole, whole + 1))
    return below + (position - whole) * (above - below)


def monic_polynomials(z: Array, shifts: Sequence[float], norms: Sequence[float]) -> list[Array]:
    """Orthogonal polynomials of degree 0 to len(shifts), by the three-term recurrence that R's poly() uses."""
    columns = [np.ones_like(z)]
    for k, shift in enumerate(shifts):
        columns.append((z - shift) * columns[k] - (norms[k] / norms[k - 1] * columns[k - 1] if k else 0))
    return columns


def orthogonal_polynomials(x: Array, learnt: Sequence[float]) -> Array:
    """`learnt` is the mean and sd, then one shift for each degree, then the squared norms from degree 0."""
    mean, sd, *rest = learnt
    shifts, norms = rest[: len(rest) // 2], rest[len(rest) // 2 :]
    return (np.array(monic_polynomials((x - mean) / sd, shifts, norms)[1:]) / np.sqrt(norms[1:])[:, None]).T


def b_splines(x: Array, knots: Sequence[float], degree: int) -> Array:
    """R's bs(). The first and last knots are the boundary."""
    from scipy.interpolate import BSpline

    z, inner = _unit_range(x, knots)
    padded = np.pad(inner, degree, mode="edge")
    return _extended(BSpline(padded, np.eye(len(knots) + degree - 1)[:, 1:], degree), z)


def natural_splines(x: Array, knots: Sequence[float]) -> Array:
    """Natural cubic splines, each 1 at one knot and 0 at the others. The first is left to the intercept."""
    from scipy.interpolate import CubicSpline

    z, inner = _unit_range(x, knots)
    return _extended(CubicSpline(inner, np.eye(len(knots))[:, 1:], bc_type="natural"), z)


def are_knots(knots: Sequence[float]) -> bool:
    """Whether they rise, by steps that aren't lost to rounding."""
    with np.errstate(all="ignore"):
        return bool((np.diff(knots) > 0).all() and (np.diff(_unit_range(np.empty(0), knots)[1]) > 1e-12).all())


def _unit_range(x: Array, knots: Sequence[float]) -> tuple[Array, Array]:
    low, span = knots[0], knots[-1] - knots[0]
    return (x - low) / span, (np.array(knots, float) - low) / span


def _extended(spline: Any, z: Array) -> Array:
    """The spline within 0 to 1, and its tangent beyond."""
    inside = np.clip(z, 0, 1)
    basis = spline(inside)
    beyond = z != inside
    basis[beyond] += (z - inside)[beyond, None] * spline(inside[beyond], 1)
    return basis
