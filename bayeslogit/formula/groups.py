"""Terms with a bar, such as (1 + x | site): effects that differ from group to group."""

from dataclasses import dataclass

from bayeslogit.errors import InputError
from bayeslogit.formula.syntax import Node, is_test


@dataclass(frozen=True)
class GroupTerm:
    """Its effects are independent of those of any other such term."""

    by: tuple[str, ...]  # the columns whose values together make a group
    intercept: bool
    slopes: tuple[tuple[Node, ...], ...]  # products of factors, as in any term
    correlated: bool  # with one another

    @property
    def name(self) -> str:
        return ":".join(self.by)


def has_bar(node: Node) -> bool:
    """Between conditions, a bar means "or"."""
    return node.kind == "chain" and node.value[0] in ("|", "||") and not any(map(is_test, node.parts))


def groupings(node: Node) -> list[tuple[str, ...]]:
    """From the right of a bar. school/room is school, and school:room."""
    if node.kind == "name":
        return [(node.value,)]
    if node.kind == "call" and node.value in ("factor", "as.factor", "C") and len(node.parts) == 1:
        return groupings(node.parts[0])
    if node.kind != "chain" or not set(node.value) <= {":", "/"}:
        raise InputError(
            f"'{node.text[:80]}' can't name groups. After a bar, put a column, or columns joined by / or :, as in "
            "(1 | school/room)."
        )
    found = groupings(node.parts[0])
    for operator, part in zip(node.value, node.parts[1:], strict=True):
        inner = [tuple(dict.fromkeys(found[-1] + names)) for names in groupings(part)]
        found = found + inner if operator == "/" else found[:-1] + inner
    return found
