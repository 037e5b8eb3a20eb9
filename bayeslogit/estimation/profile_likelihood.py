"""Profile-likelihood limits and curves for linear contrasts of the coefficients."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from scipy.special import ndtri

from bayeslogit.blocks import Array
from bayeslogit.estimation.newton import Objective, along, maximise, penalised
from bayeslogit.estimation.objective import GAINED, Likelihood
from bayeslogit.progress import progress

Z95 = float(ndtri(0.975))
DROP = Z95**2 / 2  # the fall in log-likelihood at a 95% limit
LONGEST_STRIDE = 10  # in log-odds, at first: on a plateau the standard error is astronomical
MOST_ROUNDS, SETTLED = 30, 1e-5  # of the shared iteration; a last step, in standard errors
USUAL_ROUNDS = 5
FAR, BISECTIONS = 1e4, 12  # in log-odds, what stands for infinity; and the steps that find a search's start

# For some of the searches, at a point each: how far the log-likelihood is above its floor, and its gradient.
type _Room = Callable[[NDArray[np.intp], Array], tuple[Array, Array]]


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


def _furthest(room_at: _Room, aim: Array, u: Array, from_the_top: bool) -> Array:
    """How far along each unit aim a search can go from its u, in coordinates where the curvature is about 1.

    This is Venzon and Moolgavkar's iteration, with curvature learnt from gradients, so that all the searches share each
    pass over the rows. One that doesn't settle gives NaN.
    """
    found, active, step, before = np.full(len(aim), np.nan), np.arange(len(aim)), u, np.zeros_like(u)
    history: list[tuple[Array, Array]] = []
    with np.errstate(all="ignore"), progress("Finding profile limits", USUAL_ROUNDS) as reach:
        for rounds in range(MOST_ROUNDS):
            if not len(active):
                break
            above, gradient = room_at(active, u)
            if rounds or from_the_top:  # where the gradient was zero
                history.append((step, before - gradient))
            uphill, outward = _inverse_curvature(history, gradient), _inverse_curvature(history, aim)
            room = 2 * above[:, None] + _dot(gradient, uphill)
            step = uphill + np.sqrt(np.maximum(room, 0) / _dot(aim, outward)) * outward
            length = np.linalg.norm(step, axis=1)
            step *= np.minimum(1, (np.linalg.norm(u, axis=1) + (not from_the_top)) / 2 / length)[:, None]
            u, before = u + step, gradient
            done = (length < SETTLED) & (room[:, 0] > 0)
            found[active[done]] = np.vecdot(aim, u)[done]
            going = ~done & np.isfinite(length)
            active, aim, u, step, before = active[going], aim[going], u[going], step[going], before[going]
            history = [(taken[going], change[going]) for taken, change in history]
            reach(rounds + 1, max(USUAL_ROUNDS, rounds + 1 + len(active) / len(found)))
    return found


def reach(likelihood: Likelihood, peak: Array, root: Array, top: float, aims: Array, drops: Array) -> Array:
    """The largest value of each aim among coefficients whose log-likelihood is within its drop of the top."""
    whitened = aims @ root.T
    errors = np.linalg.norm(whitened, axis=1)
    asked = np.flatnonzero(errors > 0)

    def room_at(active: NDArray[np.intp], u: Array) -> tuple[Array, Array]:
        values, gradients = likelihood.values_and_gradients(peak + u @ root)
        return values - top + drops[asked[active]], gradients @ root.T

    limits, aim = aims @ peak, whitened[asked] / errors[asked, None]
    limits[asked] += errors[asked] * _furthest(room_at, aim, aim * np.sqrt(2 * drops[asked, None]), from_the_top=True)
    for i in np.flatnonzero(np.isnan(limits)):  # a slower, safer search
        stride = min(errors[i], LONGEST_STRIDE / likelihood.movement(aims[i] / (aims[i] @ aims[i])))
        limits[i] = search(likelihood, peak, top - drops[i], aims[i], stride)
    return limits


def reach_along_edges(
    likelihood: Likelihood, peak: Array, root: Array, top: float, edges: Array, aims: Array, drop: float
) -> Array:
    """The same under separation, for aims that fall without end along just one of its `edges`; NaN for any others.

    The other edges stay at their far ends. A search starts where coming back along its own has cost the drop.
    """
    moved = np.abs(aims @ edges.T) > GAINED * np.linalg.norm(aims, axis=1, keepdims=True)
    limits, asked = np.full(len(aims), np.nan), np.flatnonzero(moved.sum(axis=1) == 1)
    if not len(asked):
        return limits
    edges = np.array([edge / likelihood.movement(edge) for edge in edges])
    used, which = np.unique(moved[asked].argmax(axis=1), return_inverse=True)
    others, place = peak + FAR * (edges.sum(axis=0) - edges[used]), np.zeros((len(used), 1))
    for stride in np.arcsinh(FAR) / 2.0 ** np.arange(1, BISECTIONS):
        values, gradients = likelihood.values_and_gradients(others + np.sinh(place) * edges[used])
        place += stride * np.where(values < top - drop, 1, -1)[:, None]
    start = (others + np.sinh(place) * edges[used])[which]
    own = (edges[used] * np.sqrt(drop) / np.maximum(_dot(gradients, edges[used]), 1 / FAR))[which]

    def room_at(active: NDArray[np.intp], u: Array) -> tuple[Array, Array]:
        values, gradients = likelihood.values_and_gradients(start[active] + u[:, 1:] @ root + u[:, :1] * own[active])
        return values - top + drop, np.hstack([_dot(gradients, own[active]), gradients @ root.T])

    whitened = np.hstack([_dot(aims[asked], own), aims[asked] @ root.T])
    errors = np.linalg.norm(whitened, axis=1)
    further = _furthest(room_at, whitened / errors[:, None], np.zeros_like(whitened), from_the_top=False)
    limits[asked] = np.vecdot(aims[asked], start) + errors * further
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
