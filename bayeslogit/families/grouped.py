"""Logistic and ordinal regressions with Normal effects for groups, by maximum likelihood."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from bayeslogit.blocks import Array
from bayeslogit.data import Spec, Table, groups
from bayeslogit.data.merging import merged_sample
from bayeslogit.data.spec import Varying
from bayeslogit.errors import InputError, Notice, listing
from bayeslogit.estimation.estimate import Estimate, Rooted
from bayeslogit.estimation.integrated import Factor, Integrated, IntegratedSurface, Unbounded, in_groups
from bayeslogit.estimation.laplace import MOST_DENSE, Laplace
from bayeslogit.estimation.maximum import Surface, find_maximum
from bayeslogit.estimation.quadrature import NODES, Quadrature
from bayeslogit.estimation.standardisation import Standardisation
from bayeslogit.families.family import Coefficients
from bayeslogit.families.logistic import Logistic
from bayeslogit.families.ordinal import Ordinal
from bayeslogit.families.regression import Regressed
from bayeslogit.families.rowwise import Rowwise
from bayeslogit.families.working import working_rows
from bayeslogit.likelihood.rows import Rows
from bayeslogit.posterior.draws import Sampling

FEW_GROUPS = 30  # 95% limits for a predictor of whole groups cover about 93% of the time with these, and 90% with half
ONLY_THE_MLE = (
    "A model with group effects has an MLE, from bl.mle in Python, with its coefficients, odds ratios, tests, "
    "group_variation() and group_effects(). It has no posterior, risks, predictions, report or saved file."
)


class FittedTerm(NamedTuple):
    varying: Varying
    factor: int  # its place among the likelihood's factors
    block: slice  # and among its effects
    members: dict[str, NDArray[np.intp]]  # each group's code in each of the columns that make it
    to_user: Array  # from its orthonormal effects to those on the user's columns

    @property
    def n_groups(self) -> int:
        return len(self.members[self.varying.term.by[0]])


@dataclass(frozen=True)
class GroupedSurface(IntegratedSurface):
    terms: tuple[FittedTerm, ...] = ()


def _orthonormal(group: Varying, rows: Rows) -> tuple[Array, Array]:
    """The term's columns with a mean square of 1, so that neither units nor origins matter; and the way back."""
    columns, trials = np.column_stack([rows.structure[label] for label in group.labels]), rows.counts.sum(axis=1)
    root = np.linalg.qr(columns * np.sqrt(trials / trials.sum())[:, None], "r")
    to_user = np.linalg.inv(root)
    return columns @ to_user, to_user


def _few_groups(terms: Sequence[FittedTerm]) -> Iterator[Notice]:
    for name, count in {term.varying.term.name: term.n_groups for term in terms}.items():
        if count < FEW_GROUPS:
            yield Notice(
                "few_groups",
                f"With only {count} groups of '{name}', the MLE tends to understate their spread. So its limits, and "
                "those of the intercept and of predictors that are constant within a group, are somewhat too narrow.",
            )


