"""The logistic log-likelihood where almost all odds are tiny, in single precision and with a proven bound.

For odds e, log(1 + e) lies between e - e²/2 and e. So a row takes one exponential, and no logarithm.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from bayeslogit.blocks import TILE_CELLS, Array, Blocks, check_interrupted, spans
from bayeslogit.estimation.independent import TILE_ROWS, Independent
from bayeslogit.estimation.objective import Part
from bayeslogit.likelihood import linear
from bayeslogit.likelihood.coded import row_lengths

TINY = 0.01  # rows with higher odds than this at the centre are taken exactly
EPSILON = float(np.finfo(np.float32).eps)


@np.errstate(all="ignore")
def _sums(centre: Array, steps: Array, rows: Part) -> Array:
    """At centre + each step: the log-likelihood with e for log(1 + e); the sum of e²; and a bound on rounding."""
    assert isinstance(rows, Independent)
    common = (eta := rows.predictor(centre)[0]) > np.log(TINY)
    exact = rows.take(common).values(centre + steps, with_gradient=False)[:, 0] if common.any() else 0
    rows, eta = (rows.take(~common), eta[~common]) if common.any() else (rows, eta)
    trials, events = rows.counts.sum(axis=1), rows.counts[:, 1]
    single, (firsts, seconds) = steps.astype(np.float32), np.zeros((2, len(steps)))
    for start in range(0, len(rows), TILE_ROWS):
        check_interrupted()
        tile = slice(start, start + TILE_ROWS)
        columns = np.ascontiguousarray(np.asarray(rows.design[tile]).T, np.float32)
        weights = (trials[tile] * np.exp(eta[tile] * [[1], [2]])).astype(np.float32)
        work = np.empty((TILE_CELLS // TILE_ROWS, columns.shape[1]), np.float32)
        for batch in spans(len(steps), TILE_ROWS, TILE_CELLS):
            ratios = np.matmul(single[batch], columns, out=work[: batch.stop - batch.start])
            firsts[batch] += np.dot(np.exp(ratios, out=ratios), weights[0])
            seconds[batch] += np.dot(np.square(ratios, out=ratios), weights[1])
    # As a share of a sum: the rounding of its terms' exponents, and that of adding up a tile.
    exponents = (len(centre) + 2) * row_lengths(rows.design).max(initial=0) * np.linalg.norm(steps, axis=1)
    straight = events @ eta + steps @ linear.gradient(events[None], rows.design)[0]
    return np.array([exact + straight - firsts, seconds, 2 * EPSILON * (exponents + TILE_ROWS) * (firsts + seconds)])


@dataclass(frozen=True)
class RareEvents:
    parts: Blocks[Part]
    centre: Array

    def __call__(self, parameters: Array) -> tuple[Array, Array]:
        """The log-likelihood at each point, and how far off that can be."""
        least, squares, rounding = self.parts.total(
            partial(_sums, self.centre, parameters - self.centre), "Weighing proposals"
        )
        return least + squares / 4, np.nan_to_num(squares / 4 + rounding, nan=np.inf, posinf=np.inf)
