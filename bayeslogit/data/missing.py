"""What means that a value is missing: the tokens that the user lists, and those that look as if they were forgotten."""

import re
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bayeslogit.blocks import Array
from bayeslogit.data import numerals
from bayeslogit.errors import InputError, Notice, listing, unknown
from bayeslogit.labels import Annotated, Label, ambiguous, as_number, day_number, day_text, plain, tidy

type Tokens = Iterable[Label] | Label
type GivenTokens = Mapping[str, Tokens] | Tokens | None

ALL = "."  # as a key of na_values
DEFAULT_NA = ("", "NA", "N/A", "NaN", "NULL")
SPREADSHEET_ERROR = r"#[^\s#]{2,12}[!?]|#N/[AD]|#NV|Err:\d{3}|#{3,}"
PLACEHOLDER = rf"^\s*(?:[?.*_–—-]+|\.[a-z]|{SPREADSHEET_ERROR}|(?i:n\.?/?a\.?|nan|null|<na>|\\N))\s*$"
_RUNS = [float(digit * length) for digit in "789" for length in range(1, 10)]
_NINES = [10.0**length - less for length in range(2, 10) for less in (2, 3, 0.1, 0.01)]
# 9, 88, 998, -999.9 and -1
CODES = np.round([*(sign * code for code in _RUNS + _NINES for sign in (1, -1)), -1, -2, -3], 2)
# The first and last days of databases, spreadsheets and statistics packages.
_ENDS = "0001-01-01 1582-10-14 1753-01-01 1800-01-01 1899-12-30 1899-12-31 1900-01-01 1960-01-01 1970-01-01 2099-12-31"
DATE_CODES = np.array(
    [day_number(day) for day in (*_ENDS.split(), "2999-12-31", "9999-01-01", "9999-09-09", "9999-12-31")]
)


@dataclass(frozen=True)
class Missing:
    """For one column. A blank is always missing."""

    name: str
    option: "NaValues"
    from_file: bool

    @property
    def everywhere(self) -> tuple[str, ...] | None:
        return self.option.everywhere

    @property
    def own(self) -> tuple[str, ...] | None:
        return self.option.by_column.get(self.name)

    @property
    def given(self) -> tuple[str, ...]:
        return (*(self.everywhere or ()), *(self.own or ()))

    @property
    def tokens(self) -> tuple[str, ...]:
        return (*(DEFAULT_NA if self.everywhere is None else ()), *self.given)

    @property
    def codes(self) -> Array:
        codes = numerals.parse(pa.array(self.given, pa.string()), ".")
        return codes[~np.isnan(codes)]

    def among_labels(self, labels: Sequence[Label]) -> NDArray[np.bool_]:
        """A frame can mark its own gaps, so there the text NA is a level unless `na_values` lists it."""
        tokens = {"", *(self.tokens if self.from_file else self.given)}
        annotated = [x for x in labels if isinstance(x, Annotated)]
        by_code = {str(x.code): x for x in annotated}
        for label in (x for x in annotated if x in tokens and by_code.get(x, x) is not x):
            raise ambiguous(label, label, by_code[label])
        spellings = (
            (x.in_full, x.code, x.removesuffix(f" ({x.code})")) if isinstance(x, Annotated) else (x,) for x in labels
        )
        listed = np.array([any(tidy(str(one)) in tokens for one in some) for some in spellings], bool)
        if self.from_file and self.everywhere is None:
            listed |= np.array([bool(re.fullmatch(SPREADSHEET_ERROR, str(label).strip())) for label in labels], bool)
        return listed

    def among_numerals(self, texts: pa.Array) -> NDArray[np.bool_]:
        """Among numbers, n/a and nan can't be levels, so case doesn't matter."""
        tokens = pa.array(["", *(token.lower() for token in self.tokens)], texts.type)
        return pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(texts)), tokens).to_numpy(zero_copy_only=False)

    def blank_out(self, x: Array) -> Array:
        """NaN in place of a code like -999."""
        return np.where(found, np.nan, x) if self.given and (found := np.isin(x, self.codes)).any() else x

    def remedy(self, tokens: Iterable[Label] = ()) -> str:
        """The option as it was given, with these missing in this column and in no other."""
        added = [plain(token) for token in tokens]
        given = ({} if self.everywhere is None else {ALL: self.everywhere}) | self.option.by_column
        whole = {name: list(listed) for name, listed in given.items()} | {self.name: [*(self.own or ()), *added]}
        flags = " ".join(f"--na-in {shlex.quote(f'{self.name}={token}')}" for token in added or [""])
        return f"na_values={whole!r} ({flags})"


def _tokens(listed: Tokens) -> tuple[str, ...]:
    tokens = listed if isinstance(listed, Iterable) and not isinstance(listed, str) else [listed]
    return tuple(tidy(str(plain(token))) for token in tokens)


