"""Hamiltonian Monte Carlo with all the chains in step, so that they share each pass over the rows.

It's for a density that is nearly standard Normal. A quarter of a turn then gives an almost independent draw, so the
length of a path needn't be searched for, as NUTS does.
"""

from typing import NamedTuple

import numpy as np

from bayeslogit.blocks import Array
from bayeslogit.posterior.draws import Run
from bayeslogit.posterior.target import Straightened
from bayeslogit.progress import progress

TURNS = (1.2, 2.4)  # the range of a path's length, where a quarter of a turn is π / 2
WINDOWS = (25, 50, 50, 40)  # of the warm-up. Each but the first and the last sets the coordinates' scales
ACCEPTANCE, MOST_STEPS = 0.85, 64
DIVERGED = 1000  # an error in the energy, as in Stan


class _State(NamedTuple):
    points: Array  # (chains, size)
    values: Array
    gradients: Array


def _move(
    density: Straightened, at: _State, scales: Array, step: float, length: float, rng: np.random.Generator
) -> tuple[_State, dict[str, Array]]:
    count = min(int(np.ceil(length / step)), MOST_STEPS)
    strides, momentum = min(step, length / count) * scales, rng.standard_normal(at.points.shape)
    energy, points = np.vecdot(momentum, momentum) / 2 - at.values, at.points
    with np.errstate(all="ignore"):
        momentum = momentum + strides * at.gradients / 2
        for _ in range(count - 1):
            points = points + strides * momentum
            momentum += strides * density.gradient(points)
        points = points + strides * momentum
        end = _State(points, *density(points))
        momentum += strides * end.gradients / 2
        error = np.nan_to_num(np.vecdot(momentum, momentum) / 2 - end.values - energy, nan=np.inf, neginf=np.inf)
    accepted = rng.exponential(size=len(error)) > error
    at = _State(*(np.where(accepted, new.T, old.T).T for new, old in zip(end, at, strict=True)))
    stats = {
        "accepted": accepted,
        "diverging": error > DIVERGED,
        "n_steps": np.full(len(error), count),
        "lp": at.values,
    }
    return at, stats | {"acceptance_rate": np.exp(-np.maximum(error, 0))}


def hamiltonian_run(
    density: Straightened, size: int, chains: int, draws: int, longer: float, rng: np.random.Generator
) -> Run:
    """With paths so many times `longer` than usual. The draws are called "whitened"."""
    start = rng.standard_normal((chains, size))
    at, scales, step = _State(start, *density(start)), np.ones(size), size**-0.25
    states, stats = list[_State](), list[dict[str, Array]]()
    with progress("Sampling", sum(WINDOWS) + draws) as reach:
        for window, length in enumerate((*WINDOWS, draws)):
            states, stats, warming = [], [], window < len(WINDOWS)
            for done in range(length):
                at, noted = _move(density, at, scales, step, longer * rng.uniform(*TURNS), rng)
                states.append(at)
                stats.append(noted)
                if warming:
                    step *= np.exp(1.5 * (noted["acceptance_rate"].mean() - ACCEPTANCE) / np.sqrt(1 + done))
                reach(sum(WINDOWS[:window]) + done)
            points, _, gradients = (np.stack(x, axis=1) for x in zip(*states, strict=True))
            if 0 < window < len(WINDOWS) - 1:  # as nutpie does, since gradients show a wall that draws don't
                scales = np.sqrt((points.std(axis=(0, 1)) + 0.01) / (gradients.std(axis=(0, 1)) + 0.01))
    by_name = {name: np.stack([one[name] for one in stats], axis=1) for name in stats[0]}
    figures = {"acceptance": "accepted", "leapfrog_steps": "n_steps"}
    found = {name: float(by_name[stat].mean()) for name, stat in figures.items()}
    return Run("hamiltonian", {"whitened": points}, by_name, found | {"divergences": float(by_name["diverging"].sum())})
