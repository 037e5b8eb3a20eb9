"""The independence Metropolis rule, for weights that may be known only to within a bound."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from bayeslogit.blocks import Array


def _walk(
    weights: list[float], slack: list[float], start: int, offers: range, bars: list[float]
) -> tuple[list[int], set[int]]:
    """The state after each offer, and the weights on which a decision was too close to call."""
    current, states, doubtful = start, [], set[int]()
    for offer, bar in zip(offers, bars, strict=True):
        room = bar - (weights[current] - weights[offer])  # positive with probability min(1, the ratio of the weights)
        if abs(room) < slack[current] + slack[offer]:
            doubtful.update((current, offer))
        if room > 0:
            current = offer
        states.append(current)
    return states, doubtful


def walk(log_weights: Array, slack: Array, bars: Array, exact: Callable[[NDArray[np.intp]], Array]) -> NDArray[np.intp]:
    """Each chain's states, shape (chains, offers), as positions among the weights: first the starts, then the offers.

    `bars` are standard exponential. Weights are made exact, in place, until no decision is in doubt, so the chains are
    those that exact weights would have given.
    """
    chains, length = bars.shape
    while True:
        weights, bounds = log_weights.tolist(), slack.tolist()
        walks = [
            _walk(
                weights,
                bounds,
                chain,
                range(chains + chain * length, chains + (chain + 1) * length),
                bars[chain].tolist(),
            )
            for chain in range(chains)
        ]
        needed = np.array(sorted(at for _, doubtful in walks for at in doubtful if bounds[at]), np.intp)
        if not len(needed):
            return np.array([states for states, _ in walks])
        log_weights[needed], slack[needed] = exact(needed), 0
