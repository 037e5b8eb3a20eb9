"""CSV and its kin. chardet names the encoding, CleverCSV the separator, and Arrow splits each block."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zipfile
from bisect import bisect
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import accumulate, batched, islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayeslogit.blocks import Array, in_threads
from bayeslogit.errors import InputError, Notice
from bayeslogit.progress import tracked
from bayeslogit.reading.header import SEARCHED_ROWS, find_header, found
from bayeslogit.reading.options import File
from bayeslogit.reading.rows import EDGE_ROWS, Grid, RawRows, Shortcut, Source, reading

if TYPE_CHECKING:
    from pyarrow.csv import InvalidRow

BLOCK_CHARACTERS = 2**22
TOP_CHARACTERS, SNIFFED_CHARACTERS = 2**18, 2**13  # read to find the header; the separator
CELL_LINES = 1_000  # that one quoted cell may span
# From a few accented letters, no detector tells one 8-bit code page from another. Western Excel's is the usual one.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def _unzipped(path: Path, mode: str) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if not name.startswith("__MACOSX") and not name.endswith("/")]
        if len(members) != 1:
            raise InputError(f"{path.name} holds {len(members)} files. Unpack it, and name the one with the data.")
        return archive.open(members[0])


def _unzstd(path: Path, mode: str) -> IO[bytes]:
    return pa.input_stream(str(path), compression="zstd")


OPENERS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _unzipped,
    ".zst": _unzstd,
}


@contextmanager
def _bytes(path: Path) -> Iterator[IO[bytes]]:
    with reading(path), OPENERS.get(path.suffix.lower(), open)(path, "rb") as raw:
        yield raw


def _encoding(path: Path) -> str:
    import chardet

    with _bytes(path) as raw:  # plain ASCII says nothing, and the first accent may be on the last line
        blocks = iter(partial(raw.read, BLOCK_CHARACTERS), b"")
        sample = next((block for block in blocks if not block.isascii() or b"\0" in block[:2]), b"")
    # The line ends keep a last byte from passing for half a UTF-8 character, unless it may be one.
    sample += b"\n\n" * (len(sample) < BLOCK_CHARACTERS and bool(sample))
    return chardet.detect(sample, max_bytes=len(sample) + 1, include_encodings=ENCODINGS)["encoding"] or "utf-8"


@contextmanager
def _text(path: Path, encoding: str) -> Iterator[IO[str]]:
    with _bytes(path) as raw:
        try:
            yield io.TextIOWrapper(raw, encoding, newline="")
        except UnicodeError as error:
            raise InputError(
                f"{path.name} isn't all {encoding} text. Save it as UTF-8, or name its encoding: bl.read(path, "
                "encoding='cp1251'), or --encoding on the command line."
            ) from error


def _whole_rows(text: IO[str], size: int) -> str:
    """About `size` characters, ending where a line ends outside quotes."""
    parts = [text.read(size), text.readline()]
    quotes = sum(part.count('"') for part in parts if '"' in part)
    while quotes % 2 and len(parts) < CELL_LINES and parts[-1]:
        parts.append(text.readline())
        quotes += parts[-1].count('"')
    return "".join(parts)


def _separator(lines: Sequence[str]) -> str:
    """Or "" for a file of one column, or one that only spaces divide."""
    from clevercsv import Detector

    lines = [line.rstrip("\r\n").replace("\0", "") for line in lines[:SEARCHED_ROWS] if line.strip()]
    fitting = bisect(list(accumulate(map(len, lines))), SNIFFED_CHARACTERS)
    sample = "\n".join(lines[: max(fitting, 3)])
    dialect = Detector().detect(sample, delimiters=list(",;\t|"))
    return (dialect.delimiter or "") if dialect else ""


def _single_spaced(lines: str) -> str:
    """Columns that are aligned with spaces, as cells with one space between them."""
    lines = re.sub(r"(?m)^[ \t]+|[ \t]+(?=\r?$)", "", lines)
    return re.sub(r'("[^"\n]*")|[ \t]+', lambda match: match[1] or " ", lines)


def _blank(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.equal(pc.utf8_trim_whitespace(cells), "")


def _without_blank_rows(table: pa.Table) -> pa.Table:
    return (
        table.filter(pc.invert(reduce(pc.and_, map(_blank, table.columns))))
        if pc.any(_blank(table[0])).as_py()
        else table
    )


def _grid(table: pa.Table) -> Grid:
    return [
        [cell.strip() for cell in row] for row in zip(*(column.to_pylist() for column in table.columns), strict=True)
    ]


def _is_note(line: str, separator: str) -> bool:
    """Of a line that doesn't fit the table: prose or a rule, and not a row that was cut short."""
    cells = next(csv.reader([" ".join(line.splitlines())], delimiter=separator), [""])
    first = cells[0].strip() if cells else ""
    return not re.fullmatch(r"[-+]?\d[\d.,]*", first) and (
        " " in first or ":" in first or not re.search(r"\w", first) or len(cells) == 1
    )


