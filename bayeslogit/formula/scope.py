"""Checking and evaluating the expressions in a formula, by walking their trees."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bayeslogit import labels
from bayeslogit.errors import InputError
from bayeslogit.formula.functions import Form, Function, State, function, walk
from bayeslogit.formula.functions.base import Column
from bayeslogit.formula.functions.factors import as_floats
from bayeslogit.formula.functions.settings import items
from bayeslogit.formula.syntax import COMPARISONS, Node, is_test, literal, number
from bayeslogit.labels import Label, Levels

type Values = Mapping[str, Column]  # each column's floats, or its codes

TRUTHS = (False, True)
ARITHMETIC = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power}
TESTS = {
    **{"==": np.equal, "!=": np.not_equal, "<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal},
    **{"&": np.logical_and, "|": np.logical_or},
}


@dataclass(frozen=True)
class Scope:
    """What expressions need besides the rows: each column's levels, and what each call learnt in training."""

    columns: Mapping[str, Levels | None]
    learnt: Mapping[str, State]
    dates: frozenset[str] = frozenset()  # columns that hold days since 1970

    def function(self, call: Node) -> Function:
        found = function(call)
        found.inputs, found.state = [self.levels(x) for x in found.arguments], self.learnt.get(call.key, ())
        return found

    def levels(self, node: Node) -> Levels | None:
        """Those of an expression that is categorical. A condition has False and True."""
        if node.kind == "name":
            return self.columns[node.value]
        if node.kind == "call":
            return self.function(node).levels
        return (
            TRUTHS
            if is_test(node)
            else (node.value,)
            if node.kind == "constant" and isinstance(node.value, str)
            else None
        )

    def learners(self, factor: Node) -> list[Node]:
        """The calls that keep training values, inner ones first."""
        return [node for node in walk(factor) if node.kind == "call" and self.function(node).learns]

    def check(self, factor: Node) -> None:
        """Refuse a factor that makes no sense for these columns."""
        if not factor.names():
            raise InputError(f"'{factor.label}' uses no column, so it can't be a term. Put odd names in backticks.")
        self._check(factor, factor, takes_levels=True)

    def _check(self, node: Node, factor: Node, takes_levels: bool) -> None:
        comparisons = sum(sign in COMPARISONS for sign in node.value) if node.kind == "chain" else 0
        known_signs = node.kind != "chain" or node.value == ("%in%",) or set(node.value) <= {*ARITHMETIC, *TESTS}
        is_text = node.kind == "constant" and isinstance(node.value, str)
        if node.kind in ("dot", "list") or comparisons > 1 or not known_signs or (is_text and not takes_levels):
            raise InputError(
                f"In '{factor.label}', '{node.label}' isn't a number. Expressions have + - * / ^, comparisons joined "
                "by & or |, and == or %in% between a categorical column and its levels."
            )
        if node.kind == "call":
            if (call := function(node)).is_basis and node is not factor:
                raise InputError(
                    f"In '{factor.label}', {node.value}() gives several columns, so nothing can enclose it."
                )
            for argument in call.arguments:
                self._check(argument, factor, call.takes_levels)
        elif match := self._with_constants(node):
            self._check(match[0], factor, takes_levels=True)
        else:
            for part in node.parts:
                self._check(part, factor, takes_levels=False)
        if not takes_levels and not labels.are_truths(levels := self.levels(node) or ()):
            raise InputError(
                f"'{factor.label}' needs numbers, but '{node.label}' is categorical, with levels like '{levels[0]}'. "
                f'Use it as it is, or compare it: I({node.text} == "{levels[0]}").'
            )

    def _with_constants(self, node: Node) -> tuple[Node, list[float]] | None:
        """For race == "white", x %in% c(1, 2) or date > "2020-03-01": the expression, and the codes or numbers."""
        if node.kind != "chain" or len(node.parts) != 2 or node.value[0] not in (*COMPARISONS, "%in%"):
            return None
        listed = node.value[0] == "%in%"
        for side, other in [node.parts] if listed else [node.parts, node.parts[::-1]]:
            given: list[Label] = [literal(part) for part in (items(other) if listed else [other])]
            if None in given or side.kind in ("constant", "list", "dot"):
                continue
            if (levels := self.levels(side)) and not is_test(side) and node.value[0] in ("==", "!=", "%in%"):
                return side, [labels.find(level, levels, f"level of '{side.label}' called") for level in given]
            if self.dates & set(side.names()) and all(isinstance(text, str) for text in given):
                return side, [labels.day_number(text) for text in given]
            if listed and not levels and not any(isinstance(value, str) for value in given):
                return side, given
        if listed:
            raise InputError(f"In '{node.label}', %in% needs a column and a list of its values, as in c(1, 2).")
        return None

    def evaluate(self, node: Node, values: Values) -> Column:
        """Codes for a categorical expression, and otherwise floats. Where it's undefined they are -1, or NaN."""
        with np.errstate(all="ignore"):
            if node.kind == "name":
                return np.asarray(values[node.value])
            if node.kind == "call":
                call = self.function(node)
                return call.apply(*self._arguments(call, values))
            n_rows = len(next(iter(values.values())))
            if node.kind == "constant":
                return np.zeros(n_rows, np.intp) if isinstance(node.value, str) else np.full(n_rows, float(node.value))
            x = self._operate(node, values)
            return np.where(np.isnan(x), -1, x).astype(np.intp) if is_test(node) else x

    def numbers(self, node: Node, values: Values) -> Column:
        """Floats, with 1 for true and 0 for false."""
        return np.asarray(as_floats(self.evaluate(node, values), self.levels(node)), float)

    def _arguments(self, call: Function, values: Values) -> list[Column]:
        return [(self.evaluate if call.takes_levels else self.numbers)(node, values) for node in call.arguments]

    def _operate(self, node: Node, values: Values) -> Column:
        if match := self._with_constants(node):
            side, constants = match
            x = self.evaluate(side, values)
            x = x if self.levels(side) is None else np.where(x < 0, np.nan, x)
            if node.value[0] == "%in%":
                return np.max([_test("==", x, np.float64(constant)) for constant in constants] or [0 * x], axis=0)
            sides = (x, np.float64(constants[0]))
            return _test(node.value[0], *(sides if side is node.parts[0] else sides[::-1]))
        x = self.numbers(node.parts[0], values)
        if node.kind == "prefix":
            return _test("==", x, np.float64(0)) if node.value == "!" else -x if node.value == "-" else x
        for sign, part in zip(node.value, node.parts[1:], strict=True):
            # NumPy has quick powers for a constant exponent.
            other = self.numbers(part, values) if (constant := number(part)) is None else np.float64(constant)
            x = _test(sign, x, other) if sign in TESTS else ARITHMETIC[sign](x, other)
        return x

    def form(self, node: Node, name: str) -> Form:
        """Of an expression, as the named column varies and the others stay fixed. It's read from the text alone."""
        if name not in node.names():
            return Form.CONSTANT
        if node.kind == "name":
            return Form.LINE
        if node.kind == "call":
            call = self.function(node)
            return call.form([self.form(argument, name) for argument in call.arguments])
        parts = [self.form(part, name) for part in node.parts]
        if is_test(node):
            return Form.added(parts).stepped()
        if node.value == ("^",):
            return parts[0] if number(node.parts[1]) == 1 else Form.added(parts).bent()
        if node.kind == "prefix" or node.value[0] in "+-":
            return Form.added(parts)
        return Form.multiplied(
            [part.bent() if sign == "/" else part for sign, part in zip(("*", *node.value), parts, strict=True)]
        )

    def regions(self, node: Node, values: Values) -> Column | None:
        """Where the node itself divides the rows, as a comparison or a hinge does, a code for each row's side."""
        if node.kind == "call":
            call = self.function(node)
            with np.errstate(all="ignore"):
                return call.regions(*self._arguments(call, values))
        joins_others = node.kind == "prefix" or node.value in (("&",), ("|",))
        return self.evaluate(node, values) if is_test(node) and not joins_others else None


def _test(sign: str, left: Column | np.float64, right: Column | np.float64) -> Column:
    """1 or 0; but a comparison with an undefined value is undefined, not false."""
    # In a single-precision column, 0.2 isn't quite the formula's 0.2.
    narrowed = [(a == np.asarray(b).astype(np.float32)) & (b % 1 != 0) for a, b in ((left, right), (right, left))]
    left = np.where(narrowed[0] | narrowed[1], right, left)
    return np.where(np.isnan(left) | np.isnan(right), np.nan, TESTS[sign](left, right))
