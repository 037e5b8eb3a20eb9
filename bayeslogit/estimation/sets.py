"""The part of a log-likelihood that comes from matched sets of about one size."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from bayeslogit.blocks import TILE_CELLS, Array, in_threads, spans
from bayeslogit.estimation.newton import Derivatives
from bayeslogit.estimation.objective import GAINED, VIOLATED, Directions, Openings, Part
from bayeslogit.likelihood import conditional
from bayeslogit.likelihood.rows import Rows

GROWTH = 1.25  # between the sizes that sets are padded to: few kinds of block, and little padding


@dataclass(frozen=True)
class Sets(Part):
    """Arrays end in (size, sets). A margin is the gain of a set's cases on its controls."""

    design: Array  # (columns, size, sets)
    cases: Array
    trials: Array  # 0 in the rows that pad a set
    offset: Array
    row: NDArray[np.intp]  # each one's position in the table
    flipped: NDArray[np.bool_]  # (sets,): its one control stands as a case, with every sign changed, as that is quicker

    def __len__(self) -> int:
        return self.trials.size

    def _change(self, steps: Array) -> Array:
        return np.dot(steps, self.design.reshape(len(self.design), -1)).reshape(*steps.shape[:-1], *self.trials.shape)

    def _gradient(self, expected: Array | None) -> Array:
        assert expected is not None
        residuals = (self.cases - expected).reshape(*expected.shape[:-2], -1)
        return np.dot(residuals, self.design.reshape(len(self.design), -1).T)

    def moments(
        self, points: Array, with_expected: bool = False, with_information: bool = False
    ) -> conditional.Moments:
        eta = self._change(points)
        eta += self.offset
        return conditional.moments(
            eta, self.cases, self.trials, with_expected, self.design if with_information else None
        )

    def derivatives(self, point: Array) -> Derivatives:
        if not len(self):
            return Derivatives(0.0, 0 * point, np.zeros((len(point), len(point))))
        value, expected, information = self.moments(point, with_information=True)
        assert information is not None
        return Derivatives(float(value.sum()), self._gradient(expected), information)

    def value_and_gradient(self, points: Array) -> tuple[Array, Array]:
        value, expected, _ = self.moments(points, with_expected=True)
        return value.sum(axis=-1), self._gradient(expected)

    def values(self, points: Array, with_gradient: bool) -> Array:
        def over(run: slice) -> Array:
            if with_gradient:
                return np.column_stack(self.value_and_gradient(points[run]))
            return self.moments(points[run]).value.sum(axis=-1, keepdims=True)

        if not len(self) or not len(points):
            return np.zeros((len(points), 1 + with_gradient * points.shape[1]))
        return np.concatenate(list(in_threads(over, spans(len(points), len(self), TILE_CELLS))))

    def movement(self, step: Array) -> float:
        return float(np.abs(self._change(step)).max(initial=0))

    def only(self, sets: slice | NDArray[np.bool_]) -> Self:
        return type(self)(*(np.ascontiguousarray(x[..., sets]) for x in vars(self).values()))

    def _scores(self, direction: Array) -> tuple[Array, Array]:
        """Along a direction, relative to the set's longest row: of its cases, and of its controls."""
        lengths = np.linalg.norm(self.design, axis=0).max(axis=0)
        scores = self._change(direction) / np.maximum(lengths, 1e-300)
        return np.where(self.cases > 0, scores, np.inf), np.where(self.trials > self.cases, scores, -np.inf)

    def limit(self, directions: Directions) -> Self:
        """A case above every control becomes certain, as does a control below every case. Only ties are left."""
        left = self
        for direction in directions:
            cases, controls = left._scores(direction)
            tied = (cases <= controls.max(axis=0) + GAINED) | (controls >= cases.min(axis=0) - GAINED)
            left = replace(left, cases=left.cases * tied, trials=left.trials * tied).only(tied.any(axis=0))
        return left

    def openings(self, directions: Directions) -> Openings:
        left = self.limit(directions)
        cases, controls = left.cases > 0, left.trials > left.cases
        pull = cases / cases.sum(axis=0) - controls / controls.sum(axis=0)
        closed = np.count_nonzero(self.trials) - np.count_nonzero(left.trials)
        return Openings(np.tensordot(left.design, pull), float(closed), float(self.trials.sum() - left.trials.sum()))

    def violated(self, direction: Array, settled: Directions, most: int) -> Array:
        """Of each set, its lowest case against its highest control."""
        left = self.limit(settled)
        (cases, controls), sets = left._scores(direction), np.arange(left.trials.shape[1])
        gaps = (left.design[:, cases.argmin(axis=0), sets] - left.design[:, controls.argmax(axis=0), sets]).T
        gaps /= np.maximum(np.linalg.norm(gaps, axis=1, keepdims=True), 1e-300)
        margins, first = np.unique(gaps @ direction, return_index=True)
        return gaps[first[margins < -VIOLATED][:most]]

    def plain(self) -> Self:
        return replace(self, offset=0 * self.offset)

    def expected_cases(self, point: Array) -> tuple[NDArray[np.intp], Array]:
        """The table's rows, and the cases expected in each, given those in its set."""
        expected = self.moments(point, with_expected=True).expected
        assert expected is not None
        return self.row[self.trials > 0], np.where(self.flipped, self.trials - expected, expected)[self.trials > 0]


def in_sets(rows: Rows) -> Iterator[Sets]:
    """Sets are numbered from 0, and each has a case and a control."""
    sets, trials = np.asarray(rows.structure["set"], np.intp), rows.counts.sum(axis=1)
    order, sizes = np.argsort(sets, kind="stable"), np.bincount(sets)
    controls, cases = (np.bincount(sets, counts) for counts in rows.counts.T)
    starts, flipped = np.cumsum(sizes) - sizes, (controls == 1) & (cases > 1)
    kinds = 2 * np.ceil(np.log(np.maximum(sizes, 1)) / np.log(GROWTH)) + (flipped | (cases == 1))
    for kind in np.unique(kinds[sizes > 0]):
        alike = np.flatnonzero((kinds == kind) & (sizes > 0))
        place = np.arange(sizes[alike].max())[:, None]
        for some in (alike[run] for run in spans(len(alike), len(place), TILE_CELLS // 4)):
            row, real, sign = (
                order[starts[some] + np.minimum(place, sizes[some] - 1)],
                place < sizes[some],
                1 - 2 * flipped[some],
            )
            offset = np.zeros(row.shape) if rows.offset is None else sign * rows.offset[row]
            own = rows.counts[row, 1 - flipped[some]] * real
            yield Sets(
                np.ascontiguousarray(rows.design.T[:, row] * sign), own, trials[row] * real, offset, row, flipped[some]
            )
