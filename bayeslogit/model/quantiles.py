"""Summaries of draws."""

import numpy as np

from bayeslogit.blocks import Array

TAIL = 0.025


def limits(draws: Array) -> Array:
    """Equal-tailed 95% limits over the first axis. NumPy vectorises a partition only at one place, on the last axis."""
    work = np.moveaxis(draws, 0, -1).copy()
    whole, part = divmod(TAIL * (len(draws) - 1), 1)
    ends = []
    for sign in (1, -1):
        work.partition(int(whole) + 1, axis=-1)
        inner, outer = work[..., int(whole) + 1], work[..., : int(whole) + 1].max(axis=-1)
        ends.append(sign * (outer + part * (inner - outer)))
        np.negative(work, out=work)
    return np.array(ends)
