"""Numbers as people write them: 1,234.5 or 1.234,5, with currency and percent signs. Whole columns at a time."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bayeslogit.blocks import Array

DEFAULT_NA = ("", "NA", "N/A", "NaN", "NULL")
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


def parse_plain(texts: pa.Array, decimal: str | None, missing: Sequence[str]) -> Array | None:
    """The quick way, for a column with nothing but digits and missing values. None for any other."""
    gaps = pc.is_in(texts, pa.array(["", *missing], texts.type))
    if pc.any(gaps).as_py():
        texts = pc.if_else(gaps, None, texts)
    if decimal != "." and pc.any(pc.match_substring(texts, ".")).as_py():
        return None
    if decimal == ",":
        texts = pc.replace_substring(texts, ",", ".")
    try:
        pc.cast(texts[:20], pa.float64())  # a cast that fails is slow, so fail early
        numbers = pc.cast(texts, pa.float64())
    except pa.ArrowInvalid:
        return None
    # Arrow reads "nan", which may be a level, and rounds codes of over 15 digits.
    if pc.any(pc.is_nan(numbers)).as_py() or _has_long_codes(texts, numbers):
        return None
    return numbers.to_numpy(zero_copy_only=False)


def _has_long_codes(texts: pa.Array, numbers: pa.Array) -> bool:
    return (pc.max(numbers).as_py() or 0) >= 2**53 and bool(pc.any(pc.utf8_is_digit(texts)).as_py())
