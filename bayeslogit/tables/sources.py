"""Whatever was passed as `data`, behind one face: its column names, then its rows."""

import os
import sys
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from bayeslogit.blocks import Blocks
from bayeslogit.errors import InputError, Notice, listing, unknown
from bayeslogit.tables import files
from bayeslogit.tables.cells import Missing
from bayeslogit.tables.delimited import Delimited
from bayeslogit.tables.files import File, Parquet
from bayeslogit.tables.kinds import Marks
from bayeslogit.tables.labels import tidy
from bayeslogit.tables.rows import RawRows


def dask_frame(data: object) -> Any:
    if isinstance(data, File):
        data = data.path
    if isinstance(data, str | os.PathLike) and str(data) and files.is_folder(folder := Path(data).expanduser()):
        try:
            import dask.dataframe as dd
        except ImportError as error:
            raise InputError(f"Reading the folder '{data}' needs Dask. Install bayeslogit[dask].") from error
        if not any(path.suffix in files.PARQUET for path in folder.rglob("*")):
            raise InputError(f"'{data}' is a folder with no Parquet files in it. Name a file.")
        with files.reading(folder):
            return dd.read_parquet(folder)
    dask = sys.modules.get("dask.dataframe")  # whoever has a Dask frame has imported this
    return data if dask and isinstance(data, dask.DataFrame) else None


def partitions(data: object) -> Blocks[pd.DataFrame] | None:
    """Remote blocks for a Dask frame or a folder of Parquet files. None for any other data."""
    frame = dask_frame(data)
    return None if frame is None else Blocks(frame.to_delayed(), remote=True)


def _pandas_frame(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, Mapping):
        try:
            return pd.DataFrame(dict(data), copy=False)
        except (ValueError, TypeError, OverflowError) as error:
            raise InputError(
                f"The data must map names to columns of equal length, as in {{'age': [30]}}: {error}"
            ) from error
    if type(data).__module__.startswith("polars") and hasattr(data, "lazy"):
        import polars as pl

        # Only an Enum has an order of its own; a Categorical's is an accident of the rows.
        return data.lazy().with_columns(pl.col(pl.Categorical).cast(pl.String)).collect().to_pandas()
    if hasattr(data, "to_pandas") and isinstance(frame := data.to_pandas(), pd.DataFrame):
        return frame
    raise InputError(
        f"The data must be a path, a pandas, polars or Dask frame, or a dict of arrays, not {type(data).__name__}."
    )


def _select(positions: Mapping[str, int], rows: RawRows) -> RawRows:
    frame, at = rows.frame, list(positions.values())
    if list(frame.columns[at]) == list(positions) and frame.columns.is_unique:
        return rows
    columns = {name: frame.iloc[:, i].array for name, i in positions.items()}
    return replace(rows, frame=pd.DataFrame(columns, index=frame.index, copy=False))


def _renamed(names: Sequence[str], frame: pd.DataFrame) -> RawRows:
    return RawRows(frame.set_axis(names, axis=1))


