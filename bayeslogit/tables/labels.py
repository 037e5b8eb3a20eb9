"""Which spellings are one level, the order of levels, and finding a label among them."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from bayeslogit.errors import Notice, listing, unknown

type Label = Any  # str, bool, int or float

PAIRS = {"no": "yes", "false": "true", "control": "case", "negative": "positive"}
_KNOWN_WORDS = {*PAIRS, *PAIRS.values()}
_INVISIBLE = dict.fromkeys((0x0000, 0x001A, 0x200B, 0xFEFF))
_GENOTYPE = re.compile(r"(?:(\w)\1)+")  # AaBb and AABB differ


def tidy(text: str) -> str:
    """Text without padding, and with accents stored one way."""
    text = " ".join(unicodedata.normalize("NFC", text).translate(_INVISIBLE).split())
    # A CSV reader leaves the quotes on a cell that follows a space.
    return text[1:-1].strip() if len(text) > 1 and text[0] == text[-1] == '"' and text.count('"') == 2 else text


def plain(value: object) -> Label:
    """A label as a type that JSON has. Whole numbers are integers."""
    if isinstance(value, np.generic) and not isinstance(value, np.datetime64):
        value = float(str(value)) if isinstance(value, np.floating) else value.item()
    if isinstance(value, float) and math.isfinite(value):
        return int(value) if value.is_integer() and abs(value) < 2**53 else value
    return value if isinstance(value, int) else str(value)


def identity(label: Label) -> str:
    """What the spellings of one level share. Case matters in short labels: AA, Aa and aa are three genotypes."""
    text = tidy(str(label))
    folded = text.casefold()
    long = sum(map(str.isalpha, text)) > 3 and not _GENOTYPE.fullmatch(folded)
    return folded if long or folded in _KNOWN_WORDS else text


def in_order(labels: Iterable[Label]) -> list[Label]:
    """Numbers by size, then text alphabetically."""
    return sorted(labels, key=lambda x: (1, x.casefold(), x) if isinstance(x, str) else (0, x, ""))


def merge(name: str, trials: Mapping[Label, float], order: Sequence[Label] | None) -> tuple[list[Label], list[Notice]]:
    """The levels among a column's labels, each in its commonest spelling, in `order` if the column has its own."""
    spellings = defaultdict(list)
    for label in in_order(trials) if order is None else (label for label in order if label in trials):
        spellings[identity(label)].append(label)
    levels, merged = [], []
    for group in spellings.values():
        commonest = max(group, key=trials.__getitem__)
        levels.append(tidy(commonest) if isinstance(commonest, str) else commonest)
        if len(group) > 1:
            merged += [(label, levels[-1]) for label in group if label != levels[-1]]
    notices = [merged_notice(name, merged)] if merged else []
    by_letters = defaultdict(list)
    for level in levels:
        by_letters[str(level).casefold()].append(level)
    if alike := [level for group in by_letters.values() if len(group) > 1 for level in group]:
        message = f"In '{name}', {listing(alike)} differ only in case and are kept apart. If they're one, respell them."
        notices.append(Notice("similar_levels", message))
    return in_order(levels) if order is None else levels, notices


def merged_notice(name: str, merged: Sequence[tuple[Label, Label]]) -> Notice:
    shown = ", ".join(f"'{label}' as '{level}'" for label, level in merged[:8])
    more = f" and {len(merged) - 8:,} more" if len(merged) > 8 else ""
    return Notice("merged_levels", f"In '{name}', spellings that differ in case or padding are merged: {shown}{more}.")


def _as_number(label: Label) -> float:
    try:
        return float(label)
    except (ValueError, OverflowError):
        return math.nan


def positions(labels: Sequence[Label], levels: Sequence[Label], numbers: Sequence[float] | None = None) -> list[int]:
    """Where each label is among the levels, or -1: by its spelling, or else by its value, so that 1.0 finds '1'."""
    by_spelling = {identity(level): at for at, level in enumerate(levels)}
    by_value: dict[float, int] = {}
    for at, level in enumerate(levels):
        if abs(value := _as_number(level)) < 2**53 or isinstance(
            level, float
        ):  # longer codes aren't told apart as floats
            by_value[value] = -1 if value in by_value else at
    values = map(_as_number, labels) if numbers is None else numbers
    return [by_spelling.get(identity(x), by_value.get(value, -1)) for x, value in zip(labels, values, strict=True)]


def find(label: object, levels: Sequence[Label], kind: str) -> int:
    """The position of a level that the user names, perhaps as text on the command line."""
    (at,) = positions([plain(label)], levels)
    if at >= 0:
        return at
    alike = [at for at, level in enumerate(levels) if str(level).casefold() == str(label).casefold()]
    if len(alike) != 1:
        raise unknown(kind, label, levels)
    return alike[0]


def led_by(first: int, levels: Sequence[Label]) -> tuple[Label, ...]:
    return (levels[first], *levels[:first], *levels[first + 1 :])
