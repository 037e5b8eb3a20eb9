"""What every kind of source gives: its column names, and then its cells as they were typed."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from bayeslogit.blocks import Array
from bayeslogit.errors import InputError, Notice
from bayeslogit.labels import Label, plain
from bayeslogit.reading.options import File

EDGE_ROWS = 200  # kept whole from the top and the bottom of a table

type Grid = list[list[str]]  # rows of cells as text; an empty cell is ""
# From a column's name and a block of its text to numbers, where that is plain; so that the text needn't be kept.
type Shortcut = Callable[[str, pa.Array], Array | None]


@dataclass(frozen=True)
class Declared:
    """What a file says about a column."""

    title: str | None = None
    value_labels: Mapping[Label, str] = field(default_factory=dict)
    measure: str | None = None  # SPSS's "nominal", "ordinal" or "scale"
    is_index: bool = False


@dataclass(frozen=True)
class RawRows:
    """Some columns. From a text file, the index counts data rows from 0 across all chunks."""

    frame: pd.DataFrame
    source: str | None = None  # the file's name
    bottom: Grid = field(default_factory=list)  # the last rows, with every column
    notices: tuple[Notice, ...] = ()

    @property
    def numbers(self) -> NDArray[np.int64]:
        """The rows' identities: an integer index survives filtering, so it's better than their positions."""
        index = self.frame.index
        return index.to_numpy(np.int64) if index.dtype.kind in "iu" and not index.hasnans else np.arange(len(index))

    def where(self, at: int) -> str:
        label = self.frame.index[at]
        return f"data row {label + 1:,} of {self.source}" if self.source else f"the row with index {label}"


def as_grid(frame: pd.DataFrame) -> Grid:
    cells = frame.astype(object).to_numpy()
    return [
        ["" if gap else str(plain(x)).strip() for x, gap in zip(*row, strict=True)]
        for row in zip(cells, pd.isna(cells), strict=True)
    ]


@dataclass(frozen=True, kw_only=True)
class Source:
    """A table whose column names are known. This one holds its rows already; other kinds read them when asked."""

    header: tuple[str, ...]  # as typed
    frame: pd.DataFrame | None = None
    file: File | None = None
    declared: Mapping[int, Declared] = field(default_factory=dict)  # by position
    top: Grid = field(default_factory=list)  # the first rows, where they were typed and so may not be data
    separator: str | None = None
    notices: tuple[Notice, ...] = ()

    @property
    def name(self) -> str | None:
        return self.file.path.resolve().name if self.file else None

    def load(self, positions: Mapping[str, int], shortcut: Shortcut, skip: int = 0, every_row: bool = False) -> RawRows:
        """These columns under these names, less the first `skip` rows. Empty rows go too, unless `every_row`."""
        assert self.frame is not None
        frame = self.frame.iloc[skip:] if skip else self.frame
        bottom = as_grid(frame.tail(EDGE_ROWS)) if self.top else []
        if list(frame.columns[list(positions.values())]) != list(positions) or not frame.columns.is_unique:
            columns = {name: frame.iloc[:, at].array for name, at in positions.items()}
            frame = pd.DataFrame(columns, index=frame.index, copy=False)
        return RawRows(frame, self.name, bottom)

    def first_rows(self, positions: Mapping[str, int], shortcut: Shortcut, skip: int, size: int) -> pd.DataFrame:
        """As `load` has them, but perhaps from only the first `size` bytes."""
        return next(self.chunks(size)).load(positions, shortcut, skip).frame

    def chunks(self, size: int) -> Iterator["Source"]:
        """Every row and column, about `size` bytes at a time. There is always at least one chunk, perhaps empty."""
        yield self

    def holding(self, frame: pd.DataFrame, start: int) -> "Source":
        """One chunk, which knows what the whole file does."""
        known = {name: getattr(self, name) for name in ("header", "file", "declared", "top", "separator")}
        return Source(frame=frame.set_axis(pd.RangeIndex(start, start + len(frame))), **known)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Each library has its own exceptions for a damaged file. To the user, they are all bad input."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(
            f"{path.name} can't be read: {str(error)[:200].rstrip('.')}. "
            "Check that it's whole, and of the type that its name says."
        ) from error