def _are_notes(misfits: Sequence[str], between: Sequence[str], separator: str) -> bool:
    """Whether the lines that don't fit are notes. So must be those `between` them, which fit only by chance."""
    has_data = any(line[:1].isdigit() and " " not in line for line in misfits)
    all_prose = all(" " in line.split(separator)[0] and not line[:1].isdigit() for line in between)
    return _is_note(misfits[0], separator) and all_prose and not has_data


class _Block(NamedTuple):
    table: pa.Table
    notes: list[str]  # the lines at its end that don't fit the table


@dataclass(frozen=True, kw_only=True)
class TextFile(Source):
    file: File
    separator: str
    encoding: str
    lines_above: int
    width: int  # cells in a row, counting empty ones after the last column

    def _misfit(self, line: str) -> InputError:
        return InputError(
            f"{self.name} has {self.width} columns separated by {self.separator!r}, but this line doesn't: "
            f"{line[:120]!r}. Correct the line, put quotes around cells that hold the separator, or pass separator= to "
            "bl.read."
        )

    def split(self, lines: str) -> _Block:
        from pyarrow import csv as arrow_csv

        misfits: list[InvalidRow] = []
        ignored: list[InvalidRow] = []

        def set_aside(row: "InvalidRow") -> str:
            is_blank = not row.text.strip(f" \t`\x1a{self.separator}") or row.text.startswith("#")
            (ignored if is_blank else misfits).append(row)
            return "skip"

        lines = _single_spaced(lines) if self.separator == " " else lines
        names, data = [str(at) for at in range(self.width)], lines.encode() or b"\n"
        with reading(self.file.path):
            table = arrow_csv.read_csv(
                pa.BufferReader(data),
                arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
                arrow_csv.ParseOptions(
                    delimiter=self.separator, newlines_in_values=True, invalid_row_handler=set_aside
                ),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False),
            )
        if misfits:  # from the first of them on, there may be only notes
            n_before = misfits[0].number - 1 - sum(row.number < misfits[0].number for row in ignored)
            after = [self.separator.join(row) for row in _grid(_without_blank_rows(table[n_before:][:EDGE_ROWS]))]
            lines_between = len(table) - n_before
            if lines_between > EDGE_ROWS or not _are_notes([row.text for row in misfits], after, self.separator):
                raise self._misfit(misfits[0].text)
            return _Block(self._named(table[:n_before]), [*(row.text for row in misfits), *after])
        if len(table) and (cell := table[-1][-1].as_py()).endswith(("\n", "\r")) and not lines.rstrip().endswith('"'):
            raise InputError(f"{self.name} has a quote that is never closed, before {cell[:40]!r}. Remove it.")
        return _Block(self._named(table), [])

    def _named(self, table: pa.Table) -> pa.Table:
        if any(pc.any(pc.invert(_blank(extra))).as_py() for extra in table.columns[len(self.header) :]):
            raise InputError(f"{self.name} has values in a last column that has no name. Give it one.")
        return table.select(range(len(self.header)))

    def _lines(self, size: int) -> Iterator[str]:
        with _text(self.file.path, self.encoding) as text:
            for _ in range(self.lines_above):
                text.readline()
            yield _whole_rows(text, size).lstrip("\ufeff")
            yield from iter(partial(_whole_rows, text, size), "")

    def chunks(self, size: int) -> Iterator[Source]:
        start, notes = 0, list[str]()
        for block in map(self.split, self._lines(size)):
            if notes and len(_without_blank_rows(block.table)):
                raise self._misfit(notes[0])
            yield self.holding(block.table.to_pandas().set_axis(self.header, axis=1), start)
            start, notes = start + len(block.table), notes + block.notes

    def _convert(
        self, positions: Mapping[str, int], shortcut: Shortcut, every_row: bool, lines: tuple[int, str]
    ) -> tuple[dict[str, Array | pa.Array], _Block]:
        table, notes = self.split(lines[1])
        table = (table if every_row else _without_blank_rows(table))[lines[0] :]
        columns = {name: table[at].combine_chunks() for name, at in positions.items()}
        return {name: x if (numbers := shortcut(name, x)) is None else numbers for name, x in columns.items()}, _Block(
            table, notes
        )

    def first_rows(self, positions: Mapping[str, int], shortcut: Shortcut, skip: int, size: int) -> pd.DataFrame:
        columns, block = self._convert(positions, shortcut, False, (skip, next(self._lines(size))))
        whole = {name: x if isinstance(x, np.ndarray) else pd.array(x, "str") for name, x in columns.items()}
        return pd.DataFrame(whole, index=pd.RangeIndex(skip, skip + len(block.table)), copy=False)

    def load(self, positions: Mapping[str, int], shortcut: Shortcut, skip: int = 0, every_row: bool = False) -> RawRows:
        parts: dict[str, list[Array | pa.Array]] = {name: [] for name in positions}
        n_rows, bottom, notes = 0, list[list[str]](), list[str]()
        blocks = ((skip * (at == 0), lines) for at, lines in enumerate(self._lines(BLOCK_CHARACTERS)))
        for some in tracked("Reading", batched(blocks, 4), self.file.path.stat().st_size // BLOCK_CHARACTERS // 4 + 1):
            for columns, block in in_threads(partial(self._convert, positions, shortcut, every_row), some):
                if notes and len(block.table):
                    raise self._misfit(notes[0])
                n_rows, notes, last = n_rows + len(block.table), notes + block.notes, block.table
                bottom = _grid(last[-EDGE_ROWS:]) or bottom
                for name, column in columns.items():
                    parts[name].append(column)
        worded = {name for name in positions if any(isinstance(x, pa.Array) for x in parts[name])}
        if any(isinstance(x, np.ndarray) for name in worded for x in parts[name]):
            parts.clear()  # some blocks looked numeric, and their spelling is gone
            return self.load(positions, lambda name, x: None if name in worded else shortcut(name, x), skip, every_row)
        whole = {
            name: pd.array(pa.chunked_array(parts.pop(name)), "str")
            if name in worded
            else np.concatenate(parts.pop(name))
            for name in positions
        }
        frame = pd.DataFrame(whole, index=pd.RangeIndex(skip, skip + n_rows), copy=False)
        return RawRows(frame, self.name, bottom, (notes_notice(len(notes), notes[0]),) if notes else ())


def notes_notice(count: int, first: str) -> Notice:
    rows = "1 line" if count == 1 else f"{count:,} lines"
    return Notice("notes", f"Left out {rows} of notes below the table, from {first[:60]!r}.")


def _rows(lines: list[str], separator: str, most: int) -> list[tuple[list[str], int]]:
    """The first rows' cells, each with the lines up to its end."""
    reader = csv.reader(map(_single_spaced, lines) if separator == " " else lines, delimiter=separator)
    return [(row, reader.line_num) for row in islice(reader, most)]


def open_text(file: File, wanted: Collection[str]) -> TextFile:
    encoding, most = file.encoding or _encoding(file.path), SEARCHED_ROWS + max(file.header or (0,))
    with _text(file.path, encoding) as text:
        lines = list(io.StringIO(_whole_rows(text, TOP_CHARACTERS).lstrip("\ufeff"), newline=""))
        separator = file.separator or _separator(lines[min(file.header or (1,)) - 1 :])
        if not separator:
            best = {mark: max((found(row, wanted) for row, _ in _rows(lines, mark, most)), default=0) for mark in ", "}
            separator = max(best, key=best.__getitem__)
        numbered = _rows(lines, separator, most)
    rows = [row for row, _ in numbered]
    names, end, notices = find_header(rows, wanted, file)
    body = [row for row in rows[end:] if any(map(str.strip, row))]
    if len(names) == 1 and separator == "," and not file.separator and any(len(row) > 1 for row in body):
        return open_text(replace(file, separator=";"), wanted)  # one column, so its commas are within the cells
    if body and all(len(row) == len(names) + 1 for row in body):
        # Either each row ends in a separator, or R has written row names without a heading.
        names = ["", *names] if any(row[-1].strip() for row in body) else [*names, ""]
    elif body and not "".join(names[(longest := max(map(len, body))) :]).strip():
        names = names[:longest]  # only the header ends in a separator
    if not file.encoding and not encoding.lower().startswith("utf-8"):
        message = (
            f"{file.path.name} is read as {encoding}. If letters look wrong, pass encoding= to bl.read, or --encoding."
        )
        notices += (Notice("encoding", message),)
    above = numbered[end - 1][1] if end else 0
    layout = {"separator": separator, "encoding": encoding, "lines_above": above, "width": len(names)}
    source = TextFile(header=tuple(names), file=file, notices=notices, **layout)  # type: ignore[arg-type]
    table = source.split("".join(lines[above:])).table
    while len(names) > 1 and not names[-1].strip() and pc.all(_blank(table[len(names) - 1])).as_py() is not False:
        names = names[:-1]
    top = _grid(_without_blank_rows(table.select(range(len(names))))[:EDGE_ROWS])
    return replace(source, header=tuple(names), top=top)
