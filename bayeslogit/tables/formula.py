"""R's term algebra: from a formula's tree to its outcome, intercept and terms."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from bayeslogit.errors import InputError
from bayeslogit.tables import functions
from bayeslogit.tables.limits import MAX_COLUMNS, MAX_PRODUCTS, MAX_TERMS
from bayeslogit.tables.syntax import Node, column, parse, quoted

type Product = tuple[Node, ...]
type Terms = dict[frozenset[Node], Product]  # a:b and b:a are one term, spelt as it first appeared


@dataclass(frozen=True)
class Formula:
    text: str
    outcome: str
    intercept: bool
    terms: tuple[Product, ...]  # by degree, then as typed
    others: tuple[str, ...]  # what the dot stands for; empty without one
    predictors: tuple[str, ...]  # in order of appearance

    @property
    def factors(self) -> tuple[Node, ...]:
        return tuple(dict.fromkeys(factor for term in self.terms for factor in term))


def named_columns(formula: str) -> tuple[str, ...]:
    """The columns that a formula names, the outcome first."""
    left, right = parse(formula)
    for node in right.walk():
        if node.kind == "call":
            functions.settings(node)
    return tuple(dict.fromkeys((_outcome(left), *right.names())))


def expand(formula: str, others: Sequence[str]) -> Formula:
    """The terms of a formula in which a dot stands for `others`."""
    left, right = parse(formula)
    outcome, algebra = _outcome(left), _Algebra(others)
    terms = algebra.terms(right, sign=1).values()
    used = {name: None for term in terms for factor in term for name in factor.names()}
    if outcome in used:
        raise InputError(f"The outcome '{outcome}' is also on the right of the formula. Remove it there.")
    if not terms and not algebra.intercept:
        raise InputError(f"The formula has no terms and no intercept. The simplest model is '{quoted(outcome)} ~ 1'.")
    if len(terms) + algebra.intercept > MAX_COLUMNS:
        raise _too_large()
    swept = tuple(others) if any(node.kind == "dot" for node in right.walk()) else ()
    return Formula(formula, outcome, algebra.intercept, tuple(sorted(terms, key=len)), swept, tuple(used))


def _outcome(left: Node) -> str:
    if left.kind != "name":
        raise InputError(
            f"The left of the formula must be one column, not '{left.text[:80]}'. For counts, put the successes there "
            "and pass trials=; for one class against the rest, pass event=; put an odd name in backticks."
        )
    return left.value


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


class _Algebra:
    def __init__(self, others: Sequence[str]) -> None:
        self.others = _distinct((column(name),) for name in others) if len(others) <= MAX_TERMS else None
        self.intercept = True
        self.work = 0

    def spend(self, work: int) -> None:
        self.work += work
        if self.work > MAX_PRODUCTS:
            raise _too_large()

    def terms(self, node: Node, sign: int = 0) -> Terms:
        """`sign` is 1 where the node is added, -1 where it's removed, and 0 inside a product."""
        if node.kind in ("name", "call"):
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
        if operators <= {":", "*"}:
            terms = self.terms(node.parts[0])
            for operator, part in zip(node.value, node.parts[1:], strict=True):
                other = self.terms(part)
                apart = [*terms.values(), *other.values()] if operator == "*" else []
                terms = _distinct([*apart, *self.cross(terms, other).values()])
            return terms
        if operators == {"^"}:
            return self.power(node)
        if operators & {"|", "||"}:
            raise InputError(
                f"'{node.text[:80]}' asks for a random effect, and these models have none. "
                "Use a package for mixed models, such as lme4 or Bambi. A coefficient for each group is no substitute: "
                "with few rows in each, it inflates the other odds ratios."
            )
        nesting = " For b nested in a, write a + a:b." if "/" in operators else ""
        raise InputError(
            f"'{node.text[:80]}' isn't a term. Put arithmetic and comparisons inside I(), as in I(x / 2), "
            f"and odd names in backticks.{nesting}"
        )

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
