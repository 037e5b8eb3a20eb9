"""Profile-likelihood limits and curves for linear contrasts of the coefficients."""

import numpy as np
from scipy import linalg
from scipy.special import ndtri

from bayeslogit.blocks import Array
from bayeslogit.estimation.newton import Objective, along, maximise, penalised
from bayeslogit.estimation.objective import Likelihood

Z95 = float(ndtri(0.975))
DROP = Z95**2 / 2  # the fall in log-likelihood at a 95% limit
LONGEST_STRIDE = 10  # in log-odds, at first: on a plateau the standard error is astronomical
MOST_ROUNDS, SETTLED = 30, 1e-5  # of the shared iteration; a last step, in standard errors


def _dot(left: Array, right: Array) -> Array:
    return np.vecdot(left, right)[:, None]


def _inverse_curvature(history: list[tuple[Array, Array]], vectors: Array) -> Array:
    """The BFGS estimate of each search's inverse information, from the identity, times that search's vector."""
    shares = []
    for step, change in reversed(history):
        shares.append(_dot(step, vectors) / _dot(step, change))
        vectors = vectors - shares[-1] * change
    for (step, change), share in zip(history, reversed(shares), strict=True):
        vectors = vectors + (share - _dot(change, vectors) / _dot(step, change)) * step
    return vectors


def reach(likelihood: Likelihood, peak: Array, root: Array, top: float, aims: Array, drops: Array) -> Array:
    """The largest value of each aim among coefficients whose log-likelihood is within its drop of the top.

    This is Venzon and Moolgavkar's iteration, with curvature learnt from gradients, so that all the searches share each
    pass over the rows. The few that don't settle get a slower, safer search.
    """
    whitened = aims @ root.T
    errors = np.linalg.norm(whitened, axis=1)
    found = np.full(len(aims), np.nan)
    active = np.flatnonzero(errors > 0)
    aim = whitened[active] / errors[active, None]
    step = u = aim * np.sqrt(2 * drops[active, None])
    before = np.zeros_like(u)
    history: list[tuple[Array, Array]] = []
    with np.errstate(all="ignore"):
        for _ in range(MOST_ROUNDS):
            if not len(active):
                break
            values, gradients = likelihood.values_and_gradients(peak + u @ root)
            gradient = gradients @ root.T
            history.append((step, before - gradient))
            uphill, outward = _inverse_curvature(history, gradient), _inverse_curvature(history, aim)
            room = 2 * (values - top + drops[active])[:, None] + _dot(gradient, uphill)
            step = uphill + np.sqrt(np.maximum(room, 0) / _dot(aim, outward)) * outward
            length = np.linalg.norm(step, axis=1)
            step *= np.minimum(1, np.linalg.norm(u, axis=1) / 2 / length)[:, None]
            u, before = u + step, gradient
            done = (length < SETTLED) & (room[:, 0] > 0)
            found[active[done]] = np.vecdot(aim, u)[done]
            going = ~done & np.isfinite(length)
            active, aim, u, step, before = active[going], aim[going], u[going], step[going], before[going]
            history = [(taken[going], change[going]) for taken, change in history]
    limits = aims @ peak + np.where(errors > 0, found * errors, 0)
    for i in np.flatnonzero(np.isnan(limits)):
        stride = min(errors[i], LONGEST_STRIDE / likelihood.movement(aims[i] / (aims[i] @ aims[i])))
        limits[i] = search(likelihood, peak, top - drops[i], aims[i], stride)
    return limits


def search(likelihood: Objective, start: Array, floor: float, aim: Array, stride: float) -> float:
    """The largest value of one aim at which the log-likelihood can reach `floor`. No maximum need exist."""
    others = linalg.qr(aim[:, None])[0][:, 1:]
    unit = aim / (aim @ aim)
    gentle = penalised(likelihood, 1e-12)  # keeps separated directions finite
    level, rest, inside, outside = float(aim @ start), start @ others, -np.inf, np.inf
    for _ in range(100):
        rest = maximise(along(gentle, level * unit, others), rest, 1e-8).point
        at = likelihood(level * unit + others @ rest)
        room, fall = at.value - floor, -at.gradient @ unit
        if abs(room) < 1e-6:
            break
        inside, outside = (level, outside) if room > 0 else (inside, level)
        level += np.sign(room) * (stride if fall * stride <= abs(room) else abs(room) / fall)
        if not inside < level < outside:
            level = (inside + outside) / 2
        stride *= 2
    return level
