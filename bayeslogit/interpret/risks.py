"""Absolute risks with one predictor set to a value in every row, averaged over the rows within each draw."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit

from bayeslogit.blocks import TILE_CELLS, Array, Blocks, spans
from bayeslogit.data import RowBlock
from bayeslogit.errors import InputError
from bayeslogit.estimation.estimate import delta
from bayeslogit.fitting import Record
from bayeslogit.interpret import profiles
from bayeslogit.interpret.coefficients import by_class
from bayeslogit.interpret.new_rows import new_rows
from bayeslogit.interpret.population import class_weights, known_shares, sample_weights
from bayeslogit.interpret.predictions import scorer
from bayeslogit.interpret.quantiles import centre_and_limits
from bayeslogit.interpret.ratios import MLE, POSTERIOR, grid
from bayeslogit.interpret.withholding import Reach, reach, why_no_risks
from bayeslogit.interpret.wording import Naming, plain

WORK, QUICK_WORK = 1e8, 2e7  # rows x draws x values, past which the draws are thinned
LEAST_DRAWS = 1000
MOST_UNREACHED = 0.25  # of the made-up rows, that may lie beyond every class of LDA or QDA
UNREACHED = "setting the predictor to that value makes rows that are far from any that the classes have"


class Averages(NamedTuple):
    """Risks, shape (draws, classes, values)."""

    at_mle: Array | None  # at the MLE's neighbours
    at_draws: Array | None
    reached: NDArray[np.bool_]  # (classes, values): whether the class comes near any row with that value
    unreached: NDArray[np.bool_]  # (values,): whether too many such rows are far from every class


def _sums(
    record: Record,
    parameters: Array,
    name: str,
    codes: Array,
    weights: Array | None,
    ends: Reach | None,
    block: RowBlock,
) -> tuple[Array, float, Array, Array]:
    """Each class's expected count (draws, classes, values); the trials; those each class reaches, and none does."""
    trials = block.trials if weights is None else block.counts @ weights
    sums = np.zeros((len(parameters), len(record.classes), len(codes)))
    reached, unreached = np.ones(sums.shape[1:]), np.zeros(len(codes))
    for at, code in enumerate(codes):
        design = record.spec.design({**block.values, name: np.full(len(block), code)}, len(block))
        if not record.estimable(design, name).all():
            sums[..., at] = np.nan
            continue
        if ends:
            within = ends.within(design)
            reached[:, at], unreached[at] = within @ trials, ~within.any(axis=0) @ trials
        working = record.standardisation.working(design)
        for span in spans(len(block), len(parameters), TILE_CELLS):
            sums[..., at] += trials[span] @ record.proba(parameters, working[span])
    return sums, float(trials.sum()), reached, unreached


def _rows(record: Record, data: object) -> tuple[Blocks[RowBlock], int, Array | None]:
    """The rows, their number, and each class's weight where they are labelled and the shares are known."""
    if reason := why_no_risks(record, Naming.of(record)):
        raise InputError(reason)
    shares = known_shares(record)
    if data is None:
        table = record.training("risks() without data=").table
        return table.blocks, table.n_rows, class_weights(shares, table.totals)
    if isinstance(data, RowBlock):
        blocks = Blocks[RowBlock]([data.take(span) for span in spans(len(data), 1, min(2000, len(data) // 2 + 1))])
        return blocks, len(data), sample_weights(record, data)
    rows = new_rows(record, data, labelled=None if shares is not None else False)
    return rows.blocks, rows.n_rows, class_weights(shares, rows.totals) if len(rows.totals) > 1 else None


def _averages(record: Record, name: str, values: Sequence[Any], data: object, quick: bool) -> Averages:
    """`quick` is for pages and plots, which show the MLE only where there is no posterior."""
    work = QUICK_WORK if quick else WORK
    (rows, n_rows, weights), codes = _rows(record, data), profiles.coded(record.spec, name, values)
    if not n_rows:
        raise InputError("No row of data= is complete, so there is nothing to average over.")
    neighbours = [record.estimate.neighbours()] if record.estimate.exists and not (quick and record.posterior) else []
    draws = [record.draws(max(work / n_rows / len(codes), LEAST_DRAWS))] if record.posterior or not neighbours else []
    parameters = np.concatenate([*neighbours, *draws])
    work_out = partial(_sums, scorer(record), parameters, name, codes, weights, reach(record))
    sums, trials, reached, unreached = rows.total(work_out, "Averaging risks")
    sums[..., far := unreached > MOST_UNREACHED * trials] = np.nan
    at_mle, at_draws = np.split(sums / trials, [sum(map(len, neighbours))])
    return Averages(at_mle if neighbours else None, at_draws if draws else None, reached > 0, far)


def _measures(risks: Array, compare: bool) -> list[tuple[Array, Any]]:
    """Each measure on the scale where it's nearest to Normal, with the way back."""
    rest = np.stack([np.delete(risks, k, axis=1).sum(axis=1) for k in range(risks.shape[1])], axis=1)
    logs = np.log(risks)
    log_odds = logs - np.log(rest)
    against = [(risks, np.asarray), (logs, np.exp), (log_odds, np.exp)] if compare else []
    return [(log_odds, expit), *((x[..., 1:] - x[..., :1], back) for x, back in against)]


def _table(record: Record, averages: Averages, index: pd.Index, compare: bool) -> pd.DataFrame:
    at_mle, at_draws, reached, _ = averages
    shown = slice(1, None) if len(record.classes) == 2 else slice(None)
    table = pd.DataFrame(np.nan, index, MLE + POSTERIOR * (at_draws is not None))
    with np.errstate(all="ignore"):
        if at_mle is not None:
            found = [back(np.array(delta(x))[[0, 2, 3]]) for x, back in _measures(at_mle, compare)]
            table[MLE] = np.concatenate(found, axis=-1)[:, shown].reshape(3, -1).T
        if at_draws is not None:
            draws = np.concatenate([back(x) for x, back in _measures(at_draws, compare)], axis=-1)
            table[POSTERIOR] = centre_and_limits(draws[:, shown]).reshape(3, -1).T
    table.attrs["withheld"] = UNREACHED if averages.unreached.any() else ""
    if compare:  # a risk of about zero is still that, but a ratio to it is the Normal's tail and nothing else
        both = reached[:, 1:] & reached[:, :1]
        odds = both & (both.sum(axis=0) > 1)
        table[~np.hstack([np.ones_like(reached), np.ones_like(both), both, odds])[shown].ravel()] = np.nan
    return table


def risks(
    record: Record, predictor: str, values: object = None, data: object = None, quick: bool = False
) -> pd.DataFrame:
    points = profiles.spread_out(record, predictor, values)
    labels = [f"risk[{plain(point)}]" for point in points]
    labels += [
        f"{measure}[{plain(point)}]" for measure in ("difference", "ratio", "odds_ratio") for point in points[1:]
    ]
    index = by_class(record, labels, "measure", first=0)
    return _table(record, _averages(record, predictor, points, data, quick), index, compare=True)


def risk_curve(
    record: Record, predictor: str, values: object = None, data: object = None, quick: bool = False
) -> pd.DataFrame:
    points = grid(record, predictor, 21) if values is None else profiles.settings(record, predictor, values)
    index = by_class(record, points, predictor, first=0)
    return _table(record, _averages(record, predictor, points, data, quick), index, compare=False)
