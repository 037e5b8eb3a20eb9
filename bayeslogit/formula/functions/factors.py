"""Functions that make levels, or take them."""

from itertools import pairwise
from typing import ClassVar

import numpy as np

from bayeslogit import labels
from bayeslogit.errors import InputError
from bayeslogit.formula.functions.base import Column, Form, Function, Request, State, function
from bayeslogit.formula.functions.settings import LEVEL, LEVELS, NUMBERS, Setting, flag, whole
from bayeslogit.formula.syntax import Node, literal
from bayeslogit.formula.training import Training
from bayeslogit.labels import Label, Levels
from bayeslogit.limits import MAX_COLUMNS


def _recoded(codes: Column, old: Levels, new: Levels) -> Column:
    return np.array([*(new.index(level) if level in new else -1 for level in old), -1], np.intp)[codes]


def _treatment(node: Node) -> tuple[Label, ...] | None:
    """patsy's Treatment("b"), as the reference level if it names one."""
    if node.kind != "call" or node.value != "Treatment" or node.keywords not in ((), ("",), ("reference",)):
        return None
    named = tuple(literal(part) for part in node.parts)
    return None if None in named else named


class Factor(Function):
    """One level for each value. A column's are settled as it's read, and an expression's are learnt."""

    names: ClassVar[tuple[str, ...]] = ("C", "factor", "as.factor", "as.character")
    takes_levels = True
    takes: ClassVar = {"levels": LEVELS}

    def __init__(self, node: Node, name: str) -> None:
        if name == "C":  # patsy's second place is for the contrast
            self.takes = {"contrast": Setting('Treatment("level")', _treatment), "levels": LEVELS}  # type: ignore[misc]
        super().__init__(node, name)

    @property
    def reference(self) -> Label | None:
        return next(iter(self.settings.get("contrast") or ()), self.settings.get("ref"))

    @property
    def request(self) -> Request | None:
        inner = self.arguments[0]
        passed = (
            function(inner).request if inner.kind == "call" else Request(inner.value) if inner.kind == "name" else None
        )
        if passed is None:
            return None
        reference = passed.reference if self.reference is None else self.reference
        return passed._replace(reference=reference, order=self.settings.get("levels") or passed.order)

    @property
    def learns(self) -> bool:
        return self.inputs[0] is None

    def _arranged(self, levels: Levels, reference: Label | None = None) -> Levels:
        reference = self.reference if reference is None else reference
        return labels.arranged(levels, self.settings.get("levels"), reference, self.node.label)

    def learn(self, rows: Training) -> State:
        levels = tuple(labels.plain(x) for x in rows.distinct())
        if not 2 <= len(levels) <= MAX_COLUMNS:
            found = "only one level" if len(levels) < 2 else f"over {MAX_COLUMNS:,} levels"
            raise InputError(f"'{self.node.label}' has {found}. Remove it from the formula.")
        return self._arranged(levels, rows.reference)

    def is_sound(self) -> bool:
        return self.state_is(len(set(self.state))) and len(self.state) >= 2

    @property
    def levels(self) -> Levels:
        if (given := self.inputs[0]) is None:
            return self.state
        # A column's levels were arranged as it was read. Done again, a place would name another level.
        arranged = self.request and (self.arguments[0].kind == "name" or isinstance(self.reference, labels.Place))
        return given if arranged else self._arranged(given)

    def apply(self, *arguments: Column) -> Column:
        if (given := self.inputs[0]) is not None:
            return arguments[0] if given == self.levels else _recoded(arguments[0], given, self.levels)
        known = np.array(self.state, float)
        order = np.argsort(known)
        codes = order[np.searchsorted(known[order][:-1], arguments[0])]
        return np.where(known[codes] == arguments[0], codes, -1)


class Relevel(Factor):
    names = ("relevel",)
    takes: ClassVar = {"ref": LEVEL}

    @property
    def reference(self) -> Label | None:
        given = self.settings["ref"]
        return labels.Place(given) if type(given) is int else given

    def check(self) -> None:
        if self.reference is None:
            raise InputError(f"'{self.node.label}' should name the reference level, as in relevel(x, ref=\"b\").")


class Lump(Factor):
    """A column's levels with under `min` observations become one, which new levels join too."""

    names = ("lump",)
    takes: ClassVar = {"min": whole(10**9, 20)}

    def check(self) -> None:
        if super().request is None:
            raise InputError(f"In '{self.node.label}', lump() takes a column as it is.")

    @property
    def request(self) -> Request | None:
        passed = super().request
        return passed and passed._replace(pool_under=self.settings["min"])


