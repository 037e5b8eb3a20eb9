"""What a family of models must supply. Everything else is written once on top of this."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from bayeslogit.blocks import Array, Blocks
from bayeslogit.data import RowBlock, Spec, Table
from bayeslogit.data.merging import merged
from bayeslogit.errors import InputError, Notice, listing
from bayeslogit.estimation.estimate import Estimate
from bayeslogit.estimation.objective import Rows
from bayeslogit.estimation.standardisation import Standardisation, standardise
from bayeslogit.likelihood import linear
from bayeslogit.posterior.draws import Posterior, Sampling

MAX_DESIGN_CELLS = 2_000_000_000

# (a working row, its class, the trials to take out, the number of draws, a generator) -> log-odds (draws, K - 1)
type Redo = Callable[[Array, int, float, int, np.random.Generator], Array]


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


def _design_rows(spec: Spec, block: RowBlock) -> Rows:
    return Rows(spec.design(block.values, len(block)), block.counts)


def working_rows(spec: Spec, standardisation: Standardisation, block: RowBlock) -> Rows:
    return Rows(standardisation.working(spec.design(block.values, len(block))), block.counts)


def kept_columns(spec: Spec, standardisation: Standardisation) -> list[str]:
    return [column for column, kept in zip(spec.columns, standardisation.kept, strict=True) if kept]


def coefficient_names(spec: Spec, standardisation: Standardisation) -> list[str]:
    """One for each flattened linear coefficient that is kept."""
    classes, columns = spec.outcome.classes[1:], kept_columns(spec, standardisation)
    return columns if len(classes) == 1 else [f"{column} ({label})" for label in classes for column in columns]


def evenly_spaced(table: Table, about: int) -> RowBlock:
    """Rows at even steps through the table, so that sorted data is covered."""
    return table.sample.take(slice(None, None, max(1, len(table.sample) // about) | 1))


def refuse_remote(table: Table, what: str) -> None:
    if table.blocks.remote:
        raise InputError(f"{what} needs the rows in memory, and this data is on Dask. Fit a sample of it instead.")


class Family[D](ABC):
    """Parameters are arrays (..., classes - 1, features), finite and on the working columns."""

    name: ClassVar[str]
    title: ClassVar[str]
    binary: ClassVar[bool] = False  # takes two classes only
    generative: ClassVar[bool] = False  # its likelihood is joint, of predictors and outcome
    linear: ClassVar[bool] = True  # log-odds are parameters @ columns, so odds ratios need no profile

    def prepare(self, table: Table, options: Options) -> Problem[D]:
        spec = table.spec
        self.refuse(spec, options)
        blocks = merged(table)
        if not blocks.remote and blocks.total(len) * len(spec.columns) > MAX_DESIGN_CELLS:
            raise InputError(
                f"{table.n_rows:,} rows by {len(spec.columns):,} columns are over the limit of {MAX_DESIGN_CELLS:,} "
                "values in memory. Use fewer columns, or a folder of Parquet files."
            )
        centre = _design_rows(spec, evenly_spaced(table, 2000)).design.mean(axis=0) * spec.intercept
        centre[0] = 0
        standardisation = standardise(blocks.map(partial(_design_rows, spec)), centre, orthonormal=not self.generative)
        if not standardisation.kept.any():
            raise InputError(f"Every column of '{spec.formula}' is zero. Add an intercept or a predictor that varies.")
        rows = blocks.map(partial(working_rows, spec, standardisation))
        return Problem(table, standardisation, options, self.digest(rows, standardisation, len(table.totals)))

    def refuse(self, spec: Spec, options: Options) -> None:
        """Raise for a formula or an option that the family can't use."""
        name, classes = spec.outcome.name, spec.outcome.classes
        if self.binary and len(classes) > 2:
            raise InputError(
                f"'{name}' has {len(classes)} classes ({listing(classes)}), and {self.title} takes two. Name one with "
                'event= to model it against the rest, or use model="softmax".'
            )
        if not self.generative and options != Options():
            raise InputError(f"covariance= and shares= apply to LDA and QDA, not to {self.title}. Leave them out.")

    def lengths(self, table: Table, sampling: Sampling) -> list[int]:
        """The draws a chain to try in turn. It raises if even the first would take too much memory."""
        return sampling.lengths(self.numbers_a_draw(len(table.spec.columns), len(table.totals)))

    def log_odds(self, parameters: Array, working: Array) -> Array:
        """Each class against the reference, shape (..., classes - 1, rows)."""
        return linear.linear_predictor(parameters, working)

    def coefficient_map(self, spec: Spec, standardisation: Standardisation) -> tuple[list[str], Array]:
        """The coefficients' names, and the matrix that gives them in the user's units. An aliased one's row is zero."""
        return list(spec.columns), standardisation.to_user

    def coords(self, spec: Spec, standardisation: Standardisation) -> dict[str, list[Any]]:
        """The labels on the axes of the posterior's variables. Aliased columns have no draws."""
        return {"term": kept_columns(spec, standardisation), "class": list(spec.outcome.classes[1:])}

    def left_out(self, problem: Problem[D], posterior: Posterior, every: int) -> Callable[[Array], Array] | None:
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
    def digest(self, rows: Blocks[Rows], standardisation: Standardisation, classes: int) -> D:
        """What the family keeps of the working rows."""

    @abstractmethod
    def estimate(self, problem: Problem[D]) -> Estimate:
        """The maximum-likelihood estimate."""

    @abstractmethod
    def pymc_model(self, problem: Problem[D], prior: object) -> Any:
        """The model in PyMC."""

    @abstractmethod
    def sample(self, problem: Problem[D], estimate: Estimate, sampling: Sampling) -> Posterior:
        """Checked draws from that model's posterior."""

    @abstractmethod
    def prior_draws(self, problem: Problem[D], prior: object, count: int, rng: np.random.Generator) -> Array:
        """Parameters drawn from the prior."""

    @abstractmethod
    def equations(self, spec: Spec) -> list[str]:
        """The model in symbols, a line each, as plain text."""


def aliasing_notices(spec: Spec, standardisation: Standardisation) -> list[Notice]:
    if standardisation.wide:
        message = f"The design's {len(spec.columns)} columns outnumber its distinct rows, so there is no MLE."
        return [Notice("too_many_columns", f"{message} A posterior keeps every column, and leans on the prior.")]
    if standardisation.kept.all():
        return []
    dropped = listing(np.array(spec.columns)[~standardisation.kept], 20)
    return [
        Notice(
            "aliased",
            f"The data can't estimate {dropped}: each is constant, empty, or determined by earlier columns. "
            "Each is left out of the fit and shown as NaN.",
        )
    ]
