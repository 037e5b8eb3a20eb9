"""Everything needed to turn rows into a design: the outcome, the predictors' levels, and the terms."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayeslogit.blocks import Array
from bayeslogit.errors import InputError, unknown
from bayeslogit.tables.expressions import Scope, Values, is_call
from bayeslogit.tables.formula import Formula, Product
from bayeslogit.tables.functions import BASES, settings
from bayeslogit.tables.labels import Label
from bayeslogit.tables.limits import MAX_COLUMNS
from bayeslogit.tables.outcome import Outcome
from bayeslogit.tables.syntax import Node, column, quoted


@dataclass(frozen=True)
class Predictor:
    """A column that the formula uses: its levels, the reference first, or else its range in training."""

    name: str
    levels: tuple[Label, ...] | None
    low: float = -math.inf
    high: float = math.inf


@dataclass(frozen=True)
class Factor:
    """One of the things multiplied in a term. If categorical, its `width` counts the levels after the reference."""

    label: str
    predictors: tuple[str, ...]
    levels: tuple[Label, ...] | None
    width: int
    node: Node = field(repr=False)
    scope: Scope = field(repr=False, compare=False)

    @property
    def is_column(self) -> bool:
        """Whether it's a predictor as it stands, with nothing computed."""
        return self.node.kind == "name" or (
            is_call(self.node, "C") and bool(self.scope.categorical(self.node.parts[0]))
        )

    def evaluate(self, values: Values) -> NDArray[Any]:
        """Floats of shape (rows, width), or (rows,) codes into `levels`."""
        return self.scope.evaluate(self.node, values)

    def undefined(self, values: Values) -> NDArray[np.bool_]:
        """The rows in which it has no value, as for the log of a negative number."""
        x = self.evaluate(values)
        return ~np.isfinite(x).all(axis=1) if self.levels is None else x < 0

    def names(self, full: bool) -> list[str]:
        if self.levels is not None:
            return [f"{self.label}[{level}]" for level in self.levels[not full :]]
        return [f"{self.label}[{k + 1}]" for k in range(self.width)] if is_call(self.node, *BASES) else [self.label]


@dataclass(frozen=True)
class Term:
    """A product of factors, the first varying fastest. A `full` factor has a column for its reference level too."""

    label: str
    factors: tuple[Factor, ...]
    full: tuple[bool, ...]
    columns: slice
    predictors: tuple[str, ...]


@dataclass(frozen=True)
class Spec:
    """A formula with all that it learnt from the training rows."""

    formula: str
    outcome: Outcome
    predictors: dict[str, Predictor]
    intercept: bool
    terms: tuple[Term, ...]
    columns: tuple[str, ...]
    na_values: tuple[str, ...] | None  # None stands for the default
    decimal: str | None  # the training file's decimal mark, which settles a lone 1,234 in new rows
    others: tuple[str, ...] = field(repr=False)  # what the formula's dot stood for
    learnt: Mapping[str, tuple[Any, ...]] = field(repr=False)

    @property
    def factors(self) -> tuple[Factor, ...]:
        return tuple({factor.node: factor for term in self.terms for factor in term.factors}.values())

    def design(self, values: Values, n_rows: int) -> Array:
        """The (rows, columns) design in the user's units, in Fortran order."""
        design = np.empty((len(self.columns), n_rows))
        design[: self.intercept] = 1
        evaluated: dict[Node, NDArray[Any]] = {}
        with np.errstate(over="ignore", invalid="ignore"):
            for term in self.terms:
                parts = []
                for factor, full in zip(term.factors, term.full, strict=True):
                    if factor.node not in evaluated:
                        evaluated[factor.node] = factor.evaluate(values)
                    parts.append(_coded(factor, evaluated[factor.node], full))
                _multiply(parts, design[term.columns])
        return design.T

    def only(self, *predictors: str) -> "Spec":
        """An intercept and the terms that use no other predictors. One that no such term has gets its own factors."""
        for name in predictors:
            if name not in self.predictors:
                raise unknown("predictor", name, self.predictors)
        terms = [tuple(f.node for f in term.factors) for term in self.terms if set(term.predictors) <= set(predictors)]
        covered = {name for term in terms for node in term for name in node.names()}
        for name in (name for name in predictors if name not in covered):
            terms += [(f.node,) for f in self.factors if f.predictors == (name,)] or [(column(name),)]
        terms.sort(key=len)
        text = f"{quoted(self.outcome.name)} ~ {' + '.join(':'.join(node.text for node in term) for term in terms)}"
        formula = Formula(text, self.outcome.name, True, tuple(terms), (), predictors)
        return build(formula, self.outcome, self.predictors, self.learnt, self.na_values, self.decimal)

    def to_json(self) -> dict[str, Any]:
        from bayeslogit.tables.stored import to_json

        return to_json(self)

    @staticmethod
    def from_json(stored: object) -> "Spec":
        """The spec that `to_json` described. Anything malformed is an InputError."""
        from bayeslogit.tables.stored import from_json

        return from_json(stored)


