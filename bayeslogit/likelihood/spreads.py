"""The spreads of group effects, as parameters: for each term in turn, the lower triangle of L by rows.

A term's effects have covariance LL'.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from bayeslogit.blocks import Array


@dataclass(frozen=True)
class Triangles:
    """The terms' triangles, as blocks on the diagonal of one matrix."""

    blocks: tuple[slice, ...]  # each term's effects

    @staticmethod
    def of_sizes(sizes: list[int]) -> "Triangles":
        return Triangles(tuple(slice(*ends) for ends in pairwise(np.cumsum([0, *sizes]).tolist())))

    @cached_property
    def n_effects(self) -> int:
        return max((block.stop for block in self.blocks), default=0)

    @cached_property
    def cells(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Each parameter's row and column."""
        rows, columns = np.hstack([np.add(np.tril_indices(x.stop - x.start), x.start) for x in self.blocks])
        return rows, columns

    @cached_property
    def size(self) -> int:
        return sum((x.stop - x.start) * (x.stop - x.start + 1) // 2 for x in self.blocks)

    def matrix(self, spreads: Array) -> Array:
        """From (..., parameters) to L, (..., effects, effects)."""
        loadings = np.zeros((*spreads.shape[:-1], self.n_effects, self.n_effects))
        loadings[..., *self.cells] = spreads
        return loadings

    def variation(self, loadings: Array) -> Array:
        """For each term: its standard deviations, and then its correlations. Shape (..., parameters)."""
        found = []
        for block in self.blocks:
            covariance = loadings[..., block, :] @ loadings[..., block, :].mT
            spreads = np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1))
            first, second = np.triu_indices(block.stop - block.start, 1)
            with np.errstate(invalid="ignore", divide="ignore"):
                found += [spreads, covariance[..., first, second] / (spreads[..., first] * spreads[..., second])]
        return np.concatenate(found, axis=-1)
