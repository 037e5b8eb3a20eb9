"""What a model expects in groups of the training rows, beside what was seen."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import chdtrc

from bayeslogit.blocks import Array, spans
from bayeslogit.data import RowBlock
from bayeslogit.data.groups import codes as group_codes
from bayeslogit.errors import InputError
from bayeslogit.evaluate import loo
from bayeslogit.evaluate.curves import quantile_bins
from bayeslogit.evaluate.intervals import deviance, wilson, with_odds_times
from bayeslogit.families.conditional import matched_sets
from bayeslogit.interpret.naming import Naming
from bayeslogit.interpret.population import in_the_sample, sample_weights
from bayeslogit.interpret.predictor_values import is_discrete, known_predictor, settings, typical
from bayeslogit.labels import shown_classes
from bayeslogit.model import Fitted, remembered
from bayeslogit.model.pooling import sampled_on_one_table

ROWS, SMOOTHED_CELLS = 100_000, 2000
RARE_ROWS = 5000  # of each class that a sample of the rows keeps, as far as there are so many
TABLED_PAIRS, PAIRED_LEVELS = 100, 12  # the worst pairs get tables; a pair pools the levels past the commonest

type Groups = NDArray[np.intp]


class Rates(NamedTuple):
    """A class's rates in the groups of one grouping."""

    predictors: tuple[str, ...]
    k: int
    table: pd.DataFrame

    @property
    def name(self) -> str:
        return " by ".join(self.predictors)

    @property
    def degrees(self) -> int:
        return max(len(self.table) - 1, 1)

    @property
    def chance(self) -> float:
        """Of so large a deviance, if the model is right."""
        return float(chdtrc(self.degrees, self.table["deviance"].sum()))

    @property
    def size(self) -> float:
        """The typical misfit beyond chance, in log-odds."""
        excess = max(self.table["deviance"].sum() - self.degrees, 0)
        return float(np.sqrt(excess / max(self.table.attrs["information"], 1e-300)))


class Grouping(NamedTuple):
    """A predictor as groups."""

    codes: Groups
    labels: list[str]


def design_effects(fit: Fitted, block: RowBlock, groups: Groups, errors: Array, variances: Array) -> Array:
    """For each group of a survey's rows: how many times as much their total error varies as independent rows' would.

    The clusters' totals tell it. Since those may be few, it's at least what the weights alone would make it.
    """
    plain = np.maximum(np.bincount(groups, variances), 1e-300)
    if not fit.facts.survey:
        return np.ones(len(plain))
    by_cluster = sparse.coo_array((errors, (groups, block.clusters))).tocsr()
    weighted = np.bincount(groups, variances * block.sampling_weights)
    return np.maximum(np.maximum(by_cluster.power(2).sum(axis=1), weighted) / plain, 1e-12)


