"""Given all else, a factor's groups are independent. Each gets its own Newton proposal and Metropolis decision."""

import numpy as np

from bayeslogit.blocks import Array
from bayeslogit.posterior.groups.joint import Grouping, Joint, State, times


def _cholesky(matrices: Array) -> Array:
    """In place, for (chains, d, d, groups). LAPACK would be called once for every group."""
    for j in range(matrices.shape[1]):
        if j:
            matrices[:, :j, j] = 0
            matrices[:, j:, j] -= (matrices[:, j:, :j] * matrices[:, None, j, :j]).sum(axis=2)
        matrices[:, j:, j] /= np.sqrt(matrices[:, None, j, j])
    return matrices


def _solve(triangles: Array, right: Array, order: range) -> Array:
    """In place, by substitution in this order."""
    for done, j in enumerate(order):
        for k in order[:done]:
            right[:, j] -= triangles[:, j, k] * right[:, k]
        right[:, j] /= triangles[:, j, j]
    return right


def _newton(x: Grouping, loadings: Array, z: Array, terms: Array, score: Array, weight: Array) -> tuple[Array, ...]:
    """Each group's log density plus the log determinant of R; the root R of its information; and R⁻¹ × its gradient."""
    information, effects = x.curvature(weight), range(z.shape[1])
    if len(effects) == 1:
        information = information * loadings[..., None] ** 2 + 1
    else:
        information = np.einsum("cai,cajg->cijg", loadings, np.einsum("cabg,cbj->cajg", information, loadings))
        information += np.eye(len(effects))[..., None]
    root, height = _cholesky(information), x.sums(terms)
    for j in effects:
        height += np.log(root[:, j, j]) - z[:, j] ** 2 / 2
    return height, root, _solve(root, times(loadings.mT, x.pull(score)) - z, effects)


def move_groups(joint: Joint, x: Grouping, state: State, stride: float, climb: bool, rng: np.random.Generator) -> None:
    """`stride` is the share of Newton's step that is taken. With `climb`, as at a start, any step uphill is."""
    loadings, z = joint.loadings(state.theta)[:, x.own, x.own], x.of(state.z)
    height, root, drift = _newton(x, loadings, z, state.terms, state.score, state.weight)
    noise, variance = rng.standard_normal(z.shape), stride * (2 - stride)
    step = _solve(root.swapaxes(1, 2), stride * drift + variance**0.5 * noise, range(z.shape[1])[::-1])
    eta = x.in_rows(times(loadings, step))
    eta += state.eta
    by_row = joint.pointwise(eta)
    gain, root, drift = _newton(x, loadings, z + step, *by_row)
    back = (root * step[:, :, None]).sum(axis=1) + stride * drift
    asymmetry = (noise * noise - back * back / variance).sum(axis=1) / 2
    gain += (np.maximum(asymmetry, 0) if climb else asymmetry) - height
    accepted = gain > -rng.standard_exponential(gain.shape)  # a NaN isn't
    np.add(z, step, out=z, where=accepted[:, None])
    refused = np.flatnonzero(x.by_row(~accepted))
    for new, old in zip((eta, *by_row), (state.eta, state.terms, state.score, state.weight), strict=True):
        new.ravel()[refused] = old.ravel()[refused]
    state.eta, (state.terms, state.score, state.weight) = eta, by_row
