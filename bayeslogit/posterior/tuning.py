"""Tuning the Laplace step on pilot batches. A batch's efficiency is its weights' effective size over their number."""

from typing import NamedTuple

import numpy as np

from bayeslogit.posterior.proposal import Batch, Proposal, adapt, propose
from bayeslogit.posterior.target import Target
from bayeslogit.posterior.walls import clear_of_walls

CHEAP = 5e6  # rows x proposals that cost less than a fit's fixed overheads
SMALLEST_PILOT, LARGEST_FIRST_PILOT = 250, 2000  # the smallest still tells a good proposal from a poor one
PILOTS = (1500, 4000, 8000, 16_000, 16_000)  # together, under a tenth of the cost of NUTS
EXCELLENT = 0.85  # an efficiency at which adapting could save no move
GOOD = 0.5  # from here a move or two gives an almost independent draw
MIN_EFFICIENCY = 0.03  # below this, a NUTS draw is cheaper than the moves that would replace it
HOPELESS = 15  # a gap between the middle and top log weights from which no adaptation recovers
DEGREES_A_COORDINATE = 4.0  # a t with this many has about a Normal's bulk, whatever its size
# Proposals for each kept draw, times the efficiency. Uneven weights make a chain stick for longer than that suggests.
MOVES_IF_GOOD, MOVES_IF_UNEVEN, AMPLE_MOVES = 0.75, 1.5, 3


class Tuned(NamedTuple):
    proposal: Proposal
    pilot: Batch  # from that proposal


def first_pilot(target: Target, proposal: Proposal, rng: np.random.Generator) -> Tuned:
    count = int(np.clip(CHEAP / 4 / target.cost, SMALLEST_PILOT, LARGEST_FIRST_PILOT))
    return Tuned(proposal, propose(proposal, target.bounded, count, rng))


def tune(target: Target, laplace: Proposal, rng: np.random.Generator) -> Tuned:
    """The best of the Laplace approximation, its warped form, and its form without walls, each adapted."""
    best = first_pilot(target, laplace, rng)
    if best.pilot.efficiency < GOOD:
        size = len(laplace.centre)
        degrees = max(laplace.degrees, DEGREES_A_COORDINATE * size)
        warped = Proposal(np.zeros(size), np.eye(size), degrees, target.warp(laplace))
        trial = propose(warped, target.bounded, PILOTS[0], rng)
        if np.std(trial.log_weights) < np.std(best.pilot.log_weights):
            best = Tuned(warped, trial)
    best = adapted(target, best, rng)
    if best.pilot.efficiency < GOOD and (clear := clear_of_walls(target, laplace)):
        # Not warped: that follows the coefficients' axes, and a wall may lie across them.
        other = adapted(target, first_pilot(target, clear, rng), rng)
        if other.pilot.efficiency > best.pilot.efficiency:
            return other
    return best


def adapted(target: Target, tuned: Tuned, rng: np.random.Generator) -> Tuned:
    """Adapt the proposal to ever larger pilots, while that still pays."""
    proposal, pilot = tuned
    for count in PILOTS:
        if pilot.efficiency > EXCELLENT or np.ptp(np.quantile(pilot.log_weights, [0.5, 0.99])) > HOPELESS:
            break
        before, proposal = pilot.efficiency, adapt(proposal, pilot)
        pilot = propose(proposal, target.bounded, count, rng)
        settled = pilot.efficiency > GOOD and before > GOOD / 2
        out_of_reach = count == PILOTS[-1] and pilot.efficiency < MIN_EFFICIENCY / 5
        if settled or out_of_reach:
            break
    return Tuned(proposal, pilot)


def moves_a_draw(target: Target, pilot: Batch, draws: int) -> int:
    """Enough for an ESS of about half the draws, and more while they are cheap."""
    needed = np.ceil((MOVES_IF_GOOD if pilot.efficiency > GOOD else MOVES_IF_UNEVEN) / pilot.efficiency)
    return int(np.clip(CHEAP / target.cost / draws, needed, np.ceil(AMPLE_MOVES / pilot.efficiency)))
