"""How numbers, columns and outcomes are written for a reader."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from bayeslogit.errors import InputError, unknown
from bayeslogit.tables import Spec

CURRENCIES = ("$", "£", "€", "¥")


def plain(value: object) -> str:
    """A level as it is; a number without noise or an exponent, as it would be typed."""
    if not isinstance(value, float):
        return str(value)
    if value and not 1e-5 <= abs(value) < 1e15:
        return f"{value:.10g}"
    return np.format_float_positional(value, precision=max(10, len(f"{value:.0f}")), fractional=False, trim="-")


def number(value: float, digits: int = 3) -> str:
    """So many significant digits."""
    if not np.isfinite(value):
        return "–" if np.isnan(value) else "∞" if value > 0 else "−∞"
    if value and not 1e-4 <= abs(value) < 1e7:
        return f"{value:.{digits - 1}e}".replace("-", "−")
    decimals = max(0, digits - 1 - int(np.floor(np.log10(float(f"{abs(value):.{digits}g}"))))) if value else 0
    return f"{value:,.{decimals}f}".replace("-", "−")


def ratio_parts(*values: float) -> list[str]:
    """Ratios that stand together, with enough digits to tell them from 1 and from each other."""
    gaps = [abs(value - 1) for value in values if np.isfinite(value)]
    if gaps and 0 < max(gaps) < 0.05:
        decimals = min(1 - int(np.floor(np.log10(max(gaps)))), 12)
        return [f"{value:.{decimals}f}" if np.isfinite(value) else number(value) for value in values]
    return [f"{value:.2f}" if 0.1 <= value < 1 else number(value, 2 if value < 1 else 3) for value in values]


def with_limits(parts: list[str]) -> str:
    """4.04 (1.34 to 14.2), from those three."""
    value, lower, upper = parts
    return value if value == "–" or lower == upper == "–" else f"{value} ({lower} to {upper})"


def ratio_text(value: float, lower: float, upper: float) -> str:
    return with_limits(ratio_parts(value, lower, upper))


def points(share: float) -> str:
    """A share, or a difference of two, in percentage points."""
    return number(100 * share, 2 if abs(share) < 0.1 else 3)


def percent(share: float) -> str:
    if np.isnan(share):
        return "–"
    return "over 99.9%" if 0.9995 <= share < 1 else "under 0.001%" if 0 < share < 1e-5 else f"{points(share)}%"


def row_name(label: object) -> str:
    """A table's row in a sentence: with over two classes, its index is a class and a term."""
    return f"{label[1]} ({label[0]})" if isinstance(label, tuple) else str(label)


def chance(probability: float) -> str:
    """A posterior probability, which draws can't pin to 0 or 100%."""
    return "over 99%" if probability > 0.99 else "under 1%" if probability < 0.01 else f"{probability:.0%}"


def series(names: Iterable[str], most: int = 6, others: str = "others") -> str:
    """a, b and c."""
    parts = list(names)
    if len(parts) > most:
        parts = [*parts[: most - 1], f"{len(parts) - most + 1} {others}"]
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


@dataclass(frozen=True)
class Naming:
    """The user's labels and units for columns. A label for `column[level]` names that level, as in `smoke[1]`."""

    spec: Spec
    labels: Mapping[str, str] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        known = [self.spec.outcome.name, *self.spec.predictors]
        for option, given in (("labels", self.labels), ("units", self.units)):
            if not isinstance(given, Mapping):
                raise InputError(f"{option}= takes text by column, such as {{'{known[-1]}': '...'}}.")
            for column in given:
                if column not in known and not (option == "labels" and str(column).rpartition("[")[0] in known):
                    raise unknown(f"column in the formula, for {option}=, called", column, known)

    def column(self, name: str) -> str:
        return str(self.labels.get(name, name))

    def axis(self, name: str) -> str:
        return self.column(name) + (f" ({self.units[name]})" if name in self.units else "")

    def amount(self, name: str, value: object) -> str:
        unit, predictor = str(self.units.get(name, "")), self.spec.predictors.get(name)
        if isinstance(value, float) and value != float(f"{value:.5g}") and predictor and predictor.low < predictor.high:
            # A quartile's long tail of digits is noise; keep enough to place it within the range.
            scale = min(abs(value), (predictor.high - predictor.low) / 10)
            value = round(value, max(0, 2 - int(np.floor(np.log10(scale)))))
        return f"{unit}{plain(value)}" if unit in CURRENCIES else f"{plain(value)} {unit}".strip()

    def has_label(self, name: str, value: object) -> bool:
        return f"{name}[{plain(value)}]" in self.labels

    def where(self, pairs: Sequence[tuple[str, object]]) -> str:
        """where race = white; among smokers."""
        return f"{'among' if self.has_label(*pairs[0]) else 'where'} {self.settings(pairs)}"

    def level(self, name: str, value: object) -> str:
        return str(self.labels.get(f"{name}[{plain(value)}]", self.amount(name, value)))

    def setting(self, name: str, value: object) -> str:
        return str(self.labels.get(f"{name}[{plain(value)}]", f"{self.column(name)} = {self.amount(name, value)}"))

    def settings(self, pairs: Iterable[tuple[str, object]], most: int = 12) -> str:
        return series((self.setting(name, value) for name, value in pairs), most)

    def event(self, k: int = 1) -> str:
        """The outcome whose odds or risk are stated."""
        outcome = self.spec.outcome
        if outcome.trials:
            return f"{'' if outcome.classes[k] else 'not '}{self.column(outcome.name)}"
        return self.setting(outcome.name, outcome.classes[k])

    def outcome(self) -> str:
        """What a whole table of odds ratios is about."""
        return self.event() if len(self.spec.outcome.classes) == 2 else f"each class against {self.event(0)}"

    def odds_of(self, k: int = 1) -> str:
        classes = self.spec.outcome.classes
        return self.event(k) + (f" rather than {classes[0]}" if len(classes) > 2 else "")
