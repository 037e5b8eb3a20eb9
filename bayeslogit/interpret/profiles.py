"""The pairs of made-up rows whose odds are compared."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from numbers import Real
from typing import Any

import numpy as np

from bayeslogit import labels
from bayeslogit.data import Spec
from bayeslogit.errors import InputError, unknown
from bayeslogit.fitting import Record
from bayeslogit.formula.scope import Values
from bayeslogit.interpret.curvature import shape
from bayeslogit.interpret.wording import PERIODS, plain

MAX_STRATA = 64

type Stratum = tuple[tuple[str, Any], ...]
type Profile = dict[str, Any]  # a level or a number for some predictors; the others take their typical values


@dataclass(frozen=True)
class Contrast:
    """One predictor at `value` against `base`, with its moderators at `stratum`."""

    name: str  # as in the tables, less the stratum
    predictor: str
    base: Any
    value: Any
    stratum: Stratum = ()
    step: float | None = None  # set where only the difference between the two matters, or it starts at a stated value
    dates: frozenset[str] = frozenset()  # the predictors whose values are days

    @property
    def where(self) -> str:
        return ", ".join(
            f"{name}={labels.day_text(value) if name in self.dates else plain(value)}" for name, value in self.stratum
        )

    @property
    def label(self) -> str:
        return f"{self.name} | {self.where}" if self.stratum else self.name

    def profiles(self) -> tuple[Profile, Profile]:
        return dict(self.stratum) | {self.predictor: self.value}, dict(self.stratum) | {self.predictor: self.base}


def known_predictor(spec: Spec, name: str) -> str:
    if not isinstance(name, str) or name not in spec.predictors:
        raise unknown("predictor", name, spec.predictors)
    return name


def is_discrete(record: Record, name: str) -> bool:
    return record.spec.predictors[name].levels is not None or record.summaries[name].two_valued


def typical(record: Record) -> Profile:
    """Each predictor's median, or its commonest level."""
    profile: Profile = {}
    for name, predictor in record.spec.predictors.items():
        summary = record.summaries[name]
        if predictor.levels is not None:
            profile[name] = predictor.levels[int(np.argmax(summary.shares or ()))]
        elif summary.two_valued:
            profile[name] = (
                predictor.high if 2 * (summary.mean or 0) > predictor.low + predictor.high else predictor.low
            )
        else:
            profile[name] = (summary.quartiles or ())[1]
    return profile


def settings(record: Record, name: str, given: object = None) -> list[Any]:
    """The values at which to show a predictor: those given, else its levels, its two values or its quartiles."""
    predictor = record.spec.predictors[known_predictor(record.spec, name)]
    if given is None:
        if predictor.levels is not None:
            return list(predictor.levels)
        summary = record.summaries[name]
        return [predictor.low, predictor.high] if summary.two_valued else list(dict.fromkeys(summary.quartiles or ()))
    values = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if predictor.levels is not None:
        values = [
            predictor.levels[labels.find(value, predictor.levels, f"level of '{name}' called")] for value in values
        ]
    else:
        if predictor.is_date:
            values = [value if isinstance(value, Real) else labels.day_number(str(value)) for value in values]
        try:  # the command line gives numbers as text
            values = np.asarray_chkfinite(values, float).ravel().tolist()
        except (TypeError, ValueError):
            values = []
    if not values:
        raise InputError(f"'{name}' can't be set to {given!r}. Give one or more of its levels or finite numbers.")
    return list(dict.fromkeys(values))


def spread_out(record: Record, name: str, given: object = None) -> list[Any]:
    """The same where they are to be compared: with a value from each step, and the range if the quartiles tie."""
    values, predictor = settings(record, name, given), record.spec.predictors[name]
    if given is not None or is_discrete(record, name):
        return values
    values = sorted({*values, *shape(record, name).landmarks})
    return values if len(values) > 1 else list(dict.fromkeys([*values, predictor.low, predictor.high]))


def coded(spec: Spec, name: str, values: Sequence[Any]) -> Any:
    levels = spec.predictors[name].levels
    if levels is None:
        return np.array(values, float)
    positions = {level: code for code, level in enumerate(levels)}
    return np.array([positions[value] for value in values], np.intp)


def as_values(spec: Spec, profiles: Sequence[Profile], defaults: Profile) -> Values:
    changed = set().union(*profiles)
    return {
        name: coded(spec, name, [profile.get(name, defaults[name]) for profile in profiles])
        if name in changed
        else np.repeat(coded(spec, name, [defaults[name]]), len(profiles))
        for name in spec.predictors
    }


def is_curved(record: Record, name: str) -> bool:
    return not is_discrete(record, name) and not shape(record, name).straight


