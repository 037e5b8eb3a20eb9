"""The part of a log-likelihood that comes from independent rows of counts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from bayeslogit.blocks import TILE_CELLS, Array, check_interrupted, in_threads, spans
from bayeslogit.estimation.newton import Derivatives
from bayeslogit.estimation.objective import GAINED, VIOLATED, Directions, Openings, Part
from bayeslogit.likelihood import linear
from bayeslogit.likelihood.coded import CodedDesign, Design, Selection, row_lengths

TILE_ROWS = 1024
SINGLE_FROM = 30_000  # cells of a design
CLOSED = 1e4  # the fall in log-odds that stands for minus infinity


@dataclass(frozen=True)
class Independent(Part):
    """Coefficients run class by class. A margin is the gain of a row's observed class on one that it lacks."""

    response: linear.Response
    design: Design  # (rows, columns)
    counts: Array  # (rows, K)
    offset: Array | None = None  # (1 or K - 1, rows)

    def __len__(self) -> int:
        return len(self.design)

    def change(self, steps: Array) -> Array:
        """In the linear predictors, shape (..., K - 1, rows)."""
        return linear.linear_predictor(steps.reshape(*steps.shape[:-1], self.counts.shape[1] - 1, -1), self.design)

    def predictor(self, points: Array) -> Array:
        eta = self.change(points)
        return eta if self.offset is None else eta + self.offset

    @staticmethod
    def joined(parts: Sequence["Independent"]) -> "Independent":
        """End to end, with any codes spelt out."""
        design, counts = (np.hstack([np.asarray(getattr(x, name)).T for x in parts]).T for name in ("design", "counts"))
        offsets = [part.offset for part in parts if part.offset is not None]
        return Independent(parts[0].response, design, counts, np.hstack(offsets) if offsets else None)

    def take(self, rows: Selection) -> "Independent":
        return Independent(
            self.response, self.design[rows], self.counts[rows], None if self.offset is None else self.offset[:, rows]
        )

    def tiles(self, most: int) -> list["Independent"]:
        """The block in runs of at most so many rows."""
        return [self.take(slice(start, start + most)) for start in range(0, len(self), most)]

    def derivatives(self, point: Array) -> Derivatives:
        eta, counts, response = self.predictor(point), self.counts.T, self.response
        gradient = linear.gradient(response.score(eta, counts), self.design).ravel()
        return Derivatives(float(response.value(eta, counts)), gradient, response.information(eta, counts, self.design))

    def value_and_gradient(self, points: Array) -> tuple[Array, Array]:
        eta, counts = self.predictor(points), self.counts.T
        gradient = linear.gradient(self.response.score(eta, counts), self.design)
        return self.response.value(eta, counts), gradient.reshape(points.shape)

    @cached_property
    def _single(self) -> Array:
        return np.asfortranarray(self.design, np.float32)

    def gradient(self, points: Array) -> Array:
        """The two products with a large design are limited by memory, so they are in single precision."""
        if isinstance(self.design, CodedDesign) or self.design.size < SINGLE_FROM:
            score = self.response.score(self.predictor(points), self.counts.T)
            return linear.gradient(score, self.design).reshape(points.shape)
        coefficients = points.reshape(*points.shape[:-1], self.counts.shape[1] - 1, -1).astype(np.float32)
        eta = linear.linear_predictor(coefficients, self._single).astype(float)
        score = self.response.score(eta if self.offset is None else eta + self.offset, self.counts.T)
        return linear.gradient(score.astype(np.float32), self._single).reshape(points.shape)

    def _packed(self) -> "Independent":
        design = self.design if isinstance(self.design, CodedDesign) else np.asfortranarray(self.design)
        return replace(self, design=design, counts=np.asfortranarray(self.counts))

    def values(self, points: Array, with_gradient: bool) -> Array:
        """In tiles of points by rows that fit the cache."""
        width = min(len(self), TILE_ROWS) * (self.counts.shape[1] - 1)
        tiles = [tile._packed() for tile in self.tiles(TILE_ROWS)]

        def over(run: slice) -> Array:
            some = points[run]
            sums = np.zeros((len(some), 1 + with_gradient * some.shape[1]))
            batches = spans(len(some), width, max(TILE_CELLS, 16 * width))
            for tile in tiles:
                check_interrupted()
                for batch in batches:
                    if with_gradient:
                        sums[batch] += np.column_stack(tile.value_and_gradient(some[batch]))
                    else:
                        sums[batch, 0] += self.response.value(tile.predictor(some[batch]), tile.counts.T)
            return sums

        return np.concatenate(list(in_threads(over, spans(len(points), width, 8 * TILE_CELLS))))

    def movement(self, step: Array) -> float:
        return float(np.abs(self.change(step)).max(initial=0))

    @cached_property
    def _lengths(self) -> Array:
        return np.maximum(row_lengths(self.design), 1e-300)

    def _margins(self, direction: Array) -> tuple[Array, Array]:
        """How far each row's weakest observed class gains on every class, shape (K, rows); and the observed scores."""
        scores = np.insert(self.change(direction), 0, 0, axis=0) / self._lengths
        observed = np.where(self.counts.T > 0, scores, np.inf)
        return observed.min(axis=0) - scores, observed

    def _closed(self, directions: Directions) -> NDArray[np.bool_]:
        closed = np.zeros(self.counts.T.shape, bool)
        for direction in directions:
            closed |= self._margins(direction)[0] > GAINED
        return closed & (self.counts.T == 0)

    def openings(self, directions: Directions) -> Openings:
        observed, closed = self.counts.T > 0, self._closed(directions)
        rivals = ~observed & ~closed
        pull = rivals.sum(axis=0) * observed / observed.sum(axis=0) - rivals
        aim = linear.gradient(pull[1:], self.design).ravel()
        return Openings(aim, float(closed.sum()), float(self.counts[closed.any(axis=0)].sum()))

    def violated(self, direction: Array, settled: Directions, most: int) -> Array:
        margins, observed = self._margins(direction)
        margins[self._closed(settled)] = 0
        flat = margins.ravel()
        worst = np.flatnonzero(flat < -VIOLATED)
        rival, row = np.unravel_index(worst[np.argsort(flat[worst])], margins.shape)
        # Copies of one row say nothing new, and would crowd out the others.
        first = np.unique(margins[rival, row], return_index=True)[1][:most]
        rival, row = rival[first], row[first]
        classes, chosen = np.eye(len(margins))[:, 1:], np.asarray(self.design[row])
        unit = chosen / np.linalg.norm(chosen, axis=1, keepdims=True)
        gains = classes[observed[:, row].argmin(axis=0)] - classes[rival]
        return (gains[:, :, None] * unit[:, None, :]).reshape(len(row), len(direction))

    def limit(self, directions: Directions) -> Self:
        closed = self._closed(directions)
        certain = closed.sum(axis=0) == len(closed) - 1  # such a row says nothing more
        fall = CLOSED * (closed & ~certain)
        offset = fall[:1] - fall[1:] + (0 if self.offset is None else self.offset)
        return replace(self, counts=np.where(certain[:, None], 0, self.counts), offset=offset)

    def plain(self) -> Self:
        return replace(self, counts=(self.counts > 0).astype(float), offset=None)
