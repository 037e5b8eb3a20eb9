"""A regression's log-likelihood, as sums over row blocks."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from bayeslogit.blocks import TILE_CELLS, Array, Blocks, in_threads, spans
from bayeslogit.estimation.newton import Derivatives
from bayeslogit.likelihood import linear

TILE_ROWS = 1024


class Rows(NamedTuple):
    """One block of the data."""

    design: Array  # (rows, columns)
    counts: Array  # (rows, classes)
    offset: Array | None = None  # (classes - 1, rows), added to the linear predictors

    def predictor(self, points: Array) -> Array:
        """The linear predictors at flat vectors of coefficients."""
        coefficients = points.reshape(*points.shape[:-1], self.counts.shape[1] - 1, -1)
        eta = linear.linear_predictor(coefficients, self.design)
        return eta if self.offset is None else eta + self.offset

    def tiles(self, most: int) -> list["Rows"]:
        """The block in runs of at most so many rows."""
        return [
            Rows(self.design[span], self.counts[span], None if self.offset is None else self.offset[:, span])
            for span in (slice(start, start + most) for start in range(0, len(self.design), most))
        ]


def _derivatives(response: linear.Response, point: Array, rows: Rows) -> tuple[float, Array, Array]:
    eta, counts = rows.predictor(point), rows.counts.T
    gradient = linear.gradient(response.score(eta, counts), rows.design).ravel()
    information = np.zeros((len(point), len(point)))
    for span in spans(len(rows.design), counts.shape[0] ** 2, TILE_CELLS // 2):  # the weights are classes x classes
        information += linear.information(response.weight(eta[:, span], counts[:, span]), rows.design[span])
    return float(response.value(eta, counts)), gradient, information


def _batch(response: linear.Response, points: Array, with_gradient: bool, rows: Rows) -> Array:
    """The value at each point, then its gradient if asked, in tiles of points by rows that fit the cache."""
    width = min(len(rows.design), TILE_ROWS) * (rows.counts.shape[1] - 1)
    tiles = [tile._replace(design=np.asfortranarray(tile.design)) for tile in rows.tiles(TILE_ROWS)]

    def over(span: slice) -> Array:
        some = points[span]
        sums = np.zeros((len(some), 1 + with_gradient * some.shape[1]))
        batches = spans(len(some), width, max(TILE_CELLS, 16 * width))
        for tile in tiles:
            counts = np.ascontiguousarray(tile.counts.T)
            for batch in batches:
                eta = tile.predictor(some[batch])
                sums[batch, 0] += response.value(eta, counts)
                if with_gradient:
                    sums[batch, 1:] += linear.gradient(response.score(eta, counts), tile.design).reshape(len(eta), -1)
        return sums

    return np.concatenate(list(in_threads(over, spans(len(points), width, 8 * TILE_CELLS))))


def _length(rows: Rows) -> int:
    return len(rows.design)


def _movement(step: Array, rows: Rows) -> float:
    return float(np.abs(rows._replace(offset=None).predictor(step)).max(initial=0))


@dataclass(frozen=True)
class LogLikelihood:
    """The log-likelihood of flat vectors of coefficients, class by class. It leaves out the binomial coefficients."""

    response: linear.Response
    rows: Blocks[Rows]
    size: int

    def __call__(self, point: Array) -> Derivatives:
        return Derivatives(*self.rows.total(partial(_derivatives, self.response, point)))

    def values(self, points: Array, doing: str = "") -> Array:
        """The values at many points, in one pass."""
        return self.rows.total(partial(_batch, self.response, points, False), doing)[:, 0]

    def values_and_gradients(self, points: Array) -> tuple[Array, Array]:
        sums = self.rows.total(partial(_batch, self.response, points, True))
        return sums[:, 0], sums[:, 1:]

    def movement(self, step: Array) -> float:
        """The most that a step changes any row's linear predictor."""
        return max(self.rows.gather(partial(_movement, step)))

    @cached_property
    def n_rows(self) -> int:
        return self.rows.total(_length)

    def whole(self) -> Rows:
        """All the rows in one block."""
        designs, counts = zip(*self.rows.gather(lambda rows: (rows.design.T, rows.counts.T)), strict=True)
        return Rows(np.hstack(designs).T, np.hstack(counts).T)
