"""A cubic expansion of the log-likelihood with a proven bound on its error, from one pass over the rows.

At whitened coordinates u, row i's log-odds has moved by d = x'u, and |d| <= |x||u|. If b bounds the row's fourth
derivative over that reach, Taylor's remainder is at most the sum of b d⁴ / 24 <= |u|² u'(sum of b |x|² x x')u / 24.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from bayeslogit.blocks import Array, spans
from bayeslogit.estimation.independent import Independent
from bayeslogit.estimation.objective import LogLikelihood, Part
from bayeslogit.likelihood.linear import information

MARGIN = 3  # a standard Normal vector is hardly ever so much longer than the root of its size
ROUNDING = 1e-12  # of the sums, relative to the log-likelihood


def _moments(centre: Array, root: Array, radius: float, rows: Part) -> tuple[Array, ...]:
    assert isinstance(rows, Independent) and rows.response.higher
    size, response, higher = len(root), rows.response, rows.response.higher
    value, gradient, (curvature, slack), third = (
        np.zeros(()),
        np.zeros(size),
        np.zeros((2, size, size)),
        np.zeros((size,) * 3),
    )
    for tile in rows.tiles(4096):
        eta, counts, x = tile.predictor(centre), tile.counts.T, tile.change(root)[:, 0]
        lengths = np.einsum("jr,jr->r", x, x)
        skew, bound = higher(eta[0], counts, radius * np.sqrt(lengths))
        value += response.value(eta, counts)
        gradient += x @ response.score(eta, counts)[0]
        curvature += information(response.weight(eta, counts), x.T)
        slack += information((bound * lengths)[None, None], x.T)
        for j in range(size):  # the rest follows by symmetry
            third[j, j:, j:] += np.dot(x[j:] * (x[j] * skew), x[j:].T)
    return value, gradient, curvature, third, slack


@dataclass(frozen=True)
class Expansion:
    """Around coefficients centre + u @ root, for u no longer than `radius`."""

    radius: float
    value: Array
    gradient: Array
    curvature: Array
    third: Array
    slack: Array

    def __call__(self, u: Array) -> tuple[Array, Array]:
        """The log-likelihood at each u, and how far off that can be."""
        flat, lengths = self.third.reshape(len(self.third), -1), np.vecdot(u, u)
        runs = (u[span] for span in spans(len(u), flat.shape[1]))
        cubic = np.concatenate([np.vecdot(np.matvec((v @ flat).reshape(len(v), len(flat), -1), v), v) for v in runs])
        value = self.value + u @ self.gradient - np.vecdot(u @ self.curvature, u) / 2 + cubic / 6
        bound = lengths * np.vecdot(u @ self.slack, u) / 24 + ROUNDING * (1 + abs(self.value))
        return value, np.where(lengths <= self.radius**2, bound, np.inf)


def expand(likelihood: LogLikelihood, centre: Array, root: Array) -> Expansion:
    """Of the rows' terms, for a response that knows its higher derivatives. `root` should whiten the posterior."""
    radius = float(np.sqrt(len(root)) + MARGIN)
    value, gradient, curvature, third, slack = likelihood.parts.total(
        partial(_moments, centre, root, radius), "Expanding the likelihood"
    )
    for j in range(len(root)):
        third[j:, j, j:] = third[j:, j:, j] = third[j, j:, j:].copy()
    return Expansion(radius, value, gradient, curvature, third, slack)