def n_spreads(spec: Spec) -> int:
    return sum(len(group.columns) * (len(group.columns) + 1) // 2 for group in spec.groups)


class Grouped(Rowwise):
    """Its problem is that of the same model without groups. The spreads follow that one's parameters."""

    scores_rows = False
    takes_codes = False
    why_no_probabilities = ONLY_THE_MLE

    def lengths(self, table: Table, sampling: Sampling) -> NoReturn:
        raise InputError(ONLY_THE_MLE)

    def coefficients(self, spec: Spec, standardisation: Standardisation) -> Coefficients:
        names, weights = super().coefficients(spec, standardisation)
        return Coefficients(names, np.pad(weights, ((0, 0), (0, n_spreads(spec)))))

    def smaller(self, problem: Regressed, columns: Array) -> Array:
        return linalg.block_diag(super().smaller(problem, columns), np.eye(n_spreads(problem.table.spec)))

    def checked(self, problem: Regressed, estimate: Estimate) -> Estimate:
        """The test of proportional odds takes rows to be independent."""
        return estimate

    def _start(self, problem: Regressed) -> Array:
        """The MLE without groups. What separates the rows there does so whatever their effects are."""
        if problem.standardisation.wide:
            raise InputError("The design's columns outnumber its distinct rows, so there is no MLE. Use fewer terms.")
        top = find_maximum(problem.data, self.start(problem))
        if top.separation:
            names = np.array(self.coefficient_names(problem.table.spec, problem.standardisation))
            diverging = names[top.separation.diverges(self._to_user(problem)[:, : problem.data.size])]
            raise InputError(
                f"Separation: the predictors {self.ruled_out(problem, top.separation)}, so there is no MLE. These "
                f"coefficients diverge: {listing(diverging, 12)}. Merge levels, or leave those predictors out."
            )
        return top.point

    def _likelihood(self, problem: Regressed) -> tuple[Integrated, tuple[FittedTerm, ...]]:
        spec, block = problem.table.spec, merged_sample(problem.table)
        rows, by_factor = working_rows(spec, problem.standardisation, block), groups.fewest_first(spec, block)
        (binomial, source), factors, terms = self.independent_rows(rows), list[Factor](), []
        for codes, own in by_factor:
            made = [_orthonormal(group, rows) for group in own]
            members = groups.members(block, codes, own[0].term.by)
            terms += [(group, len(factors), members, back) for group, (_, back) in zip(own, made, strict=True)]
            factors.append(Factor(codes[source], [columns[source] for columns, _ in made]))
        nested = groups.are_nested([codes for codes, _ in by_factor])
        order = np.lexsort([factor.codes for factor in factors[:: -1 if nested else 1]])
        given = (*in_groups(binomial, factors, order), problem.data.shared, self._start(problem))
        likelihood = Quadrature(*given, (NODES[0],) * len(factors)) if nested else Laplace(*given)
        return likelihood, tuple(
            FittedTerm(group, factor, at, members, back)
            for (group, factor, members, back), at in zip(terms, likelihood.blocks, strict=True)
        )

    def maximise(self, problem: Regressed) -> tuple[Estimate, Surface | None]:
        likelihood, terms = self._likelihood(problem)
        names = listing(dict.fromkeys(term.varying.term.name for term in terms))
        crossed = isinstance(likelihood, Laplace)
        if not likelihood.is_affordable:
            raise InputError(
                f"Of {names}, which are crossed, all but the largest may have {MOST_DENSE:,} effects together. "
                "Use fewer slopes, or a sample of the groups."
                if crossed
                else f"The groups of {names} have too many effects for their size. Use fewer slopes."
            )
        try:
            top = likelihood.find_maximum()
        except Unbounded:
            raise InputError(
                f"There is no MLE: the likelihood keeps rising as the spread of {names} grows. That happens when the "
                "outcome hardly varies within a group, given the predictors. Analyse one row for each group."
            ) from None
        message = (
            f"The groups of {names} are crossed, so the likelihood is Laplace's approximation. With so few events or "
            "non-events in a typical group, that tends to understate the spreads and bring odds ratios nearer to 1."
            if crossed
            else f"The effects of {names} spread too widely to be integrated out exactly, so the estimates and the "
            "log-likelihood are approximate."
        )
        notices = (Notice("approximate_likelihood", message),) * top.in_doubt + tuple(_few_groups(terms))
        estimate = Estimate(True, top.point, Rooted(top.root), top.value, len(top.point), notices)
        return estimate, GroupedSurface(top.likelihood, top.point, top.root, top.value, None, terms=terms)


class GroupedLogistic(Grouped, Logistic):
    title = "logistic regression with group effects"


class GroupedOrdinal(Grouped, Ordinal):
    title = "ordinal regression with group effects"
