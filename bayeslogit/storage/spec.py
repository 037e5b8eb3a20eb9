"""A spec as JSON. What comes back is untrusted: msgspec checks its types, and the formula is parsed again."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated

import msgspec

from bayeslogit import labels
from bayeslogit.data import Outcome, Predictor, Spec
from bayeslogit.data.counting import Counting
from bayeslogit.data.missing import NaValues
from bayeslogit.data.outcome import scope_of
from bayeslogit.data.spec import Conventions, build
from bayeslogit.data.survey import Survey
from bayeslogit.errors import InputError
from bayeslogit.formula.functions import State
from bayeslogit.formula.syntax import Node
from bayeslogit.formula.terms import expand
from bayeslogit.limits import MAX_CLASSES, MAX_COLUMNS
from bayeslogit.storage.layout import Description

type _Label = str | bool | int | float
type _Levels = Annotated[tuple[_Label, ...], msgspec.Meta(max_length=MAX_COLUMNS)]
type _Codes = dict[str, _Label]  # what value labels annotate


class _Column(msgspec.Struct, omit_defaults=True):
    """Levels, or else a range."""

    levels: _Levels | None = None
    codes: _Codes = {}
    other: _Label | None = None
    low: float | None = None
    high: float | None = None
    is_date: bool = False
    percent: bool = False


class _Learnt(msgspec.Struct):
    call: str
    values: tuple[int | float, ...]


class _Outcome(msgspec.Struct):
    name: str
    classes: Annotated[tuple[_Label, ...], msgspec.Meta(min_length=2, max_length=MAX_CLASSES)]
    rest: _Levels
    codes: _Codes
    trials: str | None
    weights: str | None
    whole: Annotated[int, msgspec.Meta(ge=1, le=100)] | None
    inputs: dict[str, _Column]
    learnt: list[_Learnt]


class _Spec(msgspec.Struct):
    formula: str
    others: tuple[str, ...]
    outcome: _Outcome
    predictors: dict[str, _Column]
    learnt: list[_Learnt]
    columns: tuple[str, ...]
    na_values: NaValues
    decimal: Annotated[str, msgspec.Meta(pattern=r"^[.,]$")] | None
    dates: Annotated[str, msgspec.Meta(pattern="^(dmy|mdy)$")] | None
    matched: str | None
    survey: Survey | None


def _learners(factors: Sequence[Node], columns: Mapping[str, Predictor]) -> list[Node]:
    """The calls that hold training values, in the order in which those are stored."""
    scope = scope_of(columns, {})
    return list(dict.fromkeys(node for factor in factors for node in scope.learners(factor)))


def _condition(counting: Counting) -> tuple[Node, ...]:
    return counting.response.parts if counting.response.kind == "condition" else ()


def _codes(levels: labels.Levels) -> _Codes:
    return {str(level): level.code for level in levels if isinstance(level, labels.Annotated)}


def _texts(levels: labels.Levels) -> labels.Levels:
    return tuple(str(level) if isinstance(level, str) else level for level in levels)


def _columns_out(columns: Mapping[str, Predictor]) -> dict[str, _Column]:
    return {
        name: _Column(_texts(x.levels), _codes(x.levels), *_texts((x.other,)))
        if x.levels
        else _Column(low=x.low, high=x.high, is_date=x.is_date, percent=x.percent)
        for name, x in columns.items()
    }


def _learnt_out(
    factors: Sequence[Node], columns: Mapping[str, Predictor], learnt: Mapping[str, State]
) -> list[_Learnt]:
    return [_Learnt(node.label, learnt[node.key]) for node in _learners(factors, columns)]


def to_json(spec: Spec) -> Description:
    outcome, counting = spec.outcome, spec.outcome.counting
    left = _Outcome(
        outcome.name, _texts(outcome.classes), _texts(outcome.rest), _codes(outcome.classes + outcome.rest),
        counting.given_trials, counting.weights and str(counting.weights), counting.whole, _columns_out(outcome.inputs),
        _learnt_out(_condition(counting), outcome.inputs, outcome.learnt),
    )  # fmt: skip
    learnt = _learnt_out(spec.parsed.factors, spec.inputs, spec.learnt)
    stored = _Spec(
        spec.formula,
        spec.parsed.others,
        left,
        _columns_out(spec.inputs),
        learnt,
        spec.columns,
        *spec.conventions,
        spec.matched,
        spec.survey,
    )
    return msgspec.json.decode(msgspec.json.encode(stored))


def _require(sound: bool, key: str) -> None:
    if not sound:
        raise InputError(f"The saved model is damaged: its '{key}' entry is missing or malformed. Save it again.")


def _levels(stored: labels.Levels, codes: _Codes) -> labels.Levels:
    _require(len(stored) == len(set(map(labels.identity, stored))) == len(set(stored)), "levels")
    return tuple(labels.Annotated.of(level, codes[level]) if level in codes else level for level in stored)


def _column(name: str, x: _Column) -> Predictor:
    if x.levels is not None:
        _require(len(x.levels) >= 2 and x.other in (None, *x.levels), "levels")
        return Predictor(name, _levels(x.levels, x.codes), other=x.other)
    _require(x.low is not None and x.high is not None and -1e300 < x.low <= x.high < 1e300, "low")
    return Predictor(name, None, x.low or 0.0, x.high or 0.0, x.is_date, x.percent)


def _columns_in(names: Sequence[str], stored: Mapping[str, _Column]) -> dict[str, Predictor]:
    _require(set(stored) == set(names), "predictors")
    return {name: _column(name, stored[name]) for name in names}


def _learnt_in(
    factors: Sequence[Node], columns: Mapping[str, Predictor], stored: Sequence[_Learnt]
) -> dict[str, State]:
    learners, learnt = _learners(factors, columns), dict[str, State]()
    _require(len(learners) == len(stored), "learnt")
    for node, entry in zip(learners, stored, strict=True):
        learnt[node.key] = entry.values
        _require(
            all(abs(x) < 1.7e308 for x in entry.values) and scope_of(columns, learnt).function(node).is_sound(),
            "learnt",
        )
    return learnt


def from_json(description: Description) -> Spec:
    """The spec that `to_json` described. Anything malformed is an InputError."""
    try:
        stored = msgspec.convert(description, _Spec)
    except (msgspec.ValidationError, OverflowError) as error:
        raise InputError(f"The saved model is damaged: {error}. Save it again.") from error
    formula, left = expand(stored.formula, stored.others), stored.outcome
    counting = Counting.of(formula.response, left.trials, left.weights)
    counting = counting.of_proportions(left.whole) if left.whole else counting
    binary = counting.trials or _condition(counting)
    _require(left.name == counting.name and (not binary or (set(left.classes) == {0, 1} and not left.rest)), "outcome")
    _require(not left.rest or len(left.classes) == 2, "classes")
    inputs = _columns_in(formula.response.columns if _condition(counting) else (), left.inputs)
    classes, rest = _levels(left.classes, left.codes), _levels(left.rest, left.codes)
    outcome = Outcome(counting, classes, rest, inputs, _learnt_in(_condition(counting), inputs, left.learnt))
    predictors = _columns_in(formula.inputs, stored.predictors)
    learnt = _learnt_in(formula.factors, predictors, stored.learnt)
    spec = build(formula, outcome, predictors, learnt, Conventions(stored.na_values, stored.decimal, stored.dates))
    _require(spec.columns == stored.columns, "columns")
    return replace(spec, matched=stored.matched, survey=stored.survey)
