"""Absolute risks with one predictor set to a value in every row, averaged over the rows within each draw."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, softmax

from bayeslogit.blocks import TILE_CELLS, Array, Blocks, spans
from bayeslogit.data import RowBlock
from bayeslogit.errors import InputError
from bayeslogit.estimation.sandwich import between_clusters, short_root
from bayeslogit.interpret.naming import Naming
from bayeslogit.interpret.new_rows import new_rows
from bayeslogit.interpret.population import class_weights, known_shares, sample_weights
from bayeslogit.interpret.predictor_values import Values, coded, grid, settings, spread_out
from bayeslogit.interpret.withholding import Reach, reach, why_no_risks
from bayeslogit.interpret.wording import plain
from bayeslogit.labels import Label, shown_classes
from bayeslogit.likelihood.coded import row_lengths
from bayeslogit.model import Fitted, Inference, Model
from bayeslogit.model.inference import Scale
from bayeslogit.reading.source import Data

WORK, QUICK_WORK = 1e8, 2e7  # rows x draws x values, past which the draws are thinned
LEAST_DRAWS = 1000
MOST_UNREACHED = 0.25  # of the made-up rows, that may lie beyond every class of LDA or QDA
UNREACHED = "setting the predictor to that value makes rows that are far from any that the classes have"


class Averages(NamedTuple):
    """Risks, shape (draws, classes, values)."""

    by_inference: list[tuple[Inference, Array]]  # at its points
    reached: NDArray[np.bool_]  # (classes, values): whether the class comes near any row with that value
    unreached: NDArray[np.bool_]  # (values,): whether too many such rows are far from every class


def _sums(
    model: Model,
    parameters: Array,
    name: str,
    codes: Array,
    weights: Array | None,
    ends: Reach | None,
    block: RowBlock,
) -> tuple[Array, float, Array, Array]:
    """Each class's expected count (draws, classes, values); the trials; those each class reaches, and none does."""
    trials = block.trials if weights is None else block.counts @ weights
    sums = np.zeros((len(parameters), len(model.classes), len(codes)))
    reached, unreached = np.ones(sums.shape[1:]), np.zeros(len(codes))
    for at, code in enumerate(codes):
        changed = replace(block, values={**block.values, name: np.full(len(block), code)})
        # Spelling the design out is slow with many levels, so it's done only where a check needs it.
        checked = bool(ends or model.standardisation.null.size or not model.spec.has_many_levels)
        design = model.spec.design(changed.values, len(block)) if checked else None
        with np.errstate(invalid="ignore"):  # a value may lie where a term is undefined
            rows = model.rows(changed, design)
        if not (np.isfinite(row_lengths(rows.coded)) if design is None else model.estimable(design, name)).all():
            sums[..., at] = np.nan
            continue
        if ends and design is not None:
            within = ends.within(design)
            reached[:, at], unreached[at] = within @ trials, ~within.any(axis=0) @ trials
        for span in spans(len(block), len(parameters), TILE_CELLS):
            sums[..., at] += (trials[span] @ model.proba(parameters, rows.take(span)).T).T
    return sums, float(trials.sum()), reached, unreached


