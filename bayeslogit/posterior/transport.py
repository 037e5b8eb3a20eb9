"""Priors as maps from independent standard Normal coordinates, which is how the fast samplers see them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from bayeslogit.blocks import Array


class Transport(Protocol):
    """If z is standard Normal, the flat parameters T(z) follow the prior. Any leading axes pass through."""

    def __call__(self, z: Array) -> Array: ...

    def jacobian(self, z: Array) -> Array:
        """At one point, shape (parameters, coordinates)."""

    def pull_back(self, z: Array, gradient: Array) -> Array:
        """From a function's gradient in the parameters to its gradient in z."""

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

    def pull_back(self, z: Array, gradient: Array) -> Array:
        return gradient @ self.root

    def inverse(self, parameters: Array) -> Array:
        return (parameters - self.mean) @ self._whitening.T

    @cached_property
    def _whitening(self) -> Array:
        return np.linalg.inv(self.root) if self.root.shape[0] == self.root.shape[1] else np.linalg.pinv(self.root)

    def variables(self, z: Array) -> dict[str, Array]:
        return {"standardised": z}

    def log_prior(self, z: Array) -> Array:
        return -np.vecdot(z, z) / 2


def learnt_variables(base: Transport, z: Array, n_slopes: int) -> dict[str, Array]:
    """A prior with learnt scales has one PyMC variable for the intercepts' coordinates, and one for the slopes'."""
    found = base.variables(z)
    centre, slopes = np.split(found["standardised"], [-n_slopes], axis=-1)
    return found | {"standardised": slopes} | ({"centre": centre} if centre.size else {})
