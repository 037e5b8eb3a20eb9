"""Everything needed to turn rows into a design: the outcome, the predictors' levels, and the terms."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeslogit.blocks import Array
from bayeslogit.data.group_levels import GroupLevels
from bayeslogit.data.missing import NaValues
from bayeslogit.data.outcome import Outcome, scope_of
from bayeslogit.data.predictors import Predictor
from bayeslogit.data.row_block import RowBlock
from bayeslogit.data.survey import Survey
from bayeslogit.errors import unknown
from bayeslogit.formula.design import Factor, Term, as_factor, coded_design, design, lay_out
from bayeslogit.formula.functions import State, walk
from bayeslogit.formula.groups import GroupTerm
from bayeslogit.formula.scope import Scope, Values
from bayeslogit.formula.syntax import column, quoted
from bayeslogit.formula.terms import Formula, expand
from bayeslogit.likelihood.coded import CodedDesign


class Conventions(NamedTuple):
    """How the training data was written, which settles a lone 1,234 or 01/02/2020 in new rows."""

    na_values: NaValues
    decimal: str | None
    dates: str | None


class Varying(NamedTuple):
    """A set of correlated effects: those of a group term, or with || one of them."""

    term: GroupTerm
    slopes: tuple[Term, ...]
    columns: tuple[str, ...]  # that they multiply
    place: slice  # of those, in the design of the whole term

    @property
    def labels(self) -> list[str]:
        return [f"{column} | {self.term.name}" for column in self.columns]

    @property
    def components(self) -> list[str]:
        """The names of their spreads, and then of their correlations."""
        pairs = combinations(range(len(self.columns)), 2)
        return [*(f"sd({x})" for x in self.labels), *(f"cor({self.columns[i]}, {self.labels[j]})" for i, j in pairs)]

    def design(self, values: Values, n_rows: int) -> Array:
        return design(self.slopes, self.term.intercept, values, n_rows)[:, self.place]


@dataclass(frozen=True)
class Spec:
    """A formula with all that it learnt from the training rows."""

    parsed: Formula = field(repr=False)
    outcome: Outcome
    predictors: dict[str, Predictor]
    terms: tuple[Term, ...]
    columns: tuple[str, ...]
    conventions: Conventions
    learnt: Mapping[str, State] = field(repr=False)
    inputs: dict[str, Predictor] = field(
        repr=False
    )  # the predictors, and any other columns that the formula computes with
    offsets: tuple[Factor, ...] = ()
    groups: tuple[Varying, ...] = ()
    matched: str | None = None  # the column of matched sets
    survey: Survey | None = None
    levels: Mapping[str, GroupLevels] = field(default_factory=dict, repr=False, compare=False)  # by the groups' name

    @property
    def formula(self) -> str:
        return self.parsed.text

    @property
    def intercept(self) -> bool:
        return self.parsed.intercept

    @property
    def factors(self) -> tuple[Factor, ...]:
        return tuple({factor.node: factor for term in self.terms for factor in term.factors}.values())

    @property
    def slope_factors(self) -> tuple[Factor, ...]:
        """Those of the slopes that differ by group."""
        return tuple({x.node: x for group in self.groups for term in group.slopes for x in term.factors}.values())

    @property
    def row_inputs(self) -> list[str]:
        """The columns that a block of rows keeps."""
        return list(dict.fromkeys([*self.predictors, *(name for x in self.slope_factors for name in x.predictors)]))

    @property
    def components(self) -> list[str]:
        return [name for group in self.groups for name in group.components]

    @cached_property
    def effect_places(self) -> list[NDArray[np.intp]]:
        """Where each term's effects are in the vector of them all, shape (groups, effects)."""
        shapes = [(len(self.levels[group.term.name]), len(group.columns)) for group in self.groups]
        starts = np.cumsum([0, *(count * width for count, width in shapes)])
        return [
            np.arange(start, end).reshape(shape) for (start, end), shape in zip(pairwise(starts), shapes, strict=True)
        ]

    @property
    def offset_text(self) -> str:
        return " + ".join(factor.node.parts[0].label for factor in self.offsets)

    def design(self, values: Values, n_rows: int) -> Array:
        """The (rows, columns) design in the user's units, in Fortran order."""
        return design(self.terms, self.intercept, values, n_rows)

    @property
    def has_many_levels(self) -> bool:
        return any(term.has_many_levels for term in self.terms)

    @property
    def coded_width(self) -> int:
        """The numbers in a row of the coded design. A code takes two."""
        return self.intercept + sum(2 if term.has_many_levels else term.width for term in self.terms)

    def coded_design(self, values: Values, n_rows: int) -> CodedDesign:
        """The same for a formula with a term of many levels."""
        return coded_design(self.terms, self.intercept, values, n_rows)

    def worked_out(self, block: RowBlock) -> RowBlock:
        """From a block of the inputs to one of the predictors, with its offset."""
        if not self.offsets:
            return block
        offset = np.sum([factor.evaluate(block.values)[:, 0] for factor in self.offsets], axis=0)
        return replace(block, values={name: block.values[name] for name in self.row_inputs}, offset=offset)

    @property
    def is_weighted(self) -> bool:
        """By a survey's weights."""
        return bool(self.survey and self.survey.weights)

    def plus(self, terms: str) -> "Spec":
        """With further terms of the same predictors, as they would be typed."""
        formula = expand(f"{self.formula} + {terms}", self.parsed.others)
        wider = build(formula, self.outcome, self.inputs, self.learnt, self.conventions)
        return replace(wider, matched=self.matched, survey=self.survey, levels=self.levels)

    def only(self, *predictors: str) -> "Spec":
        """These predictors' terms alone, with any offset and groups. One that no such term has gets its own factors."""
        for name in predictors:
            if name not in self.predictors:
                raise unknown("predictor", name, self.predictors)
        terms = [tuple(f.node for f in term.factors) for term in self.terms if set(term.predictors) <= set(predictors)]
        covered = {name for term in terms for node in term for name in node.names()}
        for name in (name for name in predictors if name not in covered):
            terms += [(f.node,) for f in self.factors if f.predictors == (name,)] or [(column(name),)]
        terms.sort(key=len)
        text = f"{quoted(self.outcome.name)} ~ {' + '.join(':'.join(node.text for node in term) for term in terms)}"
        formula = replace(self.parsed, text=text, intercept=True, terms=tuple(terms), others=(), predictors=predictors)
        narrower = build(formula, self.outcome, self.inputs, self.learnt, self.conventions)
        return replace(narrower, matched=self.matched, survey=self.survey, levels=self.levels)


def _varying(formula: Formula, term: GroupTerm, scope: Scope) -> list[Varying]:
    slopes, columns = lay_out(replace(formula, intercept=term.intercept, terms=term.slopes), scope)
    places = [slice(None)] if term.correlated else [slice(j, j + 1) for j in range(len(columns))]
    return [Varying(term, slopes, columns[place], place) for place in places]


def build(
    formula: Formula,
    outcome: Outcome,
    predictors: Mapping[str, Predictor],
    learnt: Mapping[str, State],
    conventions: Conventions,
) -> Spec:
    inputs = {name: predictors[name] for name in formula.inputs}
    used = {name: inputs[name] for name in formula.predictors}
    kept = {node.key: learnt[node.key] for factor in formula.factors for node in walk(factor) if node.key in learnt}
    scope = scope_of(inputs, kept)
    offsets = tuple(as_factor(node, scope) for node in formula.offsets)
    groups = tuple(one for term in formula.groups for one in _varying(formula, term, scope))
    return Spec(formula, outcome, used, *lay_out(formula, scope), conventions, kept, inputs, offsets, groups)
