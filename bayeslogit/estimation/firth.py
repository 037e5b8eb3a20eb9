"""Firth's (1993) estimate for two classes: the maximum of the likelihood times Jeffreys' prior, which is always finite.

objective = log-likelihood + log |information| / 2
gradient  = X'(s + h/2 - (n + h) p)      for leverages h: the ordinary one, with h/2 added to both counts
"""

from dataclasses import replace
from functools import partial

import numpy as np

from bayeslogit.blocks import BLOCK_CELLS, Array
from bayeslogit.estimation.independent import Independent
from bayeslogit.estimation.newton import Derivatives, inverse_root, maximise
from bayeslogit.estimation.objective import LogLikelihood, Part
from bayeslogit.likelihood import binomial


def _augmented(point: Array, root: Array, rows: Part) -> Independent:
    assert isinstance(rows, Independent)
    tiles = rows.tiles(BLOCK_CELLS // len(root))
    variances = np.concatenate([np.zeros(0), *((tile.change(root) ** 2).sum(axis=(0, 1)) for tile in tiles)])
    leverage = binomial.weight(rows.predictor(point), rows.counts.T)[0, 0] * variances
    return replace(rows, counts=rows.counts + leverage[:, None] / 2)


def firth(likelihood: LogLikelihood) -> Array:
    def objective(point: Array) -> Derivatives:
        at, own = likelihood(point), likelihood.for_parts
        parts = likelihood.parts.map(partial(_augmented, own(point), own(inverse_root(at.information))))
        value = at.value + np.linalg.slogdet(at.information)[1] / 2
        return replace(likelihood, parts=parts)(point)._replace(value=value)

    return maximise(objective, likelihood.origin, tolerance=1e-14, most=2000).point
