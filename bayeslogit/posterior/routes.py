"""The ways to sample a regression, in order of cost. Each that applies is tried until one passes its diagnostics."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import softmax

from bayeslogit.blocks import Array, alone
from bayeslogit.estimation.objective import LogLikelihood
from bayeslogit.posterior import tuning
from bayeslogit.posterior.diagnostics import MAX_PARETO_K, pareto_k
from bayeslogit.posterior.draws import Run, Sampling
from bayeslogit.posterior.hamiltonian import hamiltonian_run
from bayeslogit.posterior.horseshoe import Horseshoed, horseshoe_runs
from bayeslogit.posterior.nuts import compiled_runs, whitened_runs
from bayeslogit.posterior.proposal import DEGREES, Batch, Proposal, propose, screened
from bayeslogit.posterior.ridge import RidgeTarget
from bayeslogit.posterior.target import Straightened, Target
from bayeslogit.posterior.tuning import Tuned
from bayeslogit.posterior.walls import clear_of_walls

if TYPE_CHECKING:
    import pymc as pm

FIRST_DEGREES = (8, 4096)  # of the first proposal: half the rarest class's trials, within these
WORTH_RETRYING = 0.15  # an acceptance rate from which heavier tails may cure a run that failed
MIN_WALL_EFFICIENCY = 0.1  # for a last try, after the Laplace step has failed or been ruled out
LONG_PATHS = 2.5  # times the usual
MAX_PROPOSAL_CELLS = 2**25  # 256 MB
THREADED_CELLS = 50_000  # of the design; with fewer, NUTS's threads would only queue for Python's lock


@dataclass(frozen=True)
class Job:
    """A posterior to be sampled."""

    model: "pm.Model"  # where a step method weighs the likelihood, a large one is left out of this
    whole_model: Callable[[], "pm.Model"]
    likelihood: LogLikelihood
    target: Target | None  # None unless the prior is a transport of Normal coordinates
    horseshoe: Horseshoed | None
    start: Array  # parameters near the mode
    sampling: Sampling
    lengths: list[int]  # the draws a chain to try in turn

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.sampling.seed)

    @cached_property
    def laplace(self) -> Proposal:
        assert self.target
        return self.target.laplace(self.start, float(np.clip(self.target.rarest / 2, *FIRST_DEGREES)))

    @cached_property
    def quick_target(self) -> Target:
        assert self.target
        return self.target.quickened(self.laplace, self.sampling.chains * self.lengths[0])

    @cached_property
    def straightened(self) -> Straightened:
        return Straightened(self.quick_target, self.quick_target.warp(self.laplace))


class Draws(NamedTuple):
    """A run in the model's terms. Arrays lead with chain and draw."""

    run: Run  # its values are the PyMC model's free variables
    parameters: Array
    log_likelihood: Array
    log_prior: Array


class Route(ABC):
    @abstractmethod
    def applies(self, job: Job) -> bool: ...

    @abstractmethod
    def attempts(self, job: Job) -> Iterator[Draws | str]:
        """Each is asked for only if the last one failed. A string says why the route wasn't taken."""


def _decoded(target: Target, run: Run, z: Array) -> Draws:
    return Draws(run, target.prior(z), run.stats["lp"] + np.vecdot(z, z) / 2, target.prior.log_prior(z))


