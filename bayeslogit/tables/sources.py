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
from bayeslogit.errors import InputError, Notice, unknown
from bayeslogit.tables import files
from bayeslogit.tables.cells import Missing
from bayeslogit.tables.delimited import Delimited
from bayeslogit.tables.files import File, Parquet
from bayeslogit.tables.kinds import Marks
from bayeslogit.tables.labels import tidy
from bayeslogit.tables.rows import Rows


def _dask_frame(data: object) -> Any:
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
    frame = _dask_frame(data)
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


def _select(positions: Mapping[str, int], rows: Rows) -> Rows:
    frame, at = rows.frame, list(positions.values())
    if list(frame.columns[at]) == list(positions) and frame.columns.is_unique:
        return rows
    columns = {name: frame.iloc[:, i].array for name, i in positions.items()}
    return replace(rows, frame=pd.DataFrame(columns, index=frame.index, copy=False))


def _renamed(names: Sequence[str], frame: pd.DataFrame) -> Rows:
    return Rows(frame.set_axis(names, axis=1))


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
        return self.name is not None and not self.remote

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
        self, names: Sequence[str], missing: Missing, *, as_text: Collection[str] = (), keep_totals: bool = False
    ) -> tuple[Rows, list[Notice]]:
        """These columns, in memory. Those `as_text` keep their spelling even if they hold only numbers."""
        if self.remote:
            raise InputError("This needs the rows in memory. Pass a file, or call .compute() on the Dask frame.")
        positions = self._at(names)
        if isinstance(self.content, Rows):
            rows = _select(positions, self.content)
        elif isinstance(self.content, Parquet):
            rows = self.content.load(positions)
        else:
            rows = self.content.load(positions, missing.tokens, as_text)
        notices = [*self.notices, *rows.notices]
        if rows.total and not keep_totals:
            rows = replace(rows, frame=rows.frame.iloc[:-1])
            notices.append(Notice("total_row", f"The last row, '{rows.total}', is left out as a row of totals."))
        return rows, notices

    def blocks(self, names: Sequence[str], missing: Missing) -> tuple[Blocks[Rows], list[Notice]]:
        """These columns, as Dask's partitions or as one block in memory."""
        if not self.remote:
            rows, notices = self.load(names, missing)
            return Blocks([rows]), notices
        used = self.content[[self.content.columns[at] for at in self._at(names).values()]]
        return Blocks(used.to_delayed(), remote=True).map(partial(_renamed, names)), list(self.notices)


def open_source(data: object, wanted: Sequence[str]) -> Source:
    """The data, once it's known to have the wanted columns."""
    if (remote := _dask_frame(data)) is not None:
        content, header, marks = remote, remote.columns, Marks()
        path = data.path if isinstance(data, File) else data
        name = Path(path).resolve().name if isinstance(path, str | os.PathLike) else None
    else:
        content = files.open_file(data) if isinstance(data, str | os.PathLike | File) else data
        if not isinstance(content, Rows | Delimited | Parquet):
            content = Rows(_pandas_frame(content))
        header = content.frame.columns if isinstance(content, Rows) else content.header
        marks, name = content.marks, content.source
    names, notices = _match(header, wanted, any_case=name is not None)
    return Source(content, names, notices, marks, name, remote is not None)


def _match(header: Any, wanted: Sequence[str], *, any_case: bool) -> tuple[tuple[str, ...], tuple[Notice, ...]]:
    """Find each wanted name: as it is, or but for padding or, in a file, but for case."""
    exact = set(wanted)
    names = [
        name if name in exact else (name if tidy(name) in exact and tidy(name) in header else tidy(name))
        for name in map(str, header)
    ]
    names = [name or f"Unnamed: {at}" for at, name in enumerate(names)]
    present, loose, notices = set(names), defaultdict(list), []
    for at, name in enumerate(names):
        if name not in exact:
            loose[name.casefold() if any_case else name].append(at)
    for name in wanted:
        if name in present:
            continue
        found = loose.pop(tidy(name).casefold() if any_case else tidy(name), [])
        if len(found) != 1:
            error = unknown("column", name, names)
            advice = " If the header or the separator was misjudged, pass header= or separator= to bl.read."
            raise InputError(f"{error}{advice}") if any_case and not present & exact else error
        if names[found[0]] != tidy(name):
            notices.append(Notice("column_case", f"The column '{names[found[0]]}' is used for '{name}'."))
        names[found[0]] = name
        present.add(name)
    return tuple(names), tuple(notices)
