"""Some of a table's rows, as arrays."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from bayeslogit.blocks import Array
from bayeslogit.formula.scope import Values
from bayeslogit.likelihood.coded import Selection

# Roles in a survey's `structure`. Its counts include the weights, so a likelihood needs neither.
SURVEY_ROLES = CLUSTER, WEIGHT = "cluster", "sampling weight"


def is_gap(values: NDArray[np.number]) -> NDArray[np.bool_]:
    """Only rows that are to be imputed have any: NaN among numbers, and -1 among codes."""
    return np.isnan(values) if values.dtype.kind == "f" else values < 0


@dataclass(frozen=True)
class RowBlock:
    """Some rows: each predictor's floats or codes, and the (rows, classes) trials of each class."""

    values: Values
    counts: Array
    rows: NDArray[np.int64] | None = None  # their numbers in the input
    repeats: Array | None = None  # where rows of trials also have weights, which the counts already include
    by_class: bool = False  # they are a sample that favours the rare classes
    structure: Mapping[str, NDArray[np.number]] = field(default_factory=dict)  # as in `Rows`
    offset: Array | None = None

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def trials(self) -> Array:
        return self.counts.sum(axis=1)

    @property
    def clusters(self) -> NDArray[np.intp]:
        return np.asarray(self.structure[CLUSTER], np.intp)

    @property
    def sampling_weights(self) -> Array:
        return np.asarray(self.structure[WEIGHT], float)

    @property
    def observed(self) -> Array:
        """The counts without any sampling weights."""
        return (self.counts / self.sampling_weights[:, None]).round(6) if WEIGHT in self.structure else self.counts

    @property
    def carried(self) -> list[NDArray[np.number]]:
        """All that tells rows apart, besides their predictors, outcomes and place in a survey."""
        return [
            *(x for role, x in self.structure.items() if role not in SURVEY_ROLES),
            *([] if self.offset is None else [self.offset]),
        ]

    def lacking(self, names: Iterable[str]) -> NDArray[np.bool_]:
        """The rows with a gap in any of these columns."""
        return reduce(np.logical_or, (is_gap(self.values[name]) for name in names), np.zeros(len(self), bool))

    def having(self, *names: str) -> "RowBlock":
        """The other rows."""
        return self.take(~gaps) if (gaps := self.lacking(names)).any() else self

    def with_values(self, values: Values) -> "RowBlock":
        """In place of its own, in some columns."""
        return replace(self, values={**self.values, **values})

    @staticmethod
    def joined(blocks: Sequence["RowBlock"]) -> "RowBlock":
        """Their predictors, counts, structure and offsets, end to end."""
        values = {name: np.concatenate([x.values[name] for x in blocks]) for name in blocks[0].values}
        structure = {role: np.concatenate([x.structure[role] for x in blocks]) for role in blocks[0].structure}
        offsets = [x.offset for x in blocks if x.offset is not None]
        counts = np.asfortranarray(np.concatenate([x.counts for x in blocks]))
        return RowBlock(values, counts, structure=structure, offset=np.concatenate(offsets) if offsets else None)

    def take(self, rows: Selection) -> "RowBlock":
        """Some of the rows. A slice gives views of the values."""
        values = {name: column[rows] for name, column in self.values.items()}
        numbers = None if self.rows is None else self.rows[rows]
        repeats = None if self.repeats is None else self.repeats[rows]
        offset = None if self.offset is None else self.offset[rows]
        structure = {role: column[rows] for role, column in self.structure.items()}
        return RowBlock(
            values, np.asfortranarray(self.counts[rows]), numbers, repeats, self.by_class, structure, offset
        )
