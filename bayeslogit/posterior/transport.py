"""Priors as maps from independent standard Normal coordinates, which is how the fast samplers see them."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bayeslogit.blocks import Array


class Transport(Protocol):
    """If z is standard Normal, the flat parameters T(z) follow the prior. Any leading axes pass through."""

    def __call__(self, z: Array) -> Array: ...

    def jacobian(self, z: Array) -> Array:
        """At one point, shape (parameters, coordinates)."""

    def inverse(self, parameters: Array) -> Array:
        """Leading axes pass through here too."""

    def variables(self, z: Array) -> dict[str, Array]:
        """The values of the PyMC model's free variables."""

    def log_prior(self, z: Array) -> Array:
        """The log density that power-scaling varies."""


@dataclass(frozen=True)
class Affine:
    """mean + root @ z: a multivariate Normal prior."""

    mean: Array
    root: Array

    def __call__(self, z: Array) -> Array:
        return self.mean + z @ self.root.T

    def jacobian(self, z: Array) -> Array:
        return self.root

    def inverse(self, parameters: Array) -> Array:
        return (parameters - self.mean) @ np.linalg.pinv(self.root).T

    def variables(self, z: Array) -> dict[str, Array]:
        return {"standardised": z}

    def log_prior(self, z: Array) -> Array:
        return -np.vecdot(z, z) / 2
