"""K nearest neighbours, the baseline that assumes no shape. Its scaling and k come from the rows that it's given."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslogit.blocks import Array, spans

CHOICES = (1, 2, 3, 5, 7, 10, 15, 20, 30, 45, 70, 100, 150, 220)
TRIAL_ROWS = 2000  # left out in turn to choose k
MAX_POINTS = 50_000  # kept as neighbours, so that time grows with the rows and not with their square


def _smoothed(votes: Array, shares: Array) -> Array:
    """One more vote, shared out as the classes are, so that no probability is zero."""
    return (votes + shares) / (votes.sum(axis=1, keepdims=True) + 1)


def _votes(counts: Array, k: float) -> Array:
    """From neighbours' counts (rows, neighbours, classes), nearest first: the first k trials, sharing out the last."""
    trials = counts.sum(axis=-1)
    room = np.clip(k - (np.cumsum(trials, axis=1) - trials), 0, trials)
    return np.einsum("rn,rnk->rk", room / np.where(trials > 0, trials, 1), counts)


@dataclass(frozen=True)
class Neighbours:
    centre: Array
    scale: Array
    index: Any
    counts: Array  # at each distinct point
    k: float

    def log_proba(self, design: Array) -> Array:
        shares = self.counts.sum(axis=0) / self.counts.sum()
        count = min(len(self.counts), int(np.ceil(self.k / np.clip(self.counts.sum(axis=1).min(), 0.1, 1))))

        def block(span: slice) -> Array:
            near = self.index.kneighbors((design[span] - self.centre) / self.scale, count, return_distance=False)
            votes = _votes(self.counts[near], self.k)
            return np.log(_smoothed(votes, shares))

        return np.concatenate([block(span) for span in spans(len(design), count * self.counts.shape[1])])


def fit_neighbours(design: Array, counts: Array, independent: bool = True) -> Neighbours:
    """Choose k by leaving out one trial at a time or, unless they are `independent`, all those at one point."""
    from sklearn.neighbors import NearestNeighbors

    points, at = np.unique(design, axis=0, return_inverse=True)
    counts = np.column_stack([np.bincount(at, trials, len(points)) for trials in counts.T])
    if len(points) > MAX_POINTS:  # every class keeps a point
        chosen = np.union1d(
            np.random.default_rng(0).choice(len(points), MAX_POINTS, replace=False), counts.argmax(axis=0)
        )
        points, counts = points[chosen], counts[chosen]
    trials = counts.sum(axis=1)
    centre = np.average(points, axis=0, weights=trials)
    scale = np.sqrt(np.average((points - centre) ** 2, axis=0, weights=trials))
    scale[np.ptp(points, axis=0) == 0] = np.inf
    scaled = (points - centre) / scale
    index = NearestNeighbors(algorithm="kd_tree" if points.shape[1] <= 6 else "brute").fit(scaled)

    row, k = np.nonzero(counts)
    tried = np.random.default_rng(0).permutation(len(row))[:TRIAL_ROWS]
    row, k, cells = row[tried], k[tried], np.arange(len(tried))
    found = index.kneighbors(scaled[row], min(len(points), CHOICES[-1] + 1), return_distance=False)
    near = counts[found]
    if independent:
        near[cells, :, k] -= (found == row[:, None]) * np.minimum(counts[row, k], 1)[:, None]
    else:
        near[found == row[:, None]] = 0
    # Where trials come in batches, k must count whole batches to reach as many points.
    choices = [choice * (1 if independent else float(trials.mean())) for choice in CHOICES]
    shares = counts.sum(axis=0) / counts.sum()

    def loss(choice: float) -> float:
        votes = _votes(near, choice)
        return float(-counts[row, k] @ np.log(_smoothed(votes, shares)[cells, k]))

    return Neighbours(centre, scale, index, counts, min(choices, key=loss))
