"""Profile limits and likelihood-ratio tests for the standard deviation of one effect."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.optimize import brentq
from scipy.special import chdtrc

from bayeslogit.blocks import Array, one_blas_thread
from bayeslogit.estimation.integrated import LARGEST, IntegratedSurface
from bayeslogit.estimation.newton import along, maximise
from bayeslogit.estimation.profile_likelihood import Z95

NO_GAIN = 1e-7  # in twice the log-likelihood, at which the maximum is at a spread of zero
NEAR = 1e-4  # of a limit, as a share of its distance from the estimate


class Spread(NamedTuple):
    value: float
    lower: float
    upper: float
    p_value: float  # against none


@one_blas_thread
def profile_spread(surface: IntegratedSurface, block: slice, aim: Array, error: float) -> Spread:
    """For |aim'L|, where `aim` is a unit vector over one term's effects, and `error` about its standard error.

    Turning the term's effects to put the aim first makes the spread one parameter: the corner of a triangular L.
    """
    likelihood, count = surface.likelihood, len(aim)
    turn, n_effects = np.eye(len(likelihood.rows.varying)), len(likelihood.rows.varying)
    turn[block, block] = linalg.qr(aim[:, None])[0]
    directions = linalg.block_diag(np.eye(likelihood.width), np.kron(turn, np.eye(n_effects)))[:, likelihood.places]
    loadings = turn.T @ likelihood.loadings(surface.point)
    loadings[block, block] = np.linalg.qr(loadings[block, block].T)[1].T
    loadings[:, block.start] *= np.copysign(1, loadings[block.start, block.start])
    peak = np.concatenate([surface.point[: likelihood.width], loadings.ravel()])[likelihood.places]
    column = likelihood.loadings(np.arange(likelihood.size, dtype=float))[block, block.start].astype(np.intp)
    corner, value = column[0], float(peak[column[0]])

    @cache
    def signed_root(spread: float) -> float:
        """√(2 × the fall). With no spread, the effect has no correlations either."""
        free = np.delete(np.arange(likelihood.size), corner if spread else column)
        objective = along(likelihood.of_whole, spread * directions[:, corner], directions[:, free])
        return float(np.sqrt(2 * max(surface.value - maximise(objective, peak[free], 1e-8, most=50).value, 0)))

    def limit(inside: float, outside: float) -> float:
        return brentq(
            lambda x: (x != value and signed_root(x)) - Z95, inside, outside, xtol=NEAR * abs(outside - inside)
        )

    def bracket(stride: float) -> tuple[float, float]:
        inside = value
        while 0 < (outside := min(max(inside + stride, 0), LARGEST)) < LARGEST and signed_root(outside) < Z95:
            inside, stride = outside, 2 * stride
        return inside, outside

    statistic, stride = signed_root(0) ** 2, min(2.2 * error, 1)
    lower = 0.0 if signed_root(0) <= Z95 else limit(*bracket(-stride))
    inside, outside = bracket(stride)
    upper = np.inf if signed_root(outside) < Z95 else limit(inside, outside)
    if statistic < NO_GAIN:
        return Spread(0.0, 0.0, upper, 1.0)
    # Zero is on the boundary, so the statistic is an even mixture of χ²(count - 1) and χ²(count) (Stram and Lee, 1994).
    return Spread(value, lower, upper, (chdtrc(count, statistic) + (count > 1 and chdtrc(count - 1, statistic))) / 2)
