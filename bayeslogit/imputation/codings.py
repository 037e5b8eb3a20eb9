"""A column as a few hundred codes at most. Each stands for a value that the column has, so imputations are plausible.

A numeric column's codes are bands of a latent Normal variable. So skew, bounds and ties need no model of their own.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from bayeslogit.blocks import Array

type Codes = NDArray[np.intp]

BAND = 0.05  # latent standard deviations
# Features are scaled so that each coefficient's prior is standard Normal.
LINEAR, CURVED = 1.4, 0.2
GRID = np.linspace(-6, 6, 97)
STEPS = np.linspace(-4, 4, 129)


@dataclass(frozen=True)
class Coding:
    values: NDArray[np.number]  # in order: numbers, or the codes of levels
    cuts: Array | None = None  # the ends of each code's band, from -inf to inf; None for categories

    @staticmethod
    def of_levels(count: int) -> "Coding":
        return Coding(np.arange(count))

    @staticmethod
    def of_numbers(x: Array, pooled: int = 1) -> "Coding":
        """With `pooled` over 1, a value is the mean of about so many rows or more, and so gives none of them away."""
        distinct, sizes = np.unique(x, return_counts=True)
        if len(distinct) <= 2:
            return Coding(distinct)
        ranks = np.cumsum(sizes) - sizes / 2
        if pooled > 1:
            ranks = (ranks.clip(max=max(len(x) - pooled, 0)) // pooled + 0.5) * pooled
        bands = np.floor(ndtri((ranks / len(x)).clip(max=1 - 0.5 / len(x))) / BAND)
        firsts = np.flatnonzero(np.diff(bands, prepend=-np.inf))
        totals = np.add.reduceat(sizes, firsts)
        middles = distinct[np.searchsorted(np.cumsum(sizes), np.cumsum(totals) - totals / 2)]
        values = middles + (np.add.reduceat(distinct * sizes, firsts) / totals - middles).round(12) * (pooled > 1)
        return Coding(values, ndtri(np.append(0, np.cumsum(totals)) / len(x)) if len(values) > 2 else None)

    def __len__(self) -> int:
        return len(self.values)

    def codes(self, x: NDArray[np.number]) -> Codes:
        """Of the nearest values."""
        return np.searchsorted((self.values[1:] + self.values[:-1]) / 2, x)

    @cached_property
    def scores(self) -> Array:
        """The middle of each band."""
        assert self.cuts is not None
        shares = ndtr(self.cuts)
        return ndtri((shares[1:] + shares[:-1]) / 2)

    @cached_property
    def features(self) -> Array:
        """What each code gives the regressions of other columns, shape (features, codes)."""
        if self.cuts is not None:
            return np.array([LINEAR * self.scores, CURVED * (self.scores**2 - 1)])
        return LINEAR * (np.eye(len(self)) if len(self) != 2 else np.array([[-0.5, 0.5]]))

    @cached_property
    def plain(self) -> Array:
        """The same for its products with other columns."""
        return self.features[:1] / LINEAR if self.cuts is not None else self.features / LINEAR * (1 + (len(self) == 2))

    def with_shares(self, sizes: Array) -> "Coding":
        """With bands of a standard Normal in these proportions. None is quite empty."""
        below = np.append(0, np.cumsum(sizes + 1e-6 * sizes.sum()))
        return self if self.cuts is None else Coding(self.values, ndtri(below / below[-1]))

    def fitted_to(self, shares: Array, means: Array, noise: Array) -> "Coding":
        """With bands that have these shares, where the latent values are these means plus such Normal noise.

        It's the noise that should be Normal, and not the column, which may have a hump for each level of another.
        """
        chances, rows = np.exp(-(STEPS**2) / 2), np.argsort(means)[(ndtr(STEPS) * len(means)).astype(int)]
        total = np.sqrt(means.var() + np.mean(noise**2))
        below = ndtr((GRID[:, None] - (means[rows] - means.mean()) / total) / (noise[rows] / total).clip(0.1)) @ chances
        inner = np.interp(ndtri(np.cumsum(shares)[:-1]), ndtri((below / chances.sum()).clip(1e-15, 1 - 1e-15)), GRID)
        return Coding(self.values, np.concatenate([[-np.inf], inner, [np.inf]]))
