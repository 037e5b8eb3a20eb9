"""The options that settle how an ambiguous file is read."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bayeslogit.errors import InputError

SEPARATORS = {chr(code) for code in range(1, 128)} - set('"\r\n')
DATE_ORDERS = ("dmy", "mdy")


@dataclass(frozen=True)
class File:
    """A path with the options for reading it. It can stand wherever a path can."""

    path: Path
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    separator: str | None = None
    header: tuple[int, ...] | None = None  # its rows, from 1; none of them for a file without one
    dates: str | None = None

    def __fspath__(self) -> str:
        return str(self.path)


def read(
    path: str | os.PathLike[str],
    *,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    separator: str | None = None,
    header: int | Sequence[int] | None = None,
    dates: str | None = None,
) -> File:
    """Say how to read a file that is ambiguous. Pass the result as `data`: nothing is read until then.

    Parameters
    ----------
    path
        The file.
    decimal
        The decimal mark, "." or ",". The other one then sets off thousands.
    encoding
        Such as "cp1251". UTF-8, UTF-16 and Western Excel's cp1252 are recognised.
    sheet
        A workbook's sheet, by name or counting from 1. The default is the first visible one with the columns.
    separator
        The character between cells, or "tab". A space stands for any run of them.
    header
        The row or rows that hold the column names, counting from 1. With 0 there are none, and they are V1, V2, ...
    dates
        "dmy" or "mdy": whether 01/02/2020 has its day or its month first.
    """
    separator = "\t" if separator in ("tab", r"\t") else separator
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"bl.read takes the path of a file, not {type(path).__name__}.")
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ',', not {decimal!r}.")
    if separator is not None and not (isinstance(separator, str) and separator in SEPARATORS):
        raise InputError(f"separator must be one character, such as ';', or 'tab', not {separator!r}.")
    rows = list(header) if isinstance(header, Sequence) else [] if header is None or header == 0 else [header]
    if not all(isinstance(row, int) and 1 <= row < 2**31 for row in rows):
        raise InputError(f"header must be a row number counting from 1, a list of them, or 0 for none, not {header!r}.")
    if dates not in (None, *DATE_ORDERS):
        raise InputError(f"dates must be 'dmy' or 'mdy', not {dates!r}.")
    if encoding is not None and not isinstance(encoding, str):
        raise InputError(f"encoding must be a name, such as 'cp1252', not {encoding!r}.")
    header = None if header is None else tuple(sorted(set(rows)))
    return File(Path(path).expanduser(), decimal, encoding, sheet, separator, header, dates)
