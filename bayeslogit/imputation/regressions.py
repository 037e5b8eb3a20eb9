"""One column's regression on others: linear for a numeric column's latent values, and softmax for categories."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.linalg import lapack
from scipy.special import chdtrc, expit, ndtr, ndtri

from bayeslogit.blocks import Array
from bayeslogit.estimation.independent import Independent
from bayeslogit.estimation.newton import inverse_root, maximise, penalised
from bayeslogit.imputation.codings import Codes, Coding
from bayeslogit.likelihood import binomial, categorical

INTERCEPT = 10.0  # its prior's standard deviation
WIDE = 0.25  # a band of latent values that its middle can't stand for
PRIOR_SQUARES = 0.1  # what the prior of a variance adds to its sum of squares, with one observation
LOG_NOISE = (-5.0, 1.5)  # the latent values' own standard deviation is about 1
LONGEST = 2.0  # a Newton step in a group's log-odds


@dataclass
class Regressors:
    """An intercept and some columns' features."""

    matrix: Array  # (features, rows)
    weights: Array
    gram: Array  # their weighted products, plus the prior's precision
    places: list[slice]  # of each column's features

    @staticmethod
    def of(features: Sequence[Array], weights: Array) -> "Regressors":
        matrix, ends = np.vstack([np.full(len(weights), INTERCEPT), *features]), np.cumsum([1, *map(len, features)])
        gram = np.dot(matrix * weights, matrix.T) + np.eye(len(matrix))
        return Regressors(matrix, weights, gram, list(map(slice, ends[:-1].tolist(), ends[1:].tolist())))

    def change(self, column: int, features: Array) -> None:
        self.matrix[own := self.places[column]] = features
        self.gram[own] = np.dot(features * self.weights, self.matrix.T)
        self.gram[own, own] += np.eye(len(features))
        self.gram[:, own] = self.gram[own].T

    def chance_of_no_link(self, column: int, other: int, given: Codes, rows: NDArray[np.bool_]) -> float:
        """A robust score test that, in these rows, `other` says nothing more of the column's first feature."""
        x, root = self.matrix[:, rows].T, np.sqrt(self.weights[rows, None])
        own = (given >= self.places[other].start) & (given < self.places[other].stop)
        rest, left = root * x[:, given[~own]], root * x[:, [self.places[column].start, *given[own]]]
        left -= rest @ np.linalg.lstsq(rest, left)[0]
        scores = left[:, 1:] * left[:, :1]
        ones, _, rank, _ = np.linalg.lstsq(scores, np.ones(len(scores)), rcond=1e-6)  # levels' features sum to one
        return float(chdtrc(max(rank, 1), scores.sum(axis=0) @ ones))

    def given(self, columns: Iterable[int]) -> Codes:
        """The intercept, and these columns' features."""
        return np.concatenate([[0], *(np.arange(self.places[at].start, self.places[at].stop) for at in columns)])


def noise_of(means: Array) -> Array:
    """A numeric column's second mean is the log of its latent noise."""
    return np.exp(means[1].clip(*LOG_NOISE))


def drawn(coding: Coding, means: Array, uniform: Array) -> Codes:
    """From means (2 or levels, ...) and uniform numbers (...)."""
    if coding.cuts is not None:
        return np.searchsorted(coding.cuts[1:-1], means[0] + noise_of(means) * ndtri(uniform))
    below = np.cumsum(np.exp(means - means.max(axis=0)), axis=0)
    return (below[:-1] < uniform * below[-1]).sum(axis=0)


class Regression(ABC):
    """The present draw of its parameters. With `jitter` at 0, they settle at their best values instead."""

    def __init__(self, coding: Coding, given: Codes, groups: Sequence[Codes], size: int, jitter: float) -> None:
        self.coding, self.given, self.groups, self.jitter = coding, given, groups, jitter
        count = 2 if coding.cuts is not None else len(coding)
        self.coefficients = np.zeros((count, size))  # of every feature, with 0 for those that aren't given
        self.effects = [np.zeros((count, codes.max() + 1)) for codes in groups]
        self.precisions = np.full((len(groups), count), 4.0)  # of those effects

    def of_groups(self, rows: Codes | slice = slice(None)) -> Array | float:
        return sum((x[:, codes[rows]] for x, codes in zip(self.effects, self.groups, strict=True)), 0.0)

    def means(self, features: Array, rows: Codes | slice = slice(None)) -> Array:
        """For these rows' features: the latent mean and log noise, or each level's log-odds."""
        return np.dot(self.coefficients, features) + self.of_groups(rows)

    def _move_groups(self, factor: int, k: int, score: Array, weight: Array, rng: Generator) -> Array:
        """From the rows' score and information in one of their means. It returns the change in that."""
        codes, effects, precision = self.groups[factor], self.effects[factor][k], self.precisions[factor, k]
        information = np.bincount(codes, weight) + precision
        step = ((np.bincount(codes, score) - precision * effects) / information).clip(-LONGEST, LONGEST)
        step += rng.standard_normal(len(step)) / np.sqrt(information)
        effects += step
        self.precisions[factor, k] = rng.chisquare(len(effects) + 1) / (effects @ effects + PRIOR_SQUARES)
        return step[codes]

    @abstractmethod
    def update(self, regressors: Regressors, codes: Codes, rng: Generator) -> Array:
        """Draw the parameters given these codes of the column. It returns every row's means."""

    @abstractmethod
    def log_density(self, means: Array, rows: Codes) -> Array:
        """Of what some rows had at the last update, but for a constant."""


