"""Binomial rows that are in groups.

A row's linear predictor is η = x'b + v'Lz, where z stacks the standard Normal effects of the groups that it's in, and
v has the columns that those multiply. Parameters are b, and then L by rows. Given z, η is linear in them all.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeslogit.blocks import Array
from bayeslogit.likelihood.links import Link

type Index = NDArray[np.intp]

MODE_STEPS, HALVINGS = 100, 40  # in finding the effects' mode
ROUNDING = 1e-9  # in a log density, as a share of it


class Effects(NamedTuple):
    """One factor's z, given the data and the parameters."""

    mean: Array  # (groups, effects)
    root: Array  # (groups, effects, all a row's effects): times its transpose, their covariance with a row's others


@dataclass(frozen=True)
class GroupedRows:
    design: Array  # (rows, coefficients): x
    varying: Array  # (effects, rows): v
    counts: Array  # (2, rows)
    offset: Array  # (rows,)
    codes: tuple[Index, ...]  # each factor's groups
    own: tuple[slice, ...]  # each factor's place in z
    link: Link

    def __len__(self) -> int:
        return len(self.design)

    @property
    def dimensions(self) -> list[int]:
        return [own.stop - own.start for own in self.own]

    def take(self, run: slice | Index) -> "GroupedRows":
        codes = tuple(codes[run] for codes in self.codes)
        return GroupedRows(
            self.design[run], self.varying[:, run], self.counts[:, run], self.offset[run], codes, self.own, self.link
        )

    def at(self, point: Array) -> tuple[Array, Array]:
        """The fixed part of η, and L'v, shape (effects, rows)."""
        width, n_effects = self.design.shape[1], len(self.varying)
        loaded = np.dot(point[width:].reshape(n_effects, n_effects).T, self.varying)
        return np.dot(self.design, point[:width]) + self.offset, loaded
