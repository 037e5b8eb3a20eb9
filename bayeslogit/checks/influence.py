"""Rows that move the posterior far more than a row of a right model would."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import chdtrc, chdtri

from bayeslogit.blocks import Array, spans
from bayeslogit.checks.residuals import Residuals, residuals
from bayeslogit.data.merging import patterns
from bayeslogit.evaluate.intervals import deviance
from bayeslogit.evaluate.matched import leave_sets_out
from bayeslogit.interpret.coefficients import coefficient_draws
from bayeslogit.interpret.population import in_the_sample
from bayeslogit.interpret.predictions import log_mean_proba
from bayeslogit.likelihood.categorical import against_rest
from bayeslogit.model import Fitted, remembered
from bayeslogit.model.fitting import refit
from bayeslogit.posterior.walls import wild_value

MATTERS = 1.0  # posterior standard deviations
STANDS_OUT = 4  # times the typical influence
LEVEL = 0.005  # of finding any such row among right ones
RARELY = 0.02  # the chance of so influential an outcome, below which it's no accident
WILD_LEVERAGE, REFITS = 0.1, 3  # the share of a column's variance from which a row may be refitted; how many are
DRAWS = 400
MOST_LEVERAGE = 0.9  # past this a row has a coefficient to itself, and the others can't say that it's wrong
LEAST_ROWS = 5  # of counts, among which one can stand out


def _single_observations(found: Residuals) -> Array:
    """The influence of each cell in which one observation stands out, and zero elsewhere."""
    fit, left = found.fit, found.left
    influence, candidates = left.influence, np.flatnonzero(left.influence > MATTERS / 2)
    working = fit.model.rows(left.block.take(left.row[candidates])).design
    chances = fit.family.chance_of_lying_so_far_out(fit.training("A check").problem, working, left.k[candidates])
    if chances is not None:
        flagged = np.isin(np.arange(len(influence)), candidates[chances < LEVEL / sum(fit.facts.totals)])
        return influence * (flagged & (influence > MATTERS))
    large = (influence > MATTERS) | (left.unreliable & (influence > MATTERS / 2))
    if not (large := large & (influence > STANDS_OUT * np.sqrt(np.average(influence**2, weights=found.trials)))).any():
        return np.zeros(len(influence))
    # Each of a few events moves the fit a lot. So count the rows that chance would have made as influential.
    proba = np.exp(in_the_sample(left.log_proba, found.weights))
    possible = np.sqrt(_log_odds_variance(found, left.row)) * (1 - found.fitted)
    actual, expected = left.own(possible), found.trials[:, None] * proba
    rare = [cell for cell in np.flatnonzero(large) if expected[possible >= actual[cell]].sum() < RARELY]
    return influence * np.isin(np.arange(len(influence)), rare)


def _refitted(found: Residuals) -> Array:
    """The influence of a wild row whose outcome the other rows rule out, and zero elsewhere.

    The posterior has bent so far to fit such a row that no draw shows what it would be without it.
    """
    fit, left, influence = found.fit, found.left, np.zeros(len(found.left.row))
    table = fit.training("A check").table
    if fit.family.generative or left.block.rows is None or table.sample.rows is None or fit.model.standardisation.wide:
        return influence
    runs = spans(len(left.block), len(fit.spec.columns))
    lengths = np.concatenate([(fit.model.rows(left.block.take(run)).design ** 2).sum(axis=1) for run in runs])
    leverage = lengths[left.row] / table.totals.sum()  # the working columns are orthonormal
    for cell in np.argsort(-leverage)[:REFITS]:
        if not (leverage[cell] > WILD_LEVERAGE and wild_value(table)):
            break
        wild, others = left.block.take(left.row[[cell]]), table.sample.rows != left.block.rows[left.row[cell]]
        if not (counts := table.sample.counts * others[:, None]).any(axis=0).all():
            continue
        again = refit(fit, table.with_counts(counts), fit.sampling)
        before, after = (coefficient_draws(one.model, one.draws()) for one in (fit, again))
        if again.trusted and log_mean_proba(again.model, again.draws_with_effects(), wild)[0, left.k[cell]] < np.log(
            RARELY
        ):
            influence[cell] = ((after.mean() - before.mean()).abs() / np.maximum(before.std(), after.std())).max()
    return influence * (influence > MATTERS)


def _log_odds_variance(found: Residuals, rows: NDArray[np.intp]) -> Array:
    """Of each class against the rest, over the draws: shape (rows, classes)."""
    fit, variances = found.fit, []
    parameters = fit.draws_with_effects(DRAWS)
    for run in spans(len(rows), len(parameters) * len(fit.classes)):
        some = found.left.block.take(rows[run])
        log_proba = fit.model.log_proba(parameters, fit.model.rows(some))
        variances.append(against_rest(in_the_sample(log_proba, found.weights)).var(axis=0))
    return np.concatenate(variances)


def _whole_rows(found: Residuals) -> Array:
    """The same for rows of counts, or the rows of frequencies that share their predictors, left out whole.

    With leverage h and a squared residual r², such a row moves the posterior by r sqrt(h) / (1 - h) (Cook's distance).
    """
    outcome, left = found.fit.spec.outcome, found.left
    if not (outcome.trials or outcome.weights) or (found.counts % 1).any():
        return np.zeros(len(left.row))
    unit = (np.arange(len(left.block)) if outcome.trials else patterns(left.block))[left.row]
    first, n = np.unique(unit, return_index=True)[1], np.bincount(unit, found.trials)
    if (several := n > 1).sum() < LEAST_ROWS:
        return np.zeros(len(left.row))
    moves, spreads = np.zeros(len(n)), _log_odds_variance(found, left.row[first[several]])
    copies = 1 if left.block.repeats is None else left.block.repeats[left.row[first[several]]]
    for k in found.shown:
        seen, p = np.bincount(unit, found.counts[:, k])[several] / copies, found.fitted[first[several], k]
        trials = n[several] / copies
        variance = trials * p * (1 - p)
        leverage = np.minimum(variance * spreads[:, k], MOST_LEVERAGE)
        squares = deviance(seen, trials, trials * p, variance) / (1 - leverage)
        judged = leverage < MOST_LEVERAGE
        if judged.sum() >= LEAST_ROWS:
            # A row must stand out from the scatter of the others, which their median gives whatever a few of them do.
            scatter = max(1.0, float(np.median(squares[judged]) / chdtri(1, 0.5)))
            wrong = judged & (chdtrc(1, squares / scatter) < LEVEL / judged.sum() / len(found.shown))
            moves[several] = np.maximum(moves[several], wrong * np.sqrt(squares * leverage / (1 - leverage)))
    return (moves * (moves > MATTERS))[unit]


@remembered
def _influence(fit: Fitted) -> Array:
    found = residuals(fit)
    return np.maximum(np.maximum(_single_observations(found), _whole_rows(found)), _refitted(found))


def _in_influential_sets(fit: Fitted) -> pd.DataFrame:
    left, block = leave_sets_out(fit), fit.training("A check").table.sample
    stands_out = left.influence > max(MATTERS, STANDS_OUT * np.sqrt(np.mean(left.influence**2)))
    sets = np.asarray(block.structure["set"], np.intp)
    table = pd.DataFrame(
        {"influence": left.influence[sets], "pareto_k": left.pareto_k[sets]}, pd.Index(block.rows, name="row")
    )
    return table[stands_out[sets]].sort_values("influence", ascending=False, kind="stable")


def influential_rows(fit: Fitted) -> pd.DataFrame:
    if not fit.family.scores_rows:
        return _in_influential_sets(fit)
    left, influence = residuals(fit).left, _influence(fit)
    rows = left.row if left.block.rows is None else left.block.rows[left.row]
    table = pd.DataFrame({"influence": influence, "pareto_k": left.pareto_k}, pd.Index(rows, name="row"))
    return table[influence > 0].groupby("row").max().sort_values("influence", ascending=False)