class Laplace(Route):
    """Independence Metropolis from a Student-t at the mode, where a pilot batch says that it will do."""

    def applies(self, job: Job) -> bool:
        return job.target is not None and job.sampling.sampler == "auto"

    def _run(self, job: Job, tuned: Tuned, draws: int, moves: int) -> Draws:
        from bayeslogit.posterior.steps import run_laplace

        (proposal, pilot), target, chains = tuned, job.quick_target, job.sampling.chains
        moves = max(1, min(moves, MAX_PROPOSAL_CELLS // (chains * draws * len(proposal.centre))))
        count = chains * draws * moves
        if target.sketch:
            both = screened(proposal, pilot, target.rough, target.bounded, count + chains, job.rng)
            starts, offers = (Batch(*(part[some] for part in both)) for some in (slice(chains), slice(chains, None)))
        else:
            chosen = job.rng.choice(len(pilot.points), chains, p=softmax(pilot.log_weights))
            starts, offers = Batch(*(part[chosen] for part in pilot)), propose(proposal, target.bounded, count, job.rng)
        return _decoded(target, *run_laplace(job.model, starts, offers, moves, target, job.rng))

    def attempts(self, job: Job) -> Iterator[Draws | str]:
        target, only_way = job.quick_target, job.likelihood.parts.remote
        proposal, pilot = tuned = tuning.tune(target, job.laplace, lambda: job.straightened.warp, job.rng)
        k = pareto_k(pilot.log_weights)
        will_do = pilot.efficiency > tuning.GOOD or (pilot.efficiency > tuning.MIN_EFFICIENCY and k < MAX_PARETO_K)
        if not (will_do or only_way):
            figures = f"efficiency {100 * pilot.efficiency:.2g}%, Pareto k {k:.2f}"
            yield f"A pilot batch ruled out the Laplace step: {figures}."
            return
        moves = tuning.moves_a_draw(target, pilot, job.sampling.chains * job.lengths[0])
        moves = 1 if target.sketch else min(moves, int(1 / tuning.MIN_EFFICIENCY))
        yield (first := self._run(job, tuned, job.lengths[0], moves))
        if only_way or first.run.figures["acceptance"] > WORTH_RETRYING:
            degrees = min(proposal.degrees / 4, tuning.DEGREES_A_COORDINATE * len(proposal.centre))
            heavier = replace(proposal, degrees=max(float(DEGREES[0]), degrees))
            pilot = propose(heavier, target.rough, tuning.SMALLEST_PILOT, job.rng)
            yield self._run(job, Tuned(heavier, pilot), job.lengths[1], 2 * moves)


class AgainstAWall(Laplace):
    """The same with the heaviest tails. NUTS diverges at a wall, so this gets a turn first."""

    def attempts(self, job: Job) -> Iterator[Draws | str]:
        target = job.quick_target
        if (clear := clear_of_walls(target, job.laplace)) is None:
            return
        proposal = tuning.adapted(target, tuning.first_pilot(target, clear, job.rng), job.rng).proposal
        heaviest = replace(proposal, degrees=float(DEGREES[0]))
        pilot = propose(heaviest, target.rough, tuning.PILOTS[0], job.rng)
        if pilot.efficiency > MIN_WALL_EFFICIENCY:
            moves = 2 * tuning.moves_a_draw(target, pilot, job.sampling.chains * job.lengths[1])
            yield self._run(job, Tuned(heaviest, pilot), job.lengths[1], moves)


def _unwarped(job: Job, run: Run) -> Draws:
    target, (z, stretch) = job.straightened.target, job.straightened.warp(run.values["whitened"])
    stats = run.stats | {"lp": run.stats["lp"] - stretch}
    return _decoded(target, run._replace(values=target.prior.variables(z), stats=stats), z)


def _recorded(job: Job, draws: Draws) -> Draws:
    from bayeslogit.posterior.steps import recorded

    return draws._replace(run=draws.run._replace(values=recorded(job.model, draws.run.values)))


class Hamiltonian(Route):
    """For a posterior with too many lopsided directions for the Laplace step. All chains share each pass."""

    def applies(self, job: Job) -> bool:
        return job.target is not None and not job.likelihood.parts.remote and job.sampling.sampler == "auto"

    def attempts(self, job: Job) -> Iterator[Draws]:
        # A ridge that comes this far has a funnel left in it.
        paths = (LONG_PATHS if isinstance(job.target, RidgeTarget) else 1, LONG_PATHS)
        size, chains = len(job.laplace.centre), job.sampling.chains
        for draws, longer in zip(job.lengths, paths, strict=False):
            run = hamiltonian_run(job.straightened, size, chains, draws, longer, job.rng)
            yield _recorded(job, _unwarped(job, run))
            if run.figures["divergences"]:  # more draws won't help
                return


class WhitenedNuts(Route):
    """NUTS on the NumPy density, in coordinates that make it almost standard Normal. Nothing is compiled."""

    def applies(self, job: Job) -> bool:
        return job.target is not None and not job.likelihood.parts.remote and not isinstance(job.target, RidgeTarget)

    def attempts(self, job: Job) -> Iterator[Draws]:
        target, size = job.straightened.target, len(job.laplace.centre)

        def density(v: Array) -> tuple[float, Array]:
            value, gradient = alone(job.straightened, v)  # the chains have the threads
            return float(value), gradient

        threads = target.rows * size / target.work_a_row > THREADED_CELLS
        for run in whitened_runs(density, size, threads, job.sampling.chains, job.lengths, job.rng):
            yield _unwarped(job, run)


class Scales(Route):
    """Sweeps through a horseshoe's scales."""

    def applies(self, job: Job) -> bool:
        return job.horseshoe is not None and job.sampling.sampler == "auto"

    def attempts(self, job: Job) -> Iterator[Draws]:
        assert job.horseshoe
        prior, sampling = job.horseshoe.target.prior, job.sampling
        for run, z in horseshoe_runs(
            job.horseshoe, len(prior.inverse(job.start)), sampling.chains, job.lengths[0], job.rng
        ):
            yield _recorded(job, Draws(run, prior(z), run.stats["log_likelihood"], run.stats["log_prior"]))


class CompiledNuts(Route):
    """NUTS on the PyMC model itself, for any prior that isn't Normal."""

    def applies(self, job: Job) -> bool:
        return job.target is None or isinstance(job.target, RidgeTarget)

    def attempts(self, job: Job) -> Iterator[Draws]:
        free = [variable.name for variable in job.model.free_RVs]
        for run in compiled_runs(
            job.whole_model(), ["working", "log_prior", *free], job.sampling.chains, job.lengths, job.rng
        ):
            parameters, log_prior = run.values["working"], run.values["log_prior"]
            log_likelihood = job.likelihood.values(parameters.reshape(-1, job.likelihood.size)).reshape(log_prior.shape)
            values = {name: run.values[name] for name in free}
            yield Draws(run._replace(values=values), parameters, log_likelihood, log_prior)


ROUTES: tuple[Route, ...] = (Laplace(), AgainstAWall(), Hamiltonian(), WhitenedNuts(), Scales(), CompiledNuts())


def attempts(job: Job) -> Iterator[Draws | str]:
    for route in ROUTES:
        if route.applies(job):
            yield from route.attempts(job)
