"""Whatever was passed as `data`, behind one face."""

import os
import sys
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa

from bayeslogit.blocks import Blocks
from bayeslogit.errors import InputError, listing
from bayeslogit.reading import labelled, parquet
from bayeslogit.reading.options import File, read
from bayeslogit.reading.rows import EDGE_ROWS, Source, as_grid, reading
from bayeslogit.reading.text import open_text
from bayeslogit.reading.workbook import open_workbook

if TYPE_CHECKING:
    import dask.dataframe as dd

type Data = Any  # a path, a File, a pandas, polars, Arrow or Dask table, or a dict

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
UNREAD = (".json", ".jsonl", ".rds", ".rdata", ".rda", ".pkl", ".pickle", ".feather", ".nc", ".html")


def _file(data: Data) -> File | None:
    return data if isinstance(data, File) else read(data) if isinstance(data, str | os.PathLike) else None


def _is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112 - Path.is_dir raises on a name that is too long


def dask_frame(data: Data) -> "dd.DataFrame | None":
    """For a Dask frame or a folder of Parquet files."""
    if (file := _file(data)) and os.fspath(data) and _is_folder(file.path):
        return parquet.open_folder(file.path)
    dask = sys.modules.get("dask.dataframe")  # whoever has a Dask frame has imported this
    return data if dask and isinstance(data, dask.DataFrame) else None


def partitions(data: Data) -> Blocks[pd.DataFrame] | None:
    """The same as remote blocks."""
    frame = dask_frame(data)
    return None if frame is None else Blocks(frame.to_delayed(), remote=True)


def _pandas_frame(data: Data) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, Mapping | pd.Series):
        columns = dict(data)
        is_one_case = bool(columns) and not any(map(pd.api.types.is_list_like, columns.values()))
        try:
            return pd.DataFrame([columns]) if is_one_case else pd.DataFrame(columns, copy=False)
        except (ValueError, TypeError, OverflowError) as error:
            raise InputError(f"The data must map names to columns of equal length: {error}") from error
    if type(data).__module__.startswith("polars") and hasattr(data, "lazy"):
        data = data.lazy().collect().to_arrow()
    if isinstance(data, pa.Table):
        return parquet.to_frame(data, data.schema)
    if hasattr(data, "to_pandas") and isinstance(frame := data.to_pandas(), pd.DataFrame):
        return frame
    raise InputError(
        f"The data must be a path, a pandas, polars or Dask frame, or a dict of arrays, not {type(data).__name__}."
    )


def _open_file(file: File, wanted: Collection[str]) -> Source:
    path, suffix = file.path, file.path.suffix.lower()
    if not os.path.isfile(path):  # noqa: PTH113 - as in _is_folder
        nearby = [other.name for other in path.parent.glob("*.*")] if _is_folder(path.parent) else []
        nearest = get_close_matches(path.name, nearby)
        raise InputError(f"There is no file '{str(path)[:300]}'." + f" Nearest: {listing(nearest)}." * bool(nearest))
    if suffix in UNREAD:
        raise InputError(f"{path.name} isn't CSV, TSV, Excel, Parquet, Stata, SPSS or SAS. Save it as one of those.")
    with reading(path):
        if suffix in WORKBOOKS:
            return open_workbook(file, wanted)
        if suffix in parquet.SUFFIXES:
            return parquet.open_parquet(file)
        return labelled.open_labelled(file) if suffix in labelled.READERS else open_text(file, wanted)


def open_source(data: Data, wanted: Collection[str]) -> Source:
    """The wanted names show which row is the header, and which sheet. A Dask frame stays one, in `frame`."""
    if isinstance(data, Source):
        return data
    if (remote := dask_frame(data)) is not None:
        return Source(header=tuple(map(str, remote.columns)), frame=remote, file=_file(data))
    if file := _file(data):
        return _open_file(file, wanted)
    frame = _pandas_frame(data)
    # A frame of nothing but text may have been read with a file's descriptions still in it.
    typed = frame.size and all(dtype.kind == "O" and dtype.name != "category" for dtype in frame.dtypes)
    return Source(
        header=tuple(map(str, frame.columns)), frame=frame, top=as_grid(frame.head(EDGE_ROWS)) if typed else []
    )
