"""Predictive checks that a model of classes can fail: what it expects in groups of rows, against what was seen."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, islice

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import chdtrc, xlogy

from bayeslogit.blocks import Array
from bayeslogit.errors import Check, InputError
from bayeslogit.evaluate.curves import quantile_bins, wilson
from bayeslogit.evaluate.loo import LeftOut, leave_one_out
from bayeslogit.fitting import Record
from bayeslogit.interpret import profiles
from bayeslogit.interpret.wording import number, plain, series
from bayeslogit.likelihood.categorical import against_rest
from bayeslogit.posterior.diagnostics import MAX_PARETO_K

LEVEL = 0.005  # of each check, shared among its groupings
MATTERS = 1e-4  # misfit, in log loss a trial, that is too small to act on however sure
ROWS, SMOOTHED_CELLS = 100_000, 2000
MAX_PAIRS, MAX_INFLUENCE = 100, 1.0

type Groups = NDArray[np.intp]
type Rates = tuple[str, int, pd.DataFrame]  # a grouping, a class, and its rates in those groups


@dataclass(frozen=True)
class Residuals:
    """The training rows, or a stated sample of them, with their fitted and left-out probabilities."""

    record: Record
    left: LeftOut
    sampling_note: str

    @cached_property
    def fitted(self) -> Array:
        return np.exp(self.left.fitted)

    @cached_property
    def counts(self) -> Array:
        return self.left.counts

    @property
    def shown(self) -> range:
        return range(len(self.record.classes) == 2, len(self.record.classes))

    def values(self, name: str) -> Array:
        return self.left.piece.values[name][self.left.row]

    def bins(self, x: Array, most: int = 10) -> Groups:
        at = np.unique(x, return_inverse=True)[1]
        trials = np.bincount(at, self.left.trials)
        if len(trials) <= most:
            return at
        return quantile_bins(trials, int(np.clip(trials.sum() // 25, 3, most)))[at]

    def rates(self, groups: Groups, k: int, proba: Array | None = None) -> pd.DataFrame:
        """Observed and expected shares of a class in each group, and the deviance between them."""
        p, trials = (self.fitted if proba is None else proba)[:, k], self.left.trials
        sums = [np.bincount(groups, x) for x in (trials, self.counts[:, k], trials * p, trials * p * (1 - p))]
        n, seen, expected, variance = (total[sums[0] > 0] for total in sums)
        expected = expected.clip(1e-12 * n, (1 - 1e-12) * n)
        deviance = 2 * (xlogy(seen, seen / expected) + xlogy(n - seen, np.maximum(n - seen, 0) / (n - expected)))
        # Rows of unlike risk vary less in total than a binomial with their mean risk.
        deviance *= np.clip(expected * (1 - expected / n) / np.maximum(variance, 1), 1, None)
        observed, lower, upper = wilson(seen, n)
        columns = {"n": n, "observed": observed, "lower": lower, "upper": upper, "expected": expected / n}
        return pd.DataFrame(columns | {"deviance": deviance}, np.flatnonzero(sums[0]))

    def calibration(self, k: int) -> pd.DataFrame:
        """Bins are of the fitted probability: a left-out one is lower for an event, and would sort rows by outcome."""
        return self.rates(self.bins(against_rest(self.left.fitted)[:, k].round(9)), k, np.exp(self.left.log_proba))

    def binned(self, name: str) -> pd.DataFrame:
        """Rates by level of a predictor or in bins of it, indexed by class and then level or the bin's mean."""
        predictor = self.record.spec.predictors[profiles.known_predictor(self.record.spec, name)]
        x = self.values(name)
        groups = x.astype(np.intp) if predictor.levels else self.bins(x)
        tables = [self.rates(groups, k) for k in self.shown]
        present = tables[0].index
        centres = np.bincount(groups, self.left.trials * x)[present] / tables[0]["n"].to_numpy()
        index = pd.Index([predictor.levels[i] for i in present] if predictor.levels else centres, name=name)
        labels = [self.record.classes[k] for k in self.shown]
        return pd.concat([table.set_axis(index) for table in tables], keys=labels, names=["class"])


def residuals(record: Record) -> Residuals:
    def work() -> Residuals:
        record.sampled("A predictive check")
        piece, note = record.some_rows("A predictive check", ROWS)
        return Residuals(record, leave_one_out(record, piece, SMOOTHED_CELLS), note)

    return record.remember("residuals", work)


def tail(table: pd.DataFrame) -> float:
    """The chance of so large a deviance, if the model is right."""
    return float(chdtrc(max(len(table) - 1, 1), table["deviance"].sum()))


def _verdict(name: str, tables: list[Rates], untested: str, passed: str, failed: str) -> Check:
    if not (tables := [one for one in tables if len(one[2]) > 1]):
        return Check(name, None, untested)
    failing = dict.fromkeys(
        label
        for label, _, table in sorted(tables, key=lambda one: (tail(one[2]), -one[2]["deviance"].sum()))
        if tail(table) < LEVEL / len(tables) and table["deviance"].sum() / 2 / table["n"].sum() > MATTERS
    )
    return Check(name, not failing, failed.format(series(failing)) if failing else passed)


def _calibration(found: Residuals) -> Check:
    return _verdict(
        "LOO calibration",
        [("", k, found.calibration(k)) for k in found.shown],
        "Every row gets the same probability.",
        "Left-out probabilities agree with the observed rates, from the lowest to the highest.",
        "Left-out probabilities are too high in some ranges and too low in others. Look for a missing curve or "
        "interaction before using them as risks.",
    )


