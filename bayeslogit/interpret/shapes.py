"""How a numeric predictor enters the formula: as a straight line, in steps, or along a curve."""

from typing import NamedTuple

import numpy as np

from bayeslogit.fitting import Record
from bayeslogit.tables import Factor

MAX_STEPS = 12


class Shape(NamedTuple):
    straight: bool
    stepped: bool = False
    landmarks: tuple[float, ...] = ()  # if stepped, a value from each step; else those that comparisons single out


def _cuts(factors: list[Factor]) -> list[float]:
    """The numbers that comparisons could turn on, with either sign."""
    nodes = [node for factor in factors if factor.levels for node in factor.node.walk() if node.kind == "constant"]
    return [sign * float(node.value) for node in nodes if not isinstance(node.value, str) for sign in (1, -1)]


def shape(record: Record, name: str) -> Shape:
    spec, predictor = record.spec, record.spec.predictors[name]
    using = [[factor for factor in term.factors if name in factor.predictors] for term in spec.terms]
    factors, squared = [factor for some in using for factor in some], any(len(some) > 1 for some in using)
    if not squared and all(factor.is_column and factor.levels is None for factor in factors):
        return Shape(straight=True)
    lower, median, upper = record.summaries[name].quartiles or ()
    cuts = sorted({cut for cut in _cuts(factors) if predictor.low <= cut <= predictor.high})
    # Values that a reader would know come first, since the first in each step stands for it.
    known = [median, lower, upper, *cuts, predictor.low, predictor.high, *np.add(cuts[1:], cuts[:-1]) / 2]
    x = np.concatenate([known, np.linspace(lower, upper, 101), np.linspace(predictor.low, predictor.high, 1001)])
    # The others are kept away from zero, which would hide a product's curvature.
    values = {
        other: np.full(len(x), len(one.levels) - 1 if one.levels else one.low + 0.618 * (one.high - one.low))
        for other, one in spec.predictors.items()
    }
    columns = np.column_stack([factor.evaluate(values | {name: x}) for factor in factors]).astype(float)
    first = np.unique(np.nan_to_num(columns), axis=0, return_index=True)[1]
    if len(first) <= MAX_STEPS:
        return Shape(straight=False, stepped=True, landmarks=tuple(np.sort(x[first]).tolist()))
    ends = columns[[x.argmin(), x.argmax()]]
    with np.errstate(invalid="ignore"):
        line = ends[0] + np.outer((x - x.min()) / np.ptp(x), ends[1] - ends[0])
        straight = not squared and (np.abs(columns - line) <= 1e-10 * np.abs(columns).max(axis=0)).all()
    return Shape(straight=bool(straight) and not any(factor.levels for factor in factors), landmarks=tuple(cuts))
