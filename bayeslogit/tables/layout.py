"""Where the table is in a sheet or a text file: its header, and any row of totals."""

import re
from collections.abc import Callable, Collection, Sequence
from statistics import multimode

from bayeslogit.errors import InputError
from bayeslogit.tables.numerals import DEFAULT_NA

TOP_ROWS = 60  # searched for the header
_NUMERAL = re.compile(r"\W{0,3}\d[\d\s.,]*(?:[eE][+-]?\d+)?\W{0,3}")
_TOTAL = re.compile(r"(?:grand )?totals?:?|sum:?|summe|gesamt|totale", re.IGNORECASE)


def header_row(rows: Sequence[Sequence[str]], source: str, given: int | None) -> int:
    """The header's position: below any title, it's the first row that is as full, or as wordy, as any."""
    if given is not None:
        if given > len(rows) or not any(cell.strip() for cell in rows[given - 1]):
            raise InputError(f"Row {given:,} of {source} is empty, so it can't be the header.")
        return given - 1
    top = {
        at: [cell.strip() for cell in row]
        for at, row in enumerate(rows[:TOP_ROWS])
        if any(cell.strip() for cell in row) and not re.match(r"# |##|#$|sep=|```", row[0])
    } or {at: list(row) for at, row in enumerate(rows[:1]) if any(cell.strip() for cell in row)}
    if not top:
        raise InputError(f"{source} is empty.")
    # A ragged row isn't fuller than the header, however long it is.
    width = max(multimode(len(row) for row in top.values() if len(row) > 1), default=1)
    top = {at: row[:width] for at, row in top.items()}
    # The first cell doesn't count, as a column of row names has no heading.
    filled = {at: sum(map(bool, row[1:])) for at, row in top.items()}
    words = {at: sum(map(_is_word, row[1:])) for at, row in top.items()}
    fullest, wordiest = max(filled.values()), max(words.values())
    first = next(at for at in top if filled[at] == fullest or (words[at] == wordiest and 2 * filled[at] > fullest))
    if rows[0][:1] and rows[0][0].startswith("# ") and 0 not in top and not all(map(_is_word, top[first][1:])):
        return 0  # no comment after all, but a column called "# of visits"
    # Details of an export can be as wide as a narrow table, but a blank row ends them.
    for at in range(first + 2, first + 10):
        after_gap = at in top and at - 1 not in top and at + 1 in top
        if after_gap and fullest and words[at] == fullest > words[at + 1] and _is_word(top[at][0]):
            return at
    return first


def _is_word(cell: str) -> bool:
    return cell not in DEFAULT_NA and not _NUMERAL.fullmatch(cell)


def total_word(last: Sequence[object], above: Callable[[int], Collection[object]]) -> str | None:
    """The word that marks the last row as a row of totals, unless the cells above it show that it's a level."""
    words = [(at, cell) for at, cell in enumerate(last) if isinstance(cell, str) and _is_word(cell.strip(" -"))]
    if len(words) == 1 and _TOTAL.fullmatch(words[0][1].strip()) and words[0][1] not in above(words[0][0]):
        return words[0][1].strip()
    return None
