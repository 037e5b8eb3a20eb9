"""Dates as people write them, as days since 1970. pandas parses them; whether the day comes first is settled here."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bayeslogit.blocks import Array
from bayeslogit.data.cells import Coded, Column, coded_numbers, texts_of
from bayeslogit.data.missing import Missing
from bayeslogit.data.numerals import matches
from bayeslogit.errors import InputError

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY, _YEAR = r"\d\d?(?:st|nd|rd|th|\.)?", r"(?:\d{4}|\d\d)"
_YEAR_FIRST = r"\d{4}[-/.]\d\d?[-/.]\d\d?"
_DIGITS = rf"\d\d?[-/.]\d\d?[-/.]{_YEAR}"
_COMPACT = r"^(?:19|20)\d{6}$"
_WORDED = (
    rf"(?:[a-z]+,? )?(?:{_DAY}[-/ ]?{_MONTH}[-/, ]*{_YEAR}|{_MONTH}[-/ ]{_DAY}[-/, ]+{_YEAR})"
    rf"|\d{{4}}[-/ ]{_MONTH}[-/ ]{_DAY}"
)
DATE = rf"(?i)^(?P<day>{_YEAR_FIRST}|{_DIGITS}|{_WORDED})(?:[ T:,]+(?P<time>\d\d?:\d\d.*))?$"


def are_dates(texts: pa.Array) -> NDArray[np.bool_]:
    return matches(pc.utf8_trim_whitespace(texts), DATE)


def from_digits(x: Array, missing: Missing) -> Column:
    """Numbers that are all days like 20200331, as those days; any others as they are."""
    top = missing.blank_out(x[:200])
    if missing.own == () or not 19e6 < np.nanmin(top, initial=21e6) <= np.nanmax(top, initial=0) < 21e6:
        return x
    coded = coded_numbers(missing.blank_out(x))
    days = parse(texts_of(coded), None)
    # About one such number in 27 is a day by chance.
    if len(days) < 3 or np.isnan(days).any():
        return x
    return Coded(coded.codes, pa.array(days.astype("datetime64[D]").astype(str)))


def _fields(texts: pa.Array) -> Array:
    """The first two numbers of dates like 31/01/2020; zeros for any other."""
    found = pc.extract_regex(texts, r"^(?P<first>\d\d?)[-/.](?P<second>\d\d?)[-/.]").flatten()
    return np.array([part.cast(pa.float64()).fill_null(0).to_numpy() for part in found])


def order(name: str, texts: pa.Array, given: str | None, trained: str | None = None) -> str | None:
    """ "dmy" or "mdy"; None if it makes no difference."""
    texts = pc.utf8_trim_whitespace(texts.filter(are_dates(texts)))
    first, second = _fields(texts)
    if given or (first == second).all():
        return given or trained
    shown = {
        which: texts[int(over.argmax())] for which, over in (("dmy", first > 12), ("mdy", second > 12)) if over.any()
    }
    if len(shown) > 1:
        raise InputError(
            f"'{name}' has dates with the day first, as '{shown['dmy']}', and with the month first, as "
            f"'{shown['mdy']}'. Write them all one way."
        )
    if not shown and not trained:
        raise InputError(
            f"'{name}' has dates like '{texts[int((first != second).argmax())]}', and nothing shows whether the day or "
            "the month comes first. For a file, pass dates='dmy' or dates='mdy' to bl.read, or --dates on the command "
            "line. In a frame, convert the column to dates."
        )
    return next(iter(shown), trained)


def _days(texts: pa.Array, spelling: str, day_first: bool = False) -> Array:
    distinct = texts.dictionary_encode(null_encoding="encode")
    found = pd.to_datetime(
        distinct.dictionary.to_pandas(), format=spelling, dayfirst=day_first, errors="coerce", utc=True
    )
    days = (found - pd.Timestamp(0, unit="s", tz="UTC")) / pd.Timedelta(days=1)
    return days.to_numpy(float, na_value=np.nan)[distinct.indices.to_numpy()]


def parse(texts: pa.Array, order: str | None) -> Array:
    """The days of each cell, or NaN."""
    texts = pc.utf8_trim_whitespace(texts)
    days = _days(pc.if_else(matches(texts, rf"^{_YEAR_FIRST}|{_COMPACT}"), texts, None), "ISO8601")
    if not (rest := np.isnan(days) & matches(texts, DATE)).any():
        return days
    # Other spellings are parsed one by one, so days and times go apart: there are few of each.
    day, time = pc.extract_regex(texts.filter(rest), DATE).flatten()
    first, second = _fields(day)
    day_first = (first > 0) & (order == "dmy")
    whole = np.fmax(*(_days(pc.if_else(day_first == flag, day, None), "mixed", flag) for flag in (False, True)))
    whole[np.where(day_first, second, first) > 12] = np.nan  # the parser would swap them
    days[rest] = whole + _days(pc.utf8_replace_slice(time, 0, 0, "1 Jan 1970 "), "mixed")
    return days


def check_century(name: str, texts: pa.Array, order: str | None) -> None:
    """A year of two digits is taken to be within 50 years of today, which is wrong for the birthdays of the old."""
    short = texts.filter(are_dates(texts) & ~matches(texts, r"\d{4}"))
    if (late := parse(short, order) > pd.Timestamp.now().timestamp() / 86400 + 366).any():
        raise InputError(
            f"'{name}' has dates like '{short[int(late.argmax())]}', of no clear century. Write years in full."
        )
