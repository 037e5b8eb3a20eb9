"""Numbers as people write them: 1,234.5 or 1.234,5, with currency and percent signs. Whole columns at a time."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bayeslogit.blocks import Array
from bayeslogit.errors import InputError
from bayeslogit.reading import Source

ZERO_PADDED = r"^0\d"
_SPACES = r"\s\x{a0}\x{202f}\x{2009}"
_UNIT = rf"[{_SPACES}]*(?:\p{{Sc}}|%)[{_SPACES}]*"


def matches(texts: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)


def _pattern(decimal: str) -> str:
    point, group = (r"\.", ",") if decimal == "." else (",", r"\.")
    grouped = rf"[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"  # the second is lakhs
    return rf"^[+-]?(?:(?:\d+|{grouped})(?:{point}\d*)?|{point}\d+)(?:[eE][+-]?\d+)?$|^[+-]?(?i:inf|infinity)$"


def bare(texts: pa.Array) -> pa.Array:
    """Cells without padding, currency or percent signs, and with any minus sign in front."""
    if not pc.all(pc.string_is_ascii(texts)).as_py():
        texts = pc.replace_substring_regex(pc.utf8_normalize(texts, "NFKC"), "[−–]", "-")
    texts = pc.utf8_trim(texts, ' \t\r\n"\0\x1a')
    if matches(texts, r"[\p{Sc}%(]|-$").any():
        texts = pc.replace_substring_regex(texts, r"^\((.+)\)$|^([^-]+)-$", r"-\1\2")
        texts = pc.replace_substring_regex(texts, rf"^([+-]?){_UNIT}(.+)$|^(.*\d){_UNIT}$", r"\1\2\3")
    return texts


def evidence(texts: pa.Array) -> dict[str, int]:
    """For each decimal mark, how many bare cells are numbers with that mark only."""
    point, comma = matches(texts, _pattern(".")), matches(texts, _pattern(","))
    return {mark: int(only.sum()) for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}


def ambiguous(texts: pa.Array, mark: str) -> str | None:
    """A bare cell like 1,234, in which the mark could set off either decimals or thousands."""
    found = matches(texts, rf"^[+-]?[1-9]\d{{0,2}}[{mark}]\d{{3}}$")
    return texts[int(found.argmax())].as_py() if found.any() else None


def parse(texts: pa.Array, decimal: str) -> Array:
    """The value of each bare cell, or NaN."""
    texts = pc.if_else(pc.match_substring_regex(texts, _pattern(decimal)), texts, None)
    for group in (",", " ", "'", "’") if decimal == "." else (".", " ", "'", "’"):
        texts = pc.replace_substring(texts, group, "")
    return pc.cast(pc.replace_substring(texts, ",", "."), pa.float64()).to_numpy(zero_copy_only=False)


def parse_either(texts: pa.Array) -> Array:
    """The same with whichever decimal mark makes a number of the cell."""
    return np.fmax(parse(texts, "."), parse(texts, ","))


def listed_answers(texts: Sequence[str]) -> str | None:
    """A cell like 1,3 if the column looks like the ticked boxes of a question: small whole numbers, in order."""
    if not all(re.fullmatch(r"[1-9]\d?(?:, ?[1-9]\d?)*", text) for text in texts):
        return None
    lists = {text: [int(part) for part in text.split(",")] for text in texts if "," in text}
    alone = {int(text) for text in texts if "," not in text}
    if longer := [text for text, parts in lists.items() if len(parts) > 2]:
        return longer[0]
    rising = all(first < second for first, second in lists.values())
    halves = all(second == 5 for _, second in lists.values())
    shared = any(part in alone for parts in lists.values() for part in parts)
    return next(iter(lists)) if rising and shared and not halves else None


def parse_plain(texts: pa.Array, decimal: str | None, missing: Sequence[str]) -> Array | None:
    """The quick way, for a column with nothing but digits and missing values. None for any other."""
    texts = texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
    gaps = pc.is_in(texts, pa.array(["", *missing], texts.type))
    if pc.any(gaps).as_py():
        texts = pc.if_else(gaps, None, texts)
    *layout, characters = texts.buffers()  # one run of bytes, which is far quicker to search than each cell
    if decimal != "." and b"." in (spelt := characters.to_pybytes()):
        return None
    top = texts[:200].drop_null()
    if matches(top, ZERO_PADDED).any():
        return None
    if decimal == ",":
        if listed_answers(top.to_pylist()):
            return None
        with_points = [*layout, pa.py_buffer(spelt.replace(b",", b"."))]
        texts = pa.Array.from_buffers(texts.type, len(texts), with_points, offset=texts.offset)
    try:
        pc.cast(texts[:20], pa.float64())  # a cast that fails is slow, so fail early
        numbers = pc.cast(texts, pa.float64())
    except pa.ArrowInvalid:
        return None
    # Arrow reads "nan", which may be a level, and rounds codes of over 15 digits.
    if pc.any(pc.is_nan(numbers)).as_py() or _has_codes(texts, numbers):
        return None
    return numbers.to_numpy(zero_copy_only=False)


def _has_codes(texts: pa.Array, numbers: pa.Array) -> bool:
    """Whether digits would be lost: leading zeros, or those after the fifteenth."""
    if matches(texts[:20].drop_null(), r"[.]").any():
        return False
    padded = pc.and_(pc.starts_with(texts, "0"), pc.greater_equal(numbers, 1))
    return bool(pc.any(padded).as_py()) or (
        (pc.max(numbers).as_py() or 0) >= 2**53 and bool(pc.any(pc.utf8_is_digit(texts)).as_py())
    )


@dataclass(frozen=True)
class Marks:
    """What is known of a source's decimal mark, apart from the column in hand."""

    given: str | None = None
    separator: str | None = None
    shown: str | None = None  # by the columns of numbers at the top of the file, if they agree

    @staticmethod
    def of(source: Source) -> "Marks":
        if source.file is None:
            return Marks()
        cells = bare(pa.array([cell for column in zip(*source.top, strict=True) for cell in column], pa.string()))
        point, comma = (matches(cells, _pattern(mark)).reshape(-1, len(source.top) or 1) for mark in ".,")
        shown = {"."} if (point & ~comma).any() else set()
        for at in np.flatnonzero((comma & ~point).any(axis=1) & (2 * comma.sum(axis=1) > len(source.top))):
            numbers = {source.top[row][at] for row in np.flatnonzero(comma[at])}
            if sum("," in text for text in numbers) > 1 and not listed_answers(sorted(numbers)):
                shown.add(",")
        return Marks(source.file.decimal, source.separator, shown.pop() if len(shown) == 1 else None)

    @property
    def for_plain_digits(self) -> str | None:
        """The mark to use without a closer look. None in a semicolon file, where 1.234 may be thousands."""
        return self.given or self.shown or (None if self.separator == ";" else ".")

    def settle(self, name: str, texts: pa.Array, trained: str | None = None) -> str | None:
        """The decimal mark for these bare cells, if they need one. Other columns never turn a mark into thousands."""
        if self.given:
            return self.given
        if votes := evidence(texts):
            return max(votes, key=votes.__getitem__)
        if example := ambiguous(texts, ","):
            known = "," if self.shown == "," else "." if self.separator == "," else trained
        elif example := ambiguous(texts, "."):
            known = (
                "." if self.for_plain_digits == "." or trained == "." else trained if trained == self.shown else None
            )
        else:
            return None
        if known is None:
            raise InputError(
                f"'{name}' has numbers like '{example}', and nothing in it shows whether that mark sets off decimals "
                "or thousands. For a file, name the decimal mark: bl.read(path, decimal=',') or decimal='.', or "
                "--decimal on the command line. In a frame, convert the column to numbers."
            )
        return known
