"""What a family of models must supply. Everything else is written once on top of this."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeslogit.blocks import Array
from bayeslogit.data import Spec, Table
from bayeslogit.errors import InputError, Notice, listing
from bayeslogit.estimation.estimate import Estimate
from bayeslogit.estimation.maximum import Surface
from bayeslogit.estimation.standardisation import Standardisation
from bayeslogit.labels import Label
from bayeslogit.likelihood import categorical, linear
from bayeslogit.likelihood.parameters import Layout, Parameters
from bayeslogit.likelihood.rows import Rows
from bayeslogit.posterior.draws import Posterior, Sampling
from bayeslogit.posterior.priors import GivenPrior

if TYPE_CHECKING:
    import pymc as pm

# (a working row, its class, the trials to take out, the number of draws, a generator) -> log-odds (draws, K - 1)
type Redo = Callable[[Array, int, float, int, np.random.Generator], Array]


class NothingVaries(InputError):
    """No coefficient can be estimated."""


@dataclass(frozen=True)
class Options:
    """Choices that only generative models have."""

    covariance: str = "mle"
    shares: tuple[float, ...] | None = None  # in the order of the classes


@dataclass(frozen=True)
class Problem[D]:
    """A table made ready for a family. `data` is that family's own view of the rows."""

    table: Table
    standardisation: Standardisation
    options: Options
    data: D


class Coefficients(NamedTuple):
    """How one equation's parameters give its coefficients in the user's units."""

    names: list[str]
    weights: Array  # (coefficients, parameters of one equation); an aliased one's row is zero

    @property
    def kept(self) -> NDArray[np.bool_]:
        return self.weights.any(axis=1)


class Ratios(Enum):
    """How a family's odds ratios are stated."""

    CONSTANT = auto()  # their logs are sums of coefficients, whatever the other predictors are
    AT_A_PROFILE = auto()  # they depend on every predictor, so the others are held at stated values
    AVERAGED = auto()  # they vary from row to row, so they are those of the risks averaged over the rows


