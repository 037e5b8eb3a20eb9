"""The left of a formula: a column, a condition, or counts."""

from typing import Literal, NamedTuple

from bayeslogit.errors import InputError
from bayeslogit.formula.functions import function
from bayeslogit.formula.syntax import Node, is_test
from bayeslogit.labels import Label, Levels


class Response(NamedTuple):
    """`parts` has the column or the condition; or the successes, and then the failures or the trials."""

    kind: Literal["column", "condition", "successes and failures", "successes over trials"]
    name: str
    parts: tuple[Node, ...]
    reference: Label | None = None
    order: Levels | None = None

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for part in self.parts for name in part.names()))

    @property
    def is_counts(self) -> bool:
        return len(self.parts) == 2


def _is_indicator(node: Node) -> bool:
    """ifelse(condition, 1, 0) and as.numeric(condition)."""
    if node.kind != "call" or not node.parts or not is_test(node.parts[0]):
        return False
    name, values = function(node).name, [part.value for part in node.parts[1:]]
    return name in ("as.numeric", "as.integer", "factor", "as.factor", "C") or (
        name in ("ifelse", "where") and values == [1, 0]
    )


def response(left: Node) -> Response:
    if left.kind == "call" and left.value == "cbind" and len(left.parts) == 2 and all(x.names() for x in left.parts):
        return Response("successes and failures", left.parts[0].label, left.parts)
    while left.kind == "call" and left.value != "cbind" and (function(left).name == "I" or _is_indicator(left)):
        left = left.parts[0]
    if left.kind == "name":
        return Response("column", left.value, (left,))
    if is_test(left) and left.names():
        text = left.label
        return Response("condition", text[1:-1].strip() if left.bracketed else text, (left,))
    if left.kind == "chain" and left.value in (("+",), ("/",)) and all(part.names() for part in left.parts):
        kind: Literal["successes and failures", "successes over trials"]
        kind = "successes and failures" if left.value == ("+",) else "successes over trials"
        return Response(kind, left.parts[0].label, left.parts)
    if left.kind == "call" and left.value != "cbind" and (asked := function(left).request) and not asked.pool_under:
        first = (asked.order or (None,))[0] if asked.reference is None else asked.reference
        return Response(
            "column", asked.column, (next(node for node in left.walk() if node.kind == "name"),), first, asked.order
        )
    raise InputError(
        f"The left of the formula can't be '{left.text[:80]}'. It takes a column, a condition such as I(visits > 0), "
        "or counts as in cbind(successes, failures). Put an odd name in backticks."
    )
