"""A spec as JSON. What comes back is untrusted: the formula is parsed again, and every value is checked."""

import math
from dataclasses import asdict
from typing import Any

from bayeslogit.errors import InputError
from bayeslogit.tables.bases import are_knots
from bayeslogit.tables.expressions import Scope
from bayeslogit.tables.formula import Formula, expand
from bayeslogit.tables.functions import settings
from bayeslogit.tables.labels import Label, identity
from bayeslogit.tables.limits import MAX_CLASSES, MAX_COLUMNS, MAX_TERMS
from bayeslogit.tables.outcome import Outcome
from bayeslogit.tables.spec import Predictor, Spec, build
from bayeslogit.tables.syntax import Node


def _learners(formula: Formula, predictors: dict[str, Predictor]) -> list[Node]:
    """The calls that hold training values, in the order in which those are stored."""
    scope = Scope({name: predictor.levels for name, predictor in predictors.items()}, {})
    for factor in formula.factors:
        scope.check(factor)
    return list(dict.fromkeys(node for factor in formula.factors for node in factor.walk() if scope.learns(node)))


def to_json(spec: Spec) -> dict[str, Any]:
    learners = _learners(expand(spec.formula, spec.others), spec.predictors)
    return {
        "formula": spec.formula,
        "others": list(spec.others),
        "outcome": {key: list(x) if isinstance(x, tuple) else x for key, x in asdict(spec.outcome).items()},
        "predictors": {
            name: {"low": x.low, "high": x.high} if x.levels is None else {"levels": list(x.levels)}
            for name, x in spec.predictors.items()
        },
        "learnt": [{"call": node.label, "values": list(spec.learnt[node.key])} for node in learners],
        "columns": list(spec.columns),
        "na_values": None if spec.na_values is None else list(spec.na_values),
        "decimal": spec.decimal,
    }


def from_json(stored: object) -> Spec:
    formula = expand(_field(stored, "formula", str), _items(stored, "others", (str,), MAX_TERMS))
    described = _field(stored, "predictors", dict)
    _require(set(described) == set(formula.predictors), "predictors")
    predictors = {name: _predictor(name, described[name]) for name in formula.predictors}
    learners, entries = _learners(formula, predictors), _field(stored, "learnt", list)
    _require(len(learners) == len(entries), "learnt")
    learnt = {node.key: _learnt(node, entry) for node, entry in zip(learners, entries, strict=True)}
    default_tokens = _field(stored, "na_values", list, type(None)) is None
    na_values = None if default_tokens else _items(stored, "na_values", (str,), MAX_TERMS)
    decimal = _field(stored, "decimal", str, type(None))
    _require(decimal in (None, ".", ","), "decimal")
    spec = build(formula, _outcome(formula, _field(stored, "outcome", dict)), predictors, learnt, na_values, decimal)
    _require(list(spec.columns) == _field(stored, "columns", list), "columns")
    return spec


def _require(sound: bool, key: str) -> None:
    if not sound:
        raise InputError(f"The saved model is damaged: its '{key}' entry is missing or malformed. Save it again.")


def _is(value: Any, types: tuple[type, ...]) -> bool:
    return type(value) in types and (type(value) not in (int, float) or abs(value) <= 1.7976931348623157e308)


def _field(record: Any, key: str, *types: type) -> Any:
    _require(isinstance(record, dict) and key in record and _is(record[key], types), key)
    return record[key]


def _items(record: Any, key: str, types: tuple[type, ...], most: int) -> tuple[Any, ...]:
    items = _field(record, key, list)
    _require(len(items) <= most and all(_is(item, types) for item in items), key)
    return tuple(items)


def _labels(record: Any, key: str, least: int, most: int) -> tuple[Label, ...]:
    labels = _items(record, key, (str, bool, int, float), most)
    _require(least <= len(labels) == len(set(map(identity, labels))) == len(set(labels)), key)
    return labels


def _predictor(name: str, record: Any) -> Predictor:
    if isinstance(record, dict) and "levels" in record:
        return Predictor(name, _labels(record, "levels", 2, MAX_COLUMNS))
    low, high = (float(_field(record, key, int, float)) for key in ("low", "high"))
    _require(low <= high, "low")
    return Predictor(name, None, low, high)


def _outcome(formula: Formula, record: dict[str, Any]) -> Outcome:
    classes, rest = _labels(record, "classes", 2, MAX_CLASSES), _labels(record, "rest", 0, MAX_COLUMNS)
    trials, weights = (_field(record, key, str, type(None)) for key in ("trials", "weights"))
    _require("" not in (trials, weights) and formula.outcome not in (trials, weights), "outcome")
    event = classes[1] if len(classes) == 2 else None
    _require(_field(record, "name", str) == formula.outcome and record.get("event") == event, "outcome")
    _require((trials is None or (set(classes) == {0, 1} and not rest)) and (not rest or event is not None), "classes")
    return Outcome(formula.outcome, classes, event, trials, weights, rest)


def _learnt(call: Node, record: Any) -> tuple[Any, ...]:
    values = _items(record, "values", (int, float), 2 * MAX_COLUMNS)
    floats, chosen = tuple(map(float, values)), settings(call)
    if call.value == "C":
        _require(2 <= len(values) == len(set(floats)), "learnt")
        return values
    if call.value == "poly":
        degree = chosen["degree"]
        sound = len(floats) == 2 * degree + 3 and min(floats[1], *floats[degree + 2 :]) > 0
    elif call.value in ("bs", "cr"):
        sound = len(floats) == chosen["width"] - chosen.get("degree", 1) + 2 and are_knots(floats)
    elif call.value == "scale":
        sound = len(floats) == 2 and floats[1] > 0
    else:
        sound = len(floats) == 1
    _require(sound and all(map(math.isfinite, floats)), "learnt")
    return floats