class Family[D](ABC):
    """Parameters are flat, finite, and on the working columns. They split evenly among the model's equations."""

    name: ClassVar[str]
    title: ClassVar[str]
    scale: ClassVar[str] = "log-odds"  # of the coefficients
    ratios: ClassVar[Ratios] = Ratios.CONSTANT
    binary: ClassVar[bool] = False  # takes two classes only
    generative: ClassVar[bool] = False  # its likelihood is joint, of predictors and outcome
    scores_rows: ClassVar[bool] = True  # a row has a probability of its own, and not only within a matched set
    why_no_probabilities: ClassVar[str] = (
        "A model of matched sets has no intercept, and compares only the members of a set. So it gives odds ratios, "
        "and no absolute risks, predictions or measures of those."
    )
    has_groups: ClassVar[bool] = False
    cumulative: ClassVar[bool] = False  # its odds are of a higher class, at any cut between ordered ones
    coefficient_a_column: ClassVar[bool] = True  # and not one for each pair, so they are few enough to list

    def refuse(self, spec: Spec, options: Options) -> None:
        """Raise for a formula or an option that the family can't use."""
        name, classes = spec.outcome.name, spec.outcome.classes
        if spec.matched and self.scores_rows:
            raise InputError(f"Matched sets need conditional logistic regression, and {self.title} would ignore them.")
        if spec.groups and not self.has_groups:
            raise InputError(f"The formula has group effects, and {self.title} would ignore them.")
        if spec.survey and self.generative:
            raise InputError(
                f"Surveys, clusters and weights that aren't whole are for regressions, and not for {self.title}. If "
                "such weights are frequencies, say so: weights=bl.Frequencies(name)."
            )
        if self.binary and len(classes) > 2:
            raise InputError(
                f"'{name}' has {len(classes)} classes ({listing(classes)}), and {self.title} takes two. Name one with "
                'event= to model it against the rest, or use model="softmax".'
            )
        if spec.offsets and (self.generative or self.n_equations(len(classes)) > 1):
            raise InputError(
                f"An offset is added to one linear predictor, and {self.title} of {len(classes)} classes has no such "
                "thing. Use a logistic or ordinal model, or make the offset an ordinary term."
            )
        if not self.generative and options != Options():
            raise InputError(f"covariance= and shares= apply to LDA and QDA, not to {self.title}. Leave them out.")

    def require_probabilities(self) -> None:
        if not self.scores_rows:
            raise InputError(self.why_no_probabilities)

    def lengths(self, table: Table, sampling: Sampling) -> list[int]:
        """The draws a chain to try in turn. It raises if even the first would take too much memory."""
        return sampling.lengths(self.numbers_a_draw(len(table.spec.columns), len(table.totals)))

    def n_equations(self, classes: int) -> int:
        """How many sets of coefficients, and so of odds ratios, there are."""
        return classes - 1

    def layout(self, classes: int, columns: int) -> Layout:
        """For so many working columns."""
        return Layout({"slopes": (classes - 1, columns)})

    def linear_predictor(self, parameters: Parameters, rows: Rows) -> Array:
        """Shape (..., classes - 1, rows)."""
        eta = linear.linear_predictor(parameters["slopes"], rows.coded)
        return eta if rows.offset is None else eta + rows.offset

    def log_odds(self, parameters: Parameters, rows: Rows) -> Array:
        """Each class against the first, shape (..., classes - 1, rows)."""
        self.require_probabilities()
        return self.linear_predictor(parameters, rows)

    def log_proba(self, parameters: Parameters, rows: Rows) -> Array:
        """Shape (..., classes, rows)."""
        return categorical.log_probabilities(self.log_odds(parameters, rows))

    def proba(self, parameters: Parameters, rows: Rows) -> Array:
        return categorical.probabilities(self.log_odds(parameters, rows))

    def coefficients(self, spec: Spec, standardisation: Standardisation) -> Coefficients:
        """Where odds ratios are constant, the last ones must be those of the design's columns after the intercept."""
        return Coefficients(list(spec.columns), standardisation.to_user)

    def coefficient_names(self, spec: Spec, standardisation: Standardisation) -> list[str]:
        """One for each coefficient that isn't aliased, equation by equation."""
        found, classes = self.coefficients(spec, standardisation), spec.outcome.classes
        names = [name for name, kept in zip(found.names, found.kept, strict=True) if kept]
        if self.n_equations(len(classes)) == 1:
            return names
        return [f"{name} ({label})" for label in classes[1:] for name in names]

    def coords(self, spec: Spec, standardisation: Standardisation) -> dict[str, list[Label]]:
        """The labels on the axes of the posterior's variables. Aliased columns have no draws."""
        found = self.coefficients(spec, standardisation)
        terms = [name for name, kept in zip(found.names, found.kept, strict=True) if kept]
        return {"term": terms, "class": list(spec.outcome.classes[1:])}

    def aliasing_notices(self, spec: Spec, standardisation: Standardisation) -> list[Notice]:
        if standardisation.wide:
            message = f"The design's {len(spec.columns)} columns outnumber its distinct rows, so there is no MLE."
            return [Notice("too_many_columns", f"{message} A posterior keeps every column, and leans on the prior.")]
        if standardisation.kept.all():
            return []
        message = (
            f"The data can't estimate {listing(np.array(spec.columns)[~standardisation.kept], 20)}: each is constant, "
            "empty, or determined by earlier columns. Each is left out of the fit and shown as NaN."
        )
        return [Notice("aliased", message)]

    def checked(self, problem: Problem[D], estimate: Estimate) -> Estimate:
        """With the checks of its assumptions that are too slow for every refit."""
        return estimate

    def left_out(self, problem: Problem[D], posterior: Posterior, every: int) -> Callable[[Rows], Array] | None:
        """From working rows to the log-likelihood that leaving out a trial of each class removes, at every so many
        draws: shape (draws, classes, rows). None where that is just the log probability of the class."""
        return None

    def draws_without(self, problem: Problem[D]) -> Redo | None:
        """A way to draw a row's log-odds exactly with one trial left out, where that needs no refit."""
        return None

    def parameters_without(self, problem: Problem[D]) -> Callable[[Rows], Array] | None:
        """From working rows to the posterior's centre without them, where that needs no refit."""
        return None

    def chance_of_lying_so_far_out(self, problem: Problem[D], working: Array, k: NDArray[np.intp]) -> Array | None:
        """For rows of these classes, given the other rows. None where the model says nothing of the predictors."""
        return None

    @abstractmethod
    def numbers_a_draw(self, columns: int, classes: int) -> int:
        """About how many numbers sampling holds for each draw."""

    @abstractmethod
    def prepare(self, table: Table, options: Options) -> Problem[D]:
        """Standardise the columns, and keep what the likelihood needs of the rows."""

    @abstractmethod
    def maximise(self, problem: Problem[D]) -> tuple[Estimate, Surface | None]:
        """The maximum-likelihood estimate; and the likelihood around it, if that can be profiled."""

    @abstractmethod
    def pymc_model(self, problem: Problem[D], prior: GivenPrior) -> "pm.Model":
        """The model in PyMC."""

    @abstractmethod
    def sample(self, problem: Problem[D], estimate: Estimate, sampling: Sampling) -> Posterior:
        """Checked draws from that model's posterior."""

    @abstractmethod
    def prior_draws(self, problem: Problem[D], prior: GivenPrior, count: int, rng: np.random.Generator) -> Array:
        """Parameters drawn from the prior."""

    @abstractmethod
    def equations(self, spec: Spec) -> list[str]:
        """The model in symbols, a line each, as plain text."""
