"""The parts of a fit, and the bundle of them that a result holds."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import wraps
from numbers import Real
from pathlib import Path
from typing import Concatenate, NamedTuple, Protocol, cast

import numpy as np

from bayeslogit.blocks import Array
from bayeslogit.data import RowBlock, Spec, Summary, Table
from bayeslogit.data.gaps import stacked
from bayeslogit.errors import InputError, Notice, unknown
from bayeslogit.estimation.estimate import Estimate
from bayeslogit.estimation.maximum import Surface
from bayeslogit.families import AnyFamily, AnyProblem
from bayeslogit.labels import Levels
from bayeslogit.model.inference import Bayesian, Inference, Profile, Wald
from bayeslogit.model.model import Model
from bayeslogit.posterior.draws import Posterior, Sampling

STACKED_ROWS = 30_000
INTERVALS = ("profile", "wald")
NO_MLE = ("separation", "singular_covariance", "too_many_columns", "no_mle")  # the notices that say why


class Covariates(Protocol):
    """The predictors and how they were spread in training. A table is one, which sums them up when first asked."""

    @property
    def spec(self) -> Spec: ...

    @property
    def summaries(self) -> Mapping[str, Summary]: ...


class SavedCovariates(NamedTuple):
    spec: Spec
    summaries: Mapping[str, Summary]


@dataclass(frozen=True)
class SurveyFacts:
    n_strata: int
    n_clusters: int  # in the whole design
    observed: tuple[float, ...]  # in each class, without the weights
    effective_size: float  # Kish's, from the weights alone

    @property
    def degrees(self) -> int:
        return self.n_clusters - self.n_strata


@dataclass(frozen=True)
class ImputationFacts:
    count: int
    filled: dict[str, int]  # the gaps in each predictor; none are known if the tables were imputed elsewhere
    n_incomplete: int = 0  # rows
    auxiliary: tuple[str, ...] = ()
    r_hat: float = np.nan
    error: float = np.nan  # the largest Monte Carlo error of a coefficient, in standard errors


@dataclass(frozen=True)
class Facts:
    n_rows: int
    n_read: int
    dropped: dict[str, int]
    totals: tuple[float, ...]  # trials in each class
    source: str | None
    log_choose: float  # the binomial coefficients' part of the log-likelihood
    saturated: float  # the log-likelihood, without that part, of a model that fits each row exactly
    n_sets: int  # matched ones, that have both outcomes
    mean_offset: float = 0.0
    n_groups: dict[str, int] = field(default_factory=dict)  # by factor
    outer_factors: dict[str, list[str]] = field(default_factory=dict)  # those that each lies within, itself included
    survey: SurveyFacts | None = None
    imputation: ImputationFacts | None = None
    recalibrated_to: tuple[float, ...] = ()  # sums over those rows, which can no longer validate it


@dataclass(frozen=True)
class Study:
    """What is remembered of the training data once its rows are gone."""

    facts: Facts
    covariates: Covariates
    notices: tuple[Notice, ...]
    call: dict[str, str] = field(default_factory=dict)  # the arguments that weren't left at their defaults, as source


@dataclass(frozen=True)
class TrainingData:
    """All that holds rows, and so is never saved."""

    problem: AnyProblem
    surface: Surface | None
    sampling: Sampling | None = None
    completions: Sequence[RowBlock] = ()  # where there are imputations; the problem is then that of one table
    with_gaps: Table | None = None  # that they are of, unless they were made elsewhere

    @property
    def table(self) -> Table:
        return self.problem.table

    @property
    def observed(self) -> Table:
        """The rows as they were given."""
        return self.with_gaps or self.table

    def to_average(self, most: int = STACKED_ROWS) -> Table:
        """The rows; with imputations, each in several completions, as far as so many rows allow."""
        return self.table.with_rows(stacked(self.completions, most)) if self.completions else self.table

    def some_rows(self, most: int) -> tuple[RowBlock, str]:
        """Those, or a seeded sample of them and a sentence that says so."""
        block, n_rows = (table := self.to_average(most)).sample, table.n_rows
        if len(block) > most:
            block = block.take(np.sort(np.random.default_rng(0).choice(len(block), most, replace=False)))
        said = f"This uses a random sample of {len(block):,} of the {n_rows:,} rows."
        return block, "" if len(block) == n_rows else said


@dataclass(frozen=True)
class Preferences:
    """What applies where a call gives nothing else."""

    threshold: float = 0.5  # the probability from which the event is called
    labels: dict[str, str] = field(default_factory=dict)  # what to call columns and levels
    units: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Performance:
    source: str  # which rows
    threshold: float
    figures: dict[str, list[float]]  # each metric, with its limits


@dataclass(frozen=True)
class Fitted:
    model: Model
    study: Study
    mle: Wald
    bayesian: Bayesian | None = None
    training_data: TrainingData | None = None  # None if it was loaded from a file
    preferences: Preferences = field(default_factory=Preferences)
    origin: Path | None = None  # the data file, or the file that it was loaded from: no output may replace it
    performance: Performance | None = None  # when it was fitted, if it was loaded from a file
    memory: dict[Hashable, Hashable] = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def family(self) -> AnyFamily:
        return self.model.family

    @property
    def spec(self) -> Spec:
        return self.model.spec

    @property
    def classes(self) -> Levels:
        return self.model.classes

    @property
    def facts(self) -> Facts:
        return self.study.facts

    @property
    def covariates(self) -> Covariates:
        return self.study.covariates

    @property
    def estimate(self) -> Estimate:
        return self.mle.estimate

    @property
    def posterior(self) -> Posterior | None:
        return self.bayesian.posterior if self.bayesian else None

    @property
    def sampling(self) -> Sampling | None:
        return self.training_data.sampling if self.training_data and self.bayesian else None

    @property
    def trusted(self) -> bool:
        return self.posterior is None or self.posterior.diagnostics.ok

    @property
    def has_one_likelihood(self) -> bool:
        """A survey's is only a pseudo-likelihood, and each imputed table has its own."""
        return not (self.spec.survey or self.facts.imputation)

    @property
    def notices(self) -> tuple[Notice, ...]:
        posterior = self.posterior
        failed = [Notice("diagnostics", posterior.diagnostics.message)] if posterior and not self.trusted else []
        return (*failed, *self.study.notices, *self.estimate.notices)

    @property
    def headline(self) -> Inference:
        """The inference that sentences and plots quote."""
        return self.bayesian or self.mle

    def by_likelihood(self, interval: str) -> Wald:
        if interval not in INTERVALS:
            raise unknown("interval", interval, INTERVALS)
        return replace(self.mle, with_limits=interval == "profile") if isinstance(self.mle, Profile) else self.mle

    def inferences(self, interval: str = "wald") -> list[Inference]:
        """Those that tables show side by side."""
        return [self.by_likelihood(interval), *([self.bayesian] if self.bayesian else [])]

    @property
    def can_score(self) -> bool:
        return self.bayesian is not None or self.estimate.exists

    @property
    def scorer(self) -> Inference:
        """The inference that predicts."""
        if not self.can_score:
            cause = next(notice for notice in self.notices if notice.code in NO_MLE)
            raise InputError(f"The MLE doesn't exist, so it can't score rows. Use the posterior, from bl.fit. {cause}")
        return self.headline

    def draws(self, most: float = np.inf) -> Array:
        return self.scorer.draws(most)

    def draws_with_effects(self, most: float = np.inf) -> Array:
        """For scoring rows, each with its own group's effects if those are known."""
        return self.scorer.draws_with_effects(most)

    def at_level(self, level: float) -> "Fitted":
        """The same fit, with intervals of this probability."""
        if not isinstance(level, Real) or not 0.5 <= level < 1:
            raise InputError(f"level is {level!r}. Give a probability from 0.5 to under 1, such as 0.9.")
        if level == self.mle.level:
            return self
        bayesian = replace(self.bayesian, level=level, kept={}) if self.bayesian else None
        return replace(self, mle=replace(self.mle, level=level, kept={}), bayesian=bayesian)

    def without_posterior(self) -> "Fitted":
        return replace(self, bayesian=None)

    def training(self, what: str) -> TrainingData:
        if self.training_data is None:
            raise InputError(
                f"{what} needs the training rows, which a saved or recalibrated model doesn't keep. Fit it again."
            )
        return self.training_data

    def require_independence(self, what: str) -> None:
        if self.spec.survey:
            raise InputError(
                f"{what} takes the rows to be independent and unweighted, so it's withheld for a survey or clusters. "
                "evaluate_loo(), bl.compare and bl.cross_validate hold out whole clusters instead."
            )

    def require_no_imputations(self, what: str) -> None:
        if self.facts.imputation:
            raise InputError(
                f'{what} needs one complete table, so it\'s withheld where gaps are imputed. With missing="impute", '
                "evaluate_loo(), bl.compare and bl.cross_validate impute within folds instead."
            )

    def sampled(self, what: str) -> Posterior:
        if self.posterior is None:
            raise InputError(f"{what} needs a posterior. Use bl.fit, not bl.mle.")
        return self.posterior


def remembered[**P, T](work: Callable[Concatenate[Fitted, P], T]) -> Callable[Concatenate[Fitted, P], T]:
    """For a slow function of a fit and hashable arguments. The result lives as long as the fit."""

    @wraps(work)
    def once(fit: Fitted, /, *args: P.args, **kwargs: P.kwargs) -> T:
        if (key := (once, args, *kwargs.items())) not in fit.memory:
            fit.memory[key] = work(fit, *args, **kwargs)
        return cast("T", fit.memory[key])

    return once
