"""A cubic expansion of the log-likelihood with a proven bound on its error, from one pass over the rows.

At whitened coordinates u, row i's log-odds has moved by d = x'u, and |d| <= |x||u|. If b bounds the row's fourth
derivative over that reach, Taylor's remainder is at most the sum of b d⁴ / 24 <= |u|² u'(sum of b |x|² x x')u / 24.

A few rows may move far more than the rest, as those of a small level do. They are left out, and taken exactly.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bayeslogit.blocks import TILE_CELLS, Array, Blocks, check_interrupted, spans
from bayeslogit.estimation.independent import Independent
from bayeslogit.estimation.objective import LogLikelihood, Part
from bayeslogit.likelihood.linear import information

MARGIN = 3  # a standard Normal vector is hardly ever so much longer than the root of its size
REACH, LONGEST = 0.3, 30  # a typical row's movement that hardly loosens its bound; and a radius that needs no more
ROUNDING = 1e-12  # of the sums, relative to the log-likelihood
MOVING, APART, MOST_EXACT = 0.01, 10, 0.02  # an exact row's |x|²: its least, and times the median; and their share
TILE_ROWS = 4096


def _moments(centre: Array, root: Array, radius: float, rows: Part) -> tuple[list[Independent] | Array, ...]:
    assert isinstance(rows, Independent) and rows.response.higher
    size, response, higher, exact = len(root), rows.response, rows.response.higher, []
    value, gradient, third = np.zeros(()), np.zeros(size), np.zeros((size,) * 3)
    curvature, slack = np.zeros((2, size, size))
    allowed = MOST_EXACT * len(rows)
    for tile in rows.tiles(TILE_ROWS):
        check_interrupted()
        eta, counts, x = tile.predictor(centre), tile.counts.T, tile.change(root)[:, 0]
        lengths = np.einsum("jr,jr->r", x, x)
        if lengths.max() > MOVING and 0 < (far := lengths > max(MOVING, APART * np.median(lengths))).sum() <= allowed:
            allowed, counts = allowed - far.sum(), counts * ~far
            exact.append(tile.take(far))
        skew, bound = higher(eta[0], counts, radius * np.sqrt(lengths))
        value += response.value(eta, counts)
        gradient += x @ response.score(eta, counts)[0]
        curvature += information(response.weight(eta, counts), x.T)
        slack += information((bound * lengths)[None, None], x.T)
        for j in range(size):  # the rest follows by symmetry
            third[j, j:, j:] += np.dot(x[j:] * (x[j] * skew), x[j:].T)
    return exact, value, gradient, curvature, third, slack


@dataclass(frozen=True)
class Expansion:
    """Around parameters centre + u @ root, for u no longer than `radius`."""

    centre: Array
    whitening: Array  # the inverse of the root
    radius: float
    exact: LogLikelihood  # the terms that aren't expanded
    value: Array
    gradient: Array
    curvature: Array
    third: Array
    slack: Array

    def __call__(self, parameters: Array) -> tuple[Array, Array]:
        """The log-likelihood at each point, and how far off that can be."""
        u = (parameters - self.centre) @ self.whitening
        flat, lengths = self.third.reshape(len(self.third), -1), np.vecdot(u, u)
        runs = (u[span] for span in spans(len(u), flat.shape[1], TILE_CELLS))
        cubic = np.concatenate([np.einsum("njk,nj->nk", (v @ flat).reshape(len(v), len(flat), -1), v) for v in runs])
        value = self.value + u @ self.gradient + np.vecdot(cubic / 6 - u @ self.curvature / 2, u)
        bound = lengths * np.vecdot(u @ self.slack, u) / 24 + ROUNDING * (1 + abs(self.value))
        value += self.exact.values(parameters) if self.exact.parts.parts else self.exact.shared_terms(parameters)[0]
        return value, np.where(lengths <= self.radius**2, bound, np.inf)


def expand(likelihood: LogLikelihood, centre: Array, root: Array, rarest: float) -> Expansion:
    """For a response that knows its higher derivatives. `root` should whiten the posterior. A typical row's |x|² is
    about the number of parameters over `rarest`, the trials in the smallest class."""
    radius = float(max(np.sqrt(len(root)) + MARGIN, min(REACH * np.sqrt(rarest / len(root)), LONGEST)))
    exact, *sums = likelihood.parts.total(partial(_moments, centre, root, radius), "Expanding the likelihood")
    value, gradient, curvature, third, slack = map(np.asarray, sums)
    for j in range(len(root)):
        third[j:, j, j:] = third[j:, j:, j] = third[j, j:, j:].copy()
    rest = replace(likelihood, parts=Blocks([Independent.joined(list(exact))] if len(exact) else []))
    return Expansion(centre, np.linalg.inv(root), radius, rest, value, gradient, curvature, third, slack)
