"""A formula's terms as the columns of a design, coded as R codes them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from bayeslogit.blocks import Array
from bayeslogit.errors import InputError
from bayeslogit.formula.functions import function
from bayeslogit.formula.scope import Scope, Values
from bayeslogit.formula.syntax import Node
from bayeslogit.formula.terms import Formula, Product
from bayeslogit.labels import Label
from bayeslogit.likelihood.coded import CodedDesign
from bayeslogit.limits import MAX_COLUMNS

MANY_LEVELS = 40  # from about so many, looking codes up is quicker than multiplying by indicators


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
        asked = function(self.node).request if self.node.kind == "call" else None
        return self.node.kind == "name" or (asked is not None and self.scope.columns[asked.column] is not None)

    def evaluate(self, values: Values) -> NDArray[Any]:
        """Floats of shape (rows, width), or (rows,) codes into `levels`."""
        x = self.scope.evaluate(self.node, values)
        return x[:, None] if self.levels is None and x.ndim == 1 else x

    def undefined(self, values: Values) -> NDArray[np.bool_]:
        """The rows in which it has no value, as for the log of a negative number."""
        x = self.evaluate(values)
        return ~np.isfinite(x).all(axis=1) if self.levels is None else x < 0

    def names(self, full: bool) -> list[str]:
        if self.levels is not None:
            return [f"{self.label}[{level}]" for level in self.levels[not full :]]
        return [f"{self.label}[{k + 1}]" for k in range(self.width)] if _is_basis(self.node) else [self.label]


@dataclass(frozen=True)
class Term:
    """A product of factors, the first varying fastest. A `full` factor has a column for its reference level too."""

    label: str
    factors: tuple[Factor, ...]
    full: tuple[bool, ...]
    columns: slice
    predictors: tuple[str, ...]

    @property
    def width(self) -> int:
        return self.columns.stop - self.columns.start

    @property
    def has_many_levels(self) -> bool:
        return len(self.factors) == 1 and self.factors[0].levels is not None and self.width >= MANY_LEVELS


def design(terms: Sequence[Term], intercept: bool, values: Values, n_rows: int) -> Array:
    """The (rows, columns) design of these terms in the user's units, in Fortran order."""
    columns = np.empty((intercept + sum(term.width for term in terms), n_rows))
    columns[:intercept], start = 1, int(intercept)
    evaluated: dict[Node, NDArray[Any]] = {}
    with np.errstate(over="ignore", invalid="ignore"):
        for term in terms:
            parts = []
            for factor, full in zip(term.factors, term.full, strict=True):
                if factor.node not in evaluated:
                    evaluated[factor.node] = factor.evaluate(values)
                parts.append(_coded(factor, evaluated[factor.node], full))
            _multiply(parts, columns[start : start + term.width])
            start += term.width
    return columns.T


def coded_design(terms: Sequence[Term], intercept: bool, values: Values, n_rows: int) -> CodedDesign:
    """The same, with each term of many levels as codes."""
    indicators, is_coded = [], np.zeros(terms[-1].columns.stop, bool)
    for term in (term for term in terms if term.has_many_levels):
        is_coded[term.columns], codes = True, term.factors[0].evaluate(values) - (not term.full[0])
        rows = np.flatnonzero(codes >= 0)
        indicators.append(sparse.csr_array((np.ones(len(rows)), (rows, codes[rows])), (n_rows, term.width)))
    dense = design([term for term in terms if not term.has_many_levels], intercept, values, n_rows)
    return CodedDesign(dense, sparse.hstack(indicators, "csr"), np.flatnonzero(~is_coded), np.flatnonzero(is_coded))


def _is_basis(node: Node) -> bool:
    return node.kind == "call" and function(node).is_basis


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


def as_factor(node: Node, scope: Scope) -> Factor:
    scope.check(node)
    levels = scope.levels(node)
    width = function(node).width if _is_basis(node) else 1 if levels is None else max(1, len(levels) - 1)
    return Factor(node.label, node.names(), levels, width, node, scope)


def _label(term: Product) -> str:
    return ":".join(node.label for node in term)


def lay_out(formula: Formula, scope: Scope) -> tuple[tuple[Term, ...], tuple[str, ...]]:
    """The terms, and the names of the design's columns."""
    factors = {node: as_factor(node, scope) for node in formula.factors}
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
    return tuple(terms), tuple(columns)
