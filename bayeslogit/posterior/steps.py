"""PyMC step methods that work a whole chain out at once, so that `pm.sample` compiles nothing."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
import pymc as pm
import pytensor
from numpy.typing import NDArray
from pymc.step_methods.compound import BlockedStep

from bayeslogit.blocks import Array
from bayeslogit.posterior.diagnostics import pareto_k
from bayeslogit.posterior.draws import Run
from bayeslogit.posterior.proposal import Batch


@contextmanager
def uncompiled() -> Iterator[None]:
    """Evaluate PyTensor graphs in Python. This skips stabilising rewrites, so it isn't for densities."""
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        yield


class _WholeChains(BlockedStep):
    """Hands `pm.sample` one row of `values`, in PyMC's transformed space, for each draw."""

    default_tune_steps = 0
    stats_dtypes_shapes: ClassVar[dict[str, Any]] = {}  # type: ignore[misc]

    def __new__(cls, model: pm.Model, *_: Any, **__: Any) -> Any:
        return super().__new__(cls, model.value_vars, model=model)

    def __init__(self, model: pm.Model, values: Mapping[str, Array]) -> None:
        self.model, self.vars = model, model.value_vars
        self.values = {}
        for variable in model.free_RVs:
            rows = values[variable.name]
            if transform := model.rvs_to_transforms[variable]:
                rows = transform.forward(pytensor.tensor.as_tensor(rows), *variable.owner.inputs).eval()
            self.values[model.rvs_to_values[variable].name] = rows
        self.paths: list[NDArray[np.intp]] = []

    def path(self, chain: int, draws: int, rng: np.random.Generator) -> NDArray[np.intp]:
        """The rows that a chain visits: by default, its own share of them in order."""
        return np.arange(chain * draws, (chain + 1) * draws)

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        self.paths.append(self.path(len(self.paths), tune + draws, rng))
        self.remaining = iter(self.paths[-1])

    def step(self, point: Any) -> Any:
        row = next(self.remaining)
        return {name: values[row] for name, values in self.values.items()}, [{}]

    def sample(self, chains: int, draws: int, rng: np.random.Generator) -> dict[str, Array]:
        """Run under `pm.sample`, and return the free variables."""
        names = [variable.name for variable in self.model.free_RVs]
        posterior = pm.sample(
            draws,
            chains=chains,
            cores=1,
            blas_cores=None,
            step=self,
            model=self.model,
            var_names=names,
            random_seed=rng,
            quiet=True,
            compute_convergence_checks=False,
        ).posterior
        if (posterior.sizes["chain"], posterior.sizes["draw"]) != (chains, draws):
            raise KeyboardInterrupt  # pm.sample swallows it, and returns what it has
        return {name: posterior[name].to_numpy() for name in names}


class ConjugateStep(_WholeChains):
    """Independent, exact draws from a conjugate posterior."""

    name = "conjugate"


class LaplaceStep(_WholeChains):
    """The independence Metropolis rule over a batch of proposals, with `moves` of them for each kept draw."""

    name = "laplace"

    def __init__(self, model: pm.Model, points: Array, log_weights: Array, moves: int, starts: int) -> None:
        """The first `starts` points are where the chains begin; the rest are shared out in order."""
        super().__init__(model, {model.free_RVs[0].name: points})
        self.log_weights, self.moves, self.starts = log_weights, moves, starts
        self.accepted: list[NDArray[np.bool_]] = []

    def path(self, chain: int, draws: int, rng: np.random.Generator) -> NDArray[np.intp]:
        offers = self.starts + super().path(chain, draws * self.moves, rng)
        weights, bars = self.log_weights[offers].tolist(), rng.exponential(size=len(offers)).tolist()
        current, accepted = float(self.log_weights[chain]), np.zeros(len(offers), bool)
        for i, (weight, bar) in enumerate(zip(weights, bars, strict=True)):
            if current - weight < bar:  # with probability min(1, the ratio of the weights)
                current, accepted[i] = weight, True
        self.accepted.append(accepted)
        return np.maximum.accumulate(np.where(accepted, offers, chain))[self.moves - 1 :: self.moves]


def run_conjugate(model: pm.Model, values: Mapping[str, Array], chains: int, rng: np.random.Generator) -> Run:
    with uncompiled():
        draws = len(next(iter(values.values()))) // chains
        return Run("conjugate", ConjugateStep(model, values).sample(chains, draws, rng), {}, {})


def run_laplace(model: pm.Model, starts: Batch, offers: Batch, moves: int, rng: np.random.Generator) -> Run:
    chains = len(starts.points)
    draws = len(offers.points) // chains // moves
    _, points, log_target, log_weights = (np.concatenate(pair) for pair in zip(starts, offers, strict=True))
    with uncompiled():
        step = LaplaceStep(model, points, log_weights, moves, chains)
        values = step.sample(chains, draws, rng)
    accepted = np.array(step.accepted)
    longest = max(np.diff(np.flatnonzero([True, *chain, True])).max() - 1 for chain in accepted)
    figures = {
        "acceptance": float(accepted.mean()),
        "rejection_run": float(longest / accepted.shape[1]),
        "pareto_k": pareto_k(offers.log_weights),
        "moves": float(moves),
    }
    stats = {"accepted": accepted.reshape(chains, draws, moves).any(axis=-1), "lp": log_target[np.array(step.paths)]}
    return Run("laplace", values, stats, figures)
