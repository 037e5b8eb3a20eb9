"""A maximum-likelihood estimate, as plain values."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from bayeslogit.blocks import Array
from bayeslogit.errors import Check, Notice
from bayeslogit.estimation.sandwich import Variation


class Labelled(NamedTuple):
    """An array with the names of its axes, less any leading chain and draw."""

    dims: tuple[str, ...]
    values: Array


class Covariance(Protocol):
    @property
    def root(self) -> Array:
        """Rows R, shape (directions, parameters), such that R'R is the covariance."""


class Rooted(NamedTuple):
    """A covariance whose root is at hand."""

    root: Array


class GroupEffects(Protocol):
    """Every group's effects given its rows, in one vector. Those of a group with no rows are NaN."""

    @property
    def mean(self) -> Array: ...

    @property
    def root(self) -> Array:
        """Rows R, one for each effect that a row has. For any one row's effects, R'R is their covariance."""

    @property
    def shifts(self) -> Array:
        """How the mean moves along each row of the root of the parameters' covariance."""


class KeptEffects(NamedTuple):
    mean: Array
    root: Array
    shifts: Array


@dataclass(frozen=True)
class Estimate:
    """The parameters at the maximum. Under separation they are the part with a limit; with no limit, None."""

    exists: bool
    parameters: Array | None
    covariance: Covariance | None
    log_likelihood: float  # without binomial coefficients; the supremum under separation
    n_parameters: int
    notices: tuple[Notice, ...] = ()
    checks: tuple[Check, ...] = ()  # of the model's assumptions
    variables: dict[str, Labelled] = field(default_factory=dict)  # named parameters in the user's units
    effects: GroupEffects | None = None
    design: Variation | None = None  # for a survey; `covariance` is then the design's too
    effort: float = 1.0  # of a profile, against that of as many independent rows
