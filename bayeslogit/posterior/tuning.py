"""Tuning the Laplace step on pilot batches. A batch's efficiency is its weights' effective size over their number."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bayeslogit.posterior.proposal import Batch, Proposal, adapt, propose
from bayeslogit.posterior.target import Target
from bayeslogit.posterior.walls import clear_of_walls
from bayeslogit.posterior.warp import MANY, Warp

OVERHEADS = 4e7  # rows x proposals that cost as much as a fit's fixed overheads
SMALLEST_PILOT, LARGEST_FIRST_PILOT = 250, 2000  # the smallest still tells a good proposal from a poor one
PILOTS = (1500, 4000, 8000, 16_000, 16_000)  # together, under a tenth of the cost of NUTS
EXCELLENT = 0.85  # an efficiency at which adapting could save no move
GOOD = 0.5  # from here a move or two gives an almost independent draw
MIN_EFFICIENCY = 0.03  # below this, a NUTS draw is cheaper than the moves that would replace it
HOPELESS = 15  # a gap between the middle and top log weights from which no adaptation recovers
STALLED, WIDE = 0.9, 4  # a share of that gap left by a pilot that gains little; and a gap at which that ends the search
DEGREES_A_COORDINATE = 4.0  # a t with this many has about a Normal's bulk, whatever its size
# Proposals for each kept draw, times the efficiency. Uneven weights make a chain stick for longer than that suggests.
MOVES_IF_GOOD, MOVES_IF_UNEVEN = 0.75, 1.5
MOVING = 0.8  # the chance that a proposal is taken, over the efficiency


class Tuned(NamedTuple):
    proposal: Proposal
    pilot: Batch  # from that proposal


def first_pilot(target: Target, proposal: Proposal, rng: np.random.Generator) -> Tuned:
    count = int(np.clip(OVERHEADS / 30 / target.cost, SMALLEST_PILOT, LARGEST_FIRST_PILOT))
    return Tuned(proposal, propose(proposal, target.rough, count, rng))


def tune(target: Target, laplace: Proposal, warp: Callable[[], Warp], rng: np.random.Generator) -> Tuned:
    """The best of the Laplace approximation, its warped form, and its form without walls, each adapted."""
    best = first_pilot(target, laplace, rng)
    if best.pilot.efficiency < GOOD and not laplace.warp:
        size = len(laplace.centre)
        degrees = max(laplace.degrees, DEGREES_A_COORDINATE * size)
        warped = Proposal(np.zeros(size), np.eye(size), degrees, warp())
        trial = propose(warped, target.rough, PILOTS[0] if size <= MANY else SMALLEST_PILOT, rng)
        if np.std(trial.log_weights) < np.std(best.pilot.log_weights):
            best = Tuned(warped, trial)
    best = adapted(target, best, rng)
    if best.pilot.efficiency < GOOD and (clear := clear_of_walls(target, laplace)):
        # Not warped: that follows the coefficients' axes, and a wall may lie across them.
        other = adapted(target, first_pilot(target, clear, rng), rng, PILOTS[:2])
        if other.pilot.efficiency > best.pilot.efficiency or _gap(other.pilot) < _gap(best.pilot):
            other = adapted(target, other, rng, PILOTS[2:])
        if other.pilot.efficiency > best.pilot.efficiency:
            return other
    return best


def _gap(pilot: Batch) -> float:
    """Between the middle and top log weights. Where a few weights dominate, it's far steadier than the efficiency."""
    return float(np.ptp(np.quantile(pilot.log_weights, [0.5, 0.99])))


def adapted(target: Target, tuned: Tuned, rng: np.random.Generator, counts: Sequence[int] = PILOTS) -> Tuned:
    """Adapt the proposal to ever larger pilots, while that still pays."""
    proposal, pilot = tuned
    for count in counts:
        if pilot.efficiency > EXCELLENT or _gap(pilot) > (HOPELESS if len(proposal.centre) <= MANY else WIDE):
            break
        before, proposal = pilot, adapt(proposal, pilot)
        pilot = propose(proposal, target.rough, count, rng)
        settled = pilot.efficiency > GOOD and before.efficiency > GOOD / 2
        stalled = _gap(pilot) > STALLED * _gap(before) and count > PILOTS[0] and _gap(pilot) > WIDE
        if settled or stalled or (count == PILOTS[-1] and pilot.efficiency < MIN_EFFICIENCY / 5):
            break
    return Tuned(proposal, pilot)


def moves_a_draw(target: Target, pilot: Batch, draws: int) -> int:
    """Enough for an ESS of about half the draws, and more if those add to the effective draws a second."""
    needed = np.ceil((MOVES_IF_GOOD if pilot.efficiency > GOOD else MOVES_IF_UNEVEN) / pilot.efficiency)
    moves = needed + np.arange(4)
    stuck = (1 - MOVING * pilot.efficiency) ** moves  # about the correlation between one draw and the next
    return int(moves[np.argmax((1 - stuck) / (1 + stuck) / (OVERHEADS + moves * draws * target.cost))])
