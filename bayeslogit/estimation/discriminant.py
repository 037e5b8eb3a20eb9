"""The sampling covariance of discriminant functions, by the delta method."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeslogit.blocks import Array, one_blas_thread, spans
from bayeslogit.likelihood.gaussian import ClassStatistics

NUDGE = 1e-3  # standard errors; differences are central


@dataclass(frozen=True)
class DiscriminantCovariance:
    """It takes far longer than the estimate, so it waits until it's asked for."""

    weights: Callable[[Array, Array, Array], Array]
    statistics: ClassStatistics
    fitted: tuple[Array, Array, Array]
    known_shares: bool

    @cached_property
    @one_blas_thread
    def root(self) -> Array:
        return _root(self.weights, self.statistics, self.fitted, self.known_shares)


def _root(
    weights: Callable[[Array, Array, Array], Array],
    statistics: ClassStatistics,
    fitted: tuple[Array, Array, Array],
    known_shares: bool,
) -> Array:
    """How `weights(share, mean, precision)` moves with one standard error in each independent direction."""
    share, mean, precision = fitted
    (classes, size), pooled = mean.shape, len(precision) == 1
    trials = statistics.groups(pooled)[0]
    roots = np.linalg.cholesky(precision)
    leading = size
    if pooled:  # a shared precision matters only along the gaps between means, so those become the first axes
        roots = roots @ np.linalg.qr(((mean[1:] - mean[0]) @ roots[0]).T, mode="complete")[0]
        leading = min(size, classes - 1)

    def change(by_share: Array | float = 0, by_mean: Array | float = 0, by_precision: Array | float = 0) -> Array:
        ends = []
        for nudge in (NUDGE, -NUDGE):
            shares, means = share * np.exp(nudge * by_share), mean + nudge * by_mean
            ends.append(weights(shares, means, precision + nudge * by_precision))
        return (ends[0] - ends[1]) / (2 * NUDGE)

    def batch(count: int) -> Array:
        return np.zeros((count, classes, size))

    changes = [] if known_shares else [change(np.diag(statistics.size**-0.5), batch(classes))]
    for k in range(classes):
        by_mean = batch(size)
        by_mean[:, k] = np.linalg.inv(roots[0 if pooled else k]) / np.sqrt(statistics.size[k])
        changes.append(change(by_mean=by_mean))
    i, j = np.triu_indices(leading, m=size)
    for group, root in enumerate(roots):
        for span in spans(len(i), precision.size):
            outer = root.T[i[span], :, None] * root.T[j[span], None, :]
            by_precision = np.zeros((len(outer), *precision.shape))
            by_precision[:, group] = (outer + outer.mT) / np.sqrt(trials[group] * (1 + (i == j)[span, None, None]))
            changes.append(change(by_mean=batch(len(outer)), by_precision=by_precision))
    moves = np.concatenate(changes)
    if not pooled:
        return moves
    # There are more directions than weights, so a triangle says the same in fewer rows.
    return np.linalg.qr(moves, mode="r")
