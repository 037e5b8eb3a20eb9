"""What LDA and QDA assume of the predictors, checked against the data."""

from collections.abc import Mapping
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc, ndtri

from bayeslogit.blocks import Array
from bayeslogit.data import Predictor, Spec, Summary
from bayeslogit.errors import Check, Notice, listing
from bayeslogit.estimation.standardisation import independent_columns
from bayeslogit.families.family import Problem
from bayeslogit.families.working import kept_columns, working_rows
from bayeslogit.likelihood.gaussian import ClassStatistics
from bayeslogit.likelihood.rows import Rows

LEVEL = 0.001  # of each check; a departure must also be large enough to matter
NO_SPREAD = 1e-10  # a standard deviation within a class, as a share of the overall one
CODES = {"Normality within classes": "non_normal", "Equal covariances": "unequal_covariances"}


def _names(problem: Problem[ClassStatistics]) -> Array:
    return np.array(kept_columns(problem.table.spec, problem.standardisation)[1:])


def _redundant(trials: float, scatter: Array) -> NDArray[np.intp]:
    """The columns that are constant, or determined by earlier ones, within a group."""
    spread = np.sqrt(np.maximum(np.diag(scatter), 0) / trials)
    scale = np.where(spread > NO_SPREAD, spread, np.inf)
    stretches, axes = np.linalg.eigh(scatter / trials / np.outer(scale, scale))
    factor = (axes * np.sqrt(np.where(stretches > 1e-14 * len(scale), stretches, 0))).T
    return np.flatnonzero(~independent_columns(factor, np.full(len(scale), 1e-7))[0])


def singular_covariances(problem: Problem[ClassStatistics], pooled: bool) -> list[Notice]:
    notices, names = [], _names(problem)
    for label, trials, scatter in zip(problem.table.spec.outcome.classes, *problem.data.groups(pooled), strict=False):
        if len(columns := _redundant(trials, scatter)):
            subject, where = (
                ("The pooled covariance", "each class") if pooled else (f"The covariance of class '{label}'", "it")
            )
            notices.append(
                Notice(
                    "singular_covariance",
                    f"{subject} is singular, so there is no MLE: within {where}, {listing(names[columns])} is constant "
                    f"or determined by other columns ({trials:,.0f} rows for {len(names)} columns). Drop the column, "
                    "or use the posterior, which still works.",
                )
            )
    return notices


def _powers(mean: Array, rows: Rows) -> Array:
    """Sums of third and fourth powers of deviations, shape (K, 2, p)."""
    sums = []
    for trials, centre in zip(rows.counts.T, mean, strict=True):
        deviations = rows.design[trials > 0, 1:] - centre
        squares = deviations * deviations
        sums.append([trials[trials > 0] @ (squares * deviations), trials[trials > 0] @ (squares * squares)])
    return np.array(sums)


def _normality(problem: Problem[ClassStatistics]) -> Check:
    name, table, (size, mean, scatter) = "Normality within classes", problem.table, problem.data
    if size.max() < 20:
        return Check(name, None, "The classes have too few rows to judge whether the predictors are Normal in them.")
    sums = table.blocks.map(partial(working_rows, table.spec, problem.standardisation)).total(partial(_powers, mean))
    n = size[:, None]
    variance = scatter.diagonal(0, 1, 2) / n
    variance = np.where((variance > NO_SPREAD**2) & (n >= 20), variance, np.nan)
    skew, kurtosis = sums[:, 0] / n / variance**1.5, sums[:, 1] / n / variance**2
    bar = -ndtri(LEVEL / 4 / mean.size)
    skewed = np.abs(skew) > np.maximum(0.5, bar * np.sqrt(6 / n))
    # Kurtosis has a long right tail in small samples; its logarithm is nearer Normal.
    tailed = np.abs(np.log(kurtosis / 3)) > np.maximum(0.35, bar * np.sqrt(24 / n) / 3 * 1.15)
    if not (failing := (skewed | tailed).any(axis=0)).any():
        return Check(name, True, "No predictor is clearly skewed, heavy-tailed or light-tailed within a class.")
    discrete = set(discrete_predictors(table.spec, table.summaries))
    smooth = {
        x for term in table.spec.terms if not discrete & set(term.predictors) for x in table.spec.columns[term.columns]
    }
    remedy = "A transformation may help; a" if smooth & set(_names(problem)[failing]) else "A"
    return Check(
        name,
        False,
        f"Within the classes, skew or tails are far from Normal for {listing(_names(problem)[failing])}, so "
        f"probabilities and intervals may be off. {remedy} regression doesn't assume this.",
    )


def _equal_covariances(statistics: ClassStatistics) -> Check:
    """Box's M test."""
    name, (classes, p), degrees = "Equal covariances", statistics.mean.shape, statistics.size - 1
    if any(n <= p or len(_redundant(n, scatter)) for n, scatter in zip(degrees, statistics.scatter, strict=True)):
        return Check(name, None, "A class's own covariance is singular, so the covariances can't be compared.")
    pooled = np.linalg.slogdet(statistics.scatter.sum(axis=0) / degrees.sum())[1]
    m = degrees @ (pooled - np.linalg.slogdet(statistics.scatter / degrees[:, None, None])[1])
    correction = ((1 / degrees).sum() - 1 / degrees.sum()) * (2 * p**2 + 3 * p - 1) / (6 * (p + 1) * (classes - 1))
    tail = chdtrc((classes - 1) * p * (p + 1) / 2, max(m * (1 - correction), 0))
    evidence = f"Box's M test, p {'< 0.001' if tail < LEVEL else f'= {tail:.2g}'}"
    if tail < LEVEL and m / degrees.min() > 0.02:
        return Check(
            name, False, f"The classes' covariances differ ({evidence}), and LDA takes them as equal. QDA doesn't."
        )
    return Check(name, True, f"The classes' covariances show no large difference ({evidence}).")


def checks(problem: Problem[ClassStatistics], pooled: bool) -> tuple[Check, ...]:
    return (_normality(problem), *([_equal_covariances(problem.data)] if pooled else []))


def discrete_predictors(spec: Spec, summaries: Mapping[str, Summary]) -> list[str]:
    """Those whose columns can't be anything like Normal: levels, steps, or numbers that pile up on a few values."""
    stepped = {name for factor in spec.factors if factor.levels for name in factor.predictors}

    def piles_up(predictor: Predictor) -> bool:
        summary = summaries[predictor.name]
        landmarks = [predictor.low, *(summary.quartiles or ()), predictor.high]
        return predictor.low < predictor.high and (summary.few_valued or len(set(landmarks)) < len(landmarks))

    return [name for name, x in spec.predictors.items() if name in stepped or x.levels is not None or piles_up(x)]


def notices(problem: Problem[ClassStatistics], done: tuple[Check, ...]) -> list[Notice]:
    found = [Notice(CODES[check.name], check.message) for check in done if check.ok is False]
    if discrete := discrete_predictors(problem.table.spec, problem.table.summaries):
        message = (
            f"This model takes every column as Normal within each class, which {listing(discrete)} can't be. It may "
            "still classify well, but the odds ratios and average risks that rest on that are withheld, and such a "
            "column's coefficient is only the classifier's weight. Logistic and softmax regression give all of them."
        )
        found.append(Notice("categorical_predictor", message))
    return found
