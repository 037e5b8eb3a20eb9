"""What a family is given: rows of a design, with all else that they carry."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeslogit.blocks import Array
from bayeslogit.likelihood.coded import Design, Selection


class InGroups(NamedTuple):
    """What the rows' group effects multiply, and where those are. Both have shape (rows, effects)."""

    columns: Array
    places: NDArray[np.intp]  # among all the groups' effects; -1 for a group that the model doesn't know


@dataclass(frozen=True)
class Rows:
    coded: Design  # the design, (rows, columns), with any terms of many levels as codes
    counts: Array  # (rows, classes); with no columns where the outcome isn't known
    offset: Array | None = None  # (rows,), added to the linear predictor
    # Each row's place in the study's design, by role: its matched "set", for one.
    structure: Mapping[str, NDArray[np.number]] = field(default_factory=dict)
    groups: InGroups | None = None

    def __len__(self) -> int:
        return len(self.coded)

    @cached_property
    def design(self) -> Array:
        """With every column spelt out."""
        return np.asarray(self.coded)

    def take(self, rows: Selection) -> "Rows":
        offset = None if self.offset is None else self.offset[rows]
        structure = {role: x[rows] for role, x in self.structure.items()}
        groups = self.groups and InGroups(self.groups.columns[rows], self.groups.places[rows])
        return Rows(self.coded[rows], self.counts[rows], offset, structure, groups)
