"""A maximum-likelihood estimate, and the intervals that follow from it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from typing import NamedTuple

import numpy as np

from bayeslogit.blocks import Array, one_blas_thread
from bayeslogit.errors import Check, InputError, Notice, unknown
from bayeslogit.estimation.maximum import Surface
from bayeslogit.estimation.profile_likelihood import Z95

INTERVALS = ("profile", "wald")
NUDGE = 1e-6  # standard errors, for the delta method's derivatives


class UnsavedLimits(InputError):
    """Profile limits that a saved model lacks."""


class Estimates(NamedTuple):
    """Quantities with their standard errors and 95% limits."""

    value: Array
    error: Array
    lower: Array
    upper: Array


class Labelled(NamedTuple):
    """An array with the names of its axes, less any leading chain and draw."""

    dims: tuple[str, ...]
    values: Array


def wald(value: Array, error: Array) -> Estimates:
    return Estimates(value, error, value - Z95 * error, value + Z95 * error)


def _key(direction: Array) -> str:
    return sha256(np.rint(direction * 1e7).astype("<i4").tobytes()).hexdigest()[:20]


@dataclass(frozen=True)
class Estimate:
    """The parameters at the maximum. Under separation they are the part with a limit; with no limit, None."""

    exists: bool
    parameters: Array | None  # (classes - 1, features)
    log_likelihood: float  # without binomial coefficients; the supremum under separation
    n_parameters: int
    notices: tuple[Notice, ...] = ()
    checks: tuple[Check, ...] = ()  # of the model's assumptions
    find_root: Callable[[], Array] | None = None
    find_firth: Callable[[], Array] | None = None
    variables: dict[str, Labelled] = field(default_factory=dict)  # named parameters in the user's units
    profiled: bool = False  # whether linear contrasts get profile intervals
    surface: Surface | None = None  # holds the training rows, so a saved model has none
    # What the summit has said of each contrast's direction: the estimate, then the limits once asked for.
    known: dict[str, list[float]] = field(default_factory=dict)

    @cached_property
    @one_blas_thread
    def root(self) -> Array:
        """Rows R in the shape of the parameters, with R'R their covariance."""
        assert self.find_root is not None
        return self.find_root()

    @cached_property
    @one_blas_thread
    def firth(self) -> Array | None:
        return self.find_firth() if self.find_firth else None

    def contrasts(self, contrasts: Array, interval: str = "profile") -> Estimates:
        """Linear combinations, shape (count, parameters), of the flattened parameters."""
        if interval not in INTERVALS:
            raise unknown("interval", interval, INTERVALS)
        if self.parameters is None:
            return wald(*np.full((2, len(contrasts)), np.nan))
        value: Array = contrasts @ self.parameters.ravel()
        error = np.linalg.norm(contrasts @ self.root.reshape(-1, self.parameters.size).T, axis=1)
        profiling = self.profiled and interval == "profile"
        if self.exists and not profiling:
            return wald(value, error)
        lengths = np.linalg.norm(contrasts, axis=1)
        lengths[lengths == 0] = 1
        # Profiles scale and reflect with the contrast, so one direction serves every step size.
        leading = (np.abs(contrasts) > 1e-3 * lengths[:, None]).argmax(axis=1)
        lengths *= np.where(contrasts[np.arange(len(contrasts)), leading] < 0, -1, 1)
        answers = self._ask(contrasts / lengths[:, None], 3 if profiling else 1) * lengths[:, None]
        value, error = answers[:, 0], np.where(np.isfinite(answers[:, 0]), error, np.nan)
        return Estimates(value, error, *np.sort(answers[:, 1:]).T) if profiling else wald(value, error)

    @one_blas_thread
    def _ask(self, directions: Array, needed: int) -> Array:
        keys = [_key(direction) for direction in directions]
        new = {key: i for i, key in enumerate(keys) if len(self.known.get(key, ())) < needed}
        if new:
            if self.surface is None:
                raise UnsavedLimits(
                    "A saved model keeps only the likelihood limits that were worked out at saving. "
                    'Pass interval="wald", or fit the model again.'
                )
            asked = directions[list(new.values())]
            answers = self.surface.estimates(asked)[None]
            if needed > 1:
                answers = np.vstack([answers, self.surface.limits(asked, answers[0])])
            self.known.update(zip(new, answers.T.tolist(), strict=True))
        return np.reshape([self.known[key][:needed] for key in keys], (len(keys), needed))

    def neighbours(self) -> Array:
        """The estimate, then a tiny step from it along each row of `root`: draws for `delta`."""
        assert self.parameters is not None
        return self.parameters + NUDGE * np.insert(self.root, 0, 0, axis=0)


def delta(values: Array) -> Estimates:
    """The delta method, from a quantity's values at `Estimate.neighbours`, which are on the first axis."""
    return wald(values[0], np.linalg.norm(values[1:] - values[0], axis=0) / NUDGE)
