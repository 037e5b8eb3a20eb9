"""What a sampler is asked for, what it returns, and the loop that tries again when the diagnostics fail."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayeslogit.blocks import Array
from bayeslogit.errors import InputError, unknown
from bayeslogit.estimation.estimate import Labelled
from bayeslogit.posterior.diagnostics import EXACT_DRAWS, SAMPLERS, Diagnostics, diagnose, finding

if TYPE_CHECKING:
    from bayeslogit.posterior.priors import GivenPrior

MAX_DRAW_BYTES, MAX_CHAINS = 4 * 2**30, 1000


@dataclass(frozen=True)
class Sampling:
    """The user's choices for the posterior."""

    prior: "GivenPrior" = None
    sampler: str = "auto"
    draws: int = 1000
    chains: int = 4
    seed: int = 0

    def __post_init__(self) -> None:
        if self.sampler not in ("auto", "nuts"):
            raise unknown("sampler", self.sampler, ("auto", "nuts"))
        for name, least in (("draws", 1), ("chains", 1), ("seed", 0)):
            value = getattr(self, name)
            if not isinstance(value, Integral) or value < least:
                raise InputError(f"{name} is {value!r}. Give a whole number, at least {least}.")
        if self.chains > MAX_CHAINS:
            raise InputError(
                f"chains is {self.chains:,}, over the limit of {MAX_CHAINS:,}. Ask for more draws instead."
            )

    def lengths(self, numbers_a_draw: int) -> list[int]:
        """The draws a chain to try in turn, as far as memory allows."""
        most = MAX_DRAW_BYTES // (8 * (numbers_a_draw + 50) * int(self.chains))
        if self.draws > most:
            raise InputError(
                f"{self.chains:,} x {self.draws:,} draws of this model are over the limit of {MAX_DRAW_BYTES // 2**30} "
                "GB of memory. Ask for fewer draws or chains, or use fewer columns."
            )
        least = max(int(self.draws), 8)  # ArviZ needs a few draws to say that there are too few
        return [min(least * growth, most) for growth in (1, 2, 4)]


class Run(NamedTuple):
    """One attempt. Arrays lead with chain and draw."""

    sampler: str
    values: dict[str, Array]  # by PyMC variable
    stats: dict[str, Array]
    figures: dict[str, float]


class Decoded(NamedTuple):
    """A run in the family's terms. Arrays lead with chain and draw."""

    run: Run
    parameters: Array
    variables: dict[str, Labelled]
    log_likelihood: Array
    log_prior: Array
    monitored: Array
    names: list[str]
    with_effects: Array | None = None


@dataclass(frozen=True)
class Posterior:
    """Checked draws."""

    parameters: Array  # (chains * draws, parameters), chain by chain
    variables: dict[str, Labelled]  # (chain, draw, ...), in the user's units
    stats: dict[str, Array]  # (chain, draw): the sampler's, with log_likelihood and log_prior
    diagnostics: Diagnostics
    prior: str
    with_effects: Array | None = None  # draws, each followed by every group's effects; fewer, if the groups are many


def settle(attempts: Iterable[Decoded | str], prior: str, if_diverged: str = EXACT_DRAWS) -> Posterior:
    """The first attempt that passes its diagnostics, or the last. A string says why a route wasn't tried."""
    history: list[str] = []
    for attempt in attempts:
        if isinstance(attempt, str):
            history.append(attempt)
            continue
        found, run = attempt, attempt.run
        diagnostics = diagnose(run.sampler, found.monitored, found.names, run.figures, history, if_diverged)
        if diagnostics.ok:
            break
        history.append(
            f"Set aside {diagnostics.draws:,} draws a chain by {SAMPLERS[run.sampler]}. "
            + finding(diagnostics.problems[0])
        )
    stats = run.stats | {"log_likelihood": found.log_likelihood, "log_prior": found.log_prior}
    parameters = np.ascontiguousarray(found.parameters.reshape(-1, found.parameters.shape[-1]))
    return Posterior(parameters, found.variables, stats, diagnostics, prior, found.with_effects)
