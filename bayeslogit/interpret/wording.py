"""How numbers, columns and outcomes are written for a reader."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import isclose

import numpy as np

from bayeslogit.data import Spec
from bayeslogit.errors import InputError, unknown
from bayeslogit.interpret.curvature import Band, curvature
from bayeslogit.interpret.predictor_values import is_discrete
from bayeslogit.labels import Levels, day_text
from bayeslogit.model import Fitted, remembered

YES, NO = frozenset({"1", "yes", "y", "true", "present"}), frozenset({"0", "no", "n", "false", "absent"})
CODED = frozenset({"sex", "gender", "group", "arm", "race", "type"})  # their 1 and 0 aren't yes and no
CURRENCIES = ("$", "£", "€", "¥")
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


def nameable(spec: Spec) -> list[str]:
    return [spec.outcome.name, *spec.parsed.grouping_columns, *spec.inputs]


@remembered
def _bands(fit: Fitted) -> dict[tuple[str, object], Band]:
    made = {name for factor in fit.spec.factors if not factor.is_column for name in factor.predictors}
    forms = {name: curvature(fit.covariates, name) for name in made if not is_discrete(fit.covariates, name)}
    return {
        (name, x): band for name, form in forms.items() for x, band in zip(form.landmarks, form.bands, strict=False)
    }


@dataclass(frozen=True)
class Naming:
    """The user's labels and units for columns. A label for `column[level]` names that level, as in `smoke[1]`."""

    spec: Spec
    labels: Mapping[str, str] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)
    averaged: bool = False  # the odds ratios are those of averaged risks
    cumulative: bool = False  # they are of a higher class
    two_valued: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # such numeric predictors' values
    bands: Mapping[tuple[str, object], Band] = field(default_factory=dict)  # by a predictor and the value for each
    others: Sequence[Spec] = ()  # of models that it's compared with, whose columns may have labels too

    def __post_init__(self) -> None:
        known = list(dict.fromkeys(name for spec in (self.spec, *self.others) for name in nameable(spec)))
        for option, given in (("labels", self.labels), ("units", self.units)):
            if not isinstance(given, Mapping):
                raise InputError(f"{option}= takes text by column, such as {{'{known[-1]}': '...'}}.")
            for column in given:
                if column not in known and not (option == "labels" and str(column).rpartition("[")[0] in known):
                    raise unknown(f"column in the formula, for {option}=, called", column, known)

    @staticmethod
    def of(fit: Fitted) -> "Naming":
        """With the labels and units that the model was saved with, if any."""
        summaries, labels, units = fit.covariates.summaries, fit.preferences.labels, fit.preferences.units
        pairs = {name: (x.low, x.high) for name, x in fit.spec.predictors.items() if summaries[name].two_valued}
        return Naming(fit.spec, labels, units, fit.model.averaged_ratios, fit.family.cumulative, pairs, _bands(fit))

    def worded_as(self, other: "Naming | None") -> "Naming":
        """With those of another model's labels and units that are for columns of this one."""
        known = nameable(self.spec)
        labels, units = (
            {key: text for key, text in given.items() if key in known or key.rpartition("[")[0] in known}
            for given in ((other.labels, other.units) if other else ({}, {}))
        )
        return replace(self, labels=labels, units=units)

    def column(self, name: str) -> str:
        return str(self.labels.get(name, name))

    def _noun(self, name: str) -> str:
        """A name such as survived isn't one, so it's quoted."""
        return f"“{name}”" if name not in self.labels and name.endswith("ed") else self.column(name)

    def grouping(self, name: str) -> str:
        """A factor of groups, by the labels of the columns that make it."""
        return ":".join(map(self.column, self.spec.levels[name].labels))

    def axis(self, name: str) -> str:
        return self.column(name) + (f" ({self.units[name]})" if name in self.units else "")

    def figure(self, name: str, value: object) -> str:
        predictor = self.spec.predictors.get(name)
        if predictor and predictor.is_date and isinstance(value, float):
            return day_text(value)
        if isinstance(value, float) and value != float(f"{value:.5g}") and predictor and predictor.low < predictor.high:
            # A quartile's long tail of digits is noise; keep enough to place it within the range.
            scale = min(abs(value), (predictor.high - predictor.low) / 10)
            value = round(value, max(0, 2 - int(np.floor(np.log10(scale)))))
        return plain(value)

    def amount(self, name: str, value: object) -> str:
        unit, figure = str(self.units.get(name, "")), self.figure(name, value)
        return f"{unit}{figure}" if unit in CURRENCIES else f"{figure} {unit}".strip()

    def value(self, name: str, value: object) -> str:
        """One that stands for a whole step of the formula, as in I(age < 10), is given as that step."""
        band = self.bands.get((name, value))
        return (
            " and ".join(words.format(self.amount(name, x)) for words, x in band) if band else self.amount(name, value)
        )

    def between(self, name: str, low: float, high: float) -> str:
        """The values above `low` and up to `high`. Either may be infinite."""
        if high == self.spec.predictors[name].low:
            return self.amount(name, high)
        ends = (("over", low), ("up to", high))
        return ", ".join(f"{side} {self.amount(name, x)}" for side, x in ends if np.isfinite(x))

    def step(self, name: str, size: float, counted: bool = False) -> str:
        """A difference between two values. One between dates is a period: a year, or if `counted`, 1 year."""
        if not self.spec.predictors[name].is_date:
            return self.amount(name, size)
        period = next((word for word, days in PERIODS.items() if isclose(size, days)), None)
        return f"{'1 ' * counted}{period}" if period else f"{plain(size)} days"

    def has_label(self, name: str, value: object) -> bool:
        return f"{name}[{plain(value)}]" in self.labels

    def _yes_or_no(self, name: str, value: object) -> bool | None:
        """Which, where the column says only whether a row has something."""
        column, outcome = self.spec.predictors.get(name), self.spec.outcome
        values = (column.levels or self.two_valued.get(name, ())) if column else outcome.classes
        answers = {plain(x).casefold() for x in values[:3]}
        if name.casefold() in CODED and answers == {"0", "1"}:
            return None
        return plain(value).casefold() in YES if len(answers) == 2 and answers & YES and answers & NO else None

    def among(self, name: str, value: object, again: bool = False) -> str:
        """The rows with this value: among smokers; with ht; where race is white. `again` has "it" for the column."""
        if self.has_label(name, value):
            return f"among {self.level(name, value)}"
        if (answer := self._yes_or_no(name, value)) is not None:
            return f"{'with' if answer else 'without'} {'it' if again else self._noun(name)}"
        return f"where {'it' if again else self.column(name)} is {self.value(name, value)}"

    def both(self, name: str, value: object, base: object) -> tuple[str, str]:
        """The two sides of a comparison, in that order."""
        return self.among(name, value), self.among(name, base, again=not self.has_label(name, value))

    def where(self, pairs: Sequence[tuple[str, object]]) -> str:
        return series((self.among(name, value) for name, value in pairs), 12)

    def level(self, name: str, value: object) -> str:
        return str(self.labels.get(f"{name}[{plain(value)}]", self.value(name, value)))

    def setting(self, name: str, value: object) -> str:
        unlabelled = f"{self.column(name)}{' ' if (name, value) in self.bands else ' = '}{self.value(name, value)}"
        return str(self.labels.get(f"{name}[{plain(value)}]", unlabelled))

    def settings(self, pairs: Iterable[tuple[str, object]], most: int = 12) -> str:
        return series((self.setting(name, value) for name, value in pairs), most)

    def event(self, k: int = 1) -> str:
        """The outcome whose odds or risk are stated."""
        outcome = self.spec.outcome
        if outcome.trials:
            return f"{'' if outcome.classes[k] else 'not '}{self._noun(outcome.name)}"
        name, label = outcome.name, outcome.classes[k]
        if self.has_label(name, label):
            return self.level(name, label)
        if (answer := self._yes_or_no(name, label)) is not None:
            return f"{'' if answer else 'not '}{self._noun(name)}"
        return f"{self.column(name)} being {plain(label)}"

    def or_higher(self, k: int, briefly: bool = False) -> str:
        """An ordered outcome from its class k upwards."""
        outcome = self.spec.outcome
        lowest = self.level(outcome.name, outcome.classes[k]) if briefly else self.event(k)
        return lowest + " or higher" * (k < len(outcome.classes) - 1)

    @property
    def compared_classes(self) -> Levels:
        """Where each class has odds ratios of its own against the first, those classes."""
        classes = self.spec.outcome.classes
        return classes[1:] if len(classes) > 2 and not self.cumulative else ()

    def outcome(self) -> str:
        """What a whole table of odds ratios is about."""
        about = f"each class against {self.event(0)}" if self.compared_classes else self.odds_of()
        return ", ".join([about, *[AVERAGED] * self.averaged, *[WITHIN_A_GROUP] * bool(self.spec.groups)])

    def odds_of(self, k: int = 1) -> str:
        classes = self.spec.outcome.classes
        if self.cumulative and len(classes) > 2:
            return f"a higher class of {self.column(self.spec.outcome.name)}"
        return self.event(k) + (
            f" rather than {self.level(self.spec.outcome.name, classes[0])}" if len(classes) > 2 else ""
        )
