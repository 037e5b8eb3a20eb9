"""Dealing observations into stratified folds."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from bayeslogit.blocks import Array

MAX_TRIALS = 10**9  # of a class, that NumPy can deal out

type Units = NDArray[np.intp]  # for each row, the number of the unit that it belongs to


def whole_counts(counts: Array) -> NDArray[np.int64]:
    """Fractional weights aren't counts of anything. Split, such a row would be scored by its own copies."""
    return (counts > 0 if (counts % 1).any() else counts).astype(np.int64)


def _by_trial(counts: Array, folds: int, rng: np.random.Generator) -> Iterator[Array]:
    trials = whole_counts(counts)
    left, sizes, dealt = trials.copy(), [], 0
    for total in trials.sum(axis=0):  # each class's remainder starts where the last one's ended
        sizes.append(total // folds + ((np.arange(folds) - dealt) % folds < total % folds))
        dealt += total
    for fold in np.transpose(sizes):
        taken = np.column_stack(
            [rng.multivariate_hypergeometric(n, size) for n, size in zip(left.T, fold, strict=True)]
        )
        left -= taken
        yield counts * (taken / np.maximum(trials, 1))


def _by_unit(counts: Array, folds: int, rng: np.random.Generator, units: Units) -> Iterator[Array]:
    """Units go round the folds in random order, those with the same commonest class together."""
    commonest = np.argmax([np.bincount(units, trials) for trials in counts.T], axis=0)
    fold_of = np.argsort(np.lexsort((rng.random(len(commonest)), commonest))) % folds
    return (counts * (fold_of[units] == fold)[:, None] for fold in range(folds))


def held_out(counts: Array, folds: int, rng: np.random.Generator, units: Units | None = None) -> Iterator[Array]:
    """Each fold's counts. Units stay whole. Without them a row's trials are dealt out one by one, class by class."""
    if units is not None:
        return _by_unit(counts, folds, rng, units)
    if counts.sum(axis=0).max() >= MAX_TRIALS:  # at this size, chance would make no difference
        return (counts / folds for _ in range(folds))
    return _by_trial(counts, folds, rng)
