"""Sampling a regression under a Normal prior: the Laplace step where a pilot says that it will do, else NUTS."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import softmax

from bayeslogit.blocks import Array
from bayeslogit.likelihood.linear import gradient
from bayeslogit.posterior.diagnostics import MAX_PARETO_K, pareto_k
from bayeslogit.posterior.draws import Run, Sampling
from bayeslogit.posterior.nuts import whitened_runs
from bayeslogit.posterior.proposal import DEGREES, Batch, Proposal, adapt, propose
from bayeslogit.posterior.target import Target
from bayeslogit.posterior.walls import clear_of_walls

CHEAP = 5e6  # rows x proposals that cost less than a fit's fixed overheads
MIN_EFFICIENCY = 0.03  # below this, a NUTS draw is cheaper than the moves that would replace it
MIN_WALL_EFFICIENCY = 0.1  # for a last try, after the Laplace step has failed or been ruled out
PILOTS = (1500, 4000, 8000, 16_000, 16_000)  # together, under a tenth of the cost of NUTS
HOPELESS = 15  # a gap between the middle and top log weights from which no refit recovers
MAX_PROPOSAL_CELLS = 2**25


def _first_pilot(target: Target, proposal: Proposal, rng: np.random.Generator) -> Batch:
    return propose(proposal, target.bounded, int(np.clip(CHEAP / 4 / target.cost, 250, 2000)), rng)


def _tune(target: Target, laplace: Proposal, rng: np.random.Generator) -> tuple[Proposal, Batch]:
    """The best proposal that starts from the Laplace approximation, and a pilot batch of its own."""
    proposal, pilot = laplace, _first_pilot(target, laplace, rng)
    if pilot.efficiency < 0.5:
        size = len(proposal.centre)
        warped = Proposal(np.zeros(size), np.eye(size), max(proposal.degrees, 4.0 * size), target.warp(proposal))
        trial = propose(warped, target.bounded, PILOTS[0], rng)
        if np.std(trial.log_weights) < np.std(pilot.log_weights):
            proposal, pilot = warped, trial
    proposal, pilot = _adapted(target, proposal, pilot, rng)
    if pilot.efficiency < 0.5 and (clear := clear_of_walls(target, laplace)):
        # Not skewed: that follows the coefficients' axes, and a wall may lie across them.
        other, trial = _adapted(target, clear, _first_pilot(target, clear, rng), rng)
        if trial.efficiency > pilot.efficiency:
            return other, trial
    return proposal, pilot


def _adapted(target: Target, proposal: Proposal, pilot: Batch, rng: np.random.Generator) -> tuple[Proposal, Batch]:
    """Refit the proposal to ever larger pilots, while that still pays. The last pilot is the proposal's own."""
    for count in PILOTS:
        if pilot.efficiency > 0.85 or np.ptp(np.quantile(pilot.log_weights, [0.5, 0.99])) > HOPELESS:
            break
        before, proposal = pilot.efficiency, adapt(proposal, pilot)
        pilot = propose(proposal, target.bounded, count, rng)
        if min(2 * before, pilot.efficiency) > 0.5 or (count == PILOTS[-1] and pilot.efficiency < MIN_EFFICIENCY / 5):
            break
    return proposal, pilot


def _moves(target: Target, pilot: Batch, draws: int) -> int:
    """Enough moves a draw for an ESS of about half the draws, and more while they are cheap."""
    # Uneven weights make a chain stick for longer than their efficiency suggests.
    needed, ample = np.ceil((0.75 if pilot.efficiency > 0.5 else 1.5) / pilot.efficiency), np.ceil(3 / pilot.efficiency)
    return int(np.clip(CHEAP / target.cost / draws, needed, ample))


def _laplace_run(
    target: Target, model: Any, proposal: Proposal, pilot: Batch, chains: int, draws: int, moves: int, rng: Any
) -> Run:
    from bayeslogit.posterior.steps import run_laplace

    moves = max(1, min(moves, MAX_PROPOSAL_CELLS // (chains * draws * len(proposal.centre))))
    chosen = rng.choice(len(pilot.points), chains, p=softmax(pilot.log_weights))
    starts = Batch(*(part[chosen] for part in pilot))
    return run_laplace(
        model, starts, propose(proposal, target.bounded, chains * draws * moves, rng), moves, target, rng
    )


def _nuts_runs(target: Target, around: Proposal, chains: int, lengths: list[int], rng: Any) -> Iterator[Run]:
    rows, response = target.likelihood.whole(), target.likelihood.response
    counts, warp = rows.counts.T, target.warp(around)

    def density(v: Array) -> tuple[float, Array]:
        z, stretch = warp(v)
        eta = rows.predictor(target.prior(z))
        value = response.value(eta, counts) - z @ z / 2 + stretch
        uphill = gradient(response.score(eta, counts), rows.design).ravel() @ target.prior.root - z
        return float(value), warp.pull_back(v, uphill)

    # On little data the threads would only queue for Python's lock.
    for run in whitened_runs(density, len(around.centre), rows.design.size > 50_000, chains, lengths, rng):
        z, stretch = warp(run.values["whitened"])
        yield run._replace(values={"standardised": z}, stats=run.stats | {"lp": run.stats["lp"] - stretch})


def normal_prior_runs(
    target: Target, model: Any, start: Array, rarest: float, sampling: Sampling, lengths: list[int]
) -> Iterator[Run | str]:
    """Attempts in order of cost. `rarest` is the number of trials in the smallest class, which sets the first tails."""
    rng, chains = np.random.default_rng(sampling.seed), sampling.chains
    proposal = laplace = target.laplace(start, float(np.clip(rarest / 2, 8, 4096)))
    remote = target.likelihood.rows.remote
    if sampling.sampler == "auto":
        target = target.expanded(laplace, chains * lengths[0])
        proposal, pilot = _tune(target, laplace, rng)
        k = pareto_k(pilot.log_weights)
        if remote or pilot.efficiency > 0.5 or (pilot.efficiency > MIN_EFFICIENCY and k < MAX_PARETO_K):
            moves = min(_moves(target, pilot, chains * lengths[0]), int(1 / MIN_EFFICIENCY))
            run = _laplace_run(target, model, proposal, pilot, chains, lengths[0], moves, rng)
            yield run
            if remote or run.figures["acceptance"] > 0.15:
                size = len(proposal.centre)
                heavier = replace(proposal, degrees=max(4.0, min(proposal.degrees / 4, 4.0 * size)))
                pilot = propose(heavier, target.bounded, 250, rng)
                yield _laplace_run(target, model, heavier, pilot, chains, lengths[1], 2 * moves, rng)
        else:
            figures = f"efficiency {100 * pilot.efficiency:.2g}%, Pareto k {k:.2f}"
            yield f"A pilot batch ruled out the Laplace step: {figures}."
    # NUTS diverges at a wall, so the heaviest tails get a turn first.
    if sampling.sampler == "auto" and (clear := clear_of_walls(target, laplace)):
        proposal, pilot = _adapted(target, clear, _first_pilot(target, clear, rng), rng)
        heaviest = replace(proposal, degrees=float(DEGREES[0]))
        pilot = propose(heaviest, target.bounded, PILOTS[0], rng)
        if pilot.efficiency > MIN_WALL_EFFICIENCY:
            moves = 2 * _moves(target, pilot, chains * lengths[1])
            yield _laplace_run(target, model, heaviest, pilot, chains, lengths[1], moves, rng)
    if not remote:
        yield from _nuts_runs(target, laplace, chains, lengths, rng)
