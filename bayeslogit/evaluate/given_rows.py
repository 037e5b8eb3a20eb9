"""A model's metrics on rows as they are given: its own, or new ones."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np

from bayeslogit.blocks import Array, Blocks
from bayeslogit.data import RowBlock, groups
from bayeslogit.data.row_block import CLUSTER
from bayeslogit.errors import InputError, Notice
from bayeslogit.evaluate import tallies
from bayeslogit.evaluate.metrics import (
    GROUP_DRAWS,
    TRAINING,
    Evaluation,
    in_groups,
)
from bayeslogit.evaluate.tallies import REMOTE_TIES, TIES, Tally, cell_counts
from bayeslogit.interpret.new_rows import are_training_rows, new_rows
from bayeslogit.interpret.population import class_weights, in_the_sample, known_shares
from bayeslogit.interpret.predictions import check_threshold, log_mean_proba
from bayeslogit.interpret.wording import auc_parts, count, number
from bayeslogit.model import Fitted, Model

WORK, LEAST_DRAWS = 4e8, 250  # rows x draws, past which the draws are thinned
LEAST_GROUPS = 5  # in new rows: fewer can't say how much other groups would differ


def _cells_log_proba(fit: Fitted, block: RowBlock) -> Array:
    return log_mean_proba(fit.model, fit.draws_with_effects(GROUP_DRAWS), block)[np.nonzero(block.counts)[0]]


def _cells(fit: Fitted, rows: Blocks[RowBlock]) -> tuple[RowBlock, Array, Array]:
    """For each cell: its row, its counts and its log probabilities."""
    block, log_proba = RowBlock.joined(rows.gather(copy)), rows.gather(partial(_cells_log_proba, fit))
    return block.take(np.nonzero(block.counts)[0]), cell_counts(block.counts), np.concatenate(log_proba)


def _in_clusters(fit: Fitted, found: Evaluation, rows: Blocks[RowBlock]) -> Evaluation:
    """Rows that lack the survey's columns are scored as any others are."""
    cells, counts, log_proba = _cells(fit, rows)
    if CLUSTER not in cells.structure:
        return found
    found = replace(found, weighted=bool(np.ptp(cells.sampling_weights)))
    if len(np.unique(units := cells.clusters)) < LEAST_GROUPS:
        notice = Notice("survey_design", "The clusters are so few that the limits are for these alone.")
        units, found = np.arange(len(cells)), replace(found, notices=(*found.notices, notice))
    return in_groups(found, [units], counts, log_proba)


def _known_and_new(fit: Fitted, found: Evaluation, rows: Blocks[RowBlock]) -> Evaluation:
    """Say how many of some new rows are in groups that the model knows, since those are easier to predict."""
    cells, counts, log_proba = _cells(fit, rows)
    factors = [groups.codes(cells, name) for name in fit.spec.levels]
    if sampled := [units for units in factors if units.max() + 1 >= LEAST_GROUPS]:
        found = in_groups(found, sampled, counts, log_proba)
    notices = list(found.notices)
    for (name, levels), units in zip(fit.spec.levels.items(), factors, strict=True):
        own = cells.structure[groups.role(name)]
        known, said = (own >= 0) & (own < len(levels)), []
        lost = ", or that were too small to be saved" * (not levels.is_whole)
        for some, kind in ((known, "that the model knows"), (~known, f"that the model doesn't know{lost}")):
            if some.any():
                part = replace(
                    found, counted=tallies.tally(log_proba[some], counts[some], 0.5, counts[some].sum(axis=0))
                )
                figures = f" (log loss {number(part.log_loss)}, AUC {auc_parts(part.auc)[0]})" * (not some.all())
                said.append(f"{count(part.n_trials)} observations are in groups of {name} {kind}{figures}")
        few = " The groups are so few that the limits are for these alone, and not for others."
        notices.append(Notice("known_groups", "; ".join(said) + "." + few * bool(units.max() + 1 < LEAST_GROUPS)))
    return replace(found, notices=tuple(notices))


def _tally_block(
    model: Model, parameters: Array, count_up: Callable[[Array, Array], Tally], tilt: Array | None, block: RowBlock
) -> Tally:
    block = block.take(block.counts.any(axis=1))
    log_proba = log_mean_proba(model, parameters, block)
    counted = count_up(log_proba, block.counts)
    if tilt is None:
        return counted
    return counted._replace(losses=tallies.loss_sums(in_the_sample(log_proba, tilt), block.counts))


def evaluate(fit: Fitted, data: object = None, threshold: float = 0.5) -> Evaluation:
    fit.family.require_probabilities()
    threshold, trained = check_threshold(threshold), np.array(fit.facts.totals)
    notices = () if fit.trusted else fit.notices[:1]
    if data is None:
        rows, n_rows, totals = fit.training("evaluate() without data").observed.blocks, fit.facts.n_rows, trained
        seen = True
    else:
        new = new_rows(fit, data, labelled=True, with_gaps=True)
        rows, n_rows, totals, notices = new.blocks, new.n_rows, new.totals, (*notices, *new.notices)
        if not totals.sum():
            raise InputError(" ".join(["There are no rows to evaluate.", *map(str, new.notices)]))
        seen = are_training_rows(fit, new)
    shares = known_shares(fit)
    weights = None if fit.model.case_control else class_weights(shares, totals)
    by_design = weights is None and (fit.model.case_control or shares is not None)
    # Another case-control sample may have other shares, which is no fault of the model's.
    tilt = class_weights(trained / trained.sum() if shares is None else shares, totals) if by_design else None
    decimals = REMOTE_TIES if rows.remote else TIES
    count_up = partial(tallies.tally, threshold=threshold, totals=totals, weights=weights, decimals=decimals)
    parameters = fit.draws_with_effects(max(WORK / n_rows, LEAST_DRAWS))
    counted = tallies.total(rows.gather(partial(_tally_block, fit.model, parameters, count_up, tilt), "Scoring rows"))
    source, fitted_to = (TRAINING, np.inf) if seen else ("new rows", trained.sum())
    found = Evaluation(fit.classes, counted, threshold, source, notices, weights, by_design, fitted_to=fitted_to)
    if fit.spec.survey:
        return _in_clusters(fit, found, rows)
    whole = all(levels.is_whole for levels in fit.spec.levels.values())
    return _known_and_new(fit, found, rows) if fit.spec.groups and not (seen and whole) else found
