"""Which spellings are one level, the order of levels, and finding a label among them."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from bayeslogit.errors import InputError, Notice, listing, unknown

type Label = Any  # str, bool, int or float
type Levels = tuple[Label, ...]  # the reference first

PAIRS = {"no": "yes", "false": "true", "control": "case", "negative": "positive", "unchecked": "checked"}
_KNOWN_WORDS = {*PAIRS, *PAIRS.values()}
_SYNONYMS = ({"yes", "y", "true", "t", "1"}, {"no", "n", "false", "f", "0"})
_INVISIBLE = dict.fromkeys((0x0000, 0x001A, 0x200B, 0xFEFF))
_GENOTYPE = re.compile(r"(?:(\w)\1)+")  # AaBb and AABB differ


class Annotated(str):
    """A value label from Stata, SPSS or SAS. It also answers to the code that it annotates."""

    code: Label

    @staticmethod
    def of(text: str, code: Label) -> "Annotated":
        label = Annotated(text)
        label.code = code
        return label

    @property
    def in_full(self) -> str:
        """A spelling that no other label or code can have."""
        return f"{self.removesuffix(f' ({self.code})')} ({self.code})"


class Place(int):
    """A level named by its position from 1, as R's relevel() takes a number."""


def ambiguous(token: Label, labelled: Annotated, coded: Annotated) -> InputError:
    return InputError(
        f"'{token}' is both the label of code {labelled.code} and the code of the label '{coded}'. Write each label "
        f"with its code in brackets: '{labelled.in_full}' or '{coded.in_full}'."
    )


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
    return value if isinstance(value, int | Annotated) else str(value)


def identity(label: Label) -> str:
    """What the spellings of one level share. Case matters in short labels: AA, Aa and aa are three genotypes."""
    text = tidy(str(label))
    folded = text.casefold()
    long = sum(map(str.isalpha, text)) > 3 and not _GENOTYPE.fullmatch(folded)
    return folded if long or folded in _KNOWN_WORDS else text


def loose_identity(label: Label) -> str:
    """The same, also without a stray full stop at the end, or full-width letters."""
    text = tidy(unicodedata.normalize("NFKC", str(label)))
    return identity(text[:-1] if re.search(r"[^\W\d][.。]$", text) else text)


def are_truths(levels: Iterable[Label]) -> bool:
    return all(isinstance(level, bool) for level in levels)


def day_number(text: str) -> float:
    """A date that the user types, as days since 1970."""
    try:
        if not re.match(r"\d{4}-\d\d", text):
            raise ValueError
        return float((np.datetime64(text) - np.datetime64("1970")) / np.timedelta64(1, "D"))
    except ValueError:
        raise InputError(f"'{text}' isn't a date. Write it with the year first, as in 2020-03-31.") from None


def day_text(days: float) -> str:
    return str(np.datetime64("1970-01-01") + np.timedelta64(math.floor(days), "D"))


def in_order(labels: Iterable[Label]) -> list[Label]:
    """Numbers by size, then text alphabetically."""
    return sorted(labels, key=lambda x: (1, x.casefold(), x) if isinstance(x, str) else (0, x, ""))


def merge(name: str, trials: Mapping[Label, float], order: Sequence[Label] | None) -> tuple[list[Label], list[Notice]]:
    """The levels among a column's labels, each in its commonest spelling, in `order` if the column has its own."""
    spellings: dict[str | tuple[Label], list[Label]] = defaultdict(list)
    for label in in_order(trials) if order is None else (label for label in order if label in trials):
        spellings[(label.code,) if isinstance(label, Annotated) else loose_identity(label)].append(label)
    levels, merged = [], []
    for group in spellings.values():
        commonest = max(group, key=trials.__getitem__)
        levels.append(tidy(commonest) if type(commonest) is str else commonest)
        if len(group) > 1:
            merged += [(label, levels[-1]) for label in group if label != levels[-1]]
    notices = [merged_notice(name, merged)] if merged else []
    by_letters = defaultdict(list)
    is_yes_or_no = all(any(str(level).casefold() in words for words in _SYNONYMS) for level in levels)
    for level in levels:
        by_letters[str(level).casefold()].append(level)
    if alike := [level for group in by_letters.values() if len(group) > 1 for level in group]:
        message = f"In '{name}', {listing(alike)} differ only in case and are kept apart. If they're one, respell them."
        notices.append(Notice("similar_levels", message))
    for words in _SYNONYMS:
        if len(alike := [level for level in levels if str(level).casefold() in words]) > 1 and is_yes_or_no:
            message = f"In '{name}', {listing(alike)} are kept apart. If they mean the same, respell them."
            notices.append(Notice("similar_levels", message))
    return in_order(levels) if order is None else levels, notices


