"""Checking and evaluating the expressions in a formula, by walking their trees."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayeslogit.errors import InputError
from bayeslogit.tables import bases, labels
from bayeslogit.tables.functions import BASES, number, settings
from bayeslogit.tables.labels import Label
from bayeslogit.tables.syntax import COMPARISONS, Node

type Values = Mapping[str, NDArray[Any]]

_ARITHMETIC = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power}
_TESTS = {
    **{"==": np.equal, "!=": np.not_equal, "<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal},
    **{"&": np.logical_and, "|": np.logical_or},
}
_ELEMENTWISE = {"exp": np.exp, "sqrt": np.sqrt, "abs": np.abs}


def is_call(node: Node, *functions: str) -> bool:
    return node.kind == "call" and node.value in functions


def bare(node: Node) -> Node:
    """The node without any I() around it."""
    return bare(node.parts[0]) if is_call(node, "I") else node


def is_test(node: Node) -> bool:
    node = bare(node)
    return (node.kind == "chain" and node.value[0] in _TESTS) or (node.kind == "prefix" and node.value == "!")


@dataclass(frozen=True)
class Scope:
    """What expressions need besides the rows: each predictor's levels, and what each call learnt in training."""

    levels: Mapping[str, tuple[Label, ...] | None]
    learnt: Mapping[str, tuple[Any, ...]]

    def categorical(self, node: Node) -> str | None:
        """The categorical predictor that the node merely names, if there is one."""
        node = bare(node)
        return node.value if node.kind == "name" and self.levels[node.value] is not None else None

    def factor_levels(self, factor: Node) -> tuple[Label, ...] | None:
        inner = factor.parts[0] if is_call(factor, "C") else factor
        if name := self.categorical(inner):
            return self.levels[name]
        return (False, True) if is_test(inner) else self.learnt.get(factor.key, ()) if inner is not factor else None

    def learns(self, node: Node) -> bool:
        if is_call(node, "C"):
            return not self.categorical(node.parts[0]) and not is_test(node.parts[0])
        return is_call(node, "mean", "sd", "scale", "center", *BASES) and not settings(node).get("raw")

    def check(self, factor: Node) -> None:
        """Refuse a factor that makes no sense for these predictors."""
        for node in factor.walk():
            if node.kind == "call":
                settings(node)
        inner = factor.parts[0] if is_call(factor, "C", *BASES) else factor
        if is_call(factor, *BASES) or not self.categorical(inner):
            self._check_number(inner, factor)
        if not factor.names():
            raise InputError(f"'{factor.label}' uses no column, so it can't be a term. Put odd names in backticks.")

    def _check_number(self, node: Node, factor: Node) -> None:
        if node.kind == "name" and not all(isinstance(level, bool) for level in self.levels[node.value] or ()):
            level = (self.levels[node.value] or ())[0]
            raise InputError(
                f"'{factor.label}' needs numbers, but '{node.value}' is categorical, with levels such as '{level}'. "
                f'Use it as it is, or compare it: I({node.text} == "{level}").'
            )
        if is_call(node, "C", *BASES):
            raise InputError(f"In '{factor.label}', {node.value}() gives several columns, so nothing can enclose it.")
        comparisons = sum(operator in COMPARISONS for operator in node.value) if node.kind == "chain" else 0
        if (
            node.kind in ("dot", "list")
            or (node.kind == "constant" and isinstance(node.value, str))
            or (node.kind == "chain" and (comparisons > 1 or not set(node.value) <= {*_ARITHMETIC, *_TESTS}))
        ):
            raise InputError(
                f"In '{factor.label}', '{node.label}' isn't a number. Expressions have + - * / ^, comparisons joined "
                "by & or |, and == between a categorical column and one of its levels."
            )
        if not self._level_test(node):
            for part in node.parts[:1] if node.kind == "call" else node.parts:
                self._check_number(part, factor)

    def _level_test(self, node: Node) -> tuple[str, int] | None:
        """The predictor and the level's code in a comparison like race == "white"."""
        if node.kind == "chain" and node.value in (("==",), ("!=",)):
            for side, other in (node.parts, node.parts[::-1]):
                level = other.value if other.kind == "constant" else number(other)
                if (name := self.categorical(side)) and level is not None:
                    return name, labels.find(level, self.levels[name] or (), f"level of '{name}' called")
        return None

    def evaluate(self, factor: Node, values: Values) -> NDArray[Any]:
        """A factor's columns, or its codes if it's categorical. Where it's undefined they are NaN, or -1."""
        levels = self.factor_levels(factor)
        inner = factor.parts[0] if is_call(factor, "C", *BASES) else factor
        if levels is not None and (name := self.categorical(inner)):
            return np.asarray(values[name])
        x = self.column(inner, values)
        if levels is not None:
            known = np.array(levels, float)
            order = np.argsort(known)
            codes = order[np.searchsorted(known[order][:-1], x)]
            return np.where(known[codes] == x, codes, -1)
        if inner is factor:
            return x[:, None]
        chosen = settings(factor)
        with np.errstate(all="ignore"):
            if chosen.get("raw"):
                return x[:, None] ** np.arange(1, chosen["degree"] + 1)
            learnt = self.learnt[factor.key]
            if factor.value == "poly":
                return bases.orthogonal_polynomials(x, learnt)
            if factor.value == "bs":
                return bases.b_splines(x, learnt, chosen["degree"])
            return bases.natural_splines(x, learnt)

    def column(self, node: Node, values: Values) -> NDArray[np.float64]:
        """A numeric expression's value in every row."""
        with np.errstate(all="ignore"):
            x = self._number(node, values)
        return x if np.ndim(x) else np.full(len(next(iter(values.values()))), x)

    def _number(self, node: Node, values: Values) -> Any:
        if node.kind == "constant":
            return np.float64(node.value)
        if node.kind == "name":
            levels = self.levels[node.value]
            x = values[node.value]
            return np.asarray(x, float) if levels is None else np.array(levels, float)[x]
        if node.kind == "call":
            return self._call(node, values)
        if test := self._level_test(node):
            return _TESTS[node.value[0]](values[test[0]], test[1]).astype(float)
        x = self._number(node.parts[0], values)
        if node.kind == "prefix":
            return _test("==", x, 0.0) if node.value == "!" else -x if node.value == "-" else x
        for operator, part in zip(node.value, node.parts[1:], strict=True):
            other = self._number(part, values)
            x = _test(operator, x, other) if operator in _TESTS else _ARITHMETIC[operator](x, other)
        return x

    def _call(self, node: Node, values: Values) -> Any:
        if node.value in ("mean", "sd"):
            return np.float64(self.learnt[node.key][0])
        x = self._number(node.parts[0], values)
        if node.value == "log":
            return np.log(x) / np.log(settings(node)["base"])
        if node.value == "center":
            return x - self.learnt[node.key][0]
        if node.value == "scale":
            return (x - self.learnt[node.key][0]) / self.learnt[node.key][1]
        return x if node.value == "I" else _ELEMENTWISE[node.value](x)


def _test(operator: str, left: Any, right: Any) -> Any:
    """1 or 0; but a comparison with an undefined value is undefined, not false."""
    with np.errstate(all="ignore"):  # in a single-precision column, 0.2 isn't quite the formula's 0.2
        narrowed = [(a == np.asarray(b).astype(np.float32)) & (b % 1 != 0) for a, b in ((left, right), (right, left))]
    left = np.where(narrowed[0] | narrowed[1], right, left)
    return np.where(np.isnan(left) | np.isnan(right), np.nan, _TESTS[operator](left, right))
