"""How far each predictor has moved from the training rows. A shift must be both large and beyond chance."""

from copy import copy
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtri, xlogy

from bayeslogit.blocks import Array
from bayeslogit.data import Predictor, RowBlock, Summary, groups
from bayeslogit.errors import Check
from bayeslogit.interpret.new_rows import new_rows
from bayeslogit.interpret.population import class_weights, known_shares
from bayeslogit.interpret.predictor_values import is_discrete
from bayeslogit.interpret.wording import series
from bayeslogit.model import Fitted

SHIFTED = 0.25  # in training standard deviations: of a mean, or of a level's share
MOVED = 0.1  # the share of the rows that such a shift carries across the median
STRAYED = 0.05  # of the rows, outside the training range or at new levels
LEVEL = 0.02  # shared among the predictors
TESTS = 6  # of a numeric predictor: its mean, three quartiles, middle half and range
COLUMNS = ["training", "new", "shift", "sd_ratio", "outside_range", "shifted"]


class _Sizes(NamedTuple):
    """The trials on each side, and the chance of a false alarm that one predictor is allowed."""

    old: float
    new: float
    level: float

    @property
    def error(self) -> float:
        """Of a difference in means, in standard deviations."""
        return float(np.sqrt(1 / self.old + 1 / self.new))


def _sums(described: list[tuple[Predictor, Summary]], weights: Array | None, block: RowBlock) -> tuple[Array, ...]:
    """For each predictor, over the rows that have it. The last entry is those rows' trials."""
    every, sums = block.trials if weights is None else block.counts @ weights, []
    for predictor, summary in described:
        x, trials = block.values[predictor.name], every
        if (gaps := block.lacking([predictor.name])).any():
            x, trials = x[~gaps], every[~gaps]
        if predictor.levels:
            sums.append(np.bincount(x, trials, len(predictor.levels)).astype(float))
        else:
            deviation, quartiles = x - (summary.mean or 0), summary.quartiles or ()
            sides = [*(x < q for q in quartiles), *(x <= q for q in quartiles)]
            outside = (x < predictor.low) | (x > predictor.high)
            sums.append(np.vstack([deviation, deviation**2, outside, *sides]) @ trials)
        sums[-1] = np.append(sums[-1], trials.sum())
    return tuple(sums)


def _levels(
    predictor: Predictor, summary: Summary, seen: Array, unseen: float, sizes: _Sizes
) -> tuple[str, list[float]]:
    """The level that moved most. All new levels count as one, and the G-test says what is beyond chance."""
    old, counts = np.append(summary.shares or (), 0), np.append(seen, unseen)
    new, both = counts / counts.sum(), np.array([old * sizes.old, counts])
    pooled = both.sum(axis=0) / both.sum()
    statistic = 2 * xlogy(both, both / np.maximum(np.outer(both.sum(axis=1), pooled), 1e-300)).sum()
    level = int(np.abs(new - old)[:-1].argmax())
    shift = (new - old)[level] / np.sqrt(old[level] * (1 - old[level]))
    by_chance = np.sqrt(pooled * (1 - pooled)).sum() * sizes.error * np.sqrt(2 / np.pi)
    large = abs(shift) > SHIFTED or (np.abs(new - old).sum() - by_chance) / 2 > MOVED
    clear = chdtrc(np.count_nonzero(pooled) - 1, statistic) < sizes.level / 2
    strayed = new[-1] > STRAYED and _strays(unseen, counts.sum(), np.sum(both[0] <= 1) + 1, sizes)
    if strayed:
        return f"{predictor.name}[new levels]", [0, new[-1], np.nan, np.nan, new[-1], True]
    return f"{predictor.name}[{(predictor.levels or ())[level]}]", [
        old[level],
        new[level],
        shift,
        np.nan,
        new[-1],
        large and clear,
    ]


def _strays(found: float, trials: float, chances: float, sizes: _Sizes) -> bool:
    """Whether more rows are unlike any training row than chance allows: about `chances` in as many as training had."""
    from scipy.stats import betabinom

    others = max(sizes.old - chances, 1)
    return bool(betabinom.sf(np.ceil(found) - 1, np.ceil(trials), chances, others) < sizes.level / TESTS)


