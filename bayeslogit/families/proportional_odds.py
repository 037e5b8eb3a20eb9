"""Whether one odds ratio holds at every cut: a score form of Brant's (1990) test, for each column of the design.

From the fit, take one Newton step of a logistic regression at each cut k, where F_k = P(above k):

    step_k = H_k⁻¹ X'(above_k - n F_k),   H_k = X' diag(n F_k (1 - F_k)) X
    cov(step_j, step_k) = H_j⁻¹ X' diag(n F_k (1 - F_j)) X H_k⁻¹   for j <= k

If the odds are proportional, the steps differ only by chance. Unlike each cut's own MLE they exist under separation.
"""

from collections.abc import Callable
from functools import partial
from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from scipy.special import chdtrc, expit

from bayeslogit.blocks import Array
from bayeslogit.data.merging import merged
from bayeslogit.errors import Check, listing
from bayeslogit.estimation.estimate import Estimate
from bayeslogit.families.regression import Regressed
from bayeslogit.families.working import working_rows
from bayeslogit.likelihood.linear import gram
from bayeslogit.likelihood.rows import Rows

NAME = "Proportional odds"
LEVEL = 0.01  # shared among the columns
MATTERS = (
    0.05  # a spread of the cuts' log odds ratios, for one standard deviation of a column, that is too small to act on
)
MOST_CUTS, MOST_COLUMNS = 7, 500  # the work grows with the square of each

type Above = tuple[Array, Array, Array]  # the design; F (cuts, rows); the trials in each band between those cuts


def tested_cuts(totals: Array, most: int = MOST_CUTS) -> NDArray[np.intp]:
    """All of them; or of very many, those nearest to even steps through the observations."""
    if len(totals) - 1 <= most:
        return np.arange(len(totals) - 1)
    below = np.cumsum(totals)[:-1] / totals.sum()
    chosen: list[int] = []
    for aim in (np.arange(most) + 1) / (most + 1):
        chosen.append(next(at for at in np.argsort(np.abs(below - aim)).tolist() if at not in chosen))
    return np.sort(chosen)


def _above(fitted: Callable[[Rows], Array], cuts: NDArray[np.intp], rows: Rows) -> Above:
    bands = np.add.reduceat(rows.counts, np.append(0, cuts + 1), axis=1).T
    return rows.design, expit(fitted(rows)[cuts]), bands


def _sums(above: Above) -> tuple[Array, Array]:
    """X'(above - n F), shape (cuts, p), and its covariance, shape (cuts, cuts, p, p)."""
    design, expected, bands = above
    trials, seen = bands.sum(axis=0), np.cumsum(bands[::-1], axis=0)[-2::-1]
    covariance = np.empty((len(expected), len(expected), design.shape[1], design.shape[1]))
    for j, k in combinations_with_replacement(range(len(expected)), 2):
        covariance[j, k] = covariance[k, j] = gram(trials * expected[k] * (1 - expected[j]), design)
    return (seen - trials * expected) @ design, covariance


def _fourth_moment(influence: Array, whitening: Array, above: Above) -> float:
    """The sum over observations of E |w|⁴, where w is one's share of the whitened differences between the steps."""
    design, expected, bands = above
    pull, total = influence @ design.T, 0.0
    chances = -np.diff(expected, axis=0, prepend=1, append=0)
    for band, chance in enumerate(chances):
        w = whitening @ (pull * ((np.arange(len(expected)) < band)[:, None] - expected))
        total += float((bands.sum(axis=0) * chance) @ (w * w).sum(axis=0) ** 2)
    return total


def proportional_odds(problem: Regressed, estimate: Estimate, fitted: Callable[[Rows], Array]) -> Check:
    """`fitted` gives the log-odds of being above each cut."""
    table, standardisation = problem.table, problem.standardisation
    columns = np.flatnonzero(standardisation.kept)[1:]
    if not estimate.exists or not 0 < len(columns) <= MOST_COLUMNS:
        return Check(NAME, None, f"This test needs an MLE, and from 1 to {MOST_COLUMNS} columns of predictors.")
    cuts, rows = tested_cuts(table.totals), merged(table, len(table.spec.columns))
    above = rows.map(partial(working_rows, table.spec, standardisation)).map(partial(_above, fitted, cuts))
    scores, covariance = above.total(_sums)
    to_user = standardisation.to_user[columns] * standardisation.scale[columns, None]
    influences = np.stack([to_user @ linalg.pinvh(covariance[k, k]) for k in range(len(cuts))], axis=1)
    differences, level, failed = np.diff(np.eye(len(cuts)), axis=0), LEVEL / len(columns), []
    for column, influence in zip(columns, influences, strict=True):
        steps = np.vecdot(influence, scores)
        spread = differences @ np.einsum("ja,jkab,kb->jk", influence, covariance, influence) @ differences.T
        variances, axes = np.linalg.eigh(spread)
        told = variances > 1e-12 * variances[-1]
        whitening = (axes[:, told] / np.sqrt(variances[told])).T @ differences
        statistic, degrees = float(((whitening @ steps) ** 2).sum()), int(told.sum())
        if chdtrc(degrees, statistic) < level and np.ptp(steps) > MATTERS:
            # Sparse cells give the statistic a long tail. A chi-squared with its variance has that too (Satterthwaite).
            stretch = 1 + above.total(partial(_fourth_moment, influence, whitening)) / (2 * degrees)
            failed += [table.spec.columns[column]] * bool(chdtrc(degrees / stretch, statistic / stretch) < level)
    if not failed:
        return Check(NAME, True, "No odds ratio clearly differs from one cut between the classes to another.")
    return Check(
        NAME,
        False,
        f"For {listing(failed, 5)}, the odds ratio depends on where the classes are cut. The model's one figure is "
        "then an average, and its class probabilities are off. "
        "Report each cut's own odds ratio, or use softmax regression.",
    )
