"""Rows that move the posterior far more than a row of a right model would."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import chdtrc, chdtri

from bayeslogit.blocks import Array, spans
from bayeslogit.evaluate.intervals import deviance
from bayeslogit.evaluate.residuals import Residuals, residuals
from bayeslogit.fitting import Record
from bayeslogit.interpret.population import in_the_sample
from bayeslogit.likelihood.categorical import against_rest
from bayeslogit.tables.merging import patterns

MATTERS = 1.0  # posterior standard deviations
STANDS_OUT = 4  # times the typical influence
LEVEL = 0.005  # of finding any such row among right ones
DRAWS = 400
MOST_LEVERAGE = 0.9  # past this a row has a coefficient to itself, and the others can't say that it's wrong
LEAST_ROWS = 5  # of counts, among which one can stand out


def _single_observations(found: Residuals) -> Array:
    """The influence of each cell in which one observation stands out, and zero elsewhere."""
    record, left = found.record, found.left
    influence, candidates = left.influence, np.flatnonzero(left.influence > MATTERS / 2)
    working = record.working(left.piece.take(left.row[candidates]).values, len(candidates))
    chances = record.family.chance_of_lying_so_far_out(record.training("A check"), working, left.k[candidates])
    if chances is not None:
        flagged = np.isin(np.arange(len(influence)), candidates[chances < LEVEL / sum(record.facts.totals)])
        return influence * (flagged & (influence > MATTERS))
    # Each of a few events moves the fit a lot, so a row is set beside the others of its own class.
    squares, trials = (np.bincount(left.k, x)[left.k] for x in (found.trials * influence**2, found.trials))
    typical = np.sqrt(np.maximum(squares - influence**2, 0) / np.maximum(trials - 1, 1e-300))
    large = (influence > MATTERS) | (left.unreliable & (influence > MATTERS / 2))
    return influence * (large & (influence > STANDS_OUT * typical) & (trials > STANDS_OUT))


def _log_odds_variance(found: Residuals, rows: NDArray[np.intp]) -> Array:
    """Of each class against the rest, over the draws: shape (rows, classes)."""
    record, variances = found.record, []
    parameters = record.draws(DRAWS)
    for run in spans(len(rows), len(parameters) * len(record.classes)):
        some = found.left.piece.take(rows[run])
        log_proba = record.log_proba(parameters, record.working(some.values, len(some)))
        variances.append(against_rest(in_the_sample(log_proba, found.weights)).var(axis=0))
    return np.concatenate(variances)


def _whole_rows(found: Residuals) -> Array:
    """The same for rows of counts, or the rows of frequencies that share their predictors, left out whole.

    With leverage h and a squared residual r², such a row moves the posterior by r sqrt(h) / (1 - h) (Cook's distance).
    """
    outcome, left = found.record.spec.outcome, found.left
    if not (outcome.trials or outcome.weights) or (found.counts % 1).any():
        return np.zeros(len(left.row))
    unit = (np.arange(len(left.piece)) if outcome.trials else patterns(left.piece))[left.row]
    first, n = np.unique(unit, return_index=True)[1], np.bincount(unit, found.trials)
    if (several := n > 1).sum() < LEAST_ROWS:
        return np.zeros(len(left.row))
    moves, spreads = np.zeros(len(n)), _log_odds_variance(found, left.row[first[several]])
    copies = 1 if left.piece.repeats is None else left.piece.repeats[left.row[first[several]]]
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


def influential_rows(record: Record) -> pd.DataFrame:
    found = residuals(record)
    left, influence = found.left, np.maximum(_single_observations(found), _whole_rows(found))
    rows = left.row if left.piece.rows is None else left.piece.rows[left.row]
    table = pd.DataFrame({"influence": influence, "pareto_k": left.pareto_k}, pd.Index(rows, name="row"))
    return table[influence > 0].groupby("row").max().sort_values("influence", ascending=False)
