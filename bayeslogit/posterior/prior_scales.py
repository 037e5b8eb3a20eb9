"""The columns on which regression priors are stated: free of units, origins, reference levels and wild values."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeslogit.blocks import Array, in_threads
from bayeslogit.data import RowBlock, Spec, Table
from bayeslogit.data.spec import Varying
from bayeslogit.estimation.standardisation import Standardisation
from bayeslogit.formula.design import Factor, Term
from bayeslogit.formula.training import weighted_quantiles

FENCE = 3  # interquartile ranges beyond the quartiles: Tukey's far fence, to which wild values are pulled in
TIED = 1e-7  # a relative difference between residuals that is only rounding
COLLINEAR = 1e-11  # a relative singular value of the earlier columns that is only rounding

type Columns = Callable[[RowBlock], Array]


@dataclass(frozen=True)
class PriorSpace:
    """What one unit on each prior coordinate does to the flat parameters."""

    origin: Array  # (parameters,): where every coordinate is zero
    intercepts: Array  # (parameters, coordinates): the log-odds at the centre
    slopes: Array  # (parameters, coordinates): a step of one unit in a term
    term: NDArray[np.intp]  # (coordinates,): the position of each slope's term in `variances`
    variances: Array  # what each term adds to the variance of the log-odds across the rows, at a prior scale of 1
    spec: Spec
    to_user: Array  # (design columns, parameters of one equation); a row is zero for a column with no coefficient
    totals: Array
    n_own: int = 0  # the first parameters, if the family gives those a prior of its own

    @property
    def n_equations(self) -> int:
        return len(self.origin) // self.to_user.shape[1]


class _Measures(NamedTuple):
    """Of some columns, with their wild values pulled in."""

    centre: Array
    unit: Array
    variance_kept: float  # the share of their variance, in those units, that is left once that is done


def level_steps(levels: int, full: bool = False) -> Array:
    """From one coordinate a level to coefficients, such that the step between any two levels has variance 1.

    Each level has an independent effect of variance 1/2, and a coefficient is its level's less the reference's.
    """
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
            tied = np.isclose(landmarks[:, 0], landmarks[:, 1], rtol=TIED, atol=0)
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


class _Apart(NamedTuple):
    """Terms with their overlap removed, as combinations of the standardised columns."""

    combinations: list[Array]  # each (design columns, the term's columns)
    measures: dict[str, Columns]  # the columns whose centres and units are needed, by label
    residuals: set[str]  # those that are what earlier terms leave of a factor, as of x² after x
    to_centre: set[int]  # the terms that are still to be centred


def _set_apart(spec: Spec, standardisation: Standardisation, terms: list[Term]) -> _Apart:
    """Each term less its projection on the intercept and on the earlier terms whose predictors it contains.

    That is what makes the prior of x:g and I(x^2) independent of x's origin and g's reference level.
    """
    factor, position = standardisation.factor, np.arange(len(standardisation.scale))
    numeric = {one.label: one for term in terms for one in term.factors if one.levels is None}
    apart = _Apart([], {label: partial(_factor_columns, one) for label, one in numeric.items()}, set(), set())
    uses = [set(term.predictors) for term in terms]
    for i, term in enumerate(terms):
        # The term's columns differ from the standardised ones, times their scales, only by a constant.
        combination = (position[:, None] == position[term.columns]) * standardisation.scale[term.columns]
        within = [j for earlier in range(i) if uses[earlier] <= uses[i] for j in position[terms[earlier].columns]]
        has_numbers = any(one.levels is None for one in term.factors)
        if within or (spec.intercept and not has_numbers):
            on = [0, *within] if spec.intercept else within
            combination[on] -= np.linalg.lstsq(factor[:, on], factor @ combination, rcond=COLLINEAR)[0]
            if has_numbers and len(term.factors) == 1:
                apart.residuals.add(term.factors[0].label)
                apart.measures[term.factors[0].label] = partial(_combined, spec, standardisation, combination)
        elif spec.intercept:
            apart.to_centre.add(i)
            apart.measures.setdefault(term.label, partial(_term_columns, spec, term))
        apart.combinations.append(combination)
    return apart


def _unit_steps(table: Table, standardisation: Standardisation, terms: list[Term]) -> tuple[list[Array], Array]:
    """For each term: its steps of one unit, on the standardised columns; and the variance across rows of their sum."""
    apart = _set_apart(table.spec, standardisation, terms)
    measured = _measure(table, apart.measures, apart.residuals)
    slopes: list[Array] = []
    variances, means = [], _standardised_means(table, standardisation)
    for i, (term, combination) in enumerate(zip(terms, apart.combinations, strict=True)):
        if i in apart.to_centre:
            combination[0] = standardisation.centre[term.columns] - measured[term.label].centre
        steps = [
            level_steps(len(factor.levels), full) if factor.levels else np.diag(1 / measured[factor.label].unit)
            for factor, full in zip(term.factors, term.full, strict=True)
        ]
        slopes.append(combination @ reduce(np.kron, reversed(steps)))
        mean_square, squared_mean = (((x @ slopes[-1]) ** 2).sum() for x in (standardisation.factor, means))
        kept = np.prod([measured[factor.label].variance_kept for factor in term.factors if factor.levels is None])
        variances.append(kept * (mean_square - squared_mean))
    return slopes, np.array(variances)


def prior_space(
    table: Table, working: Standardisation, origin: Array, classes: int, whole: Standardisation | None = None
) -> PriorSpace:
    """For `classes - 1` linear predictors on the working columns.

    Units are measured on the `whole` table's columns, if the working ones are something else.
    """
    spec, whole = table.spec, whole or working
    slopes, variances = _unit_steps(table, whole, [term for term in spec.terms if working.kept[term.columns].any()])
    coordinates, between = working.coordinates * (working.scale / whole.scale), level_steps(classes)
    owners = np.repeat(np.arange(len(slopes)), [part.shape[1] for part in slopes])
    return PriorSpace(
        origin=origin,
        intercepts=np.kron(between, coordinates[:, : int(spec.intercept and working.kept[0])]),
        slopes=np.kron(between, coordinates @ np.hstack([np.zeros((len(spec.columns), 0)), *slopes])),
        term=np.tile(owners, between.shape[1]),
        variances=variances,
        spec=spec,
        to_user=working.to_user,
        totals=table.totals,
    )


def varying_columns(table: Table, group: Varying) -> Array:
    """The matrix that takes the columns of a term of group effects to those on which their spreads' prior is stated.

    Each slope is for one unit. With a correlated intercept it's centred, and set apart as in `_set_apart`.
    """
    columns, roots = group.design(table.sample.values, table.n_rows), np.sqrt(table.sample.trials)[:, None]
    owners = [*[None] * group.term.intercept, *(term for term in group.slopes for _ in range(term.width))][group.place]
    matrix, centred = np.eye(len(owners)), owners[0] is None
    for j, term in enumerate(owners):
        if term is None:
            continue
        within = [i for i, x in enumerate(owners[:j]) if x and x != term and set(x.predictors) <= set(term.predictors)]
        if on := [0] * bool(centred and within) + within:
            matrix[on, j] = -np.linalg.lstsq(roots * columns[:, on], roots[:, 0] * columns[:, j], rcond=COLLINEAR)[0]
        own: dict[str, Columns] = {"": partial(_combined_varying, group, matrix[:, [j]])}
        centre, unit, _ = _measure(table, own, {""} if on else set())[""]
        matrix[0, j] -= centred * centre[0]
        matrix[:, j] /= unit[0]
    return matrix


def _combined_varying(group: Varying, combination: Array, block: RowBlock) -> Array:
    return group.design(block.values, len(block)) @ combination
