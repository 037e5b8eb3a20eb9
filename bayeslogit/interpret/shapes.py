"""How a numeric predictor enters the formula: as a straight line, in steps, or along a curve.

It's read from the formula's text, since evaluating a term at some values of the other predictors can hide it.
"""

from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

import numpy as np

from bayeslogit.blocks import Array
from bayeslogit.fitting import Record
from bayeslogit.tables.expressions import Scope, is_call, is_test
from bayeslogit.tables.functions import BASES, number, settings
from bayeslogit.tables.syntax import Node

MAX_STEPS = 12
Form = Enum("Form", ["CONSTANT", "LINE", "STEPS", "CURVE"])


class Shape(NamedTuple):
    straight: bool
    stepped: bool = False
    landmarks: tuple[float, ...] = ()  # a value from each step that the formula's comparisons make


def _added(forms: Iterable[Form]) -> Form:
    varying = set(forms) - {Form.CONSTANT}
    return Form.CURVE if len(varying) > 1 else next(iter(varying), Form.CONSTANT)


def _multiplied(forms: Iterable[Form]) -> Form:
    listed = list(forms)
    return Form.CURVE if listed.count(Form.LINE) > 1 else _added(listed)


def _bent(form: Form) -> Form:
    """After a function that isn't linear."""
    return Form.CURVE if form is Form.LINE else form


def _form(node: Node, name: str) -> Form:
    """Of an expression, as the named predictor varies and the others stay fixed."""
    if name not in node.names() or is_call(node, "mean", "sd"):
        return Form.CONSTANT
    if node.kind == "name":
        return Form.LINE
    parts = [_form(part, name) for part in node.parts]
    if is_test(node) or is_call(node, "C"):
        return Form.CONSTANT if _added(parts) is Form.CONSTANT else Form.STEPS
    if node.kind == "prefix" or is_call(node, "I", "center", "scale"):
        return parts[0]
    if node.kind == "call":
        return parts[0] if is_call(node, *BASES) and settings(node)["width"] == 1 else _bent(parts[0])
    if node.value == ("^",):
        return parts[0] if number(node.parts[1]) == 1 else _bent(_added(parts))
    if node.value[0] in "+-":
        return _added(parts)
    return _multiplied(
        _bent(part) if sign == "/" else part for sign, part in zip("*" + "".join(node.value), parts, strict=True)
    )


def _values_to_try(record: Record, name: str, steps: list[Node], inside_first: bool) -> Array:
    """Many values, the familiar ones first. On a curve, one inside a step says more than one at its end."""
    predictor, (lower, median, upper) = record.spec.predictors[name], record.summaries[name].quartiles or ()
    constants = [node.value for step in steps for node in step.walk() if isinstance(node.value, float)]
    constants += [level for step in steps if is_call(step, "C") for level in record.spec.learnt.get(step.key, ())]
    cuts = sorted({float(x) for size in constants for x in (size, -size) if predictor.low <= x <= predictor.high})
    ends = [predictor.low, *cuts, predictor.high]
    inside = [float(f"{x:.3g}") for x in np.add(ends[1:], ends[:-1]) / 2]
    inside = [x for x in inside if predictor.low <= x <= predictor.high]
    edges = [*cuts, predictor.low, predictor.high]
    familiar = [median, lower, upper, *(inside + edges if inside_first else edges + inside)]
    return np.hstack([familiar, np.linspace(lower, upper, 101), np.linspace(predictor.low, predictor.high, 1001)])


def _landmarks(record: Record, name: str, scope: Scope, steps: list[Node], x: Array) -> tuple[float, ...]:
    """The first of x in each step. Where a step turns on another predictor too, that takes each of its quartiles."""
    columns, defined = [], np.ones(len(x), bool)
    for quartile in range(3):
        values = {
            other: np.full(len(x), min(quartile, len(one.levels) - 1))
            if one.levels
            else np.full(len(x), (record.summaries[other].quartiles or ())[quartile])
            for other, one in record.spec.predictors.items()
        }
        for step in steps:
            columns.append(codes := scope.evaluate(step, values | {name: x}))
            defined &= (codes >= 0) | (step.names() != (name,))
    first = np.unique(np.column_stack(columns)[defined], axis=0, return_index=True)[1]
    return tuple(np.sort(x[defined][first]).tolist())


def shape(record: Record, name: str) -> Shape:
    terms = [term for term in record.spec.terms if name in term.predictors]
    form = _added(_multiplied(_form(factor.node, name) for factor in term.factors) for term in terms)
    if form in (Form.CONSTANT, Form.LINE):
        return Shape(straight=True)
    nodes = dict.fromkeys(node for term in terms for factor in term.factors for node in factor.node.walk())
    steps = [node for node in nodes if (is_test(node) or is_call(node, "C")) and _form(node, name) is Form.STEPS]
    # A test that joins others, as in age > 40 & sex == "f", has no step of its own.
    steps = [step for step in steps if not any(inner in steps for inner in step.walk()[:-1])]
    if not steps:
        return Shape(straight=False)
    x = _values_to_try(record, name, steps, inside_first=form is Form.CURVE)
    if len(found := _landmarks(record, name, terms[0].factors[0].scope, steps, x)) > MAX_STEPS:
        return Shape(straight=False)
    return Shape(straight=False, stepped=form is Form.STEPS, landmarks=found)
