"""Whether a column of text holds numbers, dates or levels. Only its own values decide."""

import re
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from bayeslogit.blocks import Array
from bayeslogit.data import dates, numerals
from bayeslogit.data.missing import PLACEHOLDER, Missing
from bayeslogit.data.numerals import Marks, matches
from bayeslogit.errors import InputError, Notice, listing
from bayeslogit.formula.syntax import quoted

FEW_CODES = 7  # as many numbers as a rating scale has: beside words, they are levels
FEW_BANDS = 30

type Want = Literal["numbers", "levels", "either"]  # what the formula asks of a column


class ColumnType(NamedTuple):
    """How a column's cells are read."""

    holds: Literal["numbers", "dates", "levels"]
    decimal: str | None = None  # where it had to be settled
    order: str | None = None  # of day and month
    percent: bool = False


NUMBERS, LEVELS = ColumnType("numbers"), ColumnType("levels")


def type_of(
    texts: pa.Array, want: Want, missing: Missing, marks: Marks, order: str | None
) -> tuple[ColumnType, list[Notice]]:
    """From a column's distinct texts. Numbers and dates may have stray tokens among them, which are refused later."""
    name = missing.name
    if want != "numbers" and not matches(texts, r"\p{Nd}").any():
        return LEVELS, []
    texts = texts.filter(~missing.among_numerals(texts))
    if (
        want == "either"
        and (n_dates := dates.are_dates(texts).sum()) > len(texts) - n_dates - matches(texts, PLACEHOLDER).sum()
    ):
        order = dates.order(name, texts, order)
        dates.check_century(name, texts, order)
        message = (
            f"'{name}' is read as dates, so its unit is a day. For a year's odds ratio, pass per={ {name: 365.25}!r}."
        )
        return ColumnType("dates", order=order), [Notice("dates", message)]
    bare = numerals.bare(texts)
    values = numerals.parse_either(bare)
    is_number = ~np.isnan(values)
    numbers, words = values[is_number], texts.filter(~is_number)
    if want == "levels" and (len(words) or (np.abs(numbers) >= 2**53).any()):
        return LEVELS, []
    if want != "numbers" and (cause := _codes(name, texts, bare, values, want, marks)):
        return LEVELS, [Notice("codes", f"'{name}' has {cause}, so each value is a level.")] * (want == "either")
    measured = len(numbers) > FEW_CODES or (len(numbers) > 2 and (numbers != np.floor(numbers)).any())
    if not (want == "numbers" or (measured and len(numbers) > len(words)) or matches(words, PLACEHOLDER).all()):
        shown = words.to_pylist()[:3]
        message = (
            f"'{name}' has {listing(words.to_pylist(), 3)} among its numbers, so each value is a level. "
            f"If that means missing, pass {missing.remedy(shown)}."
        )
        return LEVELS, [Notice("mixed_levels", message)] * (len(numbers) > len(words))
    percent = _unit(name, texts.filter(is_number)) == "%"
    notices = [Notice("percent", f"'{name}' is read in percentage points: 5% is 5, not 0.05.")] * percent
    if want == "either" and (padded := matches(bare, r"^0\d\d+$")).any():
        code = bare[int(padded.argmax())]
        message = f"'{name}' is read as numbers, though '{code}' looks like a code. For levels, use C({quoted(name)})."
        notices.append(Notice("codes", message))
    return ColumnType("numbers", marks.settle(name, bare), percent=percent), notices


def _codes(name: str, texts: pa.Array, bare: pa.Array, values: Array, want: Want, marks: Marks) -> str | None:
    """What shows that cells which read as numbers are codes."""
    is_number = ~np.isnan(values)
    if not marks.given and (example := numerals.listed_answers(bare.filter(~matches(texts, PLACEHOLDER)).to_pylist())):
        if want == "levels" or not is_number.all():
            return f"lists of answers, such as '{example}'"
        raise InputError(
            f"'{name}' has values like '{example}', which may list several answers or have a decimal comma. For one "
            f"level a value, write C({quoted(name)}). For numbers, pass decimal=',' to bl.read, or --decimal."
        )
    padded = matches(bare, numerals.ZERO_PADDED) & is_number
    for at in np.flatnonzero(padded)[np.isin(values[padded], values[~padded]) | _repeated(values[padded])][:1]:
        twin = next(other for other in np.flatnonzero(values == values[at]) if other != at)
        if bare[int(twin)] != bare[int(at)]:
            return f"both '{bare[int(at)]}' and '{bare[int(twin)]}' (for numbers, write as.numeric({quoted(name)}))"
    # In accounts, 20- and (20) are negative. Among a few whole numbers they are a band and a numbered answer.
    marked = matches(texts, r"^\s*(?:\d+\s*[-–]|\(\d+\))\s*$")
    others = np.count_nonzero(is_number & ~marked & (values != 0))
    few = is_number.sum() <= FEW_CODES or (3 * others < marked.sum() <= FEW_BANDS)
    if marked.any() and few and not (values[is_number] % 1).any():
        return f"bands or codes such as '{texts[int(marked.argmax())]}' (for negative numbers, put the minus first)"
    return None


def _repeated(values: Array) -> NDArray[np.bool_]:
    _, at, counts = np.unique(values, return_inverse=True, return_counts=True)
    return counts[at] > 1


def _unit(name: str, texts: pa.Array) -> str | None:
    marked = texts.filter(matches(texts, r"[\p{Sc}%]")).to_pylist()
    signs = sorted(set(re.sub(r"[\w\s.,'’()+−–\"-]", "", "".join(marked))))
    if len(signs) > 1:
        raise InputError(f"'{name}' mixes the units {listing(signs)}. Convert its values to one unit.")
    return next(iter(signs), None)
