"""A cheap stand-in for a tall log-likelihood: some of its rows, reweighted, plus the quadratic that they miss.

Its error is of the third order around the centre, and has no bound. So it may choose proposals, and never judges them.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bayeslogit.blocks import BLOCK_CELLS, Array, Blocks
from bayeslogit.estimation.independent import Independent
from bayeslogit.estimation.newton import Derivatives
from bayeslogit.estimation.objective import LogLikelihood, Part

BY_LEVERAGE, AT_RANDOM = 5000, 1000  # rows that are kept


def _some(centre: Array, root: Array, n_rows: int, rows: Part) -> list[Independent]:
    assert isinstance(rows, Independent)
    kept, rng = [], np.random.default_rng(len(rows))
    for tile in rows.tiles(max(1, BLOCK_CELLS // 8 // (len(root) * rows.counts.shape[1]))):
        moves, weight = tile.change(root), tile.response.weight(tile.predictor(centre), tile.counts.T)
        leverage = np.einsum("jkr,jkr->r", np.einsum("sjr,skr->jkr", moves, moves), weight)
        chance = np.minimum(BY_LEVERAGE * leverage / len(root) + AT_RANDOM / n_rows, 1)
        some = tile.take(drawn := rng.random(len(tile)) < chance)
        kept.append(replace(some, counts=some.counts / chance[drawn, None]))
    return kept


@dataclass(frozen=True)
class Sketch:
    few: LogLikelihood
    centre: Array
    missed: Derivatives

    def __call__(self, parameters: Array) -> Array:
        (value, gradient, information), steps = self.missed, parameters - self.centre
        return self.few.values(parameters) + value + np.vecdot(gradient - steps @ information / 2, steps)


def sketch(likelihood: LogLikelihood, centre: Array, root: Array, n_rows: int) -> Sketch:
    """Of independent rows. `root` should whiten the posterior, so that their leverages add up to its size."""
    few = replace(
        likelihood, parts=Blocks([Independent.joined(likelihood.parts.total(partial(_some, centre, root, n_rows)))])
    )
    whole, part = likelihood(centre), few(centre)
    return Sketch(few, centre, whole.plus(Derivatives(-part.value, -part.gradient, -part.information)))
