"""A family and data become a frozen record. Refits on other rows or terms start from one."""

import os
import secrets
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayeslogit import labels
from bayeslogit.blocks import Array, one_blas_thread
from bayeslogit.data import Outcome, RowBlock, Spec, Summary, Table, prepare
from bayeslogit.errors import InputError, Notice, listing
from bayeslogit.estimation.estimate import Estimate
from bayeslogit.estimation.standardisation import Standardisation
from bayeslogit.families import Family, Options, Problem, choose_family
from bayeslogit.families.family import aliasing_notices
from bayeslogit.formula.scope import Values
from bayeslogit.likelihood import binomial, categorical
from bayeslogit.posterior.draws import Posterior, Sampling
from bayeslogit.reading import File


@dataclass(frozen=True)
class Facts:
    """What is remembered of the training data, with none of its rows."""

    n_rows: int
    n_read: int
    dropped: dict[str, int]
    totals: tuple[float, ...]  # trials in each class
    source: str | None
    log_choose: float  # the binomial coefficients' part of the log-likelihood
    saturated: float  # the log-likelihood, without that part, of a model that fits each row exactly


@dataclass(frozen=True)
class Record:
    """A fitted model. Without a posterior it's the MLE alone; without a problem it was loaded from a file."""

    family: Family[Any]
    spec: Spec
    standardisation: Standardisation
    facts: Facts
    estimate: Estimate
    data_notices: tuple[Notice, ...]
    call: dict[str, str]  # the arguments that weren't left at their defaults, as Python source
    case_control: bool = False
    posterior: Posterior | None = None
    sampling: Sampling | None = None
    problem: Problem[Any] | None = None
    origin: Path | None = None  # the data file, or the file that the model was loaded from: no output may replace it
    threshold: float = 0.5  # the probability from which the event is called, where no other is given
    labels: dict[str, str] = field(default_factory=dict)  # likewise, what to call columns and levels
    units: dict[str, str] = field(default_factory=dict)
    saved_summaries: dict[str, Summary] | None = None
    memory: dict[Any, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def remember[T](self, key: object, work: Callable[[], T]) -> T:
        """Do slow work once."""
        if key not in self.memory:
            self.memory[key] = work()
        return self.memory[key]

    @property
    def classes(self) -> tuple[Any, ...]:
        return self.spec.outcome.classes

    @property
    def summaries(self) -> dict[str, Summary]:
        return self.training("This").table.summaries if self.saved_summaries is None else self.saved_summaries

    @property
    def trusted(self) -> bool:
        return self.posterior is None or self.posterior.diagnostics.ok

    @property
    def can_score(self) -> bool:
        """Whether there are parameters to predict with: a posterior's, or those of an MLE that exists."""
        return self.posterior is not None or self.estimate.exists

    @property
    def notices(self) -> tuple[Notice, ...]:
        posterior = self.posterior
        failed = [Notice("diagnostics", posterior.diagnostics.message)] if posterior and not self.trusted else []
        return (*failed, *self.data_notices, *self.estimate.notices)

    def training(self, what: str) -> Problem[Any]:
        if self.problem is None:
            raise InputError(f"{what} needs the training rows, which a saved model doesn't keep. Fit the model again.")
        return self.problem

    def sampled(self, what: str) -> Posterior:
        if self.posterior is None:
            raise InputError(f"{what} needs a posterior. Use bl.fit, not bl.mle.")
        return self.posterior

    def draws(self, most: float = np.inf) -> Array:
        """The posterior's parameters, evenly thinned to at most so many, or the MLE as one draw."""
        if self.posterior:
            return self.posterior.parameters[:: max(1, int(np.ceil(len(self.posterior.parameters) / most)))]
        if not self.estimate.exists or self.estimate.parameters is None:
            causes = [
                n.message for n in self.notices if n.code in ("separation", "singular_covariance", "too_many_columns")
            ]
            raise InputError(
                f"The MLE doesn't exist, so it can't score rows. Use the posterior, from bl.fit. {causes[0]}"
            )
        return self.estimate.parameters[None]

    def working(self, values: Values, n_rows: int) -> Array:
        return self.standardisation.working(self.spec.design(values, n_rows))

    def log_proba(self, parameters: Array, working: Array) -> Array:
        """The one question that every model answers, shape (draws, rows, classes)."""
        return categorical.log_probabilities(self.family.log_odds(parameters, working)).mT

    def proba(self, parameters: Array, working: Array) -> Array:
        return categorical.probabilities(self.family.log_odds(parameters, working)).mT

    def estimable(self, combinations: Array, predictor: str | None = None) -> NDArray[np.bool_]:
        """Whether the data can tell these rows or contrasts. Other predictors that are wholly aliased don't count."""
        terms, kept = self.spec.terms, self.standardisation.kept
        in_model = {predictor} | {name for term in terms if kept[term.columns].any() for name in term.predictors}
        ignoring = np.zeros(len(kept), bool)
        for term in terms:
            ignoring[term.columns] = not in_model.issuperset(term.predictors)
        return self.standardisation.estimable(combinations, ignoring) & np.isfinite(combinations).all(axis=1)

    def some_rows(self, what: str, most: int) -> tuple[RowBlock, str]:
        """The training rows, or a seeded sample of them and a sentence that says so."""
        table = self.training(what).table
        block = table.sample
        if len(block) > most:
            block = block.take(np.sort(np.random.default_rng(0).choice(len(block), most, replace=False)))
        whole = len(block) == table.n_rows
        return block, "" if whole else f"This uses a random sample of {len(block):,} of the {table.n_rows:,} rows."


def _row_constants(block: RowBlock) -> Array:
    mixed = block.take((block.counts > 0).all(axis=1))
    repeats = 1 if mixed.repeats is None else mixed.repeats
    choices = repeats * binomial.log_choose(mixed.trials / repeats, mixed.counts[:, 1] / repeats)
    return np.array([choices.sum(), (mixed.counts * np.log(mixed.counts / mixed.trials[:, None])).sum()])


def _facts(table: Table) -> Facts:
    constants = table.blocks.total(_row_constants) if table.spec.outcome.trials else np.zeros(2)
    return Facts(
        table.n_rows, table.n_read, table.dropped, tuple(table.totals.tolist()), table.source, *constants.tolist()
    )


def known_shares(shares: object, outcome: Outcome) -> tuple[float, ...] | None:
    """`shares=` in the order of the classes."""
    if shares is None:
        return None
    example = f"Give a positive share for each of {listing(outcome.classes)}, with a sum of 1."
    if not isinstance(shares, Mapping) or not all(
        isinstance(share, Real) and float(share) > 0 for share in shares.values()
    ):
        raise InputError(f"shares= is {shares!r}. {example}")
    found = {labels.find(label, outcome.classes, f"class of '{outcome.name}' called"): s for label, s in shares.items()}
    total = sum(found.values())
    if len(found) != len(outcome.classes) or not abs(total - 1) <= 0.011:  # thirds get typed as 0.33
        raise InputError(f"shares= is {shares!r}. {example}")
    return tuple(float(found[k] / total) for k in range(len(found)))


def _thin_references(table: Table) -> Iterator[Notice]:
    """Among many levels, the alphabet can pick one against which every comparison is noisy."""
    for name, predictor in table.spec.predictors.items():
        if predictor.levels and len(predictor.levels) > 5 and not table.blocks.remote:
            trials = np.bincount(table.sample.values[name], table.sample.trials, len(predictor.levels))
            if trials[0] < min(trials.max() / 10, 100):
                yield Notice(
                    "small_reference",
                    f"The reference level of '{name}', '{predictor.levels[0]}', has only {trials[0]:,.0f} "
                    "observations, so every odds ratio against it is noisy. The commonest is "
                    f"'{predictor.levels[trials.argmax()]}': choose it with reference=.",
                )


def maximised(table: Table, family: Family[Any], options: Options, **details: Any) -> Record:
    """The record of the MLE."""
    with one_blas_thread:
        problem = family.prepare(table, options)
        estimate = family.estimate(problem)
    notices = (*table.notices, *aliasing_notices(table.spec, problem.standardisation), *_thin_references(table))
    if details.get("case_control"):
        message = (
            "The sample is case-control: odds ratios hold, but intercepts and probabilities aren't absolute risks."
        )
        notices += (Notice("case_control", message),)
    call = details.pop("call", {})
    return Record(
        family, table.spec, problem.standardisation, _facts(table), estimate, notices, call, problem=problem, **details
    )


def with_posterior(record: Record, sampling: Sampling) -> Record:
    with one_blas_thread:
        posterior = record.family.sample(record.training("Sampling"), record.estimate, sampling)
    return replace(record, posterior=posterior, sampling=sampling)


def origin_of(data: object) -> Path | None:
    return Path(data).expanduser().resolve() if isinstance(data, str | os.PathLike) else None


def fit_model(
    formula: str,
    data: object,
    sampling: Sampling | None,
    *,
    model: str = "auto",
    covariance: str = "mle",
    shares: object = None,
    case_control: bool = False,
    **reading: Any,
) -> Record:
    """`reading` holds the options of `data.prepare`."""
    choose_family(model)  # a misspelt name shouldn't wait for a large file
    table = prepare(formula, data, **reading)
    family = choose_family(model, len(table.totals))
    options = Options(covariance, known_shares(shares, table.spec.outcome))
    if sampling:  # refuse what is too large before any work on it
        family.refuse(table.spec, options)
        family.lengths(table, sampling)
    given = {"model": family.name, **reading, "shares": shares, "case_control": case_control or None}
    given["covariance"] = None if covariance == "mle" else covariance
    call = {name: repr(value) for name, value in given.items() if value is not None}
    if isinstance(data, File) and (
        reading_options := {k: v for k, v in vars(data).items() if k != "path" and v is not None}
    ):
        call["data"] = f"bl.read({table.source!r}, {', '.join(f'{k}={v!r}' for k, v in reading_options.items())})"
    details = {"call": call, "case_control": bool(case_control), "origin": origin_of(data), "labels": table.titles}
    record = maximised(table, family, options, **details)
    return with_posterior(record, sampling) if sampling else record


def new_seed(seed: int | None) -> int:
    """An unseeded fit gets a seed all the same, so that its report can say how to repeat it."""
    return secrets.randbelow(2**31) if seed is None else seed


def refit(record: Record, table: Table, sampling: Sampling | None) -> Record:
    """The same model on other rows or terms."""
    again = maximised(table, record.family, record.training("A refit").options)
    return with_posterior(again, sampling) if sampling else again