def merged_notice(name: str, merged: Sequence[tuple[Label, Label]]) -> Notice:
    shown = ", ".join(f"'{label}' as '{level}'" for label, level in merged[:8])
    more = f" and {len(merged) - 8:,} more" if len(merged) > 8 else ""
    return Notice(
        "merged_levels",
        f"In '{name}', spellings that differ in case, padding, width or a full stop are merged: {shown}{more}.",
    )


def as_number(label: Label) -> float:
    """A label's value, or its code's; NaN if it has none."""
    try:
        return float(label.code if isinstance(label, Annotated) else label)
    except (ValueError, OverflowError):
        return math.nan


def _unique[K](keys: Iterable[K]) -> dict[K, int]:
    """Each key's position, or -1 where two share it."""
    found: dict[K, int] = {}
    for at, key in enumerate(keys):
        found[key] = -1 if key in found else at
    return found


def positions(labels: Sequence[Label], levels: Sequence[Label], numbers: Sequence[float] | None = None) -> list[int]:
    """Where each label is among the levels, or -1: by its spelling, or else by its value, so that 1.0 finds '1'."""
    by_spelling, loosely = _unique(map(identity, levels)), _unique(map(loose_identity, levels))
    # Codes of over 15 digits aren't told apart as floats.
    by_value = _unique(
        x if abs(x := as_number(level)) < 2**53 or isinstance(level, float) else None for level in levels
    )
    by_code = _unique(identity(getattr(level, "code", level)) for level in levels)
    in_full = {level.in_full: at for at, level in enumerate(levels) if isinstance(level, Annotated)}

    def position(label: Label, value: float) -> int:
        if in_full and not isinstance(label, Annotated):
            spelt, coded = by_spelling.get(identity(label), -1), by_code.get(identity(label), -1)
            if spelt != coded and {spelt, coded} <= set(in_full.values()):
                raise ambiguous(label, levels[spelt], levels[coded])
            if label in in_full:
                return in_full[label]
        tried = [by_spelling.get(identity(label)), loosely.get(loose_identity(label))]
        if isinstance(label, Annotated):  # a label that two codes share has the code in brackets
            tried.append(by_spelling.get(identity(label.removesuffix(f" ({label.code})"))))
        if isinstance(label, Annotated) and any(isinstance(level, Annotated) for level in levels):
            value = math.nan  # in another file the same code may mean something else
        tried += [by_value.get(value), None if isinstance(label, Annotated) else by_code.get(identity(label))]
        return next((at for at in tried if at is not None), -1)

    return list(map(position, labels, map(as_number, labels) if numbers is None else numbers))


def find(label: object, levels: Sequence[Label], kind: str) -> int:
    """The position of a level that the user names, perhaps as text on the command line."""
    (at,) = positions([plain(label)], levels)
    if isinstance(label, Place) and 1 <= label <= len(levels):
        if at not in (-1, label - 1):
            raise InputError(
                f"{label} could be the level '{levels[at]}' or, as in R, the one in that place, '{levels[label - 1]}'. "
                "Put the level in quotes."
            )
        return label - 1
    if at >= 0:
        return at
    alike = [at for at, level in enumerate(levels) if str(level).casefold() == str(label).casefold()]
    if len(alike) != 1:
        raise unknown(kind, label, levels)
    return alike[0]


def arranged(levels: Sequence[Label], order: Levels | None, reference: Label | None, name: str) -> Levels:
    """In the given order, if there is one, and led by the reference. The order may list levels that didn't occur."""
    if order is not None:
        places = [at for at in dict.fromkeys(positions(order, levels)) if at >= 0]
        if unlisted := [level for at, level in enumerate(levels) if at not in places]:
            raise InputError(f"'{name}' also has {listing(unlisted)}. Add that to its levels, or to na_values.")
        levels = [levels[at] for at in places]
    return led_by(0 if reference is None else find(reference, levels, f"level of '{name}' called"), levels)


def led_by(first: int, levels: Sequence[Label]) -> tuple[Label, ...]:
    return (*levels[first : first + 1], *levels[:first], *levels[first + 1 :])


def shown_classes(count: int) -> range:
    """The positions of the classes that get figures of their own. Of two, the event's say it all."""
    return range(1 if count == 2 else 0, count)
