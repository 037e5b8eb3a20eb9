"""What an inference can be asked about: some functions of the parameters."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bayeslogit.blocks import Array
from bayeslogit.likelihood.coded import if_sparse


class Linear(NamedTuple):
    """weights @ parameters. Each is a multiple of the sum of coefficients that its label names."""

    weights: Array  # (count, parameters)
    labels: Sequence[str]
    multiples: Array

    def at(self, parameters: Array) -> Array:
        weights = if_sparse(self.weights) if parameters.size > self.weights.size / 10 else None
        return np.dot(parameters, self.weights.T) if weights is None else (weights @ parameters.T).T


class Nonlinear(NamedTuple):
    """Any other. One that takes the training rows has labels, by which its intervals are kept and saved."""

    at: Callable[[Array], Array]  # from (draws, parameters) to (draws, count)
    size: int
    labels: Sequence[str] = ()


type Quantity = Linear | Nonlinear
