"""R's term algebra: from a formula's tree to its outcome, intercept and terms."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from bayeslogit.errors import InputError
from bayeslogit.formula.functions import Request, function, walk
from bayeslogit.formula.groups import GroupTerm, groupings, has_bar
from bayeslogit.formula.response import Response, response
from bayeslogit.formula.syntax import Node, column, is_test, parse
from bayeslogit.limits import MAX_COLUMNS, MAX_PRODUCTS, MAX_TERMS

type Product = tuple[Node, ...]
type Terms = dict[frozenset[Node], Product]  # a:b and b:a are one term, spelt as it first appeared


@dataclass(frozen=True)
class Formula:
    text: str
    response: Response
    intercept: bool
    terms: tuple[Product, ...]  # by degree, then as typed
    others: tuple[str, ...]  # what the dot stands for; empty without one
    predictors: tuple[str, ...]  # in order of appearance
    offsets: tuple[Node, ...] = ()
    groups: tuple[GroupTerm, ...] = ()

    @property
    def aside(self) -> tuple[Node, ...]:
        """The factors that needn't have coefficients: offsets, and slopes by group."""
        return (*self.offsets, *(node for group in self.groups for slope in group.slopes for node in slope))

    @property
    def grouping_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for group in self.groups for name in group.by))

    @property
    def factors(self) -> tuple[Node, ...]:
        return tuple(dict.fromkeys(factor for term in (*self.terms, self.aside) for factor in term))

    @property
    def inputs(self) -> tuple[str, ...]:
        """The predictors, and then any other columns in the offsets and the slopes by group."""
        return tuple(dict.fromkeys([*self.predictors, *(name for node in self.aside for name in node.names())]))

    @property
    def requests(self) -> dict[str, Request]:
        """The columns that the formula wants as levels, wherever it uses them."""
        found: dict[str, Request] = {}
        plain: set[str] = set()

        def visit(node: Node) -> None:
            if node.kind == "name":
                plain.add(node.value)
            elif node.kind == "call" and (asked := function(node).request):
                stated = {
                    key: value for key, value in asked._asdict().items() if value is not None and key != "pool_under"
                }
                earlier = found.get(asked.column, asked)
                found[asked.column] = earlier._replace(**stated, pool_under=max(earlier.pool_under, asked.pool_under))
            else:
                for part in function(node).arguments if node.kind == "call" else node.parts:
                    visit(part)

        for factor in self.factors:
            visit(factor)
        if pooled := [name for name in plain if name in found and found[name].pool_under]:
            raise InputError(f"'{pooled[0]}' is in lump() and also outside it. Write it the same way throughout.")
        return {name: asked._replace(only=name not in plain) for name, asked in found.items()}


def named_columns(formula: str) -> tuple[Response, tuple[str, ...]]:
    """The left of a formula, and the columns that its right names."""
    left, right = parse(formula)
    for _ in walk(right):  # an unknown function is refused before any file is read
        pass
    return response(left), right.names()


def expand(formula: str, others: Sequence[str]) -> Formula:
    """The terms of a formula in which a dot stands for `others`."""
    left, right = parse(formula)
    grouping = {name for node in right.walk() if has_bar(node) for name in node.parts[-1].names()}
    others = [name for name in others if name not in grouping]
    outcome, algebra = response(left), _Algebra(others)
    every = algebra.terms(right, sign=1).values()
    offsets = tuple(term[0] for term in every if len(term) == 1 and _is_offset(term[0]))
    multiplied = any(_is_offset(node) for term in every if len(term) > 1 for node in term)
    if multiplied or sum(map(_is_offset, right.walk())) != len(offsets):
        raise InputError(
            "An offset must be added once, on its own, as in y ~ x + offset(log(t)). Put any arithmetic inside it, "
            "as in offset(-z)."
        )
    terms = [term for term in every if term[0] not in offsets]
    used = {name: None for term in terms for factor in term for name in factor.names()}
    aside = {name for node in right.walk() if _is_offset(node) or has_bar(node) for name in node.names()}
    if twice := [name for name in outcome.parts[0].names() if name in used or name in aside]:
        raise InputError(f"The outcome '{twice[0]}' is also on the right of the formula. Remove it there.")
    if not terms and not algebra.intercept:
        raise InputError(f"The formula has no terms and no intercept. The simplest model is '{left.text} ~ 1'.")
    if len(terms) + algebra.intercept > MAX_COLUMNS:
        raise _too_large()
    swept = tuple(others) if any(node.kind == "dot" for node in right.walk()) else ()
    terms, groups = sorted(terms, key=len), tuple(dict.fromkeys(algebra.groups))
    return Formula(formula, outcome, algebra.intercept, tuple(terms), swept, tuple(used), offsets, groups)


def _is_offset(node: Node) -> bool:
    return node.kind == "call" and node.value.rpartition("::")[2] == "offset"


