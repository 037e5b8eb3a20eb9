"""How the effects should follow θ, so that a move of θ is almost as free as if they had been integrated out.

When θ is Δ from a centre, z = mean + exp(Δ stretches) × (u + Δ shifts), and u stays fixed. Shifts and stretches are
those that leave θ the least information given u. For a unit step in one parameter, that is the mean over some states of

    Σ weight × (the change in η)² - 2 Σ score × (its second-order part) + |the change in z|² + |stretches|²

which is quadratic in them. Any values would give a valid move; these give a quick one.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg

from bayeslogit.blocks import Array, spans
from bayeslogit.estimation.newton import inverse_root
from bayeslogit.likelihood import linear
from bayeslogit.posterior.groups.joint import Joint

TOLERANCE, MOST_ITERATIONS = 1e-5, 500  # of conjugate gradients


class Following(NamedTuple):
    centre: Array  # of θ
    mean: Array  # of z
    shifts: Array  # (parameters, z)
    stretches: Array  # (parameters, z)
    root: Array  # rows R, with R'R about the covariance of θ given u
    weight: Array  # each row's mean


class _Moments(NamedTuple):
    """Sums over states. φ has what a row's η gains from each of its effects' shifts, and then from their stretches."""

    weight: Array  # (rows,)
    first: Array  # weight × φ: (2 × effects, rows)
    second: Array  # weight × φφ': (2 × effects, 2 × effects, rows)
    with_spreads: Array  # weight × φ × what a spread multiplies, less the score's part: (spreads, 2 × effects, rows)
    spreads: Array  # the rows of the information given z that are the spreads': (spreads, parameters)


def _moments(joint: Joint, theta: Array, z: Array, mean: Array) -> _Moments:
    state, (rows, columns), varying = joint.at(theta, z), joint.prior.triangles.cells, joint.rows.varying
    loaded, away = joint.loadings(theta).mT @ varying, (z - mean).take(joint.places, axis=1)
    phi, by_spread = np.concatenate([loaded, loaded * away], axis=1), joint.spread_columns(z)
    weighted, weighted_spreads = phi * state.weight[:, None], by_spread * state.weight[:, None]
    with_spreads, each = np.einsum("csr,cir->sir", by_spread, weighted), np.arange(len(rows))
    with_spreads[each, columns] -= varying[rows] * state.score.sum(axis=0)
    with_spreads[each, len(varying) + columns] -= varying[rows] * np.einsum("cr,cer->er", state.score, away)[columns]
    spreads = np.hstack([weighted_spreads.sum(axis=0) @ joint.columns.T, (weighted_spreads @ by_spread.mT).sum(axis=0)])
    second = np.einsum("cir,cjr->ijr", weighted, phi)
    return _Moments(state.weight.sum(axis=0), weighted.sum(axis=0), second, with_spreads, spreads)


def learn(joint: Joint, theta: Array, z: Array) -> Following:
    """From some states, shape (count, ...), that are about as the posterior has them."""
    centre, mean, size = theta.mean(axis=0), z.mean(axis=0), z.shape[1]
    parts = (_moments(joint, theta[run], z[run], mean) for run in spans(len(z), joint.places.size, 2**16))
    sums = list(next(parts))
    for part in parts:
        for total, more in zip(sums, part, strict=True):
            total += more
    found, places = _Moments(*(total / len(z) for total in sums)), np.vstack([joint.places, size + joint.places])

    pairs = (x.ravel() for x in np.broadcast_arrays(places[:, None], places[None]))
    normal = sparse.coo_array((found.second.ravel(), tuple(pairs)), (2 * size, 2 * size)).tocsr()
    normal += sparse.diags_array(np.concatenate([np.ones(size), 1 + z.var(axis=0)]))
    by_row = [*(found.first * column for column in joint.columns), *found.with_spreads]
    right = np.array([np.bincount(places.ravel(), values.ravel(), 2 * size) for values in by_row])
    jacobi = sparse.diags_array(1 / normal.diagonal())
    best = np.array([-cg(normal, one, rtol=TOLERANCE, maxiter=MOST_ITERATIONS, M=jacobi)[0] for one in right])

    information = best @ right.T
    information = information + information.T + best @ (normal @ best.T) + joint.prior.information(centre)
    information[: joint.width, : joint.width] += linear.gram(found.weight, joint.rows.design)
    information[joint.width :] += found.spreads
    information[: joint.width, joint.width :] += found.spreads[:, : joint.width].T
    curvatures, axes = np.linalg.eigh(information)  # near a spread of zero, one may be negative
    root = inverse_root((axes * np.abs(curvatures)) @ axes.T)
    return Following(centre, mean, best[:, :size].copy(), best[:, size:].copy(), root, found.weight)
