"""The chain rule from a likelihood of linear predictors to a likelihood of coefficients.

With K classes, the first being the reference, there are K - 1 linear predictors a row: eta = coefficients @ design.T.
Rows are on the last axis of eta and of the counts, so that the element-wise work runs over contiguous memory.
Products use `np.dot`, because `@` holds Python's lock whenever its result is small, and so stalls other threads.
"""

from collections.abc import Callable
from functools import reduce
from math import prod
from operator import iadd
from typing import NamedTuple

import numpy as np

from bayeslogit.blocks import BLOCK_CELLS, TILE_CELLS, Array, spans
from bayeslogit.likelihood.coded import CodedDesign, Design

FOLDS, FOLDED_FROM = 4, 8192  # times that so many factors are multiplied in pairs before logarithms are taken
LONG = 16  # times as many
LARGEST_LOG = 12  # of a factor


class Response(NamedTuple):
    """How counts, shape (K, rows), depend on linear predictors, shape (..., K - 1, rows)."""

    value: Callable[[Array, Array], Array]  # the log-likelihood, summed over rows: (...)
    score: Callable[[Array, Array], Array]  # its derivative in eta: (..., K - 1, rows)
    weight: Callable[[Array, Array], Array]  # minus its second derivative, for one eta: (K - 1, K - 1, rows)
    # Optional, for two classes: its third derivative at eta (rows,), and a bound on its fourth within a reach of eta.
    higher: Callable[[Array, Array, Array], tuple[Array, Array]] | None = None
    # Optional: X'WX from eta, counts and a dense design, by a quicker way than through `weight`.
    dense_information: Callable[[Array, Array, Array], Array] | None = None

    def information(self, eta: Array, counts: Array, design: Design) -> Array:
        """X'WX, in runs of rows that keep the work near the cache, yet dwarf the adding up."""
        size = len(eta) * design.shape[1]
        if isinstance(design, CodedDesign):
            runs = spans(len(design), len(eta) ** 2, 8 * BLOCK_CELLS)
            each = (information(self.weight(eta[:, x], counts[:, x]), design[x] if runs[1:] else design) for x in runs)
        elif self.dense_information:
            runs = spans(len(design), size, max(TILE_CELLS, 2 * size**2))
            each = (self.dense_information(eta[:, run], counts[:, run], design[run]) for run in runs)
        else:
            weight, runs = self.weight(eta, counts), spans(len(design), size, max(TILE_CELLS // 2, 4 * size**2))
            each = (information(weight[..., run], design[run]) for run in runs)
        return reduce(iadd, each)


def linear_predictor(coefficients: Array, design: Design) -> Array:
    """(..., K - 1, columns) and (rows, columns) give (..., K - 1, rows), by one matrix product."""
    flat = coefficients.reshape(prod(coefficients.shape[:-1]), design.shape[1])
    if isinstance(design, CodedDesign):
        product = design.times(flat)
    else:  # with many draws of a few rows, each row's draws lie together in memory, ready to be summarised
        product = np.dot(design, flat.T).T if len(flat) > LONG * len(design) else np.dot(flat, design.T)
    return product.reshape(*coefficients.shape[:-1], len(design))


def gradient(score: Array, design: Design) -> Array:
    """X'(y - p), shape (..., K - 1, columns)."""
    if isinstance(design, CodedDesign):
        return design.summed(score.reshape(-1, len(design))).reshape(*score.shape[:-1], -1)
    return linear_predictor(score, design.T)


def gram(weights: Array, design: Design) -> Array:
    """X' diag(weights) X, for weights that aren't negative."""
    if isinstance(design, CodedDesign):
        return design.gram(weights)
    rooted = design.T * np.sqrt(weights)  # BLAS takes half the time over a matrix times its own transpose
    return np.dot(rooted, rooted.T)


def information(weight: Array, design: Design) -> Array:
    """X'WX, with one block for each pair of classes. Weights are positive within a class, and negative between two."""
    classes, columns = len(weight), design.shape[1]
    if classes == 1:
        return gram(np.abs(weight[0, 0]), design)
    blocks = np.empty((classes, columns, classes, columns))
    for j in range(classes):
        for k in range(j + 1):
            blocks[j, :, k] = blocks[k, :, j] = (1 if j == k else -1) * gram(np.abs(weight[j, k]), design)
    return blocks.reshape(classes * columns, classes * columns)


def variances(covariance: Array, design: Design) -> Array:
    """x'Σx for each row."""
    if not isinstance(design, CodedDesign):
        return np.einsum("jr,jr->r", np.dot(covariance, design.T), design.T)
    dense_at, coded_at, entries = design.dense_at, design.coded_at, design.indicators.tocoo()
    found = variances(covariance[np.ix_(dense_at, dense_at)], design.dense)
    found += 2 * np.vecdot(design.indicators @ covariance[np.ix_(coded_at, dense_at)], design.dense)
    for apart in range(np.diff(design.indicators.indptr).max(initial=0)):  # each pair of a row's codes
        first = np.flatnonzero(entries.row[apart:] == entries.row[: entries.nnz - apart])
        products = covariance[coded_at[entries.col[first]], coded_at[entries.col[first + apart]]]
        products *= entries.data[first] * entries.data[first + apart] * (2 if apart else 1)
        found += np.bincount(entries.row[first], products, len(design))
    return found


def sum_of_logs(factors: Array, weights: Array) -> Array:
    """The sum of weights * log(factors) over the last axis, for factors whose logs are within about ±LARGEST_LOG."""
    if factors.size < FOLDED_FROM or (weights != 1).any():
        return np.log(factors) @ weights
    # A product is far cheaper than a logarithm.
    logs = np.zeros(factors.shape[:-1])
    for _ in range(FOLDS):
        half, odd = divmod(factors.shape[-1], 2)
        logs += np.log(factors[..., -1]) if odd else 0
        factors = factors[..., :half] * factors[..., half : 2 * half]
    return logs + np.log(factors).sum(axis=-1)
