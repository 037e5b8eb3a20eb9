"""A table's gaps as they stand in one chain, and the sweep that redraws them."""

from collections.abc import Callable, Collection
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import linalg, sparse

from bayeslogit.blocks import Array
from bayeslogit.data import Predictor, RowBlock, Table, groups
from bayeslogit.data.gaps import filled_at_random
from bayeslogit.data.row_block import WEIGHT, is_gap
from bayeslogit.errors import InputError
from bayeslogit.formula.syntax import quoted
from bayeslogit.imputation.codings import Codes, Coding
from bayeslogit.imputation.regressions import Regression, Regressors, drawn, noise_of, regression
from bayeslogit.limits import MAX_IMPUTED_LEVELS, MAX_IMPUTED_ROWS

type Outcomes = Callable[[RowBlock], Array]  # log probabilities, shape (classes, rows)

TRIES, TRIES_WITH_AUXILIARY = 2, 6  # values proposed for a gap in one sweep
OUTCOME, WEIGHTS = "\0", ""  # names that no column has
LINKED = 0.01  # the level at which a predictor is taken to go with the sampling weights
IN_THE_FORMULA, BESIDES, FEW_PRODUCTS = 1.0, 0.2, 30  # prior scales of products' coefficients; and features
REBANDED = 3  # sweeps between two fits of a numeric column's bands
AGREEING = 5  # pairs within groups that chance would make differ: if none does, the column describes whole groups


def units_of(table: Table, block: RowBlock) -> Array:
    """How many people, or batches of trials, each row stands for. Each has predictors of its own."""
    if block.repeats is not None:
        return block.repeats
    return np.ones(len(block)) if table.spec.outcome.trials and WEIGHT not in block.structure else block.trials


def one_by_one(table: Table) -> RowBlock:
    """With each row of several observations and a gap repeated, since those needn't share its value."""
    block = table.sample
    if not table.spec.outcome.weights:
        return block
    copies = np.where(block.lacking(block.values), np.ceil(units_of(table, block).round(6)), 1)
    if copies.sum() > len(block) + MAX_IMPUTED_ROWS:
        raise InputError(
            f"The rows with gaps stand for over {MAX_IMPUTED_ROWS:,} observations, each of which would be imputed. If "
            f"'{table.spec.outcome.weights}' holds sampling weights, pass it in survey=bl.Survey(weights=...)."
        )
    repeats = None if block.repeats is None else block.repeats / copies
    shared, rows = replace(block, counts=block.counts / copies[:, None], repeats=repeats), np.arange(len(block))
    return shared.take(np.concatenate([rows, np.repeat(rows, copies.astype(int) - 1)]))


def coding_of(predictor: Predictor, x: NDArray[np.number], pooled: int = 1) -> Coding:
    if predictor.levels:
        return Coding.of_levels(len(predictor.levels))
    return Coding.of_numbers(np.asarray(x[~is_gap(x)], float), pooled)


def _factors(table: Table, block: RowBlock) -> list[Codes]:
    """Within whose groups a column's values may be alike, from the fewest groups to the most."""
    if (survey := table.spec.survey) and table.strata is not None and survey.identifiers:
        return [np.unique(block.clusters if survey.clusters else table.strata[block.clusters], return_inverse=True)[1]]
    return [codes for codes, _ in groups.fewest_first(table.spec, block)]


def _describes(units: Codes, x: NDArray[np.number]) -> bool:
    """Whether a column's known values are the same throughout each group, and not by chance."""
    units, values = units[known := ~is_gap(x)], np.unique(x[known], return_inverse=True)[1]
    n_groups, unlike = len(np.unique(units)), 1 - np.sum((np.bincount(values) / len(values)) ** 2)
    pairs = len(np.unique(units * (values.max() + 1) + values))
    return bool(pairs == n_groups and (len(units) - n_groups) * unlike >= AGREEING)


class Product(NamedTuple):
    """Of some columns, as a feature."""

    names: tuple[str, ...]
    scale: float  # of its coefficients' prior