@dataclass(frozen=True)
class Source:
    """`names` are the columns' names without padding, or as the caller spells them."""

    content: Any  # Rows, a Delimited or Parquet file that hasn't been read yet, or a Dask frame
    names: tuple[str, ...]
    notices: tuple[Notice, ...]
    marks: Marks
    name: str | None
    remote: bool

    @property
    def from_file(self) -> bool:
        return self.name is not None

    def may_have_text(self, names: Sequence[str]) -> bool:
        """False where a pass over Dask's partitions can be saved."""
        return not self.remote or any(
            self.content.dtypes.iloc[at].kind not in "biuf" for at in self._at(names).values()
        )

    def _at(self, names: Sequence[str]) -> dict[str, int]:
        counts, positions = Counter(self.names), {name: at for at, name in enumerate(self.names)}
        for name in names:
            if counts[name] > 1:
                raise InputError(f"The data has {counts[name]} columns called '{name}'. Rename all but one.")
        return {name: positions[name] for name in names}

    def load(
        self, names: Sequence[str], missing: Missing, *, as_text: Collection[str] = (), every_row: bool = False
    ) -> tuple[RawRows, list[Notice]]:
        """These columns, in memory. Those `as_text` keep their spelling even if they hold only numbers.

        RawRows of empty cells and a row of totals aren't data, unless `every_row` must be answered for.
        """
        if self.remote:
            raise InputError("This needs the rows in memory. Pass a file, or call .compute() on the Dask frame.")
        positions = self._at(names)
        if isinstance(self.content, RawRows):
            rows = _select(positions, self.content)
        elif isinstance(self.content, Parquet):
            rows = self.content.load(positions)
        else:
            rows = self.content.load(positions, missing.tokens, as_text, every_row)
        notices = [*self.notices, *rows.notices]
        if rows.total and not every_row:
            rows = replace(rows, frame=rows.frame.iloc[:-1])
            notices.append(Notice("total_row", f"The last row, '{rows.total}', is left out as a row of totals."))
        return rows, notices

    def blocks(self, names: Sequence[str], missing: Missing) -> tuple[Blocks[RawRows], list[Notice]]:
        """These columns, as Dask's partitions or as one block in memory."""
        if not self.remote:
            rows, notices = self.load(names, missing)
            return Blocks([rows]), notices
        used = self.content[[self.content.columns[at] for at in self._at(names).values()]]
        return Blocks(used.to_delayed(), remote=True).map(partial(_renamed, names)), list(self.notices)


def open_source(data: object, wanted: Sequence[str], optional: Sequence[str] = ()) -> Source:
    """The data, once it's known to have the wanted columns. The optional ones are looked for in the same way."""
    if (remote := dask_frame(data)) is not None:
        content, header, marks = remote, remote.columns, Marks()
        path = data.path if isinstance(data, File) else data
        name = Path(path).resolve().name if isinstance(path, str | os.PathLike) else None
    else:
        content = files.open_file(data) if isinstance(data, str | os.PathLike | File) else data
        if not isinstance(content, RawRows | Delimited | Parquet):
            content = RawRows(_pandas_frame(content))
        header = content.frame.columns if isinstance(content, RawRows) else content.header
        marks, name = content.marks, content.source
    spellings = {tidy(str(column)).casefold() if name else tidy(str(column)) for column in header}
    wanted = [*wanted, *(x for x in optional if (tidy(x).casefold() if name else tidy(x)) in spellings)]
    names, notices = _match(
        header, wanted, content.notices if isinstance(content, RawRows) else (), in_file=name is not None
    )
    return Source(content, names, notices, marks, name, remote is not None)


def _match(
    header: Any, wanted: Sequence[str], said: Sequence[Notice], *, in_file: bool
) -> tuple[tuple[str, ...], tuple[Notice, ...]]:
    """Find each wanted name: as it is, or but for padding or, in a file, but for case."""
    exact = set(wanted)
    names = [name if name in exact else tidy(name) or f"Unnamed: {at}" for at, name in enumerate(map(str, header))]
    present, loose, recased = set(names), defaultdict(list), []
    for at, name in enumerate(names):
        if name not in exact:
            loose[name.casefold() if in_file else name].append(at)
    for name in (name for name in dict.fromkeys(wanted) if name not in present):
        found = loose.pop(tidy(name).casefold() if in_file else tidy(name), [])
        if len(found) != 1:
            error = unknown("column", name, names)
            advice = "If the header or the separator was misjudged, pass header= or separator= to bl.read."
            lost = in_file and not present & exact
            raise InputError(" ".join([str(error), *map(str, said), advice])) if lost else error
        if names[found[0]] != tidy(name):
            recased.append((names[found[0]], name))
        names[found[0]] = name
    if not recased:
        return tuple(names), ()
    theirs, ours = zip(*recased, strict=True)
    return tuple(names), (Notice("column_case", f"Ignoring case, read {listing(theirs)} as {listing(ours)}."),)
