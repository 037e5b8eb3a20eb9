"""What a function may ask of its argument's values in the training rows. The unit is one trial."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayeslogit.blocks import Array, Blocks
from bayeslogit.labels import Label
from bayeslogit.limits import MAX_COLUMNS

type Weighted = tuple[Array, Array]  # values, and the trials of each


def weighted_quantiles(x: Array, weights: Array, probabilities: ArrayLike) -> Array:
    """R's type 7 quantiles of the rows, each repeated as often as its weight says."""
    if (weights == 1).all():
        return np.quantile(x, np.asarray(probabilities, float))
    x, weights = x[weights > 0], weights[weights > 0]
    order = np.argsort(x)
    x, weights = x[order], weights[order]
    if (weights < 1).any() and weights.mean() < 1:
        weights = weights / weights.mean()  # shares can't be expanded: count them as one trial a row
    ends = np.cumsum(weights)
    position = np.asarray(probabilities, float) * (ends[-1] - 1)
    whole = np.floor(position)
    below, above = (x[np.searchsorted(ends[:-1], rank, side="right")] for rank in (whole, whole + 1))
    return below + (position - whole) * (above - below)


def _range(block: Weighted) -> tuple[float, float]:
    return float(block[0].min(initial=np.inf)), float(block[0].max(initial=-np.inf))


def _distinct(block: Weighted) -> Array:
    return pd.unique(block[0])[: MAX_COLUMNS + 1]


def _power_sum(centre: float, power: int, block: Weighted) -> tuple[float, float]:
    x, trials = block
    with np.errstate(all="ignore"):
        return float(trials.sum()), float(trials @ (x - centre) ** power)


@dataclass(frozen=True)
class Training:
    blocks: Blocks[Weighted]
    sample: Weighted  # all the rows in memory; a subsample on Dask
    reference: Label | None  # what `reference=` gave for this argument

    def span(self) -> tuple[float, float]:
        lows, highs = zip(*self.blocks.gather(_range), strict=True)
        return min(lows), max(highs)

    def distinct(self) -> list[float]:
        """In order; cut short past the limit on levels."""
        return np.unique(np.concatenate(self.blocks.gather(_distinct))).tolist()

    def quantiles(self, probabilities: ArrayLike) -> list[float]:
        return weighted_quantiles(*self.sample, probabilities).tolist()

    def power_sum(self, centre: float, power: int) -> tuple[float, float]:
        """The trials, and their sum of (x - centre) ^ power."""
        return self.blocks.total(partial(_power_sum, centre, power))
