"""Firth's (1993) estimate for two classes: the maximum of the likelihood times Jeffreys' prior, which is always finite.

objective = log-likelihood + log |information| / 2
gradient  = X'(s + h/2 - (n + h) p)      for leverages h: the ordinary one, with h/2 added to both counts
"""

from dataclasses import replace
from functools import partial

import numpy as np

from bayeslogit.blocks import Array
from bayeslogit.estimation.independent import Independent
from bayeslogit.estimation.newton import Derivatives, inverse_root, maximise
from bayeslogit.estimation.objective import LogLikelihood, Part
from bayeslogit.likelihood import binomial, linear


def _augmented(point: Array, covariance: Array, rows: Part) -> Independent:
    assert isinstance(rows, Independent)
    variances = linear.variances(covariance, rows.design)
    leverage = binomial.weight(rows.predictor(point), rows.counts.T)[0, 0] * variances
    return replace(rows, counts=rows.counts + leverage[:, None] / 2)


def firth(likelihood: LogLikelihood) -> Array:
    def objective(point: Array) -> Derivatives:
        at = likelihood(point)
        root = inverse_root(at.information)
        parts = likelihood.parts.map(partial(_augmented, point, np.dot(root.T, root)))
        value = at.value + np.linalg.slogdet(at.information)[1] / 2
        return replace(likelihood, parts=parts)(point)._replace(value=value)

    return maximise(objective, likelihood.origin, tolerance=1e-14, most=2000, doing="Finding Firth's estimate").point
