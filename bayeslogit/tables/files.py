"""Files of each format, and the options that settle how one is read."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import pandas as pd

from bayeslogit.errors import InputError, listing
from bayeslogit.tables.delimited import CHUNK_CHARACTERS, Delimited, open_delimited
from bayeslogit.tables.kinds import FEW_CODES, Marks
from bayeslogit.tables.labels import plain
from bayeslogit.tables.rows import RawRows
from bayeslogit.tables.sheets import read_sheet

PARQUET = (".parquet", ".parq", ".pq")
_SHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_LABELLED = {".dta": "read_dta", ".sav": "read_sav", ".zsav": "read_sav"}
_SEPARATORS = {chr(code) for code in range(1, 128)} - set('"\r\n')
_OTHERS = (".json", ".jsonl", ".rds", ".rdata", ".rda", ".pkl", ".pickle", ".feather", ".nc", ".sas7bdat", ".html")


@dataclass(frozen=True)
class File:
    """A path with the options for reading it. It can stand wherever a path can."""

    path: Path
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    separator: str | None = None
    header: int | None = None

    def __fspath__(self) -> str:
        return str(self.path)


def read(
    path: str | os.PathLike[str],
    *,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    separator: str | None = None,
    header: int | None = None,
) -> File:
    """Say how to read a file that is ambiguous. Pass the result as `data`: nothing is read until then.

    Parameters
    ----------
    decimal : "." or ",", optional
        The decimal mark. The other one then sets off thousands.
    encoding : str, optional
        Such as "cp1252" or "utf-16". The default is UTF-8.
    sheet : str or int, optional
        A workbook's sheet, by name or counting from 1. The default is the first that holds a table.
    separator : str, optional
        The character between cells, or "tab".
    header : int, optional
        The row that holds the column names, counting from 1.
    """
    separator = "\t" if separator in ("tab", r"\t") else separator
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"bl.read takes the path of a file, not {type(path).__name__}.")
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ',', not {decimal!r}.")
    if separator is not None and not (isinstance(separator, str) and separator in _SEPARATORS):
        raise InputError(f"separator must be one character, such as ';', or 'tab', not {separator!r}.")
    if header is not None and not (isinstance(header, int) and 1 <= header < 2**31):
        raise InputError(f"header must be a row number, counting from 1, not {header!r}.")
    if encoding is not None and not isinstance(encoding, str):
        raise InputError(f"encoding must be a name, such as 'cp1252', not {encoding!r}.")
    return File(Path(path).expanduser(), decimal, encoding, sheet, separator, header)


def is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112 - Path.is_dir raises on a name that is too long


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


@dataclass(frozen=True)
class Parquet:
    """A Parquet file whose schema has been read."""

    path: Path
    header: tuple[str, ...]
    marks: Marks = field(default_factory=Marks)

    @property
    def source(self) -> str:
        return self.path.name

    def load(self, positions: Mapping[str, int]) -> RawRows:
        from pyarrow.parquet import ParquetFile

        with reading(self.path), ParquetFile(self.path) as file:
            table = file.read([self.header[at] for at in positions.values()])
            frame = table.to_pandas(ignore_metadata=True, split_blocks=True)
        return RawRows(frame.set_axis(list(positions), axis=1), self.marks, self.source)

    def chunks(self, size: int) -> Iterator[RawRows]:
        from pyarrow.parquet import ParquetFile

        start = 0
        with reading(self.path), ParquetFile(self.path, pre_buffer=False, buffer_size=2**16) as file:
            batches = file.iter_batches(max(1, size // (8 * len(self.header))), columns=list(self.header))
            for batch in batches if file.metadata.num_rows else [file.read(list(self.header))]:
                frame = batch.to_pandas(ignore_metadata=True, integer_object_nulls=True)
                yield RawRows(frame.set_axis(pd.RangeIndex(start, start + len(frame))), self.marks, self.source)
                start += len(frame)


def _open_parquet(file: File) -> Parquet:
    from pyarrow.parquet import read_schema

    names = tuple(name for name in read_schema(file.path).names if not name.startswith("__index_level_"))
    return Parquet(file.path, names, Marks(file.decimal))


def _with_value_labels(codes: pd.Series, labels: Mapping[Any, str]) -> pd.Series:
    found = sorted(codes.dropna().unique())
    unlabelled = sum(code not in labels for code in found)
    if unlabelled == len(found):
        return codes
    spelt = {code: labels.get(code, str(plain(code))) for code in found}
    if unlabelled > FEW_CODES:
        return codes.map(spelt)  # a measurement with a code such as 99, "refused": a stray token like any other
    return codes.map(spelt).astype(pd.CategoricalDtype(list(dict.fromkeys(spelt.values()))))


def _read_labelled(file: File) -> RawRows:
    import pyreadstat

    frame, about = getattr(pyreadstat, _LABELLED[file.path.suffix.lower()])(str(file.path), encoding=file.encoding)
    for name, labels in about.variable_value_labels.items():
        frame[name] = _with_value_labels(frame[name], labels)
    return RawRows(frame, Marks(file.decimal), file.path.name)


def open_file(data: str | os.PathLike[str] | File) -> RawRows | Delimited | Parquet:
    """A file's rows or, for the formats that can be read in parts, a handle on it."""
    file = data if isinstance(data, File) else read(data)
    path, suffix = file.path, file.path.suffix.lower()
    if not os.path.isfile(path):  # noqa: PTH113 - as in is_folder
        nearby = [other.name for other in path.parent.glob("*.*")] if is_folder(path.parent) else []
        nearest = get_close_matches(path.name, nearby)
        raise InputError(f"There is no file '{str(path)[:300]}'." + f" Nearest: {listing(nearest)}." * bool(nearest))
    if suffix in _OTHERS:
        raise InputError(f"{path.name} isn't CSV, TSV, Excel, Parquet, Stata or SPSS. Save it as one of those.")
    if suffix not in (*PARQUET, *_SHEETS, *_LABELLED):
        return open_delimited(
            path, decimal=file.decimal, encoding=file.encoding, separator=file.separator, header=file.header
        )
    with reading(path):
        if suffix in _SHEETS:
            return read_sheet(path, sheet=file.sheet, header=file.header, decimal=file.decimal)
        return _open_parquet(file) if suffix in PARQUET else _read_labelled(file)


def read_chunks(path: str | os.PathLike[str] | File, *, size: int = CHUNK_CHARACTERS) -> Iterator[RawRows]:
    """A file's rows as typed, about `size` bytes at a time. There is always at least one chunk, perhaps empty."""
    content = open_file(path)
    return iter([content]) if isinstance(content, RawRows) else content.chunks(size)
