"""The log-odds of a risk that is averaged over the training rows, with some predictors set to the same value in each.

Every row counts at the centre of the parameters. How the average moves from there is taken from a few hundred rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import logsumexp

from bayeslogit.blocks import TILE_CELLS, Array, in_threads, spans
from bayeslogit.data import RowBlock
from bayeslogit.data.merging import merge, merged
from bayeslogit.interpret.predictor_values import Profile, coded
from bayeslogit.model import Fitted, Model
from bayeslogit.model.inference import UnsavedLimits

FEW_ROWS = 300


def _log_expected(model: Model, parameters: Array, block: RowBlock, profile: Profile) -> Array:
    """The log of each class's count, shape (draws, classes)."""
    values = {name: np.repeat(coded(model.spec, name, [x]), len(block)) for name, x in profile.items()}
    rows, trials = model.rows(replace(block, values={**block.values, **values})), block.trials

    def at(some: Array) -> Array:
        if (expected := trials @ model.proba(some, rows)).min() > 1e-290:
            return np.log(expected)
        return logsumexp(model.log_proba(some, rows), axis=1, b=trials[:, None])

    return np.concatenate([at(parameters[run]) for run in spans(len(parameters), len(block), TILE_CELLS)])


def _each_log_expected(model: Model, parameters: Array, profiles: Sequence[Profile], block: RowBlock) -> Array:
    return np.stack(list(in_threads(partial(_log_expected, model, parameters, block), profiles)), axis=1)


def _log_odds(logs: Array) -> Array:
    return logs[..., 1] - logs[..., 0]


def _few_rows(model: Model, centre: Array, block: RowBlock) -> RowBlock:
    """The distinct rows; or if they are many, those at even steps through the trials in order of risk."""
    if len(block := merge(block)) <= FEW_ROWS:
        return block
    runs = spans(len(block), len(model.spec.columns))
    order = np.argsort(np.concatenate([model.log_odds(centre, model.rows(block.take(run)))[0, 0] for run in runs]))
    passed = np.cumsum(block.trials[order])
    chosen = order[np.searchsorted(passed, passed[-1] * (np.arange(FEW_ROWS) + 0.5) / FEW_ROWS)]
    return replace(block.take(chosen), counts=np.ones((FEW_ROWS, 1)))


@dataclass(frozen=True)
class AveragedLogOdds:
    model: Model
    profiles: Sequence[Profile]
    few: RowBlock
    correction: Array  # (profiles,): from the few rows' average to that of them all

    def __call__(self, parameters: Array) -> Array:
        """Shape (draws, profiles)."""
        return _log_odds(_each_log_expected(self.model, parameters, self.profiles, self.few)) + self.correction


def averaged_log_odds(fit: Fitted, profiles: Sequence[Profile]) -> AveragedLogOdds:
    if fit.training_data is None:
        raise UnsavedLimits(
            f"The odds ratios of {fit.family.title} are averaged over the training rows, so a saved model has only "
            "those with the default steps and strata. For others, use risks() with data=, or fit the model again."
        )
    model, table = fit.model, fit.training_data.table
    centre = fit.mle.draws() if fit.estimate.exists else fit.draws().mean(axis=0, keepdims=True)
    few = _few_rows(model, centre, table.sample)
    count = partial(_each_log_expected, model, centre, profiles)
    whole = logsumexp(merged(table, len(model.spec.columns)).gather(count), axis=0)
    return AveragedLogOdds(model, profiles, few, (_log_odds(whole) - _log_odds(count(few)))[0])
