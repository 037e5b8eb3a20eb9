"""How numbers and lists are written for a reader."""

from collections.abc import Iterable, Sequence
from math import isclose

import numpy as np

PERIODS = {"day": 1.0, "week": 7.0, "month": 365.25 / 12, "year": 365.25, "decade": 3652.5}  # in days
MORE_DIGITS = 6  # that a figure may get, so that it isn't taken for another
ROUNDING = 1e-13  # a relative difference that is only the computer's
AVERAGED = "averaged over the rows"
WITHIN_A_GROUP = "within a typical group"  # one whose effects are zero
FAR = 1e-6  # a share this near to 0 or 1


def plain(value: object) -> str:
    """A level as it is; a number without noise or an exponent, as it would be typed."""
    if not isinstance(value, float):
        return str(value)
    if value and not 1e-5 <= abs(value) < 1e15:
        return f"{value:.10g}"
    return np.format_float_positional(value, precision=max(10, len(f"{value:.0f}")), fractional=False, trim="-")


def _digits(value: float, digits: int) -> str:
    """So many significant digits, and every digit before the point."""
    if not np.isfinite(value):
        return "–" if np.isnan(value) else "∞" if value > 0 else "−∞"
    if value and not 1e-4 <= abs(value) < 1e7:
        return f"{value:.{digits - 1}e}".replace("-", "−")
    decimals = max(0, digits - 1 - int(np.floor(np.log10(float(f"{abs(value):.{digits}g}"))))) if value else 0
    return f"{value + 0.0:,.{decimals}f}".replace("-", "−")


def _told_apart(values: Sequence[float], digits: Sequence[int], marks: Sequence[float]) -> list[str]:
    """The values, with more digits where rounding would make one equal to a mark or to another, though it isn't."""

    def enough(value: float, others: Sequence[float], tried: range) -> int | None:
        apart = [x for x in others if np.isfinite(x) and not isclose(x, value, rel_tol=ROUNDING)]
        return next((n for n in tried if all(_digits(value, n) != _digits(x, n) for x in apart)), None)

    def text(value: float, least: int) -> str:
        nearest = min(marks, key=lambda mark: abs(mark - value), default=np.nan)
        if isclose(value, nearest, rel_tol=ROUNDING):
            return _digits(nearest, least)
        shown = enough(value, marks, range(least, least + MORE_DIGITS))
        if shown is None:
            return f"just {'over' if value > nearest else 'under'} {plain(float(nearest))}"
        return _digits(value, enough(value, values, range(shown, least + MORE_DIGITS // 2)) or shown)

    return [text(value, least) for value, least in zip(values, digits, strict=True)]


def number(value: float, digits: int = 3, marks: Sequence[float] = ()) -> str:
    """So many significant digits, or more if it would read as one of the `marks`, such as a p-value's 0.05."""
    return _told_apart([value], [digits], marks)[0]


def number_parts(*values: float, marks: Sequence[float] = ()) -> list[str]:
    """An estimate and its limits."""
    return _told_apart(values, [3] * len(values), marks)


def auc_parts(*values: float) -> list[str]:
    """An AUC and its limits. A limit is told from chance; the estimate can round to it."""
    return [number_parts(*values, marks=[1])[0], *number_parts(*values, marks=[0.5, 1])[1:]]


def count(value: float) -> str:
    """A number of observations, which weights may have made fractional."""
    return f"{value:,.0f}" if value % 1 == 0 or value >= 100 else number(value)


def ratio_parts(*values: float) -> list[str]:
    """A ratio and its limits, with enough digits to tell them from 1 and from each other."""
    gaps = [abs(value - 1) for value in values if np.isfinite(value)]
    decimals = min(1 - int(np.floor(np.log10(max(gaps)))), 10) if gaps and 0 < max(gaps) < 0.05 else 2
    return _told_apart(values, [decimals + int(value >= 1) for value in values], [1])


def with_limits(parts: list[str]) -> str:
    """4.04 (1.34 to 14.2), from those three."""
    value, lower, upper = parts
    return value if value == "–" or lower == upper == "–" else f"{value} ({lower} to {upper})"


def ratio_text(value: float, lower: float, upper: float) -> str:
    return "1 (by the formula)" if lower == upper == 1 else with_limits(ratio_parts(value, lower, upper))


def point_parts(*shares: float) -> list[str]:
    """Shares, or differences of two, in percentage points."""
    return _told_apart([100 * x for x in shares], [2 if abs(x) < 0.1 else 3 for x in shares], [100, -100])


def percent_parts(*shares: float) -> list[str]:
    """A share and its limits. The far ends are put in words, since draws can't pin them."""
    return [
        "–" if np.isnan(x) else "over 99.9999%" if 1 - FAR < x < 1 else "under 0.0001%" if 0 < x < FAR else f"{text}%"
        for x, text in zip(shares, point_parts(*shares), strict=True)
    ]


def percent(share: float) -> str:
    return percent_parts(share)[0]


def row_name(label: object) -> str:
    """A table's row in a sentence: with over two classes, its index is a class and a term."""
    return f"{label[1]} ({label[0]})" if isinstance(label, tuple) else str(label)


def chance(probability: float) -> str:
    """A posterior probability, which draws can't pin to 0 or 100%."""
    return "over 99%" if probability > 0.99 else "under 1%" if probability < 0.01 else f"{probability:.0%}"


def p_value_text(p: float) -> str:
    return "< 0.001" if p < 0.001 else "> 0.99" if p > 0.99 else number(p, 2, [0.01, 0.05])


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def series(names: Iterable[str], most: int = 6, others: str = "others") -> str:
    """a, b and c."""
    parts = list(names)
    if len(parts) > most:
        parts = [*parts[: most - 1], f"{len(parts) - most + 1} {others}"]
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))
