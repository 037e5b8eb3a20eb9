"""Class probabilities for new rows, with their intervals."""

from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logsumexp

from bayeslogit.blocks import TILE_CELLS, Array, in_threads, spans
from bayeslogit.data import RowBlock, encode
from bayeslogit.errors import InputError
from bayeslogit.estimation.estimate import Estimate, delta
from bayeslogit.fitting import Record
from bayeslogit.interpret.quantiles import limits
from bayeslogit.likelihood import categorical
from bayeslogit.reading import dask_frame

FAR = 1e50  # a working column past this would overflow the log-odds
UNESTIMABLE = (
    "the training data has no rows like this one, so its probability rests on how aliased columns were dropped"
)
CASE_CONTROL = "the sample was case-control, so this is not an absolute risk"


def scorer(record: Record) -> Record:
    """The record without its rows, draws or estimate: all that a task needs beside the parameters it's given."""
    return replace(record, problem=None, posterior=None, sampling=None, estimate=Estimate(False, None, np.nan, 0))


def check_threshold(threshold: object) -> float:
    if not isinstance(threshold, Real) or not 0 <= float(threshold) <= 1:
        raise InputError(f"The threshold is {threshold!r}. Give a probability from 0 to 1.")
    return float(threshold)


def decide(probabilities: Array, threshold: float) -> Any:
    """The position of the predicted class: the event from the threshold on, or of over two classes the likeliest."""
    return (
        (probabilities[:, 1] >= threshold).astype(int) if probabilities.shape[1] == 2 else probabilities.argmax(axis=1)
    )


def log_mean_proba(record: Record, parameters: Array, block: RowBlock) -> Array:
    """The log of each class's probability averaged over draws, shape (rows, classes). It's never clipped."""
    working = record.working(block.values, len(block))

    def tile(span: slice) -> Array:
        mean = record.proba(parameters, working[span]).mean(axis=0)
        if mean.min(initial=1) > 1e-290:
            return np.log(mean)
        return logsumexp(record.log_proba(parameters, working[span]), axis=0) - np.log(len(parameters))

    return np.concatenate(list(in_threads(tile, spans(len(block), len(parameters), TILE_CELLS))))


def _summarise(record: Record, parameters: Array, sampled: bool, working: Array) -> Array:
    """Probabilities, lower and upper limits: shape (3, classes, rows)."""
    log_odds = record.family.log_odds(parameters, working)
    proba = categorical.probabilities(log_odds)
    if sampled and log_odds.shape[1] == 1:  # one class's limits give the other's
        ends = limits(log_odds)
        return np.concatenate([proba.mean(axis=0)[None], expit(np.concatenate([-ends[::-1], ends], axis=1))])
    if sampled:
        return np.concatenate([proba.mean(axis=0)[None], limits(proba)])
    found = delta(categorical.against_rest(categorical.log_probabilities(log_odds).mT).mT)
    return np.array([proba[0], expit(found.lower), expit(found.upper)])


def _predict(record: Record, parameters: Array, sampled: bool, threshold: float, data: object) -> pd.DataFrame:
    encoded, classes = encode(record.spec, data), record.classes
    scores, notes = np.full((3, len(classes), len(encoded.index)), np.nan), encoded.notes
    positions, unestimable = np.flatnonzero(encoded.usable), np.zeros(len(notes), bool)

    def score(span: slice) -> None:
        block, at = encoded.block.take(span), positions[span]
        design = record.spec.design(block.values, len(block))
        with np.errstate(all="ignore"):
            unestimable[at] = ~record.standardisation.estimable(design)
            working = record.standardisation.working(design)
        near = np.abs(working).max(axis=1) < FAR
        working, at = working[near], at[near]
        for tile in spans(len(at), len(parameters) * (len(classes) - 1), TILE_CELLS):
            scores[..., at[tile]] = _summarise(record, parameters, sampled, working[tile])

    width = max(len(record.spec.columns), len(parameters) // 8)
    list(in_threads(score, spans(len(positions), width), "Predicting"))
    scored = ~np.isnan(scores[0, 0])
    for rows, note in ((unestimable, UNESTIMABLE), (scored & record.case_control, CASE_CONTROL)):
        notes[rows] = np.where(notes[rows] == "", "", notes[rows] + "; ") + note
    names = [f"{kind}[{label}]" for kind in ("p", "lower", "upper") for label in classes]
    table = pd.DataFrame(scores.reshape(len(names), -1).T, encoded.index, names)
    chosen = np.array([*classes, None], object)[np.where(scored, decide(scores[0].T, threshold), -1)]
    return table.assign(prediction=pd.array(chosen, _label_type(classes, scored.all())), note=pd.array(notes, "str"))


def _label_type(classes: tuple[Any, ...], complete: bool) -> Any:
    """The labels' own type, in the form that can hold a gap if there is one."""
    labels = pd.Series(classes)
    return labels.dtype if complete or labels.dtype.kind not in "biu" else labels.convert_dtypes().dtype


def predict(record: Record, data: object, threshold: float = 0.5) -> Any:
    """A pandas frame; for Dask data, a Dask frame that is scored a partition at a time."""
    parameters = record.draws()
    if not record.posterior:
        parameters = record.estimate.neighbours()
    work = partial(_predict, scorer(record), parameters, bool(record.posterior), check_threshold(threshold))
    if (remote := dask_frame(data)) is None:
        return work(data)
    types = {"prediction": _label_type(record.classes, complete=False)}
    return remote.map_partitions(lambda frame: work(frame).astype(types), meta=work(remote._meta).astype(types))