def _coded(factor: Factor, x: NDArray[Any], full: bool) -> NDArray[Any]:
    """A factor's columns, as (columns, rows)."""
    if factor.levels is None:
        return x.T
    indicators = np.arange(int(not full), len(factor.levels))[:, None] == x
    return indicators if factor.is_column else np.where(x < 0, np.nan, indicators)


def _multiply(parts: Sequence[NDArray[Any]], out: Array) -> None:
    first, *rest = parts
    if not rest:
        out[:] = first
        return
    for part in rest[:-1]:
        first = (part[:, None] * first).reshape(len(part) * len(first), out.shape[1])
    np.multiply(rest[-1][:, None], first, out=out.reshape(len(rest[-1]), len(first), out.shape[1]))


def _codings(formula: Formula, factors: Mapping[Node, Factor]) -> list[list[bool]]:
    """R's rule: a factor drops its reference level if an earlier term contains the rest of this one."""
    earlier: dict[Node, set[int]] = {node: set() for node in factors}
    codings = []
    for at, term in enumerate(formula.terms):
        codings.append(
            [
                factors[node].levels is not None
                and len(term) > 1
                and not set.intersection(*(earlier[other] for other in term if other != node))
                for node in term
            ]
        )
        for node in term:
            earlier[node].add(at)
    if not formula.intercept:
        # The first categorical factor stands in for the intercept.
        for term, full in zip(formula.terms, codings, strict=True):
            for at, node in enumerate(term):
                if factors[node].levels is not None:
                    full[at] = True
                    return codings
    return codings


def _factor(node: Node, scope: Scope) -> Factor:
    scope.check(node)
    levels = scope.factor_levels(node)
    width = settings(node)["width"] if is_call(node, *BASES) else 1 if levels is None else max(1, len(levels) - 1)
    return Factor(node.label, node.names(), levels, width, node, scope)


def _label(term: Product) -> str:
    return ":".join(node.label for node in term)


def build(
    formula: Formula,
    outcome: Outcome,
    predictors: Mapping[str, Predictor],
    learnt: Mapping[str, tuple[Any, ...]],
    na_values: tuple[str, ...] | None,
    decimal: str | None,
) -> Spec:
    """Lay out the design's columns."""
    used = {name: predictors[name] for name in formula.predictors}
    kept = {node.key: learnt[node.key] for factor in formula.factors for node in factor.walk() if node.key in learnt}
    scope = Scope({name: predictor.levels for name, predictor in used.items()}, kept)
    factors = {node: _factor(node, scope) for node in formula.factors}
    columns = dict.fromkeys(["Intercept"] * formula.intercept)
    terms = []
    for nodes, full in zip(formula.terms, _codings(formula, factors), strict=True):
        parts, start = tuple(factors[node] for node in nodes), len(columns)
        width = math.prod(factor.width + whole for factor, whole in zip(parts, full, strict=True))
        if start + width > MAX_COLUMNS:
            raise InputError(
                f"The term '{_label(nodes)[:200]}' takes the design past the limit of {MAX_COLUMNS:,} columns. "
                "Group rare levels together, or use fewer terms."
            )
        for names in product(*reversed([factor.names(whole) for factor, whole in zip(parts, full, strict=True)])):
            name = ":".join(reversed(names))
            while name in columns:  # a column may itself be called Intercept, or race[black]
                name += "'"
            columns[name] = None
        inside = tuple(dict.fromkeys(name for factor in parts for name in factor.predictors))
        terms.append(Term(_label(nodes), parts, tuple(full), slice(start, len(columns)), inside))
    return Spec(
        formula.text, outcome, used, formula.intercept, tuple(terms), tuple(columns), na_values, decimal,
        formula.others, kept,
    )  # fmt: skip
