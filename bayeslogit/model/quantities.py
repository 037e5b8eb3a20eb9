"""What an inference can be asked about: some functions of the parameters."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from bayeslogit.blocks import Array
from bayeslogit.likelihood.coded import product


class Linear(NamedTuple):
    """weights @ parameters. Each is a multiple of the sum of coefficients that its label names."""

    weights: Array  # (count, parameters)
    labels: Sequence[str]
    multiples: Array

    def at(self, parameters: Array) -> Array:
        return product(parameters, self.weights.T)


class Nonlinear(NamedTuple):
    """Any other. One that takes the training rows has labels, by which its intervals are kept and saved."""

    at: Callable[[Array], Array]  # from (draws, parameters) to (draws, count)
    size: int
    labels: Sequence[str] = ()


type Quantity = Linear | Nonlinear
