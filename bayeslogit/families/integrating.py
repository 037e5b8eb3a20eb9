"""From a table with groups to its integrated likelihood, and from that to the MLE and each group's effects."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayeslogit.blocks import Array, one_blas_thread
from bayeslogit.data import groups
from bayeslogit.data.merging import merged_sample
from bayeslogit.data.sets import any_member
from bayeslogit.errors import Notice, listing
from bayeslogit.estimation.estimate import Estimate, Rooted
from bayeslogit.estimation.integrated import Factor, Integrated, IntegratedSurface, Unbounded, in_groups
from bayeslogit.estimation.laplace import MOST_DENSE, Laplace
from bayeslogit.estimation.quadrature import NODES, Quadrature
from bayeslogit.families.regression import Regressed
from bayeslogit.families.rowwise import Rowwise
from bayeslogit.families.working import working_rows
from bayeslogit.likelihood.grouped_rows import Effects, Index
from bayeslogit.likelihood.links import Link
from bayeslogit.likelihood.spreads import Triangles

FEW_GROUPS = 30  # 95% limits for a predictor of whole groups cover about 93% of the time with these, and 90% with half
STEP = 1e-2  # standard errors, for the effects' derivatives


class Arranged(NamedTuple):
    """The likelihood has its factors from the fewest groups to the most, and only the groups that have rows."""

    likelihood: Integrated
    places: Index  # of its effects, by factor, effect and group, among the model's
    n_effects: int  # of the model

    def in_model(self, effects: list[Array]) -> Array:
        """From each factor's (groups, effects, ...) to (..., the model's effects)."""
        found = np.full((self.n_effects, *effects[0].shape[2:]), np.nan)
        found[self.places] = np.concatenate([np.concatenate(x.swapaxes(0, 1)) for x in effects])
        return found.T


def arranged(family: Rowwise, link: Link, problem: Regressed, start: Array) -> Arranged:
    spec, block = problem.table.spec, merged_sample(problem.table)
    rows, by_factor = working_rows(spec, problem.standardisation, block), groups.fewest_first(spec, block)
    assert rows.groups
    own = dict(zip(spec.groups, Triangles.of_sizes([len(x.columns) for x in spec.groups]).blocks, strict=True))
    (binomial, source), (columns, places) = family.independent_rows(rows), rows.groups
    factors = [Factor(codes[source], [columns[source, own[x]] for x in terms]) for codes, terms in by_factor]
    nested = groups.are_nested([codes for codes, _ in by_factor])
    order = np.lexsort([factor.codes for factor in factors[:: -1 if nested else 1]])
    grouped, blocks = in_groups(binomial, factors, order, link)
    by_term = dict(zip((x for _, terms in by_factor for x in terms), blocks, strict=True))
    given = (grouped, tuple(by_term[x] for x in spec.groups), problem.data.shared, start)
    return Arranged(
        Quadrature(*given, (NODES[0],) * len(factors)) if nested else Laplace(*given),
        np.concatenate([places[any_member(codes), own[x]].T.ravel() for codes, terms in by_factor for x in terms]),
        sum(x.size for x in spec.effect_places),
    )


@dataclass(frozen=True)
class EffectsAtTheMle:
    """Each takes passes over the rows, so it waits until it's asked for."""

    surface: IntegratedSurface
    arranged: Arranged

    @one_blas_thread
    def _at(self, point: Array) -> list[Effects]:
        """Of Lz."""
        likelihood = self.surface.likelihood
        loadings = (likelihood.loadings(point)[own, own] for own in likelihood.rows.own)
        return [Effects(z @ x.T, x @ root) for x, (z, root) in zip(loadings, likelihood.effects(point), strict=True)]

    @cached_property
    def _at_the_top(self) -> list[Effects]:
        return self._at(self.surface.point)

    @cached_property
    def mean(self) -> Array:
        return self.arranged.in_model([x.mean for x in self._at_the_top])

    @cached_property
    def root(self) -> Array:
        return self.arranged.in_model([x.root for x in self._at_the_top])

    @cached_property
    def shifts(self) -> Array:
        steps = STEP / np.maximum(np.abs(self.surface.root).max(axis=1, keepdims=True), 1)
        moved = (self._at(point) for point in self.surface.point + steps * self.surface.root)
        return (np.array([self.arranged.in_model([x.mean for x in found]) for found in moved]) - self.mean) / steps


def no_mle(problem: Regressed, *notices: Notice) -> tuple[Estimate, None]:
    return Estimate(False, None, None, np.nan, problem.data.size + len(problem.table.spec.components), notices), None


def _few_groups(problem: Regressed) -> Iterator[Notice]:
    for name, levels in problem.table.spec.levels.items():
        if len(levels) < FEW_GROUPS:
            yield Notice(
                "few_groups",
                f"With only {len(levels)} groups of '{name}', the MLE tends to understate their spread. So its limits "
                "for that, the intercept and predictors of whole groups are somewhat too narrow."
                " A posterior allows for that.",
            )


def maximum(problem: Regressed, found: Arranged) -> tuple[Estimate, IntegratedSurface | None]:
    names, crossed = listing(problem.table.spec.levels), isinstance(found.likelihood, Laplace)
    if not found.likelihood.is_affordable:
        cause = (
            f"of {names}, which are crossed, all but the largest have over {MOST_DENSE:,} effects together, and "
            "their groups overlap too much to do without a dense matrix"
            if crossed
            else f"the groups of {names} have too many effects for their size"
        )
        return no_mle(problem, Notice("no_mle", f"The MLE wasn't sought, as {cause}. A posterior has no such limit."))
    try:
        top = found.likelihood.find_maximum()
    except Unbounded:
        message = (
            f"There is no MLE: the likelihood keeps rising as the spread of {names} grows. That happens when the "
            "outcome hardly varies within a group, given the predictors. A posterior is finite, but leans on the "
            "prior. Consider analysing one row for each group."
        )
        return no_mle(problem, Notice("no_mle", message))
    message = (
        f"The groups of {names} are crossed, so the MLE is by Laplace's approximation. With so few events or "
        "non-events in a typical group, that tends to understate the spreads and bring odds ratios nearer to 1."
        if crossed
        else f"The effects of {names} spread too widely to be integrated out exactly, so the MLE and the "
        "log-likelihood are approximate."
    )
    notices = (Notice("approximate_likelihood", f"{message} A posterior is exact."),) * top.in_doubt
    notices += tuple(_few_groups(problem))
    effects = EffectsAtTheMle(top, found)
    estimate = Estimate(True, top.point, Rooted(top.root), top.value, len(top.point), notices)
    return replace(estimate, effects=effects, effort=top.likelihood.effort), top
