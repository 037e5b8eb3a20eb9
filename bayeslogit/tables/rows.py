"""A frame, with what its source says about how to read it."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayeslogit.errors import Notice
from bayeslogit.tables.kinds import Marks


@dataclass(frozen=True)
class RawRows:
    """Rows as they were typed. `encode` accepts these as data.

    From a text file every cell of `frame` is text, and the index counts data rows from 0 across all chunks.
    """

    frame: pd.DataFrame
    marks: Marks = field(default_factory=Marks)
    source: str | None = None  # the file's name
    notices: tuple[Notice, ...] = ()
    total: str | None = None  # the word that marks the last row of a whole file as its totals

    @property
    def separator(self) -> str:
        """The separator for output that matches the file."""
        return self.marks.separator or ","

    @property
    def decimal(self) -> str:
        """The decimal mark for output that matches the file."""
        return self.marks.decimal or ("," if self.marks.separator == ";" else ".")

    @property
    def numbers(self) -> NDArray[np.int64]:
        """The rows' identities: an integer index survives filtering, so it's better than their positions."""
        index = self.frame.index
        return index.to_numpy(np.int64) if index.dtype.kind in "iu" and not index.hasnans else np.arange(len(index))

    def where(self, at: int) -> str:
        label = self.frame.index[at]
        return f"data row {label + 1:,} of {self.source}" if self.source else f"the row with index {label}"
