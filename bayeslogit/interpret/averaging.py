"""The log-odds of a risk that is averaged over the training rows, with some predictors set to the same value in each.

Its value and its gradient at the centre of the parameters come from every row. Only its curvature beyond that comes
from a sample of them, so that thousands of draws cost little.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from bayeslogit.blocks import TILE_CELLS, Array, Blocks, in_threads, spans
from bayeslogit.data import RowBlock
from bayeslogit.data.merging import merge, merged
from bayeslogit.families.links import Linked
from bayeslogit.interpret.predictor_values import Profile, coded
from bayeslogit.likelihood.rows import Rows
from bayeslogit.model import Fitted, Model
from bayeslogit.model.inference import UnsavedLimits

FEW_ROWS = 400


class Tangent(NamedTuple):
    value: Array  # (profiles,)
    gradient: Array  # (profiles, parameters)


def _set_to(model: Model, block: RowBlock, profile: Profile) -> Rows:
    values = {name: np.repeat(coded(model.spec, name, [x]), len(block)) for name, x in profile.items()}
    rows = model.rows(replace(block, values={**block.values, **values}))
    return replace(rows, groups=None)  # odds ratios are within a typical group


def _log_odds(model: Model, parameters: Array, block: RowBlock, profile: Profile) -> Array:
    rows, trials = _set_to(model, block, profile), block.trials

    def log_counts(some: Array) -> Array:
        if (expected := trials @ model.proba(some, rows)).min() > 1e-290:
            return np.log(expected)
        return logsumexp(model.log_proba(some, rows), axis=1, b=trials[:, None])

    logs = np.concatenate([log_counts(parameters[run]) for run in spans(len(parameters), len(block), TILE_CELLS)])
    return logs[:, 1] - logs[:, 0]


def _log_counts(model: Model, centre: Array, profiles: Sequence[Profile], block: RowBlock) -> Array:
    """The log of each class's expected count, and then its gradient: shape (profiles, classes, 1 + parameters)."""
    assert isinstance(model.family, Linked)
    found, log_trials = np.zeros((len(profiles), 2, 1 + len(centre))), np.log(block.trials)
    for at, profile in enumerate(profiles):
        rows = _set_to(model, block, profile)
        eta = model.family.linear_predictor(model.layout.split(centre), rows)[0]
        for k, side in enumerate((model.family.link.failure, model.family.link.success)):
            logs = side.log(eta) + log_trials
            gradient = (softmax(logs) * side.slope(eta)) @ rows.design
            found[at, k, : 1 + len(gradient)] = logsumexp(logs), *gradient
    return found


def _tangent(model: Model, centre: Array, profiles: Sequence[Profile], blocks: Blocks[RowBlock]) -> Tangent:
    found = np.array(blocks.gather(partial(_log_counts, model, centre, profiles)))
    logs, gradients = logsumexp(found[..., 0], axis=0), (softmax(found[..., :1], axis=0) * found[..., 1:]).sum(axis=0)
    return Tangent(logs[:, 1] - logs[:, 0], gradients[:, 1] - gradients[:, 0])


def _few_rows(model: Model, centre: Array, block: RowBlock) -> RowBlock:
    """The distinct rows; or if they are many, a weighted sample at even steps in order of risk.

    A row's chance goes with its share of the trials, of the expected events and of the others. So a few rows that hold
    most of the events are in it.
    """
    if len(block := merge(block)) <= FEW_ROWS:
        return block
    runs = spans(len(block), len(model.spec.columns))
    logs = np.concatenate([model.log_proba(centre, model.rows(block.take(run))) for run in runs])
    chances = softmax(np.log(block.trials)[:, None] + np.insert(logs, 0, 0, axis=1), axis=0).mean(axis=1)
    order = np.argsort(logs[:, 1] - logs[:, 0])
    chosen = order[np.searchsorted(np.cumsum(chances[order]), (np.arange(FEW_ROWS) + 0.5) / FEW_ROWS)]
    return replace(block.take(chosen), counts=(block.trials / chances)[chosen, None])


@dataclass(frozen=True)
class AveragedLogOdds:
    model: Model
    profiles: Sequence[Profile]
    few: RowBlock
    centre: Array
    correction: Tangent  # from the few rows' average to that of them all

    def __call__(self, parameters: Array) -> Array:
        """Shape (draws, profiles)."""
        of_few = np.transpose(list(in_threads(partial(_log_odds, self.model, parameters, self.few), self.profiles)))
        return of_few + self.correction.value + (parameters - self.centre) @ self.correction.gradient.T


def averaged_log_odds(fit: Fitted, profiles: Sequence[Profile]) -> AveragedLogOdds:
    if fit.training_data is None:
        raise UnsavedLimits(
            f"The odds ratios of {fit.family.title} are averaged over the training rows, so a saved model has only "
            "those with the default steps and strata. For others, use risks() with data=, or fit the model again."
        )
    model, table = fit.model, fit.training_data.to_average()
    centre = (fit.mle if fit.estimate.exists else fit.scorer).draws().mean(axis=0)
    few = _few_rows(model, centre, table.sample)
    whole, part = (_tangent(model, centre, profiles, x) for x in (merged(table, model.layout.size), Blocks([few])))
    correction = Tangent(whole.value - part.value, whole.gradient - part.gradient)
    return AveragedLogOdds(model, profiles, few, centre, correction)
