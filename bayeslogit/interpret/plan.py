"""Which odds are compared. `per=` and `at=` are resolved here, once, into a plan that tables, plots and words share."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import groupby, product
from math import prod
from numbers import Real

import numpy as np

from bayeslogit import labels
from bayeslogit.data import Spec
from bayeslogit.errors import InputError
from bayeslogit.interpret.curvature import curvature
from bayeslogit.interpret.predictor_values import (
    Profile,
    Values,
    as_values,
    is_curved,
    is_discrete,
    known_predictor,
    settings,
    spread_out,
    typical,
)
from bayeslogit.interpret.wording import PERIODS, plain
from bayeslogit.labels import Label
from bayeslogit.model import Covariates, Fitted

MAX_STRATA = 64

DOUBLING = "doubling"  # as a step

type Per = Mapping[str, float | str] | None
type At = Mapping[str, Values] | None
type Stratum = tuple[tuple[str, Label], ...]


@dataclass(frozen=True)
class Contrast:
    """One predictor at `value` against `base`, with its moderators at `stratum`."""

    name: str  # as in the tables, less the stratum
    predictor: str
    base: Label
    value: Label
    stratum: Stratum = ()
    step: float | None = None  # set where only the difference between the two matters, or it starts at a stated value
    is_step: bool = False  # it reads as "per so much", and not as one value against another
    dates: frozenset[str] = frozenset()  # the predictors whose values are days
    doubles: bool = False  # it stands for any doubling of the predictor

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


@dataclass(frozen=True)
class Plan:
    contrasts: list[Contrast]
    held: Profile  # the predictors that a contrast doesn't set
    at: dict[str, list[Label]]  # the values that the user gave
    own_steps: frozenset[str]  # the predictors whose steps the user gave

    @property
    def labels(self) -> list[str]:
        return [one.label for one in self.contrasts]

    @property
    def stratum_pairs(self) -> list[tuple[Contrast, Contrast]]:
        """Each contrast in a stratum, with the same contrast in the first."""
        groups = (list(group) for _, group in groupby(self.contrasts, lambda one: (one.name, one.base, one.value)))
        return [(one, first) for first, *others in groups for one in others]


def _own(fit: Fitted, name: str, start: Profile, step: float | None, at: list[Label] | None) -> list[Contrast]:
    """The predictor's contrasts, before its moderators."""
    predictor, covariates, constant = fit.spec.predictors[name], fit.covariates, fit.model.constant_ratios
    if predictor.levels is not None:
        factors = {f.label: f for term in fit.spec.terms for f in term.factors if name in f.predictors}
        only = next(iter(factors.values())) if len(factors) == 1 else None
        typed = only.label if only and only.is_column else name
        return [Contrast(f"{typed}[{level}]", name, predictor.levels[0], level) for level in predictor.levels[1:]]
    form, points = curvature(covariates, name), settings(covariates, name, at)
    if covariates.summaries[name].two_valued:
        step = step or (1.0 if form.straight and constant else None)
        value = predictor.low + step if step else predictor.high
        return [Contrast(name, name, predictor.low, value, step=step, is_step=constant and value != predictor.high)]
    if form.straight and (constant or at is None or len(points) == 1):
        base, step = start[name], step or 1.0
        if at is None and not constant and base + step > predictor.high:  # stay within the data
            base = max(predictor.high - step, predictor.low)
        return [Contrast(name, name, base, base + step, step=step, is_step=constant)]
    if step or form.straight:
        return [Contrast(name, name, x, x + (step or 1.0), ((name, x),), step or 1.0) for x in points]
    if at is None and form.stepped:
        base, *others = form.landmarks
    elif at is not None and len(points) > 1:
        base, *others = points
    else:
        base = start[name]
        others = sorted(set(spread_out(covariates, name, at)) - {base})
    text = labels.day_text if predictor.is_date else plain
    return [Contrast(f"{name}[{text(x)} vs {text(base)}]", name, base, x) for x in others]


def _doublings(fit: Fitted, name: str, start: Profile, at: list[Label] | None) -> list[Contrast]:
    """One, if the model gives every doubling the same ratio, as with log(x). Else each starts at a stated value."""
    predictor, spec = fit.spec.predictors[name], fit.spec
    tried = np.geomspace(predictor.low, max(predictor.high / 2, predictor.low * 1.5), 7).tolist()
    with np.errstate(all="ignore"):
        before, after = (
            spec.design(as_values(spec, [{name: k * x} for x in tried], start), len(tried)) for k in (1, 2)
        )
    if fit.model.constant_ratios and np.allclose(after - before, (after - before)[0]):
        around = float(f"{np.asarray([start[name]], float).item() / 2**0.5:.2g}")  # the doubling straddles the median
        base = max(min(around, predictor.high / 2), predictor.low)
        return [Contrast(name, name, base, 2 * base, doubles=True)]
    points = np.asarray(at or [start[name]], float).tolist()
    return [Contrast(f"{name}[{plain(2 * x)} vs {plain(x)}]", name, x, 2 * x) for x in points]


