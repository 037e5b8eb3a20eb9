"""What a family is given: rows of a design, with all else that they carry."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from bayeslogit.blocks import Array
from bayeslogit.likelihood.coded import Selection


@dataclass(frozen=True)
class Rows:
    design: Array  # (rows, columns)
    counts: Array  # (rows, classes); with no columns where the outcome isn't known
    offset: Array | None = None  # (rows,), added to the linear predictor
    # Each row's place in the study's design, by role: its matched "set", for one.
    structure: Mapping[str, NDArray[np.number]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.design)

    def take(self, rows: Selection) -> "Rows":
        offset = None if self.offset is None else self.offset[rows]
        return Rows(self.design[rows], self.counts[rows], offset, {role: x[rows] for role, x in self.structure.items()})