def _too_large() -> InputError:
    return InputError(
        f"The formula expands to too many terms: the limit is {MAX_COLUMNS:,} design columns. "
        "Use fewer predictors, or fewer interactions."
    )


def _distinct(products: Iterable[Product]) -> Terms:
    terms: Terms = {}
    for product in products:
        terms.setdefault(frozenset(product), product)
        if len(terms) > MAX_TERMS:
            raise _too_large()
    return terms


def _together(terms: Terms) -> Terms:
    """One term with all their factors."""
    return _distinct([tuple(dict.fromkeys(factor for term in terms.values() for factor in term))] if terms else [])


def _is_condition(node: Node) -> bool:
    """A comparison in brackets, or x %in% c(...). Between anything but conditions, a bar asks for group effects."""
    if node.kind == "chain" and node.value == ("%in%",):
        return node.parts[1].kind == "list" or not node.parts[1].names()
    return is_test(node) and node.bracketed and not has_bar(node)


class _Algebra:
    def __init__(self, others: Sequence[str]) -> None:
        self.others = _distinct((column(name),) for name in others) if len(others) <= MAX_TERMS else None
        self.intercept = True
        self.groups: list[GroupTerm] = []
        self.work = 0

    def spend(self, work: int) -> None:
        self.work += work
        if self.work > MAX_PRODUCTS:
            raise _too_large()

    def terms(self, node: Node, sign: int = 0) -> Terms:
        """`sign` is 1 where the node is added, -1 where it's removed, and 0 inside a product."""
        if node.kind in ("name", "call") or _is_condition(node):
            return _distinct([(node,)])
        if node.kind == "dot":
            if self.others is None:
                raise _too_large()
            self.spend(len(self.others))
            return self.others
        if node.kind == "constant" and sign and isinstance(node.value, float) and node.value in (0, 1):
            self.intercept = (node.value == 1) == (sign == 1)
            return {}
        if node.kind == "prefix" and sign and node.value != "!":
            return self.sum([node.value], node.parts, sign)
        operators = set(node.value) if node.kind == "chain" else {""}
        if operators <= {"+", "-"}:
            return self.sum(["+", *node.value], node.parts, sign)
        if operators <= {":", "*", "/", "%in%"}:
            terms = self.terms(node.parts[0])
            for operator, part in zip(node.value, node.parts[1:], strict=True):
                terms = self.join(operator, terms, self.terms(part))
            return terms
        if operators == {"^"}:
            return self.power(node)
        if operators & {"|", "||"}:
            self.add_groups(node, sign)
            return {}
        raise InputError(
            f"'{node.text[:80]}' isn't a term. Put arithmetic inside I(), as in I(x / 2), a comparison in brackets, "
            "and odd names in backticks."
        )

    def add_groups(self, node: Node, sign: int) -> None:
        inner = _Algebra(())
        slopes = tuple(sorted(inner.terms(node.parts[0], sign=1).values(), key=len))
        empty = not (slopes or inner.intercept) or any(part.kind == "dot" for part in node.walk())
        if sign != 1 or len(node.parts) > 2 or not node.bracketed or inner.groups or empty:
            raise InputError(
                f"'{node.text[:80]}' isn't a group term. Add each on its own, in brackets: y ~ x + (1 + x | site)."
            )
        self.groups += [GroupTerm(by, inner.intercept, slopes, node.value == ("|",)) for by in groupings(node.parts[1])]

    def join(self, operator: str, left: Terms, right: Terms) -> Terms:
        """a * b is a + b + a:b. a / b is a + a:b, and so nests b in all of a; b %in% a is the last of those."""
        if operator == "/":
            return _distinct([*left.values(), *self.cross(_together(left), right).values()])
        if operator == "%in%":
            return self.cross(left, _together(right))
        apart = [*left.values(), *right.values()] if operator == "*" else []
        return _distinct([*apart, *self.cross(left, right).values()])

    def sum(self, operators: Sequence[str], parts: Sequence[Node], sign: int) -> Terms:
        terms: Terms = {}
        for operator, part in zip(operators, parts, strict=True):
            for key, product in self.terms(part, sign if operator == "+" else -sign).items():
                if operator == "+":
                    terms.setdefault(key, product)
                else:
                    terms.pop(key, None)
        return terms

    def cross(self, left: Terms, right: Terms) -> Terms:
        self.spend(sum(map(len, left)) * len(right) + sum(map(len, right)) * len(left))
        return _distinct(tuple(dict.fromkeys(a + b)) for a in left.values() for b in right.values())

    def power(self, node: Node) -> Terms:
        base, order = self.terms(node.parts[0]), node.parts[1].value
        if len(base) < 2 or not isinstance(order, float) or not order.is_integer() or order < 1:
            raise InputError(
                f"In a formula, ^ crosses several terms, as in (a + b + c)^2, so '{node.text[:80]}' isn't a power. "
                f"For that, write I({node.text[:80]})."
            )
        terms = base
        for _ in range(min(int(order), len(base)) - 1):
            terms = self.cross(terms, base)
        return terms
