"""The columns on which regression priors are stated: free of units, origins, reference levels and wild values."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from bayeslogit.blocks import Array, in_threads
from bayeslogit.estimation.basis import Basis
from bayeslogit.tables import Factor, Piece, Spec, Table, Term, weighted_quantiles

FENCE = 3  # interquartile ranges beyond the quartiles

type Columns = Callable[[Piece], Array]


@dataclass(frozen=True)
class PriorSpace:
    """What one unit on each prior coordinate does to the flat working coefficients."""

    intercepts: Array  # (coefficients, coordinates): the log-odds at the centre
    slopes: Array  # (coefficients, coordinates): a step of one unit in a term
    spec: Spec
    basis: Basis
    totals: Array


def level_steps(levels: int, full: bool = False) -> Array:
    """From one coordinate a level to coefficients, such that the step between any two levels has variance 1."""
    if full:
        return np.column_stack([np.ones(levels), np.eye(levels)]) / np.sqrt(2)
    return np.eye(1) if levels == 2 else np.column_stack([-np.ones(levels - 1), np.eye(levels - 1)]) / np.sqrt(2)


def _landmarks(sample: Piece, trials: Array, columns: Columns) -> Array:
    return np.array([[*weighted_quantiles(x, trials, [0.25, 0.75]), x.min(), x.max()] for x in columns(sample).T])


def _fenced_sums(measures: list[Columns], marks: list[Array], piece: Piece) -> Array:
    """For each column: the sum and sum of squares about its lower quartile, and the trials at neither extreme."""
    trials, sums = piece.counts.sum(axis=1), []
    for columns, landmarks in zip(measures, marks, strict=True):
        for x, (lower, upper, least, most) in zip(columns(piece).T, landmarks, strict=True):
            reach = FENCE * (upper - lower) if upper > lower else np.inf
            pulled = np.clip(x - lower, -reach, upper - lower + reach)
            sums.append([trials @ pulled, trials @ pulled**2, np.count_nonzero((x != least) & (x != most))])
    return np.array(sums)


def _measure(table: Table, measures: dict[str, Columns], residuals: set[str]) -> dict[str, tuple[Array, Array]]:
    """The centre and the unit of each column."""
    if not measures:
        return {}
    functions = list(measures.values())
    marks = list(in_threads(partial(_landmarks, table.sample, table.sample.counts.sum(axis=1)), functions))
    for label, landmarks in zip(measures, marks, strict=True):
        if label in residuals:  # equal residuals differ by rounding, which is no range at all
            tied = np.isclose(landmarks[:, 0], landmarks[:, 1], rtol=1e-7, atol=0)
            landmarks[tied, 1] = landmarks[tied, 0]
    sums = table.pieces.total(partial(_fenced_sums, functions, marks)) / table.totals.sum()
    found, parts = {}, np.split(sums, np.cumsum([len(landmarks) for landmarks in marks])[:-1])
    for label, landmarks, (mean, square, between) in zip(measures, marks, (part.T for part in parts), strict=True):
        unit = np.sqrt(np.maximum(square - mean**2, 0))
        if label not in residuals:
            unit = np.where(between == 0, landmarks[:, 3] - landmarks[:, 2], unit)
        found[label] = landmarks[:, 0] + mean, np.where(unit > 0, unit, 1)
    return found


def _factor_columns(factor: Factor, piece: Piece) -> Array:
    return factor.evaluate(piece.values)


def _term_columns(spec: Spec, term: Term, piece: Piece) -> Array:
    return spec.design(piece.values, len(piece))[:, term.columns]


def _combined(spec: Spec, basis: Basis, combination: Array, piece: Piece) -> Array:
    return (spec.design(piece.values, len(piece)) - basis.centre) @ (combination / basis.scale[:, None])


def prior_space(table: Table, basis: Basis) -> PriorSpace:
    spec, position = table.spec, np.arange(len(basis.scale))
    terms = [term for term in spec.terms if basis.kept[term.columns].any()]
    measures: dict[str, Columns] = {
        factor.label: partial(_factor_columns, factor) for t in terms for factor in t.factors if factor.levels is None
    }
    residuals, to_centre, combinations = set(), set(), []
    uses = [set(term.predictors) for term in terms]
    for i, term in enumerate(terms):
        # The term's columns as combinations of the standardised ones, which differ only by a constant.
        combination = (position[:, None] == position[term.columns]) * basis.scale[term.columns]
        within = [j for earlier in range(i) if uses[earlier] <= uses[i] for j in position[terms[earlier].columns]]
        numeric = any(factor.levels is None for factor in term.factors)
        if within or (spec.intercept and not numeric):
            on = [0, *within] if spec.intercept else within
            combination[on] -= np.linalg.lstsq(basis.factor[:, on], basis.factor @ combination, rcond=1e-11)[0]
            if numeric and len(term.factors) == 1:
                residuals.add(term.factors[0].label)
                measures[term.factors[0].label] = partial(_combined, spec, basis, combination)
        elif spec.intercept:
            to_centre.add(i)
            measures.setdefault(term.label, partial(_term_columns, spec, term))
        combinations.append(combination)
    measured = _measure(table, measures, residuals)
    slopes = [np.zeros((len(position), 0))]
    for i, (term, combination) in enumerate(zip(terms, combinations, strict=True)):
        if i in to_centre:
            combination[0] = basis.centre[term.columns] - measured[term.label][0]
        steps = [
            np.diag(1 / measured[factor.label][1]) if factor.levels is None else level_steps(len(factor.levels), full)
            for factor, full in zip(term.factors, term.full, strict=True)
        ]
        slopes.append(combination @ reduce(np.kron, reversed(steps)))
    classes = level_steps(len(table.totals))
    intercepts = basis.coordinates[:, : int(spec.intercept)]
    return PriorSpace(
        np.kron(classes, intercepts), np.kron(classes, basis.coordinates @ np.hstack(slopes)), spec, basis, table.totals
    )
