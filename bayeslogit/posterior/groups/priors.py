"""The prior of a model with group effects: for the sweeps, in NumPy; and the groups' part of it in PyMC."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from bayeslogit.blocks import Array
from bayeslogit.estimation.objective import Shared
from bayeslogit.likelihood.spreads import Triangles
from bayeslogit.posterior.priors import Tensor
from bayeslogit.posterior.transport import Affine

MEAN_SPREAD = 2.0
STANDARDISED = "standardised_effect"  # how the names of the PyMC variables z begin
LOGISTIC_PRECISION = 1 / 3  # a standard logistic's mean curvature


def describe(triangles: Triangles, slopes: bool) -> str:
    said = f"Each spread between groups is Exponential with mean {MEAN_SPREAD:g}"
    correlated = triangles.size > triangles.n_effects
    return said + ", a slope's being for that same unit" * slopes + "." + " Correlations are LKJ(1)." * correlated


def add_effects(triangles: Triangles, counts: list[int]) -> tuple[Tensor, Tensor]:
    """In the current PyMC model, for terms with so many groups: L, and the vector of every group's effects."""
    import pymc as pm
    import pytensor.tensor as pt

    loadings, effects = pt.zeros((triangles.n_effects,) * 2), []
    for i, (block, count) in enumerate(zip(triangles.blocks, counts, strict=True)):
        size = block.stop - block.start
        root = pm.Exponential(f"spread_{i}", 1 / MEAN_SPREAD, shape=size)[:, None]
        root = root if size == 1 else root * pm.LKJCorr(f"correlation_root_{i}", n=size, eta=1)
        loadings = pt.set_subtensor(loadings[block, block], root)
        effects.append((pm.Normal(f"{STANDARDISED}_{i}", shape=(count, size)) @ root.T).ravel())
    return loadings, pt.concatenate(effects)


def variation(triangles: Triangles, loadings: Tensor) -> Tensor:
    """`Triangles.variation` in PyTensor."""
    import pytensor.tensor as pt

    found = []
    for block in triangles.blocks:
        covariance, (first, second) = loadings[block] @ loadings[block].T, np.triu_indices(block.stop - block.start, 1)
        spreads = pt.sqrt(pt.diag(covariance))
        found += [spreads, covariance[first, second] / (spreads[first] * spreads[second])][: 1 + bool(len(first))]
    return pt.concatenate(found)


def spread_variables(triangles: Triangles, spreads: Array) -> dict[str, Array]:
    """The values of those PyMC variables that make L."""
    loadings, values = triangles.matrix(spreads), {}
    for i, block in enumerate(triangles.blocks):
        values[f"spread_{i}"] = lengths = np.linalg.norm(loadings[..., block, block], axis=-1)
        if block.stop - block.start > 1:
            values[f"correlation_root_{i}"] = loadings[..., block, block] / lengths[..., None]
    return values


def log_exponentials(triangles: Triangles, spreads: Array) -> Array:
    """The spreads' part of the log density that power-scaling varies."""
    return -np.linalg.norm(triangles.matrix(spreads), axis=-1).sum(axis=-1) / MEAN_SPREAD


@dataclass(frozen=True)
class GroupedPrior:
    """Of θ. The coefficients are a linear function of independent standard Normals, but for an ordinal model's cuts:
    Dirichlet(1) shares make those standard logistic, and in order."""

    affine: Affine
    n_cuts: int
    gaps: Shared | None  # the part of the likelihood that is in no row
    triangles: Triangles

    @cached_property
    def width(self) -> int:
        return len(self.affine.mean)

    @cached_property
    def _whitening(self) -> Array:
        return np.linalg.inv(np.hstack([np.eye(self.width, self.n_cuts), self.affine.root]))

    @cached_property
    def _powers(self) -> tuple[Array, Array]:
        """Row j > 1 of a d x d triangle is a length s times a unit vector. Exponential lengths and LKJ(1) give it the
        density exp(-s / 2) L_jj^(d - j + 1) / s^d. These are the powers of the diagonal, and of the lengths."""
        sizes = [block.stop - block.start for block in self.triangles.blocks]
        diagonal, lengths = np.transpose([(d - j, -d) if j else (0, 0) for d in sizes for j in range(d)])
        return diagonal, lengths

    @cached_property
    def _on_diagonal(self) -> NDArray[np.intp]:
        return np.flatnonzero(np.equal(*self.triangles.cells))

    def of_spreads(self, spreads: Array) -> Array:
        """The log density. Turning over a column of L changes nothing, so the signs on the diagonal are free."""
        diagonal = np.abs(spreads[:, self._on_diagonal])
        if self.triangles.size == self.triangles.n_effects:
            return -diagonal.sum(axis=1) / MEAN_SPREAD
        rows = self.triangles.cells[0][self._on_diagonal]  # L needn't have the terms in the parameters' order
        lengths = np.linalg.norm(self.triangles.matrix(spreads)[:, rows], axis=-1)
        return (
            np.log(diagonal) @ self._powers[0] + np.log(lengths) @ self._powers[1] - lengths.sum(axis=1) / MEAN_SPREAD
        )

    def of_coefficients(self, coefficients: Array) -> tuple[Array, Array]:
        """The log density and its gradient, with the gaps' terms."""
        u = (coefficients - self.affine.mean) @ self._whitening.T
        if not self.n_cuts:
            return -np.vecdot(u, u) / 2, -u @ self._whitening
        cuts, rest = u[:, : self.n_cuts], u[:, self.n_cuts :]
        value = -(np.logaddexp(0, cuts) + np.logaddexp(0, -cuts)).sum(axis=1) - np.vecdot(rest, rest) / 2
        value[(np.diff(cuts) >= 0).any(axis=1)] = -np.inf
        gradient = -np.hstack([np.tanh(cuts / 2), rest]) @ self._whitening
        assert self.gaps
        of_gaps = self.gaps.value_and_gradient(coefficients)
        return value + of_gaps[0], gradient + of_gaps[1]

    def __call__(self, theta: Array) -> tuple[Array, Array]:
        """The log density; and a gradient to steer by, in which a Normal stands in for the spreads' prior."""
        (value, gradient), spreads = self.of_coefficients(theta[:, : self.width]), theta[:, self.width :]
        return value + self.of_spreads(spreads), np.concatenate([gradient, -spreads / MEAN_SPREAD**2], axis=1)

    def information(self, near: Array) -> Array:
        """To go with that gradient, near one θ."""
        precisions = np.where(np.arange(self.width) < self.n_cuts, LOGISTIC_PRECISION, 1)
        own = (self._whitening.T * precisions) @ self._whitening
        own = own + (self.gaps.derivatives(near[: self.width]).information if self.gaps else 0)
        return linalg.block_diag(own, np.eye(self.triangles.size) / MEAN_SPREAD**2)
