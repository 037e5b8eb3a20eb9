"""The constants that a function takes after its arguments, such as df=4."""

from collections.abc import Callable
from typing import NamedTuple

from bayeslogit.formula.syntax import Node, constant, literal, number
from bayeslogit.labels import Label
from bayeslogit.limits import MAX_COLUMNS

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
    """The members of c(1, 2, 3), 1:3 or seq(1, 3, by=1); or else the node alone."""
    is_sequence = node.value == (":",) or (node.kind == "call" and node.value == "seq")
    given = [x for part in node.parts if (x := number(part)) is not None]
    if is_sequence and len(given) == len(node.parts) in (2, 3) and set(node.keywords) <= {"", "from", "to", "by"}:
        start, end, step = [*given, 1][:3]
        if step and 0 <= (count := (end - start) / step) <= MAX_COLUMNS:
            return tuple(constant(float(f"{start + at * step:.15g}")) for at in range(int(count + 1e-10) + 1))
    return node.parts if node.kind == "list" else (node,)


def _rising(node: Node) -> tuple[float, ...] | None:
    values = {value for part in items(node) if (value := number(part, infinite=True)) is not None}
    return tuple(sorted(values)) if len(values) == len(items(node)) else None


def _labels(node: Node) -> tuple[Label, ...] | None:
    values = tuple(literal(part) for part in items(node))
    return values if None not in values and len(set(values)) == len(values) else None


NUMBERS = Setting("different numbers that are typed out, as in c(20, 40) or seq(20, 80, by=20)", _rising)
LEVEL = Setting("a level, in quotes if it's text", literal)
LEVELS = Setting('different levels, as in c("low", "high")', _labels)