class Cut(Function):
    """R's cut(): bands between breaks, or so many bands of equal width. The state is the breaks."""

    names = ("cut",)
    takes: ClassVar = {"breaks": NUMBERS, "labels": LEVELS, "include.lowest": flag(False), "right": flag(True)}

    @property
    def n_bands(self) -> float:
        breaks = self.settings["breaks"] or (0,)
        return breaks[0] if len(breaks) == 1 else len(breaks) - 1

    def check(self) -> None:
        if not (2 <= self.n_bands <= MAX_COLUMNS and self.n_bands % 1 == 0):
            raise InputError(f"'{self.node.label}' needs breaks for two or more bands, as in c(0, 40, 65, Inf).")
        if self.settings["labels"] and len(self.settings["labels"]) != self.n_bands:
            raise InputError(f"'{self.node.label}' needs one label for each of its {self.n_bands:.0f} bands.")

    @property
    def learns(self) -> bool:
        return len(self.settings["breaks"]) == 1

    def learn(self, rows: Training) -> State:
        low, high = rows.span()
        breaks = np.linspace(low, high, int(self.n_bands) + 1)
        breaks[[0, -1]] += np.array([-1, 1]) * (high - low) / 1000
        if not (np.diff(breaks) > 0).all():
            raise self.too_few_values()
        return tuple(breaks.tolist())

    def is_sound(self) -> bool:
        return self.state_is(int(self.n_bands) + 1) and bool((np.diff(self.breaks) > 0).all())

    @property
    def breaks(self) -> tuple[float, ...]:
        return tuple(map(float, self.state)) if self.learns else self.settings["breaks"]

    @property
    def levels(self) -> Levels:
        if self.settings["labels"]:
            return self.settings["labels"]
        spellings = (
            [f"{x:.{digits}g}".replace("inf", "Inf") for x in self.breaks]
            for digits in range(3 if self.learns else 12, 18)
        )
        texts = next(texts for texts in spellings if len(set(texts)) == len(texts))
        bands = [f"({a},{b}]" if self.settings["right"] else f"[{a},{b})" for a, b in pairwise(texts)]
        if bands and self.settings["include.lowest"]:
            end = 0 if self.settings["right"] else -1
            bands[end] = f"[{bands[end][1:-1]}]"
        return tuple(bands)

    def apply(self, *arguments: Column) -> Column:
        x, breaks, right = arguments[0], self.breaks, self.settings["right"]
        codes = np.searchsorted(breaks, x, "left" if right else "right") - 1
        if self.settings["include.lowest"]:
            codes[x == breaks[0 if right else -1]] = 0 if right else len(breaks) - 2
        return np.where(codes < len(breaks) - 1, codes, -1)


class IfElse(Function):
    """Row by row, the second argument where the first holds, and otherwise the third."""

    names = ("ifelse", "if_else", "where")
    n_arguments = (3, 3)
    takes_levels = True

    def _is_text(self, at: int) -> bool:
        return not labels.are_truths(self.inputs[at] or (False,))

    @property
    def levels(self) -> Levels | None:
        if self._is_text(0) or self._is_text(1) != self._is_text(2):
            raise InputError(f"'{self.node.label}' needs a condition, and then two numbers or two levels.")
        return tuple(labels.in_order({*(self.inputs[1] or ()), *(self.inputs[2] or ())})) if self._is_text(1) else None

    def apply(self, *arguments: Column) -> Column:
        test, levels = as_floats(arguments[0], self.inputs[0]), self.levels
        if levels is None:
            sides = [as_floats(arguments[at], self.inputs[at]) for at in (1, 2)]
        else:
            sides = [_recoded(arguments[at], self.inputs[at] or (), levels) for at in (1, 2)]
        return np.where(np.isnan(test), np.nan if levels is None else -1, np.where(test != 0, *sides))

    def form(self, forms: list[Form]) -> Form:
        return Form.added([forms[0].stepped(), *forms[1:]])

    def regions(self, *arguments: Column) -> None:
        return None  # its condition has them


def as_floats(column: Column, levels: Levels | None) -> Column:
    """Numbers as they are, or codes as the values of their levels."""
    return column if levels is None else np.array([*levels, np.nan], float)[column]


class AsNumeric(Function):
    """A level's own number or code. For factor(x), as in R, its place among the levels, from 1."""

    names = ("as.numeric", "as.integer")
    takes_levels = True

    def apply(self, *arguments: Column) -> Column:
        if (levels := self.inputs[0]) is None:
            return np.trunc(arguments[0]) if self.name == "as.integer" else arguments[0]
        values = [labels.as_number(level) for level in levels]
        made = self.arguments[0].kind == "call" and isinstance(function(self.arguments[0]), Factor | Cut)
        if made and function(self.arguments[0]).name != "as.character":
            values = list(range(1, len(levels) + 1))
        elif np.isnan(values).any():
            raise InputError(
                f"In '{self.node.label}', levels such as '{levels[int(np.argmax(np.isnan(values)))]}' aren't numbers. "
                f"To number them in order, write as.numeric(factor({self.arguments[0].text}, levels=c(...)))."
            )
        return as_floats(arguments[0], tuple(values))

    def form(self, forms: list[Form]) -> Form:
        return forms[0].bent() if self.name == "as.integer" else forms[0]
