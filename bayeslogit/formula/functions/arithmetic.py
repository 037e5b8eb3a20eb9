"""Functions that give one number a row."""

import math
from collections.abc import Callable
from functools import reduce
from typing import ClassVar

import numpy as np

from bayeslogit.errors import InputError
from bayeslogit.formula.functions.base import Column, Form, Function, State
from bayeslogit.formula.functions.settings import Setting
from bayeslogit.formula.syntax import Node, number
from bayeslogit.formula.training import Training
from bayeslogit.labels import Levels

MOST_COMPARED = 20


class Identity(Function):
    """Inside it, signs mean arithmetic and not the algebra of terms."""

    names = ("I", "as.Date")
    takes_levels = True

    def apply(self, *arguments: Column) -> Column:
        return arguments[0]

    @property
    def levels(self) -> Levels | None:
        return self.inputs[0]

    def form(self, forms: list[Form]) -> Form:
        return forms[0]

    def regions(self, *arguments: Column) -> None:
        return None


class Smooth(Function):
    UFUNCS: ClassVar[dict[str, Callable[[Column], Column]]] = {
        "exp": np.exp,
        "sqrt": np.sqrt,
        "square": np.square,
        "log2": np.log2,
        "log10": np.log10,
        "log1p": np.log1p,
        "sin": np.sin,
        "cos": np.cos,
    }
    names = tuple(UFUNCS)

    def apply(self, *arguments: Column) -> Column:
        return self.UFUNCS[self.name](arguments[0])


def _base(node: Node) -> float | None:
    value = number(node)
    return value if value is not None and value > 0 and value != 1 else None


class Log(Function):
    names = ("log",)
    takes: ClassVar = {"base": Setting("a positive number other than 1", _base, math.e)}

    def apply(self, *arguments: Column) -> Column:
        return np.log(arguments[0]) / np.log(self.settings["base"])


class Power(Function):
    names = ("power",)
    n_arguments = (2, 2)

    def apply(self, *arguments: Column) -> Column:
        return arguments[0] ** arguments[1]


class Absolute(Function):
    names = ("abs",)

    def apply(self, *arguments: Column) -> Column:
        return np.abs(arguments[0])

    def regions(self, *arguments: Column) -> Column:
        return (arguments[0] > 0).astype(np.intp)


class Extreme(Function):
    """The least or the greatest of the arguments, row by row."""

    names = ("pmin", "pmax", "minimum", "maximum")
    n_arguments = (2, MOST_COMPARED)

    def apply(self, *arguments: Column) -> Column:
        return reduce(np.minimum if "min" in self.name else np.maximum, arguments)

    def regions(self, *arguments: Column) -> Column:
        return (np.array(arguments) == self.apply(*arguments)).argmax(axis=0)


def mean_and_sd(call: Function, rows: Training, with_sd: bool = True) -> tuple[float, float]:
    """The standard deviation's divisor is n - 1."""
    n_trials, total = rows.power_sum(0.0, 1)
    mean, (low, high) = total / n_trials, rows.span() if with_sd else (0, 0)
    squares = rows.power_sum(mean, 2)[1] if low < high else 0.0
    if not np.isfinite([mean, squares]).all():
        raise InputError(f"The values in '{call.node.label}' are too large to sum. Use larger units.")
    if with_sd and n_trials <= 1:
        raise InputError(f"'{call.node.label}' needs weights that count trials, but they sum to {n_trials:.6g}.")
    return mean, (squares / (n_trials - 1)) ** 0.5 if with_sd else math.nan


class Statistic(Function):
    """Of the training rows."""

    names = ("mean", "sd", "median")

    def learn(self, rows: Training) -> State:
        if self.name == "median":
            return tuple(rows.quantiles([0.5]))
        return (mean_and_sd(self, rows, self.name == "sd")[self.name == "sd"],)

    def is_sound(self) -> bool:
        return self.state_is(1)

    def apply(self, *arguments: Column) -> Column:
        return np.full(len(arguments[0]), float(self.state[0]))

    def form(self, forms: list[Form]) -> Form:
        return Form.CONSTANT


class Center(Function):
    names = ("center",)

    def learn(self, rows: Training) -> State:
        return mean_and_sd(self, rows, with_sd=False)[:1]

    def is_sound(self) -> bool:
        return self.state_is(1)

    def apply(self, *arguments: Column) -> Column:
        return arguments[0] - self.state[0]

    def form(self, forms: list[Form]) -> Form:
        return forms[0]


class Scale(Function):
    names = ("scale",)

    def learn(self, rows: Training) -> State:
        mean, sd = mean_and_sd(self, rows)
        if sd == 0:
            raise self.too_few_values()
        return mean, sd

    def is_sound(self) -> bool:
        return self.state_is(2) and self.state[1] > 0

    def apply(self, *arguments: Column) -> Column:
        return (arguments[0] - self.state[0]) / self.state[1]

    def form(self, forms: list[Form]) -> Form:
        return forms[0]


class Offset(Function):
    """A term whose coefficient is 1."""

    names = ("offset",)

    def apply(self, *arguments: Column) -> Column:
        return arguments[0]
