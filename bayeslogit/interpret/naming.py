"""What to call columns, levels and outcomes, in the user's own labels and units."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import isclose

import numpy as np

from bayeslogit.data import Spec
from bayeslogit.errors import InputError, unknown
from bayeslogit.interpret.curvature import Band, curvature
from bayeslogit.interpret.predictor_values import is_discrete
from bayeslogit.interpret.wording import (
    AVERAGED,
    PERIODS,
    WITHIN_A_GROUP,
    plain,
    series,
)
from bayeslogit.labels import Levels, day_text
from bayeslogit.model import Fitted, remembered

YES, NO = frozenset({"1", "yes", "y", "true", "present"}), frozenset({"0", "no", "n", "false", "absent"})
CODED = frozenset({"sex", "gender", "group", "arm", "race", "type"})  # their 1 and 0 aren't yes and no
CURRENCIES = ("$", "£", "€", "¥")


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
