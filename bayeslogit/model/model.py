"""A model: all that it takes to turn parameters and rows into probabilities. It holds neither."""

import json
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from bayeslogit.blocks import Array
from bayeslogit.data import RowBlock, Spec
from bayeslogit.estimation.standardisation import Standardisation
from bayeslogit.families import AnyFamily, Ratios
from bayeslogit.families.family import Coefficients
from bayeslogit.families.working import working_rows
from bayeslogit.imputation.covariates import CovariateModel
from bayeslogit.labels import Levels
from bayeslogit.likelihood.coded import product
from bayeslogit.likelihood.parameters import Layout
from bayeslogit.likelihood.rows import Rows
from bayeslogit.model.quantities import Linear

NEGLIGIBLE = 1e-9  # of a sum's largest term: what is left where large numbers cancel


@dataclass(frozen=True)
class Model:
    family: AnyFamily
    spec: Spec
    standardisation: Standardisation
    case_control: bool = False  # its probabilities aren't absolute risks
    covariate_model: CovariateModel | None = None  # for scoring rows with gaps

    @property
    def classes(self) -> Levels:
        return self.spec.outcome.classes

    @property
    def n_equations(self) -> int:
        return self.family.n_equations(len(self.classes))

    @property
    def constant_ratios(self) -> bool:
        return self.family.ratios is Ratios.CONSTANT

    @property
    def ratios_at_a_profile(self) -> bool:
        return self.family.ratios is Ratios.AT_A_PROFILE

    @property
    def averaged_ratios(self) -> bool:
        return self.family.ratios is Ratios.AVERAGED

    @cached_property
    def layout(self) -> Layout:
        return self.family.layout(len(self.classes), self.standardisation.matrix.shape[1])

    @cached_property
    def coefficients(self) -> Coefficients:
        return self.family.coefficients(self.spec, self.standardisation)

    def rows(self, block: RowBlock, design: Array | None = None) -> Rows:
        return working_rows(self.spec, self.standardisation, block, design)

    def rows_of(self, design: Array) -> Rows:
        """From a design in the user's units. They have no offset, and are of a typical group: its effects are zero."""
        return Rows(self.standardisation.working(design), np.empty((len(design), 0)))

    def log_odds(self, parameters: Array, rows: Rows) -> Array:
        """Each class against the first, shape (draws, classes - 1, rows)."""
        return self.family.log_odds(self.layout.split(parameters), rows)

    def log_proba(self, parameters: Array, rows: Rows) -> Array:
        """Shape (draws, rows, classes)."""
        return self.family.log_proba(self.layout.split(parameters), rows).mT

    def proba(self, parameters: Array, rows: Rows) -> Array:
        return self.family.proba(self.layout.split(parameters), rows).mT

    def estimable(self, combinations: Array, predictor: str | None = None) -> NDArray[np.bool_]:
        """Whether the data can tell these rows or contrasts. Other predictors that are wholly aliased don't count."""
        terms, kept = self.spec.terms, self.standardisation.kept
        in_model = {predictor} | {name for term in terms if kept[term.columns].any() for name in term.predictors}
        ignoring = np.zeros(len(kept), bool)
        for term in terms:
            ignoring[term.columns] = not in_model.issuperset(term.predictors)
        return self.standardisation.estimable(combinations, ignoring) & np.isfinite(combinations).all(axis=1)

    def _in_each_equation(self, weights: Array, sums: list[dict[str, float]], multiples: Array) -> Linear:
        classes = [{}] if self.n_equations == 1 else [{"": str(label)} for label in self.classes[1:]]
        labels = [json.dumps(which | terms, ensure_ascii=False) for which in classes for terms in sums]
        return Linear(np.kron(np.eye(len(classes)), weights), labels, np.tile(multiples, len(classes)))

    def each_coefficient(self) -> Linear:
        """Those that aren't aliased, equation by equation."""
        (names, weights), kept = self.coefficients, np.flatnonzero(self.coefficients.kept)
        return self._in_each_equation(weights[kept], [{names[j]: 1.0} for j in kept], np.ones(len(kept)))

    def differences(self, combinations: Array) -> Linear:
        """In the linear predictor, between rows of the design that differ by `combinations` (count, columns)."""
        start, (names, weights) = int(self.spec.intercept), self.coefficients
        combinations, first = combinations[:, start:], len(names) - len(self.spec.columns) + start
        sizes = np.abs(combinations) * np.linalg.norm(weights[first:], axis=1)
        sums, multiples = [], np.ones(len(combinations))
        for i, (combination, size) in enumerate(zip(combinations, sizes, strict=True)):
            used = np.flatnonzero(size > NEGLIGIBLE * size.max(initial=0))
            multiples[i] = combination[used[0]] if len(used) else 1
            sums.append({names[first + j]: float(f"{combination[j] / multiples[i]:.9g}") for j in used})
        return self._in_each_equation(product(combinations, weights[first:]), sums, multiples)
