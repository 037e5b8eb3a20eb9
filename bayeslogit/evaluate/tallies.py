"""What the metrics need of some scored rows, as sums that add up over blocks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayeslogit.blocks import Array
from bayeslogit.evaluate.curves import Scores
from bayeslogit.interpret.predictions import decide
from bayeslogit.labels import shown_classes
from bayeslogit.likelihood.categorical import against_rest

TIES, REMOTE_TIES = 9, 3  # decimals of log-odds that are kept: all but rounding, or few enough to gather from Dask


class Tally(NamedTuple):
    confusion: Array  # (true class, called class)
    losses: Array  # (log loss or Brier score, sum or sum of squares, true class)
    scores: list[Scores]  # for the event, or for each of over two classes


def cell_counts(counts: Array) -> Array:
    """One row for each cell that has trials, in the order of `np.nonzero`, holding those trials alone."""
    row, k = np.nonzero(counts)
    return np.eye(counts.shape[1])[k] * counts[row, k][:, None]


def weights_of_the_rest(totals: Array, weights: Array | None) -> tuple[Array, Array]:
    """For each class against the rest, in a sample whose classes stand for unequal numbers.

    Returns what a trial of each other class counts for, shape (class, other class), such that the rest add up to their
    effective number (Kish's); and how many of those one trial of the class itself stands for.
    """
    rest = 1 - np.eye(len(totals))
    if weights is None:
        return rest, np.ones(len(totals))
    typical = (rest @ (totals * weights**2)) / (rest @ (totals * weights))
    return rest * weights / typical[:, None], weights / typical


def class_scores(log_odds: Array, counts: Array, totals: Array, weights: Array | None) -> list[Scores]:
    """From each class's log-odds against the rest, and counts, both (rows, classes)."""
    rest, own = weights_of_the_rest(totals, weights)
    shown = shown_classes(len(totals))
    return [Scores.tally(log_odds[:, k].round(TIES), counts[:, k], counts @ rest[k], own[k]) for k in shown]


def confusion_of(proba: Array, counts: Array, threshold: float) -> Array:
    called = decide(proba, threshold)
    return np.array([np.bincount(called, trials, counts.shape[1]) for trials in counts.T], float)


def loss_sums(log_proba: Array, counts: Array) -> Array:
    proba = np.exp(log_proba)
    others = (proba**2) @ (1 - np.eye(counts.shape[1]))
    brier = (others + np.expm1(log_proba) ** 2) / (2 if counts.shape[1] == 2 else 1)
    losses = (np.where(counts > 0, loss, 0) for loss in (-log_proba, brier))
    return np.array([[(counts * loss**power).sum(axis=0) for power in (1, 2)] for loss in losses])


def tally(
    log_proba: Array,
    counts: Array,
    threshold: float,
    totals: Array,
    weights: Array | None = None,
    decimals: int = TIES,
) -> Tally:
    """From log probabilities and counts, both (rows, classes). `totals` has the trials of all the blocks together."""
    scores = class_scores(against_rest(log_proba).round(decimals), counts, totals, weights)
    return Tally(confusion_of(np.exp(log_proba), counts, threshold), loss_sums(log_proba, counts), scores)


def total(tallies: Sequence[Tally]) -> Tally:
    confusions, losses, scores = zip(*tallies, strict=True)
    merged = [Scores.merged(list(parts)) for parts in zip(*scores, strict=True)]
    return Tally(np.sum(confusions, axis=0), np.sum(losses, axis=0), merged)
