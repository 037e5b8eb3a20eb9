"""PyMC step methods that work a whole chain out at once, so that `pm.sample` compiles nothing."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import pymc as pm
from numpy.typing import NDArray
from pymc.model.transform.conditioning import remove_value_transforms
from pymc.step_methods.compound import BlockedStep

from bayeslogit.blocks import Array
from bayeslogit.posterior.diagnostics import pareto_k
from bayeslogit.posterior.draws import Run
from bayeslogit.posterior.flags import own_flags
from bayeslogit.posterior.metropolis import walk
from bayeslogit.posterior.proposal import Batch
from bayeslogit.posterior.target import Target


def uncompiled() -> AbstractContextManager[None]:
    """Evaluate PyTensor graphs in Python. This skips stabilising rewrites, so it isn't for densities."""
    # Noting the source line of every node would take a tenth of a small fit.
    return own_flags(mode="Mode", linker="py", optimizer="None", cxx="", traceback__limit=0)


class _WholeChains(BlockedStep):
    """Hands `pm.sample` one row of `values` for each draw. The model's variables must have no transforms."""

    default_tune_steps = 0

    def __new__(cls, model: pm.Model, *_: Any) -> Any:
        return super().__new__(cls, model.value_vars, model=model)

    def __init__(self, model: pm.Model, values: Mapping[str, Array], paths: NDArray[np.intp]) -> None:
        """`paths` has the rows that each chain visits."""
        self.model, self.vars, self.paths, self.waiting = model, model.value_vars, paths, iter(paths)
        self.values = {variable.name: values[variable.name] for variable in self.vars}

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        self.remaining = iter(next(self.waiting).tolist())

    def step(self, point: Any) -> Any:
        row = next(self.remaining)
        return {name: values[row] for name, values in self.values.items()}, []

    def sample(self) -> dict[str, Array]:
        """Run under `pm.sample`, and return the free variables."""
        (chains, draws), names = self.paths.shape, list(self.values)
        posterior = pm.sample(
            draws,
            chains=chains,
            cores=1,
            blas_cores=None,
            step=self,
            model=self.model,
            var_names=names,
            random_seed=0,
            quiet=True,
            compute_convergence_checks=False,
        ).posterior
        if (posterior.sizes["chain"], posterior.sizes["draw"]) != (chains, draws):
            raise KeyboardInterrupt  # pm.sample swallows it, and returns what it has
        return {name: posterior[name].to_numpy() for name in names}


class ConjugateStep(_WholeChains):
    """Independent, exact draws from a conjugate posterior."""

    name = "conjugate"

    def __init__(self, model: pm.Model, values: Mapping[str, Array], chains: int) -> None:
        super().__init__(model, values, np.arange(len(next(iter(values.values())))).reshape(chains, -1))


class RecordedStep(ConjugateStep):
    """The states of Markov chains that have been run."""

    name = "recorded"


class LaplaceStep(_WholeChains):
    """The independence Metropolis rule over a batch of proposals, with `moves` of them for each kept draw."""

    name = "laplace"

    def __init__(
        self, model: pm.Model, starts: Batch, offers: Batch, moves: int, target: Target, rng: np.random.Generator
    ) -> None:
        chains = len(starts.points)
        _, self.points, density, self.log_weights, slack = (
            np.concatenate(pair) for pair in zip(starts, offers, strict=True)
        )
        proposed, bars = density - self.log_weights, rng.exponential(size=(chains, len(offers.points) // chains))
        states = walk(self.log_weights, slack, bars, lambda some: target(self.points[some]) - proposed[some])
        self.accepted = states == chains + np.arange(bars.size).reshape(bars.shape)
        self.log_target = self.log_weights + proposed
        super().__init__(model, target.prior.variables(self.points), states[:, moves - 1 :: moves])


def run_conjugate(model: pm.Model, values: Mapping[str, Array], chains: int) -> Run:
    with uncompiled():  # exact draws need no unconstrained space
        return Run("conjugate", ConjugateStep(remove_value_transforms(model), values, chains).sample(), {}, {})


def recorded(model: pm.Model, values: Mapping[str, Array]) -> dict[str, Array]:
    """From values (chain, draw, ...) of the model's free variables."""
    chains = len(next(iter(values.values())))
    flat = {name: x.reshape(-1, *x.shape[2:]) for name, x in values.items()}
    with uncompiled():
        # Where the groups are too many to keep each draw of, PyMC is shown none of theirs.
        absent = {x.name: np.zeros(x.type.shape) for x in model.free_RVs if x.name not in values}
        model = remove_value_transforms(pm.do(model, absent) if absent else model)
        for variable, value in model.rvs_to_values.items():  # an LKJ variable's keeps part of its transform's name
            value.name = variable.name
        return RecordedStep(model, flat, chains).sample()


def run_laplace(
    model: pm.Model, starts: Batch, offers: Batch, moves: int, target: Target, rng: np.random.Generator
) -> tuple[Run, Array]:
    """The run, and the target's coordinates at its draws."""
    with uncompiled():
        model = remove_value_transforms(model) if any(model.rvs_to_transforms.values()) else model
        step = LaplaceStep(model, starts, offers, moves, target, rng)
        values, accepted = step.sample(), step.accepted
    longest = max(np.diff(np.flatnonzero([True, *chain.tolist(), True])).max() - 1 for chain in accepted)
    figures = {
        "acceptance": float(accepted.mean()),
        "rejection_run": float(longest / accepted.shape[1]),
        "pareto_k": pareto_k(step.log_weights[len(accepted) :]),
        "moves": float(moves),
    }
    moved: Any = accepted.reshape(len(accepted), -1, moves).any(axis=-1)
    return Run("laplace", values, {"accepted": moved, "lp": step.log_target[step.paths]}, figures), step.points[
        step.paths
    ]
