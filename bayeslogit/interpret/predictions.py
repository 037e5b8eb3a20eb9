"""Class probabilities for new rows, with their intervals."""

from collections.abc import Callable, Mapping
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_softmax, logsumexp

from bayeslogit.blocks import TILE_CELLS, Array, in_threads, spans
from bayeslogit.data import RowBlock, encode
from bayeslogit.errors import InputError
from bayeslogit.imputation.covariates import CovariateModel
from bayeslogit.likelihood.coded import row_lengths
from bayeslogit.model import Fitted, Inference, Model, quantiles
from bayeslogit.model.inference import Bayesian
from bayeslogit.reading import dask_frame
from bayeslogit.reading.source import Data

type Scorer = Callable[[RowBlock], Array]

FAR = 1e50  # a working row longer than this would overflow the log-odds
UNESTIMABLE = (
    "the training data has no rows like this one, so its probability rests on how aliased columns were dropped"
)
AVERAGED = "this is averaged over what is missing, and its interval allows for that"
FILLINGS, MEAN_FILLINGS, DRAWS_A_FILLING = 400, 50, 50  # of a row's gaps: for limits, and for a mean alone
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


def over_gaps(
    covariates: CovariateModel | None, log_proba: Scorer, block: RowBlock, rough: Scorer | None = None
) -> Array:
    """Log probabilities (rows, classes). A row with gaps is averaged over what those could be, by any `rough` ones."""
    if covariates is None or not (gaps := block.lacking(covariates.columns)).any():
        return log_proba(block)
    parts, lacking = [] if gaps.all() else [log_proba(block.take(~gaps))], block.take(gaps)
    for run in spans(len(lacking), MEAN_FILLINGS * len(block.values)):
        with np.errstate(invalid="ignore"):  # a filling for which a term is undefined is passed over
            logs = (rough or log_proba)(RowBlock.joined(list(covariates.fillings(lacking.take(run), MEAN_FILLINGS))))
        logs = np.nan_to_num(logs, nan=-1e3).reshape(MEAN_FILLINGS, -1, logs.shape[1])
        parts.append(log_softmax(logsumexp(logs, axis=0), axis=1))
    return np.concatenate(parts)[np.argsort(np.argsort(gaps, kind="stable"))]


def log_mean_proba(model: Model, parameters: Array, block: RowBlock) -> Array:
    """The log of each class's probability averaged over draws, shape (rows, classes). It's never clipped."""
    few = parameters[:: -(-len(parameters) // DRAWS_A_FILLING)]
    exact, rough = (partial(_log_mean_proba, model, some) for some in (parameters, few))
    return over_gaps(model.covariate_model, exact, block, rough)


def _log_mean_proba(model: Model, parameters: Array, block: RowBlock) -> Array:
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


def _with_gaps(model: Model, centre: Array | None, simulated: Array, block: RowBlock) -> Array:
    """Each class's probability and limits, shape (3, classes, rows), over both the parameters and the gaps.

    An MLE's probability is that at its `centre`.
    """
    assert model.covariate_model
    count, draws, means = min(FILLINGS, len(simulated)), [], []
    with np.errstate(all="ignore"):
        for at, filled in enumerate(model.covariate_model.fillings(block, count)):
            rows = model.rows(filled)
            draws.append(model.proba(simulated[at::count][:DRAWS_A_FILLING], rows).mT)
            means.append(draws[-1].mean(axis=0) if centre is None else model.proba(centre, rows).T)
        defined = ~np.isnan(means)  # a filling for which a term is undefined is passed over
        mean, every = np.sum(means, axis=0, where=defined) / defined.sum(axis=0), np.concatenate(draws)
    return np.concatenate([mean[None], quantiles.limits(np.where(np.isnan(every), mean, every))])


def _predict(
    model: Model, parameters: Array, simulated: Array | None, kind: Inference, threshold: float, data: Data
) -> pd.DataFrame:
    """`parameters` are the points of that inference. With `simulated` ones, rows with gaps are scored too."""
    encoded, classes = encode(model.spec, data, with_gaps=simulated is not None), model.classes
    scores, notes = np.full((3, len(classes), len(encoded.index)), np.nan), encoded.notes
    positions, unestimable = np.flatnonzero(encoded.usable), np.zeros(len(notes), bool)
    gaps, lacking = encoded.block.lacking(model.spec.predictors if simulated is not None else ()), unestimable.copy()
    complete, lacking[positions[gaps]] = encoded.block.take(~gaps) if gaps.any() else encoded.block, True

    def average(span: slice) -> None:
        assert simulated is not None
        rows, centre = np.flatnonzero(gaps)[span], None if isinstance(kind, Bayesian) else parameters[0]
        scores[..., positions[rows]] = _with_gaps(model, centre, simulated, encoded.block.take(rows))

    def score(span: slice) -> None:
        block, at = complete.take(span), whole[span]
        with np.errstate(all="ignore"):
            if model.standardisation.null.size:
                unestimable[at] = ~model.standardisation.estimable(model.spec.design(block.values, len(block)))
            near = row_lengths((rows := model.rows(block)).coded) < FAR
        rows, at = rows.take(near), at[near]
        for tile in spans(len(at), len(parameters) * (len(classes) - 1), TILE_CELLS):
            scores[..., at[tile]] = kind.probabilities(model.log_odds(parameters, rows.take(tile)))

    width = max(len(model.spec.columns), len(parameters) // 8)
    list(in_threads(score, spans(len(whole := positions[~gaps]), width), "Predicting"))
    if gaps.any():
        list(in_threads(average, spans(int(gaps.sum()), FILLINGS * len(classes)), "Averaging over gaps"))
    scored = ~np.isnan(scores[0, 0])
    for rows, note in (
        (lacking & scored, AVERAGED),
        (unestimable, UNESTIMABLE),
        (scored & model.case_control, CASE_CONTROL),
    ):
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
    scorer = fit.scorer
    points, simulated = scorer.points_with_effects(), scorer.simulated() if fit.model.covariate_model else None
    work = partial(_predict, fit.model, points, simulated, scorer.without_rows(), check_threshold(threshold))
    if (remote := dask_frame(data)) is None:
        return work(data)
    types = {"prediction": _label_type(fit.classes, complete=False)}
    return remote.map_partitions(lambda frame: work(frame).astype(types), meta=work(remote._meta).astype(types))