def _rows(fit: Fitted, data: Data) -> tuple[Blocks[RowBlock], int, Array | None]:
    """The rows, their number, and each class's weight where they are labelled and the shares are known."""
    if reason := why_no_risks(fit, Naming.of(fit)):
        raise InputError(reason)
    shares = known_shares(fit)
    if data is None:
        table = fit.training("risks() without data=").to_average()
        return table.blocks, table.n_rows, class_weights(shares, table.totals)
    if isinstance(data, RowBlock):
        blocks = Blocks[RowBlock]([data.take(span) for span in spans(len(data), 1, min(2000, len(data) // 2 + 1))])
        return blocks, len(data), sample_weights(fit, data)
    rows = new_rows(fit, data, labelled=None if shares is not None else False)
    return rows.blocks, rows.n_rows, class_weights(shares, rows.totals) if len(rows.totals) > 1 else None


def _from_the_rows(fit: Fitted, name: str, codes: Array) -> Array:
    """Another survey would have other rows to average over. This is the root of what that adds to the covariance of
    the log risks, shape (rows, classes, values). If the model is right, it's independent of the coefficients."""
    table, centre = fit.training("Risks").table, fit.draws().mean(axis=0)
    assert table.strata is not None

    def expected(block: RowBlock) -> Array:
        changed = (replace(block, values={**block.values, name: np.full(len(block), code)}) for code in codes)
        with np.errstate(all="ignore"):  # a value may lie where a term is undefined
            return np.nan_to_num(
                np.stack([fit.model.proba(centre, fit.model.rows(x)) for x in changed], axis=-1), nan=1
            )

    risks, trials = np.concatenate(table.blocks.gather(expected)), table.sample.trials
    shares = risks / np.maximum(np.average(risks, axis=0, weights=trials), 1e-300) - 1
    clusters, size = table.sample.clusters, len(table.strata)
    totals = np.column_stack([np.bincount(clusters, trials * x, size) for x in shares.reshape(len(trials), -1).T])
    return short_root(between_clusters(totals / trials.sum(), table.strata)).reshape(-1, *risks.shape[1:])


def _averages(fit: Fitted, name: str, values: Sequence[Label], data: Data, quick: bool) -> Averages:
    """`quick` is for pages and plots, which show the MLE only where there is no posterior."""
    work = QUICK_WORK if quick else WORK
    (rows, n_rows, weights), codes = _rows(fit, data), coded(fit.spec, name, values)
    if not n_rows:
        raise InputError("No row of data= is complete, so there is nothing to average over.")
    inferences = [fit.scorer] if quick or not fit.estimate.exists else fit.inferences()
    points = [inference.points(max(work / n_rows / len(codes), LEAST_DRAWS)) for inference in inferences]
    work_out = partial(_sums, fit.model, np.concatenate(points), name, codes, weights, reach(fit))
    sums, trials, reached, unreached = rows.total(work_out, "Averaging risks")
    sums[..., far := unreached > MOST_UNREACHED * trials] = np.nan
    by_inference = np.split(sums / trials, np.cumsum([len(some) for some in points])[:-1])
    own_rows = fit.training_data and (data is None or isinstance(data, RowBlock))
    if fit.facts.survey and own_rows and not np.isnan(sums).all():
        root = _from_the_rows(fit, name, codes)
        with np.errstate(divide="ignore"):
            by_inference = [
                softmax(x.plus_noise(np.log(some), root, fit.facts.survey.degrees), axis=1)
                for x, some in zip(inferences, by_inference, strict=True)
            ]
    return Averages(list(zip(inferences, by_inference, strict=True)), reached > 0, far)


def _measures(risks: Array, compare: bool) -> list[tuple[Array, Scale]]:
    """Each measure on the scale where it's nearest to Normal, with the way back."""
    rest = np.stack([np.delete(risks, k, axis=1).sum(axis=1) for k in range(risks.shape[1])], axis=1)
    logs = np.log(risks)
    log_odds = logs - np.log(rest)
    against: list[tuple[Array, Scale]] = [(risks, np.asarray), (logs, np.exp), (log_odds, np.exp)] if compare else []
    return [(log_odds, expit), *((x[..., 1:] - x[..., :1], back) for x, back in against)]


def _table(fit: Fitted, averages: Averages, labels: Sequence[Label], name: str, compare: bool) -> pd.DataFrame:
    """With over two classes, the class comes first in the index."""
    reached, shown = averages.reached, slice(shown_classes(len(averages.reached)).start, None)
    index = pd.MultiIndex.from_product([fit.classes[shown], labels], names=["class", name])
    columns = [column for inference in fit.inferences() for column in inference.columns]
    table = pd.DataFrame(np.nan, pd.Index(labels, name=name) if len(reached) == 2 else index, columns)
    with np.errstate(all="ignore"):
        for inference, values in averages.by_inference:
            found = [inference.interval(x, back).with_limits for x, back in _measures(values, compare)]
            table[inference.columns] = np.concatenate(found, axis=-1)[:, shown].reshape(3, -1).T
    table.attrs["withheld"] = UNREACHED if averages.unreached.any() else ""
    if compare:  # a risk of about zero is still that, but a ratio to it is the Normal's tail and nothing else
        both = reached[:, 1:] & reached[:, :1]
        odds = both & (both.sum(axis=0) > 1)
        table[~np.hstack([np.ones_like(reached), np.ones_like(both), both, odds])[shown].ravel()] = np.nan
    return table


def _or_higher(fit: Fitted, averages: Averages, labels: Sequence[Label], name: str, compare: bool) -> pd.DataFrame:
    """The same table for each class together with all those above it."""
    tables = {}
    for k, label in enumerate(fit.classes[1:], 1):
        pooled = [(inference, np.add.reduceat(x, [0, k], axis=1)) for inference, x in averages.by_inference]
        tables[label] = _table(fit, Averages(pooled, averages.reached[:2], averages.unreached), labels, name, compare)
    return pd.concat(tables, names=["class"])


def risks(
    fit: Fitted, predictor: str, values: Values | None = None, data: Data = None, quick: bool = False
) -> pd.DataFrame:
    points = spread_out(fit.covariates, predictor, values)
    labels = [f"risk[{plain(point)}]" for point in points]
    labels += [
        f"{measure}[{plain(point)}]" for measure in ("difference", "ratio", "odds_ratio") for point in points[1:]
    ]
    table = _table(fit, averages := _averages(fit, predictor, points, data, quick), labels, "measure", compare=True)
    if not fit.family.cumulative or len(fit.classes) == 2:
        return table
    cumulative = _or_higher(fit, averages, [f"cumulative_{label}" for label in labels], "measure", compare=True)
    return pd.concat([table, cumulative]).loc[list(fit.classes)]


def risk_curve(
    fit: Fitted,
    predictor: str,
    values: Values | None = None,
    data: Data = None,
    quick: bool = False,
    cumulative: bool = False,
) -> pd.DataFrame:
    if cumulative and not fit.family.cumulative:
        raise InputError(f'The classes of {fit.family.title} have no order, so cumulative risks need model="ordinal".')
    points = grid(fit.covariates, predictor, 21) if values is None else settings(fit.covariates, predictor, values)
    make = _or_higher if cumulative and len(fit.classes) > 2 else _table
    return make(fit, _averages(fit, predictor, points, data, quick), points, predictor, compare=False)
