"""One ranking from the held-out scores of several fits.

Leaving out an event lowers the whole fit, and leaving out a non-event raises it. Pooled as they are, held-out scores
therefore break every tie against the model. So each is first turned into a rank among some reference rows, all scored
by the same fit, and then into the score that has that rank on a common scale.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayeslogit.blocks import Array
from bayeslogit.data import RowBlock
from bayeslogit.evaluate.curves import Scores
from bayeslogit.evaluate.tallies import TIES, Tally, class_scores, confusion_of
from bayeslogit.labels import shown_classes
from bayeslogit.likelihood.categorical import against_rest

REFERENCE_ROWS, COMMON_DRAWS = 2000, 1000


class Fold(NamedTuple):
    """What one fit says, as log probabilities (rows, classes)."""

    held: Array  # of the rows that it didn't see
    counts: Array  # those rows' trials
    reference: Array  # of the reference rows


def reference_rows(block: RowBlock) -> RowBlock:
    """All the rows, or some at even steps."""
    return block.take(slice(None, None, -(-len(block) // REFERENCE_ROWS)))


def _on_common_scale(scores: Array, reference: Array, common: Array, trials: Array) -> Array:
    distinct, at = np.unique(reference.round(TIES), return_inverse=True)
    sizes, order = np.bincount(at, trials), np.argsort(common)
    ranks = np.searchsorted(np.cumsum(trials[order])[:-1], np.cumsum(sizes) - sizes / 2)
    matched, scores = common[order][ranks].round(TIES), scores.round(TIES)
    return np.interp(scores, distinct, matched) + scores - scores.clip(distinct[0], distinct[-1])


def _no_worse_than_chance(held: Scores, fitted: Scores) -> Scores:
    """A fit with nothing to find leans away from whatever was held out. On new rows it would be at chance."""
    if not held.auc()[0] < 0.5 or fitted.auc()[2] < 0.5:  # a prior can really turn the ranking round
        return held
    trials = held.events + held.others
    share = held.events.sum() / trials.sum()
    return replace(held, events=share * trials, others=(1 - share) * trials)


def _whole(confusion: Array, totals: Array) -> Array:
    """Averages over repeats, rounded so that each true class keeps its total."""
    if (totals % 1).any():
        return confusion
    return np.diff(np.cumsum(confusion, axis=1).round(), axis=1, prepend=0)


def with_pooled_ranks(
    counted: Tally, folds: Sequence[Fold], reference: RowBlock, common: Array, threshold: float, weights: Array | None
) -> Tally:
    """The tally with its curves and calls from the folds. `common` has the reference rows' own log probabilities."""
    if not folds:
        return counted
    totals, scale, trials = counted.confusion.sum(axis=1), against_rest(common), reference.trials
    counts = np.concatenate([fold.counts for fold in folds])
    counts = counts * totals.sum() / counts.sum()  # the folds may go through the rows several times
    matched = np.zeros_like(counts)
    for k in shown_classes(len(totals)):
        matched[:, k] = np.concatenate(
            [
                _on_common_scale(against_rest(fold.held)[:, k], against_rest(fold.reference)[:, k], scale[:, k], trials)
                for fold in folds
            ]
        )
    held, fitted = (
        class_scores(matched, counts, totals, weights),
        class_scores(scale, reference.counts, totals, weights),
    )
    scores = list(map(_no_worse_than_chance, held, fitted))
    if len(totals) == 2:
        confusion = scores[0].confusion(threshold)
    else:
        confusion = confusion_of(np.exp(np.concatenate([fold.held for fold in folds])), counts, threshold)
    return counted._replace(confusion=_whole(confusion, totals), scores=scores)