def numeric_tables(found: Residuals) -> list[Rates]:
    def work() -> list[Rates]:
        numeric = (name for name in found.record.spec.predictors if not profiles.is_discrete(found.record, name))
        binned = ((name, found.bins(found.values(name))) for name in numeric)
        return [(name, k, found.rates(bins, k)) for name, bins in binned for k in found.shown]

    return found.record.remember("numeric rates", work)


def _binned(found: Residuals) -> Check:
    return _verdict(
        "Binned residuals",
        numeric_tables(found),
        "The model has no numeric predictor to bin.",
        "Residuals show no pattern along any numeric predictor.",
        "Residuals follow a pattern along {}. Try a curve, such as cr(x, df=4), a polynomial or a logarithm.",
    )


def _groupings(found: Residuals) -> Iterator[tuple[str, Groups, list[str]]]:
    """Each categorical predictor and each pair of predictors, numeric ones halved; with the groups' labels."""
    record, parts, typical = found.record, {}, profiles.typical(found.record)
    for name in sorted(record.spec.predictors, key=lambda name: not profiles.is_discrete(record, name)):
        x, levels = found.values(name), record.spec.predictors[name].levels
        if profiles.is_discrete(record, name):
            codes = x if levels else x > record.spec.predictors[name].low
            parts[name] = codes.astype(np.intp), [plain(value) for value in profiles.settings(record, name)]
            yield name, *parts[name]
        else:
            parts[name] = (x > typical[name]).astype(np.intp), [f"{side} {number(typical[name])}" for side in "≤>"]
    few = [name for name, (_, labels) in parts.items() if len(labels) <= 12]
    for a, b in islice(combinations(few, 2), MAX_PAIRS):
        labels = [f"{first}, {second}" for first in parts[a][1] for second in parts[b][1]]
        yield f"{a} by {b}", parts[a][0] * len(parts[b][1]) + parts[b][0], labels


def group_tables(found: Residuals) -> list[Rates]:
    def work() -> list[Rates]:
        return [
            (name, k, found.rates(groups, k).rename(index=labels.__getitem__))
            for name, groups, labels in _groupings(found)
            for k in found.shown
        ]

    return found.record.remember("group rates", work)


def _groups(found: Residuals) -> Check:
    return _verdict(
        "Rates by group",
        group_tables(found),
        "The model has no groups to compare.",
        "Observed rates agree with the model's, by level and by pairs of predictors.",
        "Observed rates differ from the model's in groups of {}. Try an interaction.",
    )


def _overdispersion(found: Residuals) -> Check:
    name, left = "Overdispersion", found.left
    repeats = np.ones(len(left.piece)) if left.piece.repeats is None else left.piece.repeats
    n, events, p = left.piece.trials / repeats, left.piece.counts[:, 1] / repeats, np.zeros(len(left.piece))
    p[left.row] = found.fitted[:, 1]
    used = (n > 1) & (n * p * (1 - p) > 0.2)
    spare = repeats[used].sum() - found.record.estimate.n_parameters * used.mean()
    if spare < 1:
        return Check(name, None, "Too few rows have several trials, beyond those that the coefficients use up.")
    n, variance = n[used], (n * p * (1 - p))[used]
    pearson = float(repeats[used] @ ((events[used] - n * p[used]) ** 2 / variance))
    scale = max(float(np.mean(1 + (1 / variance - 6 / n) / 2)), 1)  # the binomial's kurtosis widens the chi-squared
    ratio = f"Counts vary {number(pearson / spare, 2)} times as much as the binomial allows"
    if chdtrc(spare / scale, pearson / scale) < LEVEL and pearson / spare > 1.2:
        advice = "so intervals are too narrow. Trials within a row may not be independent, or a predictor is missing."
        return Check(name, False, f"{ratio}, {advice}")
    return Check(name, True, f"{ratio}, which is within chance.")


def influential_rows(record: Record) -> pd.DataFrame:
    """Rows whose removal would move the posterior by about a standard deviation, or that LOO can't reweigh."""
    left = residuals(record).left
    # With many parameters every row moves something, so a row must also stand out from the others.
    bar = max(MAX_INFLUENCE, 4 * np.sqrt(np.average(left.influence**2, weights=left.trials)))
    usual = np.average(left.influence, weights=left.trials) < 0.5
    flagged = (left.influence > bar) | (usual & (left.pareto_k > MAX_PARETO_K) & (left.influence > MAX_INFLUENCE / 2))
    rows = left.row if left.piece.rows is None else left.piece.rows[left.row]
    table = pd.DataFrame({"influence": left.influence, "pareto_k": left.pareto_k}, pd.Index(rows, name="row"))
    return table[flagged].sort_values("influence", ascending=False)


def _influence(record: Record) -> Check:
    if (rows := influential_rows(record)).empty:
        return Check("Influential rows", True, "No single row stands out for how far it moves the posterior.")
    return Check(
        "Influential rows",
        False,
        f"{len(rows):,} {'row has' if len(rows) == 1 else 'rows have'} outsized influence: leaving one out moves the "
        f"posterior by up to about {number(rows['influence'].iloc[0], 2)} standard deviations. "
        "Check them for errors; in Python, fit.influential_rows() lists them.",
    )


def checks(record: Record) -> list[Check]:
    if not record.trusted:
        raise InputError(f"Predictive checks need a posterior that can be trusted. {record.notices[0]}")
    found = residuals(record)
    counted = [_overdispersion(found)] if record.spec.outcome.trials else []
    return [_calibration(found), _binned(found), _groups(found), *counted, _influence(record), *record.estimate.checks]
