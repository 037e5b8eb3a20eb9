"""A design whose many-level factors are held as codes, so that work on it grows with the rows and not the levels."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from bayeslogit.blocks import Array

type Selection = slice | NDArray[np.intp] | NDArray[np.bool_]


@dataclass(frozen=True)
class CodedDesign:
    """It stands for a matrix X of shape (rows, columns), which `np.asarray` gives."""

    dense: Array  # (rows, d)
    indicators: sparse.csr_array  # (rows, q): each row holds its codes, one for each factor
    dense_at: NDArray[np.intp]  # (d,): the columns of X that they are
    coded_at: NDArray[np.intp]  # (q,)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.dense), len(self.dense_at) + len(self.coded_at)

    def __len__(self) -> int:
        return len(self.dense)

    def __getitem__(self, rows: Selection) -> "CodedDesign":
        return replace(self, dense=self.dense[rows], indicators=self.indicators[rows])

    def __sub__(self, centre: Array) -> "CodedDesign":
        """The centre must be zero in the coded columns."""
        return replace(self, dense=self.dense - centre[self.dense_at])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return self._in_order(self.dense, self.indicators.toarray())

    def _in_order(self, dense: Array, coded: Array) -> Array:
        whole = np.empty((len(dense), self.shape[1]))
        whole[:, self.dense_at], whole[:, self.coded_at] = dense, coded
        return whole

    def times(self, coefficients: Array) -> Array:
        """B X' for B of shape (count, columns)."""
        by_code = self.indicators @ coefficients[:, self.coded_at].T
        return np.dot(coefficients[:, self.dense_at], self.dense.T) + by_code.T

    def summed(self, weights: Array) -> Array:
        """W X for W of shape (count, rows)."""
        return self._in_order(np.dot(weights, self.dense), weights @ self.indicators)

    def gram(self, weights: Array) -> Array:
        """X' diag(weights) X."""
        of_dense = self.summed(self.dense.T * weights)
        among_coded = (self.indicators.T.multiply(weights) @ self.indicators).toarray()
        of_coded = self._in_order(of_dense[:, self.coded_at].T, among_coded)
        return self._in_order(of_dense.T, of_coded.T)

    def row_lengths(self) -> Array:
        return np.sqrt(np.vecdot(self.dense, self.dense) + np.diff(self.indicators.indptr))


type Design = Array | CodedDesign
