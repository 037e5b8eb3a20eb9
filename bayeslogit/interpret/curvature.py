"""How a numeric predictor enters the formula: as a straight line, in steps, or along a curve.

It's read from the formula's text, since evaluating a term at some values of the other predictors can hide it.
"""

from typing import NamedTuple

import numpy as np

from bayeslogit.blocks import Array
from bayeslogit.formula.functions import Form, walk
from bayeslogit.formula.scope import Scope
from bayeslogit.formula.syntax import Node, is_test
from bayeslogit.model import Covariates

MAX_STEPS = 12
BESIDE = 1e-6  # of a range: just to one side of a cut


type Band = list[tuple[str, float]]  # its ends within the data, each in words with a place for the number


class Curvature(NamedTuple):
    straight: bool
    stepped: bool = False
    landmarks: tuple[float, ...] = ()  # a value from each step that the formula's comparisons make
    bands: tuple[Band, ...] = ()  # those steps, if each is one range between numbers that the formula names


def _cuts(covariates: Covariates, name: str, steps: list[Node]) -> list[float]:
    """Where a step may begin."""
    predictor = covariates.spec.predictors[name]
    constants = [node.value for step in steps for node in step.walk() if isinstance(node.value, float)]
    constants += [level for step in steps for level in covariates.spec.learnt.get(step.key, ())]
    return sorted({float(x) for size in constants for x in (size, -size) if predictor.low <= x <= predictor.high})


def _values_to_try(covariates: Covariates, name: str, steps: list[Node], inside_first: bool) -> Array:
    """Many values, the familiar ones first. On a curve, one inside a step says more than one at its end."""
    predictor, (lower, median, upper) = covariates.spec.predictors[name], covariates.summaries[name].quartiles or ()
    cuts = _cuts(covariates, name, steps)
    ends = [predictor.low, *cuts, predictor.high]
    inside = [float(f"{x:.3g}") for x in np.add(ends[1:], ends[:-1]) / 2]
    inside = [x for x in inside if predictor.low <= x <= predictor.high]
    edges = [*cuts, predictor.low, predictor.high]
    familiar = [median, lower, upper, *(inside + edges if inside_first else edges + inside)]
    return np.hstack([familiar, np.linspace(lower, upper, 101), np.linspace(predictor.low, predictor.high, 1001)])


def _landmarks(covariates: Covariates, name: str, scope: Scope, steps: list[Node], x: Array) -> tuple[float, ...]:
    """The first of x in each step. Where a step turns on another predictor too, that takes each of its quartiles."""
    columns, defined = [], np.ones(len(x), bool)
    for quartile in range(3):
        values = {
            other: np.full(len(x), min(quartile, len(one.levels) - 1))
            if one.levels
            else np.full(len(x), (covariates.summaries[other].quartiles or ())[quartile])
            for other, one in covariates.spec.predictors.items()
        }
        for step in steps:
            if (codes := scope.regions(step, values | {name: x})) is not None:
                columns.append(codes)
                defined &= (codes >= 0) | (step.names() != (name,))
    if not columns:
        return ()
    first = np.unique(np.column_stack(columns)[defined], axis=0, return_index=True)[1]
    return tuple(np.sort(x[defined][first]).tolist())


def _bands(covariates: Covariates, name: str, scope: Scope, steps: list[Node]) -> tuple[Band, ...]:
    predictor, cuts = covariates.spec.predictors[name], _cuts(covariates, name, steps)
    beside = np.add(cuts, np.array([[-BESIDE], [0], [BESIDE]]) * (predictor.high - predictor.low))
    x = np.union1d(np.linspace(predictor.low, predictor.high, 998), beside)
    x = x[(x >= predictor.low) & (x <= predictor.high)]
    codes = [found for step in steps if (found := scope.regions(step, {name: x})) is not None]
    bands: list[Band] = [[]]
    for at in np.flatnonzero(np.diff(codes).any(axis=0)):
        last, first = x[at : at + 2].tolist()
        if last not in cuts and first not in cuts:
            return ()
        bands[-1].append(("up to {}", last) if last in cuts else ("under {}", first))
        bands.append([("over {}", last) if last in cuts else ("{} or over", first)])
    return tuple(bands)


def curvature(covariates: Covariates, name: str) -> Curvature:
    terms = [term for term in covariates.spec.terms if name in term.predictors]
    scope = terms[0].factors[0].scope
    form = Form.added(Form.multiplied([scope.form(factor.node, name) for factor in term.factors]) for term in terms)
    if form in (Form.CONSTANT, Form.LINE):
        return Curvature(straight=True)
    nodes = dict.fromkeys(node for term in terms for factor in term.factors for node in walk(factor.node))
    varying = [node for node in nodes if node.kind != "name" and scope.form(node, name) is not Form.CONSTANT]
    steps = [node for node in varying if node.kind == "call" or is_test(node)]
    found = _landmarks(
        covariates, name, scope, steps, _values_to_try(covariates, name, steps, inside_first=form is Form.CURVE)
    )
    if not found or len(found) > MAX_STEPS:
        return Curvature(straight=False)
    alone = form is Form.STEPS and all(step.names() == (name,) for step in steps)
    bands = _bands(covariates, name, scope, steps) if alone else ()
    return Curvature(False, form is Form.STEPS, found, bands if len(bands) == len(found) else ())
