"""Firth's estimate for two classes: the maximum of the likelihood times Jeffreys' prior, which is always finite."""

from dataclasses import replace
from functools import partial

import numpy as np

from bayeslogit.blocks import Array
from bayeslogit.estimation.newton import Derivatives, inverse_root, maximise
from bayeslogit.estimation.objective import LogLikelihood, Rows
from bayeslogit.likelihood import binomial


def _augmented(point: Array, root: Array, rows: Rows) -> Rows:
    """Firth's score is the ordinary one, with half of each row's leverage added to both of its counts."""
    spread = rows.design @ root.T
    leverage = binomial.weight(rows.predictor(point), rows.counts.T)[0, 0] * np.vecdot(spread, spread)
    return rows._replace(counts=rows.counts + leverage[:, None] / 2)


def firth(likelihood: LogLikelihood) -> Array:
    def objective(point: Array) -> Derivatives:
        at = likelihood(point)
        rows = likelihood.rows.map(partial(_augmented, point, inverse_root(at.information)))
        value = at.value + np.linalg.slogdet(at.information)[1] / 2
        return replace(likelihood, rows=rows)(point)._replace(value=value)

    return maximise(objective, np.zeros(likelihood.size), tolerance=1e-14, most=2000).point