def _products(table: Table, widths: dict[str, int], lacking: Collection[str], has_auxiliary: bool) -> list[Product]:
    """The formula's interactions; every other pair, if those are few; and for auxiliary columns, the outcome's."""
    found = {frozenset(term.predictors): IN_THE_FORMULA for term in table.spec.terms if len(term.predictors) > 1}
    pairs = [frozenset(pair) for pair in combinations(table.spec.predictors, 2)]
    of_outcome = [frozenset((OUTCOME, name)) for name in table.spec.predictors if name not in lacking]
    for more, scale in ((pairs, BESIDES), (of_outcome * has_auxiliary, IN_THE_FORMULA)):
        if sum(prod(widths[name] for name in pair) for pair in more) <= FEW_PRODUCTS:
            found = dict.fromkeys(more, scale) | found
    useful = (names for names in found if has_auxiliary or not names >= set(lacking))
    return [Product(tuple(sorted(names)), found[names]) for names in useful]


class Gaps(NamedTuple):
    """Where a column's are. Each is in one row, or in all of a group's if the column describes whole groups."""

    rows: Codes
    owners: Codes  # which gap each of those rows has
    groups: Codes | None  # of every row
    at: Codes  # each gap's row or group


def _gaps(x: NDArray[np.number], factors: list[Codes]) -> tuple[NDArray[np.number], Gaps]:
    """The column, with what other rows of a group settle filled in; and the gaps that are left."""
    units = next((units for units in factors if is_gap(x).any() and _describes(units, x)), None)
    if units is None:
        rows = np.flatnonzero(is_gap(x))
        return x, Gaps(rows, np.arange(len(rows)), None, rows)
    of_groups = np.full(units.max() + 1, x[is_gap(x)][0])
    of_groups[units[~is_gap(x)]] = x[~is_gap(x)]
    rows = np.flatnonzero(is_gap(x := of_groups[units]))
    at, owners = np.unique(units[rows], return_inverse=True)
    return x, Gaps(rows, owners, units, at)


@dataclass
class Column:
    """One that has a regression: a predictor with gaps, or an auxiliary column."""

    name: str
    place: int  # among the regressors' columns
    is_predictor: bool
    gaps: Gaps
    codes: Codes  # of every row
    model: Regression


@dataclass(frozen=True)
class Holed:
    """What every chain shares: the rows with a first filling, and where that is."""

    table: Table
    block: RowBlock
    gaps: dict[str, Gaps]  # of the predictors that have any
    codings: dict[str, Coding]

    def completed(self, cells: dict[str, NDArray[np.integer]]) -> RowBlock:
        """With these codes in the predictors' gaps, and without the auxiliary columns."""
        values = {name: self.block.values[name] for name in self.table.spec.row_inputs}
        for name, codes in cells.items():
            values[name], gaps = values[name].copy(), self.gaps[name]
            values[name][gaps.rows] = self.codings[name].values[codes][gaps.owners]
        return replace(self.block, values=values)


