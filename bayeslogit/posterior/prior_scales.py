"""The columns on which regression priors are stated: free of units, origins, reference levels and wild values."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeslogit.blocks import Array, in_threads
from bayeslogit.data import RowBlock, Spec, Table
from bayeslogit.estimation.standardisation import Standardisation
from bayeslogit.formula.design import Factor, Term
from bayeslogit.formula.training import weighted_quantiles

FENCE = 3  # interquartile ranges beyond the quartiles

type Columns = Callable[[RowBlock], Array]


@dataclass(frozen=True)
class PriorSpace:
    """What one unit on each prior coordinate does to the flat working coefficients."""

    intercepts: Array  # (coefficients, coordinates): the log-odds at the centre
    slopes: Array  # (coefficients, coordinates): a step of one unit in a term
    term: NDArray[np.intp]  # (coordinates,): the position of each slope's term in `variances`
    variances: Array  # what each term adds to the variance of the log-odds across the rows, at a prior scale of 1
    spec: Spec
    standardisation: Standardisation
    totals: Array


class _Measures(NamedTuple):
    """Of some columns, with their wild values pulled in."""

    centre: Array
    unit: Array
    variance_kept: float  # the share of their variance, in those units, that is left once that is done


def level_steps(levels: int, full: bool = False) -> Array:
    """From one coordinate a level to coefficients, such that the step between any two levels has variance 1."""
    if full:
        return np.column_stack([np.ones(levels), np.eye(levels)]) / np.sqrt(2)
    return np.eye(1) if levels == 2 else np.column_stack([-np.ones(levels - 1), np.eye(levels - 1)]) / np.sqrt(2)


def _landmarks(sample: RowBlock, trials: Array, columns: Columns) -> Array:
    return np.array([[*weighted_quantiles(x, trials, [0.25, 0.75]), x.min(), x.max()] for x in columns(sample).T])


def _fenced_sums(measures: list[Columns], marks: list[Array], block: RowBlock) -> Array:
    """For each column: sums and sums of squares about its lower quartile, fenced and raw, and rows at no extreme."""
    trials, sums = block.counts.sum(axis=1), []
    for columns, landmarks in zip(measures, marks, strict=True):
        for x, (lower, upper, least, most) in zip(columns(block).T, landmarks, strict=True):
            reach = FENCE * (upper - lower) if upper > lower else np.inf
            pulled = np.clip(x - lower, -reach, upper - lower + reach)
            moments = [trials @ deviation**power for deviation in (pulled, x - lower) for power in (1, 2)]
            sums.append([*moments, np.count_nonzero((x != least) & (x != most))])
    return np.array(sums)


def _measure(table: Table, measures: dict[str, Columns], residuals: set[str]) -> dict[str, _Measures]:
    if not measures:
        return {}
    functions = list(measures.values())
    marks = list(in_threads(partial(_landmarks, table.sample, table.sample.counts.sum(axis=1)), functions))
    for label, landmarks in zip(measures, marks, strict=True):
        if label in residuals:  # equal residuals differ by rounding, which is no range at all
            tied = np.isclose(landmarks[:, 0], landmarks[:, 1], rtol=1e-7, atol=0)
            landmarks[tied, 1] = landmarks[tied, 0]
    sums = table.blocks.total(partial(_fenced_sums, functions, marks)) / table.totals.sum()
    found, parts = {}, np.split(sums, np.cumsum([len(landmarks) for landmarks in marks])[:-1])
    for label, landmarks, part in zip(measures, marks, parts, strict=True):
        mean, square, raw_mean, raw_square, between = part.T
        variance = np.maximum(square - mean**2, 0)
        unit = np.sqrt(variance)
        if label not in residuals:
            unit = np.where(between == 0, landmarks[:, 3] - landmarks[:, 2], unit)
        unit = np.where(unit > 0, unit, 1)
        fenced, raw = (variance / unit**2).sum(), ((raw_square - raw_mean**2) / unit**2).sum()
        found[label] = _Measures(landmarks[:, 0] + mean, unit, float(fenced / raw) if raw > fenced else 1.0)
    return found


def _factor_columns(factor: Factor, block: RowBlock) -> Array:
    return factor.evaluate(block.values)


def _term_columns(spec: Spec, term: Term, block: RowBlock) -> Array:
    return spec.design(block.values, len(block))[:, term.columns]


def _combined(spec: Spec, standardisation: Standardisation, combination: Array, block: RowBlock) -> Array:
    return (spec.design(block.values, len(block)) - standardisation.centre) @ (
        combination / standardisation.scale[:, None]
    )


def _column_sums(spec: Spec, block: RowBlock) -> Array:
    return block.trials @ spec.design(block.values, len(block))


def _standardised_means(table: Table, standardisation: Standardisation) -> Array:
    if table.spec.intercept:  # the factor is triangular, so this row is each column's projection on the intercept
        return standardisation.factor[0]
    return table.blocks.total(partial(_column_sums, table.spec)) / table.totals.sum() / standardisation.scale


def prior_space(table: Table, standardisation: Standardisation) -> PriorSpace:
    spec, position = table.spec, np.arange(len(standardisation.scale))
    terms = [term for term in spec.terms if standardisation.kept[term.columns].any()]
    measures: dict[str, Columns] = {
        factor.label: partial(_factor_columns, factor) for t in terms for factor in t.factors if factor.levels is None
    }
    residuals, to_centre, combinations = set(), set(), []
    uses = [set(term.predictors) for term in terms]
    for i, term in enumerate(terms):
        # The term's columns as combinations of the standardised ones, which differ only by a constant.
        combination = (position[:, None] == position[term.columns]) * standardisation.scale[term.columns]
        within = [j for earlier in range(i) if uses[earlier] <= uses[i] for j in position[terms[earlier].columns]]
        numeric = any(factor.levels is None for factor in term.factors)
        if within or (spec.intercept and not numeric):
            on = [0, *within] if spec.intercept else within
            combination[on] -= np.linalg.lstsq(
                standardisation.factor[:, on], standardisation.factor @ combination, rcond=1e-11
            )[0]
            if numeric and len(term.factors) == 1:
                residuals.add(term.factors[0].label)
                measures[term.factors[0].label] = partial(_combined, spec, standardisation, combination)
        elif spec.intercept:
            to_centre.add(i)
            measures.setdefault(term.label, partial(_term_columns, spec, term))
        combinations.append(combination)
    measured = _measure(table, measures, residuals)
    slopes, variances, means = [], [], _standardised_means(table, standardisation)
    for i, (term, combination) in enumerate(zip(terms, combinations, strict=True)):
        if i in to_centre:
            combination[0] = standardisation.centre[term.columns] - measured[term.label].centre
        steps = [
            level_steps(len(factor.levels), full) if factor.levels else np.diag(1 / measured[factor.label].unit)
            for factor, full in zip(term.factors, term.full, strict=True)
        ]
        slopes.append(combination @ reduce(np.kron, reversed(steps)))
        kept = np.prod([measured[factor.label].variance_kept for factor in term.factors if factor.levels is None])
        variances.append(
            kept * (((standardisation.factor @ slopes[-1]) ** 2).sum() - ((means @ slopes[-1]) ** 2).sum())
        )
    classes = level_steps(len(table.totals))
    owners = np.repeat(np.arange(len(slopes)), [part.shape[1] for part in slopes])
    return PriorSpace(
        intercepts=np.kron(classes, standardisation.coordinates[:, : int(spec.intercept)]),
        slopes=np.kron(classes, standardisation.coordinates @ np.hstack([np.zeros((len(position), 0)), *slopes])),
        term=np.tile(owners, classes.shape[1]),
        variances=np.array(variances),
        spec=spec,
        standardisation=standardisation,
        totals=table.totals,
    )
