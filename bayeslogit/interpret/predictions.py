"""Class probabilities for new rows, with their intervals."""

from collections.abc import Mapping
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from bayeslogit.blocks import TILE_CELLS, Array, in_threads, spans
from bayeslogit.data import RowBlock, encode
from bayeslogit.errors import InputError
from bayeslogit.model import Fitted, Inference, Model
from bayeslogit.reading import dask_frame
from bayeslogit.reading.source import Data

FAR = 1e50  # a working column past this would overflow the log-odds
UNESTIMABLE = (
    "the training data has no rows like this one, so its probability rests on how aliased columns were dropped"
)
CASE_CONTROL = "the sample was case-control, so this is not an absolute risk"


def check_threshold(threshold: float) -> float:
    if not isinstance(threshold, Real) or not 0 <= float(threshold) <= 1:
        raise InputError(f"The threshold is {threshold!r}. Give a probability from 0 to 1.")
    return float(threshold)


def decide(probabilities: Array, threshold: float) -> Any:
    """The position of the predicted class: the event from the threshold on, or of over two classes the likeliest."""
    return (
        (probabilities[:, 1] >= threshold).astype(int) if probabilities.shape[1] == 2 else probabilities.argmax(axis=1)
    )


def log_mean_proba(model: Model, parameters: Array, block: RowBlock) -> Array:
    """The log of each class's probability averaged over draws, shape (rows, classes). It's never clipped."""
    rows = model.rows(block)

    def tile(span: slice) -> Array:
        mean = model.proba(parameters, rows.take(span)).mean(axis=0)
        if mean.min(initial=1) > 1e-290:
            return np.log(mean)
        return logsumexp(model.log_proba(parameters, rows.take(span)), axis=0) - np.log(len(parameters))

    return np.concatenate(list(in_threads(tile, spans(len(block), len(parameters), TILE_CELLS))))


def of_arrays(fit: Fitted, columns: Mapping[str, Array]) -> Array:
    """The same from numbers as they are, with none of the reading that `predict` does."""
    for name, predictor in fit.spec.inputs.items():
        if predictor.levels is not None or name not in columns or not np.isfinite(columns[name]).all():
            raise InputError(f"'{name}' must be a numeric predictor, given as finite numbers. Otherwise use predict().")
    block = RowBlock(columns, np.empty((len(next(iter(columns.values()))), 0)))
    return log_mean_proba(fit.model, fit.draws(), fit.spec.worked_out(block))


def _predict(model: Model, parameters: Array, kind: Inference, threshold: float, data: Data) -> pd.DataFrame:
    """`parameters` are the points of that inference."""
    encoded, classes = encode(model.spec, data), model.classes
    scores, notes = np.full((3, len(classes), len(encoded.index)), np.nan), encoded.notes
    positions, unestimable = np.flatnonzero(encoded.usable), np.zeros(len(notes), bool)

    def score(span: slice) -> None:
        block, at = encoded.block.take(span), positions[span]
        design = model.spec.design(block.values, len(block))
        with np.errstate(all="ignore"):
            unestimable[at] = ~model.standardisation.estimable(design)
            rows = model.rows(block, design)
        near = np.abs(rows.design).max(axis=1) < FAR
        rows, at = rows.take(near), at[near]
        for tile in spans(len(at), len(parameters) * (len(classes) - 1), TILE_CELLS):
            scores[..., at[tile]] = kind.probabilities(model.log_odds(parameters, rows.take(tile)))

    width = max(len(model.spec.columns), len(parameters) // 8)
    list(in_threads(score, spans(len(positions), width), "Predicting"))
    scored = ~np.isnan(scores[0, 0])
    for rows, note in ((unestimable, UNESTIMABLE), (scored & model.case_control, CASE_CONTROL)):
        notes[rows] = np.where(notes[rows] == "", "", notes[rows] + "; ") + note
    names = [f"{kind}[{label}]" for kind in ("p", "lower", "upper") for label in classes]
    table = pd.DataFrame(scores.reshape(len(names), -1).T, encoded.index, names)
    chosen = np.array([*classes, None], object)[np.where(scored, decide(scores[0].T, threshold), -1)]
    return table.assign(prediction=pd.array(chosen, _label_type(classes, scored.all())), note=pd.array(notes, "str"))


def _label_type(classes: tuple[Any, ...], complete: bool) -> Any:
    """The labels' own type, in the form that can hold a gap if there is one."""
    labels = pd.Series(classes)
    return labels.dtype if complete or labels.dtype.kind not in "biu" else labels.convert_dtypes().dtype


def predict(fit: Fitted, data: Data, threshold: float = 0.5) -> Any:
    """A pandas frame; for Dask data, a Dask frame that is scored a partition at a time."""
    fit.family.require_probabilities()
    work = partial(
        _predict, fit.model, fit.scorer.points_with_effects(), fit.scorer.without_rows(), check_threshold(threshold)
    )
    if (remote := dask_frame(data)) is None:
        return work(data)
    types = {"prediction": _label_type(fit.classes, complete=False)}
    return remote.map_partitions(lambda frame: work(frame).astype(types), meta=work(remote._meta).astype(types))