class Filler:
    def __init__(self, table: Table) -> None:
        spec, block = table.spec, one_by_one(table)
        factors, described = _factors(table, block), {name: spec.inputs[name] for name in spec.row_inputs}
        settled = {name: _gaps(x, factors) for name, x in block.values.items()}
        block = block.with_values({name: x for name, (x, _) in settled.items()})
        codings = {name: coding_of(x, block.values[name]) for name, x in (described | table.auxiliary).items()}
        gaps, block = (
            {name: found for name, (_, found) in settled.items()},
            filled_at_random(spec, block, lambda name, x: codings[name].values[codings[name].codes(x)]),
        )
        values = dict(block.values)
        for name, found in gaps.items():  # a group's rows start alike
            values[name] = values[name].copy()
            values[name][found.rows] = values[name][found.rows[np.unique(found.owners, return_index=True)[1]]][
                found.owners
            ]
        lacking = {name: gaps[name] for name in spec.predictors if len(gaps[name].rows)}
        self.holed = Holed(table, block.with_values(values), lacking, codings)

        # Predictors come first, then the outcome, and then whatever is modelled given both.
        columns = {name: (codings[name], codings[name].codes(values[name])) for name in codings}
        before, after = [columns[name] for name in described], {name: columns[name] for name in table.auxiliary}
        if block.offset is not None:
            before.append((coding := Coding.of_numbers(block.offset), coding.codes(block.offset)))
        weights = units_of(table, block)
        self._own = block.counts / weights[:, None]  # one unit's counts
        if spec.is_weighted:  # who was sampled may say something of the gaps
            coding = Coding.of_numbers(block.sampling_weights)
            after |= {WEIGHTS: (coding, coding.codes(block.sampling_weights))} if len(coding) > 1 else {}
            gaps[WEIGHTS], weights = _gaps(weights, [])[1], weights * weights.sum() / (weights @ weights)
        outcome = Coding.of_levels(len(table.totals)).features @ (block.counts.T / block.trials)
        self._plain = {name: columns[name][0].plain[:, columns[name][1]] for name in described}
        self._plain[OUTCOME] = outcome
        products = _products(table, {name: len(x) for name, x in self._plain.items()}, lacking.keys(), bool(after))
        features = [coding.features[:, codes] for coding, codes in (*before, *after.values())]
        self._regressors = Regressors.of([*features, outcome, *map(self._features, products)], weights)
        self._products = dict(enumerate(products, len(features) + 1))

        places = {name: at for at, name in enumerate(described) if name in lacking}
        self._columns = []
        for name, place in (places | {name: at for at, name in enumerate(after, len(before))}).items():
            (coding, codes), whole = (columns | after)[name], gaps[name].groups is not None
            _check_levels(name, coding)
            # An auxiliary column's means must be sums over the predictors with gaps, and so have no products of those.
            barred = {name, OUTCOME} if name in lacking else set(lacking)
            given = [at for at in range(max(place, len(before))) if at != place] + [len(features)] * (name in after)
            given += [at for at, product in self._products.items() if not barred & set(product.names)]
            size = len(self._regressors.matrix)
            model = regression(coding, self._regressors.given(given), size, () if whole else factors)
            if name == WEIGHTS and not any(self._is_linked(place, at, model, gaps[x]) for x, at in places.items()):
                continue  # weights that the other columns explain would only add noise
            self._columns.append(Column(name, place, name in lacking, gaps[name], codes, model))
        self._auxiliary = [column for column in self._columns if not column.is_predictor]
        self._now, self._sweeps = self.holed.block, 0

    def _is_linked(self, place: int, predictor: int, model: Regression, gaps: Gaps) -> bool:
        known = ~np.isin(np.arange(len(self.holed.block)), gaps.rows)
        return self._regressors.chance_of_no_link(place, predictor, model.given, known) < LINKED

    def _features(self, product: Product) -> Array:
        return product.scale * reduce(linalg.khatri_rao, (self._plain[name] for name in product.names))

    @property
    def cells(self) -> dict[str, NDArray[np.integer]]:
        """The codes in the predictors' gaps, as compactly as they can be held."""
        found = {}
        for column in (column for column in self._columns if column.is_predictor):
            found[column.name] = np.empty(len(column.gaps.at), np.min_scalar_type(len(column.model.coding)))
            found[column.name][column.gaps.owners] = column.codes[column.gaps.rows]
        return found

    def _update(self, column: Column, rng: Generator) -> tuple[Array, Codes, Array]:
        """Draw its regression. It returns the means, codes and weights of its rows, or of its groups."""
        regressors, codes, units = self._regressors, column.codes, column.gaps.groups
        if units is not None:
            sums = sparse.csr_array((regressors.weights, (units, np.arange(len(units)))))
            averages = (sums @ regressors.matrix[1:].T).T / sums.sum(axis=1)
            regressors, codes = Regressors.of([averages], np.ones(sums.shape[0])), np.zeros(sums.shape[0], np.intp)
            codes[units] = column.codes
        return column.model.update(regressors, codes, rng), codes, regressors.weights

    def _of_outcomes(self, column: Column, tried: Codes, outcomes: Outcomes) -> Array:
        """The log-likelihood of the rows with gaps, for each of several codes (tries, rows) in those."""
        rows, others = np.tile(column.gaps.rows, len(tried)), self.holed.table.spec.row_inputs
        own = {column.name: self.holed.codings[column.name].values[tried.ravel()]}
        # Only what the model needs, since taking rows is much of the work.
        needed = replace(
            self._now, values={name: self._now.values[name] for name in others if name not in own}, rows=None
        )
        block = needed.take(rows).with_values(own)
        with np.errstate(all="ignore"):  # where a term is undefined the result is NaN, which is never accepted
            return np.einsum("ktr,rk->tr", outcomes(block).reshape(-1, *tried.shape), self._own[column.gaps.rows])

    def _of_auxiliary(self, column: Column, tried: Codes) -> Array:
        """The same for the auxiliary columns that are modelled given this one."""
        rows, place, found = column.gaps.rows, self._regressors.places[column.place], np.zeros(tried.shape)
        later = [x.model for x in self._auxiliary if x.place > column.place and x.gaps.groups is None]
        features = self._regressors.matrix[:, rows] if later else np.zeros(0)
        for model in later:
            by_code = model.coefficients[:, place] @ column.model.coding.features
            rest = model.means(features, rows) - by_code[:, tried[0]]
            found += [model.log_density(rest + by_code[:, codes], rows) for codes in tried]
        return found

    def _alike(self, column: Column, outcomes: Outcomes) -> float:
        """How many rows of a cluster say as much as one would alone. A model with groups allows for that itself."""
        if column.gaps.groups is None or not self.holed.table.spec.survey:
            return 1.0
        k, block = int(self.holed.table.totals.argmax()), self._now
        residuals = block.counts[:, k] / block.trials - np.exp(outcomes(block)[k])
        return groups.effect_on_mean(column.gaps.groups, residuals, block.observed.sum(axis=1))

    def _redraw(self, column: Column, means: Array, outcomes: Outcomes, rng: Generator) -> None:
        """Propose from the column's regression, and accept by all that is modelled given the column."""
        (rows, owners, _, at), model = column.gaps, column.model
        uniform = rng.random((TRIES_WITH_AUXILIARY if self._auxiliary else TRIES, len(at)))
        offers = drawn(model.coding, means[:, None, at], uniform)
        tried = np.vstack([column.codes[rows], offers[:, owners]])
        logs = self._of_auxiliary(column, tried)
        if column.is_predictor:
            logs += self._of_outcomes(column, tried, outcomes) / self._alike(column, outcomes)
        heights, chosen = [np.bincount(owners, x) for x in logs], np.zeros(len(at), np.intp)
        present = np.nan_to_num(heights[0], nan=-np.inf)
        for attempt, (height, bar) in enumerate(zip(heights[1:], rng.exponential(size=offers.shape), strict=True), 1):
            accepted = height + bar > present
            chosen, present = np.where(accepted, attempt, chosen), np.where(accepted, height, present)
        column.codes[rows] = tried[chosen[owners], np.arange(len(rows))]
        if column.is_predictor:
            x = self._now.values[column.name].copy()
            x[rows] = self.holed.codings[column.name].values[column.codes[rows]]
            self._now = self._now.with_values({column.name: x})

    def sweep(self, outcomes: Outcomes, rng: Generator) -> None:
        """Given the model's parameters, as `outcomes` has them: draw each regression, and then its column's gaps."""
        self._sweeps += 1
        for column in self._auxiliary:
            self._update(column, rng)
        for column in self._columns:
            if not len(column.gaps.rows):
                continue
            (means, codes, weights), model = self._update(column, rng), column.model
            self._redraw(column, means, outcomes, rng)
            if model.coding.cuts is not None and self._sweeps % REBANDED == 0:
                shares = np.bincount(codes, weights, len(model.coding)) / weights.sum()
                model.coding = model.coding.fitted_to(shares, means[0], noise_of(means))
            self._regressors.change(column.place, model.coding.features[:, column.codes])
            self._plain[column.name] = model.coding.plain[:, column.codes]
            for at, product in self._products.items():
                if column.name in product.names:
                    self._regressors.change(at, self._features(product))

    def fork(self) -> "Filler":
        """A copy for another chain."""
        return deepcopy(self, {id(x): x for x in (self.holed, self._own, *(column.gaps for column in self._columns))})


def _check_levels(name: str, coding: Coding) -> None:
    if coding.cuts is None and len(coding) > MAX_IMPUTED_LEVELS:
        raise InputError(
            f"'{name}' has {len(coding):,} levels, and imputing can model at most {MAX_IMPUTED_LEVELS}. Pool the rare "
            f"ones, as lump({quoted(name)}) does in a formula, or give its gaps a level of their own."
        )
