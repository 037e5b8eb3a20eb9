"""Summaries of draws."""

import numpy as np

from bayeslogit.blocks import Array

TAIL = 0.025


def limits(draws: Array) -> Array:
    """Equal-tailed 95% limits over the first axis. It's quickest where that axis is the last in memory."""
    work = np.moveaxis(draws, 0, -1).copy()
    whole, part = divmod(TAIL * (len(draws) - 1), 1)
    ends, inside = [], int(whole) + 1
    if len(draws) < 2 * inside + 2:
        return np.quantile(draws, [TAIL, 1 - TAIL], axis=0)
    # NumPy vectorises a partition only at one place.
    work.partition(inside, axis=-1)
    ends.append(work[..., inside] * part + work[..., :inside].max(axis=-1) * (1 - part))
    work[..., inside:].partition(-inside - 1, axis=-1)
    ends.append(work[..., -inside - 1] * part + work[..., -inside:].min(axis=-1) * (1 - part))
    return np.array(ends)