def moderators(spec: Spec, name: str) -> list[str]:
    shared = {other for term in spec.terms if name in term.predictors for other in term.predictors}
    return [other for other in spec.predictors if other in shared and other != name]


def _moderating(covariates: Covariates, name: str) -> list[Label]:
    """A moderator that enters in steps gets a stratum for each, since all its quartiles may fall in one."""
    if is_discrete(covariates, name):
        return settings(covariates, name)
    form = curvature(covariates, name)
    return sorted({*form.landmarks, *([] if form.stepped else settings(covariates, name))})


def _strata(fit: Fitted, name: str, held: Profile, at: Mapping[str, list[Label]]) -> Iterator[Stratum]:
    options = {other: at.get(other) or _moderating(fit.covariates, other) for other in moderators(fit.spec, name)}
    if fit.model.ratios_at_a_profile:  # every predictor moderates, so each that is given several values makes strata
        options |= {other: values for other, values in at.items() if other != name and len(values) > 1}
    elif fit.model.averaged_ratios:  # one that is given a value is no longer averaged over
        options |= {other: values for other, values in at.items() if other != name}
    if prod(map(len, options.values())) <= MAX_STRATA:
        return (tuple(zip(options, values, strict=True)) for values in product(*options.values()))
    # Too many combinations to read: vary one moderator at a time.
    rest = {other: held[other] for other in options}
    return iter(dict.fromkeys(tuple((rest | {other: x}).items()) for other, values in options.items() for x in values))


def _by_predictor[T](spec: Spec, option: str, given: Mapping[str, T] | None) -> dict[str, T]:
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f"{option}= takes values by predictor, such as {{'age': 10}}, not {given!r}.")
    return {known_predictor(spec, name): value for name, value in (given or {}).items()}


def _steps(spec: Spec, per: Per) -> dict[str, float]:
    """Without those that are a doubling."""
    for name, step in (steps := _by_predictor(spec, "per", per)).items():
        if spec.predictors[name].levels is not None:
            raise InputError(f"per= names '{name}', which is categorical. Its odds ratios compare levels.")
        if step == DOUBLING and (spec.predictors[name].low <= 0 or spec.predictors[name].is_date):
            raise InputError(f"'{name}' isn't a positive amount in every row, so it has no odds ratio per doubling.")
        if step == DOUBLING:
            continue
        if not isinstance(step, Real) or not np.isfinite(float(step)) or step == 0:
            raise InputError(
                f"per= gives '{name}' a step of {step!r}. Give a finite number that isn't zero, or 'doubling'."
            )
    return {name: float(step) for name, step in steps.items() if step != DOUBLING}


def _round_steps(covariates: Covariates) -> dict[str, float]:
    """For each straight numeric predictor, the nearest of 1, 2, 5, 10, ... to its standard deviation; or its gap."""
    steps = {}
    for name, predictor in covariates.spec.predictors.items():
        summary = covariates.summaries[name]
        if summary.two_valued:
            steps[name] = predictor.high - predictor.low
        elif summary.sd and not is_curved(covariates, name):
            lower, _, upper = summary.quartiles or ()
            spread = min(summary.sd, 2 * (upper - lower) or np.inf)  # a few wild values shouldn't set the step
            options = [float(f"{x * 10.0 ** np.floor(np.log10(spread)):g}") for x in (1, 2, 5, 10)]
            options = list(PERIODS.values()) if predictor.is_date else options
            steps[name] = min(options, key=lambda step: abs(np.log(step / spread)))
            if summary.few_valued and all(x % 1 == 0 for x in (predictor.low, lower, upper, predictor.high)):
                steps[name] = max(steps[name], 1)  # a count has no halves
    return steps


def make_plan(fit: Fitted, per: Per = None, at: At = None, round_steps: bool = False) -> Plan:
    """A step that `per` doesn't give is 1, or with `round_steps` a round number near a standard deviation."""
    spec, covariates = fit.spec, fit.covariates
    own_steps = _steps(spec, per)
    steps = (_round_steps(covariates) if round_steps else {}) | own_steps
    given = {name: settings(covariates, name, values) for name, values in _by_predictor(spec, "at", at).items()}
    held = (usual := typical(covariates)) | {name: values[0] for name, values in given.items()}
    start = usual if fit.model.constant_ratios else held
    doubled = {name for name, step in (per or {}).items() if step == DOUBLING}
    dates = frozenset(name for name, predictor in spec.predictors.items() if predictor.is_date)
    contrasts = [
        replace(own, stratum=(*own.stratum, *stratum), dates=dates)
        for name in spec.predictors
        for own, stratum in product(
            _doublings(fit, name, start, given.get(name))
            if name in doubled
            else _own(fit, name, start, steps.get(name), given.get(name)),
            _strata(fit, name, held, given),
        )
    ]
    return Plan(contrasts, held, given, frozenset(own_steps) | doubled)
