"""The constants that a function takes after its arguments, such as df=4."""

from collections.abc import Callable
from typing import NamedTuple

from bayeslogit.formula.syntax import Node, literal, number
from bayeslogit.labels import Label

type Value = Label | tuple[Label, ...] | None


class Setting(NamedTuple):
    wanted: str  # for the error message
    read: Callable[[Node], Value]  # None if the node isn't such a constant
    default: Value = None


def whole(most: int, default: int | None = None) -> Setting:
    def read(node: Node) -> int | None:
        value = number(node)
        return int(value) if value is not None and value.is_integer() and 1 <= value <= most else None

    return Setting(f"a whole number from 1 to {most:,}", read, default)


def flag(default: bool) -> Setting:
    def read(node: Node) -> bool | None:
        return node.value if isinstance(node.value, bool) else None

    return Setting("TRUE or FALSE", read, default)


def items(node: Node) -> tuple[Node, ...]:
    return node.parts if node.kind == "list" else (node,)


def _rising(node: Node) -> tuple[float, ...] | None:
    values = {value for part in items(node) if (value := number(part, infinite=True)) is not None}
    return tuple(sorted(values)) if len(values) == len(items(node)) else None


def _labels(node: Node) -> tuple[Label, ...] | None:
    values = tuple(literal(part) for part in items(node))
    return values if None not in values and len(set(values)) == len(values) else None


NUMBERS = Setting("different numbers, as in c(20, 40)", _rising)
LEVEL = Setting("a level, in quotes if it's text", literal)
LEVELS = Setting('different levels, as in c("low", "high")', _labels)
