"""CSV and TSV: CleverCSV finds the separator, and Arrow splits the cells, a block of lines at a time."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayeslogit.blocks import in_threads
from bayeslogit.errors import InputError
from bayeslogit.tables import layout, numerals
from bayeslogit.tables.kinds import Marks
from bayeslogit.tables.rows import RawRows

CHUNK_CHARACTERS = 2**23
TOP_CHARACTERS = 2**18  # read to find the layout and the decimal mark
_CELL_LINES = 1_000  # that one quoted cell may span


def _unzipped(path: Path, mode: str) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if not name.startswith("__MACOSX") and not name.endswith("/")]
        if len(members) != 1:
            raise InputError(f"{path.name} holds {len(members)} files. Unpack it, and name the one with the data.")
        return archive.open(members[0])


def _unzstd(path: Path, mode: str) -> IO[bytes]:
    return pa.input_stream(str(path), compression="zstd")


_OPENERS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _unzipped,
    ".zst": _unzstd,
}


@contextmanager
def _text(path: Path, encoding: str | None) -> Iterator[IO[str]]:
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as raw:
            yield io.TextIOWrapper(raw, encoding or "utf-8-sig", newline="")
    except UnicodeError as error:
        raise InputError(
            f"{path.name} isn't {encoding or 'UTF-8'} text. Save it as UTF-8, or name its encoding: bl.read(path, "
            "encoding='cp1252'), or --encoding on the command line. Excel's 'Unicode text' is 'utf-16'."
        ) from error
    except (
        OSError,
        EOFError,
        LookupError,
        RuntimeError,
        csv.Error,
        zlib.error,
        lzma.LZMAError,
        zipfile.BadZipFile,
    ) as error:
        raise InputError(f"{path.name} can't be read as a text table: {error}") from error


def _whole_rows(text: IO[str], size: int) -> str:
    """About `size` characters, ending where a line ends outside quotes."""
    parts = [text.read(size), text.readline()]
    quotes = sum(part.count('"') for part in parts if '"' in part)
    while quotes % 2 and len(parts) < _CELL_LINES and parts[-1]:
        parts.append(text.readline())
        quotes += parts[-1].count('"')
    return "".join(parts)


def _separator(lines: Sequence[str]) -> str:
    sample = [line.rstrip("\r\n") for line in lines if line.strip()][: layout.TOP_ROWS]
    while len(sample) > 5 and sum(map(len, sample)) > 20_000:
        sample.pop()
    # A mark that isn't on most lines is part of a cell or a title.
    marks = [mark for mark in ",;\t|" if 2 * sum(mark in line for line in sample) >= len(sample) > 0]
    if marks == [","] and "," not in sample[0] and all(re.fullmatch(r"-?[\d.]+(,\d+)?|NA", x) for x in sample[1:]):
        return ";"  # one column, with decimal commas
    if len(marks) > 1:
        from clevercsv import Detector

        dialect = Detector().detect("\n".join(sample).replace("\0", ""), delimiters=marks)
        return dialect.delimiter if dialect and dialect.delimiter else marks[-1]
    return marks[0] if marks else ","


@dataclass(frozen=True)
class Delimited:
    """A text file whose top has been read."""

    path: Path
    encoding: str | None
    header: tuple[str, ...]
    skip: int  # lines above the first data row
    width: int  # cells in a row, counting empty ones after the last column
    marks: Marks

    @property
    def source(self) -> str:
        return self.path.name

    def _split(self, lines: str) -> pa.Table:
        from pyarrow import csv as arrow_csv

        ragged = []

        def skip(row: Any) -> str:
            if row.text.strip(f" \t`\x1a{self.marks.separator}") and not row.text.startswith("#"):
                ragged.append(row)
            return "skip"

        names, data = [str(at) for at in range(self.width)], lines.encode() or b"\n"
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(data),
                arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
                arrow_csv.ParseOptions(
                    delimiter=self.marks.separator, newlines_in_values=True, invalid_row_handler=skip
                ),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False),
            )
        except pa.ArrowInvalid as error:
            raise InputError(f"{self.source} can't be read as a text table: {str(error)[:200]}") from error
        if ragged:
            raise InputError(
                f"{self.source} has {self.width} columns separated by {self.marks.separator!r}, but this line has "
                f"{ragged[0].actual_columns}: {ragged[0].text[:120]!r}. Correct or remove the line, put quotes around "
                "cells that hold the separator, or pass separator= to bl.read."
            )
        if len(table) and (cell := table[-1][-1].as_py()).endswith(("\n", "\r")) and not lines.rstrip().endswith('"'):
            raise InputError(f"{self.source} has a quote that is never closed, before {cell[:40]!r}. Remove it.")
        for extra in table.columns[len(self.header) :]:
            if pc.any(pc.invert(_blank(extra))).as_py():
                raise InputError(f"{self.source} has values in a last column that has no name. Give it one.")
        return table.select(range(len(self.header)))

    def _blocks(self, size: int) -> Iterator[str]:
        with _text(self.path, self.encoding) as text:
            for _ in range(self.skip):
                text.readline()
            yield _whole_rows(text, size)
            yield from iter(partial(_whole_rows, text, size), "")

    def chunks(self, size: int = CHUNK_CHARACTERS) -> Iterator[RawRows]:
        start = 0
        for lines in self._blocks(size):
            frame = self._split(lines).to_pandas().set_axis(self.header, axis=1)
            yield RawRows(frame.set_axis(pd.RangeIndex(start, start + len(frame))), self.marks, self.source)
            start += len(frame)

    def _convert(
        self, at: Sequence[int], text: set[int], missing: Sequence[str], every_row: bool, lines: str
    ) -> tuple[Any, pa.Table]:
        table, decimal = self._split(lines), self.marks.for_plain_digits
        if not every_row and pc.any(_blank(table[0])).as_py():
            table = table.filter(pc.invert(reduce(pc.and_, map(_blank, table.columns))))
        columns = {}
        for i in at:
            cells = table[i].combine_chunks()
            numbers = None if i in text else numerals.parse_plain(cells, decimal, missing)
            columns[i] = cells if numbers is None else numbers
        return columns, table

    def load(
        self, positions: Mapping[str, int], missing: Sequence[str], as_text: Collection[str], every_row: bool
    ) -> RawRows:
        """Whole columns. Plain numbers are converted a block at a time, so that their text is never all in memory."""
        text = {at for name, at in positions.items() if name in as_text}
        parts: dict[int, list[Any]] = {at: [] for at in positions.values()}
        n_rows, tail, blocks = 0, None, self._blocks(CHUNK_CHARACTERS // 2)
        while some := list(islice(blocks, 4)):
            for columns, table in in_threads(partial(self._convert, list(parts), text, missing, every_row), some):
                n_rows, tail = n_rows + len(table), table if len(table) else tail
                for at, column in columns.items():
                    parts[at].append(column)
        worded = {name for name, at in positions.items() if any(isinstance(x, pa.Array) for x in parts[at])}
        if any(isinstance(x, np.ndarray) for name in worded for x in parts[positions[name]]):
            parts.clear()  # some blocks looked numeric, and their spelling is gone
            return self.load(positions, missing, worded, every_row)
        whole = {
            name: pd.array(pa.chunked_array(parts.pop(at)), "str") if name in worded else np.concatenate(parts.pop(at))
            for name, at in positions.items()
        }
        frame = pd.DataFrame(whole, index=pd.RangeIndex(n_rows), copy=False)
        return RawRows(frame, self.marks, self.source, total=None if tail is None else _total(tail))


def _blank(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.equal(pc.utf8_trim_whitespace(cells), "")


def _total(table: pa.Table) -> str | None:
    last = [column[-1].as_py() for column in table.columns]
    return layout.total_word(last, lambda at: table[at][:-1].to_pylist())


def open_delimited(
    path: Path, *, decimal: str | None, encoding: str | None, separator: str | None, header: int | None
) -> Delimited:
    with _text(path, encoding) as text:
        top = _whole_rows(text, TOP_CHARACTERS).lstrip("\ufeff")
        if top.count("\0") > len(top) // 10:
            raise UnicodeError
        lines = list(io.StringIO(top, newline=""))
        separator = separator or _separator(lines[(header or 1) - 1 :])
        reader = csv.reader(lines, delimiter=separator)
        numbered = [(row, reader.line_num) for row in islice(reader, layout.TOP_ROWS + (header or 0))]
    rows = [row for row, _ in numbered]
    at = layout.header_row(rows, path.name, header)
    names, body = rows[at], [row for row in rows[at + 1 :] if any(map(str.strip, row))]
    if body and all(len(row) == len(names) + 1 for row in body):
        # Either each row ends in a separator, or R has written row names without a heading.
        names = ["", *names] if any(row[-1].strip() for row in body) else [*names, ""]
    elif body and not "".join(names[(longest := max(map(len, body))) :]).strip():
        names = names[:longest]  # only the header ends in a separator
    width, skip = len(names), numbered[at][1]
    file = Delimited(path, encoding, tuple(names), skip, width, Marks(decimal, separator))
    table = file._split("".join(lines[skip:]))
    while len(names) > 1 and not names[-1].strip() and not "".join(table[len(names) - 1].to_pylist()).strip():
        names = names[:-1]
    cells = pa.concat_arrays([column.combine_chunks() for column in table.columns])
    return Delimited(path, encoding, tuple(names), skip, width, Marks.shown_by(cells, decimal, separator))