def _own(record: Record, name: str, defaults: Profile, step: float | None, at: object) -> list[Contrast]:
    """The predictor's comparisons, before its moderators."""
    predictor = record.spec.predictors[name]
    factors = {f.label: f for term in record.spec.terms for f in term.factors if name in f.predictors}
    only = next(iter(factors.values())) if len(factors) == 1 else None
    if predictor.levels is not None:
        typed = only.label if only and only.is_column else name
        return [Contrast(f"{typed}[{level}]", name, predictor.levels[0], level) for level in predictor.levels[1:]]
    form, points = shape(record, name), settings(record, name, at)
    if record.summaries[name].two_valued:
        step = step or (1.0 if form.straight and record.family.linear else None)
        return [Contrast(name, name, predictor.low, predictor.low + step if step else predictor.high, step=step)]
    if form.straight and (record.family.linear or at is None or len(points) == 1):
        base, step = defaults[name], step or 1.0
        if at is None and not record.family.linear and base + step > predictor.high:  # stay within the data
            base = max(predictor.high - step, predictor.low)
        return [Contrast(name, name, base, base + step, step=step)]
    if step or form.straight:
        return [Contrast(name, name, x, x + (step or 1.0), ((name, x),), step or 1.0) for x in points]
    if at is None and form.stepped:
        base, *others = form.landmarks
    elif at is not None and len(points) > 1:
        base, *others = points
    else:
        base = defaults[name]
        others = sorted(set(spread_out(record, name, at)) - {base})
    text = labels.day_text if predictor.is_date else plain
    return [Contrast(f"{name}[{text(x)} vs {text(base)}]", name, base, x) for x in others]


def moderators(spec: Spec, name: str) -> list[str]:
    shared = {other for term in spec.terms if name in term.predictors for other in term.predictors}
    return [other for other in spec.predictors if other in shared and other != name]


def _moderating(record: Record, name: str, given: object) -> list[Any]:
    """A moderator that enters in steps gets a stratum for each, since all its quartiles may fall in one."""
    if given is not None or is_discrete(record, name):
        return settings(record, name, given)
    form = shape(record, name)
    return sorted({*form.landmarks, *([] if form.stepped else settings(record, name))})


def _strata(record: Record, name: str, defaults: Profile, at: Mapping[str, object]) -> Iterator[Stratum]:
    options = {other: _moderating(record, other, at.get(other)) for other in moderators(record.spec, name)}
    if not record.family.linear:  # every predictor moderates, so each one that is given several values makes strata
        given = {other: settings(record, other, values) for other, values in at.items() if other != name}
        options |= {other: values for other, values in given.items() if len(values) > 1}
    if prod(map(len, options.values())) <= MAX_STRATA:
        return (tuple(zip(options, values, strict=True)) for values in product(*options.values()))
    # Too many combinations to read: vary one moderator at a time.
    held = {other: values[0] if other in at else defaults[other] for other, values in options.items()}
    return iter(dict.fromkeys(tuple((held | {other: x}).items()) for other, values in options.items() for x in values))


def by_column(record: Record, option: str, given: object) -> Mapping[str, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f"{option}= takes values by predictor, such as {{'age': 10}}, not {given!r}.")
    return {known_predictor(record.spec, name): value for name, value in (given or {}).items()}


def held_at(record: Record, at: object = None) -> Profile:
    """The profile for predictors that a comparison doesn't set."""
    return typical(record) | {name: settings(record, name, x)[0] for name, x in by_column(record, "at", at).items()}


def comparisons(record: Record, per: object = None, at: object = None) -> list[Contrast]:
    steps, values, defaults = by_column(record, "per", per), by_column(record, "at", at), typical(record)
    for name, step in steps.items():
        if record.spec.predictors[name].levels is not None:
            raise InputError(f"per= names '{name}', which is categorical. Its odds ratios compare levels.")
        if not isinstance(step, Real) or not np.isfinite(float(step)) or step == 0:
            raise InputError(f"per= gives '{name}' a step of {step!r}. Give a finite number that isn't zero.")
    start = defaults if record.family.linear else held_at(record, at)
    dates = frozenset(name for name, predictor in record.spec.predictors.items() if predictor.is_date)
    return [
        replace(own, stratum=(*own.stratum, *stratum), dates=dates)
        for name in record.spec.predictors
        for own in _own(record, name, start, float(steps[name]) if name in steps else None, values.get(name))
        for stratum in _strata(record, name, defaults, values)
    ]


def round_steps(record: Record, per: object = None) -> dict[str, float]:
    """For each straight numeric predictor, the nearest of 1, 2, 5, 10, ... to its standard deviation; or its gap.

    Steps in `per` take their place.
    """
    steps = {}
    for name, predictor in record.spec.predictors.items():
        summary = record.summaries[name]
        if summary.two_valued:
            steps[name] = predictor.high - predictor.low
        elif summary.sd and not is_curved(record, name):
            lower, _, upper = summary.quartiles or ()
            spread = min(summary.sd, 2 * (upper - lower) or np.inf)  # a few wild values shouldn't set the step
            options = [float(f"{x * 10.0 ** np.floor(np.log10(spread)):g}") for x in (1, 2, 5, 10)]
            options = list(PERIODS.values()) if predictor.is_date else options
            steps[name] = min(options, key=lambda step: abs(np.log(step / spread)))
    return steps | dict(by_column(record, "per", per))