def _numbers(summary: Summary, sums: Array, sizes: _Sizes) -> list[float]:
    """Spread is judged by quartiles, since a skewed column's standard deviation varies wildly between samples."""
    (change, square, outside), below, up_to = np.split(sums / sizes.new, [3, 6])
    sd, mean = np.float64(summary.sd or 0), (summary.mean or 0) + change
    # What is left of a sum after cancelling is rounding.
    spread = np.sqrt(square - change**2) if square - change**2 > 1e-12 * square else 0.0
    mean, change = (x if abs(x) > 1e-12 * sd else 0.0 for x in (mean, change))
    bar = -ndtri(sizes.level / TESTS / 2) * sizes.error
    # With ties, a quartile's share lies anywhere from that below it to that up to it.
    shares = np.array([0.25, 0.5, 0.75])
    crossed = np.maximum(below - shares, shares - up_to).max()
    middle = max(below[2] - up_to[0] - 0.5, 0.5 - (up_to[2] - below[0]))
    shifted = (
        abs(change) > max(SHIFTED * sd, bar * max(sd, spread))
        or max(crossed, middle) > max(MOVED, bar / 2)
        or (outside > STRAYED and _strays(outside * sizes.new, sizes.new, 2, sizes))
    )
    with np.errstate(invalid="ignore", divide="ignore"):
        return [summary.mean or 0, mean, change / sd, spread / sd, outside, shifted]


def predictor_shift(fit: Fitted, data: object) -> pd.DataFrame:
    """Means, or the share of the level that moved most, with the change in training standard deviations."""
    rows, trained = new_rows(fit, data, labelled=None, with_gaps=True), np.array(fit.facts.totals)
    # Another mix of classes moves every predictor, which is no news where the mix is a matter of design.
    designed = (fit.model.case_control or known_shares(fit) is not None) and len(rows.totals) > 1
    weights = class_weights(trained / trained.sum() if designed else None, rows.totals)
    described = [(predictor, fit.covariates.summaries[name]) for name, predictor in fit.spec.predictors.items()]
    sums, total = rows.blocks.total(partial(_sums, described, weights)), float(rows.totals.sum())
    effective = total if weights is None else total**2 / float(rows.totals @ weights**2)
    old = float(trained.sum())
    if fit.spec.outcome.trials and not all(is_discrete(fit.covariates, name) for name in fit.spec.predictors):
        # These are batches, not the cells of a table, so their predictors vary only as so many rows' do.
        old, effective = min(old, fit.facts.n_rows), min(effective, rows.n_rows)
    found, whole = {}, RowBlock.joined(rows.blocks.gather(copy)) if fit.spec.groups or fit.spec.survey else None
    for (predictor, summary), own in zip(described, sums, strict=True):
        own, known, name = own[:-1], float(own[-1]), predictor.name
        if not known:
            continue
        # What is alike within groups varies only as so many groups do.
        new = (
            effective * known / total / (groups.effect_on_predictor(fit.spec, whole.having(name), name) if whole else 1)
        )
        filled = fit.facts.imputation.filled.get(name, 0) if fit.facts.imputation else 0
        sizes = _Sizes(old * (1 - filled / fit.facts.n_rows) / summary.design_effect, new, LEVEL / len(described))
        own, unseen = own * new / known, rows.unseen[name] * new / known
        if predictor.levels:
            name, figures = _levels(predictor, summary, own, unseen, sizes)
        else:
            name, figures = predictor.name, _numbers(summary, own, sizes)
        found[name] = figures
    table = pd.DataFrame.from_dict(found, "index", float, COLUMNS)
    return table.astype({"shifted": bool}).rename_axis("predictor")


def shift_check(shift: pd.DataFrame) -> Check:
    name = "Shift in predictors"
    if shift.empty:
        return Check(name, None, "The model has no predictors.")
    if shifted := list(shift.index[shift["shifted"]]):
        return Check(name, False, f"The new rows differ from the training rows in {series(shifted, 10)}.")
    return Check(name, True, "No predictor has clearly moved far from its training distribution.")