class Linear(Regression):
    _latent: Array

    def _with_ties(self, means: Array, codes: Codes, rng: Generator) -> Array:
        cuts, latent = self.coding.cuts, self.coding.scores[codes]
        assert cuts is not None
        tied = np.flatnonzero((np.diff(cuts) > WIDE)[codes])
        ends = np.array([cuts[codes[tied]], cuts[codes[tied] + 1]])
        lower, upper = ndtr((ends - means[0, tied]) / (noise := noise_of(means[:, tied])))
        chances = (lower + rng.random(len(tied)) * (upper - lower)).clip(1e-15, 1 - 1e-15)
        latent[tied] = (means[0, tied] + noise * ndtri(chances)).clip(*ends)
        return latent

    def _update_noise(
        self, regressors: Regressors, root: Array, residuals: Array, before: Array, rng: Generator
    ) -> None:
        """A scoring step for the log variance, whose information is half the Gram matrix. It differs between rows only
        as far as the evidence for that stands out from chance."""
        weights, given = regressors.weights, self.given
        ratios = np.minimum((residuals / before) ** 2 / np.average((residuals / before) ** 2, weights=weights), 12)
        working = np.dot(regressors.matrix, weights * (2 * np.log(before) + ratios - 1))[given]
        found, count = lapack.dtrtrs(root, working, lower=True)[0], len(given) - 1
        found[0], scatter = 0, max(float(ratios.var()), 1)
        by_chance = scatter * (count + 3 * np.sqrt(2 * count))
        kept = max(0, 1 - by_chance / max(float(found @ found), 1e-300)) if count else 0
        found = kept * found + self.jitter * np.sqrt(kept * scatter) * rng.standard_normal(len(given))
        self.coefficients[1, given] = lapack.dtrtrs(root, found / 2, lower=True, trans=1)[0]
        shape = np.exp(np.dot(self.coefficients[1], regressors.matrix).clip(-5, 5)) if kept else 1
        squares, size = weights @ (residuals / shape) ** 2 + PRIOR_SQUARES, weights.sum() + 1
        self.coefficients[1, 0] += np.log(squares / (rng.chisquare(size) if self.jitter else size)) / 2 / INTERCEPT

    def update(self, regressors: Regressors, codes: Codes, rng: Generator) -> Array:
        """The means are fitted by least squares, which needs no weights for the noise."""
        matrix, weights, given, before = (
            regressors.matrix,
            regressors.weights,
            self.given,
            self.means(regressors.matrix),
        )
        self._latent = self._with_ties(before, codes, rng)
        rest = self._latent - np.atleast_2d(self.of_groups())[0]
        root = lapack.dpotrf(regressors.gram[given][:, given], lower=True)[0]
        self._update_noise(regressors, root, self._latent - before[0], noise_of(before), rng)
        explained = lapack.dtrtrs(root, np.dot(matrix, weights * rest)[given], lower=True)[0]
        typical = np.sqrt(max(weights @ rest**2 - explained @ explained, 0) / weights.sum())
        explained += self.jitter * typical * rng.standard_normal(len(given))
        self.coefficients[0, given] = lapack.dtrtrs(root, explained, lower=True, trans=1)[0]
        means = self.means(matrix)
        for factor in range(len(self.groups)):
            information = weights / noise_of(means) ** 2
            means[0] += self._move_groups(factor, 0, information * (self._latent - means[0]), information, rng)
        return means

    def log_density(self, means: Array, rows: Codes) -> Array:
        noise = noise_of(means)
        return -(((self._latent[rows] - means[0]) / noise) ** 2) / 2 - np.log(noise)


class Softmax(Regression):
    """Each level's coefficients are drawn in turn given the others', which is a logistic regression with an offset."""

    _codes: Codes
    _modes: dict[int, Array] | None = None  # by level, but for the commonest

    def update(self, regressors: Regressors, codes: Codes, rng: Generator) -> Array:
        weights, design, means = regressors.weights, regressors.matrix[self.given].T, self.means(regressors.matrix)
        if self._modes is None:
            commonest = np.bincount(codes, weights).argmax()
            self._modes = {k: np.zeros(len(self.given)) for k in range(len(means)) if k != commonest}
        self._codes, odds = codes.copy(), np.exp(means)
        for k, start in self._modes.items():
            others = np.log(odds[:k].sum(axis=0) + odds[k + 1 :].sum(axis=0))
            of_groups = means[k] - np.dot(design, self.coefficients[k, self.given])
            counts = np.array([weights * (codes != k), weights * (codes == k)])
            rows = Independent(binomial.RESPONSE, design, counts.T, (of_groups - others)[None])
            # The top moves little from one update to the next, so one Newton step nearly always does.
            top = maximise(penalised(rows.derivatives), start, tolerance=2 + len(start))
            self._modes[k], noise = top.point, self.jitter * rng.standard_normal(len(start))
            self.coefficients[k, self.given] = top.point + noise @ inverse_root(top.information)
            means[k] = of_groups + np.dot(design, self.coefficients[k, self.given])
            for factor in range(len(self.groups)):
                p = expit(means[k] - others)
                means[k] += self._move_groups(factor, k, counts[1] - weights * p, weights * p * (1 - p), rng)
            odds[k] = np.exp(means[k])
        return means

    def log_density(self, means: Array, rows: Codes) -> Array:
        return categorical.log_probabilities(means[1:] - means[0])[self._codes[rows], np.arange(len(rows))]


def regression(coding: Coding, given: Codes, size: int, groups: Sequence[Codes] = (), jitter: float = 1) -> Regression:
    """On the `given` ones of so many features, with an intercept for each group of these factors."""
    return (Softmax if coding.cuts is None else Linear)(coding, given, groups, size, jitter)