@dataclass(frozen=True)
class NaValues:
    """The `na_values` option."""

    everywhere: tuple[str, ...] | None = None  # these replace the default tokens
    by_column: dict[str, tuple[str, ...]] = field(default_factory=dict)  # these add to them

    @staticmethod
    def of(given: GivenTokens, columns: Collection[str]) -> "NaValues":
        if not isinstance(given, Mapping):
            return NaValues(None if given is None else _tokens(given))
        by_case, by_column = {name.casefold(): name for name in columns}, {}
        for name, listed in ((name, listed) for name, listed in given.items() if name != ALL):
            if (found := name if name in columns else by_case.get(tidy(str(name)).casefold())) is None:
                raise unknown("column, for na_values=, called", name, columns)
            by_column[found] = _tokens(listed)
        return NaValues(_tokens(given[ALL]) if ALL in given else None, by_column)

    def adding(self, more: Mapping[str, Sequence[Label]]) -> "NaValues":
        added = {name: (*self.by_column.get(name, ()), *_tokens(listed)) for name, listed in more.items() if listed}
        return NaValues(self.everywhere, self.by_column | added)

    def column(self, name: str, from_file: bool) -> Missing:
        return Missing(name, self, from_file)


def placeholder_notices(missing: Missing, levels: Sequence[Label], *, is_outcome: bool) -> list[Notice]:
    """For levels that look like gaps. A spreadsheet's error is never a level, and a wrong class changes the model."""
    name, words = missing.name, [level for level in levels if isinstance(level, str)]
    found = [word for word in words if re.match(PLACEHOLDER, word) and not (word.strip("-–") == "" and "+" in words)]
    numbers = [word for word in words if not np.isnan(as_number(word))]
    if len(numbers) < len(words) - 1 and all(as_number(word) in CODES and len(word) > 1 for word in numbers):
        found += numbers  # such as -99 among words
    if "" in missing.given:  # the way to say that NA is a level
        found = [word for word in found if word.upper() not in map(str.upper, DEFAULT_NA) and "#" not in word]
    if not found or missing.own == ():
        return []
    cause = f"'{name}' has {listing(found, 5)}. If that means missing, pass {missing.remedy(found)}."
    if missing.own is None and (is_outcome or any(re.fullmatch(SPREADSHEET_ERROR, word) for word in found)):
        raise InputError(f"{cause} If it's a level, say so with {missing.remedy()}.")
    return [Notice("placeholder", f"{cause} As it stands, it's a level.")]


class Extent(NamedTuple):
    """A column's range without the codes such as 999 at its ends, and how often each of those occurs."""

    low: float
    high: float
    codes: dict[float, int]

    @staticmethod
    def of(x: Array, low: float, high: float, dates: bool) -> "Extent":
        usual = DATE_CODES if dates else CODES
        if low not in usual and high not in usual:
            return Extent(low, high, {})
        coded = np.isin(x, usual)
        codes, counts = np.unique(x[coded], return_counts=True)
        rest = x[~coded]
        return Extent(
            float(rest.min(initial=np.inf)),
            float(rest.max(initial=-np.inf)),
            dict(zip(codes.tolist(), counts.tolist(), strict=True)),
        )


def _stands_apart(code: float, low: float, high: float) -> bool:
    """Whether a code that isn't very far from the rest is still no part of them."""
    if code < 0 <= low:
        return code < -3 or low > 1 or high >= 5  # -1 may belong with 0 and 1
    return low == 1 and high + 3 <= code <= 9  # 8 or 9 after a rating scale


def code_notices(missing: Missing, blocks: Sequence[Extent], dates: bool) -> list[Notice]:
    """For 999s and their kin, far from the rest. A pile of them would ruin the fit, so that is refused."""
    low, high = others = min(block.low for block in blocks), max(block.high for block in blocks)
    if missing.own == () or not low < high:
        return []
    far = []
    for code in sorted({code for block in blocks for code in block.codes}, key=lambda x: abs(x - sum(others) / 2)):
        if max(code - high, low - code) > high - low or (not dates and _stands_apart(code, low, others[1])):
            far.append(code)
        else:
            low, high = min(low, code), max(high, code)
    if not far:
        return []
    count = sum(block.codes.get(code, 0) for block in blocks for code in far)
    shown = [day_text(code) if dates else plain(code) for code in far]
    rest = f"{day_text(low)} to {day_text(high)}" if dates else f"{low:.10g} to {high:.10g}"
    cause = (
        f"'{missing.name}' is {' or '.join(map(str, shown))} in {count:,} row{'s' * (count > 1)}, and "
        f"otherwise {rest}. If that means missing, pass {missing.remedy(shown)}."
    )
    ruinous = any((dates or abs(code) >= 97) and max(code - high, low - code) > high - low for code in far)
    if missing.own is None and count > 1 and ruinous:
        raise InputError(f"{cause} If those are true values, say so with {missing.remedy()}.")
    return [Notice("missing_code", f"{cause} As it stands, it's a true value.")]
