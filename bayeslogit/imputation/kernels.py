"""Drawing the model's parameters given one completed table, carrying on from their draw given the last."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayeslogit.blocks import Array
from bayeslogit.estimation.estimate import Estimate
from bayeslogit.estimation.newton import inverse_root
from bayeslogit.families import surveyed
from bayeslogit.families.grouped import Grouped
from bayeslogit.families.regression import Regressed
from bayeslogit.families.rowwise import Rowwise
from bayeslogit.posterior import tuning
from bayeslogit.posterior.groups.route import Sweeping
from bayeslogit.posterior.groups.sweeps import Batch, Plan
from bayeslogit.posterior.groups.trades import trades
from bayeslogit.posterior.metropolis import walk
from bayeslogit.posterior.priors import NormalPrior
from bayeslogit.posterior.proposal import Proposal, propose
from bayeslogit.posterior.routes import FIRST_DEGREES
from bayeslogit.posterior.target import Target
from bayeslogit.posterior.transport import Transport

NEAR_THE_MODE = 1.0  # a squared distance in standard deviations, from which one more Newton step is enough
LEAST_EFFICIENCY = 0.1  # of the Laplace proposal, for exact draws
LEAST_SWEEPS = 4  # through the groups, between two imputations


class Step(NamedTuple):
    centre: Array  # about the mode
    draws: Array  # (count, parameters and any effects)
    log_likelihood: Array


class Kernel(ABC):
    """One chain's."""

    @abstractmethod
    def step(self, problem: Regressed, count: int, rng: Generator) -> Step:
        """With a count of 0, one draw that is only good enough to impute with."""

    @abstractmethod
    def log_prior(self, parameters: Array) -> Array: ...

    @property
    def can_sample(self) -> bool:
        return True


@dataclass
class ByLaplace(Kernel):
    """Independence Metropolis from a Student-t at each table's mode."""

    family: Rowwise
    prior: Transport
    mode: Array  # in the prior's coordinates, as is the state
    state: Array
    moves: int = 0  # for each draw; 0 if the proposal is too poor

    @property
    def can_sample(self) -> bool:
        return self.moves > 0

    def log_prior(self, parameters: Array) -> Array:
        return self.prior.log_prior(self.prior.inverse(parameters))

    def proposal(self, problem: Regressed, tolerance: float = NEAR_THE_MODE) -> tuple[Target, Proposal]:
        rows, work = problem.table.n_rows, self.family.work_a_row(problem)
        target = Target(problem.data, self.prior, None, rows, work, np.zeros(0), float(problem.table.totals.min()))
        top, degrees = target.mode(self.mode, tolerance), np.clip(problem.table.totals.min() / 2, *FIRST_DEGREES)
        self.mode = top.point
        return target, Proposal(top.point, inverse_root(top.information), float(degrees))

    def _walk(self, target: Target, proposal: Proposal, count: int, rng: Generator) -> tuple[Array, Array]:
        offers, present = propose(proposal, target.bounded, count * self.moves, rng), target(self.state[None])
        standard = np.linalg.solve(proposal.root.T, self.state - proposal.centre)
        log_weights = np.append(present - proposal.log_density(standard @ standard), offers.log_weights)
        bars = rng.exponential(size=(1, len(offers.points)))
        states = walk(log_weights, np.zeros(len(log_weights)), bars, np.asarray)[0, self.moves - 1 :: self.moves]
        z = np.vstack([self.state, offers.points])[states]
        return z, np.append(present, offers.log_target)[states] + np.vecdot(z, z) / 2

    def step(self, problem: Regressed, count: int, rng: Generator) -> Step:
        target, proposal = self.proposal(problem)
        if count:
            z, log_likelihood = self._walk(target, proposal, count, rng)
        else:
            z, log_likelihood = self.mode + rng.standard_normal((1, len(self.mode))) @ proposal.root, np.zeros(1)
        self.state, centre, draws = z[-1], self.prior(self.mode), self.prior(z)
        if problem.table.spec.survey:
            draws = surveyed.moved_draws(self.family, problem, draws, centre, self.prior, rng)
        return Step(centre, draws, log_likelihood)


@dataclass
class BySweeps(Kernel):
    """The groups' own sampler, whose moves stay valid when the design changes under them."""

    family: Grouped
    sweeping: Sweeping
    plan: Plan
    batch: Batch
    thinning: int

    def log_prior(self, parameters: Array) -> Array:
        return self.sweeping.log_prior(parameters)

    def step(self, problem: Regressed, count: int, rng: Generator) -> Step:
        joint, batch, path = (
            replace(self.plan.joint, rows=self.family.grouped_rows(problem)),
            self.batch,
            self.plan.path,
        )
        assert path
        plan = replace(self.plan, joint=joint, trades=tuple(trades(joint, path.centre)) if self.plan.trades else ())
        batch.state, batch.rng = joint.at(batch.state.theta, batch.state.z), rng
        count = max(count, 1)
        kept = batch.run(plan, count, max(self.thinning, LEAST_SWEEPS // count), range(count))
        size, n_effects = kept.theta.shape[-1], sum(places.size for places in self.sweeping.term_places)
        self.sweeping.with_effects(kept.theta, kept.z, draws := np.full((1, count, size + n_effects), np.nan))
        return Step(kept.theta[0].mean(axis=0), draws[0], kept.log_likelihood[0])


def by_laplace(family: Rowwise, problem: Regressed, prior: NormalPrior) -> ByLaplace:
    space = family.prior_space(problem)
    transport = family.transport(space, prior.affine(space))
    return ByLaplace(family, transport, start := transport.inverse(problem.data.origin), start)


def kernels(
    family: Rowwise, problem: Regressed, estimate: Estimate, prior: NormalPrior, count: int, rng: Generator
) -> list[Kernel]:
    """For so many chains, tuned on one completed table."""
    if not isinstance(family, Grouped):
        target, proposal = (kernel := by_laplace(family, problem, prior)).proposal(problem, 1e-3)
        efficiency = tuning.first_pilot(target, proposal, rng).pilot.efficiency
        moves = int(np.ceil(tuning.MOVES_IF_UNEVEN / efficiency)) if efficiency > LEAST_EFFICIENCY else 0
        return [replace(kernel, state=kernel.mode, moves=moves) for _ in range(count)]
    chains = (sweeping := family.sweeping(problem, prior)).chains(estimate, count, rng)
    thinning = chains.warm_up()
    return [
        BySweeps(family, sweeping, chains.plan, replace(batch, state=sweeping.joint.at(*own), reach=[]), thinning)
        for batch in chains.batches
        for own in zip(batch.state.theta[:, None], batch.state.z[:, None], strict=True)
    ]
