"""Where the column names are in a sheet or a text file: on the first row that has the names being looked for."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import accumulate, zip_longest
from typing import NamedTuple

from bayeslogit.errors import InputError, Notice
from bayeslogit.labels import tidy
from bayeslogit.reading.options import File

SEARCHED_ROWS = 100


class Header(NamedTuple):
    names: list[str]
    end: int  # the rows above the data
    notices: tuple[Notice, ...] = ()


def found(cells: Sequence[str], wanted: Collection[str]) -> int:
    """How many of the wanted names are among the cells."""
    return len({tidy(name).casefold() for name in wanted} & {tidy(cell).casefold() for cell in cells})


def _filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _stacked(rows: Sequence[Sequence[str]]) -> list[str]:
    """From several rows. A column goes by its lowest name, after the headings above it if others share that."""
    cells = [[cell.strip() for cell in column] for column in zip_longest(*rows, fillvalue="")]
    lowest = [next(filter(None, reversed(column)), "") for column in cells]
    # A heading stands over the empty cells to its right.
    spread = zip(*(accumulate(row, lambda left, cell: cell or left) for row in zip(*cells, strict=True)), strict=True)
    shared = {name for name, count in Counter(lowest).items() if name and count > 1}
    return [
        " ".join(dict.fromkeys(filter(None, column))) if name in shared else name
        for name, column in zip(lowest, spread, strict=True)
    ]


def _numbered(width: int) -> list[str]:
    return [f"V{at + 1}" for at in range(width)]


def find_header(rows: Sequence[Sequence[str]], wanted: Collection[str], file: File) -> Header:
    used = [at for at, row in enumerate(rows[:SEARCHED_ROWS]) if _filled(row)]
    if file.header:
        if file.header[-1] > len(rows) or not _filled(rows[file.header[-1] - 1]):
            raise InputError(f"Row {file.header[-1]:,} of {file.path.name} is empty, so it can't be the header.")
        given = [rows[number - 1] for number in file.header]
        return Header(list(given[0]) if len(given) == 1 else _stacked(given), file.header[-1])
    if not used:
        raise InputError(f"{file.path.name} is empty.")
    # A title, or a note above the table, fills few of a row's cells.
    usual = sorted(_filled(rows[at]) for at in used)[len(used) // 2]
    full = [at for at in used if 2 * _filled(rows[at]) > usual] or used
    if found(rows[full[0]], wanted) == len(set(wanted)):  # the usual case
        best = full[0]
    else:
        best = max(used, key=lambda at: (found(rows[at], wanted), at in full))
    header, count = Header(list(rows[best]), best + 1), found(rows[best], wanted)
    numbered = _numbered(len(rows[full[0]]))
    if file.header == () or (not count and wanted and found(numbered, wanted) == len(set(wanted))):
        message = f"{file.path.name} is read without a header: its columns are V1 to {numbered[-1]}."
        return Header(numbered, full[0], () if file.header == () else (Notice("no_header", message),))
    for upper in (best - 1, best):
        if upper >= 0 and upper + 1 < len(rows) and found(names := _stacked(rows[upper : upper + 2]), wanted) > count:
            message = f"The header is read from two rows, {upper + 1} and {upper + 2}."
            return Header(names, upper + 2, (Notice("header", message),))
    return header


def looks_like_data(names: Sequence[str]) -> bool:
    return any(re.fullmatch(r"[-+]?\d[\d.,]*", name.strip()) for name in names)
