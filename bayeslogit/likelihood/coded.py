"""A design whose many-level factors are held as codes, so that work on it grows with the rows and not the levels."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from bayeslogit.blocks import Array

FEW_ROWS = 200  # for which looking at a matrix takes as long as multiplying by it
LARGE, SPARSE = 10_000, 0.05  # entries, and the share of them that aren't zero

type Selection = slice | NDArray[np.intp] | NDArray[np.bool_]


@dataclass(frozen=True)
class CodedDesign:
    """It stands for a matrix X of shape (rows, columns), which `np.asarray` gives."""

    dense: Array  # (rows, d)
    indicators: sparse.csr_array  # (rows, q): each row has an entry for each factor, in the column of its level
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
        product = np.dot(coefficients[:, self.dense_at], self.dense.T)
        product += (self.indicators @ np.ascontiguousarray(coefficients.T[self.coded_at])).T
        return product

    def summed(self, weights: Array) -> Array:
        """W X for W of shape (count, rows)."""
        return self._in_order(np.dot(weights, self.dense), weights @ self.indicators)

    def gram(self, weights: Array) -> Array:
        """X' diag(weights) X."""
        whole, among = np.zeros((self.shape[1],) * 2), (self.indicators.T.multiply(weights) @ self.indicators).tocoo()
        whole[self.coded_at[among.row], self.coded_at[among.col]] = among.data
        whole[self.dense_at] = self.summed(self.dense.T * weights)
        whole[:, self.dense_at] = whole[self.dense_at].T
        return whole


type Design = Array | CodedDesign


def if_sparse(matrix: Array) -> sparse.csr_array | None:
    """A large matrix that terms of many levels leave almost empty, in the form that makes use of that."""
    if matrix.size < LARGE or (filled := matrix != 0).sum() > SPARSE * matrix.size:
        return None
    rows, columns = np.divmod(at := np.flatnonzero(filled), matrix.shape[1])
    return sparse.csr_array((matrix.take(at), (rows, columns)), matrix.shape)


def product(left: Array, right: Array) -> Array:
    """left @ right, where the right one may be almost empty."""
    if left.ndim == 2 and len(left) > FEW_ROWS and (thin := if_sparse(right.T)) is not None:
        return (thin @ left.T).T
    return np.dot(left, right)


def row_lengths(design: Design) -> Array:
    if isinstance(design, CodedDesign):
        return np.sqrt(row_lengths(design.dense) ** 2 + design.indicators.power(2).sum(axis=1))
    return np.sqrt(np.einsum("rj,rj->r", design, design))
