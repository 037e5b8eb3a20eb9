"""Rows at a table's edges that aren't data: descriptions under the header, and notes at the foot."""

import re
from collections.abc import Sequence

from bayeslogit.data.dates import DATE
from bayeslogit.data.missing import PLACEHOLDER
from bayeslogit.reading.rows import Grid

MOST_DESCRIPTIONS = 3
_SURVEY_WORDS = ("Response", "Open-Ended Response")  # what SurveyMonkey puts under each question
_NUMERAL = re.compile(r"\W{0,3}\d[\d\s.,]*(?:[eE][+-]?\d+)?\W{0,3}")


def is_value(cell: str) -> bool:
    return bool(_NUMERAL.fullmatch(cell) or re.match(DATE, cell))


def _is_prose(cell: str) -> bool:
    return len(cell.split()) >= 4 or cell.startswith("{") or (len(cell) > 3 and cell.endswith(("?", ":")))


def holds_values(column: Sequence[str]) -> bool:
    filled = [cell for cell in column if cell and not re.match(PLACEHOLDER, cell)]
    return sum(map(is_value, filled)) > 0.9 * len(filled)


def _describes(row: Sequence[str], below: Grid) -> bool:
    """It has no number and no cell that occurs again, and has words where the rows below have numbers or levels."""
    if any(map(is_value, row)):
        return False
    pairs = [(cell, column) for cell, column in zip(row, zip(*below, strict=True), strict=True) if cell]
    if any(cell in column for cell, column in pairs):
        return False
    if any(cell in _SURVEY_WORDS for cell, _ in pairs):
        return True
    numeric = [cell for cell, column in pairs if holds_values(column) and not re.match(PLACEHOLDER, cell)]
    words = [cell for cell in numeric if re.search(r"[^\W\d]|%", cell)]
    over_levels = [cell for cell, column in pairs if 2 * len(set(column)) <= len(column)]
    return 2 * len(words) > len(numeric) or (len(over_levels) > 1 and any(map(_is_prose, over_levels)))


def descriptions(top: Grid) -> int:
    """How many rows under the header hold questions, units or an export's field names."""
    for count in range(min(MOST_DESCRIPTIONS, len(top) - 2), 0, -1):
        if all(_describes(row, top[count:]) for row in top[:count]):
            return count
    return 0


def notes(bottom: Grid) -> int:
    """How many of the last rows are notes: a little text, such as no row above has."""
    for at in range(len(bottom) - 1, 0, -1):
        filled = {column: cell for column, cell in enumerate(bottom[at]) if cell}
        sparse = len(filled) == 1 < len(bottom[at]) or (
            len(filled) == 2 < len(bottom[at]) and any(map(_is_prose, filled.values()))
        )
        is_level = any(row[column] == cell and all(row) for row in bottom[:at] for column, cell in filled.items())
        if not sparse or is_level or all(map(is_value, filled.values())):
            return len(bottom) - 1 - at
    return 0
