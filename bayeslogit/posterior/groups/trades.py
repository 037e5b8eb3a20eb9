"""Moves that leave every row's η as it is, and so need no likelihood. They are what mixes when groups are large.

See Papaspiliopoulos, Stumpf-Fétizon and Zanella (2021) on centred updates.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import permutations

import numpy as np

from bayeslogit.blocks import Array
from bayeslogit.likelihood.grouped_rows import Index
from bayeslogit.posterior.groups.joint import Grouping, Joint, State

type Trade = Callable[[State, np.random.Generator], None]

ROUNDING = 1e-9  # in a column of about unit size


def _absorbed(columns: Array, residuals: Array) -> Array:
    """The combinations (count, columns) of these columns that leave no residual."""
    directions = np.linalg.eigh(residuals @ residuals.T)[1].T
    return directions[np.abs(directions @ residuals).max(axis=1) < ROUNDING * np.abs(columns).max(initial=1)]


def _pooled_fit(columns: Array, x: Grouping) -> Array:
    """Their regression on the factor's columns, shape (effects, columns)."""
    return np.linalg.lstsq(x.varying.T, columns.T)[0]


@dataclass(frozen=True)
class _CoefficientsForEffects:
    """Coefficients of columns that a factor's effects can stand in for, as the intercept's can for a whole group's."""

    joint: Joint
    x: Grouping
    directions: Array  # (count, coefficients)
    effects: Array  # (count, effects × groups): the same change in η
    overlap: Array  # (effects, effects, count, count): the sums of those over the groups, two at a time
    prior: Array  # (count, count): about the prior's precision

    @staticmethod
    def of(joint: Joint, x: Grouping, near: Array) -> "_CoefficientsForEffects":
        pooled = _pooled_fit(joint.columns, x)
        rest = joint.columns - pooled.T @ x.varying
        inverses = np.linalg.pinv(x.curvature(np.ones((1, len(x.codes))))[0].T, hermitian=True)
        own = np.einsum("gab,cbg->cag", inverses, x.pull(rest))
        directions = _absorbed(joint.columns, rest - x.in_rows(own))
        effects = np.tensordot(directions, own + pooled.T[..., None], 1)
        prior = directions @ joint.prior.information(near)[: joint.width, : joint.width] @ directions.T
        flat = effects.reshape(len(directions), len(x.varying) * x.n_groups)
        return _CoefficientsForEffects(joint, x, directions, flat, np.einsum("kag,lbg->abkl", effects, effects), prior)

    def __call__(self, state: State, rng: np.random.Generator) -> None:
        """A draw given each group's total. It's exact unless the prior has cuts, which the Metropolis rule mends."""
        joint, z, coefficients = self.joint, self.x.of(state.z), state.theta[:, : self.joint.width]
        inverse = np.linalg.inv(joint.loadings(state.theta)[:, self.x.own, self.x.own])
        before, gradient = joint.prior.of_coefficients(coefficients)
        slope = gradient @ self.directions.T
        root = np.linalg.cholesky(np.tensordot(inverse.mT @ inverse, self.overlap, 2) + self.prior)
        pull = (inverse.mT @ z).reshape(len(z), -1) @ self.effects.T + slope
        noise = rng.standard_normal((*pull.shape, 1))
        step = np.linalg.solve(root.mT, np.linalg.solve(root, pull[..., None]) + noise)[..., 0]
        if joint.prior.n_cuts:
            after, gradient = joint.prior.of_coefficients(coefficients + step @ self.directions)
            # The two proposals are the same but for the prior's slope at their starts.
            change = gradient @ self.directions.T - slope + step @ self.prior
            whitened = np.linalg.solve(root, change[..., None])[..., 0]
            drift = np.linalg.solve(root, pull[..., None])[..., 0]
            gain = after - before - np.vecdot(step, slope - step @ self.prior / 2)
            gain -= np.vecdot(whitened, drift + whitened / 2)
            step *= (gain > -rng.standard_exponential(len(z)))[:, None]
        coefficients += step @ self.directions
        z -= inverse @ (step @ self.effects).reshape(z.shape)


@dataclass(frozen=True)
class _OuterForInner:
    """One effect of each outer group, against the same effect of the groups within it."""

    joint: Joint
    outer: Grouping
    inner: Grouping
    parents: Grouping  # whose rows are the inner groups
    of_outer: Array  # (effects,)
    of_inner: Array  # (effects,): the same change in η

    def __call__(self, state: State, rng: np.random.Generator) -> None:
        loadings, pairs = self.joint.loadings(state.theta), ((self.outer, self.of_outer), (self.inner, self.of_inner))
        up, down = (np.linalg.solve(loadings[:, x.own, x.own], change[:, None]) for x, change in pairs)
        above, below = self.outer.of(state.z), self.inner.of(state.z)
        precision = up.mT @ up + down.mT @ down * np.bincount(self.parents.codes)
        pull = self.parents.sums(down.mT @ below) - up.mT @ above
        step = pull / precision + rng.standard_normal(pull.shape) / np.sqrt(precision)
        above += up * step
        below -= down * step[..., self.parents.codes]


def _parents(outer: Grouping, inner: Grouping) -> Index | None:
    parents = np.zeros(inner.n_groups, np.intp)
    parents[inner.codes] = outer.codes
    return parents if (parents[inner.codes] == outer.codes).all() else None


def _redraw_spreads(joint: Joint, x: Grouping, block: slice, state: State, rng: np.random.Generator) -> None:
    """One term's L given its effects Lz, proposed from an inverse Wishart by Bartlett's decomposition.

    With zz' = RR', the new L is LRT⁻¹. In T the density is prior × Π T_jj^(G - d - 1) × exp(-|T|² / 2), for G groups.
    """
    z, size = x.of(state.z)[:, block.start - x.own.start : block.stop - x.own.start], block.stop - block.start
    powers, loadings = np.arange(size), joint.loadings(state.theta)  # the powers match those of the prior
    bartlett, root = np.tril(rng.standard_normal((len(z), size, size)), -1), np.linalg.cholesky(z @ z.mT)
    bartlett[:, powers, powers] = np.sqrt(rng.chisquare(x.n_groups - size + powers, (len(z), size)))
    change = root @ np.linalg.inv(bartlett)
    loadings[:, block, block] = loadings[:, block, block] @ change
    spreads, proposed = state.theta[:, joint.width :], loadings[:, *joint.prior.triangles.cells]
    gain = joint.prior.of_spreads(proposed) - joint.prior.of_spreads(spreads)
    accepted = gain + np.log(change[:, powers, powers]) @ powers > -rng.standard_exponential(len(z))
    spreads[accepted], z[accepted] = proposed[accepted], (np.linalg.inv(change) @ z)[accepted]


def trades(joint: Joint, near: Array) -> Iterator[Trade]:
    """All that the design allows. `near` is any likely θ."""
    for outer, inner in permutations(joint.groupings, 2):
        if (parents := _parents(outer, inner)) is not None:
            fit, nesting = _pooled_fit(outer.varying, inner), Grouping(parents, np.ones((1, len(parents))), slice(1), 0)
            for direction in _absorbed(outer.varying, outer.varying - fit.T @ inner.varying):
                yield _OuterForInner(joint, outer, inner, nesting, direction, fit @ direction)
    for x in joint.groupings:
        if len((trade := _CoefficientsForEffects.of(joint, x, near)).directions):
            yield trade
        for block in joint.prior.triangles.blocks:
            if x.own.start <= block.start < x.own.stop and x.n_groups > block.stop - block.start:
                yield partial(_redraw_spreads, joint, x, block)
