"""Observations that aren't independent: the trials of an overdispersed row of counts, or copies of one row.

Leaving out one of those leaves its fellows to predict it, which rewards any model that memorises noise.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, chdtri, pdtr

from bayeslogit.blocks import Array
from bayeslogit.errors import Notice
from bayeslogit.evaluate.splits import Units
from bayeslogit.interpret.wording import number
from bayeslogit.tables import Piece
from bayeslogit.tables.merging import patterns

LEAST_VARIANCE = 0.2  # of a row's count, below which Pearson's statistic is far from chi-squared
CHANCE = 0.01  # of taking independent observations for dependent ones
LEAST_PATTERNS, PATTERNS_A_COLUMN = 30, 2  # with fewer, repeated rows are the cells of a table


class Pearson(NamedTuple):
    """How much rows of counts vary about a model, against what a binomial allows."""

    ratio: float  # NaN where too few rows are left to tell
    degrees: float  # of the chi-squared that the ratio follows, once divided by them

    @property
    def chance_of_more(self) -> float:
        return float(chdtrc(self.degrees, self.degrees * self.ratio))

    @property
    def beyond_chance(self) -> float:
        """The ratio less what chance could add, and at least 1. It leaves a large ratio almost as it is."""
        if np.isnan(self.ratio):
            return 1.0
        return max(1.0, self.ratio - (float(chdtri(self.degrees, CHANCE)) / self.degrees - 1))


class Dependence(NamedTuple):
    """The units that observations come in, and how many observations say as much as one independent one."""

    units: Units | None = None
    factor: float = 1.0
    cause: str = ""

    @property
    def notices(self) -> tuple[Notice, ...]:
        message = (
            f"{self.cause}: {number(self.factor, 2, [1])} observations say about as much as one independent one. "
            "The scores and their errors allow for that."
        )
        return (Notice("dependent_rows", message),) if self.factor > 1 else ()


def pearson(piece: Piece, p: Array, n_parameters: float) -> Pearson:
    """For rows of trials with these probabilities of the event."""
    repeats = np.ones(len(piece)) if piece.repeats is None else piece.repeats
    n, events = piece.trials / repeats, piece.counts[:, 1] / repeats
    used = (n > 1) & (n * p * (1 - p) > LEAST_VARIANCE)
    spare = repeats[used].sum() - n_parameters * used.mean()
    if spare < 1:
        return Pearson(np.nan, 0)
    n, variance = n[used], (n * p * (1 - p))[used]
    statistic = float(repeats[used] @ ((events[used] - n * p[used]) ** 2 / variance))
    widening = max(float(np.mean(1 + (1 / variance - 6 / n) / 2)), 1)  # by the binomial's kurtosis
    return Pearson(float(statistic / spare), float(spare / widening))


def _by_unit(units: Units, values: Array) -> Array:
    return np.column_stack([np.bincount(units, column) for column in values.T])


def copies(piece: Piece, n_columns: int) -> Units | None:
    """Each row's pattern of predictors, if rows that share one share their outcome far more often than by chance."""
    if (piece.counts % 1).any():
        return None
    units = patterns(piece)
    counts = _by_unit(units, piece.counts)
    if len(counts) < max(LEAST_PATTERNS, PATTERNS_A_COLUMN * n_columns):
        return None
    repeated, shares = counts[counts.sum(axis=1) > 1], counts.sum(axis=0) / counts.sum()
    mixed = ((repeated > 0).sum(axis=1) > 1).sum()
    expected = (1 - (shares ** repeated.sum(axis=1, keepdims=True)).sum(axis=1)).sum()
    return units if mixed < expected / 2 and pdtr(mixed, expected) < CHANCE else None


def _design_effect(units: Units, counts: Array, proba: Array) -> float:
    """The variance of the units' total residuals over that of independent ones: m, for m copies of every row."""
    together = (_by_unit(units, counts - counts.sum(axis=1, keepdims=True) * proba) ** 2).sum()
    apart = (counts * ((proba**2).sum(axis=1, keepdims=True) - 2 * proba + 1)).sum()
    return max(1.0, float(together / apart)) if apart > 0 else 1.0


def dependence(piece: Piece, proba: Array, n_columns: int, counted: bool, copied: Units | None) -> Dependence:
    """Given a model's probabilities (rows, classes). `counted` rows hold trials; `copied` is from `copies`."""
    found = [Dependence()]
    if counted and (factor := pearson(piece, proba[:, 1], n_columns).beyond_chance) > 1:
        found.append(Dependence(np.arange(len(piece)), factor, "Counts vary more than a binomial allows"))
    if copied is not None:
        factor = _design_effect(copied, piece.counts, proba)
        found.insert(0, Dependence(copied, factor, "Rows with the same predictors look like copies of one another"))
    return max(found, key=lambda one: one.factor)