@dataclass(frozen=True)
class Residuals:
    """The training rows, or a stated sample of them, with their fitted and left-out probabilities."""

    fit: Fitted
    cells: loo.Cells
    sampling_note: str

    @property
    def left(self) -> loo.LeftOut:
        self.fit.require_independence("Leaving out single rows")
        if not isinstance(self.cells, loo.LeftOut):
            raise InputError(self.fit.family.why_no_probabilities)
        return self.cells

    @cached_property
    def weights(self) -> Array | None:
        return sample_weights(self.fit, self.cells.block)

    @cached_property
    def fitted(self) -> Array:
        """For a row of this sample."""
        return np.exp(in_the_sample(self.cells.fitted, self.weights))

    @cached_property
    def counts(self) -> Array:
        return self.cells.counts

    @cached_property
    def trials(self) -> Array:
        return self.cells.trials

    @property
    def shown(self) -> range:
        return shown_classes(len(self.fit.classes))

    def values(self, name: str) -> Array:
        return self.cells.block.values[name][self.cells.row]

    def bins(self, x: Array, most: int = 10) -> Groups:
        at = np.unique(x, return_inverse=True)[1]
        trials = np.bincount(at, self.trials)
        if len(trials) <= most:
            return at
        return quantile_bins(trials, int(np.clip(trials.sum() // 25, 3, most)))[at]

    def rates(self, groups: Groups, k: int) -> pd.DataFrame:
        """Observed and expected shares of a class in each group, in the population, and the deviance between them."""
        proba, trials = self.fitted, self.trials
        p = proba[:, k]
        sums = [np.bincount(groups, x) for x in (trials, self.counts[:, k], trials * p, trials * p * (1 - p))]
        n, seen, expected, variance = (total[sums[0] > 0] for total in sums)
        effects: Array = np.ones(len(n))
        if self.fit.spec.survey:
            cells = replace(self.cells.block, values={}).take(self.cells.row)
            errors = self.counts[:, k] - trials * p
            effects = design_effects(self.fit, cells, groups, errors, trials * p * (1 - p))[sums[0] > 0]
        shares = np.vstack([wilson(seen / effects, n / effects), expected / n])
        if self.weights is not None:
            rest = np.delete(proba, k, axis=1) + 1e-300
            weighted, plain = (
                np.bincount(groups, trials * x) for x in (rest @ np.delete(self.weights, k), rest.sum(1))
            )
            shares = with_odds_times(shares.clip(0, 1), self.weights[k] * plain[sums[0] > 0] / weighted[sums[0] > 0])
        columns = {"n": n, **dict(zip(("observed", "lower", "upper", "expected"), shares, strict=True))}
        table = pd.DataFrame(
            columns | {"deviance": deviance(seen, n, expected, variance) / effects}, np.flatnonzero(sums[0])
        )
        table.attrs["information"] = float(np.sum(variance / effects))
        return table

    @cached_property
    def calibration(self) -> list[Rates]:
        """In bins of the left-out probability."""
        if self.fit.spec.groups:
            return [self._calibration_in_groups(k) for k in self.shown]
        found = []
        for k, scores in zip(self.shown, loo.evaluation(self.fit, self.left).counted.scores, strict=True):
            sums = scores.sums(scores.bins())
            table = scores.calibration().assign(deviance=deviance(*sums))
            table.attrs["information"] = float(sums[3].sum())
            found.append(Rates((), k, table))
        return found

    def _calibration_in_groups(self, k: int) -> Rates:
        """A group's rows predict each other, so it's whole groups whose errors within a bin are independent."""
        p, seen, block = np.exp(self.left.log_proba[:, k]), self.counts[:, k], self.cells.block
        bins, errors = self.bins(p), seen - self.trials * p
        n, seen, expected, variance = (
            np.bincount(bins, x) for x in (self.trials, seen, self.trials * p, self.trials * p * (1 - p))
        )
        scatter = [variance]
        for name in self.fit.spec.levels:
            sums = sparse.coo_array((errors, (bins, group_codes(block, name)[self.cells.row]))).tocsr()
            scatter.append(sums.power(2).sum(axis=1))
        used = n > 0
        misfit = deviance(seen[used], n[used], expected[used], variance[used])
        table = pd.DataFrame({"deviance": misfit * variance[used] / np.maximum(np.max(scatter, axis=0)[used], 1e-300)})
        table.attrs["information"] = float(variance.sum())
        return Rates((), k, table)

    def binned(self, name: str) -> pd.DataFrame:
        """Rates by level of a predictor or in bins of it, indexed by class and then level or the bin's mean."""
        predictor = self.fit.spec.predictors[known_predictor(self.fit.spec, name)]
        x = self.values(name)
        groups = x.astype(np.intp) if predictor.levels else self.bins(x)
        tables = [self.rates(groups, k) for k in self.shown]
        present = tables[0].index
        centres = np.bincount(groups, self.trials * x)[present] / tables[0]["n"].to_numpy()
        index = pd.Index([predictor.levels[i] for i in present] if predictor.levels else centres, name=name)
        labels = [self.fit.classes[k] for k in self.shown]
        return pd.concat([table.set_axis(index) for table in tables], keys=labels, names=["class"])

    @cached_property
    def along_predictors(self) -> list[Rates]:
        numeric = (name for name in self.fit.spec.predictors if not is_discrete(self.fit.covariates, name))
        binned = ((name, self.bins(self.values(name))) for name in numeric)
        return [Rates((name,), k, self.rates(bins, k)) for name, bins in binned for k in self.shown]

    @cached_property
    def parts(self) -> dict[str, Grouping]:
        """Each predictor's levels, or its halves; the discrete ones first."""
        fit, parts, usual = self.fit, {}, typical(self.fit.covariates)
        naming = Naming.of(fit)
        for name in sorted(fit.spec.predictors, key=lambda name: not is_discrete(fit.covariates, name)):
            x, predictor = self.values(name), fit.spec.predictors[name]
            if is_discrete(fit.covariates, name):
                codes = x if predictor.levels else x > predictor.low
                labels = [naming.amount(name, value) for value in settings(fit.covariates, name)]
            else:
                at_top = usual[name] == predictor.high
                codes = x >= usual[name] if at_top else x > usual[name]
                labels = [f"{side} {naming.amount(name, usual[name])}" for side in ("<≥" if at_top else "≤>")]
            parts[name] = Grouping(codes.astype(np.intp), labels)
        return parts

    def _pooled(self, name: str) -> Grouping:
        codes, labels = self.parts[name]
        if len(labels) <= PAIRED_LEVELS:
            return self.parts[name]
        kept = np.sort(np.argsort(-np.bincount(codes, self.trials, len(labels)))[: PAIRED_LEVELS - 1])
        places = np.full(len(labels), len(kept))
        places[kept] = np.arange(len(kept))
        return Grouping(places[codes], [*(labels[i] for i in kept), "the rest"])

    def in_pair(self, first: str, second: str) -> list[Rates]:
        a, b = self._pooled(first), self._pooled(second)
        labels = [f"{one}, {other}" for one in a.labels for other in b.labels]
        return self._in_groups((first, second), Grouping(a.codes * len(b.labels) + b.codes, labels))

    def _in_groups(self, names: tuple[str, ...], part: Grouping) -> list[Rates]:
        return [Rates(names, k, self.rates(part.codes, k).rename(index=part.labels.__getitem__)) for k in self.shown]

    def _indicators(self, parts: list[Grouping]) -> Iterator[Array]:
        """Of each group but the first, standardised."""
        for codes, labels in parts:
            shares = np.bincount(codes, self.trials, len(labels))[1:] / self.trials.sum()
            inside = codes == np.arange(1, len(labels))[:, None]
            spreads = np.sqrt(np.maximum(shares * (1 - shares), 1e-12))
            yield ((inside - shares[:, None]) / spreads[:, None]).astype(np.float32)

    def _worst_pairs(self) -> list[tuple[str, str]]:
        """Every pair is screened at once, by how far the residuals go with the products of its indicators."""
        names = list(self.parts)
        if len(names) * (len(names) - 1) // 2 <= TABLED_PAIRS:
            return list(combinations(names, 2))
        parts = [self._pooled(name) for name in names]
        widths = np.array([len(part.labels) - 1 for part in parts])
        residuals = (self.counts - self.trials[:, None] * self.fitted)[:, self.shown]
        residuals /= np.sqrt(self.trials @ (self.fitted * (1 - self.fitted))[:, self.shown] + 1e-300)
        columns, worst = np.vstack(list(self._indicators(parts))), np.zeros(())
        for residual in residuals.T.astype(np.float32):
            scores = sum((columns[:, run] * residual[run]) @ columns[:, run].T for run in spans(len(residual), 1, 4096))
            starts = np.cumsum(widths) - widths
            squares = np.add.reduceat(np.add.reduceat(np.square(scores), starts, axis=0), starts, axis=1)
            worst = np.maximum(worst, np.sqrt(squares) - np.sqrt(np.outer(widths, widths)))
        first, second = np.triu_indices(len(names), 1)
        return [(names[first[i]], names[second[i]]) for i in np.argsort(-worst[first, second])[:TABLED_PAIRS]]

    @property
    def n_groupings(self) -> int:
        """All that `by_group` stands for."""
        discrete = sum(is_discrete(self.fit.covariates, name) for name in self.parts)
        return (discrete + len(self.parts) * (len(self.parts) - 1) // 2) * len(self.shown)

    @cached_property
    def by_group(self) -> list[Rates]:
        """By level of each discrete predictor, and in the groups of the pairs that fit worst."""
        discrete = [name for name in self.parts if is_discrete(self.fit.covariates, name)]
        singles = [rates for name in discrete for rates in self._in_groups((name,), self.parts[name])]
        return singles + [rates for pair in self._worst_pairs() for rates in self.in_pair(*pair)]


ONE_TABLE = (
    "These checks are of one completed table. Imputed values agree with the model, so they hide some of any misfit."
)


def _rows_to_check(fit: Fitted) -> tuple[RowBlock, str]:
    """A random sample of very many rows would lose the rare events, and with them the power of every check."""
    block, note = fit.training("A predictive check").some_rows(ROWS)
    table = fit.training("A predictive check").table
    whole, rng = table.sample, np.random.default_rng(0)
    if len(block) == len(whole) or fit.spec.outcome.trials or np.count_nonzero(block.counts, axis=0).min() > RARE_ROWS:
        return block, note
    chosen = []
    for rows in map(np.flatnonzero, whole.counts.T):
        wanted = max(RARE_ROWS, len(rows) * ROWS // len(whole))
        chosen.append(rng.choice(rows, min(wanted, len(rows)), replace=False))
    block = replace(whole.take(np.sort(np.concatenate(chosen))), by_class=True)
    return block, (
        f"This uses a random sample of {len(block):,} of the {table.n_rows:,} rows, which favours the rare outcomes "
        "and is reweighted for that."
    )


def _within_sets(fit: Fitted) -> loo.Cells:
    """Each row's chance of being a case, given how many its set has. Those vary less than independent rows' would."""
    block, centre = fit.training("A predictive check").table.sample, fit.draws().mean(axis=0)
    expected, (row, k) = np.zeros(len(block)), np.nonzero(block.counts)
    for sets in matched_sets(fit.spec, fit.model.standardisation, block):
        np.put(expected, *sets.expected_cases(centre))
    p = (expected / block.trials).clip(1e-12, 1 - 1e-12)
    return loo.Cells(block, row, k, np.log(np.column_stack([1 - p, p]))[row])


@remembered
def residuals(fit: Fitted) -> Residuals:
    fit.sampled("A predictive check")
    if fit.facts.imputation:
        found = residuals(sampled_on_one_table(fit))
        return replace(found, sampling_note=f"{ONE_TABLE} {found.sampling_note}".strip())
    if not fit.family.scores_rows:
        return Residuals(fit, _within_sets(fit), "")
    if fit.spec.survey:
        block, note = fit.training("A predictive check").some_rows(ROWS)
        row, k = np.nonzero(block.counts)
        return Residuals(fit, loo.Cells(block, row, k, loo.central_log_proba(fit, block)[row]), note)
    block, note = _rows_to_check(fit)
    return Residuals(fit, loo.leave_one_out(fit, block, SMOOTHED_CELLS), note)
