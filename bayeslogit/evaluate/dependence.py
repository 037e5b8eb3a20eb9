"""Observations that aren't independent: the trials of an overdispersed row of counts, or copies of one row.

Leaving out one of those leaves its fellows to predict it, which rewards any model that memorises noise.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, chdtri, pdtr

from bayeslogit.blocks import Array
from bayeslogit.data import Outcome, RowBlock
from bayeslogit.data.merging import patterns
from bayeslogit.data.table import FEW_VALUES
from bayeslogit.errors import Notice
from bayeslogit.evaluate.splits import Units
from bayeslogit.interpret.wording import number

LEAST_VARIANCE = 0.2  # of a row's count, below which Pearson's statistic is far from chi-squared
CHANCE = 0.01  # of taking independent observations for dependent ones
LEAST_PATTERNS, PATTERNS_A_COLUMN = 30, 2  # with fewer, repeated rows are the cells of a table
OVERDISPERSED = "Counts vary more than chance allows"
COPIED = "Rows with the same predictors look like copies of one another"
WEIGHTED = "The weights count each row as several observations"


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


def by_unit(units: Units, values: Array) -> Array:
    return np.column_stack([np.bincount(units, column) for column in values.T])


def batches(block: RowBlock, outcome: Outcome) -> Units | None:
    """Each row's batch of counts, if the data comes in batches.

    Frequencies do where rows share a measured value. Otherwise they are the cells of a table of individuals.
    """
    if outcome.trials:
        return np.arange(len(block))
    measured = (x.dtype.kind == "f" and len(np.unique(x)) > FEW_VALUES for x in block.values.values())
    return patterns(block) if outcome.weights and any(measured) else None


def pearson(block: RowBlock, units: Units, proba: Array, n_columns: int) -> Pearson:
    """Of the batches' counts, given each row's probabilities (rows, classes)."""
    first = np.unique(units, return_index=True)[1]
    repeats = np.ones(len(first)) if block.repeats is None else block.repeats[first]
    counts, proba = by_unit(units, block.counts) / repeats[:, None], proba[first]
    n, rarest = counts.sum(axis=1), proba.min(axis=1)
    used = (n > 1) & (n * rarest * (1 - rarest) > LEAST_VARIANCE)
    spare = repeats[used].sum() - n_columns * used.mean()
    if spare < 1:
        return Pearson(np.nan, 0)
    n, proba, free = n[used], proba[used], proba.shape[1] - 1
    expected = n[:, None] * proba
    statistic = repeats[used] @ ((counts[used] - expected) ** 2 / expected).sum(axis=1)
    # Haldane's variance of each batch's statistic, over the chi-squared's: small counts widen it.
    widening = np.mean(1 + ((1 / proba).sum(axis=1) - (free + 2) ** 2 + 3) / (2 * free * n))
    return Pearson(float(statistic / spare / free), float(spare * free / max(widening, 1)))


def copies(block: RowBlock, n_columns: int) -> Units | None:
    """Each row's pattern of predictors, if rows that share one share their outcome far more often than by chance."""
    if (block.counts % 1).any():  # a fractional weight makes so many copies of one observation
        return np.arange(len(block))
    units = patterns(block)
    counts = by_unit(units, block.counts)
    if len(counts) < max(LEAST_PATTERNS, PATTERNS_A_COLUMN * n_columns):
        return None
    repeated, shares = counts[counts.sum(axis=1) > 1], counts.sum(axis=0) / counts.sum()
    mixed = ((repeated > 0).sum(axis=1) > 1).sum()
    expected = (1 - (shares ** repeated.sum(axis=1, keepdims=True)).sum(axis=1)).sum()
    return units if mixed < expected / 2 and pdtr(mixed, expected) < CHANCE else None


def design_effect(units: Units, counts: Array, proba: Array) -> float:
    """The variance of the units' total residuals over that of independent ones: m, for m copies of every row."""
    together = (by_unit(units, counts - counts.sum(axis=1, keepdims=True) * proba) ** 2).sum()
    apart = (counts * ((proba**2).sum(axis=1, keepdims=True) - 2 * proba + 1)).sum()
    return max(1.0, float(together / apart)) if apart > 0 else 1.0


def dependence(
    block: RowBlock, proba: Array, n_columns: int, batched: Units | None, copied: Units | None
) -> Dependence:
    """Given a model's probabilities (rows, classes), and the units from `batches` and `copies`."""
    if copied is not None:
        cause = WEIGHTED if (block.counts % 1).any() else COPIED
        return Dependence(copied, design_effect(copied, block.counts, proba), cause)
    if batched is not None and (factor := pearson(block, batched, proba, n_columns).beyond_chance) > 1:
        return Dependence(batched, factor, OVERDISPERSED)
    return Dependence()
